//! Gives shards to nodes that join: a copy of the replicated shard, and their share of the primaries.
//!
//! The primary sends the shard's files while it goes on serving. Then it closes the shard to new writers, lets the
//! present ones end, sends what has changed, and proposes the new placement. Every step names the shard's epoch, so
//! raising that epoch voids whatever is left of a failed attempt.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use gridiron_cluster::ledger::Handover;
use gridiron_cluster::{ClusterMap, MapChange};
use gridiron_membership::PeerState;
use gridiron_shared::{Epoch, NodeId, Result, ShardId, bail};
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};

use crate::messages::Request;
use crate::node::Node;

/// How long new writers are kept out while waiting for the present ones, and how long they then have their way.
const DRAIN: Duration = Duration::from_millis(500);
const RETRY: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
pub enum Parcel {
    Begin,
    Arena { number: u64, bytes: Bytes },
    Manifest(Bytes),
}

#[derive(Clone, Copy)]
struct Attempt {
    shard: ShardId,
    epoch: Epoch,
    to: NodeId,
}

/// Keeps a shard closed to new writers.
struct Closed<'a>(&'a Node);

impl Drop for Closed<'_> {
    fn drop(&mut self) {
        self.0.ledger().handover = None;
        self.0.ledger_changed.notify_waiters();
    }
}

impl Node {
    /// Makes the handovers that are this node's to make, to nodes that are up.
    pub(crate) async fn hand_over_due(self: &Arc<Self>) -> Result<()> {
        let mut busy = BTreeSet::new();
        while let Some(attempt) = self.due(&self.map()).into_iter().find(|attempt| !busy.contains(&attempt.shard)) {
            match self.hand_over(attempt).await {
                Ok(true) => {
                    tracing::info!(shard = %attempt.shard, to = self.map().name_of(attempt.to), "handed over a shard")
                }
                Ok(false) => {
                    busy.insert(attempt.shard);
                    sleep(RETRY).await;
                }
                Err(error) => {
                    self.fence(attempt).await;
                    sleep(RETRY).await;
                    return Err(error);
                }
            }
        }
        Ok(())
    }

    fn due(&self, map: &ClusterMap) -> Vec<Attempt> {
        // Joins read replicated tables wherever the primaries are, so a node gets those first.
        let lacks = |node: NodeId| map.replicated.holders().all(|holder| holder != node);
        let lacking = map.members.keys().filter(|&&node| lacks(node));
        let moves = map.shard_ids().zip(&map.shards).map(|(shard, placement)| (shard, placement.target[0]));
        let moves = moves.filter(|&(_, to)| to != self.id() && !lacks(to));
        let mine = lacking.map(|&node| (ShardId::REPLICATED, node)).chain(moves).filter_map(|(shard, to)| {
            let placement = map.placement(shard).filter(|placement| placement.primary == self.id())?;
            Some(Attempt { shard, epoch: placement.epoch, to })
        });
        let is_up =
            |node| self.membership.peers().iter().any(|peer| peer.id == Some(node) && peer.state == PeerState::Up);
        mine.filter(|attempt| is_up(attempt.to)).collect()
    }

    /// Says whether it was done. It is not while a long transaction is writing to the shard.
    async fn hand_over(self: &Arc<Self>, attempt: Attempt) -> Result<bool> {
        let Attempt { shard, epoch, to } = attempt;
        if self.drain(shard).await.is_none() {
            return Ok(false);
        }
        self.send(attempt, Parcel::Begin).await?;
        let mut sent = BTreeSet::new();
        self.send_arenas(attempt, &mut sent).await?;
        let Some(_closed) = self.drain(shard).await else { return Ok(false) };
        let manifest = self.send_arenas(attempt, &mut sent).await?;
        self.send(attempt, Parcel::Manifest(manifest)).await?;
        self.ledger().handover = Some((shard, Handover::Proposed));
        let change = match shard {
            ShardId::REPLICATED => MapChange::AddCopy { shard, epoch, node: to },
            _ => MapChange::MovePrimary { shard, epoch, node: to },
        };
        let proposed = self.membership.propose(change).await;
        // The shard stays closed until the proposal has applied or never can.
        self.fence(attempt).await;
        proposed.map(|_| true)
    }

    async fn drain(&self, shard: ShardId) -> Option<Closed<'_>> {
        self.ledger().handover = Some((shard, Handover::Closed));
        let closed = Closed(self);
        timeout(DRAIN, self.until(|ledger| ledger.is_drained(shard).then_some(()))).await.ok().map(|()| closed)
    }

    /// Returns once the shard's epoch is past the attempt's.
    async fn fence(&self, Attempt { shard, epoch, .. }: Attempt) {
        while self.map().placement(shard).is_some_and(|placement| placement.epoch == epoch) {
            if self.membership.propose(MapChange::Fence { shard, epoch }).await.is_err() {
                sleep(DRAIN).await;
            }
        }
    }

    async fn send(self: &Arc<Self>, Attempt { shard, epoch, to }: Attempt, parcel: Parcel) -> Result<()> {
        self.call(to, Request::Receive { shard, epoch, parcel }).await.map(drop)
    }

    /// Checkpoints the shard, sends the arenas not yet `sent`, and gives the manifest.
    async fn send_arenas(self: &Arc<Self>, attempt: Attempt, sent: &mut BTreeSet<u64>) -> Result<Bytes> {
        let export = self.blocking(move |node| node.store.export(attempt.shard, attempt.epoch)).await?;
        for (number, bytes) in export.arenas {
            if sent.insert(number) {
                self.send(attempt, Parcel::Arena { number, bytes }).await?;
            }
        }
        Ok(export.manifest)
    }

    pub(crate) async fn receive(self: &Arc<Self>, shard: ShardId, epoch: Epoch, parcel: Parcel) -> Result<()> {
        let _receiving = self.receiving.lock().await;
        let map = self.map();
        if self.holds(&map, shard) || map.placement(shard).is_none_or(|placement| placement.epoch != epoch) {
            bail!(SERIALIZATION_FAILURE, "shard {shard} has changed since epoch {epoch}");
        }
        self.blocking(move |node| match parcel {
            Parcel::Begin => node.store.remove(shard),
            Parcel::Arena { number, bytes } => node.store.receive_arena(shard, number, &bytes),
            Parcel::Manifest(bytes) => node.store.install(shard, &bytes),
        })
        .await
    }

    /// Removes the shards that have been placed elsewhere since their last entry, once no snapshot is from before that.
    pub(crate) async fn remove_moved_shards(self: &Arc<Self>) -> Result<()> {
        let _receiving = self.receiving.lock().await;
        let (map, horizon) = (self.map(), self.ledger().horizon());
        for (shard, last) in self.store.shards() {
            let placed = map.placement(shard).map(|placement| placement.epoch).unwrap_or_default();
            if !self.holds(&map, shard) && last < placed && placed <= horizon.epoch {
                self.blocking(move |node| node.store.remove(shard)).await?;
            }
        }
        Ok(())
    }
}
