//! A full disk refuses writes and nothing else, until there is room.

use crate::harness::{Client, Cluster, describe_error, eventually};
use crate::small_disk::SmallDisk;
use crate::workload::{LARGE_ROWS, Method, Shape, TABLES, Workload};

const DISK_BYTES: u64 = 96 << 20;

#[tokio::test]
async fn on_a_lone_node() {
    fill_the_last_nodes_disk(1).await;
}

#[tokio::test]
async fn on_one_node_of_three() {
    fill_the_last_nodes_disk(3).await;
}

async fn write(load: &Workload, client: &Client, table: &'static str, rows: u64) -> Result<(), String> {
    let outcome = load.ledger.write(client, Shape { table, method: Method::Select, rows }).await;
    outcome.map(drop).map_err(|error| describe_error(&error))
}

/// Room that the log has reserved takes some more writes first.
async fn write_until_refused(load: &Workload, client: &Client, table: &'static str, rows: u64) {
    let refusal = eventually("a write to be refused", async || {
        write(load, client, table, rows).await.err().ok_or("it was accepted".to_owned())
    });
    let refusal = refusal.await;
    assert!(refusal.starts_with("53100"), "{refusal}");
}

async fn fill_the_last_nodes_disk(size: u8) {
    let (mut plan, last) = (Cluster::plan(size), usize::from(size) - 1);
    let disk = SmallDisk::mount(&plan.sandbox, DISK_BYTES);
    plan.agents[last].data_directory = disk.data_directory();
    let mut cluster = plan.run().await;
    let load = Workload::with_rows(&cluster).await;

    for restarts in [false, true] {
        disk.fill();
        let clients = cluster.connect_to_each().await;
        write_until_refused(&load, &clients[0], "partitioned", LARGE_ROWS).await;
        for (table, client) in TABLES.into_iter().zip(clients.iter().cycle()) {
            write_until_refused(&load, client, table, 3000).await;
        }
        if restarts {
            cluster.agents[last].kill();
            cluster.agents[last].start();
            load.check_through(&cluster.connect(0).await).await;
        } else {
            load.check_everything(&cluster).await;
        }

        disk.make_room();
        let client = cluster.connect(0).await;
        eventually("writes to resume", async || write(&load, &client, "partitioned", 3000).await).await;
        cluster.wait_until_settled().await;
        load.write(&client, "partitioned", LARGE_ROWS).await;
        load.during(load.progress(&cluster.started())).await;
        load.assert_no_errors(&cluster.started());
    }
    cluster.kill_all();
    cluster.start_all().await;
    load.check_everything(&cluster).await;
}
