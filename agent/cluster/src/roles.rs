//! Which shards a node has open, and in what role, set against what the map asks of it.
//!
//! A shard is served only while the two agree, so a node stops at the instant that it learns of a later map, however
//! long it then takes to close the shard.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gridiron_shared::{Epoch, Mark, NodeId, ShardId, Timestamp};

use crate::ClusterMap;
use crate::replication::{Door, Reign};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A backup, or no copy at all.
    Cold,
    /// A copy of the replicated shard that is not its primary.
    Reader,
    Primary(Epoch),
}

#[derive(Debug)]
pub struct Open {
    /// A shard is opened without its old versions, so it serves no snapshot from before this.
    pub floor: Timestamp,
    /// The last epoch under which it is known to have been served, if any.
    pub served_until: Option<Epoch>,
    reign: Option<Reign>,
}

impl Open {
    fn role(&self) -> Role {
        self.reign.as_ref().map_or(Role::Reader, |reign| Role::Primary(reign.epoch))
    }
}

#[derive(Debug)]
pub struct Roles {
    node: NodeId,
    map: Arc<ClusterMap>,
    open: BTreeMap<ShardId, Open>,
    /// Shards that are to stay cold whatever the map says, since this node's copies are unfit.
    pub suspended: BTreeSet<ShardId>,
    /// Whether a primary has found this run's copy of the replicated shard to be whole. Until then it is not read,
    /// since the data directory may be an old one that was put back.
    pub is_vouched_for: bool,
}

impl Roles {
    pub fn new(node: NodeId) -> Roles {
        Roles { node, map: Arc::default(), open: BTreeMap::new(), suspended: BTreeSet::new(), is_vouched_for: false }
    }

    pub fn map(&self) -> &Arc<ClusterMap> {
        &self.map
    }

    pub fn observe(&mut self, map: Arc<ClusterMap>) {
        let served: Vec<_> = self.open.keys().copied().filter(|&shard| self.floor(shard).is_some()).collect();
        let before = std::mem::replace(&mut self.map, map).epoch;
        for (shard, open) in &mut self.open {
            open.served_until = if served.contains(shard) { Some(before) } else { open.served_until };
            if let (Some(reign), Some(placement)) = (&mut open.reign, self.map.placement(*shard))
                && reign.epoch == placement.reign
            {
                reign.observe(placement);
            }
        }
    }

    /// What the map asks of this node.
    pub fn assigned(&self, shard: ShardId) -> Role {
        match self.map.placement(shard) {
            Some(placement) if placement.primary == self.node => Role::Primary(placement.reign),
            Some(placement) if shard == ShardId::REPLICATED && placement.copies.contains(&self.node) => Role::Reader,
            _ => Role::Cold,
        }
    }

    fn wanted(&self, shard: ShardId) -> Role {
        if self.suspended.contains(&shard) { Role::Cold } else { self.assigned(shard) }
    }

    pub fn role(&self, shard: ShardId) -> Role {
        self.open.get(&shard).map_or(Role::Cold, Open::role)
    }

    /// The shards whose roles must change, in order, each with the role that it has and the one that it should.
    pub fn changes(&self) -> Vec<(ShardId, Role, Role)> {
        let roles = self.map.placements().map(|(shard, _)| (shard, self.role(shard), self.wanted(shard)));
        roles.filter(|(_, role, wanted)| role != wanted).collect()
    }

    /// Opens a shard as a reader, unless it is open.
    pub fn open(&mut self, shard: ShardId, floor: Timestamp) {
        self.open.entry(shard).or_insert(Open { floor, served_until: None, reign: None });
    }

    /// Begins a reign over an open shard whose last entry is `start`. The map may have ended it already.
    pub fn lead(&mut self, shard: ShardId, placement: &crate::ShardPlacement, start: Mark) {
        let latest = self.map.placement(shard).filter(|latest| latest.reign == placement.reign).unwrap_or(placement);
        self.open.entry(shard).and_modify(|open| open.reign = Some(Reign::begin(latest, start)));
    }

    pub fn close(&mut self, shard: ShardId) -> Option<Open> {
        self.open.remove(&shard)
    }

    /// The earliest snapshot that the shard can serve, if it can be read now.
    pub fn floor(&self, shard: ShardId) -> Option<Timestamp> {
        let open = self.open.get(&shard).filter(|open| open.role() == self.wanted(shard))?;
        open.reign.as_ref().map_or(self.is_vouched_for, Reign::is_established).then_some(open.floor)
    }

    /// This node's reign over the shard, unless it has ended.
    pub fn reign(&self, shard: ShardId) -> Option<&Reign> {
        self.open.get(&shard)?.reign.as_ref().filter(|reign| self.wanted(shard) == Role::Primary(reign.epoch))
    }

    pub fn reign_mut(&mut self, shard: ShardId, epoch: Epoch) -> Option<&mut Reign> {
        let is_current = self.wanted(shard) == Role::Primary(epoch);
        self.open.get_mut(&shard)?.reign.as_mut().filter(|reign| is_current && reign.epoch == epoch)
    }

    pub fn reigns(&self) -> impl Iterator<Item = (ShardId, &Reign)> {
        self.open.keys().filter_map(|&shard| Some((shard, self.reign(shard)?)))
    }

    /// The reign, if entries may be logged under it now.
    pub fn leading(&self, shard: ShardId) -> Option<&Reign> {
        self.reign(shard).filter(|reign| reign.is_established() && reign.door != Door::Yielded)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Member;

    #[test]
    fn a_copy_of_the_replicated_shard_is_read_only_once_its_primary_has_vouched_for_it() {
        let members = [1, 2].map(|number| (NodeId(number), Member::new(format!("n{number}"), None, false)));
        let mut roles = Roles::new(NodeId(2));
        roles.observe(Arc::new(ClusterMap::found(members.into(), 2, 1).unwrap()));
        roles.open(ShardId::REPLICATED, Timestamp::default());
        assert_eq!(roles.floor(ShardId::REPLICATED), None);
        roles.is_vouched_for = true;
        assert_eq!(roles.floor(ShardId::REPLICATED), Some(Timestamp::default()));
    }
}
