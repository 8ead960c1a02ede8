//! How long leases are. Short ones make a failover quick, and long ones keep an overloaded cluster serving.
//!
//! A new leader must know how long to wait, so the map allows long leases from before the first is granted until
//! after the last has run out.

use std::time::Duration;

use crate::ClusterMap;
use crate::limits::{CALM, LEASE, LONG_LEASE, with_drift};

pub struct Length {
    elected: Duration,
    /// None until the first confirmation, since only then is the map known to be the latest.
    inherited_leases_end: Option<Duration>,
    /// Long leases are wanted until then.
    slow_until: Duration,
    /// Whether the change that forbids them is under way.
    is_shortening: bool,
}

impl Length {
    pub fn new(elected: Duration) -> Length {
        Length { elected, inherited_leases_end: None, slow_until: Duration::ZERO, is_shortening: false }
    }

    pub fn confirmed(&mut self, map: &ClusterMap, now: Duration) {
        if self.inherited_leases_end.is_none() {
            let longest = if map.has_long_leases { LONG_LEASE } else { LEASE };
            self.inherited_leases_end = Some(self.elected + with_drift(longest));
            if map.has_long_leases {
                self.note_slowness(now);
            }
        }
    }

    /// Whether every lease that an earlier leader could have granted has run out.
    pub fn have_inherited_leases_ended(&self, now: Duration) -> bool {
        self.inherited_leases_end.is_some_and(|end| now >= end)
    }

    pub fn note_slowness(&mut self, now: Duration) {
        self.slow_until = now + CALM;
    }

    pub fn of_next_lease(&self, map: &ClusterMap, now: Duration) -> Duration {
        if map.has_long_leases && now < self.slow_until && !self.is_shortening { LONG_LEASE } else { LEASE }
    }

    /// What the map should now say of long leases, if that is not what it says. The caller must propose it.
    pub fn due_change(&mut self, map: &ClusterMap, now: Duration) -> Option<bool> {
        self.inherited_leases_end?;
        if !map.has_long_leases {
            return (now < self.slow_until).then_some(true);
        }
        self.is_shortening = now >= self.slow_until + with_drift(LONG_LEASE);
        self.is_shortening.then_some(false)
    }

    pub fn finish_change(&mut self) {
        self.is_shortening = false;
    }
}
