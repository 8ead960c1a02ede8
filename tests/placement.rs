//! Where queries run, and which rows move between nodes.

use crate::harness::{Agent, Client, Cluster, eventually};

/// Large enough that moving rows needlessly would cost something.
const TABLES: &str = "
    CREATE TABLE region (id int PRIMARY KEY, name text) WITH (template = 'replicated');
    CREATE TABLE tag (id int PRIMARY KEY, name text);
    CREATE TABLE purchase (id int PRIMARY KEY, buyer int, region_id int, day date);
    CREATE TABLE line (purchase_id bigint, n int, item int, PRIMARY KEY (purchase_id, n))
        WITH (affinity_key = 'purchase_id');
    INSERT INTO region SELECT g, 'region ' || g FROM generate_series(0, 9) g;
    INSERT INTO tag SELECT g, 'tag ' || g FROM generate_series(0, 9) g;
    INSERT INTO purchase SELECT g, g * 7 % 59999, g % 10, date '2020-01-01' + g % 100 FROM generate_series(1, 60000) g;
    INSERT INTO line SELECT g / 2, g % 2, g * 11 % 59999 FROM generate_series(2, 120001) g";

async fn start_with_tables(size: u8) -> (Cluster, Client) {
    let cluster = Cluster::start(size).await;
    let client = cluster.connect(0).await;
    client.run(TABLES).await;
    (cluster, client)
}

/// The kinds of exchange in a query's plan, from the top down.
async fn exchanges(client: &Client, sql: &str) -> Vec<&'static str> {
    let kind =
        |line: String| ["Coalesce", "Broadcast", "Shuffle"].into_iter().find(|k| line.contains(&format!("Network{k}")));
    client.rows(&format!("EXPLAIN {sql}")).await.into_iter().filter_map(kind).collect()
}

/// A figure that EXPLAIN ANALYZE gives for the query's one scan.
async fn scan_figure(client: &Client, sql: &str, name: &str) -> u64 {
    let plan = client.rows(&format!("EXPLAIN ANALYZE {sql}")).await;
    let scan = plan.iter().find(|line| line.contains("Scan: ")).unwrap();
    let (_, rest) = scan.split_once(&format!("{name}=")).unwrap_or_else(|| panic!("no {name} in {scan}"));
    rest.split([',', ')', ' ']).next().unwrap().parse().unwrap()
}

#[tokio::test]
async fn rows_move_only_where_they_must() {
    let (_cluster, client) = start_with_tables(3).await;
    let cases: [(&str, &[&str]); _] = [
        // Only the result is gathered, even where the keys differ in width.
        ("SELECT count(*) FROM purchase p JOIN line l ON l.purchase_id = p.id", &["Coalesce"]),
        ("SELECT count(*) FROM purchase p FULL JOIN line l ON l.purchase_id = p.id", &["Coalesce"]),
        ("SELECT count(*) FROM purchase p WHERE NOT EXISTS (SELECT FROM line WHERE purchase_id = p.id)", &["Coalesce"]),
        ("SELECT max(c) FROM (SELECT count(*) c FROM line GROUP BY purchase_id) x", &["Coalesce"]),
        (
            "SELECT max(r) FROM (SELECT rank() OVER (PARTITION BY purchase_id ORDER BY item) r FROM line) x",
            &["Coalesce"],
        ),
        ("SELECT count(DISTINCT purchase_id) FROM line", &["Coalesce"]),
        ("SELECT count(name) FROM purchase p LEFT JOIN region r ON r.id = p.region_id", &["Coalesce"]),
        // Few groups go straight to the coordinator, and many are divided among the nodes.
        ("SELECT day, count(*) FROM purchase GROUP BY day", &["Coalesce"]),
        ("SELECT buyer, count(*) FROM purchase GROUP BY buyer", &["Coalesce", "Shuffle"]),
        ("SELECT count(name) FROM purchase p JOIN tag t ON t.id = p.region_id", &["Coalesce", "Broadcast"]),
        ("SELECT count(*) FROM line a FULL JOIN line b ON a.item = b.item", &["Coalesce", "Shuffle", "Shuffle"]),
        // Each node would draw other numbers from its own copy.
        (
            "SELECT sum(x) FROM purchase p JOIN (SELECT id, random() x FROM region) r ON r.id = p.region_id",
            &["Coalesce", "Broadcast"],
        ),
        ("SELECT count(*) FROM region a JOIN region b ON a.id < b.id", &[]),
    ];
    for (sql, expected) in cases {
        assert_eq!(exchanges(&client, sql).await, expected, "{sql}");
    }
}

#[tokio::test]
async fn one_node_needs_no_exchange() {
    let (_cluster, client) = start_with_tables(1).await;
    let sql = "SELECT buyer, count(*) FROM purchase p FULL JOIN line l ON l.item = p.buyer GROUP BY buyer";
    assert_eq!(exchanges(&client, sql).await, [""; 0]);
}

