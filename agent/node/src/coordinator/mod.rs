//! A node's own clients' transactions: their catalog, snapshots, writes and commit.

mod commit;
mod rows;
mod snapshot;
mod writes;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub(crate) use commit::unknown_outcome;
use gridiron_cluster::ClusterMap;
use gridiron_cluster::ledger::{Counts, lost};
use gridiron_shared::{Epoch, Error, NodeId, Result, ShardId, SqlState, Table, TableId, TransactionId, bail};
use parking_lot::Mutex;
pub use snapshot::Snapshot;

use crate::catalog::{self, Catalog};
use crate::limits::PATIENCE;
use crate::messages::{Action, Request};
use crate::node::Node;

#[derive(Default)]
pub(crate) struct Coordinator {
    /// The last number given to a transaction in this run.
    sequence: AtomicU64,
    tables_created: AtomicU64,
    running: Mutex<HashSet<TransactionId>>,
    /// For each table with no key, the rows inserted through this node in this run.
    hidden_keys: Mutex<HashMap<TableId, u64>>,
}

impl Coordinator {
    pub fn ended(&self, mut transactions: Vec<TransactionId>) -> Vec<TransactionId> {
        let running = self.running.lock();
        transactions.retain(|transaction| !running.contains(transaction));
        transactions
    }

    pub fn forget_table(&self, table: TableId) {
        self.hidden_keys.lock().remove(&table);
    }
}

/// A number that no other run of any node gives, from a count within the run that began at `started`.
fn unique(started: Epoch, count: u64) -> u64 {
    started.0 << 40 | count
}

/// While this lives, other nodes that ask are told to keep what they hold for the transaction.
struct Running {
    node: Arc<Node>,
    id: TransactionId,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.node.coordinator.running.lock().remove(&self.id);
    }
}

/// What a transaction has written to one shard.
#[derive(Clone, Copy)]
struct Stake {
    primary: NodeId,
    reign: Epoch,
    writes: u64,
}

#[derive(Default)]
struct Progress {
    stakes: BTreeMap<ShardId, Stake>,
    /// The nodes that may hold something of it, and that a rollback must reach.
    asked: BTreeSet<NodeId>,
    /// Writes that began and have not succeeded. With any, the transaction cannot commit.
    unfinished: usize,
    bytes: usize,
    written: BTreeMap<TableId, Arc<Table>>,
    /// Tables created (true) and dropped (false), in order.
    definitions: Vec<(bool, Arc<Table>)>,
}

impl Progress {
    /// Fails if a shard that it has written to has lost those writes with its primary.
    fn check_reigns(&self, map: &ClusterMap) -> Result<()> {
        let stands = |(&shard, stake): (_, &Stake)| {
            map.is_up(stake.primary) && map.placement(shard).is_some_and(|placement| placement.reign == stake.reign)
        };
        if self.stakes.iter().all(stands) { Ok(()) } else { Err(lost()) }
    }

    fn writes_on(&self, node: NodeId) -> Counts {
        let stakes = self.stakes.iter().filter(|(_, stake)| stake.primary == node);
        stakes.map(|(&shard, stake)| (shard, stake.writes)).collect()
    }
}

/// A READ COMMITTED transaction, which sees its own earlier statements. Dropping it rolls it back, and after an
/// error that is all that can be done with it.
pub struct Transaction {
    node: Arc<Node>,
    running: OnceLock<Arc<Running>>,
    statement: AtomicU32,
    pins: AtomicU32,
    progress: Mutex<Progress>,
}

impl Node {
    /// Costs nothing until the transaction is used, so it works without a cluster too.
    pub fn begin(self: &Arc<Self>) -> Transaction {
        Transaction {
            node: self.clone(),
            running: OnceLock::new(),
            statement: AtomicU32::new(0),
            pins: AtomicU32::new(0),
            progress: Mutex::default(),
        }
    }
}

