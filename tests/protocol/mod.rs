//! The PostgreSQL protocol, as drivers use it.

mod interruptions;
mod logins;
pub mod wire;

use futures::future::join_all;
use tokio_postgres::types::{ToSql, Type};

use self::wire::Wire;
use crate::harness::Cluster;

#[tokio::test]
async fn each_message_gets_the_replies_that_postgresql_gives() {
    for size in [1, 3] {
        let cluster = Cluster::start(size).await;
        Wire::log_in(&cluster.agents[0].url()).await.converse(include_str!("conversations.txt")).await;
    }
}

#[tokio::test]
async fn a_driver_sends_and_receives_binary_values() {
    let cluster = Cluster::start(1).await;
    let client = cluster.connect(0).await;
    client.run("CREATE TABLE t (id bigint PRIMARY KEY, flag bool, ratio float8, note text, raw bytea)").await;
    let insert = client.prepare("INSERT INTO t VALUES ($1, $2, $3, $4, $5)").await.expect("an INSERT");
    assert_eq!(insert.params(), [Type::INT8, Type::BOOL, Type::FLOAT8, Type::TEXT, Type::BYTEA]);
    let insert_row = async |id: i64| {
        let values: [&(dyn ToSql + Sync); 5] = [&id, &(id % 2 == 0), &0.1f64, &"'; é --", &&b"\0\xff"[..]];
        client.execute(&insert, &values).await.map_err(|error| error.code().map(|code| code.code().to_owned()))
    };
    // These are pipelined, and each is its own transaction.
    let counts = join_all([1, 2, 1, 3].map(&insert_row)).await;
    assert_eq!(counts, [Ok(1), Ok(1), Err(Some("23505".to_owned())), Ok(1)]);
    let row = client.query_one("SELECT * FROM t WHERE id = ANY($1) AND flag", &[&vec![1i64, 2]]).await.expect("a row");
    let values: (i64, bool, f64, &str, &[u8]) = (row.get(0), row.get(1), row.get(2), row.get(3), row.get(4));
    assert_eq!(values, (2, true, 0.1, "'; é --", &b"\0\xff"[..]));
}

#[tokio::test]
async fn an_error_carries_its_fields() {
    let cluster = Cluster::start(1).await;
    let client = cluster.connect(0).await;
    client
        .run("CREATE TABLE t (id int CONSTRAINT the_key PRIMARY KEY, n int NOT NULL); INSERT INTO t VALUES (1, 1)")
        .await;
    let repeated = client.error("INSERT INTO t VALUES (1, 1)").await;
    assert_eq!((repeated.table(), repeated.constraint()), (Some("t"), Some("the_key")));
    assert_eq!(repeated.detail(), Some("Key (id)=(1) already exists."));
    assert_eq!(client.error("INSERT INTO t VALUES (2, NULL)").await.column(), Some("n"));
    let position = tokio_postgres::error::ErrorPosition::Original(25);
    assert_eq!(client.error("SELECT 'é'; INSERT INTO missing VALUES (1)").await.position(), Some(&position));
    assert!(client.error("COPY t TO 'file'").await.hint().is_some_and(|hint| hint.contains("STDOUT")));
}

#[tokio::test]
async fn a_malformed_message_ends_only_its_own_connection() {
    let cluster = Cluster::start(1).await;
    let client = cluster.connect(0).await;
    client.run("CREATE TABLE t (id int PRIMARY KEY)").await;
    let faults: [(&[u8], &str); 6] = [
        (b"?\0\0\0\x04", "FATAL 08P01"),
        (b"Q\0\0\0\x03", "FATAL 08P01"),
        (b"Q\xff\xff\xff\xff", "FATAL 08P01"),
        (b"Q\0\0\0\x05x", "FATAL 08P01"),
        (b"B\0\0\0\x0e\0\0\0\0\0\x01\x7f\xff\xff\xff", "FATAL 08P01"),
        (b"Q\x3f\xff\xff\xff", "FATAL 54000"),
    ];
    for (bytes, expected) in faults {
        let mut wire = Wire::log_in(&cluster.agents[0].url()).await;
        wire.converse("> Query BEGIN; INSERT INTO t VALUES (1)\n< Complete BEGIN\n< Complete INSERT 0 1\n< Ready T")
            .await;
        wire.send_bytes(bytes).await;
        assert_eq!([wire.reply().await, wire.reply().await], [expected, "Closed"], "{}", bytes.escape_ascii());
    }
    assert_eq!(client.run("INSERT INTO t VALUES (1)").await.count, 1);
}

#[tokio::test]
async fn text_that_is_not_utf8_is_refused_and_never_replaced() {
    let cluster = Cluster::start(1).await;
    let mut wire = Wire::log_in(&cluster.agents[0].url()).await;
    wire.send(b'Q', b"SELECT 'caf\xe9'\0").await;
    wire.converse("< ERROR 22021\n< Ready I\n> Parse | SELECT $1::text\n> Bind | | 0xe9\n> Sync").await;
    wire.converse("< ParseComplete\n< ERROR 22021\n< Ready I").await;
}

#[tokio::test]
async fn of_clients_that_race_to_create_or_drop_a_table_if_need_be_none_fails() {
    let cluster = Cluster::start(3).await;
    let clients = cluster.connect_to_each().await;
    let race = async |sql: &str| join_all(clients.iter().map(|client| client.run(sql))).await;
    clients[0].run("CREATE TABLE attempt (n int)").await;
    for _ in 0..10 {
        race("CREATE TABLE IF NOT EXISTS t AS SELECT 1 AS id; INSERT INTO attempt VALUES (1)").await;
        assert_eq!(clients[1].row("SELECT count(*) FROM t").await, "1");
        race("DROP TABLE IF EXISTS t; INSERT INTO attempt VALUES (1)").await;
        assert_eq!(clients[2].sqlstate("SELECT * FROM t").await, "42P01");
    }
    assert_eq!(clients[0].row("SELECT count(*) FROM attempt").await, "60");
}
