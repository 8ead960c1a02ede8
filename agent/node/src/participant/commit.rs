//! Votes and endings.
//!
//! The home votes last, and its vote is the commit, so it is never in doubt. It logs no aborts: a transaction of which
//! it has no outcome has not committed, and once it has said so it has dropped the writes that a commit would need.

use std::collections::BTreeMap;
use std::sync::Arc;

use gridiron_shared::{Error, Result, ShardId, SqlState, Timestamp, TransactionId, bail};
use gridiron_store::Outcome;

use super::Turn;
use crate::messages::{Ballot, Reply, Request, unexpected_reply};
use crate::node::Node;

impl Turn {
    async fn seal(&self) -> Result<()> {
        let (node, transaction) = (&self.node, self.transaction);
        let large = self.shards().into_iter().filter(|&shard| node.store.should_seal(shard, transaction)).collect();
        node.spread(large, false, move |node, shard| node.store.seal(shard, transaction)).await.map(drop)
    }

    /// Publishes the transaction's writes as of `committed`, or with none discards them.
    async fn finish(self, committed: Option<Timestamp>) -> Result<()> {
        let (shards, transaction) = (self.shards(), self.transaction);
        if !shards.is_empty() {
            self.node.blocking(move |node| node.store.finish(transaction, &shards, committed)).await?;
        }
        self.end(committed);
        Ok(())
    }

    fn end(self, committed: Option<Timestamp>) {
        let mut ledger = self.node.ledger();
        if let Some(at) = committed {
            ledger.observe(at);
            if ledger.writer(self.transaction).is_some_and(|writer| writer.tables.contains(&crate::catalog::TABLE)) {
                self.node.catalog.invalidate();
            }
        }
        ledger.end(self.transaction);
    }
}

impl Node {
    pub(crate) async fn seal(self: &Arc<Self>, transaction: TransactionId) -> Result<()> {
        self.take_turn(transaction).await.seal().await
    }

    /// Prepares a transaction durably. Given the `others` that have prepared, this is its home, and it commits too.
    pub(crate) async fn vote(self: &Arc<Self>, ballot: Ballot, others: Option<Vec<ShardId>>) -> Result<Timestamp> {
        let Ballot { transaction, writes, home } = ballot;
        let turn = self.take_turn(transaction).await;
        turn.seal().await?;
        // The others' votes came to the coordinator, and its clock to this node, so this vote is the highest.
        let vote = self.ledger().vote(transaction, writes, home)?;
        let map = self.map();
        let epoch = |shard| Some((shard, map.placement(shard)?.epoch));
        let epochs: BTreeMap<_, _> = turn.shards().into_iter().filter_map(epoch).collect();
        let outcome = others.map(|participants| Outcome { at: vote.at, participants });
        let commits = outcome.is_some();
        match self.blocking(move |node| node.store.prepare(transaction, &epochs, vote, outcome.as_ref())).await {
            Ok(()) if commits => turn.end(Some(vote.at)),
            Ok(()) => {}
            Err(cause) if commits && self.store.failure().is_some() => {
                return Err(crate::coordinator::unknown_outcome(cause));
            }
            Err(cause) => return Err(cause),
        }
        Ok(vote.at)
    }

    /// Commits these transactions where they are still prepared.
    pub(crate) async fn learn(
        self: &Arc<Self>,
        outcomes: Vec<(TransactionId, Timestamp)>,
        durably: bool,
    ) -> Result<()> {
        for (transaction, at) in outcomes {
            self.take_turn(transaction).await.finish(Some(at)).await?;
        }
        if durably { self.blocking(|node| node.store.sync()).await } else { Ok(()) }
    }

    /// Ends a transaction without its coordinator. If its home cannot be asked, it stays, and upkeep tries again.
    pub(crate) async fn release(self: &Arc<Self>, transaction: TransactionId) -> Result<()> {
        self.ledger().release(transaction);
        self.ledger_changed.notify_waiters();
        let turn = self.take_turn(transaction).await;
        let Some(vote) = self.ledger().writer(transaction).and_then(|writer| writer.vote) else {
            return turn.finish(None).await;
        };
        drop(turn);
        let primary = self.map().placement(vote.home).map(|placement| placement.primary).unwrap_or_default();
        match self.call(primary, Request::Resolve(transaction, vote.home)).await {
            Ok(Reply::Outcome(committed)) => self.take_turn(transaction).await.finish(committed).await,
            Ok(_) => Err(unexpected_reply()),
            Err(cause) => {
                let message =
                    format!("these rows await the outcome of transaction {transaction}, which is unknown: {cause}");
                let doubt = Error::new(SqlState::CONNECTION_FAILURE, message);
                self.ledger().doubt(transaction, doubt.clone());
                Err(doubt)
            }
        }
    }

    /// Says, as a transaction's home, when it committed. If it has not, it is aborted.
    pub(crate) async fn resolve(
        self: &Arc<Self>,
        transaction: TransactionId,
        home: ShardId,
    ) -> Result<Option<Timestamp>> {
        if self.map().placement(home).is_none_or(|placement| placement.primary != self.id()) {
            bail!(SERIALIZATION_FAILURE, "shard {home} has moved from node {}", self.membership.name());
        }
        let turn = self.take_turn(transaction).await;
        let committed = self.blocking(move |node| node.store.outcome(home, transaction)).await?;
        turn.finish(committed).await.map(|()| committed)
    }
}
