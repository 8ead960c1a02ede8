//! One table's rows in one shard, with their versions.
//!
//! A partition is a list of runs. A run is a segment or rows in memory, and a row never moves within it. Versions are
//! kept only for recent changes: once every snapshot is past one, [`Partition::fold`] forgets its stamp. A restart ends
//! every snapshot, so stamps are never stored. A transaction's own writes are a partition too, stamped by statement.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use gridiron_shared::{Error, Result, Timestamp};
use parking_lot::RwLock;
use roaring::RoaringBitmap;

use crate::BLOCK_ROWS;
use crate::arena::Segment;
use crate::rows::{Batch, IndexedRows, Probe, Shape, index};

/// A run takes no more rows past this size, which keeps an arena well under 256 MiB.
pub const MAX_RUN_BYTES: usize = 64 << 20;

#[derive(Clone)]
pub enum Body {
    Memory(Arc<RwLock<IndexedRows>>),
    Mapped(Arc<Segment>),
}

impl Body {
    pub fn is(&self, other: &Body) -> bool {
        match (self, other) {
            (Body::Memory(left), Body::Memory(right)) => Arc::ptr_eq(left, right),
            (Body::Mapped(left), Body::Mapped(right)) => Arc::ptr_eq(left, right),
            _ => false,
        }
    }

    pub fn matches(&self, shape: &Shape, probe: &Probe) -> Result<Vec<(u32, u32)>> {
        match self {
            Body::Memory(rows) => rows.read().matches(shape, probe),
            Body::Mapped(segment) => segment.matches(probe),
        }
    }

    /// Some columns of the block that has these rows. Rows in memory are copied, since they go on growing.
    pub fn read(
        &self,
        shape: &Shape,
        columns: impl Iterator<Item = usize>,
        rows: Range<usize>,
    ) -> Result<Vec<ArrayRef>> {
        match self {
            Body::Memory(held) => {
                let held = held.read();
                columns
                    .map(|column| held.batch().columns()[column].to_array(&shape.columns[column], rows.clone()))
                    .collect()
            }
            Body::Mapped(segment) => {
                columns.map(|column| segment.block(column, rows.start / BLOCK_ROWS).cloned()).collect()
            }
        }
    }
}

#[derive(Clone)]
pub struct Run {
    pub body: Body,
    pub rows: usize,
    pub size_bytes: usize,
    /// Whether rows may still be appended.
    pub open: bool,
    /// Every deleted row, whether or not some snapshot still sees it.
    pub dead: RoaringBitmap,
    recent_inserts: Vec<(Timestamp, Range<u32>)>,
    recent_deletes: Vec<(Timestamp, RoaringBitmap)>,
}

impl Run {
    fn new(body: Body, rows: usize, size_bytes: usize) -> Run {
        let open = matches!(body, Body::Memory(_));
        Run {
            body,
            rows,
            size_bytes,
            open,
            dead: RoaringBitmap::new(),
            recent_inserts: Vec::new(),
            recent_deletes: Vec::new(),
        }
    }

    pub fn mapped(segment: Arc<Segment>) -> Run {
        let (rows, size_bytes) = (segment.rows, segment.size_bytes);
        Run::new(Body::Mapped(segment), rows, size_bytes)
    }

    pub fn segment(&self) -> Option<&Arc<Segment>> {
        match &self.body {
            Body::Memory(_) => None,
            Body::Mapped(segment) => Some(segment),
        }
    }

    /// The rows that a reader at `at` does not see.
    pub fn hidden(&self, at: Timestamp) -> RoaringBitmap {
        let mut hidden = self.dead.clone();
        self.recent_deletes.iter().filter(|(stamp, _)| *stamp > at).for_each(|(_, rows)| hidden -= rows);
        for (_, rows) in self.recent_inserts.iter().filter(|(stamp, _)| *stamp > at) {
            hidden.insert_range(rows.clone());
        }
        hidden
    }

    /// The deleted rows that no snapshot can see.
    pub fn forgotten(&self) -> RoaringBitmap {
        self.recent_deletes.iter().fold(self.dead.clone(), |dead, (_, rows)| dead - rows)
    }

    /// Appends every row but those in `skipped` to `batch`.
    pub fn copy_into(&self, batch: &mut Batch, shape: &Shape, skipped: &RoaringBitmap) -> Result<()> {
        for start in (0..self.rows).step_by(BLOCK_ROWS) {
            let block = start..self.rows.min(start + BLOCK_ROWS);
            let kept: Vec<u32> = (0..block.len() as u32).filter(|row| !skipped.contains(start as u32 + row)).collect();
            batch.gather(shape, &self.body.read(shape, 0..shape.columns.len(), block)?, &kept)?;
        }
        Ok(())
    }

    /// The rows that are not deleted.
    pub fn live_batch(&self, shape: &Shape) -> Result<Batch> {
        match &self.body {
            Body::Memory(rows) if self.dead.is_empty() => Ok(rows.read().batch().clone()),
            _ => {
                let mut batch = Batch::empty(shape);
                self.copy_into(&mut batch, shape, &self.dead).map(|()| batch)
            }
        }
    }

