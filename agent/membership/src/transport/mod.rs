//! The cluster port: one TCP port that carries gossip, Raft, calls and query streams, all under mutual TLS.
//!
//! Connections are accepted and authenticated on the membership thread, then handed to the runtime of whoever asked
//! for their kind, so their traffic never competes with heartbeats.

pub mod calls;
mod frames;
mod handshake;
mod tls;

use std::collections::{HashMap, VecDeque};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use gridiron_shared::config::Secret;
use gridiron_shared::{Error, NodeId};
pub use handshake::Failure;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::io::BufReader;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};
use tokio_rustls::{TlsAcceptor, TlsConnector};
use tokio_util::sync::CancellationToken;

use crate::directory::{Directory, Source};
use crate::limits::{HANDSHAKE_TIMEOUT, MAX_PENDING_HANDSHAKES};

/// An authenticated, encrypted connection to another node, with TCP_NODELAY set.
pub type PeerStream = tokio_rustls::TlsStream<BufReader<TcpStream>>;

/// What a raw stream is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Channel {
    /// Query plans and their rows.
    Exchange,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Purpose {
    /// Gossip, Raft and probes.
    Control,
    Calls,
    Stream(Channel),
}

/// Takes the connections of one purpose, on a runtime of its choice.
#[derive(Clone)]
struct Taker {
    runtime: Handle,
    take: Arc<dyn Fn(NodeId, PeerStream) + Send + Sync>,
}

const WARNING_INTERVAL: Duration = Duration::from_secs(10);
const MAX_WARNINGS_PER_INTERVAL: usize = 8;

pub struct Transport {
    pub directory: Directory,
    /// Whether this run has started, which the banner tells callers.
    pub running: AtomicBool,
    pub stop: CancellationToken,
    /// The address that this node listens on, which its connections also come from.
    own_ip: IpAddr,
    connector: TlsConnector,
    acceptor: TlsAcceptor,
    takers: watch::Sender<HashMap<Purpose, Taker>>,
    recent_warnings: Mutex<HashMap<String, Instant>>,
}

impl Transport {
    pub fn new(directory: Directory, own_ip: IpAddr, secret: &Secret) -> Result<Transport, Error> {
        let (connector, acceptor) = tls::from_secret(secret).map_err(Error::internal)?;
        Ok(Transport {
            directory,
            running: AtomicBool::new(false),
            stop: CancellationToken::new(),
            own_ip,
            connector,
            acceptor,
            takers: watch::Sender::default(),
            recent_warnings: Mutex::default(),
        })
    }

    /// Connects to whichever node is at `address`, or only to the node `to`.
    pub async fn dial(
        &self,
        address: SocketAddr,
        purpose: Purpose,
        to: Option<NodeId>,
    ) -> Result<(NodeId, PeerStream), Failure> {
        let shaken = timeout(HANDSHAKE_TIMEOUT, self.shake_as_caller(address, purpose, to)).await;
        let (card, stream) = shaken.unwrap_or_else(|_| Err(timed_out())).inspect_err(|failure| {
            if !matches!(failure, Failure::Broken(_)) {
                self.directory.found_at(address, None);
            }
            self.log_stranger(address.ip(), failure);
        })?;
        let node = card.id;
        self.directory.found_at(address, Some(node));
        self.directory.learn(card, Source::Itself);
        if to.is_some_and(|wanted| wanted != node) { Err(Failure::Absent) } else { Ok((node, stream)) }
    }

    pub async fn dial_node(&self, node: NodeId, purpose: Purpose) -> Result<(NodeId, PeerStream), Failure> {
        let dialled = async {
            let address = self.directory.address_of(node).await.ok_or_else(silent)?;
            self.dial(address, purpose, Some(node)).await
        };
        tokio::select! {
            biased;
            () = self.stop.cancelled() => Err(stopping()),
            () = self.directory.lost(node) => Err(silent()),
            connection = dialled => connection,
        }
    }

    /// Passes the connections that are made for `purpose` to `take`, inside the current runtime. Those made earlier
    /// have waited for this.
    pub fn accept_with(&self, purpose: Purpose, take: impl Fn(NodeId, PeerStream) + Send + Sync + 'static) {
        let taker = Taker { runtime: Handle::current(), take: Arc::new(take) };
        self.takers.send_modify(|takers| drop(takers.insert(purpose, taker)));
    }

