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

/// A transaction that has written here and not yet ended here.
#[derive(Debug, Default)]
pub struct Writer {
    pub shards: BTreeSet<ShardId>,
    pub tables: BTreeSet<TableId>,
    /// How many of its write requests were applied. The coordinator counts too, and so notices any that were dropped.
    writes: u64,
    pub vote: Option<Vote>,
    /// Whether a request is at work on it. They take turns.
    claimed: bool,
    /// Whether its coordinator is done with it, so that it is to end as soon as its outcome is known.
    pub released: bool,
    /// Why its outcome could not be learned.
    pub doubt: Option<Error>,
    silent_ticks: u32,
}

/// How far a shard is in being copied to another node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handover {
    /// It takes no new writers.
    Closed,
    /// The map may already name the new node, so this one's clock no longer covers the shard.
    Proposed,
}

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
    pub handover: Option<(ShardId, Handover)>,
}

/// The error for a transaction of which a node has dropped something.
pub fn lost() -> Error {
    Error::new(
        SqlState::SERIALIZATION_FAILURE,
        "the transaction was ended by a node that restarted or lost touch with it",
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
            Some(writer) if writer.writes > 0 || !writer.shards.is_empty() => writer.claimed = false,
            _ => _ = self.writers.remove(&transaction),
        }
    }

    fn claimed(&mut self, transaction: TransactionId) -> &mut Writer {
        self.writers.get_mut(&transaction).expect("a claimed transaction is in the ledger")
    }

    /// Whether a transaction may write to a shard now. One that already has may go on, so that a handover can drain.
    pub fn admits(&self, transaction: TransactionId, shard: ShardId) -> bool {
        self.handover.is_none_or(|(closed, _)| closed != shard)
            || self.writer(transaction).is_some_and(|writer| writer.shards.contains(&shard))
    }

    /// Notes one write request of a claimed transaction.
    pub fn write(&mut self, transaction: TransactionId, table: TableId, shards: impl IntoIterator<Item = ShardId>) {
        let writer = self.claimed(transaction);
        writer.writes += 1;
        writer.tables.insert(table);
        writer.shards.extend(shards);
    }

    pub fn is_drained(&self, shard: ShardId) -> bool {
        self.writers.values().all(|writer| !writer.shards.contains(&shard))
    }

    /// Fails unless this many write requests of the transaction are held here.
    pub fn check_writes(&self, transaction: TransactionId, writes: u64) -> Result<()> {
        let held = self.writer(transaction).filter(|writer| !writer.released).map_or(0, |writer| writer.writes);
        if held < writes { Err(lost()) } else { Ok(()) }
    }

    /// Votes for a claimed transaction, at a timestamp later than any that this node has served or heard of.
    pub fn vote(&mut self, transaction: TransactionId, writes: u64, home: ShardId) -> Result<Vote> {
        self.check_writes(transaction, writes)?;
        self.clock.counter += 1;
        let at = self.clock;
        Ok(*self.claimed(transaction).vote.insert(Vote { at, home }))
    }

    /// Takes in a vote from before a restart.
    pub fn recover(
        &mut self,
        transaction: TransactionId,
        vote: Vote,
        shards: BTreeSet<ShardId>,
        tables: BTreeSet<TableId>,
    ) {
        self.observe(vote.at);
        self.writers
            .insert(transaction, Writer { shards, tables, vote: Some(vote), released: true, ..Writer::default() });
    }

    /// Notes that a claimed transaction's writes are published or discarded.
    pub fn end(&mut self, transaction: TransactionId) {
        *self.claimed(transaction) = Writer { claimed: true, ..Writer::default() };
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
        self.writers.values().filter(move |writer| {
            writer.vote.is_some_and(|vote| vote.at <= at) && tables.iter().any(|table| writer.tables.contains(table))
        })
    }

    /// Keeps every version that is visible from now on, and gives the clock.
    pub fn pin(&mut self, transaction: TransactionId, number: u32) -> Timestamp {
        self.pins.entry((transaction, number)).or_insert(Pin { at: self.clock, silent_ticks: 0 });
        self.clock
    }

    pub fn unpin(&mut self, transaction: TransactionId, number: u32) {
        self.pins.remove(&(transaction, number));
    }

    pub fn unpin_all(&mut self, transaction: TransactionId) {
        self.pins.retain(|(pinner, _), _| *pinner != transaction);
    }

    /// Whether the versions that the transaction sees at `at` have been kept for it.
    pub fn is_pinned(&self, transaction: TransactionId, at: Timestamp) -> bool {
        self.pins.range((transaction, 0)..=(transaction, u32::MAX)).any(|(_, pin)| pin.at <= at)
    }

    /// No snapshot that reads here, now or later, is earlier than this.
    pub fn horizon(&self) -> Timestamp {
        self.pins.values().map(|pin| pin.at).fold(self.clock, Timestamp::min)
    }

    /// Counts a tick, and gives the transactions whose coordinators should be asked after.
    pub fn silent(&mut self) -> BTreeSet<TransactionId> {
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
        ledger.write(id(1), TABLE, [SHARD]);
        ledger
    }

    #[test]
    fn a_commit_is_waited_for_or_is_later_than_the_snapshot() {
        let mut voted_first = ledger_with_writer();
        voted_first.vote(id(1), 1, SHARD).unwrap();
        voted_first.observe(at(9));
        assert_eq!(voted_first.undecided(&[TABLE], at(9)).count(), 1);
        assert_eq!(voted_first.undecided(&[TableId(2)], at(9)).count(), 0);

        let mut read_first = ledger_with_writer();
        read_first.observe(at(9));
        assert!(read_first.vote(id(1), 1, SHARD).unwrap().at > at(9));
        assert_eq!(read_first.undecided(&[TABLE], at(9)).count(), 0);
    }

    #[test]
    fn a_transaction_whose_writes_were_dropped_cannot_vote() {
        let mut ledger = ledger_with_writer();
        ledger.end(id(1));
        ledger.unclaim(id(1));
        assert!(ledger.writer(id(1)).is_none());
        ledger.claim(id(1)).unwrap();
        ledger.write(id(1), TABLE, [SHARD]);
        assert_eq!(ledger.vote(id(1), 2, SHARD), Err(lost()));
    }

    #[test]
    fn requests_take_turns() {
        let mut ledger = ledger_with_writer();
        assert!(ledger.claim(id(1)).is_none());
        ledger.unclaim(id(1));
        assert!(ledger.claim(id(1)).is_some());
    }

    #[test]
    fn a_closed_shard_admits_only_those_already_writing_to_it() {
        let mut ledger = ledger_with_writer();
        ledger.handover = Some((SHARD, Handover::Closed));
        assert!(ledger.admits(id(1), SHARD) && ledger.admits(id(2), ShardId(4)));
        assert!(!ledger.admits(id(2), SHARD) && !ledger.is_drained(SHARD));
        ledger.end(id(1));
        assert!(ledger.is_drained(SHARD));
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
