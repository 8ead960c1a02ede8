//! The network: it delays, reorders and loses requests and replies, and can be cut in either direction.
//!
//! What cannot pass a cut is sent again for a while, as TCP would, so a request may arrive long after its caller has
//! been told that the outcome is unknown. Dropping a call does not withdraw it.

use std::sync::Arc;
use std::time::Duration;

use futures::channel::oneshot;
use futures::future::{Either, pending, select};
use gridiron_shared::{CallError, Error, NodeId, SqlState};

use crate::agent::Agent;
use crate::machines::{MachineId, machine_of};
use crate::scenario::milliseconds;
use crate::world::World;

const RESEND_INTERVAL: Duration = milliseconds(200);

/// How many times a connection's far end is looked for before the connection times out.
const SILENT_CHECKS: u32 = 4;

#[derive(Default)]
pub struct Network {
    /// From and to, once for each fault that cuts it.
    pub cuts: Vec<(MachineId, MachineId)>,
    /// How often a connection breaks under a request or a reply.
    pub break_chance: f64,
    /// How often a request or a reply is held up for seconds, while later ones pass.
    pub hold_chance: f64,
    /// Added to the usual time for every message, Raft's and the leases' included.
    pub congestion: Duration,
}

fn failure(node: NodeId, why: &str) -> Error {
    Error::new(SqlState::CONNECTION_FAILURE, format!("node n{} could not be reached: {why}", machine_of(node)))
}

impl World {
    /// The time for one message.
    pub fn latency(&self) -> Duration {
        let congestion = self.network.lock().congestion;
        self.delay(self.scenario.latency + congestion)
    }

    fn can_pass(&self, from: MachineId, to: MachineId) -> bool {
        !self.network.lock().cuts.contains(&(from, to)) && !self.with_machine(to, |machine| machine.is_off)
    }

    fn breaks(&self) -> bool {
        self.dice().chance(self.network.lock().break_chance)
    }

    /// Carries one message, and says whether it arrived.
    async fn carry(&self, from: MachineId, to: MachineId) -> bool {
        self.sleep(self.latency()).await;
        let hold_chance = self.network.lock().hold_chance;
        if self.dice().chance(hold_chance) {
            self.sleep(self.dice().spread(milliseconds(30), milliseconds(4000))).await;
        }
        while !self.can_pass(from, to) {
            if self.dice().chance(0.1) {
                return false;
            }
            self.sleep(RESEND_INTERVAL).await;
        }
        true
    }
}

impl Agent {
    fn has_link_to(&self, other: MachineId) -> bool {
        self.world.can_pass(self.owner.machine, other) && self.world.can_pass(other, self.owner.machine)
    }

    /// Whether a request sent now would be answered.
    pub fn is_in_touch(&self, other: &Agent) -> bool {
        self.has_link_to(other.owner.machine) && other.is_awake()
    }

    /// Whether a connection made now would be refused.
    pub fn is_refused_by(&self, node: NodeId) -> bool {
        self.world.agent(node).is_none() && self.has_link_to(machine_of(node))
    }

    /// Sends a request, and never learns what became of it.
    pub fn send(&self, node: NodeId, receive: impl FnOnce(Arc<Agent>) + Send + 'static) {
        let (world, from, callee) = (self.world.clone(), self.owner.machine, self.world.agent(node));
        let Some(callee) = callee.filter(|_| world.can_pass(from, machine_of(node)) && !world.breaks()) else { return };
        let arrival = world.sleep(world.latency());
        callee.clone().spawn_own(async move {
            arrival.await;
            receive(callee);
        });
    }

    /// Sends a request at once, has `answer` run by `node`'s agent, and brings back what that gives.
    pub fn ask<T, Answer, Answering>(
        self: Arc<Self>,
        node: NodeId,
        answer: Answer,
    ) -> impl Future<Output = Result<T, CallError>> + Send + use<T, Answer, Answering>
    where
        T: Send + 'static,
        Answer: FnOnce(Arc<Agent>) -> Answering + Send + 'static,
        Answering: Future<Output = T> + Send + 'static,
    {
        let (sender, reply) = oneshot::channel();
        let (caller, callee) = (self.clone(), self.world.agent(node));
        let connects = self.has_link_to(machine_of(node)) || self.world.dice().chance(0.7);
        self.world.spawn(async move {
            if let Some(outcome) = if connects { caller.exchange(node, callee, answer).await } else { None } {
                let _ = sender.send(outcome);
            }
        });
        async move {
            let unknown = || CallError::OutcomeUnknown(failure(node, "it is silent"));
            match select(reply, std::pin::pin!(self.time_out(node))).await {
                Either::Left((Ok(outcome), _)) => outcome,
                Either::Right(_) => Err(unknown()),
                Either::Left((Err(_), _)) => {
                    let longest = self.world.scenario.connection_timeout / 2;
                    self.world.sleep(self.world.dice().spread(milliseconds(20), longest)).await;
                    Err(if connects { unknown() } else { CallError::NeverSent(failure(node, "no connection")) })
                }
            }
        }
    }

    /// Gives nothing where the caller hears nothing.
    async fn exchange<T: Send + 'static, Answering: Future<Output = T> + Send + 'static>(
        &self,
        node: NodeId,
        callee: Option<Arc<Agent>>,
        answer: impl FnOnce(Arc<Agent>) -> Answering + Send + 'static,
    ) -> Option<Result<T, CallError>> {
        let (world, here, there) = (&self.world, self.owner.machine, machine_of(node));
        let closed = || Err(CallError::OutcomeUnknown(failure(node, "the connection closed")));
        world.sleep(world.scenario.latency * (self.pace.requests - 1)).await;
        world.carry(here, there).await.then_some(())?;
        let outcome = match callee {
            None => Err(CallError::NeverSent(failure(node, "the connection was refused"))),
            Some(_) if world.breaks() => match world.dice().chance(0.5) {
                true => Err(CallError::NeverSent(failure(node, "the connection closed"))),
                false => closed(),
            },
            Some(callee) => {
                let answered = callee.clone().perform(async move { answer(callee).await });
                if world.breaks() {
                    world.count("faults", "LostReply");
                    closed()
                } else {
                    answered.await.map_or_else(|_| closed(), Ok)
                }
            }
        };
        world.carry(there, here).await.then_some(outcome)
    }

    /// Ends when the caller gives up on its connection, though the request may still be on its way.
    async fn time_out(&self, node: NodeId) {
        if node == self.id {
            return pending().await;
        }
        let mut silent_checks = 0;
        while silent_checks < SILENT_CHECKS {
            self.world.sleep(self.world.scenario.connection_timeout / SILENT_CHECKS).await;
            let is_heard = self.world.agent(node).is_some_and(|other| self.is_in_touch(&other));
            if self.world.network.lock().hold_chance > 0.0 && self.world.dice().chance(0.5) {
                return;
            }
            silent_checks = if is_heard { 0 } else { silent_checks + 1 };
        }
    }
}
