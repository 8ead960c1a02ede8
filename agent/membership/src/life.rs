//! The membership thread: a node's life from opening its data directory to stopping.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use bytes::Bytes;
use gridiron_cluster::ClusterMap;
use gridiron_shared::config::Config;
use gridiron_shared::{Epoch, Error, NodeId, Result, SqlState, bail};
use parking_lot::Mutex;
use tokio::net::{TcpListener, lookup_host};
use tokio::sync::{mpsc, oneshot, watch};

use crate::control::{Control, Envelope, Introduction, Request};
use crate::directory::{Card, Directory};
use crate::encoding::{decode, encode};
use crate::founding::Charter;
use crate::gossip::{self, tunnel};
use crate::home::{Home, Identity};
use crate::raft::{self, Command, Published, Raft};
use crate::transport::{Purpose, Transport};
use crate::{Addresses, ClusterId, Load, PeerState, Settings};

/// What the membership thread's tasks share, and what the rest of the node reads.
pub struct Core {
    pub config: Config,
    pub home: Arc<Home>,
    pub identity: Mutex<Identity>,
    pub control: Arc<Control>,
    pub gossip_jobs: mpsc::Sender<tunnel::Job>,
    /// Set once this node has a cluster.
    pub raft: OnceLock<Raft>,
    pub published: Published,
    pub proposed_settings: Arc<Settings>,
    pub awaited: Mutex<Vec<String>>,
    pub started: watch::Sender<Option<Epoch>>,
    pub changing_voters: tokio::sync::Mutex<()>,
}

/// Runs the node until it is stopped or fails. `opened` gets it as soon as it knows all that it can without a quorum.
pub async fn live(config: Config, opened: oneshot::Sender<(Arc<Core>, tokio::runtime::Handle)>) -> Result<()> {
    let address = config.cluster_address();
    let bound = TcpListener::bind(address).await;
    let listener = bound.map_err(|cause| Error::io(format!("could not bind the cluster port {address}"), &cause))?;
    let advertised = advertised_address(&config).await?;
    let home = Arc::new(Home::open(&config.data_dir)?);
    let identity = home.identity(&config)?;
    let secret = home.secret(&config, &identity)?;
    let (directory, to_greet) = Directory::new(own_card(&config, &identity, advertised));
    let transport = Arc::new(Transport::new(directory, &secret)?);
    let (gossip_jobs, queued_jobs) = tunnel::job_queue();
    let core = Arc::new(Core {
        home,
        identity: Mutex::new(identity),
        control: Arc::new(Control::new(transport.clone())),
        gossip_jobs,
        raft: OnceLock::new(),
        published: Published::default(),
        proposed_settings: Arc::new(Settings::proposed(&config)),
        awaited: Mutex::default(),
        started: watch::Sender::default(),
        changing_voters: tokio::sync::Mutex::default(),
        config,
    });
    let answerer = core.clone();
    transport.serve(Purpose::Control, move |caller, request| answerer.clone().answer(caller, request));
    let end = tokio::select! {
        end = core.be_a_member(opened) => end,
        end = gossip::run(&core, queued_jobs, to_greet) => end.map_err(|cause| Error::internal(format!("gossip: {cause:#}"))),
        () = transport.clone().listen(listener) => Ok(()),
        () = transport.stop.cancelled() => Ok(()),
    };
    transport.close();
    if let Some(raft) = core.raft.get() {
        let _ = raft.shutdown().await;
    }
    end
}

async fn advertised_address(config: &Config) -> Result<SocketAddr> {
    let advertise = &config.advertise;
    let found = lookup_host((advertise.host.as_str(), advertise.port)).await;
    let best = |address: &SocketAddr| (address.ip() != config.listen, address.is_ipv4() != config.listen.is_ipv4());
    match found.map(|addresses| addresses.min_by_key(best)) {
        Ok(Some(address)) => Ok(address),
        _ => bail!(CONFIG_FILE_ERROR, "the host {} has no address: give --advertise one that has", advertise.host),
    }
}

fn own_card(config: &Config, identity: &Identity, cluster: SocketAddr) -> Card {
    let at = |port| SocketAddr::new(cluster.ip(), port);
    Card {
        id: identity.id,
        generation: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_else(|before| before.duration()).as_micros() as u64,
        revision: 0,
        name: identity.name.clone(),
        zone: config.zone.clone(),
        spare: config.spare,
        addresses: Addresses { sql: at(config.sql_port), cluster, http: at(config.http_port) },
        version: env!("CARGO_PKG_VERSION").into(),
        cluster: identity.cluster,
        load: Load::default(),
    }
}

impl Core {
    pub fn directory(&self) -> &Directory {
        &self.control.transport.directory
    }

    pub fn map(&self) -> Arc<ClusterMap> {
        self.published.map.borrow().clone()
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.published.state.borrow().settings.clone().unwrap_or_else(|| self.proposed_settings.clone())
    }

    pub fn introduction(&self) -> Introduction {
        Introduction { card: self.directory().own(), charter: Charter::of(&self.config), leader: self.leader() }
    }

