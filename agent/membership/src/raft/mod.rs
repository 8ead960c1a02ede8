//! The one Raft group, by openraft, which holds the cluster's settings, its members and the shard map.

mod file;
mod log;
mod machine;
mod network;
mod room;
mod state;

use std::sync::Arc;

pub use file::RaftFile;
use gridiron_cluster::warden::Term;
use gridiron_shared::{Error, NodeId, Result, SqlState};
use machine::Machine;
pub use machine::{Applied, Publish};
pub use network::{answer, answer_as_outdated};
use openraft::async_runtime::WatchReceiver;
use openraft::{EmptyNode, RaftMetrics, ServerState, SnapshotPolicy, StepDownPolicy};
pub use state::{Command, Departure, Outcome, Stamped, State};

use crate::control::Control;
use crate::limits::{RAFT_ELECTION_MILLISECONDS, RAFT_HEARTBEAT_MILLISECONDS, RETRY_INTERVAL};

openraft::declare_raft_types!(pub Types: D = Stamped, R = Option<Outcome>, Node = EmptyNode);

pub type Raft = openraft::Raft<Types, Machine>;
pub type Vote = openraft::type_config::alias::VoteOf<Types>;

/// The log is cut back to about this many entries, each time it has grown by as many.
pub const LOG_ENTRIES_KEPT: u64 = 64;

/// Starts this node's member of the group.
pub async fn start(file: RaftFile, control: Arc<Control>, publish: Publish) -> Result<Raft> {
    let settings = Arc::new(settings().validate().map_err(Error::internal)?);
    let (id, machine) = (control.transport.directory.id.0, Machine::new(file.clone(), publish));
    let started = Raft::new(id, settings, network::Network(control), file, machine).await;
    started.map_err(|cause| Error::new(SqlState::DATA_CORRUPTED, format!("Raft could not start: {cause}")))
}

fn settings() -> openraft::Config {
    openraft::Config {
        heartbeat_interval: RAFT_HEARTBEAT_MILLISECONDS,
        // The confirmations that leases need are heartbeats enough.
        heartbeat_min_interval: Some(RAFT_HEARTBEAT_MILLISECONDS),
        election_timeout_min: RAFT_ELECTION_MILLISECONDS.start,
        election_timeout_max: RAFT_ELECTION_MILLISECONDS.end,
        install_snapshot_timeout: 10_000,
        enable_pre_vote: Some(true),
        // With this, a leader that restarts would stand with no pre-vote and unseat its successor.
        enable_leader_restore: Some(false),
        // A wiped node has a new id, so only a data directory put back from a copy can show a shorter log. Without
        // this, that would stop the leader.
        allow_log_reversion: Some(true),
        // By default the wait grows, and a node that comes back would sit through the last one.
        backoff: Some(format!("{0}ms ...{0}ms", RETRY_INTERVAL.as_millis())),
        removed_leader_step_down: StepDownPolicy::After(0),
        snapshot_policy: SnapshotPolicy::LogsSinceLast(LOG_ENTRIES_KEPT),
        max_in_snapshot_log_to_keep: LOG_ENTRIES_KEPT,
        ..openraft::Config::default()
    }
}

pub fn metrics(raft: &Raft) -> RaftMetrics<Types> {
    raft.metrics().borrow_watched().clone()
}

/// The term in which this node leads, if it does.
pub fn own_term(metrics: &RaftMetrics<Types>) -> Option<Term> {
    let is_leader = metrics.state == ServerState::Leader && metrics.current_leader == Some(metrics.id);
    is_leader.then_some(Term { number: metrics.current_term, leader: NodeId(metrics.id) })
}

pub fn leader(raft: &Raft) -> Option<NodeId> {
    raft.metrics().borrow_watched().current_leader.map(NodeId)
}

/// Waits until the metrics meet `condition`, which they never do once Raft has stopped.
pub async fn until(raft: &Raft, condition: impl Fn(&RaftMetrics<Types>) -> bool + Send) -> RaftMetrics<Types> {
    let mut watched = raft.metrics();
    loop {
        if let Some(metrics) = Some(watched.borrow_watched()).filter(|now| condition(now)).map(|now| now.clone()) {
            return metrics;
        }
        if watched.changed().await.is_err() {
            return std::future::pending().await;
        }
    }
}

/// Ends when the member has stopped for good, as after a failed write.
pub async fn failed(raft: &Raft) -> Error {
    let _ = raft.wait(None).metrics(|metrics| metrics.running_state.is_err(), "a failure").await;
    let cause = metrics(raft).running_state.err().map_or_else(|| "it panicked".into(), |fatal| fatal.to_string());
    Error::new(SqlState::IO_ERROR, format!("Raft stopped: {cause}"))
}
