//! Finds deadlocks among the waits that the nodes report.

use std::collections::BTreeSet;

use gridiron_shared::TransactionId;

/// A transaction that waits, and the one that holds what it wants.
pub type Wait = (TransactionId, TransactionId);

/// Whether `waiter` is the youngest in some cycle of waits. Every waiter asks this of itself, so each cycle loses
/// exactly one transaction, and the oldest is never lost.
pub fn must_yield(waiter: TransactionId, waits: &BTreeSet<Wait>) -> bool {
    let mut seen = BTreeSet::new();
    let mut frontier = vec![waiter];
    while let Some(from) = frontier.pop() {
        for &(_, holder) in waits.range((from, TransactionId::default())..).take_while(|(other, _)| *other == from) {
            if holder == waiter {
                return true;
            }
            if holder < waiter && seen.insert(holder) {
                frontier.push(holder);
            }
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    fn victims(waits: &[(u64, u64)]) -> Vec<u64> {
        let id = |sequence| TransactionId { sequence, ..TransactionId::default() };
        let waits = waits.iter().map(|&(waiter, holder)| (id(waiter), id(holder))).collect();
        (0..10).filter(|&waiter| must_yield(id(waiter), &waits)).collect()
    }

    #[test]
    fn each_cycle_loses_its_youngest_and_nobody_else() {
        assert_eq!(victims(&[(1, 2), (2, 3)]), [0; 0]);
        assert_eq!(victims(&[(1, 2), (2, 1)]), [2]);
        assert_eq!(victims(&[(1, 5), (5, 3), (3, 1), (9, 1)]), [5]);
        assert_eq!(victims(&[(1, 2), (2, 1), (1, 7), (7, 1)]), [2, 7]);
    }
}
