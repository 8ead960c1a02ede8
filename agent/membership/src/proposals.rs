//! Getting a command committed: finding the leader, and what the leader checks first.

use gridiron_shared::{Error, NodeId, Result, SqlState};
use rand::seq::IteratorRandom;
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};

use crate::control::Request;
use crate::limits::{PROPOSAL_TIMEOUT, RAFT_CALL_TIMEOUT, RETRY_INTERVAL};
use crate::raft::{self, Command, Outcome, Raft};
use crate::{ClusterId, Core};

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
            loop {
                let leader = self.leader();
                tokio::select! {
                    outcome = self.attempt(cluster, leader, command) => return outcome,
                    // The node that was asked may have frozen, and there is no need to wait for it.
                    () = self.leader_other_than(leader) => {}
                }
            }
        };
        timeout(PROPOSAL_TIMEOUT, attempts).await.map_err(|_| no_quorum())
    }

    /// Asks until the command is committed. A node that is new, or has been removed, hears from no leader and has to
    /// ask around.
    async fn attempt(&self, cluster: ClusterId, leader: Option<NodeId>, command: &Command) -> Outcome {
        let directory = self.directory();
        let is_up = |node: &NodeId| *node == directory.id || directory.entry(*node).is_up();
        loop {
            let members = directory.up().into_iter().filter(|card| card.cluster == Some(cluster)).map(|card| card.id);
            let first = leader.filter(is_up).or_else(|| members.choose(&mut rand::rng()));
            let mut verdict = self.put_to(first, command).await;
            if let Verdict::Retry(named) = verdict {
                verdict = self.put_to(named.filter(is_up), command).await;
            }
            if let Verdict::Committed(outcome) = verdict {
                return outcome;
            }
            sleep(RETRY_INTERVAL).await;
        }
    }

    async fn put_to(&self, node: Option<NodeId>, command: &Command) -> Verdict {
        match node {
            Some(node) if node == self.directory().id => self.judge(command.clone()).await,
            Some(node) => {
                let verdict = self.control.ask(node, Request::Propose(command.clone()), 2 * RAFT_CALL_TIMEOUT).await;
                verdict.unwrap_or(Verdict::Retry(None))
            }
            None => Verdict::Retry(None),
        }
    }

    async fn leader_other_than(&self, known: Option<NodeId>) {
        if let Some(raft) = self.raft.get()
            && raft.wait(None).metrics(|now| now.current_leader.map(NodeId) != known, "another leader").await.is_ok()
        {
            return;
        }
        std::future::pending().await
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
            Command::Found { .. } | Command::Change { .. } => {}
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
