//! One node of three fails under load. Clients of the other two see a pause, and nothing else.

use std::time::Duration;

use futures::future::join_all;

use super::{Fault, NEVER, start_with_rows};
use crate::harness::{Client, Cluster, eventually};
use crate::workload::{LARGE_ROWS, Method, Protocol, Shape, TABLES};

#[tokio::test]
async fn a_killed_follower_and_a_killed_leader_cost_no_error_and_no_row() {
    fail_follower_then_leader(Fault::Kill).await;
}

#[tokio::test]
async fn a_paused_follower_and_a_paused_leader_cost_no_error_and_no_row() {
    fail_follower_then_leader(Fault::Pause).await;
}

#[tokio::test]
async fn a_terminated_follower_and_a_terminated_leader_cost_no_error_and_no_row() {
    fail_follower_then_leader(Fault::Terminate).await;
}

#[tokio::test]
async fn a_wiped_follower_and_a_wiped_leader_cost_no_error_and_no_row() {
    fail_follower_then_leader(Fault::Wipe).await;
}

async fn fail_follower_then_leader(fault: Fault) {
    let (mut cluster, load) = start_with_rows(Cluster::plan(3)).await;
    load.during(async {
        for is_leader in [false, true] {
            load.progress(&[0, 1, 2]).await;
            let victim = if is_leader { cluster.leader().await } else { cluster.follower().await };
            let survivors = cluster.all_but(&[victim]);
            let method = if is_leader { Method::Copy } else { Method::Select };
            let bulk = load.try_write(survivors[0], Shape { table: "partitioned", method, rows: LARGE_ROWS });
            let arenas = cluster.agents[victim].files("shards", "arena");
            let strike_amid_the_bulk = async {
                let is_under_way = || cluster.agents[victim].files("shards", "arena") != arenas;
                eventually("a new arena", async || is_under_way().then_some(()).ok_or(String::new())).await;
                fault.inflict(&mut cluster.agents[victim]).await;
            };
            tokio::join!(bulk, strike_amid_the_bulk);
            load.progress(&survivors).await;
            assert!(cluster.placements(survivors[0]).await.iter().all(|placement| !placement.is_on(victim)));

            fault.end(&mut cluster.agents[victim]);
            cluster.wait_until_settled().await;
            cluster.wait_for_status(victim, "nodes_may_fail", 1).await;
            load.progress(&[0, 1, 2]).await;
            load.assert_no_errors(&survivors);
        }
    })
    .await;
    load.check_everything(&cluster).await;
    let nodes = cluster.connect(0).await.rows("SELECT name, primaries FROM gridiron.nodes ORDER BY name").await;
    assert_eq!(nodes, ["n1 8", "n2 8", "n3 8"]);
}

#[tokio::test]
async fn a_transaction_whose_primary_died_cannot_commit_over_a_later_write() {
    let mut cluster = Cluster::start(3).await;
    let (first, second) = (cluster.connect(0).await, cluster.connect(1).await);
    first.run("CREATE TABLE t (id int PRIMARY KEY, writer text)").await;
    let key = first.row("SELECT min(g) FROM generate_series(1, 100) g WHERE gridiron.locate('t', g) = 'n3'").await;
    first.run(&format!("BEGIN; INSERT INTO t VALUES ({key}, 'first')")).await;
    first.run("INSERT INTO t SELECT g, 'first' FROM generate_series(101, 200) g").await;
    cluster.agents[2].kill();
    second.run(&format!("INSERT INTO t VALUES ({key}, 'second')")).await;
    assert_eq!(first.sqlstate("COMMIT").await, "40001");

    cluster.start_all().await;
    for client in cluster.connect_to_each().await {
        assert_eq!(client.rows("SELECT * FROM t").await, [format!("{key} second")]);
    }
    assert_eq!(first.run("INSERT INTO t SELECT g, 'again' FROM generate_series(101, 200) g").await.count, 100);
}

/// The statements wait in the sleeper's sockets, so they are the first thing that it sees when it wakes.
#[tokio::test]
async fn a_transaction_that_lost_its_new_table_does_not_see_it_in_the_place_of_anothers() {
    let cluster = Cluster::start(3).await;
    let (first, second) = (cluster.connect(2).await, cluster.connect(0).await);
    first.run("BEGIN; CREATE TABLE t (lost int)").await;
    cluster.agents[2].pause();
    second.run("CREATE TABLE t (kept int)").await;
    cluster.agents[2].resume();
    let columns = "SELECT column_name FROM information_schema.columns WHERE table_name = 't'";
    assert_eq!(first.sqlstate(columns).await, "40001");
    first.run("ROLLBACK").await;
    assert_eq!(first.rows(columns).await, ["kept"]);
}

