//! A copy's side: logging a primary's entries, fetching its arenas, and taking its images.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use gridiron_cluster::ClusterMap;
use gridiron_cluster::roles::Role;
use gridiron_shared::{Epoch, Error, NodeId, Result, ShardId, SqlState};
use gridiron_store::{ArenaId, Image, Incoming, Shipment, moved};

use crate::messages::{Parcel, Reply, Request, unexpected_reply};
use crate::node::Node;

/// An arena is fetched in pieces of this size, this many at a time.
const PIECE_BYTES: usize = 1 << 20;
const PIECES_AT_ONCE: usize = 4;

impl Node {
    /// The primary of a shard, if this node is to follow it in `reign`.
    fn primary_to_follow(&self, map: &ClusterMap, shard: ShardId, reign: Epoch) -> Result<NodeId> {
        let placement = map.placement(shard).filter(|placement| placement.reign == reign);
        let placement = placement
            .filter(|placement| placement.copies.contains(&self.id()) || placement.target.contains(&self.id()));
        placement.map(|placement| placement.primary).ok_or_else(|| moved(shard))
    }

    /// Waits until this node has closed those of the shards that it led and no longer should.
    async fn await_deposition(&self, shards: &[ShardId]) {
        self.until_cluster(|| {
            let roles = &self.state().roles;
            let lingers =
                |&shard: &ShardId| matches!(roles.role(shard), Role::Primary(_)) && roles.reign(shard).is_none();
            (!shards.iter().any(lingers)).then_some(())
        })
        .await;
    }

    pub(crate) async fn append(self: &Arc<Self>, shipments: Vec<Shipment>) -> Result<Reply> {
        let (map, shards) = (self.map(), shipments.iter().map(|shipment| shipment.shard).collect::<Vec<_>>());
        self.await_deposition(&shards).await;
        let is_current = |shipment: &Shipment| self.primary_to_follow(&map, shipment.shard, shipment.reign).is_ok();
        let current: Vec<_> = shipments.into_iter().filter(is_current).collect();
        let accepted: Vec<_> = current.iter().map(|shipment| shipment.shard).collect();
        let expected = current.last().filter(|last| last.shard == ShardId::REPLICATED).map(|last| last.expected);
        let is_full = |error: Error| error.state == SqlState::DISK_FULL;
        let follow = move |node: &Node| Ok((node.store.follow(current)?, !node.store.check_room().is_err_and(is_full)));
        let (followed, has_room) = self.blocking(follow).await?;
        if followed.tables.contains(&crate::catalog::TABLE) {
            self.catalog.invalidate();
        }
        if let Some(expected) = expected {
            self.note_replicated_votes();
            if followed.marks.last().copied().flatten().is_some_and(|mark| mark.index >= expected) {
                self.note_vouched_for();
            }
        }
        let mark = |shard| followed.marks[accepted.binary_search(shard).ok()?];
        Ok(Reply::Appended { marks: shards.iter().map(mark).collect(), has_room })
    }

    fn note_vouched_for(&self) {
        if !std::mem::replace(&mut self.state().roles.is_vouched_for, true) {
            self.announce();
        }
    }

    /// Readers here must wait for a prepared write from before the reply leaves, whose clock its commit will be above.
    fn note_replicated_votes(&self) {
        let (shard, mut state) = (ShardId::REPLICATED, self.state());
        if state.roles.role(shard) == Role::Reader && self.adopt_votes(&mut state, shard, false).is_err() {
            state.roles.close(shard);
            state.ledger.adopt(shard, [], false);
            self.cluster_changed.notify_waiters();
        }
        self.state_changed.notify_waiters();
    }

