//! What operators do, in the midst of the other faults. The map may refuse any of it.

use std::sync::Arc;
use std::time::Duration;

use gridiron_cluster::MapChange;

use crate::agent::Agent;
use crate::machines::Ending;
use crate::scenario::{MOST_MACHINES, milliseconds};
use crate::world::World;

impl World {
    /// Proposes a change through any agent, and says whether it is known to have been made.
    pub async fn order(&self, change: MapChange) -> bool {
        let Some(agent) = self.dice().pick(self.agents()) else { return false };
        matches!(agent.perform(agent.clone().propose_change(change)).await, Ok(Ok(())))
    }
}

pub async fn join(world: &Arc<World>) -> bool {
    if world.machines.lock().values().filter(|machine| !machine.is_retired).count() >= MOST_MACHINES {
        return false;
    }
    world.boot(world.add_machine(world.dice().chance(0.2)));
    true
}

pub async fn drain(victim: &Agent, lasts: Duration) -> bool {
    let (world, node) = (&victim.world, victim.id);
    let is_draining = world.order(MapChange::Drain { node }).await;
    world.sleep(lasts).await;
    if world.scenario.is_gentle || world.dice().chance(0.7) {
        world.order(MapChange::Undrain { node }).await;
    }
    is_draining
}

/// Removes a node that has been drained, or killed. One that was killed is started again, and must do no harm.
pub async fn remove(victim: &Agent, lasts: Duration) -> bool {
    let (world, node) = (&victim.world, victim.id);
    if world.dice().chance(0.7) {
        world.order(MapChange::Drain { node }).await;
    } else {
        world.halt(victim.owner.machine, Ending::Process);
    }
    world.sleep(lasts.max(milliseconds(300))).await;
    let is_removed = world.order(MapChange::Remove { node }).await;
    world.boot(victim.owner.machine);
    is_removed
}

pub async fn set_backups(operator: &Agent) -> bool {
    let world = &operator.world;
    world.order(MapChange::SetBackups { backups: world.dice().among(0..=2) as u8 }).await
}
