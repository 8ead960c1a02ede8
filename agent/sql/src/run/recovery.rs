//! ALTER CLUSTER RECOVER: what it would cost to go on without the nodes that are gone, and doing so.

use std::time::Duration;

use futures::future::try_join_all;
use gridiron_cluster::ClusterMap;
use gridiron_cluster::map::name_shards;
use gridiron_membership::QuorumPlan;
use gridiron_node::Loss;
use gridiron_shared::{NodeId, Result, bail};
use tokio::time::{sleep, timeout};

use super::cluster::TAG;
use crate::limits::MAX_RECOVERY_WAIT_SECONDS;
use crate::{Database, ResultColumn, ResultSet};

const ANSWER_TIME: Duration = Duration::from_secs(2);
const ASKING_INTERVAL: Duration = Duration::from_millis(100);

/// One thing that cannot be had back without nodes that are absent.
struct Cost {
    subject: String,
    absent: Vec<NodeId>,
    consequence: String,
}

pub(super) fn columns() -> Vec<ResultColumn> {
    ResultColumn::texts(&["subject", "absent_nodes", "consequence"])
}

impl Database {
    pub(super) async fn recover(&self, accept_loss: bool) -> Result<ResultSet> {
        let map = self.node.map();
        if !map.is_founded() {
            bail!(CANNOT_CONNECT_NOW, "node {} has no cluster yet, so it has none to recover", self.membership.name());
        }
        if timeout(Duration::from_secs(MAX_RECOVERY_WAIT_SECONDS), self.failures_noticed()).await.is_err() {
            bail!(CANNOT_CONNECT_NOW, "some nodes neither answer nor are down, so it is too soon to say what is lost");
        }
        let (quorum, losses) = match (self.membership.has_quorum(), accept_loss) {
            (true, false) => (None, self.node.losses().await?),
            (true, true) => (None, self.node.accept_losses().await?),
            (false, false) => {
                let plan = self.membership.quorum_plan().await?;
                let losses = self.node.losses_among(&plan.kept).await?;
                (Some(plan), losses)
            }
            (false, true) => (Some(self.membership.rebuild_quorum().await?), self.node.accept_losses().await?),
        };
        let shards = losses.into_iter().map(|loss| shard_cost(&map, loss));
        Ok(rows(&map, &Vec::from_iter(quorum.map(|plan| quorum_cost(&map, &plan)).into_iter().chain(shards))))
    }

    /// Just after a failure, all still looks well. This ends once the quorum is gone or every node that is up answers.
    async fn failures_noticed(&self) {
        while self.membership.has_quorum() {
            let map = self.node.map();
            let up = map.members.keys().filter(|&&node| map.is_up(node));
            let answers = try_join_all(up.map(|&node| self.node.shards_on_disk(node)));
            if matches!(timeout(ANSWER_TIME, answers).await, Ok(Ok(_))) {
                return;
            }
            sleep(ASKING_INTERVAL).await;
        }
    }
}

fn quorum_cost(map: &ClusterMap, plan: &QuorumPlan) -> Cost {
    let kept = map.names_of(plan.kept.iter().copied());
    let consequence = format!("is rebuilt from {kept}; whatever only the absent nodes knew of is lost");
    Cost { subject: "the quorum".to_owned(), absent: plan.given_up.clone(), consequence }
}

fn shard_cost(map: &ClusterMap, loss: Loss) -> Cost {
    let consequence = match loss.stale_copy {
        Some((node, mark)) => {
            format!("goes back to {}'s stale copy from epoch {}; later writes are lost", map.name_of(node), mark.epoch)
        }
        None => "starts empty; all its rows are lost".to_owned(),
    };
    Cost { subject: name_shards(&[loss.shard]), absent: loss.holders, consequence }
}

fn rows(map: &ClusterMap, costs: &[Cost]) -> ResultSet {
    let values = vec![
        costs.iter().map(|cost| cost.subject.clone()).collect(),
        costs.iter().map(|cost| map.names_of(cost.absent.iter().copied())).collect(),
        costs.iter().map(|cost| cost.consequence.clone()).collect(),
    ];
    ResultSet::of_text(columns(), values, TAG)
}
