//! Nodes that join a cluster with data in it.

use std::cell::Cell;

use super::{TABLE, insert};
use crate::harness::{Cluster, eventually};

#[tokio::test]
async fn joiners_take_their_share_while_reads_and_writes_go_on() {
    let mut cluster = Cluster::start(1).await;
    let (writer, reader) = (cluster.connect(0).await, cluster.connect(0).await);
    writer.run(&format!("{TABLE}; {}", insert(1, 100_000))).await;
    writer.run("CREATE TABLE copied (id int PRIMARY KEY) WITH (template = 'replicated')").await;
    let (statements, is_done) = (Cell::new(0), Cell::new(false));
    let write = async {
        while !is_done.get() {
            let (number, first) = (statements.get(), 100_001 + statements.get() * 50);
            writer.run(&format!("{}; INSERT INTO copied VALUES ({number})", insert(first, first + 49))).await;
            statements.set(number + 1);
        }
    };
    let read = async {
        while !is_done.get() {
            let acknowledged = statements.get();
            let counts = reader.row("SELECT (SELECT count(*) FROM t), (SELECT count(*) FROM copied)").await;
            let counts: Vec<u32> = counts.split(' ').map(|count| count.parse().unwrap()).collect();
            assert!(
                counts[0] == 100_000 + 50 * counts[1] && counts[1] >= acknowledged,
                "{counts:?} after {acknowledged}"
            );
        }
    };
    let join = async {
        cluster.add_agent();
        cluster.add_agent();
        cluster.start_all().await;
        is_done.set(true);
    };
    tokio::join!(write, read, join);

    assert_eq!(reader.rows("SELECT primaries FROM gridiron.nodes").await, ["8", "8", "8"]);
    eventually("the first node to let its shards go", async || {
        match cluster.agents[0].files("shards", "manifest").len() {
            // Eight primaries, eight backups and the replicated shard.
            17 => Ok(()),
            count => Err(format!("it has {count}")),
        }
    })
    .await;
    cluster.kill_all();
    cluster.start_all().await;
    for client in cluster.connect_to_each().await {
        let expected = format!("{} {}", 100_000 + 50 * statements.get(), statements.get());
        assert_eq!(client.row("SELECT (SELECT count(*) FROM t), (SELECT count(*) FROM copied)").await, expected);
        assert_eq!(client.sqlstate(&insert(99_990, 100_010)).await, "23505");
    }
}

#[tokio::test]
async fn a_handover_cut_short_by_a_crash_loses_nothing() {
    let mut cluster = Cluster::start(1).await;
    cluster.connect(0).await.run(&format!("{TABLE}; {}", insert(1, 200_000))).await;
    cluster.add_agent().start();
    for (victim, primaries) in [(1, 1), (0, 4), (1, 7)] {
        let client = cluster.connect(0).await;
        eventually("some shards to move", async || {
            let moved = client.row("SELECT count(*) FROM gridiron.shards WHERE primary_node = 'n2'").await;
            if moved.parse::<u32>().unwrap() >= primaries { Ok(()) } else { Err(moved) }
        })
        .await;
        cluster.agents[victim].kill();
        cluster.agents[victim].start();
    }
    cluster.wait_until_healthy().await;
    assert_eq!(cluster.connect(1).await.row("SELECT count(*), sum(id) FROM t").await, "200000 20000100000");
}
