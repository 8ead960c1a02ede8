//! How many copies a shard has, where they are, and what they cost.

use std::collections::BTreeSet;
use std::path::Path;

use super::{NEVER, REPLICATED_SHARD, shards_where, start_with_rows, wait_until_tidy};
use crate::harness::{Agent, Cluster, eventually, shard_of_file};

#[tokio::test]
async fn a_whole_zone_lost_just_after_a_commit_loses_nothing() {
    let mut plan = Cluster::plan(6);
    for (node, agent) in plan.agents.iter_mut().enumerate() {
        agent.argument("--zone", &format!("zone{}", node / 2));
    }
    let (mut cluster, load) = start_with_rows(plan).await;
    let placements = cluster.placements(0).await;
    assert!(placements.iter().all(|placement| placement.primary / 2 != placement.backups[0] / 2), "{placements:?}");

    let leader = cluster.leader().await;
    let zone = [leader, leader ^ 1];
    let (client, survivors) = (cluster.connect(leader).await, cluster.all_but(&zone));
    load.during(async {
        load.write_to_each_table(&client, 1000).await;
        cluster.kill_together(&zone);
        load.progress(&survivors).await;
    })
    .await;
    load.assert_no_errors(&survivors);
    load.check_everything(&cluster).await;
}

#[tokio::test]
async fn with_two_backups_two_nodes_can_be_lost_at_once() {
    let (mut cluster, load) = start_with_rows(Cluster::plan(5).with("--backups", "2")).await;
    cluster.wait_for_status(0, "nodes_may_fail", 2).await;
    let leader = cluster.leader().await;
    let shared = cluster.placements(0).await.into_iter().find(|placement| placement.primary == leader).unwrap();
    let victims = [leader, shared.backups[0]];
    let survivors = cluster.all_but(&victims);
    load.during(async {
        load.progress(&[0, 1, 2, 3, 4]).await;
        cluster.kill_together(&victims);
        load.progress(&survivors).await;
        victims.iter().for_each(|&node| cluster.agents[node].wipe());
        cluster.start_all().await;
        cluster.wait_for_status(leader, "nodes_may_fail", 2).await;
    })
    .await;
    load.assert_no_errors(&survivors);
    load.check_everything(&cluster).await;
}

#[tokio::test]
async fn the_number_of_backups_goes_up_and_down_under_load() {
    let (mut cluster, load) = start_with_rows(Cluster::plan(3)).await;
    let client = cluster.connect(1).await;
    load.during(async {
        for backups in [2, 0, 1] {
            load.progress(&[0, 1, 2]).await;
            client.run(&format!("ALTER CLUSTER SET backups = {backups}")).await;
            cluster.wait_for_status(0, "backups", backups).await;
            cluster.wait_until_settled().await;
            let placements = cluster.placements(0).await;
            assert!(placements.iter().all(|placement| placement.backups.len() == backups), "{placements:?}");
            wait_until_tidy(&cluster).await;
        }
    })
    .await;
    load.assert_no_errors(&[0, 1, 2]);
    cluster.agents[0].kill();
    load.check_everything(&cluster).await;
}

/// The shards of which the agent has an arena mapped into its memory, even one that has been deleted.
fn mapped_shards(agent: &Agent) -> BTreeSet<u16> {
    let maps = std::fs::read_to_string(format!("/proc/{}/maps", agent.process_id())).unwrap();
    maps.split_whitespace().filter(|word| word.ends_with(".arena")).map(|path| shard_of_file(Path::new(path))).collect()
}

async fn wait_until_only_primaries_are_mapped(cluster: &Cluster) {
    for node in cluster.started() {
        let (agent, placements) = (&cluster.agents[node], cluster.placements(node).await);
        let backups = shards_where(&placements, |placement| placement.backups.contains(&node));
        assert!(!backups.is_empty() && backups.iter().all(|&shard| !agent.arenas_of(shard).is_empty()));
        let mut live = shards_where(&placements, |placement| placement.primary == node);
        live.insert(REPLICATED_SHARD);
        eventually(&format!("{} to map {live:?} only", agent.name), async || {
            let mapped = mapped_shards(agent);
            if mapped == live { Ok(()) } else { Err(format!("it maps {mapped:?}")) }
        })
        .await;
    }
}

#[tokio::test]
async fn backups_are_on_disk_and_not_in_memory() {
    let (mut cluster, load) = start_with_rows(Cluster::plan(3).with("--replace-after", NEVER)).await;
    load.check_everything(&cluster).await;
    wait_until_only_primaries_are_mapped(&cluster).await;

    // The backups that are promoted now must go cold again when they hand back.
    cluster.agents[2].kill();
    load.check_everything(&cluster).await;
    cluster.agents[2].start();
    cluster.wait_until_settled().await;
    load.check_everything(&cluster).await;
    wait_until_only_primaries_are_mapped(&cluster).await;
}

#[tokio::test]
async fn a_dropped_table_frees_the_disk_and_memory_of_every_copy() {
    let cluster = Cluster::start(3).await;
    let client = cluster.connect(0).await;
    client.run("CREATE TABLE t AS SELECT g, repeat('n', 100) || g AS note FROM generate_series(1, 200000) g").await;
    assert_eq!(client.row("SELECT count(note) FROM t").await, "200000");
    let traces = |agent: &Agent| {
        let mut shards = mapped_shards(agent);
        shards.extend(agent.files("shards", "arena").iter().map(|path| shard_of_file(path)));
        shards.remove(&REPLICATED_SHARD);
        shards
    };
    assert!(cluster.agents.iter().all(|agent| traces(agent).len() == 16));
    client.run("DROP TABLE t").await;
    for agent in &cluster.agents {
        eventually(&format!("{} to let the arenas go", agent.name), async || match traces(agent) {
            shards if shards.is_empty() => Ok(()),
            shards => Err(format!("it has or maps some of {shards:?}")),
        })
        .await;
    }
}
