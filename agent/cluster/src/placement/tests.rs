use std::collections::{BTreeMap, BTreeSet};

use gridiron_shared::NodeId;

use crate::map::tests::{Layout, Work, founded, give_up_on, join, kill, primaries, settle, targets};
use crate::{ClusterMap, MapChange};

fn gap(counts: impl IntoIterator<Item = usize>) -> usize {
    let counts = BTreeSet::from_iter(counts);
    counts.last().zip(counts.first()).map_or(0, |(most, fewest)| most - fewest)
}

fn takers(map: &ClusterMap, spare: bool) -> Vec<NodeId> {
    map.members
        .iter()
        .filter(|(_, member)| member.takes_shards() && member.spare == spare)
        .map(|(node, _)| *node)
        .collect()
}

fn backups_on(map: &ClusterMap, node: NodeId) -> usize {
    map.shards.iter().filter(|shard| shard.target[1..].contains(&node)).count()
}

/// The rules that hold of any plan.
pub fn check_targets(map: &ClusterMap) {
    let (data_nodes, spares) = (takers(map, false), takers(map, true));
    if data_nodes.is_empty() {
        return;
    }
    let width = (usize::from(map.backups) + 1).min(data_nodes.len() + spares.len());
    let share_zone = |one: &NodeId, other: &NodeId| {
        one == other || map.members[one].zone.is_some() && map.members[one].zone == map.members[other].zone
    };
    for target in targets(map) {
        let (on_data_nodes, on_spares): (Vec<_>, Vec<_>) = target.iter().partition(|node| data_nodes.contains(node));
        assert_eq!((BTreeSet::from_iter(&target).len(), target.len()), (width, width));
        assert!(data_nodes.contains(&target[0]) && on_spares.iter().all(|node| spares.contains(node)));
        assert_eq!(on_data_nodes.len(), width.min(data_nodes.len()));
        let beside = |node: &NodeId| target.iter().filter(|copy| share_zone(copy, node)).count();
        for (chosen, candidates) in [(on_data_nodes, &data_nodes), (on_spares, &spares)] {
            for unused in candidates.iter().filter(|node| !target.contains(node)) {
                assert!(chosen.iter().all(|node| beside(node) <= beside(unused) + 1), "{target:?} shuns a zone");
            }
        }
    }
    let primaries_on = |node: &NodeId| map.shards.iter().filter(|shard| shard.target[0] == *node).count();
    assert!(gap(data_nodes.iter().map(primaries_on)) <= 1);
    if map.members.values().all(|member| member.zone.is_none()) {
        assert!(gap(data_nodes.iter().map(|&node| backups_on(map, node))) <= 1);
        assert!(gap(spares.iter().map(|&node| backups_on(map, node))) <= 1);
    }
}

/// How unevenly the worst node's primaries are backed up on the other nodes.
fn pairing_gap(map: &ClusterMap) -> usize {
    let mut pairs = BTreeMap::new();
    for target in targets(map) {
        target[1..].iter().for_each(|&backup| *pairs.entry((target[0], backup)).or_insert(0) += 1);
    }
    let nodes = takers(map, false);
    let others = |node: NodeId| nodes.iter().filter(move |&&other| other != node).map(move |&other| (node, other));
    nodes.iter().map(|&node| gap(others(node).map(|pair| pairs.get(&pair).copied().unwrap_or(0)))).max().unwrap()
}

fn layouts() -> impl Iterator<Item = Layout> {
    let sizes = (1..=7).flat_map(|nodes| [1, 5, 12, 24, 31].map(|shards| Layout::new(nodes, shards)));
    sizes.flat_map(|layout| [0, 1, 2].map(|backups| layout.backups(backups)))
}

#[test]
fn founders_get_even_shares_and_back_each_other_up_evenly() {
    for layout in layouts() {
        let map = layout.found();
        check_targets(&map);
        assert!(pairing_gap(&map) <= 1, "{layout:?}");
        assert!(gap(map.members.keys().map(|&node| map.shards_held_by(node).len())) <= 1, "{layout:?}");
    }
}

