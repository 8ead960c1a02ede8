//! Runs every task of a simulation on one thread, in virtual time, in an order that only the seed decides.
//!
//! Ready tasks are kept in the order of their ids and the dice pick one, so the order in which they were woken cannot
//! leak into a run. Time moves only when nothing is ready.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use futures::future::{BoxFuture, Either, select};
use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::dice::Dice;

/// So many steps with no time passing are tasks that wake each other for ever.
const MOST_STEPS_IN_AN_INSTANT: u64 = 200_000;

/// Whose a task is: one run of one machine's agent, or the simulation's own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Owner {
    pub machine: u32,
    pub run: u32,
}

impl Owner {
    pub const SIMULATION: Owner = Owner { machine: 0, run: 0 };
}

type TaskId = u64;
type TimerId = (Duration, u64);
type Ready = Arc<Mutex<Vec<TaskId>>>;

struct Task {
    owner: Owner,
    /// Absent while it is being polled.
    work: Option<(BoxFuture<'static, ()>, Waker)>,
}

struct TaskWaker {
    task: TaskId,
    ready: Ready,
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        let mut ready = self.ready.lock();
        if let Err(place) = ready.binary_search(&self.task) {
            ready.insert(place, self.task);
        }
    }
}

#[derive(Default)]
struct Tasks {
    last_id: TaskId,
    living: BTreeMap<TaskId, Task>,
    /// For each paused owner, its tasks that have been woken since.
    paused: BTreeMap<Owner, Vec<Waker>>,
    killed: BTreeSet<Owner>,
    /// Dropped between steps, since a destructor may take a lock that its killer holds, or spawn.
    remains: Vec<BoxFuture<'static, ()>>,
    fingerprint: u64,
}

#[derive(Default)]
struct Timers {
    last_id: u64,
    wakers: BTreeMap<TimerId, Waker>,
}

pub struct Executor {
    pub dice: Dice,
    /// How often an agent's task is kept waiting though it is ready, as a thread is on a busy machine.
    stall_chance: f64,
    now_nanoseconds: AtomicU64,
    running: Mutex<Owner>,
    ready: Ready,
    tasks: Mutex<Tasks>,
    timers: Mutex<Timers>,
}

impl Executor {
    pub fn new(dice: Dice, stall_chance: f64) -> Arc<Executor> {
        Arc::new(Executor {
            dice,
            stall_chance,
            now_nanoseconds: AtomicU64::new(0),
            running: Mutex::default(),
            ready: Ready::default(),
            tasks: Mutex::default(),
            timers: Mutex::default(),
        })
    }

    pub fn now(&self) -> Duration {
        Duration::from_nanos(self.now_nanoseconds.load(Ordering::Relaxed))
    }

    /// The owner of the task that is being polled.
    pub fn running(&self) -> Owner {
        *self.running.lock()
    }

    /// A hash of the run so far: which task ran when, and all that was witnessed.
    pub fn fingerprint(&self) -> u64 {
        self.tasks.lock().fingerprint
    }

    pub fn witness(&self, bytes: &[u8]) {
        let fingerprint = &mut self.tasks.lock().fingerprint;
        *fingerprint = xxh3_64_with_seed(bytes, *fingerprint);
    }

    pub fn spawn(&self, owner: Owner, future: BoxFuture<'static, ()>) {
        let mut tasks = self.tasks.lock();
        if tasks.killed.contains(&owner) {
            return tasks.remains.push(future);
        }
        tasks.last_id += 1;
        let task = tasks.last_id;
        let waker = Waker::from(Arc::new(TaskWaker { task, ready: self.ready.clone() }));
        waker.wake_by_ref();
        tasks.living.insert(task, Task { owner, work: Some((future, waker)) });
    }

    /// None of the owner's tasks runs again, those that it spawns later included.
    pub fn kill(&self, owner: Owner) {
        let Tasks { living, paused, killed, remains, .. } = &mut *self.tasks.lock();
        killed.insert(owner);
        paused.remove(&owner);
        let ended = living.extract_if(.., |_, task| task.owner == owner);
        remains.extend(ended.filter_map(|(_, task)| Some(task.work?.0)));
    }

    pub fn pause(&self, owner: Owner) {
        self.tasks.lock().paused.entry(owner).or_default();
    }

