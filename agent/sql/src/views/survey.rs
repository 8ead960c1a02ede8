//! One consistent look at the map, the peers and what they mean, for the views and for monitoring.

use std::sync::Arc;

use gridiron_cluster::health::{Health, Sight};
use gridiron_cluster::{ClusterMap, MapChange, Member, ShardPlacement};
use gridiron_membership::{Membership, Peer, PeerState};
use gridiron_node::Node;
use gridiron_shared::{NodeId, Result, ShardId};

pub struct Survey {
    pub map: Arc<ClusterMap>,
    pub peers: Vec<Peer>,
    pub has_quorum: bool,
    pub health: Health,
}

impl Survey {
    /// All that [`Survey::node_state`] gives.
    pub const NODE_STATES: [&str; 5] = ["joining", "up", "draining", "suspect", "down"];

    pub fn take(node: &Node, membership: &Membership) -> Survey {
        let (map, peers, has_quorum) = (membership.map(), membership.peers(), membership.has_quorum());
        let is_joining =
            |peer: &&Peer| peer.state == PeerState::Joining || (peer.id == Some(node.id()) && !node.is_open());
        let sight = Sight {
            answering: peers.iter().filter(|peer| peer.state == PeerState::Up).filter_map(|peer| peer.id).collect(),
            joining: peers.iter().filter(is_joining).map(|peer| peer.name.clone()).collect(),
            voters: membership.voters(),
            has_quorum,
        };
        Survey { health: Health::assess(&map, &sight), map, peers, has_quorum }
    }

    /// Whether clients should be sent to `node`. A lease that lapses for a moment only makes statements wait, so
    /// it does not count.
    pub fn is_ready(node: &Node, membership: &Membership) -> bool {
        node.is_open() && membership.has_quorum() && membership.map().is_up(node.id())
    }

    /// Refuses a change that the map would refuse if it already knew of the nodes that have stopped answering.
    pub(crate) fn foresee(&self, change: &MapChange) -> Result<()> {
        let silent = self.peers.iter().filter(|peer| peer.state == PeerState::Suspect);
        let runs = silent.filter_map(|peer| Some((peer.id?, self.member(peer)?.started))).collect();
        let mut map = ClusterMap::clone(&self.map);
        map.apply(&MapChange::Down { runs })?;
        map.apply(change)
    }

    /// Gossip's word, unless the map knows worse. A node is joining until it has its copy of the replicated shard.
    pub fn node_state(&self, peer: &Peer) -> &'static str {
        let Some((node, member)) = peer.id.zip(self.member(peer)) else {
            return if peer.state == PeerState::Down { "down" } else { "joining" };
        };
        match peer.state {
            PeerState::Joining => "joining",
            PeerState::Down => "down",
            _ if !member.is_up() => "down",
            PeerState::Suspect => "suspect",
            PeerState::Up if member.draining => "draining",
            PeerState::Up if !self.map.holds(node, ShardId::REPLICATED) => "joining",
            PeerState::Up => "up",
        }
    }

    pub fn member(&self, peer: &Peer) -> Option<&Member> {
        self.map.members.get(&peer.id?)
    }

    pub fn primaries_on(&self, node: NodeId) -> usize {
        self.count_shards(|shard| shard.primary == node)
    }

    pub fn backups_on(&self, node: NodeId) -> usize {
        self.count_shards(|shard| shard.copies.contains(&node))
    }

    fn count_shards(&self, counts: impl Fn(&&ShardPlacement) -> bool) -> usize {
        self.map.shards.iter().filter(counts).count()
    }
}
