//! Keeps a Raft group that was rebuilt apart from what is left of the one before it.
//!
//! Every request names the rebuildings that its sender's state has been through. A node that has heard of a later one
//! leads nobody and follows nobody but the rebuilt group, whose leader sends it a snapshot.

use gridiron_shared::{Error, NodeId, SqlState};
use serde::{Deserialize, Serialize};

use crate::Core;

/// A random number for each time that the quorum was rebuilt.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lineage(Vec<u64>);

impl Lineage {
    pub fn extend(&mut self) {
        self.0.push(rand::random());
    }

    pub fn descends_from(&self, other: &Lineage) -> bool {
        self.0.starts_with(&other.0)
    }
}

/// How another node's group stands to this node's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kinship {
    Same,
    /// It was rebuilt from this node's.
    Rebuilt,
    /// Another has been rebuilt from it.
    Outdated,
    /// Each was rebuilt without the other, so neither has the better claim.
    Estranged,
}

impl Core {
    pub fn compare_lineage(&self, node: NodeId, theirs: &Lineage) -> Kinship {
        let (own, mut latest) = (self.control.lineage.lock().clone(), self.latest_lineage.lock());
        if !latest.descends_from(&own) {
            latest.clone_from(&own);
        }
        if theirs.descends_from(&latest) {
            latest.clone_from(theirs);
            if *theirs == own { Kinship::Same } else { Kinship::Rebuilt }
        } else if latest.descends_from(theirs) {
            Kinship::Outdated
        } else {
            self.control.transport.warn_seldom(self.estrangement(node).to_string());
            Kinship::Estranged
        }
    }

    pub fn estrangement(&self, node: NodeId) -> Error {
        let name = self.map().name_of(node);
        let message = format!("this node and node {name} are in two clusters, each recovered without the other");
        Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message)
            .with_hint("Keep one side, and empty the data directories of the other.")
    }

    /// Whether the quorum is known to have been rebuilt since this node's state.
    pub fn is_outdated(&self) -> bool {
        let own = self.control.lineage.lock().clone();
        let latest = self.latest_lineage.lock();
        *latest != own && latest.descends_from(&own)
    }
}
