//! What nodes ask of each other. Every message carries its sender's clock, and is read only once the receiver has
//! applied the map up to that clock's epoch.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use gridiron_cluster::waits::Wait;
use gridiron_shared::CallError;
use gridiron_shared::{Epoch, Error, NodeId, Result, ShardId, TableId, Timestamp, TransactionId};
use gridiron_store::{Batch, Shape};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::handover::Parcel;
use crate::node::{Node, PartitionSize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    Insert,
    /// The batches hold keys alone.
    Delete,
}

#[derive(Serialize, Deserialize)]
pub struct Write {
    pub transaction: TransactionId,
    pub statement: u32,
    pub action: Action,
    /// Whether each shard is written only once those before it are.
    pub in_order: bool,
    pub shape: Arc<Shape>,
    pub batches: Vec<(ShardId, Arc<Batch>)>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Written {
    /// Shards that are no longer on the node, and were not written.
    pub moved: Vec<ShardId>,
    /// Places in the shards' batches of keys that are taken or, for a delete, absent.
    pub refused: Vec<(ShardId, u32)>,
}

/// What a participant needs in order to vote.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Ballot {
    pub transaction: TransactionId,
    /// How many write requests the participant has acknowledged.
    pub writes: u64,
    pub home: ShardId,
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    Write(Write),
    /// Puts a large transaction's rows in arenas, so that readers need not wait for that once it has voted.
    Seal(TransactionId),
    Prepare(Ballot),
    /// To the home, once all others have prepared: vote and commit in one step, and remember it for their shards.
    Decide(Ballot, Vec<ShardId>),
    /// These transactions committed at these times. With `durably`, the answer waits for the disk.
    Committed {
        outcomes: Vec<(TransactionId, Timestamp)>,
        durably: bool,
    },
    /// The coordinator is done with the transaction: discard it or, if it is prepared, ask its home.
    Release(TransactionId),
    /// To a home: when did it commit? If it has not, it now never will.
    Resolve(TransactionId, ShardId),
    /// To a coordinator: which of these have ended?
    Ended(Vec<TransactionId>),
    Pin {
        transaction: TransactionId,
        number: u32,
        tables: Vec<TableId>,
        writes: u64,
    },
    Unpin {
        transaction: TransactionId,
        number: u32,
    },
    Waits,
    Sizes,
    Receive {
        shard: ShardId,
        epoch: Epoch,
        parcel: Parcel,
    },
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Done,
    Written(Written),
    Outcome(Option<Timestamp>),
    Ended(Vec<TransactionId>),
    Waits(BTreeSet<Wait>),
    Sizes(Vec<PartitionSize>),
}

pub fn unexpected_reply() -> Error {
    Error::internal("a node gave the wrong kind of reply")
}

impl Node {
    fn wrap(&self, message: &impl Serialize) -> Bytes {
        let now = self.ledger().now();
        postcard::to_stdvec(&(now, message)).expect("messages hold only plain data").into()
    }

    async fn unwrap<Message: DeserializeOwned>(&self, bytes: &[u8]) -> Result<Message> {
        let (clock, message): (Timestamp, Message) = postcard::from_bytes(bytes).map_err(Error::internal)?;
        self.observe(clock).await.map(|()| message)
    }

    pub(crate) async fn observe(&self, seen: Timestamp) -> Result<()> {
        self.map_at(seen.epoch).await?;
        self.ledger().observe(seen);
        Ok(())
    }

    pub(crate) async fn call(self: &Arc<Self>, node: NodeId, request: Request) -> Result<Reply> {
        self.try_call(node, request).await?
    }

    /// Asks a node, which may be this one. The outer error means that no answer came.
    pub(crate) async fn try_call(self: &Arc<Self>, node: NodeId, request: Request) -> Result<Result<Reply>, CallError> {
        if node != self.id() {
            let reply = self.membership.call(node, self.wrap(&request)).await?;
            return self.unwrap(&reply).await.map_err(CallError::OutcomeUnknown);
        }
        if let Request::Pin { transaction, number, tables, writes } = request {
            return Ok(self.pin(transaction, number, &tables, writes).await.map(|()| Reply::Done));
        }
        // In a task of its own, as a peer's would be, so that a caller that gives up cannot stop it halfway.
        tokio::spawn(self.clone().handle(request))
            .await
            .map_err(|cause| CallError::OutcomeUnknown(Error::internal(cause)))
    }

    /// Sends a request whose loss the receiver makes good by itself.
    pub(crate) fn tell(self: &Arc<Self>, node: NodeId, request: Request) {
        let sender = self.clone();
        self.runtime.spawn(async move { drop(sender.call(node, request).await) });
    }

    pub(crate) async fn serve(self: Arc<Self>, request: Bytes) -> Bytes {
        let reply = async {
            self.serving().await?;
            self.clone().handle(self.unwrap(&request).await?).await
        };
        self.wrap(&reply.await)
    }

    fn handle(self: Arc<Self>, request: Request) -> futures::future::BoxFuture<'static, Result<Reply>> {
        Box::pin(async move {
            match request {
                Request::Write(write) => return self.write(write).await.map(Reply::Written),
                Request::Seal(transaction) => self.seal(transaction).await?,
                Request::Prepare(ballot) => _ = self.vote(ballot, None).await?,
                Request::Decide(ballot, others) => {
                    return self.vote(ballot, Some(others)).await.map(Some).map(Reply::Outcome);
                }
                Request::Committed { outcomes, durably } => self.learn(outcomes, durably).await?,
                Request::Release(transaction) => self.release(transaction).await?,
                Request::Resolve(transaction, home) => {
                    return self.resolve(transaction, home).await.map(Reply::Outcome);
                }
                Request::Ended(transactions) => return Ok(Reply::Ended(self.coordinator.ended(transactions))),
                Request::Pin { transaction, number, tables, writes } => {
                    self.pin(transaction, number, &tables, writes).await?
                }
                Request::Unpin { transaction, number } => self.ledger().unpin(transaction, number),
                Request::Waits => return Ok(Reply::Waits(self.ledger().waits.clone())),
                Request::Sizes => return Ok(Reply::Sizes(self.local_partitions())),
                Request::Receive { shard, epoch, parcel } => self.receive(shard, epoch, parcel).await?,
            }
            Ok(Reply::Done)
        })
    }
}
