//! Upkeep: forgetting old versions, checkpoints that free files and trim the log, and dropped tables.

use std::collections::BTreeSet;
use std::sync::Arc;

use gridiron_shared::{Result, ShardId, SqlState, TableId, Timestamp};
use parking_lot::MutexGuard;

use crate::history::{Image, Manifest};
use crate::kept::Kept;
use crate::log::Position;
use crate::partition::Partition;
use crate::shard::{self, Shard, rewrite};
use crate::store::Store;

/// A checkpoint that has begun and not ended.
#[derive(Default)]
pub(crate) struct Owed {
    /// Where the log will begin once it is trimmed.
    first: Option<Position>,
    /// The shards that need nothing from before that.
    saved: BTreeSet<ShardId>,
}

impl Store {
    fn each_live(&self, mut work: impl FnMut(&mut Shard)) {
        self.all_kept().iter().for_each(|kept| kept.state.lock().live.iter_mut().for_each(&mut work));
    }

    /// The tables that have rows in the live shards.
    pub fn tables(&self) -> BTreeSet<TableId> {
        let mut tables = BTreeSet::new();
        self.each_live(|shard| tables.extend(shard.partitions.keys()));
        tables
    }

    /// Frees a dropped table's rows. This is not logged: after a shard is heated the caller may need to do it again.
    pub fn drop_table(&self, table: TableId) {
        self.each_live(|shard| {
            let dropped = shard.partitions.remove(&table);
            shard.untidy |= dropped.is_some_and(|partition| partition.runs.iter().any(|run| run.segment().is_some()));
        });
    }

    /// Does what is due: forgets the versions below `horizon`, merges segments, frees files and trims the log.
    pub fn maintain(&self, horizon: Timestamp) -> Result<()> {
        let log = self.log()?;
        log.confirm()?;
        self.each_live(|shard| shard.fold(horizon));
        let mut owed = self.checkpoint_owed.lock();
        let checkpointed = match owed.is_some() || log.size_bytes() >= self.sizes.checkpoint_log_bytes {
            true => self.finish_checkpoint(&mut owed),
            false => Ok(()),
        };
        // Even after a failure, since freeing files may be what makes room on a full disk.
        let is_untidy = |kept: &Arc<Kept>| kept.state.lock().live.as_ref().is_some_and(|shard| shard.untidy);
        let untidy = self.all_kept().into_iter().filter(is_untidy);
        untidy.map(|kept| self.save(&kept, &kept.files.lock()).map(drop)).fold(checkpointed, Result::and)
    }

    /// Gives every shard a manifest that needs none of the log so far, and trims the log.
    pub fn checkpoint(&self) -> Result<()> {
        let mut owed = self.checkpoint_owed.lock();
        *owed = Some(Owed::default());
        self.finish_checkpoint(&mut owed)
    }

    /// Goes on from where the last attempt failed, so that one which fails again and again does little each time.
    fn finish_checkpoint(&self, owed: &mut Option<Owed>) -> Result<()> {
        let (log, progress) = (self.log()?, owed.get_or_insert_default());
        let first = match progress.first {
            Some(first) if log.size_bytes() < self.sizes.checkpoint_log_bytes => first,
            _ => {
                progress.saved.clear();
                *progress.first.insert(log.roll()?)
            }
        };
        let mut cold = Vec::new();
        for kept in self.all_kept() {
            if progress.saved.contains(&kept.id) || self.save(&kept, &kept.files.lock())? {
                progress.saved.insert(kept.id);
            } else {
                cold.push(kept);
            }
        }
        self.carry(&cold, first)?;
        log.trim(first).map(|()| *owed = None)
    }

    /// Moves the entries of cold copies from the log before `first` to their manifests.
    fn carry(&self, cold: &[Arc<Kept>], first: Position) -> Result<()> {
        let mut held: Vec<_> = cold.iter().map(|kept| (kept, kept.files.lock())).collect();
        held.retain(|(kept, _)| kept.state.lock().mark.is_some());
        let histories = self.read_histories(&held.iter().map(|(kept, _)| kept.id).collect::<Vec<_>>())?;
        for ((kept, files), history) in held.into_iter().zip(histories) {
            match history {
                Ok(history) => {
                    Manifest { position: first.max(history.position), ..history }.write(self.files(), kept.id)?
                }
                Err(error) if self.shelf.damage.mendable.lock().contains(&kept.id) => {
                    self.spoil(kept, &files, error)?
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Writes a live shard's tails and its image, and removes the files that it no longer needs. Says whether the
    /// shard was live. It holds the shard's lock only to begin and to swap segments in.
    fn save(&self, kept: &Kept, files: &MutexGuard<()>) -> Result<bool> {
        let (id, log) = (kept.id, self.log()?);
        let mut state = kept.state.lock();
        let (Some(mark), Some(shard)) = (state.mark, &mut state.live) else { return Ok(false) };
        shard.untidy = false;
        shard.partitions.values_mut().for_each(Partition::close);
        let (position, mut partitions) = (log.next(), shard.partitions.clone());
        let (contents, mut arenas) = shard.stored_transactions()?;
        drop(state);

        let written = match rewrite::run(&self.shelf, id, rewrite::plan(partitions.values())) {
            Err(error) if [SqlState::DATA_CORRUPTED, SqlState::SERIALIZATION_FAILURE].contains(&error.state) => {
                tracing::error!(%error, "shard {id} is checkpointed without merging its segments");
                rewrite::run(&self.shelf, id, partitions.values().flat_map(rewrite::in_memory).collect())
            }
            written => written,
        };
        let saved = written.and_then(|written| {
            rewrite::swap_in(&written, partitions.values_mut());
            arenas.extend(shard::arenas(partitions.values()));
            let image = Image { mark, arenas, contents: contents.with(partitions.values())? };
            // A commit on several shards is one record. No manifest may hold part of it before the whole is durable.
            log.sync(position)?;
            let manifest = Manifest { position, image, entries: Vec::new() };
            self.replace_manifest(id, &manifest)?;
            let mut state = kept.state.lock();
            state.note_saved(&manifest.image);
            rewrite::swap_in(&written, state.live.iter_mut().flat_map(|shard| shard.partitions.values_mut()));
            Ok(true)
        });
        kept.state.lock().live.iter_mut().for_each(|shard| shard.untidy |= saved.is_err());
        self.log()?;
        kept.sweep(self.files(), files).and(saved)
    }

    /// After a full disk the old manifest stands. After any other failure either may, so the store stops.
    pub(crate) fn replace_manifest(&self, shard: ShardId, manifest: &Manifest) -> Result<()> {
        match manifest.write(self.files(), shard) {
            Err(error) if error.state == SqlState::DISK_FULL => Err(error),
            result => self.fatal(result),
        }
    }
}
