//! Runs the prompt's SQL on a connection of its own, which keeps the user's settings and transaction.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use parking_lot::Mutex;

use super::Event;
use super::monitor::SharedTarget;
use crate::client::{Canceller, Connection, Kind, Reply, Rows};
use crate::limits::MAX_KEPT_RESULT_BYTES;
use crate::sql::point_into;
use crate::sql::script::Script;

/// What a run left to show: the result of its last statement, or its error.
#[derive(Default)]
pub struct Outcome {
    pub rows: Option<Rows>,
    /// Rows past [`MAX_KEPT_RESULT_BYTES`].
    pub rows_not_kept: u64,
    /// Notices, and the tags of statements that have no rows.
    pub messages: Vec<String>,
    pub error: Option<String>,
    pub elapsed: Duration,
    pub in_transaction: bool,
}

#[derive(Default)]
struct Control {
    is_cancelled: AtomicBool,
    canceller: Mutex<Option<Canceller>>,
}

pub struct Runner {
    scripts: Sender<String>,
    control: Arc<Control>,
}

impl Runner {
    pub fn start(target: SharedTarget, events: Sender<Event>) -> Runner {
        let (scripts, received) = mpsc::channel::<String>();
        let control = Arc::<Control>::default();
        let mut worker = Worker { target, control: control.clone(), connection: None };
        thread::spawn(move || received.iter().all(|text| events.send(Event::Finished(worker.run(&text))).is_ok()));
        Runner { scripts, control }
    }

    pub fn run(&mut self, text: String) {
        self.control.is_cancelled.store(false, Ordering::SeqCst);
        _ = self.scripts.send(text);
    }

    /// Asks the server to stop. Asked again, it gives up on that server.
    pub fn cancel(&mut self) {
        let is_repeated = self.control.is_cancelled.swap(true, Ordering::SeqCst);
        match self.control.canceller.lock().clone() {
            Some(canceller) if is_repeated => canceller.hang_up(),
            Some(canceller) => _ = thread::spawn(move || canceller.cancel()),
            None => {}
        }
    }
}

struct Worker {
    target: SharedTarget,
    control: Arc<Control>,
    connection: Option<Connection>,
}

impl Worker {
    fn run(&mut self, text: &str) -> Outcome {
        let mut outcome = Outcome::default();
        if let Err(error) = self.run_script(text, &mut outcome) {
            (outcome.rows, outcome.error) = (None, Some(format!("{error:#}")));
        }
        outcome.in_transaction = self.connection.as_ref().is_some_and(Connection::in_transaction);
        outcome
    }

    fn run_script(&mut self, text: &str, outcome: &mut Outcome) -> Result<()> {
        let control = self.control.clone();
        let connection = self.live_connection(outcome)?;
        let mut script = Script::new(text.as_bytes());
        while let Some(statement) = script.next_statement()? {
            ensure!(!control.is_cancelled.load(Ordering::SeqCst), "cancelled");
            let started = Instant::now();
            let result = run_statement(connection, &statement.text, outcome);
            outcome.elapsed += started.elapsed();
            result.map_err(|error| point_into(error, &statement))?;
        }
        Ok(())
    }

    /// What was meant as part of a lost transaction must not run by itself on a new connection.
    fn live_connection(&mut self, outcome: &mut Outcome) -> Result<&mut Connection> {
        let connection = match self.connection.take() {
            Some(connection) if !connection.has_input() => connection,
            lost => {
                let had_transaction = lost.as_ref().is_some_and(Connection::in_transaction);
                ensure!(!had_transaction, "the connection was lost, and its transaction with it; nothing more was run");
                let mut target = self.target.lock().clone();
                let connection = target.connect()?;
                let moved = format!("Reconnected, to {}. Settings made with SET are gone.", connection.address());
                outcome.messages.extend(lost.map(|_| moved));
                connection
            }
        };
        *self.control.canceller.lock() = Some(connection.canceller());
        Ok(self.connection.insert(connection))
    }
}

fn run_statement(connection: &mut Connection, text: &str, outcome: &mut Outcome) -> Result<()> {
    connection.send(text)?;
    let (mut rows, mut rows_not_kept) = (None::<Rows>, 0);
    while let Some(reply) = connection.next_reply()? {
        match (reply, rows.as_mut().filter(|rows| rows.bytes() < MAX_KEPT_RESULT_BYTES)) {
            (Reply::Columns(columns), _) => rows = Some(Rows::new(columns)),
            (Reply::CopyOut, _) => rows = Some(Rows::with_columns(&[("COPY", Kind::Text)])),
            (Reply::Row, Some(rows)) => rows.push(connection.row()),
            (Reply::CopyData(line), Some(rows)) => rows.push([Some(line.strip_suffix(b"\n").unwrap_or(&line))]),
            (Reply::Row | Reply::CopyData(_), None) => rows_not_kept += 1,
            (Reply::CopyIn, _) => connection.copy_fail("the prompt has no data to send; use gridiron load")?,
            (Reply::Notice(notice), _) => outcome.messages.push(notice.to_string()),
            (Reply::Complete(tag), _) => outcome.messages.extend(rows.is_none().then_some(tag)),
        }
    }
    if rows.is_some() {
        (outcome.rows, outcome.rows_not_kept) = (rows, rows_not_kept);
    }
    Ok(())
}
