//! Where shards and votes belong. Each answer follows from the map alone, so every node works out the same one.

mod voters;

use gridiron_shared::NodeId;

pub use self::voters::voters;
use crate::ClusterMap;

/// The members on which primaries belong, by name.
pub fn data_nodes(map: &ClusterMap) -> Vec<NodeId> {
    let mut nodes: Vec<_> = map.members.iter().filter(|(_, member)| !member.spare && member.takes_shards()).collect();
    nodes.sort_by_key(|(_, member)| &member.name);
    nodes.into_iter().map(|(&node, _)| node).collect()
}

/// Sets every shard's target.
pub(crate) fn plan(map: &mut ClusterMap) {
    map.replicated.target = map.members.keys().copied().collect();
    let nodes = data_nodes(map);
    if nodes.is_empty() {
        return;
    }
    let width = nodes.len().min(usize::from(map.backups) + 1);
    for (shard, placement) in map.shards.iter_mut().enumerate() {
        placement.target = nodes.iter().cycle().skip(shard).take(width).copied().collect();
    }
}
