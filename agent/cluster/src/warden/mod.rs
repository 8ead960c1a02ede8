//! The leader's side of leases: it grants them, notices who has failed, and waits them out before anyone is deposed.
//!
//! A [`Warden`] lives for one term. Its driver passes on what happens, calls [`Warden::poll`] after that and every
//! [`TICK`], and carries out the [`Action`]s. Each map that it is given is the latest that the leader has applied.
//!
//! No node serves what it has lost, because of four rules. A lease is granted only after a quorum has confirmed the
//! leader, later than the request came. A change that deposes a node is cleared only when that node's lease, from
//! this leader or an earlier one, has run out. The node is granted no other until the change has been applied. And a
//! [`Clearance`] counts only in a log entry of its own term.

mod length;
mod links;
mod rulings;
#[cfg(test)]
mod tests;
mod watch;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use gridiron_shared::{Epoch, NodeId};
use length::Length;
use serde::{Deserialize, Serialize};
use watch::Watch;
pub use watch::{Cause, Suspicion};

use crate::lease::{LeaseAnswer, LeaseRequest};
use crate::limits::{RENEWAL_INTERVAL, SILENCE, with_drift};
use crate::{ClusterMap, MapChange};

/// How often to poll. A request waits this long for the other nodes', so that one confirmation serves them all.
pub const TICK: Duration = Duration::from_millis(15);

/// Time counts against a node only from one confirmation to the next, and only this much of it. So a leader that was
/// paused, or had no quorum, does not take that for the silence of the others.
const LONGEST_STEP: Duration = Duration::from_millis(100);

/// However long the last leader has been silent, it gets this long to find its successor.
const PREDECESSOR_GRACE: Duration = Duration::from_millis(300);

/// One leader's time in office.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Term {
    pub number: u64,
    pub leader: NodeId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Succession {
    /// The cluster has had no leader lately, so its members may still be starting.
    ColdStart,
    /// The new leader was last answered by `leader`, this long ago.
    Follows { leader: NodeId, silence: Duration },
}

/// Names one change, from when leases are withheld for it until it is finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(u64);

/// The leader's word that these nodes have no lease. It goes into the log with the change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Clearance {
    term: Term,
    nodes: BTreeSet<NodeId>,
}

