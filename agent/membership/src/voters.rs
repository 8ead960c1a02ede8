//! The leader's standing duty: every member follows the log, and the right ones vote.

use std::collections::BTreeSet;

use gridiron_cluster::placement;
use gridiron_shared::NodeId;
use openraft::{ChangeMembers, EmptyNode, ServerState};
use tokio::time::{sleep, timeout};

use crate::Core;
use crate::limits::{GOSSIP_INTERVAL, PROPOSAL_TIMEOUT};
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
        let wanted = placement::voters(&map, self.settings().backups, &current, &self.fit_to_vote(&current));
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

    /// A leader that restarts stands again at once, before the others are back. Standing again as each returns saves
    /// a whole cluster's restart an election timeout.
    pub async fn stand_as_voters_return(&self, raft: &Raft) {
        let (mut others, mut up_before) = (self.directory().watch_others(), 0);
        while others.changed().await.is_ok() {
            let up = self.directory().up().len();
            if up > up_before && self.started.borrow().is_none() && raft::metrics(raft).state == ServerState::Candidate
            {
                let _ = raft.trigger().elect(false).await;
            }
            up_before = up;
        }
    }
}
