//! The bounds on functions that a user can meet.

/// One text or bytea value that a function makes.
pub const MAX_FUNCTION_RESULT_BYTES: usize = 64 << 20;

/// The text or bytea that a function makes for one batch of rows.
pub const MAX_FUNCTION_BATCH_BYTES: usize = 512 << 20;

/// The array elements that a function makes for one batch of rows, as a `generate_series` that cannot stream does.
pub const MAX_FUNCTION_BATCH_ELEMENTS: usize = 16 << 20;

/// The compiled form of a regular expression.
pub const MAX_REGULAR_EXPRESSION_BYTES: usize = 10 << 20;

/// The `%` and `_` in one LIKE pattern.
pub const MAX_LIKE_WILDCARDS: usize = 10_000;

/// The parts of an operand that COALESCE, IN or ANY has to write out more than once, times its copies.
pub const MAX_REPEATED_EXPRESSION_PARTS: usize = 100_000;
