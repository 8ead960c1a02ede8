//! Votes. A vote counts once it is on disk on every in-sync copy of its shard.
//!
//! The home votes last, and its vote is the commit, so it is never in doubt.

use std::sync::Arc;

use futures::future::try_join_all;
use gridiron_cluster::ledger::lost;
use gridiron_shared::{Result, ShardId, SqlState, Timestamp, TransactionId, Vote};
use gridiron_store::{Decision, Logged, Phase, Reigns};

use super::Turn;
use crate::coordinator::unknown_outcome;
use crate::messages::Ballot;
use crate::node::Node;

impl Turn {
    /// Moves the transaction's rows to arenas where there are enough of them, and has the copies fetch those.
    pub(super) async fn seal(&self, phase: Phase) -> Result<()> {
        let (node, transaction) = (&self.node, self.transaction);
        let due = self.reigns().into_iter().filter(|(shard, _)| node.store.should_seal(*shard, transaction, phase));
        let seals = due.map(async |(shard, reign)| {
            let seal = move |node: &Node, ()| node.store.seal(shard, reign, transaction, phase);
            let arenas = node.spread(vec![()], false, seal).await?.into_iter().flatten().collect();
            node.send_ahead(shard, reign, arenas).await
        });
        try_join_all(seals.collect::<Vec<_>>()).await.map(drop)
    }

    /// Stamps a vote for these shards, after which readers wait for its outcome.
    fn vote(&self, writes: &[(ShardId, u64)], home: ShardId) -> Result<(Vote, Reigns)> {
        let mut state = self.node.state();
        let reigns = writes.iter().map(|&(shard, _)| Some((shard, state.roles.leading(shard)?.epoch)));
        let reigns = reigns.collect::<Option<_>>().ok_or_else(lost)?;
        Ok((state.ledger.vote(self.transaction, writes, home)?, reigns))
    }

    async fn prepare(&self, writes: &[(ShardId, u64)], home: ShardId) -> Result<()> {
        let (node, transaction) = (&self.node, self.transaction);
        let (vote, reigns) = self.vote(writes, home)?;
        let logged = node.blocking(move |node| node.sync(node.store.prepare(transaction, &reigns, vote)?)).await?;
        node.copied(&logged).await
    }

    /// Commits in these shards with one record. Gives nothing if copies follow them and there are several.
    async fn commit(
        &self,
        writes: &[(ShardId, u64)],
        home: ShardId,
        participants: Vec<ShardId>,
    ) -> Result<Option<Timestamp>> {
        let (node, transaction) = (&self.node, self.transaction);
        // The others' votes came to the coordinator, and its clock to this node, so this vote is the highest.
        let (vote, reigns) = self.vote(writes, home)?;
        let decision = Decision { participants, is_for_another_node: transaction.coordinator != node.id() };
        let voting = reigns.clone();
        let logged = node.blocking(move |node| {
            let Some(logged) = node.store.decide(transaction, &voting, vote, &decision)? else { return Ok(None) };
            let logged = node.sync(logged)?;
            if logged.marks.is_empty() {
                node.store.publish(transaction, &voting)?;
            }
            Ok(Some(logged))
        });
        let logged = match logged.await {
            Ok(None) => return Ok(None),
            Ok(Some(logged)) => logged,
            Err(cause) if node.store.failure().is_some() || cause.state == SqlState::INTERNAL_ERROR => {
                return Err(unknown_outcome(cause));
            }
            Err(cause) => return Err(cause),
        };
        if !logged.marks.is_empty() {
            let published = node.copied(&logged).await.and_then(|()| node.store.publish(transaction, &reigns));
            published.map_err(unknown_outcome)?;
        }
        self.end(&reigns, Some(vote.at));
        Ok(Some(vote.at))
    }
}

impl Node {
    /// Sends new entries on their way, and meanwhile waits for this node's disk.
    pub(super) fn sync(&self, logged: Logged) -> Result<Logged> {
        self.wake_links(logged.marks.iter().map(|(shard, ..)| *shard));
        self.store.sync(logged.position).map(|()| logged)
    }

    pub(crate) async fn seal(self: &Arc<Self>, transaction: TransactionId) -> Result<()> {
        self.take_turn(transaction).await.seal(Phase::Committing).await
    }

    pub(crate) async fn prepare(self: &Arc<Self>, ballot: Ballot) -> Result<()> {
        let turn = self.take_turn(ballot.transaction).await;
        turn.seal(Phase::Committing).await?;
        turn.prepare(&ballot.writes, ballot.home).await
    }

    /// Commits as the home, given the `participants` that have prepared. Any error but 40003 means that it has not.
    pub(crate) async fn decide(self: &Arc<Self>, ballot: Ballot, mut participants: Vec<ShardId>) -> Result<Timestamp> {
        let Ballot { transaction, mut writes, home } = ballot;
        let turn = self.take_turn(transaction).await;
        turn.seal(Phase::Committing).await?;
        loop {
            if let Some(at) = turn.commit(&writes, home, participants.clone()).await? {
                // What this fails to finish is prepared, and asks the home later.
                let _ = turn.finish(Some(at)).await;
                return Ok(at);
            }
            let others: Vec<_> = writes.extract_if(.., |(shard, _)| *shard != home).collect();
            turn.prepare(&others, home).await?;
            participants.extend(others.iter().map(|(shard, _)| shard));
        }
    }
}
