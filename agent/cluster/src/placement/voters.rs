//! Which members vote in Raft.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use gridiron_shared::NodeId;

use crate::ClusterMap;

/// Who should vote in Raft: max(3, 2 x backups + 1) members where there are that many, spread over the zones.
/// Where there are fewer it is the largest odd number, since one more voter would survive no more failures and add one
/// that can happen. Only a node that is up gains a vote, and one that is down loses its vote only to such a node.
pub fn voters(map: &ClusterMap, current: &BTreeSet<NodeId>, up: &BTreeSet<NodeId>) -> BTreeSet<NodeId> {
    let mut candidates: BTreeSet<_> = current.union(up).filter(|node| map.members.contains_key(node)).collect();
    let wanted = (2 * usize::from(map.backups) + 1).max(3).min(candidates.len().saturating_sub(1) | 1);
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
    use crate::map::tests::founded;

    /// Node 1 is in the first of `zones`, and so on.
    fn check_voters(zones: &str, backups: u8, current: &[u64], down: &[u64], expected: &[u64]) {
        let mut map = founded(zones.len() as u64, 1);
        map.backups = backups;
        map.members.values_mut().zip(zones.chars()).for_each(|(member, zone)| member.zone = Some(zone.into()));
        let nodes = |numbers: &[u64]| numbers.iter().copied().map(NodeId).collect::<BTreeSet<_>>();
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
}
