//! `gridiron status`, and how other commands look at the cluster.

use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::client::{Connection, Kind, LoginRefused, Rows, Target};
use crate::cluster::Cluster;
use crate::limits::VIEW_TIMEOUT_SECONDS;
use crate::output::{Format, Output};

const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// What the last look before a deadline is still given.
const LEAST_PATIENCE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct StatusArgs {
    /// Wait this long for an agent to answer and the cluster to settle
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    wait: Option<Duration>,

    /// How to print the status; table gives sentences
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
}

fn parse_seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

pub fn run(arguments: StatusArgs, mut target: Target) -> Result<ExitCode> {
    let cluster = match arguments.wait {
        Some(limit) => wait_until(&mut target, limit, Cluster::is_settled)?,
        None => {
            let mut connection = connect_with_quorum(&mut target)?;
            connection.set_timeout(Some(Duration::from_secs(VIEW_TIMEOUT_SECONDS)))?;
            Cluster::read(&mut connection)?
        }
    };
    let mut output = Output::stdout(arguments.format);
    if arguments.format == Format::Table {
        let mut lines = vec![format!("The cluster is {}: {}.", cluster.state(), cluster.availability())];
        lines.extend(cluster.details());
        lines.iter().try_for_each(|line| output.line(line))?;
    } else {
        output.rows(&as_row(&cluster))?;
    }
    Ok(if cluster.is_settled() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn as_row(cluster: &Cluster) -> Rows {
    let boolean = |value| Some(if value { "t" } else { "f" }.to_owned());
    let text = |column| Some(cluster.summary.text(0, column).to_owned()).filter(|text| !text.is_empty());
    let fields = [
        (("state", Kind::Text), Some(cluster.state().to_owned())),
        (("available", Kind::Boolean), boolean(cluster.is_available())),
        (("nodes_may_fail", Kind::Number), Some(cluster.failures_tolerated().to_string())),
        (("backups", Kind::Number), Some(cluster.spare_copies().to_string())),
        (("quorum", Kind::Boolean), boolean(cluster.has_quorum())),
        (("settled", Kind::Boolean), boolean(cluster.is_settled())),
        (("pending", Kind::Text), text("pending")),
        (("shortfall", Kind::Text), text("shortfall")),
        (("awaiting", Kind::Text), text("awaiting")),
        (("node", Kind::Text), Some(cluster.node().to_owned())),
        (("summary", Kind::Text), Some(format!("{}; {}", cluster.availability(), cluster.tolerance()))),
    ];
    let mut rows = Rows::with_columns(&fields.each_ref().map(|(column, _)| *column));
    rows.push(fields.map(|(_, value)| value));
    rows
}

/// A connection for reading the system views, on which a frozen node gives an error in time.
pub fn connect(target: &mut Target, patience: Duration) -> Result<Connection> {
    let connection = target.connect_within(patience)?;
    connection.set_timeout(Some(patience.min(Duration::from_secs(VIEW_TIMEOUT_SECONDS))))?;
    Ok(connection)
}

/// A connection to the first of the URL's hosts that has a quorum, or else to the first that answers. A node that is cut
/// off says nothing of what the others can do.
pub fn connect_with_quorum(target: &mut Target) -> Result<Connection> {
    target.connect_preferring(Duration::MAX, |connection| {
        connection.set_timeout(Some(Duration::from_secs(VIEW_TIMEOUT_SECONDS)))?;
        let has_quorum = Cluster::read(connection)?.has_quorum();
        connection.set_timeout(None).map(|()| has_quorum)
    })
}

/// Returns the first view that `is_done` accepts or, after `limit`, the last view or error.
pub fn wait_until(target: &mut Target, limit: Duration, is_done: impl Fn(&Cluster) -> bool) -> Result<Cluster> {
    let started = Instant::now();
    let mut kept = None;
    loop {
        let patience = limit.saturating_sub(started.elapsed()).max(LEAST_PATIENCE);
        let outcome = kept.take().map_or_else(|| connect(target, patience), Ok).and_then(|mut connection| {
            connection.set_timeout(Some(patience.min(Duration::from_secs(VIEW_TIMEOUT_SECONDS))))?;
            let cluster = Cluster::read(&mut connection)?;
            // A node that is cut off says nothing of what the URL's other hosts can serve.
            kept = cluster.has_quorum().then_some(connection);
            Ok(cluster)
        });
        let is_final = outcome.as_ref().map_or_else(|error| error.is::<LoginRefused>(), &is_done);
        if is_final || started.elapsed() >= limit {
            return outcome;
        }
        if kept.is_none() {
            target.prefer_another_host();
        }
        thread::sleep(POLL_INTERVAL);
    }
}
