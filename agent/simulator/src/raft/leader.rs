//! What the leader does: it drives the real warden, and commits through rounds with the voters.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::channel::oneshot;
use gridiron_cluster::warden::{Action, Clearance, TICK, Term, Ticket, Warden};
use gridiron_cluster::{ClusterMap, placement};
use gridiron_node::Host;

use super::{Command, Entry, Outcome};
use crate::agent::Agent;
use crate::scenario::milliseconds;

/// How long a round waits for voters that do not answer.
const ROUND_TIMEOUT: Duration = milliseconds(100);

/// How often the leader tries its members' ports, and reviews the voters.
const TICKS_BETWEEN_PROBES: u64 = 3;
const TICKS_BETWEEN_REVIEWS: u64 = 20;

pub struct Office {
    warden: Warden,
    proposers: BTreeMap<Ticket, oneshot::Sender<Outcome>>,
}

impl Office {
    pub(super) fn term(&self) -> Term {
        self.warden.term()
    }
}

impl Agent {
    pub(super) fn take_office(&self, term: Term) {
        let (now, replace_after) = (self.now(), self.world.scenario.replace_after);
        let succession = self.standing.lock().holder.succession(now);
        let warden = Warden::new(term, succession, replace_after, &self.map(), now);
        *self.office.lock() = Some(Office { warden, proposers: BTreeMap::new() });
        self.spawn_own(self.shared().lead(term));
    }

    pub fn step_down(&self) {
        self.office.lock().take();
    }

    /// Has another voter elected at once, if this agent leads.
    pub fn abdicate(&self) {
        let mut others = self.agents_in_touch();
        others.retain(|other| other.id != self.id && self.world.raft.lock().voters.contains(&other.id));
        if let Some(successor) = self.world.dice().pick(others).filter(|_| self.term_of_office().is_some()) {
            successor.campaign(true);
        }
    }

    pub fn term_of_office(&self) -> Option<Term> {
        self.office.lock().as_ref().map(Office::term)
    }

    async fn lead(self: Arc<Self>, term: Term) {
        for tick in (0..).take_while(|_| self.term_of_office() == Some(term)) {
            if tick % TICKS_BETWEEN_REVIEWS == 0 {
                self.review_voters(term);
            }
            let map = self.map();
            let probed = map.members.iter().filter(|(_, member)| tick % TICKS_BETWEEN_PROBES == 0 && member.is_up());
            let refusing: Vec<_> = probed.filter(|(node, _)| self.is_refused_by(**node)).collect();
            self.attend(|warden, _, now| {
                refusing.into_iter().for_each(|(node, member)| warden.refused(*node, member.started, now));
            });
            self.sleep(TICK).await;
        }
    }

    /// A change of voters needs a majority of the old and of the new.
    fn review_voters(&self, term: Term) {
        let in_touch: BTreeSet<_> = self.agents_in_touch().iter().map(|agent| agent.id).collect();
        let mut raft = self.world.raft.lock();
        let voters = placement::voters(&raft.latest(), &raft.voters, &in_touch);
        let is_agreed = raft.is_majority(&in_touch) && 2 * voters.intersection(&in_touch).count() > voters.len();
        if raft.term == term.number && is_agreed && voters != raft.voters {
            tracing::info!("the voters are {voters:?}");
            raft.voters = voters;
        }
        let has_lost_vote = raft.term == term.number && !raft.voters.contains(&self.id);
        drop(raft);
        if has_lost_vote {
            self.abdicate();
            self.step_down();
        }
    }

