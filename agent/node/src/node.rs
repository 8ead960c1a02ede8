//! A node's state, its start and its end.

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::future::join_all;
use gridiron_cluster::ClusterMap;
use gridiron_cluster::ledger::Ledger;
use gridiron_membership::{Membership, PeerState};
use gridiron_shared::{Epoch, Error, NodeId, Result, ShardId, SqlState, TableId};
use gridiron_store::{Disk, Store};
use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::catalog::CatalogCache;
use crate::coordinator::Coordinator;
use crate::messages::{Reply, Request};

/// How long a request waits for this node to join its cluster, or to learn of a newer map, before it fails.
pub(crate) const PATIENCE: Duration = Duration::from_secs(10);

/// Threads for each core, so that the cores stay busy while some threads wait for the disk.
const WORKERS_PER_CORE: usize = 2;

pub struct Node {
    pub(crate) membership: Arc<Membership>,
    pub(crate) store: Store,
    pub(crate) coordinator: Coordinator,
    pub(crate) catalog: CatalogCache,
    ledger: Mutex<Ledger>,
    /// Wakes those who wait on the ledger.
    pub(crate) ledger_changed: Notify,
    /// Held while a shard is being received or removed.
    pub(crate) receiving: tokio::sync::Mutex<()>,
    /// This run's epoch, once the store is fit to serve, or why it is not.
    pub(crate) started: watch::Sender<Option<Result<Epoch>>>,
    /// Where messages are sent from when a transaction or snapshot is dropped, on whatever thread.
    pub(crate) runtime: tokio::runtime::Handle,
    workers: OnceLock<rayon::ThreadPool>,
    tasks: Mutex<JoinSet<()>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartitionSize {
    pub table: TableId,
    pub shard: ShardId,
    pub node: NodeId,
    pub rows: u64,
    pub bytes: u64,
}

impl Node {
    /// Recovers the store under `data_dir` and serves it. It returns without waiting for a cluster; statements wait
    /// briefly for one, then fail with 57P03.
    pub async fn start(data_dir: &Path, membership: Arc<Membership>) -> Result<Arc<Node>> {
        let files = Arc::new(Disk(data_dir.to_owned()));
        let store = tokio::task::spawn_blocking(|| Store::open(files)).await.map_err(Error::internal)??;
        if membership.had_store() && !store.is_created() {
            let hint = "Put its files back, or empty the data directory to join as a new member.";
            return Err(Error::new(SqlState::DATA_CORRUPTED, "the data directory has lost its store").with_hint(hint));
        }
        let mut ledger = Ledger::default();
        for (transaction, prepared) in store.prepared() {
            ledger.recover(transaction, prepared.vote, prepared.shards, prepared.tables);
        }
        let node = Arc::new(Node {
            membership,
            store,
            coordinator: Coordinator::default(),
            catalog: CatalogCache::default(),
            ledger: Mutex::new(ledger),
            ledger_changed: Notify::new(),
            receiving: tokio::sync::Mutex::new(()),
            started: watch::Sender::new(None),
            runtime: tokio::runtime::Handle::current(),
            workers: OnceLock::new(),
            tasks: Mutex::default(),
        });
        let server = node.clone();
        node.membership.serve(move |_, request| server.clone().serve(request));
        node.tasks.lock().spawn(node.clone().run());
        Ok(node)
    }

    async fn run(self: Arc<Self>) {
        let epoch = self.membership.wait_started().await;
        let opened = self.blocking(Node::open_shards).await;
        self.started.send_replace(Some(opened.clone().map(|()| epoch)));
        if opened.is_ok() {
            self.keep_up().await;
        }
    }

    /// A founder begins with its shards empty. After that, a shard that the map puts here must be on the disk.
    fn open_shards(&self) -> Result<()> {
        let map = self.map();
        let held: Vec<_> = map.placements().map(|(shard, _)| shard).filter(|&shard| self.holds(&map, shard)).collect();
        if !self.store.is_created() {
            self.store.create(&held)?;
        }
        if !self.membership.had_store() {
            self.membership.witness_store()?;
        }
        let present = self.store.shards();
        match held.iter().find(|shard| !present.contains_key(shard)) {
            Some(shard) => {
                Err(Error::new(SqlState::DATA_CORRUPTED, format!("the data directory has lost shard {shard}")))
            }
            None => Ok(()),
        }
    }

    pub fn id(&self) -> NodeId {
        self.membership.id()
    }

    pub fn map(&self) -> Arc<ClusterMap> {
        self.membership.map()
    }

    pub(crate) fn holds(&self, map: &ClusterMap, shard: ShardId) -> bool {
        map.placement(shard).is_some_and(|placement| placement.holders().any(|holder| holder == self.id()))
    }

    /// The ledger, with its clock moved up to the map.
    pub(crate) fn ledger(&self) -> MutexGuard<'_, Ledger> {
        let mut ledger = self.ledger.lock();
        ledger.observe_epoch(self.map().epoch);
        ledger
    }

    /// Waits until `check` gives something. It is tried again whenever a transaction's turn or a handover ends.
    pub(crate) async fn until<T>(&self, mut check: impl FnMut(&mut Ledger) -> Option<T>) -> T {
        loop {
            let changed = self.ledger_changed.notified();
            if let Some(found) = check(&mut self.ledger()) {
                return found;
            }
            changed.await;
        }
    }

