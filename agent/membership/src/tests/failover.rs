//! Nodes that crash, freeze and come back, and their leases.

use gridiron_cluster::Event;
use gridiron_cluster::EventKind::{Down, Replaced, Serving, Started, Suspected, Up};

use super::*;
use crate::limits::{EVENTS_KEPT, RAFT_FILE_ROOM_BYTES};

#[tokio::test]
async fn a_lone_node_has_its_lease_from_its_start_until_its_stop() {
    let site = Site::new();
    let node = start(&site.lone(1)).await;
    let run = node.wait_started().await;
    let frozen = freeze(&node).await;
    tokio::time::sleep(2 * gridiron_cluster::limits::LEASE).await;
    assert!(node.has_lease());
    drop(frozen);
    node.propose(MapChange::Stop { node: node.id(), run }).await.unwrap();
    until(&node, |node| !node.has_lease()).await;
}

#[tokio::test]
async fn a_crashed_node_goes_down_is_replaced_and_comes_up_by_starting() {
    for crashes_the_leader in [false, true] {
        let site = Site::new();
        let config = |number| Config { replace_after: Duration::from_millis(300), ..site.founder(number, 3) };
        let mut nodes = start_all([1, 2, 3].map(config)).await;
        let victim = nodes.remove((leader_position(&nodes) + usize::from(!crashes_the_leader)) % 3);
        let (id, config) = (victim.id(), victim.core.config.clone());
        stop(victim).await;
        until(&nodes[0], |node| node.map().members[&id].replaced && node.has_lease()).await;
        assert!(nodes[0].map().placements().all(|(_, shard)| !shard.is_held_by(id)));

        nodes.push(start(&config).await);
        all_up(&nodes).await;
        let story = story(&nodes[0], id);
        let mut rest = story.iter();
        assert!([Suspected, Down, Replaced, Started].iter().all(|kind| rest.any(|it| it == kind)), "{story:?}");
    }
}

#[tokio::test]
async fn a_frozen_node_has_no_lease_by_the_time_it_is_down_and_comes_up_when_it_wakes() {
    for freezes_the_leader in [false, true] {
        let site = Site::new();
        let nodes = site.cluster(3).await;
        let position = leader_position(&nodes) + usize::from(!freezes_the_leader);
        let (victim, witness) = (&nodes[position % 3], &nodes[(position + 1) % 3]);
        let frozen = freeze(victim).await;
        witness.watch_map().wait_for(|map| !map.is_up(victim.id())).await.unwrap();
        assert!(!victim.has_lease());
        until(witness, |node| state_of(node, victim) == Some(PeerState::Down)).await;

        let regained = victim.changed().notified();
        drop(frozen);
        regained.await;
        all_up(&nodes).await;
        assert!(victim.map().shards.iter().all(|shard| shard.primary != victim.id()));
        assert!(story(witness, victim.id()).contains(&Up));
    }
}

#[tokio::test]
async fn a_copy_of_the_replicated_shard_is_dropped_only_when_its_node_has_no_lease() {
    let site = Site::new();
    let nodes = start_all([site.lone(1), site.joiner(2, 1)]).await;
    let epoch = nodes[0].map().replicated.epoch;
    nodes[0].propose(MapChange::AddCopy { shard: ShardId::REPLICATED, epoch, node: nodes[1].id() }).await.unwrap();
    let _frozen = freeze(&nodes[1]).await;
    let epoch = nodes[0].map().replicated.epoch;
    nodes[0].propose(MapChange::DropCopy { shard: ShardId::REPLICATED, epoch, node: nodes[1].id() }).await.unwrap();
    assert!(!nodes[1].has_lease());
}

#[tokio::test]
async fn a_leader_whose_followers_freeze_knows_that_it_has_no_quorum_and_calls_nobody_down() {
    let site = Site::new();
    let mut nodes = site.cluster(3).await;
    let leader = nodes.remove(leader_position(&nodes));
    let frozen = (freeze(&nodes[0]).await, freeze(&nodes[1]).await);
    until(&leader, |node| !node.has_quorum() && !node.has_lease()).await;
    assert!(leader.map().members.values().all(|member| member.is_up()));
    drop(frozen);
    nodes.push(leader);
    all_up(&nodes).await;
}

#[tokio::test]
async fn a_dead_voters_vote_passes_to_the_spare_so_that_another_may_die() {
    let site = Site::new();
    let mut nodes = site.cluster(3).await;
    nodes.push(start(&Config { spare: true, ..site.joiner(4, 1) }).await);
    all_up(&nodes).await;
    stop(nodes.remove(0)).await;
    for node in &nodes {
        until(node, |node| voters(node) == ["n2", "n3", "n4"]).await;
    }
    let second = nodes[0].id();
    stop(nodes.remove(0)).await;
    until(&nodes[1], |node| !node.map().is_up(second) && node.has_lease()).await;
}

#[tokio::test]
async fn a_node_that_freezes_halfway_through_joining_stops_nobody() {
    let site = Site::new();
    let nodes = site.cluster(3).await;
    let joiner = start(&site.joiner(4, 1)).await;
    nodes[0].watch_map().wait_for(|map| map.members.len() == 4).await.unwrap();
    let frozen = freeze(&joiner).await;
    until(&nodes[1], |node| node.map().members.get(&joiner.id()).is_some_and(|member| !member.is_up())).await;
    all_up(&nodes).await;
    drop(frozen);
    all_up(&[nodes, vec![joiner]].concat()).await;
}

#[tokio::test]
async fn the_events_and_the_raft_file_stay_bounded() {
    let site = Site::new();
    let node = start_all([site.lone(1)]).await.remove(0);
    let size = || std::fs::metadata(node.core.home.raft_file()).unwrap().len();
    let event = Event { kind: Serving, node: Some(node.id()), shard: Some(ShardId(0)), detail: "x".repeat(100) };
    for _ in 0..40 {
        let last = node.core.published.events.lock().next_number() + 300;
        (0..300).for_each(|_| node.report(event.clone()));
        node.propose(fence(&node)).await.unwrap();
        until(&node, |node| node.core.published.events.lock().next_number() >= last).await;
    }
    assert_eq!(node.events().len(), EVENTS_KEPT);
    assert!(size() < 4 * RAFT_FILE_ROOM_BYTES, "{}", size());
}

#[tokio::test]
async fn reported_events_reach_every_node_and_outlive_a_restart() {
    let site = Site::new();
    let nodes = site.cluster(2).await;
    let event = |number: u16| Event { kind: Serving, node: None, shard: Some(ShardId(number)), detail: "x".into() };
    (0..100).for_each(|number| nodes[1].report(event(number)));
    let reported = |node: &Membership| {
        Vec::from_iter(node.events().into_iter().map(|recorded| recorded.event).filter(|event| event.kind == Serving))
    };
    for node in &nodes {
        until(node, |node| reported(node) == Vec::from_iter((0..100).map(event))).await;
    }
    stop(nodes[0].clone()).await;
    let events = nodes[1].events();
    stop_all(nodes).await;
    assert_eq!(start(&site.founder(2, 2)).await.events(), events);
}
