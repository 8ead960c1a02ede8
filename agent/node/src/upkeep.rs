//! What a node does by itself: ending orphaned transactions, settling outcomes, and tidying the store.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use gridiron_shared::{NodeId, Result, ShardId, TableId, Timestamp, TransactionId};

use crate::messages::{Reply, Request};
use crate::node::Node;

const TICK: Duration = Duration::from_millis(200);

/// Does `work` at every tick, and logs each new failure once.
async fn repeat<Work: Future<Output = Result<()>>>(what: &str, mut work: impl FnMut() -> Work) {
    let mut last = None;
    loop {
        let failure = work().await.err();
        if let Some(error) = failure.as_ref().filter(|_| failure != last) {
            tracing::warn!(%error, "could not {what}; trying again");
        }
        last = failure;
        tokio::time::sleep(TICK).await;
    }
}

impl Node {
    /// Each job has its own loop, so that one that waits for a frozen node holds up no other.
    pub(crate) async fn keep_up(self: &Arc<Self>) {
        let dropped = parking_lot::Mutex::default();
        tokio::join!(
            repeat("find orphaned transactions", || self.find_orphans()),
            repeat("end a transaction", || self.end_released()),
            repeat("settle outcomes", || self.settle_outcomes()),
            repeat("free a dropped table", || self.free_dropped_tables(&dropped)),
            repeat("checkpoint", || self.maintain_store()),
            repeat("hand over a shard", || self.hand_over_due()),
            repeat("remove a shard that has moved", || self.remove_moved_shards()),
        );
    }

    /// Releases the transactions whose coordinators have ended them or cannot be reached. That is safe even where the
    /// coordinator lives on, since it finds out before it reads or commits.
    async fn find_orphans(self: &Arc<Self>) -> Result<()> {
        let mut silent = BTreeMap::<NodeId, Vec<TransactionId>>::new();
        for transaction in self.ledger().silent() {
            silent.entry(transaction.coordinator).or_default().push(transaction);
        }
        let questions = silent.into_iter().map(async |(coordinator, transactions)| {
            let ended = match self.call(coordinator, Request::Ended(transactions.clone())).await {
                Ok(Reply::Ended(ended)) => ended,
                _ => transactions,
            };
            let mut ledger = self.ledger();
            for transaction in ended {
                ledger.unpin_all(transaction);
                ledger.release(transaction);
            }
        });
        join_all(questions).await;
        Ok(())
    }

    async fn end_released(self: &Arc<Self>) -> Result<()> {
        let released = self.ledger().released();
        join_all(released.into_iter().map(|transaction| self.release(transaction))).await.into_iter().collect()
    }

    /// Makes sure that the other participants have each outcome on disk, and then forgets it.
    async fn settle_outcomes(self: &Arc<Self>) -> Result<()> {
        let outcomes = self.blocking(|node| node.store.outcomes()).await?;
        let map = self.map();
        let holders = |shards: &[ShardId]| -> BTreeSet<NodeId> {
            shards.iter().filter_map(|&shard| map.placement(shard)).flat_map(|placement| placement.holders()).collect()
        };
        let mut news = BTreeMap::<NodeId, Vec<(TransactionId, Timestamp)>>::new();
        for (_, transaction, outcome) in &outcomes {
            holders(&outcome.participants)
                .into_iter()
                .for_each(|node| news.entry(node).or_default().push((*transaction, outcome.at)));
        }
        let calls = news.into_iter().map(async |(node, outcomes)| {
            self.call(node, Request::Committed { outcomes, durably: true }).await.ok().map(|_| node)
        });
        let told: BTreeSet<_> = join_all(calls).await.into_iter().flatten().collect();
        let mut settled = BTreeMap::<ShardId, Vec<TransactionId>>::new();
        for (home, transaction, _) in
            outcomes.iter().filter(|(.., outcome)| holders(&outcome.participants).is_subset(&told))
        {
            settled.entry(*home).or_default().push(*transaction);
        }
        settled.iter().try_for_each(|(home, transactions)| self.store.forget(*home, transactions))
    }

    /// Frees the rows of tables that are not in the catalog, once no snapshot can be older than their drop. `dropped`
    /// holds the clock at which each was first missed.
    async fn free_dropped_tables(&self, dropped: &parking_lot::Mutex<BTreeMap<TableId, Timestamp>>) -> Result<()> {
        if !self.is_ready() {
            return Ok(());
        }
        // Listed before the catalog is read: a table with committed rows has by then at least been prepared there.
        let mut unlisted = self.store.tables();
        unlisted.remove(&crate::catalog::TABLE);
        self.committed_catalog().await?.tables().for_each(|table| _ = unlisted.remove(&table.id));
        let (now, horizon) = {
            let ledger = self.ledger();
            (ledger.now(), ledger.horizon())
        };
        let mut dropped = dropped.lock();
        dropped.retain(|table, _| unlisted.contains(table));
        for table in unlisted {
            if *dropped.entry(table).or_insert(now) <= horizon {
                self.store.drop_table(table);
            }
        }
        Ok(())
    }

    async fn maintain_store(self: &Arc<Self>) -> Result<()> {
        let horizon = self.ledger().horizon();
        let result = self.blocking(move |node| node.store.maintain(horizon)).await;
        if let Some(failure) = self.store.failure() {
            self.started.send_replace(Some(Err(failure)));
        }
        result
    }
}
