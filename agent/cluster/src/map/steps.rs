//! The way from where a shard is to where it belongs.

use gridiron_shared::{NodeId, ShardId};

use super::ClusterMap;

/// What a shard's primary should do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Bring this node into sync, and propose `AddCopy`.
    Copy(NodeId),
    /// Stop serving, and propose `MovePrimary`.
    HandOver(NodeId),
    /// Propose `DropCopy`.
    Drop(NodeId),
}

impl ClusterMap {
    /// None if the shard is where it belongs, or can get no nearer until a node returns.
    pub fn next_step(&self, shard: ShardId) -> Option<Step> {
        let placement = self.placement(shard).filter(|placement| self.is_up(placement.primary))?;
        let lacking = || placement.target.iter().copied().filter(|&node| !placement.is_held_by(node));
        let copy = || lacking().find(|&node| self.is_up(node));
        // Joins read replicated tables wherever the primaries are, so a node gets those first.
        let can_serve = |node: &NodeId| placement.copies.contains(node) && self.replicated.is_held_by(*node);
        let heir = || placement.target.first().copied().filter(|node| shard != ShardId::REPLICATED && can_serve(node));
        let surplus = || placement.copies.iter().copied().find(|node| !placement.target.contains(node));
        let needless = || surplus().filter(|_| lacking().next().is_none());
        copy().map(Step::Copy).or_else(|| heir().map(Step::HandOver)).or_else(|| needless().map(Step::Drop))
    }
}