    pub async fn save_identity(&self, change: impl FnOnce(&mut Identity)) -> Result<()> {
        let (home, mut identity) = (self.home.clone(), self.identity.lock().clone());
        change(&mut identity);
        let saved = tokio::task::spawn_blocking(move || home.save(&identity).map(|()| identity)).await;
        *self.identity.lock() = saved.map_err(Error::internal)??;
        Ok(())
    }

    async fn be_a_member(self: &Arc<Self>, opened: oneshot::Sender<(Arc<Core>, tokio::runtime::Handle)>) -> Result<()> {
        // Nothing is written before these, so a node that is turned away leaves its files as they were.
        tokio::try_join!(self.survey(), self.check_for_original())?;
        if self.directory().cluster().is_some() {
            let _ = self.raft.set(self.start_raft(false).await?);
        } else {
            self.save_identity(|_| {}).await?;
            if self.config.is_lone() {
                self.found(&[self.directory().own()]).await?;
            }
        }
        if opened.send((self.clone(), tokio::runtime::Handle::current())).is_err() {
            return Ok(());
        }
        if self.directory().cluster().is_none() {
            self.find_cluster().await?;
        }
        let (Some(raft), Some(cluster)) = (self.raft.get(), self.directory().cluster()) else {
            return Err(Error::internal("a member has no cluster"));
        };
        let duties = async {
            tokio::join!(self.keep_voters(raft), self.seek_members(), self.resume_leading(raft), self.log_changes())
        };
        tokio::select! {
            error = raft::failed(raft) => Err(error),
            end = self.run(cluster) => end,
            _ = duties => Ok(()),
        }
    }

    /// Begins this run, and ends if the cluster ever stops counting it as the node's latest.
    async fn run(&self, cluster: ClusterId) -> Result<()> {
        let Card { id, generation, zone, name, .. } = self.directory().own();
        let start = Command::Start { node: id, generation, zone };
        let outcome = loop {
            match self.commit(cluster, &start).await {
                Ok(outcome) => break outcome,
                Err(_) => tracing::warn!("waiting for a quorum of cluster {cluster}"),
            }
        };
        if outcome.refusal.is_none() {
            let mut maps = self.published.map.subscribe();
            let _ = maps.wait_for(|map| map.epoch >= outcome.epoch).await;
            let state = self.published.state.borrow().clone();
            if state.runs.get(&id) == Some(&generation) {
                let started = state.map.members.get(&id).map(|member| member.started);
                self.control.transport.running.store(true, Ordering::Relaxed);
                self.started.send_replace(started);
                tracing::info!("node {name} is a member of cluster {cluster}");
                for setting in self.settings().overruled(&self.config) {
                    tracing::warn!(
                        "{setting} counts only at founding, and this cluster was founded with another value"
                    );
                }
                tokio::select! {
                    _ = maps.wait_for(|map| map.members.get(&id).map(|member| member.started) != started) => {}
                    () = self.remember_members() => {}
                }
            }
        }
        let message = format!("node {name} has been replaced in cluster {cluster} by another agent");
        Err(Error::new(SqlState::CONFIG_FILE_ERROR, message)
            .with_hint("Empty the data directory to join as a new member."))
    }

    async fn log_changes(&self) {
        let (mut others, mut states) = (self.directory().watch_others(), self.published.state.subscribe());
        let mut logged = BTreeMap::new();
        loop {
            tokio::select! {
                _ = others.changed() => {}
                _ = states.changed() => {}
            }
            for peer in self.peers().into_iter().filter(|peer| peer.id != Some(self.directory().id)) {
                if peer.addresses.is_some() && logged.insert(peer.id, peer.state) != Some(peer.state) {
                    match peer.state {
                        PeerState::Up | PeerState::Joining => tracing::info!("node {} is {}", peer.name, peer.state),
                        PeerState::Suspect | PeerState::Down => tracing::warn!("node {} is {}", peer.name, peer.state),
                    }
                }
            }
        }
    }

    /// Replies to a control request.
    async fn answer(self: Arc<Self>, caller: NodeId, request: Bytes) -> Bytes {
        let refuse = |why: &str| encode(&Err::<(), _>(why)).into();
        let Ok(Envelope { cluster, to, request }) = decode(&request) else {
            return refuse("it could not read the request");
        };
        let own = self.directory().own();
        if own.foreign_cluster(cluster).is_some() || to.is_some_and(|wanted| wanted != own.id) {
            return refuse("another node is at its address");
        }
        self.directory().heard_from(caller, cluster);
        match (request, self.raft.get()) {
            (Request::Probe, _) => encode(&Ok::<_, ()>(self.introduction())).into(),
            (Request::Gossip(from, message), _) => {
                let _ = self.gossip_jobs.try_send(tunnel::Job::Receive(from, message));
                Bytes::new()
            }
            (Request::Propose(command), _) => encode(&Ok::<_, ()>(self.judge(command).await)).into(),
            (Request::Raft(request), Some(raft)) if cluster.is_some() => raft::answer(raft, request).await.into(),
            (Request::Raft(_), _) => refuse("it has not yet joined"),
        }
    }
}
