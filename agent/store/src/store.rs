//! The store as its node sees it: scans and staging. The other modules add commits, copying and upkeep.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use gridiron_shared::{Epoch, Error, Mark, Result, ShardId, TableId, TransactionId};
use parking_lot::{Mutex, RwLock};

use crate::arena::Shelf;
use crate::checkpoint::Owed;
use crate::files::FileSystem;
use crate::kept::{Kept, moved};
use crate::log::Log;
use crate::piece::{Piece, ReadView};
use crate::rows::{Batch, Shape};
use crate::shard::{OwnWrites, Shard, Staging};

#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    /// A log past this size forces a checkpoint. It bounds the tails, and the time that a restart or a failover takes.
    pub checkpoint_log_bytes: u64,
    /// A transaction with more than this in a shard commits it as arenas. Less goes through the log.
    pub inline_bytes: usize,
}

impl Default for Sizes {
    fn default() -> Sizes {
        Sizes { checkpoint_log_bytes: 16 << 20, inline_bytes: 256 << 10 }
    }
}

pub struct Store {
    pub sizes: Sizes,
    pub(crate) shelf: Shelf,
    /// Absent until the store is recovered or created.
    pub(crate) log: OnceLock<Log>,
    pub(crate) shards: RwLock<BTreeMap<ShardId, Arc<Kept>>>,
    /// Held by whoever checkpoints.
    pub(crate) checkpoint_owed: Mutex<Option<Owed>>,
    /// Set if memory may no longer match the log.
    pub(crate) failure: OnceLock<Error>,
}

/// One statement of a transaction, at work on a shard that this node leads in `reign`.
#[derive(Clone, Copy, Debug)]
pub struct Writer {
    pub shard: ShardId,
    pub reign: Epoch,
    pub transaction: TransactionId,
    pub statement: u32,
}

impl Store {
    /// Touches no file. [`Store::recover`] comes next.
    pub fn new(files: Arc<dyn FileSystem>, sizes: Sizes) -> Store {
        Store {
            sizes,
            shelf: Shelf::new(files),
            log: OnceLock::new(),
            shards: RwLock::default(),
            checkpoint_owed: Mutex::default(),
            failure: OnceLock::new(),
        }
    }

    /// Gives the epoch of the node's run, which names the arenas that it writes. It comes before any is written.
    pub fn begin_run(&self, run: Epoch) {
        self.shelf.begin_run(run);
    }

    pub(crate) fn files(&self) -> &dyn FileSystem {
        &*self.shelf.files
    }

    pub(crate) fn log(&self) -> Result<&Log> {
        self.failure().map_or(Ok(()), Err)?;
        self.log.get().ok_or_else(|| Error::internal("the store has not been created"))
    }

    /// The shard's copy, which at first has nothing.
    pub(crate) fn kept(&self, shard: ShardId) -> Arc<Kept> {
        let known = self.shards.read().get(&shard).cloned();
        known.unwrap_or_else(|| self.shards.write().entry(shard).or_insert_with(|| Arc::new(Kept::new(shard))).clone())
    }

    pub(crate) fn all_kept(&self) -> Vec<Arc<Kept>> {
        self.shards.read().values().cloned().collect()
    }

    /// The last entry of the shard's copy, if it has a whole history.
    pub fn mark(&self, shard: ShardId) -> Option<Mark> {
        self.kept(shard).state.lock().mark
    }

    /// Why the store can take no more writes. Only a restart, which recovers from the disk, mends it.
    pub fn failure(&self) -> Option<Error> {
        self.failure.get().cloned().or_else(|| self.log.get()?.failure())
    }

    pub(crate) fn fatal<T>(&self, result: Result<T>) -> Result<T> {
        result.inspect_err(|error| _ = self.failure.set(error.clone()))
    }

    pub(crate) fn live<T>(&self, shard: ShardId, work: impl FnOnce(&mut Shard) -> Result<T>) -> Result<T> {
        self.kept(shard).state.lock().live.as_mut().map_or_else(|| Err(moved(shard)), work)
    }

    pub(crate) fn led<T>(&self, shard: ShardId, reign: Epoch, work: impl FnOnce(&mut Shard) -> Result<T>) -> Result<T> {
        self.kept(shard).state.lock().led(reign).map_or_else(|| Err(moved(shard)), work)
    }

    /// `fetched` is what [`Store::own_writes`] gave on the primary, where this is another copy.
    pub fn scan(
        &self,
        shard: ShardId,
        table: TableId,
        view: &ReadView,
        fetched: Option<&OwnWrites>,
    ) -> Result<Vec<Piece>> {
        self.live(shard, |shard| shard.scan(table, view, fetched))
    }

    pub fn own_writes(
        &self,
        shard: ShardId,
        reign: Epoch,
        table: TableId,
        view: &ReadView,
    ) -> Result<Option<OwnWrites>> {
        self.led(shard, reign, |shard| shard.own_writes(table, view))
    }

    /// The live rows and the bytes of a table's partition, if the shard is live and has one.
    pub fn partition_size(&self, shard: ShardId, table: TableId) -> Option<(u64, u64)> {
        let kept = self.kept(shard);
        let state = kept.state.lock();
        let partition = state.live.as_ref()?.partitions.get(&table)?;
        Some((partition.live_rows(), partition.runs.iter().map(|run| run.size_bytes as u64).sum()))
    }

    pub fn insert(&self, writer: Writer, shape: &Arc<Shape>, rows: &Batch) -> Result<Staging> {
        self.led(writer.shard, writer.reign, |shard| shard.insert(writer.transaction, writer.statement, shape, rows))
    }

    /// Deletes the rows with these `keys`, which have the shape's [`Shape::of_key`].
    pub fn delete(&self, writer: Writer, shape: &Arc<Shape>, keys: &Batch) -> Result<Staging> {
        self.led(writer.shard, writer.reign, |shard| shard.delete(writer.transaction, writer.statement, shape, keys))
    }
}
