//! The grammar of INSERT.

use gridiron_binder::sqlparser::ast::Query;
use gridiron_shared::Result;

use super::TableName;
use super::tokens::{Tokens, select};

/// The schema in which RETURNING's query finds the new rows. No user can write an empty name.
pub(crate) const INSERTED_ROWS_SCHEMA: &str = "";

#[derive(Debug)]
pub(crate) struct Insert {
    pub table: TableName,
    pub columns: Option<Vec<String>>,
    /// Absent for DEFAULT VALUES.
    pub source: Option<Box<Query>>,
    /// A query of the new rows.
    pub returning: Option<Box<Query>>,
}

pub(super) fn read(tokens: &mut Tokens) -> Result<Insert> {
    tokens.expect("into")?;
    let table = tokens.table_name()?;
    let alias = if tokens.eat("as") { tokens.name()? } else { table.name.clone() };
    let columns = tokens.column_list()?;
    tokens.refuse(&[("overriding", "INSERT ... OVERRIDING")])?;
    let source = if columns.is_none() && tokens.eat("default values") { None } else { Some(tokens.query()?) };
    tokens.refuse(&[("on conflict", "INSERT ... ON CONFLICT")])?;
    let inserted = TableName { schema: Some(INSERTED_ROWS_SCHEMA.to_owned()), ..table.clone() };
    let returning = tokens.eat("returning").then(|| select(tokens.select_list()?, &inserted, &alias)).transpose()?;
    Ok(Insert { table, columns, source, returning })
}
