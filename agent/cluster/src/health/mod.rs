//! What the map means for the data, as one node sees it now.
//!
//! The map trails the truth: by a moment after a failure, and for as long as there is no quorum. So a node counts as
//! live only if the map has it up and it still answers.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use gridiron_shared::{NodeId, ShardId};

use crate::map::name_shards;
use crate::{ClusterMap, placement};

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ShardState {
    Healthy,
    /// It has enough live copies, but not all where they belong.
    Moving,
    /// It has fewer live in-sync copies than it can have.
    Degraded,
    /// It has none.
    Unavailable,
}

impl ShardState {
    pub const ALL: [ShardState; 4] =
        [ShardState::Healthy, ShardState::Moving, ShardState::Degraded, ShardState::Unavailable];

    pub fn of(map: &ClusterMap, shard: ShardId, is_live: impl Fn(NodeId) -> bool) -> ShardState {
        let Some(placement) = map.placement(shard) else { return ShardState::Unavailable };
        let live_copies = placement.holders().filter(|&node| is_live(node)).count();
        let is_in_place = |node: &NodeId| placement.is_held_by(*node) && is_live(*node);
        let (is_degraded, is_moving) = if shard == ShardId::REPLICATED {
            let expected = || map.members.iter().filter(|(_, member)| !member.replaced).map(|(node, _)| node);
            (expected().any(|&node| !is_live(node)), !expected().all(is_in_place))
        } else {
            let is_exact =
                placement.holders().count() == placement.target.len() && placement.target.iter().all(is_in_place);
            (live_copies < placement.target.len(), !is_exact || placement.target.first() != Some(&placement.primary))
        };
        match live_copies {
            0 => ShardState::Unavailable,
            _ if is_degraded => ShardState::Degraded,
            _ if is_moving => ShardState::Moving,
            _ => ShardState::Healthy,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            ShardState::Healthy => "healthy",
            ShardState::Moving => "moving",
            ShardState::Degraded => "degraded",
            ShardState::Unavailable => "unavailable",
        }
    }
}

/// What a node knows besides the map.
#[derive(Clone, Debug, Default)]
pub struct Sight {
    /// The members whose latest run answers, this node included.
    pub answering: BTreeSet<NodeId>,
    /// The names of the nodes that answer and cannot run statements yet.
    pub joining: Vec<String>,
    /// Two sets while the voters are changing, when a quorum is a majority of each.
    pub voters: Vec<BTreeSet<NodeId>>,
    pub has_quorum: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Health {
    /// The state of each partitioned shard. Without a quorum nobody here has a lease, so all are unavailable.
    pub shards: Vec<ShardState>,
    /// The worst state of any shard, the replicated one included. It is healthy only when the cluster is settled.
    pub state: ShardState,
    /// The live in-sync copies of the shard that has fewest.
    pub copies: usize,
    /// How many more nodes, whichever they are, may fail with all data still available.
    pub nodes_may_fail: usize,
    /// Why no more than that.
    pub limited_by: String,
    /// Why the cluster is not settled, if it is not.
    pub pending: Option<String>,
    /// Says so if there are too few nodes for the backups that were asked for.
    pub shortfall: Option<String>,
}

impl Health {
    pub fn assess(map: &ClusterMap, sight: &Sight) -> Health {
        let live = sight.answering.iter().copied().filter(|&node| map.is_up(node)).collect();
        let assessment = Assessment { map, sight, live };
        let states: Vec<_> = map.placements().map(|(shard, _)| (shard, assessment.state_of(shard))).collect();
        let worst = states.iter().map(|(_, state)| *state).max().unwrap_or(ShardState::Unavailable);
        let in_worst: Vec<_> = states.iter().filter(|(_, state)| *state == worst).map(|(shard, _)| *shard).collect();
        let outage = (worst == ShardState::Unavailable).then(|| assessment.outage(&in_worst));
        let (nodes_may_fail, limited_by) = outage.clone().map_or_else(|| assessment.tolerance(), |outage| (0, outage));
        let pending = outage.or_else(|| assessment.pending(worst, &in_worst));
        Health {
            shards: states.iter().take(map.shards.len()).map(|(_, state)| *state).collect(),
            state: if pending.is_some() { worst.max(ShardState::Moving) } else { worst },
            copies: assessment.fewest_copies(),
            nodes_may_fail,
            limited_by,
            pending,
            shortfall: assessment.shortfall(),
        }
    }

