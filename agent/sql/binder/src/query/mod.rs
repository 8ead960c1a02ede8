//! Binds queries, a clause at a time.

mod from;
mod grouping;
mod grouping_sets;
mod join;
mod ordering;
mod select;
mod set_operation;
mod set_returning;
mod targets;
mod values;
mod with;

use datafusion::sql::sqlparser::ast::{self, SetExpr};
use gridiron_shared::{Error, Result};
pub(crate) use values::check_row_lengths;
pub(crate) use with::WithQuery;

use self::ordering::Ending;
use crate::binder::{Binder, Rows};
use crate::syntax::refuse;

impl<'a> Binder<'a> {
    pub fn query(&mut self, query: &'a ast::Query) -> Result<Rows> {
        self.query_with(query, |binder, ending| binder.body(&query.body, ending))
    }

    /// Binds a query's WITH, then has `bind_body` bind the rest in a level of its own.
    fn query_with(
        &mut self,
        query: &'a ast::Query,
        bind_body: impl FnOnce(&mut Self, Ending<'a>) -> Result<Rows>,
    ) -> Result<Rows> {
        let ast::Query {
            with,
            body: _,
            order_by,
            limit_clause,
            fetch,
            locks,
            for_clause,
            settings,
            format_clause,
            pipe_operators,
        } = query;
        if let Some(lock) = locks.first() {
            return Err(Error::unsupported(format_args!("FOR {}", lock.lock_type)));
        }
        refuse([
            (for_clause.is_some(), "FOR XML, FOR JSON or FOR BROWSE"),
            (settings.is_some(), "SETTINGS"),
            (format_clause.is_some(), "FORMAT"),
            (!pipe_operators.is_empty(), "a pipe operator"),
        ])?;
        let ending = Ending::read(order_by, limit_clause, fetch)?;
        let in_scope = self.with_queries.len();
        let rows = with
            .iter()
            .try_for_each(|with| self.with(with))
            .and_then(|()| self.in_new_level(|binder| bind_body(binder, ending)));
        self.with_queries.truncate(in_scope);
        rows
    }

    fn body(&mut self, body: &'a SetExpr, ending: Ending<'a>) -> Result<Rows> {
        let rows = match body {
            SetExpr::Select(select) => return self.select(select, ending),
            // A clause after the parentheses belongs to the query inside them.
            SetExpr::Query(inner) => {
                return self.query_with(inner, |binder, own| binder.body(&inner.body, own.with(ending)?));
            }
            SetExpr::SetOperation { .. } => self.set_operation(body)?,
            SetExpr::Values(values) => self.values(values)?,
            SetExpr::Table(_) => return Err(Error::unsupported("TABLE in this place")),
            SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_) | SetExpr::Merge(_) => {
                return Err(Error::unsupported("INSERT, UPDATE, DELETE or MERGE inside a query"));
            }
        };
        self.end_rows(rows, ending, matches!(body, SetExpr::Values(_)))
    }
}
