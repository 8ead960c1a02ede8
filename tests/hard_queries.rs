//! Statements that could take a node down, reach its files or hang. Each must end in an answer or an error, and leave
//! the cluster serving.

use crate::harness::{Client, Cluster, describe_error};

const NUMBERS: &str = "
    CREATE TABLE number (id int PRIMARY KEY, next int);
    INSERT INTO number SELECT g, g % 100 + 1 FROM generate_series(1, 100) g";

async fn start_with_numbers(mut cluster: Cluster) -> (Cluster, Client) {
    cluster.start_all().await;
    let client = cluster.connect(0).await;
    client.run(NUMBERS).await;
    (cluster, client)
}

async fn assert_serving(cluster: &Cluster) {
    for client in cluster.connect_to_each().await {
        assert_eq!(client.row("SELECT sum(id) FROM number").await, "5050");
    }
}

/// SQLSTATE classes 53 and 54 are for resources and limits.
async fn assert_answer_or_limit(client: &Client, what: &str, sql: &str, expected: &str) {
    match client.answer(sql).await.map_err(|error| describe_error(&error)) {
        Ok(answer) => assert_eq!(answer.lines(), [expected], "{what}"),
        Err(error) => assert!(error.starts_with("53") || error.starts_with("54"), "{what}: {error}"),
    }
}

fn repeat(count: usize, separator: &str, term: impl Fn(usize) -> String) -> String {
    (1..=count).map(term).collect::<Vec<_>>().join(separator)
}

#[tokio::test]
async fn long_chains_that_programs_write_are_answered() {
    let (_cluster, client) = start_with_numbers(Cluster::plan(3)).await;
    let count_where =
        async |condition: String| client.row(&format!("SELECT count(*) FROM number WHERE {condition}")).await;
    assert_eq!(count_where(repeat(3000, " OR ", |n| format!("id = {}", n * 2))).await, "50");
    assert_eq!(count_where(repeat(3000, " AND ", |n| format!("id + next <> {}", n * 2))).await, "100");
    assert_eq!(count_where(format!("id IN ({})", repeat(20_000, ", ", |n| (n * 2).to_string()))).await, "50");

    let joins = repeat(40, " ", |n| format!("JOIN number t{n} ON t{n}.id = t{}.next", n - 1));
    assert_eq!(client.row(&format!("SELECT count(*), sum(t40.id) FROM number t0 {joins}")).await, "100 5050");
    let unions = repeat(100, " UNION ALL ", |n| format!("SELECT next FROM number WHERE id = {n}"));
    assert_eq!(client.row(&format!("SELECT sum(next) FROM ({unions}) u")).await, "5050");
}

#[tokio::test]
async fn no_depth_of_nesting_overflows_the_stack() {
    let (cluster, client) = start_with_numbers(Cluster::plan(3)).await;
    for depth in [40, 900, 100_000] {
        let nest =
            |before: &str, core: &str, after: &str| format!("{}{core}{}", before.repeat(depth), after.repeat(depth));
        let values = [
            ("parentheses", nest("(", "id", ")")),
            ("sums", nest("", "id", " + 0")),
            ("casts", nest("", "id", "::bigint::int")),
            ("calls", nest("abs(", "id", ")")),
            ("cases", nest("CASE WHEN next > 0 THEN ", "id", " END")),
            ("tests", format!("({})::int", nest("", "(id = 1)", " IS TRUE"))),
            ("alternatives", format!("({})::int", nest("", "id = 1", " OR id = next"))),
            ("scalar subqueries", nest("(SELECT ", "1", ")")),
        ];
        for (what, value) in values {
            let sql = format!("SELECT {value} FROM number WHERE next = 2");
            assert_answer_or_limit(&client, &format!("{depth} {what}"), &sql, "1").await;
        }
        let one = "SELECT id FROM number WHERE next = 2";
        for (what, sql) in
            [("tables", nest("SELECT id FROM (", one, ") t")), ("unions", nest("", one, " UNION SELECT 1"))]
        {
            assert_answer_or_limit(&client, &format!("{depth} {what}"), &sql, "1").await;
        }
    }
    assert_serving(&cluster).await;
}

