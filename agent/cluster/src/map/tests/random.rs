//! Seeded runs of changes in any order, with the rules checked after each.

use rand::rngs::StdRng;
use rand::seq::IteratorRandom;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::events;
use crate::health::ShardState;
use crate::placement::Roster;
use crate::placement::tests::check_targets;

const SEEDS: u64 = 150;
const CHANGES: u64 = 80;

/// Makes one change, or has it refused. It never accepts a loss.
fn disturb(map: &mut ClusterMap, layout: Layout, newcomer: u64, random: &mut StdRng) -> Option<MapChange> {
    let (&node, member) = map.members.iter().choose(random).unwrap();
    let (member, run) = (member.clone(), member.started);
    let (shard, placement) = map.placements().choose(random).unwrap();
    let epoch = placement.epoch;
    let change = match random.random_range(0..24) {
        0 if map.members.len() < 10 => {
            map.admit(NodeId(newcomer), layout.member(newcomer, random.random_bool(0.4)), None).unwrap();
            return None;
        }
        1 if !member.is_up() && !member.superseded => {
            map.admit(NodeId(newcomer), Member::new(member.name, member.zone, false), Some(node)).unwrap();
            return None;
        }
        2..=4 => {
            let zone = if random.random_bool(0.1) { layout.member(newcomer, false).zone } else { member.zone };
            map.start(node, zone).unwrap();
            return None;
        }
        5 => down(map, &[node.0]),
        6 => down(map, &[node.0, placement.primary.0]),
        7 => MapChange::Stop { node, run },
        8 => MapChange::Up { node, run },
        9 | 10 => MapChange::Replace { node },
        11 => MapChange::Drain { node },
        12 => MapChange::Undrain { node },
        13 => MapChange::Remove { node },
        14 => MapChange::SetBackups { backups: random.random_range(0..=3) },
        15 => MapChange::Resign { node, shards: vec![(shard, epoch)] },
        16 => MapChange::DropCopy { shard, epoch, node },
        _ => next_change(map, shard).unwrap_or(MapChange::Fence { shard, epoch }),
    };
    let before = map.clone();
    if map.apply(&change).is_err() {
        assert_eq!(*map, before);
    }
    Some(change)
}

fn check_step(before: &ClusterMap, change: Option<&MapChange>, after: &ClusterMap) {
    assert_eq!(after.epoch.0, before.epoch.0 + u64::from(after != before));
    for ((shard, earlier), (_, placement)) in before.placements().zip(after.placements()) {
        let added = match change {
            Some(&MapChange::AddCopy { shard: copied, node, .. }) if copied == shard => Some(node),
            _ => None,
        };
        assert!(placement.holders().all(|node| earlier.is_held_by(node) || added == Some(node)), "a stale copy counts");
        assert!(placement.holders().chain(placement.target.clone()).all(|node| after.members.contains_key(&node)));
        assert!(!placement.copies.contains(&placement.primary));
        assert!(placement.holders().all(|node| after.is_up(node) == after.is_available(shard)));
        assert!(placement == earlier || placement.epoch == after.epoch);
        assert!(placement.primary == earlier.primary || placement.reign == after.epoch);
        let may_serve = earlier.holders().filter(|&node| shard == ShardId::REPLICATED || node == earlier.primary);
        for node in may_serve.filter(|&node| before.is_up(node) && !placement.is_held_by(node)) {
            let change = change.expect("only a change takes a shard away");
            let has_agreed = matches!(change, MapChange::Stop { .. } | MapChange::Resign { .. });
            assert!(has_agreed || change.deposes(before).contains(&node), "{change:?} deposes {node} unannounced");
        }
        if let Some(Step::Drop(_)) = after.next_step(shard) {
            assert!(placement.target.iter().all(|&node| placement.is_held_by(node)));
        }
    }
    let is_news = after.members != before.members
        || after.placements().zip(before.placements()).any(|(now, then)| !now.1.holders().eq(then.1.holders()));
    assert!(!is_news || !events::between(before, change, after).is_empty(), "{change:?} left no event");
}

#[test]
fn no_order_of_changes_loses_data_and_every_run_settles() {
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let random = &mut StdRng::seed_from_u64(seed);
        let layout = Layout::new(random.random_range(1..=6), random.random_range(1..=24))
            .spares(random.random_range(0..=2))
            .zones(random.random_range(0..=3))
            .backups(random.random_range(0..=3));
        let mut map = layout.found();
        for number in 0..CHANGES {
            let before = map.clone();
            let change = disturb(&mut map, layout, 100 + number, random);
            check_step(&before, change.as_ref(), &map);
            if targets(&map) != targets(&before) {
                check_targets(&map);
                let mut again = map.clone();
                Roster::of(&map).plan(&mut again.shards);
                assert_eq!(again, map, "planning again must change nothing");
            }
        }
        Vec::from_iter(map.members.keys().copied()).into_iter().for_each(|node| restart(&mut map, node.0));
        settle(&mut map);
        check_targets(&map);
        assert!(map.placements().all(|(shard, _)| ShardState::of(&map, shard, |_| true) == ShardState::Healthy));
    }
}
