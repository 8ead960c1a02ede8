//! The `gridiron` binary, which only dispatches subcommands.

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use gridiron_console::AgentArgs;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// An in-memory SQL data grid that speaks PostgreSQL's protocol.
#[derive(Parser)]
#[command(name = "gridiron", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a node of a cluster
    Agent(Box<AgentArgs>),
}

fn main() -> ExitCode {
    let Command::Agent(arguments) = Arguments::parse().command;
    match gridiron_server::run(*arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("gridiron: {error:#}");
            ExitCode::FAILURE
        }
    }
}