#[tokio::test]
async fn a_query_past_the_memory_limit_is_refused_and_smaller_ones_go_on() {
    let mut cluster = Cluster::plan(3);
    for agent in &mut cluster.agents {
        agent.argument("--memory-limit", "256MiB");
    }
    let (cluster, client) = start_with_numbers(cluster).await;
    let wide =
        "SELECT repeat('x', 2000) || a.id || '.' || b.id || '.' || c.id AS text FROM number a, number b, number c";
    let join = format!("SELECT count(*) FROM ({wide}) x JOIN ({wide}) y USING (text)");
    assert_answer_or_limit(&client, "a join of 2 GB with itself", &join, "1000000").await;

    let endless = "WITH RECURSIVE up(n) AS (SELECT 1 UNION ALL SELECT n FROM up) SELECT count(*) FROM up";
    assert!(client.sqlstate(endless).await.starts_with("54"));

    // Each batch of a scan must be charged for its own rows, and not for the whole arena that it points into.
    client.run("CREATE TABLE large (id int PRIMARY KEY, note text)").await;
    client.run("INSERT INTO large SELECT g, md5(g::text) FROM generate_series(1, 500000) g").await;
    assert_eq!(client.row("SELECT count(a.note) FROM large a JOIN large b ON b.id = a.id + 1").await, "499999");
    assert_serving(&cluster).await;
}

#[tokio::test]
async fn no_statement_reaches_the_files_of_the_server() {
    let (cluster, client) = start_with_numbers(Cluster::plan(1)).await;
    let existing = cluster.sandbox.write("private.csv", "id,next\n1000,1\n");
    let absent = cluster.sandbox.directory().join("written.csv").display().to_string();
    for sql in [
        format!("COPY number TO '{absent}'"),
        format!("COPY (SELECT 1) TO '{absent}' STORED AS CSV"),
        format!("EXPLAIN ANALYZE COPY number TO '{absent}'"),
        format!("COPY number TO PROGRAM 'cat > {absent}'"),
        format!("COPY number FROM '{existing}' (FORMAT csv, HEADER)"),
        format!("CREATE EXTERNAL TABLE private STORED AS CSV LOCATION '{existing}'"),
        format!("SELECT * FROM '{existing}'"),
        format!("SELECT * FROM \"{existing}\""),
    ] {
        let sqlstate = client.sqlstate(&sql).await;
        assert!(sqlstate == "0A000" || sqlstate.starts_with("42"), "{sql} gave {sqlstate}");
    }
    assert!(!std::path::Path::new(&absent).exists());
    assert_serving(&cluster).await;
}

#[tokio::test]
async fn a_prepared_query_over_several_nodes_is_right_every_time() {
    let (_cluster, client) = start_with_numbers(Cluster::plan(3)).await;
    let sql = "SELECT count(*) FROM number a JOIN number b ON b.id = a.next WHERE a.id > $1";
    let statement = client.prepare(sql).await.expect("prepare");
    for added in 0..10 {
        let count: i64 = client.query_one(&statement, &[&added]).await.expect("execute").get(0);
        assert_eq!(count, 100, "each round adds one row and leaves one more out");
        client.run(&format!("INSERT INTO number VALUES ({}, 1)", 101 + added)).await;
    }
}

/// With no backups the missing node's shards have no other copy, so any answer would be a partial one.
#[tokio::test]
async fn a_dead_or_frozen_node_gives_an_error_and_never_a_partial_answer() {
    let mut cluster = Cluster::plan(3);
    for agent in &mut cluster.agents {
        agent.argument("--backups", "0");
    }
    let (mut cluster, client) = start_with_numbers(cluster).await;
    let queries = ["SELECT count(*) FROM number", "SELECT count(*) FROM number a JOIN number b ON b.id = a.next"];

    cluster.agents[2].pause();
    futures::future::join_all(queries.map(async |sql| cluster.connect(0).await.error(sql).await)).await;
    cluster.agents[2].resume();
    cluster.wait_until_healthy().await;
    assert_serving(&cluster).await;

    cluster.agents[1].kill();
    futures::future::join_all(queries.map(async |sql| cluster.connect(2).await.error(sql).await)).await;
    cluster.start_all().await;
    assert_eq!(client.row(queries[1]).await, "100");
}
