//! What nodes do with rows: their files, the transactions that meet on a key, and shards that change nodes.

mod files;
mod handovers;
mod rivals;

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, note text)";

fn insert(first: u32, last: u32) -> String {
    format!("INSERT INTO t SELECT g, repeat('n', 100) || g FROM generate_series({first}, {last}) g")
}
