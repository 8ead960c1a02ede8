//! A shard's files: sealing a transaction's large writes, and checkpoints.
//!
//! Both close the runs in memory under the shard's lock, write without it, and swap the segments in under it. So
//! reads and writes go on meanwhile.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gridiron_shared::{Result, ShardId, SqlState, TransactionId};
use parking_lot::Mutex;

use super::rewrite;
use super::{DIRECTORY, Manifest, Pending, Shard};
use crate::arena::{Arena, ArenaId};
use crate::files::{FileSystem, could_not, write_whole};
use crate::log::Log;
use crate::partition::{MAX_RUN_BYTES, Partition, Run};

/// A transaction with more than this in a shard commits it as arenas. Less goes through the log.
const INLINE_BYTES: usize = 256 << 10;

/// A load's first segment in a shard is sealed at this size, and each later one at the size of those before it.
const FIRST_SEAL_BYTES: usize = 8 << 20;

pub fn manifest_path(shard: ShardId) -> String {
    format!("{DIRECTORY}/{shard}.manifest")
}

/// The shard that a file in [`DIRECTORY`] belongs to.
pub fn shard_of_file(name: &str) -> Option<ShardId> {
    name.split(['-', '.']).next()?.parse().ok().map(ShardId)
}

/// The highest number among a shard's arenas in these files.
pub fn last_arena(names: &[String], shard: ShardId) -> ArenaId {
    let numbers = names.iter().filter(|name| shard_of_file(name) == Some(shard));
    ArenaId(numbers.filter_map(|name| name.split(['-', '.']).nth(1)?.parse().ok()).max().unwrap_or(0))
}

pub fn list(files: &dyn FileSystem) -> Result<Vec<String>> {
    files.list(DIRECTORY).map_err(could_not("list", DIRECTORY))
}

fn arenas<'a>(partitions: impl Iterator<Item = &'a Partition>) -> impl Iterator<Item = &'a Arc<Arena>> {
    partitions.flat_map(|partition| &partition.runs).filter_map(Run::segment).map(|segment| &segment.arena)
}

impl Pending {
    fn size_bytes(&self, sealed: bool) -> usize {
        let runs = self.partitions().flat_map(|partition| &partition.runs);
        runs.filter(|run| run.segment().is_some() == sealed).map(|run| run.size_bytes).sum()
    }

    /// Whether its rows in memory should be written out while it goes on.
    pub fn is_full(&self) -> bool {
        self.size_bytes(false) >= self.size_bytes(true).clamp(FIRST_SEAL_BYTES, MAX_RUN_BYTES / 2)
    }

    pub fn is_too_large_for_log(&self) -> bool {
        self.size_bytes(false) > INLINE_BYTES
    }
}

/// A shard that this node keeps.
pub struct Kept {
    pub state: Mutex<Shard>,
    /// The last arena's number. It is held while the shard's files are written or removed, and taken before `state`.
    last_arena: Mutex<ArenaId>,
}

/// What a checkpoint wrote.
pub struct Checkpoint {
    pub manifest: Vec<u8>,
    pub arenas: BTreeMap<ArenaId, Arc<Arena>>,
}

impl Kept {
    pub fn new(shard: Shard, last_arena: ArenaId) -> Arc<Kept> {
        Arc::new(Kept { state: Mutex::new(shard), last_arena: Mutex::new(last_arena) })
    }

    pub fn should_seal(&self, transaction: TransactionId, wanted: fn(&Pending) -> bool) -> bool {
        self.state.lock().pending.get(&transaction).is_some_and(wanted)
    }

    /// Writes a transaction's rows in memory as arenas, if it is still `wanted`.
    pub fn seal(&self, files: &dyn FileSystem, transaction: TransactionId, wanted: fn(&Pending) -> bool) -> Result<()> {
        let is_wanted = |pending: &Pending| pending.vote.is_none() && wanted(pending);
        let mut last_arena = self.last_arena.lock();
        let mut shard = self.state.lock();
        let id = shard.id;
        let Some(pending) = shard.pending.get_mut(&transaction).filter(|pending| is_wanted(pending)) else {
            return Ok(());
        };
        let mut rewrites = Vec::new();
        for added in pending.tables.values_mut().map(|writes| &mut writes.added) {
            added.close();
            rewrites.extend(rewrite::in_memory(added));
        }
        drop(shard);
        let written = rewrite::run(files, id, &mut last_arena, rewrites)?;
        if let Some(pending) = self.state.lock().pending.get_mut(&transaction) {
            for (rewrite, segment) in &written {
                if let Some(writes) = pending.tables.get_mut(&rewrite.shape.table) {
                    writes.added.replace(&rewrite.sources, segment.as_ref());
                }
            }
        }
        Ok(())
    }

    /// Writes the tails and a manifest, after which the shard needs none of the log so far, and removes unused files.
    pub fn checkpoint(&self, files: &dyn FileSystem, log: &Log) -> Result<Checkpoint> {
        let mut last_arena = self.last_arena.lock();
        let mut shard = self.state.lock();
        shard.untidy = false;
        shard.partitions.values_mut().for_each(Partition::close);
        let (id, mut partitions) = (shard.id, shard.partitions.clone());
        let pending: Vec<_> = arenas(shard.pending.values().flat_map(Pending::partitions)).cloned().collect();
        let mut manifest = Manifest {
            position: log.next(),
            epoch: shard.epoch,
            index: shard.index,
            partitions: Vec::new(),
            prepared: shard.stored_prepared()?,
            outcomes: shard.outcomes.clone(),
        };
        drop(shard);

        let written = match rewrite::run(files, id, &mut last_arena, rewrite::plan(partitions.values())) {
            Err(error) if error.state == SqlState::DATA_CORRUPTED => {
                tracing::error!(%error, "shard {id} is checkpointed without merging its segments");
                rewrite::run(files, id, &mut last_arena, partitions.values().flat_map(rewrite::in_memory).collect())
            }
            written => written,
        }?;
        for state in [&mut partitions, &mut self.state.lock().partitions] {
            for (rewrite, segment) in &written {
                if let Some(partition) = state.get_mut(&rewrite.shape.table) {
                    partition.replace(&rewrite.sources, segment.as_ref());
                }
            }
        }
        manifest.partitions = partitions.values().map(Partition::stored).collect::<Result<_>>()?;

        // A commit on several shards is one record. No manifest may hold part of it before the whole is durable.
        log.sync(manifest.position)?;
        let manifest = manifest.encode();
        write_whole(files, &manifest_path(id), |file| file.write_at(&manifest, 0))?;
        let arenas: BTreeMap<_, _> =
            arenas(partitions.values()).chain(&pending).map(|arena| (arena.id, arena.clone())).collect();
        sweep(files, id, arenas.keys().map(|arena| arena.path(id)).chain([manifest_path(id)]).collect())?;
        Ok(Checkpoint { manifest, arenas })
    }
}

impl Shard {
    pub fn arenas(&self) -> impl Iterator<Item = &Arc<Arena>> {
        arenas(self.partitions.values().chain(self.pending.values().flat_map(Pending::partitions)))
    }
}

/// Removes a shard's files but those at the paths `kept`.
pub fn sweep(files: &dyn FileSystem, shard: ShardId, kept: BTreeSet<String>) -> Result<()> {
    let names = list(files)?;
    let paths =
        names.iter().filter(|name| shard_of_file(name) == Some(shard)).map(|name| format!("{DIRECTORY}/{name}"));
    paths
        .filter(|path| !kept.contains(path))
        .try_for_each(|path| files.remove(&path).map_err(could_not("remove", &path)))
}
