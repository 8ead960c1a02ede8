//! Takes each shard that is led here towards where the map wants it: makes new copies, hands the primary over, and
//! drops the copies that are no longer needed.
//!
//! Every proposal names the placement's epoch, so raising that epoch voids whatever is left of a failed attempt.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use gridiron_cluster::events::EventKind;
use gridiron_cluster::map::name_shards;
use gridiron_cluster::replication::Door;
use gridiron_cluster::{MapChange, Step};
use gridiron_shared::{Epoch, Error, Result, ShardId, SqlState};
use gridiron_store::moved;

use super::duties::Follower;
use crate::limits::{DRAIN, PATIENCE, REST_FOR_CLIENTS, RETRY, UPKEEP_TICK};
use crate::messages::Parcel;
use crate::node::Node;

/// How long a shard is left alone after a step has failed, or a long transaction has kept it from being handed over.
const SETBACK: Duration = Duration::from_secs(1);

/// The rounds of sending arenas that were written during the round before, after which the image brings the rest.
const ARENA_ROUNDS: usize = 3;

fn too_slow(what: &str) -> Error {
    Error::new(SqlState::SERIALIZATION_FAILURE, format!("{what} took too long"))
}

impl Node {
    /// Takes one step at a time for the shards that are `mine`: all copies before any handover, since copies are what
    /// keeps data safe.
    pub(crate) async fn move_shards(self: &Arc<Self>, mine: fn(ShardId) -> bool) {
        let (mut resting, mut last_failure) = (BTreeMap::<ShardId, Duration>::new(), None);
        loop {
            let changed = self.cluster_changed.notified();
            resting.retain(|_, until| self.host.now() < *until);
            let Some((follower, step)) = self.next_step(|shard| mine(shard) && !resting.contains_key(&shard)) else {
                self.within(if resting.is_empty() { PATIENCE } else { UPKEEP_TICK }, changed).await;
                continue;
            };
            let (Follower { shard, node, .. }, before) = (follower, self.map());
            let Some(epoch) = before.placement(shard).map(|placement| placement.epoch) else { continue };
            let result = match step {
                _ if before.next_step(shard) != Some(step) => continue,
                Step::Copy(_) => self.add_copy(follower).await,
                Step::HandOver(_) => self.hand_over(follower, epoch).await,
                Step::Drop(_) => self.host.propose(MapChange::DropCopy { shard, epoch, node }).await,
            };
            if let Err(error) = result {
                let is_routine = [SqlState::SERIALIZATION_FAILURE, SqlState::CONNECTION_FAILURE].contains(&error.state);
                if !is_routine && last_failure.replace(error.state) != Some(error.state) {
                    tracing::warn!(%error, "could not move shard {shard} to node {}; trying again", before.name_of(node));
                }
                let has_changed = self.map().placement(shard).is_some_and(|placement| placement.epoch != epoch);
                resting.insert(shard, self.host.now() + if has_changed && is_routine { RETRY } else { SETBACK });
            }
        }
    }

    fn next_step(&self, is_wanted: impl Fn(ShardId) -> bool) -> Option<(Follower, Step)> {
        let state = self.state();
        let map = state.roles.map();
        let led = state.roles.reigns().filter(|(shard, reign)| reign.is_established() && is_wanted(*shard));
        let steps = led.filter(|_| !state.is_leaving && map.is_up(self.id())).filter_map(|(shard, reign)| {
            let step = map.next_step(shard)?;
            let (Step::Copy(node) | Step::HandOver(node) | Step::Drop(node)) = step;
            Some((Follower { shard, reign: reign.epoch, node }, step))
        });
        steps.min_by_key(|(_, step)| !matches!(step, Step::Copy(_)))
    }

    /// Brings a new or stale copy into the in-sync set, while the shard goes on serving.
    async fn add_copy(self: &Arc<Self>, follower: Follower) -> Result<()> {
        let Follower { shard, reign, node } = follower;
        let what = format!("is copying {} to {}", name_shards(&[shard]), self.map().name_of(node));
        // Asked first, so that a node which cannot take the copy does not fill the events with attempts.
        self.send(follower, Parcel::Arenas(BTreeSet::new())).await?;
        self.report(EventKind::Copying, Some(shard), what);
        self.send_arenas(follower).await?;
        // Read before the image is sent: if the node restarts, or leaves the plan, it may lose what it has been sent.
        let epoch = self.map().placement(shard).ok_or_else(|| moved(shard))?.epoch;
        self.with_reign(shard, reign, |reign| reign.admit(node))?;
        let added = self.bring_in(follower, epoch).await;
        self.with_reign(shard, reign, |reign| reign.dismiss(node))?;
        added
    }

