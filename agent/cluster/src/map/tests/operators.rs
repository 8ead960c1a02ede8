//! Draining, removing, and changing the number of backups.

use gridiron_shared::SqlState;

use super::*;
use crate::map::name_shards;

#[test]
fn a_drained_node_holds_nothing_and_can_be_removed() {
    for backups in [0, 1, 2] {
        let (mut map, node) = (Layout::new(4, 24).backups(backups).found(), NodeId(1));
        assert_eq!(refusal(&map, MapChange::Remove { node }).hint.as_deref(), Some("Drain it first."));
        map.apply(&MapChange::Drain { node }).unwrap();
        settle(&mut map);
        assert_eq!((map.shards_held_by(node), primaries(&map)), (Vec::new(), vec![0, 8, 8, 8]));
        assert_eq!(MapChange::Remove { node }.deposes(&map), nodes(&[1]));
        map.apply(&MapChange::Remove { node }).unwrap();
        assert_eq!(BTreeSet::from_iter(map.replicated.holders()), nodes(&[2, 3, 4]));
        assert_eq!(settle(&mut map), Work::default());
    }
}

#[test]
fn a_drain_that_is_taken_back_at_once_moves_nothing() {
    let (mut map, node) = (founded(4, 24), NodeId(3));
    map.apply(&MapChange::Drain { node }).unwrap();
    map.apply(&MapChange::Undrain { node }).unwrap();
    assert_eq!(settle(&mut map), Work::default());
}

#[test]
fn a_spare_takes_over_from_a_node_that_is_drained_or_removed() {
    let node = NodeId(2);
    let (mut drained, mut removed) = (Layout::new(3, 24).spares(1).found(), Layout::new(3, 24).spares(1).found());
    drained.apply(&MapChange::Drain { node }).unwrap();
    assert_eq!((settle(&mut drained), primaries(&drained)), (Work { copies: 16, handovers: 8 }, vec![8, 0, 8, 8]));
    drained.apply(&MapChange::Undrain { node }).unwrap();
    assert!(drained.members[&node].spare && settle(&mut drained) == Work::default());
    kill(&mut removed, &[2]);
    removed.apply(&MapChange::Remove { node }).unwrap();
    assert_eq!((settle(&mut removed).copies, primaries(&removed)), (16, vec![8, 8, 8]));
}

#[test]
fn with_one_node_down_a_last_copy_is_neither_drained_nor_removed() {
    for backups in [0, 1] {
        let (mut map, node) = (Layout::new(4, 24).backups(backups).found(), NodeId(2));
        kill(&mut map, &[3]);
        let last_copies: Vec<_> = map
            .shard_ids()
            .zip(&map.shards)
            .filter(|(_, shard)| shard.is_held_only_by(node))
            .map(|(id, _)| id)
            .collect();
        for (action, change) in [("drain", MapChange::Drain { node }), ("remove", MapChange::Remove { node })] {
            let expected = format!("cannot {action} node n2: it holds the last copy of {}", name_shards(&last_copies));
            assert_eq!(refusal(&map, change).message, expected);
        }
    }
}

#[test]
fn a_drain_is_allowed_again_once_the_dead_nodes_copies_are_replaced() {
    let mut map = founded(4, 24);
    give_up_on(&mut map, 3);
    refusal(&map, MapChange::Drain { node: NodeId(2) });
    settle(&mut map);
    map.apply(&MapChange::Drain { node: NodeId(2) }).unwrap();
    settle(&mut map);
    assert_eq!(primaries(&map), [12, 0, 0, 12]);
}

#[test]
fn a_dead_node_with_a_last_copy_is_not_removed() {
    let mut map = Layout::new(3, 3).backups(0).found();
    give_up_on(&mut map, 2);
    assert!(refusal(&map, MapChange::Remove { node: NodeId(2) }).hint.as_ref().unwrap().contains("--accept-loss"));
}

#[test]
fn the_last_data_node_strangers_and_too_many_backups_are_refused() {
    let mut map = founded(2, 4);
    map.apply(&MapChange::Drain { node: NodeId(1) }).unwrap();
    assert!(refusal(&map, MapChange::Drain { node: NodeId(2) }).message.contains("the last data node"));
    assert!(refusal(&map, MapChange::Remove { node: NodeId(2) }).message.contains("the last data node"));
    let node = NodeId(9);
    for change in [MapChange::Drain { node }, MapChange::Undrain { node }, MapChange::Remove { node }] {
        assert_eq!(refusal(&map, change).state, SqlState::UNDEFINED_OBJECT);
    }
    assert_eq!(refusal(&map, MapChange::SetBackups { backups: 8 }).state, SqlState::INVALID_PARAMETER_VALUE);
}

#[test]
fn spares_hold_backups_only_while_the_data_nodes_are_too_few() {
    let mut map = Layout::new(2, 8).spares(2).backups(2).found();
    let held = |map: &ClusterMap| Vec::from_iter(map.members.keys().map(|&node| map.shards_held_by(node).len()));
    assert_eq!((held(&map), primaries(&map)), (vec![8, 8, 4, 4], vec![4, 4, 0, 0]));
    join(&mut map, 5, false);
    settle(&mut map);
    assert_eq!(held(&map), [8, 8, 0, 0, 8]);
}
