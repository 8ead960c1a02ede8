//! What every agent does: it joins, applies the map, asks for leases, proposes, and stands for election.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use gridiron_cluster::MapChange;
use gridiron_cluster::lease::Holder;
use gridiron_cluster::limits::RENEWAL_INTERVAL;
use gridiron_cluster::warden::Term;
use gridiron_node::Host;
use gridiron_shared::{Epoch, Error, NodeId, Result, SqlState};

use super::{Command, Outcome};
use crate::agent::{Agent, Standing};
use crate::scenario::milliseconds;
use crate::world::World;

const PROPOSAL_TIMEOUT: Duration = Duration::from_secs(5);
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(1);
const RETRY_INTERVAL: Duration = milliseconds(30);

pub struct Follower {
    /// The latest that it knows of.
    pub(super) term: Option<Term>,
    heard_at: Duration,
    /// How long it goes without a leader before it stands for election.
    patience: Duration,
    is_applying: bool,
}

impl Follower {
    pub fn new(world: &World) -> Follower {
        let patience = world.scenario.election_timeout + world.dice().between(Duration::ZERO, milliseconds(200));
        Follower { term: None, heard_at: world.now(), patience, is_applying: false }
    }
}

impl Agent {
    /// Joins if need be and begins this run. It ends if the cluster stops counting the run as the node's latest.
    pub async fn be_a_member(self: &Arc<Self>) -> Error {
        while !self.world.map().members.contains_key(&self.id) && self.started_never() {
            let _ = self.commit(Command::Admit { node: self.id, member: self.member.clone() }).await;
            self.world.sleep(RETRY_INTERVAL).await;
        }
        let start = Command::Start { node: self.id, run: self.owner.run, zone: self.member.zone.clone() };
        while self.commit(start.clone()).await.is_none() {}
        let run = || self.map().members.get(&self.id).map(|member| member.started);
        let started = run();
        self.standing.lock().started = started;
        self.apply(self.applied());
        self.until(|| started.is_none() || run() != started).await;
        Error::new(SqlState::CONFIG_FILE_ERROR, "it is no longer a member")
    }

    fn started_never(&self) -> bool {
        !self.world.raft.lock().runs.contains_key(&self.id)
    }

    pub async fn until(&self, has_happened: impl Fn() -> bool) {
        loop {
            let changed = self.changed.notified();
            if has_happened() {
                return;
            }
            changed.await;
        }
    }

    pub async fn propose_change(self: Arc<Self>, change: MapChange) -> Result<()> {
        tracing::info!("proposes {change:?}");
        let description = format!("{change:?}");
        let kind = description.split(' ').next().unwrap_or_default();
        self.world.tripwires.lock().pass(self.world.dice(), kind, &[self.id]);
        let unknown = || Err(Error::new(SqlState::STATEMENT_COMPLETION_UNKNOWN, "the cluster has no quorum"));
        self.commit(Command::Change(change)).await.unwrap_or_else(unknown)
    }

    /// Asks until the command is committed and applied here, so it may be committed twice. None if that takes too long.
    async fn commit(self: &Arc<Self>, command: Command) -> Option<Result<()>> {
        let attempts = async {
            loop {
                if let Some((epoch, result)) = self.put_to_leader(command.clone()).await {
                    self.until(|| self.applied() >= epoch).await;
                    return result;
                }
                self.world.sleep(RETRY_INTERVAL).await;
            }
        };
        self.world.executor.within(PROPOSAL_TIMEOUT, attempts).await
    }

    async fn put_to_leader(self: &Arc<Self>, command: Command) -> Option<Outcome> {
        let asked = self.clone().ask(self.leader()?, move |leader| leader.judge(command));
        self.world.executor.within(ATTEMPT_TIMEOUT, asked).await?.ok()?
    }

    fn leader(&self) -> Option<NodeId> {
        self.standing.lock().follower.term.map(|term| term.leader)
    }

