//! Where shards and votes belong. Each answer follows from the map alone, so every node works out the same one.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use gridiron_shared::{NodeId, ShardId};

use crate::ClusterMap;

/// A primary that is due to change nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Move {
    pub shard: ShardId,
    pub from: NodeId,
    pub to: NodeId,
}

/// The members that may hold primaries, by name.
pub fn data_nodes(map: &ClusterMap) -> Vec<NodeId> {
    let mut nodes: Vec<_> = map.members.iter().filter(|(_, member)| !member.spare).collect();
    nodes.sort_by_key(|(_, member)| &member.name);
    nodes.into_iter().map(|(&node, _)| node).collect()
}

/// The fewest moves after which spares hold no primary, and no data node holds two more than another. Once any of
/// them is made, the answer is the rest of them.
pub fn moves(map: &ClusterMap) -> Vec<Move> {
    let nodes = data_nodes(map);
    let mut held: BTreeMap<NodeId, Vec<ShardId>> = BTreeMap::new();
    for (shard, placement) in map.shard_ids().zip(&map.shards) {
        held.entry(placement.primary).or_default().push(shard);
    }
    let count = |node: &NodeId| held.get(node).map_or(0, Vec::len);
    let Some(share) = map.shards.len().checked_div(nodes.len()) else { return Vec::new() };
    // The shards left over go to nodes that already hold more than the share, which saves a move each.
    let mut by_claim = nodes.clone();
    by_claim.sort_by_key(|node| count(node) <= share);
    let with_extra = &by_claim[..map.shards.len() % nodes.len()];
    let due = |node: &NodeId| if nodes.contains(node) { share + usize::from(with_extra.contains(node)) } else { 0 };
    let surplus = held.iter().flat_map(|(from, shards)| shards.iter().skip(due(from)).map(|&shard| (shard, *from)));
    let room = nodes.iter().flat_map(|to| std::iter::repeat_n(*to, due(to).saturating_sub(count(to))));
    surplus.zip(room).map(|((shard, from), to)| Move { shard, from, to }).collect()
}

/// Who should vote in Raft: max(3, 2 x backups + 1) members where there are that many, spread over the zones.
/// Where there are fewer it is the largest odd number, since one more voter would survive no more failures and add one
/// that can happen. Only a node that is up gains a vote, and one that is down loses its vote only to such a node.
pub fn voters(map: &ClusterMap, backups: u8, current: &BTreeSet<NodeId>, up: &BTreeSet<NodeId>) -> BTreeSet<NodeId> {
    let mut candidates: BTreeSet<_> = current.union(up).filter(|node| map.members.contains_key(node)).collect();
    let wanted = (2 * usize::from(backups) + 1).max(3).min(candidates.len().saturating_sub(1) | 1);
    let mut chosen = BTreeSet::new();
    while chosen.len() < wanted {
        let in_zone_of =
            |node: &NodeId| chosen.iter().filter(|voter| map.members[voter].zone == map.members[node].zone).count();
        let merit = |node: &&NodeId| (up.contains(node), Reverse(in_zone_of(node)), current.contains(node));
        let Some(best) = candidates.iter().copied().max_by_key(merit) else { break };
        candidates.remove(best);
        chosen.insert(*best);
    }
    chosen
}
