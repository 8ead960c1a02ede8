//! One agent's settings, ports, credentials and signals.

use std::fs;
use std::net::TcpListener;

use rustix::process::Signal;
use tokio::net::TcpStream;

use super::wait_for_http;
use crate::harness::*;

#[tokio::test]
async fn a_flag_comes_before_a_variable_and_a_variable_before_the_file() {
    let mut cluster = Cluster::plan(1);
    let file = cluster.sandbox.write("agent.toml", "shards = 2\nzone = 'file'\ntime-zone = 'Asia/Tokyo'");
    let agent = &mut cluster.agents[0];
    agent.variable("GRIDIRON_CONFIG", &file).variable("GRIDIRON_SHARDS", "3").variable("GRIDIRON_ZONE", "variable");
    agent.argument("--shards", "4");
    cluster.start_all().await;
    let client = cluster.connect(0).await;
    assert_eq!(client.row("SELECT primaries FROM gridiron.nodes").await, "4");
    assert_eq!(client.row("SELECT zone FROM gridiron.nodes").await, "variable");
    assert_eq!(client.row("SHOW TIME ZONE").await, "Asia/Tokyo");
}

#[tokio::test]
async fn a_bad_setting_or_a_taken_port_stops_the_agent_before_it_writes() {
    let mut cluster = Cluster::plan(1);
    let file = cluster.sandbox.write("agent.toml", "shard = 2");
    let agent = &mut cluster.agents[0];
    for (flag, value, cause) in
        [("--config", &*file, "unknown field `shard`"), ("--time-zone", "Mars/Base", "Mars/Base")]
    {
        agent.argument(flag, value).assert_stops(cause).await;
        agent.arguments.clear();
    }
    for (port, name) in [(SQL_PORT, "SQL"), (CLUSTER_PORT, "cluster"), (HTTP_PORT, "HTTP")] {
        let taken = TcpListener::bind((agent.address, port)).unwrap();
        agent.assert_stops(&format!("{name} port {}: Address already in use", taken.local_addr().unwrap())).await;
    }
    assert!(!agent.data_directory.exists());
}

#[tokio::test]
async fn a_second_agent_cannot_use_the_data_directory() {
    let mut cluster = Cluster::start(1).await;
    let mut second = Agent::new(cluster.sandbox.clone(), 2);
    second.data_directory.clone_from(&cluster.agents[0].data_directory);
    second.assert_stops("already in use by another agent").await;
    cluster.wait_until_healthy().await;
}

#[tokio::test]
async fn a_lone_agent_makes_credentials_that_last_and_are_never_logged() {
    let mut cluster = Cluster::plan(1);
    let agent = &mut cluster.agents[0];
    agent.environment.clear();
    for signal in [Signal::TERM, Signal::INT] {
        agent.start();
        wait_for_http(agent, "/ready", 200, "ready").await;
        let [secret, password] = ["secret", "admin-password"].map(|name| {
            let file = agent.data_directory.join(name);
            assert!(agent.log().contains(&file.display().to_string()));
            fs::read_to_string(file).unwrap().trim().to_owned()
        });
        assert!(Client::connect(&agent.url()).await.is_err());
        let _idle = Client::connect(&agent.url().replace(ADMIN_PASSWORD, &password)).await.unwrap();
        agent.signal(signal);
        assert_eq!(agent.exited().await.code(), Some(0));
        assert!(!agent.log().contains(&secret) && !agent.log().contains(&password));
    }
}

#[tokio::test]
async fn http_answers_however_many_connections_sit_idle() {
    let mut cluster = Cluster::plan(1);
    let agent = &mut cluster.agents[0];
    agent.start();
    wait_for_http(agent, "/health", 200, "ok").await;
    let mut idle = Vec::new();
    for _ in 0..300 {
        idle.push(TcpStream::connect((agent.address, HTTP_PORT)).await.unwrap());
    }
    for line in ["gridiron_ready 1", "gridiron_primaries 24", "gridiron_nodes{state=\"up\"} 1", "# EOF"] {
        wait_for_http(agent, "/metrics", 200, &format!("\n{line}\n")).await;
    }
    wait_for_http(agent, "/other", 404, "").await;
}