impl Transaction {
    async fn running(&self) -> Result<&Arc<Running>> {
        if let Some(running) = self.running.get() {
            return Ok(running);
        }
        let (started, node) = (self.node.ready().await?, &self.node);
        Ok(self.running.get_or_init(|| {
            let sequence = node.coordinator.sequence.fetch_add(1, Ordering::Relaxed) + 1;
            let id = TransactionId { started, sequence, coordinator: node.id() };
            node.coordinator.running.lock().insert(id);
            Arc::new(Running { node: node.clone(), id })
        }))
    }

    fn retries(&self) -> Retries<'_> {
        Retries { node: &self.node, deadline: None }
    }

    /// Begins the next statement, which sees the earlier ones' writes and not its own.
    pub fn next_statement(&self) {
        self.statement.fetch_add(1, Ordering::Relaxed);
    }

    /// The tables, as last committed and with this transaction's changes. It needs no network.
    pub async fn catalog(&self) -> Result<Arc<Catalog>> {
        self.node.ready().await?;
        let mut catalog = self.node.committed_catalog().await?;
        for (created, table) in &self.progress.lock().definitions {
            let catalog = Arc::make_mut(&mut catalog);
            match created {
                // Another could take the name only because this transaction's hold on it was dropped.
                true if catalog.table(&table.schema, &table.name).is_some() => return Err(lost()),
                true => catalog.insert(table.clone()),
                false => catalog.remove(table),
            }
        }
        Ok(catalog)
    }

    /// Fails if another transaction has dropped one of these tables since it was looked up.
    async fn check_tables(&self, tables: &[Arc<Table>]) -> Result<()> {
        let catalog = self.catalog().await?;
        match tables.iter().find(|table| !catalog.contains(table)) {
            Some(table) => {
                let message = format!("relation \"{}\" was dropped by another transaction", table.name);
                Err(Error::new(SqlState::SERIALIZATION_FAILURE, message))
            }
            None => Ok(()),
        }
    }

    /// Gives the table its id. Fails with 42P07 if the name is taken, after which the transaction can go on.
    pub async fn create_table(&self, table: Table) -> Result<Arc<Table>> {
        let started = self.running().await?.id.started;
        let id = TableId(unique(started, self.node.coordinator.tables_created.fetch_add(1, Ordering::Relaxed)));
        let table = Arc::new(Table { id, ..table });
        let is_listed = self.catalog().await?.table(&table.schema, &table.name).is_some();
        if is_listed || self.write_catalog(Action::Insert, catalog::row_of(&table)?).await? {
            bail!(DUPLICATE_TABLE, "relation \"{}\" already exists", table.name);
        }
        self.progress.lock().definitions.push((true, table.clone()));
        Ok(table)
    }

    /// Fails with 42P01 if another has dropped it first, after which the transaction can go on.
    pub async fn drop_table(&self, table: &Table) -> Result<()> {
        if self.write_catalog(Action::Delete, catalog::key_of(table)).await? {
            bail!(UNDEFINED_TABLE, "table \"{}\" does not exist", table.name);
        }
        let mut progress = self.progress.lock();
        progress.written.remove(&table.id);
        progress.definitions.push((false, Arc::new(table.clone())));
        Ok(())
    }
}

/// Waits, for a while, for nodes that cannot be reached to be replaced.
struct Retries<'a> {
    node: &'a Node,
    deadline: Option<Duration>,
}

impl Retries<'_> {
    /// Gives the error back unless it is of a node that failed under `map`, and there is time left.
    async fn after(&mut self, error: Error, map: &ClusterMap) -> Result<()> {
        let now = self.node.host.now();
        if error.state != SqlState::CONNECTION_FAILURE || now > *self.deadline.get_or_insert(now + PATIENCE) {
            return Err(error);
        }
        self.node.pause_after(map).await;
        self.node.ready().await.map(drop)
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        let Some(running) = self.running.get() else { return };
        for &node in &self.progress.get_mut().asked {
            self.node.tell(node, Request::Release(running.id));
        }
    }
}
