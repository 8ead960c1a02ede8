//! Numbered multi-row statements, and a record of what became of each, against which a table can be checked.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use tokio_postgres::Error;

use crate::harness::Client;

/// Statement `n` writes the keys from `n * KEY_STRIDE` upwards.
const KEY_STRIDE: u64 = 1_000_000;

pub const TABLES: [&str; 3] = ["partitioned", "replicated", "keyless"];

pub const SCHEMA: &str = "
    CREATE TABLE partitioned (id bigint PRIMARY KEY, statement bigint NOT NULL, note text);
    CREATE TABLE replicated (id bigint PRIMARY KEY, statement bigint NOT NULL, note text) WITH (template = 'replicated');
    CREATE TABLE keyless (id bigint, statement bigint NOT NULL, note text)";

#[derive(Clone, Copy, Debug)]
pub enum Method {
    Values,
    Select,
    Copy,
}

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub table: &'static str,
    pub method: Method,
    pub rows: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Statement {
    pub number: u64,
    pub shape: Shape,
}

impl Statement {
    pub fn keys(&self) -> std::ops::Range<u64> {
        self.number * KEY_STRIDE..self.number * KEY_STRIDE + self.shape.rows
    }

    pub fn copy_data(&self) -> String {
        self.keys().map(|id| format!("{id}\t{}\trow {id}\n", self.number)).collect()
    }

    pub async fn send(&self, client: &Client) -> Result<(), Error> {
        let (number, table, keys) = (self.number, self.shape.table, self.keys());
        let count = match self.shape.method {
            Method::Values => {
                let rows: Vec<String> = keys.map(|id| format!("({id}, {number}, 'row {id}')")).collect();
                client.answer(&format!("INSERT INTO {table} VALUES {}", rows.join(", "))).await?.count
            }
            Method::Select => {
                let series = format!("generate_series({}, {}) g", keys.start, keys.end - 1);
                client
                    .answer(&format!("INSERT INTO {table} SELECT g, {number}, 'row ' || g FROM {series}"))
                    .await?
                    .count
            }
            Method::Copy => client.copy_from(&format!("COPY {table} FROM STDIN"), self.copy_data()).await?,
        };
        assert_eq!(count, self.shape.rows, "the count for {self:?}");
        Ok(())
    }

    /// What [`Ledger::check`]'s query gives for the whole statement.
    fn summary(&self) -> String {
        let (rows, keys) = (self.shape.rows, self.keys());
        format!("{} {rows} {} {rows}", self.number, keys.sum::<u64>())
    }
}

#[derive(Default)]
pub struct Ledger {
    statements: RefCell<BTreeMap<u64, Statement>>,
    acknowledged: RefCell<BTreeSet<u64>>,
}

impl Ledger {
    pub fn begin(&self, shape: Shape) -> Statement {
        let mut statements = self.statements.borrow_mut();
        let statement = Statement { number: statements.len() as u64 + 1, shape };
        statements.insert(statement.number, statement);
        statement
    }

    pub fn acknowledge(&self, statement: &Statement) {
        self.acknowledged.borrow_mut().insert(statement.number);
    }

    pub async fn write(&self, client: &Client, shape: Shape) -> Result<Statement, Error> {
        let statement = self.begin(shape);
        statement.send(client).await?;
        self.acknowledge(&statement);
        Ok(statement)
    }

    pub fn statements(&self, table: &str, are_acknowledged: bool) -> Vec<Statement> {
        let acknowledged = self.acknowledged.borrow();
        let is_wanted = |statement: &Statement| {
            statement.shape.table == table && acknowledged.contains(&statement.number) == are_acknowledged
        };
        self.statements.borrow().values().copied().filter(is_wanted).collect()
    }

    /// Reads a table, and demands that it holds only whole statements, among them all that were acknowledged before
    /// the read began. Returns their numbers.
    pub async fn check(&self, client: &Client, table: &str) -> BTreeSet<u64> {
        let required = self.statements(table, true);
        let outputs = "statement, count(*), sum(id), count(*) FILTER (WHERE note = 'row ' || id)";
        let mut present = BTreeSet::new();
        for row in client.rows(&format!("SELECT {outputs} FROM {table} GROUP BY statement")).await {
            let number = row.split(' ').next().and_then(|number| number.parse().ok());
            let statement = number.and_then(|number| self.statements.borrow().get(&number).copied());
            let statement = statement.unwrap_or_else(|| panic!("{table} has rows that nobody wrote: {row}"));
            assert_eq!(row, statement.summary(), "{table} holds a part of {statement:?}");
            present.insert(statement.number);
        }
        let lost: Vec<_> = required.iter().filter(|statement| !present.contains(&statement.number)).collect();
        assert!(lost.is_empty(), "{table} lacks acknowledged statements: {lost:?}");
        present
    }
}
