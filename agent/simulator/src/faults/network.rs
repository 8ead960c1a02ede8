//! Links that are cut, and a network that goes bad all over.

use std::time::Duration;

use super::Fault;
use crate::machines::MachineId;
use crate::network::Network;
use crate::world::World;

fn links_to_cut(world: &World, fault: Fault, victim: MachineId) -> Vec<(MachineId, MachineId)> {
    let (dice, machines) = (world.dice(), Vec::from_iter(world.machines.lock().keys().copied()));
    let joins_victim = |machine: &MachineId| *machine == victim || fault == Fault::Split && dice.chance(0.4);
    let (near, mut far): (Vec<_>, Vec<_>) = machines.into_iter().partition(joins_victim);
    if fault == Fault::CutLink || fault == Fault::CutOneWay && dice.chance(0.5) {
        far = Vec::from_iter(dice.pick(far));
    }
    let outward = near.iter().flat_map(|&one| far.iter().map(move |&other| (one, other)));
    let inward = outward.clone().map(|(one, other)| (other, one));
    match fault {
        Fault::CutOneWay if dice.chance(0.5) => outward.collect(),
        Fault::CutOneWay => inward.collect(),
        _ => outward.chain(inward).collect(),
    }
}

/// Says whether there was any link to cut.
pub async fn cut(world: &World, fault: Fault, victim: MachineId, lasts: Duration) -> bool {
    let links = links_to_cut(world, fault, victim);
    tracing::warn!("nothing passes along {links:?}");
    world.network.lock().cuts.extend(&links);
    world.sleep(lasts).await;
    let cuts = &mut world.network.lock().cuts;
    for link in &links {
        cuts.remove(cuts.iter().position(|cut| cut == link).expect("only this fault mends its cuts"));
    }
    !links.is_empty()
}

/// Gives one of the network's qualities a bad value for a while.
pub async fn spoil<T: Default>(world: &World, quality: fn(&mut Network) -> &mut T, value: T, lasts: Duration) {
    *quality(&mut world.network.lock()) = value;
    world.clients.stir();
    world.sleep(lasts).await;
    *quality(&mut world.network.lock()) = T::default();
}
