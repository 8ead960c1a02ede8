//! The sizes of partitions, for estimates and for `gridiron.partitions`.

use std::sync::Arc;

use futures::future::join_all;
use gridiron_shared::{NodeId, ShardId, TableId};
use serde::{Deserialize, Serialize};

use crate::messages::{Reply, Request};
use crate::node::Node;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartitionSize {
    pub table: TableId,
    pub shard: ShardId,
    pub node: NodeId,
    pub rows: u64,
    pub bytes: u64,
}

impl Node {
    /// The size of these tables' partitions in this node's live shards, at once and with no network.
    pub fn local_partitions(&self, tables: &[TableId]) -> Vec<PartitionSize> {
        let served: Vec<_> = {
            let roles = &self.state().roles;
            roles.map().placements().map(|(shard, _)| shard).filter(|&shard| roles.floor(shard).is_some()).collect()
        };
        let size = |shard, table| {
            let (rows, bytes) = self.store.partition_size(shard, table)?;
            Some(PartitionSize { table, shard, node: self.id(), rows, bytes })
        };
        served.into_iter().flat_map(|shard| tables.iter().filter_map(move |&table| size(shard, table))).collect()
    }

    pub fn all_local_partitions(&self) -> Vec<PartitionSize> {
        let tables = self.store.tables().into_iter().filter(|&table| table != crate::catalog::TABLE);
        self.local_partitions(&tables.collect::<Vec<_>>())
    }

    /// The size of each partition on every node that is up and answers.
    pub async fn partitions(self: &Arc<Self>) -> Vec<PartitionSize> {
        let replies = self.ask_everyone(|| Request::Sizes).await.into_iter();
        replies.flat_map(|(_, reply)| if let Ok(Reply::Sizes(sizes)) = reply { sizes } else { Vec::new() }).collect()
    }

    /// Each member's answer.
    pub(crate) async fn ask_everyone(
        self: &Arc<Self>,
        request: impl Fn() -> Request,
    ) -> Vec<(NodeId, gridiron_shared::Result<Reply>)> {
        let members: Vec<_> = self.map().members.keys().copied().collect();
        let calls: Vec<_> = members.iter().map(|&node| self.call(node, request())).collect();
        members.into_iter().zip(join_all(calls).await).collect()
    }
}
