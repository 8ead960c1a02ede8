//! A result as one JSON array of objects, a row to a line. Numbers keep the server's digits.

use std::collections::HashSet;

use crate::client::{Column, Kind};

pub struct Objects {
    /// Each column's `"name":`, and its kind.
    keys: Vec<(Vec<u8>, Kind)>,
    has_rows: bool,
}

impl Objects {
    /// A repeated name gets a number, since readers keep only one value for a key.
    pub fn new(columns: &[Column]) -> Objects {
        let mut taken: HashSet<String> = columns.iter().map(|column| column.name.clone()).collect();
        let mut seen = HashSet::new();
        let keys = columns.iter().map(|column| {
            let mut name = column.name.clone();
            if !seen.insert(&column.name) {
                let mut numbered = (2..).map(|number| format!("{}_{number}", column.name));
                name = numbered.find(|candidate| taken.insert(candidate.clone())).unwrap_or(name);
            }
            let mut key = Vec::new();
            write_string(&mut key, name.as_bytes());
            key.push(b':');
            (key, column.kind)
        });
        Objects { keys: keys.collect(), has_rows: false }
    }

    pub fn write_row<'a>(&mut self, output: &mut Vec<u8>, values: impl Iterator<Item = Option<&'a [u8]>>) {
        output.extend_from_slice(if self.has_rows { b",\n{" } else { b"[\n{" });
        self.has_rows = true;
        for (position, ((key, kind), value)) in self.keys.iter().zip(values).enumerate() {
            output.extend((position > 0).then_some(b','));
            output.extend_from_slice(key);
            match (kind, value) {
                (_, None) => output.extend_from_slice(b"null"),
                (Kind::Boolean, Some(b"t")) => output.extend_from_slice(b"true"),
                (Kind::Boolean, Some(b"f")) => output.extend_from_slice(b"false"),
                // JSON has no number for NaN or an infinity, so those go as strings.
                (Kind::Number, Some(number @ [.., b'0'..=b'9'])) => output.extend_from_slice(number),
                (_, Some(text)) => write_string(output, text),
            }
        }
        output.push(b'}');
    }

    pub fn finish(self, output: &mut Vec<u8>) {
        output.extend_from_slice(if self.has_rows { b"\n]\n" } else { b"[]\n" });
    }
}

fn write_string(output: &mut Vec<u8>, text: &[u8]) {
    // Writing a string to memory cannot fail.
    _ = serde_json::to_writer(output, &String::from_utf8_lossy(text));
}
