//! The membership thread: a node's life from opening its data directory to stopping.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use gridiron_cluster::{ClusterMap, Event};
use gridiron_shared::config::Config;
use gridiron_shared::{Epoch, Error, Result, SqlState, bail};
use parking_lot::Mutex;
use tokio::net::{TcpListener, lookup_host};
use tokio::sync::{mpsc, oneshot, watch};

use crate::control::Control;
use crate::directory::{Card, Directory};
use crate::gossip::{self, tunnel};
use crate::home::{Home, Identity};
use crate::lease::Lease;
use crate::limits::{MAX_UNREPORTED_EVENTS, PROBE_TIMEOUT};
use crate::lineage::Lineage;
use crate::office::Petition;
use crate::published::Published;
use crate::raft::{self, Command, Departure, Raft, RaftFile};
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
    pub raft_file: OnceLock<RaftFile>,
    pub published: Published,
    pub lease: Lease,
    /// Reaches the warden, while this node leads.
    pub office: Mutex<Option<mpsc::UnboundedSender<Petition>>>,
    pub reports: mpsc::Sender<Event>,
    /// The longest that any member has shown.
    pub latest_lineage: Mutex<Lineage>,
    pub proposed_settings: Arc<Settings>,
    pub awaited: Mutex<Vec<String>>,
    pub started: watch::Sender<Option<Epoch>>,
    pub changing_voters: tokio::sync::Mutex<()>,
    pub rebuilding: tokio::sync::Mutex<()>,
}

type Opened = oneshot::Sender<(Arc<Core>, tokio::runtime::Handle)>;

