//! Everything in one run.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::FutureExt;
use gridiron_cluster::ClusterMap;
use parking_lot::Mutex;

use crate::clients::Clients;
use crate::dice::Dice;
use crate::executor::{Executor, Owner, Sleep};
use crate::faults::Tripwires;
use crate::history::History;
use crate::machines::{Machine, MachineId};
use crate::network::Network;
use crate::plant::Plant;
use crate::raft::Raft;
use crate::scenario::{Scenario, milliseconds};
use crate::verdict::{Counts, Rule, Violation, broken};

/// Well short of the silence that starts a failover. Longer delays are faults of their own.
const LONGEST_DELAY: Duration = milliseconds(250);

/// How long anything may take once no fault is in its way. Throttled moves between slow disks take minutes.
pub const PATIENCE: Duration = Duration::from_secs(300);

pub struct World {
    pub executor: Arc<Executor>,
    pub scenario: Scenario,
    pub plant: Option<Plant>,
    pub machines: Mutex<BTreeMap<MachineId, Machine>>,
    pub network: Mutex<Network>,
    pub raft: Mutex<Raft>,
    pub clients: Clients,
    pub tripwires: Mutex<Tripwires>,
    pub history: Mutex<History>,
    pub counts: Mutex<Counts>,
    /// The first, which ends the run.
    pub violation: OnceLock<Violation>,
    pub has_ended: AtomicBool,
}

impl World {
    pub fn new(seed: u64, plant: Option<Plant>) -> Arc<World> {
        let dice = Dice::new(seed);
        let scenario = Scenario::draw(&dice);
        Arc::new(World {
            executor: Executor::new(dice, scenario.stall_chance),
            plant,
            machines: Mutex::default(),
            network: Mutex::default(),
            raft: Mutex::default(),
            clients: Clients::default(),
            tripwires: Mutex::default(),
            history: Mutex::new(History::new(scenario.shards.into())),
            counts: Mutex::default(),
            violation: OnceLock::new(),
            has_ended: AtomicBool::new(false),
            scenario,
        })
    }

    pub fn dice(&self) -> &Dice {
        &self.executor.dice
    }

    pub fn now(&self) -> Duration {
        self.executor.now()
    }

    pub fn sleep(&self, time: Duration) -> Sleep {
        self.executor.sleep(time)
    }

    /// About `usual`, and now and then far longer.
    pub fn delay(&self, usual: Duration) -> Duration {
        match self.dice().chance(self.scenario.delay_chance) {
            true => self.dice().spread(usual, LONGEST_DELAY.max(2 * usual)),
            false => self.dice().between(usual / 2, usual * 2),
        }
    }

    /// Runs a task that no fault touches.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.executor.spawn(Owner::SIMULATION, task.boxed());
    }

    /// The latest that is committed, which no agent may yet know.
    pub fn map(&self) -> Arc<ClusterMap> {
        self.raft.lock().latest()
    }

    pub fn count(&self, group: &'static str, name: &str) {
        self.counts.lock().add(group, name, 1);
    }

    /// Ends the run if `checked` is a violation.
    pub fn judge(&self, checked: Result<(), Violation>) {
        if let Err(violation) = checked {
            tracing::error!("{violation}");
            let _ = self.violation.set(violation);
            self.has_ended.store(true, Ordering::Relaxed);
        }
    }

    /// Waits until `obstacle` finds none.
    pub async fn demand(&self, obstacle: impl Fn() -> Option<String>) -> Result<(), Violation> {
        let deadline = self.now() + PATIENCE;
        while let Some(obstacle) = obstacle() {
            if self.now() > deadline {
                broken!(Rule::NoProgress, "{obstacle}");
            }
            self.sleep(milliseconds(50)).await;
        }
        Ok(())
    }
}
