//! What every other crate agrees on: ids, limits, errors, configuration and schema types.

pub mod config;
pub mod error;
pub mod ids;
pub mod limits;
pub mod schema;
pub mod types;

pub use error::{CallError, Error, Result, SqlState};
pub use ids::{Epoch, Mark, NodeId, ShardId, TableId, Timestamp, TransactionId, Vote};
pub use schema::{Column, Placement, Table};
pub use types::SqlType;

/// The file in a data directory that says that it holds a store.
pub const STORE_FILE: &str = "store";
