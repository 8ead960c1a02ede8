//! What one node knows of the transactions that touch it: its clock, their pins, writes and votes, and who waits.
//!
//! Two rules make snapshots whole. A vote takes its timestamp from the clock, and a reader first moves the clock up to
//! its snapshot and then waits for the votes at or below it. So a commit is either waited for or stamped later than the
//! snapshot. The ledger only answers; the node does the waiting and the I/O.

use std::collections::{BTreeMap, BTreeSet};

use gridiron_shared::{Epoch, Error, Result, ShardId, SqlState, TableId, Timestamp, TransactionId, Vote};

use crate::waits::Wait;

/// The ticks without a word from a transaction before its coordinator is asked whether it lives.
const SILENT_TICKS: u32 = 5;

/// A transaction that has been writing here for this many ticks is not expected to end soon.
const LONG_TICKS: u32 = 3;

/// What a transaction has in one shard here.
#[derive(Clone, Debug, Default)]
pub struct Part {
    pub tables: BTreeSet<TableId>,
    /// How many of its writes were applied. The coordinator counts too, and so notices any that were dropped.
    writes: u64,
    pub vote: Option<Vote>,
}

/// A transaction that has written here and not yet ended here.
#[derive(Debug, Default)]
pub struct Writer {
    pub parts: BTreeMap<ShardId, Part>,
    /// Whether a request is at work on it. They take turns.
    claimed: bool,
    /// Whether its coordinator is done with it, so that it is to end as soon as its outcome is known.
    pub released: bool,
    /// Why its outcome could not be learned.
    pub doubt: Option<Error>,
    silent_ticks: u32,
    age_ticks: u32,
}

/// How many writes a coordinator has made to each of some shards.
pub type Counts = Vec<(ShardId, u64)>;

#[derive(Debug)]
struct Pin {
    at: Timestamp,
    silent_ticks: u32,
}

#[derive(Debug, Default)]
pub struct Ledger {
    clock: Timestamp,
    writers: BTreeMap<TransactionId, Writer>,
    pins: BTreeMap<(TransactionId, u32), Pin>,
    pub waits: BTreeSet<Wait>,
}

/// The error for a transaction of which a node has dropped something.
pub fn lost() -> Error {
    Error::new(
        SqlState::SERIALIZATION_FAILURE,
        "the transaction was ended because a node failed, restarted or lost touch with it",
    )
    .with_hint("Nothing of it was committed. Run it again.")
}

impl Ledger {
    pub fn now(&self) -> Timestamp {
        self.clock
    }

    pub fn observe(&mut self, seen: Timestamp) {
        self.clock = self.clock.max(seen);
    }

    /// A new epoch is later than every timestamp given under an older one, by any node.
    pub fn observe_epoch(&mut self, epoch: Epoch) {
        self.observe(Timestamp { epoch, counter: 0 });
    }

    pub fn writer(&self, transaction: TransactionId) -> Option<&Writer> {
        self.writers.get(&transaction)
    }

    /// Takes the turn to work on a transaction, unless another request has it. End it with [`Ledger::unclaim`].
    pub fn claim(&mut self, transaction: TransactionId) -> Option<&mut Writer> {
        let writer = self.writers.entry(transaction).or_default();
        writer.silent_ticks = 0;
        (!std::mem::replace(&mut writer.claimed, true)).then_some(writer)
    }

    /// Gives up the turn. A transaction that holds nothing is forgotten.
    pub fn unclaim(&mut self, transaction: TransactionId) {
        self.waits.retain(|(waiter, _)| *waiter != transaction);
        match self.writers.get_mut(&transaction) {
            Some(writer) if !writer.parts.is_empty() => writer.claimed = false,
            _ => _ = self.writers.remove(&transaction),
        }
    }

    pub fn part(&self, transaction: TransactionId, shard: ShardId) -> Option<&Part> {
        self.writer(transaction)?.parts.get(&shard)
    }

    /// Each transaction's part in a shard.
    pub fn parts(&self, shard: ShardId) -> impl Iterator<Item = &Part> {
        self.writers.values().filter_map(move |writer| writer.parts.get(&shard))
    }

    /// A transaction that has been writing to the shard for long, if there is one.
    pub fn long_writer(&self, shard: ShardId) -> Option<TransactionId> {
        let is_long = |writer: &Writer| writer.age_ticks >= LONG_TICKS && writer.parts.contains_key(&shard);
        self.writers.iter().find(|(_, writer)| is_long(writer)).map(|(transaction, _)| *transaction)
    }

    /// Notes one write of a claimed transaction. One with no table only makes the shard a participant.
    pub fn write(&mut self, transaction: TransactionId, shard: ShardId, table: Option<TableId>) {
        let part = self.writers.entry(transaction).or_default().parts.entry(shard).or_default();
        part.writes += 1;
        part.tables.extend(table);
    }

