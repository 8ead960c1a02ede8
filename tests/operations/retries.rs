//! The server runs a transaction again when a node fails under it, and says 40001 where it cannot.

use futures::future::join_all;

use crate::harness::{Client, Cluster, SQL_PORT, eventually, finish};
use crate::protocol::wire::Wire;

/// So many keys that every node is the primary of some.
const KEYS: &str = "SELECT g FROM generate_series(1, 200) g";

async fn with_tables(cluster: &Cluster, tables: &[&str]) -> Client {
    let client = cluster.connect(0).await;
    for table in tables {
        client.run(&format!("CREATE TABLE {table} (id int PRIMARY KEY, note text)")).await;
    }
    client
}

async fn conversation(cluster: &Cluster, script: &str) -> Wire {
    let mut wire = Wire::log_in(&cluster.agents[0].url()).await;
    wire.converse(script).await;
    wire
}

/// Waits until some other transaction has written all of [`KEYS`] to the table, without hearing from it.
async fn wait_until_written(client: &Client, table: &str) {
    eventually(&format!("the keys of {table} to be locked"), async || {
        let probe = format!("BEGIN; SET LOCAL statement_timeout = 500; INSERT INTO {table} VALUES (200); ROLLBACK");
        if client.answer(&probe).await.is_ok() { Err("they are free".to_owned()) } else { Ok(()) }
    })
    .await;
    client.run("ROLLBACK").await;
}

fn copy_lines(keys: std::ops::RangeInclusive<u32>, note: &str) -> String {
    keys.map(|key| format!("{key}\t{note}\n")).collect()
}

async fn counts(client: &Client, tables: &[&str]) -> Vec<String> {
    join_all(tables.iter().map(async |table| client.row(&format!("SELECT count(*) FROM {table}")).await)).await
}

#[tokio::test]
async fn every_kind_of_statement_outlasts_a_node_that_freezes() {
    let cluster = Cluster::start(3).await;
    let tables = ["source", "simple", "several", "prepared", "returned", "copied", "begun", "doomed"];
    let client = with_tables(&cluster, &tables).await;
    client.run("INSERT INTO source SELECT g, 'a note' FROM generate_series(1, 20000) g").await;
    let clients = join_all((0..9).map(|_| cluster.connect(0))).await;
    let prepared = clients[0].prepare("INSERT INTO prepared SELECT generate_series(1, $1::int)").await.unwrap();
    clients[1].run("BEGIN").await;

    cluster.agents[2].pause();
    let run = async |client: usize, sql: &str| clients[client].run(&sql.replace("KEYS", KEYS)).await.count;
    let counted = tokio::join!(
        async { clients[0].execute(&prepared, &[&200]).await.unwrap() },
        async { run(1, "INSERT INTO begun KEYS").await + run(1, "COMMIT").await },
        run(2, "INSERT INTO simple KEYS"),
        run(3, "INSERT INTO several VALUES (0); COMMIT; INSERT INTO several KEYS; SELECT * FROM several"),
        run(4, "INSERT INTO returned KEYS RETURNING id"),
        async { clients[5].copy_from("COPY copied FROM STDIN", copy_lines(1..=200, "x")).await.unwrap() },
        run(6, "CREATE TABLE derived AS SELECT * FROM source"),
        run(7, "DROP TABLE doomed"),
        async { clients[8].rows("SELECT * FROM source").await.len() },
    );
    assert_eq!(counted, (200, 200, 200, 201, 200, 200, 20000, 0, 20000));
    assert_eq!(counts(&client, &tables[1..7]).await, ["200", "201", "200", "200", "200", "200"]);
    assert_eq!(counts(&client, &["derived"]).await, ["20000"]);
    assert_eq!(client.sqlstate("TABLE doomed").await, "42P01");
}

