//! Takes each shard that is led here towards where the map wants it: makes new copies, hands the primary over, and
//! drops the copies that are no longer needed.
//!
//! Every proposal names the placement's epoch, so raising that epoch voids whatever is left of a failed attempt.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::stream::{FuturesUnordered, StreamExt};
use gridiron_cluster::events::EventKind;
use gridiron_cluster::map::name_shards;
use gridiron_cluster::replication::Door;
use gridiron_cluster::{MapChange, Step};
use gridiron_shared::{Epoch, Error, Result, ShardId, SqlState, TransactionId};
use gridiron_store::moved;

use super::duties::Follower;
use super::pace::Pace;
use crate::limits::{DRAIN, PATIENCE, RETRY, UPKEEP_TICK};
use crate::messages::Parcel;
use crate::node::Node;

/// How long a shard is left alone after a step has failed, or a long transaction has kept it from being handed over.
const SETBACK: Duration = Duration::from_secs(1);

/// The rounds of sending arenas that were written during the round before, after which the image brings the rest.
const ARENA_ROUNDS: usize = 3;

fn too_slow(what: &str) -> Error {
    Error::new(SqlState::SERIALIZATION_FAILURE, format!("{what} took too long"))
}

/// A shard's next step, and the epoch of the placement that calls for it.
#[derive(Clone, Copy)]
struct Due {
    follower: Follower,
    step: Step,
    epoch: Epoch,
}

/// Which of the `due` steps to begin. Copies come before any handover, since they are what keeps data safe. Handovers
/// go one at a time, since two transactions could each hold up one closed shard while waiting for the other.
fn choose(due: &[Due], under_way: &BTreeMap<ShardId, Step>, most_copies: usize) -> Option<Due> {
    let is_copy = |step: &Step| matches!(step, Step::Copy(_));
    let copies = under_way.values().filter(|step| is_copy(step)).count();
    let may_hand_over =
        !due.iter().any(|due| is_copy(&due.step)) && under_way.values().all(|step| matches!(step, Step::Drop(_)));
    due.iter().copied().find(|due| match due.step {
        Step::Copy(_) => copies < most_copies,
        Step::HandOver(_) => may_hand_over,
        Step::Drop(_) => true,
    })
}

impl Node {
    /// Takes the steps of the shards that are `mine`, one at a time for each shard.
    pub(crate) async fn move_shards(self: &Arc<Self>, mine: fn(ShardId) -> bool) {
        let (mut resting, mut last_failure) = (BTreeMap::<ShardId, Duration>::new(), None);
        let (pace, mut announced, mut hold_ups) = (&Pace::default(), BTreeMap::new(), BTreeSet::new());
        let (mut running, mut under_way) = (FuturesUnordered::new(), BTreeMap::new());
        loop {
            let changed = self.cluster_changed.notified();
            resting.retain(|_, until| self.host.now() < *until);
            let due =
                self.due_steps(|shard| mine(shard) && !resting.contains_key(&shard) && !under_way.contains_key(&shard));
            if let Some(due) = choose(&due, &under_way, pace.most_copies()) {
                let Follower { shard, node, .. } = due.follower;
                // Once for all its attempts, or a node with no room would fill the events.
                if matches!(due.step, Step::Copy(_)) && announced.insert(shard, due.follower) != Some(due.follower) {
                    let what = format_args!("is copying {} to {}", name_shards(&[shard]), self.map().name_of(node));
                    self.report(EventKind::Copying, Some(shard), what);
                }
                under_way.insert(shard, due.step);
                running.push(async move { (due, self.take_step(due, pace).await) });
                continue;
            }
            let (Due { follower: Follower { shard, node, .. }, epoch, step }, result) = tokio::select! {
                biased;
                Some(ended) = running.next() => ended,
                _ = self.within(if resting.is_empty() { PATIENCE } else { UPKEEP_TICK }, changed) => {
                    if running.is_empty() {
                        pace.begin_afresh(self);
                    }
                    continue;
                }
            };
            under_way.remove(&shard);
            if let Err(error) = result {
                if matches!(step, Step::HandOver(_)) {
                    self.report_hold_up(shard, &mut hold_ups);
                }
                let map = self.map();
                let is_routine = [SqlState::SERIALIZATION_FAILURE, SqlState::CONNECTION_FAILURE].contains(&error.state);
                if !is_routine && last_failure.replace(error.state) != Some(error.state) {
                    tracing::warn!(%error, "could not move shard {shard} to node {}; trying again", map.name_of(node));
                }
                let has_changed = map.placement(shard).is_some_and(|placement| placement.epoch != epoch);
                resting.insert(shard, self.host.now() + if has_changed && is_routine { RETRY } else { SETBACK });
            } else {
                announced.remove(&shard);
            }
        }
    }

