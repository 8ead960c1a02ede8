//! Makes a busy query give up its thread now and then, so that it can be cancelled and others can run.

use std::fmt;
use std::sync::Arc;
use std::task::{Poll, ready};
use std::time::{Duration, Instant};

use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use futures::{StreamExt, stream};

use super::{Batches, Behaviour};
use crate::Plan;

const TIME_SLICE: Duration = Duration::from_millis(2);
const PORTION_TIME: Duration = Duration::from_millis(50);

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

/// Stands below the probing side of a join with a filter. Such a join keeps its thread until it has compared a whole
/// batch with the other side, so it is given batches of a size that it gets through in about [`PORTION_TIME`].
pub(crate) struct Portioning;

impl Behaviour for Portioning {
    fn execute(self: Arc<Self>, inputs: &[Plan], partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let (most, mut input) = (context.session_config().batch_size(), inputs[0].execute(partition, context)?);
        let (mut rest, mut size, mut served_at) = (RecordBatch::new_empty(input.schema()), 4, None::<Instant>);
        let portions = stream::poll_fn(move |context| {
            match served_at.take().map(|time| time.elapsed()) {
                Some(taken) if taken > PORTION_TIME => size = (size / 2).max(1),
                Some(taken) if taken < PORTION_TIME / 2 => size = (size * 2).min(most),
                _ => {}
            }
            while rest.num_rows() == 0 {
                match ready!(input.poll_next_unpin(context)) {
                    Some(Ok(batch)) => rest = batch,
                    end => return Poll::Ready(end),
                }
            }
            let portion = rest.slice(0, size.min(rest.num_rows()));
            rest = rest.slice(portion.num_rows(), rest.num_rows() - portion.num_rows());
            served_at = Some(Instant::now());
            Poll::Ready(Some(Ok(portion)))
        });
        Ok(paced(portions.boxed()))
    }
}

impl fmt::Display for Portioning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Portioning")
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
