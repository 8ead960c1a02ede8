//! Tests that need PostgreSQL, psql or user namespaces. `tests/with-outside-programs` provides the programs and runs them.

#[path = "../harness/mod.rs"]
pub mod harness;
#[path = "../slt/mod.rs"]
pub mod slt;
#[path = "../tpch/mod.rs"]
mod tpch;
#[path = "../workload/mod.rs"]
pub mod workload;

mod conversations;
mod full_disk;
mod generated;
mod postgres;
mod recordings;
mod small_disk;
mod tpch_answers;
