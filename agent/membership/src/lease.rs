//! Drives this node's lease: asks the leader for it again and again, and tells the rest of the node whether it holds.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use gridiron_cluster::ClusterMap;
use gridiron_cluster::lease::{Holder, LeaseAnswer};
use gridiron_cluster::limits::{RENEWAL_INTERVAL, SILENCE};
use gridiron_shared::{Epoch, NodeId};
use parking_lot::{Mutex, MutexGuard};
use rustix::time::{ClockId, clock_gettime};
use tokio::sync::Notify;
use tokio::time::sleep;

use crate::Core;
use crate::control::Request;
use crate::raft::Raft;

const FOR_EVER: u64 = u64::MAX;

/// The clock of leases. Unlike the monotonic one, it counts the time for which the machine was suspended.
pub fn boot_time() -> Duration {
    let now = clock_gettime(ClockId::Boottime);
    Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
}

pub struct Lease {
    node: NodeId,
    holder: Mutex<Holder>,
    /// In nanoseconds of boot time. It is stored after the map that it depends on has been published.
    ends: AtomicU64,
    pub changed: Notify,
    pub doubted: Notify,
}

impl Lease {
    pub fn new(node: NodeId) -> Lease {
        let holder = Mutex::new(Holder::new(node));
        Lease { node, holder, ends: AtomicU64::new(0), changed: Notify::new(), doubted: Notify::new() }
    }

    pub fn is_held(&self) -> bool {
        self.ends.load(Ordering::Acquire) > boot_time().as_nanos() as u64
    }

    pub fn holder(&self) -> MutexGuard<'_, Holder> {
        self.holder.lock()
    }

    pub fn was_answered_within(&self, time: Duration) -> bool {
        self.holder().was_answered_within(time, boot_time())
    }

    pub fn doubt(&self, node: NodeId) {
        self.holder().doubt(node, boot_time());
        self.doubted.notify_one();
    }

    /// Nobody can depose a node that `is_alone` until it has itself admitted another, so its lease needs no renewal.
    pub fn applied(&self, map: &ClusterMap, run: Option<Epoch>, is_alone: bool) {
        let mut holder = self.holder();
        holder.applied(map, run);
        let is_unending = is_alone && run.is_some() && map.is_up(self.node);
        self.ends.store(if is_unending { FOR_EVER } else { holder.ends().as_nanos() as u64 }, Ordering::Release);
        drop(holder);
        self.changed.notify_waiters();
    }

    fn answered(&self, answer: LeaseAnswer) {
        let mut holder = self.holder();
        holder.answered(answer, boot_time());
        let former_end = self.ends.fetch_max(holder.ends().as_nanos() as u64, Ordering::AcqRel);
        drop(holder);
        // The clock is read last, so whoever found the former lease lapsed is woken.
        if former_end <= boot_time().as_nanos() as u64 && self.is_held() {
            self.changed.notify_waiters();
        }
    }

    pub fn give_up(&self) {
        *self.holder() = Holder::new(self.node);
        self.ends.store(0, Ordering::Release);
    }
}

impl Core {
    pub async fn keep_lease(&self, raft: &Raft) {
        loop {
            let changed = self.lease.changed.notified();
            let Some(leader) = self.leader() else {
                self.leader_other_than(None).await;
                continue;
            };
            if self.is_alone() {
                changed.await;
                continue;
            }
            let renewal = async {
                self.renew(raft, leader).await;
                // Counted from the answer, this keeps the nodes in step, and one confirmation serves them all.
                tokio::select! {
                    () = sleep(RENEWAL_INTERVAL) => {}
                    () = changed, if !self.lease.is_held() => {}
                }
            };
            tokio::select! {
                () = renewal => {}
                () = self.leader_other_than(Some(leader)) => {}
            }
        }
    }

    /// Says when the lease has been gone for long enough that clients notice, and when leases change their length.
    pub async fn log_lease(&self) {
        let (mut lapsed_checks, mut were_long) = (0, false);
        loop {
            sleep(SILENCE / 2).await;
            let (map, id) = (self.map(), self.directory().id);
            let is_due = self.started.borrow().is_some() && map.is_up(id);
            lapsed_checks = if is_due && !self.lease.is_held() { lapsed_checks + 1 } else { 0 };
            if lapsed_checks == 4 {
                let is_answered = self.lease.was_answered_within(SILENCE);
                let cause = if is_answered {
                    "the leader's grants come too late, or not at all"
                } else {
                    "no leader with a quorum answers"
                };
                tracing::warn!("this node has no lease, and serves no data: {cause}");
            }
            if std::mem::replace(&mut were_long, map.has_long_leases) != map.has_long_leases {
                match map.has_long_leases {
                    true => tracing::warn!("leases are renewed slowly, so they are made longer, as failovers will be"),
                    false => tracing::info!("leases are short again"),
                }
            }
        }
    }

    async fn renew(&self, raft: &Raft, leader: NodeId) {
        let request = self.lease.holder().request(boot_time());
        let reply = if leader == self.directory().id {
            Ok(self.petition_for_lease(request).await)
        } else {
            self.control.ask(leader, Request::Lease(request), SILENCE).await
        };
        match reply {
            Ok(answer) => answer.into_iter().for_each(|answer| self.lease.answered(answer)),
            Err(_) => {
                self.lease.doubt(leader);
                if self.directory().entry(leader).vacated {
                    self.hasten_election(raft, leader).await;
                }
            }
        }
    }
}
