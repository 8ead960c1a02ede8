//! A warden and its holders on one clock, with Raft reduced to a map and a switch.

use std::collections::BTreeMap;

use gridiron_shared::ShardId;

use super::*;
use crate::Liveness;
use crate::lease::Holder;
use crate::limits::{CALM, LEASE, LONG_LEASE, SILENCE_AT_START};
use crate::map::tests::founded;

const REPLACE_AFTER: Duration = Duration::from_secs(20);
const STEP: Duration = Duration::from_millis(5);

fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

struct World {
    now: Duration,
    map: ClusterMap,
    warden: Warden,
    holders: BTreeMap<NodeId, Holder>,
    /// Those that send nothing, and those of them that also refuse connections.
    silent: BTreeSet<u64>,
    crashed: BTreeSet<u64>,
    /// Those whose answers are lost.
    deaf: BTreeSet<u64>,
    /// Those to which no map comes.
    lagging: BTreeSet<u64>,
    /// The first cannot reach the second.
    dead_links: BTreeSet<(u64, u64)>,
    has_quorum: bool,
    /// How long an answer takes, and the answers that are on their way, each with when it arrives.
    delay: Duration,
    answers: Vec<(Duration, NodeId, LeaseAnswer)>,
    committed: Vec<MapChange>,
    abdications: usize,
}

impl World {
    /// Node 1 has just been elected.
    fn new(nodes: u64, succession: Succession) -> World {
        let (mut map, now) = (founded(nodes, 12), Duration::from_secs(100));
        (1..=nodes).for_each(|node| assert!(map.start(NodeId(node), None).is_ok()));
        World {
            now,
            warden: Warden::new(Term { number: 1, leader: NodeId(1) }, succession, REPLACE_AFTER, &map, now),
            holders: map.members.keys().map(|&node| (node, Holder::new(node))).collect(),
            map,
            silent: BTreeSet::new(),
            crashed: BTreeSet::new(),
            deaf: BTreeSet::new(),
            lagging: BTreeSet::new(),
            dead_links: BTreeSet::new(),
            has_quorum: true,
            delay: Duration::ZERO,
            answers: Vec::new(),
            committed: Vec::new(),
            abdications: 0,
        }
    }

    fn settled(nodes: u64) -> World {
        let mut world = World::new(nodes, Succession::ColdStart);
        world.run(SILENCE);
        world
    }

    fn crash(&mut self, node: u64) {
        self.silent.insert(node);
        self.crashed.insert(node);
    }

    fn step(&mut self) {
        self.now += STEP;
        for (node, holder) in self.holders.iter_mut().filter(|(node, _)| !self.silent.contains(&node.0)) {
            if !self.lagging.contains(&node.0) {
                holder.applied(&self.map, Some(self.map.members[node].started));
            }
            for &other in self.map.members.keys() {
                let is_dead = self.dead_links.contains(&(node.0, other.0)) || self.silent.contains(&other.0);
                if is_dead { holder.doubt(other, self.now) } else { holder.reached(other) }
            }
            if (self.now + STEP * node.0 as u32).as_millis().is_multiple_of(RENEWAL_INTERVAL.as_millis()) {
                self.warden.request(holder.request(self.now), &self.map, self.now);
            }
        }
        for node in self.crashed.iter().copied().map(NodeId) {
            self.warden.refused(node, self.map.members[&node].started, self.now);
        }
        self.warden.poll(&self.map, self.now).into_iter().for_each(|action| self.carry_out(action));
        for (_, node, answer) in self.answers.extract_if(.., |(arrival, ..)| *arrival <= self.now) {
            self.holders.get_mut(&node).unwrap().answered(answer, self.now);
        }
    }

    fn carry_out(&mut self, action: Action) {
        match action {
            Action::Confirm if self.has_quorum => {
                let voters = self.map.members.keys().copied().take(3).collect();
                self.warden.confirmed(&self.map, &voters, self.now);
            }
            Action::Confirm => self.warden.unconfirmed(),
            Action::Answer(node, _) if self.deaf.contains(&node.0) => {}
            Action::Answer(node, answer) => self.answers.push((self.now + self.delay, node, answer)),
            Action::Commit { ticket, change, clearance, .. } => {
                assert!(clearance.covers(&change, &self.map, self.warden.term()));
                assert!(change.deposes(&self.map).iter().all(|node| !self.has_lease(node.0)), "{change:?}");
                self.map.apply(&change).unwrap();
                self.committed.push(change);
                self.warden.finish(ticket);
            }
            Action::Abdicate => self.abdications += 1,
        }
    }

    fn run(&mut self, time: Duration) {
        (0..time.as_millis() / STEP.as_millis()).for_each(|_| self.step());
    }

