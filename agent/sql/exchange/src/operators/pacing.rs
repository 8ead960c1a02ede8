//! Makes a busy query give up its thread now and then, so that it can be cancelled and others can run.

use std::fmt;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use datafusion::common::Result;
use datafusion::execution::TaskContext;
use futures::{StreamExt, stream};

use super::{Batches, Behaviour};
use crate::Plan;

const TIME_SLICE: Duration = Duration::from_millis(2);

/// Stands above an operator that can make many batches from one, such as a join. DataFusion's own pacing counts
/// batches, and a batch can take any time.
pub(crate) struct Pacing;

impl Behaviour for Pacing {
    fn execute(self: Arc<Self>, inputs: &[Plan], partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        Ok(paced(inputs[0].execute(partition, context)?.boxed()))
    }
}

impl fmt::Display for Pacing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Pacing")
    }
}

pub(super) fn paced(mut batches: Batches) -> Batches {
    let mut slice_start = None;
    stream::poll_fn(move |context| {
        let poll = if slice_start.get_or_insert_with(Instant::now).elapsed() < TIME_SLICE {
            batches.poll_next_unpin(context)
        } else {
            // Waking at once would keep the thread from looking at its sockets and timers; `yield_now` defers it.
            _ = std::pin::pin!(tokio::task::yield_now()).poll(context);
            Poll::Pending
        };
        if poll.is_pending() {
            slice_start = None;
        }
        poll
    })
    .boxed()
}
