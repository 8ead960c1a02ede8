//! How long a node waits, and how often it looks.

use std::time::Duration;

/// How long a request waits for a lease, a failover or an outcome before it fails.
pub const PATIENCE: Duration = Duration::from_secs(10);

/// How long new writers are kept out of a shard that is to be handed over, while the present ones end.
pub const DRAIN: Duration = Duration::from_millis(500);

/// How long a node that is stopping lets running queries go on.
pub const FAREWELL: Duration = Duration::from_secs(2);

/// The pause before a node that could not be reached is tried again, unless the map changes first.
pub const RETRY: Duration = Duration::from_millis(20);

/// A call that takes longer than this has its link checked.
pub const SLOW_CALL: Duration = Duration::from_millis(250);

/// How often the copies are looked over. One that holds writers up is dropped after `STALLED_TICKS` of these.
pub const REPLICATION_TICK: Duration = Duration::from_millis(100);

pub const UPKEEP_TICK: Duration = Duration::from_millis(200);

/// While clients are active, a node that copies a shard rests this many times as long as it works.
pub const REST_FOR_CLIENTS: u32 = 4;

/// How many shards a node copies at once while it has no clients, so that one is sent while another is synced.
pub const COPIES_AT_ONCE: usize = 4;

/// How long a load waits for a copy to fetch its arenas before it goes on without, which gets that copy dropped.
pub const SEND_AHEAD: Duration = Duration::from_secs(30);
