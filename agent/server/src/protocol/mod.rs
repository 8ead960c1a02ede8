//! PostgreSQL's protocol, version 3.0.
//!
//! pgwire encodes the replies and checks SCRAM proofs. The loop over a connection is ours, because pgwire's flushes
//! after every message, buffers whole results and cannot cancel one that is being sent. So is the decoding of
//! requests, because pgwire's panics on short messages and silently replaces bytes that are not UTF-8.

mod connection;
mod extended;
mod input;
mod interrupt;
mod login;
mod output;
mod results;
mod retry;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use gridiron_shared::{Error, SqlState};
use gridiron_sql::Database;
use gridiron_sql::limits::{MAX_FINISHING_SECONDS, MAX_LOGIN_SECONDS, MAX_PENDING_LOGINS};
use rustix::net::sockopt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use self::connection::Connection;
use self::input::Input;
use self::interrupt::{Clients, Shutdown};
use self::output::Output;

/// How long a client that is not reading may delay the closing of its connection.
const FAREWELL: Duration = Duration::from_secs(2);

/// The pause after a failed accept, which would otherwise spin while the process has no file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// A silent client is probed, so that one whose machine has gone does not keep its locks.
const PROBE_AFTER: Duration = Duration::from_secs(60);
const PROBE_INTERVAL: Duration = Duration::from_secs(10);

/// What all connections share.
struct Server {
    database: Arc<Database>,
    clients: Arc<Clients>,
    shutdown: Shutdown,
    /// Gives each unknown user a salt that looks as lasting as a real one's.
    decoy_key: [u8; 32],
}

/// Why a request failed.
#[derive(Debug)]
enum Failure {
    /// The statement is over, and the connection goes on.
    Statement(Error),
    /// The connection is over.
    Fatal(Error),
}

impl Failure {
    fn violation(message: impl Into<String>) -> Self {
        Failure::Fatal(Error::new(SqlState::PROTOCOL_VIOLATION, message))
    }

    fn disconnected() -> Self {
        Failure::Fatal(Error::new(SqlState::CONNECTION_FAILURE, "connection to client lost"))
    }

    fn shutdown() -> Self {
        Failure::Fatal(Error::new(SqlState::ADMIN_SHUTDOWN, "terminating connection because the node is shutting down"))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Failure::Statement(error)
    }
}

impl From<io::Error> for Failure {
    fn from(_: io::Error) -> Self {
        Failure::disconnected()
    }
}

/// Serves clients until `stop`, lets them finish what they are doing, and returns once their connections have closed.
pub async fn serve(listener: TcpListener, database: Arc<Database>, stop: CancellationToken) {
    let shutdown = Shutdown { begun: stop, ..Shutdown::default() };
    let server = Arc::new(Server { database, clients: Arc::default(), shutdown, decoy_key: rand::random() });
    let logins = Arc::new(Semaphore::new(MAX_PENDING_LOGINS));
    let mut connections = JoinSet::new();
    while let Some(accepted) = server.shutdown.begun.run_until_cancelled(accept(&listener, &logins)).await {
        while connections.try_join_next().is_some() {}
        match accepted {
            Ok((socket, login_turn)) => drop(connections.spawn(serve_client(socket, login_turn, server.clone()))),
            Err(error) => {
                tracing::warn!("could not accept a client: {error}");
                sleep(ACCEPT_PAUSE).await;
            }
        }
    }
    drop(listener);
    let mut closed_within =
        async |time| _ = timeout(time, async { while connections.join_next().await.is_some() {} }).await;
    closed_within(Duration::from_secs(MAX_FINISHING_SECONDS)).await;
    server.shutdown.overdue.cancel();
    closed_within(FAREWELL).await;
    connections.shutdown().await;
}

/// Leaves new clients in the kernel's queue while too many others are logging in.
async fn accept(listener: &TcpListener, logins: &Arc<Semaphore>) -> io::Result<(TcpStream, OwnedSemaphorePermit)> {
    let login_turn = logins.clone().acquire_owned().await.map_err(io::Error::other)?;
    let (socket, _) = listener.accept().await?;
    socket.set_nodelay(true)?;
    sockopt::set_socket_keepalive(&socket, true)?;
    sockopt::set_tcp_keepidle(&socket, PROBE_AFTER)?;
    sockopt::set_tcp_keepintvl(&socket, PROBE_INTERVAL)?;
    Ok((socket, login_turn))
}

async fn serve_client(socket: TcpStream, login_turn: OwnedSemaphorePermit, server: Arc<Server>) {
    let (reader, writer) = socket.into_split();
    let (mut input, mut output) = (Input::new(reader), Output::new(writer));
    let login = timeout(Duration::from_secs(MAX_LOGIN_SECONDS), login::log_in(&mut input, &mut output, &server)).await;
    drop(login_turn);
    let ending = match login {
        Ok(Ok(Some((session, interrupts)))) => Connection::new(input, &mut output, session, interrupts).serve().await,
        Ok(Ok(None)) => Ok(()),
        Ok(Err(failure)) => Err(failure),
        Err(_) => {
            let message = format!("the login took more than {MAX_LOGIN_SECONDS} seconds");
            Err(Failure::Fatal(Error::new(SqlState::QUERY_CANCELED, message)))
        }
    };
    if let Err(Failure::Statement(error) | Failure::Fatal(error)) = ending {
        tracing::debug!(state = %error.state, cause = ?error.message, "closing a client's connection");
        output.error("FATAL", &error);
    }
    let _ = timeout(FAREWELL, output.flush()).await;
}
