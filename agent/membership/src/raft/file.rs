//! The Raft file: a redb database with the log, the events and a few named records.
//!
//! All of it is also in memory, and changes reach the disk in order, behind Raft's back. So a slow disk delays what
//! must be durable, and Raft goes on meanwhile.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;

use gridiron_shared::{Error, SqlState};
use openraft::type_config::alias::{EntryOf, LogIdOf};
use parking_lot::{Mutex, MutexGuard};
use redb::{Database, ReadTransaction, ReadableDatabase, ReadableTable, TableDefinition, WriteTransaction};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::room::Room;
use super::{Applied, Types, Vote};
use crate::encoding::{decode, encode};

type Numbered = TableDefinition<'static, u64, &'static [u8]>;

pub const LOG: Numbered = TableDefinition::new("log");
pub const EVENTS: Numbered = TableDefinition::new("events");
const RECORDS: TableDefinition<&str, &[u8]> = TableDefinition::new("records");

pub const VOTE: &str = "vote";
pub const PURGED: &str = "purged";
pub const APPLIED: &str = "applied";

const CACHE_BYTES: usize = 4 << 20;

/// What the file holds, or is about to.
#[derive(Default)]
pub struct Contents {
    pub vote: Option<Vote>,
    pub purged: Option<LogIdOf<Types>>,
    pub log: BTreeMap<u64, EntryOf<Types>>,
    pub applied: Applied,
}

type Write = Box<dyn FnOnce(&WriteTransaction) -> anyhow::Result<()> + Send>;
type WhenDurable = Box<dyn FnOnce(io::Result<()>) + Send>;

#[derive(Clone)]
pub struct RaftFile {
    contents: Arc<Mutex<Contents>>,
    writes: mpsc::UnboundedSender<(Write, WhenDurable)>,
}

impl RaftFile {
    /// Opens the file and checks all of it against its checksums, or with `is_new` starts an empty one in its place.
    pub async fn open(path: &Path, is_new: bool, stop: CancellationToken) -> Result<RaftFile, Error> {
        let owned_path = path.to_owned();
        let open = move || {
            let room = if is_new { Room::create(&owned_path, stop) } else { Room::open(&owned_path, stop) }?;
            let mut builder = Database::builder();
            builder.set_cache_size(CACHE_BYTES).set_check_integrity_on_open(!is_new);
            let database = builder.create_with_backend(room)?;
            if is_new {
                commit(&database, vec![Box::new(create_tables)])?;
            }
            anyhow::Ok((load(&database.begin_read()?)?, database))
        };
        let opened = tokio::task::spawn_blocking(open).await.unwrap_or_else(|panic| Err(panic.into()));
        let (contents, database) = opened.map_err(|cause| unusable(path, is_new, &cause))?;
        let (writes, queued) = mpsc::unbounded_channel();
        tokio::spawn(write_in_order(Arc::new(database), queued));
        Ok(RaftFile { contents: Arc::new(Mutex::new(contents)), writes })
    }

    pub fn contents(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock()
    }

    /// Queues a write. Once one has failed, so do all that follow.
    pub fn write(
        &self,
        write: impl FnOnce(&WriteTransaction) -> anyhow::Result<()> + Send + 'static,
        when_durable: impl FnOnce(io::Result<()>) + Send + 'static,
    ) {
        let _ = self.writes.send((Box::new(write), Box::new(when_durable)));
    }

    /// Returns once this write and all before it are on disk.
    pub async fn write_durably(
        &self,
        write: impl FnOnce(&WriteTransaction) -> anyhow::Result<()> + Send + 'static,
    ) -> io::Result<()> {
        let (done, outcome) = oneshot::channel();
        self.write(write, move |written| drop(done.send(written)));
        outcome.await.map_err(io::Error::other)?
    }

    pub async fn flush(&self) -> io::Result<()> {
        self.write_durably(|_| Ok(())).await
    }
}

fn unusable(path: &Path, is_new: bool, cause: &anyhow::Error) -> Error {
    let is_about_contents = |cause: &&io::Error| cause.raw_os_error().is_none();
    match cause.downcast_ref::<io::Error>().filter(|cause| !is_about_contents(cause)) {
        Some(cause) => Error::io(format!("could not open {}", path.display()), cause),
        None if is_new => Error::new(SqlState::IO_ERROR, format!("could not create {}: {cause}", path.display())),
        None => Error::new(SqlState::DATA_CORRUPTED, format!("{} is damaged: {cause}", path.display()))
            .with_hint("If other nodes hold copies of its shards, empty the data directory to join as a new member."),
    }
}

async fn write_in_order(database: Arc<Database>, mut queued: mpsc::UnboundedReceiver<(Write, WhenDurable)>) {
    let (mut batch, mut outcome) = (Vec::new(), Ok(()));
    while queued.recv_many(&mut batch, usize::MAX).await > 0 {
        let (writes, waiters): (Vec<_>, Vec<_>) = batch.drain(..).unzip();
        if outcome.is_ok() {
            let database = database.clone();
            let committed = tokio::task::spawn_blocking(move || commit(&database, writes)).await;
            outcome = committed.unwrap_or_else(|panic| Err(panic.into())).map_err(|cause| cause.to_string());
        }
        waiters.into_iter().for_each(|when_durable| when_durable(outcome.clone().map_err(io::Error::other)));
    }
}

fn commit(database: &Database, writes: Vec<Write>) -> anyhow::Result<()> {
    let transaction = database.begin_write()?;
    writes.into_iter().try_for_each(|write| write(&transaction))?;
    Ok(transaction.commit()?)
}

fn create_tables(transaction: &WriteTransaction) -> anyhow::Result<()> {
    transaction.open_table(LOG)?;
    transaction.open_table(EVENTS)?;
    transaction.open_table(RECORDS)?;
    Ok(())
}

fn load(transaction: &ReadTransaction) -> anyhow::Result<Contents> {
    let log = rows::<EntryOf<Types>>(transaction, LOG)?.into_iter().map(|entry| (entry.log_id.index, entry));
    let events = rows(transaction, EVENTS)?.into_iter().collect();
    Ok(Contents {
        vote: record(transaction, VOTE)?,
        purged: record(transaction, PURGED)?,
        log: log.collect(),
        applied: Applied { events, ..record(transaction, APPLIED)?.unwrap_or_default() },
    })
}

fn rows<T: DeserializeOwned>(transaction: &ReadTransaction, table: Numbered) -> anyhow::Result<Vec<T>> {
    transaction.open_table(table)?.iter()?.map(|row| Ok(decode(row?.1.value())?)).collect()
}

fn record<T: DeserializeOwned>(transaction: &ReadTransaction, name: &str) -> anyhow::Result<Option<T>> {
    let record = transaction.open_table(RECORDS)?.get_owned(name)?;
    Ok(record.map(|bytes| decode(bytes.value())).transpose()?)
}

pub fn put_record(transaction: &WriteTransaction, name: &str, value: &impl Serialize) -> anyhow::Result<()> {
    transaction.open_table(RECORDS)?.insert(name, &encode(value)[..])?;
    Ok(())
}
