//! What a node does once it serves a shard that it took over: it says so, and reads the shard's files into memory.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use gridiron_cluster::events::EventKind;
use gridiron_cluster::map::name_shards;
use gridiron_shared::{Epoch, ShardId};
use tokio::sync::mpsc;

use super::pace::Pace;
use crate::node::Node;

/// How long the disk is left to the writers that a failover has held up.
const WARMING_DELAY: Duration = Duration::from_secs(1);

impl Node {
    pub(crate) async fn tend_promoted_shards(self: &Arc<Self>) {
        let (to_warm, mut promoted) = mpsc::unbounded_channel();
        let report = async {
            let mut reported = BTreeMap::new();
            loop {
                let new = self.until_cluster(|| Some(self.newly_served(&mut reported)).filter(|new| !new.is_empty()));
                for (shard, reign) in new.await {
                    self.report(EventKind::Serving, Some(shard), format_args!("serves {}", name_shards(&[shard])));
                    let _ = to_warm.send((shard, reign, self.host.now() + WARMING_DELAY));
                }
            }
        };
        let warm = async {
            while let Some((shard, reign, due)) = promoted.recv().await {
                self.host.sleep(due.saturating_sub(self.host.now())).await;
                self.warm(shard, reign).await;
            }
        };
        tokio::join!(biased; report, warm);
    }

    /// The reigns that have been established since `reported`, but for those that began with the node's own start.
    fn newly_served(&self, reported: &mut BTreeMap<ShardId, Epoch>) -> Vec<(ShardId, Epoch)> {
        let state = self.state();
        let established = state.roles.reigns().filter(|(_, reign)| reign.is_established());
        let reigns = established.map(|(shard, reign)| (shard, reign.epoch));
        reigns
            .filter(|&(shard, reign)| {
                reported.insert(shard, reign) != Some(reign) && Some(&reign) != self.started.get()
            })
            .collect()
    }

    /// A backup's arenas are on the disk alone. Checking them brings them into the page cache before a query needs
    /// them, and has any damage mended while another copy may still be found.
    async fn warm(self: &Arc<Self>, shard: ShardId, reign: Epoch) {
        let pace = Pace::default();
        for arena in self.store.needed_arenas(shard) {
            if self.with_reign(shard, reign, |_| ()).is_ok() {
                let _ = pace.keep(self, self.blocking(move |node| node.store.check_arena(shard, arena))).await;
            }
        }
    }
}
