//! The bounds on a statement's size and depth. Past any of them the error is 54001, unless noted.

use gridiron_shared::{Error, SqlState};

/// Words, literals and punctuation in one text. Past it the error is 54000.
pub const MAX_STATEMENT_TOKENS: usize = 5_000_000;

/// Parentheses and brackets inside one another.
pub const MAX_NESTING_LEVELS: usize = 200;

/// Operators, calls and subqueries inside one another. A chain of AND, OR or UNION counts for its logarithm.
pub const MAX_EXPRESSION_LEVELS: usize = 400;

/// Steps on the longest path through a query's plan. A join, a grouping or a correlated subquery takes a few.
pub const MAX_PLAN_LEVELS: usize = 400;

/// Steps in a query's plan, with a WITH query counted each time that it is read.
pub const MAX_PLAN_STEPS: usize = 50_000;

/// Parts of expressions that are copied because SQL names a value once and uses it twice, as BETWEEN does.
pub const MAX_COPIED_EXPRESSION_PARTS: usize = 500_000;

/// Columns in a select list. Past it the error is 54011.
pub const MAX_RESULT_COLUMNS: usize = 1664;

/// Sets that one GROUP BY expands to.
pub const MAX_GROUPING_SETS: usize = 4096;

/// The highest `$n`. Past it the error is 42P02.
pub const MAX_PARAMETERS: usize = 65_535;

/// The stack that a thread needs to optimise, run or drop a plan that is within these limits.
pub const THREAD_STACK_BYTES: usize = 16 << 20;

pub(crate) fn too_deep(what: &str, limit: usize) -> Error {
    Error::new(SqlState::STATEMENT_TOO_COMPLEX, format!("statement is too complex: {what} more than {limit} deep"))
}

pub(crate) fn too_many_copies() -> Error {
    let message =
        format!("statement is too complex: it repeats more than {MAX_COPIED_EXPRESSION_PARTS} parts of expressions");
    Error::new(SqlState::STATEMENT_TOO_COMPLEX, message)
}
