//! Agents that find each other, lose each other, and are turned away.

use std::fs;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::wait_for_http;
use crate::harness::*;

async fn with_rows(plan: Cluster) -> Cluster {
    let cluster = plan.run().await;
    let client = cluster.connect(0).await;
    client.run("CREATE TABLE t (id int PRIMARY KEY)").await;
    client.run("INSERT INTO t SELECT g FROM generate_series(1, 100) g").await;
    cluster
}

async fn assert_all_rows(agent: &Agent) {
    assert_eq!(agent.connect().await.row("SELECT sum(id) FROM t").await, "5050");
}

#[tokio::test]
async fn founders_say_whom_they_await_and_stop_cleanly_meanwhile() {
    let mut cluster = Cluster::plan(3);
    for node in [2, 0] {
        cluster.agents[node].start();
    }
    wait_for_http(&cluster.agents[0], "/ready", 503, "waiting for n2, 127.").await;
    wait_for_http(&cluster.agents[0], "/health", 200, "ok").await;
    let states = "SELECT state FROM gridiron.nodes ORDER BY name";
    cluster.connect(2).await.wait_for_rows(states, &["joining", "down", "joining"]).await;
    assert_eq!(cluster.agents[0].terminate().await.code(), Some(0));
    cluster.start_all().await;
    cluster.connect(1).await.wait_for_rows("SELECT primaries FROM gridiron.nodes", &["8", "8", "8"]).await;
}

#[tokio::test]
async fn killed_agents_restart_in_another_order_on_new_addresses() {
    let mut cluster = with_rows(Cluster::plan(3)).await;
    cluster.kill_all();
    for (agent, host) in cluster.agents.iter_mut().zip(11..) {
        agent.address = cluster.sandbox.address(host);
        agent.arguments = vec!["--join".into(), cluster.sandbox.address(12).to_string()];
    }
    cluster.agents[2].start();
    wait_for_http(&cluster.agents[2], "/ready", 503, "waiting for a quorum").await;
    cluster.start_all().await;
    assert_all_rows(&cluster.agents[2]).await;
}

#[tokio::test]
async fn a_wiped_agent_founds_nothing_and_no_query_passes_over_its_lost_shards() {
    let mut cluster = with_rows(Cluster::plan(3).with("--backups", "0")).await;
    cluster.kill_all();
    let (wiped, kept) = (cluster.agents[0].data_directory.clone(), cluster.sandbox.directory().join("kept"));
    fs::rename(&wiped, &kept).unwrap();
    cluster.agents[0].start();
    wait_for_http(&cluster.agents[0], "/ready", 503, "waiting for n2, n3").await;
    cluster.agents[1..].iter_mut().for_each(Agent::start);
    let former = "SELECT primaries FROM gridiron.nodes WHERE name LIKE 'n1~%' AND state = 'down'";
    cluster.connect(1).await.wait_for_rows(former, &["8"]).await;
    let error = cluster.connect(1).await.error("SELECT sum(id) FROM t").await;
    assert!(error.message().contains("n1~"), "{error}");

    // The disk turns up after all.
    let found = cluster.add_agent();
    (found.name, found.data_directory) = ("n1".into(), kept);
    cluster.start_all().await;
    assert_all_rows(&cluster.agents[0]).await;
    cluster.connect(1).await.wait_for_rows("SELECT primaries FROM gridiron.nodes WHERE name = 'n1'", &["8"]).await;
}

#[tokio::test]
async fn a_paused_agent_is_called_down_and_comes_back() {
    let mut cluster = with_rows(Cluster::plan(3)).await;
    cluster.agents[0].pause();
    assert_all_rows(&cluster.agents[1]).await;
    cluster.connect(1).await.wait_for_rows("SELECT name FROM gridiron.nodes WHERE state = 'down'", &["n1"]).await;
    cluster.agents[0].resume();
    cluster.wait_until_healthy().await;
    assert_all_rows(&cluster.agents[1]).await;
}

#[tokio::test]
async fn an_agent_with_data_is_turned_away_with_its_files_untouched() {
    let (cluster, mut other) = (Cluster::start(1).await, with_rows(Cluster::plan(1)).await);
    other.kill_all();
    let outsider = other.agents[0].argument("--join", &cluster.agents[0].address.to_string());
    let before = outsider.image();
    outsider.assert_stops("belongs to another cluster").await;
    outsider.variable("GRIDIRON_SECRET", "another-secret-0123456789").assert_stops("different cluster secret").await;
    assert!(outsider.image() == before, "files changed");
    assert_eq!(cluster.connect(0).await.rows("SELECT name FROM gridiron.nodes").await, ["n1"]);
}

#[tokio::test]
async fn a_stranger_on_the_cluster_port_is_dropped_with_the_cause_and_no_file_touched() {
    let cluster = with_rows(Cluster::plan(1)).await;
    let agent = &cluster.agents[0];
    let before = agent.image_of("shards");
    let (mut stranger, mut reply) = (TcpStream::connect((agent.address, CLUSTER_PORT)).await.unwrap(), Vec::new());
    stranger.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
    let _ = in_time("the stranger to be dropped", stranger.read_to_end(&mut reply)).await;
    assert!(reply.len() < 32, "it was told {reply:?}");
    let is_logged = || agent.log().contains("does not speak the protocol");
    eventually("the cause to be logged", async || is_logged().then_some(()).ok_or_else(|| agent.log())).await;
    assert!(agent.image_of("shards") == before, "files changed");
    assert_all_rows(agent).await;
}

#[tokio::test]
async fn a_joiner_needs_a_name_of_its_own_and_no_password() {
    let mut cluster = with_rows(Cluster::plan(1)).await;
    let joiner = cluster.add_agent();
    joiner.environment.remove("GRIDIRON_ADMIN_PASSWORD");
    joiner.name = "n1".into();
    joiner.assert_stops("already has a node with the name n1").await;
    assert!(!joiner.data_directory.join("shards").exists());
    joiner.name = "n2".into();
    cluster.start_all().await;
    assert_all_rows(&cluster.agents[1]).await;
}

#[tokio::test]
async fn the_secret_can_be_changed_while_all_are_stopped() {
    let mut cluster = with_rows(Cluster::plan(3)).await;
    for agent in &mut cluster.agents {
        assert_eq!(agent.terminate().await.code(), Some(0));
        agent.variable("GRIDIRON_SECRET", "another-secret-0123456789");
    }
    cluster.start_all().await;
    assert_all_rows(&cluster.agents[0]).await;
}
