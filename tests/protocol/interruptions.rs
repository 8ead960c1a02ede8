//! Statements that end early: cancelled, out of time, abandoned, or cut short by a shutdown.

use futures::FutureExt;
use tokio_postgres::NoTls;

use super::wire::Wire;
use crate::harness::{Cluster, eventually};

/// Far more rows than any memory holds, so they can only be streamed.
const ENDLESS_ROWS: &str = "SELECT g FROM generate_series(1, 1000000000000000) g";
const ENDLESS_WORK: &str = "SELECT sum(g % 7) FROM generate_series(1, 1000000000000000) g";

#[tokio::test]
async fn a_cancel_request_stops_a_statement_and_its_transaction() {
    let cluster = Cluster::start(1).await;
    let client = cluster.connect(0).await;
    for sql in [ENDLESS_WORK, ENDLESS_ROWS, &format!("CREATE TABLE t AS {ENDLESS_ROWS}")] {
        client.run("BEGIN").await;
        let mut running = Box::pin(client.error(sql));
        // A request that overtakes the statement cancels nothing.
        let error = eventually("the statement to be cancelled", async || {
            let finished = (&mut running).now_or_never();
            if finished.is_none() {
                client.cancel_token().cancel_query(NoTls).await.expect("a cancel request");
            }
            finished.ok_or("it is still running".to_owned())
        });
        assert_eq!(error.await.message(), "canceling statement due to user request");
        assert_eq!(client.sqlstate("SELECT 1").await, "25P02");
        client.run("ROLLBACK").await;
    }
}

#[tokio::test]
async fn the_time_limit_covers_work_streaming_and_copy() {
    let cluster = Cluster::start(1).await;
    let client = cluster.connect(0).await;
    client.run("CREATE TABLE t (id int)").await;
    let limited = |sql| format!("SET LOCAL statement_timeout = 200; {sql}");
    for sql in [ENDLESS_WORK, ENDLESS_ROWS] {
        assert_eq!(client.error(&limited(sql)).await.message(), "canceling statement due to statement timeout");
    }
    let mut wire = Wire::log_in(&cluster.agents[0].url()).await;
    wire.say(&format!("Query {}", limited("COPY t FROM STDIN"))).await;
    wire.say("CopyData 1\\n").await;
    wire.converse("< Complete SET\n< CopyIn format 0, 1 columns\n< ERROR 57014\n< Ready I").await;
    assert_eq!(client.row("SELECT count(*) FROM t").await, "0");
}

#[tokio::test]
async fn a_client_that_vanishes_in_the_middle_of_a_statement_frees_its_keys() {
    let cluster = Cluster::start(1).await;
    let client = cluster.connect(0).await;
    client.run("CREATE TABLE t (id int PRIMARY KEY)").await;
    for (id, sql) in [(1, ENDLESS_WORK), (2, ENDLESS_ROWS)] {
        let mut wire = Wire::log_in(&cluster.agents[0].url()).await;
        wire.say(&format!("Query BEGIN; INSERT INTO t VALUES ({id})")).await;
        wire.converse("< Complete BEGIN\n< Complete INSERT 0 1\n< Ready T").await;
        wire.say(&format!("Query {sql}")).await;
        drop(wire);
        assert_eq!(client.run(&format!("INSERT INTO t VALUES ({id})")).await.count, 1);
    }
}

#[tokio::test]
async fn a_shutdown_tells_idle_clients_and_does_not_wait_for_one_that_has_stopped_reading() {
    let mut cluster = Cluster::start(1).await;
    let url = cluster.agents[0].url();
    let (mut idle, mut stalled) = (Wire::log_in(&url).await, Wire::log_in(&url).await);
    stalled.converse(&format!("> Query {ENDLESS_ROWS}\n< Columns g:20:-1:0\n< Row 1")).await;
    assert!(cluster.agents[0].terminate().await.success());
    idle.converse("< FATAL 57P01\n< Closed").await;
}
