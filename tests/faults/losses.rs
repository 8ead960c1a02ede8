//! Failures beyond the guarantees: what still works, what `status` says, and `recover --accept-loss`.

use std::collections::BTreeSet;

use super::{NEVER, shards_named, shards_only_on};
use crate::harness::{Client, Cluster, describe_error};

const KEYS: u32 = 200;

async fn start_with_keys() -> Cluster {
    let cluster = Cluster::plan(3).with("--replace-after", NEVER).run().await;
    let client = cluster.connect(0).await;
    client.run("CREATE TABLE copied (id int PRIMARY KEY) WITH (template = 'replicated')").await;
    client.run("CREATE TABLE old (id int PRIMARY KEY); CREATE TABLE new (id int PRIMARY KEY)").await;
    insert_keys(&client, "copied").await;
    insert_keys(&client, "old").await;
    cluster
}

async fn insert_keys(client: &Client, table: &str) {
    client.run(&format!("INSERT INTO {table} SELECT g FROM generate_series(1, {KEYS}) g")).await;
}

async fn keys(client: &Client, table: &str) -> BTreeSet<u32> {
    client.rows(&format!("SELECT id FROM {table}")).await.iter().map(|key| key.parse().unwrap()).collect()
}

/// Looks every key up. Returns those that were found, and the shards that the errors for the others named.
async fn look_up_each_key(client: &Client, table: &str) -> (BTreeSet<u32>, BTreeSet<u16>) {
    let (mut found, mut named) = (BTreeSet::new(), BTreeSet::new());
    for key in 1..=KEYS {
        match client.answer(&format!("SELECT id FROM {table} WHERE id = {key}")).await {
            Ok(answer) => {
                assert_eq!(answer.lines(), [key.to_string()]);
                found.insert(key);
            }
            Err(error) => {
                let error = describe_error(&error);
                assert!(error.starts_with("57P03") && !shards_named(&error).is_empty(), "{error}");
                named.extend(shards_named(&error));
            }
        }
    }
    (found, named)
}

#[tokio::test]
async fn a_stale_copy_is_not_promoted_until_its_loss_is_accepted() {
    let mut cluster = start_with_keys().await;
    let client = cluster.connect(0).await;
    let at_stake = shards_only_on(&cluster.placements(0).await, &[1, 2]);
    cluster.agents[2].kill();
    insert_keys(&client, "new").await;
    cluster.agents[1].wipe();
    cluster.agents[2].start();
    let unavailable = "SELECT shard FROM gridiron.shards WHERE state = 'unavailable' ORDER BY 1";
    let numbers: Vec<String> = at_stake.iter().map(u16::to_string).collect();
    client.wait_for_rows(unavailable, &numbers.iter().map(String::as_str).collect::<Vec<_>>()).await;

    let (reachable, named) = look_up_each_key(&client, "new").await;
    assert_eq!(named, at_stake);
    assert!(reachable.len() > KEYS as usize / 2);
    let error = describe_error(&client.answer("SELECT count(*) FROM old").await.expect_err("a partial answer"));
    assert!(error.starts_with("57P03") && shards_named(&error).is_subset(&at_stake), "{error}");
    assert_eq!(keys(&client, "copied").await.len(), KEYS as usize);
    let status = cluster.console(0, &["status"]).await;
    assert!(status.status.code() == Some(1) && status.stdout.contains("unavailable"), "{status:?}");

    cluster.console(0, &["recover"]).await.failure();
    assert_eq!(client.rows(unavailable).await, numbers);
    let recovery = cluster.console(0, &["recover", "--accept-loss"]).await;
    assert_eq!(shards_named(&recovery.success()), at_stake);
    assert_eq!(keys(&client, "old").await.len(), KEYS as usize);
    assert_eq!(keys(&client, "new").await, reachable);

    cluster.start_all().await;
    cluster.wait_for_status(1, "nodes_may_fail", 1).await;
    assert_eq!(keys(&cluster.connect(1).await, "new").await, reachable);
}

#[tokio::test]
async fn status_says_how_many_nodes_may_fail_with_a_quorum_and_without() {
    let mut cluster = start_with_keys().await;
    cluster.wait_for_status(0, "nodes_may_fail", 1).await;
    cluster.agents[2].kill();
    cluster.wait_for_status(0, "nodes_may_fail", 0).await;
    cluster.wait_for_status(0, "available", true).await;
    assert_eq!(cluster.console(0, &["status"]).await.status.code(), Some(1));
    cluster.agents[1].kill();
    cluster.wait_for_status(0, "quorum", false).await;
    cluster.wait_for_status(0, "available", false).await;
    cluster.start_all().await;
    cluster.wait_for_status(0, "nodes_may_fail", 1).await;
    cluster.console(0, &["status", "--wait", "100"]).await.success();
}

#[tokio::test]
async fn a_lost_quorum_is_rebuilt_around_the_last_node() {
    let mut cluster = start_with_keys().await;
    let held = cluster
        .placements(0)
        .await
        .iter()
        .filter(|placement| placement.is_on(0))
        .map(|held| held.shard.to_string())
        .collect::<Vec<_>>();
    let rows_held = format!(
        "SELECT sum(row_count) FROM gridiron.partitions WHERE table_name = 'old' AND shard IN ({})",
        held.join(", ")
    );
    let rows_held = cluster.connect(0).await.row(&rows_held).await;
    cluster.kill_together(&[1, 2]);
    cluster.agents[1..].iter_mut().for_each(|agent| agent.wipe());
    cluster.wait_for_status(0, "quorum", false).await;
    cluster.console(0, &["recover", "--accept-loss"]).await.success();

    let client = cluster.connect(0).await;
    assert_eq!(client.row("SELECT count(*) FROM old").await, rows_held);
    assert_eq!(keys(&client, "copied").await.len(), KEYS as usize);
    insert_keys(&client, "new").await;
    cluster.start_all().await;
    cluster.wait_for_status(1, "nodes_may_fail", 1).await;
    cluster.agents[0].kill();
    let client = cluster.connect(1).await;
    assert_eq!(client.row("SELECT count(*) FROM old").await, rows_held);
    assert_eq!(keys(&client, "new").await.len(), KEYS as usize);
}
