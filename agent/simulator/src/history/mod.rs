//! The checker: what clients have been told, and whether each read agrees with it.
//!
//! An attempt becomes *public* when it is acknowledged or when any reader sees it. Every read that begins after that
//! must hold all of it. No read may hold part of an attempt, or any of one that was refused or has yet to commit.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gridiron_shared::{ShardId, Table, TableId};

use crate::rows::{self, AttemptId, Row, Scanned};
use crate::verdict::{Rule, Violation, broken};

/// A place in the order of everything that clients see.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(u64);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Fate {
    /// It has not asked to commit, and perhaps never will.
    #[default]
    Open,
    /// It has asked, and has had no answer that settles it.
    Unknown,
    Acknowledged,
    Refused,
}

#[derive(Default)]
struct Attempt {
    fate: Fate,
    public_since: Option<Moment>,
}

impl Attempt {
    fn may_have_committed(&self) -> bool {
        matches!(self.fate, Fate::Unknown | Fate::Acknowledged)
    }

    fn was_public_at(&self, moment: Moment) -> bool {
        self.public_since.is_some_and(|since| since < moment)
    }
}

/// A key, and its shard where the key decides that.
type Placed = (i64, Option<ShardId>);

#[derive(Default)]
struct TableHistory {
    name: String,
    creator: AttemptId,
    created: Moment,
    droppers: Vec<AttemptId>,
    /// Each attempt's keys, in order.
    writes: BTreeMap<AttemptId, Vec<Placed>>,
}

/// One table under one snapshot. Shards that were unavailable are left out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reading {
    pub table: Arc<Table>,
    pub partitions: BTreeMap<ShardId, Scanned>,
}

#[derive(Default)]
pub struct History {
    shard_count: usize,
    now: Moment,
    is_suspended: bool,
    attempts: Vec<Attempt>,
    tables: BTreeMap<TableId, TableHistory>,
}

impl History {
    pub fn new(shard_count: usize) -> History {
        History { shard_count, ..History::default() }
    }

    /// After a loss beyond the guarantees nothing is promised of the tables that were there, and nothing is checked.
    pub fn suspend(&mut self) {
        self.is_suspended = true;
    }

    pub fn is_suspended(&self) -> bool {
        self.is_suspended
    }

    /// For when every table has been dropped.
    pub fn begin_afresh(&mut self) {
        self.is_suspended = false;
        self.tables.clear();
    }

    pub fn moment(&mut self) -> Moment {
        self.now.0 += 1;
        self.now
    }

    pub fn begin(&mut self) -> AttemptId {
        self.attempts.push(Attempt::default());
        self.attempts.len() - 1
    }

    pub fn creates(&mut self, creator: AttemptId, table: &Table) {
        let (name, created) = (table.name.clone(), self.moment());
        self.tables.insert(table.id, TableHistory { name, creator, created, ..TableHistory::default() });
    }

    pub fn drops(&mut self, attempt: AttemptId, table: &Table) {
        self.tables.entry(table.id).or_default().droppers.push(attempt);
    }

    pub fn writes(&mut self, attempt: AttemptId, table: &Table, keys: &[i64]) {
        let shards = (!table.affinity_key().is_empty()).then(|| rows::shards_of_keys(keys, self.shard_count));
        let written = self.tables.entry(table.id).or_default().writes.entry(attempt).or_default();
        written.extend(keys.iter().enumerate().map(|(row, &key)| (key, shards.as_ref().map(|shards| shards[row]))));
        written.sort_unstable();
    }

    pub fn asks_to_commit(&mut self, attempt: AttemptId) {
        self.attempts[attempt].fate = Fate::Unknown;
    }

    pub fn acknowledged(&mut self, attempt: AttemptId) {
        self.attempts[attempt].fate = Fate::Acknowledged;
        self.publish(attempt);
    }

    pub fn refused(&mut self, attempt: AttemptId) -> Result<(), Violation> {
        self.attempts[attempt].fate = Fate::Refused;
        if self.attempts[attempt].public_since.is_some() && !self.is_suspended {
            broken!(Rule::RefusedWriteSeen, "attempt {attempt} was refused, though a reader had seen it");
        }
        Ok(())
    }

    fn publish(&mut self, attempt: AttemptId) {
        let now = self.moment();
        self.attempts[attempt].public_since.get_or_insert(now);
    }

    /// Checks a refusal with 23505: the attempt must have repeated a key, or another must have committed one.
    pub fn check_key_taken(&self, attempt: AttemptId, table: &Table, keys: &[i64]) -> Result<(), Violation> {
        let has_key = |(writer, written): (&AttemptId, &Vec<Placed>)| match *writer == attempt {
            true => written.windows(2).any(|pair| pair[0].0 == pair[1].0),
            false => self.attempts[*writer].may_have_committed() && written.iter().any(|(key, _)| keys.contains(key)),
        };
        if !self.is_suspended && !self.tables[&table.id].writes.iter().any(has_key) {
            broken!(Rule::RefusedWriteSeen, "attempt {attempt} met a key in {} that nobody committed", table.name);
        }
        Ok(())
    }

