//! COPY in both directions.

use crate::harness::{Cluster, describe_error};
use crate::protocol::wire::Wire;

/// Enough for several of the blocks that are parsed side by side.
const LINES: usize = 100_000;
const PADDING_BYTES: usize = 150;

fn lines(mut replacement: impl FnMut(usize) -> Option<&'static str>) -> String {
    let padding = "x".repeat(PADDING_BYTES);
    (1..=LINES).map(|line| replacement(line).map_or_else(|| format!("{line},{padding}\n"), str::to_owned)).collect()
}

#[tokio::test]
async fn what_is_copied_out_can_be_copied_in_again_in_every_format() {
    let cluster = Cluster::start(3).await;
    let (writer, reader) = (cluster.connect(0).await, cluster.connect(2).await);
    let columns = "(id int PRIMARY KEY, note text, raw bytea, amount numeric, at timestamptz, span interval)";
    let rows = "SELECT g, (ARRAY[NULL, '', E'a\\tb\\\\', E'\"\\r\\n,', '\\.', 'é'])[g % 6 + 1], '\\x00ff', g / 8.0,
                timestamptz '2025-03-30 00:00+00' + g * interval '1 s', g * interval '1 day 1 s' FROM generate_series(1, 9000) g";
    writer.run(&format!("CREATE TABLE original {columns}; INSERT INTO original {rows}")).await;
    writer.run("SET TIME ZONE 'Europe/Berlin'").await;
    let expected = reader.rows("SELECT * FROM original ORDER BY id").await;
    for options in ["", "CSV HEADER", "(FORMAT csv, DELIMITER ';', NULL 'nil', QUOTE '''', ESCAPE '\\')", "BINARY"] {
        let data = writer.copy_to(&format!("COPY original TO STDOUT {options}")).await.expect(options);
        reader.run(&format!("DROP TABLE IF EXISTS again; CREATE TABLE again {columns}")).await;
        assert_eq!(reader.copy_from(&format!("COPY again FROM STDIN {options}"), data).await.expect(options), 9000);
        assert_eq!(reader.rows("SELECT * FROM again ORDER BY id").await, expected, "{options}");
    }
}

#[tokio::test]
async fn of_several_faults_the_first_is_reported() {
    let cluster = Cluster::start(1).await;
    let client = cluster.connect(0).await;
    client.run("CREATE TABLE t (id int PRIMARY KEY, note text NOT NULL)").await;
    let faults = [("one,x\n", "22P02", "id"), ("7,x\n", "23505", "id"), ("0,\n", "23502", "note")];
    for (index, (first, sqlstate, column)) in faults.into_iter().enumerate() {
        let later = faults[(index + 1) % faults.len()].0;
        let data = lines(|line| [(40_000, first), (90_000, later)].iter().find(|at| at.0 == line).map(|at| at.1));
        let error = describe_error(&client.copy_from("COPY t FROM STDIN CSV", data).await.expect_err(first));
        assert!(
            error.starts_with(sqlstate) && error.contains(&format!("COPY t, line 40000, column {column}")),
            "{error}"
        );
    }
    assert_eq!(client.row("SELECT count(*) FROM t").await, "0");
}

#[tokio::test]
async fn a_load_that_its_client_gives_up_or_drops_changes_nothing() {
    let cluster = Cluster::start(3).await;
    let client = cluster.connect(1).await;
    client.run("CREATE TABLE t (id int PRIMARY KEY, note text)").await;
    let data = lines(|_| None);
    for gives_up in [true, false] {
        let mut wire = Wire::log_in(&cluster.agents[0].url()).await;
        wire.converse("> Query COPY t FROM STDIN CSV\n< CopyIn format 0, 2 columns").await;
        wire.send(b'd', data.as_bytes()).await;
        if gives_up {
            wire.converse("> CopyFail no\n< ERROR 57014\n< Ready I").await;
        }
        drop(wire);
        assert_eq!(client.row("SELECT count(*) FROM t").await, "0");
    }
    assert_eq!(client.copy_from("COPY t FROM STDIN CSV", data).await.expect("the keys are free"), LINES as u64);
}

#[tokio::test]
async fn a_column_that_is_not_listed_takes_its_default_afresh_in_each_row() {
    let cluster = Cluster::start(1).await;
    let client = cluster.connect(0).await;
    let columns = "id uuid PRIMARY KEY DEFAULT gen_random_uuid(), n int, at timestamptz DEFAULT now(), absent text";
    client.run(&format!("CREATE TABLE t ({columns})")).await;
    assert_eq!(client.copy_from("COPY t (n) FROM STDIN", "1\n2\n3\n").await.expect("a load"), 3);
    assert_eq!(
        client.row("SELECT count(DISTINCT id), sum(n), count(DISTINCT at), count(absent) FROM t").await,
        "3 6 1 0"
    );
}
