//! What a seed decides before its run begins: the cluster's shape, and how rough its surroundings are.

use std::time::Duration;

use gridiron_node::Sizes;

use crate::dice::Dice;
use crate::faults::Fault;

pub const MOST_MACHINES: usize = 6;

/// About what membership's limits come to. Other values are tried too, since safety must not depend on them.
const PRODUCT_ELECTION_TIMEOUT: Duration = Duration::from_secs(1);
const PRODUCT_CONNECTION_TIMEOUT: Duration = milliseconds(800);

pub const fn milliseconds(count: u64) -> Duration {
    Duration::from_millis(count)
}

#[derive(Debug)]
pub struct Scenario {
    pub founders: usize,
    /// How many of the founders are spares.
    pub spares: usize,
    /// Zero where no zones are set.
    pub zones: usize,
    pub backups: u8,
    pub shards: u16,
    pub sizes: Sizes,
    pub replace_after: Duration,
    /// How long an agent goes without a leader before it will vote for another.
    pub election_timeout: Duration,
    /// How long a connection outlasts the silence of its far end.
    pub connection_timeout: Duration,
    pub clients_per_node: usize,
    /// The usual time for a message, and for a piece of disk work.
    pub latency: Duration,
    pub disk_time: Duration,
    /// How often either takes far longer.
    pub delay_chance: f64,
    pub stall_chance: f64,
    /// How often an agent is slow at something for the whole of its run.
    pub slowness_chance: f64,
    /// Each run has only some kinds of fault, so that those meet each other often.
    pub faults: Vec<Fault>,
    pub faults_at_once: usize,
    pub faults_in_a_row: usize,
    /// Each fault is one that applications should not notice, and strikes a settled cluster on a quiet network.
    pub is_gentle: bool,
    /// The run ends with a loss beyond the guarantees, which an operator accepts.
    pub loses_a_shard: bool,
}

impl Scenario {
    pub fn draw(dice: &Dice) -> Scenario {
        let rough = Scenario::rough(dice);
        if rough.founders < 3 || dice.chance(0.85) {
            return rough;
        }
        Scenario {
            spares: rough.spares.min(rough.founders - 2),
            backups: rough.backups.max(1),
            election_timeout: PRODUCT_ELECTION_TIMEOUT,
            connection_timeout: PRODUCT_CONNECTION_TIMEOUT,
            latency: rough.latency.min(milliseconds(1)),
            disk_time: rough.disk_time.min(milliseconds(2)),
            delay_chance: 0.0,
            stall_chance: 0.0,
            slowness_chance: 0.0,
            faults: Fault::GENTLE.into(),
            faults_at_once: 1,
            is_gentle: true,
            loses_a_shard: false,
            ..rough
        }
    }

    fn rough(dice: &Dice) -> Scenario {
        let founders = dice.one_of([1, 2, 3, 3, 3, 3, 3, 4, 4, 4, 5, 5, MOST_MACHINES]);
        let share = dice.one_of([0.15, 0.3, 1.0]);
        let some = Fault::ALL.into_iter().filter(|_| dice.chance(share));
        let faults_at_once = dice.one_of([1, 2, 2, 3]);
        Scenario {
            founders,
            spares: dice.one_of([0, 0, 0, 1, 1, 2]).min(founders - 1),
            zones: dice.one_of([0, 0, 2, 3]),
            backups: dice.one_of([0, 1, 1, 1, 1, 2, 2]),
            shards: dice.among(1..=6) as u16,
            sizes: Sizes {
                checkpoint_log_bytes: dice.one_of([2 << 10, 16 << 10, 1 << 20]),
                inline_bytes: dice.one_of([256, 1024, 4096]),
            },
            replace_after: milliseconds(dice.one_of([500, 2000, 20_000])),
            election_timeout: dice.one_of([milliseconds(200), PRODUCT_ELECTION_TIMEOUT]),
            connection_timeout: dice.one_of([PRODUCT_CONNECTION_TIMEOUT, Duration::from_secs(5)]),
            clients_per_node: if founders > 4 { 1 } else { dice.among(1..=2) },
            latency: dice.spread(Duration::from_micros(50), milliseconds(3)),
            disk_time: dice.spread(Duration::from_micros(100), milliseconds(8)),
            delay_chance: dice.one_of([0.0, 0.002, 0.02]),
            stall_chance: dice.one_of([0.0, 0.005, 0.05]),
            slowness_chance: dice.one_of([0.0, 0.2, 0.4]),
            faults: some.chain([dice.one_of(Fault::ALL)]).collect(),
            faults_at_once,
            faults_in_a_row: dice.among(3..=8).div_ceil(faults_at_once),
            is_gentle: false,
            loses_a_shard: dice.chance(0.1),
        }
    }
}
