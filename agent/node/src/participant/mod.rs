//! A node's part in the transactions that touch its shards, whichever node coordinates them.

mod commit;
mod reads;
mod writes;

use std::collections::BTreeSet;
use std::sync::Arc;

use gridiron_shared::{ShardId, TransactionId};

pub(crate) use writes::LITTLE_BYTES;

use crate::node::Node;

/// The turn to work on one transaction on this node.
struct Turn {
    node: Arc<Node>,
    transaction: TransactionId,
}

impl Node {
    async fn take_turn(self: &Arc<Self>, transaction: TransactionId) -> Turn {
        self.until(|ledger| ledger.claim(transaction).map(drop)).await;
        Turn { node: self.clone(), transaction }
    }
}

impl Turn {
    /// The shards here that the transaction has written to.
    fn shards(&self) -> BTreeSet<ShardId> {
        self.node.ledger().writer(self.transaction).map(|writer| writer.shards.clone()).unwrap_or_default()
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.node.ledger().unclaim(self.transaction);
        self.node.ledger_changed.notify_waiters();
    }
}
