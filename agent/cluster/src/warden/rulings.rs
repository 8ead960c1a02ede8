//! The changes that the leader makes unasked: calling nodes down, calling them up again, and replacing them.

use std::collections::BTreeSet;
use std::time::Duration;

use gridiron_shared::NodeId;

use super::{Cause, Suspicion, Warden, Watch};
use crate::limits::LEASE;
use crate::{ClusterMap, MapChange};

impl Warden {
    pub(super) fn pass_time(&mut self, step: Duration, map: &ClusterMap) {
        for (node, watch) in &mut self.watches {
            watch.silence = if *node == self.term.leader { Duration::ZERO } else { watch.silence + step };
            watch.down_for = watch.down_for.map(|time| time + step);
        }
        self.age_complaints(step, map);
    }

    /// Nodes that fell silent together are condemned together, although their last requests came moments apart.
    pub(super) fn condemn_the_silent(&mut self, voters: &BTreeSet<NodeId>, now: Duration) {
        let is_due = |watch: &Watch| watch.down_for.is_none() && watch.patience_left().is_zero();
        if !self.watches.values().any(is_due) {
            return;
        }
        let is_silent = |watch: &Watch| watch.patience_left() < LEASE;
        let silent_voters = voters.iter().filter(|voter| self.watches.get(voter).is_some_and(is_silent)).count();
        // A majority has just answered the leader, so some of these are alive and cannot get through to it.
        if 2 * silent_voters > voters.len() {
            return self.abdicate(now);
        }
        for watch in self.watches.values_mut().filter(|watch| is_silent(watch)) {
            watch.condemn(Cause::Silent(watch.silence), now);
        }
    }

    pub(super) fn rule(&mut self, map: &ClusterMap, now: Duration) {
        if self.ruling.is_some() {
            return;
        }
        let suspect = |(node, watch): (&NodeId, &Watch)| {
            watch.verdict.map(|(cause, since)| Suspicion { node: *node, cause, since })
        };
        let suspicions: Vec<_> = self.watches.iter().filter_map(suspect).collect();
        let change = if suspicions.is_empty() { self.upkeep(map, now) } else { self.downfall(&suspicions, map, now) };
        if let Some(change) = change {
            let ticket = self.propose(change, map);
            self.depositions.entry(ticket).and_modify(|deposition| deposition.suspicions = suspicions);
            self.ruling = Some(ticket);
        }
    }

    /// One change for all the suspects, once every other node that holds a shard has been heard again. So no shard is
    /// left to a node that is about to be called down.
    fn downfall(&self, suspicions: &[Suspicion], map: &ClusterMap, now: Duration) -> Option<MapChange> {
        let since = suspicions.iter().map(|suspect| suspect.since).max()?;
        let is_in_question = |(&node, watch): (&NodeId, &Watch)| {
            let matters = || map.is_up(node) && map.placements().any(|(_, placement)| placement.is_held_by(node));
            watch.verdict.is_none() && watch.heard_at < since && node != self.term.leader && matters()
        };
        // Without a quorum the change would lie in the log, to take effect when the suspects had come back.
        let is_due = self.confirmed_at >= since
            && suspicions.iter().all(|suspect| self.lease_has_ended(suspect.node, now))
            && !self.watches.iter().any(is_in_question);
        let runs = suspicions.iter().map(|suspect| (suspect.node, self.watches[&suspect.node].run));
        is_due.then(|| MapChange::Down { runs: runs.collect() })
    }

    fn upkeep(&mut self, map: &ClusterMap, now: Duration) -> Option<MapChange> {
        if let Some(are_allowed) = self.length.due_change(map, now) {
            return Some(MapChange::SetLongLeases { are_allowed });
        }
        // By then a new leader has heard every complaint.
        if !self.length.have_inherited_leases_ended(now) {
            return None;
        }
        self.watches.iter().find_map(|(&node, watch)| {
            if watch.has_returned && watch.is_heard() && !self.has_dead_link(node, map) {
                return Some(MapChange::Up { node, run: watch.run });
            }
            let is_overdue = watch.down_for.is_some_and(|time| time >= self.replace_after);
            (is_overdue && !map.members[&node].replaced).then_some(MapChange::Replace { node })
        })
    }
}
