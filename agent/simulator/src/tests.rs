//! The fixed seeds, the planted bugs, and the proof that a seed replays.

use std::collections::BTreeSet;
use std::io;

use rayon::prelude::*;

use crate::faults::Fault;
use crate::{Counts, Plant, Rule, run, run_traced};

const QUICK_SEEDS: u64 = 200;

/// The search for a planted bug stops at the first seed that catches it, which is far sooner.
const MOST_SEEDS_FOR_A_PLANT: u64 = 2000;

#[test]
fn the_guarantees_hold_under_every_kind_of_fault() {
    let verdicts: Vec<_> = (0..QUICK_SEEDS).into_par_iter().map(|seed| run(seed, None)).collect();
    let mut counts = Counts::default();
    for (seed, verdict) in verdicts.iter().enumerate() {
        assert_eq!(verdict.violation, None, "replay it with `gridiron-simulator --seed {seed}`");
        counts.merge(&verdict.counts);
    }
    for fault in Fault::ALL {
        assert!(counts.get("faults", &format!("{fault:?}")) > 0, "no {fault:?} in\n{counts}");
    }
    for event in ["Promoted", "HandedOver", "CopyAdded", "CopyDropped", "Replaced", "Repaired", "LossAccepted"] {
        assert!(counts.get("events", event) > 0, "no {event} in\n{counts}");
    }
    assert!(counts.get("work", "commits").min(counts.get("work", "reads")) > 10 * QUICK_SEEDS, "{counts}");
}

/// Some seed must break `rule` with the bug, and nothing without it.
fn check_caught(plant: Plant, rule: Rule) {
    let catches = |seed: &u64| run(*seed, Some(plant)).violation.is_some_and(|violation| violation.rule == rule);
    let seed = (0..MOST_SEEDS_FOR_A_PLANT).find(catches).expect("some seed catches the bug");
    assert_eq!(run(seed, None).violation, None, "seed {seed}");
}

#[test]
fn acknowledging_before_the_backup_has_synced_is_caught() {
    check_caught(Plant::AcknowledgeBeforeSync, Rule::WriteMissing);
}

#[test]
fn serving_without_a_lease_is_caught() {
    check_caught(Plant::ServeWithoutLease, Rule::WriteMissing);
}

#[test]
fn promoting_a_copy_that_is_not_in_sync_is_caught() {
    check_caught(Plant::PromoteStaleCopy, Rule::WriteMissing);
}

#[test]
fn applying_a_retried_request_twice_is_caught() {
    check_caught(Plant::ApplyRetryTwice, Rule::AppliedTwice);
}

#[test]
fn a_seed_replays_step_for_step_with_a_trace_or_without() {
    let mut fingerprints = BTreeSet::new();
    for seed in 0..16 {
        let verdict = run(seed, None);
        assert_eq!(run_traced(seed, None, io::sink), verdict, "seed {seed}");
        assert!(fingerprints.insert(verdict.fingerprint), "seed {seed} is another's run");
    }
}
