//! Writers and readers that run through every node while a test injects faults, and check what they are told.
//!
//! A wrong answer, or an error that no failure excuses, fails the test at once. Other errors are kept by node, since
//! what a client may see depends on whether its own node was the victim.

mod ledger;
mod statement;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use futures::future::join_all;
use ledger::NO_END;
pub use ledger::{Ledger, Protocol};
pub use statement::{LARGE_ROWS, Method, SCHEMA, Shape, Statement, TABLES};
use tokio::time::sleep;
use tokio_postgres::Error;

use crate::harness::{Agent, Client, Cluster, describe_error, eventually, in_time};

/// Stands for a SQLSTATE where the server gave none.
const NO_CONNECTION: &str = "no connection";

/// What a client may be told when a node, a link or a disk fails.
const EXCUSED: [&str; 6] = ["40001", "40003", "53100", "57P01", "57P03", NO_CONNECTION];

/// A reader's check covers this many statements, so that it costs the same at any point of a long run.
const STATEMENTS_IN_A_CHECK: u64 = 400;

/// These leave the processors some time for other tests, and the tables small.
const REST_AFTER_SUCCESS: Duration = Duration::from_millis(15);
const REST_AFTER_FAILURE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug)]
enum Job {
    Write(Shape),
    CheckNewest(&'static str, Protocol),
    CheckOlder,
    LookUpNewest(&'static str),
}

const fn write(table: &'static str, method: Method, rows: u64) -> Job {
    Job::Write(Shape { table, method, rows })
}

/// Each node has a connection for each list, which does its jobs in turn.
const CONNECTIONS: [&[Job]; 4] = [
    &[
        write("partitioned", Method::Values, 1),
        write("keyless", Method::Parameters, 1),
        write("partitioned", Method::Parameters, 1),
        write("keyless", Method::Values, 5),
        write("replicated", Method::Parameters, 3),
    ],
    &[
        write("partitioned", Method::Values, 30),
        write("keyless", Method::Select, 300),
        write("partitioned", Method::Parameters, 8),
        write("replicated", Method::Values, 5),
    ],
    &[
        write("partitioned", Method::Copy, 100),
        write("partitioned", Method::Transaction, 10),
        write("keyless", Method::Copy, 20),
    ],
    &[
        Job::CheckNewest("partitioned", Protocol::Simple),
        Job::LookUpNewest("replicated"),
        Job::CheckNewest("keyless", Protocol::Extended),
        Job::LookUpNewest("partitioned"),
        Job::CheckNewest("replicated", Protocol::Extended),
        Job::CheckOlder,
    ],
];

#[derive(Debug)]
struct Failure {
    node: usize,
    job: Job,
    sqlstate: String,
    description: String,
}

impl Failure {
    /// A failover may cost an open transaction, and nothing else.
    fn is_of_an_open_transaction(&self) -> bool {
        matches!(self.job, Job::Write(Shape { method: Method::Transaction, .. })) && self.sqlstate == "40001"
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} through n{} at {}", self.job, self.node + 1, self.description)
    }
}

pub struct Workload {
    pub ledger: Ledger,
    urls: Vec<String>,
    /// Counts the jobs begun.
    turn: Cell<u64>,
    /// The turn at which a job's latest success began, by node, connection and place in that connection's list.
    successes: RefCell<BTreeMap<[usize; 3], u64>>,
    failures: RefCell<Vec<Failure>>,
    checks: Cell<u64>,
    is_running: Cell<bool>,
}

impl Workload {
    /// Makes the tables. The clients will use every agent that the cluster has now, started or not.
    pub async fn create(cluster: &Cluster) -> Workload {
        cluster.connect(cluster.started()[0]).await.run(SCHEMA).await;
        Workload {
            ledger: Ledger::default(),
            urls: cluster.agents.iter().map(Agent::url).collect(),
            turn: Cell::default(),
            successes: RefCell::default(),
            failures: RefCell::default(),
            checks: Cell::default(),
            is_running: Cell::default(),
        }
    }

    /// Also gives every shard rows both in an arena and in the log.
    pub async fn with_rows(cluster: &Cluster) -> Workload {
        let (load, client) = (Workload::create(cluster).await, cluster.connect(0).await);
        load.write(&client, "partitioned", LARGE_ROWS).await;
        load.write(&client, "replicated", LARGE_ROWS / 20).await;
        load.write_to_each_table(&client, 500).await;
        load
    }

    /// Writes one statement, which must succeed.
    pub async fn write(&self, client: &Client, table: &'static str, rows: u64) -> Statement {
        let outcome = self.ledger.write(client, Shape { table, method: Method::Select, rows }).await;
        outcome.unwrap_or_else(|error| panic!("writing to {table}: {}", describe_error(&error)))
    }

    /// Writes one statement through a node, beside the clients and with its error kept as theirs are.
    pub async fn try_write(&self, node: usize, shape: Shape) {
        let attempt = async { self.ledger.write(&Client::connect(&self.urls[node]).await?, shape).await };
        if let Err(error) = attempt.await {
            self.note_failure(node, Job::Write(shape), &error);
        }
    }

    pub async fn write_to_each_table(&self, client: &Client, rows: u64) {
        for table in TABLES {
            self.write(client, table, rows).await;
        }
    }

    /// Runs the clients until `faults` ends. It must leave no agent paused, since their statements are awaited.
    pub async fn during<T>(&self, faults: impl Future<Output = T>) -> T {
        self.is_running.set(true);
        let places = (0..self.urls.len()).flat_map(|node| (0..CONNECTIONS.len()).map(move |list| (node, list)));
        let faults = async {
            let outcome = faults.await;
            self.is_running.set(false);
            outcome
        };
        tokio::join!(faults, join_all(places.map(|(node, list)| self.run_connection(node, list)))).0
    }

