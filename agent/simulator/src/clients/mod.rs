//! The clients. Each lives in an agent, as a connection does, and is paused and killed with it.
//!
//! They idle for most of a run, and are *stirred* into a burst of work just before a fault and when the map changes,
//! so that the run is cheap and yet has many transactions in flight when it matters.

mod attempt;
mod job;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicUsize, Ordering};
use std::time::Duration;

pub use attempt::{Attempt, Failure};
use gridiron_node::Node;
use gridiron_shared::SqlState;
pub use job::{Job, Statement};
use tokio::sync::Notify;

use crate::agent::Agent;
use crate::scenario::milliseconds;
use crate::verdict::{Rule, Violation, broken};

const LONGEST_IDLE: Duration = milliseconds(1500);
const LONGEST_BURST: usize = 5;
const MOST_ATTEMPTS: usize = 4;

#[derive(Default)]
pub struct Clients {
    stirred: Notify,
    are_working: AtomicBool,
    jobs_under_way: AtomicUsize,
    last_key: AtomicI64,
    /// Whether a disk has been full, or has failed, in this run. Their errors are not expected otherwise.
    pub expect_full_disks: AtomicBool,
    pub expect_failed_disks: AtomicBool,
}

impl Clients {
    pub fn stir(&self) {
        self.stirred.notify_waiters();
    }

    pub fn set_working(&self, working: bool) {
        self.are_working.store(working, Ordering::Relaxed);
    }

    pub fn jobs_under_way(&self) -> usize {
        self.jobs_under_way.load(Ordering::Relaxed)
    }

    fn expects(&self, state: SqlState) -> bool {
        match state {
            SqlState::DISK_FULL => self.expect_full_disks.load(Ordering::Relaxed),
            SqlState::IO_ERROR => self.expect_failed_disks.load(Ordering::Relaxed),
            SqlState::SERIALIZATION_FAILURE
            | SqlState::CONNECTION_FAILURE
            | SqlState::CANNOT_CONNECT_NOW
            | SqlState::STATEMENT_COMPLETION_UNKNOWN
            | SqlState::DEADLOCK_DETECTED
            | SqlState::UNIQUE_VIOLATION
            | SqlState::DUPLICATE_TABLE
            | SqlState::UNDEFINED_TABLE => true,
            _ => false,
        }
    }
}

/// Counts a job for as long as it lasts, however it ends.
struct UnderWay<'a>(&'a Clients);

impl Drop for UnderWay<'_> {
    fn drop(&mut self) {
        self.0.jobs_under_way.fetch_sub(1, Ordering::Relaxed);
    }
}

/// One client's life.
pub async fn keep_busy(agent: Arc<Agent>, node: Arc<Node>) {
    let (world, clients) = (&agent.world, &agent.world.clients);
    loop {
        let idle = world.dice().between(Duration::ZERO, LONGEST_IDLE);
        let is_stirred = world.executor.within(idle, clients.stirred.notified()).await.is_some();
        for _ in 0..if is_stirred { world.dice().among(0..=LONGEST_BURST) } else { 1 } {
            world.sleep(world.delay(world.scenario.latency)).await;
            if !clients.are_working.load(Ordering::Relaxed) {
                break;
            }
            clients.jobs_under_way.fetch_add(1, Ordering::Relaxed);
            let (_under_way, job) = (UnderWay(clients), Job::draw(world));
            let work = carry_out(&agent, &node, &job);
            match job.hangs_up_after {
                Some(time) => world.judge(world.executor.within(time, work).await.unwrap_or(Ok(()))),
                None => world.judge(work.await),
            }
        }
    }
}

/// Runs a job again after the errors that the server would retry.
async fn carry_out(agent: &Arc<Agent>, node: &Arc<Node>, job: &Job) -> Result<(), Violation> {
    for _ in 0..MOST_ATTEMPTS {
        match Attempt::run(agent, node, job).await {
            Ok(_) => break,
            Err(Failure::Broken(violation)) => return Err(violation),
            Err(Failure::Refused(error)) if !agent.world.clients.expects(error.state) => {
                broken!(Rule::UnexpectedError, "a client of {} got {}: {error}", agent.name(), error.state)
            }
            Err(Failure::Refused(error)) => {
                agent.world.count("errors", &error.state.to_string());
                if ![SqlState::SERIALIZATION_FAILURE, SqlState::CONNECTION_FAILURE].contains(&error.state) {
                    break;
                }
            }
        }
    }
    Ok(())
}