    /// Takes over the versions of `old`, whose rows but for `dropped` now start at `base`.
    fn inherit(&mut self, old: &Run, base: u32, dropped: &RoaringBitmap) {
        let place = |row: u32| base + row - dropped.range_cardinality(..row) as u32;
        let moved = |rows: &RoaringBitmap| (rows - dropped).iter().map(place).collect::<RoaringBitmap>();
        self.dead |= moved(&old.dead);
        self.recent_deletes.extend(old.recent_deletes.iter().map(|(at, rows)| (*at, moved(rows))));
        self.recent_inserts
            .extend(old.recent_inserts.iter().map(|(at, rows)| (*at, place(rows.start)..place(rows.end))));
    }
}

/// A live row with a key that was looked for.
pub struct Found {
    /// The key's place in the probe.
    pub wanted: u32,
    pub run: usize,
    pub row: u32,
}

#[derive(Clone)]
pub struct Partition {
    pub shape: Arc<Shape>,
    pub runs: Vec<Run>,
}

impl Partition {
    pub fn new(shape: Arc<Shape>) -> Partition {
        Partition { shape, runs: Vec::new() }
    }

    pub fn live_rows(&self) -> u64 {
        self.runs.iter().map(|run| run.rows as u64 - run.dead.len()).sum()
    }

    /// Looks in the runs that are `searched`.
    pub fn find(&self, probe: &Probe, searched: impl Fn(&Run) -> bool) -> Result<Vec<Found>> {
        let mut found = Vec::new();
        for (place, run) in self.runs.iter().enumerate().filter(|(_, run)| searched(run)) {
            let pairs = run.body.matches(&self.shape, probe)?.into_iter();
            found.extend(pairs.filter(|(_, row)| !run.dead.contains(*row)).map(|(wanted, row)| Found {
                wanted,
                run: place,
                row,
            }));
        }
        Ok(found)
    }

    /// Closes the open run, so that it can be written out.
    pub fn close(&mut self) {
        self.runs.iter_mut().for_each(|run| run.open = false);
    }

    /// Closes the open run unless `batch` fits in it.
    pub fn make_room(&mut self, batch: &Batch) {
        for run in self.runs.iter_mut().filter(|run| run.open) {
            run.open = run.rows + batch.len() <= index::MAX_ROWS && run.size_bytes < MAX_RUN_BYTES;
        }
    }

    /// Appends to the open run. Where a key is live in that run already, it gives the key's place in `batch`.
    pub fn append(&mut self, batch: &Batch, hashes: &[u64], at: Timestamp) -> Result<(), u32> {
        self.make_room(batch);
        let place = self.runs.iter().rposition(|run| run.open).unwrap_or_else(|| {
            self.runs.push(Run::new(Body::Memory(Arc::new(RwLock::new(IndexedRows::new(&self.shape)))), 0, 0));
            self.runs.len() - 1
        });
        let run = &mut self.runs[place];
        let Body::Memory(rows) = &run.body else { unreachable!("only rows in memory are open") };
        let added = run.rows as u32..(run.rows + batch.len()) as u32;
        match run.recent_inserts.last_mut() {
            Some((stamp, rows)) if *stamp == at && rows.end == added.start => rows.end = added.end,
            _ => run.recent_inserts.push((at, added)),
        }
        run.rows += batch.len();
        run.size_bytes += batch.size_bytes();
        rows.write().append(&self.shape, batch, hashes, &run.dead)
    }

    /// Appends rows whose keys were checked when they were written.
    pub fn append_checked(&mut self, batch: &Batch, at: Timestamp) -> Result<()> {
        let hashes = batch.keys(&self.shape).hashes(batch.len());
        self.append(batch, &hashes, at).map_err(|_| Error::internal("a committed key is repeated"))
    }

    /// Takes in a transaction's segment, whose rows all appear at `at`.
    pub fn adopt(&mut self, segment: Arc<Segment>, dead: RoaringBitmap, at: Timestamp) {
        let recent_inserts = vec![(at, 0..segment.rows as u32)];
        self.runs.push(Run { dead, recent_inserts, ..Run::mapped(segment) });
    }

    pub fn delete(&mut self, rows: &[Found], at: Timestamp) {
        for found in rows {
            let run = &mut self.runs[found.run];
            run.dead.insert(found.row);
            match run.recent_deletes.last_mut() {
                Some((stamp, rows)) if *stamp == at => _ = rows.insert(found.row),
                _ => run.recent_deletes.push((at, RoaringBitmap::from([found.row]))),
            }
        }
    }

    /// Forgets the stamps at or below `horizon`, and says whether any remain.
    pub fn fold(&mut self, horizon: Timestamp) -> bool {
        self.runs.iter_mut().fold(false, |remaining, run| {
            run.recent_inserts.retain(|(stamp, _)| *stamp > horizon);
            run.recent_deletes.retain(|(stamp, _)| *stamp > horizon);
            remaining || !run.recent_inserts.is_empty() || !run.recent_deletes.is_empty()
        })
    }

    /// Puts `segment` in the place of the runs that it was copied from, each with the rows that it left out.
    pub fn replace(&mut self, sources: &[(Run, RoaringBitmap)], segment: Option<&Arc<Segment>>) {
        let mut merged = segment.cloned().map(Run::mapped);
        let (mut first, mut base) = (self.runs.len(), 0);
        for (source, dropped) in sources {
            // The transaction may have ended, or the table been dropped, while the segment was written.
            let Some(place) = self.runs.iter().position(|run| run.body.is(&source.body)) else { return };
            let old = self.runs.remove(place);
            if let Some(merged) = &mut merged {
                merged.inherit(&old, base, dropped);
            }
            base += (old.rows as u64 - dropped.len()) as u32;
            first = first.min(place);
        }
        self.runs.splice(first..first, merged);
    }
}
