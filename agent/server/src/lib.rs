//! The agent process: its ports, its start-up and its shutdown.

pub mod protocol;

use gridiron_shared::config::AgentArgs;

/// Runs an agent until it is told to stop or fails.
pub fn run(_args: AgentArgs) -> anyhow::Result<()> {
    todo!()
}
