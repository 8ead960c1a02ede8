//! A node's state, and the ways to wait for it to change.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use gridiron_cluster::ClusterMap;
use gridiron_cluster::events::{Event, EventKind};
use gridiron_cluster::ledger::Ledger;
use gridiron_cluster::map::name_shards;
use gridiron_cluster::roles::{Role, Roles};
use gridiron_shared::{Epoch, Error, NodeId, Result, ShardId, SqlState};
use gridiron_store::{Store, moved};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use crate::catalog::CatalogCache;
use crate::coordinator::Coordinator;
use crate::host::Host;
use crate::limits::{PATIENCE, RETRY};
use crate::replication::Former;

pub struct Node {
    pub(crate) host: Arc<dyn Host>,
    pub(crate) store: Store,
    pub(crate) coordinator: Coordinator,
    pub(crate) catalog: CatalogCache,
    state: Mutex<State>,
    /// Wakes those who wait on the state.
    pub(crate) state_changed: Notify,
    /// Wakes those who wait for the map, the roles or the node's life to change, which commits do not disturb.
    pub(crate) cluster_changed: Notify,
    /// Held while a shard is being opened, closed, replaced or removed.
    pub(crate) turning: tokio::sync::Mutex<()>,
    /// Wakes the task that sends entries to each node.
    pub(crate) links: Mutex<BTreeMap<NodeId, Arc<Notify>>>,
    /// Counts clients' reads and writes, so that copying can make way for them.
    pub(crate) activity: AtomicU64,
    /// This run's epoch, once the store is fit to serve.
    pub(crate) started: OnceLock<Epoch>,
    /// Why the node can go on no longer.
    pub(crate) failure: OnceLock<Error>,
    /// Whether it has been without a lease for so long that requests no longer wait for one.
    pub(crate) is_cut_off: AtomicBool,
    pub(crate) is_shut_down: AtomicBool,
}

/// All that must change at one instant with the clock.
pub(crate) struct State {
    pub ledger: Ledger,
    pub roles: Roles,
    /// Whether the lease held when the state was locked.
    pub has_lease: bool,
    pub is_leaving: bool,
    /// Whether it has given up its lease for good.
    pub has_left: bool,
    /// Why shards cannot be opened, where no other copy can take over.
    pub broken: BTreeMap<ShardId, Error>,
    /// Shards as they were when this node closed them.
    pub former: Vec<Arc<Former>>,
    /// The nodes that copy this one's shards and have no room.
    pub full: BTreeSet<NodeId>,
}

/// The error for a shard of which no in-sync copy is up.
pub(crate) fn unavailable(map: &ClusterMap, shard: ShardId) -> Error {
    let holders = map.placement(shard).into_iter().flat_map(|placement| placement.holders());
    let holders = holders.map(|node| map.name_of(node)).collect::<Vec<_>>().join(", ");
    let message = format!("{} is unavailable: every node that has it is down ({holders})", name_shards(&[shard]));
    Error::new(SqlState::CANNOT_CONNECT_NOW, message)
        .with_hint("Start one of those nodes. If their data is gone, see `gridiron recover`.")
}

impl State {
    /// This node's reign over a shard once it can log entries, or why it will not come.
    pub fn reign_or_why_not(&self, shard: ShardId) -> Option<Result<Epoch>> {
        match (self.roles.leading(shard), self.roles.assigned(shard)) {
            (Some(reign), _) => Some(Ok(reign.epoch)),
            (None, Role::Primary(_)) => self.broken.get(&shard).cloned().map(Err),
            (None, _) => Some(Err(moved(shard))),
        }
    }
}

impl Node {
    pub(crate) fn new(host: Arc<dyn Host>, store: Store) -> Arc<Node> {
        let state = State {
            ledger: Ledger::default(),
            roles: Roles::new(host.id()),
            has_lease: false,
            is_leaving: false,
            has_left: false,
            broken: BTreeMap::new(),
            former: Vec::new(),
            full: BTreeSet::new(),
        };
        Arc::new(Node {
            host,
            store,
            coordinator: Coordinator::default(),
            catalog: CatalogCache::default(),
            state: Mutex::new(state),
            state_changed: Notify::new(),
            cluster_changed: Notify::new(),
            turning: tokio::sync::Mutex::new(()),
            links: Mutex::default(),
            activity: AtomicU64::new(0),
            started: OnceLock::new(),
            failure: OnceLock::new(),
            is_cut_off: AtomicBool::new(false),
            is_shut_down: AtomicBool::new(false),
        })
    }

    pub fn id(&self) -> NodeId {
        self.host.id()
    }

    pub fn map(&self) -> Arc<ClusterMap> {
        self.host.map()
    }

