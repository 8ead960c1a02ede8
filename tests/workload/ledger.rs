//! A record of what became of each statement, against which a table can be checked.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use tokio_postgres::error::{Severity, SqlState};
use tokio_postgres::{Error, Row};

use super::{Shape, Statement};
use crate::harness::{Client, describe_error, in_time};

/// Above the number of any statement.
pub(super) const NO_END: u64 = i64::MAX.cast_unsigned();

#[derive(Clone, Copy, Debug)]
pub enum Protocol {
    Simple,
    Extended,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Fate {
    /// It is under way, or its client was not told how it ended.
    Unknown,
    /// A reader has seen it, so no later reader may miss it.
    Seen,
    Acknowledged,
    /// Its client was given this error, so no reader may ever see it.
    Refused(String),
}

#[derive(Default)]
pub struct Ledger(RefCell<BTreeMap<u64, (Statement, Fate)>>);

impl Ledger {
    pub fn begin(&self, shape: Shape) -> Statement {
        let statement = Statement { number: self.last_number() + 1, shape };
        self.0.borrow_mut().insert(statement.number, (statement, Fate::Unknown));
        statement
    }

    pub fn last_number(&self) -> u64 {
        self.0.borrow().len() as u64
    }

    pub fn acknowledge(&self, statement: &Statement) {
        self.0.borrow_mut().insert(statement.number, (*statement, Fate::Acknowledged));
    }

    pub async fn write(&self, client: &Client, shape: Shape) -> Result<Statement, Error> {
        let statement = self.begin(shape);
        let outcome = statement.send(client).await;
        match &outcome {
            Ok(()) => self.acknowledge(&statement),
            Err(error) if is_refusal(error) => {
                let refused = Fate::Refused(describe_error(error));
                let before = self.0.borrow_mut().insert(statement.number, (statement, refused));
                assert!(matches!(before, Some((_, Fate::Unknown))), "{statement:?} was seen, then refused: {error:?}");
            }
            Err(_) => {}
        }
        outcome.map(|()| statement)
    }

    pub fn statements(&self, table: &str, are_acknowledged: bool) -> Vec<Statement> {
        let is_wanted = |(statement, fate): &&(Statement, Fate)| {
            statement.shape.table == table && (*fate == Fate::Acknowledged) == are_acknowledged
        };
        self.0.borrow().values().filter(is_wanted).map(|(statement, _)| *statement).collect()
    }

    pub fn last_acknowledged(&self, table: &str) -> Option<Statement> {
        let is_wanted =
            |(statement, fate): &&(Statement, Fate)| statement.shape.table == table && *fate == Fate::Acknowledged;
        self.0.borrow().values().rfind(is_wanted).map(|(statement, _)| *statement)
    }

    /// [`Ledger::check_some`] of a whole table, by a query that must succeed.
    pub async fn check(&self, client: &Client, table: &str) -> BTreeSet<u64> {
        let outcome = self.check_some(client, table, 0..=NO_END, Protocol::Simple).await;
        outcome.unwrap_or_else(|error| panic!("reading {table}: {}", describe_error(&error)))
    }

    /// Reads the rows of these statements, and demands that each statement is whole or absent. Those that were
    /// acknowledged or seen before the read began must be there, and those that were refused must not. Returns the
    /// numbers of those that are there.
    pub async fn check_some(
        &self,
        client: &Client,
        table: &str,
        numbers: RangeInclusive<u64>,
        protocol: Protocol,
    ) -> Result<BTreeSet<u64>, Error> {
        let is_required = |(statement, fate): &(Statement, Fate)| {
            statement.shape.table == table && matches!(fate, Fate::Seen | Fate::Acknowledged)
        };
        let mut missing: Vec<_> =
            self.0.borrow().range(numbers.clone()).map(|(_, entry)| entry.clone()).filter(is_required).collect();
        let summaries = read_summaries(client, table, numbers, protocol).await?;
        let present: BTreeSet<u64> = summaries.iter().map(|summary| self.witness(table, summary)).collect();
        assert_eq!(present.len(), summaries.len(), "a query of {table} gave a group twice");
        missing.retain(|(statement, _)| !present.contains(&statement.number));
        assert!(
            missing.is_empty(),
            "{table} lacks {} statements: {:?}",
            missing.len(),
            &missing[..missing.len().min(9)]
        );
        Ok(present)
    }

    fn witness(&self, table: &str, summary: &[u64]) -> u64 {
        let mut entries = self.0.borrow_mut();
        let entry = entries.get_mut(&summary[0]).filter(|(statement, _)| statement.shape.table == table);
        let (statement, fate) = entry.unwrap_or_else(|| panic!("{table} has rows that nobody wrote: {summary:?}"));
        assert_eq!(summary, statement.summary(), "{table} does not hold {statement:?} whole and once; it is {fate:?}");
        match fate {
            Fate::Unknown => *fate = Fate::Seen,
            Fate::Refused(error) => panic!("{table} holds {statement:?}, which was refused with {error}"),
            Fate::Seen | Fate::Acknowledged => {}
        }
        statement.number
    }
}

/// Whether the error promises that the statement changed nothing. The end of a connection promises nothing.
fn is_refusal(error: &Error) -> bool {
    error.as_db_error().is_some_and(|error| {
        error.parsed_severity() == Some(Severity::Error) && *error.code() != SqlState::T_R_STATEMENT_COMPLETION_UNKNOWN
    })
}

async fn read_summaries(
    client: &Client,
    table: &str,
    numbers: RangeInclusive<u64>,
    protocol: Protocol,
) -> Result<Vec<Vec<u64>>, Error> {
    let (first, last) = numbers.into_inner();
    Ok(match protocol {
        Protocol::Simple => {
            let answer = client.answer(&Statement::summaries(table, &first.to_string(), &last.to_string())).await?;
            let parse = |line: &String| line.split(' ').map(|value| value.parse().expect("a number")).collect();
            answer.lines().iter().map(parse).collect()
        }
        Protocol::Extended => {
            let sql = Statement::summaries(table, "$1", "$2");
            let rows = in_time(&sql, client.query(&sql, &[&first.cast_signed(), &last.cast_signed()])).await?;
            let values = |row: &Row| (0..row.len()).map(|column| row.get::<_, i64>(column).cast_unsigned()).collect();
            rows.iter().map(values).collect()
        }
    })
}
