//! Commits: in one step on one node, and in two phases on several.
//!
//! Every participant but the home prepares, and then the home prepares and commits in one record. That record is the
//! outcome. If this node gives up or dies at any point, the others ask the home, so nothing here needs to be durable.

use futures::future::{join_all, try_join_all};
use gridiron_shared::CallError;
use gridiron_shared::{Error, NodeId, Result, ShardId, SqlState};

use super::Transaction;
use crate::messages::{Ballot, Reply, Request, unexpected_reply};

/// A transaction larger than this is sealed on all its nodes at once, before any of them votes.
const LARGE_BYTES: usize = 256 << 10;

pub(crate) fn unknown_outcome(cause: Error) -> Error {
    Error::new(
        SqlState::STATEMENT_COMPLETION_UNKNOWN,
        format!("the transaction may or may not have committed: {cause}"),
    )
    .with_hint("It is applied whole or not at all. Once the node is back, look for its rows.")
}

impl Transaction {
    /// Returns once the writes are durable and visible through every node.
    pub async fn commit(self) -> Result<()> {
        let (node, Some(running)) = (&self.node, self.running.get()) else { return Ok(()) };
        let transaction = running.id;
        let (mut voters, tables, large) = {
            let progress = self.progress.lock();
            if progress.unfinished > 0 {
                return Err(Error::internal("a transaction tried to commit after a failed write"));
            }
            let writers = progress.participants.iter().filter(|(_, participant)| !participant.shards.is_empty());
            let voters: Vec<_> =
                writers.map(|(id, participant)| (*id, participant.writes, participant.shards.clone())).collect();
            (voters, progress.written.values().cloned().collect::<Vec<_>>(), progress.bytes > LARGE_BYTES)
        };
        let Some((home_node, home)) = self.choose_home() else { return Ok(()) };
        self.check_tables(&tables).await?;
        if large && voters.len() > 1 {
            try_join_all(voters.iter().map(|(voter, ..)| node.call(*voter, Request::Seal(transaction)))).await?;
        }

        let ballot = |writes| Ballot { transaction, writes, home };
        let home_writes = voters.extract_if(.., |(voter, ..)| *voter == home_node).map(|(_, writes, _)| writes).sum();
        try_join_all(voters.iter().map(|(voter, writes, _)| node.call(*voter, Request::Prepare(ballot(*writes)))))
            .await?;
        let others = voters.iter().flat_map(|(.., shards)| shards).copied().collect();
        let at = match node.try_call(home_node, Request::Decide(ballot(home_writes), others)).await {
            Ok(Ok(Reply::Outcome(Some(at)))) => at,
            Ok(Ok(_)) => return Err(unexpected_reply()),
            Ok(Err(error)) | Err(CallError::NeverSent(error)) => return Err(error),
            Err(CallError::OutcomeUnknown(cause)) => return Err(unknown_outcome(cause)),
        };

        // One that cannot be told has the writes prepared on its disk, and lets nobody read past them until it knows.
        let committed = || Request::Committed { outcomes: vec![(transaction, at)], durably: false };
        join_all(voters.iter().map(|(voter, ..)| node.call(*voter, committed()))).await;
        self.progress.lock().participants.retain(|_, participant| participant.shards.is_empty());
        Ok(())
    }

    /// A written shard and its primary: this node if possible, which saves a round trip.
    fn choose_home(&self) -> Option<(NodeId, ShardId)> {
        let (map, progress) = (self.node.map(), self.progress.lock());
        let written = progress.participants.values().flat_map(|participant| &participant.shards);
        let homes = written.filter_map(|&shard| Some((map.placement(shard)?.primary, shard)));
        homes.min_by_key(|(primary, _)| *primary != self.node.id())
    }
}
