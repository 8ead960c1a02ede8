//! One node's rows: arenas, tails, key indexes, the log, checkpoints and recovery.
//!
//! The store is synchronous and never waits for another transaction: it names the one in the way, and its caller
//! waits. It knows nothing of other nodes or of SQL, and reaches the disk only through [`FileSystem`].

mod arena;
mod files;
mod log;
mod partition;
mod piece;
mod recovery;
mod rows;
mod shard;
#[cfg(test)]
mod simulated_disk;
mod store;
#[cfg(test)]
mod tests;
mod transfer;

pub use files::{Disk, File, FileSystem};
pub use log::Position;
pub use piece::{Piece, ReadView};
pub use rows::{Batch, Shape, hashes_alike, shards_of};
pub use shard::{Outcome, Staging};
pub use store::{Prepared, Store};
pub use transfer::Export;

/// The version of every file that the store writes, and of the hashes in them.
const FORMAT_VERSION: u32 = 1;

/// The rows in a block, which is the unit of scanning, skipping and checksums.
pub const BLOCK_ROWS: usize = 8192;