    /// Whether all data is available.
    pub fn is_available(&self) -> bool {
        self.state != ShardState::Unavailable
    }

    /// Whether every shard has all the copies that it can have, and nothing is moving or due to move.
    pub fn is_settled(&self) -> bool {
        self.pending.is_none()
    }
}

struct Assessment<'a> {
    map: &'a ClusterMap,
    sight: &'a Sight,
    live: BTreeSet<NodeId>,
}

impl Assessment<'_> {
    fn state_of(&self, shard: ShardId) -> ShardState {
        ShardState::of(self.map, shard, |node| self.sight.has_quorum && self.live.contains(&node))
    }

    fn fewest_copies(&self) -> usize {
        let live_copies =
            self.map.placements().map(|(_, shard)| shard.holders().filter(|node| self.live.contains(node)).count());
        live_copies.min().unwrap_or(0)
    }

    /// The backups that each shard is meant to have, with the nodes that there are.
    fn possible_backups(&self) -> usize {
        self.map.shards.iter().map(|shard| shard.target.len().saturating_sub(1)).min().unwrap_or(0)
    }

    fn outage(&self, unavailable: &[ShardId]) -> String {
        if !self.map.is_founded() {
            return "the cluster has not been founded".to_owned();
        }
        if !self.sight.has_quorum {
            return "there is no quorum".to_owned();
        }
        let placements = unavailable.iter().filter_map(|&shard| self.map.placement(shard));
        let holders: BTreeSet<_> = placements.flat_map(|placement| placement.holders()).collect();
        format!("waiting for {} to serve {}", self.map.names_of(holders), name_shards(unavailable))
    }

    fn tolerance(&self) -> (usize, String) {
        let by_copies = self.fewest_copies().saturating_sub(1);
        let margin =
            |voters: &BTreeSet<NodeId>| voters.intersection(&self.live).count().saturating_sub(voters.len() / 2 + 1);
        let by_quorum = self.sight.voters.iter().map(margin).min().unwrap_or(0);
        let expected = self.map.members.values().filter(|member| !member.replaced).count();
        let reason = match (expected, by_copies) {
            (1, _) => "there are no backups on other nodes, since only one node is up".to_owned(),
            (_, 0) if self.map.backups == 0 => "there are no backups, so each shard has one copy".to_owned(),
            (2, _) => "two nodes alone cannot fail over, since a quorum takes a third, which may be a spare".to_owned(),
            (_, 0) => "some shards have no live backup".to_owned(),
            _ if by_quorum < by_copies => "one more would leave no quorum".to_owned(),
            _ if by_copies < self.possible_backups() => format!("some shards have only {}", backups(by_copies)),
            _ => format!("each shard has {}", backups(by_copies)),
        };
        (by_copies.min(by_quorum), reason)
    }

    fn pending(&self, worst: ShardState, in_worst: &[ShardId]) -> Option<String> {
        let expected = self.map.members.iter().filter(|(_, member)| !member.replaced);
        let absent =
            expected.filter(|(node, member)| !self.live.contains(node) && !self.sight.joining.contains(&member.name));
        let absent = self.map.names_of(absent.map(|(node, _)| *node));
        let voters = self.sight.voters.last().cloned().unwrap_or_default();
        if !absent.is_empty() {
            Some(format!("waiting for {absent} to return, or to be replaced after the grace period"))
        } else if !self.sight.joining.is_empty() {
            Some(format!("waiting for {} to be ready", self.sight.joining.join(", ")))
        } else if worst != ShardState::Healthy {
            let action = if worst == ShardState::Degraded { "copying" } else { "moving" };
            Some(format!("{action} {}", name_shards(in_worst)))
        } else if self.sight.voters != [placement::voters(self.map, &voters, &self.live)] {
            Some("changing the voters".to_owned())
        } else {
            None
        }
    }

    fn shortfall(&self) -> Option<String> {
        let (asked, possible) = (usize::from(self.map.backups), self.possible_backups());
        let kept = if possible == 0 { "none".to_owned() } else { possible.to_string() };
        (possible < asked).then(|| format!("there are too few nodes for {}, so each shard has {kept}", backups(asked)))
    }
}

fn backups(count: usize) -> String {
    format!("{count} backup{}", if count == 1 { "" } else { "s" })
}
