use super::*;
use crate::MapChange;
use crate::map::tests::{Layout, founded, give_up_on, join, kill, nodes, restart, settle};

fn sight(answering: &[u64], voters: &[u64]) -> Sight {
    Sight { answering: nodes(answering), joining: Vec::new(), voters: vec![nodes(voters)], has_quorum: true }
}

/// Expects the state, the tolerance and what is pending, with bars between them.
fn check(map: &ClusterMap, sight: &Sight, expected: &str) -> Health {
    let health = Health::assess(map, sight);
    let (state, pending) = (health.state.name(), health.pending.as_deref().unwrap_or("settled"));
    assert_eq!(format!("{state} | {}: {} | {pending}", health.nodes_may_fail, health.limited_by), expected);
    health
}

#[test]
fn a_kill_shows_before_the_map_knows_and_is_settled_once_the_spare_has_taken_over() {
    let mut map = Layout::new(3, 3).spares(1).found();
    check(&map, &sight(&[1, 2, 3, 4], &[1, 2, 3]), "healthy | 1: each shard has 1 backup | settled");
    let survivors = sight(&[1, 3, 4], &[1, 3, 4]);
    let in_grace = "degraded | 0: some shards have no live backup | \
                    waiting for n2 to return, or to be replaced after the grace period";
    assert!(check(&map, &survivors, in_grace).is_available());
    kill(&mut map, &[2]);
    check(&map, &survivors, in_grace);
    give_up_on(&mut map, 2);
    check(&map, &survivors, "degraded | 0: some shards have no live backup | copying shards 0, 1");
    settle(&mut map);
    check(&map, &survivors, "healthy | 1: each shard has 1 backup | settled");
    restart(&mut map, 2);
    check(&map, &sight(&[1, 2, 3, 4], &[1, 3, 4]), "moving | 1: each shard has 1 backup | moving the replicated shard");
}

#[test]
fn the_quorum_limits_the_failures_as_the_copies_do() {
    let map = Layout::new(3, 6).backups(2).found();
    check(&map, &sight(&[1, 2, 3], &[1, 2, 3]), "healthy | 1: one more would leave no quorum | settled");
    let changing = Sight { voters: vec![nodes(&[1]), nodes(&[1, 2, 3])], ..sight(&[1, 2, 3], &[]) };
    for sight in [changing, sight(&[1, 2, 3], &[1])] {
        check(&map, &sight, "moving | 0: one more would leave no quorum | changing the voters");
    }
    let two =
        "healthy | 0: two nodes alone cannot fail over, since a quorum takes a third, which may be a spare | settled";
    check(&founded(2, 6), &sight(&[1, 2], &[1]), two);
    assert_eq!(Health::assess(&map, &sight(&[1, 2], &[1, 2, 3])).limited_by, "one more would leave no quorum");
}

#[test]
fn too_few_nodes_are_settled_with_the_copies_that_they_can_have() {
    let mut map = founded(1, 2);
    let alone = "healthy | 0: there are no backups on other nodes, since only one node is up | settled";
    let shortfall = check(&map, &sight(&[1], &[1]), alone).shortfall;
    assert_eq!(shortfall.unwrap(), "there are too few nodes for 1 backup, so each shard has none");
    join(&mut map, 2, true);
    let health = Health::assess(&map, &Sight { joining: vec!["n2".into()], ..sight(&[1], &[1]) });
    assert_eq!((health.pending.unwrap(), health.shortfall), ("waiting for n2 to be ready".into(), None));
}

#[test]
fn an_outage_names_its_cause() {
    let mut map = founded(5, 1);
    map.apply(&MapChange::SetBackups { backups: 0 }).unwrap();
    settle(&mut map);
    let survivors = sight(&[2, 3, 4, 5], &[2, 3, 4]);
    let lost = "unavailable | 0: waiting for n1 to serve shard 0 | waiting for n1 to serve shard 0";
    assert!(!check(&map, &survivors, lost).is_available());
    let cut_off = Sight { has_quorum: false, ..sight(&[1], &[2, 3, 4]) };
    let health = check(&map, &cut_off, "unavailable | 0: there is no quorum | there is no quorum");
    assert_eq!(health.shards, [ShardState::Unavailable]);
    assert!(!Health::assess(&ClusterMap::default(), &Sight::default()).is_available());
}
