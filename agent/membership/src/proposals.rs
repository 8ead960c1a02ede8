//! Getting a command committed: finding the leader, and what the leader checks first.

use std::time::Duration;

use gridiron_shared::{Error, NodeId, Result, SqlState};
use rand::seq::IteratorRandom;
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};

use crate::control::Request;
use crate::limits::{PROPOSAL_TIMEOUT, RAFT_CALL_TIMEOUT};
use crate::raft::{self, Command, Outcome, Raft};
use crate::{ClusterId, Core};

const RETRY_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Serialize, Deserialize)]
pub enum Verdict {
    Committed(Outcome),
    /// Ask again, of this node if one is named.
    Retry(Option<NodeId>),
}

impl Core {
    /// Commits a command to `cluster`, of which this node need not yet be a member. Fails only for want of a quorum.
    pub async fn commit(&self, cluster: ClusterId, command: &Command) -> Result<Outcome> {
        let attempts = async {
            let mut named = None;
            loop {
                let asked = named.or_else(|| self.likely_leader(cluster));
                let verdict = match asked {
                    Some(node) if node == self.directory().id => self.judge(command.clone()).await,
                    Some(node) => {
                        let request = Request::Propose(command.clone());
                        self.control.ask(node, request, 2 * RAFT_CALL_TIMEOUT).await.unwrap_or(Verdict::Retry(None))
                    }
                    None => Verdict::Retry(None),
                };
                match verdict {
                    Verdict::Committed(outcome) => return outcome,
                    Verdict::Retry(Some(leader)) if named.is_none() => named = Some(leader),
                    Verdict::Retry(_) => {
                        named = None;
                        self.pause_for_a_leader().await;
                    }
                }
            }
        };
        timeout(PROPOSAL_TIMEOUT, attempts).await.map_err(|_| no_quorum())
    }

    /// A node that is new, or has been removed, hears from no leader and has to ask around.
    fn likely_leader(&self, cluster: ClusterId) -> Option<NodeId> {
        let is_plausible = |node: &NodeId| *node == self.directory().id || self.directory().entry(*node).is_up();
        self.leader().filter(is_plausible).or_else(|| {
            let members = self.directory().up().into_iter().filter(|card| card.cluster == Some(cluster));
            members.choose(&mut rand::rng()).map(|card| card.id)
        })
    }

    async fn pause_for_a_leader(&self) {
        match (self.raft.get(), self.leader()) {
            (Some(raft), None) => {
                let wait = raft.wait(Some(RETRY_INTERVAL));
                let _ = wait.metrics(|metrics| metrics.current_leader.is_some(), "a leader").await;
            }
            _ => sleep(RETRY_INTERVAL).await,
        }
    }

    pub fn leader(&self) -> Option<NodeId> {
        raft::metrics(self.raft.get()?).current_leader.map(NodeId)
    }

    /// Commits the command if this node leads.
    pub async fn judge(&self, command: Command) -> Verdict {
        let Some(raft) = self.raft.get().filter(|raft| raft.is_leader()) else { return Verdict::Retry(self.leader()) };
        let committed = async { raft.client_write(self.prepare(raft, command).await?).await.ok() };
        match timeout(RAFT_CALL_TIMEOUT, committed).await {
            Ok(Some(response)) => Verdict::Committed(response.data),
            _ => Verdict::Retry(None),
        }
    }

    /// The command as it should be logged, or None if it is too soon to say.
    async fn prepare(&self, raft: &Raft, mut command: Command) -> Option<Command> {
        match &mut command {
            Command::Admit { node, member, replaces } => {
                if let Some(namesake) = self.map().named(&member.name).filter(|namesake| namesake != node) {
                    *replaces = self.is_gone(namesake).await?.then_some(namesake);
                }
            }
            Command::Start { node, .. } => {
                // By the time that a node is ready it has its vote, so a ready cluster can lose any one member.
                let _ = raft.trigger().reset_backoff([node.0]).await;
                self.settle_voters(raft).await.ok()?;
            }
            Command::Found { .. } | Command::Change(_) => {}
        }
        Some(command)
    }

    /// Whether a member has left its name free. None while it neither answers nor is down.
    async fn is_gone(&self, member: NodeId) -> Option<bool> {
        let entry = || self.directory().entry(member);
        let answers = match entry().card {
            Some(card) => self.control.probe(card.addresses.cluster).await.is_ok_and(|found| found.card.id == member),
            None => member == self.directory().id,
        };
        if answers { Some(false) } else { entry().is_down().then_some(true) }
    }
}

pub fn no_quorum() -> Error {
    let message = "the cluster has no quorum, so a change to its map is not known to be committed";
    Error::new(SqlState::STATEMENT_COMPLETION_UNKNOWN, message)
}
