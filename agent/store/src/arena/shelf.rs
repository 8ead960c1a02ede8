//! Where a store's arenas are named and opened, and where their readers report damage.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use gridiron_shared::{Epoch, Error, Result, ShardId, SqlState};
use parking_lot::Mutex;

use super::{Arena, ArenaId};
use crate::files::{FileSystem, could_not, damaged};

pub struct Shelf {
    pub files: Arc<dyn FileSystem>,
    pub damage: Arc<Damage>,
    next: Mutex<ArenaId>,
}

#[derive(Default)]
pub struct Damage {
    /// The shards that have another copy.
    pub mendable: Mutex<BTreeSet<ShardId>>,
    /// Each damaged arena with what is wrong with it, and whether an attempt to mend it has failed.
    pub found: Mutex<BTreeMap<(ShardId, ArenaId), (Error, bool)>>,
}

impl Damage {
    /// Gives the error for a reader: one that asks for a retry, while there is hope that the arena will be mended.
    pub fn note(&self, shard: ShardId, arena: ArenaId, mut error: Error) -> Error {
        let has_failed = self.found.lock().entry((shard, arena)).or_insert_with(|| (error.clone(), false)).1;
        if has_failed || !self.mendable.lock().contains(&shard) {
            return error;
        }
        error.state = SqlState::SERIALIZATION_FAILURE;
        error.with_hint("It is being fetched from another copy. Run the transaction again.")
    }
}

impl Shelf {
    pub fn new(files: Arc<dyn FileSystem>) -> Shelf {
        Shelf { files, damage: Arc::default(), next: Mutex::default() }
    }

    pub fn begin_run(&self, run: Epoch) {
        *self.next.lock() = ArenaId { run, number: 0 };
    }

    /// Later than every id that this run has given.
    pub fn new_id(&self) -> ArenaId {
        let mut next = self.next.lock();
        next.number += 1;
        *next
    }

    pub fn open(&self, shard: ShardId, id: ArenaId) -> Result<Arc<Arena>> {
        self.map(&id.path(shard), shard, id, self.damage.clone()).map(Arc::new)
    }

    /// Checks all of the file at `path`, and gives a checksum that is the same for every whole copy of the arena.
    pub fn check(&self, path: &str, shard: ShardId, id: ArenaId) -> Result<u64> {
        self.map(path, shard, id, Arc::default())?.check()
    }

    fn map(&self, path: &str, shard: ShardId, id: ArenaId, damage: Arc<Damage>) -> Result<Arena> {
        let bytes = self.files.map(path).map_err(|cause| match cause.kind() {
            std::io::ErrorKind::NotFound => damaged(path, "it is missing"),
            _ => could_not("open", path)(cause),
        })?;
        Ok(Arena { id, bytes, shard, damage, directories: OnceLock::new() })
    }
}