    /// Checks the tables in a catalog that `reader` asked for at `begun`.
    pub fn check_catalog(&mut self, reader: AttemptId, begun: Moment, listed: &[Arc<Table>]) -> Result<(), Violation> {
        if self.is_suspended {
            return Ok(());
        }
        let listed: BTreeSet<_> = listed.iter().map(|table| table.id).collect();
        for (id, table) in &self.tables {
            let TableHistory { name, creator, droppers, .. } = table;
            let (created, mut drops) = (&self.attempts[*creator], droppers.iter().map(|&drop| &self.attempts[drop]));
            if !listed.contains(id) {
                if created.was_public_at(begun) && !self.may_be_dropped(table) {
                    broken!(Rule::WriteMissing, "table {name}, which attempt {creator} created, is not listed");
                }
            } else if !created.may_have_committed() && *creator != reader {
                broken!(Rule::RefusedWriteSeen, "table {name} is listed, and attempt {creator} is {:?}", created.fate);
            } else if drops.any(|drop| drop.was_public_at(begun)) {
                broken!(Rule::WriteMissing, "table {name} is listed after its drop by one of {droppers:?}");
            }
        }
        for id in listed {
            let Some(table) = self.tables.get(&id) else { broken!(Rule::Garbled, "nobody created table {id}") };
            if table.creator != reader {
                self.publish(table.creator);
            }
        }
        Ok(())
    }

    /// A DROP goes by name, so one that was slow may have taken a later table than the one that it looked up.
    fn may_be_dropped(&self, table: &TableHistory) -> bool {
        let namesakes = self.tables.values().filter(|other| other.name == table.name);
        let mut drops = namesakes.flat_map(|other| &other.droppers).map(|&drop| &self.attempts[drop]);
        drops.any(|drop| drop.may_have_committed() && !drop.was_public_at(table.created))
    }

    /// Checks what `reader` read under one snapshot, which it asked for at `begun`.
    pub fn check_read(&mut self, reader: AttemptId, begun: Moment, readings: &[Reading]) -> Result<(), Violation> {
        if self.is_suspended {
            return Ok(());
        }
        let all_rows = readings.iter().flat_map(|reading| reading.partitions.values()).map(|scanned| &scanned.rows);
        let runs = all_rows.flat_map(|rows| rows.chunk_by(|one, next| one.writer == next.writer));
        let seen: BTreeSet<_> = runs.map(|run| run[0].writer).collect();
        for reading in readings {
            self.check_table(reader, begun, &seen, reading)?;
        }
        seen.into_iter().filter(|&writer| writer != reader).for_each(|writer| self.publish(writer));
        Ok(())
    }

    fn check_table(
        &self,
        reader: AttemptId,
        begun: Moment,
        seen: &BTreeSet<AttemptId>,
        reading: &Reading,
    ) -> Result<(), Violation> {
        let (name, writes) = (&reading.table.name, &self.tables[&reading.table.id].writes);
        let rows = checked_rows(reading)?;
        let is_whole = reading.table.is_replicated() || reading.partitions.len() == self.shard_count;
        let was_read = |shard: Option<ShardId>| shard.map_or(is_whole, |shard| reading.partitions.contains_key(&shard));
        let written = |row: &&Row| {
            writes.get(&row.writer).is_some_and(|keys| keys.binary_search_by_key(&row.key, |(key, _)| *key).is_ok())
        };
        if let Some(row) = rows.iter().find(|row| !written(row)) {
            broken!(Rule::Garbled, "{name} has {row:?}, which nobody wrote");
        }
        let mut rest = &rows[..];
        for (&writer, keys) in writes {
            let found = rest.split_off(..rest.partition_point(|row| row.writer == writer)).unwrap_or_default();
            let attempt = &self.attempts[writer];
            if !found.is_empty() && writer != reader && !attempt.may_have_committed() {
                broken!(Rule::RefusedWriteSeen, "{name} has rows of attempt {writer}, which is {:?}", attempt.fate);
            }
            let expected = keys.iter().filter(|(_, shard)| was_read(*shard)).count();
            let rule = match () {
                _ if found.len() >= expected => continue,
                _ if seen.contains(&writer) => Rule::PartialWrite,
                _ if writer == reader || attempt.was_public_at(begun) => Rule::WriteMissing,
                _ => continue,
            };
            let (count, fate) = (found.len(), attempt.fate);
            broken!(rule, "{name} has {count} of the {expected} rows of attempt {writer}, which is {fate:?}");
        }
        Ok(())
    }
}

/// A reading's rows in order, once it is known that each is intact and that no key is there twice. A keyless table
/// is held to that too, since its keys are used again only after a refusal.
fn checked_rows(Reading { table, partitions }: &Reading) -> Result<Vec<Row>, Violation> {
    if let Some(row) = partitions.values().find_map(|scanned| scanned.garbled) {
        broken!(Rule::Garbled, "{} has {row:?} with text that was not written", table.name);
    }
    let mut rows: Vec<_> = partitions.values().flat_map(|scanned| &scanned.rows).copied().collect();
    rows.sort_by_key(|row| row.key);
    if let Some(pair) = rows.windows(2).find(|pair| pair[0].key == pair[1].key) {
        broken!(Rule::AppliedTwice, "{} has both {:?} and {:?}", table.name, pair[0], pair[1]);
    }
    rows.sort();
    Ok(rows)
}
