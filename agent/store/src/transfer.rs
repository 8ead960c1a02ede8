//! Copying a shard to another node as an image and its arenas, and letting one go.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use gridiron_shared::{Epoch, Result, ShardId, bail};
use parking_lot::MutexGuard;
use serde::{Deserialize, Serialize};

use crate::arena::ArenaId;
use crate::files::{File, FileSystem, UNFINISHED, could_not, remove_durably};
use crate::history::{Image, Manifest, manifest_path};
use crate::kept::{self, Kept, State, moved};
use crate::shard;
use crate::store::Store;

/// A primary's latest checkpoint, with which a copy can drop the entries and arenas from before it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Checkpoint {
    pub image: Image,
    /// The arenas of transactions that had not ended, or whose entries came after the image.
    in_use: BTreeSet<ArenaId>,
    /// The primary's arenas from this one on were written later.
    next: ArenaId,
}

/// An arena that is being received. Dropping it removes what has come.
pub struct Incoming {
    kept: Arc<Kept>,
    files: Arc<dyn FileSystem>,
    id: ArenaId,
    path: String,
    file: Arc<dyn File>,
}

impl Incoming {
    pub fn write_at(&self, bytes: &[u8], offset: u64) -> Result<()> {
        let written = self.file.write_at(bytes, offset).and_then(|()| self.file.begin_sync(offset, bytes.len() as u64));
        written.map_err(could_not("write", &self.path))
    }
}

impl Drop for Incoming {
    fn drop(&mut self) {
        // It is gone already if it was received whole, and otherwise the next sweep tries again.
        let _ = self.files.remove(&self.path);
        self.kept.state.lock().incoming.remove(&self.path);
    }
}

impl Store {
    /// The arenas that a new copy of a led shard would need as things stand.
    pub fn arenas(&self, shard: ShardId, reign: Epoch) -> Result<BTreeSet<ArenaId>> {
        self.led(shard, reign, |shard| Ok(&shard::arenas(shard.partitions.values()) | &shard.pending_arenas()))
    }

    /// An image of a led shard as it is now, its tails included. The entries after it are kept for shipping.
    pub fn export(&self, id: ShardId, reign: Epoch) -> Result<Image> {
        let (kept, log) = (self.kept(id), self.log()?);
        let mut state = kept.state.lock();
        let mark = state.mark.unwrap_or_default();
        let shard = state.led(reign).ok_or_else(|| moved(id))?;
        let (contents, mut arenas) = shard.stored_transactions()?;
        arenas.extend(shard::arenas(shard.partitions.values()));
        let image = Image { mark, arenas, contents: contents.with(shard.partitions.values())? };
        kept.outbox.lock().get_or_insert_default();
        drop(state);
        // A commit on several shards is one record. No copy may hold part of it before the whole is durable.
        log.sync(log.next()).map(|()| image)
    }

    /// Changes whenever [`Store::last_checkpoint`] does.
    pub fn checkpoint_count(&self, shard: ShardId) -> u64 {
        self.kept(shard).state.lock().saves
    }

    pub fn last_checkpoint(&self, shard: ShardId, reign: Epoch) -> Result<Checkpoint> {
        let kept = self.kept(shard);
        let _files = kept.files.lock();
        let (next, in_use) = (self.shelf.new_id(), self.arenas(shard, reign)?);
        Ok(Checkpoint { image: Manifest::read(self.files(), shard)?.image, in_use, next })
    }

    /// Some of an arena's bytes, and its whole length.
    pub fn read_arena(&self, shard: ShardId, arena: ArenaId, offset: u64, most_bytes: usize) -> Result<(Bytes, u64)> {
        let path = arena.path(shard);
        match self.files().length(&path).and_then(|length| Ok((self.files().read(&path, offset, most_bytes)?, length)))
        {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => {
                bail!(UNDEFINED_OBJECT, "there is no \"{path}\"")
            }
            read => read.map(|(bytes, length)| (bytes.into(), length)).map_err(could_not("read", &path)),
        }
    }

    /// Keeps these arenas for the primary of `reign`, and gives those that are not here yet.
    pub fn expect(&self, shard: ShardId, reign: Epoch, arenas: &BTreeSet<ArenaId>) -> Result<Vec<ArenaId>> {
        let kept = self.kept(shard);
        let _files = kept.files.lock();
        let mut state = kept.state.lock();
        state.submit_to(shard, reign)?;
        state.expected.extend(arenas);
        drop(state);
        Ok(self.missing(shard, arenas))
    }

    fn missing(&self, shard: ShardId, arenas: &BTreeSet<ArenaId>) -> Vec<ArenaId> {
        arenas.iter().copied().filter(|arena| self.files().length(&arena.path(shard)).is_err()).collect()
    }

    pub fn begin_receiving(&self, shard: ShardId, id: ArenaId) -> Result<Incoming> {
        let (kept, files) = (self.kept(shard), self.shelf.files.clone());
        let path = self.shelf.new_id().path(shard) + UNFINISHED;
        let held = kept.files.lock();
        let file = files.open(&path).map_err(could_not("write", &path))?;
        kept.state.lock().incoming.insert(path.clone());
        drop(held);
        Ok(Incoming { kept, files, id, path, file })
    }

