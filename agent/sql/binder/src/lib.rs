//! Turns a query into a DataFusion plan by PostgreSQL's rules of names and types.
#![allow(unused)]

pub mod limits;
mod syntax;

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{LogicalPlan, TableSource};
pub use datafusion::sql::sqlparser;
use gridiron_functions::{Environment, Typed};
use gridiron_shared::{Column, Result, SqlType, Table};
use sqlparser::ast;
pub use syntax::{
    identifier, parse_all, parse_bounded, parse_expression, parse_query, parse_type, parser, parser_of_tokens,
    qualified_name, sql_type, syntax_error, tokenize, unexpected,
};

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
    todo!()
}

/// The rows that an INSERT adds to `table`, with defaults filled in. `columns` are positions in the table, where the
/// statement lists any. No `source` is DEFAULT VALUES.
pub fn bind_insert(
    table: &Table,
    columns: Option<&[usize]>,
    source: Option<&ast::Query>,
    context: Context,
) -> Result<BoundInsert> {
    todo!()
}

/// An expression with no column or subquery, cast by assignment to `to`. `clause` names its place in errors, as in
/// "DEFAULT expression" or "EXECUTE parameter".
pub fn bind_expression(expression: &ast::Expr, to: &SqlType, clause: &str, context: Context) -> Result<Typed> {
    todo!()
}

/// A column's DEFAULT, or else its NULL.
pub fn bind_default(column: &Column, environment: &Environment) -> Result<Typed> {
    todo!()
}