    /// Waits until every kind of statement has begun anew, and succeeded, through each of these nodes.
    pub async fn progress(&self, nodes: &[usize]) {
        let since = self.turn.get();
        let jobs: usize = CONNECTIONS.iter().map(|jobs| jobs.len()).sum();
        for &node in nodes {
            eventually(&format!("the clients of n{} to make progress", node + 1), async || {
                let done =
                    self.successes.borrow().iter().filter(|(key, turn)| key[0] == node && **turn > since).count();
                let failures = self.failures.borrow();
                let last = failures.iter().rfind(|failure| failure.node == node);
                if done == jobs { Ok(()) } else { Err(format!("{done} of {jobs} jobs did; last failure: {last:?}")) }
            })
            .await;
        }
    }

    /// Demands that the clients of these nodes have seen no error, but for 40001 in an open transaction. Then forgets
    /// the errors of all nodes.
    #[track_caller]
    pub fn assert_no_errors(&self, nodes: &[usize]) {
        let errors: Vec<String> = (self.failures.take().iter())
            .filter(|failure| nodes.contains(&failure.node) && !failure.is_of_an_open_transaction())
            .map(Failure::to_string)
            .collect();
        assert!(errors.is_empty(), "clients saw {} errors: {:#?}", errors.len(), &errors[..errors.len().min(9)]);
    }

    /// Checks every row through every started node.
    pub async fn check_everything(&self, cluster: &Cluster) {
        for client in cluster.connect_to_each().await {
            self.check_through(&client).await;
        }
    }

    pub async fn check_through(&self, client: &Client) {
        for table in TABLES {
            self.ledger.check(client, table).await;
        }
    }

    /// What the clients have done, and the errors that they saw.
    pub fn report(&self) -> String {
        let acknowledged: Vec<_> = TABLES.iter().flat_map(|table| self.ledger.statements(table, true)).collect();
        let rows: u64 = acknowledged.iter().map(|statement| statement.shape.rows).sum();
        let (statements, checks) = (acknowledged.len(), self.checks.get());
        let mut lines = vec![format!("acknowledged: {rows} rows in {statements} statements\nchecks passed: {checks}")];
        let (failures, mut by_sqlstate) = (self.failures.borrow(), BTreeMap::<&str, Vec<&Failure>>::new());
        failures.iter().for_each(|failure| by_sqlstate.entry(&failure.sqlstate).or_default().push(failure));
        lines.push(format!("errors: {}", failures.len()));
        lines.extend(by_sqlstate.iter().map(|(code, all)| format!("  {code}: {}, as in {}", all.len(), all[0])));
        lines.join("\n")
    }

    async fn run_connection(&self, node: usize, list: usize) {
        let mut connection = None;
        for (place, &job) in CONNECTIONS[list].iter().enumerate().cycle().take_while(|_| self.is_running.get()) {
            let turn = self.turn.get() + 1;
            self.turn.set(turn);
            let attempt = async {
                let client = match connection.take().filter(|client: &Client| !client.is_closed()) {
                    Some(client) => client,
                    None => Client::connect(&self.urls[node]).await?,
                };
                self.run_job(connection.insert(client), job, turn).await
            };
            match attempt.await {
                Ok(()) => {
                    self.successes.borrow_mut().insert([node, list, place], turn);
                    sleep(REST_AFTER_SUCCESS).await;
                }
                Err(error) => {
                    self.note_failure(node, job, &error);
                    // When a COPY is refused before it begins, tokio-postgres sends a Sync whose answer it does not
                    // expect, and may take that for the next statement's.
                    connection.take_if(|_| matches!(job, Job::Write(Shape { method: Method::Copy, .. })));
                    sleep(REST_AFTER_FAILURE).await;
                }
            }
        }
    }

    async fn run_job(&self, client: &Client, job: Job, turn: u64) -> Result<(), Error> {
        let newest = self.ledger.last_number().saturating_sub(STATEMENTS_IN_A_CHECK);
        match job {
            Job::Write(shape) => return self.ledger.write(client, shape).await.map(drop),
            Job::CheckNewest(table, protocol) => {
                self.ledger.check_some(client, table, newest..=NO_END, protocol).await?;
            }
            Job::CheckOlder => {
                // A large prime scatters the turns over the whole past.
                let (table, first) = (TABLES[turn as usize % TABLES.len()], turn * 1_000_003 % (newest + 1));
                self.ledger.check_some(client, table, first..=first + STATEMENTS_IN_A_CHECK, Protocol::Simple).await?;
            }
            Job::LookUpNewest(table) => {
                let Some(statement) = self.ledger.last_acknowledged(table) else { return Ok(()) };
                let (sql, key) = (format!("SELECT note FROM {table} WHERE id = $1"), statement.keys().end - 1);
                let rows = in_time(&sql, client.query(&sql, &[&key.cast_signed()])).await?;
                let notes: Vec<String> = rows.iter().map(|row| row.get(0)).collect();
                assert_eq!(notes, [format!("row {key}")], "a lookup of the acknowledged {statement:?}");
            }
        }
        self.checks.update(|checks| checks + 1);
        Ok(())
    }

    fn note_failure(&self, node: usize, job: Job, error: &Error) {
        let sqlstate = error.code().map_or(NO_CONNECTION, |code| code.code()).to_owned();
        // The time is for finding the place in the agents' logs.
        let description = format!("{} {}", chrono::Utc::now().format("%T%.3f"), describe_error(error));
        let failure = Failure { node, job, sqlstate, description };
        assert!(EXCUSED.contains(&failure.sqlstate.as_str()), "no failure excuses {failure:?}");
        self.failures.borrow_mut().push(failure);
    }
}
