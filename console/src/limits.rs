//! The console's bounds that a user can meet.

/// How long one host has to accept a login, unless the URL gives `connect_timeout`.
pub const LOGIN_TIMEOUT_SECONDS: u64 = 5;

/// How long a node has to answer a query of the system views before `status` and the TUI try another.
pub const VIEW_TIMEOUT_SECONDS: u64 = 5;

/// One row of a file given to `gridiron load`.
pub const MAX_FILE_ROW_BYTES: usize = gridiron_shared::limits::MAX_ROW_BYTES;

/// What the TUI keeps of one result. Further rows are counted and not kept.
pub const MAX_KEPT_RESULT_BYTES: usize = 512 << 20;

/// Data nodes of the demo, and separately its spares.
pub const MAX_DEMO_NODES: u8 = 16;

/// How many times `gridiron load` sends a file, where nodes fail under it.
pub const MAX_LOAD_ATTEMPTS: u32 = 5;

/// How long `gridiron node drain` waits for a cluster that does not answer, or whose data is not all available.
pub const STALLED_DRAIN_SECONDS: u64 = 60;
