//! Going on after a loss beyond the guarantees, when the operator says so.

use std::sync::Arc;

use gridiron_cluster::MapChange;
use gridiron_shared::{Mark, NodeId, Result, ShardId, Timestamp};
use gridiron_store::{Image, moved};

use crate::messages::{Reply, Request, decode, encode, unexpected_reply};
use crate::node::Node;

/// A shard of which no in-sync copy is up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loss {
    pub shard: ShardId,
    /// The nodes that have all of it.
    pub holders: Vec<NodeId>,
    /// The latest copy on a node that is up, with its last entry. With none, the shard would start empty.
    pub stale_copy: Option<(NodeId, Mark)>,
}

impl Node {
    pub(crate) async fn copies(self: &Arc<Self>) -> Result<Vec<(ShardId, Option<Mark>)>> {
        self.blocking(|node| {
            Ok(node.store.shards_on_disk()?.into_iter().map(|shard| (shard, node.store.mark(shard))).collect())
        })
        .await
    }

    async fn copies_on(self: &Arc<Self>, node: NodeId) -> Result<Vec<(ShardId, Option<Mark>)>> {
        if node == self.id() {
            return self.copies().await;
        }
        // An ordinary call gives up without a lease, which is just when an operator needs this.
        let reply = self.host.call(node, encode(Timestamp::default(), &Request::Copies)).await?;
        match decode::<Result<Reply>>(&reply)?.1? {
            Reply::Copies(copies) => Ok(copies),
            _ => Err(unexpected_reply()),
        }
    }

    /// The shards that have any file on a node.
    pub async fn shards_on_disk(self: &Arc<Self>, node: NodeId) -> Result<Vec<ShardId>> {
        Ok(self.copies_on(node).await?.into_iter().map(|(shard, _)| shard).collect())
    }

    /// The shards that are unavailable, and the best that is left of each.
    pub async fn losses(self: &Arc<Self>) -> Result<Vec<Loss>> {
        let map = self.map();
        self.losses_among(&map.members.keys().copied().filter(|&node| map.is_up(node)).collect::<Vec<_>>()).await
    }

    /// As [`Node::losses`], if only these members were up.
    pub async fn losses_among(self: &Arc<Self>, up: &[NodeId]) -> Result<Vec<Loss>> {
        let map = self.map();
        let lost = map.placements().filter(|(_, placement)| !placement.holders().any(|node| up.contains(&node)));
        let mut losses: Vec<_> = lost
            .map(|(shard, placement)| Loss { shard, holders: placement.holders().collect(), stale_copy: None })
            .collect();
        for &node in if losses.is_empty() { &[] } else { up } {
            for (shard, mark) in self.copies_on(node).await? {
                let is_better = |loss: &&mut Loss| loss.shard == shard && mark > loss.stale_copy.map(|(_, best)| best);
                losses.iter_mut().filter(is_better).for_each(|loss| loss.stale_copy = mark.map(|mark| (node, mark)));
            }
        }
        Ok(losses)
    }

    /// Makes the latest stale copy of each unavailable shard its primary, or else an empty one. Gives those shards.
    pub async fn accept_losses(self: &Arc<Self>) -> Result<Vec<Loss>> {
        self.patiently(|state| state.has_lease.then_some(Ok(()))).await?;
        let (losses, map, mut primaries) = (self.losses().await?, self.map(), Vec::new());
        for &Loss { shard, stale_copy, .. } in &losses {
            let mut targets = map.placement(shard).into_iter().flat_map(|placement| placement.target.iter().copied());
            let node = stale_copy.map(|(node, _)| node).or(targets.find(|&node| map.is_up(node))).unwrap_or(self.id());
            if stale_copy.is_none() {
                self.call(node, Request::BeginEmpty(shard)).await?;
            }
            primaries.push((shard, node));
        }
        if !primaries.is_empty() {
            self.host.propose(MapChange::AcceptLoss { primaries }).await?;
        }
        Ok(losses)
    }

    pub(crate) async fn begin_empty(self: &Arc<Self>, shard: ShardId) -> Result<()> {
        let (_turning, map) = (self.turning.lock().await, self.map());
        let placement = map.placement(shard).filter(|placement| !placement.holders().any(|node| map.is_up(node)));
        let reign = placement.ok_or_else(|| moved(shard))?.reign;
        self.blocking(move |node| match node.store.mark(shard) {
            Some(_) => Ok(()),
            None => node.store.install(shard, reign, Image::default()),
        })
        .await
    }
}
