//! Dead links between live nodes. One end of each is called down, and stays down until the link works again.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use gridiron_shared::NodeId;

use super::{Cause, Warden};
use crate::ClusterMap;
use crate::limits::DEAD_LINK;

impl Warden {
    /// A complaint about a node that is silent, or by one, is no more than a sign of that silence.
    pub(super) fn age_complaints(&mut self, step: Duration, map: &ClusterMap) {
        let serving = self.heard().filter(|node| map.is_up(*node) || *node == self.term.leader);
        let serving: BTreeSet<_> = serving.filter(|node| self.watches[node].verdict.is_none()).collect();
        for (node, watch) in &mut self.watches {
            for (accused, age) in &mut watch.complaints {
                *age = if serving.contains(node) && serving.contains(accused) { *age + step } else { Duration::ZERO };
            }
        }
    }

    pub(super) fn condemn_over_dead_links(&mut self, map: &ClusterMap, now: Duration) {
        if self.watches.values().any(|watch| watch.verdict.is_some()) {
            return;
        }
        let ends = self.watches.iter().flat_map(|(&node, watch)| {
            let standing = watch.complaints.iter().filter(|(_, age)| **age >= DEAD_LINK);
            standing.flat_map(move |(&accused, _)| [(node, accused), (accused, node)])
        });
        let leader = self.term.leader;
        let blame = |&(node, other): &(NodeId, NodeId)| {
            let primaries = map.shards.iter().filter(|placement| placement.primary == node).count();
            let is_accused = self.watches[&other].complaints.contains_key(&node);
            (self.dead_links(node).count(), node != leader, is_accused, Reverse(primaries))
        };
        match ends.max_by_key(blame) {
            Some((node, _)) if node == leader => self.abdicate(now),
            Some((node, other)) => {
                self.watches.entry(node).and_modify(|watch| watch.condemn(Cause::DeadLink(other), now));
            }
            None => {}
        }
    }

    /// Whether calling `node` up would bring back a dead link.
    pub(super) fn has_dead_link(&self, node: NodeId, map: &ClusterMap) -> bool {
        self.dead_links(node).any(|other| map.is_up(other) || other == self.term.leader)
    }

    /// The live nodes that cannot reach `node`, or that it cannot reach.
    fn dead_links(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        let accuses = |one, other| self.watches[&one].complaints.contains_key(&other);
        self.heard().filter(move |&other| accuses(node, other) || accuses(other, node))
    }
}
