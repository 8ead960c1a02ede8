//! The nodes that this one has heard of: what each says about itself, and whether it still answers.
//!
//! Cards arrive at first hand in the handshake, and at second hand by gossip. Either way they come from a holder of
//! the secret.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use gridiron_cluster::Member;
use gridiron_shared::NodeId;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, watch};

use crate::limits::{DOWN_AFTER_ROUNDS, SUSPECT_AFTER_ROUNDS};
use crate::{Addresses, ClusterId, Load};

/// What one run of a node says about itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Card {
    pub id: NodeId,
    /// When the run began, in microseconds. It tells runs apart; a clock set back costs nothing but a connection.
    pub generation: u64,
    /// Counts this run's changes to the card.
    pub revision: u64,
    pub name: String,
    pub zone: Option<String>,
    pub spare: bool,
    pub addresses: Addresses,
    pub version: String,
    pub cluster: Option<ClusterId>,
    pub load: Load,
}

impl Card {
    pub fn member(&self) -> Member {
        Member::new(&self.name, self.zone.clone(), self.spare)
    }

    /// The other node's cluster, if each of the two has one and they differ.
    pub fn foreign_cluster(&self, other: Option<ClusterId>) -> Option<ClusterId> {
        other.filter(|other| self.cluster.is_some_and(|own| own != *other))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Itself,
    Gossip,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    /// None for a node that is expected and has not been heard of.
    pub card: Option<Card>,
    /// Whether this run has been in touch itself.
    met: bool,
    silent_rounds: u32,
    /// Whether its address refuses connections, or has been taken by another.
    pub vacated: bool,
    /// How many times the connections with it have been given up.
    severances: u64,
}

impl Entry {
    pub fn is_silent(&self) -> bool {
        self.silent_rounds >= DOWN_AFTER_ROUNDS
    }

    pub fn is_down(&self) -> bool {
        self.vacated || self.is_silent()
    }

    pub fn is_in_doubt(&self) -> bool {
        self.vacated || self.silent_rounds >= SUSPECT_AFTER_ROUNDS
    }

    pub fn is_up(&self) -> bool {
        self.met && !self.is_in_doubt()
    }

    fn answers(&mut self) {
        (self.met, self.silent_rounds, self.vacated) = (true, 0, false);
    }
}

pub struct Directory {
    pub id: NodeId,
    own: watch::Sender<Card>,
    others: watch::Sender<BTreeMap<NodeId, Entry>>,
    /// Addresses to gossip with at once, so that nobody waits for a round to learn of a new node.
    greetings: mpsc::UnboundedSender<SocketAddr>,
}

impl Directory {
    pub fn new(own: Card) -> (Directory, mpsc::UnboundedReceiver<SocketAddr>) {
        let (greetings, to_greet) = mpsc::unbounded_channel();
        (Directory { id: own.id, own: watch::Sender::new(own), others: watch::Sender::default(), greetings }, to_greet)
    }

    pub fn own(&self) -> Card {
        self.own.borrow().clone()
    }

    pub fn cluster(&self) -> Option<ClusterId> {
        self.own.borrow().cluster
    }

    pub fn watch_own(&self) -> watch::Receiver<Card> {
        self.own.subscribe()
    }

    pub fn revise_own(&self, change: impl FnOnce(&mut Card)) {
        self.own.send_if_modified(|card| {
            let before = card.clone();
            change(card);
            card.revision += u64::from(*card != before);
            *card != before
        });
    }

    pub fn others(&self) -> BTreeMap<NodeId, Entry> {
        self.others.borrow().clone()
    }

    pub fn watch_others(&self) -> watch::Receiver<BTreeMap<NodeId, Entry>> {
        self.others.subscribe()
    }

    pub fn entry(&self, node: NodeId) -> Entry {
        self.others.borrow().get(&node).cloned().unwrap_or_default()
    }

    /// The cards of the other nodes that are up.
    pub fn up(&self) -> Vec<Card> {
        self.others.borrow().values().filter(|entry| entry.is_up()).filter_map(|entry| entry.card.clone()).collect()
    }

    fn update(&self, node: NodeId, change: impl FnOnce(&mut Entry)) {
        if node != self.id {
            self.others.send_if_modified(|others| {
                let entry = others.entry(node).or_default();
                let before = entry.clone();
                change(entry);
                *entry != before
            });
        }
    }

    pub fn learn(&self, card: Card, source: Source) {
        if self.own.borrow().foreign_cluster(card.cluster).is_some() {
            return;
        }
        self.update(card.id, |entry| {
            let known = entry.card.as_ref().map(|known| (known.generation, known.revision));
            let is_same_run = known.is_some_and(|(generation, _)| generation == card.generation);
            if !is_same_run || (source == Source::Itself && !entry.is_up()) {
                self.greet(card.addresses.cluster);
            }
            let is_newer = known < Some((card.generation, card.revision));
            // Hearsay about another run never displaces the run that was met; the greeting settles which one lives.
            let replaces = if is_same_run { is_newer } else { source == Source::Itself || (is_newer && !entry.met) };
            if replaces {
                entry.card = Some(card);
            }
            if source == Source::Itself {
                entry.answers();
            }
        });
    }

    pub fn greet(&self, address: SocketAddr) {
        let _ = self.greetings.send(address);
    }

