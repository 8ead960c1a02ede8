//! A node's only way to the world: other nodes, the map, time and threads.
//!
//! An agent provides the real ones and the simulator its own, so the simulator runs all of this crate. Nothing here
//! may therefore use a runtime, a clock or the order of a hash table except through [`Host`].

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::{BoxFuture, join_all};
use gridiron_cluster::events::Event;
use gridiron_cluster::{ClusterMap, MapChange};
use gridiron_shared::{CallError, Epoch, Error, NodeId, Result};
use tokio::sync::{Notify, oneshot};

use crate::node::Node;

pub type Work = Box<dyn FnOnce() + Send>;

pub trait Host: Send + Sync + 'static {
    fn id(&self) -> NodeId;
    fn name(&self) -> &str;
    fn map(&self) -> Arc<ClusterMap>;
    /// This run's epoch, once the map holds it.
    fn started(&self) -> Option<Epoch>;
    /// Whom an empty node waits for.
    fn awaited(&self) -> Vec<String>;
    /// Whether no other node can have taken over anything that the map, read after this, gives to this one.
    fn has_lease(&self) -> bool;
    /// Wakes its waiters when the map changes, the run starts, or a lapsed lease is regained.
    fn changed(&self) -> &Notify;
    /// Returns once the change is applied here. After 40003 it may yet apply.
    fn propose(&self, change: MapChange) -> BoxFuture<'static, Result<()>>;
    fn report(&self, event: Event);
    /// The other node answers with [`Node::serve`].
    fn call(&self, node: NodeId, request: Bytes) -> BoxFuture<'static, Result<Bytes, CallError>>;
    /// Says that a call to `node` failed or is slow, so that a dead link is found.
    fn doubt(&self, node: NodeId);
    /// Whether this member is known to have made its store, which is then never taken to be new.
    fn had_store(&self) -> bool;
    fn witness_store(&self) -> Result<()>;
    fn now(&self) -> Duration;
    fn sleep(&self, time: Duration) -> BoxFuture<'static, ()>;
    fn spawn(&self, task: BoxFuture<'static, ()>);
    /// Runs work that waits for the disk.
    fn spawn_blocking(&self, work: Work);
    /// Runs one of many pieces of work that are to share all cores.
    fn spawn_parallel(&self, work: Work);
}

/// What `wanted` gives, unless `other` ends first.
pub(crate) async fn unless<T, E>(wanted: impl Future<Output = T>, other: impl Future<Output = E>) -> Result<T, E> {
    tokio::select! {
        biased;
        value = wanted => Ok(value),
        end = other => Err(end),
    }
}

impl Node {
    pub(crate) async fn within<T>(&self, time: Duration, wanted: impl Future<Output = T>) -> Option<T> {
        unless(wanted, async { self.host.sleep(time).await }).await.ok()
    }

    /// Runs a task that goes on to its end even if the future is dropped.
    pub(crate) fn detached<T: Send + 'static, Task: Future<Output = T> + Send + 'static>(
        &self,
        task: Task,
    ) -> impl Future<Output = Result<T>> + use<T, Task> {
        let (sender, result) = oneshot::channel();
        self.host.spawn(Box::pin(async move { drop(sender.send(task.await)) }));
        async { result.await.map_err(|_| Error::internal("a task ended without a result")) }
    }

    fn work<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Node) -> Result<T> + Send + 'static,
    ) -> (Work, impl Future<Output = Result<T>>) {
        let (node, (sender, result)) = (self.clone(), oneshot::channel());
        let result = async { result.await.map_err(|_| Error::internal("a thread ended without a result"))? };
        (Box::new(move || drop(sender.send(work(&node)))), result)
    }

    /// Runs work that waits for the disk. It goes on to its end even if the future is dropped.
    pub(crate) async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Node) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (work, result) = self.work(work);
        self.host.spawn_blocking(work);
        result.await
    }

    /// Does `work` on each item: here if it is `little`, and otherwise on all cores.
    pub(crate) async fn spread<Item: Send + 'static, T: Send + 'static>(
        self: &Arc<Self>,
        items: Vec<Item>,
        little: bool,
        work: impl Fn(&Node, Item) -> Result<T> + Send + Sync + 'static,
    ) -> Result<Vec<T>> {
        if little || items.is_empty() {
            return items.into_iter().map(|item| work(self, item)).collect();
        }
        let shared = Arc::new(work);
        let results = items.into_iter().map(|item| {
            let shared = shared.clone();
            let (work, result) = self.work(move |node| shared(node, item));
            self.host.spawn_parallel(work);
            result
        });
        join_all(results.collect::<Vec<_>>()).await.into_iter().collect()
    }
}
