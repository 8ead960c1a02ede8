//! What the leader has seen of one member.

use std::collections::BTreeMap;
use std::time::Duration;

use gridiron_shared::{Epoch, NodeId};

use crate::lease::LeaseRequest;
use crate::limits::{LEASE, SILENCE, SILENCE_AT_START};
use crate::{ClusterMap, Event, EventKind, Liveness, Member};

/// Why a node is to be called down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Refused,
    /// For this long.
    Silent(Duration),
    /// It and this other node cannot talk.
    DeadLink(NodeId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Suspicion {
    pub node: NodeId,
    pub cause: Cause,
    /// When its lease began to be withheld.
    pub since: Duration,
}

impl Suspicion {
    pub fn event(&self, map: &ClusterMap) -> Event {
        let name = map.name_of(self.node);
        let detail = match self.cause {
            Cause::Refused => format!("{name} refuses connections"),
            Cause::Silent(time) => format!("{name} has been silent for {} ms", time.as_millis()),
            Cause::DeadLink(other) => format!("the link between {name} and {} is dead", map.name_of(other)),
        };
        Event { kind: EventKind::Suspected, node: Some(self.node), shard: None, detail }
    }
}

#[derive(Default)]
pub struct Watch {
    pub run: Epoch,
    pub lease_ends: Duration,
    pub heard_at: Duration,
    /// The time that has counted against it since then.
    pub silence: Duration,
    /// It may still be starting, so it is given longer, and a refused connection says nothing.
    pub is_awaited: bool,
    /// It is to be called down, for this cause, found at this time.
    pub verdict: Option<(Cause, Duration)>,
    /// For how long it has been down, if it is.
    pub down_for: Option<Duration>,
    /// Whether it has been heard since it learned that it is down, and means to go on.
    pub has_returned: bool,
    /// The nodes that it cannot reach, and for how long both it and they have been heard meanwhile.
    pub complaints: BTreeMap<NodeId, Duration>,
    /// The epoch that it must have applied to count as heard. One that falls behind for good can use no lease.
    must_apply: Epoch,
}

impl Watch {
    pub fn new(member: &Member, is_cold_start: bool) -> Watch {
        Watch { run: member.started, is_awaited: is_cold_start || member.started == Epoch(0), ..Watch::default() }
    }

    pub fn follow(&mut self, member: &Member, epoch: Epoch) {
        if member.started != self.run {
            *self = Watch { lease_ends: self.lease_ends, ..Watch::new(member, false) };
        }
        if member.liveness != Liveness::Down {
            (self.down_for, self.has_returned) = (None, false);
        } else if self.down_for.is_none() {
            (self.down_for, self.verdict, self.must_apply) = (Some(Duration::ZERO), None, epoch);
        }
    }

    pub fn hear(&mut self, request: &LeaseRequest, map: &ClusterMap, now: Duration) {
        if request.run != Some(self.run) || !request.is_answered || request.applied < self.must_apply {
            return;
        }
        (self.heard_at, self.silence, self.is_awaited, self.must_apply) = (now, Duration::ZERO, false, map.epoch);
        self.verdict.take_if(|(cause, _)| *cause == Cause::Refused);
        self.has_returned = self.down_for.is_some() && !request.has_stopped;
        let is_about_this_run = |node: &&_| map.members.get(node).is_some_and(|other| other.started <= request.applied);
        let with_age = |node: &NodeId| (*node, self.complaints.get(node).copied().unwrap_or_default());
        self.complaints = request.unreachable.iter().filter(is_about_this_run).map(with_age).collect();
    }

    pub fn condemn(&mut self, cause: Cause, now: Duration) {
        if self.down_for.is_none() {
            self.verdict.get_or_insert((cause, now));
        }
    }

    pub fn is_heard(&self) -> bool {
        self.silence < LEASE && !self.is_awaited
    }

    /// How much more silence it is allowed.
    pub fn patience_left(&self) -> Duration {
        (if self.is_awaited { SILENCE_AT_START } else { SILENCE }).saturating_sub(self.silence)
    }
}