    /// Notes a request from `node`, which named `cluster` as its own.
    pub fn heard_from(&self, node: NodeId, cluster: Option<ClusterId>) {
        self.update(node, |entry| {
            if let Some(card) = &mut entry.card {
                card.cluster = card.cluster.or(cluster);
                entry.answers();
            }
        });
    }

    /// Notes who was found at an address, if anyone. No other node can be there.
    pub fn found_at(&self, address: SocketAddr, occupant: Option<NodeId>) {
        let is_there = |entry: &Entry| entry.card.as_ref().is_some_and(|card| card.addresses.cluster == address);
        for (node, _) in self.others().iter().filter(|(node, entry)| Some(**node) != occupant && is_there(entry)) {
            self.update(*node, |entry| entry.vacated = true);
        }
    }

    /// Ends a round of gossip, in which the runs in `live` were heard of. Silent nodes are forgotten, unless members.
    pub fn end_round(
        &self,
        live: &BTreeSet<(NodeId, u64)>,
        members: &BTreeSet<NodeId>,
        is_vouched_for: impl Fn(NodeId) -> bool,
    ) {
        let forget_after_rounds = 2 * DOWN_AFTER_ROUNDS;
        let nodes: BTreeSet<_> = self.others.borrow().keys().chain(members).copied().collect();
        for node in nodes {
            self.update(node, |entry| {
                let is_live = is_vouched_for(node)
                    || entry.card.as_ref().is_some_and(|card| live.contains(&(node, card.generation)));
                entry.silent_rounds = if is_live { 0 } else { forget_after_rounds.min(entry.silent_rounds + 1) };
            });
        }
        self.others.send_if_modified(|others| {
            others.retain(|node, entry| members.contains(node) || entry.silent_rounds < forget_after_rounds);
            false
        });
    }

    async fn wait_for(&self, node: NodeId, condition: impl Fn(&Entry) -> bool) {
        // With an entry, even a node that nobody has heard of falls silent in time.
        self.update(node, |_| {});
        let _ = self.others.subscribe().wait_for(|others| others.get(&node).is_some_and(&condition)).await;
    }

    /// Notes that the cluster has just called `node` up, whatever gossip has heard.
    pub fn vouch_for(&self, node: NodeId) {
        self.update(node, |entry| entry.silent_rounds = 0);
    }

    /// Ends the connections that there are with `node`, and the waits for it to be `lost`.
    pub fn sever(&self, node: NodeId) {
        self.update(node, |entry| entry.severances += 1);
    }

    /// Ends when `node` is next severed, or has been silent for long enough that gossip calls it down.
    pub fn lost(&self, node: NodeId) -> impl Future<Output = ()> {
        let severances = self.entry(node).severances;
        self.wait_for(node, move |entry| entry.is_silent() || entry.severances != severances)
    }

    /// The node's cluster port, waiting to hear of it if need be. None if it is silent and was never heard of.
    pub async fn address_of(&self, node: NodeId) -> Option<SocketAddr> {
        if node == self.id {
            return Some(self.own.borrow().addresses.cluster);
        }
        self.wait_for(node, |entry| entry.card.is_some() || entry.is_silent()).await;
        self.entry(node).card.map(|card| card.addresses.cluster)
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn card(id: u64, generation: u64) -> Card {
        let address = SocketAddr::from(([127, 26, 0, id as u8], generation as u16));
        Card {
            id: NodeId(id),
            generation,
            revision: 0,
            name: format!("n{id}"),
            zone: None,
            spare: false,
            addresses: Addresses { sql: address, cluster: address, http: address },
            version: "1.0.0".into(),
            cluster: Some(ClusterId(1)),
            load: Load::default(),
        }
    }

    #[test]
    fn the_run_that_was_met_wins_even_if_the_clock_went_back() {
        let (directory, mut greeted) = Directory::new(card(1, 1));
        let heard = [(50, Source::Gossip), (40, Source::Gossip), (30, Source::Itself), (60, Source::Gossip)];
        for ((generation, source), kept) in heard.into_iter().zip([50, 50, 30, 30]) {
            directory.learn(card(2, generation), source);
            assert_eq!(directory.entry(NodeId(2)).card, Some(card(2, kept)));
            assert_eq!(greeted.try_recv(), Ok(card(2, generation).addresses.cluster));
        }
    }

    #[test]
    fn silence_raises_suspicion_and_then_only_members_are_remembered() {
        let (directory, _) = Directory::new(card(1, 1));
        (2..=4).for_each(|id| directory.learn(card(id, 7), Source::Itself));
        directory.learn(Card { cluster: Some(ClusterId(2)), ..card(5, 7) }, Source::Gossip);
        let (live, members) = ([(NodeId(2), 7), (NodeId(3), 6)].into(), [NodeId(3)].into());
        for round in 1..=2 * DOWN_AFTER_ROUNDS {
            directory.end_round(&live, &members, |_| false);
            let entry = directory.entry(NodeId(3));
            assert_eq!((entry.is_up(), entry.is_down()), (round < SUSPECT_AFTER_ROUNDS, round >= DOWN_AFTER_ROUNDS));
        }
        assert_eq!(directory.up(), [card(2, 7)]);
        assert_eq!(Vec::from_iter(directory.others().into_keys()), [NodeId(2), NodeId(3)]);
    }
}