#[tokio::test]
async fn an_exchange_that_loses_its_writes_is_run_again_and_no_reply_comes_twice() {
    let mut cluster = Cluster::start(3).await;
    let tables = ["held", "flushed", "simple_copy", "extended_copy"];
    let client = with_tables(&cluster, &tables).await;
    let mut held = conversation(
        &cluster,
        &format!(
            "> Parse first|INSERT INTO held {KEYS}\n> Bind |first\n> Execute\n> CloseStatement first\n\
             > Parse second|DROP TABLE IF EXISTS absent\n> Bind |second\n> Execute\n\
             > Parse |SET application_name = again\n> Bind\n> Execute"
        ),
    )
    .await;
    wait_until_written(&client, "held").await;
    let mut flushed = conversation(
        &cluster,
        &format!(
            "> Parse |INSERT INTO flushed {KEYS}\n> Bind\n> Execute\n> Flush\n\
             < ParseComplete\n< BindComplete\n< Complete INSERT 0 200"
        ),
    )
    .await;
    let mut simple_copy = conversation(
        &cluster,
        &format!(
            "> Query INSERT INTO simple_copy {KEYS}; COPY simple_copy FROM STDIN\n\
             < Complete INSERT 0 200\n< CopyIn format 0, 2 columns\n> CopyData 201\\tx\\n20"
        ),
    )
    .await;
    let mut extended_copy = conversation(
        &cluster,
        "> Parse |COPY extended_copy FROM STDIN\n> Bind\n> Execute\n> Sync\n\
         < ParseComplete\n< BindComplete\n< CopyIn format 0, 2 columns",
    )
    .await;
    // More than a block, which is written without waiting for the end.
    extended_copy.send(b'd', copy_lines(1..=5000, &"x".repeat(1000)).as_bytes()).await;
    wait_until_written(&client, "extended_copy").await;

    cluster.agents[2].kill();
    held.converse(
        "> Sync\n< ParseComplete\n< BindComplete\n< Complete INSERT 0 200\n< CloseComplete\n\
         < ParseComplete\n< BindComplete\n< NOTICE 00000\n< Complete DROP TABLE\n\
         < ParseComplete\n< BindComplete\n< Complete SET\n< Setting application_name=again\n< Ready I\n\
         > Bind |second\n> Bind |first\n> Sync\n< BindComplete\n< ERROR 26000\n< Ready I",
    )
    .await;
    flushed.converse("> Sync\n< Ready I").await;
    simple_copy.converse("> CopyData 2\\ty\\n\n> CopyDone\n< Complete COPY 2\n< Ready I").await;
    extended_copy.converse("> CopyDone\n> Sync\n< Complete COPY 5000\n< Ready I\n> Query ;\n< EmptyQuery").await;
    assert_eq!(counts(&client, &tables).await, ["200", "200", "202", "5000"]);
}

#[tokio::test]
async fn what_cannot_be_run_again_gets_40001_and_keeps_its_connection() {
    let mut cluster = Cluster::start(3).await;
    let tables = ["open", "uncommitted", "different", "large"];
    let client = with_tables(&cluster, &tables).await;
    client.run(&format!("CREATE TABLE source AS {KEYS}")).await;
    client.run(&format!("CREATE TABLE keyed (id int PRIMARY KEY); INSERT INTO keyed {KEYS}")).await;
    let begin = |table| {
        format!("> Query BEGIN; INSERT INTO {table} {KEYS}\n< Complete BEGIN\n< Complete INSERT 0 200\n< Ready T")
    };
    let mut open = conversation(&cluster, &begin("open")).await;
    let mut uncommitted = conversation(&cluster, &begin("uncommitted")).await;
    let mut different = conversation(
        &cluster,
        "> Parse |INSERT INTO different TABLE source\n> Bind\n> Execute\n> Flush\n\
         < ParseComplete\n< BindComplete\n< Complete INSERT 0 200",
    )
    .await;
    client.run("INSERT INTO source VALUES (201)").await;
    let mut large = conversation(&cluster, "> Query COPY large FROM STDIN\n< CopyIn format 0, 2 columns").await;
    large.send(b'd', copy_lines(1..=1700, &"x".repeat(10_000)).as_bytes()).await;
    large.say("CopyData 1701\\tx\\n").await;
    let endless = "SELECT a.id FROM keyed a, keyed b, keyed c, keyed d";
    let mut streaming = conversation(&cluster, &format!("> Query {endless}\n< Columns id:23:-1:0")).await;
    wait_until_written(&client, "large").await;

    cluster.agents[2].kill();
    open.converse("> Query TABLE open\n").await;
    assert_eq!(after_rows(&mut open).await, "ERROR 40001");
    open.converse("< Ready E\n> Query COMMIT\n< Complete ROLLBACK\n< Ready I").await;
    uncommitted.converse("> Query COMMIT\n< ERROR 40001\n< Ready I").await;
    different.converse("> Sync\n< ERROR 40001\n< Ready I").await;
    large.converse("> CopyDone\n< ERROR 40001\n< Ready I").await;
    assert_eq!(after_rows(&mut streaming).await, "ERROR 40001");
    streaming.converse("< Ready I").await;
    assert_eq!(counts(&client, &tables).await, ["0"; 4]);
}

