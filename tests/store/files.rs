//! Checkpoints, recovery and the files of a data directory.

use std::fs;

use super::{TABLE, insert};
use crate::harness::{Cluster, damage, eventually};

#[tokio::test]
async fn a_long_log_is_checkpointed_and_trimmed_and_its_rows_survive() {
    let mut cluster = Cluster::start(1).await;
    let client = cluster.connect(0).await;
    client.run(TABLE).await;
    let first_log = cluster.agents[0].files("log", "log").remove(0);
    // Each is small enough for the log, and together they pass its limit.
    for statement in 0..10 {
        client.run(&insert(statement * 20_000 + 1, (statement + 1) * 20_000)).await;
    }
    eventually("the log to be trimmed", async || if first_log.exists() { Err("it is there".into()) } else { Ok(()) })
        .await;
    client.run(&insert(200_001, 200_010)).await;
    cluster.kill_all();
    cluster.start_all().await;
    let client = cluster.connect(0).await;
    assert_eq!(
        client.row("SELECT count(*), sum(id) FROM t WHERE note = repeat('n', 100) || id").await,
        "200010 20002100055"
    );
    assert_eq!(client.sqlstate(&insert(7, 7)).await, "23505");
}

#[tokio::test]
async fn a_dropped_table_and_a_failed_load_give_their_disk_back() {
    let cluster = Cluster::start(1).await;
    let client = cluster.connect(0).await;
    let arenas = || {
        cluster.agents[0].files("shards", "arena").into_iter().filter(|path| !path.to_string_lossy().contains("65535-"))
    };
    let freed = async || {
        eventually("arenas to go", async || arenas().next().map_or(Ok(()), |path| Err(format!("{path:?}")))).await
    };
    client.run(&format!("{TABLE}; {}", insert(1, 100_000))).await;
    assert_eq!(arenas().count(), 24);
    client.run("DROP TABLE t").await;
    freed().await;

    client.run("CREATE TABLE wide (id int, n int, note text, PRIMARY KEY (id, n)) WITH (affinity_key = 'id')").await;
    client.run("BEGIN; INSERT INTO wide SELECT 1, g, repeat('n', 1000) FROM generate_series(1, 20000) g").await;
    assert!(arenas().count() > 0);
    client.run("ROLLBACK").await;
    freed().await;
}

#[tokio::test]
async fn a_damaged_arena_fails_its_table_and_no_other() {
    let mut cluster = Cluster::start(1).await;
    let sql = format!("{TABLE}; {}; CREATE TABLE other AS SELECT 1 AS n", insert(1, 100_000));
    cluster.connect(0).await.run(&sql).await;
    cluster.kill_all();
    let path = cluster.agents[0].files("shards", "arena").remove(0);
    damage(&path, |bytes| bytes.len() / 2);
    cluster.start_all().await;
    let client = cluster.connect(0).await;
    let error = client.error("SELECT max(note) FROM t").await;
    assert_eq!(error.code().code(), "XX001");
    assert!(error.message().contains(path.file_name().unwrap().to_str().unwrap()), "{error}");
    assert_eq!(client.row("SELECT n FROM other").await, "1");
}

#[tokio::test]
async fn an_agent_that_has_lost_files_stops_and_has_all_its_rows_once_they_are_back() {
    let mut cluster = Cluster::start(1).await;
    cluster.connect(0).await.run(&format!("{TABLE}; {}", insert(1, 100))).await;
    let losses = [
        (&["shards/5.manifest"][..], "lost shard 5"),
        (&["store"], "it is missing"),
        (&["store", "log", "shards"], "lost its store"),
        (&["membership"], "identity.json"),
    ];
    for (names, complaint) in losses {
        cluster.kill_all();
        let agent = &mut cluster.agents[0];
        let aside = agent.data_directory.with_extension("aside");
        fs::create_dir_all(&aside).unwrap();
        let places: Vec<_> =
            names.iter().map(|name| (agent.data_directory.join(name), aside.join(name.replace('/', "-")))).collect();
        places.iter().for_each(|(home, away)| fs::rename(home, away).unwrap());
        agent.start();
        assert!(!agent.exited().await.success());
        assert!(agent.log().contains(complaint), "{}", agent.log());
        places.iter().for_each(|(home, away)| fs::rename(away, home).unwrap());
        cluster.start_all().await;
        assert_eq!(cluster.connect(0).await.row("SELECT count(*) FROM t").await, "100");
    }
}

#[tokio::test]
async fn two_hundred_wide_tables_share_a_few_files_on_one_node() {
    check_wide_tables(1).await;
}

#[tokio::test]
async fn two_hundred_wide_tables_share_a_few_files_on_three_nodes() {
    check_wide_tables(3).await;
}

async fn check_wide_tables(size: u8) {
    let mut cluster = Cluster::start(size).await;
    let client = cluster.connect(0).await;
    let columns: String = (1..50).map(|column| format!(", g::bigint AS c{column}")).collect();
    for table in 0..200 {
        client.run(&format!("CREATE TABLE t{table} AS SELECT g{columns} FROM generate_series(1, 300) g")).await;
    }
    cluster.kill_all();
    cluster.start_all().await;
    assert_eq!(
        cluster.connect(0).await.row("SELECT sum(a.c49), count(*) FROM t0 a JOIN t199 b USING (g)").await,
        "45150 300"
    );
    for agent in &cluster.agents {
        // Far below the kernel's default limits: 1,024 open files and 65,530 mappings.
        let open_files = fs::read_dir(format!("/proc/{}/fd", agent.process_id())).unwrap().count();
        let mappings = fs::read_to_string(format!("/proc/{}/maps", agent.process_id())).unwrap().lines().count();
        let arenas = agent.files("shards", "arena").len();
        assert!(arenas < 100 && open_files < 256 && mappings < 10_000, "{arenas}, {open_files}, {mappings}");
    }
}
