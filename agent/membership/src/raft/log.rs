//! Raft's log and vote, in the Raft file.

use std::fmt::Debug;
use std::io;
use std::ops::RangeBounds;

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::type_config::alias::{EntryOf, LogIdOf};
use openraft::{LogIdOptionExt, LogState, RaftLogReader};

use super::file::{LOG, PURGED, RaftFile, VOTE, put_record};
use super::{Types, Vote};
use crate::encoding::encode;

impl RaftLogReader<Types> for RaftFile {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<EntryOf<Types>>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        Ok(self.contents().log.values().filter(|entry| range.contains(&entry.log_id.index)).cloned().collect())
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.contents().vote)
    }
}

impl RaftLogStorage<Types> for RaftFile {
    type LogReader = RaftFile;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let contents = self.contents();
        let last = contents.log.values().next_back().map(|entry| entry.log_id);
        Ok(LogState { last_purged_log_id: contents.purged, last_log_id: last.or(contents.purged) })
    }

    async fn get_log_reader(&mut self) -> RaftFile {
        self.clone()
    }

    async fn save_vote(&mut self, &vote: &Vote) -> io::Result<()> {
        self.contents().vote = Some(vote);
        self.write_durably(move |transaction| put_record(transaction, VOTE, &vote)).await
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = EntryOf<Types>> + Send,
    {
        let entries: Vec<_> = entries.into_iter().map(|entry| (entry.log_id.index, entry)).collect();
        self.contents().log.extend(entries.iter().cloned());
        let insert = move |transaction: &redb::WriteTransaction| {
            let mut log = transaction.open_table(LOG)?;
            for (index, entry) in entries {
                log.insert(index, &encode(&entry)[..])?;
            }
            Ok(())
        };
        self.write(insert, move |written| flushed.io_completed(written));
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogIdOf<Types>>) -> io::Result<()> {
        let first_lost = last.next_index();
        self.contents().log.retain(|index, _| *index < first_lost);
        self.write(move |transaction| Ok(transaction.open_table(LOG)?.retain_in(first_lost.., |_, _| false)?), drop);
        Ok(())
    }

    async fn purge(&mut self, last: LogIdOf<Types>) -> io::Result<()> {
        let mut contents = self.contents();
        contents.log.retain(|index, _| *index > last.index);
        contents.purged = Some(last);
        let purge = move |transaction: &redb::WriteTransaction| {
            transaction.open_table(LOG)?.retain_in(..=last.index, |_, _| false)?;
            put_record(transaction, PURGED, &last)
        };
        self.write(purge, drop);
        Ok(())
    }
}
