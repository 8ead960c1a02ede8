//! Who is in the cluster, and how they reach each other.
//!
//! Gossip finds nodes. One Raft group decides who is a member and holds the shard map, and its leader grants the
//! leases. All three run on a thread of their own, so that no query can starve them. The cluster port that they use
//! also carries the calls and streams of the rest of the node, on its own runtime.

mod answers;
mod control;
mod directory;
mod discovery;
mod doubts;
mod encoding;
mod founding;
mod gossip;
mod history;
mod home;
mod leadership;
mod lease;
mod life;
pub mod limits;
mod lineage;
mod office;
mod peers;
mod proposals;
mod published;
mod raft;
mod recovery;
mod settings;
#[cfg(test)]
mod tests;
mod transport;
mod voters;

use std::sync::Arc;

use bytes::Bytes;
use gridiron_cluster::{ClusterMap, Event, Liveness, MapChange};
use gridiron_shared::config::Config;
use gridiron_shared::limits::MAX_PEER_MESSAGE_BYTES;
use gridiron_shared::{CallError, Epoch, Error, NodeId, Result, SqlState};
pub use history::Recorded;
use life::Core;
pub use peers::{Addresses, Load, Peer, PeerState};
pub use recovery::QuorumPlan;
pub use settings::{ClusterId, ScramCredential, Settings};
use tokio::runtime::Handle;
use tokio::sync::{Notify, mpsc, oneshot, watch};
use transport::calls::{Connections, Unanswered};
pub use transport::{Channel, PeerStream};
use transport::{Failure, Purpose, Transport};

/// This node's place in the cluster. Dropping it stops the membership thread.
pub struct Membership {
    core: Arc<Core>,
    name: String,
    runtime: Handle,
    calls: Connections<NodeId>,
    /// Why the thread failed, if it did. It closes when the thread has ended.
    failure: watch::Receiver<Option<Error>>,
}

impl Membership {
    /// Locks the data directory, binds the cluster port and starts the membership thread. It waits for no quorum, but
    /// fails, with its files untouched, if a running cluster at a `--join` address turns this node away.
    pub async fn start(config: &Config) -> Result<Arc<Membership>> {
        let (opened, opening) = oneshot::channel();
        let (report, mut failure) = watch::channel(None);
        let config = config.clone();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().thread_name("membership-io").build();
        let runtime = runtime.map_err(Error::internal)?;
        let thread = move || {
            // In a task, a panic becomes an error to report.
            let end = runtime.block_on(runtime.spawn(life::live(config, opened)));
            drop(runtime);
            report.send_replace(end.unwrap_or_else(|panic| Err(Error::internal(panic))).err());
        };
        std::thread::Builder::new().name("membership".into()).spawn(thread).map_err(Error::internal)?;
        let Ok((core, runtime)) = opening.await else { return Err(failure_of(&mut failure).await) };
        Ok(Arc::new(Membership {
            name: core.directory().own().name,
            core,
            runtime,
            calls: Connections::new(),
            failure,
        }))
    }

    pub fn id(&self) -> NodeId {
        self.core.directory().id
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether this member is known to have made its store, which must then never be made afresh.
    pub fn had_store(&self) -> bool {
        self.core.home.had_store()
    }

    /// Durably notes that this member has made its store. It waits for the disk.
    pub fn witness_store(&self) -> Result<()> {
        self.core.home.witness_store()
    }

    /// The map as applied here. Its epoch is zero before founding, and until `started` it may be an old one.
    pub fn map(&self) -> Arc<ClusterMap> {
        self.core.map()
    }

    pub fn watch_map(&self) -> watch::Receiver<Arc<ClusterMap>> {
        self.core.published.map.subscribe()
    }

    /// Commits a change through the leader, and returns the map once the change is applied here. 40001 means that
    /// the shard's epoch has moved on; 40003 that no quorum answered, so it may yet apply.
    pub async fn propose(&self, change: MapChange) -> Result<Arc<ClusterMap>> {
        self.on_own_thread(|core| async move { core.propose(change).await.map(|()| core.map()) }).await
    }

    /// Whether this node may serve. If so, `map`, read afterwards, has every change that took anything from it.
    pub fn has_lease(&self) -> bool {
        self.core.lease.is_held()
    }

    /// Wakes its waiters after the map or `started` has changed, or a lease that had lapsed is regained.
    pub fn changed(&self) -> &Notify {
        &self.core.lease.changed
    }

    /// Says that a call to `node` has failed or is slow. The link is checked, and the leader told if it is dead.
    pub fn doubt(&self, node: NodeId) {
        self.core.lease.doubt(node);
    }

    /// Adds an event to the cluster's, soon, if there is a quorum.
    pub fn report(&self, event: Event) {
        let _ = self.core.reports.try_send(event);
    }

    /// The cluster's latest events, oldest first.
    pub fn events(&self) -> Vec<Recorded> {
        let history = self.core.published.events.lock().clone();
        history.iter().cloned().collect()
    }

    /// For a node that has committed its `Stop`: passes on its leadership, and its vote if that is the only one.
    pub async fn step_down(&self) {
        let _ = self
            .on_own_thread(|core| async move {
                core.step_down().await;
                Ok(())
            })
            .await;
    }

    /// What `rebuild_quorum` would do now. It changes nothing, and is refused in the same cases.
    pub async fn quorum_plan(&self) -> Result<QuorumPlan> {
        self.on_own_thread(|core| async move { core.plan_quorum().await.map(|(plan, _)| plan) }).await
    }

    /// Makes the members that answer into the cluster, and calls the others down. Whatever only those knew of the map
    /// is lost. It is refused with 55000 if there is a quorum.
    pub async fn rebuild_quorum(&self) -> Result<QuorumPlan> {
        self.on_own_thread(|core| async move { core.rebuild_quorum().await }).await
    }

    async fn on_own_thread<T, F>(&self, work: impl FnOnce(Arc<Core>) -> F) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        self.runtime.spawn(work(self.core.clone())).await.unwrap_or_else(|_| Err(proposals::no_quorum()))
    }

