//! Identifiers and logical time. Each is a type of its own, so that one cannot stand for another.

use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! id {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub $inner);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

id! {
    /// A member of the cluster. It is drawn at random for each data directory, so a wiped node is a new member.
    NodeId(u64)
}
id! {
    /// The unit of placement, movement and single-step commit.
    ShardId(u16)
}
id! {
    /// A table. No id is used twice, so a table that takes a dropped one's name never sees its rows.
    TableId(u64)
}
id! {
    /// A version of the cluster map. Every change to the map raises it.
    Epoch(u64)
}

impl ShardId {
    /// The extra shard of which every node holds a live copy.
    pub const REPLICATED: ShardId = ShardId(u16::MAX);
}

/// A moment of logical time. Commits and snapshots are ordered by these, never by a wall clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Timestamp {
    pub epoch: Epoch,
    pub counter: u64,
}

impl Timestamp {
    pub const MAX: Timestamp = Timestamp { epoch: Epoch(u64::MAX), counter: u64::MAX };
}

/// The place of an entry in a shard's history. Two copies whose last entries have the same mark hold the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Mark {
    /// The reign of the primary that made it.
    pub epoch: Epoch,
    pub index: u64,
}

/// A transaction, named by the run of the node that coordinates it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TransactionId {
    /// The epoch under which the coordinator started, which no other run of any node shares.
    pub started: Epoch,
    pub sequence: u64,
    pub coordinator: NodeId,
}

impl fmt::Display for TransactionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.started, self.sequence)
    }
}

/// A participant's promise that it can commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Vote {
    /// The commit will not be earlier than this.
    pub at: Timestamp,
    /// The shard that will hold the outcome.
    pub home: ShardId,
}
