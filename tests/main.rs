//! End-to-end tests: each starts real agents and talks to them as a user would. They need nothing but the build.

pub mod harness;
pub mod slt;
pub mod workload;

mod atomicity;
mod console;
mod copy;
mod faults;
mod hard_queries;
mod large_copies;
mod membership;
mod operations;
mod placement;
mod protocol;
mod sql_files;
mod store;
mod value_forms;
