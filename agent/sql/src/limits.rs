//! The bounds on statements and client connections.

/// The stack of each thread that runs statements, which the deepest statement allowed must fit.
pub const THREAD_STACK_BYTES: usize = 64 << 20;
