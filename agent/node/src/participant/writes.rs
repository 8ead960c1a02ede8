//! Staging a transaction's writes, waiting for the keys that others hold, and breaking deadlocks.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use gridiron_cluster::ledger::{Ledger, lost};
use gridiron_cluster::replication::Door;
use gridiron_cluster::roles::Role;
use gridiron_cluster::waits;
use gridiron_shared::{Epoch, Error, Result, ShardId, SqlState, TransactionId};
use gridiron_store::{Batch, Phase, Staging, Writer};

use crate::messages::{Action, Reply, Request, Write, Written};
use crate::node::{Node, State};

/// Less than this is staged sooner than another thread could be woken for it.
pub(crate) const LITTLE_BYTES: usize = 64 << 10;

/// A wait is first checked for deadlock after this long, and then at doubling intervals up to the second.
const DEADLOCK_CHECKS: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(1));

fn is_released(ledger: &Ledger, transaction: TransactionId) -> bool {
    ledger.writer(transaction).is_none_or(|writer| writer.released)
}

impl State {
    /// Whether a transaction may write to a shard in `reign`: nothing while it must wait, and false once the reign has
    /// ended. One that has written there already may pass a closed door, so that a handover can drain.
    fn admits(&self, transaction: TransactionId, shard: ShardId, reign: Epoch) -> Option<Result<bool>> {
        if self.roles.assigned(shard) != Role::Primary(reign) {
            return Some(Ok(false));
        }
        let Some(reign) = self.roles.leading(shard) else { return self.broken.get(&shard).cloned().map(Err) };
        if let Some(full) = reign.followers().find(|node| self.full.contains(node)) {
            let message =
                format!("node {}, which has a copy of these rows, has no space left", self.roles.map().name_of(full));
            return Some(Err(Error::new(SqlState::DISK_FULL, message)));
        }
        // A node that is leaving closes all its doors at once, and a transaction may be halfway through them.
        let is_inside = self.ledger.part(transaction, shard).is_some();
        let has_begun = self.ledger.writer(transaction).is_some_and(|writer| !writer.parts.is_empty());
        (self.has_lease && (is_inside || reign.door == Door::Open) && (has_begun || !self.is_leaving))
            .then_some(Ok(true))
    }
}

impl Node {
    pub(crate) async fn write(self: &Arc<Self>, write: Write) -> Result<Written> {
        let Write { transaction, statement, action, in_order, shape, mut batches } = write;
        self.activity.fetch_add(1, Ordering::Relaxed);
        let turn = self.take_turn(transaction).await;
        let admitted = self.patiently(|state| {
            if is_released(&state.ledger, transaction) {
                return Some(Err(lost()));
            }
            let verdicts = batches.iter().map(|(shard, reign, _)| state.admits(transaction, *shard, *reign));
            Some(verdicts.collect::<Option<Result<Vec<_>>>>()?.map(|verdicts| {
                let mut verdicts = verdicts.into_iter();
                let moved =
                    batches.extract_if(.., |_| verdicts.next() == Some(false)).map(|(shard, ..)| shard).collect();
                let table = (action != Action::Enlist).then_some(shape.table);
                batches.iter().for_each(|(shard, ..)| state.ledger.write(transaction, *shard, table));
                moved
            }))
        });
        let mut written = Written { moved: admitted.await?, refused: Vec::new() };

        while !batches.is_empty() {
            let later = batches.split_off(if in_order { 1 } else { batches.len() });
            let little = batches.iter().map(|(.., batch)| batch.size_bytes()).sum::<usize>() < LITTLE_BYTES;
            let shape = shape.clone();
            let stage = move |node: &Node, (shard, reign, batch): (ShardId, Epoch, Arc<Batch>)| {
                let writer = Writer { shard, reign, transaction, statement };
                let staging = match action {
                    Action::Insert => node.store.insert(writer, &shape, &batch),
                    Action::Delete => node.store.delete(writer, &shape, &batch),
                    Action::Enlist => Ok(Staging::Done),
                };
                Ok((shard, reign, batch, staging?))
            };
            let mut holder = None;
            for (shard, reign, batch, staging) in self.spread(std::mem::take(&mut batches), little, stage).await? {
                match staging {
                    Staging::Done => {}
                    Staging::Refused(place) => written.refused.push((shard, place)),
                    Staging::Blocked(other) => {
                        holder = Some((other, shard));
                        batches.push((shard, reign, batch));
                    }
                }
            }
            batches.extend(later);
            match holder {
                Some(_) if !written.refused.is_empty() => return Ok(written),
                Some((holder, shard)) => self.await_holder(transaction, holder, shard).await?,
                None => {}
            }
        }
        turn.seal(Phase::Writing).await.map(|()| written)
    }

    /// Waits until `holder` has ended in the shard, unless `waiter` is the one to give way in a deadlock.
    async fn await_holder(
        self: &Arc<Self>,
        waiter: TransactionId,
        holder: TransactionId,
        shard: ShardId,
    ) -> Result<()> {
        self.state().ledger.waits.insert((waiter, holder));
        let ended = || {
            self.until(|State { ledger, roles, .. }| match ledger.part(holder, shard) {
                _ if is_released(ledger, waiter) || roles.reign(shard).is_none() => Some(Err(lost())),
                None => Some(Ok(_ = ledger.waits.remove(&(waiter, holder)))),
                Some(_) => None,
            })
        };
        let mut interval = DEADLOCK_CHECKS.0;
        loop {
            if let Some(result) = self.within(interval, ended()).await {
                return result;
            }
            self.state().ledger.question(holder);
            let doubt = self.state().ledger.writer(holder).and_then(|writer| writer.doubt.clone());
            if let Some(doubt) = doubt.filter(|_| interval == DEADLOCK_CHECKS.1) {
                return Err(doubt);
            }
            interval = DEADLOCK_CHECKS.1.min(interval * 2);
            let replies = self.ask_everyone(|| Request::Waits).await.into_iter();
            let all = replies
                .flat_map(|(_, reply)| if let Ok(Reply::Waits(waits)) = reply { waits } else { Default::default() });
            if waits::must_yield(waiter, &all.collect()) {
                let detail =
                    format!("Transaction {waiter} waits for a key that {holder} holds, which in turn waits for it.");
                return Err(Error::new(SqlState::DEADLOCK_DETECTED, "deadlock detected").with_detail(detail));
            }
        }
    }
}
