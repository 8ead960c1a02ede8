//! The ways in which the map changes. Each is made whole under a new epoch, or not at all.

use std::collections::{BTreeMap, BTreeSet};

use gridiron_shared::config::limits::MAX_BACKUPS;
use gridiron_shared::{Epoch, NodeId, Result, ShardId, bail};
use serde::{Deserialize, Serialize};

use super::{ClusterMap, Liveness, Member, ShardPlacement};
use crate::placement::Roster;

/// One that names a shard's `epoch` is refused with 40001 if the shard has since changed. One that names a `run`,
/// which is the member's `started`, does nothing if the member has since started again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MapChange {
    /// By the primary: `node`, which is up and in the target, now holds all that the primary does.
    AddCopy {
        shard: ShardId,
        epoch: Epoch,
        node: NodeId,
    },
    /// By the primary, before it acknowledges a write that `node` lacks.
    DropCopy {
        shard: ShardId,
        epoch: Epoch,
        node: NodeId,
    },
    /// By the primary, which has stopped serving and stays an in-sync copy. `node` is an in-sync copy that is up.
    MovePrimary {
        shard: ShardId,
        epoch: Epoch,
        node: NodeId,
    },
    /// By the primary: raises the shard's epoch, so that no change proposed before this one can follow it.
    Fence {
        shard: ShardId,
        epoch: Epoch,
    },
    /// By a node that has stopped serving these shards because its copies are damaged. It gives up all or none: 55000
    /// names those of which it has the only in-sync copy.
    Resign {
        node: NodeId,
        shards: Vec<(ShardId, Epoch)>,
    },
    /// By the leader, once their leases have run out. Nodes that fail together go down together, or one of them would
    /// be left with the only in-sync copy of what they shared.
    Down {
        runs: Vec<(NodeId, Epoch)>,
    },
    /// By the leader, when it hears from a node that is down. It does nothing to one that is stopping.
    Up {
        node: NodeId,
        run: Epoch,
    },
    /// By the node itself, after it has stopped serving.
    Stop {
        node: NodeId,
        run: Epoch,
    },
    /// By the leader, when a node has been away for the grace period: what belongs on it goes to a spare, or else to
    /// the survivors. It does nothing to a node that is up.
    Replace {
        node: NodeId,
    },
    /// By the leader, before it grants a long lease, and again when the last of them has run out.
    SetLongLeases {
        are_allowed: bool,
    },
    /// By an operator: what belongs on the node goes to a spare, or else to the other data nodes.
    Drain {
        node: NodeId,
    },
    Undrain {
        node: NodeId,
    },
    /// By an operator, for a node that is down or holds no partitioned shard.
    Remove {
        node: NodeId,
    },
    SetBackups {
        backups: u8,
    },
    /// By an operator, for shards with no in-sync copy up: each node becomes the primary and the only in-sync copy.
    AcceptLoss {
        primaries: Vec<(ShardId, NodeId)>,
    },
}

impl MapChange {
    /// Who may be serving something that this change takes away without its agreement. The leader withholds their
    /// leases, and commits the change once they have run out.
    pub fn deposes(&self, map: &ClusterMap) -> BTreeSet<NodeId> {
        match *self {
            MapChange::Down { ref runs } => {
                let is_latest = |node, run| map.members.get(&node).is_some_and(|member| member.started == run);
                runs.iter().filter(|&&(node, run)| is_latest(node, run)).map(|&(node, _)| node).collect()
            }
            MapChange::Remove { node } | MapChange::DropCopy { shard: ShardId::REPLICATED, node, .. } => [node].into(),
            _ => BTreeSet::new(),
        }
    }
}

impl ClusterMap {
    /// The first map. Every shard is empty, so each is in sync at once wherever it belongs.
    pub fn found(members: BTreeMap<NodeId, Member>, shards: u16, backups: u8) -> Result<ClusterMap> {
        if members.values().all(|member| member.spare) {
            bail!(CONFIG_FILE_ERROR, "every founder is a spare, so none can hold the data");
        }
        let epoch = Epoch(1);
        let unplaced = ShardPlacement { epoch, reign: epoch, ..ShardPlacement::default() };
        let shards = vec![unplaced.clone(); shards.into()];
        let mut map = ClusterMap { epoch, backups, has_long_leases: false, members, shards, replicated: unplaced };
        Roster::of(&map).plan(&mut map.shards);
        map.replicated.target = map.members.keys().copied().collect();
        map.replicated.target.sort_by_key(|node| map.members[node].spare);
        for placement in map.placements_mut() {
            placement.primary = placement.target[0];
            placement.copies = placement.target[1..].iter().copied().collect();
        }
        map.replicated.target.sort();
        Ok(map)
    }

