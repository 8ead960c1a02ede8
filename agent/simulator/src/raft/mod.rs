//! A stand-in for Raft that keeps its contract and no more, under the real map, leases and warden.
//!
//! There is one true log, which agents learn of late. A leader commits only while a majority of the voters answers it
//! and none has been elected since. One that has been deposed goes on until it meets an agent that knows better. What
//! it had not committed may or may not survive it, so a proposal that timed out may yet apply.

mod follower;
mod leader;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

pub use follower::Follower;
use futures::channel::oneshot;
use gridiron_cluster::warden::{Clearance, Term};
use gridiron_cluster::{ClusterMap, MapChange, Member, events, placement};
use gridiron_node::Host;
use gridiron_shared::{Epoch, NodeId, Result};
pub use leader::Office;

use crate::plant::{self, Plant};
use crate::verdict::{Rule, Violation, broken};
use crate::world::World;

#[derive(Clone, Debug)]
enum Command {
    Admit { node: NodeId, member: Member },
    Start { node: NodeId, run: u32, zone: Option<String> },
    Change(MapChange),
}

/// The map's epoch once a command was committed, and whether the map took it.
type Outcome = (Epoch, Result<()>);

struct Entry {
    command: Command,
    clearance: Option<Clearance>,
    term: Term,
    /// When the voters can have it on their disks.
    durable_at: Duration,
    outcome: oneshot::Sender<Outcome>,
}

#[derive(Default)]
pub struct Raft {
    /// Every map that has been committed, from epoch 1.
    maps: Vec<Arc<ClusterMap>>,
    uncommitted: VecDeque<Entry>,
    term: u64,
    pub voters: BTreeSet<NodeId>,
    /// The latest run of each node to have started.
    runs: BTreeMap<NodeId, u32>,
}

impl Raft {
    pub fn found(map: ClusterMap) -> Raft {
        let founders = map.members.keys().copied().collect();
        let voters = placement::voters(&map, &BTreeSet::new(), &founders);
        Raft { maps: vec![Arc::new(map)], voters, ..Raft::default() }
    }

    pub fn latest(&self) -> Arc<ClusterMap> {
        self.maps.last().cloned().unwrap_or_default()
    }

    pub fn map_at(&self, epoch: Epoch) -> Arc<ClusterMap> {
        (epoch.0 as usize).checked_sub(1).map(|place| self.maps[place].clone()).unwrap_or_default()
    }

    pub fn is_majority(&self, nodes: &BTreeSet<NodeId>) -> bool {
        2 * self.voters.intersection(nodes).count() > self.voters.len()
    }

    pub fn is_idle(&self) -> bool {
        self.uncommitted.is_empty()
    }

    /// Forgets the maps after `epoch`, which no agent that will run again may have applied.
    pub fn rewind(&mut self, epoch: Epoch) {
        self.maps.truncate(epoch.0 as usize);
    }

    /// Makes a new quorum of these members, and calls the others down. No agent may take another step in its run.
    pub fn rebuild(&mut self, survivors: &BTreeSet<NodeId>) {
        self.uncommitted.clear();
        let mut map = ClusterMap::clone(&self.latest());
        let others = map.members.iter().filter(|(node, _)| !survivors.contains(node));
        let runs = others.map(|(node, member)| (*node, member.started)).collect();
        map.apply(&MapChange::Down { runs }).expect("any member can be called down");
        self.voters = survivors.clone();
        if map.epoch > self.latest().epoch {
            self.publish(map);
        }
    }

    /// Whether a node has been anything but up, from `epoch` on.
    pub fn has_been_away(&self, node: NodeId, epoch: Epoch) -> bool {
        self.maps.iter().rev().take_while(|map| map.epoch >= epoch).any(|map| !map.is_up(node))
    }

    /// A member loses its vote no later than its place, since it exits when it learns of that.
    fn publish(&mut self, map: ClusterMap) {
        if self.voters.iter().any(|voter| !map.members.contains_key(voter)) {
            let up = map.members.keys().copied().filter(|&node| map.is_up(node)).collect();
            self.voters = placement::voters(&map, &self.voters, &up);
        }
        self.maps.push(Arc::new(map));
    }

    /// None for an entry that must be ignored.
    fn apply(&mut self, map: &mut ClusterMap, entry: &Entry) -> Option<Result<()>> {
        Some(match &entry.command {
            Command::Admit { node, .. } if map.members.contains_key(node) => Ok(()),
            Command::Admit { node, member } => map.admit(*node, member.clone(), map.named(&member.name)),
            Command::Start { node, run, .. } if self.runs.get(node) >= Some(run) => Ok(()),
            Command::Start { node, run, zone } => {
                map.start(*node, zone.clone()).map(|_| _ = self.runs.insert(*node, *run))
            }
            Command::Change(change) => {
                entry.clearance.as_ref().filter(|clearance| clearance.covers(change, map, entry.term))?;
                map.apply(change)
            }
        })
    }
}

impl World {
    /// Commits what the leader of `term` has had time to copy, and all that it inherited.
    fn commit_entries(&self, term: Term) {
        let is_due = |entry: &mut Entry| entry.term != term || entry.durable_at <= self.now();
        while let Some(entry) = { self.raft.lock().uncommitted.pop_front_if(is_due) } {
            let before = self.map();
            let mut map = ClusterMap::clone(&before);
            let Some(result) = self.raft.lock().apply(&mut map, &entry) else { continue };
            tracing::info!("committed {:?} at epoch {}: {result:?}", entry.command, map.epoch);
            let _ = entry.outcome.send((map.epoch, result));
            if map.epoch > before.epoch {
                if self.plant == Some(Plant::PromoteStaleCopy) {
                    plant::promote_stale_copies(&before, &mut map);
                }
                self.judge(self.check_leases(&before, &entry.command, &map));
                self.note_change(&before, &entry.command, &map);
                self.raft.lock().publish(map);
            }
        }
    }

    /// Whoever a change deposes must have no lease by the time that it is committed.
    fn check_leases(&self, before: &ClusterMap, command: &Command, after: &ClusterMap) -> Result<(), Violation> {
        let Command::Change(change) = command else { return Ok(()) };
        for agent in change.deposes(before).into_iter().filter_map(|node| self.agent(node)) {
            if agent.standing.lock().holder.has_lease(agent.now()) {
                broken!(Rule::LeaseOutlived, "{} has one at epoch {}, after {change:?}", agent.name(), after.epoch);
            }
        }
        Ok(())
    }

    fn note_change(&self, before: &ClusterMap, command: &Command, after: &ClusterMap) {
        let change = if let Command::Change(change) = command { Some(change) } else { None };
        if after.has_long_leases && !before.has_long_leases {
            self.count("events", "LongLeases");
        }
        for event in events::between(before, change, after) {
            let kind = format!("{:?}", event.kind);
            self.count("events", &kind);
            let primary = event.shard.and_then(|shard| after.placement(shard)).map(|placement| placement.primary);
            self.tripwires.lock().pass(self.dice(), &kind, &Vec::from_iter(event.node.into_iter().chain(primary)));
        }
        let changed = after.placements().filter(|(_, placement)| placement.epoch == after.epoch);
        changed.for_each(|(shard, placement)| tracing::info!("  shard {shard}: {placement:?}"));
        if self.dice().chance(0.3) {
            self.clients.stir();
        }
    }
}
