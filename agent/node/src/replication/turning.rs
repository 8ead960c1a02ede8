//! Opens and closes shards as the map changes. A restart, a failover and a handover all open a shard this way.

use std::sync::Arc;

use gridiron_cluster::map::name_shards;
use gridiron_cluster::roles::Role;
use gridiron_cluster::{ClusterMap, Liveness};
use gridiron_shared::{Epoch, Result, ShardId, Timestamp, TransactionId};
use gridiron_store::Retired;

use crate::node::{Node, State};

/// A shard as it was when this node closed it, for the snapshots that were then reading it.
pub(crate) struct Former {
    shard: ShardId,
    floor: Timestamp,
    served_until: Epoch,
    pub rows: Retired,
}

impl Former {
    pub fn serves(&self, shard: ShardId, at: Timestamp) -> bool {
        self.shard == shard && self.floor <= at && at.epoch <= self.served_until
    }
}

/// Whether the run that coordinated a transaction has ended, or is out of the cluster for now.
fn is_orphan(map: &ClusterMap, transaction: &TransactionId) -> bool {
    let coordinator = map.members.get(&transaction.coordinator);
    coordinator.is_none_or(|member| member.started > transaction.started || member.liveness == Liveness::Down)
}

impl Node {
    /// Waits until some shard's role is not what the map says, or the map is past `seen`, and then catches up with it.
    pub(crate) async fn follow_map(self: &Arc<Self>, seen: &mut Epoch) -> Result<()> {
        let is_due = |state: &State| state.roles.map().epoch != *seen || !state.roles.changes().is_empty();
        self.until_cluster(|| is_due(&self.state()).then_some(())).await;
        let _turning = self.turning.lock().await;
        let (map, changes) = {
            let mut state = self.state();
            let map = state.roles.map().clone();
            state.ledger.abandon(|transaction| is_orphan(&map, transaction));
            (map, state.roles.changes())
        };
        let has_other_copy =
            map.placements().filter(|(_, placement)| placement.holders().any(|node| node != self.id()));
        self.store.set_mendable(has_other_copy.map(|(shard, _)| shard).collect());
        let opening = map.clone();
        let turned = self.blocking(move |node| node.turn(&opening, changes)).await;
        self.start_links();
        self.announce();
        for (shard, cause) in turned? {
            self.give_up_copy_later(shard, cause);
        }
        *seen = map.epoch;
        Ok(())
    }

    /// Gives the shards that could not be loaded, which are then suspended.
    fn turn(
        &self,
        map: &ClusterMap,
        changes: Vec<(ShardId, Role, Role)>,
    ) -> Result<Vec<(ShardId, gridiron_shared::Error)>> {
        // A reader that becomes the primary stays open, so that queries of replicated tables go on.
        let stays_open = |role, wanted| matches!((role, wanted), (Role::Reader, Role::Primary(_)));
        let mut cold = Vec::new();
        for &(shard, role, wanted) in changes.iter().filter(|(_, role, wanted)| !stays_open(*role, *wanted)) {
            if role != Role::Cold {
                self.close(shard, true);
            }
            cold.extend((wanted != Role::Cold).then_some(shard));
        }
        let mut failures = Vec::new();
        if !cold.is_empty() {
            failures.extend(
                cold.iter().zip(self.store.heat(&cold)?).filter_map(|(&shard, heated)| Some((shard, heated.err()?))),
            );
        }
        for (shard, _, wanted) in changes.into_iter().filter(|(.., wanted)| *wanted != Role::Cold) {
            // One that is heated and cannot be opened has heard of a later map, which the next turn follows.
            if failures.iter().all(|(failed, _)| *failed != shard) && self.open(map, shard, wanted).is_err() {
                self.close(shard, false);
            }
        }
        for (shard, _) in &failures {
            self.state().roles.suspended.insert(*shard);
            self.close(*shard, false);
        }
        Ok(failures)
    }

    fn open(&self, map: &ClusterMap, shard: ShardId, role: Role) -> Result<()> {
        let led = match (role, map.placement(shard)) {
            (Role::Primary(reign), Some(placement)) => {
                Some((placement, self.store.lead(shard, reign, !placement.copies.is_empty())?))
            }
            _ => None,
        };
        let mut state = self.state();
        self.adopt_votes(&mut state, shard, led.is_some())?;
        let floor = state.ledger.tick();
        state.roles.open(shard, floor);
        state.broken.remove(&shard);
        // Besides the catalog itself, the shard may have rows of tables that have been dropped.
        self.catalog.invalidate();
        if let Some((placement, start)) = led {
            state.roles.lead(shard, placement, start);
            tracing::debug!("opened {} as its primary", name_shards(&[shard]));
        }
        Ok(())
    }

    /// Brings the ledger up to the transactions that are prepared in a live shard.
    pub(super) fn adopt_votes(&self, state: &mut State, shard: ShardId, released: bool) -> Result<()> {
        let prepared = self.store.prepared(shard)?;
        if state.ledger.parts(shard).any(|part| part.tables.contains(&crate::catalog::TABLE)) {
            self.catalog.invalidate();
        }
        state.ledger.adopt(
            shard,
            prepared.into_iter().map(|found| (found.transaction, found.vote, found.tables)),
            released,
        );
        Ok(())
    }

    /// Takes a shard out of memory. If it `is_sound` and no outcome is awaited there, earlier snapshots keep its rows.
    pub(crate) fn close(&self, shard: ShardId, is_sound: bool) {
        let rows = self.store.cool(shard);
        let mut state = self.state();
        let is_whole = is_sound && state.ledger.parts(shard).all(|part| part.vote.is_none());
        state.ledger.adopt(shard, [], false);
        if let (Some(open), Some(rows)) = (state.roles.close(shard), rows) {
            // One that serves no snapshot is listed all the same, so that its files leave the page cache.
            let served_until = open.served_until.filter(|_| is_whole).unwrap_or_default();
            state.former.push(Arc::new(Former { shard, floor: open.floor, served_until, rows }));
        }
    }

    /// Frees the closed shards that no snapshot can still need.
    pub(crate) async fn free_former_shards(self: &Arc<Self>) -> Result<()> {
        let unneeded: Vec<_> = {
            let mut state = self.state();
            let horizon = state.ledger.horizon();
            state.former.extract_if(.., |former| former.served_until < horizon.epoch).collect()
        };
        if unneeded.is_empty() {
            return Ok(());
        }
        let free = move |node: &Node| {
            let shards: Vec<_> = unneeded.into_iter().map(|former| former.shard).collect();
            shards.into_iter().for_each(|shard| node.store.evict(shard));
            Ok(())
        };
        self.blocking(free).await
    }
}
