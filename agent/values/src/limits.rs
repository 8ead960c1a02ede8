//! The bounds on values that a user can meet.

/// The decimals of a bare `numeric`, leading zeros included.
pub const MAX_NUMERIC_SCALE_DIGITS: u8 = 200;

/// The decimals of a second in a time, timestamp or interval. A type with no modifier keeps them all.
pub const MAX_SECOND_DECIMALS: u8 = 6;

/// The text of one date, time, timestamp or interval, without the spaces around it.
pub const MAX_DATETIME_TEXT_BYTES: usize = 512;

/// How much of a bad value or line an error quotes.
pub const MAX_QUOTED_INPUT_BYTES: usize = 100;
