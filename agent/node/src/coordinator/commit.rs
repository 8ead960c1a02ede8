//! Commits: in one step on one shard, and in two phases on several.
//!
//! Every shard but the home prepares, and then the home prepares and commits in one entry. That entry is the outcome.
//! If this node gives up or dies at any point, the others ask the home, so nothing here needs to be durable. If the
//! home's answer is lost, this node asks it too, so a statement that is run again never applies twice.

use std::collections::BTreeSet;

use futures::future::{join_all, try_join_all};
use gridiron_cluster::ClusterMap;
use gridiron_cluster::ledger::{Counts, lost};
use gridiron_shared::{CallError, Error, NodeId, Result, ShardId, SqlState, Timestamp};

use super::Transaction;
use crate::messages::{Ballot, Reply, Request, unexpected_reply};
use crate::node::unavailable;

/// A node, and the shards for which it votes.
type Voter = (NodeId, Counts);

pub(crate) fn unknown_outcome(cause: Error) -> Error {
    Error::new(
        SqlState::STATEMENT_COMPLETION_UNKNOWN,
        format!("the transaction may or may not have committed: {cause}"),
    )
    .with_hint("It is applied whole or not at all. Once the node is back, look for its rows.")
}

impl Transaction {
    /// Returns once the writes are durable and visible through every node. After any error but 40003, nothing of the
    /// transaction is committed.
    pub async fn commit(self) -> Result<()> {
        let (node, Some(running)) = (&self.node, self.running.get()) else { return Ok(()) };
        let (transaction, tables, is_large) = {
            let progress = self.progress.lock();
            if progress.unfinished > 0 {
                return Err(Error::internal("a transaction tried to commit after a failed write"));
            }
            if progress.stakes.is_empty() {
                return Ok(());
            }
            let tables: Vec<_> = progress.written.values().cloned().collect();
            (running.id, tables, progress.bytes > node.store.sizes.inline_bytes)
        };
        self.check_tables(&tables).await?;
        let home = self.choose_home().await?;
        let ((home_node, home_writes), voters) = self.ballots(home)?;
        if is_large && !voters.is_empty() {
            let nodes: BTreeSet<_> = voters.iter().map(|(voter, _)| *voter).chain([home_node]).collect();
            try_join_all(nodes.into_iter().map(|voter| node.call(voter, Request::Seal(transaction)))).await?;
        }

        let ballot = |writes| Ballot { transaction, writes, home };
        let votes = voters.iter().map(|(voter, writes)| node.call(*voter, Request::Prepare(ballot(writes.clone()))));
        try_join_all(votes.collect::<Vec<_>>()).await?;
        let prepared = voters.iter().flat_map(|(_, writes)| writes).map(|(shard, _)| *shard).collect();
        let (at, is_home_done) = self.decide(home_node, ballot(home_writes), prepared).await?;

        // One that is not told has the writes prepared on its disk, and lets nobody read past them until it knows.
        let untold = voters.iter().map(|(voter, _)| *voter).filter(|&voter| voter != home_node || !is_home_done);
        let news = untold.map(|voter| node.call(voter, Request::Committed(vec![(transaction, at)], BTreeSet::new())));
        join_all(news.collect::<Vec<_>>()).await;
        let progress = &mut *self.progress.lock();
        progress.asked.retain(|&asked| progress.stakes.values().all(|stake| stake.primary != asked));
        Ok(())
    }

    /// Gives the commit's timestamp, and whether it was the home's node that said so, having finished its own shards.
    async fn decide(&self, home_node: NodeId, ballot: Ballot, prepared: Vec<ShardId>) -> Result<(Timestamp, bool)> {
        let (node, transaction, home) = (&self.node, ballot.transaction, ballot.home);
        match node.try_call(home_node, Request::Decide(ballot, prepared)).await {
            Ok(Ok(Reply::Outcome(Some(at)))) => return Ok((at, true)),
            Ok(Ok(_)) => return Err(unexpected_reply()),
            Ok(Err(error)) if error.state != SqlState::STATEMENT_COMPLETION_UNKNOWN => return Err(error),
            Err(CallError::NeverSent(error)) => return Err(error),
            // A home that has failed, or is hopeless, may not have been asked to remember its own node's commits.
            Ok(Err(error)) if home_node == node.id() && node.store.failure().is_some() => return Err(error),
            Err(CallError::OutcomeUnknown(cause)) if home_node == node.id() => return Err(unknown_outcome(cause)),
            Ok(Err(_)) | Err(CallError::OutcomeUnknown(_)) => {}
        }
        node.ask_home(transaction, home).await.map_err(unknown_outcome)?.map(|at| (at, false)).ok_or_else(lost)
    }

    /// The home's node and the shards that commit with it in one record, and each node's shards that prepare first.
    fn ballots(&self, home: ShardId) -> Result<(Voter, Vec<Voter>)> {
        let (map, progress) = (self.node.map(), self.progress.lock());
        progress.check_reigns(&map)?;
        let home_node = progress.stakes[&home].primary;
        let has_copies =
            |(shard, _): &(ShardId, u64)| map.placement(*shard).is_some_and(|placement| !placement.copies.is_empty());
        let are_separate = progress.writes_on(home_node).iter().any(has_copies);
        let nodes: BTreeSet<_> = progress.stakes.values().map(|stake| stake.primary).collect();
        let (mut voters, mut home_writes) = (Vec::new(), Vec::new());
        for node in nodes {
            let mut writes = progress.writes_on(node);
            home_writes
                .extend(writes.extract_if(.., |(shard, _)| *shard == home || (node == home_node && !are_separate)));
            voters.extend((!writes.is_empty()).then_some((node, writes)));
        }
        Ok(((home_node, home_writes), voters))
    }

    /// A partitioned shard, led by this node if possible, which saves a round trip. The replicated shard is never the
    /// home, since its copies show an entry at once, before it is durable on the others.
    async fn choose_home(&self) -> Result<ShardId> {
        let map = self.node.map();
        let nearest = |shards: &mut dyn Iterator<Item = ShardId>| {
            let primary = |map: &ClusterMap, shard: ShardId| Some(map.shards.get(usize::from(shard.0))?.primary);
            let available =
                shards.filter_map(|shard| Some((shard, primary(&map, shard).filter(|&node| map.is_up(node))?)));
            available
                .min_by_key(|&(_, node)| (node != self.node.id(), node != map.replicated.primary))
                .map(|(shard, _)| shard)
        };
        let written = {
            let progress = self.progress.lock();
            progress.check_reigns(&map)?;
            nearest(&mut progress.stakes.keys().copied())
        };
        if let Some(home) = written {
            return Ok(home);
        }
        let home = nearest(&mut map.shard_ids()).ok_or_else(|| unavailable(&map, ShardId(0)))?;
        self.enlist(home).await.map(|()| home)
    }
}
