//! ALTER CLUSTER. It takes effect at once, and is no part of any transaction.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, StringArray};
use gridiron_cluster::MapChange;
use gridiron_shared::{Error, Result, ShardId, SqlState, SqlType, bail};

use super::recovery;
use crate::syntax::AlterCluster;
use crate::transaction::Block;
use crate::{Database, Outcome, ResultColumn, ResultSet, Session, Survey};

pub(super) const TAG: &str = "ALTER CLUSTER";

pub(super) fn columns(command: &AlterCluster) -> Option<Vec<ResultColumn>> {
    match command {
        AlterCluster::Verify => Some(finding_columns()),
        AlterCluster::Recover { .. } => Some(recovery::columns()),
        _ => None,
    }
}

fn finding_columns() -> Vec<ResultColumn> {
    let mut columns = ResultColumn::texts(&["node", "shard", "problem"]);
    columns.push(ResultColumn { name: "repaired".to_owned(), sql_type: SqlType::Boolean });
    columns
}

impl Session {
    pub(super) async fn alter_cluster(&mut self, command: &AlterCluster) -> Result<Outcome> {
        if self.block != Block::None || self.transaction().has_queried {
            bail!(ACTIVE_SQL_TRANSACTION, "{TAG} cannot run inside a transaction block");
        }
        if !matches!(command, AlterCluster::Verify | AlterCluster::Recover { accept_loss: false }) {
            self.check_writable(TAG)?;
        }
        let outcome = self.database.alter(command).await?;
        self.forget_mark();
        Ok(outcome)
    }
}

impl Database {
    async fn alter(&self, command: &AlterCluster) -> Result<Outcome> {
        let named = |name: &str| {
            let unknown = || Error::new(SqlState::UNDEFINED_OBJECT, format!("the cluster has no node \"{name}\""));
            self.node.map().named(name).ok_or_else(unknown)
        };
        let change = match command {
            AlterCluster::SetBackups(backups) => MapChange::SetBackups { backups: *backups },
            AlterCluster::Drain(name) => MapChange::Drain { node: named(name)? },
            AlterCluster::Undrain(name) => MapChange::Undrain { node: named(name)? },
            AlterCluster::Remove(name) => MapChange::Remove { node: named(name)? },
            AlterCluster::Verify => return self.verify().await.map(Outcome::Rows),
            AlterCluster::Recover { accept_loss } => return self.recover(*accept_loss).await.map(Outcome::Rows),
        };
        // Saying so now is better than a proposal that waits, and whose outcome is then unknown.
        if !self.membership.has_quorum() {
            bail!(CANNOT_CONNECT_NOW, "node {} has no quorum, so it cannot change the cluster", self.membership.name());
        }
        if matches!(change, MapChange::Drain { .. }) {
            Survey::take(&self.node, &self.membership).foresee(&change)?;
        }
        self.membership.propose(change).await.map(|_| Outcome::done(TAG))
    }

    async fn verify(&self) -> Result<ResultSet> {
        let (findings, map) = (self.node.verify().await?, self.node.map());
        let label =
            |shard: ShardId| if shard == ShardId::REPLICATED { "replicated".to_owned() } else { shard.to_string() };
        let arrays: [ArrayRef; _] = [
            Arc::new(StringArray::from_iter_values(findings.iter().map(|finding| map.name_of(finding.node)))),
            Arc::new(StringArray::from_iter(findings.iter().map(|finding| finding.shard.map(label)))),
            Arc::new(StringArray::from_iter_values(findings.iter().map(|finding| &finding.problem))),
            Arc::new(BooleanArray::from_iter(findings.iter().map(|finding| Some(finding.repaired)))),
        ];
        Ok(ResultSet::of_arrays(finding_columns(), arrays, TAG))
    }
}
