//! One table's rows in an arena, as Arrow arrays over the mapping.

use std::sync::{Arc, OnceLock};

use arrow::array::ArrayRef;
use arrow::buffer::{Buffer, ScalarBuffer};
use gridiron_shared::Result;

use super::{Arena, Directory, PAGE_SLOTS};
use crate::BLOCK_ROWS;
use crate::rows::{Buffers, Keys, Probe, Shape, Values, index, integer};

pub struct Segment {
    pub arena: Arc<Arena>,
    /// Its place in the arena's directory.
    pub number: usize,
    pub rows: usize,
    pub size_bytes: usize,
    shape: Arc<Shape>,
    opened: OnceLock<Opened>,
    key_range: OnceLock<(i64, i64)>,
}

/// The chunks that have passed their checks.
struct Opened {
    directory: Arc<Directory>,
    arrays: Vec<OnceLock<ArrayRef>>,
    pages: Vec<OnceLock<ScalarBuffer<u32>>>,
}

#[inline]
fn cached<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => make().map(|value| cell.get_or_init(|| value)),
    }
}

fn empty_cells<T>(count: usize) -> Vec<OnceLock<T>> {
    std::iter::repeat_with(OnceLock::new).take(count).collect()
}

impl Segment {
    pub fn new(arena: Arc<Arena>, number: usize, shape: Arc<Shape>, rows: usize, size_bytes: usize) -> Segment {
        Segment { arena, number, rows, size_bytes, shape, opened: OnceLock::new(), key_range: OnceLock::new() }
    }

    /// The same segment in a mended copy of its arena.
    pub fn within(&self, arena: Arc<Arena>) -> Segment {
        Segment::new(arena, self.number, self.shape.clone(), self.rows, self.size_bytes)
    }

    fn blocks(&self) -> usize {
        self.rows.div_ceil(BLOCK_ROWS)
    }

    fn opened(&self) -> Result<&Opened> {
        cached(&self.opened, || {
            let directory = self.arena.directory(self.number)?.clone();
            let expected = (self.shape.table.0, self.rows, self.shape.columns.len() * (self.blocks() + 2));
            if (directory.table, directory.rows as usize, directory.chunks.len()) != expected {
                return Err(self.arena.damaged("it holds other rows than its shard expects"));
            }
            Ok(Opened {
                arrays: empty_cells(directory.chunks.len()),
                pages: empty_cells(directory.index.len()),
                directory,
            })
        })
    }

    fn array(&self, column: usize, chunk: usize, rows: usize) -> Result<&ArrayRef> {
        let opened = self.opened()?;
        let chunk = column * (self.blocks() + 2) + chunk;
        cached(&opened.arrays[chunk], || {
            let buffers = self.arena.read(&opened.directory.chunks[chunk])?;
            // An empty `Bytes` may point anywhere, and Arrow wants even no bytes aligned.
            let buffers = buffers.map(|bytes| if bytes.is_empty() { Buffer::default() } else { Buffer::from(bytes) });
            Buffers(buffers).into_array(&self.shape.columns[column], rows).map_err(|cause| self.arena.damaged(cause))
        })
    }

    pub fn block(&self, column: usize, block: usize) -> Result<&ArrayRef> {
        self.array(column, block, BLOCK_ROWS.min(self.rows - block * BLOCK_ROWS))
    }

    /// The least and the greatest value in each block.
    pub fn bounds(&self, column: usize) -> Result<(&ArrayRef, &ArrayRef)> {
        let blocks = self.blocks();
        Ok((self.array(column, blocks, blocks)?, self.array(column, blocks + 1, blocks)?))
    }

    /// The bounds of the key's first column, which must be an integer.
    fn key_range(&self) -> Result<(i64, i64)> {
        let range = cached(&self.key_range, || {
            let (least, greatest) = self.bounds(self.shape.key[0])?;
            let (least, greatest) = (Values::of(least)?, Values::of(greatest)?);
            Ok((0..self.blocks()).fold((i64::MAX, i64::MIN), |range, block| {
                (range.0.min(integer(least.get(block))), range.1.max(integer(greatest.get(block))))
            }))
        });
        range.copied()
    }

    /// Each pair of a row of `probe` and a row here that has its key.
    pub fn matches(&self, probe: &Probe) -> Result<Vec<(u32, u32)>> {
        let mut pairs = Vec::new();
        if let Some(wanted) = probe.range {
            let held = self.key_range()?;
            if wanted.1 < held.0 || held.1 < wanted.0 {
                return Ok(pairs);
            }
        }
        let opened = self.opened()?;
        let read_slot = |slot: usize| {
            let page = cached(&opened.pages[slot / PAGE_SLOTS], || {
                let [_, _, bytes] = self.arena.read(&opened.directory.index[slot / PAGE_SLOTS])?;
                Ok(Buffer::from(bytes).into())
            });
            Ok(page?[slot % PAGE_SLOTS])
        };
        for (wanted, row) in index::candidates(index::slots_for(self.rows), read_slot, &probe.hashes)? {
            let block = row as usize / BLOCK_ROWS;
            let arrays = self.shape.key.iter().map(|&column| self.block(column, block)).collect::<Result<Vec<_>>>()?;
            if probe.keys.same(wanted, &Keys::of_arrays(self.shape.key_types().zip(arrays))?, row % BLOCK_ROWS as u32) {
                pairs.push((wanted, row));
            }
        }
        Ok(pairs)
    }
}
