//! One shard: its committed partitions, the transactions that are writing to it, and the outcomes that it is home to.
//!
//! Writes are staged in memory on the primary, and logged only when prepared. From there on a shard changes through
//! [`Shard::apply`] alone, whether the change is new, replayed or another node's.

pub mod rewrite;
mod staging;
mod stored;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gridiron_shared::{Error, Result, ShardId, TableId, Timestamp, TransactionId, Vote};
use serde::{Deserialize, Serialize};
pub use staging::{OwnWrites, Staging};
pub use stored::{Loader, StoredWrites};

use crate::arena::{Arena, ArenaId};
use crate::partition::{Body, Partition, Run};
use crate::rows::{Probe, Shape};

/// A commit that its home shard remembers until its coordinator has heard and the other participants have it on disk.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    pub at: Timestamp,
    pub participants: Vec<ShardId>,
}

#[derive(Serialize, Deserialize)]
pub enum Change {
    Prepare { transaction: TransactionId, vote: Vote, writes: Vec<StoredWrites> },
    Commit { transaction: TransactionId, at: Timestamp },
    Abort { transaction: TransactionId },
    Remember { transaction: TransactionId, outcome: Outcome },
    Forget { transactions: Vec<TransactionId> },
}

/// The arenas that hold these partitions' segments.
pub fn arenas<'a>(partitions: impl Iterator<Item = &'a Partition>) -> BTreeSet<ArenaId> {
    partitions.flat_map(|partition| &partition.runs).filter_map(Run::segment).map(|segment| segment.arena.id).collect()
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
    /// Set once its commit is in the log. The home publishes it when every copy has that on disk.
    pub committed: Option<Timestamp>,
}

impl Pending {
    pub fn table_ids(&self) -> impl Iterator<Item = TableId> + '_ {
        self.tables.keys().copied()
    }

    pub fn partitions(&self) -> impl Iterator<Item = &Partition> {
        self.tables.values().map(|writes| &writes.added)
    }

    pub fn partitions_mut(&mut self) -> impl Iterator<Item = &mut Partition> {
        self.tables.values_mut().map(|writes| &mut writes.added)
    }
}

#[derive(Default)]
pub struct Shard {
    pub id: ShardId,
    pub partitions: BTreeMap<TableId, Partition>,
    pub pending: BTreeMap<TransactionId, Pending>,
    pub outcomes: BTreeMap<TransactionId, Outcome>,
    /// Whether a checkpoint would free files or merge segments.
    pub untidy: bool,
    /// The partitions that have stamps to fold.
    stamped: BTreeSet<TableId>,
}

impl Shard {
    /// Writes that are not staged here, as in a replay, are loaded from the change.
    pub fn apply(&mut self, change: Change, loader: &mut Loader) -> Result<()> {
        match change {
            Change::Prepare { transaction, vote, writes } => match self.pending.get_mut(&transaction) {
                Some(pending) => pending.vote = Some(vote),
                None => _ = self.pending.insert(transaction, loader.pending(self.id, vote, writes)?),
            },
            Change::Commit { transaction, at } => {
                let pending = self.pending.get_mut(&transaction);
                pending.ok_or_else(|| Error::internal("a commit has no prepare"))?.committed = Some(at);
            }
            Change::Abort { transaction } => self.discard(transaction),
            Change::Remember { transaction, outcome } => _ = self.outcomes.insert(transaction, outcome),
            Change::Forget { transactions } => {
                transactions.iter().for_each(|transaction| _ = self.outcomes.remove(transaction))
            }
        }
        Ok(())
    }

    /// Applies the changes of an entry that is already decided, and gives the tables to which it commits.
    pub fn replay(&mut self, changes: &[u8], loader: &mut Loader) -> Result<Vec<TableId>> {
        let mut tables = Vec::new();
        for change in postcard::from_bytes::<Vec<Change>>(changes).map_err(Error::internal)? {
            let committed = if let Change::Commit { transaction, .. } = change { Some(transaction) } else { None };
            self.apply(change, loader)?;
            if let Some(transaction) = committed {
                tables.extend(self.pending[&transaction].table_ids());
                self.publish(transaction)?;
            }
        }
        Ok(tables)
    }

    /// The arenas of the transactions that have not ended.
    pub fn pending_arenas(&self) -> BTreeSet<ArenaId> {
        arenas(self.pending.values().flat_map(Pending::partitions))
    }

    /// Reads the segments of an arena from its mended copy from now on.
    pub fn remap(&mut self, arena: &Arc<Arena>) {
        let pending = self.pending.values_mut().flat_map(Pending::partitions_mut);
        for run in self.partitions.values_mut().chain(pending).flat_map(|partition| &mut partition.runs) {
            if let Some(segment) = run.segment().filter(|segment| segment.arena.id == arena.id) {
                run.body = Body::Mapped(Arc::new(segment.within(arena.clone())));
            }
        }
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
