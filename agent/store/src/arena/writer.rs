//! Writes an arena with ordinary I/O, since writing through a mapping on a full disk kills the process.

use std::io;
use std::sync::Arc;

use arrow::datatypes::ToByteSlice;
use gridiron_shared::{Result, ShardId};
use rkyv::ser::writer::IoWriter;
use xxhash_rust::xxh3::xxh3_64;

use super::{ALIGNMENT, Chunk, Directory, MAGIC, PAGE_SLOTS, Root, Segment, Shelf, Written, bounds, checksum};
use crate::files::{File, header, write_whole};
use crate::rows::{Batch, Shape, index};

const BUFFER_BYTES: usize = 512 << 10;

/// Makes a durable arena with a segment for each batch, and maps it.
pub fn write(shelf: &Shelf, shard: ShardId, batches: &[(&Arc<Shape>, &Batch)]) -> Result<Vec<Arc<Segment>>> {
    let (id, mut sizes) = (shelf.new_id(), Vec::new());
    write_whole(&*shelf.files, &id.path(shard), |file| {
        let mut output = Output { file, buffer: Vec::with_capacity(2 * BUFFER_BYTES), flushed: 0 };
        output.put(&header(MAGIC))?;
        let mut segments = Vec::new();
        for (shape, batch) in batches {
            let start = output.position();
            segments.push(output.segment(shape, batch)?);
            sizes.push(output.position() - start);
        }
        output.finish(segments)
    })?;
    let arena = shelf.open(shard, id)?;
    let segment = |(number, ((shape, batch), size)): (usize, (&(&Arc<Shape>, &Batch), usize))| {
        Arc::new(Segment::new(arena.clone(), number, Arc::clone(shape), batch.len(), size))
    };
    Ok(batches.iter().zip(sizes).enumerate().map(segment).collect())
}

struct Output<'a> {
    file: &'a dyn File,
    buffer: Vec<u8>,
    flushed: usize,
}

impl Output<'_> {
    fn position(&self) -> usize {
        self.flushed + self.buffer.len()
    }

    fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.buffer.extend_from_slice(bytes);
        self.buffer.resize(self.buffer.len().next_multiple_of(ALIGNMENT), 0);
        if self.buffer.len() >= BUFFER_BYTES {
            self.file.write_at(&self.buffer, self.flushed as u64)?;
            self.flushed += self.buffer.len();
            self.buffer.clear();
        }
        Ok(())
    }

    fn chunk(&mut self, buffers: [impl AsRef<[u8]>; 3]) -> io::Result<Chunk> {
        let start = self.position() as u32;
        buffers.iter().try_for_each(|buffer| self.put(buffer.as_ref()))?;
        Ok(Chunk {
            start,
            lengths: buffers.each_ref().map(|buffer| buffer.as_ref().len() as u32),
            checksum: checksum(&buffers),
        })
    }

    fn segment(&mut self, shape: &Shape, batch: &Batch) -> io::Result<Directory> {
        let rows = batch.len();
        let mut chunks = Vec::new();
        for (column, sql_type) in batch.columns().iter().zip(&shape.columns) {
            for block in bounds::blocks(rows) {
                chunks.push(self.chunk(column.buffers(block))?);
            }
            for bound in bounds::of(column, sql_type) {
                chunks.push(self.chunk(bound.buffers(0..bound.len()))?);
            }
        }
        let slots = index::build(&batch.keys(shape).hashes(rows), index::slots_for(rows));
        let pages = slots.chunks(PAGE_SLOTS).map(|page| self.chunk([&[], &[], page.to_byte_slice()]));
        Ok(Directory { table: shape.table.0, rows: rows as u32, chunks, index: pages.collect::<io::Result<_>>()? })
    }

    fn finish(mut self, segments: Vec<Directory>) -> io::Result<()> {
        let end = self.position();
        let root = Root { data: Written { end }, segments };
        let directory =
            rkyv::api::high::to_bytes_in::<_, rkyv::rancor::Error>(&root, IoWriter::with_pos(Vec::new(), end))
                .map_err(io::Error::other)?
                .into_inner();
        self.buffer.extend_from_slice(&directory);
        self.buffer.extend_from_slice(&(end as u64).to_le_bytes());
        self.buffer.extend_from_slice(&xxh3_64(&directory).to_le_bytes());
        self.file.write_at(&self.buffer, self.flushed as u64)
    }
}
