//! Runs that are short in the suite, and as long as `MINUTES` asks for otherwise.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use futures::future::join_all;
use rand::prelude::*;
use tokio::time::sleep;

use super::{Fault, start_with_rows};
use crate::harness::{Cluster, Cut, Network, setting};
use crate::workload::{LARGE_ROWS, Method, Shape, Workload};

const STEPS_IN_A_ROUND: usize = 8;

/// Shorter than some faults and longer than others, so that the spare is called up at times.
const GRACE_SECONDS: &str = "3";

/// When to stop beginning new rounds.
fn end_of_run() -> Instant {
    Instant::now() + Duration::from_secs_f64(setting("MINUTES").unwrap_or(0.0) * 60.0)
}

fn seeded() -> StdRng {
    StdRng::seed_from_u64(setting("SEED").unwrap_or(1))
}

fn three_nodes_and_a_spare() -> Cluster {
    let mut plan = Cluster::plan(4).with("--replace-after", GRACE_SECONDS);
    plan.agents[3].as_spare();
    plan
}

/// From well within a lease to well past a failover.
async fn wait_a_while(random: &mut StdRng) {
    let longest = *[100, 1000, 3000].choose(random).unwrap();
    sleep(Duration::from_millis(random.random_range(0..longest))).await;
}

/// A statement that goes to arenas, to be sent at some moment of a round.
async fn write_in_bulk(load: &Workload, mut random: StdRng) {
    let (table, rows) = *[("partitioned", LARGE_ROWS), ("replicated", LARGE_ROWS / 20)].choose(&mut random).unwrap();
    let method = *[Method::Select, Method::Copy].choose(&mut random).unwrap();
    wait_a_while(&mut random).await;
    load.try_write(random.random_range(0..4), Shape { table, method, rows }).await;
}

/// Two nodes may be away at once. That stops statements, but no disk is lost, and so no row may be.
async fn inflict_faults(cluster: &mut Cluster, random: &mut StdRng, counts: &mut BTreeMap<Fault, u32>) {
    let mut away = BTreeMap::<usize, Fault>::new();
    for _ in 0..STEPS_IN_A_ROUND {
        if random.random_bool([0.0, 0.7, 1.0][away.len()]) {
            let node = *away.keys().choose(random).unwrap();
            away.remove(&node).unwrap().end(&mut cluster.agents[node]);
            // A signal must not reach an agent before it has set up its handlers.
            cluster.connect(node).await;
        } else {
            let node = (0..4).filter(|node| !away.contains_key(node)).choose(random).unwrap();
            let fault =
                *[Fault::Kill, Fault::Kill, Fault::Pause, Fault::Pause, Fault::Terminate].choose(random).unwrap();
            fault.inflict(&mut cluster.agents[node]).await;
            away.insert(node, fault);
            *counts.entry(fault).or_default() += 1;
        }
        wait_a_while(random).await;
    }
    away.into_iter().for_each(|(node, fault)| fault.end(&mut cluster.agents[node]));
}

#[tokio::test]
async fn random_kills_pauses_and_restarts_lose_no_row() {
    let (mut cluster, load) = start_with_rows(three_nodes_and_a_spare()).await;
    let (mut random, end, mut counts, mut full_stops) = (seeded(), end_of_run(), BTreeMap::new(), 0);
    load.during(async {
        loop {
            let bulk = write_in_bulk(&load, StdRng::from_rng(&mut random));
            tokio::join!(bulk, inflict_faults(&mut cluster, &mut random, &mut counts));
            if random.random_ratio(1, 6) {
                cluster.kill_all();
                full_stops += 1;
            }
            cluster.start_all().await;
            load.progress(&[0, 1, 2, 3]).await;
            load.check_through(&cluster.connect(random.random_range(0..4)).await).await;
            if Instant::now() >= end {
                break;
            }
        }
    })
    .await;
    check_rows_and_files(&cluster, &load).await;
    println!("faults: {counts:?}, and {full_stops} kills of all nodes at once\n{}", load.report());
}

async fn check_rows_and_files(cluster: &Cluster, load: &Workload) {
    load.check_everything(cluster).await;
    assert_eq!(cluster.console(0, &["verify", "--format", "json"]).await.success().trim(), "[]");
}

#[tokio::test]
async fn random_cuts_lose_no_row() {
    let mut plan = three_nodes_and_a_spare();
    let network = Network::between(&mut plan);
    let (mut cluster, load) = start_with_rows(plan).await;
    let (mut random, end, mut cuts) = (seeded(), end_of_run(), 0);
    load.during(async {
        loop {
            for _ in 0..STEPS_IN_A_ROUND {
                if random.random_bool(0.6) {
                    network.heal();
                }
                let mut nodes = [0, 1, 2, 3];
                nodes.shuffle(&mut random);
                let (senders, others) = nodes.split_at(random.random_range(1..4));
                let receivers = &others[random.random_range(0..others.len())..];
                let cut = *[Cut::Silent, Cut::Refusing].choose(&mut random).unwrap();
                network.cut_one_way(senders, receivers, cut);
                if random.random() {
                    network.cut_one_way(receivers, senders, cut);
                }
                cuts += 1;
                wait_a_while(&mut random).await;
            }
            network.heal();
            cluster.wait_until_healthy().await;
            load.progress(&[0, 1, 2, 3]).await;
            if Instant::now() >= end {
                break;
            }
        }
    })
    .await;
    check_rows_and_files(&cluster, &load).await;
    println!("cuts: {cuts}\n{}", load.report());
}

/// Pure computation, a shuffle of long strings, and a sort.
const HEAVY_QUERIES: [&str; 3] = [
    "SELECT count(*) FROM partitioned, generate_series(1, 200) g WHERE statement = 1 AND (id + g) % 1000003 < 0",
    "SELECT count(DISTINCT md5(note || g)) FROM partitioned, generate_series(1, 3) g WHERE statement = 1",
    "SELECT md5(note || g) FROM partitioned, generate_series(1, 3) g WHERE statement = 1 ORDER BY 1 OFFSET 719999",
];

#[tokio::test]
async fn queries_that_saturate_the_processors_cause_no_failover() {
    let (mut cluster, load) = start_with_rows(Cluster::plan(3)).await;
    cluster.wait_until_settled().await;
    let client = cluster.connect(0).await;
    let history = "SELECT (SELECT max(epoch) FROM gridiron.shards), leader,
                          (SELECT count(*) FROM gridiron.events WHERE kind IN ('suspected', 'down'))
                   FROM gridiron.cluster";
    let (before, end) = (client.row(history).await, end_of_run());
    // Each query takes every core of the machine by itself, and nine run at once.
    let run = async |(node, sql): (usize, &str)| {
        let (client, mut queries) = (cluster.connect(node).await, 0);
        while queries == 0 || Instant::now() < end {
            client.run(sql).await;
            queries += 1;
        }
        queries
    };
    let pairs = (0..3).flat_map(|node| HEAVY_QUERIES.map(|sql| (node, sql)));
    let queries: u32 = load.during(join_all(pairs.map(run))).await.into_iter().sum();
    let events = client.rows("SELECT * FROM gridiron.events ORDER BY number DESC LIMIT 20").await;
    assert_eq!(client.row(history).await, before, "the newest events: {events:#?}");
    println!(
        "heavy queries: {queries}\nnewest shard epoch, leader and suspicions, before and after: {before}\n{}",
        load.report()
    );
    load.assert_no_errors(&[0, 1, 2]);
    load.check_everything(&cluster).await;
}
