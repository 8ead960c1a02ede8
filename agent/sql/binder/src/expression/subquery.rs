//! Subqueries as values.

use datafusion::logical_expr::{SortExpr, lit};
use datafusion::sql::sqlparser::ast;
use gridiron_functions::{Coercion, Typed, all_of, comparable, fail_if};
use gridiron_shared::{Error, Result, SqlState, bail};

use super::{boolean, is_number};
use crate::algebra::lower::constant;
use crate::algebra::{Computed, Names, Plan, Step, column, columns_in, negation};
use crate::binder::{Binder, Clause, Rows};
use crate::decorrelate::{Comparison, Test};
use crate::deferred::Deferred;

impl<'a> Binder<'a> {
    /// Gives the earlier value of a subquery that has been written before in this select list.
    pub(super) fn remembering(
        &mut self,
        expr: &'a ast::Expr,
        bind: impl FnOnce(&mut Self) -> Result<Typed>,
    ) -> Result<Typed> {
        if !matches!(self.level.clause, Clause::Select | Clause::GroupBy | Clause::Having) {
            return bind(self);
        }
        if let Some((_, value)) = self.level.subqueries.iter().find(|(earlier, _)| *earlier == expr) {
            return Ok(value.clone());
        }
        let volatile_before = self.volatile_calls;
        let value = bind(self)?;
        if self.volatile_calls == volatile_before {
            self.level.subqueries.push((expr, value.clone()));
        }
        Ok(value)
    }

    fn subquery(&mut self, query: &'a ast::Query) -> Result<Rows> {
        if let Clause::Standalone(clause) = self.level.clause {
            bail!(FEATURE_NOT_SUPPORTED, "cannot use subquery in {clause}");
        }
        let rows = self.query(query)?;
        if rows.plan.reads_work_table {
            bail!(INVALID_RECURSION, "recursive reference to a query must not appear within a subquery");
        }
        self.as_table(rows)
    }

    fn one_column(&mut self, query: &'a ast::Query) -> Result<(Plan, Typed)> {
        let Rows { plan, mut columns } = self.subquery(query)?;
        let Some(only) = columns.pop().filter(|_| columns.is_empty()) else {
            bail!(SYNTAX_ERROR, "subquery must return only one column");
        };
        self.level.subquery_labels.push((query, only.label));
        Ok((plan, only.value))
    }

    fn columns_to_compare(&mut self, query: &'a ast::Query, count: usize) -> Result<(Plan, Vec<Typed>)> {
        let Rows { plan, columns } = self.subquery(query)?;
        if columns.len() != count {
            bail!(SYNTAX_ERROR, "subquery has too {} columns", if columns.len() > count { "many" } else { "few" });
        }
        Ok((plan, columns.into_iter().map(|column| column.value).collect()))
    }

    pub(super) fn scalar_subquery(&mut self, query: &'a ast::Query) -> Result<Typed> {
        let (plan, value) = self.one_column(query)?;
        Ok(self.only_row(plan, vec![value])?.remove(0))
    }

    pub(super) fn row_subquery(&mut self, query: &'a ast::Query, count: usize) -> Result<Vec<Typed>> {
        let (plan, values) = self.columns_to_compare(query, count)?;
        self.only_row(plan, values)
    }

    /// `ARRAY(query)`.
    pub(super) fn array_subquery(&mut self, query: &'a ast::Query) -> Result<Typed> {
        let (plan, value) = self.one_column(query)?;
        let mut calls = Vec::new();
        let array = self.aggregate_into(&mut calls, "array_agg", vec![value])?;
        let empty = self.cast(Typed::string("{}"), &array.ty, Coercion::Explicit)?;
        let array = self.only_row(whole_input(plan, calls)?, vec![array])?.remove(0);
        self.environment.call("coalesce", vec![array, empty])
    }

