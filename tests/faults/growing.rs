//! Nodes that join, are drained and are removed while clients work.

use super::{NEVER, shards_named, shards_only_on, start_first, start_with_rows, wait_until_tidy};
use crate::harness::{Cluster, Placement, eventually};
use crate::workload::Workload;

const PRIMARIES: &str = "SELECT name, primaries FROM gridiron.nodes ORDER BY name";

/// Three nodes with rows, and a fourth agent that has yet to start.
async fn start_with_a_joiner_ready() -> (Cluster, Workload) {
    let mut cluster = Cluster::plan(3);
    cluster.add_agent();
    let mut cluster = cluster.with("--replace-after", NEVER);
    start_first(&mut cluster, 3).await;
    let load = Workload::with_rows(&cluster).await;
    (cluster, load)
}

/// The node of each copy that had to be made.
fn new_copies(before: &[Placement], after: &[Placement]) -> Vec<usize> {
    before.iter().zip(after).flat_map(|(before, after)| after.holders().filter(|&node| !before.is_on(node))).collect()
}

#[tokio::test]
async fn a_node_joins_under_load_and_only_its_share_moves() {
    let (mut cluster, load) = start_with_a_joiner_ready().await;
    let before = cluster.placements(0).await;
    load.during(async {
        load.progress(&[0, 1, 2]).await;
        cluster.start_all().await;
        cluster.wait_until_settled().await;
        load.progress(&[0, 1, 2, 3]).await;
    })
    .await;
    load.assert_no_errors(&[0, 1, 2]);
    assert_eq!(cluster.connect(3).await.rows(PRIMARIES).await, ["n1 6", "n2 6", "n3 6", "n4 6"]);
    assert_eq!(new_copies(&before, &cluster.placements(0).await), [3; 12]);
    wait_until_tidy(&cluster).await;
    load.check_everything(&cluster).await;
}

#[tokio::test]
async fn an_open_transaction_holds_up_handovers_and_no_other_writer() {
    let (mut cluster, load) = start_with_a_joiner_ready().await;
    let (open, other) = (cluster.connect(0).await, cluster.connect(1).await);
    open.run("CREATE TABLE k (id int PRIMARY KEY)").await;
    open.run("BEGIN; INSERT INTO k SELECT generate_series(1, 1000)").await;
    cluster.agents[3].start();
    other.wait_for_rows("SELECT count(DISTINCT node) FROM gridiron.events WHERE kind = 'held_up'", &["3"]).await;
    for first in (1001..6000).step_by(200) {
        other.run(&format!("INSERT INTO k SELECT generate_series({first}, {})", first + 199)).await;
    }
    open.run("COMMIT").await;
    cluster.wait_until_settled().await;
    assert_eq!(other.rows(PRIMARIES).await, ["n1 6", "n2 6", "n3 6", "n4 6"]);
    assert_eq!(other.row("SELECT count(*) FROM k").await, "6000");
    load.check_everything(&cluster).await;
}

#[tokio::test]
async fn the_leader_is_drained_undrained_and_removed_under_load() {
    let (mut cluster, load) = start_with_rows(Cluster::plan(4)).await;
    let leaving = cluster.leader().await;
    let (name, others) = (cluster.agents[leaving].name.clone(), cluster.all_but(&[leaving]));
    let (before, client) = (cluster.placements(0).await, cluster.connect(others[0]).await);
    load.during(async {
        load.progress(&[0, 1, 2, 3]).await;
        cluster.console(others[0], &["node", "drain", &name]).await.success();
        let drained = cluster.placements(others[0]).await;
        assert!(drained.iter().all(|placement| !placement.is_on(leaving) && placement.backups.len() == 1));
        assert_eq!(new_copies(&before, &drained).len(), 12);
        wait_until_tidy(&cluster).await;
        load.progress(&[0, 1, 2, 3]).await;

        cluster.console(others[0], &["node", "undrain", &name]).await.success();
        client.wait_for_rows(PRIMARIES, &["n1 6", "n2 6", "n3 6", "n4 6"]).await;
        cluster.console(others[0], &["node", "drain", &name]).await.success();
        load.assert_no_errors(&[0, 1, 2, 3]);

        cluster.console(others[0], &["node", "remove", &name]).await.success();
        cluster.agents[leaving].exited().await;
        cluster.wait_for_status(others[0], "nodes_may_fail", 1).await;
        load.progress(&others).await;
    })
    .await;
    load.assert_no_errors(&others);
    assert_eq!(client.rows("SELECT primaries FROM gridiron.nodes").await, ["8"; 3]);
    load.check_everything(&cluster).await;
}

