//! Requests and replies over shared connections, one to each destination.

use std::collections::HashMap;
use std::hash::Hash;
use std::io;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use gridiron_shared::NodeId;
use gridiron_shared::limits::MAX_PEER_MESSAGE_BYTES;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::task::AbortHandle;

use super::frames::{self, Message};
use super::{Failure, PeerStream, Transport};

/// Why a request has no reply.
#[derive(Clone, Debug)]
pub enum Unanswered {
    NeverSent(Failure),
    OutcomeUnknown(Failure),
}

impl Unanswered {
    pub fn into_failure(self) -> Failure {
        let (Unanswered::NeverSent(failure) | Unanswered::OutcomeUnknown(failure)) = self;
        failure
    }
}

type Waiter = oneshot::Sender<Result<Bytes, Unanswered>>;

/// Requests that a connection has yet to take up.
pub struct Queue(mpsc::UnboundedReceiver<(Bytes, Waiter)>);

struct Connection {
    queue: mpsc::UnboundedSender<(Bytes, Waiter)>,
    task: AbortHandle,
}

pub struct Connections<K>(Mutex<HashMap<K, Connection>>);

impl<K: Hash + Eq> Connections<K> {
    pub fn new() -> Self {
        Connections(Mutex::default())
    }

    /// Queues the request at once. Where there is no connection, `open` must start a task that carries the queue.
    pub fn call<F: FnOnce(Queue) -> AbortHandle>(
        &self,
        destination: K,
        request: Bytes,
        open: F,
    ) -> impl Future<Output = Result<Bytes, Unanswered>> + use<K, F> {
        let (waiter, reply) = oneshot::channel();
        let mut connections = self.0.lock();
        let unsent = match connections.get(&destination) {
            Some(connection) => connection.queue.send((request, waiter)).err().map(|closed| closed.0),
            None => Some((request, waiter)),
        };
        if let Some(unsent) = unsent {
            let (queue, queued) = mpsc::unbounded_channel();
            let _ = queue.send(unsent);
            connections.retain(|_, connection| !connection.queue.is_closed());
            connections.insert(destination, Connection { queue, task: open(Queue(queued)) });
        }
        reply.map(|reply| reply.unwrap_or_else(|_| Err(Unanswered::OutcomeUnknown(closed()))))
    }

    /// Fails the requests that are under way. The next one opens a new connection.
    pub fn close(&self, destination: &K) {
        self.0.lock().remove(destination).inspect(|connection| connection.task.abort());
    }
}

impl Transport {
    /// Sends the queue's requests over the connection, if it was made, until it ends. Then it fails those left.
    pub async fn carry(&self, connection: Result<(NodeId, PeerStream), Failure>, Queue(mut queue): Queue) {
        let waiting = Mutex::new(HashMap::<u64, Waiter>::new());
        let failure = match connection {
            Ok((node, stream)) => self.while_in_touch(node, exchange(stream, &mut queue, &waiting)).await,
            Err(failure) => failure,
        };
        queue.close();
        for (_, waiter) in waiting.into_inner() {
            let _ = waiter.send(Err(Unanswered::OutcomeUnknown(failure.clone())));
        }
        while let Some((_, waiter)) = queue.recv().await {
            let _ = waiter.send(Err(Unanswered::NeverSent(failure.clone())));
        }
    }

    /// Answers the requests on a connection from `caller`, each in a task of its own.
    pub async fn answer<F>(self: Arc<Self>, caller: NodeId, stream: PeerStream, handler: Arc<impl Handler<F>>)
    where
        F: Future<Output = Bytes> + Send + 'static,
    {
        let (input, output) = tokio::io::split(stream);
        let (replies, mut queue) = mpsc::unbounded_channel();
        let start = |Message { id, body }| {
            let (handler, replies) = (handler.clone(), replies.clone());
            tokio::spawn(async move {
                let reply = AssertUnwindSafe(async { handler(caller, body.unwrap_or_default()).await }).catch_unwind();
                let body = reply.await.ok().filter(|reply| reply.len() <= MAX_PEER_MESSAGE_BYTES);
                let _ = replies.send(Message { id, body });
            });
        };
        let both_ways = async {
            tokio::select! {
                end = frames::read_all(input, start) => end,
                end = frames::write_all(output, &mut queue, |reply| reply) => end,
            }
        };
        self.while_in_touch(caller, both_ways).await;
    }

    /// Runs a connection until it ends, its node is lost or this one stops, and says which.
    async fn while_in_touch(&self, node: NodeId, connection: impl Future<Output = io::Result<()>>) -> Failure {
        tokio::select! {
            end = connection => {
                // If the node has crashed, the refusal says so at once.
                self.directory.entry(node).card.inspect(|card| self.directory.greet(card.addresses.cluster));
                match end {
                    Err(cause) if cause.kind() != io::ErrorKind::UnexpectedEof => cause.into(),
                    _ => closed(),
                }
            }
            () = self.directory.lost(node) => super::silent(),
            () = self.stop.cancelled() => super::stopping(),
        }
    }
}

fn closed() -> Failure {
    Failure::Broken("the connection closed".into())
}

/// Makes the reply to a request from a node.
pub trait Handler<F>: Fn(NodeId, Bytes) -> F + Send + Sync + 'static {}

impl<F, H: Fn(NodeId, Bytes) -> F + Send + Sync + 'static> Handler<F> for H {}

async fn exchange(
    stream: PeerStream,
    queue: &mut mpsc::UnboundedReceiver<(Bytes, Waiter)>,
    waiting: &Mutex<HashMap<u64, Waiter>>,
) -> io::Result<()> {
    let (input, output) = tokio::io::split(stream);
    let mut id = 0;
    let take = |(request, waiter)| {
        id += 1;
        waiting.lock().insert(id, waiter);
        Message { id, body: Some(request) }
    };
    let deliver = |Message { id, body }| {
        let no_reply = || Unanswered::OutcomeUnknown(Failure::Broken("it failed to make a reply".into()));
        if let Some(waiter) = waiting.lock().remove(&id) {
            let _ = waiter.send(body.ok_or_else(no_reply));
        }
    };
    tokio::select! {
        // Reading first finds a closed connection before more requests are put in doubt on it.
        biased;
        end = frames::read_all(input, deliver) => end,
        end = frames::write_all(output, queue, take) => end,
    }
}
