//! What takes the place of a node that stays away: a spare, or else the survivors.

use super::{SOON, start_with_rows, wait_until_tidy};
use crate::harness::Cluster;

const ROLES: &str = "SELECT name, role, primaries FROM gridiron.nodes WHERE state = 'up' ORDER BY name";

/// The one test that waits out the default grace period.
#[tokio::test]
async fn a_spare_takes_over_and_a_second_node_can_then_be_killed() {
    let mut plan = Cluster::plan(4);
    plan.agents[3].as_spare();
    let (mut cluster, load) = start_with_rows(plan).await;
    let client = cluster.connect(2).await;
    assert_eq!(client.rows(ROLES).await, ["n1 data 8", "n2 data 8", "n3 data 8", "n4 spare 0"]);
    let before = cluster.placements(2).await;
    assert!(before.iter().all(|placement| !placement.is_on(3)));

    load.during(async {
        load.progress(&[0, 1, 2, 3]).await;
        cluster.agents[0].kill();
        load.progress(&[1, 2, 3]).await;
        client.wait_for_rows(ROLES, &["n2 data 8", "n3 data 8", "n4 data 8"]).await;
        cluster.wait_until_settled().await;
        cluster.wait_for_status(2, "nodes_may_fail", 1).await;
        for (before, after) in before.iter().zip(cluster.placements(2).await) {
            let heirs = before.holders().map(|node| if node == 0 { 3 } else { node });
            assert!(heirs.eq(after.holders()), "{before:?} became {after:?}");
        }
        load.assert_no_errors(&[1, 2, 3]);

        cluster.agents[1].kill();
        load.progress(&[2, 3]).await;
    })
    .await;
    load.assert_no_errors(&[2, 3]);
    load.check_everything(&cluster).await;

    cluster.agents[1].start();
    cluster.wait_until_settled().await;
    cluster.start_all().await;
    client.wait_for_rows(ROLES, &["n1 spare 0", "n2 data 8", "n3 data 8", "n4 data 8"]).await;
    wait_until_tidy(&cluster).await;
    load.check_everything(&cluster).await;
}

#[tokio::test]
async fn with_no_spare_the_survivors_share_a_dead_nodes_shards_until_it_returns() {
    let (mut cluster, load) = start_with_rows(Cluster::plan(4).with("--replace-after", SOON)).await;
    let client = cluster.connect(2).await;
    load.during(async {
        load.progress(&[0, 1, 2, 3]).await;
        cluster.agents[0].kill();
        client.wait_for_rows(ROLES, &["n2 data 8", "n3 data 8", "n4 data 8"]).await;
        cluster.wait_until_settled().await;
        cluster.wait_for_status(2, "nodes_may_fail", 1).await;
        cluster.agents[1].kill();
        load.progress(&[2, 3]).await;
        cluster.start_all().await;
        client.wait_for_rows(ROLES, &["n1 data 6", "n2 data 6", "n3 data 6", "n4 data 6"]).await;
    })
    .await;
    load.assert_no_errors(&[2, 3]);
    load.check_everything(&cluster).await;
}