    /// Adds a member that holds nothing. It `replaces` the member of the same name, if the leader has found that one
    /// to be gone: it then inherits that member's role and all that belonged on it. The old member must be down first.
    pub fn admit(&mut self, node: NodeId, member: Member, replaces: Option<NodeId>) -> Result<()> {
        self.revise(|map| map.add_member(node, member, replaces))
    }

    /// Begins a new run of `node` in `zone`, and returns the epoch that names it.
    pub fn start(&mut self, node: NodeId, zone: Option<String>) -> Result<Epoch> {
        self.revise(|map| map.begin_run(node, zone))?;
        Ok(self.epoch)
    }

    /// Makes the change under a new epoch. One that is refused, or that changes nothing, leaves the epoch as it was.
    pub fn apply(&mut self, change: &MapChange) -> Result<()> {
        self.revise(|map| map.make(change))
    }

    fn make(&mut self, change: &MapChange) -> Result<()> {
        match *change {
            MapChange::AddCopy { shard, epoch, node } => self.add_copy(shard, epoch, node)?,
            MapChange::DropCopy { shard, epoch, node } => self.drop_copy(shard, epoch, node)?,
            MapChange::MovePrimary { shard, epoch, node } => self.move_primary(shard, epoch, node)?,
            MapChange::Fence { shard, epoch } => self.fence(shard, epoch)?,
            MapChange::Resign { node, ref shards } => self.resign(node, shards)?,
            MapChange::AcceptLoss { ref primaries } => self.accept_loss(primaries)?,
            MapChange::Down { ref runs } => {
                runs.iter().for_each(|&(node, run)| self.set_liveness(node, run, Liveness::Down))
            }
            MapChange::Up { node, run } => self.set_liveness(node, run, Liveness::Up),
            MapChange::Stop { node, run } => self.set_liveness(node, run, Liveness::Stopping),
            MapChange::Replace { node } => self.replace(node),
            MapChange::SetLongLeases { are_allowed } => self.has_long_leases = are_allowed,
            MapChange::Drain { node } => self.drain(node)?,
            MapChange::Undrain { node } => self.member_mut(node)?.draining = false,
            MapChange::Remove { node } => self.remove(node)?,
            MapChange::SetBackups { backups: backups @ ..=MAX_BACKUPS } => self.backups = backups,
            MapChange::SetBackups { backups } => {
                bail!(INVALID_PARAMETER_VALUE, "backups must be from 0 to {MAX_BACKUPS}, not {backups}")
            }
        }
        Ok(())
    }

    /// What follows any change. Nothing is planned anew when a node merely goes down or comes back.
    fn draw_consequences(&mut self, before: &ClusterMap) {
        self.fail_over();
        self.forget_superseded();
        self.call_up_spares();
        self.replicated.target = self.members.keys().copied().collect();
        let roster = Roster::of(self);
        if roster != Roster::of(before) {
            roster.plan(&mut self.shards);
        }
    }

    /// Lets `edit` work on a copy that has the next epoch, and stamps the placements that it changed.
    fn revise(&mut self, edit: impl FnOnce(&mut ClusterMap) -> Result<()>) -> Result<()> {
        let epoch = Epoch(self.epoch.0 + 1);
        let mut next = ClusterMap { epoch, ..self.clone() };
        edit(&mut next)?;
        next.draw_consequences(self);
        let mut has_changed =
            (&next.members, next.backups, next.has_long_leases) != (&self.members, self.backups, self.has_long_leases);
        for (after, (_, before)) in next.placements_mut().zip(self.placements()) {
            if after.primary != before.primary {
                after.reign = epoch;
            }
            if after != before {
                after.epoch = epoch;
                has_changed = true;
            }
        }
        if has_changed {
            *self = next;
        }
        Ok(())
    }
}
