//! `kill -9` of every agent during a load, and a restart in any order.

use std::cell::Cell;
use std::time::Duration;

use bytes::Bytes;
use futures::SinkExt;
use rand::prelude::*;
use tokio::time::sleep;
use tokio_postgres::error::SqlState;

use crate::harness::{Client, Cluster, describe_error, eventually, setting};
use crate::workload::{LARGE_ROWS, Ledger, Method, SCHEMA, Shape, TABLES};

const WRITERS: [Shape; 9] = [
    Shape { table: "partitioned", method: Method::Values, rows: 1 },
    Shape { table: "partitioned", method: Method::Values, rows: 40 },
    Shape { table: "partitioned", method: Method::Copy, rows: 700 },
    Shape { table: "partitioned", method: Method::Copy, rows: LARGE_ROWS },
    Shape { table: "replicated", method: Method::Values, rows: 10 },
    Shape { table: "replicated", method: Method::Select, rows: 300 },
    Shape { table: "replicated", method: Method::Copy, rows: LARGE_ROWS / 4 },
    Shape { table: "keyless", method: Method::Values, rows: 20 },
    Shape { table: "keyless", method: Method::Select, rows: LARGE_ROWS },
];

/// One for each order in which three agents can start.
const START_ORDERS: [[usize; 3]; 6] = [[2, 1, 0], [0, 1, 2], [1, 2, 0], [0, 2, 1], [2, 0, 1], [1, 0, 2]];

#[tokio::test]
async fn three_agents_killed_during_a_load_keep_whole_statements() {
    crash_repeatedly(3).await;
}

#[tokio::test]
async fn one_agent_killed_during_a_load_keeps_whole_statements() {
    crash_repeatedly(1).await;
}

async fn crash_repeatedly(size: u8) {
    let mut random = StdRng::seed_from_u64(setting("SEED").unwrap_or(1));
    let mut cluster = Cluster::start(size).await;
    cluster.connect(0).await.run(SCHEMA).await;
    let ledger = Ledger::default();
    for (round, order) in START_ORDERS.iter().cycle().take(setting("CRASHES").unwrap_or(6)).enumerate() {
        // Without the large statements, far more commits are under way at the moment of the crash.
        let shapes: Vec<Shape> = WRITERS.into_iter().filter(|shape| round % 3 == 1 || shape.rows < 1000).collect();
        if round % 3 == 2 {
            cluster.force_checkpoint().await;
        }
        load_until_killed(&mut cluster, &ledger, &shapes, &mut random).await;
        if round % 2 == 1 {
            // A second crash, during recovery.
            cluster.agents.iter_mut().for_each(|agent| agent.start());
            sleep(Duration::from_millis(random.random_range(20..600))).await;
            cluster.kill_all();
        }
        for &node in order.iter().filter(|&&node| node < usize::from(size)) {
            cluster.agents[node].start();
            sleep(Duration::from_millis(random.random_range(0..400))).await;
        }
        cluster.wait_until_healthy().await;
        check_and_finish_the_load(&cluster.connect_to_each().await, &ledger).await;
    }
}

/// Runs a writer for each shape, and kills the agents a random while after each writer has had an acknowledgement.
async fn load_until_killed(cluster: &mut Cluster, ledger: &Ledger, shapes: &[Shape], random: &mut StdRng) {
    let mut clients = Vec::new();
    for _ in shapes {
        clients.push(cluster.connect(random.random_range(0..cluster.agents.len())).await);
    }
    let (writers_acknowledged, is_killed) = (Cell::new(0), Cell::new(false));
    let write = async |(client, shape): (&Client, &Shape)| {
        let mut outcome = ledger.write(client, *shape).await;
        writers_acknowledged.update(|count| count + 1);
        loop {
            match outcome {
                Ok(_) => outcome = ledger.write(client, *shape).await,
                Err(error) => return assert!(is_killed.get(), "{shape:?} failed: {}", describe_error(&error)),
            }
        }
    };
    let kill = async {
        eventually("every writer's first acknowledgement", async || match writers_acknowledged.get() {
            count if count == shapes.len() => Ok(()),
            count => Err(format!("{count} have one")),
        })
        .await;
        sleep(Duration::from_millis(random.random_range(0..500))).await;
        is_killed.set(true);
        cluster.kill_all();
    };
    tokio::join!(futures::future::join_all(clients.iter().zip(shapes).map(write)), kill);
}

