//! Nodes that die, return, lose their disks or find them damaged.

use gridiron_shared::{Epoch, SqlState};

use super::*;
use crate::Liveness;

fn shard_on(map: &ClusterMap, primary: u64, backup: u64) -> ShardId {
    map.shard_ids().zip(&map.shards).find(|(_, shard)| shard.target == [NodeId(primary), NodeId(backup)]).unwrap().0
}

#[test]
fn a_dead_nodes_primaries_spread_over_the_survivors_and_a_restart_moves_nothing() {
    let mut map = founded(4, 24);
    let before = map.clone();
    kill(&mut map, &[2]);
    assert_eq!((primaries(&map), targets(&map)), (vec![8, 0, 8, 8], targets(&before)));
    assert!(map.placements().all(|(shard, _)| !map.holds(NodeId(2), shard) && map.next_step(shard).is_none()));
    restart(&mut map, 2);
    assert_eq!(settle(&mut map), Work { copies: 12, handovers: 6 });
    assert!(map.shards.iter().zip(&before.shards).all(|(now, then)| now.holders().eq(then.holders())));
}

#[test]
fn a_start_fences_what_the_node_holds_and_begins_a_reign_where_it_is_primary() {
    let mut map = founded(3, 6);
    restart(&mut map, 2);
    let stamps = |primary, backup| {
        let placement = map.placement(shard_on(&map, primary, backup)).unwrap();
        (placement.epoch.0, placement.reign.0)
    };
    assert_eq!([stamps(2, 1), stamps(1, 2), stamps(1, 3)], [(2, 2), (2, 1), (1, 1)]);
}

#[test]
fn news_of_an_earlier_run_does_nothing_and_a_stopping_node_stays_stopped() {
    let (mut map, node) = (founded(3, 6), NodeId(2));
    let stale = [down(&map, &[2]), MapChange::Stop { node, run: Epoch(0) }];
    restart(&mut map, 2);
    let (started, run) = (map.clone(), map.epoch);
    for change in stale.iter().chain([&MapChange::Replace { node }]) {
        map.apply(change).unwrap();
        assert!(map == started && change.deposes(&map).is_empty(), "{change:?}");
    }
    map.apply(&MapChange::Stop { node, run }).unwrap();
    map.apply(&MapChange::Up { node, run }).unwrap();
    assert_eq!((map.members[&node].liveness, primaries(&map)), (Liveness::Stopping, vec![3, 0, 3]));
}

#[test]
fn either_of_two_copies_that_died_together_brings_the_shard_back() {
    for first_back in [1, 2] {
        let mut map = founded(5, 20);
        let shard = shard_on(&map, 1, 2);
        kill(&mut map, &[1, 2]);
        assert!(!map.is_available(shard));
        restart(&mut map, first_back);
        assert_eq!(Vec::from_iter(map.placement(shard).unwrap().holders()), [NodeId(first_back)]);
    }
}

#[test]
fn a_copy_that_fell_behind_is_promoted_only_by_accepting_the_loss() {
    let mut map = founded(5, 20);
    let (shard, whole) = (shard_on(&map, 1, 2), shard_on(&map, 3, 4));
    kill(&mut map, &[2]);
    give_up_on(&mut map, 1);
    restart(&mut map, 2);
    settle(&mut map);
    assert!(map.shards[usize::from(shard.0)].is_held_only_by(NodeId(1)));
    for primaries in [vec![(shard, NodeId(2)), (whole, NodeId(2))], vec![(shard, NodeId(1))]] {
        assert_eq!(
            refusal(&map, MapChange::AcceptLoss { primaries }).state,
            SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE
        );
    }
    map.apply(&MapChange::AcceptLoss { primaries: vec![(shard, NodeId(2))] }).unwrap();
    let placement = map.placement(shard).unwrap();
    assert!(placement.is_held_only_by(NodeId(2)) && placement.reign == map.epoch);
}

#[test]
fn a_primarys_change_is_refused_once_the_shard_has_changed_or_the_primary_is_down() {
    let mut map = founded(3, 6);
    let (shard, epoch, node) = (shard_on(&map, 1, 2), Epoch(1), NodeId(3));
    let is_refused = |map: &ClusterMap, change| refusal(map, change).state == SqlState::SERIALIZATION_FAILURE;
    assert!(is_refused(&map, MapChange::AddCopy { shard, epoch, node }));
    assert!(is_refused(&map, MapChange::MovePrimary { shard, epoch, node }));
    assert!(is_refused(&map, MapChange::DropCopy { shard, epoch, node: NodeId(1) }));
    assert_eq!(refusal(&map, MapChange::Fence { shard: ShardId(6), epoch }).state, SqlState::UNDEFINED_OBJECT);
    map.apply(&MapChange::Fence { shard, epoch }).unwrap();
    assert!(is_refused(&map, MapChange::DropCopy { shard, epoch, node: NodeId(2) }));
    let epoch = map.epoch;
    kill(&mut map, &[1, 2]);
    assert!(is_refused(&map, MapChange::DropCopy { shard, epoch, node: NodeId(2) }));
}

