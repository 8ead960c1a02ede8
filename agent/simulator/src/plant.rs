//! Bugs that can be planted, to show that the checks can fail. Each is planted around the product, never in it.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Context;

use gridiron_cluster::ClusterMap;

use crate::agent::Agent;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Plant {
    /// A copy answers its primary before it has synced the entries.
    AcknowledgeBeforeSync,
    /// A node takes itself to have a lease, always.
    ServeWithoutLease,
    /// A failover promotes a node on which the shard belongs, though it is not in sync.
    PromoteStaleCopy,
    /// A commit whose answer was lost is taken never to have been sent, so the transaction is run again.
    ApplyRetryTwice,
}

/// Runs `task` so that the syncs in any disk work that it starts do nothing. A later sync makes up for them.
pub async fn without_syncing<T>(agent: &Agent, task: impl Future<Output = T>) -> T {
    let mut task = pin!(task);
    let poll = |context: &mut Context<'_>| {
        agent.ailments.lock().skips_syncs = true;
        let polled = task.as_mut().poll(context);
        agent.ailments.lock().skips_syncs = false;
        polled
    };
    poll_fn(poll).await
}

/// Gives each shard whose primary is not up any more to a node that is up and is not in sync, if one is its target.
pub fn promote_stale_copies(before: &ClusterMap, after: &mut ClusterMap) {
    let up: Vec<_> = after.members.keys().copied().filter(|&node| after.is_up(node)).collect();
    for (old, new) in before.shards.iter().zip(&mut after.shards).filter(|(old, _)| !up.contains(&old.primary)) {
        if let Some(&stale) = new.target.iter().find(|node| up.contains(node) && !old.is_held_by(**node)) {
            (new.primary, new.reign, new.epoch) = (stale, after.epoch, after.epoch);
            new.copies.clear();
        }
    }
}