#[tokio::test]
async fn tables_listed_in_any_order_are_joined_by_their_keys() {
    let (_cluster, client) = start_with_tables(1).await;
    let plan = client
        .rows(
            "EXPLAIN SELECT count(*) FROM line l, region r, tag t, purchase p
             WHERE p.id = l.purchase_id AND p.region_id = r.id AND (t.id = r.id AND n = 0 OR t.id = r.id AND item = 5)",
        )
        .await;
    let joins: Vec<_> = plan.iter().filter(|line| line.contains("JoinExec")).collect();
    assert_eq!(joins.len(), 3, "{plan:#?}");
    assert!(joins.iter().all(|line| line.contains("HashJoinExec")), "{plan:#?}");
}

#[tokio::test]
async fn a_scan_reads_only_the_shards_and_blocks_that_its_filter_allows() {
    let (cluster, _) = start_with_tables(3).await;
    for client in cluster.connect_to_each().await {
        assert_eq!(scan_figure(&client, "SELECT * FROM line", "rows").await, 120_000);
        assert_eq!(scan_figure(&client, "SELECT * FROM line WHERE purchase_id = 7", "shards").await, 1);
        assert_eq!(scan_figure(&client, "SELECT * FROM purchase WHERE id IN (7, 8, 0)", "rows").await, 2);
        assert_eq!(
            scan_figure(&client, "SELECT * FROM purchase WHERE id = (SELECT max(id) FROM tag)", "rows").await,
            1
        );
    }

    let client = cluster.connect(0).await;
    let plan = client.rows("EXPLAIN SELECT * FROM line JOIN purchase ON id = purchase_id WHERE id = 7").await;
    assert_eq!(plan.iter().filter(|line| line.contains("shards=1")).count(), 2, "{plan:#?}");

    client
        .run("CREATE TABLE reading (sensor int, n int, PRIMARY KEY (sensor, n)) WITH (affinity_key = 'sensor')")
        .await;
    client.run("INSERT INTO reading SELECT 1, g FROM generate_series(1, 1000000) g").await;
    let narrow = "SELECT count(*) FROM reading WHERE n BETWEEN 1000 AND 1999";
    assert_eq!(client.row(narrow).await, "1000");
    assert!(
        scan_figure(&client, narrow, "blocks_skipped").await > 5 * scan_figure(&client, narrow, "blocks_read").await
    );
}

#[tokio::test]
async fn an_error_on_another_node_arrives_whole() {
    let (cluster, _) = start_with_tables(3).await;
    for client in cluster.connect_to_each().await {
        let error = client.error("SELECT count(*) FROM purchase WHERE 1 / (buyer - 7) > 0").await;
        assert_eq!((error.code().code(), error.message()), ("22012", "division by zero"));
        let through_a_shuffle = "SELECT buyer, sum(1 / (buyer - 7)) FROM purchase GROUP BY buyer";
        assert_eq!(client.sqlstate(through_a_shuffle).await, "22012");
        let through_a_broadcast = "SELECT count(*) FROM purchase p JOIN tag t ON t.id = p.buyer WHERE 1 / t.id >= 0";
        assert_eq!(client.sqlstate(through_a_broadcast).await, "22012");
        let with_a_long_message = "SELECT repeat(name, 100000)::int FROM tag WHERE id = 3";
        assert_eq!(client.sqlstate(with_a_long_message).await, "22P02");
    }
}

#[tokio::test]
async fn a_plan_deeper_than_protobuf_allows_reaches_other_nodes() {
    let (_cluster, client) = start_with_tables(3).await;
    let joins: String = (1..=60).map(|n| format!(" LEFT JOIN tag t{n} ON t{n}.id = t{}.id", n - 1)).collect();
    assert_eq!(client.row(&format!("SELECT count(t60.name) FROM tag t0{joins}")).await, "10");
    assert_eq!(client.row(&format!("SELECT sum(id{}) FROM tag", " + id".repeat(199))).await, "9000");
}

#[tokio::test]
async fn conditions_past_the_limit_are_refused() {
    let (_cluster, client) = start_with_tables(3).await;
    let all_but = |last: usize| (5..=last).map(|n| format!("a.id <> {n}")).collect::<Vec<_>>().join(" AND ");
    assert_eq!(client.row(&format!("SELECT count(*) FROM tag a WHERE {}", all_but(10_000))).await, "5");
    for clause in ["WHERE", "JOIN tag b ON", "FULL JOIN tag b ON a.id = b.id AND"] {
        assert_eq!(client.sqlstate(&format!("SELECT count(*) FROM tag a {clause} {}", all_but(11_000))).await, "54001");
    }
}

