//! A result held in memory, as the text that the server sent.

use tokio_postgres::types::Type;

/// As much of a column's type as the console acts on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Number,
    Boolean,
    /// Dates and timestamps.
    Date,
    Uuid,
    /// Strings and bytes, for which the empty string is a value.
    Text,
    Other,
}

impl Kind {
    pub fn of_type(oid: u32) -> Kind {
        match Type::from_oid(oid) {
            Some(Type::INT2 | Type::INT4 | Type::INT8 | Type::FLOAT4 | Type::FLOAT8 | Type::NUMERIC) => Kind::Number,
            Some(Type::BOOL) => Kind::Boolean,
            Some(Type::DATE | Type::TIMESTAMP | Type::TIMESTAMPTZ) => Kind::Date,
            Some(Type::UUID) => Kind::Uuid,
            Some(Type::TEXT | Type::VARCHAR | Type::BPCHAR | Type::NAME | Type::BYTEA) => Kind::Text,
            _ => Kind::Other,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    pub kind: Kind,
}

impl Column {
    pub fn new(name: &str, kind: Kind) -> Column {
        Column { name: name.to_owned(), kind }
    }
}

/// All values lie end to end in one string, so a million rows are two allocations.
#[derive(Clone, Debug, Default)]
pub struct Rows {
    pub columns: Vec<Column>,
    text: String,
    /// Where each value ends in `text`, doubled, plus one for a NULL.
    ends: Vec<usize>,
    len: usize,
}

impl Rows {
    pub fn new(columns: Vec<Column>) -> Rows {
        Rows { columns, ..Rows::default() }
    }

    pub fn with_columns(columns: &[(&str, Kind)]) -> Rows {
        Rows::new(columns.iter().map(|&(name, kind)| Column::new(name, kind)).collect())
    }

    /// Takes a value for each column.
    pub fn push(&mut self, values: impl IntoIterator<Item = Option<impl AsRef<[u8]>>>) {
        for value in values {
            self.text.extend(value.as_ref().map(|bytes| String::from_utf8_lossy(bytes.as_ref())));
            self.ends.push(self.text.len() * 2 + usize::from(value.is_none()));
        }
        self.len += 1;
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn bytes(&self) -> usize {
        self.text.len() + size_of_val(&self.ends[..])
    }

    pub fn value(&self, row: usize, column: usize) -> Option<&str> {
        let index = row * self.columns.len() + column;
        let start = index.checked_sub(1).map_or(0, |previous| self.ends[previous] / 2);
        self.ends[index].is_multiple_of(2).then(|| &self.text[start..self.ends[index] / 2])
    }

    pub fn values(&self, row: usize) -> impl Iterator<Item = Option<&str>> {
        (0..self.columns.len()).map(move |column| self.value(row, column))
    }

    /// The columns that `is_kept` accepts, with the rows in the order of one: by number, or else by text.
    pub fn arranged(&self, order: &str, is_kept: impl Fn(&str) -> bool) -> Rows {
        let kept: Vec<usize> = (0..self.columns.len()).filter(|&column| is_kept(&self.columns[column].name)).collect();
        let mut rows: Vec<usize> = (0..self.len).collect();
        rows.sort_by_cached_key(|&row| (self.number(row, order).unwrap_or(u64::MAX), self.text(row, order)));
        let mut arranged = Rows::new(kept.iter().map(|&column| self.columns[column].clone()).collect());
        rows.into_iter().for_each(|row| arranged.push(kept.iter().map(|&column| self.value(row, column))));
        arranged
    }

    /// A value by its column's name. NULL, and a column that this server's version lacks, are empty.
    pub fn text(&self, row: usize, name: &str) -> &str {
        let column = self.columns.iter().position(|column| column.name == name);
        column.and_then(|column| self.value(row, column)).unwrap_or_default()
    }

    pub fn number(&self, row: usize, name: &str) -> Option<u64> {
        self.text(row, name).parse().ok()
    }

    pub fn is_true(&self, row: usize, name: &str) -> bool {
        self.text(row, name) == "t"
    }
}
