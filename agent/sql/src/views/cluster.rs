//! The cluster as this node sees it: `gridiron.cluster`, `gridiron.nodes`, `gridiron.shards` and `gridiron.events`.

use gridiron_cluster::ClusterMap;
use gridiron_shared::{NodeId, ShardId};

use super::{Builder, Rows, Survey};
use crate::Database;

pub(super) fn cluster(Database { node, membership, .. }: &Database) -> Rows {
    let (settings, awaited) = (membership.settings(), membership.awaited());
    let Survey { map, peers, has_quorum, health } = Survey::take(node, membership);
    let is_founded = map.is_founded();
    Builder::new(&[health])
        .optional_text("id", |_| settings.cluster)
        .text("node", |_| membership.name())
        .text("state", |health| if is_founded { health.state.name() } else { "forming" })
        .boolean("available", |health| health.is_available())
        .integer("nodes_may_fail", |health| health.nodes_may_fail)
        .text("limited_by", |health| &health.limited_by)
        .boolean("settled", |health| health.is_settled())
        .optional_text("pending", |health| health.pending.as_ref())
        .optional_text("shortfall", |health| health.shortfall.as_ref())
        .boolean("founded", |_| is_founded)
        .boolean("quorum", |_| has_quorum)
        .optional_text("awaiting", |_| (!awaited.is_empty()).then(|| awaited.join(", ")))
        .optional_text("leader", |_| peers.iter().find(|peer| peer.is_leader).map(|peer| &peer.name))
        .bigint("epoch", |_| map.epoch.0)
        .integer("shards", |_| settings.shards)
        .optional_integer("backups", |_| is_founded.then_some(map.backups))
        .integer("copies", |health| health.copies)
        .text("time_zone", |_| &settings.time_zone)
        .text("version", |_| env!("CARGO_PKG_VERSION"))
        .rows
}

pub(super) fn nodes(Database { node, membership, .. }: &Database) -> Rows {
    let survey = Survey::take(node, membership);
    Builder::new(&survey.peers)
        .text("name", |peer| &peer.name)
        .text("state", |peer| survey.node_state(peer))
        .text("role", |peer| if peer.spare { "spare" } else { "data" })
        .optional_text("zone", |peer| peer.zone.as_ref())
        .boolean("is_leader", |peer| peer.is_leader)
        .boolean("is_voter", |peer| peer.is_voter)
        .boolean("is_draining", |peer| survey.member(peer).is_some_and(|member| member.draining))
        .integer("primaries", |peer| peer.id.map_or(0, |node| survey.primaries_on(node)))
        .integer("backups", |peer| peer.id.map_or(0, |node| survey.backups_on(node)))
        .bigint("memory_bytes", |peer| peer.load.memory_bytes)
        .bigint("disk_bytes", |peer| peer.load.disk_bytes)
        .optional_text("version", |peer| peer.version.as_ref())
        .optional_text("sql_address", |peer| Some(peer.addresses?.sql))
        .optional_text("cluster_address", |peer| Some(peer.addresses?.cluster))
        .optional_text("http_address", |peer| Some(peer.addresses?.http))
        .optional_text("id", |peer| peer.id)
        .rows
}

pub(super) fn shards(Database { node, membership, .. }: &Database) -> Rows {
    let Survey { map, health, .. } = Survey::take(node, membership);
    Builder::new(&Vec::from_iter(map.shards.iter().zip(health.shards).enumerate()))
        .integer("shard", |(shard, _)| *shard)
        .bigint("epoch", |(_, (placement, _))| placement.epoch.0)
        .text("primary_node", |(_, (placement, _))| map.name_of(placement.primary))
        .text("backup_nodes", |(_, (placement, _))| list(&map, &placement.copies))
        .text("target_nodes", |(_, (placement, _))| list(&map, &placement.target))
        .text("state", |(_, (_, state))| state.name())
        .rows
}

pub(super) fn events(Database { membership, .. }: &Database) -> Rows {
    Builder::new(&membership.events())
        .bigint("number", |row| row.number)
        .time("time", |row| row.at_micros)
        .bigint("epoch", |row| row.epoch.0)
        .text("kind", |row| row.event.kind.name())
        .optional_text("node", |row| row.node_name.as_ref())
        .optional_integer("shard", |row| Some(row.event.shard.filter(|&shard| shard != ShardId::REPLICATED)?.0))
        .text("detail", |row| &row.event.detail)
        .rows
}

fn list<'a>(map: &ClusterMap, nodes: impl IntoIterator<Item = &'a NodeId>) -> String {
    Vec::from_iter(nodes.into_iter().map(|&node| map.name_of(node))).join(",")
}
