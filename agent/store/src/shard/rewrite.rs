//! Turns runs into segments: a transaction's large writes, tails at a checkpoint, and small segments into one.

use std::collections::BTreeMap;
use std::sync::Arc;

use gridiron_shared::{Result, ShardId};
use roaring::RoaringBitmap;

use crate::arena::{self, ArenaId, Segment, Shelf};
use crate::partition::{Body, MAX_RUN_BYTES, Partition, Run};
use crate::rows::{Batch, Shape, index};

/// A segment below this size is worth merging with others.
const SMALL_SEGMENT_BYTES: usize = 8 << 20;

/// This many small segments in a partition call for a checkpoint.
const FRAGMENTED_SEGMENTS: usize = 8;

/// Segments below this size share arenas, to keep files and mappings few. Larger ones go with their table.
const SHARED_ARENA_BYTES: usize = 1 << 20;

/// Some runs of one partition that are to become one segment.
pub struct Rewrite {
    pub shape: Arc<Shape>,
    /// Each with the rows to leave out.
    pub sources: Vec<(Run, RoaringBitmap)>,
}

impl Rewrite {
    fn size_bytes(&self) -> usize {
        self.sources.iter().map(|(run, _)| run.size_bytes).sum()
    }

    fn kept_rows(&self) -> usize {
        self.sources.iter().map(|(run, dropped)| run.rows - dropped.len() as usize).sum()
    }

    /// The rows in memory that are the whole of the new segment, and so need no copy.
    fn sole_source(&self) -> Option<&Body> {
        match &self.sources[..] {
            [(run, dropped)] if dropped.is_empty() => Some(&run.body),
            _ => None,
        }
    }

    fn copy(&self) -> Result<Batch> {
        let mut batch = Batch::empty(&self.shape);
        self.sources.iter().try_for_each(|(run, dropped)| run.copy_into(&mut batch, &self.shape, dropped))?;
        Ok(batch)
    }
}

fn is_small(run: &Run) -> bool {
    run.size_bytes < SMALL_SEGMENT_BYTES && run.rows < index::MAX_ROWS / 4
}

pub fn is_fragmented(partition: &Partition) -> bool {
    partition.runs.iter().filter(|run| is_small(run)).count() >= FRAGMENTED_SEGMENTS
}

/// Each run in memory, as it is.
pub fn in_memory(partition: &Partition) -> impl Iterator<Item = Rewrite> {
    let runs = partition.runs.iter().filter(|run| run.segment().is_none());
    runs.map(|run| Rewrite { shape: partition.shape.clone(), sources: vec![(run.clone(), RoaringBitmap::new())] })
}

/// What a checkpoint rewrites: all that is in memory, segments or arenas that are mostly dead, and small segments
/// that are no more than twice the size of the smaller ones together. So a row is copied a logarithmic number of times.
pub fn plan<'a>(partitions: impl Iterator<Item = &'a Partition> + Clone) -> Vec<Rewrite> {
    let mut live_bytes = BTreeMap::<ArenaId, usize>::new();
    for segment in partitions.clone().flat_map(|partition| &partition.runs).filter_map(Run::segment) {
        *live_bytes.entry(segment.arena.id).or_default() += segment.size_bytes;
    }
    let must_go = |run: &Run| {
        run.segment().is_none_or(|segment| {
            let wasted = segment.arena.bytes.len().saturating_sub(live_bytes[&segment.arena.id]);
            run.forgotten().len() as usize * 2 > run.rows
                || wasted > (segment.arena.bytes.len() / 2).max(SHARED_ARENA_BYTES)
        })
    };
    partitions.flat_map(|partition| plan_partition(partition, must_go)).collect()
}

fn plan_partition(partition: &Partition, must_go: impl Fn(&Run) -> bool) -> Vec<Rewrite> {
    let mut small: Vec<usize> = partition.runs.iter().filter(|run| is_small(run)).map(|run| run.size_bytes).collect();
    small.sort_unstable();
    let (mut total, mut merged_up_to) = (0, 0);
    for size in small {
        if size <= 2 * total {
            merged_up_to = size;
        }
        total += size;
    }
    let mut rewrites: Vec<Rewrite> = Vec::new();
    for run in partition.runs.iter().filter(|run| must_go(run) || is_small(run) && run.size_bytes <= merged_up_to) {
        let source = (run.clone(), run.forgotten());
        let fits = |last: &&mut Rewrite| {
            last.size_bytes() + run.size_bytes <= MAX_RUN_BYTES && last.kept_rows() + run.rows <= index::MAX_ROWS
        };
        match rewrites.last_mut().filter(fits) {
            Some(last) => last.sources.push(source),
            None => rewrites.push(Rewrite { shape: partition.shape.clone(), sources: vec![source] }),
        }
    }
    rewrites
}

/// Writes the arenas. Gives each rewrite with its segment, or with none if it kept no row.
pub fn run(shelf: &Shelf, shard: ShardId, rewrites: Vec<Rewrite>) -> Result<Vec<(Rewrite, Option<Arc<Segment>>)>> {
    let (mut done, mut groups) = (Vec::new(), Vec::new());
    let (mut shared, mut shared_bytes) = (Vec::new(), 0);
    for rewrite in rewrites {
        if rewrite.kept_rows() == 0 {
            done.push((rewrite, None));
        } else if rewrite.size_bytes() >= SHARED_ARENA_BYTES {
            groups.push(vec![rewrite]);
        } else {
            shared_bytes += rewrite.size_bytes();
            shared.push(rewrite);
            if shared_bytes >= MAX_RUN_BYTES {
                shared_bytes = 0;
                groups.push(std::mem::take(&mut shared));
            }
        }
    }
    groups.extend(Some(shared).filter(|shared| !shared.is_empty()));
    for group in groups {
        let segments = write_group(shelf, shard, &group)?;
        done.extend(group.into_iter().zip(segments.into_iter().map(Some)));
    }
    Ok(done)
}

fn write_group(shelf: &Shelf, shard: ShardId, group: &[Rewrite]) -> Result<Vec<Arc<Segment>>> {
    if let [rewrite] = group
        && let Some(Body::Memory(rows)) = rewrite.sole_source()
    {
        return arena::write(shelf, shard, &[(&rewrite.shape, rows.read().batch())]);
    }
    let copies = group.iter().map(Rewrite::copy).collect::<Result<Vec<_>>>()?;
    arena::write(shelf, shard, &group.iter().map(|rewrite| &rewrite.shape).zip(&copies).collect::<Vec<_>>())
}

/// Puts the segments that [`run`] wrote in the place of their sources.
pub fn swap_in<'a>(written: &[(Rewrite, Option<Arc<Segment>>)], partitions: impl Iterator<Item = &'a mut Partition>) {
    let mut partitions: BTreeMap<_, _> = partitions.map(|partition| (partition.shape.table, partition)).collect();
    for (rewrite, segment) in written {
        if let Some(partition) = partitions.get_mut(&rewrite.shape.table) {
            partition.replace(&rewrite.sources, segment.as_ref());
        }
    }
}
