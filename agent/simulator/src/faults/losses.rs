//! Machines that are lost with their disks, within the guarantees and beyond them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use gridiron_cluster::MapChange;
use gridiron_shared::NodeId;

use super::cut_all_power;
use crate::agent::Agent;
use crate::machines::{Ending, machine_of};
use crate::scenario::milliseconds;
use crate::verdict::Violation;
use crate::world::World;

/// The members, other than these, whose disks are there to start from.
fn survivors(world: &World, lost: &BTreeSet<NodeId>) -> BTreeSet<NodeId> {
    let has_disk = |node: &NodeId| world.with_machine(machine_of(*node), |machine| machine.id == *node);
    world.map().members.keys().copied().filter(|node| has_disk(node) && !lost.contains(node)).collect()
}

fn hold_every_shard(world: &World, nodes: &BTreeSet<NodeId>) -> bool {
    world.map().placements().all(|(_, placement)| placement.holders().any(|holder| nodes.contains(&holder)))
}

/// Whether the cluster would still have a quorum, and an in-sync copy of every shard, without these nodes.
pub fn can_spare(world: &World, lost: &BTreeSet<NodeId>) -> bool {
    let rest = survivors(world, lost);
    hold_every_shard(world, &rest) && world.raft.lock().is_majority(&rest) && world.raft.lock().is_idle()
}

/// Each of the machines comes back empty after a time, or never.
fn lose(world: &Arc<World>, lost: &BTreeSet<NodeId>, down_for: Duration) {
    tracing::warn!("the disks of {lost:?} are lost");
    for machine in lost.iter().copied().map(machine_of) {
        world.halt(machine, Ending::Power);
        world.wipe(machine);
        world.with_machine(machine, |machine| machine.is_retired = world.dice().chance(0.3));
        world.boot_after(machine, down_for);
    }
}

/// Loses one or two machines, perhaps in a power cut on all, and leaves the cluster to notice.
pub async fn wipe(victim: &Agent, lasts: Duration) -> Result<bool, Violation> {
    let (world, dice) = (&victim.world, victim.world.dice());
    let second = dice.pick(world.agents()).map_or(victim.id, |second| second.id);
    let choices = [BTreeSet::from([victim.id, second]), BTreeSet::from([victim.id])];
    let Some(lost) = choices.into_iter().find(|lost| can_spare(world, lost)) else { return Ok(false) };
    lose(world, &lost, lasts);
    if dice.chance(0.3) {
        cut_all_power(world, lasts).await;
    }
    world.sleep(lasts).await;
    let holds_any = |node: &&NodeId| world.map().placements().any(|(_, placement)| placement.is_held_by(**node));
    world.demand(|| lost.iter().find(holds_any).map(|node| format!("lost node {node} still holds a shard"))).await?;
    for node in lost {
        if dice.chance(0.5) {
            world.order(MapChange::Remove { node }).await;
        }
    }
    Ok(true)
}

/// Cuts all power, and loses as many machines as leave one in-sync copy of each shard. They are called down at once,
/// so this can strike in the midst of other faults, and shows whether every in-sync copy is whole at that instant.
pub async fn disaster(victim: &Agent, lasts: Duration) -> bool {
    let (world, mut lost) = (&victim.world, BTreeSet::new());
    let members = survivors(world, &lost);
    let others = (1..members.len()).filter_map(|_| world.dice().pick(members.iter().copied()));
    for node in members.get(&victim.id).copied().into_iter().chain(others) {
        if hold_every_shard(world, &survivors(world, &(&lost | &[node].into()))) {
            lost.insert(node);
        }
    }
    if lost.is_empty() {
        return false;
    }
    lose(world, &lost, lasts);
    let rest = survivors(world, &lost);
    world.raft.lock().rebuild(&rest);
    cut_all_power(world, lasts).await;
    true
}

/// Loses every in-sync copy of some shard, often while another copy is stale, and has an operator accept that.
pub async fn lose_a_shard(world: &Arc<World>) -> Result<(), Violation> {
    let (dice, shard) = (world.dice(), world.dice().below(world.scenario.shards.into()));
    let stale = dice.pick(world.map().shards[shard].holders()).map(machine_of).filter(|_| dice.chance(0.6));
    if let Some(stale) = stale {
        world.halt(stale, Ending::Process);
        world.sleep(milliseconds(1500)).await;
    }
    super::tripwires::await_moment(world).await;
    let lost = world.map().shards[shard].holders().collect();
    let rest = survivors(world, &lost);
    if rest.is_empty() {
        stale.into_iter().for_each(|stale| world.boot(stale));
        return Ok(());
    }
    world.history.lock().suspend();
    lose(world, &lost, dice.spread(milliseconds(10), milliseconds(4000)));
    stale.into_iter().for_each(|stale| world.boot(stale));
    if !world.raft.lock().is_majority(&rest) {
        world.raft.lock().rebuild(&rest);
        cut_all_power(world, milliseconds(100)).await;
    }
    let is_misjudged = |node: &&NodeId| world.map().is_up(**node) == lost.contains(node);
    world.demand(|| rest.union(&lost).find(is_misjudged).map(|node| format!("node {node} is misjudged"))).await?;
    let operator = dice.pick(rest).and_then(|node| world.agent(node)).unwrap_or_else(|| world.any_agent());
    while world.map().placements().any(|(_, placement)| lost.contains(&placement.primary)) {
        world.retry(operator.clone(), |node| async move { Ok(node.accept_losses().await?) }).await?;
        world.sleep(milliseconds(100)).await;
    }
    world.count("faults", "LoseAShard");
    Ok(())
}
