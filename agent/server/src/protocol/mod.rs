//! PostgreSQL's protocol.
#![allow(unused_variables, clippy::unused_async)]

use std::sync::Arc;

use gridiron_sql::Database;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

/// Serves clients until `shutdown`, and returns once their connections have closed.
pub async fn serve(listener: TcpListener, database: Arc<Database>, shutdown: CancellationToken) {
    todo!()
}
