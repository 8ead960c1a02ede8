//! A shard's state as the log and its manifest spell it, and the way back.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use gridiron_shared::{Error, Result, ShardId, Timestamp, TransactionId};
use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use super::{Outcome, Pending, Shard, Vote, Writes};
use crate::arena::{Arena, ArenaId, Segment, Shelf};
use crate::partition::{Partition, Run};
use crate::rows::{Batch, Shape};

#[derive(Serialize, Deserialize)]
enum StoredRun {
    Inline(Batch),
    Segment { arena: ArenaId, number: usize, rows: usize, size_bytes: usize, dead: RoaringBitmap },
}

#[derive(Serialize, Deserialize)]
struct StoredPartition {
    shape: Arc<Shape>,
    runs: Vec<StoredRun>,
}

#[derive(Serialize, Deserialize)]
pub struct StoredWrites {
    added: StoredPartition,
    removed: StoredPartition,
}

#[derive(Serialize, Deserialize)]
struct StoredPending {
    transaction: TransactionId,
    vote: Vote,
    committed: Option<Timestamp>,
    writes: Vec<StoredWrites>,
}

/// All of a shard that outlives a restart.
#[derive(Default, Serialize, Deserialize)]
pub struct Contents {
    partitions: Vec<StoredPartition>,
    prepared: Vec<StoredPending>,
    outcomes: BTreeMap<TransactionId, Outcome>,
}

impl Contents {
    /// Adds the committed rows, and encodes the whole.
    pub fn with<'a>(mut self, partitions: impl Iterator<Item = &'a Partition>) -> Result<Bytes> {
        self.partitions = partitions.map(Partition::stored).collect::<Result<_>>()?;
        Ok(postcard::to_stdvec(&self).map_err(Error::internal)?.into())
    }
}

impl Partition {
    fn stored(&self) -> Result<StoredPartition> {
        let stored = |run: &Run| match run.segment() {
            None => run.live_batch(&self.shape).map(StoredRun::Inline),
            Some(segment) => Ok(StoredRun::Segment {
                arena: segment.arena.id,
                number: segment.number,
                rows: segment.rows,
                size_bytes: segment.size_bytes,
                dead: run.dead.clone(),
            }),
        };
        Ok(StoredPartition { shape: self.shape.clone(), runs: self.runs.iter().map(stored).collect::<Result<_>>()? })
    }
}

impl Pending {
    pub fn stored_writes(&self) -> Result<Vec<StoredWrites>> {
        let stored =
            |writes: &Writes| Ok(StoredWrites { added: writes.added.stored()?, removed: writes.removed.stored()? });
        self.tables.values().map(stored).collect()
    }
}

impl Shard {
    /// The prepared transactions and the outcomes, with the arenas that those need.
    pub fn stored_transactions(&self) -> Result<(Contents, BTreeSet<ArenaId>)> {
        let prepared = || self.pending.iter().filter_map(|(id, pending)| Some((*id, pending.vote?, pending)));
        let stored = prepared().map(|(transaction, vote, pending)| {
            Ok(StoredPending { transaction, vote, committed: pending.committed, writes: pending.stored_writes()? })
        });
        let contents = Contents {
            partitions: Vec::new(),
            prepared: stored.collect::<Result<_>>()?,
            outcomes: self.outcomes.clone(),
        };
        Ok((contents, super::arenas(prepared().flat_map(|(.., pending)| pending.partitions()))))
    }
}

/// Brings stored state to life, mapping each arena once.
pub struct Loader<'a> {
    shelf: &'a Shelf,
    arenas: BTreeMap<ArenaId, Arc<Arena>>,
}

impl<'a> Loader<'a> {
    pub fn new(shelf: &'a Shelf) -> Self {
        Loader { shelf, arenas: BTreeMap::new() }
    }

    fn arena(&mut self, shard: ShardId, id: ArenaId) -> Result<Arc<Arena>> {
        if !self.arenas.contains_key(&id) {
            self.arenas.insert(id, self.shelf.open(shard, id)?);
        }
        Ok(self.arenas[&id].clone())
    }

    fn partition(&mut self, shard: ShardId, stored: StoredPartition) -> Result<Partition> {
        let mut partition = Partition::new(stored.shape.clone());
        for run in stored.runs {
            match run {
                StoredRun::Inline(batch) => partition.append_checked(&batch, Timestamp::default())?,
                StoredRun::Segment { arena, number, rows, size_bytes, dead } => {
                    let segment =
                        Segment::new(self.arena(shard, arena)?, number, stored.shape.clone(), rows, size_bytes);
                    partition.adopt(Arc::new(segment), dead, Timestamp::default());
                }
            }
        }
        Ok(partition)
    }

    pub(super) fn pending(&mut self, shard: ShardId, vote: Vote, writes: Vec<StoredWrites>) -> Result<Pending> {
        let mut pending = Pending { vote: Some(vote), ..Pending::default() };
        for StoredWrites { added, removed } in writes {
            let writes = Writes { added: self.partition(shard, added)?, removed: self.partition(shard, removed)? };
            pending.tables.insert(writes.added.shape.table, writes);
        }
        Ok(pending)
    }

    /// `contents` are those of an image, and empty for a new shard.
    pub fn shard(&mut self, id: ShardId, contents: &[u8]) -> Result<Shard> {
        let Contents { partitions, prepared, outcomes } = match contents {
            [] => Contents::default(),
            _ => postcard::from_bytes(contents).map_err(Error::internal)?,
        };
        let mut shard = Shard { id, outcomes, ..Shard::default() };
        for stored in partitions {
            shard.partitions.insert(stored.shape.table, self.partition(id, stored)?);
        }
        for StoredPending { transaction, vote, committed, writes } in prepared {
            shard.pending.insert(transaction, Pending { committed, ..self.pending(id, vote, writes)? });
            shard.publish(transaction)?;
        }
        Ok(shard)
    }
}
