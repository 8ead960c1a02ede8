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
const WIDE_TYPES: [&str; 4] = ["bigint", "bigint", "numeric(12,3)", "varchar(12)"];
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

/// A value as COPY reads it. There are `scale` times as many numbers to choose from, as there are rows.
fn text(random: &mut StdRng, kind: Kind, scale: i32) -> String {
    match kind {
        Kind::Integer => random.random_range(0..16 * scale).to_string(),
        Kind::Numeric => format!("{:.1}", f64::from(random.random_range(0..24 * scale)) / 2.0),
        // Quarters add up exactly in any order.
        Kind::Float => (f64::from(random.random_range(0..40 * scale)) / 4.0).to_string(),
        Kind::Text => {
            let words = ["", "a", "A", "ab", "b", "ba", "b c", "é", "zebra", "Zoo", "a_c", "x"];
            let word = words[random.random_range(0..words.len())];
            match random.random_range(0..scale) {
                0 => word.to_owned(),
                number => format!("{word}{number}"),
            }
        }
        Kind::Date => format!(
            "{}-0{}-2{}",
            2024 - random.random_range(0..scale),
            random.random_range(1..4),
            random.random_range(5..9)
        ),
        Kind::Boolean => random.random_bool(0.5).to_string(),
    }
}

pub fn literal(random: &mut StdRng, kind: Kind, scale: i32) -> String {
    let text = text(random, kind, scale);
    match kind {
        Kind::Integer | Kind::Numeric | Kind::Boolean => text,
        Kind::Float => format!("{text}::float8"),
        Kind::Text => format!("'{text}'::text"),
        Kind::Date => format!("DATE '{text}'"),
    }
}

impl Table {
    pub fn create(&self) -> String {
        let Table { name, types: [id, k, n, s], key, placement, .. } = self;
        let key = if key.is_empty() { String::new() } else { format!(", PRIMARY KEY ({})", key.join(", ")) };
        let columns = format!("id {id}, k {k}, v int, n {n}, f double precision, s {s}, d date, b boolean");
        format!("CREATE TABLE {name} ({columns}{key}) {placement}")
    }

    /// Lines for COPY.
    pub fn rows(&self, random: &mut StdRng, scale: i32) -> Vec<String> {
        let row_count = random.random_range(self.most_rows * scale / 2..=self.most_rows * scale);
        let row = |id: i32| {
            let values = COLUMNS.map(|(column, kind)| match column {
                "id" if !self.key.is_empty() => id.to_string(),
                _ if !self.key.contains(&column) && random.random_bool(0.15) => "\\N".to_owned(),
                _ => text(random, kind, scale),
            });
            values.join("\t") + "\n"
        };
        (1..=row_count).map(row).collect()
    }
}
