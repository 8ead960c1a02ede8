//! Machines: what outlives an agent, and the ways in which an agent starts and ends.

use std::sync::{Arc, Weak};
use std::time::Duration;

use gridiron_cluster::Member;
use gridiron_node::Node;
use gridiron_shared::{Epoch, NodeId};
use gridiron_store::simulated_disk::SimulatedDisk;

use crate::agent::Agent;
use crate::executor::Owner;
use crate::world::World;

/// Counted from 1. Machine 3's agent is named `n3`, and its ids end in 03.
pub type MachineId = u32;

const IDS_APART: u64 = 100;

pub fn machine_of(node: NodeId) -> MachineId {
    (node.0 % IDS_APART) as MachineId
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The page cache lives on, and the kernel closes and refuses connections.
    Process,
    /// What was not synced may be lost, and nothing answers.
    Power,
}

#[derive(Default)]
pub struct Machine {
    pub id: NodeId,
    pub member: Member,
    pub disk: Arc<SimulatedDisk>,
    pub had_store: bool,
    /// How far its last agent had applied the map.
    pub applied: Epoch,
    pub runs: u32,
    pub agent: Option<Arc<Agent>>,
    /// Present once the agent has opened its store.
    pub node: Option<Arc<Node>>,
    /// Every node that it has run, to show that each is freed.
    pub nodes: Vec<Weak<Node>>,
    pub is_off: bool,
    /// It is never started again.
    pub is_retired: bool,
}

impl World {
    pub fn add_machine(&self, spare: bool) -> MachineId {
        let machine = self.machines.lock().len() + 1;
        let zone = machine.checked_rem(self.scenario.zones).map(|zone| format!("zone {zone}"));
        let member = Member::new(format!("n{machine}"), zone, spare);
        self.machines.lock().insert(machine as MachineId, Machine { member, ..Machine::default() });
        self.wipe(machine as MachineId);
        machine as MachineId
    }

    pub fn with_machine<T>(&self, machine: MachineId, work: impl FnOnce(&mut Machine) -> T) -> T {
        work(self.machines.lock().get_mut(&machine).expect("machines are never taken away"))
    }

    /// Gives a machine with no agent an empty disk, and so a new identity.
    pub fn wipe(&self, machine: MachineId) {
        self.with_machine(machine, |wiped| {
            let generation = wiped.id.0 / IDS_APART + self.dice().among(1..=5) as u64;
            wiped.id = NodeId(generation * IDS_APART + u64::from(machine));
            (wiped.disk, wiped.had_store, wiped.applied) = Default::default();
        });
    }

    pub fn agent_on(&self, machine: MachineId) -> Option<Arc<Agent>> {
        self.with_machine(machine, |machine| machine.agent.clone())
    }

    pub fn agent(&self, node: NodeId) -> Option<Arc<Agent>> {
        self.agent_on(machine_of(node)).filter(|agent| agent.id == node)
    }

    pub fn agents(&self) -> Vec<Arc<Agent>> {
        self.machines.lock().values().filter_map(|machine| machine.agent.clone()).collect()
    }

    /// Starts an agent, unless the machine has one or is retired.
    pub fn boot(self: &Arc<Self>, machine: MachineId) {
        let agent = self.with_machine(machine, |booted| {
            if booted.agent.is_some() || booted.is_retired {
                return None;
            }
            booted.is_off = false;
            booted.runs += 1;
            let agent = Agent::new(self, Owner { machine, run: booted.runs }, booted);
            Some(booted.agent.insert(agent).clone())
        });
        if let Some(agent) = agent {
            tracing::info!("{} starts as node {}", agent.name(), agent.id);
            agent.spawn_own(agent.clone().live());
        }
    }

    pub fn boot_after(self: &Arc<Self>, machine: MachineId, time: Duration) {
        let (world, runs) = (self.clone(), self.with_machine(machine, |machine| machine.runs));
        self.spawn(async move {
            world.sleep(time).await;
            if world.with_machine(machine, |machine| machine.runs == runs) {
                world.boot(machine);
            }
        });
    }

    /// Ends the machine's agent, if it has one.
    pub fn halt(&self, machine: MachineId, ending: Ending) {
        let (agent, _node) = self.with_machine(machine, |halted| {
            halted.disk.fail_after(0);
            if ending == Ending::Power {
                halted.is_off = true;
                halted.disk = halted.disk.after_power_cut(&mut *self.dice().generator());
            }
            if let Some(agent) = &halted.agent {
                halted.applied = agent.applied();
            }
            (halted.agent.take(), halted.node.take())
        });
        tracing::info!("n{machine} ends: {ending:?}");
        if let Some(agent) = agent {
            self.executor.kill(agent.owner);
            agent.step_down();
        }
    }

    /// Frees everything. Agents hold the world, which holds them.
    pub fn demolish(&self) {
        let machines = Vec::from_iter(self.machines.lock().keys().copied());
        machines.into_iter().for_each(|machine| self.halt(machine, Ending::Process));
        self.executor.end();
    }
}
