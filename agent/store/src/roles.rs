//! Heating a copy so that it can be read, making it the primary, and cooling it again.

use std::collections::VecDeque;

use gridiron_shared::{Epoch, Error, Mark, Result, ShardId, SqlState, TableId};

use crate::files::damaged;
use crate::history::Manifest;
use crate::kept::moved;
use crate::piece::{Piece, ReadView};
use crate::shard::{OwnWrites, Shard};
use crate::store::Store;

/// A shard as it was when it was cooled, for the snapshots from before then.
pub struct Retired(Shard);

impl Retired {
    pub fn scan(&self, table: TableId, view: &ReadView, fetched: Option<&OwnWrites>) -> Result<Vec<Piece>> {
        self.0.scan(table, view, fetched)
    }
}

impl Store {
    /// Reads the manifests of these shards, in order, and their entries in the log. The caller holds their files.
    pub(crate) fn read_histories(&self, shards: &[ShardId]) -> Result<Vec<Result<Manifest>>> {
        let mut histories: Vec<_> = shards.iter().map(|&shard| Manifest::read(self.files(), shard)).collect();
        let whole =
            shards.iter().zip(&mut histories).filter_map(|(&shard, history)| Some((shard, history.as_mut().ok()?)));
        match Manifest::catch_up(self.log()?, &mut whole.collect::<Vec<_>>()) {
            Err(error) if error.state == SqlState::DATA_CORRUPTED => {
                Ok(shards.iter().map(|_| Err(error.clone())).collect())
            }
            read => read.map(|()| histories),
        }
    }

    /// Loads each of these cold shards, in order, from its history. That takes time in proportion to the entries since
    /// its image, whatever the number of rows.
    pub fn heat(&self, shards: &[ShardId]) -> Result<Vec<Result<()>>> {
        let kept: Vec<_> = shards.iter().map(|&shard| self.kept(shard)).collect();
        let _files: Vec<_> = kept.iter().map(|kept| kept.files.lock()).collect();
        let mut states: Vec<_> = kept.iter().map(|kept| kept.state.lock()).collect();
        let histories = self.read_histories(shards)?;
        let heated = shards.iter().zip(&mut states).zip(histories).map(|((&id, state), history)| {
            let lost = || Error::new(SqlState::DATA_CORRUPTED, format!("the data directory has lost shard {id}"));
            let (mark, history) = (state.mark.ok_or_else(lost)?, history?);
            if history.mark() != mark {
                return Err(damaged(crate::log::DIRECTORY, format_args!("it lacks the last entries of shard {id}")));
            }
            state.live = Some(history.load(&self.shelf, id)?);
            Ok(())
        });
        Ok(heated.collect())
    }

    /// Makes a live copy the primary, and gives its last entry. From now on it takes no entries from others.
    pub fn lead(&self, shard: ShardId, reign: Epoch, is_followed: bool) -> Result<Mark> {
        let kept = self.kept(shard);
        let mut state = kept.state.lock();
        let mark = state.mark.filter(|_| state.live.is_some()).ok_or_else(|| moved(shard))?;
        state.submit_to(shard, reign)?;
        state.is_leading = true;
        *kept.outbox.lock() = is_followed.then(VecDeque::new);
        Ok(mark)
    }

    /// Ends the copy's reign if it has one, and takes the shard out of memory. Staged writes are lost.
    pub fn cool(&self, shard: ShardId) -> Option<Retired> {
        let kept = self.kept(shard);
        let mut state = kept.state.lock();
        (state.is_leading, *kept.outbox.lock()) = (false, None);
        state.live.take().map(Retired)
    }

    /// Drops a cold copy's arenas from the page cache. What cannot be dropped costs only memory that Linux can reclaim.
    pub fn evict(&self, shard: ShardId) {
        let kept = self.kept(shard);
        let arenas = Some(kept.state.lock()).filter(|state| state.live.is_none()).map(|state| state.needed());
        arenas.into_iter().flatten().for_each(|arena| _ = self.files().evict(&arena.path(shard)));
    }
}
