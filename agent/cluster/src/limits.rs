//! How long leases last, and how long the leader waits before it gives up on a node.

use std::time::Duration;

/// How long a node may serve after asking for a lease that it is granted. A crashed node's shards wait this long.
pub const LEASE: Duration = Duration::from_millis(180);
/// The same while answers are so slow, as on an overloaded machine, that the usual lease would be over when it came.
pub const LONG_LEASE: Duration = Duration::from_millis(630);
/// How long answers must have been quick before leases are shortened again.
pub const CALM: Duration = Duration::from_secs(15);
/// How often a node asks.
pub const RENEWAL_INTERVAL: Duration = Duration::from_millis(45);

/// How long the leader takes a lease to last, which allows for clocks whose rates differ by 5%.
pub fn with_drift(lease: Duration) -> Duration {
    lease + lease / 18
}

/// How long a node may go unheard before it is called down.
pub const SILENCE: Duration = Duration::from_secs(1);
/// The same while a whole cluster is starting, and for a member that has yet to start for the first time.
pub const SILENCE_AT_START: Duration = Duration::from_secs(3);

/// How long a node tries to reach another before it complains, and then how long the leader lets the complaint stand.
pub const DEAD_LINK: Duration = Duration::from_millis(400);
