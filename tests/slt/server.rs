//! The server that a file runs against. Statements go to its nodes in turn, so each write is read through another node.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;
use sqllogictest::Connection;
use tokio_postgres::Error;
use tokio_postgres::types::Type;

use super::TypeLetter;
use crate::harness::{Answer, Client, describe_error, in_time};

const LABELS: [&str; 4] = ["postgres", "gridiron", "one_node", "three_nodes"];

pub struct Server {
    labels: &'static [&'static str],
    urls: Vec<String>,
    /// One for each node.
    clients: Vec<Client>,
    named_clients: HashMap<String, Client>,
    turn: usize,
    in_transaction: bool,
}

pub(super) struct TypedAnswer {
    pub types: Vec<TypeLetter>,
    pub answer: Answer,
}

impl Server {
    /// `labels` are the words for which `onlyif` holds.
    pub async fn connect(labels: &'static [&'static str], urls: Vec<String>) -> Server {
        let clients = futures::future::join_all(urls.iter().map(|url| connect(url))).await;
        Server { labels, urls, clients, named_clients: HashMap::new(), turn: 0, in_transaction: false }
    }

    pub(super) fn has_label(&self, label: &str) -> bool {
        assert!(LABELS.contains(&label), "{label:?} is not one of {LABELS:?}");
        self.labels.contains(&label)
    }

    pub(super) async fn run(&mut self, connection: &Connection, sql: &str) -> Result<Answer, Error> {
        let sql = if self.has_label("postgres") { without_placement(sql) } else { sql.into() };
        if let Connection::Named(name) = connection {
            if !self.named_clients.contains_key(name) {
                let url = &self.urls[self.named_clients.len() % self.urls.len()];
                self.named_clients.insert(name.clone(), connect(url).await);
            }
            return send(&self.named_clients[name], &sql).await;
        }
        if !self.in_transaction {
            self.turn = (self.turn + 1) % self.clients.len();
        }
        let outcome = send(&self.clients[self.turn], &sql).await;
        match first_word(&sql).as_str() {
            "BEGIN" | "START" => self.in_transaction |= outcome.is_ok(),
            "COMMIT" | "END" | "ROLLBACK" | "ABORT" => self.in_transaction = false,
            "SET" | "RESET" | "DISCARD" | "PREPARE" | "DEALLOCATE" if outcome.is_ok() && !self.in_transaction => {
                for (_, client) in self.clients.iter().enumerate().filter(|(node, _)| *node != self.turn) {
                    client.answer(&sql).await?;
                }
            }
            _ => {}
        }
        outcome
    }

    /// Takes the rows from the simple protocol, and their types from the extended one.
    pub(super) async fn query(&mut self, connection: &Connection, sql: &str) -> Result<TypedAnswer, Error> {
        let answer = self.run(connection, sql).await?;
        if first_word(sql) == "COPY" {
            return Ok(TypedAnswer { types: vec![TypeLetter::of(&Type::TEXT)], answer });
        }
        let client = match connection {
            Connection::Named(name) => &self.named_clients[name],
            Connection::Default => &self.clients[self.turn],
        };
        let statement = in_time(sql, client.prepare(sql)).await?;
        let types = statement.columns().iter().map(|column| TypeLetter::of(column.type_())).collect();
        Ok(TypedAnswer { types, answer })
    }
}

async fn connect(url: &str) -> Client {
    Client::connect(url).await.unwrap_or_else(|error| panic!("cannot connect: {}", describe_error(&error)))
}

/// In a COPY FROM STDIN, the lines after the first are the data.
async fn send(client: &Client, sql: &str) -> Result<Answer, Error> {
    let (first_line, data) = sql.split_once('\n').unwrap_or((sql, ""));
    let is_copy = first_word(sql) == "COPY";
    if is_copy && first_line.to_uppercase().contains("FROM STDIN") {
        let data: String = data.lines().flat_map(|line| [line, "\n"]).collect();
        return Ok(Answer { count: client.copy_from(first_line, data).await?, ..Answer::default() });
    }
    if is_copy && sql.to_uppercase().contains("TO STDOUT") {
        let text = client.copy_to(sql).await?;
        let rows: Vec<_> = String::from_utf8_lossy(&text).lines().map(|line| vec![Some(line.to_owned())]).collect();
        return Ok(Answer { columns: Vec::new(), count: rows.len() as u64, rows });
    }
    client.answer(sql).await
}

fn first_word(sql: &str) -> String {
    sql.trim_start().chars().take_while(char::is_ascii_alphabetic).collect::<String>().to_uppercase()
}

/// The statements without their placement options, in either spelling, which PostgreSQL would refuse.
pub fn without_placement(sql: &str) -> Cow<'_, str> {
    static OPTIONS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?i)\)\s*WITH\s*("[^"]*=[^"]*"|\(\s*(template|affinity_key|backups)\b[^)]*\))"#).expect("a regex")
    });
    OPTIONS.replace_all(sql, ")")
}
