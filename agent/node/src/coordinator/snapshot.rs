//! Taking a snapshot: the highest clock among the nodes that a statement will read.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::future::join_all;
use gridiron_cluster::ClusterMap;
use gridiron_shared::{NodeId, Result, ShardId, Table};
use gridiron_store::ReadView;

use super::{Running, Transaction};
use crate::messages::{Pin, Request};
use crate::node::unavailable;

/// Keeps the row versions of one moment from being freed.
pub struct Snapshot {
    running: Arc<Running>,
    number: u32,
    pinned: BTreeSet<NodeId>,
    view: ReadView,
    map: Arc<ClusterMap>,
}

impl Snapshot {
    pub fn view(&self) -> ReadView {
        self.view
    }

    /// The map by which to place scans.
    pub fn map(&self) -> &Arc<ClusterMap> {
        &self.map
    }

    /// Fails, naming the shard, if no node that has it is up.
    pub fn check_available(&self, shard: ShardId) -> Result<()> {
        match self.map.placement(shard) {
            Some(placement) if self.map.is_up(placement.primary) => Ok(()),
            _ => Err(unavailable(&self.map, shard)),
        }
    }
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        let (Running { node, id: transaction }, number) = (&*self.running, self.number);
        node.unpin(*transaction, number);
        for &other in self.pinned.iter().filter(|&&other| other != node.id()) {
            node.tell(other, Request::Unpin(*transaction, number));
        }
    }
}

/// Each partitioned shard's reign, if its primary is up.
fn reigns(map: &ClusterMap) -> impl Iterator<Item = Option<(NodeId, gridiron_shared::Epoch)>> {
    map.shards.iter().map(|shard| map.is_up(shard.primary).then_some((shard.primary, shard.reign)))
}

impl Transaction {
    /// A snapshot under which these tables can be scanned until it is dropped: here, and if any is partitioned, on
    /// every primary that is up. It waits out a failover.
    pub async fn snapshot(&self, tables: &[Arc<Table>]) -> Result<Snapshot> {
        let (running, node) = (self.running().await?.clone(), &self.node);
        let (transaction, number) = (running.id, self.pins.fetch_add(1, Ordering::Relaxed));
        let is_written = |table: &Arc<Table>| self.progress.lock().written.contains_key(&table.id);
        let view = ReadView {
            transaction,
            statement: self.statement.load(Ordering::Relaxed),
            wrote_replicated: tables.iter().any(|table| table.is_replicated() && is_written(table)),
            ..ReadView::default()
        };
        let mut snapshot = Snapshot { running, number, pinned: BTreeSet::new(), view, map: node.map() };
        let partitioned = tables.iter().any(|table| !table.is_replicated());
        let mut retries = self.retries();
        loop {
            let map = node.map();
            self.progress.lock().check_reigns(&map)?;
            let primaries = reigns(&map).flatten().filter(|_| partitioned).map(|(primary, _)| primary);
            let readers: BTreeSet<_> = primaries.chain([node.id()]).collect();
            snapshot.pinned.extend(&readers);
            let pins = readers.iter().map(|&reader| {
                let writes = self.progress.lock().writes_on(reader);
                let tables = tables.iter().map(|table| table.id).collect();
                node.call(reader, Request::Pin(Pin { transaction, number, tables, writes }))
            });
            if let Some(error) = join_all(pins.collect::<Vec<_>>()).await.into_iter().find_map(Result::err) {
                retries.after(error, &map).await?;
                continue;
            }
            // Each reply has moved this node's clock, and its map, up to the sender's.
            (snapshot.view.timestamp, snapshot.map) = {
                let state = node.state();
                (state.ledger.now(), state.roles.map().clone())
            };
            if !partitioned || reigns(&snapshot.map).eq(reigns(&map)) {
                return self.check_tables(tables).await.map(|()| snapshot);
            }
        }
    }
}
