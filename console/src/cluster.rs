//! The cluster as one node's system views show it, and what that means for the data.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use crate::client::{Connection, Rows};
use crate::printable::count;

/// The most shards or nodes that a sentence lists.
const LISTED: usize = 12;

#[derive(Clone, Debug)]
pub struct Cluster {
    /// The one row of `gridiron.cluster`.
    pub summary: Rows,
    pub nodes: Rows,
    pub shards: Rows,
}

impl Cluster {
    /// These views answer without a quorum, and before founding. They are read whole and sorted here, which asks
    /// least of a busy node.
    pub fn read(connection: &mut Connection) -> Result<Cluster> {
        let summary = connection.query("SELECT * FROM gridiron.cluster")?;
        ensure!(!summary.is_empty(), "gridiron.cluster has no row");
        let nodes = connection.query("SELECT * FROM gridiron.nodes")?.arranged("name", |_| true);
        let shards = connection.query("SELECT * FROM gridiron.shards")?.arranged("shard", |_| true);
        Ok(Cluster { summary, nodes, shards })
    }

    /// The node whose view this is.
    pub fn node(&self) -> &str {
        self.summary.text(0, "node")
    }

    pub fn has_quorum(&self) -> bool {
        self.summary.is_true(0, "quorum")
    }

    /// `forming`, or the worst of the states in the views, which are read one after another.
    pub fn state(&self) -> &str {
        let own = self.summary.text(0, "state");
        let has = |state| own == state || self.shards_that_are(state).next().is_some();
        ["forming", "unavailable", "degraded", "moving"].into_iter().find(|&state| has(state)).unwrap_or(own)
    }

    pub fn is_available(&self) -> bool {
        self.summary.is_true(0, "available") && !matches!(self.state(), "forming" | "unavailable")
    }

    /// Whether every shard has all the copies that it can have, and nothing is moving or due to move.
    pub fn is_settled(&self) -> bool {
        self.summary.is_true(0, "settled") && self.state() == "healthy"
    }

    /// How many more nodes, whichever they are, may fail with all data still available.
    pub fn failures_tolerated(&self) -> u64 {
        self.summary.number(0, "nodes_may_fail").filter(|_| self.is_available()).unwrap_or(0)
    }

    /// The live backups of the shard that has fewest.
    pub fn spare_copies(&self) -> u64 {
        self.summary.number(0, "copies").unwrap_or(0).saturating_sub(1)
    }

    /// Whether all data is available, and if not, why.
    pub fn availability(&self) -> String {
        let unavailable: Vec<usize> = self.shards_that_are("unavailable").collect();
        if self.state() == "forming" {
            format!("no data is available yet; {} awaits {}", self.node(), self.awaited())
        } else if !self.has_quorum() {
            format!("no data is available through {}, which has no quorum and awaits {}", self.node(), self.awaited())
        } else if self.is_available() {
            "all data is available".to_owned()
        } else if unavailable.is_empty() {
            format!("not all data is available; {} awaits {}", self.node(), self.awaited())
        } else {
            let mut holders: Vec<&str> = unavailable.iter().map(|&row| self.shards.text(row, "primary_node")).collect();
            holders.sort_unstable();
            holders.dedup();
            let numbers = list(unavailable.iter().map(|&row| self.shards.text(row, "shard")).collect());
            let shards = count(unavailable.len() as u64, "shard");
            format!("not all data is available; waiting for {} to serve {shards} ({numbers})", list(holders))
        }
    }

    /// How many more nodes may fail, and what holds that number down.
    pub fn tolerance(&self) -> String {
        let tolerance = format!("{} may fail", count(self.failures_tolerated(), "more node"));
        // Otherwise the reason is the one that `availability` gives.
        if self.is_available() { format!("{tolerance}: {}", self.summary.text(0, "limited_by")) } else { tolerance }
    }

    /// The sentences that follow the one about availability.
    pub fn details(&self) -> Vec<String> {
        let remark = |lead, column| {
            Some(self.summary.text(0, column)).filter(|text| !text.is_empty()).map(|text| format!("{lead}: {text}."))
        };
        let pending = remark("Not settled", "pending").filter(|_| self.is_available());
        let lines = [Some(format!("{}.", self.tolerance())), remark("Short of backups", "shortfall"), pending];
        lines.into_iter().flatten().chain([self.census()]).collect()
    }

    /// As in `Nodes: 1 down (n3), 2 up. Shards: 16 healthy, 8 unavailable.`
    pub fn census(&self) -> String {
        format!("Nodes: {}. Shards: {}.", tally(&self.nodes), tally(&self.shards))
    }

    /// The nodes that do not answer and whose primaries no backup has taken over, as a list.
    pub fn absent_primaries(&self) -> String {
        self.absent_nodes(|node| self.nodes.number(node, "primaries") > Some(0))
    }

