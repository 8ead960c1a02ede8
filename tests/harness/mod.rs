//! Starts real agents on loopback addresses, connects to them, and injects faults.
//!
//! A [`Sandbox`] owns addresses, files and processes. A [`Cluster`] is a sandbox with [`Agent`]s in it. Helpers panic
//! where a test could only fail, and every wait has a deadline.

mod agent;
mod client;
mod cluster;
mod files;
mod network;
mod program;
mod sandbox;
mod views;

use std::time::{Duration, Instant};

pub use agent::{ADMIN_PASSWORD, Agent, CLUSTER_PORT, HTTP_PORT, SECRET, SQL_PORT};
pub use client::{Answer, Client, describe_error};
pub use cluster::Cluster;
pub use files::{Image, damage, shard_of_file};
pub use network::{Cut, Network};
pub use program::{Finished, finish, finish_with_input};
pub use sandbox::Sandbox;
pub use views::Placement;

/// Only a hang takes this long, even on a busy machine. No test measures time.
pub const DEADLINE: Duration = Duration::from_secs(120);

const POLL_INTERVAL: Duration = Duration::from_millis(25);

/// Repeats `attempt` until it succeeds. Past the deadline, panics with its last complaint.
pub async fn eventually<T>(what: &str, mut attempt: impl AsyncFnMut() -> Result<T, String>) -> T {
    let started = Instant::now();
    loop {
        match in_time(what, attempt()).await {
            Ok(value) => return value,
            Err(complaint) => assert!(started.elapsed() < DEADLINE, "gave up waiting for {what}: {complaint}"),
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// Awaits `work`, and panics if it hangs.
pub async fn in_time<T>(what: &str, work: impl Future<Output = T>) -> T {
    tokio::time::timeout(DEADLINE, work).await.unwrap_or_else(|_| panic!("no end after {DEADLINE:?}: {what}"))
}

/// The value of an environment variable that tunes a test.
pub fn setting<T: std::str::FromStr>(name: &str) -> Option<T> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} has the invalid value {text:?}")))
}
