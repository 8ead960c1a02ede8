//! Writes before their commit: the key checks, and what the writer's own scans see.
//!
//! A staged row is also the lock on its key, so a load of any size needs no lock table.

use std::sync::Arc;

use gridiron_shared::{Epoch, Error, Result, TableId, Timestamp, TransactionId};
use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use super::{Shard, Writes};
use crate::partition::{Found, Partition};
use crate::piece::{Piece, ReadView};
use crate::rows::{Batch, Probe, Shape, index};

/// What became of a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Staging {
    Done,
    /// Nothing was written, because this transaction holds one of the keys. Try again once it has ended.
    Blocked(TransactionId),
    /// The key at this place in the batch is taken (for an insert) or absent (for a delete). The writer must abort,
    /// unless the batch was one row that the writer had not written before.
    Refused(u32),
}

/// A writer's statements are stamped as commits are, so that one rule hides the later ones.
fn stamp(statement: u32) -> Timestamp {
    Timestamp { epoch: Epoch(0), counter: u64::from(statement) + 1 }
}

fn before(statement: u32) -> Timestamp {
    Timestamp { epoch: Epoch(0), counter: u64::from(statement) }
}

/// One transaction's uncommitted writes to a table, for a scan on another copy of the shard.
#[derive(Debug, Serialize, Deserialize)]
pub struct OwnWrites {
    shape: Arc<Shape>,
    added: Vec<Batch>,
    removed: Vec<Batch>,
}

impl OwnWrites {
    pub fn size_bytes(&self) -> usize {
        self.added.iter().chain(&self.removed).map(Batch::size_bytes).sum()
    }

    fn staged(&self) -> Result<Writes> {
        let mut writes = Writes::new(&self.shape);
        for (partition, batches) in [(&mut writes.added, &self.added), (&mut writes.removed, &self.removed)] {
            batches.iter().try_for_each(|batch| partition.append_checked(batch, Timestamp::default()))?;
        }
        Ok(writes)
    }
}

fn places(found: Vec<Found>) -> RoaringBitmap {
    found.iter().map(|found| found.wanted).collect()
}

fn find(partition: Option<&Partition>, probe: &Probe) -> Result<Vec<Found>> {
    partition.map_or(Ok(Vec::new()), |partition| partition.find(probe, |_| true))
}

impl Shard {
    fn writes(&self, transaction: TransactionId, table: TableId) -> Option<&Writes> {
        self.pending.get(&transaction)?.tables.get(&table)
    }

    fn writes_mut(&mut self, transaction: TransactionId, shape: &Arc<Shape>) -> &mut Writes {
        self.pending.entry(transaction).or_default().tables.entry(shape.table).or_insert_with(|| Writes::new(shape))
    }

    /// Another transaction that has added or removed one of these keys.
    fn holder(&self, transaction: TransactionId, table: TableId, probe: &Probe) -> Result<Option<TransactionId>> {
        for (&other, pending) in self.pending.iter().filter(|(other, _)| **other != transaction) {
            for partition in pending.tables.get(&table).into_iter().flat_map(|writes| [&writes.added, &writes.removed])
            {
                if !find(Some(partition), probe)?.is_empty() {
                    return Ok(Some(other));
                }
            }
        }
        Ok(None)
    }

    /// The places in `probe` of the keys that are committed, and that the transaction has not deleted.
    fn committed(&self, transaction: TransactionId, table: TableId, probe: &Probe) -> Result<RoaringBitmap> {
        let removed = find(self.writes(transaction, table).map(|writes| &writes.removed), probe)?;
        Ok(places(find(self.partitions.get(&table), probe)?) - places(removed))
    }

