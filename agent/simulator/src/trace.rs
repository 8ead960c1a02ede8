//! A run's story: the simulator's own lines and the product's log, each with its virtual time and its agent.

use std::fmt;
use std::sync::Arc;

use tracing::Level;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::FormatTime;

use crate::executor::{Executor, Owner};
use crate::plant::Plant;
use crate::simulation::simulate;
use crate::verdict::Verdict;
use crate::world::World;

struct WhenAndWhere(Arc<Executor>);

impl FormatTime for WhenAndWhere {
    fn format_time(&self, line: &mut Writer<'_>) -> fmt::Result {
        write!(line, "{:10.6} ", self.0.now().as_secs_f64())?;
        match self.0.running() {
            Owner::SIMULATION => line.write_str("--"),
            Owner { machine, .. } => write!(line, "n{machine}"),
        }
    }
}

/// As [`crate::run`], which it matches step for step, and writes the story to `output`.
pub fn run_traced(
    seed: u64,
    plant: Option<Plant>,
    output: impl for<'a> MakeWriter<'a> + Send + Sync + 'static,
) -> Verdict {
    let world = World::new(seed, plant);
    let lines = tracing_subscriber::fmt().with_timer(WhenAndWhere(world.executor.clone())).with_writer(output);
    let lines = lines.with_max_level(Level::TRACE).with_ansi(false).with_target(false).with_level(false);
    tracing::subscriber::with_default(lines.finish(), || simulate(&world))
}
