//! A fault far into a large COPY is named by its line and column, and nothing is loaded.

use crate::harness::{Cluster, describe_error};

const COPY: &str = "COPY sale FROM STDIN (FORMAT csv)";
const LINES: usize = 150_000;

fn lines_with(number: usize, replacement: &str) -> String {
    (1..=LINES)
        .map(|line| if line == number { format!("{replacement}\n") } else { format!("{line},1,1.50\n") })
        .collect()
}

#[tokio::test]
async fn on_one_node() {
    check_faults(1).await;
}

#[tokio::test]
async fn on_three_nodes() {
    check_faults(3).await;
}

async fn check_faults(size: u8) {
    let cluster = Cluster::start(size).await;
    let (writer, reader) = (cluster.connect(0).await, cluster.connect(usize::from(size) - 1).await);
    writer.run("CREATE TABLE sale (id int PRIMARY KEY, customer_id int NOT NULL, amount numeric(12,2))").await;
    writer.run("INSERT INTO sale VALUES (0, 1, 1.50)").await;
    for (line, text, sqlstate, column) in [
        (40_001, "40001,1,12x", "22P02", "amount"),
        (40_001, "7,1,1.50", "23505", "id"),
        (40_001, "0,1,1.50", "23505", "id"),
        (LINES, "7,1,1.50", "23505", "id"),
        (LINES, "150000,,1.50", "23502", "customer_id"),
        (LINES, "3000000000,1,1.50", "22003", "id"),
    ] {
        let error = describe_error(&writer.copy_from(COPY, lines_with(line, text)).await.expect_err(text));
        let names = |words: &str| regex::Regex::new(&format!(r"\b{words}\b")).expect("a regex").is_match(&error);
        assert!(error.starts_with(sqlstate) && names(&format!("line {line}")) && names(column), "{text}: {error}");
        assert_eq!(reader.row("SELECT count(*) FROM sale").await, "1", "after {text}");
    }
    assert_eq!(writer.copy_from(COPY, lines_with(1, "1,1,1.50")).await.expect("a good load"), LINES as u64);
    assert_eq!(reader.row("SELECT count(*), sum(amount) FROM sale").await, "150001 225001.50");
}
