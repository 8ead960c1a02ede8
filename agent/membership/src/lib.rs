//! Who is in the cluster, and how they reach each other.
#![allow(unused_variables, dead_code)]

mod peers;
mod settings;

use std::sync::Arc;

use bytes::Bytes;
use gridiron_cluster::{ClusterMap, MapChange};
use gridiron_shared::config::Config;
use gridiron_shared::{Epoch, Error, NodeId, Result};
pub use peers::{Addresses, Load, Peer, PeerState};
pub use settings::{ClusterId, ScramCredential, Settings};
use tokio::sync::{mpsc, watch};

/// An authenticated, encrypted connection to another node, with TCP_NODELAY set.
pub type PeerStream = tokio_rustls::TlsStream<tokio::net::TcpStream>;

/// What a raw stream is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    /// Query plans and their rows.
    Exchange,
}

/// Why a call has no answer. Both kinds hold an 08006 that names the node, or a 54000 for a message too long.
#[derive(Clone, Debug)]
pub enum CallError {
    /// The node's handler did not see the request, and never will.
    NeverSent(Error),
    /// The node's handler may have run, or may still.
    OutcomeUnknown(Error),
}

impl From<CallError> for Error {
    fn from((CallError::NeverSent(error) | CallError::OutcomeUnknown(error)): CallError) -> Error {
        error
    }
}

/// This node's place in the cluster.
pub struct Membership;

impl Membership {
    /// Locks the data directory, binds the cluster port and starts the membership thread. It waits for no other node.
    pub async fn start(config: &Config) -> Result<Arc<Membership>> {
        todo!()
    }
    pub fn id(&self) -> NodeId {
        todo!()
    }
    pub fn name(&self) -> &str {
        todo!()
    }
    /// The map as applied here. Its epoch is zero before founding, and until `started` it may be an old one.
    pub fn map(&self) -> Arc<ClusterMap> {
        todo!()
    }
    pub fn watch_map(&self) -> watch::Receiver<Arc<ClusterMap>> {
        todo!()
    }
    /// Commits a change through the leader, and returns the map once the change is applied here. 40001 means that
    /// the shard's epoch has moved on, perhaps by this very change; 40003 that no quorum answered, so it may yet apply.
    pub async fn propose(&self, change: MapChange) -> Result<Arc<ClusterMap>> {
        todo!()
    }
    /// The epoch of this run, once `map` holds it.
    pub fn started(&self) -> Option<Epoch> {
        todo!()
    }
    pub async fn wait_started(&self) -> Epoch {
        todo!()
    }
    /// The cluster's settings, or this node's own until it has a cluster.
    pub fn settings(&self) -> Arc<Settings> {
        todo!()
    }
    /// Every member, joining node and awaited founder, this node included, by name.
    pub fn peers(&self) -> Vec<Peer> {
        todo!()
    }
    /// Whether this node is in touch with a leader that a majority follows.
    pub fn has_quorum(&self) -> bool {
        todo!()
    }
    /// The founders' names and `--join` addresses that an empty node still waits for. Empty once it has a cluster.
    pub fn awaited(&self) -> Vec<String> {
        todo!()
    }
    pub fn publish_load(&self, load: Load) {
        todo!()
    }
    /// Ends when this node can be a member no longer: it was refused, or its disk failed.
    pub async fn failed(&self) -> Error {
        todo!()
    }
    pub async fn shutdown(&self) {
        todo!()
    }
    /// Sends a request to another node's handler, and waits for as long as that node is up. Calls to one node share a
    /// connection, which runs on the runtime of the first caller, and may be handled in any order. Dropping the
    /// future does not stop the handler.
    pub async fn call(&self, node: NodeId, request: Bytes) -> Result<Bytes, CallError> {
        todo!()
    }
    /// Answers `call`s from now on, each in a task of its own on the current runtime. The handler is told the caller.
    pub fn serve<F>(&self, handler: impl Fn(NodeId, Bytes) -> F + Send + Sync + 'static)
    where
        F: Future<Output = Bytes> + Send + 'static,
    {
        todo!()
    }
    /// Opens a stream to a node, on the current runtime. Fails with 08006.
    pub async fn connect(&self, node: NodeId, channel: Channel) -> Result<PeerStream> {
        todo!()
    }
    /// The streams that nodes open on `channel` from now on, registered with the current runtime.
    pub fn incoming(&self, channel: Channel) -> mpsc::UnboundedReceiver<PeerStream> {
        todo!()
    }
    /// Ends, with an 08006 that names it, when gossip calls `node` down. A frozen node closes no stream, so whoever
    /// waits on one waits on this too.
    pub async fn lost(&self, node: NodeId) -> Error {
        todo!()
    }
}
