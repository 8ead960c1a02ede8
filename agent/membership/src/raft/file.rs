//! The Raft file: a redb database with the log in one table and a few named records in another.

use std::io;
use std::path::Path;
use std::sync::Arc;

use redb::{Database, ReadTransaction, ReadableDatabase, TableDefinition, WriteTransaction};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::encoding::{decode, encode};

pub const LOG: TableDefinition<u64, &[u8]> = TableDefinition::new("log");
const RECORDS: TableDefinition<&str, &[u8]> = TableDefinition::new("records");

const CACHE_BYTES: usize = 4 << 20;

#[derive(Clone)]
pub struct RaftFile(Arc<Database>);

impl RaftFile {
    /// Starts an empty file in the place of any that is there.
    pub fn create(path: &Path) -> anyhow::Result<()> {
        std::fs::File::create(path)?;
        let database = Database::create(path)?;
        let transaction = database.begin_write()?;
        transaction.open_table(LOG)?;
        transaction.open_table(RECORDS)?;
        Ok(transaction.commit()?)
    }

    /// Opens the file, and checks all of it against its checksums.
    pub fn open(path: &Path) -> anyhow::Result<RaftFile> {
        let database = Database::builder().set_cache_size(CACHE_BYTES).set_check_integrity_on_open(true).open(path)?;
        Ok(RaftFile(Arc::new(database)))
    }

    pub fn read<T>(&self, read: impl FnOnce(&ReadTransaction) -> anyhow::Result<T>) -> io::Result<T> {
        read(&self.0.begin_read().map_err(io::Error::other)?).map_err(io::Error::other)
    }

    /// Commits durably. The sync runs on another thread, so that a slow disk delays no heartbeat.
    pub async fn write(
        &self,
        write: impl FnOnce(&WriteTransaction) -> anyhow::Result<()> + Send + 'static,
    ) -> io::Result<()> {
        let database = self.0.clone();
        let commit = move || {
            let transaction = database.begin_write()?;
            write(&transaction)?;
            anyhow::Ok(transaction.commit()?)
        };
        tokio::task::spawn_blocking(commit).await?.map_err(io::Error::other)
    }

    pub fn record<T: DeserializeOwned>(&self, name: &str) -> io::Result<Option<T>> {
        self.read(|transaction| {
            let record = transaction.open_table(RECORDS)?.get_owned(name)?;
            Ok(record.map(|bytes| decode(bytes.value())).transpose()?)
        })
    }

    pub async fn set_record(&self, name: &'static str, value: impl Serialize + Send + 'static) -> io::Result<()> {
        self.write(move |transaction| put_record(transaction, name, &value)).await
    }
}

pub fn put_record(transaction: &WriteTransaction, name: &str, value: &impl Serialize) -> anyhow::Result<()> {
    transaction.open_table(RECORDS)?.insert(name, &encode(value)[..])?;
    Ok(())
}
