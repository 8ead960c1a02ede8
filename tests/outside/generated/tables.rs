//! Tables with the same columns and every placement, holding few distinct values and many NULLs, so that joins match.

use rand::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Integer,
    Numeric,
    Float,
    Text,
    Date,
    Boolean,
}

pub const COLUMNS: [(&str, Kind); 8] = [
    ("id", Kind::Integer),
    ("k", Kind::Integer),
    ("v", Kind::Integer),
    ("n", Kind::Numeric),
    ("f", Kind::Float),
    ("s", Kind::Text),
    ("d", Kind::Date),
    ("b", Kind::Boolean),
];

pub struct Table {
    pub name: &'static str,
    /// The types of `id`, `k`, `n` and `s`.
    types: [&'static str; 4],
    key: &'static [&'static str],
    placement: &'static str,
    most_rows: i32,
}

const REPLICATED: &str = "WITH (template = 'replicated')";
const PLAIN_TYPES: [&str; 4] = ["int", "int", "numeric(8,2)", "text"];
const WIDE_TYPES: [&str; 4] = ["bigint", "bigint", "numeric(12,3)", "varchar(8)"];
const NARROW_TYPES: [&str; 4] = ["int", "smallint", "numeric", "varchar"];

pub const TABLES: [Table; 12] = [
    Table { name: "copied", types: PLAIN_TYPES, key: &["id"], placement: REPLICATED, most_rows: 12 },
    Table { name: "copied_keyless", types: WIDE_TYPES, key: &[], placement: REPLICATED, most_rows: 20 },
    Table { name: "copied_empty", types: PLAIN_TYPES, key: &["id"], placement: REPLICATED, most_rows: 0 },
    Table { name: "by_id", types: PLAIN_TYPES, key: &["id"], placement: "", most_rows: 40 },
    Table { name: "by_wide_id", types: WIDE_TYPES, key: &["id"], placement: "", most_rows: 30 },
    Table {
        name: "by_k",
        types: NARROW_TYPES,
        key: &["k", "id"],
        placement: "WITH (affinity_key = 'k')",
        most_rows: 40,
    },
    Table { name: "by_pair", types: PLAIN_TYPES, key: &["k", "id"], placement: "", most_rows: 30 },
    Table { name: "by_s", types: WIDE_TYPES, key: &["id", "s"], placement: "WITH \"affinity_key=s\"", most_rows: 30 },
    Table {
        name: "by_n",
        types: PLAIN_TYPES,
        key: &["n", "id"],
        placement: "WITH (affinity_key = 'n')",
        most_rows: 25,
    },
    Table { name: "keyless", types: NARROW_TYPES, key: &[], placement: "", most_rows: 30 },
    Table { name: "tiny", types: PLAIN_TYPES, key: &["id"], placement: "", most_rows: 2 },
    Table { name: "empty", types: PLAIN_TYPES, key: &["id"], placement: "", most_rows: 0 },
];

/// Floats are quarters, which add up exactly in any order.
pub fn literal(random: &mut StdRng, kind: Kind) -> String {
    match kind {
        Kind::Integer => random.random_range(0..16).to_string(),
        Kind::Numeric => format!("{:.1}", f64::from(random.random_range(0..24)) / 2.0),
        Kind::Float => format!("{}::float8", f64::from(random.random_range(0..40)) / 4.0),
        Kind::Text => {
            let words = ["", "a", "A", "ab", "b", "ba", "b c", "é", "zebra", "Zoo", "a_c", "x"];
            format!("'{}'::text", words[random.random_range(0..words.len())])
        }
        Kind::Date => format!("DATE '2024-0{}-2{}'", random.random_range(1..4), random.random_range(6..10)),
        Kind::Boolean => random.random_bool(0.5).to_string(),
    }
}

/// The statements that create and fill the tables.
pub fn statements(seed: u64) -> Vec<String> {
    let mut random = StdRng::seed_from_u64(seed);
    let mut statements = Vec::new();
    for table in &TABLES {
        let Table { name, types: [id, k, n, s], placement, .. } = table;
        let key =
            if table.key.is_empty() { String::new() } else { format!(", PRIMARY KEY ({})", table.key.join(", ")) };
        let columns = format!("id {id}, k {k}, v int, n {n}, f double precision, s {s}, d date, b boolean");
        statements.push(format!("CREATE TABLE {name} ({columns}{key}) {placement}"));
        let row_count = random.random_range(table.most_rows / 2..=table.most_rows);
        let rows: Vec<String> = (1..=row_count).map(|id| row(&mut random, table, id)).collect();
        statements.extend(rows.chunks(16).map(|rows| format!("INSERT INTO {name} VALUES {}", rows.join(", "))));
    }
    statements
}

fn row(random: &mut StdRng, table: &Table, id: i32) -> String {
    let values = COLUMNS.map(|(column, kind)| match column {
        "id" if !table.key.is_empty() => id.to_string(),
        _ if !table.key.contains(&column) && random.random_bool(0.15) => "NULL".to_owned(),
        _ => literal(random, kind),
    });
    format!("({})", values.join(", "))
}