    /// How long it takes until one more change is committed.
    fn time_to_change(&mut self) -> Duration {
        let (began, before) = (self.now, self.committed.len());
        while self.committed.len() == before {
            assert!(self.now < began + 2 * REPLACE_AFTER, "nothing changes");
            self.step();
        }
        self.now - began
    }

    fn has_lease(&self, node: u64) -> bool {
        self.holders[&NodeId(node)].has_lease(self.now)
    }

    fn down(&self) -> Vec<u64> {
        self.map.members.keys().filter(|node| !self.map.is_up(**node)).map(|node| node.0).collect()
    }
}

#[test]
fn leases_never_lapse_while_all_is_well() {
    let mut world = World::settled(5);
    for _ in 0..2000 {
        world.step();
        assert!((1..=5).all(|node| world.has_lease(node)));
    }
    assert_eq!((world.committed, world.abdications), (Vec::new(), 0));
}

#[test]
fn a_crashed_node_is_down_when_its_lease_ends_and_replaced_after_the_grace() {
    let mut world = World::settled(3);
    world.crash(3);
    assert!(world.time_to_change() <= with_drift(LEASE));
    assert_eq!(world.down(), [3]);
    assert!(world.time_to_change().abs_diff(REPLACE_AFTER) < LEASE);
    world.run(2 * REPLACE_AFTER);
    assert_eq!(world.committed[1..], [MapChange::Replace { node: NodeId(3) }]);
}

#[test]
fn a_node_that_is_silent_deaf_or_behind_is_down_until_that_ends() {
    type Fault = fn(&mut World) -> &mut BTreeSet<u64>;
    for fault in [(|world| &mut world.silent) as Fault, |world| &mut world.deaf, |world| &mut world.lagging] {
        let mut world = World::settled(3);
        fault(&mut world).insert(2);
        world.map.apply(&MapChange::SetBackups { backups: 2 }).unwrap();
        let time = world.time_to_change();
        assert!(time > SILENCE - LEASE && time < SILENCE + 2 * LEASE, "{time:?}");
        world.run(5 * SILENCE);
        assert_eq!((world.down(), world.committed.len(), world.has_lease(2)), (vec![2], 1, false));

        fault(&mut world).clear();
        world.run(LEASE);
        assert_eq!((world.down(), world.has_lease(2)), (vec![], true));
    }
}

#[test]
fn nodes_that_fail_together_go_down_in_one_change_however_each_fails() {
    for crashed in [&[][..], &[4], &[4, 5]] {
        let mut world = World::settled(5);
        world.silent.extend([4, 5]);
        world.crashed.extend(crashed);
        world.time_to_change();
        assert_eq!(world.down(), [4, 5]);
    }
}

#[test]
fn a_leader_that_was_paused_or_cut_off_calls_nobody_down() {
    let mut world = World::settled(5);
    world.now += 10 * SILENCE;
    world.run(SILENCE);

    world.has_quorum = false;
    world.silent.extend([2, 3, 4]);
    world.crash(5);
    world.run(10 * SILENCE);
    assert!(!world.has_lease(1));
    (world.has_quorum, world.silent, world.crashed) = (true, BTreeSet::new(), BTreeSet::new());
    world.run(2 * SILENCE);
    assert_eq!((world.committed, world.abdications), (Vec::new(), 0));
}

#[test]
fn a_new_leader_waits_out_a_lease_and_counts_the_silence_of_the_old_one() {
    let succession = Succession::Follows { leader: NodeId(2), silence: 10 * SILENCE };
    let mut world = World::new(3, succession);
    world.crash(2);
    assert_eq!(world.time_to_change(), with_drift(LEASE));

    let mut world = World::new(3, succession);
    world.map.has_long_leases = true;
    world.crash(2);
    assert_eq!(world.time_to_change(), with_drift(LONG_LEASE));

    let mut world = World::new(3, succession);
    world.silent.insert(2);
    assert!(world.time_to_change().abs_diff(PREDECESSOR_GRACE) < 2 * RENEWAL_INTERVAL);

    let mut world = World::new(3, succession);
    world.run(2 * SILENCE);
    assert_eq!(world.committed, []);
}

#[test]
fn leases_are_long_for_as_long_as_answers_are_slow() {
    let mut world = World::settled(3);
    world.delay = LEASE + RENEWAL_INTERVAL;
    world.run(SILENCE);
    for _ in 0..5000 {
        world.step();
        assert!((1..=3).all(|node| world.has_lease(node)));
    }
    world.delay = Duration::ZERO;
    assert!(world.time_to_change() > CALM);
    assert!(world.holders.values().all(|holder| holder.ends() <= world.now + LEASE));
    assert_eq!(world.committed, [true, false].map(|are_allowed| MapChange::SetLongLeases { are_allowed }));
}

#[test]
fn members_get_longer_to_appear_when_the_whole_cluster_starts() {
    let mut world = World::new(3, Succession::ColdStart);
    world.crash(3);
    assert!(world.time_to_change().abs_diff(SILENCE_AT_START) < LEASE);
}

