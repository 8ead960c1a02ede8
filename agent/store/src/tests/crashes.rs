//! Seeded power cuts at any point in commits, checkpoints and recovery itself.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::Prepared;

/// A transaction's effect: it deletes `removed` and adds `added`, on both shards.
#[derive(Clone, Default)]
struct Effect {
    added: std::ops::Range<i64>,
    removed: Vec<i64>,
}

#[derive(Default)]
struct Model {
    rows: BTreeSet<i64>,
    number: u64,
    next_id: i64,
    /// The transaction that the power cut interrupted, which may be there whole.
    interrupted: Effect,
    /// The prepared transactions, with what their homes decided, until that is known to be on disk here.
    prepared: BTreeMap<u64, bool>,
    /// Commits for which this store is the home.
    decided: Vec<u64>,
}

impl Model {
    fn with(&self, effect: &Effect) -> BTreeSet<i64> {
        self.rows.iter().copied().filter(|id| !effect.removed.contains(id)).chain(effect.added.clone()).collect()
    }

    fn step(&mut self, store: &Store, random: &mut StdRng) -> Result<()> {
        match random.random_range(0..8) {
            0 => return store.checkpoint(),
            1 => return store.maintain(at(self.number)),
            2 => {
                return store.export(SHARDS[1], store.reigns()[&SHARDS[1]]).map(|_| store.unfollow(SHARDS[1]));
            }
            _ => self.number += 1,
        }
        let rows = if random.random_ratio(1, 25) { MANY } else { random.random_range(2..200) };
        let removed = self.rows.range(random.random_range(0..=self.next_id)..).take(3).copied().collect();
        let effect = Effect { added: self.next_id..self.next_id + rows, removed };
        self.next_id += rows;
        assert_eq!(store.stage(self.number, 0, true, effect.removed.iter().copied())?, Staging::Done);
        assert_eq!(store.stage(self.number, 1, false, effect.added.clone())?, Staging::Done);
        if random.random() {
            self.interrupted = effect;
            store.vote(self.number, true)?;
            let effect = std::mem::take(&mut self.interrupted);
            self.rows = self.with(&effect);
            self.decided.push(self.number);
            return Ok(());
        }
        store.vote(self.number, false)?;
        let commits = random.random_ratio(3, 4);
        self.prepared.insert(self.number, commits);
        if commits {
            self.rows = self.with(&effect);
        }
        if random.random_ratio(1, 4) {
            store.checkpoint()?;
        }
        store.end(self.number, commits)
    }

    fn check(&mut self, store: &Store, seed: u64) -> Result<()> {
        for Prepared { transaction: id, .. } in [store.prepared(SHARDS[0])?, store.prepared(SHARDS[1])?].concat() {
            store.end(id.sequence, self.prepared.get(&id.sequence) == Some(&true))?;
        }
        let (found, interrupted) = (store.ids_at(self.number), std::mem::take(&mut self.interrupted));
        assert!(found == self.rows || found == self.with(&interrupted), "seed {seed}");
        self.rows = found;
        for &number in &self.decided {
            assert_eq!(
                store.outcome(SHARDS[0], store.reigns()[&SHARDS[0]], transaction(number))?,
                Some(at(number)),
                "seed {seed}"
            );
        }
        Ok(())
    }
}

#[test]
fn a_power_cut_keeps_every_acknowledged_commit_and_no_part_of_another() {
    for seed in 0..12 {
        let mut random = StdRng::seed_from_u64(seed);
        let (mut disk, mut model) = (simulated().0, Model::default());
        for _ in 0..10 {
            disk.fail_after(random.random_range(1..120));
            let run: Result<()> = open(disk.clone()).and_then(|store| {
                model.check(&store, seed)?;
                loop {
                    model.step(&store, &mut random)?;
                }
            });
            assert!(run.as_ref().unwrap_err().message.contains("the power is off"), "seed {seed}: {run:?}");
            // Otherwise only the process has died, and the page cache lives on.
            if random.random_ratio(3, 4) {
                disk = disk.after_power_cut(&mut random);
            }
        }
        disk.fail_after(0);
        model.check(&open(disk).unwrap(), seed).unwrap();
    }
}
