//! Nodes that stop in good order, or are removed.

use gridiron_cluster::Liveness;

use super::refusals::assert_refused_untouched;
use super::*;

async fn leave(node: Arc<Membership>) {
    let _ = node.propose(MapChange::Stop { node: node.id(), run: node.started().unwrap() }).await;
    node.step_down().await;
    stop(node).await;
}

#[tokio::test]
async fn a_leader_that_leaves_has_a_successor_by_then() {
    let site = Site::new();
    let mut nodes = site.cluster(3).await;
    let leader = nodes.remove(leader_position(&nodes));
    leave(leader.clone()).await;
    assert!(leader.core.leader().is_some_and(|successor| successor != leader.id()));
    until(&nodes[0], |node| node.map().members[&leader.id()].liveness == Liveness::Down).await;
    for node in nodes {
        leave(node).await;
    }
}

#[tokio::test]
async fn each_of_two_nodes_can_leave_the_other_with_a_quorum() {
    let site = Site::new();
    let mut nodes = site.cluster(2).await;
    for number in [1, 2, 1] {
        leave(nodes.remove(0)).await;
        until(&nodes[0], |node| node.has_lease() && voters(node) == [node.name()]).await;
        nodes.push(start(&site.founder(number, 2)).await);
        all_up(&nodes).await;
    }
}

#[tokio::test]
async fn a_removed_node_passes_on_its_vote_exits_and_is_refused_untouched() {
    for (size, removed) in [(2, 1), (3, 1), (3, 2), (4, 4)] {
        let site = Site::new();
        let config = |number| Config { spare: number == removed, backups: 0, ..site.founder(number, size) };
        let mut nodes = start_all((1..=size).map(config)).await;
        let node = nodes.remove(usize::from(removed) - 1);
        let asked = if size == 3 { &node } else { &nodes[0] };
        asked.propose(MapChange::Remove { node: node.id() }).await.unwrap();
        assert_eq!(node.failed().await.message, format!("node n{removed} has been removed from its cluster"));
        drop(node);
        all_up(&nodes).await;
        for node in &nodes {
            until(node, |node| node.peers().len() == nodes.len() && voters(node).len() == (nodes.len() - 1) | 1).await;
        }
        assert_refused_untouched(&config(removed), "has been removed").await;
        assert_refused_untouched(&site.lone(removed), "has been removed").await;
    }
}

#[tokio::test]
async fn a_voter_can_be_removed_while_another_is_dead() {
    let site = Site::new();
    let config = |number| Config { spare: number != 2, backups: 0, ..site.founder(number, 3) };
    let mut nodes = start_all([1, 2, 3].map(config)).await;
    let dead = nodes[2].id();
    stop(nodes.remove(2)).await;
    until(&nodes[1], |node| !node.map().is_up(dead)).await;
    nodes[1].propose(MapChange::Remove { node: nodes[0].id() }).await.unwrap();
    assert_eq!(voters(&nodes[1]), ["n2"]);
    nodes[0].failed().await;
    nodes[1].propose(MapChange::Remove { node: dead }).await.unwrap();
    until(&nodes[1], |node| node.core.is_alone() && node.has_lease()).await;
}
