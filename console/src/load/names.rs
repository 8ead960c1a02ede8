//! Matches a file's columns to a table's, and names the columns of a new table.

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};
use gridiron_shared::limits::MAX_IDENTIFIER_BYTES;

use crate::client::Column;

pub struct FileColumns {
    /// Without outer spaces. A column that has no name is called `column_N`.
    pub names: Vec<String>,
    /// With no header, the columns are the table's in order.
    pub are_named: bool,
    /// How many of the last columns have no name and no value near the top, and so may only be separators.
    pub doubtful: usize,
}

/// The table that a file goes to.
pub struct Destination {
    /// As it is written in SQL.
    pub table: String,
    /// The columns that are filled, each with its position in the file, in the file's order.
    pub columns: Vec<(usize, Column)>,
}

impl Destination {
    /// The statement up to its options.
    pub fn copy_statement(&self) -> String {
        format!("COPY {} ({}) FROM STDIN", self.table, self.list(|_| true))
    }

    pub fn list(&self, is_listed: impl Fn(&Column) -> bool) -> String {
        let listed = self.columns.iter().filter(|(_, column)| is_listed(column));
        listed.map(|(_, column)| quote(&column.name)).collect::<Vec<_>>().join(", ")
    }
}

impl FileColumns {
    pub fn new<'a>(names: impl Iterator<Item = &'a str>, are_named: bool) -> FileColumns {
        let name = |(position, name): (usize, &str)| match name.trim() {
            name if are_named && !name.is_empty() => name.to_owned(),
            _ => format!("column_{}", position + 1),
        };
        FileColumns { names: names.enumerate().map(name).collect(), are_named, doubtful: 0 }
    }

    /// Drops this many columns from the end, if they are all doubtful.
    pub fn drop_surplus(&mut self, surplus: usize) {
        if surplus <= self.doubtful {
            self.names.truncate(self.names.len() - surplus);
        }
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        find(self.names.iter().map(String::as_str), name.trim())
    }

    /// The positions of the columns that are not ignored.
    pub fn without(&self, ignored: &[String]) -> Result<Vec<usize>> {
        let find = |name: &String| self.find(name).with_context(|| format!("it has no column \"{name}\" to ignore"));
        let ignored: Vec<usize> = ignored.iter().map(find).collect::<Result<_>>()?;
        let kept: Vec<usize> = (0..self.names.len()).filter(|position| !ignored.contains(position)).collect();
        ensure!(!kept.is_empty(), "it has no column to load");
        Ok(kept)
    }

    /// Names that need no quotes in SQL, except where two would then be the same.
    pub fn new_names(&self, wanted: &[usize]) -> Result<Vec<String>> {
        let plain: Vec<String> = wanted.iter().map(|&position| plain(&self.names[position])).collect();
        let mut taken = HashSet::new();
        let name = |(&position, simple): (&usize, &String)| {
            let is_shared = plain.iter().filter(|other| *other == simple).count() > 1;
            let name = shorten(if is_shared { &self.names[position] } else { simple });
            ensure!(taken.insert(name.to_owned()), "two of its columns are called \"{name}\"");
            Ok(name.to_owned())
        };
        wanted.iter().zip(&plain).map(name).collect()
    }

    pub fn matched_to(&self, table: &str, table_columns: &[Column], wanted: &[usize]) -> Result<Destination> {
        let table_names = || table_columns.iter().map(|column| column.name.as_str());
        let listed = || table_names().collect::<Vec<_>>().join(", ");
        if !self.are_named && wanted.len() != table_columns.len() {
            bail!("it has {} columns, and table {table} has {} ({})", wanted.len(), table_columns.len(), listed());
        }
        let place = |(order, &position): (usize, &usize)| match self.are_named {
            true => find(table_names(), &self.names[position]),
            false => Some(order),
        };
        let places: Vec<Option<usize>> = wanted.iter().enumerate().map(place).collect();
        let mut columns: Vec<(usize, Column)> = Vec::new();
        for (&position, place) in wanted.iter().zip(&places) {
            let name = &self.names[position];
            let Some(column) = place.map(|place| &table_columns[place]) else {
                let advice = match places.iter().any(Option::is_some) {
                    true => "Rename it, or leave it out with --ignore-column.",
                    false => {
                        "None of its names match. Without a header, use --no-header; with lines above the header, --skip-lines."
                    }
                };
                bail!("its column \"{name}\" is not in table {table}, which has: {}\nHINT: {advice}", listed());
            };
            if let Some((earlier, _)) = columns.iter().find(|(_, taken)| taken == column) {
                bail!("its columns \"{}\" and \"{name}\" both match column {}", self.names[*earlier], column.name);
            }
            columns.push((position, column.clone()));
        }
        Ok(Destination { table: table.to_owned(), columns })
    }
}