#[tokio::test]
async fn a_copy_whose_commit_fails_at_the_sync_is_never_called_complete() {
    let cluster = Cluster::start(1).await;
    let client = with_tables(&cluster, &["doomed"]).await;
    let begin = "> Parse |COPY doomed FROM STDIN\n> Bind\n> Execute\n> Sync\n\
                 < ParseComplete\n< BindComplete\n< CopyIn format 0, 2 columns";
    let mut wire = conversation(&cluster, begin).await;
    // More than the server keeps for another attempt.
    wire.send(b'd', copy_lines(1..=1700, &"x".repeat(10_000)).as_bytes()).await;
    client.run("DROP TABLE doomed").await;
    wire.converse("> CopyDone\n> Sync\n< ERROR 40001\n< Ready I").await;
}

async fn after_rows(wire: &mut Wire) -> String {
    loop {
        let reply = wire.reply().await;
        if !reply.starts_with("Row") && !reply.starts_with("Columns") {
            return reply;
        }
    }
}

#[tokio::test]
async fn queries_that_need_no_lost_shard_go_on_and_all_do_once_it_is_back() {
    let mut cluster = Cluster::plan(3).with("--backups", "0").run().await;
    let client = with_tables(&cluster, &["t"]).await;
    client.run(&format!("INSERT INTO t {KEYS}; CREATE TABLE r WITH (template = 'replicated') AS {KEYS}")).await;
    let keys_on = async |node| client.rows(&format!("{KEYS} WHERE gridiron.locate('t', g) = '{node}' LIMIT 1")).await;
    let [first, second, third] =
        [keys_on("n1").await, keys_on("n2").await, keys_on("n3").await].map(|keys| keys.concat());
    let shuffled = "SELECT count(*) FROM t a JOIN t b ON a.id = b.id + 1";
    assert_eq!(client.row(shuffled).await, "199");

    cluster.agents[2].pause();
    let error = client.error(shuffled).await;
    assert!(error.code().code() == "57P03" && error.message().contains("shard"), "{error:?}");
    assert_eq!(client.sqlstate(&format!("SELECT * FROM t WHERE id = {third}")).await, "57P03");
    assert_eq!(client.row(&format!("SELECT id FROM t WHERE id = {second}")).await, second);
    assert_eq!(
        client.row(&format!("SELECT count(*) FROM t JOIN r ON g = id WHERE id IN ({first}, {second})")).await,
        "2"
    );

    cluster.agents[2].kill();
    cluster.start_all().await;
    assert_eq!(client.row(shuffled).await, "199");
}

#[tokio::test]
async fn a_load_starts_over_when_a_node_dies_under_it_even_its_own() {
    let mut cluster = Cluster::start(3).await;
    let tables = ["through_survivor", "through_victim"];
    let client = with_tables(&cluster, &tables).await;
    let file = cluster.sandbox.write("rows.tsv", format!("id\tnote\n{}", copy_lines(1..=6000, &"x".repeat(1000))));
    let late_key = "SELECT max(g) FROM generate_series(5900, 6000) g WHERE gridiron.locate('through_victim', g) = 'n1'";
    let late_key = client.row(late_key).await;
    let (gate, mut loads) = (cluster.connect(0).await, Vec::new());
    gate.run("BEGIN").await;
    let hosts = [2, 0].map(|node| format!("@{}:{SQL_PORT}", cluster.agents[node].address));
    let urls = [
        cluster.agents[0].url(),
        cluster.agents[2].url().replace(&hosts[0], &format!("{},{}", hosts[0], &hosts[1][1..])),
    ];
    for (table, url) in tables.into_iter().zip(urls) {
        gate.run(&format!("INSERT INTO {table} VALUES ({late_key})")).await;
        let mut load = cluster.sandbox.gridiron();
        load.args(["load", &file, "--table", table, "--url", &url]);
        loads.push(tokio::spawn(finish(load)));
        wait_until_written(&client, table).await;
    }
    cluster.agents[2].kill();
    gate.run("ROLLBACK").await;
    for load in loads {
        let finished = load.await.unwrap();
        assert!(finished.stderr.contains("starting over"), "{finished:?}");
        assert!(finished.success().starts_with("Loaded 6000 rows"));
    }
    assert_eq!(counts(&client, &tables).await, ["6000"; 2]);
}
