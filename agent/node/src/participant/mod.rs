//! A node's part in the transactions that touch its shards, whichever node coordinates them.

mod endings;
mod reads;
mod votes;
mod writes;

use std::sync::Arc;

use gridiron_shared::TransactionId;
use gridiron_store::Reigns;

pub(crate) use writes::LITTLE_BYTES;

use crate::node::Node;

/// The turn to work on one transaction on this node.
struct Turn {
    node: Arc<Node>,
    transaction: TransactionId,
}

impl Node {
    async fn take_turn(self: &Arc<Self>, transaction: TransactionId) -> Turn {
        self.until(|state| state.ledger.claim(transaction).map(drop)).await;
        Turn { node: self.clone(), transaction }
    }
}

impl Turn {
    /// The shards that the transaction has written to, and that this node leads.
    fn reigns(&self) -> Reigns {
        let state = self.node.state();
        let shards = state.ledger.writer(self.transaction).into_iter().flat_map(|writer| writer.parts.keys());
        shards.filter_map(|&shard| Some((shard, state.roles.leading(shard)?.epoch))).collect()
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.node.state().ledger.unclaim(self.transaction);
        self.node.state_changed.notify_waiters();
    }
}
