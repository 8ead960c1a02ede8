//! One run of one agent: the [`Host`] on which the real [`Node`] runs.

use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::{BoxFuture, select};
use gridiron_cluster::lease::Holder;
use gridiron_cluster::{ClusterMap, Event, MapChange, Member};
use gridiron_node::{Host, Node};
use gridiron_shared::{CallError, Epoch, Error, NodeId, Result, SqlState};
use gridiron_store::simulated_disk::SimulatedDisk;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::executor::Owner;
use crate::machines::{Ending, Machine};
use crate::plant::Plant;
use crate::raft::{Follower, Office};
use crate::scenario::milliseconds;
use crate::verdict::{Rule, Violation};
use crate::world::World;

/// Two clocks then differ by no more than the 5% that leases allow for.
const MOST_DRIFT_PER_THOUSAND: usize = 24;

/// What an agent knows of its cluster.
pub struct Standing {
    pub map: Arc<ClusterMap>,
    pub started: Option<Epoch>,
    pub holder: Holder,
    pub follower: Follower,
}

#[derive(Clone, Copy, Default)]
pub struct Ailments {
    /// How the agent ends at the moment that its disk fails. Otherwise it lives to see the errors.
    pub ends_with_disk: Option<Ending>,
    /// Disk work waits until then.
    pub disk_hangs_until: Duration,
    /// Changes to the map wait until then.
    pub map_lags_until: Duration,
    /// Whether the disk work that is started now only pretends to sync.
    pub skips_syncs: bool,
}

/// How many times longer than usual things take for one agent. An uneven cluster has far wider windows for races.
pub struct Pace {
    pub disk: u32,
    pub map: u32,
    pub requests: u32,
}

pub struct Agent {
    me: Weak<Agent>,
    pub world: Arc<World>,
    pub owner: Owner,
    pub id: NodeId,
    pub member: Member,
    pub disk: Arc<SimulatedDisk>,
    pub pace: Pace,
    clock_start: Duration,
    clock_rate_per_thousand: u64,
    pub standing: Mutex<Standing>,
    /// Present while it takes itself for the leader.
    pub office: Mutex<Option<Office>>,
    pub ailments: Mutex<Ailments>,
    pub changed: Notify,
    /// Wakes the requests that came before the store was open.
    opened: Notify,
}

impl Agent {
    pub fn new(world: &Arc<World>, owner: Owner, machine: &Machine) -> Arc<Agent> {
        let dice = world.dice();
        // It may have applied changes that it had not yet saved.
        let saved = Epoch(machine.applied.0.saturating_sub(dice.one_of([0, 0, 1, 4])));
        let (map, follower) = (world.raft.lock().map_at(saved), Follower::new(world));
        let pace = || if dice.chance(world.scenario.slowness_chance) { dice.one_of([3, 6, 12]) } else { 1 };
        Arc::new_cyclic(|me| Agent {
            me: me.clone(),
            world: world.clone(),
            owner,
            id: machine.id,
            member: machine.member.clone(),
            disk: machine.disk.clone(),
            pace: Pace { disk: pace(), map: pace(), requests: pace() },
            clock_start: dice.between(Duration::from_secs(5), Duration::from_secs(1000)),
            clock_rate_per_thousand: dice.among(1000 - MOST_DRIFT_PER_THOUSAND..=1000 + MOST_DRIFT_PER_THOUSAND) as u64,
            standing: Mutex::new(Standing { map, started: None, holder: Holder::new(machine.id), follower }),
            office: Mutex::default(),
            ailments: Mutex::default(),
            changed: Notify::new(),
            opened: Notify::new(),
        })
    }

    pub fn shared(&self) -> Arc<Agent> {
        self.me.upgrade().expect("an agent is made in an Arc")
    }

    pub fn name(&self) -> &str {
        &self.member.name
    }

    pub fn applied(&self) -> Epoch {
        self.standing.lock().map.epoch
    }

    pub fn is_awake(&self) -> bool {
        self.world.executor.is_awake(self.owner)
    }

    pub fn is_running(&self) -> bool {
        self.world.agent_on(self.owner.machine).is_some_and(|agent| agent.owner == self.owner)
    }

    /// Runs a task that is paused and killed with the agent.
    pub fn spawn_own(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.world.executor.spawn(self.owner, task.boxed());
    }

