//! The members and the shard map: the state that Raft holds.

use std::collections::{BTreeMap, BTreeSet};

use gridiron_shared::{Epoch, NodeId, ShardId};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClusterMap {
    /// Zero until the cluster is founded.
    pub epoch: Epoch,
    pub members: BTreeMap<NodeId, Member>,
    /// The partitioned shards, by number.
    pub shards: Vec<ShardPlacement>,
    /// The replicated shard. Its primary orders the writers, and `copies` holds every other node that has it.
    pub replicated: ShardPlacement,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    pub zone: Option<String>,
    pub spare: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShardPlacement {
    /// The map's epoch when this placement last changed, or its primary last started.
    pub epoch: Epoch,
    pub primary: NodeId,
    /// The in-sync copies besides the primary.
    pub copies: BTreeSet<NodeId>,
}

/// A change to the map. One that names a shard's `epoch` is refused if the shard has since changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MapChange {
    /// `node` now holds all that the primary does.
    AddCopy { shard: ShardId, epoch: Epoch, node: NodeId },
    /// `node` now holds all that the primary does, and takes its place.
    MovePrimary { shard: ShardId, epoch: Epoch, node: NodeId },
    /// Raises the shard's epoch, so that no change proposed before this one can follow it.
    Fence { shard: ShardId, epoch: Epoch },
}

impl ClusterMap {
    pub fn placement(&self, shard: ShardId) -> Option<&ShardPlacement> {
        if shard == ShardId::REPLICATED { Some(&self.replicated) } else { self.shards.get(usize::from(shard.0)) }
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
}
