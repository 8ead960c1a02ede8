//! Links that are cut, both ways and one way, while clients write on every side.

use super::{NEVER, shards_named, shards_only_on, start_with_rows};
use crate::harness::{Client, Cluster, Cut, Network, describe_error, eventually};
use crate::workload::{Method, Shape, Workload};

async fn start_behind_proxies(size: u8) -> (Cluster, Workload, Network) {
    let mut plan = Cluster::plan(size).with("--replace-after", NEVER);
    let network = Network::between(&mut plan);
    let (cluster, load) = start_with_rows(plan).await;
    (cluster, load, network)
}

#[tokio::test]
async fn five_nodes_split_three_to_two_go_on_only_where_there_is_a_quorum_and_a_copy() {
    let (mut cluster, load, network) = start_behind_proxies(5).await;
    let (leader, placements) = (cluster.leader().await, cluster.placements(0).await);
    let learners = cluster.connect(0).await.rows("SELECT name FROM gridiron.nodes WHERE NOT is_voter").await;
    // Two nodes that have a shard to themselves and only one of the three votes, with the leader if that can be.
    let pair = (placements.iter())
        .filter(|placement| learners.iter().any(|name| placement.is_on(cluster.node_named(name))))
        .max_by_key(|placement| placement.is_on(leader));
    let minority: Vec<usize> = pair.expect("a shard on a learner").holders().collect();
    let (majority, stranded) = (cluster.all_but(&minority), shards_only_on(&placements, &minority));
    let clients = cluster.connect_to_each().await;

    load.during(async {
        load.progress(&[0, 1, 2, 3, 4]).await;
        network.split(&minority, &majority, Cut::Silent);
        for &node in &minority {
            cluster.wait_until_down(majority[0], node).await;
        }
        load.write(&clients[majority[0]], "replicated", 5).await;
        let (mut accepted, mut refused) = (0, 0);
        eventually("writes to shards of both kinds", async || {
            match write_one_row(&load, &clients[majority[1]]).await {
                Ok(()) => accepted += 1,
                Err(error) => {
                    let named = shards_named(&error);
                    assert!(error.starts_with("57P03") && !named.is_empty() && named.is_subset(&stranded), "{error}");
                    refused += 1;
                }
            }
            if accepted >= 20 && refused > 0 { Ok(()) } else { Err(format!("{accepted} accepted, {refused} refused")) }
        })
        .await;

        let read = clients[minority[0]].sqlstate("SELECT count(*) FROM replicated");
        let (read, write) = tokio::join!(read, write_one_row(&load, &clients[minority[1]]));
        assert_eq!((&*read, &write.expect_err("a write with no quorum")[..5]), ("57P03", "57P03"));
        cluster.wait_for_status(minority[0], "quorum", false).await;
        cluster.wait_for_status(majority[0], "available", false).await;

        network.heal();
        cluster.wait_until_settled().await;
        load.progress(&[0, 1, 2, 3, 4]).await;
    })
    .await;
    load.check_everything(&cluster).await;
}

async fn write_one_row(load: &Workload, client: &Client) -> Result<(), String> {
    let outcome = load.ledger.write(client, Shape { table: "partitioned", method: Method::Values, rows: 1 }).await;
    outcome.map(drop).map_err(|error| describe_error(&error))
}

/// Three nodes, by their parts in Raft at the moment of a cut.
const LEADER: usize = 0;
const FIRST: usize = 1;
const SECOND: usize = 2;

struct Scenario {
    senders: &'static [usize],
    receivers: &'static [usize],
    is_both_ways: bool,
    /// The nodes whose clients must go on with no error.
    unharmed: &'static [usize],
}

const ISOLATIONS: [Scenario; 2] = [
    Scenario { senders: &[FIRST], receivers: &[LEADER, SECOND], is_both_ways: true, unharmed: &[LEADER, SECOND] },
    Scenario { senders: &[LEADER], receivers: &[FIRST, SECOND], is_both_ways: true, unharmed: &[FIRST, SECOND] },
];

const MUTE_AND_DEAF_NODES: [Scenario; 4] = [
    Scenario { senders: &[FIRST], receivers: &[LEADER, SECOND], is_both_ways: false, unharmed: &[LEADER, SECOND] },
    Scenario { senders: &[LEADER, SECOND], receivers: &[FIRST], is_both_ways: false, unharmed: &[LEADER, SECOND] },
    Scenario { senders: &[LEADER], receivers: &[FIRST, SECOND], is_both_ways: false, unharmed: &[FIRST, SECOND] },
    Scenario { senders: &[FIRST, SECOND], receivers: &[LEADER], is_both_ways: false, unharmed: &[FIRST, SECOND] },
];

/// Either end of the link may be the one that is set aside.
const SINGLE_LINKS: [Scenario; 3] = [
    Scenario { senders: &[FIRST], receivers: &[SECOND], is_both_ways: false, unharmed: &[LEADER] },
    Scenario { senders: &[FIRST], receivers: &[LEADER], is_both_ways: false, unharmed: &[SECOND] },
    Scenario { senders: &[LEADER], receivers: &[FIRST], is_both_ways: false, unharmed: &[SECOND] },
];

#[tokio::test]
async fn a_node_cut_off_in_silence_is_left_behind() {
    go_on_through(&ISOLATIONS, Cut::Silent).await;
}

#[tokio::test]
async fn a_node_cut_off_by_refusals_is_left_behind() {
    go_on_through(&ISOLATIONS, Cut::Refusing).await;
}

#[tokio::test]
async fn a_node_that_cannot_hear_or_cannot_be_heard_is_left_behind() {
    go_on_through(&MUTE_AND_DEAF_NODES, Cut::Silent).await;
}

#[tokio::test]
async fn one_link_that_is_silent_one_way_stops_no_third_node() {
    go_on_through(&SINGLE_LINKS, Cut::Silent).await;
}

#[tokio::test]
async fn one_link_that_refuses_one_way_stops_no_third_node() {
    go_on_through(&SINGLE_LINKS, Cut::Refusing).await;
}

async fn go_on_through(scenarios: &[Scenario], cut: Cut) {
    let (mut cluster, load, network) = start_behind_proxies(3).await;
    load.during(async {
        load.progress(&[0, 1, 2]).await;
        for scenario in scenarios {
            let leader = cluster.leader().await;
            let cast = |parts: &[usize]| parts.iter().map(|part| (leader + part) % 3).collect::<Vec<_>>();
            let [senders, receivers, unharmed] = [scenario.senders, scenario.receivers, scenario.unharmed].map(cast);
            println!("{cut:?} from {senders:?} to {receivers:?}, while {leader} leads");
            network.cut_one_way(&senders, &receivers, cut);
            if scenario.is_both_ways {
                network.cut_one_way(&receivers, &senders, cut);
            }
            let observer = cluster.connect(unharmed[0]).await;
            observer.wait_for_rows("SELECT count(*) FROM gridiron.nodes WHERE state = 'down'", &["1"]).await;
            load.progress(&unharmed).await;
            network.heal();
            cluster.wait_until_settled().await;
            load.progress(&[0, 1, 2]).await;
            load.assert_no_errors(&unharmed);
        }
    })
    .await;
    load.check_everything(&cluster).await;
}