    fn due_steps(&self, is_wanted: impl Fn(ShardId) -> bool) -> Vec<Due> {
        let state = self.state();
        let map = state.roles.map();
        let led = state.roles.reigns().filter(|(shard, reign)| reign.is_established() && is_wanted(*shard));
        let steps = led.filter(|_| !state.is_leaving && map.is_up(self.id())).filter_map(|(shard, reign)| {
            let (step, epoch) = (map.next_step(shard)?, map.placement(shard)?.epoch);
            let (Step::Copy(node) | Step::HandOver(node) | Step::Drop(node)) = step;
            Some(Due { follower: Follower { shard, reign: reign.epoch, node }, step, epoch })
        });
        let mut steps: Vec<_> = steps.collect();
        steps.sort_by_cached_key(|due| state.ledger.long_writer(due.follower.shard).is_some());
        steps
    }

    async fn take_step(self: &Arc<Self>, Due { follower, step, epoch }: Due, pace: &Pace) -> Result<()> {
        match step {
            Step::Copy(_) => self.add_copy(follower, pace).await,
            Step::HandOver(_) => self.hand_over_when_quiet(follower, epoch, pace).await,
            Step::Drop(node) => self.host.propose(MapChange::DropCopy { shard: follower.shard, epoch, node }).await,
        }
    }

    /// Brings a new or stale copy into the in-sync set, while the shard goes on serving.
    async fn add_copy(self: &Arc<Self>, follower: Follower, pace: &Pace) -> Result<()> {
        let Follower { shard, reign, node } = follower;
        self.send_arenas(follower, pace).await?;
        let join = async {
            // Read before the image is sent: if the node restarts, or leaves the plan, it may lose what it is sent.
            let epoch = self.map().placement(shard).ok_or_else(|| moved(shard))?.epoch;
            self.with_reign(shard, reign, |reign| reign.admit(node))?;
            let added = self.bring_in(follower, epoch).await;
            self.with_reign(shard, reign, |reign| reign.dismiss(node))?;
            added
        };
        pace.keep(self, join).await
    }

    /// Sends the arenas one by one. The copy fetches only those that it lacks.
    async fn send_arenas(self: &Arc<Self>, follower: Follower, pace: &Pace) -> Result<()> {
        let (Follower { shard, reign, .. }, mut sent) = (follower, BTreeSet::new());
        for _ in 0..ARENA_ROUNDS {
            let unsent = &self.blocking(move |node| node.store.arenas(shard, reign)).await? - &sent;
            for &arena in &unsent {
                match pace.keep(self, self.send(follower, Parcel::Arenas([arena].into()))).await {
                    // A checkpoint has merged it into another.
                    Err(error) if error.state == SqlState::UNDEFINED_OBJECT => {}
                    sent => sent?,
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

    /// Waits for a moment at which no long transaction is writing to the shard, since closing it would then only hold
    /// other writers up. After the attempt, they get their turn before the next shard is closed.
    async fn hand_over_when_quiet(self: &Arc<Self>, follower: Follower, epoch: Epoch, pace: &Pace) -> Result<()> {
        let is_quiet = self.until(|state| state.ledger.long_writer(follower.shard).is_none().then_some(()));
        self.within(SETBACK, is_quiet).await.ok_or_else(|| too_slow("a transaction"))?;
        pace.keep(self, self.hand_over(follower, epoch)).await
    }

    /// Tells `gridiron.events`, once for each, of the transactions that handovers wait for.
    fn report_hold_up(&self, shard: ShardId, reported: &mut BTreeSet<TransactionId>) {
        let state = self.state();
        reported.retain(|&transaction| state.ledger.writer(transaction).is_some());
        let Some(transaction) = state.ledger.long_writer(shard).filter(|&found| reported.insert(found)) else { return };
        let coordinator = state.roles.map().name_of(transaction.coordinator);
        drop(state);
        let what =
            format_args!("cannot hand over shard {shard} until a transaction of a client of {coordinator} has ended");
        self.report(EventKind::HeldUp, Some(shard), what);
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

#[cfg(test)]
mod tests {
    use gridiron_shared::NodeId;

    use super::*;

    #[test]
    fn copies_overlap_up_to_a_limit_and_a_handover_waits_for_them_and_for_other_handovers() {
        let node = NodeId::default();
        let (copy, hand_over, drop) = (Step::Copy(node), Step::HandOver(node), Step::Drop(node));
        let chosen = |due: &[Step], under_way: &[Step]| {
            let follower = Follower { shard: ShardId(9), reign: Epoch(1), node };
            let due: Vec<_> = due.iter().map(|&step| Due { follower, step, epoch: Epoch(1) }).collect();
            choose(&due, &(0..).map(ShardId).zip(under_way.iter().copied()).collect(), 2).map(|due| due.step)
        };
        assert_eq!(chosen(&[hand_over, copy], &[]), Some(copy));
        assert_eq!(chosen(&[copy], &[copy, drop]), Some(copy));
        assert_eq!(chosen(&[copy, hand_over], &[copy, copy]), None);
        assert_eq!(chosen(&[hand_over], &[copy]), None);
        assert_eq!(chosen(&[hand_over], &[hand_over]), None);
        assert_eq!(chosen(&[hand_over], &[drop]), Some(hand_over));
        assert_eq!(chosen(&[drop], &[copy, copy, hand_over]), Some(drop));
    }
}
