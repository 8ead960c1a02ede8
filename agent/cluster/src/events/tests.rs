use super::*;
use crate::map::tests::{Layout, down, founded, join, kill, next_change};
use crate::{ClusterMap, MapChange, Member};

fn lines(before: &ClusterMap, change: Option<&MapChange>, after: &ClusterMap) -> Vec<String> {
    between(before, change, after).iter().map(|event| format!("{}: {}", event.kind.name(), event.detail)).collect()
}

fn check(map: &mut ClusterMap, change: impl FnOnce(&ClusterMap) -> MapChange, expected: &[&str]) {
    let (before, change) = (map.clone(), change(map));
    map.apply(&change).unwrap();
    assert_eq!(lines(&before, Some(&change), map), expected);
}

fn next(map: &ClusterMap) -> MapChange {
    next_change(map, ShardId(0)).unwrap()
}

#[test]
fn each_step_of_a_failover_and_a_spares_turn_is_told() {
    let map = &mut Layout::new(2, 1).spares(1).found();
    let failover = [
        "down: n1 is down",
        "promoted: n2 is the primary of shard 0 in place of n1",
        "promoted: n2 is the primary of the replicated shard in place of n1",
    ];
    check(map, |map| down(map, &[1]), &failover);
    let takeover = [
        "replaced: the spare n3 takes over from n1",
        "move_planned: shard 0 belongs on n3, backed up on n2",
        "healthy: the replicated shard has all its copies where they belong",
    ];
    check(map, |_| MapChange::Replace { node: NodeId(1) }, &takeover);
    check(map, next, &["copy_added: n3 has an in-sync copy of shard 0"]);
    let handover =
        ["handed_over: n2 handed shard 0 over to n3", "healthy: shard 0 has all its copies where they belong"];
    check(map, next, &handover);
    check(map, |_| MapChange::Remove { node: NodeId(1) }, &["removed: n1 is no longer a member"]);
    let fewer = ["settings_changed: backups went from 1 to 0", "move_planned: shard 0 belongs on n3"];
    check(map, |_| MapChange::SetBackups { backups: 0 }, &fewer);
    let dropped = ["copy_dropped: n2 no longer has an in-sync copy of shard 0", handover[1]];
    check(map, next, &dropped);
    let outage = [
        "down: n3 is down",
        "unavailable: shard 0 waits for n3",
        "copy_dropped: n3 no longer has an in-sync copy of the replicated shard",
    ];
    check(map, |map| down(map, &[3]), &outage);
    let loss = ["loss_accepted: n2 took shard 0 without the writes that only n3 may have"];
    check(map, |_| MapChange::AcceptLoss { primaries: vec![(ShardId(0), NodeId(2))] }, &loss);
}

#[test]
fn founding_joining_and_starting_are_told() {
    let mut map = founded(2, 1);
    let founding = ["joined: n1 joined as a data node", "joined: n2 joined as a data node"];
    assert_eq!(lines(&ClusterMap::default(), None, &map), founding);
    let before = map.clone();
    join(&mut map, 3, true);
    assert_eq!(lines(&before, None, &map), ["joined: n3 joined as a spare"]);
    let before = map.clone();
    map.start(NodeId(3), None).unwrap();
    assert_eq!(lines(&before, None, &map), ["started: n3 started"]);
    kill(&mut map, &[3]);
    let before = map.clone();
    map.admit(NodeId(4), Member::new("n3", None, false), Some(NodeId(3))).unwrap();
    let wiped = [
        "joined: n3 joined as a spare, in place of the member that had its name",
        "removed: the earlier n3 is no longer a member",
    ];
    assert_eq!(lines(&before, None, &map), wiped);
}
