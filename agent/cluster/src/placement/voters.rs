//! Which members vote in Raft.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use gridiron_shared::NodeId;

use crate::ClusterMap;

/// Who should vote in Raft: max(3, 2 x backups + 1) members where there are that many, spread over the zones.
/// Where there are fewer it is the largest odd number, since one more voter would survive no more failures and add one
/// that can happen. Only a node that is `reachable` and up gains a vote, and one that is away or draining loses its
/// vote only to such a node, or when the voters can be fewer without it.
pub fn voters(map: &ClusterMap, current: &BTreeSet<NodeId>, reachable: &BTreeSet<NodeId>) -> BTreeSet<NodeId> {
    let is_fit = |node: NodeId| reachable.contains(&node) && map.is_up(node);
    let mut candidates: BTreeSet<_> =
        map.members.keys().copied().filter(|&node| current.contains(&node) || is_fit(node)).collect();
    let largest_odd = |count: usize| count.saturating_sub(1) | 1;
    let staying = candidates.iter().filter(|node| !map.members[node].replaced).count();
    let wanted = (2 * usize::from(map.backups) + 1).min(largest_odd(staying)).max(3).min(largest_odd(candidates.len()));
    let mut chosen = BTreeSet::new();
    while chosen.len() < wanted {
        let merit = |node: &NodeId| {
            let member = &map.members[node];
            let beside = chosen.iter().filter(|voter| map.members[voter].zone == member.zone).count();
            (is_fit(*node), member.takes_shards(), Reverse(beside), current.contains(node))
        };
        let Some(best) = candidates.iter().copied().max_by_key(merit) else { break };
        candidates.remove(&best);
        chosen.insert(best);
    }
    chosen
}

#[cfg(test)]
mod tests {
    use gridiron_shared::Epoch;

    use super::*;
    use crate::MapChange;
    use crate::map::tests::{Layout, founded, give_up_on, nodes};

    /// Node 1 is in the first of `zones`, and so on.
    fn check_voters(zones: &str, backups: u8, current: &[u64], down: &[u64], expected: &[u64]) {
        let mut map = founded(zones.len() as u64, 1);
        map.backups = backups;
        map.members.values_mut().zip(zones.chars()).for_each(|(member, zone)| member.zone = Some(zone.into()));
        let up = &map.members.keys().copied().collect::<BTreeSet<_>>() - &nodes(down);
        assert_eq!(voters(&map, &nodes(current), &up), nodes(expected));
        assert_eq!(voters(&map, &nodes(expected), &up), nodes(expected), "the choice must hold");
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

    #[test]
    fn a_node_that_is_leaving_gives_up_its_vote() {
        let (node, run) = (NodeId(2), Epoch(0));
        for change in
            [MapChange::Drain { node }, MapChange::Stop { node, run }, MapChange::Down { runs: vec![(node, run)] }]
        {
            let mut map = founded(4, 4);
            map.apply(&change).unwrap();
            assert_eq!(voters(&map, &nodes(&[1, 2, 3]), &nodes(&[1, 2, 3, 4])), nodes(&[1, 3, 4]), "{change:?}");
        }
    }

    #[test]
    fn five_voters_become_three_once_two_are_gone_for_good_and_three_stay_three() {
        let (mut map, run) = (Layout::new(5, 4).backups(2).found(), Epoch(0));
        let (all, survivors) = (nodes(&[1, 2, 3, 4, 5]), nodes(&[1, 2, 3]));
        [4, 5].into_iter().for_each(|node| map.apply(&MapChange::Down { runs: vec![(NodeId(node), run)] }).unwrap());
        assert_eq!(voters(&map, &all, &survivors), all);
        [3, 4, 5].into_iter().for_each(|node| map.apply(&MapChange::Replace { node: NodeId(node) }).unwrap());
        assert_eq!(voters(&map, &all, &survivors), survivors);
        give_up_on(&mut map, 3);
        assert_eq!(voters(&map, &survivors, &nodes(&[1, 2])), survivors);
    }
}
