//! The one connection to each other node that all queries share, and when to give up on a node.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use gridiron_cluster::{ClusterMap, Liveness};
use gridiron_membership::{Channel, Membership};
use gridiron_shared::{Error, NodeId, SqlState};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tonic::transport::Endpoint;

use super::server::{CONNECTION_WINDOW_BYTES, FRAME_BYTES, PING_INTERVAL, PING_TIMEOUT, STREAM_WINDOW_BYTES};

/// A stream over a dead link looks like one from a slow operator, so membership is asked to check links that are in use.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// It connects when first used, and again if it breaks. It is in use while anyone but [`Links`] holds it.
pub(super) type Link = Arc<tonic::transport::Channel>;

pub(super) struct Links {
    pub membership: Arc<Membership>,
    open: Mutex<HashMap<NodeId, Link>>,
}

impl Links {
    pub fn new(membership: Arc<Membership>) -> Arc<Links> {
        Arc::new(Links { membership, open: Mutex::default() })
    }

    /// None for this node.
    pub fn to(self: &Arc<Self>, node: NodeId) -> Option<Link> {
        let open = || {
            tokio::spawn(self.clone().watch(node));
            connect(self.membership.clone(), node)
        };
        (node != self.membership.id()).then(|| self.open.lock().entry(node).or_insert_with(open).clone())
    }

    /// A connection that has outlasted a failure may never deliver again, so later queries make another.
    async fn watch(self: Arc<Self>, node: NodeId) {
        let mut lost = std::pin::pin!(self.lost(node));
        while tokio::time::timeout(CHECK_INTERVAL, &mut lost).await.is_err() {
            if self.open.lock().get(&node).is_some_and(|link| Arc::strong_count(link) > 1) {
                self.membership.doubt(node);
            }
        }
        self.open.lock().remove(&node);
    }

    /// Ends when `node` is down or starts again. One that is stopping still finishes its queries. Gossip is heeded
    /// too, since a node that is itself cut off sees no change to the map.
    pub async fn lost(&self, node: NodeId) -> Error {
        let run = |map: &ClusterMap| {
            map.members.get(&node).filter(|member| member.liveness != Liveness::Down).map(|member| member.started)
        };
        let mut maps = self.membership.watch_map();
        let first = run(&maps.borrow());
        let has_ended = async { maps.wait_for(|map| first.is_none() || run(map) != first).await.is_ok() };
        tokio::select! {
            _ = has_ended => self.lost_contact(node),
            error = self.membership.lost(node) => error,
        }
    }

    pub fn lost_contact(&self, node: NodeId) -> Error {
        let name = self.membership.map().name_of(node);
        Error::new(SqlState::CONNECTION_FAILURE, format!("lost contact with node {name} during the query"))
    }
}

fn connect(membership: Arc<Membership>, node: NodeId) -> Link {
    let connector = tower::service_fn(move |_| {
        let membership = membership.clone();
        async move {
            let stream = membership.connect(node, Channel::Exchange).await;
            stream.map(TokioIo::new).inspect_err(|_| membership.doubt(node))
        }
    });
    let endpoint = Endpoint::from_static("http://node")
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .max_frame_size(FRAME_BYTES)
        .http2_keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_TIMEOUT);
    Arc::new(endpoint.connect_with_connector_lazy(connector))
}
