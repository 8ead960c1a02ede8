//! Staging a transaction's writes, waiting for the keys that others hold, and breaking deadlocks.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use gridiron_cluster::ledger::{Ledger, lost};
use gridiron_cluster::waits;
use gridiron_shared::{Error, Result, ShardId, SqlState, TransactionId};
use gridiron_store::{Batch, Staging};
use tokio::time::{Instant, timeout};

use crate::messages::{Action, Reply, Request, Write, Written};
use crate::node::{Node, PATIENCE};

/// Less than this is staged sooner than another thread could be woken for it.
pub(crate) const LITTLE_BYTES: usize = 64 << 10;

/// A wait is first checked for deadlock after this long, and then at doubling intervals up to the second.
const DEADLOCK_CHECKS: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(1));

fn is_released(ledger: &Ledger, transaction: TransactionId) -> bool {
    ledger.writer(transaction).is_none_or(|writer| writer.released)
}

impl Node {
    pub(crate) async fn write(self: &Arc<Self>, write: Write) -> Result<Written> {
        let Write { transaction, statement, action, in_order, shape, mut batches } = write;
        let _turn = self.take_turn(transaction).await;
        let mut written = Written::default();
        self.until(|ledger| {
            if is_released(ledger, transaction) {
                return Some(Err(lost()));
            }
            batches.iter().all(|(shard, _)| ledger.admits(transaction, *shard)).then(|| {
                let map = self.map();
                written.moved =
                    batches.extract_if(.., |(shard, _)| !self.holds(&map, *shard)).map(|(shard, _)| shard).collect();
                ledger.write(transaction, shape.table, batches.iter().map(|(shard, _)| *shard));
                Ok(())
            })
        })
        .await?;

        let shards: Vec<ShardId> = batches.iter().map(|(shard, _)| *shard).collect();
        while !batches.is_empty() {
            let later = batches.split_off(if in_order { 1 } else { batches.len() });
            let little = batches.iter().map(|(_, batch)| batch.size_bytes()).sum::<usize>() < LITTLE_BYTES;
            let shape = shape.clone();
            let stage = move |node: &Node, (shard, batch): (ShardId, Arc<Batch>)| {
                let staging = match action {
                    Action::Insert => node.store.insert(shard, transaction, statement, &shape, &batch),
                    Action::Delete => node.store.delete(shard, transaction, statement, &shape, &batch),
                };
                Ok((shard, batch, staging?))
            };
            let mut holder = None;
            for (shard, batch, staging) in self.spread(std::mem::take(&mut batches), little, stage).await? {
                match staging {
                    Staging::Done => {}
                    Staging::Refused(place) => written.refused.push((shard, place)),
                    Staging::Blocked(other) => {
                        holder = Some(other);
                        batches.push((shard, batch));
                    }
                }
            }
            batches.extend(later);
            match holder {
                Some(_) if !written.refused.is_empty() => return Ok(written),
                Some(holder) => self.await_holder(transaction, holder).await?,
                None => {}
            }
        }
        let full = shards.into_iter().filter(|&shard| self.store.should_spill(shard, transaction)).collect();
        self.spread(full, false, move |node, shard| node.store.spill(shard, transaction)).await?;
        Ok(written)
    }

    /// Waits until `holder` has ended here, unless `waiter` is the one to give way in a deadlock.
    async fn await_holder(self: &Arc<Self>, waiter: TransactionId, holder: TransactionId) -> Result<()> {
        self.ledger().waits.insert((waiter, holder));
        let ended = || {
            self.until(|ledger| match ledger.writer(holder) {
                _ if is_released(ledger, waiter) => Some(Err(lost())),
                None => Some(Ok(_ = ledger.waits.remove(&(waiter, holder)))),
                Some(_) => None,
            })
        };
        let (began, mut interval) = (Instant::now(), DEADLOCK_CHECKS.0);
        loop {
            if let Ok(result) = timeout(interval, ended()).await {
                return result;
            }
            interval = DEADLOCK_CHECKS.1.min(interval * 2);
            let doubt = self.ledger().writer(holder).and_then(|writer| writer.doubt.clone());
            if let Some(doubt) = doubt.filter(|_| began.elapsed() > PATIENCE) {
                return Err(doubt);
            }
            let replies = join_all(self.map().members.keys().map(|&node| self.call(node, Request::Waits))).await;
            let all = replies
                .into_iter()
                .flat_map(|reply| if let Ok(Reply::Waits(waits)) = reply { waits } else { Default::default() });
            if waits::must_yield(waiter, &all.collect()) {
                let detail =
                    format!("Transaction {waiter} waits for a key that {holder} holds, which in turn waits for it.");
                return Err(Error::new(SqlState::DEADLOCK_DETECTED, "deadlock detected").with_detail(detail));
            }
        }
    }
}
