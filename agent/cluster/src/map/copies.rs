//! Changes to the in-sync copies of shards. No shard is ever left without one.

use gridiron_shared::{Epoch, NodeId, Result, ShardId, bail};

use super::{ClusterMap, ShardPlacement, name_shards};

impl ClusterMap {
    pub(super) fn add_copy(&mut self, shard: ShardId, epoch: Epoch, node: NodeId) -> Result<()> {
        let placement = self.served_placement(shard, epoch)?;
        if !self.is_up(node) || !placement.target.contains(&node) || placement.primary == node {
            bail!(SERIALIZATION_FAILURE, "node {} cannot take a copy of {}", self.name_of(node), name_shards(&[shard]));
        }
        self.placement_mut(shard).copies.insert(node);
        self.fence(shard, epoch)
    }

    pub(super) fn drop_copy(&mut self, shard: ShardId, epoch: Epoch, node: NodeId) -> Result<()> {
        self.check_copy(shard, epoch, node)?;
        self.placement_mut(shard).copies.remove(&node);
        Ok(())
    }

    pub(super) fn move_primary(&mut self, shard: ShardId, epoch: Epoch, node: NodeId) -> Result<()> {
        self.check_copy(shard, epoch, node)?;
        self.placement_mut(shard).promote(node);
        Ok(())
    }

    pub(super) fn fence(&mut self, shard: ShardId, epoch: Epoch) -> Result<()> {
        self.placement_at(shard, epoch)?;
        self.placement_mut(shard).epoch = self.epoch;
        Ok(())
    }

    pub(super) fn resign(&mut self, node: NodeId, shards: &[(ShardId, Epoch)]) -> Result<()> {
        let mut last_copies = Vec::new();
        for &(shard, epoch) in shards {
            last_copies.extend(self.placement_at(shard, epoch)?.is_held_only_by(node).then_some(shard));
        }
        if !last_copies.is_empty() {
            let (name, shards) = (self.name_of(node), name_shards(&last_copies));
            bail!(OBJECT_NOT_IN_PREREQUISITE_STATE, "node {name} has the only in-sync copy of {shards}");
        }
        for &(shard, _) in shards {
            self.withdraw(node, shard);
            // An AddCopy on its way here may be about the very copy that is damaged.
            self.placement_mut(shard).epoch = self.epoch;
        }
        Ok(())
    }

    pub(super) fn accept_loss(&mut self, primaries: &[(ShardId, NodeId)]) -> Result<()> {
        for &(shard, node) in primaries {
            if let Some(holder) = self.existing_placement(shard)?.holders().find(|&holder| self.is_up(holder)) {
                let (shard, holder) = (name_shards(&[shard]), self.name_of(holder));
                bail!(OBJECT_NOT_IN_PREREQUISITE_STATE, "{shard} is not lost: node {holder} has an in-sync copy");
            }
            if !self.is_up(node) {
                bail!(OBJECT_NOT_IN_PREREQUISITE_STATE, "node {} is not up", self.name_of(node));
            }
            let placement = self.placement_mut(shard);
            placement.primary = node;
            placement.copies.clear();
        }
        Ok(())
    }

    /// While the primary is up so is every in-sync copy, since failover has dropped the others.
    fn check_copy(&self, shard: ShardId, epoch: Epoch, node: NodeId) -> Result<()> {
        if !self.served_placement(shard, epoch)?.copies.contains(&node) {
            bail!(SERIALIZATION_FAILURE, "node {} is not a backup of {}", self.name_of(node), name_shards(&[shard]));
        }
        Ok(())
    }

    /// A primary may have proposed a change just before it went down. With no holder up, the epoch has not moved.
    fn served_placement(&self, shard: ShardId, epoch: Epoch) -> Result<&ShardPlacement> {
        let placement = self.placement_at(shard, epoch)?;
        if !self.is_up(placement.primary) {
            bail!(SERIALIZATION_FAILURE, "the primary of {} is not up", name_shards(&[shard]));
        }
        Ok(placement)
    }

    fn placement_at(&self, shard: ShardId, epoch: Epoch) -> Result<&ShardPlacement> {
        let placement = self.existing_placement(shard)?;
        if placement.epoch != epoch {
            bail!(SERIALIZATION_FAILURE, "{} is at epoch {}, not {epoch}", name_shards(&[shard]), placement.epoch);
        }
        Ok(placement)
    }

    fn existing_placement(&self, shard: ShardId) -> Result<&ShardPlacement> {
        match self.placement(shard) {
            Some(placement) => Ok(placement),
            None => bail!(UNDEFINED_OBJECT, "there is no shard {shard}"),
        }
    }
}
