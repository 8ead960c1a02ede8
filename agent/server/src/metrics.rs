//! This node's figures, as Prometheus reads them.

use std::fmt;

use gridiron_cluster::health::ShardState;
use gridiron_membership::Membership;
use gridiron_node::Node;
use gridiron_sql::Survey;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;

type Label = [(&'static str, &'static str); 1];

pub fn render(node: &Node, membership: &Membership) -> Result<String, fmt::Error> {
    let (survey, partitions) = (Survey::take(node, membership), node.all_local_partitions());
    let Survey { map, peers, health, has_quorum } = &survey;
    let own = peers.iter().find(|peer| peer.id == Some(node.id()));
    let load = own.map(|own| own.load).unwrap_or_default();
    let gauges = [
        ("ready", "Whether statements can run here", Survey::is_ready(node, membership).into()),
        ("quorum", "Whether a leader and a majority of voters are in reach", (*has_quorum).into()),
        ("available", "Whether all data is available", health.is_available().into()),
        (
            "settled",
            "Whether every shard has all the copies it can have, where they belong",
            health.is_settled().into(),
        ),
        ("nodes_may_fail", "How many more nodes may fail with all data still available", health.nodes_may_fail as u64),
        ("leader", "Whether this node leads Raft", own.is_some_and(|own| own.is_leader).into()),
        ("map_epoch", "The version of the shard map applied here", map.epoch.0),
        ("primaries", "Shards whose primary is this node", survey.primaries_on(node.id()) as u64),
        ("backups", "Shards of which this node has an in-sync backup", survey.backups_on(node.id()) as u64),
        (
            "rows",
            "Rows served from here, which leaves out backups",
            partitions.iter().map(|partition| partition.rows).sum(),
        ),
        ("data_bytes", "The size of those rows", partitions.iter().map(|partition| partition.bytes).sum()),
        ("backlog_bytes", "Entries held in memory because some copy lacks them", node.backlog_bytes() as u64),
        ("memory_bytes", "Resident memory, mapped arenas included", load.memory_bytes),
        ("disk_bytes", "The size of the data directory", load.disk_bytes),
    ];

    let mut registry = Registry::with_prefix("gridiron");
    for (name, help, value) in gauges {
        registry.register(name, help, ConstGauge::<u64>::new(value));
    }
    let nodes = count_by_state(&Survey::NODE_STATES, peers.iter().map(|peer| survey.node_state(peer)));
    registry.register("nodes", "Nodes in each state, as seen from here", nodes);
    let shards = count_by_state(&ShardState::ALL.map(ShardState::name), health.shards.iter().map(|state| state.name()));
    registry.register("shards", "Shards in each state, as seen from here", shards);
    registry.register("build", "This agent's version", Info::new([("version", env!("CARGO_PKG_VERSION"))]));
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry)?;
    Ok(text)
}

/// Every state has a gauge, even at zero, so that no alert waits for a series to appear.
fn count_by_state(states: &[&'static str], items: impl Iterator<Item = &'static str>) -> Family<Label, Gauge> {
    let gauges = Family::<Label, Gauge>::default();
    for (state, count) in states.iter().map(|&state| (state, 0)).chain(items.map(|state| (state, 1))) {
        gauges.get_or_create(&[("state", state)]).inc_by(count);
    }
    gauges
}
