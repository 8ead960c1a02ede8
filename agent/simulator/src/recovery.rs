//! What is demanded of a cluster that no fault is troubling.

use std::collections::BTreeMap;
use std::sync::Arc;

use gridiron_cluster::health::ShardState;
use gridiron_node::{Finding, Node};
use gridiron_shared::{NodeId, ShardId};

use crate::agent::Agent;
use crate::clients::{Attempt, Failure, Job};
use crate::faults::shard_of_file;
use crate::history::Reading;
use crate::machines::{Ending, machine_of};
use crate::scenario::milliseconds;
use crate::verdict::{Rule, Violation, broken};
use crate::world::{PATIENCE, World};

impl World {
    pub fn any_agent(&self) -> Arc<Agent> {
        self.dice().pick(self.agents()).expect("a settled cluster has an agent")
    }

    /// Waits until every machine that is not retired runs a node that is up and ready.
    pub async fn await_everyone_up(&self) -> Result<(), Violation> {
        self.demand(|| self.absentee()).await
    }

    /// Waits for that, and until every shard is where it belongs, so far as those machines go.
    pub async fn await_settled(&self) -> Result<(), Violation> {
        self.demand(|| self.absentee().or_else(|| self.unsettled_shard())).await
    }

    /// Waits for that, and until no node keeps what is of no more use.
    pub async fn await_tidy(&self) -> Result<(), Violation> {
        let leftover = || self.surplus_file().or_else(|| self.backlog());
        self.demand(|| self.absentee().or_else(|| self.unsettled_shard()).or_else(leftover)).await
    }

    fn absentee(&self) -> Option<String> {
        let map = self.map();
        let expected = Vec::from_iter(self.machines.lock().values().filter(|one| !one.is_retired).map(|one| one.id));
        let is_ready = |node: &NodeId| {
            let node = self.agent(*node).and_then(|agent| agent.open_node()).filter(|_| map.is_up(*node));
            node.is_some_and(|node| node.is_ready())
        };
        expected.into_iter().find(|node| !is_ready(node)).map(|node| format!("node {node} is not up and ready"))
    }

    fn unsettled_shard(&self) -> Option<String> {
        let map = self.map();
        map.placements().find_map(|(shard, placement)| match map.next_step(shard) {
            Some(step) => Some(format!("shard {shard} still needs {step:?}: {placement:?}")),
            None if self.agent(placement.primary).is_none() => Some(format!("shard {shard} has no primary")),
            None => None,
        })
    }

    fn surplus_file(&self) -> Option<String> {
        let map = self.map();
        self.agents().iter().find_map(|agent| {
            let is_healthy = |shard| ShardState::of(&map, shard, |node| map.is_up(node)) == ShardState::Healthy;
            let is_surplus = |shard| shard != ShardId::REPLICATED && is_healthy(shard) && !map.holds(agent.id, shard);
            let path = agent.disk.paths().into_iter().find(|path| shard_of_file(path).is_some_and(is_surplus))?;
            Some(format!("{} keeps {path}", agent.name()))
        })
    }

    fn backlog(&self) -> Option<String> {
        self.agents().iter().find_map(|agent| {
            let bytes = Some(agent.open_node()?.backlog_bytes()).filter(|&bytes| bytes > 0)?;
            Some(format!("{} keeps {bytes} bytes of entries for its copies", agent.name()))
        })
    }

    /// Tries `work` on an agent until it succeeds.
    pub async fn retry<T: Send + 'static, Work: Future<Output = Result<T, Failure>> + Send>(
        &self,
        agent: Arc<Agent>,
        work: impl Fn(Arc<Node>) -> Work + Send + Sync + 'static,
    ) -> Result<T, Violation> {
        let (worker, deadline) = (agent.clone(), self.now() + PATIENCE / 2);
        let tries = agent.perform(async move {
            loop {
                match work(worker.node().await).await {
                    Ok(done) => return Ok(done),
                    Err(Failure::Broken(violation)) => return Err(violation),
                    Err(Failure::Refused(error)) if worker.world.now() > deadline => {
                        broken!(Rule::NoProgress, "{} still says {}: {error}", worker.name(), error.state)
                    }
                    Err(Failure::Refused(_)) => worker.world.sleep(milliseconds(100)).await,
                }
            }
        });
        match self.executor.within(PATIENCE, tries).await {
            Some(Ok(outcome)) => outcome,
            _ => broken!(Rule::NoProgress, "{} does not answer", agent.name()),
        }
    }

    /// Tries such jobs until one succeeds, and gives what it read.
    pub async fn insist(&self, agent: Arc<Agent>, job: fn(&World) -> Job) -> Result<Vec<Reading>, Violation> {
        let client = agent.clone();
        let attempt = move |node| {
            let client = client.clone();
            async move { Attempt::run(&client, &node, &job(&client.world)).await }
        };
        self.retry(agent, attempt).await
    }

    pub async fn verify(&self) -> Result<Vec<Finding>, Violation> {
        let findings = self.retry(self.any_agent(), |node| async move { Ok(node.verify().await?) }).await?;
        tracing::info!("verify finds {findings:?}");
        Ok(findings)
    }

    /// Cuts all power, and starts each node alone in turn, so that it is the primary of everything that it holds.
    pub async fn check_each_copy(self: &Arc<Self>, expected: &[Reading]) -> Result<(), Violation> {
        let (map, nodes) = (self.map(), Vec::from_iter(self.agents().iter().map(|agent| agent.id)));
        nodes.iter().for_each(|node| self.halt(machine_of(*node), Ending::Power));
        for node in nodes.into_iter().filter(|node| map.holds(*node, ShardId::REPLICATED)) {
            tracing::warn!("only node {node} is left");
            self.raft.lock().rewind(map.epoch);
            self.raft.lock().rebuild(&[node].into());
            self.boot(machine_of(node));
            let readings = self.insist(self.any_agent(), Job::read_everything).await?;
            let found = BTreeMap::from_iter(readings.iter().map(|reading| (reading.table.id, &reading.partitions)));
            for Reading { table, partitions } in expected {
                for (shard, rows) in partitions.iter().filter(|(shard, _)| map.holds(node, **shard)) {
                    if found.get(&table.id).and_then(|found| found.get(shard)) != Some(rows) {
                        broken!(Rule::CopiesDiffer, "node {node} has other rows of {} in shard {shard}", table.name);
                    }
                    self.count("work", "copies compared");
                }
            }
            self.halt(machine_of(node), Ending::Process);
        }
        Ok(())
    }
}
