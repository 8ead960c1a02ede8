//! The values recorded from PostgreSQL keep their text and binary forms through COPY, storage and another node.

use std::collections::BTreeMap;

use crate::harness::Cluster;

const RECORDED: &str = include_str!("../agent/values/src/tests/recorded.tsv");

/// For each type that a column can have: the inputs that are valid, with their text and binary forms.
fn valid_cases() -> BTreeMap<&'static str, Vec<[&'static str; 3]>> {
    let mut by_type = BTreeMap::<_, Vec<_>>::new();
    for line in RECORDED.lines() {
        let [sql_type, input, text, binary] = line.split('\t').collect::<Vec<_>>()[..] else {
            panic!("bad line: {line}")
        };
        if !binary.starts_with("error") && !sql_type.ends_with("[]") {
            by_type.entry(sql_type).or_default().push([input, text, binary]);
        }
    }
    by_type
}

/// Each value after its position, in COPY's text format.
fn numbered<'a>(values: impl Iterator<Item = &'a str>) -> String {
    values.enumerate().map(|(id, value)| format!("{id}\t{}\n", value.replace('\\', "\\\\"))).collect()
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[tokio::test]
async fn every_type_survives_every_format() {
    let cluster = Cluster::start(3).await;
    let (writer, reader) = (cluster.connect(0).await, cluster.connect(2).await);
    for client in [&writer, &reader] {
        client.run("SET TIME ZONE 'America/New_York'").await;
    }
    let export = async |table: &str, format: &str| {
        let sql = format!("COPY (SELECT * FROM {table} ORDER BY id) TO STDOUT (FORMAT {format})");
        reader.copy_to(&sql).await.expect("an export")
    };
    for (sql_type, cases) in valid_cases() {
        let create = async |table: &str| {
            writer.run(&format!("CREATE TABLE {table} (id int PRIMARY KEY, value {sql_type})")).await
        };
        create("original").await;
        writer.copy_from("COPY original FROM STDIN", numbered(cases.iter().map(|case| case[0]))).await.expect(sql_type);

        let binary_row =
            |(id, [.., binary]): (usize, &[&str; 3])| format!("000200000004{id:08x}{:08x}{binary}", binary.len() / 2);
        let binary_rows: String = cases.iter().enumerate().map(binary_row).collect();
        assert_eq!(hex(&export("original", "binary").await[19..]), binary_rows + "ffff", "{sql_type}");

        for format in ["text", "csv", "binary"] {
            create("copied").await;
            let sql = format!("COPY copied FROM STDIN (FORMAT {format})");
            writer.copy_from(&sql, export("original", format).await).await.expect(sql_type);
            let text = String::from_utf8(export("copied", "text").await).expect("UTF-8");
            assert_eq!(text, numbered(cases.iter().map(|case| case[1])), "{sql_type} through {format}");
            writer.run("DROP TABLE copied").await;
        }
        writer.run("DROP TABLE original").await;
    }
}
