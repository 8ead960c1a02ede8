//! One run from start to end: found a cluster, inflict the faults, then demand that it recovers and is whole.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use gridiron_cluster::ClusterMap;
use gridiron_node::{Finding, Node};
use gridiron_shared::{NodeId, SqlState};

use crate::agent::Agent;
use crate::clients::{Attempt, Failure, Job};
use crate::faults;
use crate::history::Reading;
use crate::machines::{Ending, machine_of};
use crate::raft::Raft;
use crate::scenario::milliseconds;
use crate::verdict::{Rule, Verdict, Violation, broken};
use crate::world::{PATIENCE, World};

pub fn simulate(world: &Arc<World>) -> Verdict {
    tracing::info!("{:?}", world.scenario);
    let own = world.clone();
    world.spawn(async move {
        own.judge(own.play().await);
        own.has_ended.store(true, Ordering::Relaxed);
    });
    let ran = catch_unwind(AssertUnwindSafe(|| world.executor.run(|| !world.has_ended.load(Ordering::Relaxed))));
    world.judge(match ran {
        Ok(ran) => ran.map_err(|detail| Violation { rule: Rule::NoProgress, detail }),
        Err(panic) => {
            let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
            Err(Violation { rule: Rule::Panic, detail: message.unwrap_or_default().to_owned() })
        }
    });
    let fingerprint = world.executor.fingerprint();
    world.counts.lock().add("work", "simulated seconds", world.now().as_secs());
    world.demolish();
    world.judge(world.check_freed());
    Verdict { violation: world.violation.get().cloned(), counts: world.counts.lock().clone(), fingerprint }
}

impl World {
    async fn play(self: &Arc<Self>) -> Result<(), Violation> {
        self.found();
        self.await_settled().await?;
        self.insist(self.any_agent(), Job::create_lasting_tables()).await?;
        self.clients.set_working(true);
        faults::inflict_all(self).await?;

        tracing::warn!("the faults have ended");
        self.await_settled().await?;
        self.clients.set_working(false);
        let unfinished = || Some(self.clients.jobs_under_way()).filter(|&jobs| jobs > 0);
        self.demand(|| unfinished().map(|jobs| format!("{jobs} transactions have not ended"))).await?;
        let mut readings = Vec::new();
        for agent in self.agents() {
            self.insist(agent.clone(), Job::write_everywhere(self)).await?;
            readings = self.insist(agent, Job::read_everything()).await?;
        }
        // Commits then reach every participant's disk, so that none needs a home that is about to be lost.
        self.sleep(milliseconds(2500)).await;
        self.await_settled().await?;
        let findings = self.verify().await?;
        if !findings.is_empty() {
            broken!(Rule::CopiesDiffer, "verify finds {findings:?}");
        }
        self.check_each_copy(&readings).await
    }

    fn found(self: &Arc<Self>) {
        let scenario = &self.scenario;
        let founders = (0..scenario.founders).rev().map(|after| self.add_machine(after < scenario.spares));
        let founders = Vec::from_iter(founders);
        let members = self.machines.lock().values().map(|machine| (machine.id, machine.member.clone())).collect();
        let map = ClusterMap::found(members, scenario.shards, scenario.backups).expect("a founder is a data node");
        *self.raft.lock() = Raft::found(map);
        founders.into_iter().for_each(|founder| self.boot(founder));
    }

    fn any_agent(&self) -> Arc<Agent> {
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

    fn absentee(&self) -> Option<String> {
        let map = self.map();
        let machines = self.machines.lock().values().filter(|one| !one.is_retired).map(|one| one.id).collect();
        let is_ready = |node: &NodeId| {
            let node = self.agent(*node).and_then(|agent| agent.open_node()).filter(|_| map.is_up(*node));
            node.is_some_and(|node| node.is_ready())
        };
        Vec::into_iter(machines).find(|node| !is_ready(node)).map(|node| format!("node {node} is not up and ready"))
    }

    fn unsettled_shard(&self) -> Option<String> {
        let map = self.map();
        map.placements().find_map(|(shard, placement)| match map.next_step(shard) {
            Some(step) => Some(format!("shard {shard} still needs {step:?}: {placement:?}")),
            None if self.agent(placement.primary).is_none() => Some(format!("shard {shard} has no primary")),
            None => None,
        })
    }

    /// Tries `work` on an agent until it succeeds.
    async fn retry<T, Work>(
        &self,
        agent: Arc<Agent>,
        work: impl Fn(Arc<Node>) -> Work + Send + Sync + 'static,
    ) -> Result<T, Violation>
    where
        T: Send + 'static,
        Work: Future<Output = Result<T, Failure>> + Send,
    {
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

    async fn insist(&self, agent: Arc<Agent>, job: Job) -> Result<Vec<Reading>, Violation> {
        let (client, job) = (agent.clone(), Arc::new(job));
        self.retry(agent, move |node| {
            let (client, job) = (client.clone(), job.clone());
            async move {
                match Attempt::run(&client, &node, &job).await {
                    // No rival writes now, so it is an earlier try's.
                    Err(Failure::Refused(error)) if error.state == SqlState::UNIQUE_VIOLATION => Ok(Vec::new()),
                    outcome => outcome,
                }
            }
        })
        .await
    }

    pub async fn verify(&self) -> Result<Vec<Finding>, Violation> {
        let findings = self.retry(self.any_agent(), |node| async move { Ok(node.verify().await?) }).await?;
        tracing::info!("verify finds {findings:?}");
        Ok(findings)
    }

    /// Cuts all power, and starts each node alone in turn, so that it is the primary of everything that it holds.
    async fn check_each_copy(self: &Arc<Self>, expected: &[Reading]) -> Result<(), Violation> {
        let (map, nodes) = (self.map(), Vec::from_iter(self.agents().iter().map(|agent| agent.id)));
        let expected: BTreeMap<_, _> = expected.iter().map(|reading| (reading.table.id, &reading.partitions)).collect();
        nodes.iter().for_each(|node| self.halt(machine_of(*node), Ending::Power));
        for node in nodes.into_iter().filter(|node| map.holds(*node, gridiron_shared::ShardId::REPLICATED)) {
            tracing::warn!("only node {node} is left");
            self.raft.lock().leave_only(node, map.epoch).expect("any node can be called down");
            self.boot(machine_of(node));
            let readings = self.insist(self.any_agent(), Job::read_everything()).await?;
            let found: BTreeMap<_, _> =
                readings.iter().map(|reading| (reading.table.id, &reading.partitions)).collect();
            for (table, partitions) in &expected {
                for (shard, rows) in partitions.iter().filter(|(shard, _)| map.holds(node, **shard)) {
                    if found.get(table).and_then(|found| found.get(shard)) != Some(rows) {
                        broken!(Rule::CopiesDiffer, "node {node} has other rows of table {table} in shard {shard}");
                    }
                }
            }
            self.halt(machine_of(node), Ending::Process);
        }
        Ok(())
    }

    fn check_freed(&self) -> Result<(), Violation> {
        let machines = self.machines.lock();
        match machines.values().find(|machine| machine.nodes.iter().any(|node| node.strong_count() > 0)) {
            Some(machine) => broken!(Rule::Leak, "a node of {} holds itself", machine.member.name),
            None => Ok(()),
        }
    }
}
