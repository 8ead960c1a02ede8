//! Getting a command committed: finding the leader, and what the leader checks first.

use gridiron_cluster::MapChange;
use gridiron_shared::{Error, NodeId, Result, SqlState};
use rand::seq::IteratorRandom;
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};

use crate::control::Request;
use crate::limits::{PROPOSAL_TIMEOUT, RAFT_CALL_TIMEOUT, RETRY_INTERVAL};
use crate::raft::{self, Command, Outcome, Raft, Stamped};
use crate::{ClusterId, Core};

#[derive(Serialize, Deserialize)]
pub enum Verdict {
    Committed(Outcome),
    /// Ask again, of this node if one is named.
    Retry(Option<NodeId>),
}

impl Core {
    /// Returns once the change is applied here.
    pub async fn propose(&self, change: MapChange) -> Result<()> {
        let cluster = self.directory().cluster().ok_or_else(no_quorum)?;
        // When a whole cluster is stopped, the last nodes have nobody to tell.
        let needs_patience = !matches!(change, MapChange::Stop { .. });
        // A node that is removed may be sent no more of the log.
        let is_last_word = change == MapChange::Remove { node: self.directory().id };
        let command = Command::Change { change, token: rand::random() };
        let proposal = async {
            let outcome = self.commit(cluster, &command).await?;
            let mut maps = self.published.map.subscribe();
            let applied = timeout(PROPOSAL_TIMEOUT, maps.wait_for(|map| is_last_word || map.epoch >= outcome.epoch));
            applied.await.map(drop).map_err(|_| no_quorum())?;
            outcome.refusal.map_or(Ok(()), Err)
        };
        tokio::select! {
            outcome = proposal => outcome,
            () = self.quorum_lost(), if !needs_patience => Err(no_quorum()),
        }
    }

    pub async fn quorum_lost(&self) {
        while self.has_quorum() {
            sleep(RETRY_INTERVAL).await;
        }
    }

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

    pub async fn leader_other_than(&self, known: Option<NodeId>) {
        match self.raft.get() {
            Some(raft) => drop(raft::until(raft, |now| now.current_leader.map(NodeId) != known).await),
            None => std::future::pending().await,
        }
    }

    pub fn leader(&self) -> Option<NodeId> {
        raft::leader(self.raft.get()?)
    }

    /// Commits the command if this node leads.
    pub async fn judge(&self, command: Command) -> Verdict {
        let Some(raft) = self.raft.get().filter(|raft| raft.is_leader() && !self.is_outdated()) else {
            return Verdict::Retry(self.leader());
        };
        let committed = async {
            match self.prepare(raft, command).await? {
                Command::Change { change, token } if self.needs_clearance(&change) => match change {
                    MapChange::Remove { node } => self.remove_member(raft, node, token).await,
                    change => self.depose(change, token).await,
                },
                command => raft.client_write(Stamped::now(command)).await.ok()?.data,
            }
        };
        timeout(RAFT_CALL_TIMEOUT, committed).await.ok().flatten().map_or(Verdict::Retry(None), Verdict::Committed)
    }

    /// A change that is going to be refused costs nobody a lease.
    fn needs_clearance(&self, change: &MapChange) -> bool {
        let map = self.map();
        !change.deposes(&map).is_empty() && (*map).clone().apply(change).is_ok()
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
                self.settle_voters(raft, Some(*node)).await.ok()?;
            }
            Command::Found { .. } | Command::Change { .. } | Command::Report { .. } => {}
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
        if answers { Some(false) } else { (entry().is_down() && !self.map().is_up(member)).then_some(true) }
    }
}

pub fn no_quorum() -> Error {
    let message = "the cluster has no quorum, so a change to its map is not known to be committed";
    Error::new(SqlState::STATEMENT_COMPLETION_UNKNOWN, message)
}
