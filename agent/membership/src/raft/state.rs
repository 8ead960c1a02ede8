//! What Raft holds, and the commands that change it.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::sync::Arc;

use gridiron_cluster::warden::{Clearance, Term};
use gridiron_cluster::{ClusterMap, Event, MapChange, Member, events};
use gridiron_shared::{Epoch, NodeId, Result};
use serde::{Deserialize, Serialize};

use crate::Settings;
use crate::history::{History, wall_clock_micros};
use crate::lineage::Lineage;

const TOKENS_REMEMBERED: usize = 256;

/// Any of these may be committed twice, when its proposer did not hear the first time. A `token` is drawn at random
/// for each proposal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Command {
    Found {
        settings: Settings,
        backups: u8,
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
    Change {
        change: MapChange,
        token: u64,
    },
    Report {
        events: Vec<Event>,
        token: u64,
    },
}

/// A command with what the leader adds to it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stamped {
    pub command: Command,
    pub at_micros: i64,
    pub clearance: Option<Clearance>,
    /// The events that led to it, each with its time.
    pub causes: Vec<(Event, i64)>,
}

impl Stamped {
    pub fn now(command: Command) -> Stamped {
        Stamped { command, at_micros: wall_clock_micros(), clearance: None, causes: Vec::new() }
    }
}

impl fmt::Display for Stamped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.command, f)
    }
}

/// How a command fared, and the map's epoch after it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcome {
    pub refusal: Option<gridiron_shared::Error>,
    pub epoch: Epoch,
}

/// Why a node is a member no longer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Departure {
    Removed,
    Replaced,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct State {
    pub settings: Option<Arc<Settings>>,
    pub map: Arc<ClusterMap>,
    /// The generation of each member's latest run.
    pub runs: BTreeMap<NodeId, u64>,
    pub departed: BTreeMap<NodeId, Departure>,
    pub lineage: Lineage,
    /// So that a change which is proposed again is not refused for its own effect.
    recent_tokens: VecDeque<u64>,
}

impl State {
    /// Applies an entry of `term`. None means that it was ignored, because it deposes a node that may have a lease.
    pub fn apply(&mut self, stamped: Stamped, term: Term, history: &mut History) -> Option<Outcome> {
        let Stamped { command, at_micros, clearance, causes } = stamped;
        let before = self.map.clone();
        if self.has_applied(&command) {
            return Some(Outcome { refusal: None, epoch: before.epoch });
        }
        let mut map = (*before).clone();
        if let Err(refusal) = change_map(&mut map, &command) {
            return Some(Outcome { refusal: Some(refusal), epoch: before.epoch });
        }
        let change = if let Command::Change { change, .. } = &command { Some(change) } else { None };
        let is_cleared = |change: &MapChange| match &clearance {
            Some(clearance) => clearance.covers(change, &before, term),
            None => change.deposes(&before).is_empty(),
        };
        if !change.is_none_or(is_cleared) {
            return None;
        }
        if map.epoch != before.epoch {
            causes.into_iter().for_each(|(event, at_micros)| history.record(event, at_micros, &[&before]));
            self.set_map(map, change, at_micros, history);
        }
        self.remember(command, at_micros, history);
        Some(Outcome { refusal: None, epoch: self.map.epoch })
    }

    fn has_applied(&self, command: &Command) -> bool {
        match command {
            Command::Found { .. } => self.map.is_founded(),
            Command::Admit { node, .. } => self.map.members.contains_key(node),
            Command::Start { node, generation, .. } => self.runs.get(node) == Some(generation),
            Command::Change { token, .. } | Command::Report { token, .. } => self.recent_tokens.contains(token),
        }
    }

    pub fn set_map(&mut self, map: ClusterMap, change: Option<&MapChange>, at_micros: i64, history: &mut History) {
        for event in events::between(&self.map, change, &map) {
            history.record(event, at_micros, &[&map, &self.map]);
        }
        for &node in self.map.members.keys().filter(|node| !map.members.contains_key(node)) {
            let is_removed = change == Some(&MapChange::Remove { node });
            self.departed.insert(node, if is_removed { Departure::Removed } else { Departure::Replaced });
            self.runs.remove(&node);
        }
        self.departed.retain(|node, _| !map.members.contains_key(node));
        self.map = Arc::new(map);
    }

    /// Keeps what a command holds besides its change to the map.
    fn remember(&mut self, command: Command, at_micros: i64, history: &mut History) {
        match command {
            Command::Found { settings, .. } => self.settings = Some(Arc::new(settings)),
            Command::Admit { .. } => {}
            Command::Start { node, generation, .. } => drop(self.runs.insert(node, generation)),
            Command::Change { token, .. } => self.recent_tokens.push_front(token),
            Command::Report { events, token } => {
                events.into_iter().for_each(|event| history.record(event, at_micros, &[&self.map]));
                self.recent_tokens.push_front(token);
            }
        }
        self.recent_tokens.truncate(TOKENS_REMEMBERED);
    }
}

