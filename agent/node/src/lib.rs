//! Runs the store and the commit protocol on one member of a cluster.
//!
//! A node plays two parts. It is the `coordinator` of its own clients' transactions, and a `participant` in every
//! transaction that reads or writes its shards. The two speak through `messages`, also within one node.

mod catalog;
mod coordinator;
mod handover;
mod messages;
mod node;
mod participant;
mod upkeep;

pub use catalog::Catalog;
pub use coordinator::{Snapshot, Transaction};
pub use gridiron_store::{Piece, ReadView, hashes_alike, shards_of};
pub use node::{Node, PartitionSize};
