//! The bounds that a query can meet.

/// The rounds of one recursive query. Past it the error is 54000.
pub const MAX_RECURSION_ROUNDS: usize = 1_000_000;

/// The conditions joined by AND that one scan, filter or join tests. Past it the error is 54001.
pub const MAX_AND_CONDITIONS: usize = 10_000;

/// The temporary files of all the queries on one node. Past it the error is 53200.
pub const MAX_SPILL_BYTES: u64 = 100 << 30;

/// Each text of an error from a stage of a query is cut to this, since the error travels in an HTTP/2 header.
pub const MAX_REMOTE_ERROR_TEXT_BYTES: usize = 1024;
