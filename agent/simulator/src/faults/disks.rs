//! Disks that hang, fill, fail and rot.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use gridiron_shared::ShardId;
use gridiron_store::FileSystem;

use super::losses::can_spare;
use crate::agent::Agent;
use crate::machines::Ending;
use crate::scenario::milliseconds;
use crate::verdict::{Rule, Violation, broken};
use crate::world::World;

pub async fn hang(victim: &Agent, lasts: Duration) {
    victim.ailments.lock().disk_hangs_until = victim.world.now() + lasts;
    victim.world.sleep(lasts).await;
}

pub async fn fill(victim: &Agent, lasts: Duration) {
    let world = &victim.world;
    world.clients.expect_full_disks.store(true, Ordering::Relaxed);
    victim.disk.set_full(true);
    world.clients.stir();
    world.sleep(lasts).await;
    victim.disk.set_full(false);
}

/// Makes the disk fail within its next few changes.
pub fn arm(victim: &Agent, ends_with_disk: Option<Ending>) {
    let world = &victim.world;
    world.clients.expect_failed_disks.store(true, Ordering::Relaxed);
    victim.ailments.lock().ends_with_disk = ends_with_disk;
    if !victim.disk.has_failed() {
        victim.disk.fail_after(world.dice().among(1..=world.dice().one_of([4, 30])) as i64);
    }
    world.clients.stir();
}

/// The agent lives to see its disk's errors, and is restarted if it has not exited by then.
pub async fn fail(victim: &Agent, lasts: Duration) {
    let (world, machine) = (&victim.world, victim.owner.machine);
    arm(victim, None);
    world.sleep(lasts).await;
    if victim.is_running() {
        world.halt(machine, world.dice().one_of([Ending::Process, Ending::Power]));
    }
    world.boot(machine);
}

/// The shard that a file belongs to, or None for one that all of them need.
pub fn shard_of_file(path: &str) -> Option<ShardId> {
    path.strip_prefix("shards/")?.split(['-', '.']).next()?.parse().ok().map(ShardId)
}

/// Flips a bit in a file of which there is another copy, perhaps restarts the agent, and has `verify` mend it all.
pub async fn damage(victim: &Arc<Agent>, lasts: Duration) -> Result<bool, Violation> {
    let (world, dice, machine) = (&victim.world, victim.world.dice(), victim.owner.machine);
    let (map, kind) = (world.map(), dice.one_of([".arena", ".arena", ".manifest", ".log"]));
    let has_another_copy = |path: &String| match shard_of_file(path).filter(|_| kind == ".arena") {
        Some(shard) => map.placement(shard).is_some_and(|placement| !placement.is_held_only_by(victim.id)),
        None => can_spare(world, &[victim.id].into()),
    };
    let paths = victim.disk.paths().into_iter().filter(|path| path.ends_with(kind)).filter(has_another_copy);
    let Some(path) = dice.pick(paths) else { return Ok(false) };
    let place = dice.below(victim.disk.length(&path).unwrap_or_default().max(1) as usize);
    tracing::warn!("byte {place} of {path} is damaged");
    victim.disk.edit(&path, |bytes| bytes.get_mut(place).into_iter().for_each(|byte| *byte ^= 1 << dice.below(8)));
    if dice.chance(0.6) {
        world.halt(machine, dice.one_of([Ending::Process, Ending::Power]));
        world.sleep(lasts).await;
        world.boot(machine);
    }
    world.clients.stir();
    world.sleep(milliseconds(300)).await;
    mend(world).await.map(|()| true)
}

async fn mend(world: &World) -> Result<(), Violation> {
    let mut findings = Vec::new();
    for _ in 0..4 {
        world.await_settled().await?;
        findings = world.verify().await?;
        if findings.is_empty() {
            return Ok(());
        }
        world.count("work", "verify findings");
    }
    broken!(Rule::CopiesDiffer, "verify does not mend {findings:?}")
}