fn change_map(map: &mut ClusterMap, command: &Command) -> Result<()> {
    match command {
        Command::Found { settings, backups, founders } => {
            *map = ClusterMap::found(founders.clone(), settings.shards, *backups)?;
        }
        Command::Admit { node, member, replaces } => map.admit(*node, member.clone(), *replaces)?,
        Command::Start { node, zone, .. } => drop(map.start(*node, zone.clone())?),
        Command::Change { change, .. } => map.apply(change)?,
        Command::Report { .. } => {}
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use gridiron_cluster::EventKind;
    use gridiron_cluster::warden::{Action, Succession, Warden};
    use gridiron_shared::ShardId;

    use super::*;
    use crate::directory::tests::card;
    use crate::limits::EVENTS_KEPT;

    const TERM: Term = Term { number: 1, leader: NodeId(1) };

    fn admit(node: u64, name_of: u64, replaces: Option<u64>) -> Command {
        Command::Admit { node: NodeId(node), member: card(name_of, 1).member(), replaces: replaces.map(NodeId) }
    }

    fn found(founders: u64) -> Command {
        let settings = Settings { cluster: None, shards: 2, time_zone: "UTC".into(), admin: None };
        let founders = (1..=founders).map(|id| (NodeId(id), card(id, 1).member())).collect();
        Command::Found { settings, backups: 1, founders }
    }

    fn report(count: usize) -> Command {
        let event = Event { kind: EventKind::Serving, node: None, shard: None, detail: String::new() };
        Command::Report { events: vec![event; count], token: 7 }
    }

    #[test]
    fn a_command_committed_twice_takes_effect_once() {
        let start = |generation| Command::Start { node: NodeId(1), generation, zone: None };
        let stop = Command::Change { change: MapChange::Stop { node: NodeId(2), run: Epoch(0) }, token: 2 };
        let fence = Command::Change { change: MapChange::Fence { shard: ShardId(0), epoch: Epoch(2) }, token: 1 };
        let commands = [found(1), start(9), fence, admit(2, 2, None), stop, admit(3, 2, Some(2)), start(8), report(1)];
        let (mut state, mut history) = (State::default(), History::default());
        for command in commands.map(Stamped::now) {
            let before = state.clone();
            assert_eq!(state.apply(command.clone(), TERM, &mut history).unwrap().refusal, None, "{command}");
            assert_ne!(state, before, "{command}");
            let once = (state.clone(), history.clone());
            assert_eq!(state.apply(command, TERM, &mut history).unwrap().refusal, None);
            assert_eq!((&state, &history), (&once.0, &once.1));
        }
        assert_eq!(state.departed, [(NodeId(2), Departure::Replaced)].into());
        // The leader judged member 2 to be gone, which says nothing of the member that has the name now.
        assert!(state.apply(Stamped::now(admit(4, 2, Some(2))), TERM, &mut history).unwrap().refusal.is_some());
    }

    #[test]
    fn a_node_is_deposed_only_with_a_clearance_from_the_entrys_own_term() {
        let (mut state, mut history) = (State::default(), History::default());
        state.apply(Stamped::now(found(2)), TERM, &mut history);
        let mut warden = Warden::new(TERM, Succession::ColdStart, Duration::MAX, &state.map, Duration::ZERO);
        warden.poll(&state.map, Duration::ZERO);
        warden.confirmed(&state.map, &[NodeId(1)].into(), Duration::ZERO);
        warden.propose(MapChange::Down { runs: vec![(NodeId(2), Epoch(0))] }, &state.map);
        let Action::Commit { change, clearance, .. } = warden.poll(&state.map, Duration::from_secs(1)).remove(0) else {
            panic!("the lease has run out");
        };
        let uncleared = Stamped::now(Command::Change { change, token: 1 });
        let cleared = Stamped { clearance: Some(clearance), ..uncleared.clone() };
        let entries = [(uncleared, TERM), (cleared.clone(), Term { number: 2, ..TERM }), (cleared, TERM)];
        let is_up_after = entries.map(|(entry, term)| {
            let outcome = state.apply(entry, term, &mut history);
            assert_eq!(outcome.is_none(), state.map.is_up(NodeId(2)));
            outcome.is_none()
        });
        assert_eq!(is_up_after, [true, true, false]);
    }

    #[test]
    fn reports_leave_the_epoch_alone_and_push_out_the_oldest_events() {
        let (mut state, mut history) = (State::default(), History::default());
        state.apply(Stamped::now(found(1)), TERM, &mut history);
        let first = history.next_number();
        let outcome = state.apply(Stamped::now(report(EVENTS_KEPT + 3)), TERM, &mut history).unwrap();
        assert_eq!((outcome.epoch, history.iter().count(), history.first_number()), (Epoch(1), EVENTS_KEPT, first + 3));
    }
}
