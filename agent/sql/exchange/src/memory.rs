//! The memory that a node's queries share.

use std::fmt;

use datafusion::common::human_readable_size;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryLimit, MemoryPool, MemoryReservation};
use parking_lot::Mutex;

/// Operators that can spill get only half of the pool between them. Spilling itself needs memory, and so do hash
/// joins, which cannot spill.
#[derive(Debug)]
pub(crate) struct Pool {
    limit_bytes: usize,
    used: Mutex<Used>,
}

#[derive(Debug, Default)]
struct Used {
    bytes: usize,
    spillable_bytes: usize,
}

impl Used {
    fn add(&mut self, reservation: &MemoryReservation, bytes: usize) {
        self.bytes += bytes;
        self.spillable_bytes += if reservation.consumer().can_spill() { bytes } else { 0 };
    }
}

impl Pool {
    /// An operator that holds less than this part of the pool would free too little by spilling.
    const LEAST_SHARE: usize = 16;

    pub fn new(limit_bytes: usize) -> Pool {
        Pool { limit_bytes, used: Mutex::default() }
    }
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        "queries"
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.used.lock().add(reservation, bytes);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        let mut used = self.used.lock();
        used.bytes -= bytes;
        used.spillable_bytes -= if reservation.consumer().can_spill() { bytes } else { 0 };
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        let mut used = self.used.lock();
        let should_spill = reservation.consumer().can_spill()
            && reservation.size() > self.limit_bytes / Self::LEAST_SHARE
            && used.spillable_bytes + bytes > self.limit_bytes / 2;
        if should_spill || used.bytes + bytes > self.limit_bytes {
            let [wanted, used, limit] = [bytes, used.bytes, self.limit_bytes].map(human_readable_size);
            return Err(DataFusionError::ResourcesExhausted(format!(
                "{} needs {wanted} more, and a node's queries are using {used} of its --memory-limit of {limit}.",
                reservation.consumer().name()
            )));
        }
        used.add(reservation, bytes);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.used.lock().bytes
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.limit_bytes)
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
