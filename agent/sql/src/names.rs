//! Schemas, and the checks on names that several statements make.

use std::collections::HashSet;

use gridiron_shared::limits::MAX_TABLE_COLUMNS;
use gridiron_shared::{Error, Result, SqlState, Table, bail};

/// The schema of every stored table.
pub(crate) const USER_SCHEMA: &str = "public";
pub(crate) const SYSTEM_SCHEMA: &str = "gridiron";
pub(crate) const INFORMATION_SCHEMA: &str = "information_schema";
pub(crate) const POSTGRES_CATALOG_SCHEMA: &str = "pg_catalog";

pub(crate) fn schema_exists(schema: &str) -> bool {
    [USER_SCHEMA, SYSTEM_SCHEMA, INFORMATION_SCHEMA, POSTGRES_CATALOG_SCHEMA].contains(&schema)
}

pub(crate) fn no_such_schema(schema: &str) -> Error {
    Error::new(SqlState::INVALID_SCHEMA_NAME, format!("schema \"{schema}\" does not exist"))
}

/// The name as SQL must write it.
pub(crate) fn quote_if_needed(name: &str) -> String {
    let is_plain = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
    if is_plain { name.to_owned() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}

pub(crate) fn check_distinct<'a>(columns: impl IntoIterator<Item = &'a str>) -> Result<()> {
    let mut seen = HashSet::new();
    match columns.into_iter().find(|&name| !seen.insert(name)) {
        Some(name) => bail!(DUPLICATE_COLUMN, "column \"{name}\" specified more than once"),
        None => Ok(()),
    }
}

pub(crate) fn check_column_count(count: usize) -> Result<()> {
    if count > MAX_TABLE_COLUMNS {
        bail!(TOO_MANY_COLUMNS, "tables can have at most {MAX_TABLE_COLUMNS} columns");
    }
    Ok(())
}

/// The positions of the columns that an INSERT or COPY lists.
pub(crate) fn column_positions(table: &Table, names: &[String]) -> Result<Vec<usize>> {
    check_distinct(names.iter().map(String::as_str))?;
    let position = |name: &String| match table.columns.iter().position(|column| column.name == *name) {
        Some(position) => Ok(position),
        None => bail!(UNDEFINED_COLUMN, "column \"{name}\" of relation \"{}\" does not exist", table.name),
    };
    names.iter().map(position).collect()
}

/// The names of the columns at these positions, separated by commas.
pub(crate) fn column_names(table: &Table, positions: &[usize]) -> String {
    positions.iter().map(|&position| table.columns[position].name.as_str()).collect::<Vec<_>>().join(", ")
}
