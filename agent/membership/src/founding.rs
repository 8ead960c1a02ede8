//! How an empty node comes by a cluster: it joins one that it finds, or founds one.
//!
//! Only the first founder by name ever founds, and only when every founder and every `--join` address has just
//! answered that it has no cluster. It does so alone, as the one voter, and tells nobody until that is on its disk.
//! The other founders then join as anyone does, and find that they are already members.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::join_all;
use gridiron_shared::config::Config;
use gridiron_shared::{Error, Result, bail};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use crate::control::Introduction;
use crate::directory::Card;
use crate::discovery::Survey;
use crate::limits::GOSSIP_INTERVAL;
use crate::raft::{self, Command, Raft, RaftFile, Stamped};
use crate::transport::Failure;
use crate::{ClusterId, Core, ScramCredential, Settings};

/// What founders must agree on, since it cannot be changed afterwards.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Charter {
    founders: Vec<String>,
    shards: u16,
    backups: u8,
    time_zone: String,
}

impl Charter {
    pub fn of(config: &Config) -> Charter {
        let Config { founders, shards, backups, time_zone, .. } = config.clone();
        Charter { founders, shards, backups, time_zone }
    }
}

impl Core {
    /// Returns once this node has a cluster, or has been refused one.
    pub async fn find_cluster(self: &Arc<Self>) -> Result<()> {
        let mut others = self.directory().watch_others();
        loop {
            others.mark_unchanged();
            let mut survey = self.survey().await?;
            if survey.answers.iter().all(|other| other.card.cluster.is_none()) {
                survey.answers.extend(self.probe_founders().await);
            }
            if let Some(cluster) = survey.answers.iter().find_map(|other| other.card.cluster) {
                if self.join(cluster).await? {
                    return Ok(());
                }
                self.set_awaited(vec![format!("a quorum of cluster {cluster}")]);
            } else {
                let (founders, awaited) = self.muster(&survey)?;
                if awaited.is_empty() {
                    return self.found(&founders).await;
                }
                self.set_awaited(awaited);
            }
            let _ = timeout(GOSSIP_INTERVAL, others.changed()).await;
        }
    }

    /// Founders need not be in `--join`: gossip tells where they are.
    async fn probe_founders(&self) -> Vec<Introduction> {
        let founders = self.directory().up().into_iter().filter(|card| self.config.founders.contains(&card.name));
        join_all(founders.map(|card| self.control.probe(card.addresses.cluster))).await.into_iter().flatten().collect()
    }

    /// The founders that are present, and what this node would have to wait for before founding.
    fn muster(&self, survey: &Survey) -> Result<(Vec<Card>, Vec<String>)> {
        let own = self.introduction(self.directory().id);
        let present: BTreeMap<_, _> = survey.answers.iter().chain([&own]).map(|node| (node.card.id, node)).collect();
        let named = |name: &str| Vec::from_iter(present.values().copied().filter(|node| node.card.name == name));
        if let Some(elder) = named(&own.card.name).iter().find(|node| node.card.generation < own.card.generation) {
            let address = elder.card.addresses.cluster;
            bail!(CONFIG_FILE_ERROR, "the node at {address} already has the name {}", own.card.name);
        }
        let (mut founders, mut awaited) = (Vec::new(), Vec::new());
        for name in &self.config.founders {
            match named(name)[..] {
                [] => awaited.push(name.clone()),
                [founder] if founder.charter == own.charter || !self.config.founders.contains(&own.card.name) => {
                    founders.push(founder.card.clone());
                }
                [_] => awaited.push(format!("{name} (its founders, shards, backups or time zone differ)")),
                _ => awaited.push(format!("{name} (two nodes have this name)")),
            }
        }
        awaited.extend(survey.unanswered.iter().map(|(address, failure)| match failure {
            Failure::Absent => address.to_string(),
            _ => format!("{address} ({failure})"),
        }));
        match self.config.founders.first() {
            Some(first) if awaited.is_empty() && *first != own.card.name => awaited.push(first.clone()),
            None if awaited.is_empty() => awaited.push("a cluster at a --join address".into()),
            _ => {}
        }
        Ok((founders, awaited))
    }

    fn set_awaited(&self, awaited: Vec<String>) {
        let mut shown = self.awaited.lock();
        if *shown != awaited {
            tracing::info!("waiting for {}", awaited.join(", "));
            *shown = awaited;
        }
    }

    pub async fn found(self: &Arc<Self>, founders: &[Card]) -> Result<()> {
        let cluster = ClusterId(rand::random());
        let mut settings = Settings { cluster: Some(cluster), ..(*self.proposed_settings).clone() };
        if settings.admin.is_none() {
            settings.admin = Some(ScramCredential::new(&self.home.admin_password()?));
        }
        let raft = self.start_raft(true).await?;
        let id = self.directory().id.0;
        raft.initialize(BTreeSet::from([id])).await.map_err(Error::internal)?;
        raft.trigger().elect(false).await.map_err(Error::internal)?;
        raft.wait(None).current_leader(id, "to found").await.map_err(Error::internal)?;
        let founders = founders.iter().map(|card| (card.id, card.member())).collect();
        let found = Command::Found { settings, backups: self.config.backups, founders };
        let committed = raft.client_write(Stamped::now(found)).await.map_err(Error::internal)?;
        committed.data.and_then(|outcome| outcome.refusal).map_or(Ok(()), Err)?;
        tracing::info!("founded cluster {cluster}");
        self.adopt(cluster, raft).await
    }

    /// Returns false where the cluster could not decide.
    async fn join(self: &Arc<Self>, cluster: ClusterId) -> Result<bool> {
        let own = self.directory().own();
        let admit = Command::Admit { node: own.id, member: own.member(), replaces: None };
        let Ok(outcome) = self.commit(cluster, &admit).await else { return Ok(false) };
        outcome.refusal.map_or(Ok(()), Err)?;
        self.adopt(cluster, self.start_raft(true).await?).await?;
        tracing::info!("joined cluster {cluster}");
        Ok(true)
    }

    /// With `is_new`, it starts from nothing.
    pub async fn start_raft(self: &Arc<Self>, is_new: bool) -> Result<Raft> {
        let file = RaftFile::open(&self.home.raft_file(), is_new, self.control.transport.stop.clone()).await?;
        let _ = self.raft_file.set(file.clone());
        let core = self.clone();
        raft::start(file, self.control.clone(), Arc::new(move |applied| core.publish(applied))).await
    }

    /// Binds the data directory to the cluster for good. Until now no other node could reach this Raft member, so a
    /// crash before this point leaves a node that is still empty.
    async fn adopt(&self, cluster: ClusterId, raft: Raft) -> Result<()> {
        let known = self.directory().up().into_iter().map(|card| (card.id, card.addresses.cluster)).collect();
        self.save_identity(|identity| (identity.cluster, identity.addresses) = (Some(cluster), known)).await?;
        let _ = self.raft.set(raft);
        self.awaited.lock().clear();
        self.directory().revise_own(|card| card.cluster = Some(cluster));
        Ok(())
    }
}
