//! The bounds that several crates share. A crate keeps its own in its `limits.rs`, and `docs/limits.md` lists them all.

pub const MAX_SHARDS: u16 = 1024;
pub const MAX_TABLE_COLUMNS: usize = 1600;
pub const MAX_IDENTIFIER_BYTES: usize = 63;
pub const MAX_NUMERIC_DIGITS: u8 = 38;

/// One stored row.
pub const MAX_ROW_BYTES: usize = 64 << 20;

/// One message between nodes.
pub const MAX_PEER_MESSAGE_BYTES: usize = 256 << 20;
