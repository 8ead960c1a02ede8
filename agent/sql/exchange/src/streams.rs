//! Runs a stream in a task of its own, so that it can be stopped whether or not anyone is reading it.

use std::pin::pin;

use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt, future, stream};
use gridiron_shared::{Error, Result};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::task::AbortOnDropHandle;

/// The items of `source`, which is dropped at its first error, when `stop` ends, or with the returned stream. A stop
/// or a panic is an error to the reader, never an early end.
pub(crate) fn spawn_stream<T: Send + 'static>(
    runtime: &Handle,
    source: impl Stream<Item = Result<T>> + Send + 'static,
    stop: impl Future<Output = Error> + Send + 'static,
) -> BoxStream<'static, Result<T>> {
    let (sender, receiver) = mpsc::channel(1);
    let forward = async move {
        let mut source = pin!(source);
        while let Some(item) = source.try_next().await? {
            if sender.send(item).await.is_err() {
                break;
            }
        }
        Ok(())
    };
    let task = AbortOnDropHandle::new(runtime.spawn(async move {
        tokio::select! {
            outcome = forward => outcome,
            error = stop => Err(error),
        }
    }));
    let failure = stream::once(task).filter_map(|outcome| {
        future::ready(outcome.unwrap_or_else(|cause| Err(Error::internal(cause))).err().map(Err))
    });
    ReceiverStream::new(receiver).map(Ok).chain(failure).boxed()
}

#[cfg(test)]
mod tests {
    use gridiron_shared::SqlState;
    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test]
    async fn a_panic_is_an_error_after_the_items_before_it() {
        let source = stream::iter([1, 0]).map(|divisor: i32| Ok(1 / divisor));
        let items: Vec<_> = spawn_stream(&Handle::current(), source, future::pending()).collect().await;
        assert_eq!(items.len(), 2);
        assert_eq!(items[0], Ok(1));
        assert_eq!(items[1].as_ref().unwrap_err().state, SqlState::INTERNAL_ERROR);
    }

    #[tokio::test]
    async fn a_stop_drops_a_source_that_nobody_reads_and_is_an_error() {
        let (held, dropped) = oneshot::channel::<()>();
        let source = stream::repeat(1).map(move |item| Ok((item, held.is_closed())));
        let items = spawn_stream(&Handle::current(), source, future::ready(Error::internal("stopped")));
        assert!(dropped.await.is_err());
        assert_eq!(items.try_collect::<Vec<_>>().await, Err(Error::internal("stopped")));
    }

    #[tokio::test]
    async fn dropping_the_reader_drops_a_source_that_is_waiting() {
        let (held, dropped) = oneshot::channel::<()>();
        let source = stream::pending::<()>().map(move |()| Ok(held.is_closed()));
        drop(spawn_stream(&Handle::current(), source, future::pending()));
        assert!(dropped.await.is_err());
    }
}
