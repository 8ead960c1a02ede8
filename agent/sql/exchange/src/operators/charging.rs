//! Counts against the memory limit what an operator keeps without saying so.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryConsumer;
use futures::{StreamExt, TryStreamExt, future};

use super::{Batches, Behaviour};
use crate::Plan;

/// Stands below an operator that holds its whole input, and is charged for it until its stream is dropped.
pub(crate) struct Charging;

impl Behaviour for Charging {
    fn execute(self: Arc<Self>, inputs: &[Plan], partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let memory = MemoryConsumer::new("window").register(context.memory_pool());
        let charge = move |batch| future::ready(memory.try_grow(get_record_batch_memory_size(&batch)).map(|()| batch));
        Ok(inputs[0].execute(partition, context)?.and_then(charge).boxed())
    }
}

impl fmt::Display for Charging {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Held in memory")
    }
}