    /// Sends the arenas one by one. The copy fetches only those that it lacks.
    async fn send_arenas(self: &Arc<Self>, follower: Follower) -> Result<()> {
        let (Follower { shard, reign, .. }, mut sent) = (follower, BTreeSet::new());
        for _ in 0..ARENA_ROUNDS {
            let unsent = &self.blocking(move |node| node.store.arenas(shard, reign)).await? - &sent;
            for &arena in &unsent {
                let (began, activity) = (self.host.now(), self.activity.load(Ordering::Relaxed));
                match self.send(follower, Parcel::Arenas([arena].into())).await {
                    // A checkpoint has merged it into another.
                    Err(error) if error.state == SqlState::UNDEFINED_OBJECT => {}
                    sent => sent?,
                }
                if self.activity.load(Ordering::Relaxed) != activity || self.state().ledger.is_in_use() {
                    self.host.sleep(PATIENCE.min((self.host.now() - began) * REST_FOR_CLIENTS)).await;
                }
            }
            sent.extend(unsent);
        }
        Ok(())
    }

    async fn bring_in(self: &Arc<Self>, follower: Follower, epoch: Epoch) -> Result<()> {
        let Follower { shard, reign, node } = follower;
        self.send_image(follower).await?;
        self.within(PATIENCE, self.catch_up(follower)).await.ok_or_else(|| too_slow("catching up"))??;
        {
            let mut state = self.state();
            let is_current = state.roles.map().placement(shard).is_some_and(|placement| placement.epoch == epoch);
            state.roles.reign_mut(shard, reign).filter(|_| is_current).ok_or_else(|| moved(shard))?.count(node, epoch);
        }
        let proposed = async {
            self.within(DRAIN, self.catch_up(follower)).await.ok_or_else(|| too_slow("catching up"))??;
            self.host.propose(MapChange::AddCopy { shard, epoch, node }).await
        };
        let added = proposed.await;
        self.fence(shard, epoch).await;
        added
    }

    /// Waits until the copy has all that has been logged so far.
    async fn catch_up(self: &Arc<Self>, Follower { shard, reign, node }: Follower) -> Result<()> {
        let last = self.blocking(move |node| Ok(node.store.mark(shard))).await?.unwrap_or_default().index;
        self.until(|state| match state.roles.reign_mut(shard, reign).and_then(|reign| reign.acknowledged(node)) {
            Some(acknowledged) => (acknowledged >= last).then_some(Ok(())),
            None => Some(Err(moved(shard))),
        })
        .await
    }

    /// Closes the shard to new writers, lets the present ones end, and makes an in-sync copy the primary.
    async fn hand_over(self: &Arc<Self>, follower: Follower, epoch: Epoch) -> Result<()> {
        let Follower { shard, reign, node } = follower;
        let set_door = |door| self.with_reign(shard, reign, |reign| reign.door = door);
        set_door(Door::Closed)?;
        let drained = self.until(|state| {
            let is_drained = state.ledger.parts(shard).next().is_none() && self.is_delivered(state, shard);
            let Some(reign) = state.roles.reign_mut(shard, reign) else { return Some(Err(moved(shard))) };
            is_drained.then(|| reign.door = Door::Yielded).map(Ok)
        });
        let handed_over = async {
            self.within(DRAIN, drained).await.ok_or_else(|| too_slow("a transaction"))??;
            let proposed = self.host.propose(MapChange::MovePrimary { shard, epoch, node }).await;
            self.fence(shard, epoch).await;
            proposed
        };
        let handed_over = handed_over.await;
        let _ = set_door(Door::Open);
        self.announce();
        handed_over
    }

    /// Returns once the placement is past `epoch`, so that a proposal made under that has applied or never can.
    async fn fence(&self, shard: ShardId, epoch: Epoch) {
        while self.map().placement(shard).is_some_and(|placement| placement.epoch == epoch) {
            if self.host.propose(MapChange::Fence { shard, epoch }).await.is_err() {
                self.host.sleep(UPKEEP_TICK).await;
            }
        }
    }
}
