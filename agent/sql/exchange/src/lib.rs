//! Everything between a bound plan and its rows, on one node or many.
//!
//! A [`query`] runs its scalar subqueries first. The [`optimizer`] then rewrites the logical plan, and the [`planner`]
//! turns it into DataFusion's operators and our own [`operators`], deciding where each one runs. What other nodes must
//! do reaches them through [`distribution`].

mod distribution;
mod engine;
mod estimates;
mod explain;
mod expressions;
pub mod limits;
mod memory;
mod operators;
mod optimizer;
mod planner;
mod query;
mod sources;
mod streams;

pub use engine::{Engine, QueryOptions, Rows};
pub use expressions::{evaluate_constant, locate};
pub use sources::{rows_source, table_source};

type Plan = std::sync::Arc<dyn datafusion::physical_plan::ExecutionPlan>;
