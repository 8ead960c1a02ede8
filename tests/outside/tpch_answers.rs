//! TPC-H, loaded with `gridiron load` and queried through psql and `gridiron sql`.

use std::path::Path;

use crate::harness::{Cluster, Finished, Sandbox, finish};
use crate::postgres::Database;
use crate::slt::{assert_no_failures, without_placement};
use crate::tpch;

/// Large enough for every query to have rows.
const SMALL_SCALE: f64 = 0.03;

type Rows = Vec<Vec<String>>;

#[tokio::test]
async fn scale_one_gives_the_published_answers() {
    let cluster = Cluster::start(3).await;
    tpch::write_tables(cluster.sandbox.directory(), 1.0).expect("write the tables");
    load(&cluster, cluster.sandbox.directory()).await;
    let mut failures = Vec::new();
    for number in tpch::QUERY_NUMBERS {
        let published = published_answer(number);
        let agrees = |column: usize, actual: &str, expected: &str| is_as_published(number, column, actual, expected);
        failures.extend(check_query(&cluster, number, 1.0, &published, agrees).await);
    }
    assert_no_failures(&failures);
}

/// To the last digit and the last padding space, which the published answers cannot show.
#[tokio::test]
async fn small_scale_gives_the_answers_of_postgres() {
    let (files, database) = (Sandbox::create(), Database::create().await);
    tpch::write_tables(files.directory(), SMALL_SCALE).expect("write the tables");
    let postgres = database.connect().await;
    postgres.run(&without_placement(tpch::SCHEMA)).await;
    for table in tpch::TABLES {
        let data = std::fs::read(files.directory().join(format!("{table}.csv"))).expect("read the table");
        postgres.copy_from(&format!("COPY {table} FROM STDIN (FORMAT csv, HEADER)"), data).await.expect("load it");
    }
    postgres.run("CREATE INDEX ON lineitem (l_partkey, l_suppkey); ANALYZE").await;
    let mut answers = Vec::new();
    for number in tpch::QUERY_NUMBERS {
        let rows = parse_csv(psql(&files, &database.url, &tpch::query(number, SMALL_SCALE)).await);
        answers.push(rows.ok().filter(|rows| !rows.is_empty()).unwrap_or_else(|| panic!("Q{number} has no rows")));
    }
    database.remove().await;

    let mut failures = Vec::new();
    for size in [1, 3] {
        let cluster = Cluster::start(size).await;
        load(&cluster, files.directory()).await;
        for (number, answer) in tpch::QUERY_NUMBERS.zip(&answers) {
            failures.extend(check_query(&cluster, number, SMALL_SCALE, answer, |_, left, right| left == right).await);
        }
    }
    assert_no_failures(&failures);
}

async fn load(cluster: &Cluster, directory: &Path) {
    cluster.console(0, &["sql", "-c", tpch::SCHEMA]).await.success();
    for (turn, table) in tpch::TABLES.into_iter().enumerate() {
        let file = directory.join(format!("{table}.csv")).display().to_string();
        cluster.console(turn % cluster.agents.len(), &["load", &file, "--table", table]).await.success();
    }
}

/// Runs a query with each client, through different nodes, and returns the differences.
async fn check_query(
    cluster: &Cluster,
    number: i32,
    scale: f64,
    expected: &Rows,
    agrees: impl Fn(usize, &str, &str) -> bool,
) -> Vec<String> {
    let (sql, size) = (tpch::query(number, scale), cluster.agents.len());
    let through_psql = psql(&cluster.sandbox, &cluster.agents[number as usize % size].url(), &sql).await;
    let through_console = cluster.console((number as usize + 1) % size, &["sql", "--format", "csv", "-c", &sql]).await;
    let compare = |actual: Rows| {
        if actual.len() != expected.len() {
            return Err(format!("{} rows, not {}", actual.len(), expected.len()));
        }
        let row_agrees = |(actual, expected): &(&Vec<String>, &Vec<String>)| {
            actual.len() == expected.len() && (0..actual.len()).all(|at| agrees(at, &actual[at], &expected[at]))
        };
        let difference = actual.iter().zip(expected).find(|pair| !row_agrees(pair));
        difference.map_or(Ok(()), |(actual, expected)| Err(format!("{actual:?}, not {expected:?}")))
    };
    let failure = |(client, output)| {
        let complaint = parse_csv(output).and_then(compare).err()?;
        Some(format!("Q{number} on {size} nodes, through {client}: {complaint}"))
    };
    [("psql", through_psql), ("gridiron sql", through_console)].into_iter().filter_map(failure).collect()
}

async fn psql(sandbox: &Sandbox, url: &str, sql: &str) -> Finished {
    let mut command = sandbox.command("psql");
    command.args(["--no-psqlrc", "--csv", "--command", sql, url]);
    finish(command).await
}

fn parse_csv(output: Finished) -> Result<Rows, String> {
    if !output.status.success() {
        return Err(output.stderr);
    }
    let rows = csv::Reader::from_reader(output.stdout.as_bytes()).into_deserialize();
    rows.collect::<Result<_, _>>().map_err(|error| error.to_string())
}

fn published_answer(number: i32) -> Rows {
    let text = tpchgen::q_and_a::answers_sf1::answer(number).expect("an answer for each query");
    let lines = text.lines().filter(|line| !line.trim().is_empty()).skip(1);
    lines.map(|line| line.split('|').map(|value| value.trim().to_owned()).collect()).collect()
}

/// The published answers are padded with spaces, and rounded to two decimals.
fn is_as_published(number: i32, column: usize, actual: &str, published: &str) -> bool {
    let (Ok(actual), Ok(published)) = (actual.parse::<f64>(), published.parse::<f64>()) else {
        return actual.trim() == published;
    };
    match (number, column) {
        // The crate's copy lacks the last two digits of each part key.
        (11, 0) => (actual / 100.0).floor() == published,
        // The exact quotient is 348406.054..., within the specification's tolerance of the published 348406.02.
        (17, 0) => (actual - published).abs() < 0.04,
        _ => (actual - published).abs() < 0.0051,
    }
}
