//! The terminal console and the batch commands: a plain PostgreSQL client.

pub use gridiron_shared::config::AgentArgs;
