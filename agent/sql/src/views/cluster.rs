//! The cluster as this node sees it: `gridiron.cluster`, `gridiron.nodes` and `gridiron.shards`.

use std::collections::BTreeSet;
use std::sync::Arc;

use gridiron_cluster::{ClusterMap, ShardPlacement};
use gridiron_membership::{Peer, PeerState};
use gridiron_shared::{NodeId, ShardId};

use super::{Builder, Rows};
use crate::Database;

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum ShardState {
    Healthy,
    Moving,
    Degraded,
    Unavailable,
}

impl ShardState {
    fn name(self) -> &'static str {
        match self {
            ShardState::Healthy => "healthy",
            ShardState::Moving => "moving",
            ShardState::Degraded => "degraded",
            ShardState::Unavailable => "unavailable",
        }
    }
}

/// One consistent look at the map and the peers.
struct Survey {
    map: Arc<ClusterMap>,
    peers: Vec<Peer>,
    has_quorum: bool,
    /// Whether statements can run through this node.
    is_serving: bool,
    moving: BTreeSet<ShardId>,
}

impl Survey {
    fn take(database: &Database) -> Survey {
        let Database { node, membership, .. } = database;
        let (map, has_quorum) = (membership.map(), membership.has_quorum());
        let moving = map.shard_ids().filter(|&shard| map.next_step(shard).is_some()).collect();
        Survey { map, peers: membership.peers(), has_quorum, is_serving: has_quorum && node.is_ready(), moving }
    }

    /// A node is still joining until it has its copy of the replicated shard.
    fn node_state(&self, peer: &Peer) -> PeerState {
        let has_joined = |id| {
            self.map.members.get(&id).is_some_and(|member| member.started.0 > 0)
                && self.map.replicated.holders().any(|holder| holder == id)
        };
        if peer.state == PeerState::Up && !peer.id.is_some_and(has_joined) { PeerState::Joining } else { peer.state }
    }

    fn is_live(&self, node: NodeId) -> bool {
        self.peers.iter().any(|peer| peer.id == Some(node) && matches!(peer.state, PeerState::Up | PeerState::Suspect))
    }

    fn live_copies(&self, placement: &ShardPlacement) -> usize {
        placement.holders().filter(|&node| self.is_live(node)).count()
    }

    fn shard_state(&self, shard: ShardId, placement: &ShardPlacement) -> ShardState {
        if !self.is_serving || !self.is_live(placement.primary) {
            ShardState::Unavailable
        } else if self.live_copies(placement) < placement.holders().count() {
            ShardState::Degraded
        } else if self.moving.contains(&shard) {
            ShardState::Moving
        } else {
            ShardState::Healthy
        }
    }

    fn cluster_state(&self) -> &'static str {
        if !self.map.is_founded() {
            return "forming";
        }
        let awaits_copy = |peer: &Peer| peer.state == PeerState::Up && self.node_state(peer) == PeerState::Joining;
        let least = if self.peers.iter().any(awaits_copy) { ShardState::Moving } else { ShardState::Healthy };
        self.map.placements().map(|(shard, placement)| self.shard_state(shard, placement)).fold(least, Ord::max).name()
    }
}

pub(super) fn cluster(database: &Database) -> Rows {
    let membership = &database.membership;
    let (settings, awaited) = (membership.settings(), membership.awaited());
    Builder::new(&[Survey::take(database)])
        .optional_text("id", |_| settings.cluster)
        .text("node", |_| membership.name())
        .text("state", Survey::cluster_state)
        .boolean("founded", |survey| survey.map.is_founded())
        .boolean("quorum", |survey| survey.has_quorum)
        .optional_text("awaiting", |_| (!awaited.is_empty()).then(|| awaited.join(", ")))
        .optional_text("leader", |survey| survey.peers.iter().find(|peer| peer.is_leader).map(|peer| &peer.name))
        .bigint("epoch", |survey| survey.map.epoch.0)
        .integer("shards", |_| settings.shards)
        .integer("backups", |_| settings.backups)
        .integer("copies", |survey| survey.map.shards.iter().map(|shard| survey.live_copies(shard)).min().unwrap_or(0))
        .text("time_zone", |_| &settings.time_zone)
        .text("version", |_| env!("CARGO_PKG_VERSION"))
        .rows
}

pub(super) fn nodes(database: &Database) -> Rows {
    let survey = Survey::take(database);
    Builder::new(&survey.peers)
        .text("name", |peer| &peer.name)
        .text("state", |peer| survey.node_state(peer))
        .text("role", |peer| if peer.spare { "spare" } else { "data" })
        .optional_text("zone", |peer| peer.zone.as_ref())
        .boolean("is_leader", |peer| peer.is_leader)
        .boolean("is_voter", |peer| peer.is_voter)
        .integer("primaries", |peer| survey.map.shards.iter().filter(|shard| Some(shard.primary) == peer.id).count())
        .bigint("memory_bytes", |peer| peer.load.memory_bytes)
        .bigint("disk_bytes", |peer| peer.load.disk_bytes)
        .optional_text("version", |peer| peer.version.as_ref())
        .optional_text("sql_address", |peer| Some(peer.addresses?.sql))
        .optional_text("cluster_address", |peer| Some(peer.addresses?.cluster))
        .optional_text("http_address", |peer| Some(peer.addresses?.http))
        .optional_text("id", |peer| peer.id)
        .rows
}

pub(super) fn shards(database: &Database) -> Rows {
    let survey = Survey::take(database);
    let map = &survey.map;
    Builder::new(&map.shard_ids().zip(&map.shards).collect::<Vec<_>>())
        .integer("shard", |(shard, _)| shard.0)
        .bigint("epoch", |(_, placement)| placement.epoch.0)
        .text("primary_node", |(_, placement)| map.name_of(placement.primary))
        .text("backup_nodes", |(_, placement)| {
            placement.copies.iter().map(|&node| map.name_of(node)).collect::<Vec<_>>().join(",")
        })
        .text("state", |(shard, placement)| survey.shard_state(*shard, placement).name())
        .rows
}