    /// The epoch of this run, once `map` holds it.
    pub fn started(&self) -> Option<Epoch> {
        *self.core.started.borrow()
    }

    pub async fn wait_started(&self) -> Epoch {
        let mut started = self.core.started.subscribe();
        let _ = started.wait_for(Option::is_some).await;
        self.started().unwrap_or_default()
    }

    /// The cluster's settings, or this node's own until it has a cluster.
    pub fn settings(&self) -> Arc<Settings> {
        self.core.settings()
    }

    /// Every member, joining node and awaited founder, this node included, by name.
    pub fn peers(&self) -> Vec<Peer> {
        self.core.peers()
    }

    /// Whether this node is in touch with a leader that a majority follows.
    pub fn has_quorum(&self) -> bool {
        self.core.has_quorum()
    }

    /// The founders' names and `--join` addresses that an empty node still waits for. Empty once it has a cluster.
    pub fn awaited(&self) -> Vec<String> {
        self.core.awaited.lock().clone()
    }

    /// Raft's voters. There are two sets while they are changing.
    pub fn voters(&self) -> Vec<std::collections::BTreeSet<NodeId>> {
        self.core.voter_sets().into_iter().map(FromIterator::from_iter).collect()
    }

    pub fn publish_load(&self, load: Load) {
        self.core.directory().revise_own(|card| card.load = load);
    }

    /// Ends when this node can be a member no longer: it was refused, or its disk failed.
    pub async fn failed(&self) -> Error {
        failure_of(&mut self.failure.clone()).await
    }

    pub async fn shutdown(&self) {
        self.transport().stop.cancel();
        let _ = self.failure.clone().wait_for(|_| false).await;
    }

    /// Sends a request to another node's handler, and waits for as long as that node is up. Calls to one node share a
    /// connection, which runs on the runtime that called `serve`, and may be handled in any order. Dropping the
    /// future does not stop the handler.
    pub async fn call(&self, node: NodeId, request: Bytes) -> Result<Bytes, CallError> {
        if request.len() > MAX_PEER_MESSAGE_BYTES {
            let message =
                format!("a message between nodes may have {MAX_PEER_MESSAGE_BYTES} bytes, not {}", request.len());
            return Err(CallError::NeverSent(Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message)));
        }
        if self.is_down(node) {
            return Err(CallError::NeverSent(self.unreachable(node, &transport::silent())));
        }
        let open = |queue| {
            let transport = self.transport().clone();
            let carry = async move { transport.carry(transport.dial_node(node, Purpose::Calls).await, queue).await };
            self.transport().runtime_for(Purpose::Calls).spawn(carry).abort_handle()
        };
        self.calls.call(node, request, open).await.map_err(|unanswered| match unanswered {
            Unanswered::NeverSent(failure) => CallError::NeverSent(self.unreachable(node, &failure)),
            Unanswered::OutcomeUnknown(failure) => CallError::OutcomeUnknown(self.unreachable(node, &failure)),
        })
    }

    /// Answers `call`s from now on, each in a task of its own on the current runtime. The handler is told the caller.
    pub fn serve<F>(&self, handler: impl Fn(NodeId, Bytes) -> F + Send + Sync + 'static)
    where
        F: Future<Output = Bytes> + Send + 'static,
    {
        self.transport().serve(Purpose::Calls, handler);
    }

    /// Opens a stream to a node, on the current runtime. Fails with 08006.
    pub async fn connect(&self, node: NodeId, channel: Channel) -> Result<PeerStream> {
        let connection = self.transport().dial_node(node, Purpose::Stream(channel)).await;
        connection.map(|(_, stream)| stream).map_err(|failure| self.unreachable(node, &failure))
    }

    /// The streams that nodes open on `channel` from now on, registered with the current runtime.
    pub fn incoming(&self, channel: Channel) -> mpsc::UnboundedReceiver<(NodeId, PeerStream)> {
        let (streams, incoming) = mpsc::unbounded_channel();
        self.transport().accept_with(Purpose::Stream(channel), move |node, stream| drop(streams.send((node, stream))));
        incoming
    }

    /// Ends, with an 08006 that names it, when `node` is down or has long been out of this node's reach. A frozen node
    /// closes no stream, so whoever waits on one waits on this too.
    pub async fn lost(&self, node: NodeId) -> Error {
        let lost = self.core.directory().lost(node);
        if !self.is_down(node) {
            lost.await;
        }
        self.unreachable(node, &transport::silent())
    }

    fn is_down(&self, node: NodeId) -> bool {
        let map = self.core.published.map.borrow();
        node != self.id() && map.members.get(&node).is_none_or(|member| member.liveness == Liveness::Down)
    }

    fn transport(&self) -> &Arc<Transport> {
        &self.core.control.transport
    }

    fn unreachable(&self, node: NodeId, failure: &Failure) -> Error {
        Error::new(
            SqlState::CONNECTION_FAILURE,
            format!("could not reach node {}: {failure}", self.map().name_of(node)),
        )
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.transport().stop.cancel();
    }
}

/// Never ends after an orderly stop.
async fn failure_of(failure: &mut watch::Receiver<Option<Error>>) -> Error {
    let reported = failure.wait_for(Option::is_some).await.ok().and_then(|error| error.clone());
    match reported {
        Some(error) => error,
        None => std::future::pending().await,
    }
}