    pub fn insert(
        &mut self,
        transaction: TransactionId,
        statement: u32,
        shape: &Arc<Shape>,
        batch: &Batch,
    ) -> Result<Staging> {
        if batch.len() > index::MAX_ROWS {
            return Err(Error::internal("a batch has more rows than a segment can hold"));
        }
        let probe = Probe::new(batch.keys(shape), batch.len());
        if let Some(holder) = self.holder(transaction, shape.table, &probe)? {
            return Ok(Staging::Blocked(holder));
        }
        let mut taken = self.committed(transaction, shape.table, &probe)?;
        let added = &mut self.writes_mut(transaction, shape).added;
        added.make_room(batch);
        taken |= places(added.find(&probe, |run| !run.open)?);
        if !taken.contains(0) {
            taken.extend(added.append(batch, &probe.hashes, stamp(statement)).err());
        }
        Ok(taken.min().map_or(Staging::Done, Staging::Refused))
    }

    /// Deletes the rows with these `keys`, which have the shape's [`Shape::of_key`].
    pub fn delete(
        &mut self,
        transaction: TransactionId,
        statement: u32,
        shape: &Arc<Shape>,
        keys: &Batch,
    ) -> Result<Staging> {
        let key_shape = shape.of_key();
        let probe = Probe::new(keys.keys(&key_shape), keys.len());
        if let Some(holder) = self.holder(transaction, shape.table, &probe)? {
            return Ok(Staging::Blocked(holder));
        }
        let committed = self.committed(transaction, shape.table, &probe)?;
        let writes = self.writes_mut(transaction, shape);
        let own = find(Some(&writes.added), &probe)?;
        writes.added.delete(&own, stamp(statement));
        let present = places(own) | &committed;
        if let Some(absent) = (0..keys.len() as u32).find(|&place| !present.contains(place)) {
            return Ok(Staging::Refused(absent));
        }
        let rows: Vec<u32> = committed.iter().collect();
        let removed = Batch::gathered(&key_shape, &keys.to_arrays(&key_shape)?, &rows)?;
        let hashes = removed.keys(&key_shape).hashes(rows.len());
        let repeated = writes.removed.append(&removed, &hashes, stamp(statement)).err();
        Ok(repeated.map_or(Staging::Done, |place| Staging::Refused(rows[place as usize])))
    }

    /// What the view's transaction had written to the table before the view's statement.
    pub fn own_writes(&self, table: TableId, view: &ReadView) -> Result<Option<OwnWrites>> {
        let rows = |partition: &Partition| {
            let batches = partition.runs.iter().map(|run| {
                let mut batch = Batch::empty(&partition.shape);
                run.copy_into(&mut batch, &partition.shape, &run.hidden(before(view.statement))).map(|()| batch)
            });
            batches.collect::<Result<_>>()
        };
        let own = self.writes(view.transaction, table).map(|Writes { added, removed }| {
            Ok(OwnWrites { shape: added.shape.clone(), added: rows(added)?, removed: rows(removed)? })
        });
        own.transpose()
    }

    /// `fetched` stands in for the transaction's writes where they are staged on another node.
    pub fn scan(&self, table: TableId, view: &ReadView, fetched: Option<&OwnWrites>) -> Result<Vec<Piece>> {
        let fetched = fetched.map(OwnWrites::staged).transpose()?;
        let own = fetched.as_ref().or_else(|| self.writes(view.transaction, table));
        let before_statement = before(view.statement);
        let mut pieces = Vec::new();
        if let Some(partition) = self.partitions.get(&table) {
            let mut hidden: Vec<_> = partition.runs.iter().map(|run| run.hidden(view.timestamp)).collect();
            if let Some(Writes { removed, .. }) = own {
                for run in &removed.runs {
                    let mut keys = Batch::empty(&removed.shape);
                    run.copy_into(&mut keys, &removed.shape, &run.hidden(before_statement))?;
                    for found in find(Some(partition), &Probe::new(keys.keys(&removed.shape), keys.len()))? {
                        hidden[found.run].insert(found.row);
                    }
                }
            }
            pieces.extend(
                partition.runs.iter().zip(hidden).filter_map(|(run, hidden)| Piece::new(&partition.shape, run, hidden)),
            );
        }
        if let Some(Writes { added, .. }) = own {
            pieces.extend(
                added.runs.iter().filter_map(|run| Piece::new(&added.shape, run, run.hidden(before_statement))),
            );
        }
        Ok(pieces)
    }
}
