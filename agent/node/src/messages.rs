//! What nodes ask of each other. Every message carries its sender's clock, and is read only once the receiver has
//! applied the map up to that clock's epoch.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use gridiron_cluster::ledger::Counts;
use gridiron_cluster::waits::Wait;
use gridiron_shared::{Epoch, Error, Mark, Result, ShardId, TableId, Timestamp, TransactionId};
use gridiron_store::{ArenaId, Batch, Checkpoint, Image, OwnWrites, ReadView, Shape, Shipment};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::repair::Inspection;
use crate::sizes::PartitionSize;

/// What is on the wire: a [`Request`], or a `Result` of a [`Reply`].
pub fn encode(clock: Timestamp, message: &impl Serialize) -> Bytes {
    postcard::to_stdvec(&(clock, message)).expect("messages hold only plain data").into()
}

pub fn decode<Message: DeserializeOwned>(bytes: &[u8]) -> Result<(Timestamp, Message)> {
    postcard::from_bytes(bytes).map_err(Error::internal)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    Insert,
    /// The batches hold keys alone.
    Delete,
    /// Writes nothing, and only makes the shard a participant, so that it can be the home.
    Enlist,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Write {
    pub transaction: TransactionId,
    pub statement: u32,
    pub action: Action,
    /// Whether each shard is written only once those before it are.
    pub in_order: bool,
    pub shape: Arc<Shape>,
    /// Each with the reign that it is meant for.
    pub batches: Vec<(ShardId, Epoch, Arc<Batch>)>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Written {
    /// Shards whose reigns have ended, and that were not written.
    pub moved: Vec<ShardId>,
    /// Places in the shards' batches of keys that are taken or, for a delete, absent.
    pub refused: Vec<(ShardId, u32)>,
}

/// What a participant needs in order to vote.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ballot {
    pub transaction: TransactionId,
    /// The shards that are to vote.
    pub writes: Counts,
    pub home: ShardId,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Pin {
    pub transaction: TransactionId,
    pub number: u32,
    pub tables: Vec<TableId>,
    pub writes: Counts,
}

/// What a primary sends a copy besides entries.
#[derive(Debug, Serialize, Deserialize)]
pub enum Parcel {
    /// Fetch these from the primary, ahead of the entry or image that will name them.
    Arenas(BTreeSet<ArenaId>),
    /// Replace the copy's history with this.
    Image(Image),
    Checkpoint(Checkpoint),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    Write(Write),
    /// Puts a large transaction's rows in arenas, so that readers need not wait for that once it has voted.
    Seal(TransactionId),
    Prepare(Ballot),
    /// To the home, once these other shards have prepared: vote and commit in one step.
    Decide(Ballot, Vec<ShardId>),
    /// These transactions committed at these times. The answer waits until that is on every copy of the shards listed.
    Committed(Vec<(TransactionId, Timestamp)>, BTreeSet<ShardId>),
    /// The coordinator is done with the transaction: discard it or, if it is prepared, ask its home.
    Release(TransactionId),
    /// To a home: when did it commit? If it has not, it now never will.
    Resolve(TransactionId, ShardId),
    /// To a coordinator: which of these have ended?
    Ended(Vec<TransactionId>),
    Pin(Pin),
    Unpin(TransactionId, u32),
    /// To the primary of the replicated shard: what has the view's transaction written to this table?
    OwnWrites(TableId, ReadView),
    Waits,
    Sizes,
    /// From a primary: log these entries.
    Append(Vec<Shipment>),
    /// From the primary of a shard in this reign.
    Receive(ShardId, Epoch, Parcel),
    /// Some of an arena, from this offset.
    Read(ShardId, ArenaId, u64),
    /// Which shards have files here, and how far is each?
    Copies,
    /// Make an empty copy of a shard that is lost.
    BeginEmpty(ShardId),
    Inspect,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Done,
    Written(Written),
    Outcome(Option<Timestamp>),
    Ended(Vec<TransactionId>),
    OwnWrites(Option<OwnWrites>),
    Waits(BTreeSet<Wait>),
    Sizes(Vec<PartitionSize>),
    /// For each shipment, the copy's last entry on disk.
    Appended {
        marks: Vec<Option<Mark>>,
        has_room: bool,
    },
    Bytes {
        bytes: Bytes,
        whole_length: u64,
    },
    Copies(Vec<(ShardId, Option<Mark>)>),
    Inspected(Inspection),
}

pub(crate) fn unexpected_reply() -> Error {
    Error::internal("a node gave the wrong kind of reply")
}
