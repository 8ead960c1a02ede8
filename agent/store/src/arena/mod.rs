//! Arenas: immutable files of segments, read in place through a mapping.
//!
//! An arena is an rkyv archive with a header before it and a trailer after. The archive holds one vector of bytes, in
//! which every buffer starts at a multiple of 64, and then the directory that says where each buffer is. The trailer
//! gives the directory's start and checksum. Nothing is read until a segment is first used, and each chunk is checked
//! when it is first used, so opening costs the same whatever the size.

mod bounds;
mod segment;
mod shelf;
mod writer;

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use gridiron_shared::{Epoch, Error, Result, ShardId};
use rkyv::vec::{ArchivedVec, VecResolver};
use rkyv::{Archive, Deserialize, Place, Serialize, rancor};
pub use segment::Segment;
use shelf::Damage;
pub use shelf::Shelf;
pub use writer::write;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use crate::files::{Magic, damaged, header, take_u64};

const MAGIC: &Magic = b"GRIDAREN";
const ALIGNMENT: usize = 64;
const TRAILER_BYTES: usize = 16;

/// The slots in one chunk of a key index.
const PAGE_SLOTS: usize = 16_384;

#[derive(Archive, Serialize)]
struct Root {
    data: Written,
    segments: Vec<Directory>,
}

/// Bytes that are in the file already, from [`ALIGNMENT`] to `end`, and are archived as a vector without a copy.
struct Written {
    end: usize,
}

impl Archive for Written {
    type Archived = ArchivedVec<u8>;
    type Resolver = ();

    fn resolve(&self, (): (), out: Place<Self::Archived>) {
        ArchivedVec::resolve_from_len(self.end - ALIGNMENT, VecResolver::from_pos(ALIGNMENT), out);
    }
}

impl<S: rancor::Fallible + ?Sized> Serialize<S> for Written {
    fn serialize(&self, _: &mut S) -> Result<(), S::Error> {
        Ok(())
    }
}

/// Where one segment's chunks are.
#[derive(Archive, Serialize, Deserialize)]
struct Directory {
    table: u64,
    rows: u32,
    /// For each column: a chunk for each block, then one of the blocks' least values and one of their greatest.
    chunks: Vec<Chunk>,
    index: Vec<Chunk>,
}

/// Up to three buffers, one after another, under one checksum.
#[derive(Archive, Serialize, Deserialize)]
struct Chunk {
    start: u32,
    lengths: [u32; 3],
    checksum: u64,
}

fn checksum(buffers: &[impl AsRef<[u8]>]) -> u64 {
    let mut hasher = Xxh3::new();
    buffers.iter().for_each(|buffer| hasher.update(buffer.as_ref()));
    hasher.digest()
}

/// Names an arena on every node that has it: the run of the node that wrote it, and a count within that run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct ArenaId {
    run: Epoch,
    number: u64,
}

impl ArenaId {
    pub fn path(self, shard: ShardId) -> String {
        format!("{}/{shard}-{}-{}.arena", crate::kept::DIRECTORY, self.run, self.number)
    }
}

pub struct Arena {
    pub id: ArenaId,
    pub bytes: Bytes,
    shard: ShardId,
    damage: Arc<Damage>,
    directories: OnceLock<Result<Vec<Arc<Directory>>, String>>,
}

impl Arena {
    fn damaged(&self, what: impl std::fmt::Display) -> Error {
        self.damage.note(self.shard, self.id, damaged(&self.id.path(self.shard), what))
    }

    fn directories(&self) -> Result<&[Arc<Directory>]> {
        self.directories.get_or_init(|| self.read_directories()).as_deref().map_err(|what| self.damaged(what))
    }

    fn directory(&self, segment: usize) -> Result<&Arc<Directory>> {
        self.directories()?.get(segment).ok_or_else(|| self.damaged("a segment is missing"))
    }

    fn read_directories(&self) -> Result<Vec<Arc<Directory>>, String> {
        if !self.bytes.starts_with(&header(MAGIC)) {
            return Err("its header is wrong".into());
        }
        let archive = self.checked_archive().ok_or("its directory fails its checksum")?;
        let directories = rkyv::access::<ArchivedRoot, rancor::Error>(archive)
            .and_then(|root| rkyv::deserialize::<Vec<Directory>, _>(&root.segments))
            .map_err(|cause| cause.to_string())?;
        Ok(directories.into_iter().map(Arc::new).collect())
    }

    /// Checks every chunk, and gives a checksum of them all.
    fn check(&self) -> Result<u64> {
        let mut chunks =
            self.directories()?.iter().flat_map(|directory| directory.chunks.iter().chain(&directory.index));
        chunks.try_for_each(|chunk| self.read(chunk).map(drop))?;
        Ok(xxh3_64(&self.bytes[self.bytes.len() - TRAILER_BYTES..]))
    }

    fn checked_archive(&self) -> Option<&[u8]> {
        let (archive, mut trailer) = self.bytes.split_at(self.bytes.len().checked_sub(TRAILER_BYTES)?);
        let directory = archive.get(take_u64(&mut trailer)? as usize..)?;
        (xxh3_64(directory) == take_u64(&mut trailer)?).then_some(archive)
    }

    /// A chunk's buffers. Each is its own `Bytes`, so that a query is charged for it and not for the arena.
    fn read(&self, chunk: &Chunk) -> Result<[Bytes; 3]> {
        let mut start = chunk.start as usize;
        let ranges = chunk.lengths.map(|length| {
            let range = start..start + length as usize;
            start = range.end.next_multiple_of(ALIGNMENT);
            range
        });
        let buffers = (start <= self.bytes.len()).then(|| ranges.map(|range| self.bytes.slice(range)));
        buffers
            .filter(|buffers| checksum(buffers) == chunk.checksum)
            .ok_or_else(|| self.damaged(format_args!("the chunk at byte {} fails its checksum", chunk.start)))
    }
}
