//! Seeded random queries must give PostgreSQL's rows, on one node and on three.
//!
//! A seed fixes the tables' contents and every query. `SEEDS=20` runs seeds 1 to 20, and `SEEDS=7..7` only seed 7.

mod expression;
mod query;
mod tables;

use std::ops::RangeInclusive;

use crate::harness::{Answer, Client, Cluster, describe_error, setting};
use crate::postgres::Database;
use crate::slt::without_placement;
use query::Generator;

const DEFAULT_SEEDS: RangeInclusive<u64> = 1..=4;
const QUERIES_FOR_EACH_SEED: usize = 250;
const FAILURES_SHOWN: usize = 25;
const ROWS_SHOWN: usize = 5;

#[tokio::test]
async fn queries_agree_with_postgres() {
    let mut failures = Vec::new();
    let (mut queries, mut queries_with_rows) = (0, 0);
    for seed in chosen_seeds() {
        let (database, one, three) = tokio::join!(Database::create(), Cluster::start(1), Cluster::start(3));
        let (postgres, alone, nodes) = tokio::join!(database.connect(), one.connect(0), three.connect_to_each());
        for (turn, statement) in tables::statements(seed).iter().enumerate() {
            let for_postgres = without_placement(statement);
            tokio::join!(postgres.run(&for_postgres), alone.run(statement), nodes[turn % 3].run(statement));
        }
        postgres.run("ANALYZE").await;

        let mut generator = Generator::new(seed);
        for turn in 0..QUERIES_FOR_EACH_SEED {
            let (sql, is_ordered) = generator.statement();
            let expected = comparable_rows(postgres.run(&sql).await, is_ordered);
            queries += 1;
            queries_with_rows += usize::from(!expected.is_empty());
            let (on_one, on_three) = tokio::join!(
                difference(&alone, &sql, is_ordered, &expected),
                difference(&nodes[turn % 3], &sql, is_ordered, &expected)
            );
            let complaint = match (on_one, on_three) {
                (None, None) => continue,
                (Some(difference), None) => format!("on one node only: {difference}"),
                (None, Some(difference)) => format!("on three nodes only: {difference}"),
                (Some(difference), Some(_)) => format!("on one node and three: {difference}"),
            };
            failures.push((sql.len(), format!("seed {seed}, query {turn}:\n{sql};\n{complaint}")));
        }
        database.remove().await;
    }
    failures.sort();
    let shown = setting("FAILURES_SHOWN").unwrap_or(FAILURES_SHOWN);
    failures.iter().take(shown).for_each(|(_, failure)| eprintln!("{failure}\n"));
    assert!(failures.is_empty(), "{} of {queries} queries failed; the shortest are above", failures.len());
    assert!(queries_with_rows * 2 > queries, "only {queries_with_rows} of {queries} queries had rows to compare");
}

fn chosen_seeds() -> RangeInclusive<u64> {
    let Some(text) = setting::<String>("SEEDS") else { return DEFAULT_SEEDS };
    let (first, last) = text.split_once("..").unwrap_or(("1", &text));
    let number = |text: &str| text.parse().expect("SEEDS is a count, or FIRST..LAST");
    number(first)..=number(last)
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
