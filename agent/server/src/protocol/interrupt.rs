//! Stops a running statement: at its client's request, at its time limit, or when the node shuts down.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::FutureExt;
use gridiron_shared::{Error, Result, SqlState, bail};
use gridiron_sql::limits::MAX_CONNECTIONS;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::Failure;

/// The clients that have logged in, by the number that each takes for a process id.
#[derive(Default)]
pub struct Clients(Mutex<HashMap<i32, Arc<Client>>>);

struct Client {
    secret: i32,
    /// Keeps a request that comes between two attempts at a statement, or during a commit that then fails.
    is_cancelled: AtomicBool,
    cancelled: Notify,
}

/// The two stages of a node's shutdown.
#[derive(Default)]
pub struct Shutdown {
    /// No more clients are taken, and each is let go as soon as it is idle.
    pub begun: CancellationToken,
    /// Statements that are still running are stopped.
    pub overdue: CancellationToken,
}

impl Clients {
    pub fn admit(self: &Arc<Self>, shutdown: &Shutdown) -> Result<Interrupts> {
        let mut clients = self.0.lock();
        if clients.len() >= MAX_CONNECTIONS {
            bail!(TOO_MANY_CONNECTIONS, "too many clients already: a node takes {MAX_CONNECTIONS} connections");
        }
        let client = Arc::new(Client { secret: rand::random(), is_cancelled: false.into(), cancelled: Notify::new() });
        loop {
            let process_id = rand::random_range(1..i32::MAX);
            if let Entry::Vacant(entry) = clients.entry(process_id) {
                entry.insert(client.clone());
                // Tokens of its own keep connections from contending for one lock on every request.
                let shutdown =
                    Shutdown { begun: shutdown.begun.child_token(), overdue: shutdown.overdue.child_token() };
                return Ok(Interrupts { clients: self.clone(), process_id, client, is_repeating: false, shutdown });
            }
        }
    }

    /// Has no effect on a client that is between statements.
    pub fn cancel(&self, process_id: i32, secret: i32) {
        if let Some(client) = self.0.lock().get(&process_id).filter(|client| client.secret == secret) {
            client.is_cancelled.store(true, Ordering::SeqCst);
            client.cancelled.notify_waiters();
        }
    }
}

/// One client's place among the [`Clients`].
pub struct Interrupts {
    clients: Arc<Clients>,
    client: Arc<Client>,
    is_repeating: bool,
    pub process_id: i32,
    pub shutdown: Shutdown,
}

impl Interrupts {
    pub fn secret(&self) -> i32 {
        self.client.secret
    }

    /// Comes with each new request, which no earlier cancel request can have meant.
    pub fn begin_request(&mut self) {
        self.is_repeating = false;
        self.client.is_cancelled.store(false, Ordering::SeqCst);
    }

    /// Makes a cancel request that missed an earlier attempt stop the later ones.
    pub fn repeat_request(&mut self) {
        self.is_repeating = true;
    }

    /// Runs `work` until it ends, panics or is interrupted.
    pub async fn run<T>(
        &self,
        time_limit: Option<Duration>,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let cancelled = |cause| Error::new(SqlState::QUERY_CANCELED, format!("canceling statement due to {cause}"));
        let work = async {
            let work = AssertUnwindSafe(work).catch_unwind();
            let ended = match time_limit {
                Some(limit) => tokio::time::timeout(limit, work).await.map_err(|_| cancelled("statement timeout"))?,
                None => work.await,
            };
            ended.map_err(|_| Error::internal("the statement hit a fault, which the node's log describes"))?
        };
        let cancel_request = self.client.cancelled.notified();
        if self.is_repeating && self.client.is_cancelled.load(Ordering::SeqCst) {
            return Err(cancelled("user request").into());
        }
        tokio::select! {
            biased;
            result = work => result,
            () = cancel_request => Err(cancelled("user request").into()),
            () = self.shutdown.overdue.cancelled() => Err(Failure::shutdown()),
        }
    }
}

impl Drop for Interrupts {
    fn drop(&mut self) {
        self.clients.0.lock().remove(&self.process_id);
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use super::*;

    fn state(result: Result<(), Failure>) -> SqlState {
        match result {
            Err(Failure::Statement(error)) => error.state,
            other => panic!("expected the statement to fail, but got {other:?}"),
        }
    }

    #[tokio::test]
    async fn only_the_right_secret_cancels_and_only_while_a_statement_runs() {
        let clients = Arc::new(Clients::default());
        let client = clients.admit(&Shutdown::default()).unwrap();
        clients.cancel(client.process_id, client.secret());
        let mut statement = Box::pin(client.run(None, pending()));
        assert!((&mut statement).now_or_never().is_none());
        clients.cancel(client.process_id, !client.secret());
        assert!((&mut statement).now_or_never().is_none());
        clients.cancel(client.process_id, client.secret());
        assert_eq!(state(statement.await), SqlState::QUERY_CANCELED);
    }

    #[tokio::test]
    async fn a_cancel_request_between_two_attempts_stops_the_second() {
        let clients = Arc::new(Clients::default());
        let mut client = clients.admit(&Shutdown::default()).unwrap();
        clients.cancel(client.process_id, client.secret());
        client.repeat_request();
        assert_eq!(state(client.run(None, async { Ok(()) }).await), SqlState::QUERY_CANCELED);
        client.begin_request();
        client.repeat_request();
        assert!(client.run(None, async { Ok(()) }).await.is_ok());
    }

    #[tokio::test]
    async fn a_panic_fails_only_its_statement() {
        let client = Arc::new(Clients::default()).admit(&Shutdown::default()).unwrap();
        assert_eq!(state(client.run(None, async { panic!("a planted fault") }).await), SqlState::INTERNAL_ERROR);
    }

    #[test]
    fn a_client_past_the_limit_is_refused_until_another_leaves() {
        let (clients, shutdown) = (Arc::new(Clients::default()), Shutdown::default());
        let mut admitted: Vec<_> = (0..MAX_CONNECTIONS).map(|_| clients.admit(&shutdown).unwrap()).collect();
        assert_eq!(clients.admit(&shutdown).err().unwrap().state, SqlState::TOO_MANY_CONNECTIONS);
        admitted.pop();
        assert!(clients.admit(&shutdown).is_ok());
    }
}
