use gridiron_shared::NodeId;

use crate::{ClusterMap, Member};

pub fn member(number: u64) -> Member {
    Member::new(format!("n{number}"), None, false)
}

pub fn founded(nodes: u64, shards: u16) -> ClusterMap {
    ClusterMap::found((1..=nodes).map(|number| (NodeId(number), member(number))).collect(), shards, 1).unwrap()
}
