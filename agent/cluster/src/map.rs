//! The members and the shard map: the state that Raft holds.

use std::collections::{BTreeMap, BTreeSet};

use gridiron_shared::{Epoch, NodeId, Result, ShardId, bail};
use serde::{Deserialize, Serialize};

use crate::placement;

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
    /// The epoch of its latest run, or zero before its first. Every run with an earlier epoch has ended.
    pub started: Epoch,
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
    /// `node` now holds all that the primary does, and takes its place. The old primary stays a copy of the
    /// replicated shard, and keeps nothing of any other.
    MovePrimary { shard: ShardId, epoch: Epoch, node: NodeId },
    /// Raises the shard's epoch, so that no change proposed before this one can follow it.
    Fence { shard: ShardId, epoch: Epoch },
}

impl ClusterMap {
    /// The first map: the shards spread over the founders that are not spares, and the replicated shard on them all.
    pub fn found(members: BTreeMap<NodeId, Member>, shard_count: u16) -> Result<ClusterMap> {
        let epoch = Epoch(1);
        let mut map = ClusterMap { epoch, members, ..ClusterMap::default() };
        let owners = placement::data_nodes(&map);
        let Some(&first) = owners.first() else {
            bail!(CONFIG_FILE_ERROR, "every founder is a spare, so none can hold the data");
        };
        let shard = |&primary| ShardPlacement { epoch, primary, copies: BTreeSet::new() };
        map.shards = owners.iter().cycle().take(shard_count.into()).map(shard).collect();
        let copies = map.members.keys().copied().filter(|&node| node != first).collect();
        map.replicated = ShardPlacement { epoch, primary: first, copies };
        Ok(map)
    }

    /// Adds a member that holds nothing.
    pub fn admit(&mut self, node: NodeId, member: Member) {
        self.members.insert(node, member);
        self.raise_epoch();
    }

    /// Frees a member's name for the node that takes its place. A member with no primary is forgotten. One with a
    /// primary may have the only copy of it, so it stays under another name, as a spare, in case its disk comes back.
    pub fn supersede(&mut self, node: NodeId) {
        let epoch = self.raise_epoch();
        if self.placements().any(|(_, placement)| placement.primary == node) {
            self.members.entry(node).and_modify(|member| {
                member.name = format!("{}~{:04x}", member.name, node.0 as u16);
                member.spare = true;
            });
            return;
        }
        self.members.remove(&node);
        for placement in self.placements_mut() {
            if placement.copies.remove(&node) {
                placement.epoch = epoch;
            }
        }
    }

    /// Begins a new run of `node` in `zone`, and returns the epoch that names it.
    pub fn start(&mut self, node: NodeId, zone: Option<String>) -> Result<Epoch> {
        self.check_member(node)?;
        let epoch = self.raise_epoch();
        self.members.entry(node).and_modify(|member| (member.started, member.zone) = (epoch, zone));
        self.placements_mut()
            .filter(|placement| placement.primary == node)
            .for_each(|placement| placement.epoch = epoch);
        Ok(epoch)
    }

    /// Makes the change under a new epoch, or nothing at all. A shard that has since changed gives 40001.
    pub fn apply(&mut self, change: &MapChange) -> Result<()> {
        let (MapChange::AddCopy { shard, epoch, .. }
        | MapChange::MovePrimary { shard, epoch, .. }
        | MapChange::Fence { shard, epoch }) = *change;
        let Some(mut placement) = self.placement(shard).cloned() else {
            bail!(UNDEFINED_OBJECT, "there is no shard {shard}");
        };
        if placement.epoch != epoch {
            bail!(SERIALIZATION_FAILURE, "shard {shard} is at epoch {}, not {epoch}", placement.epoch);
        }
        match *change {
            MapChange::AddCopy { node, .. } => {
                self.check_member(node)?;
                placement.copies.insert(node);
            }
            MapChange::MovePrimary { node, .. } => {
                self.check_member(node)?;
                let former = std::mem::replace(&mut placement.primary, node);
                placement.copies.extend((shard == ShardId::REPLICATED).then_some(former));
            }
            MapChange::Fence { .. } => {}
        }
        placement.copies.remove(&placement.primary);
        placement.epoch = self.raise_epoch();
        *self.shards.get_mut(usize::from(shard.0)).unwrap_or(&mut self.replicated) = placement;
        Ok(())
    }

