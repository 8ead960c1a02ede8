//! Changes to the members: joining, starting, going down, draining, leaving, and the turn of the spares.

use gridiron_shared::{Epoch, Error, NodeId, Result, ShardId, SqlState, bail};

use super::{ClusterMap, Liveness, Member, name_shards};

impl ClusterMap {
    pub(super) fn add_member(&mut self, node: NodeId, mut member: Member, replaces: Option<NodeId>) -> Result<()> {
        if self.members.contains_key(&node) {
            bail!(CONFIG_FILE_ERROR, "node {} is already a member of the cluster", self.name_of(node));
        }
        if let Some(namesake) = self.named(&member.name) {
            let former = self.member_mut(namesake)?;
            if replaces != Some(namesake) || former.is_up() {
                bail!(CONFIG_FILE_ERROR, "the cluster already has a node with the name {}", member.name);
            }
            member.spare = former.spare;
            former.name = format!("{}~{:04x}", former.name, namesake.0 as u16);
            (former.spare, former.replaced, former.superseded) = (true, true, true);
            self.exchange_targets(namesake, node);
        }
        self.members.insert(node, member);
        Ok(())
    }

    pub(super) fn begin_run(&mut self, node: NodeId, zone: Option<String>) -> Result<()> {
        let epoch = self.epoch;
        let member = self.member_mut(node)?;
        (member.started, member.zone) = (epoch, zone);
        member.come_up();
        for placement in self.placements_mut() {
            if placement.primary == node {
                placement.reign = epoch;
            }
            if placement.is_held_by(node) || placement.target.contains(&node) {
                placement.epoch = epoch;
            }
        }
        Ok(())
    }

    pub(super) fn set_liveness(&mut self, node: NodeId, run: Epoch, liveness: Liveness) {
        let Some(member) = self.members.get_mut(&node).filter(|member| member.started == run) else { return };
        match (member.liveness, liveness) {
            (Liveness::Down, Liveness::Up) => member.come_up(),
            (_, Liveness::Up) => {}
            _ => member.liveness = liveness,
        }
    }

    pub(super) fn replace(&mut self, node: NodeId) {
        self.members.entry(node).and_modify(|member| member.replaced = !member.is_up());
    }

    pub(super) fn drain(&mut self, node: NodeId) -> Result<()> {
        if self.member_mut(node)?.draining {
            return Ok(());
        }
        // While all is well a last copy is safe to move, and with no backups there is no other kind.
        let is_missed = |node: NodeId| self.backups > 0 || !self.shards_held_by(node).is_empty();
        if self.members.keys().any(|&other| !self.is_up(other) && is_missed(other)) {
            self.check_no_last_copy("drain", node, self.shard_ids())?;
        }
        self.check_not_last_data_node("drain", node)?;
        self.member_mut(node)?.draining = true;
        Ok(())
    }

    pub(super) fn remove(&mut self, node: NodeId) -> Result<()> {
        self.member_mut(node)?;
        self.check_no_last_copy("remove", node, self.shard_ids().chain([ShardId::REPLICATED]))?;
        self.check_not_last_data_node("remove", node)?;
        let held = self.shards_held_by(node);
        if self.is_up(node) && !held.is_empty() {
            let cause = format!("it holds {}", name_shards(&held));
            return Err(self.refusal("remove", node, &cause).with_hint("Drain it first."));
        }
        self.member_mut(node)?.replaced = true;
        self.call_up_spares();
        self.forget(node);
        Ok(())
    }

    pub(super) fn forget_superseded(&mut self) {
        let superseded = self.members.iter().filter(|(_, member)| member.superseded).map(|(&node, _)| node);
        for node in Vec::from_iter(superseded) {
            if !self.placements().any(|(_, placement)| placement.is_held_only_by(node)) {
                self.forget(node);
            }
        }
    }

    /// Each data node that takes no more shards trades places with a spare that is up, from its own zone if one is.
    pub(super) fn call_up_spares(&mut self) {
        let leaving = self.members.iter().filter(|(_, member)| !member.spare && !member.takes_shards());
        let leaving: Vec<_> = leaving.map(|(&node, member)| (node, member.zone.clone())).collect();
        for needs_same_zone in [true, false] {
            for (node, zone) in &leaving {
                let fits =
                    |spare: &Member| spare.is_up() && spare.takes_shards() && (!needs_same_zone || spare.zone == *zone);
                let spares = self.members.iter().filter(|(_, member)| member.spare && fits(member));
                let spare = spares.min_by_key(|(_, member)| &member.name).map(|(&spare, _)| spare);
                if let Some(spare) = spare.filter(|_| !self.members[node].spare) {
                    self.members.entry(spare).and_modify(|member| member.spare = false);
                    self.members.entry(*node).and_modify(|member| member.spare = true);
                    self.exchange_targets(*node, spare);
                }
            }
        }
    }

    fn exchange_targets(&mut self, one: NodeId, other: NodeId) {
        for node in self.shards.iter_mut().flat_map(|placement| &mut placement.target) {
            if *node == one {
                *node = other;
            } else if *node == other {
                *node = one;
            }
        }
    }

    /// For a node that has no last copy.
    fn forget(&mut self, node: NodeId) {
        for shard in std::iter::once(ShardId::REPLICATED).chain(self.shard_ids()) {
            self.withdraw(node, shard);
        }
        self.members.remove(&node);
    }

    fn check_no_last_copy(&self, action: &str, node: NodeId, shards: impl Iterator<Item = ShardId>) -> Result<()> {
        let is_last = |shard: &ShardId| self.placement(*shard).is_some_and(|placement| placement.is_held_only_by(node));
        let last_copies: Vec<_> = shards.filter(is_last).collect();
        if last_copies.is_empty() {
            return Ok(());
        }
        let away = self.members.keys().copied().filter(|&other| !self.is_up(other));
        let hint = match self.names_of(away) {
            _ if !self.is_up(node) => "Start it again, or give up its data with gridiron recover --accept-loss.".into(),
            away if away.is_empty() => "Drain it first.".into(),
            away => format!("Start {away} again, or wait until the shards have been copied to another node."),
        };
        let cause = format!("it holds the last copy of {}", name_shards(&last_copies));
        Err(self.refusal(action, node, &cause).with_hint(hint))
    }

    fn check_not_last_data_node(&self, action: &str, node: NodeId) -> Result<()> {
        if self.members.iter().any(|(&other, member)| other != node && member.is_up() && member.takes_shards()) {
            return Ok(());
        }
        let cause = "it is the last data node, and no other node is up to take the shards";
        Err(self.refusal(action, node, cause).with_hint("Start or add another node first."))
    }

    fn refusal(&self, action: &str, node: NodeId, cause: &str) -> Error {
        let message = format!("cannot {action} node {}: {cause}", self.name_of(node));
        Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message)
    }

    pub(super) fn member_mut(&mut self, node: NodeId) -> Result<&mut Member> {
        match self.members.get_mut(&node) {
            Some(member) => Ok(member),
            None => bail!(UNDEFINED_OBJECT, "node {node} is not a member of the cluster"),
        }
    }
}

impl Member {
    /// The disk of a superseded member has come back only to give up its last copies.
    fn come_up(&mut self) {
        self.draining |= self.superseded;
        (self.liveness, self.replaced, self.superseded) = (Liveness::Up, false, false);
    }
}
