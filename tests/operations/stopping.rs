//! SIGTERM: the node lets its clients finish, hands over and exits with 0, whatever state the others are in.

use rustix::process::Signal;

use crate::harness::Cluster;
use crate::protocol::wire::Wire;

#[tokio::test]
async fn an_idle_client_is_let_go_and_one_in_a_transaction_may_finish() {
    let mut cluster = Cluster::start(3).await;
    let client = cluster.connect(1).await;
    client.run("CREATE TABLE t (id int PRIMARY KEY)").await;
    let url = cluster.agents[0].url();
    let (mut idle, mut busy) = (Wire::log_in(&url).await, Wire::log_in(&url).await);
    busy.say("Query BEGIN; INSERT INTO t SELECT generate_series(1, 100)").await;
    busy.converse("< Complete BEGIN\n< Complete INSERT 0 100\n< Ready T").await;
    cluster.agents[0].signal(Signal::TERM);
    idle.converse("< FATAL 57P01\n< Closed").await;
    busy.converse("> Query COMMIT\n< Complete COMMIT\n< Ready I\n< FATAL 57P01\n< Closed").await;
    assert!(cluster.agents[0].exited().await.success());
    assert_eq!(client.row("SELECT count(*) FROM t").await, "100");
    client.wait_for_rows("SELECT state, primaries FROM gridiron.nodes WHERE name = 'n1'", &["down 0"]).await;
}

#[tokio::test]
async fn all_nodes_stop_at_once_and_so_does_one_with_no_quorum() {
    let mut cluster = Cluster::start(3).await;
    cluster.connect(0).await.run("CREATE TABLE t AS SELECT generate_series(1, 1000)").await;
    cluster.agents.iter().for_each(|agent| agent.signal(Signal::TERM));
    for agent in &mut cluster.agents {
        assert!(agent.exited().await.success());
    }
    cluster.agents[0].start();
    cluster.wait_for_status(0, "quorum", false).await;
    assert!(cluster.agents[0].terminate().await.success());
    cluster.start_all().await;
    assert_eq!(cluster.connect(0).await.row("SELECT count(*) FROM t").await, "1000");
}
