//! Nodes that come back: behind the others, from the past, empty, or at another address.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::SystemTime;

use super::{NEVER, start_with_rows};
use crate::harness::{Agent, Cluster, eventually};
use crate::workload::LARGE_ROWS;

#[tokio::test]
async fn no_old_row_comes_back_with_a_node_that_missed_its_removal() {
    let mut cluster = Cluster::start(3).await;
    let client = cluster.connect(1).await;
    let fill = async |note: &str, step: u32| {
        for (table, template) in [("spread", "partitioned"), ("copied", "replicated")] {
            client.run(&format!("DROP TABLE IF EXISTS {table}")).await;
            client
                .run(&format!("CREATE TABLE {table} (id int PRIMARY KEY, note text) WITH (template = '{template}')"))
                .await;
            // The first statement's rows go to arenas, and the second's through the log.
            for (first, last) in [(1000, 100_000), (step, 999)] {
                let series = format!("generate_series({first}, {last}, {step}) g");
                client.run(&format!("INSERT INTO {table} SELECT g, repeat('{note}', 30) FROM {series}")).await;
            }
        }
    };
    fill("old", 1).await;
    client.run("CREATE TABLE dropped AS SELECT g FROM generate_series(1, 1000) g").await;
    cluster.agents[2].kill();
    fill("new", 10).await;
    client.run("DROP TABLE dropped").await;
    cluster.force_checkpoint().await;
    cluster.agents[2].start();
    cluster.wait_until_settled().await;
    cluster.agents[0].kill();
    for client in cluster.connect_to_each().await {
        for table in ["spread", "copied"] {
            assert_eq!(
                client.rows(&format!("SELECT left(note, 3), count(*) FROM {table} GROUP BY 1")).await,
                ["new 10000"]
            );
        }
        assert_eq!(client.sqlstate("SELECT * FROM dropped").await, "42P01");
    }
    assert_eq!(client.run("INSERT INTO spread SELECT g FROM generate_series(1, 2000, 10) g").await.count, 200);
}

fn arenas_as_written(agent: &Agent) -> BTreeMap<PathBuf, SystemTime> {
    let stamp = |path: PathBuf| Some((path.file_name()?.into(), path.metadata().ok()?.modified().ok()?));
    agent.files("shards", "arena").into_iter().filter_map(stamp).collect()
}

#[tokio::test]
async fn a_restart_within_the_grace_period_moves_nothing_and_fetches_only_what_it_missed() {
    let (mut cluster, load) = start_with_rows(Cluster::plan(4).with("--replace-after", NEVER)).await;
    let manifests = |cluster: &Cluster| [0, 1, 2].map(|node| cluster.agents[node].files("shards", "manifest"));
    let (placements, manifests_before) = (cluster.placements(0).await, manifests(&cluster));
    cluster.agents[3].kill();
    let old_arenas = arenas_as_written(&cluster.agents[3]);
    assert!(old_arenas.len() >= 12, "{old_arenas:?}");

    let client = cluster.connect(0).await;
    load.write(&client, "keyless", LARGE_ROWS).await;
    load.write_to_each_table(&client, 100).await;
    assert_eq!(manifests(&cluster), manifests_before);
    cluster.agents[3].start();
    cluster.wait_until_settled().await;
    assert_eq!(cluster.placements(0).await, placements);
    assert_eq!(manifests(&cluster), manifests_before);
    let arenas = arenas_as_written(&cluster.agents[3]);
    assert!(arenas.len() > old_arenas.len(), "it fetched nothing");
    for (name, written) in &old_arenas {
        assert_eq!(arenas.get(name), Some(written), "{name:?} was written again");
    }
    load.check_everything(&cluster).await;
}

#[tokio::test]
async fn an_old_copy_of_a_data_directory_takes_nothing_back_in_time() {
    let (mut cluster, load) = start_with_rows(Cluster::plan(3).with("--replace-after", NEVER)).await;
    cluster.agents[0].kill();
    let old = cluster.agents[0].image();
    cluster.start_all().await;
    for stops_all in [false, true] {
        load.during(load.progress(&[0, 1, 2])).await;
        if stops_all {
            // Nobody calls it down, so by the map it is still the primary of a third of the shards.
            cluster.kill_all();
        }
        cluster.agents[0].restore(&old);
        load.during(async {
            cluster.start_all().await;
            cluster.wait_until_settled().await;
            load.progress(&[0, 1, 2]).await;
        })
        .await;
        load.check_everything(&cluster).await;
    }
    cluster.agents[1].kill();
    load.check_everything(&cluster).await;
}

#[tokio::test]
async fn killed_nodes_restart_in_any_order_on_new_addresses() {
    let (mut cluster, load) = start_with_rows(Cluster::plan(3)).await;
    for order in [[2, 1, 0], [0, 2, 1], [1, 0, 2]] {
        load.write_to_each_table(&cluster.connect(order[0]).await, 100).await;
        cluster.kill_all();
        cluster.move_to_new_addresses();
        for node in order {
            cluster.agents[node].start();
            cluster.connect(node).await;
        }
        cluster.wait_until_healthy().await;
        load.check_everything(&cluster).await;
    }
}

#[tokio::test]
async fn an_empty_node_that_starts_first_founds_nothing_and_is_refilled() {
    let (mut cluster, load) = start_with_rows(Cluster::plan(3)).await;
    let cluster_id = cluster.connect(0).await.row("SELECT id FROM gridiron.cluster").await;
    cluster.kill_all();
    cluster.agents[0].wipe();
    cluster.agents[0].start();
    eventually("status to say whom n1 awaits", async || {
        let run = cluster.console(0, &["status"]).await;
        if run.status.code() == Some(1) && run.stdout.contains("awaits n2, n3") {
            Ok(())
        } else {
            Err(format!("{run:?}"))
        }
    })
    .await;
    assert_eq!(cluster.connect(0).await.row("SELECT founded FROM gridiron.cluster").await, "f");

    cluster.start_all().await;
    cluster.wait_for_status(0, "nodes_may_fail", 1).await;
    assert_eq!(cluster.connect(0).await.row("SELECT id FROM gridiron.cluster").await, cluster_id);
    cluster.agents[1].kill();
    load.check_everything(&cluster).await;
}
