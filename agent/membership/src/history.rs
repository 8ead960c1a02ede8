//! The cluster's latest events, which Raft holds so that every node has the same ones, and the reporting of more.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::SystemTime;

use gridiron_cluster::{ClusterMap, Event};
use gridiron_shared::Epoch;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use tokio::time::sleep;

use crate::limits::{EVENTS_KEPT, MAX_UNREPORTED_EVENTS, REPORT_INTERVAL};
use crate::raft::Command;
use crate::{ClusterId, Core};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recorded {
    /// Counts the cluster's events from 1.
    pub number: u64,
    /// By the leader's clock, since 1970.
    pub at_micros: i64,
    /// The map's epoch after it.
    pub epoch: Epoch,
    /// The name that the event's node had then.
    pub node_name: Option<String>,
    pub event: Event,
}

/// Oldest first. A copy shares the events.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct History(Arc<VecDeque<Arc<Recorded>>>);

impl History {
    /// `maps` are the map after the event, and then any before it that may still know its node.
    pub fn record(&mut self, event: Event, at_micros: i64, maps: &[&ClusterMap]) {
        let member = event.node.and_then(|node| maps.iter().find_map(|map| map.members.get(&node)));
        let (epoch, node_name) = (maps[0].epoch, member.map(|member| member.name.clone()));
        let number = self.next_number();
        let events = Arc::make_mut(&mut self.0);
        if events.len() == EVENTS_KEPT {
            events.pop_front();
        }
        events.push_back(Arc::new(Recorded { number, at_micros, epoch, node_name, event }));
    }

    pub fn first_number(&self) -> u64 {
        self.0.front().map_or(1, |first| first.number)
    }

    pub fn next_number(&self) -> u64 {
        self.first_number() + self.0.len() as u64
    }

    pub fn iter(&self) -> impl Iterator<Item = &Recorded> {
        self.0.iter().map(Arc::as_ref)
    }
}

impl FromIterator<Recorded> for History {
    fn from_iter<I: IntoIterator<Item = Recorded>>(events: I) -> History {
        History(Arc::new(events.into_iter().map(Arc::new).collect()))
    }
}

pub fn wall_clock_micros() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_micros() as i64)
}

impl Core {
    /// Commits the events that this node reports, many to an entry. Those that find no quorum are lost.
    pub async fn send_reports(&self, cluster: ClusterId, mut reported: mpsc::Receiver<Event>) {
        let mut events = Vec::new();
        while reported.recv_many(&mut events, MAX_UNREPORTED_EVENTS).await > 0 {
            let report = Command::Report { events: std::mem::take(&mut events), token: rand::random() };
            let _ = self.commit(cluster, &report).await;
            sleep(REPORT_INTERVAL).await;
        }
    }
}