#[tokio::test]
async fn a_primary_paused_past_its_lease_serves_nothing_stale() {
    let (mut cluster, load) = start_with_rows(Cluster::plan(3).with("--replace-after", NEVER)).await;
    for is_leader in [false, true] {
        let sleeper = if is_leader { cluster.leader().await } else { cluster.follower().await };
        let awake = cluster.connect(cluster.all_but(&[sleeper])[0]).await;
        let clients = join_all((0..6).map(|_| cluster.connect(sleeper))).await;
        let own_key = format!(
            "SELECT min(g) FROM generate_series(1, 1000) g WHERE gridiron.locate('contested', g) = '{}'",
            cluster.agents[sleeper].name
        );
        awake.run("CREATE TABLE contested (id int PRIMARY KEY, writer text)").await;
        let key = clients[0].row(&own_key).await;

        cluster.agents[sleeper].pause();
        awake.run(&format!("INSERT INTO contested VALUES ({key}, 'awake')")).await;
        load.write_to_each_table(&awake, 100).await;
        let reads = (clients.iter().zip(TABLES))
            .map(|(client, table)| load.ledger.check_some(client, table, 0..=1000, Protocol::Simple));
        let lookup = format!("SELECT writer FROM contested WHERE id = {key}");
        let rival = format!("INSERT INTO contested VALUES ({key}, 'sleeper')");
        let write = load.ledger.write(&clients[5], Shape { table: "keyless", method: Method::Values, rows: 9 });
        let wake = async {
            tokio::time::sleep(Duration::from_millis(50)).await;
            cluster.agents[sleeper].resume();
        };
        let (reads, found, rival, write, ()) =
            tokio::join!(join_all(reads), clients[3].row(&lookup), clients[4].sqlstate(&rival), write, wake);
        assert!(reads.iter().all(Result::is_ok) && write.is_ok(), "{reads:?} {write:?}");
        assert_eq!((&*found, &*rival), ("awake", "23505"));

        cluster.wait_until_settled().await;
        awake.run("DROP TABLE contested").await;
    }
    load.check_everything(&cluster).await;
}

#[tokio::test]
async fn each_step_of_a_failover_and_of_a_move_is_an_event() {
    let (mut cluster, _) = start_with_rows(Cluster::plan(3).with("--replace-after", NEVER)).await;
    let victim = cluster.follower().await;
    let name = cluster.agents[victim].name.clone();
    let placement = cluster.placements(0).await.into_iter().find(|placement| placement.primary == victim).unwrap();
    let (shard, heir) = (placement.shard, cluster.agents[placement.backups[0]].name.clone());
    let observer = cluster.connect(placement.backups[0]).await;
    let before = observer.row("SELECT max(number) FROM gridiron.events").await;
    let steps = format!(
        "SELECT kind || ' ' || coalesce(node, '') FROM gridiron.events
         WHERE number > {before} AND (shard = {shard} OR shard IS NULL) ORDER BY number"
    );

    cluster.agents[victim].kill();
    let failover = [("down", &*name), ("promoted", &heir), ("serving", &heir)];
    wait_for_steps(&observer, &steps, &failover).await;
    cluster.start_all().await;
    let way_back = [("started", &*name), ("copying", &heir), ("copy_added", &name), ("handed_over", &name)];
    for client in cluster.connect_to_each().await {
        wait_for_steps(&client, &steps, &[&failover[..], &way_back, &[("serving", &name)]].concat()).await;
    }
}

/// Waits until the query's rows hold each kind of event, about that node, in this order.
async fn wait_for_steps(client: &Client, sql: &str, steps: &[(&str, &str)]) {
    eventually(&format!("the events {steps:?}"), async || {
        let rows = client.rows(sql).await;
        let mut later = rows.iter();
        let has_all = steps.iter().all(|(kind, node)| later.any(|row| *row == format!("{kind} {node}")));
        if has_all { Ok(()) } else { Err(format!("{rows:?}")) }
    })
    .await;
}