    /// Whether statements can run here.
    pub fn is_ready(&self) -> bool {
        matches!(*self.started.borrow(), Some(Ok(_))) && self.holds(&self.map(), ShardId::REPLICATED)
    }

    /// Waits until this node can serve its shards, and gives the epoch of its run.
    pub(crate) async fn serving(&self) -> Result<Epoch> {
        if let Some(started) = &*self.started.borrow() {
            return started.clone();
        }
        let _ = timeout(PATIENCE, self.started.subscribe().wait_for(Option::is_some)).await;
        self.started.borrow().clone().unwrap_or_else(|| {
            let awaited = self.membership.awaited().join(", ");
            let cause = if awaited.is_empty() { "a quorum of its cluster" } else { &awaited };
            Err(self.not_ready(format_args!("is waiting for {cause}")))
        })
    }

    /// Waits until this node can run statements, and gives the epoch of its run.
    pub(crate) async fn ready(&self) -> Result<Epoch> {
        let started = self.serving().await?;
        let copied = self.map_where(|map| self.holds(map, ShardId::REPLICATED)).await;
        copied
            .map(|_| started)
            .ok_or_else(|| self.not_ready("is still being given the catalog and the replicated tables"))
    }

    /// Waits until this node has applied the map up to `epoch`.
    pub(crate) async fn map_at(&self, epoch: Epoch) -> Result<Arc<ClusterMap>> {
        self.map_where(|map| map.epoch >= epoch)
            .await
            .ok_or_else(|| self.not_ready("is out of touch with its cluster's leader"))
    }

    async fn map_where(&self, wanted: impl Fn(&ClusterMap) -> bool) -> Option<Arc<ClusterMap>> {
        let map = self.map();
        if wanted(&map) {
            return Some(map);
        }
        let mut maps = self.membership.watch_map();
        Some(timeout(PATIENCE, maps.wait_for(|map| wanted(map))).await.ok()?.ok()?.clone())
    }

    fn not_ready(&self, why: impl std::fmt::Display) -> Error {
        Error::new(SqlState::CANNOT_CONNECT_NOW, format!("node {} {why}", self.membership.name()))
    }

    /// Runs work that waits for the disk. It goes on to its end even if the future is dropped.
    pub(crate) async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Node) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let node = self.clone();
        tokio::task::spawn_blocking(move || work(&node)).await.map_err(Error::internal)?
    }

    /// Does `work` on each item: here if it is `little`, and otherwise on all cores.
    pub(crate) async fn spread<Item: Send + 'static, T: Send + 'static>(
        self: &Arc<Self>,
        items: Vec<Item>,
        little: bool,
        work: impl Fn(&Node, Item) -> Result<T> + Send + Sync + 'static,
    ) -> Result<Vec<T>> {
        use rayon::prelude::*;
        if little || items.is_empty() {
            return items.into_iter().map(|item| work(self, item)).collect();
        }
        self.blocking(move |node| {
            node.workers().install(|| items.into_par_iter().map(|item| work(node, item)).collect())
        })
        .await
    }

    fn workers(&self) -> &rayon::ThreadPool {
        self.workers.get_or_init(|| {
            let threads = WORKERS_PER_CORE * std::thread::available_parallelism().map_or(1, usize::from);
            let builder =
                rayon::ThreadPoolBuilder::new().num_threads(threads).thread_name(|number| format!("store-{number}"));
            builder.build().expect("the store's threads can be started")
        })
    }

    /// Ends when the node can go on no longer, as after a failed sync. The process must then exit.
    pub async fn failed(&self) -> Error {
        let _ = self.started.subscribe().wait_for(|started| matches!(started, Some(Err(_)))).await;
        self.serving().await.expect_err("the node has failed")
    }

    pub async fn shutdown(self: &Arc<Self>) {
        self.tasks.lock().abort_all();
        if let Err(error) = self.blocking(|node| node.store.close()).await {
            tracing::warn!(%error, "the log could not be synced at shutdown");
        }
    }

    /// The size of each partition on this node, at once and with no network: enough to estimate a table's size.
    pub fn local_partitions(&self) -> Vec<PartitionSize> {
        let (map, node) = (self.map(), self.id());
        let held = map.placements().map(|(shard, _)| shard).filter(|&shard| self.holds(&map, shard));
        let sizes = |shard| {
            let sizes = self.store.sizes(shard).into_iter().filter(|(table, ..)| *table != crate::catalog::TABLE);
            sizes.map(move |(table, rows, bytes)| PartitionSize { table, shard, node, rows, bytes })
        };
        held.flat_map(sizes).collect()
    }

    /// The size of each partition on every node that is up and answers.
    pub async fn partitions(self: &Arc<Self>) -> Vec<PartitionSize> {
        let up =
            self.membership.peers().into_iter().filter(|peer| peer.state == PeerState::Up).filter_map(|peer| peer.id);
        let replies = join_all(up.map(|node| self.call(node, Request::Sizes))).await;
        replies
            .into_iter()
            .flat_map(|reply| if let Ok(Reply::Sizes(sizes)) = reply { sizes } else { Vec::new() })
            .collect()
    }
}
