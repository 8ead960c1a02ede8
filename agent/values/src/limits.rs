//! The bounds on values that a user can meet.

/// The decimals of a bare `numeric`, leading zeros included.
pub const MAX_NUMERIC_SCALE_DIGITS: u8 = 200;
