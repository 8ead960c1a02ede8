//! What a cluster says of itself, in its system views and through `gridiron status`. Nodes are indexes into `agents`.

use serde_json::Value;

use super::{Client, Cluster, describe_error, eventually};

/// A row of `gridiron.shards`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    pub shard: u16,
    pub primary: usize,
    pub backups: Vec<usize>,
}

impl Placement {
    pub fn holders(&self) -> impl Iterator<Item = usize> {
        [self.primary].into_iter().chain(self.backups.iter().copied())
    }

    pub fn is_on(&self, node: usize) -> bool {
        self.holders().any(|holder| holder == node)
    }
}

impl Client {
    /// Repeats a query until it gives these rows.
    pub async fn wait_for_rows(&self, sql: &str, expected: &[&str]) {
        eventually(&format!("{sql} to give {expected:?}"), async || {
            let rows = self.answer(sql).await.map_err(|error| describe_error(&error))?.lines();
            if rows == expected { Ok(()) } else { Err(format!("{rows:?}")) }
        })
        .await;
    }
}

impl Cluster {
    pub fn started(&self) -> Vec<usize> {
        (0..self.agents.len()).filter(|&node| self.agents[node].is_started()).collect()
    }

    /// The started nodes that are not among `nodes`.
    pub fn all_but(&self, nodes: &[usize]) -> Vec<usize> {
        self.started().into_iter().filter(|node| !nodes.contains(node)).collect()
    }

    pub fn node_named(&self, name: &str) -> usize {
        self.agents.iter().position(|agent| agent.name == name).unwrap_or_else(|| panic!("no agent is named {name}"))
    }

    /// Who leads Raft, in the view of the first started node.
    pub async fn leader(&self) -> usize {
        let client = self.connect(self.started()[0]).await;
        let name = eventually("a leader", async || {
            client.rows("SELECT name FROM gridiron.nodes WHERE is_leader").await.pop().ok_or("there is none".to_owned())
        });
        self.node_named(&name.await)
    }

    pub async fn follower(&self) -> usize {
        self.all_but(&[self.leader().await])[0]
    }

    /// Where each partitioned shard is, in the view of `node`.
    pub async fn placements(&self, node: usize) -> Vec<Placement> {
        let sql = "SELECT shard, primary_node, backup_nodes FROM gridiron.shards ORDER BY shard";
        let rows = self.connect(node).await.run(sql).await.rows;
        let placement = |row: Vec<Option<String>>| {
            let row: Vec<String> = row.into_iter().flatten().collect();
            Placement {
                shard: row[0].parse().expect("a shard's number"),
                primary: self.node_named(&row[1]),
                backups: row[2].split_terminator(',').map(|name| self.node_named(name.trim())).collect(),
            }
        };
        rows.into_iter().map(placement).collect()
    }

    /// Waits until `observer` says that `node` is down.
    pub async fn wait_until_down(&self, observer: usize, node: usize) {
        let sql = format!("SELECT state FROM gridiron.nodes WHERE name = '{}'", self.agents[node].name);
        self.connect(observer).await.wait_for_rows(&sql, &["down"]).await;
    }

    /// Waits until `status` through `node` gives this value in one of its columns.
    pub async fn wait_for_status(&self, node: usize, column: &str, expected: impl Into<Value>) {
        let expected = expected.into();
        eventually(&format!("status to give {column} = {expected}"), async || {
            let run = self.console(node, &["status", "--format", "json"]).await;
            let rows: Value = serde_json::from_str(&run.stdout).unwrap_or_default();
            if rows[0][column] == expected { Ok(()) } else { Err(format!("{run:?}")) }
        })
        .await;
    }

    /// Waits until the cluster is healthy, and `status` says that nothing is moving or due to move.
    pub async fn wait_until_settled(&mut self) {
        self.wait_until_healthy().await;
        self.console(self.started()[0], &["status", "--wait", "100"]).await.success();
    }
}