#[tokio::test]
async fn a_small_union_comes_in_the_order_written() {
    let (_cluster, client) = start_with_tables(3).await;
    let sql = "SELECT max(id) FROM purchase UNION ALL SELECT 5 UNION ALL (SELECT id FROM tag ORDER BY id DESC LIMIT 2)
               UNION ALL SELECT id FROM region WHERE id = 1";
    assert_eq!(client.rows(sql).await, ["60000", "5", "9", "8", "1"]);
}

#[tokio::test]
async fn sorts_and_groupings_spill_and_every_node_frees_what_a_query_held() {
    let mut cluster = Cluster::plan(3);
    cluster.agents.iter_mut().for_each(|agent| _ = agent.argument("--memory-limit", "128MiB"));
    cluster.start_all().await;
    let client = cluster.connect(0).await;
    client.run(TABLES).await;
    let wide = "(SELECT item, repeat('x', 200) || purchase_id || n || r.id AS text FROM line, region r) wide";
    let last = format!("SELECT item FROM {wide} ORDER BY text OFFSET 1199999");
    assert_eq!(client.row(&last).await, client.row("SELECT item FROM line WHERE purchase_id = 9999 AND n = 1").await);
    assert_eq!(client.row(&format!("SELECT count(DISTINCT text) FROM {wide}")).await, "1200000");

    // Its hash tables take much of each node's memory, so only a few that were kept would leave none.
    let join = "FROM (SELECT item, repeat('x', 300) || n AS text FROM line) a
                FULL JOIN (SELECT item, repeat('y', 300) || n AS text FROM line) b USING (item)";
    for _ in 0..8 {
        for (select, expected) in
            [("count(a.text || b.text)", "240006"), ("max(a.text || 1 / (item - 5) || b.text)", "22012")]
        {
            eventually("the memory of the query before to be freed", async || {
                let outcome = match client.answer(&format!("SELECT {select} {join}")).await {
                    Ok(answer) => answer.lines().concat(),
                    Err(error) => error.code().unwrap().code().to_owned(),
                };
                assert!(outcome == expected || outcome == "53200", "{select}: {outcome}");
                if outcome == expected { Ok(()) } else { Err(outcome) }
            })
            .await;
        }
    }
}

/// Keeps every node busy for hours.
const ENDLESS: &str = "SELECT count(*) FROM line a, line b, tag c WHERE a.item + b.item + c.id < 0";

/// Runs [`ENDLESS`], interrupts it once `agent` is at work on it, and returns its SQLSTATE.
async fn interrupt(client: &Client, agent: &Agent, interruption: impl Future) -> String {
    let processor_ticks = || {
        let status = std::fs::read_to_string(format!("/proc/{}/stat", agent.process_id())).unwrap();
        status.split(' ').nth(13).unwrap().parse::<u64>().unwrap()
    };
    let before = processor_ticks();
    let once_it_runs = async {
        eventually("the query to run", async || (processor_ticks() > before + 30).then_some(()).ok_or(String::new()))
            .await;
        interruption.await;
    };
    tokio::join!(client.sqlstate(ENDLESS), once_it_runs).0
}

async fn wait_until_idle(agents: &[Agent]) {
    for agent in agents {
        eventually("the query threads to sleep", async || match running_query_threads(agent.process_id()) {
            0 => Ok(()),
            count => Err(format!("{count} are running on {}", agent.name)),
        })
        .await;
    }
}

#[tokio::test]
async fn a_query_that_is_cancelled_or_loses_a_node_fails_and_stops_everywhere() {
    let (mut cluster, client) = start_with_tables(3).await;
    let (cancel, last) = (client.cancel_token(), &cluster.agents[2]);
    assert_eq!(interrupt(&client, last, cancel.cancel_query(tokio_postgres::NoTls)).await, "57014");
    wait_until_idle(&cluster.agents).await;

    // A statement by itself would be run again on the other nodes, and so would the first of a transaction.
    client.run("BEGIN; INSERT INTO tag SELECT g, '' FROM generate_series(10, 100) g").await;
    assert_eq!(interrupt(&client, last, async { last.pause() }).await, "40001");
    last.resume();
    wait_until_idle(&cluster.agents).await;
    cluster.wait_until_healthy().await;

    client.run("ROLLBACK; BEGIN; INSERT INTO tag SELECT g, '' FROM generate_series(10, 100) g").await;
    let last = &cluster.agents[2];
    assert_eq!(interrupt(&client, last, async { last.signal(rustix::process::Signal::KILL) }).await, "40001");
    wait_until_idle(&cluster.agents[..2]).await;
}

fn running_query_threads(process: u32) -> usize {
    let threads = std::fs::read_dir(format!("/proc/{process}/task")).unwrap().flatten();
    let statuses = threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("stat")).ok());
    statuses.filter(|status| status.contains("(query) R")).count()
}
