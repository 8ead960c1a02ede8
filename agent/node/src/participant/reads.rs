//! Pins and scans.

use gridiron_cluster::ledger::{Handover, lost};
use gridiron_shared::{Error, Result, ShardId, SqlState, Table, TableId, Timestamp, TransactionId, bail};
use gridiron_store::{Piece, ReadView};
use tokio::time::timeout;

use crate::node::{Node, PATIENCE};

impl Node {
    /// Keeps this node's versions for a snapshot. When it returns, the clock is past every commit to `tables` that
    /// anyone could have seen or been told of.
    pub(crate) async fn pin(
        &self,
        transaction: TransactionId,
        number: u32,
        tables: &[TableId],
        writes: u64,
    ) -> Result<()> {
        let pinned = self.until(|ledger| match ledger.handover {
            Some((shard, Handover::Proposed)) if shard != ShardId::REPLICATED => None,
            _ => Some(ledger.check_writes(transaction, writes).map(|()| ledger.pin(transaction, number))),
        });
        let Ok(at) = timeout(PATIENCE, pinned).await else {
            bail!(CANNOT_CONNECT_NOW, "node {} is handing over a shard, and has no quorum", self.membership.name());
        };
        self.await_decisions(tables, at?).await
    }

    /// Waits for the transactions that may commit to `tables` at or before `at`. It fails only where one's outcome
    /// cannot be learned.
    pub(crate) async fn await_decisions(&self, tables: &[TableId], at: Timestamp) -> Result<()> {
        let decided = || self.until(|ledger| ledger.undecided(tables, at).next().is_none().then_some(()));
        while timeout(PATIENCE, decided()).await.is_err() {
            if let Some(doubt) = self.ledger().undecided(tables, at).find_map(|writer| writer.doubt.clone()) {
                return Err(doubt);
            }
        }
        Ok(())
    }

    /// The rows of `table` that `view` sees in `shards`. Fails if this node does not hold one of them.
    pub async fn scan(&self, table: &Table, shards: &[ShardId], view: &ReadView) -> Result<Vec<Piece>> {
        self.serving().await?;
        self.observe(view.timestamp).await?;
        self.await_decisions(&[table.id], view.timestamp).await?;
        let (map, mut pieces) = (self.map(), Vec::new());
        for &shard in shards {
            // A shard that has moved away is kept for the snapshots from before the move.
            let earlier = map.placement(shard).is_some_and(|placement| view.timestamp.epoch < placement.epoch);
            if !self.holds(&map, shard) && !earlier {
                let message = format!("shard {shard} is not on node {}", self.membership.name());
                return Err(Error::new(SqlState::SERIALIZATION_FAILURE, message));
            }
            pieces.extend(self.store.scan(shard, table.id, view)?);
        }
        // Checked last: a pin that is still here has held all along.
        if self.ledger().is_pinned(view.transaction, view.timestamp) { Ok(pieces) } else { Err(lost()) }
    }
}
