//! The grammar of INSERT.

use gridiron_binder::sqlparser::ast::{Query, SetExpr, With};
use gridiron_binder::sqlparser::tokenizer::{Token, TokenWithSpan};
use gridiron_shared::{Error, Result};

use super::TableName;
use super::tokens::{Tokens, select, whole};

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

/// Returns nothing, and reads nothing, where the statement is of another kind.
pub(super) fn read(tokens: &mut Tokens) -> Result<Option<Insert>> {
    let with = leading_with(tokens)?;
    if !tokens.eat("insert") {
        return Ok(None);
    }
    let mut insert = after_first_word(tokens)?;
    if let Some(with) = with {
        match insert.source.as_deref() {
            Some(Query { with: Some(_), .. }) => {
                return Err(Error::unsupported("WITH both before and inside an INSERT"));
            }
            // Under WITH, a VALUES list would no longer take its types and defaults from the table.
            Some(Query { body, .. }) if matches!(**body, SetExpr::Values(_)) => {
                return Err(Error::unsupported("WITH before INSERT ... VALUES"));
            }
            _ => {}
        }
        insert.source.iter_mut().chain(&mut insert.returning).for_each(|query| query.with = Some(with.clone()));
    }
    Ok(Some(insert))
}

/// The WITH clause that comes next, if INSERT follows it.
fn leading_with(tokens: &mut Tokens) -> Result<Option<With>> {
    if !tokens.at("with") {
        return Ok(None);
    }
    let is_insert = |ahead| tokens.has_ahead(ahead, "insert into");
    let length = tokens.distance_to(is_insert);
    if !is_insert(length) {
        return Ok(None);
    }
    // sqlparser reads WITH only as part of a query.
    let mut query = tokens.slice(tokens.index()..tokens.index() + length);
    query.extend([Token::make_keyword("SELECT"), Token::make_keyword("NULL")].map(TokenWithSpan::wrap));
    (0..length).for_each(|_| tokens.advance());
    Ok(whole(query, gridiron_binder::parse_query)?.with)
}

fn after_first_word(tokens: &mut Tokens) -> Result<Insert> {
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