    fn check_member(&self, node: NodeId) -> Result<()> {
        if !self.members.contains_key(&node) {
            bail!(UNDEFINED_OBJECT, "node {node} is not a member of the cluster");
        }
        Ok(())
    }

    fn raise_epoch(&mut self) -> Epoch {
        self.epoch.0 += 1;
        self.epoch
    }

    fn placements_mut(&mut self) -> impl Iterator<Item = &mut ShardPlacement> {
        self.shards.iter_mut().chain([&mut self.replicated])
    }

    pub fn is_founded(&self) -> bool {
        self.epoch > Epoch(0)
    }

    pub fn named(&self, name: &str) -> Option<NodeId> {
        self.members.iter().find(|(_, member)| member.name == name).map(|(node, _)| *node)
    }

    /// A member's name, or the id of a node that is not one.
    pub fn name_of(&self, node: NodeId) -> String {
        self.members.get(&node).map_or_else(|| node.to_string(), |member| member.name.clone())
    }

    /// The partitioned shards, then the replicated one.
    pub fn placements(&self) -> impl Iterator<Item = (ShardId, &ShardPlacement)> {
        let replicated = self.is_founded().then_some((ShardId::REPLICATED, &self.replicated));
        self.shard_ids().zip(&self.shards).chain(replicated)
    }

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

#[cfg(test)]
pub(crate) mod tests {
    use gridiron_shared::SqlState;

    use super::*;

    pub fn member(number: u64) -> Member {
        Member { name: format!("n{number}"), zone: None, spare: false, started: Epoch(0) }
    }

    pub fn founded(nodes: u64, shards: u16) -> ClusterMap {
        ClusterMap::found((1..=nodes).map(|number| (NodeId(number), member(number))).collect(), shards).unwrap()
    }

    #[test]
    fn a_start_fences_the_shards_of_that_node_alone() {
        let mut map = founded(2, 3);
        assert_eq!(map.start(NodeId(2), None), Ok(Epoch(2)));
        assert_eq!(Vec::from_iter(map.placements().map(|(_, shard)| shard.epoch.0)), [1, 2, 1, 1]);
        assert_eq!(map.members[&NodeId(2)].started, Epoch(2));
    }

    #[test]
    fn a_refused_change_changes_nothing() {
        let (mut map, epoch) = (founded(2, 3), Epoch(1));
        let refused = [
            (MapChange::Fence { shard: ShardId(0), epoch: Epoch(0) }, SqlState::SERIALIZATION_FAILURE),
            (MapChange::Fence { shard: ShardId(3), epoch }, SqlState::UNDEFINED_OBJECT),
            (MapChange::AddCopy { shard: ShardId(0), epoch, node: NodeId(9) }, SqlState::UNDEFINED_OBJECT),
            (MapChange::MovePrimary { shard: ShardId(0), epoch, node: NodeId(9) }, SqlState::UNDEFINED_OBJECT),
        ];
        for (change, state) in refused {
            assert_eq!(map.apply(&change).unwrap_err().state, state);
            assert_eq!(map, founded(2, 3));
        }
    }

    #[test]
    fn a_former_primary_keeps_only_the_replicated_shard() {
        let mut map = founded(2, 1);
        for (shard, holders) in [(ShardId(0), vec![NodeId(2)]), (ShardId::REPLICATED, vec![NodeId(2), NodeId(1)])] {
            map.apply(&MapChange::MovePrimary { shard, epoch: Epoch(1), node: NodeId(2) }).unwrap();
            let placement = map.placement(shard).unwrap();
            assert_eq!((placement.holders().collect(), placement.epoch), (holders, map.epoch));
        }
    }

    #[test]
    fn a_superseded_member_is_kept_only_if_it_has_a_primary() {
        let mut map = founded(3, 2);
        [2, 3].into_iter().for_each(|node| map.supersede(NodeId(node)));
        assert_eq!(Vec::from_iter(map.members.values().map(|member| &member.name)), ["n1", "n2~0002"]);
        assert_eq!((map.shards[1].primary, map.replicated.copies), (NodeId(2), [NodeId(2)].into()));
    }
}
