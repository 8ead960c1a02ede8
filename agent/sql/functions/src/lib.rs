//! PostgreSQL's type rules, casts, operators and functions, as DataFusion expressions.
//!
//! The binder builds every expression through an [`Environment`], so each one is exactly typed before DataFusion sees
//! it. Expressions over constants are evaluated at once, unless that fails: the error is then left for a row to raise.
//!
//! What runs is a kernel: a stateless function that every node finds by name. Whatever else it needs, such as the time
//! zone, is among its arguments as a literal.

#[macro_use]
mod kernels;

mod aggregates;
mod arrays;
mod balance;
mod calls;
mod comparison;
mod conditional;
mod environment;
mod errors;
pub mod limits;
mod numbers;
mod series;
mod sleep;
mod text;
mod time;
mod typed;
mod types;
mod windows;

pub use aggregates::{Call, SortKey, aggregate_functions};
pub use balance::{all_of, any_of, balanced};
pub use calls::{FunctionKind, function_kind};
pub use conditional::fail_if;
pub use environment::{Environment, Settings};
pub use errors::{from_datafusion, to_datafusion};
pub use kernels::scalar_functions;
pub use series::Series;
pub use text::PatternSyntax;
pub use typed::{Typed, parameter_type};
pub use types::{Coercion, can_cast, common_type, comparable, compares_natively, without_modifiers};
pub use windows::{FrameBound, Window, window_functions};