    /// Makes the map at `epoch` this agent's, unless it has a later one.
    pub(super) fn apply(&self, epoch: Epoch) {
        let map = self.world.raft.lock().map_at(epoch.max(self.applied()));
        {
            let Standing { map: own, started, holder, .. } = &mut *self.standing.lock();
            tracing::debug!("applies epoch {}", map.epoch);
            holder.applied(&map, *started);
            *own = map;
        }
        self.changed.notify_waiters();
    }

    /// A heartbeat from the leader of `term`, who has committed up to `committed`.
    pub(super) fn hear_leader(&self, term: Term, committed: Epoch) {
        self.learn_of(term);
        let Standing { map, follower, .. } = &mut *self.standing.lock();
        if map.epoch < committed && self.id != term.leader && !std::mem::replace(&mut follower.is_applying, true) {
            let (agent, world) = (self.shared(), &self.world);
            let lag = self.ailments.lock().map_lags_until.saturating_sub(world.now());
            let wait = world.sleep(lag + world.latency() + world.delay(world.scenario.disk_time * self.pace.map));
            self.spawn_own(async move {
                wait.await;
                agent.standing.lock().follower.is_applying = false;
                agent.apply(committed);
            });
        }
    }

    pub(super) fn learn_of(&self, term: Term) {
        self.office.lock().take_if(|office| office.term() != term);
        let follower = &mut self.standing.lock().follower;
        (follower.term, follower.heard_at) = (Some(term), self.world.now());
    }

    pub(super) fn change_lease(&self, change: impl FnOnce(&mut Holder, Duration)) {
        let (now, holder) = (self.now(), &mut self.standing.lock().holder);
        let had_lease = holder.has_lease(now);
        change(holder, now);
        if !had_lease && holder.has_lease(now) {
            tracing::debug!("has its lease");
            self.changed.notify_waiters();
        }
    }

    pub async fn keep_in_touch(self: Arc<Self>) {
        loop {
            let doubted = Vec::from_iter(self.standing.lock().holder.doubted());
            let answers = |node: &NodeId| self.world.agent(*node).is_some_and(|other| self.is_in_touch(&other));
            doubted.into_iter().filter(answers).for_each(|node| self.standing.lock().holder.reached(node));
            if let Some(leader) = self.leader() {
                let request = self.standing.lock().holder.request(self.now());
                self.send(leader, move |leader| leader.attend(|warden, map, now| warden.request(request, map, now)));
            }
            let patience = self.standing.lock().follower.patience;
            if self.has_missed_leader_for(patience) {
                self.campaign(false);
            }
            self.sleep(RENEWAL_INTERVAL).await;
        }
    }

    fn has_missed_leader_for(&self, time: Duration) -> bool {
        self.world.now() >= self.standing.lock().follower.heard_at + time
    }

    /// Takes office if a majority would vote for this agent. Unless `is_forced`, none does while it has a leader.
    pub fn campaign(&self, is_forced: bool) {
        let mut supporters = self.agents_in_touch();
        supporters.retain(|other| is_forced || other.has_missed_leader_for(self.world.scenario.election_timeout / 2));
        let votes: BTreeSet<_> = supporters.iter().map(|supporter| supporter.id).collect();
        let term = {
            let raft = &mut *self.world.raft.lock();
            if !raft.voters.contains(&self.id) || !votes.contains(&self.id) || !raft.is_majority(&votes) {
                return;
            }
            raft.term += 1;
            raft.uncommitted.truncate(self.world.dice().among(0..=raft.uncommitted.len()));
            Term { number: raft.term, leader: self.id }
        };
        tracing::info!("{} leads in term {}", self.name(), term.number);
        self.world.count("events", "Elected");
        supporters.iter().for_each(|supporter| supporter.learn_of(term));
        self.take_office(term);
    }

    /// Itself included.
    pub(super) fn agents_in_touch(&self) -> Vec<Arc<Agent>> {
        let mut agents = self.world.agents();
        agents.retain(|other| self.is_in_touch(other));
        agents
    }
}
