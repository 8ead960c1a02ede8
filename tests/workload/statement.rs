//! Numbered statements whose rows can be told apart, so that a query can say whether each is whole.

use std::ops::Range;

use tokio_postgres::Error;

use crate::harness::{Client, in_time};

/// Statement `n` writes the keys from `n * KEY_STRIDE` upwards.
const KEY_STRIDE: u64 = 1_000_000;

/// Enough for each of 24 shards to be written as an arena, and not through the log.
pub const LARGE_ROWS: u64 = 240_000;

pub const TABLES: [&str; 3] = ["partitioned", "replicated", "keyless"];

pub const SCHEMA: &str = "
    CREATE TABLE partitioned (id bigint PRIMARY KEY, statement bigint NOT NULL, note text);
    CREATE TABLE replicated (id bigint PRIMARY KEY, statement bigint NOT NULL, note text) WITH (template = 'replicated');
    CREATE TABLE keyless (id bigint, statement bigint NOT NULL, note text)";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Values,
    Select,
    Copy,
    /// `INSERT ... VALUES` with parameters, over the extended protocol.
    Parameters,
    /// Two inserts between BEGIN and COMMIT, each sent by itself.
    Transaction,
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
    pub fn keys(&self) -> Range<u64> {
        self.number * KEY_STRIDE..self.number * KEY_STRIDE + self.shape.rows
    }

    pub fn copy_data(&self) -> String {
        self.keys().map(|id| format!("{id}\t{}\trow {id}\n", self.number)).collect()
    }

    pub async fn send(&self, client: &Client) -> Result<(), Error> {
        let (number, table, keys) = (self.number, self.shape.table, self.keys());
        let count = match self.shape.method {
            Method::Values => client.answer(&self.insert(keys)).await?.count,
            Method::Select => {
                let series = format!("generate_series({}, {}) g", keys.start, keys.end - 1);
                let sql = format!("INSERT INTO {table} SELECT g, {number}, 'row ' || g FROM {series}");
                client.answer(&sql).await?.count
            }
            Method::Copy => client.copy_from(&format!("COPY {table} FROM STDIN"), self.copy_data()).await?,
            Method::Parameters => self.send_with_parameters(client).await?,
            Method::Transaction => self.send_in_transaction(client).await?,
        };
        assert_eq!(count, self.shape.rows, "the count for {self:?}");
        Ok(())
    }

    fn insert(&self, keys: Range<u64>) -> String {
        let rows: Vec<String> = keys.map(|id| format!("({id}, {}, 'row {id}')", self.number)).collect();
        format!("INSERT INTO {} VALUES {}", self.shape.table, rows.join(", "))
    }

    async fn send_with_parameters(&self, client: &Client) -> Result<u64, Error> {
        let rows = self.keys().zip(1..).map(|(id, place)| format!("(${place}, {}, 'row {id}')", self.number));
        let sql = format!("INSERT INTO {} VALUES {}", self.shape.table, rows.collect::<Vec<_>>().join(", "));
        let keys: Vec<i64> = self.keys().map(u64::cast_signed).collect();
        in_time(&sql, client.execute_raw(&sql, keys)).await
    }

    async fn send_in_transaction(&self, client: &Client) -> Result<u64, Error> {
        let Range { start, end } = self.keys();
        let outcome = async {
            client.answer("BEGIN").await?;
            let first = client.answer(&self.insert(start..start.midpoint(end))).await?.count;
            let second = client.answer(&self.insert(start.midpoint(end)..end)).await?.count;
            client.answer("COMMIT").await.map(|_| first + second)
        }
        .await;
        if outcome.is_err() {
            // The first error is the one that counts, and a connection that is gone has nothing to roll back.
            let _ = client.answer("ROLLBACK").await;
        }
        outcome
    }

    /// The query that gives a [`Statement::summary`] for each statement with a number from `first` to `last`.
    pub(super) fn summaries(table: &str, first: &str, last: &str) -> String {
        let outputs = "statement, count(*), sum(id)::bigint, count(*) FILTER (WHERE note = 'row ' || id)";
        format!("SELECT {outputs} FROM {table} WHERE statement BETWEEN {first} AND {last} GROUP BY statement")
    }

    /// A statement that is in its table in part, twice or with other values has another summary.
    pub(super) fn summary(&self) -> Vec<u64> {
        vec![self.number, self.shape.rows, self.keys().sum(), self.shape.rows]
    }
}