#[test]
fn a_node_resigns_all_its_damaged_copies_or_none() {
    let (mut map, node) = (founded(3, 6), NodeId(1));
    let (led, backed, alone) = (shard_on(&map, 1, 2), shard_on(&map, 2, 1), shard_on(&map, 1, 3));
    kill(&mut map, &[3]);
    let resign = |map: &ClusterMap, shards: &[ShardId]| {
        let shards = shards.iter().map(|&shard| (shard, map.placement(shard).unwrap().epoch)).collect();
        MapChange::Resign { node, shards }
    };
    let error = refusal(&map, resign(&map, &[led, alone]));
    assert_eq!(error.message, format!("node n1 has the only in-sync copy of shard {alone}"));
    map.apply(&resign(&map, &[led, backed, ShardId::REPLICATED])).unwrap();
    for shard in [led, backed, ShardId::REPLICATED] {
        assert!(map.placement(shard).unwrap().is_held_only_by(NodeId(2)));
        assert_eq!(map.next_step(shard), Some(Step::Copy(node)));
    }
}

#[test]
fn a_spare_inherits_exactly_and_the_node_that_returns_is_the_spare() {
    for (data_nodes, shards, backups) in [(3, 24, 1), (3, 25, 1), (5, 23, 2), (7, 100, 3)] {
        let mut map = Layout::new(data_nodes, shards).backups(backups).spares(1).found();
        let (before, spare) = (targets(&map), NodeId(data_nodes + 1));
        give_up_on(&mut map, 2);
        settle(&mut map);
        restart(&mut map, 2);
        assert_eq!(settle(&mut map), Work::default());
        for (placement, before) in map.shards.iter().zip(before) {
            let inherited: Vec<_> =
                before.into_iter().map(|node| if node == NodeId(2) { spare } else { node }).collect();
            assert_eq!(
                (placement.primary, BTreeSet::from_iter(placement.holders())),
                (inherited[0], BTreeSet::from_iter(inherited))
            );
        }
        assert!(map.members[&NodeId(2)].spare && !map.members[&spare].spare);
    }
}

#[test]
fn the_spare_in_the_dead_nodes_zone_takes_over_unless_it_is_down() {
    for (dead_spares, successor) in [(&[][..], 5), (&[5], 4)] {
        let mut map = Layout::new(3, 6).zones(3).spares(3).found();
        kill(&mut map, dead_spares);
        give_up_on(&mut map, 2);
        assert!(!map.members[&NodeId(successor)].spare);
    }
}

#[test]
fn with_no_spare_the_survivors_stand_in_until_the_node_returns_or_a_spare_arrives() {
    let mut map = founded(4, 24);
    give_up_on(&mut map, 2);
    assert_eq!((settle(&mut map), primaries(&map)), (Work { copies: 12, handovers: 0 }, vec![8, 0, 8, 8]));
    let mut relieved = map.clone();
    restart(&mut map, 2);
    assert_eq!((settle(&mut map), primaries(&map)), (Work { copies: 12, handovers: 6 }, vec![6, 6, 6, 6]));
    join(&mut relieved, 5, true);
    restart(&mut relieved, 2);
    assert_eq!((settle(&mut relieved).copies, primaries(&relieved)), (12, vec![6, 0, 6, 6, 6]));
}

#[test]
fn a_wiped_node_inherits_what_belonged_on_its_namesake() {
    let (mut map, wiped) = (founded(3, 24), Member::new("n2", None, true));
    let before = targets(&map);
    assert!(map.clone().admit(NodeId(9), wiped.clone(), Some(NodeId(2))).is_err(), "the namesake may have a lease");
    kill(&mut map, &[2]);
    assert!(map.clone().admit(NodeId(9), wiped.clone(), None).is_err());
    map.admit(NodeId(9), wiped, Some(NodeId(2))).unwrap();
    let inherited = |node| if node == NodeId(2) { NodeId(9) } else { node };
    assert!(targets(&map).concat().into_iter().eq(before.concat().into_iter().map(inherited)));
    assert_eq!(BTreeSet::from_iter(map.members.keys().copied()), nodes(&[1, 3, 9]));
}

#[test]
fn a_lost_disk_is_remembered_for_as_long_as_it_has_a_last_copy() {
    let mut map = Layout::new(3, 3).backups(0).found();
    let lost = map.shards_held_by(NodeId(2))[0];
    kill(&mut map, &[2]);
    map.admit(NodeId(9), Member::new("n2", None, false), Some(NodeId(2))).unwrap();
    settle(&mut map);
    assert_eq!((map.name_of(NodeId(2)), map.is_available(lost)), ("n2~0002".into(), false));

    let mut found_again = map.clone();
    restart(&mut found_again, 2);
    assert_eq!((settle(&mut found_again).handovers, primaries(&found_again)), (1, vec![1, 0, 1, 1]));
    map.apply(&MapChange::AcceptLoss { primaries: vec![(lost, NodeId(9))] }).unwrap();
    assert!(!map.members.contains_key(&NodeId(2)));
}
