//! A node's start and its end.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use gridiron_cluster::events::EventKind;
use gridiron_cluster::{MapChange, map::name_shards};
use gridiron_shared::{Epoch, Error, Result, ShardId, SqlState};
use gridiron_store::{FileSystem, Sizes, Store};

use crate::host::{Host, unless};
use crate::limits::{DRAIN, FAREWELL, PATIENCE, UPKEEP_TICK};
use crate::node::Node;

const LOST_STORE_HINT: &str = "Put its files back, or empty the data directory to join as a new member.";

impl Node {
    /// Recovers the store in `files` and serves it. It returns without waiting for a cluster; statements wait briefly
    /// for one, then fail with 57P03.
    pub async fn start(host: Arc<dyn Host>, files: Arc<dyn FileSystem>, sizes: Sizes) -> Result<Arc<Node>> {
        let node = Node::new(host, Store::new(files, sizes));
        let recovered = match node.blocking(|node| node.store.recover()).await {
            Ok(false) if node.host.had_store() => {
                Err(Error::new(SqlState::DATA_CORRUPTED, "the data directory has lost its store")
                    .with_hint(LOST_STORE_HINT))
            }
            Err(error) if error.state != SqlState::DATA_CORRUPTED => return Err(error),
            recovered => recovered,
        };
        if let Err(damage) = &recovered {
            tracing::error!("{damage}");
        }
        let living = node.clone();
        node.host.spawn(Box::pin(async move {
            let work =
                async { tokio::join!(biased; living.relay_changes(), living.watch_lease(), living.run(recovered)) };
            let _ =
                unless(work, living.until_cluster(|| living.is_shut_down.load(Ordering::Relaxed).then_some(()))).await;
        }));
        Ok(node)
    }

    async fn relay_changes(&self) {
        loop {
            let changed = self.host.changed().notified();
            drop(self.state());
            self.announce();
            changed.await;
        }
    }

    /// It counts ticks and not time, so that a node which wakes from a pause gets its chance to renew the lease.
    async fn watch_lease(&self) {
        let mut ticks = 0;
        loop {
            self.host.sleep(UPKEEP_TICK).await;
            ticks = if self.host.has_lease() || self.host.started().is_none() { 0 } else { ticks + 1 };
            let is_cut_off = UPKEEP_TICK * ticks >= PATIENCE;
            if self.is_cut_off.swap(is_cut_off, Ordering::Relaxed) != is_cut_off {
                self.announce();
            }
        }
    }

    async fn run(self: &Arc<Self>, recovered: Result<bool>) {
        let run = self.until_cluster(|| self.host.started()).await;
        self.store.begin_run(run);
        if let Err(error) = self.open_store(recovered).await {
            return self.fail(error);
        }
        self.started.get_or_init(|| run);
        self.announce();
        self.keep_up().await;
    }

    pub(crate) fn held_shards(&self) -> Vec<ShardId> {
        let map = self.map();
        map.placements().map(|(shard, _)| shard).filter(|&shard| map.holds(self.id(), shard)).collect()
    }

    /// A founder begins with its shards empty. A damaged store is begun afresh, if other nodes can fill it again.
    async fn open_store(self: &Arc<Self>, recovered: Result<bool>) -> Result<()> {
        let held = self.held_shards();
        match recovered {
            Ok(false) => self.blocking(move |node| node.store.create(&held)).await?,
            Ok(true) => {
                let lost: Vec<_> = held.into_iter().filter(|&shard| self.store.mark(shard).is_none()).collect();
                if !lost.is_empty() {
                    let message = format!("the data directory has lost {}", name_shards(&lost));
                    self.resign_at_start(&lost, Error::new(SqlState::DATA_CORRUPTED, message)).await?;
                }
            }
            Err(damage) => {
                self.resign_at_start(&held, damage).await?;
                self.blocking(|node| node.store.create(&[])).await?;
            }
        }
        if self.host.had_store() { Ok(()) } else { self.blocking(|node| node.host.witness_store()).await }
    }

    async fn resign_at_start(&self, shards: &[ShardId], damage: Error) -> Result<()> {
        self.report(EventKind::Damaged, None, format_args!("needs its copies again: {damage}"));
        self.resign(shards).await.map_err(|refusal| damage.with_detail(format!("It cannot be repaired: {refusal}.")))
    }

    pub(crate) fn fail(&self, error: Error) {
        self.failure.get_or_init(|| error);
        self.announce();
    }

    /// Ends when the node can go on no longer, as after a failed sync. The process must then exit.
    pub async fn failed(&self) -> Error {
        self.until_cluster(|| self.failure.get().cloned()).await
    }

    /// Hands this node's primaries to their backups, and lets the queries that are reading here end. Without a quorum
    /// it gives up soon, and the others find the node gone.
    pub async fn leave(self: &Arc<Self>) {
        let Some(&run) = self.started.get() else { return };
        self.state().is_leaving = true;
        let drained = self.until(|state| {
            let is_quiet = |(shard, _)| state.ledger.parts(shard).next().is_none() && self.is_delivered(state, shard);
            state.roles.reigns().all(is_quiet).then_some(())
        });
        self.within(DRAIN, drained).await;
        if self.give_up_lease(run).await {
            self.within(FAREWELL, self.until(|state| (!state.ledger.has_pins()).then_some(()))).await;
        }
    }

    /// Says whether the map now shows it.
    async fn give_up_lease(&self, run: Epoch) -> bool {
        self.state().has_left = true;
        self.announce();
        let stop = async { self.host.propose(MapChange::Stop { node: self.id(), run }).await };
        let is_alone = self.map().members.keys().all(|&node| node == self.id() || !self.map().is_up(node));
        !is_alone && !self.is_hopeless() && matches!(self.within(FAREWELL, stop).await, Some(Ok(())))
    }

    pub async fn shutdown(self: &Arc<Self>) {
        self.is_shut_down.store(true, Ordering::Relaxed);
        self.announce();
        if let Err(error) = self.blocking(|node| node.store.close()).await {
            tracing::warn!(%error, "the log could not be synced at shutdown");
        }
    }
}
