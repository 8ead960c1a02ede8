//! Sends requests, gives up on those whose node has gone, and answers other nodes'.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use gridiron_cluster::{ClusterMap, Liveness};
use gridiron_shared::{CallError, Error, NodeId, Result, SqlState, Timestamp};
use serde::Serialize;

use crate::host::unless;
use crate::limits::{PATIENCE, SLOW_CALL};
use crate::messages::{Reply, Request, decode, encode};
use crate::node::Node;

fn is_down(map: &ClusterMap, node: NodeId) -> bool {
    map.members.get(&node).is_none_or(|member| member.liveness == Liveness::Down)
}

impl Node {
    fn wrap(&self, message: &impl Serialize) -> Bytes {
        let now = self.state().ledger.now();
        encode(now, message)
    }

    async fn unwrap(&self, bytes: &[u8]) -> Result<Result<Reply>> {
        let (clock, message) = decode(bytes)?;
        self.observe(clock).await.map(|()| message)
    }

    /// Moves the clock up to `seen`, once the map is there too.
    pub(crate) async fn observe(&self, seen: Timestamp) -> Result<()> {
        let applied = self.until_cluster(|| (self.map().epoch >= seen.epoch).then_some(()));
        self.within(PATIENCE, applied).await.ok_or_else(|| self.why_not_serving())?;
        self.state().ledger.observe(seen);
        Ok(())
    }

    pub(crate) async fn call(self: &Arc<Self>, node: NodeId, request: Request) -> Result<Reply> {
        self.try_call(node, request).await?
    }

    /// Asks a node, which may be this one. The outer error means that no answer came.
    pub(crate) async fn try_call(self: &Arc<Self>, node: NodeId, request: Request) -> Result<Result<Reply>, CallError> {
        let gone = |map: &ClusterMap| {
            Error::new(SqlState::CONNECTION_FAILURE, format!("could not reach node {}: it is down", map.name_of(node)))
        };
        let (is_own, map) = (node == self.id(), self.map());
        if !is_own && is_down(&map, node) {
            return Err(CallError::NeverSent(gone(&map)));
        }
        let given_up = self.until_cluster(|| {
            let is_gone = !is_own && is_down(&self.map(), node);
            is_gone.then(|| gone(&map)).or_else(|| self.is_hopeless().then(|| self.why_not_serving()))
        });
        let answer = async {
            match request {
                _ if !is_own => self.call_other(node, request).await,
                // These change nothing that a caller which gives up could leave half done, and work without a lease.
                Request::Pin(_) | Request::Sizes | Request::Ended(_) => Ok(self.clone().handle(request).await),
                _ => self.detached(self.clone().handle(request)).await.map_err(CallError::OutcomeUnknown),
            }
        };
        unless(answer, given_up).await.map_err(CallError::OutcomeUnknown)?
    }

    async fn call_other(&self, node: NodeId, request: Request) -> Result<Result<Reply>, CallError> {
        let doubts = async {
            loop {
                self.host.sleep(SLOW_CALL).await;
                self.host.doubt(node);
            }
        };
        let Ok(reply) = unless::<_, std::convert::Infallible>(self.host.call(node, self.wrap(&request)), doubts).await;
        self.unwrap(&reply.inspect_err(|_| self.host.doubt(node))?).await.map_err(CallError::OutcomeUnknown)
    }

    /// Sends a request whose loss the receiver makes good by itself.
    pub(crate) fn tell(self: &Arc<Self>, node: NodeId, request: Request) {
        let sender = self.clone();
        self.host.spawn(Box::pin(async move { drop(sender.call(node, request).await) }));
    }

    /// Answers another node.
    pub async fn serve(self: Arc<Self>, request: Bytes) -> Bytes {
        let request = decode(&request);
        // An operator asks this where there is no quorum, and so no common map and perhaps no run.
        if let Ok((_, Request::Copies)) = request {
            return encode(Timestamp::default(), &self.handle(Request::Copies).await);
        }
        let reply = async {
            let (clock, request) = request?;
            let started = self.until_cluster(|| (self.started.get().is_some() || self.is_hopeless()).then_some(()));
            self.within(PATIENCE, started).await;
            if self.started.get().is_none() || self.failure.get().is_some() {
                // To the caller this is a node that has failed, whatever the cause.
                return Err(Error::new(SqlState::CONNECTION_FAILURE, self.why_not_serving().message.clone()));
            }
            self.observe(clock).await?;
            self.clone().handle(request).await
        };
        let reply = reply.await.map_err(|mut error| {
            let is_cut_off = error.state == SqlState::CANNOT_CONNECT_NOW && !self.state().has_lease;
            if is_cut_off || (error.state == SqlState::IO_ERROR && self.store.failure().is_some()) {
                // The caller's cluster is about to replace this node, so another try may well succeed.
                error.state = SqlState::CONNECTION_FAILURE;
            }
            error
        });
        self.wrap(&reply)
    }

    fn handle(self: Arc<Self>, request: Request) -> BoxFuture<'static, Result<Reply>> {
        Box::pin(async move {
            let done = |()| Reply::Done;
            match request {
                Request::Write(write) => self.write(write).await.map(Reply::Written),
                Request::Seal(transaction) => self.seal(transaction).await.map(done),
                Request::Prepare(ballot) => self.prepare(ballot).await.map(done),
                Request::Decide(ballot, others) => self.decide(ballot, others).await.map(Some).map(Reply::Outcome),
                Request::Committed(outcomes, shards) => self.learn(outcomes, shards).await.map(done),
                Request::Release(transaction) => self.release(transaction).await.map(done),
                Request::Resolve(transaction, home) => self.resolve(transaction, home).await.map(Reply::Outcome),
                Request::Ended(transactions) => Ok(Reply::Ended(self.coordinator.ended(transactions))),
                Request::Pin(pin) => self.pin(pin).await.map(done),
                Request::Unpin(transaction, number) => {
                    self.unpin(transaction, number);
                    Ok(Reply::Done)
                }
                Request::OwnWrites(table, view) => self.own_writes(table, view).await.map(Reply::OwnWrites),
                Request::Waits => Ok(Reply::Waits(self.state().ledger.waits.clone())),
                Request::Sizes => Ok(Reply::Sizes(self.all_local_partitions())),
                Request::Append(shipments) => self.append(shipments).await,
                Request::Receive(shard, reign, parcel) => self.receive(shard, reign, parcel).await.map(done),
                Request::Read(shard, arena, offset) => self.read_arena(shard, arena, offset).await,
                Request::Copies => self.copies().await.map(Reply::Copies),
                Request::BeginEmpty(shard) => self.begin_empty(shard).await.map(done),
                Request::Inspect => self.inspect().await.map(Reply::Inspected),
            }
        })
    }
}
