//! Founding, joining, restarting, and the keeping of voters.

use std::collections::BTreeSet;

use gridiron_shared::SqlState;

use super::*;
use crate::Load;

fn primaries(node: &Membership) -> usize {
    node.map().shards.iter().filter(|shard| shard.primary == node.id()).count()
}

#[tokio::test]
async fn a_lone_node_founds_and_each_run_has_a_later_epoch() {
    let site = Site::new();
    let node = start(&Config { shards: 5, ..site.lone(1) }).await;
    let (first, id, settings) = (node.wait_started().await, node.id(), node.settings());
    assert_eq!((primaries(&node), node.map().replicated.primary), (5, id));
    assert!(node.has_quorum() && settings.cluster.is_some());
    stop(node).await;

    let node = start(&Config { name: None, admin_password: None, ..site.lone(1) }).await;
    assert_eq!((node.id(), node.name(), node.settings()), (id, "n1", settings));
    let second = node.wait_started().await;
    assert!(second > first);
    assert!(node.map().placements().all(|(_, shard)| shard.epoch == second));
}

#[tokio::test]
async fn founders_form_one_cluster_in_any_order() {
    for order in [[1, 2, 3], [1, 3, 2], [2, 1, 3], [2, 3, 1], [3, 1, 2], [3, 2, 1]] {
        let site = Site::new();
        let nodes = start_all(order.map(|number| site.founder(number, 3))).await;
        assert_eq!(nodes.iter().map(|node| node.started()).collect::<BTreeSet<_>>().len(), 3);
        for node in &nodes {
            assert_eq!((node.map(), node.settings()), (nodes[0].map(), nodes[0].settings()));
            assert_eq!((primaries(node), node.map().replicated.holders().count()), (8, 3));
            assert_eq!(voters(node), ["n1", "n2", "n3"]);
        }
        stop_all(nodes).await;
    }
}

#[tokio::test]
async fn founding_awaits_every_founder_and_every_join_address() {
    let site = Site::new();
    let config = |number| Config { join: vec![site.address(1), site.address(9)], ..site.founder(number, 3) };
    let (first, second) = (start(&config(1)).await, start(&config(2)).await);
    until(&first, |node| node.awaited() == ["n3".to_owned(), site.address(9).to_string()]).await;
    let states: Vec<_> = first.peers().iter().map(|peer| format!("{} {}", peer.name, peer.state)).collect();
    assert_eq!(states, ["n1 joining", "n2 joining", "n3 down"]);

    let third = start(&Config { spare: true, ..config(3) }).await;
    until(&first, |node| node.awaited() == [site.address(9).to_string()]).await;
    assert!(!first.map().is_founded() && !first.has_quorum());

    let nodes = [first, second, third, start(&site.joiner(9, 2)).await];
    all_up(&nodes).await;
    assert_eq!(nodes.each_ref().map(|node| primaries(node)), [12, 12, 0, 0]);
    assert!(nodes.iter().all(|node| node.awaited().is_empty()));
}

#[tokio::test]
async fn founders_that_disagree_found_nothing() {
    let site = Site::new();
    let (first, _second) = (start(&site.founder(1, 2)).await, start(&Config { shards: 8, ..site.founder(2, 2) }).await);
    until(&first, |node| node.awaited() == ["n2 (its founders, shards, backups or time zone differ)"]).await;
}

#[tokio::test]
async fn a_cluster_of_spares_is_not_founded() {
    let site = Site::new();
    let error = refusal(&Config { spare: true, ..site.lone(1) }).await;
    assert!(error.message.contains("every founder is a spare"), "{error}");
    assert_eq!(primaries(&start_all([site.lone(1)]).await[0]), 24);
}

#[tokio::test]
async fn joiners_take_the_clusters_settings_and_vote_in_odd_numbers() {
    let site = Site::new();
    let second = start(&Config { shards: 3, admin_password: None, ..site.joiner(2, 1) }).await;
    until(&second, |node| node.awaited() == [site.address(1).to_string()]).await;
    let mut nodes = vec![start(&site.lone(1)).await, second];
    all_up(&nodes).await;
    assert_eq!((nodes[1].settings(), primaries(&nodes[1])), (nodes[0].settings(), 0));
    assert_eq!(voters(&nodes[1]), ["n1"]);
    assert_eq!(nodes[1].settings().overruled(1, &nodes[1].core.config), ["shards"]);

    for number in [3, 4] {
        nodes.push(start(&site.joiner(number, 2)).await);
        all_up(&nodes).await;
        assert_eq!(voters(&nodes[1]), ["n1", "n2", "n3"]);
    }
    nodes[3].publish_load(Load { memory_bytes: 7, disk_bytes: 9 });
    until(&nodes[0], |node| node.peers()[3].load == Load { memory_bytes: 7, disk_bytes: 9 }).await;

    stop(nodes.remove(0)).await;
    until(&nodes[2], |node| voters(node) == ["n2", "n3", "n4"]).await;
}

