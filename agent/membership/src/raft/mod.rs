//! The one Raft group, by openraft, which holds the cluster's settings, its members and the shard map.

mod file;
mod log;
mod machine;
mod network;
mod state;

use std::path::Path;
use std::sync::Arc;

use file::RaftFile;
use gridiron_shared::{Error, Result, SqlState};
use machine::Machine;
pub use machine::{Applied, Published};
pub use network::answer;
use openraft::async_runtime::WatchReceiver;
use openraft::{EmptyNode, RaftMetrics, SnapshotPolicy};
pub use state::{Command, Outcome, State};

use crate::control::Control;
use crate::limits::{RAFT_ELECTION_MILLISECONDS, RAFT_HEARTBEAT_MILLISECONDS};

openraft::declare_raft_types!(pub Types: D = Command, R = Outcome, Node = EmptyNode);

pub type Raft = openraft::Raft<Types, Machine>;
pub type Vote = openraft::type_config::alias::VoteOf<Types>;

/// The log is cut back to about this many entries, each time it has grown by as many.
pub const LOG_ENTRIES_KEPT: u64 = 64;

/// Starts this node's member of the group. With `is_new`, it starts from nothing.
pub async fn start(path: &Path, is_new: bool, control: Arc<Control>, published: Published) -> Result<Raft> {
    let started = async {
        let path = path.to_owned();
        let open = move || {
            if is_new {
                RaftFile::create(&path)?;
            }
            RaftFile::open(&path)
        };
        let file = tokio::task::spawn_blocking(open).await??;
        let machine = Machine::open(file.clone(), published)?;
        let id = control.transport.directory.id.0;
        anyhow::Ok(Raft::new(id, Arc::new(settings().validate()?), network::Network(control), file, machine).await?)
    };
    started.await.map_err(|cause| Error::new(SqlState::IO_ERROR, format!("could not open {}: {cause}", path.display())))
}

fn settings() -> openraft::Config {
    openraft::Config {
        heartbeat_interval: RAFT_HEARTBEAT_MILLISECONDS,
        election_timeout_min: RAFT_ELECTION_MILLISECONDS.start,
        election_timeout_max: RAFT_ELECTION_MILLISECONDS.end,
        install_snapshot_timeout: 10_000,
        enable_pre_vote: Some(true),
        // With this, a leader that restarts would stand with no pre-vote and unseat its successor.
        enable_leader_restore: Some(false),
        // A wiped node has a new id, so only a data directory put back from a copy can show a shorter log. Without
        // this, that would stop the leader.
        allow_log_reversion: Some(true),
        snapshot_policy: SnapshotPolicy::LogsSinceLast(LOG_ENTRIES_KEPT),
        max_in_snapshot_log_to_keep: LOG_ENTRIES_KEPT,
        ..openraft::Config::default()
    }
}

pub fn metrics(raft: &Raft) -> RaftMetrics<Types> {
    raft.metrics().borrow_watched().clone()
}

/// Ends when the member has stopped for good, as after a failed write.
pub async fn failed(raft: &Raft) -> Error {
    let _ = raft.wait(None).metrics(|metrics| metrics.running_state.is_err(), "a failure").await;
    let cause = metrics(raft).running_state.err().map_or_else(|| "it panicked".into(), |fatal| fatal.to_string());
    Error::new(SqlState::IO_ERROR, format!("Raft stopped: {cause}"))
}