/// The exact name or else the only one that differs just in case, spaces and punctuation.
fn find<'a>(names: impl Iterator<Item = &'a str> + Clone, wanted: &str) -> Option<usize> {
    names.clone().position(|name| name == wanted || name == shorten(wanted)).or_else(|| {
        let wanted = plain(wanted);
        let mut alike = names.enumerate().filter(|(_, name)| shorten(&plain(name)) == shorten(&wanted));
        alike.next().filter(|_| alike.next().is_none()).map(|(position, _)| position)
    })
}

/// `Unit Price (EUR)` becomes `unit_price_eur`.
fn plain(name: &str) -> String {
    let is_gap = |c: char| c.is_whitespace() || c.is_control() || (c.is_ascii_punctuation() && c != '_');
    let words: Vec<&str> = name.split(is_gap).filter(|word| !word.is_empty()).collect();
    if words.is_empty() { name.to_owned() } else { words.join("_").to_lowercase() }
}

fn shorten(name: &str) -> &str {
    &name[..name.floor_char_boundary(MAX_IDENTIFIER_BYTES)]
}

pub fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Reads a name as SQL does, so `Public.Sale` is `"public"."sale"`, and quotes it so that it stays a name.
pub fn quote_table(written: &str) -> Result<String> {
    let mut parts = vec![String::new()];
    let mut is_quoted = false;
    let mut characters = written.trim().chars().peekable();
    while let (Some(character), Some(part)) = (characters.next(), parts.last_mut()) {
        match character {
            '"' if is_quoted && characters.next_if_eq(&'"').is_some() => part.push('"'),
            '"' => is_quoted = !is_quoted,
            _ if is_quoted => part.push(character),
            '.' => parts.push(String::new()),
            _ => part.push(character.to_ascii_lowercase()),
        }
    }
    ensure!(!is_quoted && !parts.iter().any(String::is_empty), "\"{written}\" is not a table's name");
    Ok(parts.iter().map(|part| quote(part)).collect::<Vec<_>>().join("."))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::Kind;

    fn matched(header: &[&str], table: &[&str]) -> Result<String> {
        let file = FileColumns::new(header.iter().copied(), true);
        let table: Vec<Column> = table.iter().map(|name| Column::new(name, Kind::Text)).collect();
        Ok(file.matched_to("t", &table, &file.without(&[])?)?.list(|_| true))
    }

    #[test]
    fn names_match_whatever_their_case_and_spacing() {
        assert_eq!(matched(&[" Created At ", "ID"], &["id", "x", "created_at"]).unwrap(), r#""created_at", "id""#);
        assert_eq!(matched(&["A", "a"], &["a", "A"]).unwrap(), r#""A", "a""#);
        assert!(matched(&["id", "Id"], &["id"]).unwrap_err().to_string().contains("both match"));
        assert!(matched(&["id", "other"], &["id"]).unwrap_err().to_string().contains("--ignore-column"));
        assert!(matched(&["1", "ann"], &["id", "name"]).unwrap_err().to_string().contains("--no-header"));
    }

    #[test]
    fn new_names_are_plain_and_distinct() {
        let file =
            FileColumns::new(["", "Unit Price (EUR)", "growth", "growth %", "#", "Größe", "growth"].into_iter(), true);
        let names = file.new_names(&[0, 1, 2, 3, 4, 5]).unwrap();
        assert_eq!(names, ["column_1", "unit_price_eur", "growth", "growth %", "#", "größe"]);
        assert!(file.new_names(&[2, 6]).is_err());
    }

    #[test]
    fn a_tables_name_stays_a_name() {
        assert_eq!(quote_table("Public.Sale").unwrap(), r#""public"."sale""#);
        assert_eq!(quote_table(r#""My.""T""#).unwrap(), r#""My.""T""#);
        assert_eq!(quote_table("t; drop table u").unwrap(), r#""t; drop table u""#);
        assert!(quote_table("a..b").is_err() && quote_table("\"open").is_err());
    }
}