#[tokio::test]
async fn changes_commit_through_any_node_and_outlive_the_leader() {
    let site = Site::new();
    let mut nodes = site.cluster(3).await;
    stop(nodes.remove(leader_position(&nodes))).await;
    for node in &nodes {
        until(node, |node| node.map().members.values().any(|member| !member.is_up())).await;
        let stale = MapChange::Fence { shard: ShardId(0), epoch: Default::default() };
        assert_eq!(node.propose(stale).await.unwrap_err().state, SqlState::SERIALIZATION_FAILURE);
        let before = node.map().epoch;
        let map = node.propose(fence(node)).await.unwrap();
        assert_eq!((map.epoch.0, map.shards[0].epoch), (before.0 + 1, node.map().epoch));
    }
    stop(nodes.remove(leader_position(&nodes))).await;
    until(&nodes[0], |node| !node.has_quorum()).await;
    let before = term(&nodes[0]);
    assert_eq!(nodes[0].propose(fence(&nodes[0])).await.unwrap_err().state, SqlState::STATEMENT_COMPLETION_UNKNOWN);
    assert_eq!(term(&nodes[0]), before, "with pre-vote, a node on its own calls no election");
}

#[tokio::test]
async fn a_leader_that_returns_calls_no_election_of_its_own() {
    let site = Site::new();
    let mut nodes = site.cluster(3).await;
    let former = nodes.remove(leader_position(&nodes));
    let (config, led_in) = (former.core.config.clone(), term(&former));
    stop(former).await;
    until(&nodes[0], |node| term(node) > led_in && node.has_lease()).await;
    let configs: Vec<_> = nodes.iter().map(|node| node.core.config.clone()).collect();
    stop_all(nodes).await;

    let returned = start(&config).await;
    until(&returned, |node| {
        node.core.directory().entry(node.map().named(configs[0].name.as_ref().unwrap()).unwrap()).is_silent()
    })
    .await;
    assert_eq!(term(&returned), led_in);
    all_up(&[returned, start(&configs[0]).await]).await;
}

#[tokio::test]
async fn a_joiner_catches_up_from_a_snapshot() {
    let site = Site::new();
    let first = start_all([site.lone(1)]).await.remove(0);
    for _ in 0..3 * raft::LOG_ENTRIES_KEPT {
        first.propose(fence(&first)).await.unwrap();
    }
    until(&first, |node| raft::metrics(node.core.raft.get().unwrap()).purged.is_some()).await;
    let nodes = vec![first, start(&site.joiner(2, 1)).await];
    all_up(&nodes).await;
    assert_eq!(nodes[0].map(), nodes[1].map());
    stop_all(nodes).await;
    start_all([site.joiner(2, 1), site.lone(1)]).await;
}

#[tokio::test]
async fn a_cluster_restarts_on_new_addresses_and_with_no_join_list() {
    let site = Site::new();
    let nodes = site.cluster(3).await;
    let (map, settings) = (nodes[0].map(), nodes[0].settings());
    stop_all(nodes).await;

    let moved = |number| Config { join: vec![site.address(13)], ..site.moved(site.founder(number, 3), 10 + number) };
    let first = start(&moved(3)).await;
    assert_eq!((first.map(), first.settings(), first.started()), (map.clone(), settings.clone(), None));
    let nodes = vec![first, start(&moved(2)).await, start(&moved(1)).await];
    all_up(&nodes).await;
    for node in &nodes {
        let is_current = |address: &std::net::SocketAddr| address.ip() > Site::ip(10);
        until(node, |node| node.core.identity.lock().addresses.values().filter(|a| is_current(a)).count() == 3).await;
    }
    stop_all(nodes).await;

    let nodes = start_all([2, 1, 3].map(|number| site.moved(site.lone(number), 10 + number))).await;
    assert!(nodes.iter().all(|node| node.settings() == settings && node.started() > Some(map.epoch)));
}

#[tokio::test]
async fn a_wiped_voter_started_first_founds_nothing_and_returns_as_a_new_member() {
    let site = Site::new();
    let nodes = site.cluster(3).await;
    let (former, cluster) = (nodes[0].id(), nodes[0].settings().cluster);
    stop_all(nodes).await;
    std::fs::remove_dir_all(site.lone(1).data_dir).unwrap();

    let wiped = start(&site.founder(1, 3)).await;
    until(&wiped, |node| node.awaited().starts_with(&["n2".into(), "n3".into()])).await;
    let nodes = [wiped, start(&site.founder(2, 3)).await, start(&site.founder(3, 3)).await];
    all_up(&nodes).await;
    assert_eq!(nodes[0].settings().cluster, cluster);
    assert_ne!(nodes[0].id(), former);
    until(&nodes[0], |node| voters(node) == ["n1", "n2", "n3"]).await;

    let map = nodes[0].map();
    assert!(!map.members.contains_key(&former));
    assert_eq!(map.shards.iter().filter(|shard| shard.target[0] == nodes[0].id()).count(), 8);
}

#[tokio::test]
async fn a_voter_whose_log_went_back_does_not_stop_the_leader() {
    let site = Site::new();
    let mut nodes = site.cluster(3).await;
    let (file, copy) = (nodes[2].core.home.raft_file(), site.directory.path().join("copy"));
    stop(nodes.remove(2)).await;
    std::fs::copy(&file, &copy).unwrap();
    for _ in 0..2 {
        nodes.push(start(&site.founder(3, 3)).await);
        all_up(&nodes).await;
        stop(nodes.remove(2)).await;
        std::fs::copy(&copy, &file).unwrap();
    }
}
