//! What a recursive query needs around its recursive term, which DataFusion runs afresh in each round.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::arrow::array::RecordBatch;
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use gridiron_functions::to_datafusion;
use gridiron_shared::{Error, SqlState};

use super::pacing::paced;
use super::{Batches, Behaviour};
use crate::Plan;
use crate::limits::MAX_RECURSION_ROUNDS;

type Recording = Result<Arc<(Vec<RecordBatch>, MemoryReservation)>, Arc<DataFusionError>>;

/// Runs its input once, and gives the same rows to every round. A scan or an exchange can be run only once.
#[derive(Default)]
pub(crate) struct Replay {
    /// Shared, so that a round that gives up on it halfway loses no rows for the next.
    recording: std::sync::OnceLock<Shared<BoxFuture<'static, Recording>>>,
}

impl Behaviour for Replay {
    fn execute(self: Arc<Self>, inputs: &[Plan], _: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let recording =
            self.recording.get_or_init(|| record(inputs[0].clone(), context).map_err(Arc::new).boxed().shared());
        let batches = recording.clone().map_ok(|recorded| stream::iter(recorded.0.clone()).map(Ok));
        Ok(paced(batches.map_err(DataFusionError::Shared).try_flatten_stream().boxed()))
    }
}

async fn record(input: Plan, context: Arc<TaskContext>) -> Result<Arc<(Vec<RecordBatch>, MemoryReservation)>> {
    let memory = MemoryConsumer::new("input of a recursive query").register(context.memory_pool());
    let charge = |batch| std::future::ready(memory.try_grow(get_record_batch_memory_size(&batch)).map(|()| batch));
    let batches = input.execute(0, context)?.and_then(charge).try_collect().await?;
    Ok(Arc::new((batches, memory)))
}

impl fmt::Display for Replay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Replay")
    }
}

/// Counts the rounds, and ends a recursion that would not end by itself.
#[derive(Default)]
pub(crate) struct RoundLimit {
    rounds: AtomicUsize,
}

impl Behaviour for RoundLimit {
    fn execute(self: Arc<Self>, inputs: &[Plan], partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        if self.rounds.fetch_add(1, Ordering::Relaxed) >= MAX_RECURSION_ROUNDS {
            let message = format!("recursive query exceeds the limit of {MAX_RECURSION_ROUNDS} rounds");
            return Err(to_datafusion(Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message)));
        }
        Ok(inputs[0].execute(partition, context)?.boxed())
    }
}

impl fmt::Display for RoundLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RoundLimit: {MAX_RECURSION_ROUNDS}")
    }
}
