//! `gridiron demo`: a local cluster with sample data and a light write load, which ends when the command does.

mod agents;
mod directory;
mod retail;

use std::io::{self, IsTerminal};
use std::net::IpAddr;
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::value_parser;

use self::agents::Agents;
use self::directory::Directory;
use crate::client::Target;
use crate::cluster::Cluster;
use crate::limits::MAX_DEMO_NODES;
use crate::output::{Format, Output};
use crate::printable::{count, note};
use crate::{status, tui};

const START_LIMIT: Duration = Duration::from_secs(120);
const WATCH_INTERVAL: Duration = Duration::from_millis(20);

#[derive(clap::Args)]
pub struct DemoArgs {
    /// Data nodes [default: 3]
    #[arg(long, value_name = "COUNT", value_parser = value_parser!(u8).range(1..=i64::from(MAX_DEMO_NODES)))]
    nodes: Option<u8>,

    /// Spare nodes [default: 1]
    #[arg(long, value_name = "COUNT", value_parser = value_parser!(u8).range(..=i64::from(MAX_DEMO_NODES)))]
    spares: Option<u8>,

    /// Keep the cluster here, and take it up again next time [default: a temporary directory]
    #[arg(long)]
    dir: Option<PathBuf>,

    /// Print GRIDIRON_URL=... when ready and run until interrupted, instead of opening the console
    #[arg(long)]
    headless: bool,

    /// Sales to generate
    #[arg(long, value_name = "COUNT", default_value_t = 1_000_000)]
    rows: u32,

    /// The address on which the agents take free ports
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    listen: IpAddr,
}

pub fn run(arguments: DemoArgs) -> Result<()> {
    let mut signals = tui::ending_signals()?;
    let directory = Directory::open(arguments.dir, arguments.nodes, arguments.spares)?;
    let (nodes, spares) = (count(directory.nodes.into(), "data node"), count(directory.spares.into(), "spare"));
    note(format_args!("Starting {nodes} and {spares} in {}", directory.path().display()));
    let mut agents = Agents::start(&directory, arguments.listen)?;
    let url = directory.url(agents.sql_addresses());
    let target = Target::new(Some(url.clone()))?;

    let node_urls: Vec<String> = agents.sql_addresses().iter().map(|&address| directory.url(&[address])).collect();
    let first_url = node_urls[0].clone();
    let preparation = thread::spawn(move || prepare(&node_urls, arguments.rows));
    while !preparation.is_finished() {
        if signals.pending().next().is_some() {
            return Ok(());
        }
        if let Some(report) = agents.next_ended() {
            bail!("the demo could not start: {report}");
        }
        thread::sleep(WATCH_INTERVAL);
    }
    preparation.join().map_err(|_| anyhow!("the demo's loader failed"))?.context("the demo could not start")?;
    thread::spawn({
        let target = target.clone();
        move || retail::keep_selling(target)
    });

    Output::stdout(Format::Table).line(&format!("GRIDIRON_URL={url}"))?;
    if !arguments.headless && io::stdin().is_terminal() && io::stdout().is_terminal() {
        return tui::show(target, signals, Some(first_url));
    }
    note("Ready. Ctrl-C stops the demo.");
    while signals.pending().next().is_none() {
        agents.next_ended().inspect(|report| note(report));
        ensure!(agents.are_any_running(), "every agent of the demo has ended");
        thread::sleep(WATCH_INTERVAL);
    }
    Ok(())
}

/// Waits until every node says that all are up, so that any host in the URL will serve, and loads the data.
fn prepare(node_urls: &[String], rows: u32) -> Result<()> {
    let is_whole = |cluster: &Cluster| {
        let up =
            (0..cluster.nodes.len()).filter(|&node| matches!(cluster.nodes.text(node, "state"), "up" | "draining"));
        cluster.is_settled() && up.count() >= node_urls.len()
    };
    for url in node_urls {
        let cluster = status::wait_until(&mut Target::new(Some(url.clone()))?, START_LIMIT, is_whole)?;
        ensure!(is_whole(&cluster), "{}. {}", cluster.availability(), cluster.census());
    }
    retail::load_if_absent(&mut Target::new(node_urls.first().cloned())?.connect()?, rows)
}
