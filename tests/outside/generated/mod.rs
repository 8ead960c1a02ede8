//! Seeded random queries must give PostgreSQL's rows, on one node and on three.
//!
//! A seed fixes the tables' contents and every query. `SEEDS=20` runs seeds 1 to 20, and `SEEDS=7..7` only seed 7.

mod expression;
mod query;
mod tables;

use std::ops::RangeInclusive;

use rand::prelude::*;
use tokio_postgres::error::SqlState;

use crate::harness::{Answer, Client, Cluster, describe_error, setting};
use crate::postgres::Database;
use crate::slt::without_placement;
use query::Generator;
use tables::TABLES;

const QUERIES_FOR_EACH_SEED: usize = 250;
const ROWS_SHOWN: usize = 5;

/// By PostgreSQL's estimates. Over large tables, a few random queries would take hours.
const MAX_QUERY_COST: f64 = 50_000.0;
const MAX_STEP_ROWS: f64 = 200_000.0;

/// Tens of rows, so that empty groups, NULLs and unmatched rows are everywhere.
#[tokio::test]
async fn queries_over_small_tables_agree_with_postgres() {
    check_seeds(chosen_seeds(4), 1).await;
}

/// Tens of thousands of rows, for which the planner shuffles where it would otherwise gather.
#[tokio::test]
async fn queries_over_large_tables_agree_with_postgres() {
    check_seeds(chosen_seeds(1), 1000).await;
}

fn chosen_seeds(default_count: u64) -> RangeInclusive<u64> {
    let Some(text) = setting::<String>("SEEDS") else { return 1..=default_count };
    let (first, last) = text.split_once("..").unwrap_or(("1", &text));
    let number = |text: &str| text.parse().expect("SEEDS is a count, or FIRST..LAST");
    number(first)..=number(last)
}

async fn check_seeds(seeds: RangeInclusive<u64>, scale: i32) {
    let mut failures = 0;
    for seed in seeds {
        let (database, one, three) = tokio::join!(Database::create(), Cluster::start(1), Cluster::start(3));
        let (postgres, clusters) = (database.connect().await, [one, three]);
        load(&postgres, &clusters, seed, scale).await;
        failures += check_queries(&postgres, &clusters, seed, scale).await;
        database.remove().await;
    }
    assert!(failures == 0, "{failures} queries failed");
}

/// A checkpoint between two loads leaves each table with rows both in sealed segments and in its tail.
async fn load(postgres: &Client, clusters: &[Cluster; 2], seed: u64, scale: i32) {
    let mut random = StdRng::seed_from_u64(seed);
    let contents = TABLES.each_ref().map(|table| table.rows(&mut random, scale));
    let copy = async |client: &Client, part: fn(&[String]) -> &[String]| {
        for (table, rows) in TABLES.iter().zip(&contents) {
            client.copy_from(&format!("COPY {} FROM STDIN", table.name), part(rows).concat()).await.expect(table.name);
        }
    };
    let schema = TABLES.each_ref().map(|table| table.create()).join("; ");
    postgres.run(&without_placement(&schema)).await;
    copy(postgres, |rows| rows).await;
    // Statistics from every row, so that a seed always gives the same estimates.
    postgres.run("SET default_statistics_target = 200; ANALYZE").await;
    for cluster in clusters {
        let client = cluster.connect(0).await;
        client.run(&schema).await;
        copy(&client, |rows| &rows[..rows.len() * 3 / 4]).await;
        cluster.force_checkpoint().await;
        copy(&cluster.connect(cluster.agents.len() - 1).await, |rows| &rows[rows.len() * 3 / 4..]).await;
    }
}

/// Prints the queries that fail, and returns their number.
async fn check_queries(postgres: &Client, [one, three]: &[Cluster; 2], seed: u64, scale: i32) -> usize {
    let (alone, nodes) = tokio::join!(one.connect(0), three.connect_to_each());
    let mut generator = Generator::new(seed, scale);
    let (mut failures, mut queries_with_rows) = (0, 0);
    for turn in 0..QUERIES_FOR_EACH_SEED {
        let (sql, is_ordered, expected) = next_query(postgres, &mut generator).await;
        queries_with_rows += usize::from(!expected.is_empty());
        let (on_one, on_three) = tokio::join!(
            difference(&alone, &sql, is_ordered, &expected),
            difference(&nodes[turn % nodes.len()], &sql, is_ordered, &expected)
        );
        let complaint = match (on_one, on_three) {
            (None, None) => continue,
            (Some(difference), None) => format!("on one node only: {difference}"),
            (None, Some(difference)) => format!("on three nodes only: {difference}"),
            (Some(difference), Some(_)) => format!("on one node and three: {difference}"),
        };
        eprintln!("seed {seed}, query {turn}:\n{sql};\n{complaint}\n");
        failures += 1;
    }
    assert!(queries_with_rows * 2 > QUERIES_FOR_EACH_SEED, "only {queries_with_rows} queries had rows to compare");
    failures
}

/// A query of modest cost, whether its rows are ordered, and PostgreSQL's rows for it.
async fn next_query(postgres: &Client, generator: &mut Generator) -> (String, bool, Vec<String>) {
    loop {
        let (sql, is_ordered) = generator.statement();
        let plan = postgres.rows(&format!("EXPLAIN {sql}")).await.join(" ");
        let greatest = |label: &str| {
            let estimates = plan.split(label).skip(1).filter_map(|rest| rest.split(' ').next()?.parse().ok());
            estimates.fold(0.0, f64::max)
        };
        if greatest("..") > MAX_QUERY_COST || greatest(" rows=") > MAX_STEP_ROWS {
            continue;
        }
        match postgres.answer(&sql).await {
            Ok(answer) => return (sql, is_ordered, comparable_rows(answer, is_ordered)),
            // Sums of smallints can overflow in large tables, and which rows reach them is up to the plan.
            Err(error) if error.code() == Some(&SqlState::NUMERIC_VALUE_OUT_OF_RANGE) => {}
            Err(error) => panic!("PostgreSQL refuses {sql}\n{}", describe_error(&error)),
        }
    }
}

async fn difference(client: &Client, sql: &str, is_ordered: bool, expected: &[String]) -> Option<String> {
    let actual = match client.answer(sql).await {
        Ok(answer) => comparable_rows(answer, is_ordered),
        Err(error) => return Some(describe_error(&error)),
    };
    let first = (0..actual.len().max(expected.len())).find(|&row| actual.get(row) != expected.get(row))?;
    let sample = |rows: &[String]| rows.iter().skip(first).take(ROWS_SHOWN).cloned().collect::<Vec<_>>();
    Some(format!(
        "{} rows for PostgreSQL's {}; from row {first}, {:?} for {:?}",
        actual.len(),
        expected.len(),
        sample(&actual),
        sample(expected)
    ))
}

/// Which of two equal numbers, such as 1 and 1.00, stands for their group is up to the plan, in PostgreSQL too.
fn comparable_rows(mut answer: Answer, is_ordered: bool) -> Vec<String> {
    for value in answer.rows.iter_mut().flatten().flatten() {
        if value.contains('.') && value.parse::<f64>().is_ok() {
            *value = value.trim_end_matches('0').trim_end_matches('.').to_owned();
        } else if value == "-0" {
            *value = "0".to_owned();
        }
    }
    let mut rows = answer.lines();
    if !is_ordered {
        rows.sort();
    }
    rows
}
