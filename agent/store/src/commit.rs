//! The steps of a commit on a primary. Each logs an entry, which the caller then makes durable here and on the copies.

use std::collections::{BTreeMap, BTreeSet};

use gridiron_shared::{Epoch, Error, Mark, Result, ShardId, TableId, Timestamp, TransactionId, Vote};

use crate::history::Entry;
use crate::kept::moved;
use crate::log::Position;
use crate::shard::{self, Change, Loader, Outcome, Pending, Shard};
use crate::store::Store;

/// Shards that this node leads, each with its reign.
pub type Reigns = BTreeMap<ShardId, Epoch>;

/// How far the log and the copies must get for some entries to be durable.
#[derive(Clone, Debug, Default)]
pub struct Logged {
    pub position: Position,
    /// The reign and the index, for each shard that other copies follow.
    pub marks: Vec<(ShardId, Epoch, u64)>,
}

/// What the home adds to its vote, which makes it the commit.
#[derive(Clone, Debug)]
pub struct Decision {
    /// The shards that have prepared.
    pub participants: Vec<ShardId>,
    /// Whether the coordinator is another node, which might miss the answer.
    pub is_for_another_node: bool,
}

/// A transaction that has voted in a shard and whose outcome is not known there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Prepared {
    pub transaction: TransactionId,
    pub vote: Vote,
    pub tables: BTreeSet<TableId>,
}

impl Store {
    /// Appends one record with an entry for each shard that has `changes`, and applies them. `changes` is told
    /// whether other copies follow the shard.
    fn record(
        &self,
        reigns: &Reigns,
        mut changes: impl FnMut(&mut Shard, bool) -> Result<Vec<Change>>,
    ) -> Result<Logged> {
        let log = self.log()?;
        let kept: Vec<_> = reigns.keys().map(|&shard| self.kept(shard)).collect();
        // Locked in order and held over the append, so that each shard applies its entries in the log's order.
        let mut states: Vec<_> = kept.iter().map(|kept| kept.state.lock()).collect();
        let (mut entries, mut steps) = (Vec::new(), Vec::new());
        for (place, (&id, &reign)) in reigns.iter().enumerate() {
            let last = states[place].mark.unwrap_or_default();
            let shard = states[place].led(reign).ok_or_else(|| moved(id))?;
            let changes = changes(shard, kept[place].outbox.lock().is_some())?;
            let arenas = match changes.first() {
                None => continue,
                Some(Change::Prepare { transaction, .. }) => {
                    shard::arenas(shard.pending.get(transaction).into_iter().flat_map(Pending::partitions))
                }
                Some(_) => BTreeSet::new(),
            };
            let bytes = postcard::to_stdvec(&changes).map_err(Error::internal)?.into();
            let mark = Mark { epoch: reign, index: last.index + 1 };
            entries.push(Entry { shard: id, mark, previous: last.epoch, arenas, changes: bytes });
            steps.push((place, changes));
        }
        if entries.is_empty() {
            return Ok(Logged::default());
        }
        let payload = postcard::to_stdvec(&entries).map_err(Error::internal)?;
        let begins = steps.iter().any(|(_, changes)| matches!(changes[0], Change::Prepare { .. }));
        let position = if begins { log.append_new(&payload) } else { log.append_ending(&payload) }?;
        let (mut loader, mut marks) = (Loader::new(&self.shelf), Vec::new());
        for (entry, (place, changes)) in entries.into_iter().zip(steps) {
            states[place].note_logged(&entry);
            let shard = states[place].live.as_mut().expect("a shard that is led is live");
            self.fatal(changes.into_iter().try_for_each(|change| shard.apply(change, &mut loader)))?;
            if let Some(outbox) = &mut *kept[place].outbox.lock() {
                marks.push((entry.shard, entry.mark.epoch, entry.mark.index));
                outbox.push_back(entry);
            }
        }
        Ok(Logged { position, marks })
    }

    /// Logs a transaction's writes to these shards with its vote.
    pub fn prepare(&self, transaction: TransactionId, reigns: &Reigns, vote: Vote) -> Result<Logged> {
        self.record(reigns, |shard, _| Ok(vec![prepare(shard, transaction, vote)?]))
    }

