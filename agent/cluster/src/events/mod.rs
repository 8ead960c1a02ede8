//! The steps of failovers and moves, as `gridiron.events` lists them.

mod difference;
#[cfg(test)]
mod tests;

use gridiron_shared::{NodeId, ShardId};
use serde::{Deserialize, Serialize};

pub use self::difference::between;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    pub kind: EventKind,
    pub node: Option<NodeId>,
    pub shard: Option<ShardId>,
    /// What happened, in words that name the nodes, so that it still reads well once they have left.
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum EventKind {
    Joined,
    Started,
    /// Reported by the leader, which has stopped renewing the node's lease.
    Suspected,
    Down,
    Up,
    Stopping,
    Replaced,
    Draining,
    Undrained,
    Removed,
    Promoted,
    CopyDropped,
    CopyAdded,
    MovePlanned,
    HandedOver,
    Unavailable,
    Healthy,
    SettingsChanged,
    LossAccepted,
    QuorumRebuilt,
    /// Reported by a new primary that has opened the shard.
    Serving,
    /// Reported by a primary that has begun to bring a copy into sync.
    Copying,
    /// Reported by a primary that waits for a transaction to end before it hands a shard over.
    HeldUp,
    /// Reported by the node that found the damage.
    Damaged,
    /// Reported by the node whose copy is whole again.
    Repaired,
}

impl EventKind {
    /// As in `copy_dropped`.
    pub fn name(self) -> String {
        let mut name = String::new();
        for letter in format!("{self:?}").chars() {
            name.extend((letter.is_uppercase() && !name.is_empty()).then_some('_'));
            name.push(letter.to_ascii_lowercase());
        }
        name
    }
}