    /// Fails unless all these writes of the transaction are held here.
    pub fn check_writes(&self, transaction: TransactionId, counts: &[(ShardId, u64)]) -> Result<()> {
        let writer = self.writer(transaction).filter(|writer| !writer.released);
        let held = |shard| writer.and_then(|writer| writer.parts.get(shard)).map_or(0, |part| part.writes);
        if counts.iter().all(|(shard, writes)| held(shard) >= *writes) { Ok(()) } else { Err(lost()) }
    }

    /// A timestamp later than any that this node has served or heard of.
    pub fn tick(&mut self) -> Timestamp {
        self.clock.counter += 1;
        self.clock
    }

    /// Votes for a claimed transaction in some shards.
    pub fn vote(&mut self, transaction: TransactionId, counts: &[(ShardId, u64)], home: ShardId) -> Result<Vote> {
        self.check_writes(transaction, counts)?;
        let vote = Vote { at: self.tick(), home };
        let parts = self.writers.get_mut(&transaction).into_iter().flat_map(|writer| &mut writer.parts);
        for (_, part) in parts.filter(|(shard, _)| counts.iter().any(|(voting, _)| voting == *shard)) {
            part.vote.get_or_insert(vote);
        }
        Ok(vote)
    }

    /// Replaces what is known of a shard with the votes in its history. A new primary must end those itself, so it
    /// takes them as `released`.
    pub fn adopt(
        &mut self,
        shard: ShardId,
        votes: impl IntoIterator<Item = (TransactionId, Vote, BTreeSet<TableId>)>,
        released: bool,
    ) {
        self.writers.values_mut().for_each(|writer| _ = writer.parts.remove(&shard));
        for (transaction, vote, tables) in votes {
            self.observe(vote.at);
            let writer = self.writers.entry(transaction).or_default();
            writer.parts.insert(shard, Part { tables, writes: 0, vote: Some(vote) });
            writer.released |= released;
        }
        self.writers.retain(|_, writer| writer.claimed || !writer.parts.is_empty());
    }

    /// Notes that a claimed transaction's writes to a shard are published or discarded.
    pub fn end(&mut self, transaction: TransactionId, shard: ShardId) -> Option<Part> {
        self.writers.get_mut(&transaction)?.parts.remove(&shard)
    }

    /// Releases and unpins the transactions whose coordinators `are_gone`.
    pub fn abandon(&mut self, are_gone: impl Fn(&TransactionId) -> bool) {
        self.pins.retain(|(transaction, _), _| !are_gone(transaction));
        self.writers.iter_mut().for_each(|(transaction, writer)| writer.released |= are_gone(transaction));
    }

    /// Whether any transaction is reading or writing here.
    pub fn is_in_use(&self) -> bool {
        !self.pins.is_empty() || !self.writers.is_empty()
    }

    /// Notes that a transaction's coordinator is done with it.
    pub fn release(&mut self, transaction: TransactionId) {
        self.writers.entry(transaction).and_modify(|writer| writer.released = true);
    }

    /// Notes why a transaction's outcome could not be learned.
    pub fn doubt(&mut self, transaction: TransactionId, cause: Error) {
        self.writers.entry(transaction).and_modify(|writer| writer.doubt = Some(cause));
    }

    /// The transactions that may yet commit to these tables at or before `at`.
    pub fn undecided(&self, tables: &[TableId], at: Timestamp) -> impl Iterator<Item = &Writer> {
        let may_commit = move |part: &Part| {
            part.vote.is_some_and(|vote| vote.at <= at) && tables.iter().any(|table| part.tables.contains(table))
        };
        self.writers.values().filter(move |writer| writer.parts.values().any(may_commit))
    }

    /// Keeps every version that is visible from now on, and gives the clock.
    pub fn pin(&mut self, transaction: TransactionId, number: u32) -> Timestamp {
        self.pins.entry((transaction, number)).or_insert(Pin { at: self.clock, silent_ticks: 0 });
        self.clock
    }

    pub fn unpin(&mut self, transaction: TransactionId, number: u32) {
        self.pins.remove(&(transaction, number));
    }

    pub fn has_pins(&self) -> bool {
        !self.pins.is_empty()
    }

    /// Whether the versions that the transaction sees at `at` have been kept for it.
    pub fn is_pinned(&self, transaction: TransactionId, at: Timestamp) -> bool {
        self.pins.range((transaction, 0)..=(transaction, u32::MAX)).any(|(_, pin)| pin.at <= at)
    }

