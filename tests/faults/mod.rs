//! Agents that are killed, paused, cut off, wiped, damaged, added and drained while clients use them.

mod backups;
mod checker;
mod damage;
mod endurance;
mod failover;
mod growing;
mod losses;
mod partitions;
mod returning;
mod spares;

use std::collections::BTreeSet;

use crate::harness::{Agent, Cluster, Placement, eventually, shard_of_file};
use crate::workload::Workload;

/// Values for `--replace-after`, in seconds. No test lasts as long as the second.
const SOON: &str = "1";
const NEVER: &str = "3600";

/// The number in the names of the replicated shard's files.
const REPLICATED_SHARD: u16 = u16::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    Kill,
    Pause,
    Terminate,
    Wipe,
}

impl Fault {
    async fn inflict(self, agent: &mut Agent) {
        agent.assert_alive();
        match self {
            Fault::Kill => agent.kill(),
            Fault::Pause => agent.pause(),
            Fault::Terminate => assert_eq!(agent.terminate().await.code(), Some(0)),
            Fault::Wipe => agent.wipe(),
        }
    }

    fn end(self, agent: &mut Agent) {
        if self == Fault::Pause { agent.resume() } else { agent.start() }
    }
}

async fn start_with_rows(plan: Cluster) -> (Cluster, Workload) {
    let cluster = plan.run().await;
    let load = Workload::with_rows(&cluster).await;
    (cluster, load)
}

/// Starts the first `size` agents of a plan, and leaves the others for the test to start.
async fn start_first(cluster: &mut Cluster, size: usize) {
    cluster.agents[..size].iter_mut().for_each(Agent::start);
    cluster.wait_until_healthy().await;
}

fn shards_where(placements: &[Placement], is_wanted: impl Fn(&Placement) -> bool) -> BTreeSet<u16> {
    placements.iter().filter(|placement| is_wanted(placement)).map(|placement| placement.shard).collect()
}

/// The shards that have no copy outside `nodes`.
fn shards_only_on(placements: &[Placement], nodes: &[usize]) -> BTreeSet<u16> {
    shards_where(placements, |placement| placement.holders().all(|node| nodes.contains(&node)))
}

/// The numbers that follow the word "shard" or "shards" in a message.
fn shards_named(message: &str) -> BTreeSet<u16> {
    let lists = regex::Regex::new(r"\b[Ss]hards? (\d+((, | and )\d+)*)").expect("a regex");
    let words = lists.find_iter(message).flat_map(|list| list.as_str().split([' ', ',']));
    words.filter_map(|word| word.parse().ok()).collect()
}

/// Waits until every started node has the files of the shards that it holds, and of no others.
async fn wait_until_tidy(cluster: &Cluster) {
    for node in cluster.started() {
        let agent = &cluster.agents[node];
        eventually(&format!("{} to have the files of its own shards only", agent.name), async || {
            let mut held = shards_where(&cluster.placements(node).await, |placement| placement.is_on(node));
            held.insert(REPLICATED_SHARD);
            let files = [agent.files("shards", "manifest"), agent.files("shards", "arena")].concat();
            let on_disk: BTreeSet<u16> = files.iter().map(|path| shard_of_file(path)).collect();
            if on_disk == held { Ok(()) } else { Err(format!("it holds {held:?} and has {on_disk:?}")) }
        })
        .await;
    }
}
