//! The `gridiron` binary, which only dispatches subcommands.

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use gridiron_shared::config::AgentArgs;

/// An in-memory SQL data grid that speaks PostgreSQL's protocol. With no command, it opens the console.
#[derive(Parser)]
#[command(name = "gridiron", version)]
struct Arguments {
    #[command(flatten)]
    server: gridiron_console::Server,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Run a node of a cluster
    Agent(Box<AgentArgs>),
    #[command(flatten)]
    Console(Box<gridiron_console::Command>),
}

fn main() -> ExitCode {
    let matches = Arguments::command().get_matches();
    let Arguments { server, command } = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let outcome = match command {
        Some(Command::Agent(arguments)) => gridiron_server::run(*arguments).map(|()| ExitCode::SUCCESS),
        Some(Command::Console(command)) => gridiron_console::run(Some(*command), server, &matches),
        None => gridiron_console::run(None, server, &matches),
    };
    outcome.unwrap_or_else(|error| gridiron_console::report(&error))
}
