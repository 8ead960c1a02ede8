//! Open transactions that want the same keys, or lose a node.

use super::{TABLE, insert};
use crate::harness::{Cluster, describe_error};

#[tokio::test]
async fn a_second_writer_of_a_key_learns_the_first_ones_outcome() {
    let cluster = Cluster::start(3).await;
    let clients = cluster.connect_to_each().await;
    clients[0].run(TABLE).await;
    for (first, ending, expected) in [(1, "COMMIT", Some("23505")), (101, "ROLLBACK", None)] {
        let insert = insert(first, first + 50);
        clients[0].run(&format!("BEGIN; {insert}")).await;
        let (second, _) = tokio::join!(clients[1].answer(&insert), async {
            assert_eq!(clients[2].row(&format!("SELECT count(*) FROM t WHERE id >= {first}")).await, "0");
            clients[0].run(ending).await
        });
        assert_eq!(second.as_ref().err().map(|error| error.code().unwrap().code()), expected);
    }
    assert_eq!(clients[2].row("SELECT count(*) FROM t").await, "102");
}

#[tokio::test]
async fn the_losers_of_a_race_for_the_same_rows_are_told_of_the_key() {
    let cluster = Cluster::start(3).await;
    let clients: Vec<_> =
        [cluster.connect_to_each().await, cluster.connect_to_each().await].into_iter().flatten().collect();
    clients[0].run(TABLE).await;
    for (round, rows) in (0..).zip([3, 3, 50, 50, 50, 50, 5000]) {
        let insert = insert(round * 10_000, round * 10_000 + rows);
        let outcomes = futures::future::join_all(clients.iter().map(|client| client.answer(&insert))).await;
        let codes: Vec<_> =
            outcomes.iter().filter_map(|outcome| Some(outcome.as_ref().err()?.code()?.code())).collect();
        assert_eq!(codes, ["23505"; 5]);
    }
}

#[tokio::test]
async fn a_deadlock_across_nodes_loses_one_transaction() {
    let cluster = Cluster::start(3).await;
    let clients = cluster.connect_to_each().await;
    clients[0].run(TABLE).await;
    let (low, high) = (insert(1, 50), insert(51, 100));
    clients[0].run(&format!("BEGIN; {low}")).await;
    clients[1].run(&format!("BEGIN; {high}")).await;
    let (first, second) = tokio::join!(clients[0].answer(&high), clients[1].answer(&low));
    let errors: Vec<_> = [first, second].into_iter().filter_map(Result::err).collect();
    assert!(matches!(&errors[..], [error] if error.code().unwrap().code() == "40P01"), "{errors:?}");
    clients[0].run("COMMIT").await;
    clients[1].run("COMMIT").await;
    assert_eq!(clients[2].row("SELECT count(*) FROM t").await, "100");
}

#[tokio::test]
async fn a_dead_coordinators_keys_are_freed() {
    let mut cluster = Cluster::start(3).await;
    let clients = cluster.connect_to_each().await;
    clients[0].run(TABLE).await;
    clients[0].run(&format!("BEGIN; {}", insert(1, 100))).await;
    cluster.agents[0].kill();
    assert_eq!(clients[1].row("SELECT count(*) FROM t").await, "0");
    assert_eq!(clients[1].run(&insert(1, 100)).await.count, 100);
}

#[tokio::test]
async fn a_transaction_whose_participant_restarted_can_neither_read_nor_commit() {
    let mut cluster = Cluster::start(3).await;
    let (reader, writer, idle) = tokio::join!(cluster.connect(0), cluster.connect(0), cluster.connect(0));
    reader.run(TABLE).await;
    idle.run(&format!("BEGIN; {}", insert(301, 400))).await;
    reader.run(&format!("BEGIN; {}", insert(1, 100))).await;
    writer.run(&format!("BEGIN; {}", insert(101, 200))).await;
    cluster.agents[1].kill();
    cluster.start_all().await;
    assert_eq!(reader.sqlstate("SELECT count(*) FROM t").await, "40001");
    assert_eq!(writer.sqlstate(&format!("{}; COMMIT", insert(201, 300))).await, "40001");
    assert_eq!(idle.sqlstate("COMMIT").await, "40001");
    assert_eq!(idle.row("SELECT count(*) FROM t").await, "0");
}

/// The others stay up, so they must settle what the dead node had prepared, decided or coordinated.
#[tokio::test]
async fn one_node_killed_among_commits_leaves_whole_statements() {
    let mut cluster = Cluster::start(3).await;
    cluster.connect(0).await.run(TABLE).await;
    let (next, acknowledged) = (std::cell::Cell::new(0), std::cell::RefCell::new(Vec::new()));
    for victim in [0, 1, 2, 0, 1, 2] {
        let clients = [cluster.connect_to_each().await, cluster.connect_to_each().await];
        let enough = acknowledged.borrow().len() + 30;
        let agent = std::cell::RefCell::new(&mut cluster.agents[victim]);
        let writers = clients.iter().flat_map(|each| each.iter().enumerate()).map(async |(node, client)| {
            while acknowledged.borrow().len() < enough + 30 {
                let statement = next.replace(next.get() + 1);
                if let Err(error) = client.answer(&insert(statement * 40, statement * 40 + 39)).await {
                    return assert!(node == victim && !agent.borrow().is_started(), "{}", describe_error(&error));
                }
                acknowledged.borrow_mut().push(statement.to_string());
                if acknowledged.borrow().len() == enough {
                    agent.borrow_mut().kill();
                }
            }
        });
        futures::future::join_all(writers).await;
        cluster.start_all().await;
        let client = cluster.connect(victim).await;
        assert_eq!(client.rows("SELECT id / 40 FROM t GROUP BY 1 HAVING count(*) <> 40").await, [""; 0]);
        let present = client.rows("SELECT DISTINCT id / 40 FROM t").await;
        assert!(acknowledged.borrow().iter().all(|statement| present.contains(statement)));
    }
}
