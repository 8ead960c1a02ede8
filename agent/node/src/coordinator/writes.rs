//! Sends a statement's rows to the nodes that hold their shards.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrow::array::{ArrayRef, Int64Array, UInt64Array};
use futures::{StreamExt, TryStreamExt, stream};
use gridiron_cluster::ClusterMap;
use gridiron_shared::{CallError, Error, NodeId, Result, ShardId, SqlType, Table};
use gridiron_store::{Batch, Shape, shards_of};

use super::{Stake, Transaction, rows, unique};
use crate::catalog;
use crate::messages::{Action, Reply, Request, Write, Written, unexpected_reply};
use crate::node::unavailable;
use crate::participant::LITTLE_BYTES;

/// Rows of a table with no key go to one shard this many at a time, so that a small insert commits in one step.
const HIDDEN_KEY_STRIPE: u64 = 256;

/// Fewer values than this are copied sooner than another thread could be woken for it.
const LITTLE_VALUES: usize = 16_384;

type Batches = Vec<(ShardId, Arc<Batch>)>;

/// A table as the store sees it. One with no key gets a hidden last column for that.
fn shape_of(table: &Table) -> Shape {
    let mut columns: Vec<_> = table.columns.iter().map(|column| column.sql_type.clone()).collect();
    let mut key = table.primary_key.clone();
    if key.is_empty() {
        key.push(columns.len());
        columns.push(SqlType::BigInt);
    }
    Shape { table: table.id, columns, key }
}

impl Transaction {
    /// Adds rows, enforcing NOT NULL and the key. `columns` has every column of the table, each in its Arrow type.
    /// An error's `row` is the entry of `numbers` for the row at fault. Large calls (some MiB) are fastest.
    pub async fn insert(&self, table: &Arc<Table>, columns: Vec<ArrayRef>, numbers: Option<UInt64Array>) -> Result<()> {
        let count = columns.first().map_or(0, |array| array.len());
        if columns.len() != table.columns.len() || columns.iter().any(|array| array.len() != count) {
            return Err(Error::internal("rows do not have their table's columns"));
        }
        let numbered = |(row, error): rows::Fault| match &numbers {
            Some(numbers) => error.with_row(numbers.value(row)),
            None => error,
        };
        self.progress.lock().unfinished += 1;
        rows::check_nulls(table, &columns).map_err(numbered)?;
        let shape = Arc::new(shape_of(table));
        for slice in rows::slices(&columns, count).map_err(numbered)? {
            if let Some(row) = self.insert_slice(table, &shape, &columns, slice).await? {
                return Err(numbered((row, rows::repeated_key(table, &columns, row))));
            }
        }
        let mut progress = self.progress.lock();
        progress.written.entry(table.id).or_insert_with(|| table.clone());
        progress.unfinished -= 1;
        Ok(())
    }

    /// Gives the first row whose key is taken, if any.
    async fn insert_slice(
        &self,
        table: &Table,
        shape: &Arc<Shape>,
        columns: &[ArrayRef],
        slice: Range<usize>,
    ) -> Result<Option<usize>> {
        let started = self.running().await?.id.started;
        let shard_count = self.node.map().shards.len();
        let mut arrays: Vec<_> = columns.iter().map(|array| array.slice(slice.start, slice.len())).collect();
        let hidden = table.primary_key.is_empty().then(|| self.take_hidden_keys(table, slice.len()));
        if let Some(counts) = hidden.clone() {
            arrays.push(Arc::new(Int64Array::from_iter_values(counts.map(|count| unique(started, count) as i64))));
        }
        let shards = match hidden {
            _ if table.is_replicated() => vec![ShardId::REPLICATED; slice.len()],
            Some(counts) => {
                let stripe = |count| (table.id.0 + started.0 + count / HIDDEN_KEY_STRIPE) % shard_count as u64;
                counts.map(|count| ShardId(stripe(count) as u16)).collect()
            }
            None => {
                let key: Vec<_> =
                    table.affinity_key().iter().map(|&column| (&shape.columns[column], &arrays[column])).collect();
                shards_of(&key, shard_count)
            }
        };
        let routed = rows_by_shard(&shards, shard_count);
        let (little, gathered_shape) = (slice.len() * arrays.len() < LITTLE_VALUES, shape.clone());
        let gather = move |_: &_, (shard, rows): (ShardId, Vec<u32>)| {
            Ok(((shard, Arc::new(Batch::gathered(&gathered_shape, &arrays, &rows)?)), (shard, rows)))
        };
        let (batches, routed): (Batches, BTreeMap<_, _>) =
            self.node.spread(routed, little, gather).await?.into_iter().unzip();
        let refused = self.write(Action::Insert, shape, batches).await?;
        let row = |(shard, place): &(ShardId, u32)| routed.get(shard)?.get(*place as usize);
        Ok(refused.iter().filter_map(row).min().map(|&row| slice.start + row as usize))
    }

    fn take_hidden_keys(&self, table: &Table, rows: usize) -> Range<u64> {
        let mut counts = self.node.coordinator.hidden_keys.lock();
        let count = counts.entry(table.id).or_default();
        *count += rows as u64;
        *count - rows as u64..*count
    }

