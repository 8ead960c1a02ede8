//! The requests that membership threads send each other, and the sending of them.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use gridiron_shared::NodeId;
use openraft::raft::{AppendEntriesRequest, VoteRequest};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use crate::ClusterId;
use crate::directory::{Card, Source};
use crate::encoding::{decode, encode};
use crate::founding::Charter;
use crate::limits::PROBE_TIMEOUT;
use crate::raft::{Applied, Command, Types, Vote};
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
    Raft(RaftRequest),
}

#[derive(Serialize, Deserialize)]
pub enum RaftRequest {
    Append(AppendEntriesRequest<Types>),
    PreVote(VoteRequest<Types>),
    Vote(VoteRequest<Types>),
    Snapshot(Vote, Applied),
}

/// A connection may be older than either end's cluster, so each request says again whom it is from and for.
#[derive(Serialize, Deserialize)]
pub struct Envelope {
    pub cluster: Option<ClusterId>,
    pub to: Option<NodeId>,
    pub request: Request,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Introduction {
    pub card: Card,
    pub charter: Charter,
    /// Whom it follows, or last followed.
    pub leader: Option<NodeId>,
}

/// It must be used on the membership thread, where its connections then run.
pub struct Control {
    pub transport: Arc<Transport>,
    connections: Connections<SocketAddr>,
}

impl Control {
    pub fn new(transport: Arc<Transport>) -> Control {
        Control { transport, connections: Connections::new() }
    }

    /// Sends a request whether or not the reply is awaited.
    pub fn send(
        &self,
        address: SocketAddr,
        to: Option<NodeId>,
        request: Request,
    ) -> impl Future<Output = Result<Bytes, Unanswered>> + use<> {
        let transport = self.transport.clone();
        let envelope = Envelope { cluster: transport.directory.cluster(), to, request };
        self.connections.call(address, encode(&envelope).into(), move |queue| {
            tokio::spawn(
                async move { transport.carry(transport.dial(address, Purpose::Control, None).await, queue).await },
            );
        })
    }

    pub async fn ask<T: DeserializeOwned>(
        &self,
        node: NodeId,
        request: Request,
        limit: Duration,
    ) -> Result<T, Failure> {
        let asked = async {
            let address = self.transport.directory.address_of(node).await.ok_or_else(transport::silent)?;
            read_reply(self.send(address, Some(node), request).await)
        };
        timeout(limit, asked).await.unwrap_or_else(|_| Err(transport::timed_out()))
    }

    /// Asks whoever is at an address who it is now.
    pub async fn probe(&self, address: SocketAddr) -> Result<Introduction, Failure> {
        let reply = timeout(PROBE_TIMEOUT, self.send(address, None, Request::Probe)).await;
        let introduction: Introduction = read_reply(reply.map_err(|_| transport::timed_out())?)?;
        self.transport.directory.learn(introduction.card.clone(), Source::Itself);
        Ok(introduction)
    }
}

fn read_reply<T: DeserializeOwned>(reply: Result<Bytes, Unanswered>) -> Result<T, Failure> {
    decode::<Result<T, String>>(&reply.map_err(Unanswered::into_failure)?)?.map_err(Failure::Broken)
}
