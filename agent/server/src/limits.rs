//! The bounds on the HTTP port.

/// A further connection closes the oldest, so idle ones neither use up file descriptors nor lock a supervisor out.
pub const MAX_HTTP_CONNECTIONS: usize = 256;
pub const MAX_HTTP_REQUEST_SECONDS: u64 = 10;
pub const MAX_HTTP_HEADER_BYTES: usize = 16 << 10;
