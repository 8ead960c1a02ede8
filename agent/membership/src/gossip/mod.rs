//! Gossip, by chitchat: it spreads each node's card and notices silence. It never decides ownership.

pub mod tunnel;

use std::net::SocketAddr;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use chitchat::{ChitchatConfig, ChitchatHandle, ChitchatId, FailureDetectorConfig, ProtocolVersion};
use gridiron_shared::NodeId;
use tokio::sync::mpsc;
use tokio::time::{MissedTickBehavior, interval};

use crate::Core;
use crate::directory::{Card, Source};
use crate::encoding::{decode, encode};
use crate::limits::{DEAD_RUN_GRACE, GOSSIP_INTERVAL};

const CARD_KEY: &str = "card";

/// The detector misses a node after this many mean intervals between its heartbeats, several of which come each round.
const MISSED_INTERVALS: f64 = 12.0;

/// Gossips until that is no longer possible.
pub async fn run(
    core: &Arc<Core>,
    jobs: mpsc::Receiver<tunnel::Job>,
    to_greet: mpsc::UnboundedReceiver<SocketAddr>,
) -> anyhow::Result<()> {
    let (tunnel, carry) = tunnel::new(core.control.clone(), core.config.listen, (core.gossip_jobs.clone(), jobs));
    let own = core.directory().own();
    let handle = chitchat::spawn_chitchat(settings(&own), vec![(CARD_KEY.into(), to_text(&own))], &tunnel).await?;
    let transport = core.control.transport.clone();
    let _subscription = handle.chitchat().lock().await.subscribe_event(CARD_KEY, move |event| {
        if let Some(card) = BASE64_STANDARD.decode(event.value).ok().and_then(|bytes| decode(&bytes).ok()) {
            transport.directory.learn(card, Source::Gossip);
        }
    });
    tokio::select! {
        end = carry => end,
        end = handle.termination_watcher() => end,
        end = keep_directory(core, &handle, own, to_greet) => end,
    }
}

async fn keep_directory(
    core: &Core,
    handle: &ChitchatHandle,
    mut published: Card,
    mut to_greet: mpsc::UnboundedReceiver<SocketAddr>,
) -> anyhow::Result<()> {
    let directory = core.directory();
    let mut own = directory.watch_own();
    own.mark_changed();
    let mut rounds = interval(GOSSIP_INTERVAL);
    rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            Some(address) = to_greet.recv() => handle.gossip(address)?,
            Ok(()) = own.changed() => {
                let card = directory.own();
                handle.with_chitchat(|chitchat| chitchat.self_node_state().set(CARD_KEY, to_text(&card))).await;
                // The other founders are waiting to hear of the cluster.
                if card.cluster != published.cluster {
                    directory.up().iter().for_each(|other| directory.greet(other.addresses.cluster));
                }
                published = card;
            }
            _ = rounds.tick() => {
                let run = |id: &ChitchatId| Some((NodeId(id.node_id.parse().ok()?), id.generation_id));
                let live = handle.with_chitchat(|chitchat| chitchat.live_nodes().filter_map(run).collect()).await;
                let (map, has_quorum) = (core.map(), core.has_quorum());
                // While the map is current it knows better than gossip does.
                let is_vouched_for = |node| has_quorum && map.is_up(node);
                directory.end_round(&live, &map.members.keys().copied().collect(), is_vouched_for);
            }
        }
    }
}

fn to_text(card: &Card) -> String {
    BASE64_STANDARD.encode(encode(card))
}

fn settings(own: &Card) -> ChitchatConfig {
    ChitchatConfig {
        chitchat_id: ChitchatId::new(own.id.to_string(), own.generation, own.addresses.cluster),
        // Clusters are kept apart by the cluster port, which also lets in the nodes that have none yet.
        cluster_id: String::new(),
        gossip_interval: GOSSIP_INTERVAL,
        listen_addr: own.addresses.cluster,
        // `discovery` calls the seeds, because their answers also decide on founding.
        seed_nodes: Vec::new(),
        failure_detector_config: FailureDetectorConfig {
            phi_threshold: MISSED_INTERVALS,
            sampling_window_size: 200,
            // A pause must not count as an ordinary interval, nor a young node get the default's five seconds.
            max_interval: 8 * GOSSIP_INTERVAL,
            initial_interval: GOSSIP_INTERVAL,
            dead_node_grace_period: DEAD_RUN_GRACE,
        },
        marked_for_deletion_grace_period: DEAD_RUN_GRACE,
        catchup_callback: None,
        extra_liveness_predicate: None,
        protocol_version: ProtocolVersion::V0,
    }
}

#[cfg(test)]
mod tests {
    use chitchat::transport::ChannelTransport;
    use gridiron_shared::limits::MAX_IDENTIFIER_BYTES;

    use super::*;
    use crate::Load;
    use crate::directory::tests::card;

    #[test]
    fn the_longest_card_is_under_a_kibibyte() {
        let (name, load) = ("n".repeat(MAX_IDENTIFIER_BYTES), Load { memory_bytes: u64::MAX, disk_bytes: u64::MAX });
        let longest = Card { zone: Some(name.clone()), name, load, revision: u64::MAX, ..card(u64::MAX, u64::MAX) };
        assert!(to_text(&longest).len() < 1024);
    }

    #[tokio::test]
    async fn a_young_node_is_given_no_longer_than_an_old_one_could_be() {
        let transport = ChannelTransport::with_mtu(65_507);
        let spawn = async |id| chitchat::spawn_chitchat(settings(&card(id, 1)), Vec::new(), &transport).await.unwrap();
        let (watcher, young) = (spawn(1).await, spawn(2).await);
        let patience = loop {
            young.gossip(watcher.chitchat_id().gossip_advertise_addr).unwrap();
            tokio::time::sleep(GOSSIP_INTERVAL / 10).await;
            let asked = watcher.with_chitchat(|chitchat| chitchat.failure_detection_timeout(young.chitchat_id()));
            if let Some(patience) = asked.await {
                break patience;
            }
        };
        let longest_interval = settings(&card(1, 1)).failure_detector_config.max_interval;
        assert!(patience <= longest_interval.mul_f64(MISSED_INTERVALS), "{patience:?}");
    }
}
