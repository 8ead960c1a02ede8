//! Runs the store, replication and the commit protocol on one member of a cluster.
//!
//! A node plays three parts. It is the `coordinator` of its own clients' transactions, a `participant` in every
//! transaction that reads or writes the shards that it leads, and a keeper of copies in `replication`. They speak
//! through `messages`, also within one node.

mod calls;
mod catalog;
mod coordinator;
mod host;
mod life;
pub mod limits;
mod losses;
pub mod messages;
mod node;
mod participant;
mod repair;
mod replication;
mod sizes;
mod upkeep;

pub use catalog::Catalog;
pub use coordinator::{Snapshot, Transaction};
pub use gridiron_store::{Disk, Piece, ReadView, Sizes, hashes_alike, shards_of};
pub use host::{Host, Work};
pub use losses::Loss;
pub use node::Node;
pub use repair::{Finding, Inspection};
pub use sizes::PartitionSize;
