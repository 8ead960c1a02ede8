//! Writes TPC-H's tables, schema and queries into a directory, for the benchmark.

#[path = "../tests/tpch/mod.rs"]
mod tpch;

use std::fs;
use std::path::PathBuf;

use clap::Parser;

#[derive(Parser)]
struct Arguments {
    directory: PathBuf,
    scale: f64,
}

fn main() -> std::io::Result<()> {
    let Arguments { directory, scale } = Arguments::parse();
    fs::write(directory.join("schema.sql"), tpch::SCHEMA)?;
    fs::write(directory.join("tables.txt"), tpch::TABLES.join("\n"))?;
    for number in tpch::QUERY_NUMBERS {
        fs::write(directory.join(format!("q{number:02}.sql")), tpch::query(number, scale))?;
    }
    tpch::write_tables(&directory, scale)
}
