//! The cluster's decisions as pure state machines: nothing here has a clock, a socket or a thread.

pub mod events;
pub mod health;
pub mod lease;
pub mod ledger;
pub mod limits;
pub mod map;
pub mod placement;
pub mod replication;
pub mod roles;
pub mod waits;
pub mod warden;

pub use events::{Event, EventKind};
pub use map::{ClusterMap, Liveness, MapChange, Member, ShardPlacement, Step};
