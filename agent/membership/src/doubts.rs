//! Checks the links that this node doubts, until they work.

use std::collections::BTreeSet;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use gridiron_cluster::limits::SILENCE;
use gridiron_shared::NodeId;
use tokio::time::{sleep, timeout};

use crate::Core;
use crate::lease::boot_time;
use crate::limits::{PROBE_INTERVAL, PROBE_TIMEOUT};
use crate::transport::Purpose;

impl Core {
    pub async fn check_doubts(&self) {
        let (mut checks, mut checking) = (FuturesUnordered::new(), BTreeSet::new());
        loop {
            tokio::select! {
                () = self.lease.doubted.notified() => {}
                Some(node) = checks.next() => drop(checking.remove(&node)),
            }
            let doubted: Vec<_> = self.lease.holder().doubted().collect();
            checks.extend(doubted.into_iter().filter(|node| checking.insert(*node)).map(|node| self.check_link(node)));
        }
    }

    async fn check_link(&self, node: NodeId) -> NodeId {
        let mut is_severed = false;
        while self.lease.holder().doubted().any(|doubted| doubted == node) {
            if self.can_connect(node).await {
                self.lease.holder().reached(node);
            }
            // Without this, a node that is cut off from the leader too would wait for gossip to fail its calls.
            if !is_severed && self.lease.holder().doubted_for(SILENCE, boot_time()).any(|doubted| doubted == node) {
                self.directory().sever(node);
                is_severed = true;
            }
            sleep(PROBE_INTERVAL).await;
        }
        node
    }

    /// It takes a new connection to tell, since a firewall may let only the old ones through.
    async fn can_connect(&self, node: NodeId) -> bool {
        let connect = async {
            let address = self.directory().address_of(node).await?;
            self.control.transport.dial(address, Purpose::Control, Some(node)).await.ok()
        };
        timeout(PROBE_TIMEOUT, connect).await.is_ok_and(|connection| connection.is_some())
    }
}