    pub(crate) async fn receive(self: &Arc<Self>, shard: ShardId, reign: Epoch, parcel: Parcel) -> Result<()> {
        let primary = self.primary_to_follow(&self.map(), shard, reign)?;
        self.await_deposition(&[shard]).await;
        let arenas = match &parcel {
            Parcel::Arenas(arenas) => arenas.clone(),
            Parcel::Image(image) => image.arenas.clone(),
            Parcel::Checkpoint(checkpoint) if self.store.wants(shard, checkpoint) => checkpoint.image.arenas.clone(),
            Parcel::Checkpoint(_) => BTreeSet::new(),
        };
        for arena in self.blocking(move |node| node.store.expect(shard, reign, &arenas)).await? {
            self.fetch(primary, shard, arena).await?;
        }
        match parcel {
            Parcel::Arenas(_) => Ok(()),
            Parcel::Image(image) => self.install(shard, reign, image).await,
            Parcel::Checkpoint(checkpoint) => {
                self.blocking(move |node| node.store.refresh(shard, reign, checkpoint)).await
            }
        }
    }

    async fn install(self: &Arc<Self>, shard: ShardId, reign: Epoch, image: Image) -> Result<()> {
        let _turning = self.turning.lock().await;
        self.primary_to_follow(&self.map(), shard, reign)?;
        let install = move |node: &Node| {
            node.close(shard, false);
            node.store.install(shard, reign, image)
        };
        let installed = self.blocking(install).await;
        if installed.is_ok() && shard == ShardId::REPLICATED {
            self.note_vouched_for();
        }
        self.announce();
        installed
    }

    /// Copies an arena from another node, checks it and makes it durable.
    pub(crate) async fn fetch(self: &Arc<Self>, from: NodeId, shard: ShardId, arena: ArenaId) -> Result<()> {
        let incoming = Arc::new(self.blocking(move |node| node.store.begin_receiving(shard, arena)).await?);
        let length = self.fetch_piece(from, shard, arena, 0, incoming.clone()).await?;
        let offsets = (PIECE_BYTES as u64..length).step_by(PIECE_BYTES);
        let pieces: Vec<_> =
            offsets.map(|offset| self.fetch_piece(from, shard, arena, offset, incoming.clone())).collect();
        stream::iter(pieces).buffered(PIECES_AT_ONCE).try_collect::<Vec<_>>().await?;
        self.blocking(move |node| node.store.finish_receiving(&incoming)).await
    }

    /// Gives the arena's whole length.
    async fn fetch_piece(
        self: &Arc<Self>,
        from: NodeId,
        shard: ShardId,
        arena: ArenaId,
        offset: u64,
        incoming: Arc<Incoming>,
    ) -> Result<u64> {
        let Reply::Bytes { bytes, whole_length } = self.call(from, Request::Read(shard, arena, offset)).await? else {
            return Err(unexpected_reply());
        };
        self.blocking(move |_| incoming.write_at(&bytes, offset)).await.map(|()| whole_length)
    }

    pub(crate) async fn read_arena(self: &Arc<Self>, shard: ShardId, arena: ArenaId, offset: u64) -> Result<Reply> {
        let read = self.blocking(move |node| node.store.read_arena(shard, arena, offset, PIECE_BYTES));
        read.await.map(|(bytes, whole_length)| Reply::Bytes { bytes, whole_length })
    }

    /// Removes the copies that the map neither counts on nor plans, once their shards are where they belong.
    pub(crate) async fn remove_surplus(self: &Arc<Self>) -> Result<()> {
        for shard in self.blocking(|node| node.store.shards_on_disk()).await? {
            let (_turning, map) = (self.turning.lock().await, self.map());
            let is_surplus = map.placement(shard).is_some_and(|placement| {
                let is_whole = placement.target.iter().all(|&node| map.is_up(node) && map.holds(node, shard));
                is_whole && !map.holds(self.id(), shard)
            });
            if is_surplus {
                let remove = move |node: &Node| {
                    node.close(shard, true);
                    node.store.remove(shard)
                };
                self.blocking(remove).await?;
            }
        }
        Ok(())
    }
}
