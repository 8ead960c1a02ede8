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
use gridiron_shared::{Epoch, Error, SqlState};
pub use job::{Job, Statement};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::agent::Agent;
use crate::scenario::milliseconds;
use crate::verdict::{Rule, Violation, broken};
use crate::world::World;

const LONGEST_IDLE: Duration = milliseconds(1500);
const LONGEST_BURST: usize = 5;
const ECHO_CHANCE: f64 = 0.4;

/// A transaction that a failure has ended is run again, after a pause, for this long.
const RETRY_FOR: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = milliseconds(25);

/// The most that one failure may hold up a client of another node.
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// What a client may be told because of another, whatever the cluster's health.
const CONFLICTS: [SqlState; 4] =
    [SqlState::DEADLOCK_DETECTED, SqlState::UNIQUE_VIOLATION, SqlState::DUPLICATE_TABLE, SqlState::UNDEFINED_TABLE];
const RETRIED: [SqlState; 2] = [SqlState::SERIALIZATION_FAILURE, SqlState::CONNECTION_FAILURE];

#[derive(Default)]
pub struct Clients {
    stirred: Notify,
    /// The map's epoch when they were last set to work, unless they have been told to stop since.
    working_since: Mutex<Option<Epoch>>,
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

    fn expects(&self, state: SqlState) -> bool {
        match state {
            SqlState::DISK_FULL => self.expect_full_disks.load(Ordering::Relaxed),
            SqlState::IO_ERROR => self.expect_failed_disks.load(Ordering::Relaxed),
            SqlState::CANNOT_CONNECT_NOW | SqlState::STATEMENT_COMPLETION_UNKNOWN => true,
            _ => CONFLICTS.contains(&state) || RETRIED.contains(&state),
        }
    }
}

impl World {
    pub fn set_clients_to_work(&self) {
        *self.clients.working_since.lock() = Some(self.map().epoch);
    }

    /// Has the clients begin no more jobs, and waits for those that they have begun.
    pub async fn quieten_clients(&self) -> Result<(), Violation> {
        *self.clients.working_since.lock() = None;
        let unfinished = || Some(self.clients.jobs_under_way.load(Ordering::Relaxed)).filter(|&jobs| jobs > 0);
        self.demand(|| unfinished().map(|jobs| format!("{jobs} transactions have not ended"))).await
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
            let job = Job::draw(world);
            take_on(&agent, &node, &job).await;
            // What one client has just been told or shown, another at once expects to find through any node.
            let other = world.dice().pick(world.agents()).filter(|_| world.dice().chance(ECHO_CHANCE));
            if let Some((other, node)) = other.and_then(|other| Some((other.clone(), other.open_node()?))) {
                other.clone().spawn_own(async move { take_on(&other, &node, &job.echo()).await });
            }
        }
    }
}

async fn take_on(agent: &Arc<Agent>, node: &Arc<Node>, job: &Job) {
    let (world, clients) = (&agent.world, &agent.world.clients);
    let Some(working_since) = *clients.working_since.lock() else { return };
    clients.jobs_under_way.fetch_add(1, Ordering::Relaxed);
    let (_under_way, work) = (UnderWay(clients), carry_out(agent, node, job, working_since));
    match job.hangs_up_after {
        Some(time) => world.judge(world.executor.within(time, work).await.unwrap_or(Ok(()))),
        None => world.judge(work.await),
    }
}

/// Where faults come one at a time, a client of a node that has been up since `epoch` must see no more than a pause.
async fn carry_out(agent: &Arc<Agent>, node: &Arc<Node>, job: &Job, epoch: Epoch) -> Result<(), Violation> {
    let (world, began) = (&agent.world, agent.world.now());
    let error = run_with_retries(agent, node, job).await?.filter(|error| !CONFLICTS.contains(&error.state));
    if !world.scenario.is_gentle || world.raft.lock().has_been_away(agent.id, epoch) {
        return Ok(());
    }
    match (error, world.now() - began) {
        (Some(error), _) => broken!(Rule::Disturbed, "a client of {} got {}: {error}", agent.name(), error.state),
        (None, took) if took > LONGEST_PAUSE => {
            broken!(Rule::Disturbed, "a client of {} waited {took:?}", agent.name())
        }
        _ => Ok(()),
    }
}

/// Runs a job again after the errors that the server would retry, and gives the error that its client sees.
async fn run_with_retries(agent: &Arc<Agent>, node: &Arc<Node>, job: &Job) -> Result<Option<Error>, Violation> {
    let (world, mut deadline, mut pause) = (&agent.world, None, milliseconds(1));
    loop {
        let error = match Attempt::run(agent, node, job).await {
            Ok(_) => return Ok(None),
            Err(Failure::Broken(violation)) => return Err(violation),
            Err(Failure::Refused(error)) => error,
        };
        if !world.clients.expects(error.state) {
            broken!(Rule::UnexpectedError, "a client of {} got {}: {error}", agent.name(), error.state);
        }
        world.count("errors", &error.state.to_string());
        if !RETRIED.contains(&error.state) || world.now() > *deadline.get_or_insert(world.now() + RETRY_FOR) {
            return Ok(Some(error));
        }
        world.sleep(pause).await;
        pause = RETRY_PAUSE.min(2 * pause);
    }
}