    /// Tells the warden something, if this agent leads, and does what it then asks.
    pub(super) fn attend(&self, tell: impl FnOnce(&mut Warden, &ClusterMap, Duration)) {
        let (map, now) = (self.map(), self.now());
        let polled = self.office.lock().as_mut().map(|Office { warden, .. }| {
            tell(warden, &map, now);
            (warden.term(), warden.poll(&map, now))
        });
        let Some((term, actions)) = polled else { return };
        for action in actions {
            match action {
                Action::Confirm => self.spawn_own(self.shared().confirm(term)),
                Action::Answer(node, answer) => {
                    self.send(node, move |asker| asker.change_lease(|holder, now| holder.answered(answer, now)));
                }
                Action::Commit { ticket, change, clearance, suspicions } => {
                    suspicions.iter().for_each(|suspicion| self.report(suspicion.event(&map)));
                    let outcome = self.shared().append(term, Command::Change(change), Some(clearance));
                    self.spawn_own(self.shared().conclude(term, ticket, outcome));
                }
                Action::Abdicate => self.abdicate(),
            }
        }
    }

    async fn confirm(self: Arc<Self>, term: Term) {
        let is_confirmed = self.round(term).await;
        let voters = self.world.raft.lock().voters.clone();
        self.attend(|warden, map, now| match is_confirmed {
            _ if warden.term() != term => {}
            true => warden.confirmed(map, &voters, now),
            false => warden.unconfirmed(),
        });
    }

    async fn conclude(self: Arc<Self>, term: Term, ticket: Ticket, outcome: impl Future<Output = Option<Outcome>>) {
        let outcome = outcome.await;
        if self.term_of_office() == Some(term) {
            let proposer = self.office.lock().as_mut().and_then(|office| office.proposers.remove(&ticket));
            proposer.zip(outcome).into_iter().for_each(|(proposer, outcome)| _ = proposer.send(outcome));
            self.attend(|warden, _, _| warden.finish(ticket));
        }
    }

    /// Commits a command if this agent leads. None says nothing of whether it will be committed.
    pub(super) async fn judge(self: Arc<Self>, command: Command) -> Option<Outcome> {
        let term = self.term_of_office()?;
        let Command::Change(change) = command else { return self.append(term, command, None).await };
        let (proposer, outcome) = oneshot::channel();
        let map = self.map();
        if let Some(Office { warden, proposers }) = &mut *self.office.lock() {
            proposers.insert(warden.propose(change, &map), proposer);
        }
        self.attend(|_, _, _| {});
        outcome.await.ok()
    }

    async fn append(self: Arc<Self>, term: Term, command: Command, clearance: Option<Clearance>) -> Option<Outcome> {
        let (world, (sender, outcome)) = (&self.world, oneshot::channel());
        let sync_time = world.delay(world.scenario.disk_time);
        {
            let raft = &mut *world.raft.lock();
            let entry = Entry { command, clearance, term, durable_at: world.now() + sync_time, outcome: sender };
            raft.uncommitted.extend((raft.term == term.number).then_some(entry));
        }
        world.sleep(sync_time).await;
        self.round(term).await;
        let outcome = outcome.await.ok().filter(|_| self.term_of_office() == Some(term))?;
        self.apply(outcome.0);
        Some(outcome)
    }

    /// Goes to the voters and back. If a majority follows this leader, it has then applied all that is committed.
    async fn round(&self, term: Term) -> bool {
        let world = &self.world;
        world.sleep(world.latency()).await;
        let in_touch = self.agents_in_touch();
        let terms = in_touch.iter().filter_map(|agent| agent.standing.lock().follower.term);
        if let Some(later) = terms.filter(|known| known.number > term.number).max_by_key(|known| known.number) {
            self.learn_of(later);
        }
        let answered = in_touch.iter().map(|agent| agent.id).collect();
        let has_quorum = {
            let raft = world.raft.lock();
            raft.term == term.number && raft.is_majority(&answered)
        };
        if !has_quorum || self.term_of_office() != Some(term) {
            world.sleep(ROUND_TIMEOUT).await;
            return false;
        }
        world.commit_entries(term);
        let committed = world.map().epoch;
        in_touch.iter().for_each(|agent| agent.hear_leader(term, committed));
        world.sleep(world.latency()).await;
        if self.applied() < committed {
            self.apply(committed);
        }
        true
    }
}
