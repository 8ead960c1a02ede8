//! Serves the plans that other nodes send, over the streams that membership has authenticated and encrypted.

use std::convert::Infallible;
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use datafusion::common::internal_datafusion_err;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion_distributed::{DistributedTaskContext, Worker, WorkerQueryContext};
use futures::future::{BoxFuture, Fuse};
use futures::{FutureExt, StreamExt};
use gridiron_membership::{Channel, PeerStream};
use gridiron_shared::Error;
use http_body_util::BodyExt;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::body::Body;
use tonic::codegen::http::Request;
use tonic::transport::server::{Connected, Server};
use tower::ServiceExt;

use super::Network;
use super::task::{Lifetime, Task};

/// So large that streams which nobody is reading yet cannot use it up and stall the others.
pub(super) const CONNECTION_WINDOW_BYTES: u32 = i32::MAX as u32;
pub(super) const STREAM_WINDOW_BYTES: u32 = 1 << 20;
pub(super) const FRAME_BYTES: u32 = 1 << 20;

/// Membership notices a lost node far sooner. Pings end what it cannot, and are slow since busy query threads answer them.
pub(super) const PING_INTERVAL: Duration = Duration::from_secs(10);
pub(super) const PING_TIMEOUT: Duration = Duration::from_secs(30);

tokio::task_local! {
    /// The task of the call that is being handled, for the codec to put a plan into.
    static TASK: Arc<Task>;
}

pub(super) fn worker(network: Weak<Network>, resources: Arc<RuntimeEnv>) -> Worker {
    Worker::from_session_builder(move |mut query: WorkerQueryContext| {
        let network = network.upgrade();
        async move {
            let network = network.ok_or_else(|| internal_datafusion_err!("the query engine has stopped"))?;
            let mut config = network.config(None, TASK.try_with(Arc::clone).ok(), false);
            if let Some(position) =
                query.builder.config().as_ref().and_then(|c| c.get_extension::<DistributedTaskContext>())
            {
                config.set_extension(position);
            }
            Ok(SessionStateBuilder::new().with_config(config).with_runtime_env(network.context.runtime_env()).build())
        }
    })
    .with_runtime_env(resources)
}

pub(super) async fn serve(network: Arc<Network>) {
    let worker = network.worker.clone().into_worker_server();
    let service = tower::service_fn(move |request: Request<Body>| {
        let task = Arc::new(Task::default());
        let lifetime = Lifetime(task.clone());
        let request = request.map(|body| body.inspect_frame(move |_| _ = &lifetime));
        TASK.scope(task, worker.clone().oneshot(request))
    });
    let incoming = UnboundedReceiverStream::new(network.links.membership.incoming(Channel::Exchange));
    let peer = |(node, stream)| {
        let links = network.links.clone();
        Ok::<_, Infallible>(Peer { stream, lost: async move { links.lost(node).await }.boxed().fuse() })
    };
    let served = Server::builder()
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
        .max_frame_size(FRAME_BYTES)
        .http2_keepalive_interval(Some(PING_INTERVAL))
        .http2_keepalive_timeout(Some(PING_TIMEOUT))
        // Cancelling a query resets all its streams at once, which must not close the connection on the others.
        .http2_max_pending_accept_reset_streams(Some(usize::MAX))
        .http2_max_local_error_reset_streams(None)
        .serve_with_incoming(service, incoming.map(peer));
    if let Err(cause) = served.await {
        tracing::error!("stopped serving other nodes' queries: {cause}");
    }
}

/// tonic serves only streams that implement a trait of its own.
struct Peer {
    stream: PeerStream,
    /// A frozen coordinator closes nothing, and its queries would go on using this node's cores and memory.
    lost: Fuse<BoxFuture<'static, Error>>,
}

impl Connected for Peer {
    type ConnectInfo = ();

    fn connect_info(&self) {}
}

impl AsyncRead for Peer {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if let Poll::Ready(error) = self.lost.poll_unpin(context) {
            return Poll::Ready(Err(io::Error::other(error)));
        }
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Peer {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