    /// Answers the requests that come for `purpose`, on the current runtime.
    pub fn serve<F>(self: &Arc<Self>, purpose: Purpose, handler: impl calls::Handler<F>)
    where
        F: Future<Output = bytes::Bytes> + Send + 'static,
    {
        let (transport, handler) = (self.clone(), Arc::new(handler));
        self.accept_with(purpose, move |caller, stream| {
            tokio::spawn(transport.clone().answer(caller, stream, handler.clone()));
        });
    }

    /// The runtime that serves `purpose`, or else the current one.
    pub fn runtime_for(&self, purpose: Purpose) -> Handle {
        self.takers.borrow().get(&purpose).map_or_else(Handle::current, |taker| taker.runtime.clone())
    }

    /// Ends every connection that carries calls, and lets go of the handlers.
    pub fn close(&self) {
        self.stop.cancel();
        self.takers.send_replace(HashMap::new());
    }

    pub async fn listen(self: Arc<Self>, listener: TcpListener) {
        let mut pending: VecDeque<AbortHandle> = VecDeque::new();
        loop {
            let (socket, from) = match listener.accept().await {
                Ok(accepted) => accepted,
                Err(cause) => {
                    // With no file descriptors left, trying again at once would only spin.
                    tracing::warn!("could not accept a connection on the cluster port: {cause}");
                    sleep(Duration::from_millis(500)).await;
                    continue;
                }
            };
            // Closing the oldest, rather than refusing the newest, keeps idle strangers from locking members out.
            pending.retain(|handshake| !handshake.is_finished());
            if pending.len() >= MAX_PENDING_HANDSHAKES {
                pending.pop_front().inspect(|oldest| oldest.abort());
            }
            pending.push_back(tokio::spawn(self.clone().admit(socket, from.ip())).abort_handle());
        }
    }

    async fn admit(self: Arc<Self>, socket: TcpStream, from: IpAddr) {
        match timeout(HANDSHAKE_TIMEOUT, self.shake_as_listener(socket)).await {
            Ok(Ok((hello, stream))) => {
                let caller = hello.card.id;
                self.directory.learn(hello.card, Source::Itself);
                if hello.to.is_none_or(|wanted| wanted == self.directory.id) {
                    tokio::spawn(async move { self.hand_over(hello.purpose, caller, stream).await });
                }
            }
            Ok(Err(failure)) => {
                tracing::debug!("a connection from {from} to the cluster port failed: {failure}");
                self.log_stranger(from, &failure);
            }
            Err(_) => tracing::debug!("a connection from {from} to the cluster port timed out"),
        }
    }

    async fn hand_over(&self, purpose: Purpose, caller: NodeId, mut stream: PeerStream) -> io::Result<()> {
        let mut takers = self.takers.subscribe();
        let taker =
            takers.wait_for(|takers| takers.contains_key(&purpose)).await.map_err(io::Error::other)?[&purpose].clone();
        // A socket belongs to the runtime that registered it, so the other runtime gets a duplicate.
        let socket = stream.get_mut().0.get_mut();
        let duplicate = socket.as_fd().try_clone_to_owned()?;
        let _inside = taker.runtime.enter();
        *socket = TcpStream::from_std(duplicate.into())?;
        (taker.take)(caller, stream);
        Ok(())
    }

    fn log_stranger(&self, host: IpAddr, failure: &Failure) {
        if matches!(failure, Failure::Stranger { .. }) {
            self.warn_seldom(format!("cannot work with the program at {host}: {failure}"));
        }
    }

    /// A misconfigured agent tries again and again, and must not fill the log. Nor must many of them.
    pub fn warn_seldom(&self, warning: String) {
        let mut recent = self.recent_warnings.lock();
        recent.retain(|_, given| given.elapsed() < WARNING_INTERVAL);
        if recent.len() < MAX_WARNINGS_PER_INTERVAL && !recent.contains_key(&warning) {
            tracing::warn!("{warning}");
            recent.insert(warning, Instant::now());
        }
    }
}

pub fn timed_out() -> Failure {
    Failure::Broken("it did not answer in time".into())
}

pub fn silent() -> Failure {
    Failure::Broken("it is down".into())
}

fn stopping() -> Failure {
    Failure::Broken("this node is shutting down".into())
}
