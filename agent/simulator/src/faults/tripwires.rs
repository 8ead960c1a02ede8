//! Lets a fault wait for a telling moment, such as a certain message or a step of a move, and strike those in it.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::channel::oneshot;
use gridiron_shared::NodeId;

use crate::dice::Dice;
use crate::scenario::milliseconds;
use crate::world::World;

#[derive(Default)]
pub struct Tripwires {
    waiting: Vec<oneshot::Sender<Vec<NodeId>>>,
    /// How often each kind of thing has happened.
    passes: BTreeMap<String, u32>,
}

impl Tripwires {
    /// Notes that something has happened to `nodes`. The rarer its kind, the likelier it is to set off a fault.
    pub fn pass(&mut self, dice: &Dice, kind: &str, nodes: &[NodeId]) {
        let Some(passes) = self.passes.get_mut(kind) else {
            self.passes.insert(kind.to_owned(), 0);
            return self.pass(dice, kind, nodes);
        };
        *passes += 1;
        let chance = 1.0 / f64::from(*passes + 2);
        self.waiting.extract_if(.., |_| dice.chance(chance)).for_each(|fault| _ = fault.send(nodes.to_vec()));
    }
}

/// Gives the nodes that the moment concerns, if any.
pub async fn await_moment(world: &World) -> Vec<NodeId> {
    let (dice, (sender, tripped)) = (world.dice(), oneshot::channel());
    world.clients.stir();
    world.tripwires.lock().waiting.push(sender);
    let longest = if dice.chance(0.3) { 10 * world.scenario.disk_time } else { milliseconds(600) };
    let nodes = world.executor.within(dice.between(Duration::ZERO, longest), tripped).await;
    if dice.chance(0.7) {
        world.sleep(dice.between(Duration::ZERO, 2 * (world.scenario.latency + world.scenario.disk_time))).await;
    }
    nodes.and_then(Result::ok).unwrap_or_default()
}
