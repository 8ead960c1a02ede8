//! The files of `tests/sql/`, each on a fresh cluster of one node and of three.

use crate::harness::{Agent, Cluster};
use crate::slt::{Server, assert_no_failures, chosen_files, run_file};

/// No answer may depend on the zone of the machine that an agent runs on.
const MACHINE_ZONES: [&str; 3] = ["America/Los_Angeles", "Asia/Kathmandu", "Pacific/Kiritimati"];

#[tokio::test]
async fn on_one_node() {
    check_files(1, &["gridiron", "one_node"]).await;
}

#[tokio::test]
async fn on_three_nodes() {
    check_files(3, &["gridiron", "three_nodes"]).await;
}

async fn check_files(size: u8, labels: &'static [&'static str]) {
    let mut failed_files = Vec::new();
    for path in chosen_files() {
        let name = path.display().to_string();
        // A task for each file, so that one that fails shows its agents' logs and the rest still run.
        let check = async move {
            let mut cluster = Cluster::plan(size);
            for (agent, zone) in cluster.agents.iter_mut().zip(MACHINE_ZONES) {
                agent.variable("TZ", zone);
            }
            cluster.start_all().await;
            let mut server = Server::connect(labels, cluster.agents.iter().map(Agent::url).collect()).await;
            assert_no_failures(&run_file(&path, &mut server).await.failures);
        };
        let tasks = tokio::task::LocalSet::new();
        if tasks.run_until(tasks.spawn_local(check)).await.is_err() {
            failed_files.push(name);
        }
    }
    assert!(failed_files.is_empty(), "failed: {failed_files:?}");
}