    /// The state, brought up to the lease and the map.
    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        state.has_lease = !state.has_left && self.host.has_lease();
        let map = self.host.map();
        if map.epoch != state.roles.map().epoch {
            state.ledger.observe_epoch(map.epoch);
            state.roles.observe(map);
        }
        state
    }

    /// Wakes everyone who waits for anything.
    pub(crate) fn announce(&self) {
        self.state_changed.notify_waiters();
        self.cluster_changed.notify_waiters();
    }

    /// Waits until `check` gives something. It is tried again after every change of state.
    pub(crate) async fn until<T>(&self, mut check: impl FnMut(&mut State) -> Option<T>) -> T {
        wait_on(&self.state_changed, || check(&mut self.state())).await
    }

    /// As [`Node::until`], for what only the map, the lease or the node's life can change.
    pub(crate) async fn until_cluster<T>(&self, check: impl FnMut() -> Option<T>) -> T {
        wait_on(&self.cluster_changed, check).await
    }

    /// As [`Node::until`], but it gives up in the end, or when the node is cut off, and says what it is waiting for.
    pub(crate) async fn patiently<T>(&self, mut check: impl FnMut(&mut State) -> Option<Result<T>>) -> Result<T> {
        let found = self.until(|state| {
            let is_gone = state.has_left && !state.roles.map().is_up(self.id());
            check(state).map(Some).or((is_gone || self.is_hopeless()).then_some(None))
        });
        self.within(PATIENCE, found).await.flatten().unwrap_or_else(|| Err(self.why_not_serving()))
    }

    /// Whether there is no use in waiting for anything here.
    pub(crate) fn is_hopeless(&self) -> bool {
        (self.is_cut_off.load(Ordering::Relaxed) && !self.host.has_lease()) || self.failure.get().is_some()
    }

    /// Waits a moment for the map to change.
    pub(crate) async fn pause_after(&self, map: &ClusterMap) {
        self.within(RETRY, self.until_cluster(|| (self.map().epoch != map.epoch).then_some(()))).await;
    }

    fn can_run_statements(state: &State) -> bool {
        state.has_lease && state.roles.floor(ShardId::REPLICATED).is_some()
    }

    /// Whether statements can run here.
    pub fn is_ready(&self) -> bool {
        Node::can_run_statements(&self.state())
    }

    /// Whether it lacks nothing to run statements, except perhaps a lease.
    pub fn is_open(&self) -> bool {
        self.started.get().is_some() && self.state().roles.floor(ShardId::REPLICATED).is_some()
    }

    /// Waits until this node can run statements, and gives the epoch of its run.
    pub(crate) async fn ready(&self) -> Result<Epoch> {
        self.patiently(|state| match self.started.get() {
            Some(&started) if Node::can_run_statements(state) => Some(Ok(started)),
            _ => state.broken.get(&ShardId::REPLICATED).cloned().map(Err),
        })
        .await
    }

    pub(crate) fn why_not_serving(&self) -> Error {
        if let Some(failure) = self.failure.get() {
            return failure.clone();
        }
        let (state, awaited) = (self.state(), self.host.awaited().join(", "));
        let map = state.roles.map();
        let why = match () {
            () if state.has_left => {
                return Error::new(SqlState::CONNECTION_FAILURE, format!("node {} is stopping", self.host.name()));
            }
            () if !awaited.is_empty() => &format!("is waiting for {awaited}"),
            () if self.started.get().is_none() => "is waiting for a quorum of its cluster",
            () if !state.has_lease => "is out of touch with a quorum of its cluster",
            () if !map.is_up(map.replicated.primary) => return unavailable(map, ShardId::REPLICATED),
            () if state.roles.assigned(ShardId::REPLICATED) == Role::Cold => {
                "is still being given the catalog and the replicated tables"
            }
            () => "is still waiting for a failover or a handover to end",
        };
        Error::new(SqlState::CANNOT_CONNECT_NOW, format!("node {} {why}", self.host.name()))
    }

    /// Adds a row to `gridiron.events`, about this node.
    pub(crate) fn report(&self, kind: EventKind, shard: Option<ShardId>, what: impl std::fmt::Display) {
        let detail = format!("{} {what}", self.host.name());
        match kind {
            EventKind::Damaged => tracing::error!("{detail}"),
            EventKind::Repaired => tracing::info!("{detail}"),
            _ => tracing::debug!("{detail}"),
        }
        self.host.report(Event { kind, node: Some(self.id()), shard, detail });
    }
}

async fn wait_on<T>(changes: &Notify, mut check: impl FnMut() -> Option<T>) -> T {
    loop {
        let changed = changes.notified();
        if let Some(found) = check() {
            return found;
        }
        changed.await;
    }
}
