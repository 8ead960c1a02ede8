//! Mending damage from other copies, and looking for it.
//!
//! Arenas are the same bytes on every copy, so a damaged one is fetched again. A copy that cannot be mended so resigns,
//! and is filled again as any stale copy is.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use gridiron_cluster::MapChange;
use gridiron_cluster::events::EventKind;
use gridiron_cluster::map::name_shards;
use gridiron_shared::{Error, NodeId, Result, ShardId, SqlState};
use gridiron_store::{ArenaId, Summary};
use serde::{Deserialize, Serialize};

use crate::limits::{PATIENCE, RETRY, UPKEEP_TICK};
use crate::messages::{Reply, Request};
use crate::node::Node;

/// How long damage that could not be mended is left before the next attempt.
pub(crate) const MEND_INTERVAL: Duration = Duration::from_secs(5);

/// Something wrong with a copy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub node: NodeId,
    pub shard: Option<ShardId>,
    pub problem: String,
    pub repaired: bool,
}

/// What one node found in its copies.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Inspection {
    findings: Vec<Finding>,
    checksums: BTreeMap<(ShardId, ArenaId), u64>,
    summaries: BTreeMap<ShardId, Summary>,
}

impl Node {
    /// Leaves the in-sync sets of shards that this node is not serving. Fails if it has the only copy of one.
    pub(crate) async fn resign(&self, shards: &[ShardId]) -> Result<()> {
        loop {
            let map = self.map();
            let held = shards.iter().filter(|&&shard| map.holds(self.id(), shard));
            let shards: Vec<_> = held.filter_map(|&shard| Some((shard, map.placement(shard)?.epoch))).collect();
            if shards.is_empty() {
                return Ok(());
            }
            match self.host.propose(MapChange::Resign { node: self.id(), shards }).await {
                Err(refusal) if refusal.state == SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE => return Err(refusal),
                Err(_) => self.host.sleep(RETRY).await,
                Ok(()) => {}
            }
        }
    }

    /// Stops serving a copy and, if there is another, resigns it and clears it to be filled again.
    async fn give_up_copy(self: &Arc<Self>, shard: ShardId, cause: Error) -> Result<()> {
        self.state().roles.suspended.insert(shard);
        self.announce();
        let given_up = async {
            self.resign(&[shard]).await?;
            let _turning = self.turning.lock().await;
            let discard = move |node: &Node| {
                node.close(shard, false);
                // If it has been brought back into sync meanwhile, the map counts on it again.
                if node.map().holds(node.id(), shard) { Ok(()) } else { node.store.discard(shard, cause) }
            };
            self.blocking(discard).await
        };
        given_up.await
    }

    fn resume(&self, shard: ShardId) {
        self.state().roles.suspended.remove(&shard);
        self.announce();
    }

    /// For a shard that could not be opened. If no other copy can take over, statements that need it get the cause.
    pub(crate) fn give_up_copy_later(self: &Arc<Self>, shard: ShardId, cause: Error) {
        let node = self.clone();
        self.host.spawn(Box::pin(async move {
            if node.state().broken.get(&shard) != Some(&cause) {
                node.report(
                    EventKind::Damaged,
                    Some(shard),
                    format_args!("cannot open {}: {cause}", name_shards(&[shard])),
                );
            }
            if node.give_up_copy(shard, cause.clone()).await.is_err() {
                node.state().broken.insert(shard, Error::new(SqlState::DATA_CORRUPTED, cause.message.clone()));
                node.announce();
                node.host.sleep(MEND_INTERVAL).await;
            } else {
                node.state().broken.remove(&shard);
            }
            node.resume(shard);
        }));
    }

    /// Mends the arenas in which damage has been met: all of them, or only those that have not been tried.
    pub(crate) async fn mend_arenas(self: &Arc<Self>, all: bool) -> Result<()> {
        let damaged = self.store.damaged_arenas().into_iter().filter(|(_, (_, has_failed))| all || !has_failed);
        for ((shard, arena), (damage, has_failed)) in damaged {
            if !has_failed {
                self.report(EventKind::Damaged, Some(shard), format_args!("found damage: {damage}"));
            }
            self.mend(shard, arena).await;
        }
        Ok(())
    }

    /// Says whether the arena is whole again, or the copy that needed it has been given up.
    async fn mend(self: &Arc<Self>, shard: ShardId, arena: ArenaId) -> bool {
        let Err(damage) = self.blocking(move |node| node.store.reopen_if_whole(shard, arena)).await else {
            return true;
        };
        let (map, mut is_unique) = (self.map(), false);
        let holders = map.placement(shard).into_iter().flat_map(|placement| placement.holders());
        // A node that is away from the in-sync set may still have the file.
        let others = map.members.keys().copied().filter(|&node| !map.holds(node, shard));
        for node in holders.chain(others).filter(|&node| node != self.id()).collect::<Vec<_>>() {
            match self.fetch(node, shard, arena).await {
                Ok(()) => {
                    let what = format_args!("has fetched \"{}\" again from {}", arena.path(shard), map.name_of(node));
                    self.report(EventKind::Repaired, Some(shard), what);
                    return true;
                }
                Err(error) => is_unique |= error.state == SqlState::UNDEFINED_OBJECT && map.holds(node, shard),
            }
        }
        // An in-sync copy that lacks the file has the same rows in others.
        let is_given_up = is_unique && !self.state().roles.suspended.contains(&shard) && {
            let given_up = self.give_up_copy(shard, damage).await;
            self.resume(shard);
            given_up.is_ok()
        };
        if !is_given_up {
            self.store.note_unmended(shard, arena);
        }
        is_given_up
    }

