//! Who votes and who leads. The leader sees to it that every member follows the log, and that the right ones vote.

use std::collections::BTreeSet;

use futures::future::join_all;
use gridiron_cluster::placement;
use gridiron_shared::NodeId;
use openraft::{ChangeMembers, EmptyNode};
use tokio::time::{sleep, timeout};

use crate::Core;
use crate::limits::{GOSSIP_INTERVAL, PROPOSAL_TIMEOUT, RETRY_INTERVAL};
use crate::raft::{self, Raft};

impl Core {
    pub async fn keep_voters(&self, raft: &Raft) {
        loop {
            if raft.is_leader()
                && let Ok(Err(cause)) = timeout(PROPOSAL_TIMEOUT, self.settle_voters(raft)).await
            {
                tracing::debug!("could not change the voters: {cause}");
            }
            sleep(2 * GOSSIP_INTERVAL).await;
        }
    }

    /// Brings Raft's own list of nodes into line with the map, and with who is up.
    pub async fn settle_voters(&self, raft: &Raft) -> anyhow::Result<()> {
        let _one_change_at_a_time = self.changing_voters.lock().await;
        let (map, configuration) = (self.map(), raft::metrics(raft).membership_config);
        let configuration = configuration.membership();
        let members: BTreeSet<u64> = map.members.keys().map(|node| node.0).collect();
        let followers: BTreeSet<u64> = configuration.nodes().map(|(node, _)| *node).collect();

        if !members.is_subset(&followers) {
            let added = members.difference(&followers).map(|node| (*node, EmptyNode::new())).collect();
            raft.change_membership(ChangeMembers::AddNodes(added), true).await?;
        }
        let current = configuration.voter_ids().map(NodeId).collect();
        let wanted = placement::voters(&map, &current, &self.fit_to_vote(&current));
        let wanted_ids: BTreeSet<u64> = wanted.iter().map(|node| node.0).collect();
        if *configuration.get_joint_config() != [wanted_ids.clone()] {
            raft.change_membership(ChangeMembers::ReplaceAllVoters(wanted_ids), true).await?;
            let names: BTreeSet<_> = wanted.iter().map(|node| map.name_of(*node)).collect();
            tracing::info!("the voters are now {}", Vec::from_iter(names).join(", "));
        }
        if !followers.is_subset(&members) {
            raft.change_membership(ChangeMembers::RemoveNodes(&followers - &members), false).await?;
        }
        Ok(())
    }

    /// The nodes that could follow the log now, and the voters that have not been away for longer than a restart takes.
    fn fit_to_vote(&self, voters: &BTreeSet<NodeId>) -> BTreeSet<NodeId> {
        let directory = self.directory();
        let following =
            directory.up().into_iter().filter(|card| card.cluster == directory.cluster()).map(|card| card.id);
        let staying = voters.iter().copied().filter(|voter| !directory.entry(*voter).is_silent());
        following.chain(staying).chain([directory.id]).collect()
    }

    /// A node that led when it stopped stands again as soon as most voters are found to be still following it. That
    /// saves a restart the election timeout, and never unseats a leader that was chosen meanwhile.
    pub async fn resume_leading(&self, raft: &Raft) {
        let id = self.directory().id;
        // The metrics are empty until Raft has run for the first time.
        let Ok(vote) = raft.with_raft_state(|state| *state.vote_ref()).await else { return };
        while vote.leader_id().node_id == id.0
            && !raft.is_leader()
            && raft::metrics(raft).current_term <= vote.leader_id().term
        {
            let voters = self.voter_sets().concat();
            let reachable = self.directory().up().into_iter().filter(|card| voters.contains(&card.id));
            let answers = join_all(reachable.map(|card| self.control.probe(card.addresses.cluster))).await;
            let loyal: Vec<_> = answers.into_iter().flatten().filter(|voter| voter.leader == Some(id)).collect();
            if self.is_majority(|voter| voter == id || loyal.iter().any(|loyal| loyal.card.id == voter)) {
                let _ = raft.trigger().elect(false).await;
                return;
            }
            sleep(RETRY_INTERVAL).await;
        }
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
