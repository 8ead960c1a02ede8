//! One shard: its committed partitions, the transactions that are writing to it, and the outcomes that it is home to.
//!
//! Writes are staged in memory and logged only when prepared. From there on a shard changes through [`Shard::apply`]
//! alone, whether the entry is new or replayed.

mod checkpoint;
mod rewrite;
mod staging;
mod stored;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use checkpoint::{Kept, last_arena, list, manifest_path, shard_of_file, sweep};
use gridiron_shared::{Epoch, Error, Result, ShardId, TableId, Timestamp, TransactionId, Vote};
use serde::{Deserialize, Serialize};
pub use staging::Staging;
pub use stored::{Loader, Manifest, StoredWrites};

use crate::partition::{Body, Partition};
use crate::rows::{Probe, Shape};

pub const DIRECTORY: &str = "shards";

/// A commit that its home shard remembers until the other participants have it on disk.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    pub at: Timestamp,
    pub participants: Vec<ShardId>,
}

/// One step in a shard's history.
#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub shard: ShardId,
    pub epoch: Epoch,
    pub index: u64,
    pub change: Change,
}

#[derive(Serialize, Deserialize)]
pub enum Change {
    Prepare { transaction: TransactionId, vote: Vote, writes: Vec<StoredWrites> },
    Commit { transaction: TransactionId, outcome: Outcome },
    Abort { transaction: TransactionId },
    Forget { transactions: Vec<TransactionId> },
}

/// What one transaction has done to one table.
#[derive(Clone)]
pub struct Writes {
    added: Partition,
    /// The keys of the committed rows that it deletes.
    removed: Partition,
}

impl Writes {
    fn new(shape: &Arc<Shape>) -> Writes {
        Writes { added: Partition::new(shape.clone()), removed: Partition::new(Arc::new(shape.of_key())) }
    }
}

/// A transaction whose writes are not yet visible.
#[derive(Default)]
pub struct Pending {
    tables: BTreeMap<TableId, Writes>,
    pub vote: Option<Vote>,
    /// Set once its commit is in the log. It is published when that is durable.
    committed: Option<Timestamp>,
}

impl Pending {
    pub fn table_ids(&self) -> impl Iterator<Item = TableId> + '_ {
        self.tables.keys().copied()
    }

    fn partitions(&self) -> impl Iterator<Item = &Partition> {
        self.tables.values().map(|writes| &writes.added)
    }
}

#[derive(Default)]
pub struct Shard {
    pub id: ShardId,
    pub epoch: Epoch,
    /// The index of the last entry applied.
    pub index: u64,
    pub partitions: BTreeMap<TableId, Partition>,
    pub pending: BTreeMap<TransactionId, Pending>,
    pub outcomes: BTreeMap<TransactionId, Outcome>,
    /// Whether a checkpoint would free files or merge segments.
    pub untidy: bool,
    /// The partitions that have stamps to fold.
    stamped: BTreeSet<TableId>,
}

impl Shard {
    pub fn empty(id: ShardId) -> Shard {
        Shard { id, ..Shard::default() }
    }

    /// Applies the shard's next entry. Writes that are not staged here, as in a replay, are loaded from it.
    pub fn apply(&mut self, entry: Entry, loader: &mut Loader) -> Result<()> {
        if entry.index != self.index + 1 {
            let (shard, index) = (self.id, self.index);
            return Err(crate::files::damaged(
                crate::log::DIRECTORY,
                format_args!("shard {shard} has a gap after entry {index}"),
            ));
        }
        (self.epoch, self.index) = (entry.epoch, entry.index);
        match entry.change {
            Change::Prepare { transaction, vote, writes } => match self.pending.get_mut(&transaction) {
                Some(pending) => pending.vote = Some(vote),
                None => _ = self.pending.insert(transaction, loader.pending(self.id, vote, writes)?),
            },
            Change::Commit { transaction, outcome } => {
                let pending = self.pending.get_mut(&transaction);
                pending.ok_or_else(|| Error::internal("a commit has no prepare"))?.committed = Some(outcome.at);
                if !outcome.participants.is_empty() {
                    self.outcomes.insert(transaction, outcome);
                }
            }
            Change::Abort { transaction } => self.discard(transaction),
            Change::Forget { transactions } => {
                transactions.iter().for_each(|transaction| _ = self.outcomes.remove(transaction))
            }
        }
        Ok(())
    }

    pub fn discard(&mut self, transaction: TransactionId) {
        let Some(pending) = self.pending.remove(&transaction) else { return };
        self.untidy |= pending.partitions().flat_map(|partition| &partition.runs).any(|run| !run.open);
    }

    /// Makes a transaction's writes visible, if it has committed.
    pub fn publish(&mut self, transaction: TransactionId) -> Result<()> {
        let Some(at) = self.pending.get(&transaction).and_then(|pending| pending.committed) else { return Ok(()) };
        for (table, Writes { added, removed }) in self.pending.remove(&transaction).unwrap_or_default().tables {
            let partition = self.partitions.entry(table).or_insert_with(|| Partition::new(added.shape.clone()));
            for run in &removed.runs {
                let keys = run.live_batch(&removed.shape)?;
                let found = partition.find(&Probe::new(keys.keys(&removed.shape), keys.len()), |_| true)?;
                partition.delete(&found, at);
            }
            for run in added.runs {
                match run.body {
                    Body::Memory(_) => partition.append_checked(&run.live_batch(&added.shape)?, at)?,
                    Body::Mapped(segment) => {
                        partition.adopt(segment, run.dead, at);
                        self.untidy |= rewrite::is_fragmented(partition);
                    }
                }
            }
            self.stamped.insert(table);
        }
        Ok(())
    }

    /// Forgets the versions that no snapshot at or after `horizon` needs.
    pub fn fold(&mut self, horizon: Timestamp) {
        self.stamped.retain(|table| self.partitions.get_mut(table).is_some_and(|partition| partition.fold(horizon)));
    }
}