    pub fn resume(&self, owner: Owner) {
        let woken = self.tasks.lock().paused.remove(&owner);
        woken.into_iter().flatten().for_each(Waker::wake);
    }

    /// Neither paused nor killed.
    pub fn is_awake(&self, owner: Owner) -> bool {
        let tasks = self.tasks.lock();
        !tasks.paused.contains_key(&owner) && !tasks.killed.contains(&owner)
    }

    pub fn sleep(self: &Arc<Self>, time: Duration) -> Sleep {
        Sleep { executor: self.clone(), timer: self.new_timer(time) }
    }

    /// What `future` gives, unless `time` passes first.
    pub async fn within<T>(self: &Arc<Self>, time: Duration, future: impl Future<Output = T>) -> Option<T> {
        match select(std::pin::pin!(future), self.sleep(time)).await {
            Either::Left((output, _)) => Some(output),
            Either::Right(_) => None,
        }
    }

    fn new_timer(&self, time: Duration) -> TimerId {
        let mut timers = self.timers.lock();
        timers.last_id += 1;
        (self.now().saturating_add(time), timers.last_id)
    }

    /// Takes steps for as long as `goes_on` says to.
    pub fn run(&self, goes_on: impl Fn() -> bool) -> Result<(), String> {
        let mut steps_in_instant = 0;
        while goes_on() {
            if let Some(task) = self.pick() {
                self.step(task);
                steps_in_instant += 1;
                if steps_in_instant > MOST_STEPS_IN_AN_INSTANT {
                    return Err("tasks keep waking each other, and no time passes".into());
                }
                continue;
            }
            let ((time, _), waker) = self.timers.lock().wakers.pop_first().ok_or("every task waits for another")?;
            if time > self.now() {
                self.now_nanoseconds.store(time.as_nanos() as u64, Ordering::Relaxed);
                steps_in_instant = 0;
            }
            waker.wake();
        }
        Ok(())
    }

    fn pick(&self) -> Option<TaskId> {
        let mut ready = self.ready.lock();
        match ready.len() {
            0 | 1 => ready.pop(),
            count => Some(ready.remove(self.dice.below(count))),
        }
    }

    fn step(&self, id: TaskId) {
        let Some((mut future, waker)) = self.take_if_runnable(id) else { return };
        let is_pending = future.as_mut().poll(&mut Context::from_waker(&waker)).is_pending();
        {
            let Tasks { living, remains, .. } = &mut *self.tasks.lock();
            match living.get_mut(&id).filter(|_| is_pending) {
                Some(task) => task.work = Some((future, waker)),
                None => {
                    living.remove(&id);
                    remains.push(future);
                }
            }
        }
        self.drop_remains();
    }

    fn take_if_runnable(&self, id: TaskId) -> Option<(BoxFuture<'static, ()>, Waker)> {
        let Tasks { living, paused, fingerprint, .. } = &mut *self.tasks.lock();
        let task = living.get_mut(&id)?;
        let waker = &task.work.as_ref()?.1;
        if let Some(woken) = paused.get_mut(&task.owner) {
            woken.push(waker.clone());
            return None;
        }
        if task.owner != Owner::SIMULATION && self.dice.chance(self.stall_chance) {
            let timer = self.new_timer(self.dice.spread(Duration::from_micros(10), Duration::from_millis(20)));
            self.timers.lock().wakers.insert(timer, waker.clone());
            return None;
        }
        *fingerprint = xxh3_64_with_seed(&id.to_le_bytes(), *fingerprint ^ self.now().as_nanos() as u64);
        *self.running.lock() = task.owner;
        task.work.take()
    }

    fn drop_remains(&self) {
        while let Some(future) = { self.tasks.lock().remains.pop() } {
            drop(future);
        }
    }

    /// Drops every task. They hold the world and the world holds them, so nothing is freed without this.
    pub fn end(&self) {
        while let Some(owner) = { self.tasks.lock().living.values().next().map(|task| task.owner) } {
            self.kill(owner);
            self.drop_remains();
        }
        self.drop_remains();
    }
}

pub struct Sleep {
    executor: Arc<Executor>,
    timer: TimerId,
}

impl Future for Sleep {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        if self.executor.now() >= self.timer.0 {
            return Poll::Ready(());
        }
        self.executor.timers.lock().wakers.insert(self.timer, context.waker().clone());
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        self.executor.timers.lock().wakers.remove(&self.timer);
    }
}
