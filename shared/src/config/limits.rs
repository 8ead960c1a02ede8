//! Bounds on an agent's settings.

pub const MAX_BACKUPS: u8 = 7;
pub const MIN_MEMORY_LIMIT_BYTES: u64 = 16 << 20;

/// A configuration, secret or password file.
pub const MAX_CONFIG_FILE_BYTES: u64 = 1 << 20;