/// Runs the node until it is stopped or fails. `opened` gets it as soon as it knows all that it can without a quorum.
pub async fn live(config: Config, opened: Opened) -> Result<()> {
    let address = config.cluster_address();
    let bound = TcpListener::bind(address).await;
    let listener = bound.map_err(|cause| Error::io(format!("could not bind the cluster port {address}"), &cause))?;
    let advertised = advertised_address(&config).await?;
    let home = Arc::new(Home::open(&config.data_dir)?);
    let identity = home.identity(&config)?;
    let secret = home.secret(&config, &identity)?;
    let (directory, to_greet) = Directory::new(own_card(&config, &identity, advertised));
    let transport = Arc::new(Transport::new(directory, config.listen, &secret)?);
    let (gossip_jobs, queued_jobs) = tunnel::job_queue();
    let (reports, reported) = mpsc::channel(MAX_UNREPORTED_EVENTS);
    let core = Arc::new(Core {
        home,
        lease: Lease::new(identity.id),
        identity: Mutex::new(identity),
        control: Arc::new(Control::new(transport.clone())),
        gossip_jobs,
        raft: OnceLock::new(),
        raft_file: OnceLock::new(),
        published: Published::default(),
        office: Mutex::default(),
        reports,
        latest_lineage: Mutex::default(),
        proposed_settings: Arc::new(Settings::proposed(&config)),
        awaited: Mutex::default(),
        started: watch::Sender::default(),
        changing_voters: tokio::sync::Mutex::default(),
        rebuilding: tokio::sync::Mutex::default(),
        config,
    });
    let answerer = core.clone();
    transport.serve(Purpose::Control, move |caller, request| answerer.clone().answer(caller, request));
    let end = tokio::select! {
        end = core.be_a_member(opened, reported) => end,
        end = gossip::run(&core, queued_jobs, to_greet) => end.map_err(|cause| Error::internal(format!("gossip: {cause:#}"))),
        () = transport.clone().listen(listener) => Ok(()),
        () = transport.stop.cancelled() => Ok(()),
    };
    transport.close();
    core.lease.give_up();
    if let (Some(raft), Some(file)) = (core.raft.get(), core.raft_file.get()) {
        let _ = raft.shutdown().await;
        let _ = file.flush().await;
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

    pub async fn save_identity(&self, change: impl FnOnce(&mut Identity)) -> Result<()> {
        let (home, mut identity) = (self.home.clone(), self.identity.lock().clone());
        change(&mut identity);
        let saved = tokio::task::spawn_blocking(move || home.save(&identity).map(|()| identity)).await;
        *self.identity.lock() = saved.map_err(Error::internal)??;
        Ok(())
    }

    async fn be_a_member(self: &Arc<Self>, opened: Opened, reported: mpsc::Receiver<Event>) -> Result<()> {
        // Nothing is written before these, so a node that is turned away leaves its files as they were.
        let (met, ()) = tokio::try_join!(self.check_welcome(), self.check_for_original())?;
        if self.directory().cluster().is_some() {
            let _ = self.raft.set(self.start_raft(false).await?);
            self.check_lineage(&met)?;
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
            tokio::join!(
                self.keep_lease(raft),
                self.check_doubts(),
                self.keep_office(raft),
                self.keep_voters(raft),
                self.resume_leading(raft),
                self.send_reports(cluster, reported),
                self.log_lease(),
                self.log_changes()
            )
        };
        let until_dismissed = async {
            let dismissed = tokio::select! {
                end = self.run(cluster) => end,
                end = self.seek_members() => end,
            };
            // The operator may have asked for this through this node, and is owed the answer.
            tokio::time::sleep(PROBE_TIMEOUT).await;
            dismissed
        };
        tokio::select! {
            error = raft::failed(raft) => Err(error),
            end = until_dismissed => end,
            _ = duties => Ok(()),
        }
    }

    /// Begins this run, and ends if the cluster ever stops counting it as the node's latest.
    async fn run(&self, cluster: ClusterId) -> Result<()> {
        let Card { id, generation, zone, .. } = self.directory().own();
        let start = Command::Start { node: id, generation, zone };
        let outcome = loop {
            match self.commit(cluster, &start).await {
                Ok(outcome) => break outcome,
                Err(_) => tracing::warn!("waiting for a quorum of cluster {cluster}"),
            }
        };
        if outcome.refusal.is_some() {
            return Err(self.departed(Departure::Replaced));
        }
        let mut states = self.published.state.subscribe();
        let _ = states.wait_for(|state| state.map.epoch >= outcome.epoch).await;
        let first = states.borrow().clone();
        if let (Some(member), true) = (first.map.members.get(&id), first.runs.get(&id) == Some(&generation)) {
            self.begin(cluster, member.started);
            tokio::select! {
                _ = states.wait_for(|state| state.runs.get(&id) != Some(&generation)) => {}
                () = self.remember_members() => {}
            }
        }
        let last = self.published.state.borrow().clone();
        match last.departed.get(&id) {
            None if last.lineage != first.lineage => {
                let message = format!("cluster {cluster} was recovered without this node, which has run apart from it");
                Err(Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message)
                    .with_hint("Start the agent again to rejoin. What was written through it meanwhile is given up."))
            }
            departure => Err(self.departed(departure.copied().unwrap_or(Departure::Replaced))),
        }
    }

    fn begin(&self, cluster: ClusterId, run: Epoch) {
        self.control.transport.running.store(true, Ordering::Relaxed);
        self.started.send_replace(Some(run));
        self.show_lease_the_map();
        tracing::info!("node {} is a member of cluster {cluster}", self.directory().own().name);
        for setting in self.settings().overruled(self.map().backups, &self.config) {
            tracing::warn!("{setting} counts only at founding, and this cluster has another value");
        }
    }

    pub fn departed(&self, departure: Departure) -> Error {
        let name = self.directory().own().name;
        let message = match departure {
            Departure::Removed => format!("node {name} has been removed from its cluster"),
            Departure::Replaced => format!("node {name} has been replaced in its cluster by another agent"),
        };
        Error::new(SqlState::CONFIG_FILE_ERROR, message).with_hint("Empty the data directory to join as a new member.")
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
}
