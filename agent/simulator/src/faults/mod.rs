//! What goes wrong, and when. Each fault undoes itself, and none goes beyond what the guarantees promise to survive.

mod disks;
mod kinds;
mod losses;
mod network;
mod operators;
mod tripwires;

use std::sync::Arc;
use std::time::Duration;

pub use disks::shard_of_file;
use futures::future::try_join_all;
pub use kinds::Fault;
pub use losses::lose_a_shard;
use tokio::sync::RwLock;
pub use tripwires::Tripwires;

use crate::agent::Agent;
use crate::machines::{Ending, MachineId, machine_of};
use crate::scenario::milliseconds;
use crate::verdict::{Rule, Violation, broken};
use crate::world::{PATIENCE, World};

/// Inflicts the scenario's faults, some at once.
pub async fn inflict_all(world: &Arc<World>) -> Result<(), Violation> {
    let stage = RwLock::new(());
    let in_a_row = async || {
        for _ in 0..world.scenario.faults_in_a_row {
            let fault = world.scenario.faults[world.dice().below(world.scenario.faults.len())];
            if world.scenario.is_gentle {
                world.await_settled().await?;
                world.quieten_clients().await?;
                world.set_clients_to_work();
            }
            if fault.must_be_alone() {
                let _alone = stage.write().await;
                world.await_everyone_up().await?;
                strike(world, fault).await?;
            } else {
                let _among_others = stage.read().await;
                strike(world, fault).await?;
            }
        }
        Ok(())
    };
    try_join_all((0..world.scenario.faults_at_once).map(|_| in_a_row())).await.map(drop)
}

async fn strike(world: &Arc<World>, fault: Fault) -> Result<(), Violation> {
    let dice = world.dice();
    world.sleep(dice.spread(milliseconds(1), milliseconds(1500))).await;
    let suspect = dice.pick(tripwires::await_moment(world).await).and_then(|node| world.agent_on(machine_of(node)));
    let Some(victim) = suspect.filter(|_| dice.chance(0.8)).or_else(|| dice.pick(world.agents())) else {
        return Ok(());
    };
    let lasts = match dice.below(20) {
        0..9 => dice.spread(milliseconds(2), milliseconds(1000)),
        // Long enough for a failover, and then for a node to give up waiting.
        9..19 => dice.between(milliseconds(1000), milliseconds(3500)),
        _ => dice.between(milliseconds(9000), milliseconds(14_000)),
    };
    tracing::warn!("FAULT {fault:?} at {} for {lasts:?}", victim.name());
    if inflict(world, fault, &victim, lasts).await? {
        world.count("faults", &format!("{fault:?}"));
    }
    tracing::warn!("{fault:?} at {} is over", victim.name());
    Ok(())
}

/// Returns once the fault is over, and says whether it could be inflicted.
async fn inflict(world: &Arc<World>, fault: Fault, victim: &Arc<Agent>, lasts: Duration) -> Result<bool, Violation> {
    let (dice, machine) = (world.dice(), victim.owner.machine);
    match fault {
        Fault::Kill => crash(world, machine, Ending::Process, lasts).await,
        Fault::PowerCut => crash(world, machine, Ending::Power, lasts).await,
        Fault::PowerCutEverywhere => cut_all_power(world, lasts).await,
        Fault::Pause => pause(victim, lasts).await,
        Fault::Terminate => terminate(victim, lasts).await?,
        Fault::Election => victim.campaign(true),
        Fault::Isolate | Fault::Split | Fault::CutLink | Fault::CutOneWay => {
            return Ok(network::cut(world, fault, machine, lasts).await);
        }
        Fault::BreakConnections => {
            network::spoil(world, |network| &mut network.break_chance, dice.one_of([0.01, 0.05, 0.2]), lasts).await;
        }
        Fault::HoldMessages => {
            network::spoil(world, |network| &mut network.hold_chance, dice.one_of([0.02, 0.1, 0.3]), lasts).await;
        }
        Fault::Congestion => {
            let delay = dice.between(milliseconds(10), milliseconds(70));
            network::spoil(world, |network| &mut network.congestion, delay, lasts).await;
        }
        Fault::LateMap => {
            victim.ailments.lock().map_lags_until = world.now() + lasts;
            world.sleep(lasts).await;
        }
        Fault::SlowDisk => disks::hang(victim, lasts).await,
        Fault::FullDisk => disks::fill(victim, lasts).await,
        Fault::FailedDisk => disks::fail(victim, lasts).await,
        Fault::Wipe => return losses::wipe(victim, lasts).await,
        Fault::Disaster => return Ok(losses::disaster(victim, lasts).await),
        Fault::Damage => return disks::damage(victim, lasts).await,
        Fault::Join => return Ok(operators::join(world).await),
        Fault::Drain => return Ok(operators::drain(victim, lasts).await),
        Fault::Remove => return Ok(operators::remove(victim, lasts).await),
        Fault::SetBackups => return Ok(operators::set_backups(victim).await),
    }
    Ok(true)
}

/// Ends the agent now or in the middle of a write, and sometimes again while it recovers.
async fn crash(world: &Arc<World>, machine: MachineId, ending: Ending, mut down_for: Duration) {
    let dice = world.dice();
    let mut in_mid_write = dice.chance(0.5);
    loop {
        if let Some(agent) = world.agent_on(machine).filter(|_| in_mid_write) {
            disks::arm(&agent, Some(ending));
            let deadline = world.now() + milliseconds(400);
            while agent.is_running() && world.now() < deadline {
                world.sleep(milliseconds(10)).await;
            }
        }
        world.halt(machine, ending);
        world.sleep(down_for).await;
        world.boot(machine);
        if world.scenario.is_gentle || dice.chance(0.8) {
            return;
        }
        (in_mid_write, down_for) = (true, down_for / 4);
    }
}

async fn cut_all_power(world: &Arc<World>, down_for: Duration) {
    let machines = Vec::from_iter(world.machines.lock().keys().copied());
    for machine in machines {
        world.halt(machine, Ending::Power);
        world.boot_after(machine, world.dice().between(Duration::ZERO, down_for));
    }
    world.sleep(down_for).await;
}

async fn pause(victim: &Agent, lasts: Duration) {
    let world = &victim.world;
    world.executor.pause(victim.owner);
    world.sleep(lasts).await;
    world.clients.stir();
    world.executor.resume(victim.owner);
}

/// SIGTERM, and a start some time after the exit.
async fn terminate(victim: &Arc<Agent>, down_for: Duration) -> Result<(), Violation> {
    let (world, leaver) = (&victim.world, victim.clone());
    let left = victim.perform(async move {
        if let Some(node) = leaver.open_node() {
            node.leave().await;
            leaver.abdicate();
            node.shutdown().await;
        }
        leaver.world.halt(leaver.owner.machine, Ending::Process);
    });
    if world.executor.within(PATIENCE, left).await.is_none() {
        broken!(Rule::NoProgress, "{} does not exit", victim.name());
    }
    world.sleep(down_for).await;
    world.boot(victim.owner.machine);
    Ok(())
}
