//! Gives the node its real surroundings: the membership thread, tokio and a pool of threads for the store.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::future::BoxFuture;
use gridiron_cluster::events::Event;
use gridiron_cluster::{ClusterMap, MapChange};
use gridiron_membership::Membership;
use gridiron_node::{Disk, Host, Node, Sizes, Work};
use gridiron_shared::config::Config;
use gridiron_shared::{CallError, Epoch, Error, NodeId, Result};
use rayon::ThreadPool;
use tokio::runtime::Handle;
use tokio::sync::Notify;

/// Threads for each core, so that the cores stay busy while some threads wait for the disk.
const WORKERS_PER_CORE: usize = 2;

struct Agent {
    membership: Arc<Membership>,
    runtime: Handle,
    workers: Arc<ThreadPool>,
    began: Instant,
}

pub fn start_workers() -> Result<Arc<ThreadPool>> {
    let workers = rayon::ThreadPoolBuilder::new()
        .num_threads(WORKERS_PER_CORE * std::thread::available_parallelism().map_or(1, usize::from))
        .thread_name(|number| format!("store-{number}"))
        // Without a handler, a panic ends the process. Whoever waits for the work gets an error.
        .panic_handler(drop)
        .build();
    workers.map(Arc::new).map_err(Error::internal)
}

/// Recovers the node from the data directory, and has it answer other nodes.
pub async fn start_node(config: &Config, membership: Arc<Membership>, workers: Arc<ThreadPool>) -> Result<Arc<Node>> {
    let agent = Agent { membership: membership.clone(), runtime: Handle::current(), workers, began: Instant::now() };
    let node = Node::start(Arc::new(agent), Arc::new(Disk(config.data_dir.clone())), Sizes::default()).await?;
    let server = node.clone();
    membership.serve(move |_, request| server.clone().serve(request));
    Ok(node)
}

impl Host for Agent {
    fn id(&self) -> NodeId {
        self.membership.id()
    }

    fn name(&self) -> &str {
        self.membership.name()
    }

    fn map(&self) -> Arc<ClusterMap> {
        self.membership.map()
    }

    fn started(&self) -> Option<Epoch> {
        self.membership.started()
    }

    fn awaited(&self) -> Vec<String> {
        self.membership.awaited()
    }

    fn has_lease(&self) -> bool {
        self.membership.has_lease()
    }

    fn changed(&self) -> &Notify {
        self.membership.changed()
    }

    fn propose(&self, change: MapChange) -> BoxFuture<'static, Result<()>> {
        let membership = self.membership.clone();
        Box::pin(async move { membership.propose(change).await.map(drop) })
    }

    fn report(&self, event: Event) {
        self.membership.report(event);
    }

    fn call(&self, node: NodeId, request: Bytes) -> BoxFuture<'static, Result<Bytes, CallError>> {
        let membership = self.membership.clone();
        Box::pin(async move { membership.call(node, request).await })
    }

    fn doubt(&self, node: NodeId) {
        self.membership.doubt(node);
    }

    fn had_store(&self) -> bool {
        self.membership.had_store()
    }

    fn witness_store(&self) -> Result<()> {
        self.membership.witness_store()
    }

    fn now(&self) -> Duration {
        self.began.elapsed()
    }

    fn sleep(&self, time: Duration) -> BoxFuture<'static, ()> {
        // Scans call this from the query threads, whose own timers may be held up by long computations.
        let _inside = self.runtime.enter();
        Box::pin(tokio::time::sleep(time))
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        self.runtime.spawn(task);
    }

    fn spawn_blocking(&self, work: Work) {
        self.runtime.spawn_blocking(work);
    }

    fn spawn_parallel(&self, work: Work) {
        self.workers.spawn(work);
    }
}
