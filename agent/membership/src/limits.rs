//! The bounds and timeouts of the cluster port, gossip and Raft. The timeouts leave room for a machine that is busy.

use std::time::Duration;

/// Connections that have not yet shown the secret. A further one closes the oldest.
pub const MAX_PENDING_HANDSHAKES: usize = 256;
pub const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);

/// How long a node gets to say who it is, before the asker goes on without it.
pub const PROBE_TIMEOUT: Duration = Duration::from_secs(1);

pub const GOSSIP_INTERVAL: Duration = Duration::from_millis(250);
/// Rounds for which gossip's detector must miss a node before it is suspect, and before it is down. They are rounds
/// and not seconds, so that a node which was itself paused does not wake up to call all the others down.
pub const SUSPECT_AFTER_ROUNDS: u32 = 4;
pub const DOWN_AFTER_ROUNDS: u32 = 16;
/// How long gossip goes on mentioning a run that has ended.
pub const DEAD_RUN_GRACE: Duration = Duration::from_secs(120);

pub const RAFT_HEARTBEAT_MILLISECONDS: u64 = 200;
pub const RAFT_ELECTION_MILLISECONDS: std::ops::Range<u64> = 800..1400;
/// One exchange with another Raft member, which may include a disk sync.
pub const RAFT_CALL_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a change to the map waits for a quorum.
pub const PROPOSAL_TIMEOUT: Duration = Duration::from_secs(10);
/// How often a node that has no leader asks the others about one.
pub const RETRY_INTERVAL: Duration = Duration::from_millis(50);
