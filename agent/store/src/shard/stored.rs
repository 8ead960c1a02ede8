//! A shard's state as the log and its manifest spell it, and the way back.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use gridiron_shared::{Epoch, Result, ShardId, Timestamp, TransactionId};
use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{Outcome, Pending, Shard, Vote, Writes};
use crate::arena::{Arena, ArenaId, Segment};
use crate::files::{FileSystem, Magic, after_header, damaged, header, take_u64};
use crate::log::Position;
use crate::partition::{Partition, Run};
use crate::rows::{Batch, Shape};

const MAGIC: &Magic = b"GRIDMANI";

#[derive(Serialize, Deserialize)]
enum StoredRun {
    Inline(Batch),
    Segment { arena: ArenaId, number: usize, rows: usize, size_bytes: usize, dead: RoaringBitmap },
}

#[derive(Serialize, Deserialize)]
pub struct StoredPartition {
    shape: Arc<Shape>,
    runs: Vec<StoredRun>,
}

#[derive(Serialize, Deserialize)]
pub struct StoredWrites {
    added: StoredPartition,
    removed: StoredPartition,
}

#[derive(Serialize, Deserialize)]
pub struct StoredPending {
    transaction: TransactionId,
    vote: Vote,
    committed: Option<Timestamp>,
    writes: Vec<StoredWrites>,
}

/// A shard as of one place in the log.
#[derive(Default, Serialize, Deserialize)]
pub struct Manifest {
    /// This node's log before here is in the manifest.
    pub position: Position,
    pub epoch: Epoch,
    pub index: u64,
    pub partitions: Vec<StoredPartition>,
    pub prepared: Vec<StoredPending>,
    pub outcomes: BTreeMap<TransactionId, Outcome>,
}

impl Manifest {
    pub fn encode(&self) -> Vec<u8> {
        let body = postcard::to_stdvec(self).expect("a manifest has only plain data");
        [header(MAGIC), xxh3_64(&body).to_le_bytes().into(), body].concat()
    }

    pub fn decode(path: &str, bytes: &[u8]) -> Result<Manifest> {
        let mut body = after_header(path, bytes, MAGIC)?;
        if take_u64(&mut body) != Some(xxh3_64(body)) {
            return Err(damaged(path, "it fails its checksum"));
        }
        postcard::from_bytes(body).map_err(|cause| damaged(path, cause))
    }
}

impl Partition {
    pub(super) fn stored(&self) -> Result<StoredPartition> {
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
    pub(super) fn stored_prepared(&self) -> Result<Vec<StoredPending>> {
        let prepared = self.pending.iter().filter_map(|(id, pending)| Some((*id, pending.vote?, pending)));
        prepared
            .map(|(transaction, vote, pending)| {
                Ok(StoredPending { transaction, vote, committed: pending.committed, writes: pending.stored_writes()? })
            })
            .collect()
    }
}

/// Brings stored state to life, mapping each arena once.
pub struct Loader<'a> {
    files: &'a dyn FileSystem,
    arenas: HashMap<(ShardId, u64), Arc<Arena>>,
}

impl<'a> Loader<'a> {
    pub fn new(files: &'a dyn FileSystem) -> Self {
        Loader { files, arenas: HashMap::new() }
    }

    fn arena(&mut self, shard: ShardId, id: ArenaId) -> Result<Arc<Arena>> {
        if !self.arenas.contains_key(&(shard, id.0)) {
            self.arenas.insert((shard, id.0), Arena::open(self.files, shard, id)?);
        }
        Ok(self.arenas[&(shard, id.0)].clone())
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

    pub fn shard(&mut self, id: ShardId, manifest: Manifest) -> Result<Shard> {
        let Manifest { epoch, index, partitions, prepared, outcomes, position: _ } = manifest;
        let mut shard = Shard { id, epoch, index, outcomes, ..Shard::default() };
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