    /// Checks a received arena and makes it durable. It takes the place of a damaged copy, in memory too.
    pub fn finish_receiving(&self, incoming: &Incoming) -> Result<()> {
        let Incoming { kept, files, id, path: unfinished, file } = incoming;
        self.shelf.check(unfinished, kept.id, *id)?;
        file.sync().map_err(could_not("sync", unfinished))?;
        let (path, _held) = (id.path(kept.id), kept.files.lock());
        files.rename(unfinished, &path).map_err(could_not("write", &path))?;
        self.fatal(files.sync_directory(kept::DIRECTORY).map_err(could_not("sync", kept::DIRECTORY)))?;
        self.reopen_arena(kept, *id)
    }

    fn check_arenas(&self, shard: ShardId, image: &Image) -> Result<()> {
        match self.missing(shard, &image.arenas).first() {
            Some(arena) => bail!(UNDEFINED_OBJECT, "there is no \"{}\"", arena.path(shard)),
            None => Ok(()),
        }
    }

    /// Replaces a cold copy's history with the primary's image, which cuts off any entries that the primary lacks.
    pub fn install(&self, shard: ShardId, reign: Epoch, image: Image) -> Result<()> {
        let (kept, log) = (self.kept(shard), self.log()?);
        let files = kept.files.lock();
        let mut state = kept.state.lock();
        state.submit_to(shard, reign)?;
        // An image that was held up on its way must not undo what the copy has acknowledged since.
        if state.mark.is_some_and(|mark| mark == image.mark || (mark.epoch == reign && mark > image.mark)) {
            return log.sync(log.next());
        }
        if state.live.is_some() {
            return Err(moved(shard));
        }
        self.check_arenas(shard, &image)?;
        let manifest = Manifest { position: log.next(), image, entries: Vec::new() };
        log.sync(manifest.position)?;
        self.replace_manifest(shard, &manifest)?;
        state.begin_at(&manifest);
        drop(state);
        kept.sweep(self.files(), &files)
    }

    /// Whether the copy would take the checkpoint's image. A live copy makes its own checkpoints.
    pub fn wants(&self, shard: ShardId, checkpoint: &Checkpoint) -> bool {
        Store::is_wanted(&self.kept(shard).state.lock(), checkpoint)
    }

    fn is_wanted(state: &State, checkpoint: &Checkpoint) -> bool {
        state.live.is_none() && state.mark.is_some_and(|mark| mark >= checkpoint.image.mark)
    }

    /// Takes a checkpoint of the primary that this copy matches, and frees what the primary has freed.
    pub fn refresh(&self, shard: ShardId, reign: Epoch, checkpoint: Checkpoint) -> Result<()> {
        let (kept, log) = (self.kept(shard), self.log()?);
        let files = kept.files.lock();
        let mut state = kept.state.lock();
        state.submit_to(shard, reign)?;
        state.expected.retain(|arena| checkpoint.in_use.contains(arena) || *arena >= checkpoint.next);
        let is_wanted = Store::is_wanted(&state, &checkpoint);
        drop(state);
        if is_wanted {
            let (image, mut manifest) = match Manifest::read(self.files(), shard) {
                Ok(manifest) => (checkpoint.image, manifest),
                Err(error) => return self.spoil(&kept, &files, error.clone()).and(Err(error)),
            };
            if image.mark >= manifest.image.mark {
                self.check_arenas(shard, &image)?;
                manifest.entries.retain(|entry| entry.mark.index > image.mark.index);
                manifest.image = image;
                log.sync(log.next())?;
                self.replace_manifest(shard, &manifest)?;
                kept.state.lock().note_saved(&manifest.image);
            }
        }
        kept.sweep(self.files(), &files)
    }

    /// The shards that have any file here.
    pub fn shards_on_disk(&self) -> Result<BTreeSet<ShardId>> {
        Ok(kept::list(self.files())?.iter().filter_map(|path| kept::shard_of_file(path)).collect())
    }

    /// Removes a cold copy, or what has been received of one.
    pub fn remove(&self, shard: ShardId) -> Result<()> {
        let kept = self.kept(shard);
        let files = kept.files.lock();
        self.forget_history(&kept, &files)?;
        kept.state.lock().expected.clear();
        kept.sweep(self.files(), &files)
    }

    /// The manifest goes before any arena, so that a crash never leaves one whose arenas are gone.
    pub(crate) fn forget_history(&self, kept: &Kept, _held: &MutexGuard<()>) -> Result<()> {
        let (mut state, path) = (kept.state.lock(), manifest_path(kept.id));
        if self.files().length(&path).is_ok() {
            self.fatal(remove_durably(self.files(), &path))?;
        }
        state.begin_at(&Manifest::default());
        (state.mark, state.live, state.is_leading) = (None, None, false);
        Ok(())
    }
}
