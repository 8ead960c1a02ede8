//! ALTER CLUSTER, and the console commands that are built on it.

use crate::harness::{Client, Cluster, damage};
use crate::protocol::wire::Wire;

const FILL: &str = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 1000)";

async fn row_count(client: &Client) -> String {
    client.row("SELECT count(*) FROM t").await
}

#[tokio::test]
async fn the_number_of_backups_can_be_changed() {
    let mut cluster = Cluster::start(3).await;
    let client = cluster.connect(0).await;
    client.run(FILL).await;
    let asks_for_two = "CREATE TABLE careful (id int) WITH (backups = 2)";
    assert_eq!(client.sqlstate(asks_for_two).await, "22023");
    for (sql, backups) in [("ALTER CLUSTER SET backups TO '0'", 0), ("ALTER CLUSTER SET backups = 2", 2)] {
        client.run(sql).await;
        cluster.wait_until_settled().await;
        assert!(cluster.placements(0).await.iter().all(|placement| placement.backups.len() == backups));
    }
    client.run(asks_for_two).await;
    assert_eq!(row_count(&client).await, "1000");
}

#[tokio::test]
async fn a_change_that_is_wrong_or_in_a_transaction_is_refused() {
    let cluster = Cluster::start(1).await;
    let client = cluster.connect(0).await;
    for (sql, sqlstate) in [
        ("ALTER CLUSTER SET backups = -1", "22023"),
        ("ALTER CLUSTER SET backups = 1.5", "22023"),
        ("ALTER CLUSTER SET backups = 8", "22023"),
        ("ALTER CLUSTER SET shards = 8", "42704"),
        ("ALTER CLUSTER SET backups 2", "42601"),
        ("ALTER CLUSTER RECOVER ACCEPT", "42601"),
        ("ALTER CLUSTER DRAIN NODE n9", "42704"),
        ("ALTER CLUSTER DRAIN NODE n1", "55000"),
        ("ALTER CLUSTER REMOVE NODE 'n1'", "55000"),
        ("ALTER CLUSTER SET backups = 2; SELECT 1", "25001"),
        ("BEGIN; ALTER CLUSTER SET backups = 2", "25001"),
    ] {
        assert_eq!(client.sqlstate(sql).await, sqlstate, "{sql}");
    }
    client.run("ROLLBACK; SET default_transaction_read_only = on").await;
    assert_eq!(client.sqlstate("ALTER CLUSTER SET backups = 2").await, "25006");
    assert!(client.query("ALTER CLUSTER VERIFY", &[]).await.unwrap().is_empty());
    let pipeline = "> Parse |CREATE TABLE t (id int)\n> Bind\n> Execute\n\
                    > Parse |ALTER CLUSTER SET backups = 2\n> Bind\n> Execute\n> Sync\n\
                    < ParseComplete\n< BindComplete\n< Complete CREATE TABLE\n< ParseComplete\n< BindComplete\n< ERROR 25001";
    Wire::log_in(&cluster.agents[0].url()).await.converse(pipeline).await;
    assert_eq!(client.row("SELECT backups FROM gridiron.cluster").await, "1");
    let odd_name = r"n1'; \ --";
    assert!(
        cluster.console(0, &["node", "drain", odd_name]).await.failure().contains(&format!("no node \"{odd_name}\""))
    );
}

#[tokio::test]
async fn a_node_is_drained_put_back_and_removed() {
    let mut cluster = Cluster::start(3).await;
    let client = cluster.connect(0).await;
    client.run(FILL).await;
    let holding = "SELECT state, primaries + backups FROM gridiron.nodes WHERE name = 'n3'";
    assert!(cluster.console(0, &["node", "remove", "n3"]).await.failure().contains("Drain it first"));

    let drained = cluster.console(0, &["node", "drain", "n3"]).await;
    assert!(drained.success().contains("n3 holds no shards"));
    assert_eq!(client.row(holding).await, "draining 0");

    cluster.console(0, &["node", "undrain", "n3"]).await.success();
    cluster.wait_until_settled().await;
    assert_eq!(client.row(holding).await, "up 16");

    cluster.console(2, &["node", "drain", "n3"]).await.success();
    cluster.console(2, &["node", "remove", "n3"]).await.success();
    client.wait_for_rows("SELECT name FROM gridiron.nodes ORDER BY 1", &["n1", "n2"]).await;
    assert_eq!(row_count(&client).await, "1000");
}

#[tokio::test]
async fn verify_lists_what_it_repairs_and_fails_for_what_it_cannot() {
    for (backups, verdict) in [("1", "All is whole: 1 problem found and repaired"), ("0", "1 not repaired")] {
        let cluster = Cluster::plan(3).with("--backups", backups).with("--shards", "3").run().await;
        let fill = "CREATE TABLE t AS SELECT g, repeat('x', 100) AS note FROM generate_series(1, 30000) g";
        cluster.connect(0).await.run(fill).await;
        assert!(cluster.console(0, &["verify"]).await.success().contains("no problem"));
        assert_eq!(cluster.console(0, &["verify", "--format", "json"]).await.success(), "[]\n");
        let files = cluster.agents[1].files("shards", "arena");
        damage(files.iter().max_by_key(|file| file.metadata().unwrap().len()).unwrap(), |bytes| bytes.len() / 2);
        let run = cluster.console(0, &["verify"]).await;
        assert!(run.stdout.contains(" n2 ") && run.stdout.contains(verdict), "{run:?}");
        assert_eq!(run.status.success(), backups == "1");
        assert_eq!(cluster.console(0, &["verify"]).await.status.success(), backups == "1");
    }
}

#[tokio::test]
async fn recover_only_says_what_may_be_lost_until_that_is_accepted() {
    let mut cluster = Cluster::start(3).await;
    let client = cluster.connect(0).await;
    client.run(FILL).await;
    assert!(cluster.console(0, &["recover", "--accept-loss"]).await.success().contains("Nothing needs recovering"));
    let placements = cluster.placements(0).await;
    let lost: Vec<_> =
        placements.iter().filter(|placement| !placement.is_on(0)).map(|placement| placement.shard).collect();
    let kept = format!("SELECT sum(row_count) FROM gridiron.partitions WHERE shard <> ALL (ARRAY{lost:?})");
    let kept = client.row(&kept).await;

    cluster.agents[1..].iter().for_each(|agent| agent.pause());
    cluster.agents[1..].iter_mut().for_each(|agent| agent.kill());
    let dry_run = cluster.console(0, &["recover", "--format", "csv"]).await;
    let subjects: Vec<_> = dry_run.stdout.lines().skip(1).filter_map(|line| line.split(',').next()).collect();
    let expected = ["the quorum".to_owned()].into_iter().chain(lost.iter().map(|shard| format!("shard {shard}")));
    assert_eq!(subjects, expected.collect::<Vec<_>>());
    assert!(dry_run.failure().contains("--accept-loss"));
    assert_eq!(client.sqlstate("ALTER CLUSTER REMOVE NODE n2").await, "57P03");

    let recovered = cluster.console(0, &["recover", "--accept-loss"]).await.success();
    assert_eq!(recovered.matches("starts empty").count(), lost.len(), "{recovered}");
    assert_eq!(row_count(&client).await, kept);
    client.run("INSERT INTO t SELECT generate_series(1001, 1200)").await;
}
