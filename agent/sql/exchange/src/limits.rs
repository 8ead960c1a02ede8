//! The bounds that a query can meet.

/// The rounds of one recursive query.
pub const MAX_RECURSION_ROUNDS: usize = 1_000_000;

/// The temporary files of all the queries on one node.
pub const MAX_SPILL_BYTES: u64 = 100 << 30;

/// Each text of an error that comes from another node, since the error travels in an HTTP/2 header.
pub const MAX_REMOTE_ERROR_TEXT_BYTES: usize = 1024;
