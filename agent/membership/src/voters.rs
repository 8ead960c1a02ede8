//! Who votes. The leader sees to it that every member follows the log, and that the right ones vote.

use std::collections::BTreeSet;

use gridiron_cluster::{ClusterMap, Liveness, MapChange, placement};
use gridiron_shared::NodeId;
use openraft::{ChangeMembers, EmptyNode};
use tokio::time::timeout;

use crate::Core;
use crate::limits::{GOSSIP_INTERVAL, PROPOSAL_TIMEOUT, RETRY_INTERVAL};
use crate::raft::{self, Outcome, Raft};

impl Core {
    pub async fn keep_voters(&self, raft: &Raft) {
        let mut maps = self.published.map.subscribe();
        loop {
            raft::until(raft, |now| raft::own_term(now).is_some()).await;
            maps.mark_unchanged();
            let mut pause = 2 * GOSSIP_INTERVAL;
            if let Ok(Err(cause)) = timeout(PROPOSAL_TIMEOUT, self.settle_voters(raft, None)).await {
                tracing::debug!("could not change the voters: {cause}");
                pause = RETRY_INTERVAL;
            }
            let _ = timeout(pause, maps.changed()).await;
        }
    }

    /// Brings Raft's own list of nodes into line with the map, and with who is up or `starting`.
    pub async fn settle_voters(&self, raft: &Raft, starting: Option<NodeId>) -> anyhow::Result<()> {
        let _one_change_at_a_time = self.changing_voters.lock().await;
        let (map, configuration) = (self.map(), raft::metrics(raft).membership_config);
        let configuration = configuration.membership();
        let members: BTreeSet<u64> = map.members.keys().map(|node| node.0).collect();
        let followers: BTreeSet<u64> = configuration.nodes().map(|(node, _)| *node).collect();

        if !members.is_subset(&followers) {
            let added = members.difference(&followers).map(|node| (*node, EmptyNode::new())).collect();
            raft.change_membership(ChangeMembers::AddNodes(added), true).await?;
        }
        self.choose_voters(raft, &map, starting).await?;
        if !followers.is_subset(&members) {
            raft.change_membership(ChangeMembers::RemoveNodes(&followers - &members), false).await?;
        }
        Ok(())
    }

    /// Removes a member, once it neither leads nor votes. It exits when it hears, and must not take the quorum along.
    pub async fn remove_member(&self, raft: &Raft, node: NodeId, token: u64) -> Option<Outcome> {
        if node == self.directory().id && self.pass_leadership(raft).await {
            return None;
        }
        let _one_change_at_a_time = self.changing_voters.lock().await;
        let (change, mut map) = (MapChange::Remove { node }, (*self.map()).clone());
        map.apply(&change).ok()?;
        self.choose_voters(raft, &map, None).await.ok()?;
        if node == self.directory().id || self.voter_sets().concat().contains(&node) {
            return None;
        }
        self.depose(change, token).await
    }

    async fn choose_voters(&self, raft: &Raft, map: &ClusterMap, starting: Option<NodeId>) -> anyhow::Result<()> {
        let sets = self.voter_sets();
        let current = sets.iter().flatten().copied().collect();
        let fit = self.fit_to_vote(map, &current, starting);
        let wanted = placement::voters(map, &current, &fit);
        let could_lead = 2 * wanted.intersection(&fit).count() > wanted.len();
        if (sets.len() > 1 || wanted != current) && could_lead {
            let ids = wanted.iter().map(|node| node.0).collect();
            raft.change_membership(ChangeMembers::ReplaceAllVoters(ids), true).await?;
            let names: BTreeSet<_> = wanted.iter().map(|node| map.name_of(*node)).collect();
            tracing::info!("the voters are now {}", Vec::from_iter(names).join(", "));
        }
        Ok(())
    }

    /// The voters that are up, and the other nodes that are up and could follow the log now.
    fn fit_to_vote(&self, map: &ClusterMap, voters: &BTreeSet<NodeId>, starting: Option<NodeId>) -> BTreeSet<NodeId> {
        let directory = self.directory();
        let following =
            directory.up().into_iter().filter(|card| card.cluster == directory.cluster()).map(|card| card.id);
        let others = following.chain(voters.iter().copied()).filter(|&node| map.is_up(node) || Some(node) == starting);
        // A leader that the map calls down is about to call itself up.
        let is_staying = map.members.get(&directory.id).is_some_and(|own| own.liveness != Liveness::Stopping);
        others.chain(is_staying.then_some(directory.id)).collect()
    }

    /// Two sets while the voters are changing, and none before this node follows the log.
    pub fn voter_sets(&self) -> Vec<Vec<NodeId>> {
        let Some(configuration) = self.raft.get().map(|raft| raft::metrics(raft).membership_config) else {
            return Vec::new();
        };
        configuration
            .membership()
            .get_joint_config()
            .iter()
            .map(|set| set.iter().copied().map(NodeId).collect())
            .collect()
    }

    pub fn is_majority(&self, counts: impl Fn(NodeId) -> bool) -> bool {
        let sets = self.voter_sets();
        !sets.is_empty() && sets.iter().all(|set| 2 * set.iter().filter(|voter| counts(**voter)).count() > set.len())
    }
}
