//! This node's figures, as Prometheus reads them.

use std::fmt;

use gridiron_membership::{Membership, PeerState};
use gridiron_node::Node;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;

pub fn render(node: &Node, membership: &Membership) -> Result<String, fmt::Error> {
    let (map, peers, partitions) = (membership.map(), membership.peers(), node.local_partitions());
    let own = peers.iter().find(|peer| peer.id == Some(node.id()));
    let load = own.map(|own| own.load).unwrap_or_default();
    let primaries = map.shards.iter().filter(|shard| shard.primary == node.id()).count();
    let gauges = [
        ("ready", "Whether statements can run here", node.is_ready().into()),
        ("quorum", "Whether a leader and a majority of voters are in reach", membership.has_quorum().into()),
        ("leader", "Whether this node leads Raft", own.is_some_and(|own| own.is_leader).into()),
        ("map_epoch", "The version of the shard map applied here", map.epoch.0),
        ("shards", "Shards in the cluster", map.shards.len() as u64),
        ("primaries", "Shards whose primary is this node", primaries as u64),
        ("rows", "Rows held here", partitions.iter().map(|partition| partition.rows).sum()),
        ("data_bytes", "The size of the rows held here", partitions.iter().map(|partition| partition.bytes).sum()),
        ("memory_bytes", "Resident memory, mapped arenas included", load.memory_bytes),
        ("disk_bytes", "The size of the data directory", load.disk_bytes),
    ];

    let mut registry = Registry::with_prefix("gridiron");
    for (name, help, value) in gauges {
        registry.register(name, help, ConstGauge::<u64>::new(value));
    }
    let nodes = Family::<[(&str, String); 1], Gauge>::default();
    for state in [PeerState::Joining, PeerState::Up, PeerState::Suspect, PeerState::Down] {
        let count = peers.iter().filter(|peer| peer.state == state).count();
        nodes.get_or_create(&[("state", state.to_string())]).set(count as i64);
    }
    registry.register("nodes", "Nodes in each state, as seen from here", nodes);
    registry.register("build", "This agent's version", Info::new([("version", env!("CARGO_PKG_VERSION"))]));
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry)?;
    Ok(text)
}
