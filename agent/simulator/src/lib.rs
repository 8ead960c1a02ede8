//! Runs whole clusters on one thread, in virtual time, under faults that a seed decides, and checks the guarantees.
//!
//! The node, the store, the map, the leases and the warden are the product's own. The executor, the clocks, the
//! network, the disks and Raft are simulated. SQL, gossip and the transport are left to the end-to-end tests.

mod agent;
mod calls;
mod clients;
mod dice;
mod executor;
mod faults;
mod history;
mod machines;
mod network;
mod plant;
mod raft;
mod recovery;
mod rows;
mod scenario;
mod simulation;
#[cfg(test)]
mod tests;
mod trace;
mod verdict;
mod world;

pub use plant::Plant;
pub use trace::run_traced;
pub use verdict::{Counts, Rule, Verdict, Violation};

/// Runs one seed, with a bug planted or without. The same arguments always give the same run.
pub fn run(seed: u64, plant: Option<Plant>) -> Verdict {
    simulation::simulate(&world::World::new(seed, plant))
}
