//! Takes shards away from nodes that are not up. It is safe because such a node has no lease.

use gridiron_shared::{NodeId, ShardId};

use super::ClusterMap;

impl ClusterMap {
    /// Where no holder is up nothing changes, since any of them may be the first to return.
    pub(super) fn fail_over(&mut self) {
        // The replicated shard goes first, since the choice of the other primaries depends on who has it.
        for shard in std::iter::once(ShardId::REPLICATED).chain(self.shard_ids()) {
            let holders = self.placement(shard).into_iter().flat_map(|placement| placement.holders());
            let away: Vec<_> = holders.filter(|&holder| !self.is_up(holder)).collect();
            if self.is_available(shard) {
                away.into_iter().for_each(|node| self.withdraw(node, shard));
            }
        }
    }

    /// Takes `node` out of the shard's in-sync copies, unless it has the only one.
    pub(super) fn withdraw(&mut self, node: NodeId, shard: ShardId) {
        let heir = self.heir(node, shard);
        let placement = self.placement_mut(shard);
        heir.into_iter().for_each(|heir| placement.promote(heir));
        placement.copies.remove(&node);
    }

    /// The copy that is best placed to follow `node`, if that is the shard's primary.
    fn heir(&self, node: NodeId, shard: ShardId) -> Option<NodeId> {
        let placement = self.placement(shard).filter(|placement| placement.primary == node)?;
        placement.copies.iter().copied().min_by_key(|copy| {
            let member = &self.members[copy];
            let lacks_replicated = !self.replicated.is_held_by(*copy);
            let is_wanted = shard != ShardId::REPLICATED && placement.target.first() == Some(copy);
            let primaries = self.shards.iter().filter(|other| other.primary == *copy).count();
            (!member.is_up(), member.superseded, lacks_replicated, !is_wanted, member.draining, member.spare, primaries)
        })
    }
}
