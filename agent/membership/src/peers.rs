//! What this node believes about the others, for operators. With a quorum it follows the map, and without one
//! gossip. Nothing that decides ownership is here.

use std::collections::BTreeSet;
use std::fmt;
use std::net::SocketAddr;

use gridiron_shared::NodeId;
use serde::{Deserialize, Serialize};

use crate::Core;
use crate::directory::Card;
use crate::limits::QUORUM_TIMEOUT;

/// A member, a node that asks to be one, or a founder that is awaited.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peer {
    /// None for a founder that has not been heard from.
    pub id: Option<NodeId>,
    pub name: String,
    pub state: PeerState,
    /// None for a node that has not been heard from in this run.
    pub addresses: Option<Addresses>,
    pub spare: bool,
    pub zone: Option<String>,
    pub version: Option<String>,
    pub is_leader: bool,
    pub is_voter: bool,
    pub load: Load,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PeerState {
    /// Heard from, but its run has not begun: it awaits founding, admission or a quorum.
    Joining,
    Up,
    Suspect,
    Down,
}

impl fmt::Display for PeerState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            PeerState::Joining => "joining",
            PeerState::Up => "up",
            PeerState::Suspect => "suspect",
            PeerState::Down => "down",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Addresses {
    pub sql: SocketAddr,
    pub cluster: SocketAddr,
    pub http: SocketAddr,
}

/// The figures that a node gossips about itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Load {
    pub memory_bytes: u64,
    pub disk_bytes: u64,
}

impl Core {
    pub fn peers(&self) -> Vec<Peer> {
        let (state, directory) = (self.published.state.borrow().clone(), self.directory());
        let (own, others, has_quorum) = (directory.own(), directory.others(), self.has_quorum());
        let leader = self.leader().filter(|_| has_quorum);
        let voters = self.voter_sets().into_iter().flatten().collect::<BTreeSet<_>>();
        let may_join =
            |card: &Card| own.foreign_cluster(card.cluster).is_none() && !state.departed.contains_key(&card.id);
        let present = directory.up().into_iter().filter(may_join);
        let nodes: BTreeSet<_> =
            present.map(|card| card.id).chain(state.map.members.keys().copied()).chain([own.id]).collect();
        let describe = |node: NodeId| {
            let entry = others.get(&node).cloned().unwrap_or_default();
            let card = if node == own.id { Some(&own) } else { entry.card.as_ref() };
            let member = state.map.members.get(&node).cloned().or(card.map(|card| card.member()))?;
            let has_started = card.is_some_and(|card| state.runs.get(&node) == Some(&card.generation));
            let peer_state = match card {
                _ if has_quorum && !member.is_up() => PeerState::Down,
                Some(_) if !entry.is_in_doubt() && has_started => PeerState::Up,
                Some(_) if !entry.is_in_doubt() => PeerState::Joining,
                Some(_) if !entry.is_down() => PeerState::Suspect,
                _ if has_quorum => PeerState::Suspect,
                _ => PeerState::Down,
            };
            Some(Peer {
                id: Some(node),
                name: member.name,
                state: peer_state,
                addresses: card.map(|card| card.addresses),
                spare: member.spare,
                zone: member.zone,
                version: card.map(|card| card.version.clone()),
                is_leader: leader == Some(node),
                is_voter: voters.contains(&node),
                load: card.map(|card| card.load).unwrap_or_default(),
            })
        };
        let mut peers: Vec<_> = nodes.into_iter().filter_map(describe).collect();
        if !state.map.is_founded() {
            let absent = self.config.founders.iter().filter(|name| peers.iter().all(|peer| peer.name != **name));
            peers.extend(absent.map(|name| Peer::awaited(name)).collect::<Vec<_>>());
        }
        peers.sort_by(|left, right| left.name.cmp(&right.name));
        peers
    }

    pub fn has_quorum(&self) -> bool {
        let directory = self.directory();
        let is_only_voter = || self.leader() == Some(directory.id) && self.is_majority(|voter| voter == directory.id);
        let is_answered = self.lease.was_answered_within(QUORUM_TIMEOUT);
        (is_answered || is_only_voter()) && self.is_majority(|voter| !directory.entry(voter).vacated)
    }
}

impl Peer {
    fn awaited(name: &str) -> Peer {
        Peer {
            id: None,
            name: name.to_owned(),
            state: PeerState::Down,
            addresses: None,
            spare: false,
            zone: None,
            version: None,
            is_leader: false,
            is_voter: false,
            load: Load::default(),
        }
    }
}
