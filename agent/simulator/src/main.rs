//! Runs as many seeds as asked on all cores, or tells the story of one.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use gridiron_simulator::{Counts, Plant, run, run_traced};
use rayon::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs simulated Gridiron clusters under seeded faults, and checks the guarantees. Exits with 1 if any is broken.
#[derive(Parser)]
struct Arguments {
    /// How many seeds to run.
    #[arg(long, default_value_t = 1000)]
    seeds: u32,
    /// The first of them.
    #[arg(long, default_value_t = 0)]
    from: u32,
    /// Replay this one seed, and print everything that happens in it.
    #[arg(long, conflicts_with_all = ["seeds", "from"])]
    seed: Option<u64>,
    /// Plant a bug, which some seeds should then catch.
    #[arg(long)]
    plant: Option<Plant>,
}

fn main() -> io::Result<ExitCode> {
    let Arguments { seeds, from, seed, plant } = Arguments::parse();
    let range = seed.map_or(u64::from(from)..u64::from(from) + u64::from(seeds), |seed| seed..seed.saturating_add(1));
    let total = range.end - range.start;
    let run_one = |number| {
        let verdict = if seed.is_some() { run_traced(number, plant, io::stdout) } else { run(number, plant) };
        if let Some(violation) = &verdict.violation {
            writeln!(io::stdout(), "seed {number}: {violation}")?;
        }
        io::Result::Ok((verdict.counts, u64::from(verdict.violation.is_some())))
    };
    let (counts, failures) = range.into_par_iter().map(run_one).try_reduce(Default::default, add_up)?;
    writeln!(io::stdout(), "{counts}{} of {total} seeds passed", total - failures)?;
    Ok(if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn add_up((mut counts, failures): (Counts, u64), other: (Counts, u64)) -> io::Result<(Counts, u64)> {
    counts.merge(&other.0);
    Ok((counts, failures + other.1))
}
