//! The HTTP port, for supervisors and monitoring. It needs no credential, so it tells nothing about the data.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use axum::serve::Listener;
use gridiron_cluster::Liveness;
use gridiron_membership::Membership;
use gridiron_node::Node;
use gridiron_shared::ShardId;
use gridiron_sql::Survey;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::limits::{MAX_HTTP_CONNECTIONS, MAX_HTTP_HEADER_BYTES, MAX_HTTP_REQUEST_SECONDS};
use crate::metrics;

type Agent = State<(Arc<Node>, Arc<Membership>)>;

pub async fn serve(mut listener: TcpListener, node: Arc<Node>, membership: Arc<Membership>) {
    let routes = Router::new()
        .route("/health", get(async || "ok\n"))
        .route("/ready", get(ready))
        .route("/metrics", get(metrics))
        .with_state((node, membership));
    let mut open: VecDeque<JoinHandle<_>> = VecDeque::new();
    loop {
        let (socket, _) = Listener::accept(&mut listener).await;
        open.retain(|connection| !connection.is_finished());
        if open.len() >= MAX_HTTP_CONNECTIONS {
            open.pop_front().inspect(|oldest| oldest.abort());
        }
        let connection = http1::Builder::new()
            .keep_alive(false)
            .half_close(true)
            .max_buf_size(MAX_HTTP_HEADER_BYTES)
            .serve_connection(TokioIo::new(socket), TowerToHyperService::new(routes.clone()));
        open.push_back(tokio::spawn(timeout(Duration::from_secs(MAX_HTTP_REQUEST_SECONDS), connection)));
    }
}

async fn ready(State((node, membership)): Agent) -> impl IntoResponse {
    if Survey::is_ready(&node, &membership) {
        return (StatusCode::OK, "ready\n".to_owned());
    }
    let (awaited, map) = (membership.awaited(), membership.map());
    let liveness = map.members.get(&node.id()).map(|member| member.liveness);
    let reason = match liveness {
        _ if !awaited.is_empty() => format!("waiting for {}", awaited.join(", ")),
        _ if !membership.has_quorum() => "waiting for a quorum".to_owned(),
        _ if membership.started().is_none() => "starting".to_owned(),
        Some(Liveness::Stopping) => "stopping".to_owned(),
        Some(Liveness::Down) => "the other nodes count this one as down".to_owned(),
        None => "removed from the cluster".to_owned(),
        Some(Liveness::Up) if map.holds(node.id(), ShardId::REPLICATED) => "opening the replicated tables".to_owned(),
        Some(Liveness::Up) => "waiting for a copy of the replicated tables".to_owned(),
    };
    (StatusCode::SERVICE_UNAVAILABLE, format!("not ready: {reason}\n"))
}

async fn metrics(State((node, membership)): Agent) -> impl IntoResponse {
    let text = metrics::render(&node, &membership).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok::<_, StatusCode>(([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}
