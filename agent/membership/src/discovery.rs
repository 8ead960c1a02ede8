//! Calling the addresses at which other nodes should be: those in `--join`, and those remembered from the last run.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use gridiron_shared::config::Address;
use gridiron_shared::{Error, NodeId, Result, SqlState, bail};
use tokio::net::lookup_host;
use tokio::time::{sleep, timeout};

use crate::Core;
use crate::control::Introduction;
use crate::limits::{GOSSIP_INTERVAL, HANDSHAKE_TIMEOUT};
use crate::transport::Failure;

/// What the `--join` addresses said.
#[derive(Default)]
pub struct Survey {
    pub answers: Vec<Introduction>,
    /// The addresses that gave no answer, and why.
    pub unanswered: BTreeMap<Address, Failure>,
}

impl Core {
    /// Asks every `--join` address, stopping at the first that is another node with a cluster. Fails where there is
    /// none, and a working cluster turns this node away.
    pub async fn survey(&self) -> Result<Survey> {
        let mut survey = Survey::default();
        let ask = async |address: &Address| (address.clone(), self.probe_host(address).await);
        let mut asked: FuturesUnordered<_> = self.config.join.iter().map(ask).collect();
        while let Some((address, replies)) = asked.next().await {
            match replies {
                Ok(answers) => survey.answers.extend(answers),
                Err(failure) => drop(survey.unanswered.insert(address, failure)),
            }
            if survey.answers.iter().any(|other| other.card.cluster.is_some() && other.card.id != self.directory().id) {
                return Ok(survey);
            }
        }
        // A stranger that is itself waiting may be the one that is wrongly configured.
        match survey.unanswered.iter().find(|(_, failure)| matches!(failure, Failure::Stranger { running: true, .. })) {
            Some((address, failure)) => {
                let message = format!("refused by the node at {address}: {failure}");
                Err(Error::new(SqlState::INVALID_AUTHORIZATION_SPECIFICATION, message))
            }
            None => Ok(survey),
        }
    }

    /// A name may stand for several nodes, or for addresses of which the node binds one.
    async fn probe_host(&self, address: &Address) -> Result<Vec<Introduction>, Failure> {
        let found = timeout(HANDSHAKE_TIMEOUT, lookup_host((address.host.as_str(), address.port))).await;
        let sockets = found.map_err(|_| Failure::Broken("its name could not be looked up in time".into()))??;
        let (mut answers, mut failure) = (Vec::new(), Failure::Absent);
        for reply in join_all(sockets.map(|socket| self.control.probe(socket))).await {
            match reply {
                Ok(answer) => answers.push(answer),
                Err(Failure::Absent) => {}
                Err(other) => failure = other,
            }
        }
        // One that stays silent may have a cluster, which matters unless another has shown one.
        let is_settled = matches!(failure, Failure::Absent) || answers.iter().any(|other| other.card.cluster.is_some());
        if is_settled && !answers.is_empty() { Ok(answers) } else { Err(failure) }
    }

    /// Fails if this data directory is a copy of one whose agent still runs at its old address.
    pub async fn check_for_original(&self) -> Result<()> {
        let own = self.directory().own();
        let former = self.identity.lock().addresses.get(&own.id).copied();
        if let Some(address) = former.filter(|address| *address != own.addresses.cluster)
            && let Ok(Introduction { card, .. }) = self.control.probe(address).await
            && card.id == own.id
            && card.generation != own.generation
        {
            bail!(
                CONFIG_FILE_ERROR,
                "the data directory is a copy of that of node {}, running at {address}",
                card.name
            );
        }
        Ok(())
    }

    /// Fails if the cluster has no place for this node: it has left, or a running member has its name. Otherwise it
    /// returns the members that it has met.
    pub async fn check_welcome(&self) -> Result<Vec<Introduction>> {
        let (survey, remembered) = tokio::join!(self.survey(), self.first_member_to_answer());
        let met: Vec<_> = survey?.answers.into_iter().chain(remembered).collect();
        for introduction in &met {
            self.heed(introduction)?;
            if let (None, Some((namesake, address))) = (self.directory().cluster(), introduction.namesake)
                && self.control.probe(address).await.is_ok_and(|found| found.card.id == namesake)
            {
                bail!(
                    CONFIG_FILE_ERROR,
                    "the cluster already has a node with the name {}",
                    self.directory().own().name
                );
            }
        }
        Ok(met)
    }

