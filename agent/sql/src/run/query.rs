//! SELECT and EXPLAIN.

use gridiron_binder::sqlparser::ast::Query;
use gridiron_binder::{BoundQuery, InsertRows, Parameters, bind_query};
use gridiron_functions::Typed;
use gridiron_shared::{Error, Result, SqlType};

use super::{Description, Scope};
use crate::outcome::Tag;
use crate::syntax::Syntax;
use crate::{Outcome, ResultColumn, ResultSet};

/// The columns of EXPLAIN.
pub(super) fn plan_columns() -> Vec<ResultColumn> {
    ResultColumn::texts(&["QUERY PLAN"])
}

impl Scope {
    pub(super) async fn bind_query(&self, query: &Query, parameters: Parameters<'_>) -> Result<BoundQuery> {
        self.bind(parameters, None, |context| bind_query(query, context)).await
    }

    pub(super) async fn describe_query(&self, query: &Query, declared: &[SqlType]) -> Result<Description> {
        let bound = self.bind_query(query, Parameters::Types(declared)).await?;
        Ok((bound.parameter_types, Some(ResultColumn::list(bound.columns))))
    }

    pub(super) async fn select(&self, query: &Query, parameters: &[Typed]) -> Result<ResultSet> {
        let bound = self.bind_query(query, Parameters::Values(parameters)).await?;
        let rows = self.rows_of(bound.plan).await?;
        Ok(ResultSet::new(ResultColumn::list(bound.columns), rows, Tag::Counted("SELECT"), self.value_settings.clone()))
    }

    pub(super) async fn explain(&self, subject: &Syntax, parameters: &[Typed], analyze: bool) -> Result<Outcome> {
        let parameters = Parameters::Values(parameters);
        let explain = |plan| self.database.engine.explain(plan, &self.transaction, self.query_options(), analyze);
        let lines = match subject {
            Syntax::Query(query) => explain(self.bind_query(query, parameters).await?.plan).await?,
            Syntax::Insert(_) if analyze => return Err(Error::unsupported("EXPLAIN ANALYZE of an INSERT")),
            Syntax::Insert(insert) => {
                let (table, bound) = self.bind_insert(insert, parameters).await?;
                let source = match bound.rows {
                    InsertRows::Constant(rows) => vec![format!("Values: rows={}", rows.num_rows())],
                    InsertRows::Plan(plan) => explain(plan).await?,
                };
                let source = source.into_iter().map(|line| format!("  {line}"));
                std::iter::once(format!("Insert on {}", table.name)).chain(source).collect()
            }
            _ => return Err(Error::unsupported("EXPLAIN of anything but a query or an INSERT")),
        };
        Ok(Outcome::Rows(ResultSet::of_text(plan_columns(), vec![lines], "EXPLAIN")))
    }
}
