//! What a node does by itself: following the map, ending orphaned transactions, settling outcomes, and tidying.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::join_all;
use gridiron_shared::{Epoch, Error, NodeId, Result, ShardId, SqlState, TableId, Timestamp, TransactionId};
use gridiron_store::Outcome;

use crate::limits::UPKEEP_TICK;
use crate::messages::{Reply, Request};
use crate::node::Node;
use crate::repair::MEND_INTERVAL;

/// Logs each new failure of a job once, unless it is only that another node has failed.
struct Job(&'static str, Option<Error>);

impl Job {
    fn note(&mut self, result: Result<()>) -> bool {
        let routine = [SqlState::SERIALIZATION_FAILURE, SqlState::CONNECTION_FAILURE, SqlState::CANNOT_CONNECT_NOW];
        let last = std::mem::replace(&mut self.1, result.err());
        if let Some(error) = self.1.as_ref().filter(|error| self.1 != last && !routine.contains(&error.state)) {
            tracing::warn!(%error, "could not {}; trying again", self.0);
        }
        self.1.is_none()
    }
}

impl Node {
    /// Each job has its own loop, so that one that waits for a frozen node holds up no other.
    pub(crate) async fn keep_up(self: &Arc<Self>) {
        tokio::join!(
            biased;
            self.keep_roles(),
            self.tend_copies(),
            self.tend_promoted_shards(),
            self.move_shards(|shard| shard == ShardId::REPLICATED),
            self.move_shards(|shard| shard != ShardId::REPLICATED),
            self.repeat("find orphaned transactions", |_| self.find_orphans()),
            self.keep_ending_released(),
            self.repeat("settle outcomes", |_| self.settle_outcomes()),
            self.repeat("checkpoint", |_| self.maintain_store()),
            self.repeat("free a closed shard", |_| self.free_former_shards()),
            self.repeat("mend an arena", |is_slow_tick| self.mend_arenas(is_slow_tick)),
            self.keep_freeing_tables(),
            self.keep_removing_surplus(),
        );
    }

    /// Does `work` at every tick. It is told of the ticks that come every [`MEND_INTERVAL`].
    async fn repeat<Work: Future<Output = Result<()>>>(&self, what: &'static str, mut work: impl FnMut(bool) -> Work) {
        let mut job = Job(what, None);
        for tick in (0..MEND_INTERVAL.div_duration_f32(UPKEEP_TICK) as u32).cycle() {
            job.note(work(tick == 0).await);
            self.host.sleep(UPKEEP_TICK).await;
        }
    }

    async fn keep_roles(self: &Arc<Self>) {
        let (mut job, mut seen) = (Job("open a shard", None), Epoch::default());
        loop {
            if !job.note(self.follow_map(&mut seen).await) {
                self.host.sleep(UPKEEP_TICK).await;
            }
        }
    }

    async fn keep_removing_surplus(self: &Arc<Self>) {
        let mut job = Job("remove a shard that has moved", None);
        loop {
            let epoch = self.map().epoch;
            job.note(self.remove_surplus().await);
            // A file that was on its way may land after the map has changed.
            self.within(MEND_INTERVAL, self.until_cluster(|| (self.map().epoch != epoch).then_some(()))).await;
        }
    }

    /// Asks these transactions' coordinators which of them have ended, and gives those with the ones that got no answer.
    async fn ask_coordinators(
        self: &Arc<Self>,
        transactions: impl IntoIterator<Item = TransactionId>,
    ) -> (BTreeSet<TransactionId>, BTreeSet<TransactionId>) {
        let (map, mut asked) = (self.map(), BTreeMap::<NodeId, Vec<TransactionId>>::new());
        let (mut ended, mut unanswered) = (BTreeSet::new(), BTreeSet::new());
        for transaction in transactions {
            match map.members.get(&transaction.coordinator) {
                Some(member) if member.started <= transaction.started => {
                    asked.entry(transaction.coordinator).or_default().push(transaction)
                }
                _ => _ = ended.insert(transaction),
            }
        }
        let questions = asked.iter().map(|(&node, transactions)| self.call(node, Request::Ended(transactions.clone())));
        for (reply, transactions) in join_all(questions.collect::<Vec<_>>()).await.into_iter().zip(asked.values()) {
            match reply {
                Ok(Reply::Ended(transactions)) => ended.extend(transactions),
                _ => unanswered.extend(transactions),
            }
        }
        (ended, unanswered)
    }

    /// Releases the transactions whose coordinators have ended them or cannot be reached. That is safe even where the
    /// coordinator lives on, since it finds out before it reads or commits.
    async fn find_orphans(self: &Arc<Self>) -> Result<()> {
        let silent = self.state().ledger.silent();
        let (ended, unanswered) = self.ask_coordinators(silent).await;
        if !ended.is_empty() || !unanswered.is_empty() {
            self.state().ledger.abandon(|transaction| ended.contains(transaction) || unanswered.contains(transaction));
            self.announce();
        }
        Ok(())
    }

    async fn keep_ending_released(self: &Arc<Self>) {
        let mut job = Job("end a transaction", None);
        loop {
            let changed = self.cluster_changed.notified();
            let released = self.state().ledger.released();
            let results = join_all(released.into_iter().map(|transaction| self.release(transaction))).await;
            job.note(results.into_iter().collect());
            self.within(UPKEEP_TICK, changed).await;
        }
    }

    /// Forgets the outcomes that nobody will ask for again: their coordinators have heard, and every copy of every
    /// other participant has them on disk.
    async fn settle_outcomes(self: &Arc<Self>) -> Result<()> {
        let led: Vec<_> = {
            let roles = &self.state().roles;
            roles.reigns().filter_map(|(shard, _)| Some((shard, roles.leading(shard)?.epoch))).collect()
        };
        let remembered = move |node: &Node| {
            let of = |(home, reign)| {
                node.store
                    .outcomes(home, reign)
                    .into_iter()
                    .flatten()
                    .map(move |(id, outcome)| (home, reign, id, outcome))
            };
            Ok(led.into_iter().flat_map(of).collect::<Vec<_>>())
        };
        let mut outcomes = self.blocking(remembered).await?;
        let (ended, _) =
            self.ask_coordinators(outcomes.iter().map(|(_, _, transaction, _)| *transaction).collect::<Vec<_>>()).await;
        outcomes.retain(|(_, _, transaction, _)| ended.contains(transaction));
        if outcomes.is_empty() {
            return Ok(());
        }
        self.settle(outcomes.iter().map(|(home, reign, ..)| (*home, *reign)).collect()).await?;
        let told = self
            .tell_participants(outcomes.iter().map(|(_, _, transaction, outcome)| (*transaction, outcome)).collect())
            .await;
        let mut settled = BTreeMap::<_, Vec<TransactionId>>::new();
        for (home, reign, transaction, outcome) in outcomes {
            if outcome.participants.iter().all(|shard| told.contains(shard)) {
                settled.entry((home, reign)).or_default().push(transaction);
            }
        }
        // A shard that is being handed over logs nothing, or its old primary would be the longer copy.
        settled.retain(|(home, _), _| self.state().roles.leading(*home).is_some());
        self.blocking(move |node| {
            let forgotten = settled
                .iter()
                .try_for_each(|(&(home, reign), transactions)| node.store.forget(home, reign, transactions));
            node.wake_links(settled.into_keys().map(|(home, _)| home));
            forgotten
        })
        .await
    }

    /// Gives the shards that now have these outcomes on every copy.
    async fn tell_participants(self: &Arc<Self>, outcomes: Vec<(TransactionId, &Outcome)>) -> BTreeSet<ShardId> {
        let map = self.map();
        let mut news = BTreeMap::<NodeId, (BTreeMap<TransactionId, Timestamp>, BTreeSet<ShardId>)>::new();
        for (transaction, outcome) in outcomes {
            for (&shard, placement) in
                outcome.participants.iter().filter_map(|shard| Some((shard, map.placement(*shard)?)))
            {
                let (commits, shards) = news.entry(placement.primary).or_default();
                commits.insert(transaction, outcome.at);
                shards.insert(shard);
            }
        }
        let calls = news.into_iter().map(async |(node, (commits, shards))| {
            self.call(node, Request::Committed(commits.into_iter().collect(), shards.clone())).await.map(|_| shards)
        });
        join_all(calls.collect::<Vec<_>>()).await.into_iter().flatten().flatten().collect()
    }

    /// It looks when the catalog has changed, and now and then for a load that committed just as its table was dropped.
    async fn keep_freeing_tables(&self) {
        let (mut job, mut dropped) = (Job("free a dropped table", None), BTreeMap::new());
        loop {
            let (version, began) = (self.catalog.version(), self.host.now());
            let is_done =
                self.is_ready() && job.note(self.free_dropped_tables(&mut dropped).await) && dropped.is_empty();
            self.host.sleep(UPKEEP_TICK).await;
            while is_done && self.catalog.version() == version && self.host.now() < began + MEND_INTERVAL {
                self.host.sleep(UPKEEP_TICK).await;
            }
        }
    }

    /// Frees the rows of tables that are not in the catalog, once no snapshot can be older than their drop. `dropped`
    /// holds the clock at which each was first missed.
    async fn free_dropped_tables(&self, dropped: &mut BTreeMap<TableId, Timestamp>) -> Result<()> {
        // Listed before the catalog is read: a table with committed rows has by then at least been prepared there.
        let mut unlisted = self.store.tables();
        unlisted.remove(&crate::catalog::TABLE);
        self.committed_catalog().await?.tables().for_each(|table| _ = unlisted.remove(&table.id));
        let (now, horizon) = {
            let ledger = &self.state().ledger;
            (ledger.now(), ledger.horizon())
        };
        dropped.retain(|table, _| unlisted.contains(table));
        for table in unlisted {
            if *dropped.entry(table).or_insert(now) <= horizon {
                self.store.drop_table(table);
                self.coordinator.forget_table(table);
            }
        }
        Ok(())
    }

    async fn maintain_store(self: &Arc<Self>) -> Result<()> {
        let horizon = self.state().ledger.horizon();
        let result = self.blocking(move |node| node.store.maintain(horizon)).await;
        self.store.failure().into_iter().for_each(|failure| self.fail(failure));
        result
    }
}
