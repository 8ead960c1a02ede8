//! A shard's history as every copy keeps it: an image of the shard at some mark, and the entries since.
//!
//! Both carry the shard's rows as bytes that only a live copy decodes, so a backup stores them without reading them.

use std::collections::BTreeSet;

use bytes::Bytes;
use gridiron_shared::{Epoch, Error, Mark, Result, ShardId};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::arena::{ArenaId, Shelf};
use crate::files::{FileSystem, Magic, after_header, damaged, header, take_u64, write_whole};
use crate::kept::DIRECTORY;
use crate::log::{self, Log, Position};
use crate::shard::{Loader, Shard};

const MAGIC: &Magic = b"GRIDMANI";

/// One step in a shard's history. A record of the log holds any number of them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub shard: ShardId,
    pub mark: Mark,
    /// The epoch in the mark of the entry before.
    pub(crate) previous: Epoch,
    /// The arenas that it names, which a copy must have first.
    pub(crate) arenas: BTreeSet<ArenaId>,
    pub(crate) changes: Bytes,
}

impl Entry {
    pub(crate) fn follows(&self, mark: Mark) -> bool {
        (self.previous, self.mark.index) == (mark.epoch, mark.index + 1)
    }

    pub fn size_bytes(&self) -> usize {
        size_of::<Entry>() + self.changes.len()
    }

    pub(crate) fn in_record(payload: &[u8]) -> Result<Vec<Entry>> {
        postcard::from_bytes(payload).map_err(|cause| damaged(log::DIRECTORY, cause))
    }
}

/// A shard as of one entry.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Image {
    pub mark: Mark,
    pub arenas: BTreeSet<ArenaId>,
    pub(crate) contents: Bytes,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Manifest {
    /// This node's log before here holds nothing that the shard needs.
    pub position: Position,
    pub image: Image,
    /// The entries that follow the image. A cold copy moves them here so that the log can be trimmed.
    pub entries: Vec<Entry>,
}

pub(crate) fn manifest_path(shard: ShardId) -> String {
    format!("{DIRECTORY}/{shard}.manifest")
}

impl Manifest {
    pub fn read(files: &dyn FileSystem, shard: ShardId) -> Result<Manifest> {
        let path = manifest_path(shard);
        let bytes = files.read(&path, 0, usize::MAX).map_err(|cause| damaged(&path, cause))?;
        let mut body = after_header(&path, &bytes, MAGIC)?;
        if take_u64(&mut body) != Some(xxh3_64(body)) {
            return Err(damaged(&path, "it fails its checksum"));
        }
        postcard::from_bytes(body).map_err(|cause| damaged(&path, cause))
    }

    pub fn write(&self, files: &dyn FileSystem, shard: ShardId) -> Result<()> {
        let body = postcard::to_stdvec(self).map_err(Error::internal)?;
        let bytes = [header(MAGIC), xxh3_64(&body).to_le_bytes().into(), body].concat();
        write_whole(files, &manifest_path(shard), |file| file.write_at(&bytes, 0))
    }

    pub fn mark(&self) -> Mark {
        self.entries.last().map_or(self.image.mark, |entry| entry.mark)
    }

    /// Takes in one of the shard's entries from the log, unless it is from before the image.
    pub fn extend(&mut self, position: Position, entry: Entry) -> Result<()> {
        let mark = self.mark();
        if position < self.position || entry.mark.index <= mark.index {
            return Ok(());
        }
        if !entry.follows(mark) {
            let gap = format!("shard {} has a gap after entry {}", entry.shard, mark.index);
            return Err(damaged(log::DIRECTORY, gap));
        }
        self.entries.push(entry);
        Ok(())
    }

    /// Brings several shards' manifests up to the end of the log, in one pass over it.
    pub fn catch_up(log: &Log, manifests: &mut [(ShardId, &mut Manifest)]) -> Result<()> {
        let Some(from) = manifests.iter().map(|(_, manifest)| manifest.position).min() else { return Ok(()) };
        log.read(from, |position, payload| {
            Entry::in_record(payload)?.into_iter().try_for_each(|entry| {
                let place = manifests.binary_search_by_key(&entry.shard, |(shard, _)| *shard);
                place.map_or(Ok(()), |place| manifests[place].1.extend(position, entry))
            })
        })
    }

    pub fn load(&self, shelf: &Shelf, id: ShardId) -> Result<Shard> {
        let mut loader = Loader::new(shelf);
        let mut shard = loader.shard(id, &self.image.contents)?;
        self.entries.iter().try_for_each(|entry| shard.replay(&entry.changes, &mut loader).map(drop))?;
        Ok(shard)
    }
}
