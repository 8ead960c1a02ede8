//! Looking for damage, and what the store does when it is found or mended.

use std::collections::{BTreeMap, BTreeSet};

use gridiron_shared::{Error, Mark, Result, ShardId, SqlState, TableId};
use parking_lot::MutexGuard;
use serde::{Deserialize, Serialize};

use crate::arena::ArenaId;
use crate::files::remove_durably;
use crate::kept::Kept;
use crate::store::Store;

/// What a copy's history adds up to, for comparing it with another's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    pub mark: Mark,
    pub rows: BTreeMap<TableId, u64>,
}

impl Store {
    /// Says which shards have another copy. A reader that meets damage in one of them is asked to try again.
    pub fn set_mendable(&self, shards: BTreeSet<ShardId>) {
        *self.shelf.damage.mendable.lock() = shards;
    }

    /// The arenas in which readers have met damage, each with the error and whether an attempt to mend it has failed.
    pub fn damaged_arenas(&self) -> BTreeMap<(ShardId, ArenaId), (Error, bool)> {
        self.shelf.damage.found.lock().clone()
    }

    pub fn note_unmended(&self, shard: ShardId, arena: ArenaId) {
        self.shelf.damage.found.lock().entry((shard, arena)).and_modify(|(_, has_failed)| *has_failed = true);
    }

    /// The arenas that the copy's history needs.
    pub fn needed_arenas(&self, shard: ShardId) -> BTreeSet<ArenaId> {
        self.kept(shard).state.lock().needed()
    }

    /// Reads all of an arena from its file, and gives a checksum that every whole copy shares. There is none for an
    /// arena that a checkpoint has since freed. Damage is listed for mending.
    pub fn check_arena(&self, shard: ShardId, arena: ArenaId) -> Result<Option<u64>> {
        let (kept, path) = (self.kept(shard), arena.path(shard));
        let checked = self.shelf.check(&path, shard, arena);
        let state = kept.state.lock();
        let (is_cold, is_gone) =
            (state.live.is_none(), !state.needed().contains(&arena) && self.files().length(&path).is_err());
        drop(state);
        if is_cold {
            let _ = self.files().evict(&path);
        }
        match checked {
            _ if is_gone => Ok(None),
            Err(error) if error.state == SqlState::DATA_CORRUPTED => {
                self.shelf.damage.note(shard, arena, error.clone());
                Err(error)
            }
            checked => checked.map(Some),
        }
    }

    /// Takes an arena into use in the place of any earlier mapping of it, unless its file is damaged.
    pub fn reopen_if_whole(&self, shard: ShardId, arena: ArenaId) -> Result<()> {
        let kept = self.kept(shard);
        let _files = kept.files.lock();
        match self.check_arena(shard, arena)? {
            Some(_) => self.reopen_arena(&kept, arena),
            None => Ok(_ = self.shelf.damage.found.lock().remove(&(shard, arena))),
        }
    }

    pub(crate) fn reopen_arena(&self, kept: &Kept, arena: ArenaId) -> Result<()> {
        let mut state = kept.state.lock();
        match &mut state.live {
            Some(shard) => shard.remap(&self.shelf.open(kept.id, arena)?),
            None => {
                drop(state);
                let _ = self.files().evict(&arena.path(kept.id));
            }
        }
        self.shelf.damage.found.lock().remove(&(kept.id, arena));
        Ok(())
    }

    /// Loads each shard, in order, from its files as a failover would, and sums it up.
    pub fn check_histories(&self, shards: &[ShardId]) -> Result<Vec<Result<Summary>>> {
        let kept: Vec<_> = shards.iter().map(|&shard| self.kept(shard)).collect();
        let _files: Vec<_> = kept.iter().map(|kept| kept.files.lock()).collect();
        let summaries = shards.iter().zip(self.read_histories(shards)?).map(|(&id, history)| {
            let history = history?;
            let shard = history.load(&self.shelf, id)?;
            let rows = shard.partitions.iter().map(|(&table, partition)| (table, partition.live_rows())).collect();
            Ok(Summary { mark: history.mark(), rows })
        });
        Ok(summaries.collect())
    }

    /// Gives up a copy whose history cannot be read, so that its primary sends a new image. Its whole arenas stay.
    pub fn discard(&self, shard: ShardId, cause: Error) -> Result<()> {
        let kept = self.kept(shard);
        self.spoil(&kept, &kept.files.lock(), cause)
    }

    pub(crate) fn spoil(&self, kept: &Kept, files: &MutexGuard<()>, cause: Error) -> Result<()> {
        tracing::error!("this node's copy of shard {} is given up: {cause}", kept.id);
        self.forget_history(kept, files)?;
        let damaged: Vec<_> =
            self.shelf.damage.found.lock().extract_if(.., |(shard, _), _| *shard == kept.id).collect();
        let paths = damaged.into_iter().map(|((shard, arena), _)| arena.path(shard));
        paths.filter(|path| self.files().length(path).is_ok()).try_for_each(|path| remove_durably(self.files(), &path))
    }
}
