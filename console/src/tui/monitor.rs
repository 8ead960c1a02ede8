//! Reads the system views over and over, and moves to another node when its own stops answering.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::Mutex;

use super::Event;
use crate::client::{Connection, Rows, Target};
use crate::cluster::Cluster;
use crate::status;

const CLUSTER_INTERVAL: Duration = Duration::from_millis(200);
const PARTITIONS_INTERVAL: Duration = Duration::from_secs(1);
const IDLE_INTERVAL: Duration = Duration::from_millis(50);

/// How long to stay with a node that has no quorum before seeing whether another has.
const QUORUM_PATIENCE: Duration = Duration::from_secs(3);

pub enum Report {
    Cluster(Box<Cluster>, SocketAddr),
    /// Why no node answered.
    Lost(String),
    Partitions(Result<Rows, String>),
}

/// Where to connect, kept up with the cluster's nodes and starting at one that lately answered.
pub type SharedTarget = Arc<Mutex<Target>>;

pub struct Monitor {
    target: SharedTarget,
    wants_partitions: Arc<AtomicBool>,
}

impl Monitor {
    /// Partitions are read apart from the rest, since counting them involves every node and may be slow.
    pub fn start(target: Target, sender: Sender<Event>) -> Monitor {
        let monitor = Monitor { target: Arc::new(Mutex::new(target)), wants_partitions: Arc::default() };
        let (shared, events) = (monitor.target(), sender.clone());
        thread::spawn(move || watch_cluster(&shared, &events));
        let (shared, is_wanted) = (monitor.target(), monitor.wants_partitions.clone());
        thread::spawn(move || watch_partitions(&shared, &is_wanted, &sender));
        monitor
    }

    pub fn target(&self) -> SharedTarget {
        self.target.clone()
    }

    pub fn want_partitions(&self, is_wanted: bool) {
        self.wants_partitions.store(is_wanted, Ordering::Relaxed);
    }
}

/// Reads with the connection in `kept`, or else a new one, and keeps it only if that worked.
fn read<T>(kept: &mut Option<Connection>, target: &mut Target, read: fn(&mut Connection) -> Result<T>) -> Result<T> {
    let mut connection = kept.take().map_or_else(|| status::connect(target, Duration::MAX), Ok)?;
    let value = read(&mut connection)?;
    *kept = Some(connection);
    Ok(value)
}

fn watch_cluster(shared: &SharedTarget, sender: &Sender<Event>) {
    let mut target = shared.lock().clone();
    let mut kept = None;
    let mut last_progress = Instant::now();
    loop {
        let report =
            match read(&mut kept, &mut target, |connection| Ok((Cluster::read(connection)?, connection.address()))) {
                Ok((cluster, address)) => {
                    let addresses = (0..cluster.nodes.len())
                        .filter_map(|node| cluster.nodes.text(node, "sql_address").parse().ok());
                    target.learn(cluster.summary.text(0, "id"), addresses);
                    if cluster.has_quorum() {
                        last_progress = Instant::now();
                    } else if last_progress.elapsed() > QUORUM_PATIENCE {
                        (kept, last_progress) = (None, Instant::now());
                    }
                    Report::Cluster(Box::new(cluster), address)
                }
                Err(error) => Report::Lost(format!("{error:#}")),
            };
        if kept.is_none() {
            target.prefer_another_host();
        }
        *shared.lock() = target.clone();
        if sender.send(Event::Monitor(report)).is_err() {
            return;
        }
        thread::sleep(CLUSTER_INTERVAL);
    }
}

fn watch_partitions(shared: &SharedTarget, is_wanted: &AtomicBool, sender: &Sender<Event>) {
    const QUERY: &str = "SELECT * FROM gridiron.partitions ORDER BY table_name, shard, node";
    let mut kept = None;
    loop {
        while !is_wanted.load(Ordering::Relaxed) {
            thread::sleep(IDLE_INTERVAL);
        }
        let mut target = shared.lock().clone();
        let rows = read(&mut kept, &mut target, |connection| connection.query(QUERY));
        if sender.send(Event::Monitor(Report::Partitions(rows.map_err(|error| format!("{error:#}"))))).is_err() {
            return;
        }
        thread::sleep(PARTITIONS_INTERVAL);
    }
}
