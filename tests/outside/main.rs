//! Tests that need PostgreSQL or psql. `tests/with-outside-programs` provides both and runs them.

#[path = "../harness/mod.rs"]
pub mod harness;
#[path = "../slt/mod.rs"]
pub mod slt;
#[path = "../tpch/mod.rs"]
mod tpch;

mod conversations;
mod generated;
mod postgres;
mod recordings;
mod tpch_answers;
