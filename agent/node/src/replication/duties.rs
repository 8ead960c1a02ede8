//! What a primary does for its in-sync copies besides shipping entries: sending images and checkpoints, dropping one
//! that holds writers up, and giving way to one that is longer.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::join_all;
use futures::stream::{FuturesUnordered, StreamExt};
use gridiron_cluster::MapChange;
use gridiron_cluster::replication::{Duty, Reign};
use gridiron_shared::{Epoch, NodeId, Result, ShardId, SqlState};
use gridiron_store::{ArenaId, moved};

use crate::host::unless;
use crate::limits::{REPLICATION_TICK, RETRY, SEND_AHEAD};
use crate::messages::{Parcel, Request};
use crate::node::{Node, State};

/// One copy of a shard, as its primary sees it in one reign.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Follower {
    pub shard: ShardId,
    pub reign: Epoch,
    pub node: NodeId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Job {
    Duty(Duty),
    Refresh,
}

impl Node {
    /// Does what is due, each job by itself, so that a slow copy holds up no other.
    pub(crate) async fn tend_copies(self: &Arc<Self>) {
        let (mut running, mut busy) = (FuturesUnordered::new(), BTreeSet::new());
        // The checkpoint that each copy was last given.
        let mut refreshed = BTreeMap::new();
        let mut tick = self.host.sleep(REPLICATION_TICK);
        loop {
            let changed = self.cluster_changed.notified();
            for (follower, job) in self.due_jobs(&mut refreshed) {
                if busy.insert((follower, job)) {
                    running.push(async move { (follower, job, self.run_job(follower, job).await) });
                }
            }
            tokio::select! {
                biased;
                Some((follower, job, checkpoint)) = running.next() => {
                    busy.remove(&(follower, job));
                    refreshed.extend(checkpoint.map(|count| (follower, count)));
                }
                () = &mut tick => {
                    tick = self.host.sleep(REPLICATION_TICK);
                    self.count_tick();
                }
                () = changed => {}
            }
        }
    }

    fn count_tick(&self) {
        let State { roles, has_lease, .. } = &mut *self.state();
        for (shard, epoch) in roles.reigns().map(|(shard, reign)| (shard, reign.epoch)).collect::<Vec<_>>() {
            let Some(reign) = roles.reign_mut(shard, epoch) else { continue };
            reign.tick(self.store.last_to_ship(shard).unwrap_or(0), *has_lease);
            // Under the lock, so that no copy is admitted meanwhile.
            if reign.followers().next().is_none() {
                self.store.unfollow(shard);
            }
        }
    }

    fn due_jobs(&self, refreshed: &mut BTreeMap<Follower, u64>) -> Vec<(Follower, Job)> {
        let (mut jobs, mut matching) = (Vec::new(), BTreeSet::new());
        let state = self.state();
        for (shard, reign) in state.roles.reigns() {
            let follower = |node| Follower { shard, reign: reign.epoch, node };
            jobs.extend(reign.duties().into_iter().map(|(node, duty)| (follower(node), Job::Duty(duty))));
            let copies = state.roles.map().placement(shard).into_iter().flat_map(|placement| &placement.copies);
            matching.extend(copies.filter(|&&node| reign.acknowledged(node).is_some()).map(|&node| follower(node)));
        }
        drop(state);
        refreshed.retain(|follower, _| matching.contains(follower));
        matching.retain(|follower| refreshed.get(follower) != Some(&self.store.checkpoint_count(follower.shard)));
        jobs.into_iter().chain(matching.into_iter().map(|follower| (follower, Job::Refresh))).collect()
    }

    /// Gives the number of the checkpoint that the copy has been given, if that was the job.
    async fn run_job(self: &Arc<Self>, follower: Follower, job: Job) -> Option<u64> {
        let Follower { shard, reign, node } = follower;
        let (map, count) = (self.map(), self.store.checkpoint_count(shard));
        let epoch = map.placement(shard).filter(|placement| placement.reign == reign)?.epoch;
        let result = match job {
            Job::Refresh => self.send_checkpoint(follower).await,
            Job::Duty(Duty::Install) => self.send_image(follower).await,
            Job::Duty(Duty::Drop) => {
                tracing::warn!("node {} holds up writes to shard {shard}, and is dropped from it", map.name_of(node));
                self.host.propose(MapChange::DropCopy { shard, epoch, node }).await
            }
            // Until it gives way this reign is not established, so it serves nothing whenever the change applies.
            Job::Duty(Duty::GiveWay) => self.give_way(follower, epoch).await,
        };
        if let Err(error) = &result {
            tracing::debug!(%error, "could not do {job:?} for shard {shard} on node {}", map.name_of(node));
            self.host.sleep(if job == Job::Refresh { 5 * REPLICATION_TICK } else { RETRY }).await;
        }
        (job == Job::Refresh && result.is_ok()).then_some(count)
    }

