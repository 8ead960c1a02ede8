//! Copying a shard to another node as its files, and letting one go.

use bytes::Bytes;
use gridiron_shared::{Epoch, Result, ShardId};

use crate::arena::ArenaId;
use crate::files::{could_not, write_whole};
use crate::shard::{self, Kept, Loader, Manifest};
use crate::store::Store;

/// A shard's files as of a checkpoint.
pub struct Export {
    pub manifest: Bytes,
    /// Each arena with its number.
    pub arenas: Vec<(u64, Bytes)>,
}

impl Store {
    /// Checkpoints a shard, whose present epoch this is.
    pub fn export(&self, shard: ShardId, epoch: Epoch) -> Result<Export> {
        let (_upkeep, kept) = (self.upkeep.lock(), self.kept(shard)?);
        kept.state.lock().epoch = epoch;
        let checkpoint = kept.checkpoint(&*self.files, self.log()?)?;
        let arenas = checkpoint.arenas.iter().map(|(id, arena)| (id.0, arena.bytes.clone())).collect();
        Ok(Export { manifest: checkpoint.manifest.into(), arenas })
    }

    /// Stores an arena of a shard that is about to be installed.
    pub fn receive_arena(&self, shard: ShardId, number: u64, bytes: &[u8]) -> Result<()> {
        write_whole(&*self.files, &ArenaId(number).path(shard), |file| file.write_at(bytes, 0))
    }

    /// Durably takes in a shard whose arenas have been received.
    pub fn install(&self, id: ShardId, manifest: &[u8]) -> Result<()> {
        let (_upkeep, files, log) = (self.upkeep.lock(), &*self.files, self.log()?);
        let path = shard::manifest_path(id);
        let manifest = Manifest { position: log.next(), ..Manifest::decode(&path, manifest)? };
        log.sync(manifest.position)?;
        let bytes = manifest.encode();
        let mut shard = Loader::new(files).shard(id, manifest)?;
        shard.untidy = true;
        let kept = Kept::new(shard, shard::last_arena(&shard::list(files)?, id));
        write_whole(files, &path, |file| file.write_at(&bytes, 0))?;
        self.shards.write().insert(id, kept);
        Ok(())
    }

    /// Removes a shard, or what has been received of one.
    pub fn remove(&self, id: ShardId) -> Result<()> {
        let (_upkeep, files) = (self.upkeep.lock(), &*self.files);
        let path = shard::manifest_path(id);
        // The manifest goes first, so that a crash never leaves one whose arenas are gone.
        if shard::list(files)?.iter().any(|name| path.ends_with(&format!("/{name}"))) {
            files
                .remove(&path)
                .and_then(|()| files.sync_directory(shard::DIRECTORY))
                .map_err(could_not("remove", &path))?;
        }
        self.shards.write().remove(&id);
        shard::sweep(files, id, Default::default())
    }
}
