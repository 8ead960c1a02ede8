//! A PostgreSQL connection, to Gridiron or to PostgreSQL itself, with results as the text that the server sent.

use std::borrow::Cow;
use std::error::Error as _;
use std::ops::Deref;
use std::pin::pin;

use bytes::Bytes;
use futures::{SinkExt, TryStreamExt};
use tokio_postgres::error::DbError;
use tokio_postgres::{Error, NoTls, SimpleQueryMessage};

use super::in_time;

/// Not a round number, so that rows and characters straddle messages.
const COPY_MESSAGE_BYTES: usize = 60_013;

/// Dereferences to the driver's client, for the extended protocol.
pub struct Client(tokio_postgres::Client);

/// What the last statement of a simple query returned.
#[derive(Debug, Default)]
pub struct Answer {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Option<String>>>,
    /// The number in the command tag.
    pub count: u64,
}

impl Answer {
    /// A line for each row, with a space between values.
    pub fn lines(&self) -> Vec<String> {
        self.rows
            .iter()
            .map(|row| row.iter().map(|value| show(value.as_deref())).collect::<Vec<_>>().join(" "))
            .collect()
    }
}

/// Quotes the values that would otherwise be invisible, or be mistaken for others.
fn show(value: Option<&str>) -> Cow<'_, str> {
    match value {
        None => "NULL".into(),
        Some("") => "(empty)".into(),
        Some(text) if text == "NULL" || text.trim() != text || text.contains(char::is_control) => {
            format!("{text:?}").into()
        }
        Some(text) => text.into(),
    }
}

impl Client {
    pub async fn connect(url: &str) -> Result<Client, Error> {
        let (client, connection) = in_time("a login", tokio_postgres::connect(url, NoTls)).await?;
        tokio::spawn(connection);
        Ok(Client(client))
    }

    /// Sends a simple query.
    pub async fn answer(&self, sql: &str) -> Result<Answer, Error> {
        let (mut last, mut current) = (Answer::default(), Answer::default());
        for message in in_time(abridge(sql), self.0.simple_query(sql)).await? {
            match message {
                SimpleQueryMessage::RowDescription(columns) => {
                    current.columns = columns.iter().map(|column| column.name().to_owned()).collect();
                }
                SimpleQueryMessage::Row(row) => {
                    current.rows.push((0..row.len()).map(|column| row.get(column).map(str::to_owned)).collect());
                }
                SimpleQueryMessage::CommandComplete(count) => last = Answer { count, ..std::mem::take(&mut current) },
                _ => {}
            }
        }
        Ok(last)
    }

    /// Runs statements that must succeed.
    pub async fn run(&self, sql: &str) -> Answer {
        self.answer(sql).await.unwrap_or_else(|error| panic!("{}\n{}", abridge(sql), describe_error(&error)))
    }

    /// The [`Answer::lines`] of a query that must succeed.
    pub async fn rows(&self, sql: &str) -> Vec<String> {
        self.run(sql).await.lines()
    }

    /// The only row of a query that must succeed.
    pub async fn row(&self, sql: &str) -> String {
        let mut rows = self.rows(sql).await;
        assert_eq!(rows.len(), 1, "{}\nwas to give one row: {rows:?}", abridge(sql));
        rows.remove(0)
    }

    /// The server's error for a statement that must fail.
    pub async fn error(&self, sql: &str) -> DbError {
        match self.answer(sql).await {
            Ok(answer) => panic!("{}\nwas to fail, and gave {:?}", abridge(sql), answer.lines()),
            Err(error) => error.as_db_error().cloned().unwrap_or_else(|| panic!("{}\n{error:?}", abridge(sql))),
        }
    }

    /// The SQLSTATE of a statement that must fail.
    pub async fn sqlstate(&self, sql: &str) -> String {
        self.error(sql).await.code().code().to_owned()
    }

    /// Runs `COPY ... FROM STDIN` and returns the number of rows loaded.
    pub async fn copy_from(&self, sql: &str, data: impl AsRef<[u8]>) -> Result<u64, Error> {
        in_time(sql, async {
            let mut sink = pin!(self.0.copy_in(sql).await?);
            for message in data.as_ref().chunks(COPY_MESSAGE_BYTES) {
                sink.send(Bytes::copy_from_slice(message)).await?;
            }
            sink.finish().await
        })
        .await
    }

    /// Runs `COPY ... TO STDOUT`.
    pub async fn copy_to(&self, sql: &str) -> Result<Vec<u8>, Error> {
        in_time(sql, async { self.0.copy_out(sql).await?.map_ok(Vec::from).try_concat().await }).await
    }
}

impl Deref for Client {
    type Target = tokio_postgres::Client;

    fn deref(&self) -> &tokio_postgres::Client {
        &self.0
    }
}

/// The SQLSTATE, message, detail and context of an error, on one line.
pub fn describe_error(error: &Error) -> String {
    let Some(error) = error.as_db_error() else {
        return error.source().map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}"));
    };
    let parts = [Some(error.code().code()), Some(error.message()), error.detail(), error.where_()];
    parts.into_iter().flatten().collect::<Vec<_>>().join(": ")
}

fn abridge(sql: &str) -> &str {
    &sql[..sql.floor_char_boundary(4000)]
}
