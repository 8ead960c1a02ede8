//! `gridiron node`: lists the nodes, and takes one out of service or puts it back.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, Subcommand};
use postgres_protocol::escape::escape_literal;

use crate::Server;
use crate::client::Target;
use crate::cluster::Cluster;
use crate::limits::STALLED_DRAIN_SECONDS;
use crate::output::{Format, Output};
use crate::printable::{count, note};
use crate::status;

/// Left out of the table of nodes, to keep it within a terminal's width.
const DETAIL_COLUMNS: [&str; 5] = ["is_voter", "is_draining", "cluster_address", "http_address", "id"];

#[derive(Subcommand)]
pub enum NodeCommand {
    /// List the nodes, with their state, role and load
    List {
        /// How to print rows
        #[arg(long, value_enum, default_value_t, ignore_case = true)]
        format: Format,
        #[command(flatten)]
        server: Server,
    },
    /// Move every shard off a node, and return once it holds none
    Drain(NamedNode),
    /// Let a drained node hold shards again
    Undrain(NamedNode),
    /// Take a node that is drained or down out of the cluster for good
    Remove(NamedNode),
}

#[derive(Args)]
pub struct NamedNode {
    /// The node's name
    name: String,
    #[command(flatten)]
    server: Server,
}

pub fn run(command: NodeCommand, target: impl FnOnce(Server) -> Result<Target>) -> Result<()> {
    let outcome = match command {
        NodeCommand::List { format, server } => return list(format, target(server)?),
        NodeCommand::Drain(NamedNode { name, server }) => {
            drain(&name, &mut target(server)?)?;
            format!("Node {name} holds no shards, and can be stopped or removed.")
        }
        NodeCommand::Undrain(NamedNode { name, server }) => {
            alter("UNDRAIN", &name, &mut target(server)?)?;
            format!("Node {name} can hold shards again.")
        }
        NodeCommand::Remove(NamedNode { name, server }) => {
            alter("REMOVE", &name, &mut target(server)?)?;
            format!("Node {name} is no longer a member of the cluster.")
        }
    };
    Output::stdout(Format::Table).line(&outcome)
}

fn list(format: Format, mut target: Target) -> Result<()> {
    let nodes = status::connect(&mut target, Duration::MAX)?.query("SELECT * FROM gridiron.nodes")?;
    let is_shown = |column: &str| format != Format::Table || !DETAIL_COLUMNS.contains(&column);
    Output::stdout(format).rows(&nodes.arranged("name", is_shown))
}

fn alter(action: &str, name: &str, target: &mut Target) -> Result<()> {
    let statement = format!("ALTER CLUSTER {action} NODE {}", escape_literal(name));
    status::connect_with_quorum(target)?.query(&statement).map(drop)
}

fn drain(name: &str, target: &mut Target) -> Result<()> {
    alter("DRAIN", name, target)?;
    let mut shown = None;
    loop {
        let has_changed =
            |cluster: &Cluster| cluster.has_quorum() && !held_by(cluster, name).is_ok_and(|held| Some(held) == shown);
        let cluster = status::wait_until(target, Duration::from_secs(STALLED_DRAIN_SECONDS), has_changed);
        let cluster = cluster.context("the drain goes on, but cannot be followed")?;
        let held = held_by(&cluster, name)?;
        if held == 0 {
            return Ok(());
        }
        ensure!(cluster.is_available(), "the drain cannot go on for now: {}", cluster.availability());
        if shown.replace(held) != Some(held) {
            note(format_args!("Draining {name}: {} left", count(held, "shard")));
        }
    }
}

/// How many shards a node that is being drained still holds.
fn held_by(cluster: &Cluster, name: &str) -> Result<u64> {
    let nodes = &cluster.nodes;
    let Some(row) = (0..nodes.len()).find(|&row| nodes.text(row, "name") == name) else {
        bail!("node {name} was removed during the drain");
    };
    ensure!(nodes.is_true(row, "is_draining"), "the drain of {name} was called off");
    Ok(["primaries", "backups"].iter().filter_map(|column| nodes.number(row, column)).sum())
}
