//! The agent process: its ports, its start-up and its shutdown.

mod host;
mod http;
mod limits;
mod load;
mod memory;
mod metrics;
mod protocol;

use std::io::IsTerminal;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, anyhow};
use gridiron_membership::Membership;
use gridiron_shared::Error;
use gridiron_shared::config::{AgentArgs, Config};
use gridiron_sql::Database;
use gridiron_sql::limits::THREAD_STACK_BYTES;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpSocket};
use tokio::runtime::Handle;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::EnvFilter;

/// The libraries report as errors what is routine in a cluster, such as a node that is away.
const LOG_FILTER: &str = "warn,gridiron=info,openraft=off,chitchat=error";

/// A pool that opens all its connections at once must not have some dropped and retried a second later.
const LISTEN_BACKLOG: u32 = 4096;

/// Runs an agent until it is told to stop or fails.
pub fn run(args: AgentArgs) -> anyhow::Result<()> {
    let config = Config::load(args)?;
    gridiron_values::Zone::parse(&config.time_zone).context("time-zone")?;
    start_logging()?;
    let most = getrlimit(Resource::Nofile).maximum;
    if let Err(cause) = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }) {
        tracing::warn!("could not raise the limit on open files: {cause}");
    }
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .thread_stack_size(THREAD_STACK_BYTES)
        .thread_keep_alive(memory::IDLE_THREAD_LIFE)
        .build()?;
    let end = runtime.block_on(serve(config));
    // All that was acknowledged is on disk, so nothing is gained by waiting for a task that is deep in a query.
    runtime.shutdown_timeout(Duration::from_millis(500));
    end
}

fn start_logging() -> anyhow::Result<()> {
    let extra = std::env::var("GRIDIRON_LOG").unwrap_or_default();
    let filter =
        EnvFilter::try_new(format!("{LOG_FILTER},{extra}")).map_err(|cause| anyhow!("GRIDIRON_LOG: {cause}"))?;
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_target(!extra.is_empty());
    // Reporting a failure to log would panic, where standard error is what has failed.
    log.with_ansi(std::io::stderr().is_terminal()).with_writer(std::io::stderr).log_internal_errors(false).init();
    Ok(())
}

async fn serve(config: Config) -> anyhow::Result<()> {
    let stop = stop_on_signal()?;
    let sql_listener = bind("SQL", config.sql_address())?;
    let http_listener = bind("HTTP", config.http_address())?;
    let Some(membership) = stop.run_until_cancelled(Membership::start(&config)).await else { return Ok(()) };
    let membership = membership.map_err(explain)?;
    let workers = host::start_workers().map_err(explain)?;
    let node = host::start_node(&config, membership.clone(), workers.clone()).await.map_err(explain)?;
    let database = Database::start(node.clone(), membership.clone(), &config).map_err(explain)?;
    tokio::spawn(memory::give_back([Handle::current(), database.query_threads().clone()], workers));
    let clients = tokio::spawn(protocol::serve(sql_listener, database, stop.clone()));
    tokio::spawn(http::serve(http_listener, node.clone(), membership.clone()));
    tokio::spawn(load::publish(membership.clone(), config.data_dir.clone()));
    tracing::info!(
        "node {} listens for SQL on {}, other nodes on {} and HTTP on {}",
        membership.name(),
        config.sql_address(),
        config.cluster_address(),
        config.http_address()
    );

    tokio::select! {
        () = stop.cancelled() => {}
        error = node.failed() => return Err(explain(error)),
        error = membership.failed() => return Err(explain(error)),
    }
    tracing::info!("shutting down");
    clients.await?;
    node.leave().await;
    membership.step_down().await;
    node.shutdown().await;
    membership.shutdown().await;
    Ok(())
}

fn stop_on_signal() -> anyhow::Result<CancellationToken> {
    let stop = CancellationToken::new();
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signals, stop) = (signal(kind)?, stop.clone());
        tokio::spawn(async move {
            signals.recv().await;
            stop.cancel();
        });
    }
    Ok(stop)
}

fn bind(port_name: &str, address: SocketAddr) -> anyhow::Result<TcpListener> {
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(LISTEN_BACKLOG)
    };
    listen().with_context(|| format!("could not bind the {port_name} port {address}"))
}

/// The whole of an error, for the last lines of the log.
fn explain(error: Error) -> anyhow::Error {
    let lines = [Some(&error.message), error.detail.as_ref(), error.hint.as_ref()];
    anyhow!(lines.into_iter().flatten().map(String::as_str).collect::<Vec<_>>().join("\n"))
}