    async fn give_way(&self, Follower { shard, reign, node }: Follower, epoch: Epoch) -> Result<()> {
        // Were the longer copy dropped, the epoch would move on, and the proposal could no longer apply.
        let is_due = self.with_reign(shard, reign, |reign| reign.duties().contains(&(node, Duty::GiveWay)))?;
        if is_due { self.host.propose(MapChange::MovePrimary { shard, epoch, node }).await } else { Ok(()) }
    }

    pub(super) fn with_reign<T>(&self, shard: ShardId, reign: Epoch, work: impl FnOnce(&mut Reign) -> T) -> Result<T> {
        self.state().roles.reign_mut(shard, reign).map(work).ok_or_else(|| moved(shard))
    }

    /// Runs `work` unless the reign ends first.
    pub(super) async fn during_reign<T>(
        &self,
        shard: ShardId,
        reign: Epoch,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        unless(work, self.until_cluster(|| self.with_reign(shard, reign, |_| ()).err())).await?
    }

    pub(super) async fn send(
        self: &Arc<Self>,
        Follower { shard, reign, node }: Follower,
        parcel: Parcel,
    ) -> Result<()> {
        let arenas = match &parcel {
            Parcel::Arenas(arenas) => arenas.clone(),
            Parcel::Image(image) => image.arenas.clone(),
            Parcel::Checkpoint(checkpoint) => checkpoint.image.arenas.clone(),
        };
        let sent = self.during_reign(shard, reign, self.call(node, Request::Receive(shard, reign, parcel))).await;
        if sent
            .as_ref()
            .is_err_and(|error| [SqlState::DATA_CORRUPTED, SqlState::UNDEFINED_OBJECT].contains(&error.state))
        {
            // The copy checks what it fetches, so it may be the first to notice damage here.
            self.blocking(move |node| {
                arenas.into_iter().for_each(|arena| drop(node.store.check_arena(shard, arena)));
                Ok(())
            })
            .await?;
        }
        sent.map(drop)
    }

    /// Gives a copy the shard as it is now, after which entries flow to it.
    pub(super) async fn send_image(self: &Arc<Self>, follower: Follower) -> Result<()> {
        let Follower { shard, reign, node } = follower;
        // The arenas of transactions that have not voted are in no image, and their entries will soon need them.
        let export = move |node: &Node| Ok((node.store.export(shard, reign)?, node.store.arenas(shard, reign)?));
        let (image, arenas) = self.blocking(export).await?;
        let (index, staged) = (image.mark.index, &arenas - &image.arenas);
        self.send(follower, Parcel::Image(image)).await?;
        if !staged.is_empty() {
            // Those of a transaction that has since rolled back may be gone.
            let _ = self.send(follower, Parcel::Arenas(staged)).await;
        }
        self.with_reign(shard, reign, |reign| reign.installed(node, index))?;
        self.start_links();
        self.announce();
        Ok(())
    }

    async fn send_checkpoint(self: &Arc<Self>, follower: Follower) -> Result<()> {
        let Follower { shard, reign, node } = follower;
        let checkpoint = self.blocking(move |node| node.store.last_checkpoint(shard, reign)).await?;
        let index = checkpoint.image.mark.index;
        let has_entries =
            self.until(|state| match state.roles.reign_mut(shard, reign).and_then(|reign| reign.acknowledged(node)) {
                Some(acknowledged) => (acknowledged >= index).then_some(Ok(())),
                None => Some(Err(moved(shard))),
            });
        has_entries.await?;
        self.send(follower, Parcel::Checkpoint(checkpoint)).await
    }

    /// Has the copies fetch a transaction's arenas before the entry that names them, so that no other entry waits for
    /// that. Only a full disk is an error: a copy that lacks them for another reason is sent an image, or dropped.
    pub(crate) async fn send_ahead(
        self: &Arc<Self>,
        shard: ShardId,
        reign: Epoch,
        arenas: BTreeSet<ArenaId>,
    ) -> Result<()> {
        let followers: Vec<_> = self.with_reign(shard, reign, |reign| reign.followers().collect())?;
        let sends = followers.into_iter().map(async |node| {
            let follows = || self.with_reign(shard, reign, |reign| reign.followers().any(|other| other == node));
            let is_dropped = self.until_cluster(|| (follows() == Ok(false)).then_some(()));
            let sent = self.send(Follower { shard, reign, node }, Parcel::Arenas(arenas.clone()));
            unless(sent, self.within(SEND_AHEAD, is_dropped)).await.unwrap_or(Ok(()))
        });
        let errors = join_all(sends.collect::<Vec<_>>()).await.into_iter().filter_map(Result::err);
        errors.into_iter().find(|error| error.state == SqlState::DISK_FULL).map_or(Ok(()), Err)
    }
}
