//! The bounds and timeouts of the cluster port, gossip and Raft. The timeouts leave room for a machine that is busy.

use std::time::Duration;

/// Connections that have not yet shown the secret. A further one closes the oldest.
pub const MAX_PENDING_HANDSHAKES: usize = 256;
pub const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);

/// How long a node gets to say who it is, before the asker goes on without it and gives up the connection.
pub const PROBE_TIMEOUT: Duration = Duration::from_millis(600);
/// How long a request waits for its reply before a probe checks its connection, and how often a dead link is tried.
pub const PROBE_INTERVAL: Duration = Duration::from_millis(150);

pub const GOSSIP_INTERVAL: Duration = Duration::from_millis(250);
/// Rounds for which gossip's detector must miss a node before it is suspect, and before it is down. They are rounds
/// and not seconds, so that a node which was itself paused does not wake up to call all the others down.
pub const SUSPECT_AFTER_ROUNDS: u32 = 4;
pub const DOWN_AFTER_ROUNDS: u32 = 16;
/// How long gossip goes on mentioning a run that has ended.
pub const DEAD_RUN_GRACE: Duration = Duration::from_secs(120);

pub const RAFT_HEARTBEAT_MILLISECONDS: u64 = 100;
/// A follower stands for election after the end of this range and then a random time within it: 0.85 to 1 s in all.
pub const RAFT_ELECTION_MILLISECONDS: std::ops::Range<u64> = 350..500;
/// A node has no quorum once it has gone this long without an answer from a leader that has one.
pub const QUORUM_TIMEOUT: Duration = Duration::from_millis(1800);
/// How long a node that is leaving waits for another to take its leadership and its vote.
pub const STEP_DOWN_TIMEOUT: Duration = Duration::from_secs(3);
/// One exchange with another Raft member, which may include a disk sync.
pub const RAFT_CALL_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a change to the map waits for a quorum.
pub const PROPOSAL_TIMEOUT: Duration = Duration::from_secs(10);
/// How often a node that has no leader asks the others about one.
pub const RETRY_INTERVAL: Duration = Duration::from_millis(50);

/// The disk space that the Raft file takes ahead of need, at first and again whenever it has used half.
pub const RAFT_FILE_ROOM_BYTES: u64 = 4 << 20;

pub const EVENTS_KEPT: usize = 4096;
/// Events that a node has reported and not yet sent. Any more are dropped.
pub const MAX_UNREPORTED_EVENTS: usize = 2048;
pub const REPORT_INTERVAL: Duration = Duration::from_millis(50);
