//! One node's rows: arenas, tails, key indexes, the log, checkpoints and recovery.
//!
//! The store is synchronous and never waits for another transaction: it names the one in the way, and its caller
//! waits. It sends nothing to other nodes, knows no SQL, and reaches the disk only through [`FileSystem`].

mod arena;
mod checkpoint;
mod commit;
mod damage;
mod files;
mod following;
mod history;
mod kept;
mod log;
mod partition;
mod piece;
mod recovery;
mod roles;
mod rows;
mod sealing;
mod shard;
pub mod simulated_disk;
mod store;
#[cfg(test)]
mod tests;
mod transfer;

pub use arena::ArenaId;
pub use commit::{Decision, Logged, Prepared, Reigns};
pub use damage::Summary;
pub use files::{Disk, File, FileSystem};
pub use following::{Followed, Shipment};
pub use history::{Entry, Image};
pub use kept::moved;
pub use log::Position;
pub use piece::{Piece, ReadView};
pub use roles::Retired;
pub use rows::{Batch, Shape, hashes_alike, shards_of};
pub use sealing::Phase;
pub use shard::{Outcome, OwnWrites, Staging};
pub use store::{Sizes, Store, Writer};
pub use transfer::{Checkpoint, Incoming};

/// The version of every file that the store writes, and of the hashes in them.
const FORMAT_VERSION: u32 = 2;

/// The rows in a block, which is the unit of scanning, skipping and checksums.
pub const BLOCK_ROWS: usize = 8192;
