//! `gridiron status`, through a cluster's life.

use serde_json::Value;

use crate::harness::{Cluster, SQL_PORT, eventually, finish};

/// Waits until `status` through the first agent fails and says this.
async fn until_status_says(cluster: &Cluster, words: &str) {
    eventually(&format!("status to say {words:?}"), async || {
        let run = cluster.console(0, &["status"]).await;
        if run.status.code() == Some(1) && run.stdout.contains(words) { Ok(()) } else { Err(format!("{run:?}")) }
    })
    .await;
}

#[tokio::test]
async fn status_follows_founding_and_failures() {
    let mut cluster = Cluster::plan(3);
    let mut waiting = cluster.console_command(0);
    waiting.args(["status", "--wait", "100"]);
    let waiting = tokio::spawn(finish(waiting));
    assert!(cluster.console(0, &["status", "--wait", "0.2"]).await.failure().contains("could not connect"));

    cluster.agents[0].start();
    until_status_says(&cluster, "forming: no data is available yet; n1 awaits n2, n3").await;

    cluster.start_all().await;
    let healthy = waiting.await.unwrap().success();
    assert!(healthy.starts_with("The cluster is healthy: all data is available.\n1 more node may fail"), "{healthy}");
    let printed = cluster.console(1, &["status", "--wait", "100", "--format", "json"]).await.success();
    let row = &serde_json::from_str::<Value>(&printed).unwrap()[0];
    assert_eq!((&row["available"], &row["nodes_may_fail"]), (&true.into(), &1.into()));

    cluster.agents[2].kill();
    until_status_says(&cluster, "degraded: all data is available.\n0 more nodes may fail").await;
    until_status_says(&cluster, "Not settled: waiting for n3").await;
    let nodes = cluster.console(0, &["node", "list"]).await.success();
    let names: Vec<&str> = nodes.lines().filter_map(|line| Some(line.split_once('|')?.0.trim())).collect();
    assert_eq!(names, ["name", "n1", "n2", "n3"]);

    cluster.agents[1].kill();
    until_status_says(&cluster, "has no quorum and awaits n2, n3.\n0 more nodes may fail").await;
}

#[tokio::test]
async fn status_names_the_shards_that_have_no_copy_left() {
    let mut cluster = Cluster::plan(3).with("--backups", "0").run().await;
    assert!(cluster.console(0, &["status", "--wait", "100"]).await.success().contains("no backups"));
    cluster.agents[2].kill();
    until_status_says(&cluster, "waiting for n3 to serve 8 shards").await;
}

#[tokio::test]
async fn status_passes_over_a_host_that_has_no_quorum() {
    let mut cluster = Cluster::start(1).await;
    let absent = cluster.sandbox.address(3).to_string();
    cluster.add_agent().argument("--join", &absent).argument("--founders", "n2,n3").start();
    cluster.wait_for_status(1, "state", "forming").await;
    let [first, second] = [1, 0].map(|node| format!("{}:{SQL_PORT}", cluster.agents[node].address));
    let url = cluster.agents[1].url().replace(&first, &format!("{first},{second}"));
    assert!(cluster.console(1, &["status", "--url", &url]).await.success().contains("healthy"));
}
