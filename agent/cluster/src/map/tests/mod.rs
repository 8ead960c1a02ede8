//! Ways to make maps and change them, for all of this crate's tests.

mod failures;
mod operators;
mod random;

use std::collections::BTreeSet;

use gridiron_shared::{Error, NodeId, ShardId};

use crate::{ClusterMap, MapChange, Member, Step};

/// The founders, which are numbered from one: first the data nodes, then the spares.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub data_nodes: u64,
    pub spares: u64,
    /// The nodes take the zones in turn.
    pub zones: u64,
    pub shards: u16,
    pub backups: u8,
}

impl Layout {
    pub fn new(data_nodes: u64, shards: u16) -> Layout {
        Layout { data_nodes, spares: 0, zones: 0, shards, backups: 1 }
    }

    pub fn backups(self, backups: u8) -> Layout {
        Layout { backups, ..self }
    }

    pub fn spares(self, spares: u64) -> Layout {
        Layout { spares, ..self }
    }

    pub fn zones(self, zones: u64) -> Layout {
        Layout { zones, ..self }
    }

    pub fn member(self, number: u64, spare: bool) -> Member {
        Member::new(format!("n{number}"), number.checked_rem(self.zones).map(|zone| format!("z{zone}")), spare)
    }

    pub fn found(self) -> ClusterMap {
        let founder = |number| (NodeId(number), self.member(number, number > self.data_nodes));
        ClusterMap::found((1..=self.data_nodes + self.spares).map(founder).collect(), self.shards, self.backups)
            .unwrap()
    }
}

pub fn founded(data_nodes: u64, shards: u16) -> ClusterMap {
    Layout::new(data_nodes, shards).found()
}

pub fn nodes(numbers: &[u64]) -> BTreeSet<NodeId> {
    numbers.iter().copied().map(NodeId).collect()
}

pub fn down(map: &ClusterMap, numbers: &[u64]) -> MapChange {
    MapChange::Down { runs: nodes(numbers).into_iter().map(|node| (node, map.members[&node].started)).collect() }
}

pub fn kill(map: &mut ClusterMap, numbers: &[u64]) {
    map.apply(&down(map, numbers)).unwrap();
}

/// The node goes down, and the grace period passes.
pub fn give_up_on(map: &mut ClusterMap, number: u64) {
    kill(map, &[number]);
    map.apply(&MapChange::Replace { node: NodeId(number) }).unwrap();
}

pub fn restart(map: &mut ClusterMap, number: u64) {
    map.start(NodeId(number), map.members[&NodeId(number)].zone.clone()).unwrap();
}

pub fn join(map: &mut ClusterMap, number: u64, spare: bool) {
    map.admit(NodeId(number), Member::new(format!("n{number}"), None, spare), None).unwrap();
}

/// The error for a change, which must have left the map as it was.
pub fn refusal(map: &ClusterMap, change: MapChange) -> Error {
    let mut after = map.clone();
    let error = after.apply(&change).unwrap_err();
    assert_eq!(after, *map);
    error
}

/// What the shard's primary proposes once it has carried out its next step.
pub fn next_change(map: &ClusterMap, shard: ShardId) -> Option<MapChange> {
    let epoch = map.placement(shard)?.epoch;
    Some(match map.next_step(shard)? {
        Step::Copy(node) => MapChange::AddCopy { shard, epoch, node },
        Step::HandOver(node) => MapChange::MovePrimary { shard, epoch, node },
        Step::Drop(node) => MapChange::DropCopy { shard, epoch, node },
    })
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Work {
    pub copies: usize,
    pub handovers: usize,
}

/// Takes every step there is, and counts those of the partitioned shards.
pub fn settle(map: &mut ClusterMap) -> Work {
    let mut work = Work::default();
    for shard in std::iter::once(ShardId::REPLICATED).chain(map.shard_ids()) {
        for steps in 0.. {
            let Some(change) = next_change(map, shard) else { break };
            assert!(steps <= 2 * map.members.len(), "shard {shard} goes round in circles");
            work.copies += usize::from(shard != ShardId::REPLICATED && matches!(change, MapChange::AddCopy { .. }));
            work.handovers += usize::from(matches!(change, MapChange::MovePrimary { .. }));
            map.apply(&change).unwrap();
        }
    }
    work
}

/// The primaries on each member.
pub fn primaries(map: &ClusterMap) -> Vec<usize> {
    map.members.keys().map(|node| map.shards.iter().filter(|shard| shard.primary == *node).count()).collect()
}

pub fn targets(map: &ClusterMap) -> Vec<Vec<NodeId>> {
    map.shards.iter().map(|shard| shard.target.clone()).collect()
}