    /// Prepares and commits in one record, to be [published](Store::publish) once that is durable. Several shards can
    /// share such a record only while no copy follows any of them, since copies fail over one by one: otherwise it
    /// logs nothing, and gives `None`.
    pub fn decide(
        &self,
        transaction: TransactionId,
        reigns: &Reigns,
        vote: Vote,
        decision: &Decision,
    ) -> Result<Option<Logged>> {
        let mut needs_two_steps = false;
        let logged = self.record(reigns, |shard, is_followed| {
            needs_two_steps = is_followed && reigns.len() > 1;
            if needs_two_steps {
                return Err(moved(shard.id));
            }
            let mut changes = vec![prepare(shard, transaction, vote)?, Change::Commit { transaction, at: vote.at }];
            let may_be_asked = is_followed || decision.is_for_another_node || !decision.participants.is_empty();
            if shard.id == vote.home && may_be_asked {
                let outcome = Outcome { at: vote.at, participants: decision.participants.clone() };
                changes.push(Change::Remember { transaction, outcome });
            }
            Ok(changes)
        });
        if needs_two_steps { Ok(None) } else { logged.map(Some) }
    }

    /// Ends a transaction in one shard: a prepared one with the commit timestamp that its home holds, or any with
    /// none, to abort it. Nothing need wait for the ending to be durable, since the home can tell it again.
    pub fn finish(
        &self,
        transaction: TransactionId,
        shard: ShardId,
        reign: Epoch,
        committed: Option<Timestamp>,
    ) -> Result<()> {
        let reigns = [(shard, reign)].into();
        self.record(&reigns, |shard, _| {
            let pending = shard.pending.get(&transaction);
            let voted = pending.is_some_and(|pending| pending.vote.is_some());
            Ok(match committed {
                _ if pending.is_some_and(|pending| pending.committed.is_some()) => Vec::new(),
                _ if !voted => {
                    shard.discard(transaction);
                    Vec::new()
                }
                Some(at) => vec![Change::Commit { transaction, at }],
                None => vec![Change::Abort { transaction }],
            })
        })?;
        self.publish(transaction, &reigns)
    }

    /// Makes a committed transaction's writes visible, in those of the shards that are still led.
    pub fn publish(&self, transaction: TransactionId, reigns: &Reigns) -> Result<()> {
        self.fatal(reigns.iter().try_for_each(|(&shard, &reign)| {
            self.kept(shard).state.lock().led(reign).map_or(Ok(()), |shard| shard.publish(transaction))
        }))
    }

    /// All that has been logged for these shards so far.
    pub fn logged(&self, reigns: &Reigns) -> Result<Logged> {
        let mut marks = Vec::new();
        for (&shard, &reign) in reigns {
            let kept = self.kept(shard);
            let mut state = kept.state.lock();
            state.led(reign).ok_or_else(|| moved(shard))?;
            marks.extend(state.mark.filter(|_| kept.outbox.lock().is_some()).map(|mark| (shard, reign, mark.index)));
        }
        Ok(Logged { position: self.log()?.next(), marks })
    }

    /// Returns once this node's log is durable up to `position`.
    pub fn sync(&self, position: Position) -> Result<()> {
        self.log()?.sync(position)
    }

    /// Syncs the log, and records that it is synced.
    pub fn close(&self) -> Result<()> {
        self.log.get().map_or(Ok(()), crate::log::Log::confirm)
    }

    pub fn prepared(&self, shard: ShardId) -> Result<Vec<Prepared>> {
        self.live(shard, |shard| {
            let prepared = shard.pending.iter().filter_map(|(&transaction, pending)| {
                Some(Prepared { transaction, vote: pending.vote?, tables: pending.table_ids().collect() })
            });
            Ok(prepared.collect())
        })
    }

    /// When a transaction committed, if `home` remembers it.
    pub fn outcome(&self, home: ShardId, reign: Epoch, transaction: TransactionId) -> Result<Option<Timestamp>> {
        self.led(home, reign, |shard| Ok(shard.outcomes.get(&transaction).map(|outcome| outcome.at)))
    }

    pub fn outcomes(&self, home: ShardId, reign: Epoch) -> Result<BTreeMap<TransactionId, Outcome>> {
        self.led(home, reign, |shard| Ok(shard.outcomes.clone()))
    }

    /// Drops outcomes that nobody will ask for again.
    pub fn forget(&self, home: ShardId, reign: Epoch, transactions: &[TransactionId]) -> Result<()> {
        let forget = |_: &mut _, _| Ok(vec![Change::Forget { transactions: transactions.to_vec() }]);
        self.record(&[(home, reign)].into(), forget).map(drop)
    }
}

/// A home to which the transaction has written nothing prepares with no writes.
fn prepare(shard: &Shard, transaction: TransactionId, vote: Vote) -> Result<Change> {
    let writes = shard.pending.get(&transaction).map_or(Ok(Vec::new()), Pending::stored_writes)?;
    Ok(Change::Prepare { transaction, vote, writes })
}
