//! Taking a snapshot: the highest clock among the nodes that a statement will read.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::future::try_join_all;
use gridiron_cluster::ClusterMap;
use gridiron_shared::{Error, NodeId, Result, Table};
use gridiron_store::ReadView;

use super::{Running, Transaction};
use crate::messages::Request;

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
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        let (Running { node, id: transaction }, number) = (&*self.running, self.number);
        node.ledger().unpin(*transaction, number);
        for &other in self.pinned.iter().filter(|&&other| other != node.id()) {
            node.tell(other, Request::Unpin { transaction: *transaction, number });
        }
    }
}

/// Says which shards an unreachable node takes with it.
pub(super) fn naming_shards(map: &ClusterMap, node: NodeId, error: Error) -> Error {
    let held = map.shard_ids().zip(&map.shards).filter(|(_, placement)| placement.primary == node);
    let shards: Vec<_> = held.map(|(shard, _)| shard.to_string()).collect();
    error.with_detail(format!("It has the only copy of shards {}.", shards.join(", ")))
}

impl Transaction {
    /// A snapshot under which these tables can be scanned until it is dropped: here, and if any is partitioned, on
    /// every primary.
    pub async fn snapshot(&self, tables: &[Arc<Table>]) -> Result<Snapshot> {
        let (running, node) = (self.running().await?.clone(), &self.node);
        let (transaction, number) = (running.id, self.pins.fetch_add(1, Ordering::Relaxed));
        let view =
            ReadView { timestamp: Default::default(), transaction, statement: self.statement.load(Ordering::Relaxed) };
        let mut snapshot = Snapshot { running, number, pinned: BTreeSet::new(), view, map: node.map() };
        let partitioned = tables.iter().any(|table| !table.is_replicated());
        let primaries =
            |map: &ClusterMap| map.shards.iter().filter(|_| partitioned).map(|shard| shard.primary).collect::<Vec<_>>();
        loop {
            let (map, expected) = (snapshot.map.clone(), primaries(&snapshot.map));
            let readers: BTreeSet<_> = expected.iter().copied().chain([node.id()]).collect();
            snapshot.pinned.extend(&readers);
            let pins = readers.iter().map(async |&reader| {
                let writes = self.progress.lock().participants.get(&reader).map_or(0, |participant| participant.writes);
                let pin =
                    Request::Pin { transaction, number, tables: tables.iter().map(|table| table.id).collect(), writes };
                node.try_call(reader, pin).await.map_err(|error| naming_shards(&map, reader, error.into()))?
            });
            try_join_all(pins).await?;
            // Each reply has moved this node's clock, and its map, up to the sender's.
            snapshot.view.timestamp = node.ledger().now();
            snapshot.map = node.map();
            if primaries(&snapshot.map) == expected {
                return self.check_tables(tables).await.map(|()| snapshot);
            }
        }
    }
}
