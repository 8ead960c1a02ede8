//! The workload's checks can fail. Each test here plays the part of a server that is wrong in one way.

use crate::harness::{Client, Cluster};
use crate::workload::{Ledger, Method, SCHEMA, Shape, Statement};

const SHAPE: Shape = Shape { table: "keyless", method: Method::Values, rows: 5 };

async fn check_after(misdeed: impl AsyncFnOnce(&Ledger, &Client)) {
    let cluster = Cluster::start(1).await;
    let (ledger, client) = (Ledger::default(), cluster.connect(0).await);
    client.run(SCHEMA).await;
    misdeed(&ledger, &client).await;
    ledger.check(&client, SHAPE.table).await;
}

#[tokio::test]
#[should_panic(expected = "keyless lacks 1 statements")]
async fn an_acknowledged_statement_that_is_lost_is_caught() {
    check_after(async |ledger, _| ledger.acknowledge(&ledger.begin(SHAPE))).await;
}

#[tokio::test]
#[should_panic(expected = "whole and once")]
async fn a_statement_that_is_applied_twice_is_caught() {
    check_after(async |ledger, client| ledger.write(client, SHAPE).await.unwrap().send(client).await.unwrap()).await;
}

#[tokio::test]
#[should_panic(expected = "whole and once")]
async fn a_part_of_a_statement_is_caught() {
    check_after(async |ledger, client| {
        Statement { shape: Shape { rows: 4, ..SHAPE }, ..ledger.begin(SHAPE) }.send(client).await.unwrap();
    })
    .await;
}

#[tokio::test]
#[should_panic(expected = "which was refused with 25P02")]
async fn a_refused_statement_that_is_applied_is_caught() {
    check_after(async |ledger, client| {
        client.error("BEGIN; SELECT 1 / 0").await;
        ledger.write(client, SHAPE).await.unwrap_err();
        client.run("ROLLBACK").await;
        ledger.statements(SHAPE.table, false)[0].send(client).await.unwrap();
    })
    .await;
}
