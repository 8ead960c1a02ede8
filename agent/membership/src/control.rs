//! The requests that membership threads send each other, and the sending of them.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use gridiron_cluster::lease::LeaseRequest;
use gridiron_shared::NodeId;
use openraft::raft::{AppendEntriesRequest, TransferLeaderRequest, VoteRequest};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};

use crate::ClusterId;
use crate::directory::{Card, Source};
use crate::encoding::{decode, encode};
use crate::founding::Charter;
use crate::limits::{PROBE_INTERVAL, PROBE_TIMEOUT};
use crate::lineage::Lineage;
use crate::raft::{Applied, Command, Departure, Types, Vote};
use crate::transport::calls::{Connections, Unanswered};
use crate::transport::{self, Failure, Purpose, Transport};

/// Each is answered with a `Result<_, String>`.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Answered with an [`Introduction`].
    Probe,
    /// A message of chitchat's, with the address for its answer.
    Gossip(SocketAddr, Bytes),
    /// Answered with a [`Verdict`](crate::proposals::Verdict).
    Propose(Command),
    /// Answered with a [`LeaseAnswer`](gridiron_cluster::lease::LeaseAnswer), or with None by a node that cannot.
    Lease(LeaseRequest),
    /// Answered with the [`Applied`] that the node's whole log would give.
    FurthestState,
    Raft(RaftRequest),
}

#[derive(Serialize, Deserialize)]
pub enum RaftRequest {
    Append(AppendEntriesRequest<Types>),
    PreVote(VoteRequest<Types>),
    Vote(VoteRequest<Types>),
    Snapshot(Vote, Box<Applied>),
    Transfer(TransferLeaderRequest<Types>),
}

/// A connection may be older than either end's cluster, so each request says again whom it is from and for.
#[derive(Serialize, Deserialize)]
pub struct Envelope {
    pub cluster: Option<ClusterId>,
    pub lineage: Lineage,
    pub to: Option<NodeId>,
    pub request: Request,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Introduction {
    pub card: Card,
    pub charter: Charter,
    /// Whom it follows, or last followed.
    pub leader: Option<NodeId>,
    pub has_quorum: bool,
    pub lineage: Lineage,
    /// Why the asker is a member no longer, if it was one.
    pub departure: Option<Departure>,
    /// Another member that has the asker's name, and where it was last seen.
    pub namesake: Option<(NodeId, SocketAddr)>,
}

/// It must be used on the membership thread, where its connections then run.
pub struct Control {
    pub transport: Arc<Transport>,
    pub lineage: Mutex<Lineage>,
    connections: Connections<SocketAddr>,
}

impl Control {
    pub fn new(transport: Arc<Transport>) -> Control {
        Control { transport, lineage: Mutex::default(), connections: Connections::new() }
    }

    fn queue(
        &self,
        address: SocketAddr,
        to: Option<NodeId>,
        request: Request,
    ) -> impl Future<Output = Result<Bytes, Unanswered>> + use<> {
        let transport = self.transport.clone();
        let lineage = self.lineage.lock().clone();
        let envelope = Envelope { cluster: transport.directory.cluster(), lineage, to, request };
        self.connections.call(address, encode(&envelope).into(), move |queue| {
            let carry =
                async move { transport.carry(transport.dial(address, Purpose::Control, None).await, queue).await };
            tokio::spawn(carry).abort_handle()
        })
    }

    /// Waits for the reply for as long as the connection shows signs of life.
    pub async fn send(&self, address: SocketAddr, to: Option<NodeId>, request: Request) -> Result<Bytes, Failure> {
        let stalled = async {
            loop {
                sleep(PROBE_INTERVAL).await;
                self.send_probe(address).await?;
            }
        };
        tokio::select! {
            biased;
            reply = self.queue(address, to, request) => reply.map_err(Unanswered::into_failure),
            failure = stalled => failure,
        }
    }

    /// A connection that stays silent is given up. After a cut, a new one works long before TCP would try again.
    async fn send_probe(&self, address: SocketAddr) -> Result<Bytes, Failure> {
        let Ok(reply) = timeout(PROBE_TIMEOUT, self.queue(address, None, Request::Probe)).await else {
            self.connections.close(&address);
            return Err(transport::timed_out());
        };
        reply.map_err(Unanswered::into_failure)
    }

    pub async fn ask<T: DeserializeOwned>(
        &self,
        node: NodeId,
        request: Request,
        limit: Duration,
    ) -> Result<T, Failure> {
        let asked = async {
            let address = self.transport.directory.address_of(node).await.ok_or_else(transport::silent)?;
            read_reply(&self.send(address, Some(node), request).await?)
        };
        timeout(limit, asked).await.unwrap_or_else(|_| Err(transport::timed_out()))
    }

    /// Asks whoever is at an address who it is now.
    pub async fn probe(&self, address: SocketAddr) -> Result<Introduction, Failure> {
        let introduction: Introduction = read_reply(&self.send_probe(address).await?)?;
        self.transport.directory.learn(introduction.card.clone(), Source::Itself);
        Ok(introduction)
    }
}

fn read_reply<T: DeserializeOwned>(reply: &[u8]) -> Result<T, Failure> {
    decode::<Result<T, String>>(reply)?.map_err(Failure::Broken)
}