    /// Runs such a task at once. What it gives is lost if the agent ends first.
    pub fn perform<T: Send + 'static>(&self, task: impl Future<Output = T> + Send + 'static) -> oneshot::Receiver<T> {
        let (sender, receiver) = oneshot::channel();
        self.spawn_own(async move { _ = sender.send(task.await) });
        receiver
    }

    pub fn open_node(&self) -> Option<Arc<Node>> {
        self.world.with_machine(self.owner.machine, |machine| machine.node.clone()).filter(|_| self.is_running())
    }

    /// Waits until the store is open.
    pub async fn node(&self) -> Arc<Node> {
        loop {
            let opened = self.opened.notified();
            if let Some(node) = self.open_node() {
                return node;
            }
            opened.await;
        }
    }

    /// The agent's whole life, if no fault cuts it short.
    pub async fn live(self: Arc<Self>) {
        self.spawn_own(self.clone().keep_in_touch());
        let error = select(self.run_node().boxed(), self.be_a_member().boxed()).await.factor_first().0;
        tracing::warn!("exits: {} {error}", error.state);
        self.world.count("exits", &error.state.to_string());
        let is_removed = !self.world.map().members.contains_key(&self.id);
        self.world.with_machine(self.owner.machine, |machine| machine.is_retired |= is_removed);
        if !(is_removed || self.disk.has_failed() || error.state == SqlState::DISK_FULL) {
            let detail = format!("{} exited with {}: {error}", self.name(), error.state);
            return self.world.judge(Err(Violation { rule: Rule::UnexpectedError, detail }));
        }
        self.world.halt(self.owner.machine, Ending::Process);
        self.world.boot_after(self.owner.machine, self.world.dice().spread(milliseconds(50), milliseconds(500)));
    }

    async fn run_node(self: &Arc<Self>) -> Error {
        let node = match Node::start(self.clone(), self.disk.clone(), self.world.scenario.sizes).await {
            Ok(node) => node,
            Err(error) => return error,
        };
        self.world.with_machine(self.owner.machine, |machine| {
            machine.nodes.push(Arc::downgrade(&node));
            machine.node = Some(node.clone());
        });
        self.opened.notify_waiters();
        for _ in 0..self.world.scenario.clients_per_node {
            self.spawn_own(crate::clients::keep_busy(self.clone(), node.clone()));
        }
        node.failed().await
    }

    fn work_after(&self, time: Duration, work: Box<dyn FnOnce() + Send>) {
        let (agent, world) = (self.shared(), &self.world);
        let Ailments { disk_hangs_until, skips_syncs, .. } = *self.ailments.lock();
        let wait = world.sleep(disk_hangs_until.saturating_sub(world.now()) + time);
        self.spawn_own(async move {
            wait.await;
            agent.disk.skip_syncs(skips_syncs);
            work();
            agent.disk.skip_syncs(false);
            let ending = agent.ailments.lock().ends_with_disk;
            if let Some(ending) = ending.filter(|_| agent.disk.has_failed()) {
                // A copy may yet be sent what was being written, as it is while a real sync is under way.
                if !agent.world.scenario.is_gentle && agent.world.dice().chance(0.5) {
                    agent.world.sleep(agent.world.scenario.disk_time).await;
                }
                agent.world.count("faults", "InMidWrite");
                agent.world.halt(agent.owner.machine, ending);
            }
        });
    }
}

impl Host for Agent {
    fn id(&self) -> NodeId {
        self.id
    }

    fn name(&self) -> &str {
        &self.member.name
    }

    fn map(&self) -> Arc<ClusterMap> {
        self.standing.lock().map.clone()
    }

    fn started(&self) -> Option<Epoch> {
        self.standing.lock().started
    }

    fn awaited(&self) -> Vec<String> {
        Vec::new()
    }

    fn has_lease(&self) -> bool {
        self.standing.lock().holder.has_lease(self.now()) || self.world.plant == Some(Plant::ServeWithoutLease)
    }

    fn changed(&self) -> &Notify {
        &self.changed
    }

    fn propose(&self, change: MapChange) -> BoxFuture<'static, Result<()>> {
        let outcome = self.perform(self.shared().propose_change(change));
        async move { outcome.await.expect("only the agent's own tasks wait for it") }.boxed()
    }

    fn report(&self, event: Event) {
        tracing::info!("{:?}: {}", event.kind, event.detail);
        self.world.count("events", &format!("{:?}", event.kind));
    }

    fn call(&self, node: NodeId, request: Bytes) -> BoxFuture<'static, Result<Bytes, CallError>> {
        crate::calls::call(self.shared(), node, request)
    }

    fn doubt(&self, node: NodeId) {
        self.standing.lock().holder.doubt(node, self.now());
    }

    fn had_store(&self) -> bool {
        self.world.with_machine(self.owner.machine, |machine| machine.had_store)
    }

    fn witness_store(&self) -> Result<()> {
        self.world.with_machine(self.owner.machine, |machine| machine.had_store = true);
        Ok(())
    }

    fn now(&self) -> Duration {
        self.clock_start
            + Duration::from_nanos(self.world.now().as_nanos() as u64 * self.clock_rate_per_thousand / 1000)
    }

    fn sleep(&self, time: Duration) -> BoxFuture<'static, ()> {
        let true_nanoseconds = (time.as_nanos() * 1000).div_ceil(self.clock_rate_per_thousand.into());
        self.world.sleep(Duration::from_nanos(true_nanoseconds.try_into().unwrap_or(u64::MAX))).boxed()
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        self.world.executor.spawn(self.owner, task);
    }

    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        self.work_after(self.world.delay(self.world.scenario.disk_time * self.pace.disk), work);
    }

    fn spawn_parallel(&self, work: Box<dyn FnOnce() + Send>) {
        self.spawn_blocking(work);
    }
}
