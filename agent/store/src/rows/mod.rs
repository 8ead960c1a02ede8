//! Rows in memory: plain columns, their keys, and the index over those.

mod batch;
mod column;
pub mod index;
mod key;

pub use batch::{Batch, Shape};
pub use column::{Buffers, Column, Layout, Values};
pub use key::{Keys, Probe, hashes_alike, integer, shards_of};
use roaring::RoaringBitmap;

/// A growing batch with a key index: a tail, or what a transaction has written so far.
pub struct IndexedRows {
    batch: Batch,
    slots: Vec<u32>,
}

impl IndexedRows {
    pub fn new(shape: &Shape) -> Self {
        IndexedRows { batch: Batch::empty(shape), slots: vec![0] }
    }

    pub fn batch(&self) -> &Batch {
        &self.batch
    }

    /// Appends `batch`, whose keys have these hashes. Where one of its keys is already in a row that is not `dead`,
    /// it gives that key's place in `batch`, and the index is left incomplete.
    pub fn append(&mut self, shape: &Shape, batch: &Batch, hashes: &[u64], dead: &RoaringBitmap) -> Result<(), u32> {
        let start = self.batch.len();
        let rows = start + batch.len();
        if self.slots.len() < index::slots_for(rows) {
            self.slots = index::build(&self.batch.keys(shape).hashes(start), index::slots_for(rows) * 2);
        }
        self.batch.append(batch);
        let keys = self.batch.keys(shape);
        index::insert_all(&mut self.slots, hashes, start as u32, |row, earlier| {
            keys.same(row, &keys, earlier) && !dead.contains(earlier)
        })
        .map_err(|row| row - start as u32)
    }

    /// Each pair of a row of `probe` and a row here that has its key.
    pub fn matches(&self, shape: &Shape, probe: &Probe) -> gridiron_shared::Result<Vec<(u32, u32)>> {
        let keys = self.batch.keys(shape);
        let mut pairs = index::candidates(self.slots.len(), |slot| Ok(self.slots[slot]), &probe.hashes)?;
        pairs.retain(|&(wanted, row)| probe.keys.same(wanted, &keys, row));
        Ok(pairs)
    }
}
