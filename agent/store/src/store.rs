//! The store as its node sees it: staging, the steps of a commit, scans and upkeep.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use gridiron_shared::{Epoch, Error, Result, ShardId, SqlState, TableId, Timestamp, TransactionId, Vote};
use parking_lot::{Mutex, MutexGuard, RwLock};

use crate::files::FileSystem;
use crate::log::{Log, Position};
use crate::piece::{Piece, ReadView};
use crate::rows::{Batch, Shape};
use crate::shard::{Change, Entry, Kept, Loader, Outcome, Pending, Shard, Staging};

/// A log past this size forces a checkpoint. It bounds the tails, and the time that a restart takes.
const CHECKPOINT_LOG_BYTES: u64 = 16 << 20;

pub struct Store {
    pub(crate) files: Arc<dyn FileSystem>,
    /// Absent until the store is created.
    pub(crate) log: OnceLock<Log>,
    pub(crate) shards: RwLock<BTreeMap<ShardId, Arc<Kept>>>,
    /// Held by whoever checkpoints, adds or removes shards.
    pub(crate) upkeep: Mutex<()>,
    /// Whether a checkpoint began and did not end.
    pub(crate) checkpoint_owed: AtomicBool,
    /// Set if memory may no longer match the log.
    pub(crate) failure: OnceLock<Error>,
}

/// A transaction that has voted here and whose outcome is not known here.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Prepared {
    pub vote: Vote,
    pub shards: BTreeSet<ShardId>,
    pub tables: BTreeSet<TableId>,
}

impl Store {
    pub(crate) fn log(&self) -> Result<&Log> {
        self.log.get().ok_or_else(|| Error::internal("the store has not been created"))
    }

    pub(crate) fn kept(&self, shard: ShardId) -> Result<Arc<Kept>> {
        let missing =
            || Error::new(SqlState::DATA_CORRUPTED, format!("shard {shard} is not in this node's data directory"));
        self.shards.read().get(&shard).cloned().ok_or_else(missing)
    }

    fn all_kept(&self) -> Vec<Arc<Kept>> {
        self.shards.read().values().cloned().collect()
    }

    /// The shards that are here, each with the last epoch in its history.
    pub fn shards(&self) -> BTreeMap<ShardId, Epoch> {
        self.shards.read().iter().map(|(id, kept)| (*id, kept.state.lock().epoch)).collect()
    }

    /// Why the store can take no more writes. Only a restart, which recovers from the disk, mends it.
    pub fn failure(&self) -> Option<Error> {
        self.failure.get().cloned().or_else(|| self.log.get()?.failure())
    }

    fn fatal<T>(&self, result: Result<T>) -> Result<T> {
        result.inspect_err(|error| _ = self.failure.set(error.clone()))
    }

    pub fn scan(&self, shard: ShardId, table: TableId, view: &ReadView) -> Result<Vec<Piece>> {
        self.kept(shard)?.state.lock().scan(table, view)
    }

    /// The live rows and the bytes of each of a shard's partitions.
    pub fn sizes(&self, shard: ShardId) -> Vec<(TableId, u64, u64)> {
        let Ok(kept) = self.kept(shard) else { return Vec::new() };
        let shard = kept.state.lock();
        let sizes = shard.partitions.iter().map(|(table, partition)| {
            (*table, partition.live_rows(), partition.runs.iter().map(|run| run.size_bytes as u64).sum())
        });
        sizes.collect()
    }

    pub fn insert(
        &self,
        shard: ShardId,
        transaction: TransactionId,
        statement: u32,
        shape: &Arc<Shape>,
        rows: &Batch,
    ) -> Result<Staging> {
        self.kept(shard)?.state.lock().insert(transaction, statement, shape, rows)
    }

    /// Deletes the rows with these `keys`, which have the shape's [`Shape::of_key`].
    pub fn delete(
        &self,
        shard: ShardId,
        transaction: TransactionId,
        statement: u32,
        shape: &Arc<Shape>,
        keys: &Batch,
    ) -> Result<Staging> {
        self.kept(shard)?.state.lock().delete(transaction, statement, shape, keys)
    }

    /// Whether [`Store::spill`] has work to do.
    pub fn should_spill(&self, shard: ShardId, transaction: TransactionId) -> bool {
        self.kept(shard).is_ok_and(|kept| kept.should_seal(transaction, Pending::is_full))
    }