/// Every node must hold the same whole statements. Those that were lost can then be sent again, so nothing of them
/// holds a key, and those that were kept cannot.
async fn check_and_finish_the_load(clients: &[Client], ledger: &Ledger) {
    for table in TABLES {
        let present = ledger.check(&clients[0], table).await;
        for client in &clients[1..] {
            assert_eq!(ledger.check(client, table).await, present, "the nodes disagree about {table}");
        }
        for (statement, client) in ledger.statements(table, false).iter().zip(clients.iter().cycle()) {
            if !present.contains(&statement.number) {
                let outcome = statement.send(client).await;
                outcome.unwrap_or_else(|error| panic!("sending {statement:?} again: {}", describe_error(&error)));
            }
            ledger.acknowledge(statement);
        }
        if table != "keyless" {
            let kept = ledger.statements(table, true);
            for (statement, client) in kept.iter().step_by(kept.len() / 20 + 1).zip(clients.iter().cycle()) {
                let insert = format!("INSERT INTO {table} VALUES ({}, 0, '')", statement.keys().end - 1);
                assert_eq!(client.error(&insert).await.code(), &SqlState::UNIQUE_VIOLATION, "{statement:?}");
            }
        }
    }
}

#[tokio::test]
async fn a_copy_that_never_ended_leaves_nothing_after_a_crash() {
    let mut cluster = Cluster::start(3).await;
    let clients = cluster.connect_to_each().await;
    clients[0].run(SCHEMA).await;
    let ledger = Ledger::default();
    let mut open_copies = Vec::new();
    for (client, table) in clients.iter().zip(TABLES) {
        ledger.write(client, Shape { table, method: Method::Copy, rows: 100 }).await.expect("a small load");
        let statement = ledger.begin(Shape { table, method: Method::Copy, rows: 2 * LARGE_ROWS });
        let mut sink = Box::pin(client.copy_in(&format!("COPY {table} FROM STDIN")).await.expect("start a COPY"));
        for message in statement.copy_data().as_bytes().chunks(1 << 16) {
            sink.send(Bytes::copy_from_slice(message)).await.expect("send rows");
        }
        open_copies.push(sink);
    }
    cluster.kill_all();
    cluster.start_all().await;
    for client in cluster.connect_to_each().await {
        for table in TABLES {
            assert_eq!(client.row(&format!("SELECT count(*) FROM {table}")).await, "100");
            assert_eq!(ledger.check(&client, table).await.len(), 1);
        }
    }
}

#[tokio::test]
async fn created_and_dropped_tables_stay_so_after_a_crash() {
    let mut cluster = Cluster::start(3).await;
    let clients = cluster.connect_to_each().await;
    clients[0].run("CREATE TABLE dropped (id int PRIMARY KEY); CREATE TABLE remade (id int PRIMARY KEY)").await;
    clients[1].run("INSERT INTO remade SELECT generate_series FROM generate_series(1, 100)").await;
    clients[2].run("DROP TABLE dropped, remade").await;
    clients[1].run("CREATE TABLE remade (name text PRIMARY KEY)").await;
    clients[0].run("INSERT INTO remade VALUES ('new')").await;
    cluster.kill_all();
    cluster.start_all().await;
    for client in cluster.connect_to_each().await {
        assert_eq!(client.sqlstate("SELECT * FROM dropped").await, "42P01");
        assert_eq!(client.rows("SELECT * FROM remade").await, ["new"]);
    }
}
