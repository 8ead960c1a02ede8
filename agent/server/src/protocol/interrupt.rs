//! Stops a running statement: at its client's request, at its time limit, or when the node shuts down.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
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
    cancelled: Notify,
}

impl Clients {
    pub fn admit(self: &Arc<Self>, shutdown: &CancellationToken) -> Result<Interrupts> {
        let mut clients = self.0.lock();
        if clients.len() >= MAX_CONNECTIONS {
            bail!(TOO_MANY_CONNECTIONS, "too many clients already: a node takes {MAX_CONNECTIONS} connections");
        }
        let client = Arc::new(Client { secret: rand::random(), cancelled: Notify::new() });
        loop {
            let process_id = rand::random_range(1..i32::MAX);
            if let Entry::Vacant(entry) = clients.entry(process_id) {
                entry.insert(client.clone());
                // A token of its own keeps connections from contending for one lock on every request.
                return Ok(Interrupts { clients: self.clone(), process_id, client, shutdown: shutdown.child_token() });
            }
        }
    }

    /// Has no effect on a client that is between statements.
    pub fn cancel(&self, process_id: i32, secret: i32) {
        if let Some(client) = self.0.lock().get(&process_id).filter(|client| client.secret == secret) {
            client.cancelled.notify_waiters();
        }
    }
}

/// One client's place among the [`Clients`].
pub struct Interrupts {
    clients: Arc<Clients>,
    client: Arc<Client>,
    pub process_id: i32,
    pub shutdown: CancellationToken,
}

impl Interrupts {
    pub fn secret(&self) -> i32 {
        self.client.secret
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
        tokio::select! {
            biased;
            result = work => result,
            () = cancel_request => Err(cancelled("user request").into()),
            () = self.shutdown.cancelled() => Err(Failure::shutdown()),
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
        let client = clients.admit(&CancellationToken::new()).unwrap();
        clients.cancel(client.process_id, client.secret());
        let mut statement = Box::pin(client.run(None, pending()));
        assert!((&mut statement).now_or_never().is_none());
        clients.cancel(client.process_id, !client.secret());
        assert!((&mut statement).now_or_never().is_none());
        clients.cancel(client.process_id, client.secret());
        assert_eq!(state(statement.await), SqlState::QUERY_CANCELED);
    }

    #[tokio::test]
    async fn a_panic_fails_only_its_statement() {
        let client = Arc::new(Clients::default()).admit(&CancellationToken::new()).unwrap();
        assert_eq!(state(client.run(None, async { panic!("a planted fault") }).await), SqlState::INTERNAL_ERROR);
    }

    #[test]
    fn a_client_past_the_limit_is_refused_until_another_leaves() {
        let (clients, shutdown) = (Arc::new(Clients::default()), CancellationToken::new());
        let mut admitted: Vec<_> = (0..MAX_CONNECTIONS).map(|_| clients.admit(&shutdown).unwrap()).collect();
        assert_eq!(clients.admit(&shutdown).err().unwrap().state, SqlState::TOO_MANY_CONNECTIONS);
        admitted.pop();
        assert!(clients.admit(&shutdown).is_ok());
    }
}
