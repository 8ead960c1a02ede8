//! The terminal console and the batch commands: a plain PostgreSQL client, which knows the cluster only through its
//! system views.

mod client;
mod cluster;
mod decoding;
mod demo;
pub mod limits;
mod load;
mod node;
mod output;
mod printable;
mod repair;
mod sql;
mod status;
mod tui;

use std::io;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{ArgMatches, Args, Subcommand};

use crate::client::{ServerMessage, Target};

/// What a shell reports for a process that a closed pipe has ended.
const CLOSED_PIPE_EXIT_CODE: u8 = 141;

#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct Server {
    /// A PostgreSQL URL, which may list several hosts [default: GRIDIRON_URL, or
    /// postgresql://admin@127.0.0.1:5433/gridiron]
    #[arg(long)]
    url: Option<String>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Start a local cluster with sample data, and open the console on it
    Demo(demo::DemoArgs),
    /// Run statements from -c, -f or standard input, stopping at the first error
    Sql {
        #[command(flatten)]
        arguments: sql::SqlArgs,
        #[command(flatten)]
        server: Server,
    },
    /// Load a CSV, TSV or Parquet file into a table, all or nothing
    Load {
        #[command(flatten)]
        server: Server,
        #[command(flatten)]
        arguments: load::LoadArgs,
    },
    /// Say whether all data is available and how many more nodes may fail; exit 0 only once it has settled
    Status {
        #[command(flatten)]
        arguments: status::StatusArgs,
        #[command(flatten)]
        server: Server,
    },
    /// List, drain or remove nodes
    #[command(subcommand)]
    Node(node::NodeCommand),
    /// Check every file and copy, and repair what can be; exit 0 if all is then whole
    Verify {
        #[command(flatten)]
        arguments: repair::VerifyArgs,
        #[command(flatten)]
        server: Server,
    },
    /// After a loss beyond the guarantees, say what may be lost, and with --accept-loss go on without it
    Recover {
        #[command(flatten)]
        arguments: repair::RecoverArgs,
        #[command(flatten)]
        server: Server,
    },
}

/// Runs a command, or the TUI if there is none. `outer` is what came before the command's name, and `matches` are
/// those of the whole command line.
pub fn run(command: Option<Command>, outer: Server, matches: &ArgMatches) -> Result<ExitCode> {
    let target = |inner: Option<String>| Target::new(inner.or(outer.url));
    match command {
        None => tui::run(target(None)?)?,
        Some(Command::Demo(arguments)) => demo::run(arguments)?,
        Some(Command::Sql { arguments, server }) => {
            sql::run(arguments, matches.subcommand_matches("sql").context("no sql command")?, target(server.url)?)?;
        }
        Some(Command::Load { arguments, server }) => load::run(&arguments, target(server.url)?)?,
        Some(Command::Status { arguments, server }) => return status::run(arguments, target(server.url)?),
        Some(Command::Node(command)) => node::run(command, |server| target(server.url))?,
        Some(Command::Verify { arguments, server }) => return repair::verify(arguments, target(server.url)?),
        Some(Command::Recover { arguments, server }) => return repair::recover(arguments, target(server.url)?),
    }
    Ok(ExitCode::SUCCESS)
}

/// Shows why a command failed, and gives its exit code. A reader that has seen enough is no failure to speak of.
pub fn report(error: &anyhow::Error) -> ExitCode {
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::from(CLOSED_PIPE_EXIT_CODE);
    }
    let speaker = if error.is::<ServerMessage>() { "" } else { "gridiron: " };
    printable::note(format_args!("{speaker}{error:#}"));
    ExitCode::FAILURE
}
