//! Turns a query into a DataFusion plan by PostgreSQL's rules of names and types.
//!
//! `syntax` parses text. `query` and `expression` bind the tree to a small `algebra`, in which `decorrelate` turns
//! subqueries into joins. The plan that comes out is exactly typed, and holds no correlation.

mod algebra;
mod binder;
mod decorrelate;
mod deferred;
mod expression;
mod insert;
pub mod limits;
mod parameters;
mod query;
mod scope;
mod syntax;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::logical_expr::{LogicalPlan, TableSource};
pub use datafusion::sql::sqlparser;
use gridiron_functions::{Environment, Typed};
use gridiron_shared::{Column, Result, SqlType, Table};
use sqlparser::ast;
pub use syntax::{
    can_name_table, catalog_name, identifier, parse_all, parse_bounded, parse_expression, parse_query, parse_type,
    parser, parser_of_tokens, qualified_name, sql_type, syntax_error, tokenize, unexpected,
};

use crate::binder::{Binder, Clause};

/// Starts the alias of a subplan that must run only once. Every use of it has the same alias.
pub const RUN_ONCE_PREFIX: &str = "once#";

/// A table or system view that a query can read.
#[derive(Clone)]
pub struct Relation {
    pub schema: String,
    pub columns: Vec<Column>,
    /// Positions in `columns`, or none.
    pub primary_key: Vec<usize>,
    /// Has a field for each of `columns`, in the same order and of its Arrow type.
    pub source: Arc<dyn TableSource>,
}

/// Where the binder looks up the names in FROM.
pub trait Relations {
    /// `schema` is absent where the query gave none.
    fn relation(&self, schema: Option<&str>, name: &str) -> Result<Option<Relation>>;

    /// A call of a function that needs the catalog, such as `gridiron.locate`, if there is one of this name.
    fn function(&self, _name: &str, _arguments: &[Typed]) -> Result<Option<Typed>> {
        Ok(None)
    }
}

/// What is known of `$1`, `$2` and so on.
#[derive(Clone, Copy)]
pub enum Parameters<'a> {
    /// Their types, as far as the client gave them. Any that is `Unknown` or past the end is inferred. A plan that
    /// is bound so only describes the statement, and cannot be run.
    Types(&'a [SqlType]),
    /// Their values, which the plan holds as literals.
    Values(&'a [Typed]),
}

/// All that a statement's meaning depends on, besides its text.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub relations: &'a dyn Relations,
    pub environment: &'a Environment,
    pub parameters: Parameters<'a>,
}

pub struct BoundQuery {
    /// Has one field for each of `columns`, under a name of no meaning.
    pub plan: LogicalPlan,
    pub columns: Vec<(String, SqlType)>,
    pub parameter_types: Vec<SqlType>,
}

/// The rows of an INSERT, with every column of the table in its Arrow type.
pub enum InsertRows {
    /// They were all constants.
    Constant(RecordBatch),
    Plan(LogicalPlan),
}

pub struct BoundInsert {
    pub rows: InsertRows,
    pub parameter_types: Vec<SqlType>,
}

pub fn bind_query(query: &ast::Query, context: Context) -> Result<BoundQuery> {
    let mut binder = Binder::new(context);
    let mut rows = binder.query(query)?;
    for column in &mut rows.columns {
        column.value = binder.settled(column.value.clone())?;
    }
    let columns = rows.columns.iter().map(|column| (column.label.clone(), column.value.ty.clone())).collect();
    let plan = binder.finish(&rows.plan, rows.columns)?;
    Ok(BoundQuery { plan, columns, parameter_types: binder.parameters.finish()? })
}

/// The rows that an INSERT adds to `table`, with defaults filled in. `columns` are positions in the table, where the
/// statement lists any. No `source` is DEFAULT VALUES.
pub fn bind_insert(
    table: &Table,
    columns: Option<&[usize]>,
    source: Option<&ast::Query>,
    context: Context,
) -> Result<BoundInsert> {
    let mut binder = Binder::new(context);
    let rows = binder.insert(table, columns, source)?;
    Ok(BoundInsert { rows, parameter_types: binder.parameters.finish()? })
}

/// An expression with no column or subquery, cast by assignment to `to`. `clause` names its place in errors, as in
/// "DEFAULT expression" or "EXECUTE parameter".
pub fn bind_expression(expression: &ast::Expr, to: &SqlType, clause: &str, context: Context) -> Result<Typed> {
    let mut binder = Binder::new(context);
    binder.level.clause = Clause::Standalone(clause);
    let value = binder.expression_for(expression, to)?;
    binder.assign(value, to, "the value", clause)
}

/// A column's DEFAULT, or else its NULL.
pub fn bind_default(column: &Column, environment: &Environment) -> Result<Typed> {
    let Some(text) = &column.default else { return Ok(Typed::null(column.sql_type.clone())) };
    let context = Context { relations: &NoRelations, environment, parameters: Parameters::Values(&[]) };
    let value = parse_all(text, parse_expression)
        .and_then(|default| bind_expression(&default, &column.sql_type, "DEFAULT expression", context));
    value.map_err(|mut error| {
        // A position in the default's own text would mislead.
        error.position = None;
        error
    })
}

struct NoRelations;

impl Relations for NoRelations {
    fn relation(&self, _: Option<&str>, _: &str) -> Result<Option<Relation>> {
        Ok(None)
    }
}
