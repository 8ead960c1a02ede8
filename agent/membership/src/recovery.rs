//! Rebuilds a quorum that is lost for good, from the members that are left.
//!
//! The node that is asked takes the most advanced state among them and installs it in its own Raft member, as a
//! snapshot from far in the future in which it is the only voter. It is elected, and Raft brings every other member
//! along as it would any that had fallen behind, the lost ones too if they ever return.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::join_all;
use gridiron_cluster::limits::{LONG_LEASE, with_drift};
use gridiron_cluster::{Event, EventKind, MapChange};
use gridiron_shared::{Error, NodeId, Result, SqlState, bail};
use openraft::type_config::alias::{LeaderIdOf, LogIdOf, StoredMembershipOf};
use openraft::vote::RaftLeaderId;
use openraft::{LogIdOptionExt, Membership};
use tokio::time::{sleep, timeout};

use crate::Core;
use crate::control::Request;
use crate::history::wall_clock_micros;
use crate::limits::{PROPOSAL_TIMEOUT, RAFT_CALL_TIMEOUT, RETRY_INTERVAL};
use crate::proposals::no_quorum;
use crate::raft::{self, Applied, Raft, Types, Vote};

/// How far the epoch leaps, to be past any that the lost members used. Epochs must stay below 2^24.
const EPOCH_LEAP: u64 = 20_000;
/// The same for Raft's term and log index.
const RAFT_LEAP: u64 = 1 << 32;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QuorumPlan {
    /// The members that answer, this one included.
    pub kept: Vec<NodeId>,
    pub given_up: Vec<NodeId>,
}

impl Core {
    /// Who would be kept, and the state to go on from.
    pub async fn plan_quorum(&self) -> Result<(QuorumPlan, Applied)> {
        let id = self.directory().id;
        let mut furthest =
            self.raft_file.get().filter(|_| self.raft.get().is_some()).ok_or_else(no_cluster)?.furthest_state();
        let probes = self.known_addresses().into_values().map(|address| self.control.probe(address));
        let mut others: Vec<_> = join_all(probes).await.into_iter().flatten().collect();
        others.retain(|other| other.card.cluster == self.directory().cluster() && other.card.id != id);
        let answering: BTreeSet<_> = others.iter().map(|other| other.card.id).chain([id]).collect();
        if self.has_quorum()
            || others.iter().any(|other| other.has_quorum)
            || self.is_majority(|voter| answering.contains(&voter))
        {
            bail!(OBJECT_NOT_IN_PREREQUISITE_STATE, "the cluster has a quorum, so there is none to rebuild");
        }
        for other in &others {
            let asked = self.control.ask::<Applied>(other.card.id, Request::FurthestState, RAFT_CALL_TIMEOUT).await;
            let unreachable = |failure| format!("could not reach node {}: {failure}", other.card.name);
            let theirs = asked.map_err(|failure| Error::new(SqlState::CONNECTION_FAILURE, unreachable(failure)))?;
            if theirs.last > furthest.last {
                furthest = theirs;
            }
        }
        let (kept, given_up): (Vec<_>, _) =
            furthest.state.map.members.keys().partition(|node| answering.contains(node));
        if !kept.contains(&id) {
            return Err(no_cluster());
        }
        Ok((QuorumPlan { kept, given_up }, furthest))
    }

    pub async fn rebuild_quorum(&self) -> Result<QuorumPlan> {
        let raft = self.raft.get().ok_or_else(no_cluster)?;
        let _one_at_a_time = self.rebuilding.lock().await;
        let (plan, furthest) = self.plan_quorum().await?;
        // The quorum may have been lost only a moment ago.
        sleep(with_drift(LONG_LEASE)).await;
        let (vote, rebuilt) = self.rebuilt(raft, furthest, &plan)?;
        raft.install_full_snapshot(vote, rebuilt.into_snapshot()).await.map_err(Error::internal)?;
        raft.trigger().elect(false).await.map_err(Error::internal)?;
        let is_back = || {
            let map = self.map();
            self.lease.is_held() && plan.kept.iter().all(|&node| map.is_up(node) && self.has_started(node))
        };
        let back = async {
            while !is_back() {
                sleep(RETRY_INTERVAL).await;
            }
        };
        // One that has failed meanwhile is called down like any other.
        let _ = timeout(PROPOSAL_TIMEOUT, back).await;
        if self.has_quorum() { Ok(plan) } else { Err(no_quorum()) }
    }

    fn has_started(&self, node: NodeId) -> bool {
        let directory = self.directory();
        let card = if node == directory.id { Some(directory.own()) } else { directory.entry(node).card };
        card.is_some_and(|card| self.published.state.borrow().runs.get(&node) == Some(&card.generation))
    }

    /// The snapshot to install, and the vote of the leader that it is supposed to come from.
    fn rebuilt(&self, raft: &Raft, mut applied: Applied, plan: &QuorumPlan) -> Result<(Vote, Applied)> {
        let (id, now) = (self.directory().id, wall_clock_micros());
        let state = Arc::make_mut(&mut applied.state);
        let mut map = (*state.map).clone();
        map.epoch.0 += EPOCH_LEAP;
        let names = |nodes: &[NodeId]| {
            Vec::from_iter(BTreeSet::from_iter(nodes.iter().map(|node| map.name_of(*node)))).join(", ")
        };
        let detail = format!("the quorum was rebuilt from {}, without {}", names(&plan.kept), names(&plan.given_up));
        tracing::warn!("{detail}");
        let event = Event { kind: EventKind::QuorumRebuilt, node: Some(id), shard: None, detail };
        applied.events.record(event, now, &[&map]);
        let runs = plan.given_up.iter().map(|node| (*node, map.members[node].started));
        let change = MapChange::Down { runs: runs.collect() };
        map.apply(&change)?;
        let membership = Membership::new_with_defaults(vec![[id.0].into()], map.members.keys().map(|node| node.0));
        state.set_map(map, Some(&change), now, &mut applied.events);
        state.lineage.extend();

        let term = raft::metrics(raft).current_term.max(applied.last.map_or(0, |last| last.leader_id.term)) + RAFT_LEAP;
        let nobody = id.0.wrapping_add(1);
        let leader = LeaderIdOf::<Types>::new(term, nobody);
        applied.last = Some(LogIdOf::<Types>::new(leader, applied.last.next_index() + RAFT_LEAP));
        applied.membership = StoredMembershipOf::<Types>::new(applied.last, membership);
        Ok((Vote::new_committed(term, nobody), applied))
    }
}

fn no_cluster() -> Error {
    Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, "this node is not a member of a cluster")
        .with_hint("Connect to a member that has kept its data directory.")
}
