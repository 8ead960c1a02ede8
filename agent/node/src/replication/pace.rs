//! How hard a node works at copying, handing over and warming shards: flat out when it has no clients, and a fraction of the time when it has.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::limits::{COPIES_AT_ONCE, PATIENCE, REST_FOR_CLIENTS};
use crate::node::Node;

/// Shared by the copies that are being made at the same time.
#[derive(Default)]
pub(super) struct Pace {
    has_clients: AtomicBool,
    /// Held for a piece of work and the rest after it, so that one copy does not work through another's rest.
    turn: tokio::sync::Mutex<()>,
}

impl Pace {
    pub fn most_copies(&self) -> usize {
        if self.has_clients.load(Ordering::Relaxed) { 1 } else { COPIES_AT_ONCE }
    }

    /// Forgets what was seen during an earlier move.
    pub fn begin_afresh(&self, node: &Node) {
        self.has_clients.store(node.state().ledger.is_in_use(), Ordering::Relaxed);
    }

    /// Does `work`, and then rests if clients were active meanwhile.
    pub async fn keep<T>(&self, node: &Node, work: impl Future<Output = T>) -> T {
        let _turn = if self.has_clients.load(Ordering::Relaxed) { Some(self.turn.lock().await) } else { None };
        let (began, activity) = (node.host.now(), node.activity.load(Ordering::Relaxed));
        let result = work.await;
        let has_clients = node.activity.load(Ordering::Relaxed) != activity || node.state().ledger.is_in_use();
        self.has_clients.store(has_clients, Ordering::Relaxed);
        if has_clients {
            node.host.sleep(PATIENCE.min((node.host.now() - began) * REST_FOR_CLIENTS)).await;
        }
        result
    }
}
