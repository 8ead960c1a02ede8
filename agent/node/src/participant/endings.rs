//! Ending transactions, with or without their coordinators.
//!
//! A home logs no aborts: a transaction of which it has no outcome has not committed, and once it has said so it has
//! dropped the writes that a commit would need.

use std::collections::BTreeSet;
use std::sync::Arc;

use gridiron_shared::{Error, Result, ShardId, SqlState, Timestamp, TransactionId};
use gridiron_store::Reigns;

use super::Turn;
use crate::limits::PATIENCE;
use crate::messages::{Reply, Request, unexpected_reply};
use crate::node::{Node, unavailable};

impl Turn {
    /// Publishes the transaction's writes as of `committed`, or with none discards them, in the shards led here.
    pub(super) async fn finish(&self, committed: Option<Timestamp>) -> Result<()> {
        let (reigns, transaction) = (self.reigns(), self.transaction);
        if reigns.is_empty() {
            return Ok(());
        }
        let finishing = reigns.clone();
        let finish = move |node: &Node| {
            for (&shard, &reign) in &finishing {
                // A shard that has been closed meanwhile is its next primary's to finish.
                match node.store.finish(transaction, shard, reign, committed) {
                    Err(error) if error.state != SqlState::SERIALIZATION_FAILURE => return Err(error),
                    _ => {}
                }
            }
            node.wake_links(finishing.into_keys());
            Ok(())
        };
        self.node.blocking(finish).await.map(|()| self.end(&reigns, committed))
    }

    pub(super) fn end(&self, reigns: &Reigns, committed: Option<Timestamp>) {
        let mut state = self.node.state();
        state.ledger.observe(committed.unwrap_or_default());
        for (&shard, &reign) in reigns {
            if state.roles.reign_mut(shard, reign).is_some()
                && let Some(part) = state.ledger.end(self.transaction, shard)
                && part.tables.contains(&crate::catalog::TABLE)
            {
                self.node.catalog.invalidate();
            }
        }
    }
}

impl Node {
    /// Waits until this node leads each of the shards. Fails if it is not their primary.
    async fn await_reigns(&self, shards: impl IntoIterator<Item = ShardId>) -> Result<Reigns> {
        let mut reigns = Reigns::new();
        for shard in shards {
            reigns.insert(shard, self.patiently(|state| state.reign_or_why_not(shard)).await?);
        }
        Ok(reigns)
    }

    /// Returns once all that these shards have logged so far is on disk, here and on every in-sync copy.
    pub(crate) async fn settle(self: &Arc<Self>, reigns: Reigns) -> Result<()> {
        let logged = self.blocking(move |node| node.sync(node.store.logged(&reigns)?)).await?;
        self.copied(&logged).await
    }

    /// Commits these transactions where they are still prepared, and makes that durable in `shards`.
    pub(crate) async fn learn(
        self: &Arc<Self>,
        outcomes: Vec<(TransactionId, Timestamp)>,
        shards: BTreeSet<ShardId>,
    ) -> Result<()> {
        let reigns = self.await_reigns(shards).await?;
        for &(transaction, at) in &outcomes {
            if self.state().ledger.writer(transaction).is_some() {
                self.take_turn(transaction).await.finish(Some(at)).await?;
            }
        }
        if reigns.is_empty() {
            return Ok(());
        }
        // A handover that began and came to nothing may have kept a shard from finishing.
        let is_open = |&(transaction, _): &(_, _)| {
            let state = self.state();
            reigns.keys().any(|&shard| state.ledger.part(transaction, shard).is_some_and(|part| part.vote.is_some()))
        };
        if outcomes.iter().any(is_open) {
            return Err(Error::new(SqlState::SERIALIZATION_FAILURE, "a shard is being handed over"));
        }
        self.settle(reigns).await
    }

    /// Ends a transaction without its coordinator. If its home cannot be asked, it stays, and upkeep tries again.
    pub(crate) async fn release(self: &Arc<Self>, transaction: TransactionId) -> Result<()> {
        self.state().ledger.release(transaction);
        self.state_changed.notify_waiters();
        let turn = self.take_turn(transaction).await;
        let vote =
            self.state().ledger.writer(transaction).and_then(|writer| writer.parts.values().find_map(|part| part.vote));
        let Some(vote) = vote else { return turn.finish(None).await };
        drop(turn);
        match self.ask_home(transaction, vote.home).await {
            Ok(committed) => self.take_turn(transaction).await.finish(committed).await,
            Err(cause) => {
                let message =
                    format!("these rows await the outcome of transaction {transaction}, which is unknown: {cause}");
                let doubt = Error::new(SqlState::CANNOT_CONNECT_NOW, message);
                self.state().ledger.doubt(transaction, doubt.clone());
                Err(doubt)
            }
        }
    }

    /// Learns when a transaction committed, if it did, from whichever node is or becomes its home's primary.
    pub(crate) async fn ask_home(
        self: &Arc<Self>,
        transaction: TransactionId,
        home: ShardId,
    ) -> Result<Option<Timestamp>> {
        // Counted and not timed, so that a node which wakes from a pause has its full patience.
        let mut tries = PATIENCE.div_duration_f32(crate::limits::RETRY) as u32;
        loop {
            let map = self.map();
            let primary = map
                .placement(home)
                .map(|placement| placement.primary)
                .filter(|&node| map.is_up(node) || node == self.id());
            let primary = primary.ok_or_else(|| unavailable(&map, home))?;
            match self.call(primary, Request::Resolve(transaction, home)).await {
                Ok(Reply::Outcome(committed)) => return Ok(committed),
                Ok(_) => return Err(unexpected_reply()),
                Err(cause) if tries == 0 || self.is_hopeless() => return Err(cause),
                Err(_) => tries -= 1,
            }
            self.pause_after(&map).await;
        }
    }

    /// Says, as a transaction's home, when it committed. If it has not, it is aborted.
    pub(crate) async fn resolve(
        self: &Arc<Self>,
        transaction: TransactionId,
        home: ShardId,
    ) -> Result<Option<Timestamp>> {
        let reigns = self.await_reigns([home]).await?;
        // A write that is waiting for a key gives up its turn when it sees this.
        self.state().ledger.release(transaction);
        self.state_changed.notify_waiters();
        let (turn, reign) = (self.take_turn(transaction).await, reigns[&home]);
        let committed = self.blocking(move |node| node.store.outcome(home, reign, transaction)).await?;
        if committed.is_some() {
            self.settle(reigns).await?;
        }
        turn.finish(committed).await.map(|()| committed)
    }
}
