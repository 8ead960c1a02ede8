//! Sends entries to the copies. One task for each other node carries all that is waiting for it in one request, which
//! that node makes durable with one sync.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use gridiron_shared::{Epoch, Mark, NodeId, Result, ShardId};
use gridiron_store::{Logged, Shipment, moved};
use tokio::sync::Notify;

use crate::limits::UPKEEP_TICK;
use crate::messages::{Reply, Request};
use crate::node::{Node, State};

/// How often a copy that gets no entries is asked whether it is still whole.
const PROBE_INTERVAL: Duration = Duration::from_secs(1);

/// About the most that one request carries.
const REQUEST_BYTES: usize = 8 << 20;

impl Node {
    /// Makes sure that every node which follows a shard led here has a link.
    pub(super) fn start_links(self: &Arc<Self>) {
        let state = self.state();
        let mut links = self.links.lock();
        for node in state.roles.reigns().flat_map(|(_, reign)| reign.followers()) {
            let wake = links.entry(node).or_insert_with(|| {
                let wake = Arc::new(Notify::new());
                self.host.spawn(Box::pin(self.clone().run_link(node, wake.clone())));
                wake
            });
            wake.notify_one();
        }
    }

    /// The size of the entries that this node holds in memory because some copy lacks them.
    pub fn backlog_bytes(&self) -> usize {
        self.store.backlog_bytes()
    }

    /// Says that these shards have new entries.
    pub(crate) fn wake_links(&self, shards: impl Iterator<Item = ShardId>) {
        let mut shards = shards.peekable();
        if shards.peek().is_some() {
            let state = self.state();
            let followers = shards.filter_map(|shard| state.roles.reign(shard)).flat_map(|reign| reign.followers());
            let links = self.links.lock();
            followers.filter_map(|node| links.get(&node)).for_each(|wake| wake.notify_one());
        }
    }

    /// Returns once every copy that counts has these entries on disk. Fails if one of their reigns ends first.
    pub(crate) async fn copied(&self, logged: &Logged) -> Result<()> {
        self.until(|state| {
            let is_durable = |&(shard, reign, index)| match state.roles.reign_mut(shard, reign) {
                Some(reign) => reign.is_durable(index).then_some(Ok(())),
                None => Some(Err(moved(shard))),
            };
            logged.marks.iter().map(is_durable).collect()
        })
        .await
    }

    /// Whether every copy that counts has all of a shard's entries.
    pub(crate) fn is_delivered(&self, state: &State, shard: ShardId) -> bool {
        state.roles.reign(shard).is_none_or(|reign| reign.is_durable(self.store.last_to_ship(shard).unwrap_or(0)))
    }

    /// Runs for as long as `node` follows any shard that is led here.
    async fn run_link(self: Arc<Self>, node: NodeId, wake: Arc<Notify>) {
        let (mut probed, mut interval) = ((self.host.now(), Epoch::default()), PROBE_INTERVAL);
        while !self.is_shut_down.load(Ordering::Relaxed) {
            // A change of the map may be the copy's restart, after which it waits to be asked.
            let (now, map) = (self.host.now(), self.map());
            let is_probe = now >= probed.0 + interval || map.epoch != probed.1;
            let Some(shipments) = self.shipments(node, is_probe) else { return };
            if shipments.is_empty() {
                self.within(interval, wake.notified()).await;
                continue;
            }
            let last = |shipment: &Shipment| shipment.entries.last().map_or(0, |entry| entry.mark.index);
            let sent: Vec<_> =
                shipments.iter().map(|shipment| (shipment.shard, shipment.reign, last(shipment))).collect();
            match self.call(node, Request::Append(shipments)).await {
                Ok(Reply::Appended { marks, has_room }) => {
                    self.acknowledge(node, sent.into_iter().zip(marks), has_room);
                    probed = if is_probe { (now, map.epoch) } else { probed };
                    interval = if has_room { PROBE_INTERVAL } else { UPKEEP_TICK };
                }
                _ => self.pause_after(&map).await,
            }
        }
    }

    /// What `node` is to be sent. If it follows nothing, its link is ended.
    fn shipments(&self, node: NodeId, is_probe: bool) -> Option<Vec<Shipment>> {
        let mut state = self.state();
        let (mut shipments, mut room, mut is_follower) = (Vec::new(), REQUEST_BYTES, false);
        for (shard, reign) in state.roles.reigns().filter(|(_, reign)| reign.followers().any(|other| other == node)) {
            is_follower = true;
            let acknowledged = reign.acknowledged(node);
            // Each shard gets at least one entry in, so that a busy one starves no other.
            let entries = acknowledged.map_or(Vec::new(), |index| self.store.entries_after(shard, index, room.max(1)));
            room = room.saturating_sub(entries.iter().map(|entry| entry.size_bytes()).sum());
            if !entries.is_empty() || reign.awaits_greeting(node) || (is_probe && acknowledged.is_some()) {
                shipments.push(Shipment { shard, reign: reign.epoch, expected: reign.expected_of(node), entries });
            }
        }
        if !is_follower {
            self.links.lock().remove(&node);
            state.full.remove(&node);
        }
        is_follower.then_some(shipments)
    }

    fn acknowledge(
        &self,
        node: NodeId,
        replies: impl Iterator<Item = ((ShardId, Epoch, u64), Option<Mark>)>,
        has_room: bool,
    ) {
        let mut state = self.state();
        _ = if has_room { state.full.remove(&node) } else { state.full.insert(node) };
        let mut is_news = false;
        for ((shard, epoch, sent), mark) in replies {
            let Some(reign) = state.roles.reign_mut(shard, epoch) else { continue };
            let was_greeting = reign.awaits_greeting(node);
            reign.acknowledge(node, mark, sent);
            self.store.delivered(shard, reign.delivered());
            is_news |= was_greeting || reign.acknowledged(node).is_none();
        }
        drop(state);
        if is_news { self.announce() } else { self.state_changed.notify_waiters() }
    }
}
