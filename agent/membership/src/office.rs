//! Drives the warden while this node leads: gives it the requests, and has Raft carry out what it decides.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use gridiron_cluster::MapChange;
use gridiron_cluster::lease::{LeaseAnswer, LeaseRequest};
use gridiron_cluster::limits::SILENCE;
use gridiron_cluster::warden::{Action, Clearance, Suspicion, TICK, Term, Ticket, Warden};
use gridiron_shared::NodeId;
use openraft::ReadPolicy;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};

use crate::Core;
use crate::history::wall_clock_micros;
use crate::lease::boot_time;
use crate::limits::RETRY_INTERVAL;
use crate::raft::{self, Command, Outcome, Raft, Stamped};

/// Its reply is dropped where the asker must try again, perhaps with another leader.
pub enum Petition {
    Lease(LeaseRequest, oneshot::Sender<LeaseAnswer>),
    Change(MapChange, Proposer),
}

pub struct Proposer {
    token: u64,
    reply: oneshot::Sender<Outcome>,
}

enum Done {
    Confirmed,
    Unconfirmed,
    Committed(Ticket),
    Abdicated,
}

struct Office<'a> {
    core: &'a Core,
    raft: &'a Raft,
    warden: Warden,
    askers: BTreeMap<(NodeId, Duration), oneshot::Sender<LeaseAnswer>>,
    proposers: BTreeMap<Ticket, Proposer>,
    under_way: FuturesUnordered<BoxFuture<'a, Done>>,
}

impl Core {
    pub async fn keep_office(&self, raft: &Raft) {
        loop {
            let elected = raft::until(raft, |now| raft::own_term(now).is_some()).await;
            let Some(term) = raft::own_term(&elected) else { continue };
            tokio::select! {
                biased;
                _ = raft::until(raft, |now| raft::own_term(now) != Some(term)) => {}
                () = Office::new(self, raft, term).hold() => {}
            }
        }
    }

    pub async fn petition_for_lease(&self, request: LeaseRequest) -> Option<LeaseAnswer> {
        let (reply, answer) = oneshot::channel();
        self.office.lock().as_ref()?.send(Petition::Lease(request, reply)).ok()?;
        timeout(SILENCE, answer).await.ok()?.ok().filter(|_| !self.is_outdated())
    }

    /// Commits a change once the leases of the nodes that it deposes have run out.
    pub async fn depose(&self, change: MapChange, token: u64) -> Option<Outcome> {
        let (reply, outcome) = oneshot::channel();
        self.office.lock().as_ref()?.send(Petition::Change(change, Proposer { token, reply })).ok()?;
        outcome.await.ok()
    }
}

impl<'a> Office<'a> {
    fn new(core: &'a Core, raft: &'a Raft, term: Term) -> Office<'a> {
        let now = boot_time();
        let succession = core.lease.holder().succession(now);
        let warden = Warden::new(term, succession, core.config.replace_after, &core.map(), now);
        let (askers, proposers) = Default::default();
        Office { core, raft, warden, askers, proposers, under_way: FuturesUnordered::new() }
    }

    async fn hold(mut self) {
        let (door, mut petitions) = mpsc::unbounded_channel();
        *self.core.office.lock() = Some(door);
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        if !self.core.is_alone() {
            tracing::info!("this node is the leader");
        }
        loop {
            // A node that is alone has nobody to watch, and its own lease does not end.
            let (changed, is_alone) = (self.core.lease.changed.notified(), self.core.is_alone());
            tokio::select! {
                Some(petition) = petitions.recv() => self.take(petition),
                Some(done) = self.under_way.next() => self.note(done),
                _ = ticks.tick(), if !is_alone => self.look_around(),
                () = changed => {}
            }
            for action in self.warden.poll(&self.core.map(), boot_time()) {
                self.carry_out(action);
            }
        }
    }

    fn take(&mut self, petition: Petition) {
        match petition {
            Petition::Lease(request, reply) => {
                self.askers.insert((request.node, request.asked), reply);
                self.warden.request(request, &self.core.map(), boot_time());
            }
            Petition::Change(change, proposer) => {
                self.proposers.insert(self.warden.propose(change, &self.core.map()), proposer);
            }
        }
    }

    fn note(&mut self, done: Done) {
        match done {
            Done::Confirmed => {
                let voters: BTreeSet<_> = self.core.voter_sets().into_iter().flatten().collect();
                self.warden.confirmed(&self.core.map(), &voters, boot_time());
            }
            Done::Unconfirmed => {
                self.warden.unconfirmed();
                self.askers.clear();
            }
            Done::Committed(ticket) => self.warden.finish(ticket),
            Done::Abdicated => {}
        }
    }

    /// Each confirmation calls every member, so one that has crashed is soon found to refuse connections.
    fn look_around(&mut self) {
        self.askers.retain(|_, asker| !asker.is_closed());
        let state = self.core.published.state.borrow().clone();
        for (&node, member) in &state.map.members {
            let entry = self.core.directory().entry(node);
            if entry.vacated && entry.card.is_some_and(|card| state.runs.get(&node) == Some(&card.generation)) {
                self.warden.refused(node, member.started, boot_time());
            }
        }
    }

    fn carry_out(&mut self, action: Action) {
        let (core, raft) = (self.core, self.raft);
        match action {
            Action::Confirm => {
                let confirmation = raft.ensure_linearizable(ReadPolicy::ReadIndex);
                let done = confirmation.map(|read| if read.is_ok() { Done::Confirmed } else { Done::Unconfirmed });
                self.under_way.push(done.boxed());
            }
            Action::Answer(node, answer) => {
                if let Some(asker) = self.askers.remove(&(node, answer.asked)) {
                    let _ = asker.send(answer);
                }
            }
            Action::Commit { ticket, change, clearance, suspicions } => {
                let commit = self.commit(ticket, change, clearance, &suspicions);
                self.under_way.push(commit.boxed());
            }
            Action::Abdicate => {
                tracing::warn!("other nodes cannot reach this one, so it gives up the leadership");
                self.under_way.push(core.pass_leadership(raft).map(|_| Done::Abdicated).boxed());
            }
        }
    }

    /// It has no timeout, because leases must be withheld for as long as the entry could be applied in this term.
    fn commit(
        &mut self,
        ticket: Ticket,
        change: MapChange,
        clearance: Clearance,
        suspicions: &[Suspicion],
    ) -> impl Future<Output = Done> + use<'a> {
        let (raft, map, proposer) = (self.raft, self.core.map(), self.proposers.remove(&ticket));
        let token = proposer.as_ref().map_or_else(rand::random, |proposer| proposer.token);
        let when = |since| wall_clock_micros() - boot_time().saturating_sub(since).as_micros() as i64;
        let causes: Vec<_> = suspicions.iter().map(|suspect| (suspect.event(&map), when(suspect.since))).collect();
        causes.iter().for_each(|(event, _)| tracing::warn!("{}", event.detail));
        let stamped = Stamped { clearance: Some(clearance), causes, ..Stamped::now(Command::Change { change, token }) };
        async move {
            match (raft.client_write(stamped).await.ok().and_then(|written| written.data), proposer) {
                (Some(outcome), Some(proposer)) => drop(proposer.reply.send(outcome)),
                (Some(_), None) => {}
                (None, _) => sleep(RETRY_INTERVAL).await,
            }
            Done::Committed(ticket)
        }
    }
}