#[test]
fn a_lease_stays_withheld_until_the_change_is_finished() {
    let mut world = World::settled(3);
    let (shard, epoch) = (ShardId::REPLICATED, world.map.replicated.epoch);
    let ticket = world.warden.propose(MapChange::DropCopy { shard, epoch, node: NodeId(3) }, &world.map);
    world.now += with_drift(LEASE);
    let actions = world.warden.poll(&world.map, world.now);
    assert!(matches!(actions[..], [Action::Commit { .. }, Action::Confirm]));
    world.carry_out(Action::Confirm);
    world.run(2 * SILENCE);
    assert_eq!((world.has_lease(2), world.has_lease(3)), (true, false));
    world.warden.finish(ticket);
    world.run(LEASE);
    assert!(world.has_lease(3));
}

#[test]
fn a_request_is_answered_only_after_a_confirmation_that_began_later() {
    let World { mut warden, holders, map, mut now, .. } = World::settled(2);
    let voters = [NodeId(1)].into();
    now += SILENCE;
    assert_eq!(warden.poll(&map, now).pop(), Some(Action::Confirm));
    warden.request(holders[&NodeId(2)].request(now), &map, now);
    warden.confirmed(&map, &voters, now);
    let is_for_it = |action: &Action| matches!(action, Action::Answer(NodeId(2), answer) if answer.asked == now);
    assert!(!warden.poll(&map, now + TICK).iter().any(is_for_it));
    warden.confirmed(&map, &voters, now + TICK);
    assert!(warden.poll(&map, now + TICK).iter().any(is_for_it));
}

#[test]
fn a_grant_counts_from_the_asking_and_only_once_its_epoch_is_applied() {
    let World { mut map, .. } = World::settled(2);
    let (mut holder, run) = (Holder::new(NodeId(2)), Some(map.members[&NodeId(2)].started));
    holder.applied(&map, run);
    map.apply(&MapChange::SetBackups { backups: 0 }).unwrap();
    let answer = LeaseAnswer { leader: NodeId(1), run, asked: millis(1000), grant: Some(map.epoch), length: LEASE };
    holder.answered(answer, millis(1100));
    holder.answered(LeaseAnswer { run: Some(Epoch(1)), grant: Some(Epoch(1)), ..answer }, millis(1100));
    assert!(!holder.has_lease(millis(1100)));
    holder.applied(&map, run);
    assert_eq!(holder.ends(), millis(1000) + LEASE);
}

#[test]
fn a_node_that_has_stopped_goes_down_on_silence_and_never_comes_up() {
    let mut world = World::settled(3);
    world.map.apply(&MapChange::Stop { node: NodeId(3), run: world.map.members[&NodeId(3)].started }).unwrap();
    world.run(2 * SILENCE);
    assert_eq!((world.map.members[&NodeId(3)].liveness, world.has_lease(3)), (Liveness::Stopping, false));
    world.silent.insert(3);
    world.time_to_change();
    world.silent.clear();
    world.run(2 * SILENCE);
    assert_eq!(world.map.members[&NodeId(3)].liveness, Liveness::Down);
}

#[test]
fn one_end_of_each_dead_link_is_down_for_as_long_as_it_is_dead() {
    type Links = &'static [(u64, u64)];
    let cases: [(Links, &[u64]); 5] = [
        (&[(2, 3)], &[3]),
        (&[(2, 1)], &[2]),
        (&[(1, 4)], &[4]),
        (&[(2, 3), (2, 4)], &[2]),
        (&[(2, 3), (4, 5)], &[3, 5]),
    ];
    for (links, evicted) in cases {
        let mut world = World::settled(5);
        world.dead_links.extend(links);
        assert!(world.time_to_change() < SILENCE + LEASE);
        world.run(10 * SILENCE);
        assert_eq!((&world.down()[..], world.committed.len()), (evicted, evicted.len()));
        world.dead_links.clear();
        world.run(LEASE);
        assert_eq!((world.down(), world.abdications), (vec![], 0));
    }
}

#[test]
fn a_pause_shorter_than_the_silence_evicts_nobody() {
    let mut world = World::settled(3);
    world.silent.insert(3);
    world.run(SILENCE - LEASE);
    world.silent.clear();
    world.run(2 * SILENCE);
    assert_eq!(world.committed, []);
}

#[test]
fn a_leader_that_the_others_cannot_reach_abdicates_and_calls_none_of_them_down() {
    let mut unheard = World::settled(3);
    unheard.silent.extend([2, 3]);
    let mut accused = World::settled(3);
    accused.dead_links.extend([(2, 1), (3, 1)]);
    for mut world in [unheard, accused] {
        world.run(SILENCE + LEASE);
        assert_eq!((world.committed, world.abdications), (Vec::new(), 1));
    }
}
