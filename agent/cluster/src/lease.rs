//! A node's side of its lease: the permission, renewed by the leader, without which it serves nothing.
//!
//! A lease runs from when it was asked for, so it ends here before the leader takes it to have ended, however slow
//! the answer was. It counts only once the node has applied the map that the leader had when it answered. Times are
//! readings of one clock that goes on while the machine sleeps.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use gridiron_shared::{Epoch, NodeId};
use serde::{Deserialize, Serialize};

use crate::limits::{DEAD_LINK, LEASE, SILENCE, SILENCE_AT_START};
use crate::warden::Succession;
use crate::{ClusterMap, Liveness};

/// Fewer than this are a pause or an election, for which a longer lease is no cure.
const SLOW_ANSWERS: u32 = 3;

/// Asks for a lease. It is also the node's heartbeat.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LeaseRequest {
    pub node: NodeId,
    /// None until this run's start is in the node's map.
    pub run: Option<Epoch>,
    pub asked: Duration,
    pub applied: Epoch,
    /// Whether earlier requests were answered. A node that can speak and not hear is as good as silent.
    pub is_answered: bool,
    pub has_stopped: bool,
    /// Whether several answers in a row have used up much of a short lease on the way.
    pub is_slow: bool,
    pub unreachable: BTreeSet<NodeId>,
}

/// Comes only from a leader that a quorum has confirmed since the request arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LeaseAnswer {
    pub leader: NodeId,
    /// The request's own `run` and `asked`.
    pub run: Option<Epoch>,
    pub asked: Duration,
    /// The epoch of the leader's map, or None if the lease is withheld.
    pub grant: Option<Epoch>,
    pub length: Duration,
}

/// One run of one node. Its driver sends a [`Holder::request`] to the leader every `RENEWAL_INTERVAL`, and keeps
/// trying to reach each node in [`Holder::doubted`].
#[derive(Clone, Debug)]
pub struct Holder {
    node: NodeId,
    run: Option<Epoch>,
    applied: Epoch,
    is_up: bool,
    has_stopped: bool,
    ends: Duration,
    /// Grants whose epoch has yet to be applied, with their ends.
    pending: VecDeque<(Epoch, Duration)>,
    /// Who last answered, and when.
    answered: Option<(NodeId, Duration)>,
    slow_answers_in_a_row: u32,
    /// The run of each other member.
    others: BTreeMap<NodeId, Epoch>,
    doubted_since: BTreeMap<NodeId, Duration>,
}

impl Holder {
    pub fn new(node: NodeId) -> Holder {
        Holder {
            node,
            run: None,
            applied: Epoch(0),
            is_up: false,
            has_stopped: false,
            ends: Duration::ZERO,
            pending: VecDeque::new(),
            answered: None,
            slow_answers_in_a_row: 0,
            others: BTreeMap::new(),
            doubted_since: BTreeMap::new(),
        }
    }

    /// Takes each map once the node can read it, with the epoch of this run if that has started.
    pub fn applied(&mut self, map: &ClusterMap, run: Option<Epoch>) {
        let member = map.members.get(&self.node).filter(|member| Some(member.started) == run);
        (self.run, self.applied) = (run, map.epoch);
        self.is_up = member.is_some_and(|member| member.is_up());
        self.has_stopped |= member.is_some_and(|member| member.liveness == Liveness::Stopping);
        if !self.is_up {
            self.ends = Duration::ZERO;
        }
        let others = map.members.iter().filter(|(node, _)| **node != self.node);
        let others: BTreeMap<_, _> = others.map(|(node, member)| (*node, member.started)).collect();
        self.doubted_since.retain(|node, _| others.get(node) == self.others.get(node));
        self.others = others;
        self.take_up_grants();
    }

    pub fn request(&self, now: Duration) -> LeaseRequest {
        LeaseRequest {
            node: self.node,
            run: self.run,
            asked: now,
            applied: self.applied,
            is_answered: self.was_answered_within(SILENCE / 4, now),
            has_stopped: self.has_stopped,
            is_slow: self.slow_answers_in_a_row >= SLOW_ANSWERS,
            unreachable: self.doubted_for(DEAD_LINK, now).collect(),
        }
    }

    /// Answers may come late, twice or out of order.
    pub fn answered(&mut self, answer: LeaseAnswer, now: Duration) {
        if answer.run.is_some() && answer.run != self.run {
            return;
        }
        self.answered = Some((answer.leader, now));
        let is_slow = now > answer.asked + LEASE / 2;
        self.slow_answers_in_a_row = if is_slow { self.slow_answers_in_a_row.saturating_add(1) } else { 0 };
        self.pending.retain(|(_, ends)| *ends > now);
        self.pending.extend(answer.grant.map(|epoch| (epoch, answer.asked + answer.length)));
        self.take_up_grants();
    }

    fn take_up_grants(&mut self) {
        self.pending.retain(|&(epoch, ends)| {
            if epoch <= self.applied && self.is_up {
                self.ends = self.ends.max(ends);
            }
            epoch > self.applied
        });
    }

    /// The node has its lease while the clock reads less than this.
    pub fn ends(&self) -> Duration {
        self.ends
    }

    pub fn has_lease(&self, now: Duration) -> bool {
        now < self.ends
    }

    pub fn was_answered_within(&self, time: Duration, now: Duration) -> bool {
        self.answered.is_some_and(|(_, at)| now < at + time)
    }

    /// What this node knows of the last leader, should it lead now.
    pub fn succession(&self, now: Duration) -> Succession {
        match self.answered.filter(|_| self.was_answered_within(SILENCE_AT_START, now)) {
            Some((leader, at)) => Succession::Follows { leader, silence: now.saturating_sub(at) },
            None => Succession::ColdStart,
        }
    }

    /// Notes that a call to `node` failed or is slow. The doubt stands until it is `reached`, starts again or leaves.
    pub fn doubt(&mut self, node: NodeId, now: Duration) {
        if self.others.contains_key(&node) {
            self.doubted_since.entry(node).or_insert(now);
        }
    }

    /// Notes that `node` has answered this one.
    pub fn reached(&mut self, node: NodeId) {
        self.doubted_since.remove(&node);
    }

    pub fn doubted(&self) -> impl Iterator<Item = NodeId> {
        self.doubted_since.keys().copied()
    }

    pub fn doubted_for(&self, time: Duration, now: Duration) -> impl Iterator<Item = NodeId> {
        self.doubted_since.iter().filter(move |(_, since)| now >= **since + time).map(|(node, _)| *node)
    }
}
