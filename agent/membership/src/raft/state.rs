//! What Raft holds, and the commands that change it.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::sync::Arc;

use gridiron_cluster::{ClusterMap, MapChange, Member};
use gridiron_shared::{Epoch, NodeId, Result};
use serde::{Deserialize, Serialize};

use crate::Settings;

const CHANGES_REMEMBERED: usize = 256;

/// Any of these may be committed twice, when its proposer did not hear the first time.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Command {
    Found {
        settings: Settings,
        founders: BTreeMap<NodeId, Member>,
    },
    /// `replaces` is the member of the same name, which the leader has found to be gone.
    Admit {
        node: NodeId,
        member: Member,
        replaces: Option<NodeId>,
    },
    Start {
        node: NodeId,
        generation: u64,
        zone: Option<String>,
    },
    /// `token` is drawn at random for each proposal.
    Change {
        change: MapChange,
        token: u64,
    },
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// How a command fared, and the map's epoch after it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outcome {
    pub refusal: Option<gridiron_shared::Error>,
    pub epoch: Epoch,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct State {
    pub settings: Option<Arc<Settings>>,
    pub map: ClusterMap,
    /// The generation of each member's latest run.
    pub runs: BTreeMap<NodeId, u64>,
    /// The tokens of the latest changes, so that one proposed again is not refused for its own effect.
    recent_changes: VecDeque<u64>,
}

impl State {
    pub fn apply(&mut self, command: Command) -> Outcome {
        Outcome { refusal: self.try_apply(command).err(), epoch: self.map.epoch }
    }

    fn try_apply(&mut self, command: Command) -> Result<()> {
        match command {
            Command::Found { .. } if self.map.is_founded() => {}
            Command::Found { settings, founders } => {
                self.map = ClusterMap::found(founders, settings.shards, settings.backups)?;
                self.settings = Some(Arc::new(settings));
            }
            Command::Admit { node, .. } if self.map.members.contains_key(&node) => {}
            Command::Admit { node, member, replaces } => {
                self.map.admit(node, member, replaces)?;
                self.runs.retain(|node, _| self.map.members.contains_key(node));
            }
            Command::Start { node, generation, .. } if self.runs.get(&node) == Some(&generation) => {}
            Command::Start { node, generation, zone } => {
                self.map.start(node, zone)?;
                self.runs.insert(node, generation);
            }
            Command::Change { token, .. } if self.recent_changes.contains(&token) => {}
            Command::Change { change, token } => {
                self.map.apply(&change)?;
                self.recent_changes.truncate(CHANGES_REMEMBERED - 1);
                self.recent_changes.push_front(token);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use gridiron_shared::ShardId;

    use super::*;
    use crate::directory::tests::card;

    fn admit(node: u64, name_of: u64, replaces: Option<u64>) -> Command {
        Command::Admit { node: NodeId(node), member: card(name_of, 1).member(), replaces: replaces.map(NodeId) }
    }

    #[test]
    fn a_command_committed_twice_takes_effect_once() {
        let settings = Settings { cluster: None, shards: 2, backups: 1, time_zone: "UTC".into(), admin: None };
        let start = |generation| Command::Start { node: NodeId(1), generation, zone: None };
        let commands = [
            Command::Found { settings, founders: [(NodeId(1), card(1, 1).member())].into() },
            start(9),
            admit(2, 2, None),
            admit(3, 2, Some(2)),
            start(8),
            Command::Change { change: MapChange::Fence { shard: ShardId(0), epoch: Epoch(6) }, token: 1 },
        ];
        let mut state = State::default();
        for command in commands {
            let before = state.map.epoch;
            let outcome = state.apply(command.clone());
            assert!(outcome.refusal.is_none() && outcome.epoch > before, "{command}");
            let once = state.clone();
            assert!(state.apply(command).refusal.is_none());
            assert_eq!(state, once);
        }
        // The leader judged member 2 to be gone, which says nothing of the member that has the name now.
        assert!(state.apply(admit(4, 2, Some(2))).refusal.is_some());
    }
}