    /// Whether [`Store::seal`] has work to do.
    pub fn should_seal(&self, shard: ShardId, transaction: TransactionId) -> bool {
        self.kept(shard).is_ok_and(|kept| kept.should_seal(transaction, Pending::is_too_large_for_log))
    }

    /// Moves a growing transaction's rows from memory to arenas. It may go on writing meanwhile.
    pub fn spill(&self, shard: ShardId, transaction: TransactionId) -> Result<()> {
        self.kept(shard)?.seal(&*self.files, transaction, Pending::is_full)
    }

    /// Moves a finished transaction's rows to arenas, unless they are few enough for the log.
    pub fn seal(&self, shard: ShardId, transaction: TransactionId) -> Result<()> {
        self.kept(shard)?.seal(&*self.files, transaction, Pending::is_too_large_for_log)
    }

    /// Appends one record with the `changes` of each shard, and applies them. It is not yet durable.
    fn record(
        &self,
        shards: &BTreeSet<ShardId>,
        mut changes: impl FnMut(&mut Shard) -> Result<Vec<Change>>,
    ) -> Result<Position> {
        let log = self.log()?;
        self.failure().map_or(Ok(()), Err)?;
        let kept = shards.iter().map(|&shard| self.kept(shard)).collect::<Result<Vec<_>>>()?;
        // Locked in order and held over the append, so that each shard applies its entries in the log's order.
        let mut locked: BTreeMap<ShardId, MutexGuard<Shard>> =
            shards.iter().copied().zip(kept.iter().map(|kept| kept.state.lock())).collect();
        let mut entries = Vec::new();
        for shard in locked.values_mut() {
            let numbered = (shard.index + 1..).zip(changes(shard)?);
            entries.extend(numbered.map(|(index, change)| Entry {
                shard: shard.id,
                epoch: shard.epoch,
                index,
                change,
            }));
        }
        if entries.is_empty() {
            return Ok(Position::default());
        }
        let payload = postcard::to_stdvec(&entries).map_err(Error::internal)?;
        let begins = entries.iter().any(|entry| matches!(entry.change, Change::Prepare { .. }));
        let position = if begins { log.append_new(&payload) } else { log.append_ending(&payload) }?;
        let mut loader = Loader::new(&*self.files);
        for entry in entries {
            self.fatal(locked.get_mut(&entry.shard).expect("each entry's shard is locked").apply(entry, &mut loader))?;
        }
        Ok(position)
    }

    /// Durably prepares a transaction in these shards, each under its present epoch. With an `outcome` it commits in
    /// the same step, and the vote's home shard remembers that for the outcome's participants.
    ///
    /// An error means that it has not committed, unless the store now has a [`Store::failure`].
    pub fn prepare(
        &self,
        transaction: TransactionId,
        epochs: &BTreeMap<ShardId, Epoch>,
        vote: Vote,
        outcome: Option<&Outcome>,
    ) -> Result<()> {
        let shards = epochs.keys().copied().collect();
        let position = self.record(&shards, |shard| {
            shard.epoch = epochs[&shard.id];
            let pending =
                shard.pending.get(&transaction).ok_or_else(|| Error::internal("nothing is staged to prepare"))?;
            let mut changes = vec![Change::Prepare { transaction, vote, writes: pending.stored_writes()? }];
            changes.extend(outcome.map(|outcome| {
                let participants = if shard.id == vote.home { outcome.participants.clone() } else { Vec::new() };
                Change::Commit { transaction, outcome: Outcome { at: outcome.at, participants } }
            }));
            Ok(changes)
        })?;
        self.log()?.sync(position)?;
        self.publish(transaction, &shards)
    }

    /// Ends a transaction: a prepared one with the commit timestamp that its home holds, or any with none, to abort it.
    /// The ending is not synced, since after a crash the home can tell it again.
    pub fn finish(
        &self,
        transaction: TransactionId,
        shards: &BTreeSet<ShardId>,
        committed: Option<Timestamp>,
    ) -> Result<()> {
        self.record(shards, |shard| {
            let voted = shard.pending.get(&transaction).is_some_and(|pending| pending.vote.is_some());
            Ok(match committed {
                _ if !voted => {
                    shard.discard(transaction);
                    Vec::new()
                }
                Some(at) => vec![Change::Commit { transaction, outcome: Outcome { at, participants: Vec::new() } }],
                None => vec![Change::Abort { transaction }],
            })
        })?;
        self.publish(transaction, shards)
    }

