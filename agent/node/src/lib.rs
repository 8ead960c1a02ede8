//! Runs the store and the commit protocol on one member of a cluster.
#![allow(unused_variables, clippy::unused_async)]

use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use gridiron_cluster::ClusterMap;
use gridiron_membership::Membership;
use gridiron_shared::{Error, NodeId, Result, ShardId, SqlType, Table, TableId, Timestamp, TransactionId};
use serde::{Deserialize, Serialize};

pub struct Node;

impl Node {
    /// Recovers the store under `data_dir` and serves it. It returns without waiting for a cluster; statements wait
    /// briefly for one, then fail with 57P03.
    pub async fn start(data_dir: &Path, membership: Arc<Membership>) -> Result<Arc<Node>> {
        todo!()
    }
    pub fn membership(&self) -> &Arc<Membership> {
        todo!()
    }
    pub fn id(&self) -> NodeId {
        todo!()
    }
    /// Whether statements can run here.
    pub fn is_ready(&self) -> bool {
        todo!()
    }
    /// Ends when the node can go on no longer, as after a failed sync. The process must then exit.
    pub async fn failed(&self) -> Error {
        todo!()
    }
    pub async fn shutdown(&self) {
        todo!()
    }
    /// Costs nothing until the transaction is used, so it works without a cluster too.
    pub fn begin(self: &Arc<Self>) -> Transaction {
        todo!()
    }
    /// The rows of `table` that `view` sees in `shards`. Fails if this node does not hold one of them.
    pub async fn scan(&self, table: &Table, shards: &[ShardId], view: &ReadView) -> Result<Vec<Piece>> {
        todo!()
    }
    /// The size of each partition on this node, at once and with no network: enough to estimate a table's size.
    pub fn local_partitions(&self) -> Vec<PartitionSize> {
        todo!()
    }
    /// The size of each partition on every node that answers.
    pub async fn partitions(&self) -> Vec<PartitionSize> {
        todo!()
    }
}

/// A READ COMMITTED transaction, which sees its own earlier statements. Dropping it rolls it back, and after an
/// error that is all that can be done with it.
pub struct Transaction;

impl Transaction {
    /// Begins the next statement, which sees the earlier ones' writes and not its own.
    pub fn next_statement(&self) {
        todo!()
    }
    /// The tables, as last committed and with this transaction's changes. It needs no network.
    pub async fn catalog(&self) -> Result<Arc<Catalog>> {
        todo!()
    }
    /// A snapshot under which these tables can be scanned, on any node, until it is dropped.
    pub async fn snapshot(&self, tables: &[Arc<Table>]) -> Result<Snapshot> {
        todo!()
    }
    /// Gives the table its id. Fails with 42P07 if the name is taken.
    pub async fn create_table(&self, table: Table) -> Result<Arc<Table>> {
        todo!()
    }
    pub async fn drop_table(&self, table: &Table) -> Result<()> {
        todo!()
    }
    /// Adds rows, enforcing NOT NULL and the key. `columns` has every column of the table, each in its Arrow type.
    /// An error's `row` is the entry of `numbers` for the row at fault. Large calls (some MiB) are fastest, and
    /// several may run at once.
    pub async fn insert(&self, table: &Arc<Table>, columns: Vec<ArrayRef>, numbers: Option<UInt64Array>) -> Result<()> {
        todo!()
    }
    /// Returns once the writes are durable and visible through every node.
    pub async fn commit(self) -> Result<()> {
        todo!()
    }
}

pub struct Catalog;

impl Catalog {
    pub fn table(&self, schema: &str, name: &str) -> Option<&Arc<Table>> {
        todo!()
    }
    pub fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        std::iter::empty()
    }
}

/// Keeps the row versions of one moment from being freed.
pub struct Snapshot;

impl Snapshot {
    pub fn view(&self) -> ReadView {
        todo!()
    }
    /// The map by which to place scans.
    pub fn map(&self) -> &Arc<ClusterMap> {
        todo!()
    }
}

/// What a scan sees. It travels in query plans.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReadView {
    pub timestamp: Timestamp,
    pub transaction: TransactionId,
    pub statement: u32,
}

/// One segment or tail as a scan sees it: a list of blocks, each of at most 8,192 rows.
pub struct Piece;

impl Piece {
    pub fn block_count(&self) -> usize {
        todo!()
    }
    /// The least and greatest value of `column` in each block, in Arrow's order, and NULL where not known.
    pub fn bounds(&self, column: usize) -> Result<Option<(ArrayRef, ArrayRef)>> {
        todo!()
    }
    /// The visible rows of a block, as `columns` of the table, under `schema`. A segment's are not copied.
    pub fn read(&self, block: usize, columns: &[usize], schema: &arrow::datatypes::SchemaRef) -> Result<RecordBatch> {
        todo!()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartitionSize {
    pub table: TableId,
    pub shard: ShardId,
    pub node: NodeId,
    pub rows: u64,
    pub bytes: u64,
}

/// The shard of each row, given the columns of its affinity key.
pub fn shards_of(key: &[(&SqlType, &ArrayRef)], shard_count: usize) -> Vec<ShardId> {
    todo!()
}

/// Whether equal values of these two types always fall in the same shard.
pub fn hashes_alike(left: &SqlType, right: &SqlType) -> bool {
    todo!()
}