    /// Fails if a node that is running belongs to the other side of a split, both of which were recovered.
    pub fn check_lineage(&self, met: &[Introduction]) -> Result<()> {
        let own = self.control.lineage.lock().clone();
        let is_kin = |other: &&Introduction| own.descends_from(&other.lineage) || other.lineage.descends_from(&own);
        met.iter().find(|other| !is_kin(other)).map_or(Ok(()), |other| Err(self.estrangement(other.card.id)))
    }

    async fn first_member_to_answer(&self) -> Option<Introduction> {
        let probes = self.known_addresses().into_values().map(|address| self.control.probe(address));
        let mut replies: FuturesUnordered<_> = probes.collect();
        while let Some(reply) = replies.next().await {
            if reply.as_ref().is_ok_and(|other| other.card.cluster.is_some() && other.card.id != self.directory().id) {
                return reply.ok();
            }
        }
        None
    }

    /// Where the other members were last heard of.
    pub fn known_addresses(&self) -> BTreeMap<NodeId, SocketAddr> {
        let (mut addresses, map) = (self.identity.lock().addresses.clone(), self.map());
        let cards = self.directory().others().into_values().filter_map(|entry| entry.card);
        addresses.extend(
            cards.filter(|card| map.members.contains_key(&card.id)).map(|card| (card.id, card.addresses.cluster)),
        );
        addresses.remove(&self.directory().id);
        addresses
    }

    /// Takes note of what another node of this cluster knows, and fails if that is that this one has left.
    fn heed(&self, other: &Introduction) -> Result<()> {
        if other.card.cluster.is_none() || other.card.cluster != self.directory().cluster() {
            return Ok(());
        }
        self.compare_lineage(other.card.id, &other.lineage);
        other.departure.map_or(Ok(()), |departure| Err(self.departed(departure)))
    }

    /// While any member is missing, keeps calling everywhere that it might be. That also mends a split in gossip. A
    /// node with no lease calls them all, and so learns if it has been removed.
    pub async fn seek_members(&self) -> Result<()> {
        loop {
            let (directory, is_adrift) = (self.directory(), !self.lease.is_held());
            let is_missing = |node: &_| is_adrift || (*node != directory.id && !directory.entry(*node).is_up());
            if is_adrift || self.map().members.keys().any(is_missing) {
                let former = self.known_addresses().into_iter().filter(|(node, _)| is_missing(node));
                let probes = join_all(former.map(|(_, address)| self.control.probe(address)));
                let hosts = join_all(self.config.join.iter().map(|address| self.probe_host(address)));
                let (members, hosts) = tokio::join!(probes, hosts);
                members
                    .iter()
                    .flatten()
                    .chain(hosts.iter().flatten().flatten())
                    .try_for_each(|other| self.heed(other))?;
            }
            sleep(2 * GOSSIP_INTERVAL).await;
        }
    }

    /// Keeps the members' addresses in the identity file.
    pub async fn remember_members(&self) {
        let (mut others, mut maps) = (self.directory().watch_others(), self.published.map.subscribe());
        loop {
            let mut addresses: BTreeMap<_, SocketAddr> = self.identity.lock().addresses.clone();
            let seen = self.directory().up().into_iter().chain([self.directory().own()]);
            addresses.extend(seen.map(|card| (card.id, card.addresses.cluster)));
            let map = self.map();
            addresses.retain(|node, _| map.members.contains_key(node));
            if addresses != self.identity.lock().addresses
                && let Err(error) = self.save_identity(|identity| identity.addresses = addresses).await
            {
                self.control.transport.warn_seldom(error.to_string());
            }
            tokio::select! {
                _ = others.changed() => {}
                _ = maps.changed() => {}
            }
        }
    }
}
