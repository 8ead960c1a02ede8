//! Entries on their way from a primary to the other copies.

use std::collections::BTreeSet;

use gridiron_shared::{Epoch, Error, Mark, Result, ShardId, TableId};
use serde::{Deserialize, Serialize};

use crate::history::Entry;
use crate::shard::Loader;
use crate::store::Store;

/// A primary's next entries for one copy. With none, it only asks how far the copy is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shipment {
    pub shard: ShardId,
    pub reign: Epoch,
    /// The index up to which the copy should already have entries.
    pub expected: u64,
    pub entries: Vec<Entry>,
}

/// What came of some shipments.
#[derive(Default)]
pub struct Followed {
    /// For each shipment, the copy's last entry, or `None` if it has no history or has heard of a later primary.
    pub marks: Vec<Option<Mark>>,
    /// The tables of live copies to which they committed.
    pub tables: BTreeSet<TableId>,
}

impl Store {
    /// The entries after `index`, up to about `most_bytes`.
    pub fn entries_after(&self, shard: ShardId, index: u64, most_bytes: usize) -> Vec<Entry> {
        let kept = self.kept(shard);
        let Some(outbox) = &*kept.outbox.lock() else { return Vec::new() };
        let mut bytes = 0;
        let fits = |entry: &&Entry| {
            let before = bytes;
            bytes += entry.size_bytes();
            before < most_bytes
        };
        outbox.range(outbox.partition_point(|entry| entry.mark.index <= index)..).take_while(fits).cloned().collect()
    }

    /// The index of the last entry that is waiting for some copy.
    pub fn last_to_ship(&self, shard: ShardId) -> Option<u64> {
        Some(self.kept(shard).outbox.lock().as_ref()?.back()?.mark.index)
    }

    /// The size of the entries that are kept for copies, over all shards.
    pub fn backlog_bytes(&self) -> usize {
        self.all_kept()
            .iter()
            .map(|kept| kept.outbox.lock().iter().flatten().map(Entry::size_bytes).sum::<usize>())
            .sum()
    }

    /// Lets go of the entries up to `index`, which every copy has.
    pub fn delivered(&self, shard: ShardId, index: u64) {
        if let Some(outbox) = &mut *self.kept(shard).outbox.lock() {
            outbox.drain(..outbox.partition_point(|entry| entry.mark.index <= index));
        }
    }

    /// Stops keeping entries, since no copy follows.
    pub fn unfollow(&self, shard: ShardId) {
        *self.kept(shard).outbox.lock() = None;
    }

    /// Logs those of the entries that continue their copies' histories, and returns once all that the marks say is
    /// durable. The shipments are in the order of their shards.
    pub fn follow(&self, mut shipments: Vec<Shipment>) -> Result<Followed> {
        let log = self.log()?;
        if !shipments.is_sorted_by(|left, right| left.shard < right.shard) {
            return Err(Error::internal("shipments are out of order"));
        }
        for Shipment { shard, reign, entries, .. } in &mut shipments {
            let lacks_arenas = |entry: &Entry| {
                !entry.arenas.is_empty()
                    && !self.expect(*shard, *reign, &entry.arenas).is_ok_and(|missing| missing.is_empty())
            };
            entries.truncate(entries.iter().position(lacks_arenas).unwrap_or(entries.len()));
        }
        let kept: Vec<_> = shipments.iter().map(|shipment| self.kept(shipment.shard)).collect();
        let mut states: Vec<_> = kept.iter().map(|kept| kept.state.lock()).collect();
        let mut followed = Followed::default();
        for (Shipment { shard, reign, entries, .. }, state) in shipments.iter_mut().zip(&mut states) {
            let mut mark = state.submit_to(*shard, *reign).ok().and(state.mark);
            entries.retain(|entry| {
                // Asked again under the lock, since a sweep may have come between.
                let is_whole = entry.arenas.iter().all(|arena| state.expected.contains(arena));
                let is_next = entry.shard == *shard && is_whole && mark.is_some_and(|mark| entry.follows(mark));
                mark = if is_next { Some(entry.mark) } else { mark };
                is_next
            });
            followed.marks.push(mark);
        }
        let accepted: Vec<_> = shipments.iter().flat_map(|shipment| &shipment.entries).collect();
        if !accepted.is_empty() {
            log.append_copied(&postcard::to_stdvec(&accepted).map_err(Error::internal)?)?;
        }
        let mut loader = Loader::new(&self.shelf);
        for (shipment, state) in shipments.iter().zip(&mut states) {
            for entry in &shipment.entries {
                state.note_logged(entry);
                match state.live.as_mut().map(|shard| shard.replay(&entry.changes, &mut loader)) {
                    None => {}
                    Some(Ok(tables)) => followed.tables.extend(tables),
                    Some(Err(error)) => {
                        tracing::error!(%error, "shard {} could not apply an entry, and is cooled", entry.shard);
                        state.live = None;
                    }
                }
            }
        }
        drop(states);
        log.sync(log.next()).map(|()| followed)
    }

    /// Fails if the disk has too little room for new transactions.
    pub fn check_room(&self) -> Result<()> {
        self.log()?.check_room()
    }
}
