//! What readers and rival writers see of statements that are under way on other nodes.

use futures::future::join_all;
use tokio::sync::Semaphore;

use crate::harness::{Client, Cluster, describe_error};
use crate::workload::{Ledger, Method, SCHEMA, Shape, TABLES};

/// Every statement writes a multiple of this, so a bare count can show a part of one.
const ROW_MULTIPLE: u64 = 50;
const READS_FOR_EACH_READER: usize = 25;
const WRITES_FOR_EACH_READ: usize = 2;

#[tokio::test]
async fn readers_see_whole_statements_and_all_acknowledged_ones() {
    let cluster = Cluster::start(3).await;
    cluster.connect(0).await.run(SCHEMA).await;
    // Each read lets a few more writes begin, so that the two overlap and the tables stay small.
    let (ledger, writes_allowed) = (Ledger::default(), Semaphore::new(0));
    let write = async |(writer, shape): (usize, Shape)| {
        let client = cluster.connect(writer % 3).await;
        while let Ok(permit) = writes_allowed.acquire().await {
            permit.forget();
            ledger.write(&client, shape).await.unwrap_or_else(|error| panic!("{}", describe_error(&error)));
        }
    };
    let read = async |node: usize| {
        let client = cluster.connect(node).await;
        for table in TABLES.iter().cycle().take(READS_FOR_EACH_READER * TABLES.len()) {
            writes_allowed.add_permits(WRITES_FOR_EACH_READ);
            ledger.check(&client, table).await;
            writes_allowed.add_permits(WRITES_FOR_EACH_READ);
            check_one_snapshot(&client, table).await;
        }
    };
    let shapes = [
        Shape { table: "partitioned", method: Method::Values, rows: ROW_MULTIPLE },
        Shape { table: "partitioned", method: Method::Copy, rows: 2 * ROW_MULTIPLE },
        Shape { table: "partitioned", method: Method::Select, rows: ROW_MULTIPLE },
        Shape { table: "replicated", method: Method::Values, rows: ROW_MULTIPLE },
        Shape { table: "keyless", method: Method::Copy, rows: ROW_MULTIPLE },
    ];
    let readers = async {
        join_all((0..3).map(read)).await;
        writes_allowed.close();
    };
    tokio::join!(join_all(shapes.into_iter().enumerate().map(write)), readers);
    assert!(TABLES.iter().all(|table| ledger.statements(table, true).len() > 1), "the writers never ran");
}

/// A query that reads a table several times, in subqueries too, sees the same rows each time.
async fn check_one_snapshot(client: &Client, table: &str) {
    let joined = format!("SELECT count(*) FROM {table} a FULL JOIN {table} b ON a.id = b.id");
    let row = client.row(&format!("SELECT count(*), (SELECT count(note) FROM {table}), ({joined}) FROM {table}")).await;
    let counts: Vec<u64> = row.split(' ').map(|count| count.parse().expect("a count")).collect();
    assert!(counts.iter().all(|&count| count == counts[0] && count % ROW_MULTIPLE == 0), "{table} counted {counts:?}");
}

#[tokio::test]
async fn a_write_is_seen_at_once_through_every_other_node() {
    let cluster = Cluster::start(3).await;
    let clients = cluster.connect_to_each().await;
    clients[0].run(SCHEMA).await;
    let ledger = Ledger::default();
    for turn in 0..90 {
        let shape = Shape { table: TABLES[turn / 3 % 3], method: Method::Values, rows: [1, 30][turn % 2] };
        let statement = ledger.write(&clients[turn % 3], shape).await.expect("a write");
        let key = statement.keys().end - 1;
        let lookup = format!("SELECT note FROM {} WHERE id = {key}", shape.table);
        for note in join_all([1, 2].map(|step| clients[(turn + step) % 3].row(&lookup))).await {
            assert_eq!(note, format!("row {key}"));
        }
    }
}

/// Each rival has keys of its own and keys that all share, which they name in different orders.
#[tokio::test]
async fn of_rivals_for_the_same_keys_exactly_one_wins_whole() {
    let cluster = Cluster::start(3).await;
    let clients = cluster.connect_to_each().await;
    clients[0].run(SCHEMA).await;
    for round in 0..40 {
        let (table, first_key) = (TABLES[round % 2], round * 100);
        let insert = async |rival: usize| {
            let mut keys: Vec<usize> = (0..12).chain(20 * (rival + 1)..20 * (rival + 1) + 8).collect();
            keys.rotate_left(rival * 5);
            let rows: Vec<String> = keys.iter().map(|key| format!("({}, {rival}, '')", first_key + key)).collect();
            let outcome = clients[rival].answer(&format!("INSERT INTO {table} VALUES {}", rows.join(", "))).await;
            outcome.map(|_| rival).map_err(|error| describe_error(&error))
        };
        let outcomes = join_all((0..3).map(insert)).await;
        let winners: Vec<&usize> = outcomes.iter().flatten().collect();
        // As in PostgreSQL, a loser meets the winner's key, or is chosen to break a deadlock.
        let is_expected = |error: &String| error.starts_with("23505") || error.starts_with("40P01");
        assert!(outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).all(is_expected), "{outcomes:?}");
        assert_eq!(winners.len(), 1, "{outcomes:?}");
        let sql = format!("SELECT statement, count(*) FROM {table} WHERE id >= {first_key} GROUP BY 1");
        assert_eq!(clients[round % 3].rows(&sql).await, [format!("{} 20", winners[0])]);
    }
}
