//! The script of protocol messages still agrees with PostgreSQL.

#[path = "../protocol/wire.rs"]
mod wire;

use crate::postgres::Database;

#[tokio::test]
async fn postgresql_gives_the_recorded_replies() {
    let database = Database::create().await;
    wire::Wire::log_in(&database.url).await.converse(include_str!("../protocol/conversations.txt")).await;
    database.remove().await;
}
