//! Rebuilding a lost quorum.

use gridiron_shared::SqlState;

use super::*;

async fn rebuild(node: &Membership) -> crate::QuorumPlan {
    until(node, |node| !node.has_quorum()).await;
    node.rebuild_quorum().await.unwrap()
}

#[tokio::test]
async fn the_survivors_become_the_cluster_and_the_lost_voters_return_as_followers() {
    let site = Site::new();
    let mut nodes = site.cluster(3).await;
    nodes.push(start(&site.joiner(4, 1)).await);
    all_up(&nodes).await;
    assert_eq!(nodes[0].rebuild_quorum().await.unwrap_err().state, SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE);
    let lost: Vec<_> = nodes.drain(..2).collect();
    let lost_ids: Vec<_> = lost.iter().map(|node| node.id()).collect();
    stop_all(lost).await;
    until(&nodes[0], |node| !node.has_quorum()).await;
    until(&nodes[1], |node| !node.has_quorum()).await;

    let (before, plan) = (nodes[1].map(), nodes[1].quorum_plan().await.unwrap());
    assert!(plan.kept.len() == 2 && plan.given_up.iter().all(|node| lost_ids.contains(node)));
    assert_eq!(nodes[1].map(), before);
    assert_eq!(rebuild(&nodes[1]).await, plan);
    all_up(&nodes).await;
    let map = nodes[0].map();
    assert!(map.epoch.0 > before.epoch.0 + 1000 && lost_ids.iter().all(|node| !map.is_up(*node)));

    nodes.extend([start(&site.founder(1, 3)).await, start(&site.founder(2, 3)).await]);
    all_up(&nodes).await;
    assert!(nodes[2..].iter().all(|node| node.started() > Some(map.epoch)));
    stop_all(nodes).await;
    start_all([site.founder(1, 3), site.founder(2, 3), site.founder(3, 3), site.joiner(4, 1)]).await;
}

#[tokio::test]
async fn the_most_advanced_survivor_counts_whichever_is_asked() {
    let site = Site::new();
    let mut nodes = start_all([site.lone(1), site.joiner(2, 1), site.joiner(3, 1), site.joiner(4, 1)]).await;
    stop(nodes.remove(3)).await;
    nodes[2].propose(MapChange::SetBackups { backups: 0 }).await.unwrap();
    stop_all(nodes).await;
    let nodes = [start(&site.joiner(4, 3)).await, start(&site.joiner(3, 4)).await];
    assert_eq!(nodes[0].map().backups, 1);
    rebuild(&nodes[0]).await;
    all_up(&nodes).await;
    assert_eq!(nodes[0].map().backups, 0);
}

#[tokio::test]
async fn a_group_that_the_lost_voters_have_formed_gives_way_to_the_rebuilt_one() {
    let site = Site::new();
    let mut nodes = site.cluster(3).await;
    let survivor = nodes.remove(2);
    stop_all(nodes).await;
    rebuild(&survivor).await;
    let epoch = survivor.map().epoch;
    stop(survivor).await;

    let apart = start_all([site.founder(1, 3), site.founder(2, 3)]).await;
    apart[0].propose(MapChange::SetBackups { backups: 0 }).await.unwrap();
    let survivor = start(&site.founder(3, 3)).await;
    for node in apart {
        assert!(node.failed().await.message.contains("recovered without this node"));
    }
    let nodes = [survivor, start(&site.founder(1, 3)).await, start(&site.founder(2, 3)).await];
    all_up(&nodes).await;
    assert!(nodes.iter().all(|node| node.map().epoch > epoch && node.map().backups == 1));
}

#[tokio::test]
async fn two_sides_that_were_each_rebuilt_stay_apart() {
    let site = Site::new();
    stop_all(site.cluster(3).await).await;
    for number in [1, 2] {
        let node = start(&site.founder(number, 3)).await;
        assert_eq!(rebuild(&node).await.kept, [node.id()]);
        stop(node).await;
    }
    let first = start_all([site.founder(1, 3)]).await.remove(0);
    let error = refusal(&site.founder(2, 3)).await;
    assert!(error.message.contains("each recovered without the other"), "{error}");
    assert_eq!(first.map().members.values().filter(|member| member.is_up()).count(), 1);
}