    /// No snapshot that reads here, now or later, is earlier than this.
    pub fn horizon(&self) -> Timestamp {
        self.pins.values().map(|pin| pin.at).fold(self.clock, Timestamp::min)
    }

    /// Has a writer's coordinator asked after at the next tick. A write that came after its own rollback would
    /// otherwise keep the transaction's next attempt waiting for its keys.
    pub fn question(&mut self, transaction: TransactionId) {
        self.writers.entry(transaction).and_modify(|writer| writer.silent_ticks = SILENT_TICKS - 1);
    }

    /// Counts a tick, and gives the transactions whose coordinators should be asked after.
    pub fn silent(&mut self) -> BTreeSet<TransactionId> {
        self.writers.values_mut().for_each(|writer| writer.age_ticks = writer.age_ticks.saturating_add(1));
        let writers = self.writers.iter_mut().map(|(transaction, writer)| (*transaction, &mut writer.silent_ticks));
        let pins = self.pins.iter_mut().map(|((transaction, _), pin)| (*transaction, &mut pin.silent_ticks));
        let due = writers.chain(pins).filter_map(|(transaction, ticks)| {
            *ticks = (*ticks + 1) % SILENT_TICKS;
            (*ticks == 0).then_some(transaction)
        });
        due.collect()
    }

    /// The transactions that are released and have not ended.
    pub fn released(&self) -> Vec<TransactionId> {
        self.writers.iter().filter(|(_, writer)| writer.released).map(|(transaction, _)| *transaction).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TABLE: TableId = TableId(1);
    const SHARD: ShardId = ShardId(3);

    fn id(sequence: u64) -> TransactionId {
        TransactionId { sequence, ..TransactionId::default() }
    }

    fn at(counter: u64) -> Timestamp {
        Timestamp { epoch: Epoch(0), counter }
    }

    fn ledger_with_writer() -> Ledger {
        let mut ledger = Ledger::default();
        ledger.claim(id(1)).unwrap();
        ledger.write(id(1), SHARD, Some(TABLE));
        ledger
    }

    #[test]
    fn a_commit_is_waited_for_or_is_later_than_the_snapshot() {
        let mut voted_first = ledger_with_writer();
        voted_first.vote(id(1), &[(SHARD, 1)], SHARD).unwrap();
        voted_first.observe(at(9));
        assert_eq!(voted_first.undecided(&[TABLE], at(9)).count(), 1);
        assert_eq!(voted_first.undecided(&[TableId(2)], at(9)).count(), 0);

        let mut read_first = ledger_with_writer();
        read_first.observe(at(9));
        assert!(read_first.vote(id(1), &[(SHARD, 1)], SHARD).unwrap().at > at(9));
        assert_eq!(read_first.undecided(&[TABLE], at(9)).count(), 0);
    }

    #[test]
    fn a_transaction_whose_writes_were_dropped_cannot_vote() {
        let mut ledger = ledger_with_writer();
        ledger.end(id(1), SHARD);
        ledger.unclaim(id(1));
        assert!(ledger.writer(id(1)).is_none());
        ledger.claim(id(1)).unwrap();
        ledger.write(id(1), SHARD, Some(TABLE));
        assert_eq!(ledger.vote(id(1), &[(SHARD, 2)], SHARD), Err(lost()));
    }

    #[test]
    fn requests_take_turns() {
        let mut ledger = ledger_with_writer();
        assert!(ledger.claim(id(1)).is_none());
        ledger.unclaim(id(1));
        assert!(ledger.claim(id(1)).is_some());
    }

    #[test]
    fn a_shard_that_was_reopened_keeps_votes_and_loses_staged_writes() {
        let mut ledger = ledger_with_writer();
        ledger.unclaim(id(1));
        ledger.adopt(SHARD, [(id(2), Vote { at: at(5), home: SHARD }, [TABLE].into())], true);
        assert_eq!(ledger.check_writes(id(1), &[(SHARD, 1)]), Err(lost()));
        assert_eq!((ledger.released(), ledger.undecided(&[TABLE], ledger.now()).count()), (vec![id(2)], 1));
    }

    #[test]
    fn a_pin_holds_the_horizon_back_until_it_goes() {
        let mut ledger = Ledger::default();
        ledger.observe(at(4));
        ledger.pin(id(1), 0);
        ledger.observe(at(8));
        assert_eq!(ledger.horizon(), at(4));
        assert!(ledger.is_pinned(id(1), at(6)) && !ledger.is_pinned(id(1), at(3)) && !ledger.is_pinned(id(2), at(6)));
        assert_eq!((0..SILENT_TICKS).flat_map(|_| ledger.silent()).collect::<Vec<_>>(), [id(1)]);
        ledger.unpin(id(1), 0);
        assert_eq!(ledger.horizon(), at(8));
    }
}