    /// Checks every file of this node's copies, and mends what it can.
    pub(crate) async fn inspect(self: &Arc<Self>) -> Result<Inspection> {
        let (mut inspection, shards) = (Inspection::default(), self.held_shards());
        let finding = |shard, problem: Error, repaired| Finding {
            node: self.id(),
            shard: Some(shard),
            problem: problem.message.clone(),
            repaired,
        };
        for &shard in &shards {
            for arena in self.store.needed_arenas(shard) {
                match self.blocking(move |node| node.store.check_arena(shard, arena)).await {
                    Ok(checksum) => inspection.checksums.extend(checksum.map(|checksum| ((shard, arena), checksum))),
                    Err(damage) => {
                        self.report(EventKind::Damaged, Some(shard), format_args!("found damage: {damage}"));
                        inspection.findings.push(finding(shard, damage, self.mend(shard, arena).await));
                    }
                }
            }
        }
        let mut damaged = Vec::new();
        for (shard, summary) in self.summaries(self.held_shards()).await? {
            match summary {
                Ok(summary) => _ = inspection.summaries.insert(shard, summary),
                Err(damage) => damaged.push((shard, damage)),
            }
        }
        let still_damaged = self.rewrite_histories(damaged.iter().map(|(shard, _)| *shard).collect()).await?;
        for (shard, damage) in damaged {
            let repaired = !still_damaged.contains(&shard);
            self.report(EventKind::Damaged, Some(shard), format_args!("found damage: {damage}"));
            if repaired {
                self.report(
                    EventKind::Repaired,
                    Some(shard),
                    format_args!("has {} whole again", name_shards(&[shard])),
                );
            }
            inspection.findings.push(finding(shard, damage, repaired));
        }
        Ok(inspection)
    }

    async fn summaries(self: &Arc<Self>, shards: Vec<ShardId>) -> Result<Vec<(ShardId, Result<Summary>)>> {
        self.blocking(move |node| Ok(shards.iter().copied().zip(node.store.check_histories(&shards)?).collect())).await
    }

    /// A checkpoint writes live shards afresh from memory, and clears cold ones that it cannot read, which their
    /// primaries then fill again. Gives the shards that are not whole after that.
    async fn rewrite_histories(self: &Arc<Self>, mut shards: Vec<ShardId>) -> Result<Vec<ShardId>> {
        if shards.is_empty() || self.blocking(|node| node.store.checkpoint()).await.is_err() {
            return Ok(shards);
        }
        let deadline = self.host.now() + PATIENCE;
        loop {
            let damaged = self.summaries(shards).await?.into_iter().filter(|(_, summary)| summary.is_err());
            shards = damaged.map(|(shard, _)| shard).filter(|&shard| self.map().holds(self.id(), shard)).collect();
            if shards.is_empty() || self.host.now() > deadline {
                return Ok(shards);
            }
            self.host.sleep(UPKEEP_TICK).await;
        }
    }

    /// Checks every copy's files against their checksums and the copies against each other, and mends what it can.
    pub async fn verify(self: &Arc<Self>) -> Result<Vec<Finding>> {
        self.ready().await?;
        let (mut findings, mut inspections) = (Vec::new(), BTreeMap::new());
        let replies = self.ask_everyone(|| Request::Inspect).await;
        let map = self.map();
        for (node, reply) in replies {
            match reply {
                Ok(Reply::Inspected(inspection)) => _ = inspections.insert(node, inspection),
                _ if !map.placements().any(|(shard, _)| map.holds(node, shard)) => {}
                reply => {
                    let cause = reply.err().unwrap_or_else(crate::messages::unexpected_reply);
                    findings.push(Finding {
                        node,
                        shard: None,
                        problem: format!("it was not checked: {cause}"),
                        repaired: false,
                    });
                }
            }
        }
        for (&node, inspection) in &inspections {
            findings.extend(inspection.findings.iter().cloned());
            for (shard, placement) in map.placements() {
                let problem =
                    inspections.get(&placement.primary).and_then(|primary| inspection.difference(primary, shard));
                findings.extend(problem.map(|problem| Finding { node, shard: Some(shard), problem, repaired: false }));
            }
        }
        Ok(findings)
    }
}

impl Inspection {
    /// How this node's copy of a shard differs from the primary's. Rows are compared only if no entry came between.
    fn difference(&self, primary: &Inspection, shard: ShardId) -> Option<String> {
        let mut arenas = self.checksums.iter().filter(|((of, _), _)| *of == shard);
        if let Some(((_, arena), _)) =
            arenas.find(|(key, own)| primary.checksums.get(key).is_some_and(|other| other != *own))
        {
            return Some(format!("\"{}\" differs from the primary's", arena.path(shard)));
        }
        let (own, other) = (self.summaries.get(&shard)?, primary.summaries.get(&shard)?);
        let differs = |(table, rows): (_, &u64)| other.rows.get(table).is_some_and(|expected| expected != rows);
        (own.mark == other.mark && own.rows.iter().any(differs)).then(|| "its rows differ from the primary's".into())
    }
}
