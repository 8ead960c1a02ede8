//! Moves a large transaction's rows from memory to arenas of its own.
//!
//! It closes the runs under the shard's lock, writes without it, and swaps the segments in under it. So reads and
//! writes go on meanwhile.

use std::collections::BTreeSet;

use gridiron_shared::{Epoch, Result, ShardId, TransactionId};

use crate::arena::ArenaId;
use crate::partition::MAX_RUN_BYTES;
use crate::shard::{Pending, rewrite};
use crate::store::Store;

/// A load's first segment in a shard is sealed at this size, and each later one at the size of those before it.
const FIRST_SEAL_BYTES: usize = 8 << 20;

/// How far a transaction is, which decides how much of it may stay in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Writing,
    /// What stays goes through the log.
    Committing,
}

impl Store {
    fn is_due(&self, pending: &Pending, phase: Phase) -> bool {
        let size_bytes = |sealed: bool| -> usize {
            let runs = pending.partitions().flat_map(|partition| &partition.runs);
            runs.filter(|run| run.segment().is_some() == sealed).map(|run| run.size_bytes).sum()
        };
        let most = match phase {
            Phase::Writing => size_bytes(true).clamp(FIRST_SEAL_BYTES, MAX_RUN_BYTES / 2),
            Phase::Committing => self.sizes.inline_bytes,
        };
        pending.vote.is_none() && size_bytes(false) > most
    }

    /// Whether [`Store::seal`] has work to do.
    pub fn should_seal(&self, shard: ShardId, transaction: TransactionId, phase: Phase) -> bool {
        let is_due = |pending| self.is_due(pending, phase);
        self.kept(shard)
            .state
            .lock()
            .live
            .as_ref()
            .and_then(|shard| shard.pending.get(&transaction))
            .is_some_and(is_due)
    }

    /// Writes the transaction's rows as arenas if there are enough of them, and gives the new arenas.
    pub fn seal(
        &self,
        shard: ShardId,
        reign: Epoch,
        transaction: TransactionId,
        phase: Phase,
    ) -> Result<BTreeSet<ArenaId>> {
        let kept = self.kept(shard);
        let _files = kept.files.lock();
        let rewrites = self.led(shard, reign, |shard| {
            let pending = shard.pending.get_mut(&transaction).filter(|pending| self.is_due(pending, phase));
            let mut rewrites = Vec::new();
            for added in pending.into_iter().flat_map(Pending::partitions_mut) {
                added.close();
                rewrites.extend(rewrite::in_memory(added));
            }
            Ok(rewrites)
        })?;
        let written = rewrite::run(&self.shelf, shard, rewrites);
        self.led(shard, reign, |shard| {
            let (written, pending) =
                (written.inspect_err(|_| shard.untidy = true)?, shard.pending.get_mut(&transaction));
            rewrite::swap_in(&written, pending.into_iter().flat_map(Pending::partitions_mut));
            Ok(written.iter().filter_map(|(_, segment)| Some(segment.as_ref()?.arena.id)).collect())
        })
    }
}
