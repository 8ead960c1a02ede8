//! This node's copy of one shard, and which of its files it needs.
//!
//! A copy is cold until it is heated: it has its history on disk, and in memory only the mark and some arenas' names.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use gridiron_shared::{Epoch, Error, Mark, Result, ShardId, SqlState};
use parking_lot::{Mutex, MutexGuard};

use crate::arena::ArenaId;
use crate::files::{FileSystem, could_not};
use crate::history::{Entry, Image, Manifest, manifest_path};
use crate::shard::Shard;

pub const DIRECTORY: &str = "shards";

pub struct Kept {
    pub id: ShardId,
    /// Held while the shard's manifest is read or its files are made or removed. It is taken before `state`.
    pub files: Mutex<()>,
    pub state: Mutex<State>,
    /// While this is the primary and other copies follow it: the entries that some of them may lack. Taken last.
    pub outbox: Mutex<Option<VecDeque<Entry>>>,
}

#[derive(Default)]
pub struct State {
    /// The last entry. There is none while the copy has no whole history.
    pub mark: Option<Mark>,
    /// The latest reign that the copy has led or followed. Earlier primaries are refused.
    pub reign: Epoch,
    pub is_leading: bool,
    pub live: Option<Shard>,
    /// The arenas of the manifest's image.
    pub saved: BTreeSet<ArenaId>,
    /// Counts the images that have been saved.
    pub saves: u64,
    /// The arenas that later entries name, each with its entry's index.
    named: BTreeMap<ArenaId, u64>,
    /// Arenas that the primary has sent ahead of the entry or image that will name them.
    pub expected: BTreeSet<ArenaId>,
    /// The paths of the files that are on their way.
    pub incoming: BTreeSet<String>,
}

/// The error for work that was meant for a role which this node no longer has.
pub fn moved(shard: ShardId) -> Error {
    Error::new(SqlState::SERIALIZATION_FAILURE, format!("shard {shard} has moved to another node"))
}

pub fn list(files: &dyn FileSystem) -> Result<Vec<String>> {
    let names = files.list(DIRECTORY).map_err(could_not("list", DIRECTORY))?;
    Ok(names.into_iter().map(|name| format!("{DIRECTORY}/{name}")).collect())
}

/// The shard that a file in [`DIRECTORY`] belongs to.
pub fn shard_of_file(path: &str) -> Option<ShardId> {
    path.split(['/', '-', '.']).nth(1)?.parse().ok().map(ShardId)
}

impl State {
    /// The state of a copy whose whole history is in `manifest`.
    pub fn begin_at(&mut self, manifest: &Manifest) {
        (self.mark, self.named) = (Some(manifest.image.mark), BTreeMap::new());
        self.note_saved(&manifest.image);
        manifest.entries.iter().for_each(|entry| self.note_logged(entry));
    }

    pub fn note_logged(&mut self, entry: &Entry) {
        self.mark = Some(entry.mark);
        for &arena in &entry.arenas {
            self.expected.remove(&arena);
            self.named.insert(arena, entry.mark.index);
        }
    }

    pub fn note_saved(&mut self, image: &Image) {
        (self.saved, self.saves) = (image.arenas.clone(), self.saves + 1);
        self.named.retain(|_, index| *index > image.mark.index);
        self.expected.retain(|arena| !image.arenas.contains(arena));
    }

    /// The arenas without which the copy's history is not whole.
    pub fn needed(&self) -> BTreeSet<ArenaId> {
        self.saved.iter().chain(self.named.keys()).copied().collect()
    }

    /// Accepts the primary of `reign`, unless this copy leads or has heard of a later one.
    pub fn submit_to(&mut self, shard: ShardId, reign: Epoch) -> Result<()> {
        if self.is_leading || reign < self.reign {
            return Err(moved(shard));
        }
        if std::mem::replace(&mut self.reign, reign) < reign {
            self.expected.clear();
        }
        Ok(())
    }

    /// The shard, if this copy is still its primary in `reign`.
    pub fn led(&mut self, reign: Epoch) -> Option<&mut Shard> {
        self.live.as_mut().filter(|_| self.is_leading && self.reign == reign)
    }
}

impl Kept {
    pub fn new(id: ShardId) -> Kept {
        Kept { id, files: Mutex::new(()), state: Mutex::default(), outbox: Mutex::new(None) }
    }

    /// Removes the files that the copy does not need.
    pub fn sweep(&self, files: &dyn FileSystem, _held: &MutexGuard<()>) -> Result<()> {
        let state = self.state.lock();
        let mut arenas = &state.needed() | &state.expected;
        arenas.extend(state.live.iter().flat_map(Shard::pending_arenas));
        let mut kept: BTreeSet<_> = arenas.into_iter().map(|arena| arena.path(self.id)).collect();
        kept.extend(state.incoming.iter().cloned().chain(state.mark.map(|_| manifest_path(self.id))));
        drop(state);
        for path in list(files)?.iter().filter(|&path| shard_of_file(path) == Some(self.id) && !kept.contains(path)) {
            files.remove(path).map_err(could_not("remove", path))?;
        }
        Ok(())
    }
}
