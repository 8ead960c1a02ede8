//! Plans where each shard belongs: first the primaries, then the backups, each as near as can be to where they were.

use gridiron_shared::NodeId;

use super::assignment::{Demand, MAX_COST, Problem, solve};
use crate::{ClusterMap, ShardPlacement};

/// What it costs to make a node a shard's wanted primary. No two changes are cheaper than one.
mod primary_cost {
    pub const ALREADY_WANTED: u8 = 0;
    pub const SERVING: u8 = 5;
    pub const BACKUP: u8 = 6;
    pub const STRANGER: u8 = 7;
    /// A backup would have to leave the zone too.
    pub const STRANGER_BESIDE_A_BACKUP: u8 = super::MAX_COST;
}

/// What it costs to want a backup on a node.
mod backup_cost {
    pub const WANTED_AND_IN_SYNC: u8 = 0;
    pub const WANTED: u8 = 1;
    pub const IN_SYNC: u8 = 3;
    pub const STRANGER: u8 = super::MAX_COST;
}

/// All that the plan depends on, besides where the shards are: the nodes that take shards, by name, and the number
/// of backups. Whether a node is up is no part of it.
#[derive(PartialEq, Eq)]
pub struct Roster {
    nodes: Vec<NodeId>,
    /// A node with no zone has one to itself.
    zone_of: Vec<usize>,
    /// They come first, and the spares after them.
    data_nodes: usize,
    backups: usize,
}

impl Roster {
    pub fn of(map: &ClusterMap) -> Roster {
        let mut members: Vec<_> = map.members.iter().filter(|(_, member)| member.takes_shards()).collect();
        members.sort_by_key(|(_, member)| (member.spare, &member.name));
        let zones: Vec<_> = members.iter().map(|(_, member)| &member.zone).collect();
        let first_in_zone = |node: usize| zones.iter().position(|zone| zone.is_some() && *zone == zones[node]);
        Roster {
            nodes: members.iter().map(|(node, _)| **node).collect(),
            zone_of: (0..zones.len()).map(|node| first_in_zone(node).unwrap_or(node)).collect(),
            data_nodes: members.iter().filter(|(_, member)| !member.spare).count(),
            backups: map.backups.into(),
        }
    }

    /// Sets the targets. With no data node they stay as they are.
    pub fn plan(&self, shards: &mut [ShardPlacement]) {
        if self.data_nodes == 0 {
            return;
        }
        let primaries = self.choose_primaries(shards);
        // Spares take backups only once every data node has one.
        let data_nodes = Vec::from_iter(0..self.data_nodes);
        let on_data_nodes = self.add_backups(shards, primaries, data_nodes, self.backups.min(self.data_nodes - 1));
        let spares = Vec::from_iter(self.data_nodes..self.nodes.len());
        let left = (self.backups + 1).saturating_sub(self.data_nodes).min(spares.len());
        let targets = self.add_backups(shards, on_data_nodes, spares, left);
        for (placement, mut target) in shards.iter_mut().zip(targets) {
            // The order of the backups means nothing, so it is no reason to change a placement.
            target[1..].sort_by_key(|&node| self.nodes[node]);
            placement.target = target.into_iter().map(|node| self.nodes[node]).collect();
        }
    }

    fn choose_primaries(&self, shards: &[ShardPlacement]) -> Vec<Vec<usize>> {
        let demand = |placement: &ShardPlacement| {
            let backups = self.positions(placement.target.iter().skip(1).copied());
            let cost = |(position, &node): (usize, &NodeId)| match placement {
                _ if placement.target.first() == Some(&node) => primary_cost::ALREADY_WANTED,
                _ if placement.primary == node => primary_cost::SERVING,
                _ if placement.copies.contains(&node) || backups.contains(&position) => primary_cost::BACKUP,
                _ if backups.iter().all(|&backup| self.zone_of[backup] != self.zone_of[position]) => {
                    primary_cost::STRANGER
                }
                _ => primary_cost::STRANGER_BESIDE_A_BACKUP,
            };
            Demand { costs: self.nodes.iter().enumerate().map(cost).collect(), fixed: Vec::new(), partners: backups }
        };
        solve(&Problem {
            zone_of: &self.zone_of,
            candidates: (0..self.data_nodes).collect(),
            has_handicap: vec![false; self.nodes.len()],
            slots_per_shard: 1,
            demands: shards.iter().map(demand).collect(),
        })
    }

    /// Adds `count` of the `candidates` to each of the `targets`.
    fn add_backups(
        &self,
        shards: &[ShardPlacement],
        targets: Vec<Vec<usize>>,
        candidates: Vec<usize>,
        count: usize,
    ) -> Vec<Vec<usize>> {
        if count == 0 {
            return targets;
        }
        let demand = |(placement, target): (&ShardPlacement, &Vec<usize>)| {
            let cost = |node: &NodeId| match (placement.target.contains(node), placement.is_held_by(*node)) {
                (true, true) => backup_cost::WANTED_AND_IN_SYNC,
                (true, false) => backup_cost::WANTED,
                (false, true) => backup_cost::IN_SYNC,
                (false, false) => backup_cost::STRANGER,
            };
            Demand { costs: self.nodes.iter().map(cost).collect(), fixed: target.clone(), partners: vec![target[0]] }
        };
        let primaries_on = |node| targets.iter().filter(|target| target[0] == node).count();
        let backups = solve(&Problem {
            zone_of: &self.zone_of,
            candidates,
            has_handicap: (0..self.nodes.len())
                .map(|node| primaries_on(node) > shards.len() / self.data_nodes)
                .collect(),
            slots_per_shard: count,
            demands: shards.iter().zip(&targets).map(demand).collect(),
        });
        targets.into_iter().zip(backups).map(|(target, backups)| [target, backups].concat()).collect()
    }

    fn positions(&self, nodes: impl Iterator<Item = NodeId>) -> Vec<usize> {
        nodes.filter_map(|node| self.nodes.iter().position(|&other| other == node)).collect()
    }
}
