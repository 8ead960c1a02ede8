//! Raft's log and vote, in the Raft file.

use std::fmt::Debug;
use std::io;
use std::ops::RangeBounds;

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::type_config::alias::{EntryOf, LogIdOf};
use openraft::{LogIdOptionExt, LogState, RaftLogReader};
use redb::ReadableTable;

use super::file::{LOG, RaftFile, put_record};
use super::{Types, Vote};
use crate::encoding::{decode, encode};

const VOTE: &str = "vote";
const PURGED: &str = "purged";

impl RaftLogReader<Types> for RaftFile {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<EntryOf<Types>>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        self.read(|transaction| {
            let bounds = (range.start_bound().cloned(), range.end_bound().cloned());
            transaction.open_table(LOG)?.range(bounds)?.map(|entry| Ok(decode(entry?.1.value())?)).collect()
        })
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        self.record(VOTE)
    }
}

impl RaftLogStorage<Types> for RaftFile {
    type LogReader = RaftFile;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let last: Option<EntryOf<Types>> = self.read(|transaction| {
            Ok(transaction.open_table(LOG)?.last()?.map(|(_, entry)| decode(entry.value())).transpose()?)
        })?;
        let last_purged_log_id = self.record(PURGED)?;
        Ok(LogState { last_purged_log_id, last_log_id: last.map(|entry| entry.log_id).or(last_purged_log_id) })
    }

    async fn get_log_reader(&mut self) -> RaftFile {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        self.set_record(VOTE, *vote).await
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = EntryOf<Types>> + Send,
    {
        let entries: Vec<_> = entries.into_iter().collect();
        self.write(move |transaction| {
            let mut log = transaction.open_table(LOG)?;
            for entry in entries {
                log.insert(entry.log_id.index, &encode(&entry)[..])?;
            }
            Ok(())
        })
        .await?;
        flushed.io_completed(Ok(()));
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogIdOf<Types>>) -> io::Result<()> {
        self.write(move |transaction| Ok(transaction.open_table(LOG)?.retain_in(last.next_index().., |_, _| false)?))
            .await
    }

    async fn purge(&mut self, last: LogIdOf<Types>) -> io::Result<()> {
        self.write(move |transaction| {
            transaction.open_table(LOG)?.retain_in(..=last.index, |_, _| false)?;
            put_record(transaction, PURGED, &last)
        })
        .await
    }
}
