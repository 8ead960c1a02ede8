//! The members and the shard map: the state that Raft holds.
//!
//! The map says both where each shard is (its primary and in-sync copies) and where it belongs (its target). Every
//! change ends with a failover, which follows from the map alone. Primaries close the gap to the target, one
//! [`Step`] at a time.

mod change;
mod copies;
mod failover;
mod members;
mod steps;
#[cfg(test)]
pub(crate) mod tests;

use std::collections::{BTreeMap, BTreeSet};

use gridiron_shared::{Epoch, NodeId, ShardId};
use serde::{Deserialize, Serialize};

pub use self::change::MapChange;
pub use self::steps::Step;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClusterMap {
    /// Zero until the cluster is founded. Every change raises it.
    pub epoch: Epoch,
    /// How many copies each partitioned shard should have besides its primary.
    pub backups: u8,
    /// Whether leases may be long ones, which a new leader must then wait out.
    pub has_long_leases: bool,
    pub members: BTreeMap<NodeId, Member>,
    /// The partitioned shards, by number.
    pub shards: Vec<ShardPlacement>,
    /// The replicated shard. Its primary orders the writers, and `copies` holds every other node that has it.
    pub replicated: ShardPlacement,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    pub zone: Option<String>,
    /// Its role now. A spare trades roles with the data node that it takes over from.
    pub spare: bool,
    /// The epoch of its latest run, or zero before its first. Every run with an earlier epoch has ended.
    pub started: Epoch,
    pub liveness: Liveness,
    /// An operator wants it to hold no partitioned shard.
    pub draining: bool,
    /// It has been away for the grace period, and no partitioned shard belongs on it until it returns.
    pub replaced: bool,
    /// Another node has taken its name. It is remembered only for a last copy, in case its disk comes back.
    pub superseded: bool,
}

/// A node that is not up has no lease.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Liveness {
    #[default]
    Up,
    /// It has stopped serving of its own accord, and its running queries may finish.
    Stopping,
    Down,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShardPlacement {
    /// The map's epoch when anything below last changed, or a holder or target last started.
    pub epoch: Epoch,
    /// The map's epoch when the primary last changed, or last started.
    pub reign: Epoch,
    pub primary: NodeId,
    /// The in-sync copies besides the primary.
    pub copies: BTreeSet<NodeId>,
    /// Where the shard belongs, the wanted primary first. For the replicated shard it is every member, in no order.
    pub target: Vec<NodeId>,
}

impl Member {
    /// A member that has yet to start.
    pub fn new(name: impl Into<String>, zone: Option<String>, spare: bool) -> Member {
        Member { name: name.into(), zone, spare, ..Member::default() }
    }

    pub fn is_up(&self) -> bool {
        self.liveness == Liveness::Up
    }

    /// Whether partitioned shards may belong on it. They may on a node that is down, so a restart moves nothing.
    pub fn takes_shards(&self) -> bool {
        !self.draining && !self.replaced
    }
}

impl ClusterMap {
    pub fn is_founded(&self) -> bool {
        self.epoch > Epoch(0)
    }

    pub fn is_up(&self, node: NodeId) -> bool {
        self.members.get(&node).is_some_and(Member::is_up)
    }

    /// Whether `node` is the shard's primary or one of its in-sync copies.
    pub fn holds(&self, node: NodeId, shard: ShardId) -> bool {
        self.placement(shard).is_some_and(|placement| placement.is_held_by(node))
    }

    /// Whether an in-sync copy is up. If one is, so is the primary.
    pub fn is_available(&self, shard: ShardId) -> bool {
        self.placement(shard).is_some_and(|placement| placement.holders().any(|holder| self.is_up(holder)))
    }

    /// The partitioned shards that `node` holds. A drain is over when there are none.
    pub fn shards_held_by(&self, node: NodeId) -> Vec<ShardId> {
        self.shard_ids().filter(|&shard| self.holds(node, shard)).collect()
    }

    pub fn named(&self, name: &str) -> Option<NodeId> {
        self.members.iter().find(|(_, member)| member.name == name).map(|(node, _)| *node)
    }

    /// A member's name, or the id of a node that is not one.
    pub fn name_of(&self, node: NodeId) -> String {
        self.members.get(&node).map_or_else(|| node.to_string(), |member| member.name.clone())
    }

    /// The names of some nodes, with commas between them.
    pub fn names_of(&self, nodes: impl IntoIterator<Item = NodeId>) -> String {
        let mut names: Vec<_> = nodes.into_iter().map(|node| self.name_of(node)).collect();
        names.sort();
        names.join(", ")
    }

    /// The partitioned shards, then the replicated one.
    pub fn placements(&self) -> impl Iterator<Item = (ShardId, &ShardPlacement)> {
        let replicated = self.is_founded().then_some((ShardId::REPLICATED, &self.replicated));
        self.shard_ids().zip(&self.shards).chain(replicated)
    }

    fn placements_mut(&mut self) -> impl Iterator<Item = &mut ShardPlacement> {
        self.shards.iter_mut().chain([&mut self.replicated])
    }

    pub fn placement(&self, shard: ShardId) -> Option<&ShardPlacement> {
        if shard == ShardId::REPLICATED { Some(&self.replicated) } else { self.shards.get(usize::from(shard.0)) }
    }

    /// For a shard that is known to exist.
    fn placement_mut(&mut self, shard: ShardId) -> &mut ShardPlacement {
        self.shards.get_mut(usize::from(shard.0)).unwrap_or(&mut self.replicated)
    }

    /// The partitioned shards.
    pub fn shard_ids(&self) -> impl Iterator<Item = ShardId> + use<> {
        (0..self.shards.len() as u16).map(ShardId)
    }
}

impl ShardPlacement {
    /// The primary, then the other copies.
    pub fn holders(&self) -> impl Iterator<Item = NodeId> + '_ {
        std::iter::once(self.primary).chain(self.copies.iter().copied())
    }

    pub fn is_held_by(&self, node: NodeId) -> bool {
        self.primary == node || self.copies.contains(&node)
    }

    /// Whether `node` has the only in-sync copy.
    pub fn is_held_only_by(&self, node: NodeId) -> bool {
        self.primary == node && self.copies.is_empty()
    }

    /// Makes one of the copies the primary, and the primary a copy.
    fn promote(&mut self, copy: NodeId) {
        self.copies.insert(std::mem::replace(&mut self.primary, copy));
        self.copies.remove(&copy);
    }
}

/// Names shards in a message, as in "shards 1, 4 and the replicated shard".
pub fn name_shards(shards: &[ShardId]) -> String {
    let numbers: Vec<_> =
        shards.iter().filter(|&&shard| shard != ShardId::REPLICATED).map(ShardId::to_string).collect();
    let numbered = match numbers.as_slice() {
        [] => None,
        [only] => Some(format!("shard {only}")),
        _ => Some(format!("shards {}", numbers.join(", "))),
    };
    let replicated = shards.contains(&ShardId::REPLICATED).then(|| "the replicated shard".to_string());
    Vec::from_iter(numbered.into_iter().chain(replicated)).join(" and ")
}
