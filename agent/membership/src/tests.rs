//! Whole nodes in one process, talking over loopback.

mod calls;
mod failover;
mod forming;
mod leaving;
mod recovery;
mod refusals;

use std::mem::ManuallyDrop;
use std::net::{IpAddr, Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::time::{Duration, Instant};

use gridiron_cluster::{EventKind, MapChange};
use gridiron_shared::config::{Address, Config};
use gridiron_shared::{Error, NodeId, ShardId};
use tempfile::TempDir;

use crate::{Membership, PeerState, raft};

const PATIENCE: Duration = Duration::from_secs(60);

/// One test's directory and cluster port. Node `n3` listens on that port of 127.26.0.3.
struct Site {
    directory: TempDir,
    /// Holds the port on an address that no node uses. It is never closed, because a dropped node stops a little later.
    claim: ManuallyDrop<TcpListener>,
}

impl Site {
    fn new() -> Site {
        // Below the range from which the kernel picks the ports of outgoing connections.
        let claim = (20_000..21_000).find_map(|port| TcpListener::bind((Site::ip(254), port)).ok());
        Site { directory: TempDir::new().unwrap(), claim: ManuallyDrop::new(claim.expect("a free port")) }
    }

    fn ip(number: u8) -> IpAddr {
        Ipv4Addr::new(127, 26, 0, number).into()
    }

    fn address(&self, number: u8) -> Address {
        Address { host: Site::ip(number).to_string(), port: self.claim.local_addr().unwrap().port() }
    }

    fn lone(&self, number: u8) -> Config {
        Config {
            data_dir: self.directory.path().join(format!("n{number}")),
            name: Some(format!("n{number}")),
            listen: Site::ip(number),
            advertise: self.address(number),
            sql_port: 1,
            cluster_port: self.address(number).port,
            http_port: 2,
            join: Vec::new(),
            founders: Vec::new(),
            spare: false,
            zone: None,
            backups: 1,
            shards: 24,
            time_zone: "UTC".into(),
            replace_after: Duration::from_secs(600),
            memory_limit_bytes: 1 << 30,
            secret: Some("the secret of a test cluster".to_owned().into()),
            admin_password: Some("a password".to_owned().into()),
        }
    }

    fn joiner(&self, number: u8, through: u8) -> Config {
        Config { join: vec![self.address(through)], ..self.lone(number) }
    }

    fn founder(&self, number: u8, founders: u8) -> Config {
        let join = (1..=founders).map(|number| self.address(number)).collect();
        Config { join, founders: (1..=founders).map(|number| format!("n{number}")).collect(), ..self.lone(number) }
    }

    fn moved(&self, config: Config, number: u8) -> Config {
        Config { listen: Site::ip(number), advertise: self.address(number), ..config }
    }

    async fn cluster(&self, size: u8) -> Vec<Arc<Membership>> {
        start_all((1..=size).map(|number| self.founder(number, size))).await
    }
}

async fn start(config: &Config) -> Arc<Membership> {
    Membership::start(config).await.unwrap()
}

/// Starts the nodes in order, and waits until each sees all of them up.
async fn start_all(configs: impl IntoIterator<Item = Config>) -> Vec<Arc<Membership>> {
    let mut nodes = Vec::new();
    for config in configs {
        nodes.push(start(&config).await);
    }
    all_up(&nodes).await;
    nodes
}

async fn all_up(nodes: &[Arc<Membership>]) {
    for node in nodes {
        let sees_up = |other: &Arc<Membership>| state_of(node, other) == Some(PeerState::Up);
        until(node, |node| node.has_lease() && node.has_quorum() && nodes.iter().all(sees_up)).await;
    }
}

fn state_of(viewer: &Membership, other: &Membership) -> Option<PeerState> {
    viewer.peers().iter().find(|peer| peer.id == Some(other.id())).map(|peer| peer.state)
}

fn voters(node: &Membership) -> Vec<String> {
    node.peers().into_iter().filter(|peer| peer.is_voter).map(|peer| peer.name).collect()
}

fn fence(node: &Membership) -> MapChange {
    MapChange::Fence { shard: ShardId(0), epoch: node.map().shards[0].epoch }
}

fn term(node: &Membership) -> u64 {
    raft::metrics(node.core.raft.get().unwrap()).current_term
}

fn leader_position(nodes: &[Arc<Membership>]) -> usize {
    nodes.iter().position(|node| node.core.leader() == Some(node.id())).unwrap()
}

/// What has happened to `subject`, as opposed to its shards.
fn story(viewer: &Membership, subject: NodeId) -> Vec<EventKind> {
    let events = viewer.events().into_iter().map(|recorded| recorded.event);
    events.filter(|event| event.node == Some(subject) && event.shard.is_none()).map(|event| event.kind).collect()
}

async fn until(node: &Membership, condition: impl Fn(&Membership) -> bool) {
    let began = Instant::now();
    while !condition(node) {
        assert_eq!(*node.failure.borrow(), None, "{} failed", node.name());
        assert!(began.elapsed() < PATIENCE, "{} awaits {:?} and sees {:?}", node.name(), node.awaited(), node.peers());
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

async fn stop(node: Arc<Membership>) {
    node.shutdown().await;
}

async fn stop_all(nodes: Vec<Arc<Membership>>) {
    futures::future::join_all(nodes.into_iter().map(stop)).await;
}

/// Why an agent with this configuration stops.
async fn refusal(config: &Config) -> Error {
    match Membership::start(config).await {
        Ok(node) => tokio::time::timeout(PATIENCE, node.failed()).await.expect("a refusal"),
        Err(error) => error,
    }
}

/// Holds a node's membership thread still until the result is dropped, as if its machine had frozen.
async fn freeze(node: &Membership) -> std::sync::mpsc::Sender<()> {
    let ((thaw, thawed), (frozen, is_frozen)) = (std::sync::mpsc::channel(), tokio::sync::oneshot::channel());
    node.runtime.spawn(async move { (frozen.send(()), thawed.recv()) });
    is_frozen.await.unwrap();
    thaw
}