    fn absent_nodes(&self, is_listed: impl Fn(usize) -> bool) -> String {
        let absent = (0..self.nodes.len()).filter(|&node| matches!(self.nodes.text(node, "state"), "down" | "suspect"));
        list(absent.filter(|&node| is_listed(node)).map(|node| self.nodes.text(node, "name")).collect())
    }

    fn awaited(&self) -> String {
        let choices = [self.summary.text(0, "awaiting"), &self.absent_nodes(|_| true)];
        choices.into_iter().find(|names| !names.is_empty()).unwrap_or("the other nodes").to_owned()
    }

    fn shards_that_are(&self, state: &str) -> impl Iterator<Item = usize> {
        (0..self.shards.len()).filter(move |&shard| self.shards.text(shard, "state") == state)
    }
}

/// Counts the rows in each state, and names the nodes that are not up.
fn tally(rows: &Rows) -> String {
    let mut names_by_state: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    (0..rows.len())
        .for_each(|row| names_by_state.entry(rows.text(row, "state")).or_default().push(rows.text(row, "name")));
    let parts = names_by_state.into_iter().map(|(state, names)| match state == "up" || names[0].is_empty() {
        true => format!("{} {state}", names.len()),
        false => format!("{} {state} ({})", names.len(), list(names)),
    });
    parts.reduce(|all, part| format!("{all}, {part}")).unwrap_or_else(|| "none".to_owned())
}

fn list(mut items: Vec<&str>) -> String {
    if items.len() > LISTED {
        items.truncate(LISTED);
        items.push("...");
    }
    items.join(", ")
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::client::{Column, Kind};

    /// Rows from lines of comma-separated values, under a line of names. A name that ends in `#` is a number's.
    pub fn rows(text: &str) -> Rows {
        let mut lines = text.lines().map(|line| line.trim_start().split(','));
        let column = |name: &str| {
            Column::new(name.trim_end_matches('#'), if name.ends_with('#') { Kind::Number } else { Kind::Text })
        };
        let mut rows = Rows::new(lines.next().unwrap().map(column).collect());
        lines.for_each(|values| rows.push(values.map(|value| (!value.is_empty()).then_some(value))));
        rows
    }

    /// The columns that [`cluster`] is given, for a settled cluster.
    pub const SETTLED: &str = "healthy,t,,t,1,each shard has 1 backup,t,,";
    pub const SHARD_LOST: &str = "unavailable,t,,f,0,a shard has no live copy,f,n3 is down,";

    /// Three nodes with a shard each.
    pub fn cluster(summary: &str, third_node: &str, third_shard: &str) -> Cluster {
        let names = "state,quorum,awaiting,available,nodes_may_fail,limited_by,settled,pending,shortfall";
        Cluster {
            summary: rows(&format!("node,{names}\nn1,{summary}")),
            nodes: rows(&format!(
                "name,state,role,zone,is_leader,is_voter,primaries,backups,memory_bytes,disk_bytes,version,sql_address
                 n1,up,data,東京,t,t,1,1,52428800,1048576,0.1.0,127.0.0.1:5433
                 n2,up,data,,f,t,1,1,2147483648,0,0.1.0,127.0.0.2:5433
                 n3,{third_node},data,,f,t,1,1,,,,"
            )),
            shards: rows(&format!(
                "shard,primary_node,backup_nodes,state\n0,n1,,healthy\n1,n2,,healthy\n2,n3,,{third_shard}"
            )),
        }
    }

    #[test]
    fn what_keeps_a_cluster_from_settling_is_said() {
        let settled = cluster(SETTLED, "up", "healthy");
        assert!(settled.is_settled());
        assert_eq!(
            settled.details(),
            ["1 more node may fail: each shard has 1 backup.", "Nodes: 3 up. Shards: 3 healthy."]
        );
        let degraded = cluster("degraded,t,,t,0,shard 2 has no backup,f,n3 is down,too few nodes", "down", "degraded");
        assert!(degraded.is_available() && !degraded.is_settled());
        assert_eq!(degraded.details()[1..3], ["Short of backups: too few nodes.", "Not settled: n3 is down."]);
    }

    #[test]
    fn a_failure_between_the_reading_of_two_views_counts() {
        let lost = cluster(SETTLED, "down", "unavailable");
        assert_eq!((lost.is_available(), lost.is_settled(), lost.failures_tolerated()), (false, false, 0));
    }

    #[test]
    fn what_is_missing_is_named() {
        let lost = cluster(SHARD_LOST, "down", "unavailable");
        assert_eq!(lost.availability(), "not all data is available; waiting for n3 to serve 1 shard (2)");
        assert_eq!(lost.census(), "Nodes: 1 down (n3), 2 up. Shards: 2 healthy, 1 unavailable.");
        let forming = cluster("forming,f,n9,f,0,,f,,", "up", "healthy");
        assert_eq!(forming.availability(), "no data is available yet; n1 awaits n9");
        let alone = cluster("unavailable,f,,f,0,,f,,", "down", "healthy");
        assert!(alone.availability().ends_with("no quorum and awaits n3"));
    }
}
