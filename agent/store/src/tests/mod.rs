//! Tests of the whole store, on a table of `(id bigint PRIMARY KEY, note text)` in two shards.

mod copies;
mod crashes;
mod damage;
mod reading;
mod writing;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{Field, Int64Type, Schema, SchemaRef};
use gridiron_shared::{Epoch, Result, ShardId, SqlType, TableId, Timestamp, TransactionId, Vote};

use crate::simulated_disk::SimulatedDisk;
use crate::{Batch, Decision, FileSystem, Phase, Piece, ReadView, Reigns, Shape, Sizes, Staging, Store, Writer};

const SHARDS: [ShardId; 2] = [ShardId(0), ShardId(1)];
const TABLE: TableId = TableId(7);

/// Enough rows that a shard's half of them goes to an arena and not through the log.
const MANY: i64 = 30_000;

fn shape() -> Arc<Shape> {
    Arc::new(Shape { table: TABLE, columns: vec![SqlType::BigInt, SqlType::Text], key: vec![0] })
}

fn schema_of(shape: &Shape) -> SchemaRef {
    let fields = shape.columns.iter().map(|sql_type| Field::new("", sql_type.arrow_type(), true));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

fn note(id: i64) -> Option<String> {
    (id % 5 != 0).then(|| format!("row number {id}"))
}

fn transaction(number: u64) -> TransactionId {
    TransactionId { sequence: number, ..TransactionId::default() }
}

fn at(counter: u64) -> Timestamp {
    Timestamp { epoch: Epoch(1), counter }
}

fn view(counter: u64) -> ReadView {
    ReadView { timestamp: at(counter), ..ReadView::default() }
}

fn whole(shape: &Shape, arrays: &[ArrayRef]) -> Batch {
    Batch::gathered(shape, arrays, &(0..arrays[0].len() as u32).collect::<Vec<_>>()).unwrap()
}

/// Later than any that has been given, as a run's or a reign's is.
fn new_epoch() -> Epoch {
    static LAST: AtomicU64 = AtomicU64::new(1);
    Epoch(LAST.fetch_add(1, Ordering::Relaxed))
}

/// The store on a disk, made if there is none, with both shards cold.
fn cold(files: Arc<dyn FileSystem>) -> Result<Store> {
    let store = Store::new(files, Sizes::default());
    store.begin_run(new_epoch());
    if !store.recover()? {
        store.create(&SHARDS)?;
    }
    Ok(store)
}

/// As [`cold`], and then the primary of both shards.
fn open(files: Arc<dyn FileSystem>) -> Result<Store> {
    let store = cold(files)?;
    store.promote(false).map(|()| store)
}

fn simulated() -> (Arc<SimulatedDisk>, Store) {
    let disk = Arc::new(SimulatedDisk::default());
    (disk.clone(), open(disk).unwrap())
}

fn blocks(pieces: &[Piece], shape: &Shape) -> Result<Vec<RecordBatch>> {
    let (columns, schema) = ((0..shape.columns.len()).collect::<Vec<_>>(), schema_of(shape));
    let blocks = pieces.iter().flat_map(|piece| (0..piece.block_count()).map(move |block| (piece, block)));
    blocks.map(|(piece, block)| piece.read(block, &columns, &schema)).collect()
}

/// The ids in some pieces, checking that each has its note and is there once.
fn ids(pieces: &[Piece]) -> Result<BTreeSet<i64>> {
    let mut found = BTreeSet::new();
    for batch in blocks(pieces, &shape())? {
        for (id, text) in
            batch.column(0).as_primitive::<Int64Type>().values().iter().zip(batch.column(1).as_string::<i32>())
        {
            assert_eq!(text, note(*id).as_deref());
            assert!(found.insert(*id), "{id} is there twice");
        }
    }
    Ok(found)
}

impl Store {
    fn promote(&self, is_followed: bool) -> Result<()> {
        self.heat(&SHARDS)?.into_iter().collect::<Result<()>>()?;
        let reign = new_epoch();
        SHARDS.into_iter().try_for_each(|shard| self.lead(shard, reign, is_followed).map(drop))
    }

    fn reigns(&self) -> Reigns {
        SHARDS.map(|shard| (shard, self.kept(shard).state.lock().reign)).into()
    }

    fn writer(&self, shard: ShardId, number: u64, statement: u32) -> Writer {
        Writer { shard, reign: self.reigns()[&shard], transaction: transaction(number), statement }
    }

    /// Even ids go to one shard and odd ids to the other. Gives the first result that is not `Done`.
    fn stage(
        &self,
        number: u64,
        statement: u32,
        delete: bool,
        ids: impl Iterator<Item = i64> + Clone,
    ) -> Result<Staging> {
        for shard in SHARDS {
            let ids = Int64Array::from_iter_values(ids.clone().filter(|id| id % 2 == i64::from(shard.0)));
            let notes: ArrayRef = Arc::new(ids.values().iter().map(|&id| note(id)).collect::<StringArray>());
            let writer = self.writer(shard, number, statement);
            let staging = match delete {
                true => self.delete(writer, &shape(), &whole(&shape().of_key(), &[Arc::new(ids)])),
                false => self.insert(writer, &shape(), &whole(&shape(), &[Arc::new(ids), notes])),
            }?;
            if staging != Staging::Done {
                return Ok(staging);
            }
        }
        Ok(Staging::Done)
    }

    /// Prepares transaction `number` at the time `number`, and if `decides` commits it too.
    fn vote(&self, number: u64, decides: bool) -> Result<()> {
        let (id, reigns, vote) = (transaction(number), self.reigns(), Vote { at: at(number), home: SHARDS[0] });
        reigns.iter().try_for_each(|(&shard, &reign)| self.seal(shard, reign, id, Phase::Committing).map(drop))?;
        let decision = Decision { participants: vec![ShardId(9)], is_for_another_node: false };
        let logged = if decides {
            self.decide(id, &reigns, vote, &decision)?.unwrap()
        } else {
            self.prepare(id, &reigns, vote)?
        };
        self.sync(logged.position)?;
        self.publish(id, &reigns)
    }

    fn end(&self, number: u64, commits: bool) -> Result<()> {
        let committed = commits.then(|| at(number));
        self.reigns()
            .into_iter()
            .try_for_each(|(shard, reign)| self.finish(transaction(number), shard, reign, committed))
    }

    fn commit(&self, number: u64, delete: bool, ids: impl Iterator<Item = i64> + Clone) {
        assert_eq!(self.stage(number, 0, delete, ids), Ok(Staging::Done));
        self.vote(number, true).unwrap();
    }

    fn pieces(&self, view: &ReadView) -> Result<Vec<Piece>> {
        Ok(SHARDS.iter().map(|&shard| self.scan(shard, TABLE, view, None)).collect::<Result<Vec<_>>>()?.concat())
    }

    fn ids_at(&self, counter: u64) -> BTreeSet<i64> {
        ids(&self.pieces(&view(counter)).unwrap()).unwrap()
    }
}
