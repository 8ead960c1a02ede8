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
/// them is made, the answer is one move shorter.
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::map::tests::{founded, member};
    use crate::{MapChange, Member};

    fn counts(map: &ClusterMap) -> Vec<usize> {
        map.members.keys().map(|node| map.shards.iter().filter(|shard| shard.primary == *node).count()).collect()
    }

    #[test]
    fn joiners_get_an_even_share_by_the_fewest_moves_in_any_order() {
        let cases = (1..=30).flat_map(|shards| (1..=5).flat_map(move |old| (0..=4).map(move |new| (shards, old, new))));
        for (shards, old, new) in cases {
            let mut map = founded(old, shards);
            // The joiners' names sort first, which must not win them the shards left over.
            (old + 1..=old + new).for_each(|id| map.admit(NodeId(id), Member { name: format!("a{id}"), ..member(id) }));
            map.admit(NodeId(99), Member { spare: true, ..member(99) });
            let share = usize::from(shards) / (old + new) as usize;
            let left_over = usize::from(shards) % (old + new) as usize;
            let mut due = moves(&map);
            assert_eq!(due.len(), share * new as usize + left_over.saturating_sub(old as usize));
            while !due.is_empty() {
                let Move { shard, to, .. } = due.remove(usize::from(shards) % due.len());
                let epoch = map.shards[usize::from(shard.0)].epoch;
                map.apply(&MapChange::MovePrimary { shard, epoch, node: to }).unwrap();
                assert_eq!(moves(&map).len(), due.len(), "{shards} shards, {old} + {new} nodes");
                due = moves(&map);
            }
            let counts = counts(&map);
            let (spare, data) = counts.split_last().unwrap();
            assert!(*spare == 0 && data.iter().all(|count| (share..=share + 1).contains(count)), "{counts:?}");
        }
    }

    /// Node 1 is in the first of `zones`, and so on.
    fn check_voters(zones: &str, backups: u8, current: &[u64], down: &[u64], expected: &[u64]) {
        let mut map = founded(zones.len() as u64, 1);
        map.members.values_mut().zip(zones.chars()).for_each(|(member, zone)| member.zone = Some(zone.into()));
        let nodes = |numbers: &[u64]| numbers.iter().copied().map(NodeId).collect::<BTreeSet<_>>();
        let up = &map.members.keys().copied().collect::<BTreeSet<_>>() - &nodes(down);
        assert_eq!(voters(&map, backups, &nodes(current), &up), nodes(expected));
        assert_eq!(voters(&map, backups, &nodes(expected), &up), nodes(expected), "the choice must hold");
    }

    #[test]
    fn voters_are_odd_in_number_spread_over_zones_and_seldom_changed() {
        check_voters("aa", 1, &[1], &[], &[1]);
        check_voters("aaa", 0, &[1], &[], &[1, 2, 3]);
        check_voters("aaa", 1, &[1], &[3], &[1]);
        check_voters("aaa", 1, &[1, 2, 3], &[3], &[1, 2, 3]);
        check_voters("aaaa", 2, &[1, 2, 3], &[], &[1, 2, 3]);
        check_voters("aaaa", 1, &[1, 2, 3], &[2], &[1, 3, 4]);
        check_voters("aaaaa", 2, &[1, 2, 3], &[], &[1, 2, 3, 4, 5]);
        check_voters("aabbcc", 1, &[1, 2, 3], &[], &[2, 3, 6]);
        check_voters("aaa", 1, &[1, 2, 9], &[], &[1, 2, 3]);
    }
}