    fn publish(&self, transaction: TransactionId, shards: &BTreeSet<ShardId>) -> Result<()> {
        self.fatal(shards.iter().try_for_each(|&shard| self.kept(shard)?.state.lock().publish(transaction)))
    }

    /// Makes all that has been logged durable.
    pub fn sync(&self) -> Result<()> {
        self.log.get().map_or(Ok(()), |log| log.sync(log.next()))
    }

    /// Syncs the log, and records that it is synced.
    pub fn close(&self) -> Result<()> {
        self.log.get().map_or(Ok(()), Log::confirm)
    }

    pub fn prepared(&self) -> BTreeMap<TransactionId, Prepared> {
        let mut found = BTreeMap::new();
        for kept in self.all_kept() {
            let shard = kept.state.lock();
            for (transaction, pending) in &shard.pending {
                let Some(vote) = pending.vote else { continue };
                let new = || Prepared { vote, shards: BTreeSet::new(), tables: BTreeSet::new() };
                let prepared = found.entry(*transaction).or_insert_with(new);
                prepared.shards.insert(shard.id);
                prepared.tables.extend(pending.table_ids());
            }
        }
        found
    }

    /// When a transaction committed, if `home` remembers it. The answer is durable.
    pub fn outcome(&self, home: ShardId, transaction: TransactionId) -> Result<Option<Timestamp>> {
        let at = self.kept(home)?.state.lock().outcomes.get(&transaction).map(|outcome| outcome.at);
        self.failure().map_or_else(|| self.sync(), Err).map(|()| at)
    }

    /// The commits that each shard remembers. They are durable.
    pub fn outcomes(&self) -> Result<Vec<(ShardId, TransactionId, Outcome)>> {
        let mut found = Vec::new();
        for kept in self.all_kept() {
            let shard = kept.state.lock();
            found.extend(shard.outcomes.iter().map(|(transaction, outcome)| (shard.id, *transaction, outcome.clone())));
        }
        if found.is_empty() { Ok(found) } else { self.sync().map(|()| found) }
    }

    /// Drops outcomes that every participant has on disk.
    pub fn forget(&self, home: ShardId, transactions: &[TransactionId]) -> Result<()> {
        self.record(&[home].into(), |_| Ok(vec![Change::Forget { transactions: transactions.to_vec() }])).map(drop)
    }

    pub fn tables(&self) -> BTreeSet<TableId> {
        self.all_kept()
            .iter()
            .flat_map(|kept| kept.state.lock().partitions.keys().copied().collect::<Vec<_>>())
            .collect()
    }

    /// Frees a dropped table's rows. This is not logged: after a restart the caller may need to do it again.
    pub fn drop_table(&self, table: TableId) {
        for kept in self.all_kept() {
            let mut shard = kept.state.lock();
            let dropped = shard.partitions.remove(&table);
            shard.untidy |= dropped.is_some_and(|partition| partition.runs.iter().any(|run| run.segment().is_some()));
        }
    }

    /// Does what is due: forgets the versions below `horizon`, merges segments, frees files and trims the log.
    pub fn maintain(&self, horizon: Timestamp) -> Result<()> {
        let Some(log) = self.log.get() else { return Ok(()) };
        log.confirm()?;
        self.all_kept().iter().for_each(|kept| kept.state.lock().fold(horizon));
        if log.size_bytes() >= CHECKPOINT_LOG_BYTES || self.checkpoint_owed.load(Ordering::Relaxed) {
            return self.checkpoint();
        }
        let _upkeep = self.upkeep.lock();
        let untidy = self.all_kept().into_iter().filter(|kept| kept.state.lock().untidy);
        untidy.map(|kept| kept.checkpoint(&*self.files, log).map(drop)).fold(Ok(()), Result::and)
    }

    /// Checkpoints every shard, and trims the log.
    pub fn checkpoint(&self) -> Result<()> {
        let (_upkeep, log) = (self.upkeep.lock(), self.log()?);
        self.failure().map_or(Ok(()), Err)?;
        self.checkpoint_owed.store(true, Ordering::Relaxed);
        let first = log.roll()?;
        self.all_kept().iter().try_for_each(|kept| kept.checkpoint(&*self.files, log).map(drop))?;
        log.trim(first).inspect(|()| self.checkpoint_owed.store(false, Ordering::Relaxed))
    }
}
