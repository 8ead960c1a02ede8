//! Who leads. Raft's timeouts suit a leader that has frozen, and these save the wait where more is known.

use futures::future::join_all;
use gridiron_shared::NodeId;
use openraft::raft::TransferLeaderRequest;
use tokio::time::{sleep, timeout};

use crate::Core;
use crate::limits::{PROBE_TIMEOUT, RETRY_INTERVAL, STEP_DOWN_TIMEOUT};
use crate::raft::{self, Raft};

impl Core {
    /// For when nothing listens where the leader did. Voters stay loyal to a leader for an election timeout after they
    /// last heard it, and a transfer from the leader to itself is openraft's way to end that. The pre-vote then
    /// succeeds only once most voters have found the same. No lease rests on that loyalty.
    pub async fn hasten_election(&self, raft: &Raft, leader: NodeId) {
        let vote = raft::metrics(raft).vote;
        if vote.leader_id().node_id == leader.0 {
            let _ = raft.handle_transfer_leader(TransferLeaderRequest::new(vote, leader.0, None)).await;
            let _ = raft.trigger().elect(true).await;
        }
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

    /// Offers the leadership to the voter that is up and answered last, and waits a while for it to be taken. False if
    /// there is no such voter.
    pub async fn pass_leadership(&self, raft: &Raft) -> bool {
        let (metrics, map) = (raft::metrics(raft), self.map());
        let answered = metrics.heartbeat.unwrap_or_default();
        let others = metrics.membership_config.voter_ids().filter(|&voter| voter != metrics.id);
        let heirs = others.filter(|&voter| map.is_up(NodeId(voter)) && !self.directory().entry(NodeId(voter)).vacated);
        let Some(heir) = heirs.max_by_key(|voter| answered.get(voter).copied().flatten()) else { return false };
        let _ = raft.trigger().transfer_leader(heir).await;
        let taken = raft::until(raft, |now| now.current_leader.is_some_and(|leader| leader != now.id));
        let _ = timeout(PROBE_TIMEOUT, taken).await;
        true
    }

    /// Stays until the others can do without this node, or it is clear that they cannot.
    pub async fn step_down(&self) {
        let Some(raft) = self.raft.get() else { return };
        let id = self.directory().id;
        let handed_over = async {
            while self.map().members.iter().any(|(node, member)| *node != id && member.is_up()) {
                if raft.is_leader() {
                    // This fails where it has cost the leader its vote, and so its place.
                    let _ = self.settle_voters(raft, None).await;
                    if self.pass_leadership(raft).await {
                        continue;
                    }
                } else if self.leader().is_some() && !self.is_needed_to_change_voters() {
                    return;
                }
                sleep(RETRY_INTERVAL / 5).await;
            }
        };
        tokio::select! {
            _ = timeout(STEP_DOWN_TIMEOUT, handed_over) => {}
            () = self.quorum_lost() => {}
        }
    }

    /// Whether the others would lose their quorum without this voter, though its vote is about to pass to another.
    fn is_needed_to_change_voters(&self) -> bool {
        let (id, map, voters) = (self.directory().id, self.map(), self.voter_sets().concat());
        let has_heir = map.members.keys().any(|node| map.is_up(*node) && !voters.contains(node));
        let is_changing = has_heir || self.voter_sets().len() > 1;
        is_changing && voters.contains(&id) && !self.is_majority(|voter| voter != id && map.is_up(voter))
    }
}
