//! The one source of chance in a run.

use std::ops::RangeInclusive;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

/// The generator is named, so that a seed means the same run on every machine.
pub struct Dice(Mutex<Xoshiro256PlusPlus>);

impl Dice {
    pub fn new(seed: u64) -> Dice {
        Dice(Mutex::new(Xoshiro256PlusPlus::seed_from_u64(seed)))
    }

    pub fn generator(&self) -> MutexGuard<'_, Xoshiro256PlusPlus> {
        self.0.lock()
    }

    pub fn chance(&self, probability: f64) -> bool {
        probability > 0.0 && self.generator().random_bool(probability)
    }

    pub fn below(&self, count: usize) -> usize {
        self.generator().random_range(0..count)
    }

    pub fn among(&self, range: RangeInclusive<usize>) -> usize {
        self.generator().random_range(range)
    }

    pub fn one_of<T: Copy, const COUNT: usize>(&self, choices: [T; COUNT]) -> T {
        choices[self.below(COUNT)]
    }

    pub fn pick<T>(&self, choices: impl IntoIterator<Item = T>) -> Option<T> {
        let mut choices = Vec::from_iter(choices);
        (!choices.is_empty()).then(|| choices.swap_remove(self.below(choices.len())))
    }

    /// Any time from `least` to `most`, each as likely.
    pub fn between(&self, least: Duration, most: Duration) -> Duration {
        Duration::from_nanos(self.generator().random_range(least.as_nanos() as u64..=most.as_nanos() as u64))
    }

    /// A time from `least` to `most`, with each doubling as likely as the next.
    pub fn spread(&self, least: Duration, most: Duration) -> Duration {
        let doublings = (most.as_nanos() / least.as_nanos()).ilog2().max(1);
        let floor = least * (1 << self.below(doublings as usize));
        self.between(floor, if floor * 4 > most { most } else { floor * 2 })
    }
}