#[tokio::test]
async fn replicated_tables_reach_every_new_node_and_outlive_the_first() {
    let mut cluster = Cluster::plan(1);
    cluster.add_agent();
    cluster.add_agent().as_spare();
    start_first(&mut cluster, 1).await;
    let load = Workload::with_rows(&cluster).await;
    load.during(async {
        load.progress(&[0]).await;
        cluster.start_all().await;
        load.progress(&[0, 1, 2]).await;
    })
    .await;
    load.assert_no_errors(&[0]);
    let client = cluster.connect(2).await;
    let rows = client.row("SELECT count(*) FROM replicated").await;
    let copies = "SELECT node, row_count FROM gridiron.partitions WHERE table_name = 'replicated' ORDER BY node";
    assert_eq!(client.rows(copies).await, ["n1", "n2", "n3"].map(|name| format!("{name} {rows}")));

    cluster.wait_for_status(2, "nodes_may_fail", 1).await;
    cluster.agents[0].kill();
    load.check_everything(&cluster).await;
}

#[tokio::test]
async fn a_node_paused_halfway_through_joining_stops_nobody() {
    let (mut cluster, load) = start_with_a_joiner_ready().await;
    // No shard changes its primary while this is writing to all of them, so the joiner cannot finish first.
    let blocker = cluster.connect(0).await;
    blocker.run("CREATE TABLE held (id int PRIMARY KEY)").await;
    blocker.run("BEGIN; INSERT INTO held SELECT g FROM generate_series(1, 1000) g").await;
    load.during(async {
        cluster.agents[3].start();
        eventually("the joiner to hold a shard", async || {
            let placements = cluster.placements(0).await;
            placements.iter().any(|placement| placement.is_on(3)).then_some(()).ok_or("it holds none".to_owned())
        })
        .await;
        cluster.agents[3].pause();
        assert!(cluster.placements(0).await.iter().filter(|placement| placement.primary == 3).count() < 6);
        blocker.run("ROLLBACK").await;

        assert!(cluster.console(1, &["node", "list"]).await.success().contains("n4"));
        load.progress(&[0, 1, 2]).await;
        cluster.wait_for_status(2, "available", true).await;
        cluster.console(0, &["sql", "-c", "CREATE TABLE meanwhile AS SELECT 7 AS n"]).await.success();

        cluster.agents[3].resume();
        cluster.wait_until_settled().await;
    })
    .await;
    load.assert_no_errors(&[0, 1, 2]);
    let joiner = cluster.connect(3).await;
    assert_eq!(joiner.rows(PRIMARIES).await, ["n1 6", "n2 6", "n3 6", "n4 6"]);
    assert_eq!(joiner.row("SELECT n FROM meanwhile").await, "7");
    load.check_everything(&cluster).await;
}

#[tokio::test]
async fn with_one_node_down_the_holder_of_a_last_copy_cannot_be_drained_or_removed() {
    let (mut cluster, load) = start_with_rows(Cluster::plan(4).with("--replace-after", NEVER)).await;
    let shared = cluster.placements(0).await.remove(0);
    let (kept, down) = (shared.primary, shared.backups[0]);
    let observer = cluster.all_but(&[kept, down])[0];
    cluster.agents[down].kill();
    cluster.wait_until_down(observer, down).await;
    load.write_to_each_table(&cluster.connect(observer).await, 100).await;
    let placements = cluster.placements(observer).await;
    let arenas = cluster.agents[kept].files("shards", "arena");
    for command in ["drain", "remove"] {
        let refusal = cluster.console(observer, &["node", command, &cluster.agents[kept].name]).await.failure();
        assert_eq!(shards_named(&refusal), shards_only_on(&placements, &[kept]), "{refusal}");
    }
    let state = format!("SELECT state FROM gridiron.nodes WHERE name = '{}'", cluster.agents[kept].name);
    assert_eq!(cluster.connect(observer).await.row(&state).await, "up");
    assert_eq!(cluster.placements(observer).await, placements);
    assert_eq!(cluster.agents[kept].files("shards", "arena"), arenas);
    load.check_everything(&cluster).await;
}
