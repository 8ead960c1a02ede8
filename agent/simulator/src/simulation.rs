//! One run from start to end: found a cluster, inflict the faults, then demand that it recovers and is whole.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use gridiron_cluster::ClusterMap;

use crate::clients::Job;
use crate::faults;
use crate::raft::Raft;
use crate::scenario::milliseconds;
use crate::verdict::{Rule, Verdict, Violation, broken};
use crate::world::World;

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
        self.insist(self.any_agent(), Job::create_lasting_tables).await?;
        self.set_clients_to_work();
        faults::inflict_all(self).await?;
        tracing::warn!("the faults have ended");
        self.await_settled().await?;
        if self.scenario.loses_a_shard {
            self.insist(self.any_agent(), Job::read_everything).await?;
            faults::lose_a_shard(self).await?;
            self.await_settled().await?;
        }
        self.quieten_clients().await?;
        if self.history.lock().is_suspended() {
            self.insist(self.any_agent(), Job::drop_everything).await?;
            self.history.lock().begin_afresh();
            self.insist(self.any_agent(), Job::create_lasting_tables).await?;
        }
        self.examine().await
    }

    async fn examine(self: &Arc<Self>) -> Result<(), Violation> {
        let mut readings = Vec::new();
        for agent in self.agents() {
            self.insist(agent.clone(), Job::write_everywhere).await?;
            readings = self.insist(agent, Job::read_everything).await?;
        }
        // Commits then reach every participant's disk, so that none needs a home that is about to be lost.
        self.sleep(milliseconds(2500)).await;
        self.await_tidy().await?;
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

    fn check_freed(&self) -> Result<(), Violation> {
        let machines = self.machines.lock();
        match machines.values().find(|machine| machine.nodes.iter().any(|node| node.strong_count() > 0)) {
            Some(machine) => broken!(Rule::Leak, "a node of {} holds itself", machine.member.name),
            None => Ok(()),
        }
    }
}
