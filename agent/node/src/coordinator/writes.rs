//! Sends a statement's rows to the nodes that hold their shards.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrow::array::{ArrayRef, Int64Array, UInt64Array};
use futures::{StreamExt, TryStreamExt, stream};
use gridiron_shared::{Error, NodeId, Result, ShardId, SqlType, Table};
use gridiron_store::{Batch, Shape, shards_of};

use super::snapshot::naming_shards;
use super::{Transaction, rows, unique};
use crate::catalog;
use crate::messages::{Action, Reply, Request, Write, Written, unexpected_reply};
use crate::participant::LITTLE_BYTES;

/// Rows of a table with no key go to one shard this many at a time, so that a small insert commits in one step.
const HIDDEN_KEY_STRIPE: u64 = 256;

/// Fewer values than this are copied sooner than another thread could be woken for it.
const LITTLE_VALUES: usize = 16_384;

const EVERY_NODE: &str = "Changes to the catalog and to replicated tables need every node.";

/// Which of a shard's holders a write goes to.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Round {
    Primaries { in_order: bool },
    Copies,
}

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
            Ok((shard, Arc::new(Batch::gathered(&gathered_shape, &arrays, &rows)?)))
        };
        let batches = self.node.spread(routed, little, gather).await?;
        let refused = self.write(Action::Insert, shape, batches).await?;
        let row = |&(shard, place): &(ShardId, u32)| {
            (0..shards.len()).filter(|&row| shards[row] == shard).nth(place as usize)
        };
        Ok(refused.iter().filter_map(row).min().map(|row| slice.start + row))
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

    /// Stages each batch on its shard's primary and then on its other copies. Gives the keys that were refused.
    async fn write(&self, action: Action, shape: &Arc<Shape>, batches: Batches) -> Result<Vec<(ShardId, u32)>> {
        self.running().await?;
        let bytes: usize = batches.iter().map(|(_, batch)| batch.size_bytes()).sum();
        let is_first = {
            let mut progress = self.progress.lock();
            progress.bytes += bytes;
            progress.bytes == bytes
        };
        // Writers that take their shards in one order cannot deadlock, so of rivals for the same rows all but one
        // learn that the key is taken. Only the rest of a load, which has the most to gain, is written all at once.
        let round = Round::Primaries { in_order: is_first || bytes < LITTLE_BYTES };
        let mut unwritten = batches.clone();
        while !unwritten.is_empty() {
            let written = self.write_to(action, shape, &unwritten, round).await?;
            if !written.refused.is_empty() {
                return Ok(written.refused);
            }
            unwritten.retain(|(shard, _)| written.moved.contains(shard));
        }
        // A shard's holders cannot change while its primary has staged writes, and its reply brought its map.
        match self.write_to(action, shape, &batches, Round::Copies).await? {
            Written { moved, refused } if moved.is_empty() && refused.is_empty() => Ok(refused),
            _ => Err(Error::internal("a copy refused what its primary accepted")),
        }
    }

    async fn write_to(&self, action: Action, shape: &Arc<Shape>, batches: &Batches, round: Round) -> Result<Written> {
        let (map, transaction) = (self.node.map(), self.running().await?.id);
        let statement = self.statement.load(Ordering::Relaxed);
        let in_order = round == Round::Primaries { in_order: true };
        let mut by_node = BTreeMap::<NodeId, Batches>::new();
        for (shard, batch) in batches {
            let holders = map.placement(*shard).into_iter().flat_map(|placement| placement.holders());
            for (_, node) in holders.enumerate().filter(|(place, _)| (*place > 0) == (round == Round::Copies)) {
                by_node.entry(node).or_default().push((*shard, batch.clone()));
            }
        }
        let calls = by_node.into_iter().map(async |(node, batches)| {
            let shards: Vec<_> = batches.iter().map(|(shard, _)| *shard).collect();
            // Listed before it is asked, so that a rollback reaches it whatever becomes of this call.
            self.progress.lock().participants.entry(node).or_default();
            let request =
                Request::Write(Write { transaction, statement, action, in_order, shape: shape.clone(), batches });
            let reply = self.node.try_call(node, request).await.map_err(|error| match shards[..] {
                [ShardId::REPLICATED] => Error::from(error).with_detail(EVERY_NODE),
                _ => naming_shards(&map, node, error.into()),
            })?;
            let Reply::Written(written) = reply? else { return Err(unexpected_reply()) };
            let mut progress = self.progress.lock();
            let participant = progress.participants.entry(node).or_default();
            participant.writes += 1;
            participant.shards.extend(shards.into_iter().filter(|shard| !written.moved.contains(shard)));
            Ok(written)
        });
        let replies =
            stream::iter(calls.collect::<Vec<_>>()).buffer_unordered(if in_order { 1 } else { map.members.len() });
        replies
            .try_fold(Written::default(), async |mut all, written| {
                all.moved.extend(written.moved);
                all.refused.extend(written.refused);
                Ok(all)
            })
            .await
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