    /// The values in the plan's one row, which are NULL if it has none and an error if it has several.
    fn only_row(&mut self, mut plan: Plan, mut values: Vec<Typed>) -> Result<Vec<Typed>> {
        if plan.free.is_empty() {
            if values.len() > 1 && plan.is_unrepeatable() {
                plan.run_once();
            }
            return values.into_iter().map(|value| self.constant_subquery(plan.clone(), value)).collect();
        }
        if !plan.has_at_most_one_row() {
            // The error belongs to the expression, so that it is raised only for rows that need the value.
            let mut calls = Vec::new();
            let has_several = self.aggregate_into(&mut calls, "count", Vec::new())?.expr.gt(lit(1i64));
            let message = "more than one row returned by a subquery used as an expression";
            for value in &mut values {
                let any = self.aggregate_into(&mut calls, "any_value", vec![value.clone()])?;
                *value = fail_if(has_several.clone(), Error::new(SqlState::CARDINALITY_VIOLATION, message), any);
            }
            plan = whole_input(plan, calls)?;
        }
        for name in columns_in(values.iter().map(|value| &value.expr)) {
            self.deferred.insert(name, Deferred::Scalar(plan.clone()));
        }
        Ok(values)
    }

    /// A volatile value, computed once for all the rows of the present query.
    pub fn one_value(&mut self, value: Typed) -> Result<Typed> {
        let name = self.new_name("value");
        let plan = self.provide(Plan::new(Step::OneRow)?, [&value.expr])?.project(vec![(name.clone(), value.expr)])?;
        Ok(self.only_row(plan, vec![Typed::new(column(&name), value.ty)])?.remove(0))
    }

    fn constant_subquery(&mut self, plan: Plan, value: Typed) -> Result<Typed> {
        let name = self.new_name("value");
        self.constants.insert(name.clone(), plan.project(vec![(name.clone(), value.expr)])?);
        Ok(Typed::new(constant(&name), value.ty))
    }

    pub(super) fn exists(&mut self, query: &'a ast::Query) -> Result<Typed> {
        let plan = self.subquery(query)?.plan.for_existence();
        if plan.free.is_empty() {
            let found = self.constant_subquery(plan.first_row(Vec::new())?, Typed::boolean(true))?;
            return Ok(boolean(found.expr.is_not_null()));
        }
        Ok(self.test(Test { plan, comparison: None }))
    }

    /// Whether `left operator row` is true for any row of the query, or with `fails`, whether it is false for any.
    pub(super) fn any_row(
        &mut self,
        left: &'a ast::Expr,
        operator: &str,
        query: &'a ast::Query,
        fails: bool,
    ) -> Result<Typed> {
        let left: Vec<_> =
            self.row(left)?.into_iter().map(|value| self.evaluated_once(value)).collect::<Result<_>>()?;
        let (plan, right) = self.columns_to_compare(query, left.len())?;
        let opposite = opposite(operator).filter(|_| fails);
        let operator = opposite.unwrap_or(operator);
        let mut conditions = self.compare_rows(left.clone(), operator, right.clone())?;
        if fails && opposite.is_none() {
            conditions = vec![negation(all_of(conditions))];
        }
        // Numbers keep their order when they are cast to be compared, as other types need not.
        let best_first = match (&right[..], operator) {
            ([value], "<" | "<=" | ">" | ">=") if value.ty == left[0].ty || is_number(&value.ty) => {
                Some(SortExpr::new(comparable(value), operator.starts_with('>'), false))
            }
            _ => None,
        };
        let exprs = |values: Vec<Typed>| values.into_iter().map(|value| value.expr).collect();
        let comparison = Comparison { conditions, left: exprs(left), right: exprs(right), best_first };
        Ok(self.test(Test { plan, comparison: Some(comparison) }))
    }

    fn test(&mut self, test: Test) -> Typed {
        boolean(column(&self.defer("found", Deferred::Test { test, keeps_null: true })))
    }
}

fn whole_input(input: Plan, calls: Computed) -> Result<Plan> {
    Plan::new(Step::Aggregate { input, keys: Names::new(), calls, row_if_empty: true })
}

fn opposite(operator: &str) -> Option<&'static str> {
    let pairs = [["=", "<>"], ["<", ">="], [">", "<="]];
    pairs.iter().find_map(|pair| pair.iter().position(|name| *name == operator).map(|at| pair[1 - at]))
}