#[test]
fn a_joiner_is_all_that_anything_moves_to() {
    for layout in layouts() {
        let mut map = layout.found();
        join(&mut map, 99, false);
        check_targets(&map);
        let (work, nodes, shards) = (settle(&mut map), map.members.len(), usize::from(layout.shards));
        let least = Work { copies: map.shards_held_by(NodeId(99)).len(), handovers: shards / nodes };
        assert_eq!(work, least, "{layout:?}");
        assert!(pairing_gap(&map) <= 2, "{layout:?}");
    }
}

#[test]
fn a_leaver_is_all_that_anything_moves_from() {
    for layout in layouts().filter(|layout| layout.data_nodes > u64::from(layout.backups) + 1) {
        for node in (1..=layout.data_nodes).map(NodeId) {
            let mut map = layout.found();
            let led = map.shards.iter().filter(|shard| shard.primary == node).count();
            let least = Work { copies: map.shards_held_by(node).len(), handovers: led };
            map.apply(&MapChange::Drain { node }).unwrap();
            check_targets(&map);
            let work = settle(&mut map);
            // With so few shards, the node that lacks a backup may be one that can take none of the leaver's.
            let for_balance = usize::from(layout.shards < 24);
            assert!(
                work.handovers == least.handovers && work.copies <= least.copies + for_balance,
                "{layout:?} {work:?}"
            );
            assert!(pairing_gap(&map) <= 2, "{layout:?} without {node}");
        }
    }
}

#[test]
fn more_backups_are_only_added_and_fewer_only_dropped() {
    for layout in layouts().filter(|layout| layout.data_nodes > u64::from(layout.backups) + 1) {
        let mut map = layout.found();
        for (backups, copies) in [(layout.backups + 1, layout.shards.into()), (layout.backups, 0)] {
            map.apply(&MapChange::SetBackups { backups }).unwrap();
            check_targets(&map);
            assert_eq!(settle(&mut map), Work { copies, handovers: 0 }, "{layout:?} to {backups}");
            assert!(pairing_gap(&map) <= 2, "{layout:?} to {backups}");
        }
    }
}

#[test]
fn a_cluster_that_grew_node_by_node_spreads_its_failovers() {
    let mut map = founded(1, 120);
    for number in 2..=10 {
        join(&mut map, number, false);
        settle(&mut map);
        assert!(pairing_gap(&map) <= 2, "{number} nodes");
    }
}

#[test]
fn a_whole_zone_may_die() {
    for (data_nodes, zones, backups) in [(6, 3, 1), (6, 2, 1), (5, 2, 1), (7, 3, 2), (4, 2, 2)] {
        let layout = Layout::new(data_nodes, 24).zones(zones).backups(backups);
        let mut map = layout.found();
        if data_nodes % zones == 0 {
            assert_eq!(gap(map.members.keys().map(|&node| backups_on(&map, node))), 0, "{layout:?}");
        }
        map.admit(NodeId(99), layout.member(99, false), None).unwrap();
        give_up_on(&mut map, 1);
        settle(&mut map);
        check_targets(&map);
        for zone in 0..zones {
            let mut after = map.clone();
            kill(
                &mut after,
                &Vec::from_iter(map.members.keys().map(|node| node.0).filter(|node| node % zones == zone)),
            );
            assert!(after.placements().all(|(shard, _)| after.is_available(shard)), "{layout:?}");
        }
    }
}

#[test]
fn a_hundred_nodes_and_the_most_shards_are_planned() {
    for layout in [Layout::new(100, 1024), Layout::new(100, 1024).zones(3).backups(7)] {
        let mut map = layout.found();
        check_targets(&map);
        map.admit(NodeId(101), layout.member(101, false), None).unwrap();
        kill(&mut map, &[7]);
        give_up_on(&mut map, 7);
        check_targets(&map);
        assert_eq!(primaries(&map)[6], 0);
    }
}