    /// Writes one row of the catalog, and says whether that was refused. The transaction can go on either way.
    pub(super) async fn write_catalog(&self, action: Action, arrays: Vec<ArrayRef>) -> Result<bool> {
        let shape = if action == Action::Delete { &catalog::SHAPE.of_key() } else { &**catalog::SHAPE };
        let batches = vec![(ShardId::REPLICATED, Arc::new(Batch::gathered(shape, &arrays, &[0])?))];
        self.progress.lock().unfinished += 1;
        let refused = !self.write(action, &catalog::SHAPE, batches).await?.is_empty();
        self.progress.lock().unfinished -= 1;
        Ok(refused)
    }

    /// Makes a shard a participant, though nothing is written to it.
    pub(super) async fn enlist(&self, shard: ShardId) -> Result<()> {
        let batches = vec![(shard, Arc::new(Batch::empty(&catalog::SHAPE)))];
        self.write(Action::Enlist, &catalog::SHAPE, batches).await.map(drop)
    }

    /// Stages each batch on its shard's primary, waiting out a failover. Gives the keys that were refused.
    async fn write(&self, action: Action, shape: &Arc<Shape>, mut batches: Batches) -> Result<Vec<(ShardId, u32)>> {
        self.running().await?;
        let bytes: usize = batches.iter().map(|(_, batch)| batch.size_bytes()).sum();
        let is_first = {
            let mut progress = self.progress.lock();
            progress.bytes += bytes;
            progress.bytes == bytes
        };
        // Writers that take their shards in one order cannot deadlock, so of rivals for the same rows all but one
        // learn that the key is taken. Only the rest of a load, which has the most to gain, is written all at once.
        let in_order = is_first || bytes < LITTLE_BYTES;
        let mut retries = self.retries();
        while !batches.is_empty() {
            let map = self.node.map();
            self.progress.lock().check_reigns(&map)?;
            let mut by_node = BTreeMap::<NodeId, Vec<_>>::new();
            for (shard, batch) in &batches {
                let placement = map.placement(*shard).filter(|placement| map.is_up(placement.primary));
                let Some(placement) = placement else {
                    return Err(self.node.ready().await.err().unwrap_or_else(|| unavailable(&map, *shard)));
                };
                by_node.entry(placement.primary).or_default().push((*shard, placement.reign, batch.clone()));
            }
            let (transaction, statement) = (self.running().await?.id, self.statement.load(Ordering::Relaxed));
            let calls = by_node.into_iter().map(|(node, batches)| {
                self.write_to(node, Write { transaction, statement, action, in_order, shape: shape.clone(), batches })
            });
            let calls = stream::iter(calls.collect::<Vec<_>>()).buffered(if in_order { 1 } else { map.members.len() });
            let replies: Vec<_> = calls.try_collect().await?;
            let refused: Vec<_> = replies.iter().flat_map(|(written, _)| &written.refused).copied().collect();
            if !refused.is_empty() {
                return Ok(refused);
            }
            batches.retain(|(shard, _)| replies.iter().any(|(written, _)| written.moved.contains(shard)));
            if let Some(unreached) = replies.into_iter().find_map(|(_, unreached)| unreached) {
                retries.after(unreached, &map).await?;
            }
        }
        Ok(Vec::new())
    }

    /// Where the node could not be reached and the write can have had no effect, all its shards count as moved, and
    /// the cause comes with them.
    async fn write_to(&self, primary: NodeId, write: Write) -> Result<(Written, Option<Error>)> {
        let reigns: Vec<_> = write.batches.iter().map(|(shard, reign, _)| (*shard, *reign)).collect();
        let have_ended = |map: &ClusterMap| {
            reigns.iter().all(|&(shard, reign)| map.placement(shard).is_some_and(|placement| placement.reign != reign))
        };
        let unwritten = || Written { moved: reigns.iter().map(|(shard, _)| *shard).collect(), refused: Vec::new() };
        // Listed before it is asked, so that a rollback reaches it whatever becomes of this call.
        self.progress.lock().asked.insert(primary);
        let written = match self.node.try_call(primary, Request::Write(write)).await {
            Ok(Ok(Reply::Written(written))) => written,
            Ok(Ok(_)) => return Err(unexpected_reply()),
            Err(CallError::NeverSent(cause)) => return Ok((unwritten(), Some(cause))),
            _ if have_ended(&self.node.map()) => return Ok((unwritten(), None)),
            Ok(Err(cause)) | Err(CallError::OutcomeUnknown(cause)) => return Err(cause),
        };
        let stakes = &mut self.progress.lock().stakes;
        for &(shard, reign) in reigns.iter().filter(|(shard, _)| !written.moved.contains(shard)) {
            stakes.entry(shard).or_insert(Stake { primary, reign, writes: 0 }).writes += 1;
        }
        Ok((written, None))
    }
}

fn rows_by_shard(shards: &[ShardId], shard_count: usize) -> Vec<(ShardId, Vec<u32>)> {
    if let Some(&only) = shards.first().filter(|&first| shards.iter().all(|shard| shard == first)) {
        return vec![(only, (0..shards.len() as u32).collect())];
    }
    let expected = shards.len() / shard_count * 5 / 4;
    let mut rows: Vec<_> =
        (0..shard_count as u16).map(|shard| (ShardId(shard), Vec::with_capacity(expected))).collect();
    for (row, shard) in shards.iter().enumerate() {
        rows[usize::from(shard.0)].1.push(row as u32);
    }
    rows.retain(|(_, rows)| !rows.is_empty());
    rows
}
