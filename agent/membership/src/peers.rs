//! What this node believes about the others, for operators. Nothing that decides ownership is here.

use std::fmt;
use std::net::SocketAddr;

use gridiron_shared::NodeId;
use serde::{Deserialize, Serialize};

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
