//! Pins and scans.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use gridiron_cluster::ledger::lost;
use gridiron_cluster::roles::Role;
use gridiron_shared::limits::MAX_PEER_MESSAGE_BYTES;
use gridiron_shared::{Result, ShardId, Table, TableId, Timestamp, TransactionId, bail};
use gridiron_store::{OwnWrites, Piece, ReadView, moved};

use crate::messages::{Pin, Reply, Request, unexpected_reply};
use crate::node::{Node, State};
use crate::replication::Former;

/// How long a reader waits for an outcome that could not be learned when it was last asked for.
const DOUBT_WAIT: Duration = Duration::from_secs(1);

/// Where a snapshot finds a shard.
enum Source {
    /// In the store, as opened with this floor.
    Open(Timestamp),
    Former(Arc<Former>),
}

impl State {
    /// Whether this node's clock is past every commit to the shards that the map gives it.
    fn covers_its_shards(&self) -> bool {
        let is_covered = |shard| match self.roles.assigned(shard) {
            _ if self.broken.contains_key(&shard) => true,
            Role::Cold => true,
            Role::Reader => self.roles.floor(shard).is_some(),
            Role::Primary(_) => self.roles.leading(shard).is_some(),
        };
        self.has_lease && self.roles.map().placements().all(|(shard, _)| is_covered(shard))
    }

    /// Nothing while the shard is being opened or closed.
    fn source(&self, shard: ShardId, at: Timestamp) -> Option<Result<Source>> {
        if let Some(former) = self.former.iter().find(|former| former.serves(shard, at)) {
            return Some(Ok(Source::Former(former.clone())));
        }
        match self.roles.floor(shard) {
            Some(floor) if floor <= at => Some(Ok(Source::Open(floor))),
            Some(_) => Some(Err(moved(shard))),
            None if (self.roles.role(shard), self.roles.assigned(shard)) == (Role::Cold, Role::Cold) => {
                Some(Err(moved(shard)))
            }
            None => self.broken.get(&shard).cloned().map(Err),
        }
    }
}

impl Node {
    /// Keeps this node's versions for a snapshot. When it returns, the clock is past every commit to the tables that
    /// anyone could have seen or been told of.
    pub(crate) async fn pin(&self, Pin { transaction, number, tables, writes }: Pin) -> Result<()> {
        self.activity.fetch_add(1, Ordering::Relaxed);
        let pinned = self.patiently(|state| {
            let is_due = state.covers_its_shards();
            is_due.then(|| {
                state.ledger.check_writes(transaction, &writes).map(|()| state.ledger.pin(transaction, number))
            })
        });
        let at = pinned.await?;
        self.await_decisions(&tables, at).await
    }

    pub(crate) fn unpin(&self, transaction: TransactionId, number: u32) {
        let mut state = self.state();
        state.ledger.unpin(transaction, number);
        if state.has_left {
            self.state_changed.notify_waiters();
        }
    }

    /// Waits for the transactions that may commit to `tables` at or before `at`. It fails only where one's outcome
    /// cannot be learned.
    async fn await_decisions(&self, tables: &[TableId], at: Timestamp) -> Result<()> {
        let decided = || self.until(|state| state.ledger.undecided(tables, at).next().is_none().then_some(()));
        while self.within(DOUBT_WAIT, decided()).await.is_none() {
            if self.is_hopeless() {
                return Err(self.why_not_serving());
            }
            if let Some(doubt) = self.state().ledger.undecided(tables, at).find_map(|writer| writer.doubt.clone()) {
                return Err(doubt);
            }
        }
        Ok(())
    }

    /// Runs `read` once the replicated shard has every commit to `table` that has been acknowledged.
    pub(crate) async fn read_latest<T>(&self, table: TableId, read: impl FnOnce() -> Result<T>) -> Result<T> {
        let shard = ShardId::REPLICATED;
        let opened = |state: &mut State| Some(Ok((state.roles.floor(shard)?, state.ledger.now())));
        loop {
            let (floor, now) = self.patiently(opened).await?;
            self.await_decisions(&[table], now).await?;
            if self.state().roles.floor(shard) == Some(floor) {
                return read();
            }
        }
    }

    /// The rows of `table` that `view` sees in `shards`. Fails if this node does not have one of them as it then was.
    pub async fn scan(self: &Arc<Self>, table: &Table, shards: &[ShardId], view: &ReadView) -> Result<Vec<Piece>> {
        let at = view.timestamp;
        self.observe(at).await?;
        let fetched = self.fetch_own_writes(table, view).await?;
        loop {
            let sources = |state: &mut State| shards.iter().map(|&shard| state.source(shard, at)).collect();
            let sources: Vec<Source> = self.patiently(sources).await?;
            self.await_decisions(&[table.id], at).await?;
            let pieces = shards.iter().zip(&sources).map(|(&shard, source)| match source {
                Source::Open(_) => self.store.scan(shard, table.id, view, fetched.as_ref()),
                Source::Former(former) => former.rows.scan(table.id, view, fetched.as_ref()),
            });
            let pieces = pieces.collect::<Result<Vec<_>>>();
            // Checked last: a pin or an opening that is still here has held all along.
            let state = self.state();
            let is_unchanged = |(&shard, source): (_, &Source)| match source {
                Source::Open(floor) => state.roles.floor(shard) == Some(*floor),
                Source::Former(_) => true,
            };
            if !state.ledger.is_pinned(view.transaction, at) {
                return Err(lost());
            }
            if shards.iter().zip(&sources).all(is_unchanged) {
                return Ok(pieces?.into_iter().flatten().collect());
            }
        }
    }

    /// Writes to a replicated table are staged on its primary alone, so their writer's scans elsewhere fetch them.
    async fn fetch_own_writes(self: &Arc<Self>, table: &Table, view: &ReadView) -> Result<Option<OwnWrites>> {
        if !table.is_replicated() || !view.wrote_replicated {
            return Ok(None);
        }
        match self.call(self.map().replicated.primary, Request::OwnWrites(table.id, *view)).await? {
            Reply::OwnWrites(writes) => Ok(writes),
            _ => Err(unexpected_reply()),
        }
    }

    pub(crate) async fn own_writes(self: &Arc<Self>, table: TableId, view: ReadView) -> Result<Option<OwnWrites>> {
        let shard = ShardId::REPLICATED;
        let reign = self.state().roles.leading(shard).ok_or_else(lost)?.epoch;
        let writes = self.blocking(move |node| node.store.own_writes(shard, reign, table, &view)).await?;
        self.state().ledger.check_writes(view.transaction, &[(shard, 1)])?;
        let most = MAX_PEER_MESSAGE_BYTES / 2;
        if writes.as_ref().is_some_and(|writes| writes.size_bytes() > most) {
            bail!(
                PROGRAM_LIMIT_EXCEEDED,
                "a transaction can read a replicated table only while it has written less than {most} bytes to it"
            );
        }
        Ok(writes)
    }
}