impl Clearance {
    /// Whether `change`, in an entry of the term `logged_in`, may be applied to `map`. If not, it must be ignored.
    pub fn covers(&self, change: &MapChange, map: &ClusterMap, logged_in: Term) -> bool {
        self.term == logged_in && change.deposes(map).is_subset(&self.nodes)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Have a quorum confirm this leader by messages sent from now on, apply all that is committed (an entry of this
    /// term included), and call [`Warden::confirmed`]. Call [`Warden::unconfirmed`] if that fails.
    Confirm,
    Answer(NodeId, LeaseAnswer),
    /// Commit the change, if [`Clearance::covers`] it then. Call [`Warden::finish`] once it is applied here, or is
    /// certain never to be in this term.
    Commit {
        ticket: Ticket,
        change: MapChange,
        clearance: Clearance,
        suspicions: Vec<Suspicion>,
    },
    /// The others cannot reach this leader. Pass the leadership to another voter.
    Abdicate,
}

struct Deposition {
    /// None once it has been cleared.
    change: Option<MapChange>,
    nodes: BTreeSet<NodeId>,
    suspicions: Vec<Suspicion>,
}

/// Requests, each with when it arrived.
type Requests = BTreeMap<NodeId, (LeaseRequest, Duration)>;

pub struct Warden {
    term: Term,
    replace_after: Duration,
    length: Length,
    watches: BTreeMap<NodeId, Watch>,
    waiting: Requests,
    /// The requests that the confirmation under way will serve.
    confirming: Option<Requests>,
    confirmation_began: Option<Duration>,
    confirmed_at: Duration,
    depositions: BTreeMap<Ticket, Deposition>,
    last_ticket: Ticket,
    /// The warden's own change, of which one is under way at a time.
    ruling: Option<Ticket>,
    next_abdication: Duration,
    actions: Vec<Action>,
}

impl Warden {
    /// For a leader that has won its election by `now`. A node that has been down for `replace_after` is replaced.
    pub fn new(term: Term, succession: Succession, replace_after: Duration, map: &ClusterMap, now: Duration) -> Warden {
        let watch = |(node, member)| (NodeId::clone(node), Watch::new(member, succession == Succession::ColdStart));
        let mut watches: BTreeMap<_, _> = map.members.iter().map(watch).collect();
        if let Succession::Follows { leader, silence } = succession {
            watches.entry(leader).and_modify(|watch| watch.silence = silence.min(SILENCE - PREDECESSOR_GRACE));
        }
        Warden {
            term,
            replace_after,
            length: Length::new(now),
            watches,
            waiting: Requests::new(),
            confirming: None,
            confirmation_began: None,
            confirmed_at: now,
            depositions: BTreeMap::new(),
            last_ticket: Ticket(0),
            ruling: None,
            next_abdication: now,
            actions: Vec::new(),
        }
    }

    pub fn term(&self) -> Term {
        self.term
    }

    /// A request has arrived. It is not answered if confirmation fails, or if a later one overtakes it.
    pub fn request(&mut self, request: LeaseRequest, map: &ClusterMap, now: Duration) {
        self.follow(map);
        if let Some(watch) = self.watches.get_mut(&request.node) {
            watch.hear(&request, map, now);
        }
        if request.is_slow {
            self.length.note_slowness(now);
        }
        self.waiting.insert(request.node, (request, now));
    }

    /// Nothing listens where the run `run` of `node` did. Say so again for as long as that lasts.
    pub fn refused(&mut self, node: NodeId, run: Epoch, now: Duration) {
        let watch = self.watches.get_mut(&node).filter(|watch| watch.run == run && !watch.is_awaited);
        if let Some(watch) = watch.filter(|_| node != self.term.leader) {
            watch.condemn(Cause::Refused, now);
        }
    }

    /// Takes a change that some node proposes. It comes back in an [`Action::Commit`], at once if it deposes nobody.
    pub fn propose(&mut self, change: MapChange, map: &ClusterMap) -> Ticket {
        self.last_ticket.0 += 1;
        let deposition = Deposition { nodes: change.deposes(map), change: Some(change), suspicions: Vec::new() };
        self.depositions.insert(self.last_ticket, deposition);
        self.last_ticket
    }

    pub fn finish(&mut self, ticket: Ticket) {
        self.depositions.remove(&ticket);
        if self.ruling.take_if(|ruling| *ruling == ticket).is_some() {
            self.length.finish_change();
        }
    }

    /// `voters` are those of whom a majority has confirmed the leader.
    pub fn confirmed(&mut self, map: &ClusterMap, voters: &BTreeSet<NodeId>, now: Duration) {
        let Some(requests) = self.confirming.take() else { return };
        self.follow(map);
        let step = now.saturating_sub(std::mem::replace(&mut self.confirmed_at, now)).min(LONGEST_STEP);
        self.length.confirmed(map, now);
        self.pass_time(step, map);
        self.condemn_the_silent(voters, now);
        self.condemn_over_dead_links(map, now);
        for (request, arrived) in requests.into_values() {
            self.answer(&request, arrived, map, now);
        }
    }

    pub fn unconfirmed(&mut self) {
        self.confirming = None;
        // It may be this node that is cut off.
        self.watches.values_mut().for_each(|watch| watch.verdict = None);
    }

    pub fn poll(&mut self, map: &ClusterMap, now: Duration) -> Vec<Action> {
        self.follow(map);
        self.rule(map, now);
        self.clear_depositions(now);
        if self.confirming.is_none() && self.is_confirmation_due(now) {
            self.confirming = Some(std::mem::take(&mut self.waiting));
            self.confirmation_began = Some(now);
            self.actions.push(Action::Confirm);
        }
        std::mem::take(&mut self.actions)
    }

    fn is_confirmation_due(&self, now: Duration) -> bool {
        let Some(began) = self.confirmation_began else { return true };
        let Some(first_arrival) = self.waiting.values().map(|(_, arrived)| *arrived).min() else {
            return now >= began + 2 * RENEWAL_INTERVAL;
        };
        now >= first_arrival + TICK || self.heard().all(|node| self.waiting.contains_key(&node))
    }

    fn follow(&mut self, map: &ClusterMap) {
        self.watches.retain(|node, _| map.members.contains_key(node));
        for (node, member) in &map.members {
            self.watches.entry(*node).or_insert_with(|| Watch::new(member, false)).follow(member, map.epoch);
        }
    }

    fn answer(&mut self, request: &LeaseRequest, arrived: Duration, map: &ClusterMap, now: Duration) {
        let LeaseRequest { node, run, asked, .. } = *request;
        let is_withheld = !map.is_up(node) || self.depositions.values().any(|change| change.nodes.contains(&node));
        let length = self.length.of_next_lease(map, now);
        let watch = self.watches.get_mut(&node).filter(|watch| Some(watch.run) == run && watch.verdict.is_none());
        let grant = watch.filter(|_| !is_withheld).map(|watch| {
            watch.lease_ends = watch.lease_ends.max(arrived + with_drift(length));
            map.epoch
        });
        self.actions.push(Action::Answer(node, LeaseAnswer { leader: self.term.leader, run, asked, grant, length }));
    }

    fn heard(&self) -> impl Iterator<Item = NodeId> {
        self.watches.iter().filter(|(_, watch)| watch.is_heard()).map(|(node, _)| *node)
    }

    fn lease_has_ended(&self, node: NodeId, now: Duration) -> bool {
        self.length.have_inherited_leases_ended(now)
            && self.watches.get(&node).is_none_or(|watch| now >= watch.lease_ends)
    }

    fn clear_depositions(&mut self, now: Duration) {
        let mut depositions = std::mem::take(&mut self.depositions);
        for (&ticket, Deposition { change, nodes, suspicions }) in &mut depositions {
            if let Some(change) = change.take_if(|_| nodes.iter().all(|node| self.lease_has_ended(*node, now))) {
                let clearance = Clearance { term: self.term, nodes: nodes.clone() };
                self.actions.push(Action::Commit { ticket, change, clearance, suspicions: std::mem::take(suspicions) });
            }
        }
        self.depositions = depositions;
    }

    fn abdicate(&mut self, now: Duration) {
        if now >= self.next_abdication {
            self.next_abdication = now + SILENCE;
            self.actions.push(Action::Abdicate);
        }
    }
}
