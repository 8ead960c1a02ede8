//! Calls of aggregates, each of which belongs to the innermost query whose columns it uses.

use datafusion::logical_expr::Expr;
use datafusion::sql::sqlparser::ast;
use gridiron_functions::{Call, Coercion, Typed, compares_natively};
use gridiron_shared::{Error, Result, SqlType, bail};

use super::call::CallSyntax;
use crate::algebra::{Computed, column, replace};
use crate::binder::{Binder, Calls, Clause};
use crate::syntax::{Place, name_parts};

/// GROUPING gives a bit for each argument, in an integer.
const MAX_GROUPING_ARGUMENTS: usize = 31;

impl<'a> Binder<'a> {
    pub(super) fn aggregate(&mut self, syntax: &CallSyntax<'a>) -> Result<Typed> {
        let (call, distance) = self.in_aggregate("aggregate functions", |binder| binder.bind_call(syntax))?;
        let value = self.environment.aggregate(call)?;
        let mut calls = std::mem::take(&mut self.level_at(distance).aggregates);
        let value = self.name_aggregates(value, &mut calls);
        self.level_at(distance).aggregates = calls;
        value
    }

    /// What to count for `count(table.*)`: a column that is NULL only where an outer join has no row of the table.
    pub(super) fn counted_table(&mut self, table: &ast::ObjectName, distinct: bool) -> Result<Typed> {
        let key = self.primary_key(&name_parts(table)?)?;
        let is_enough = !distinct || key.len() == 1;
        key.into_iter().next().filter(|_| is_enough).ok_or_else(|| Error::unsupported("a whole row as a value"))
    }

    /// What to count for `count((a, b))`: a value that is never NULL, and equal for equal rows.
    pub(super) fn counted_row(&mut self, items: Vec<&'a ast::Expr>) -> Result<Typed> {
        let mut texts = Vec::new();
        for value in self.expressions(items)? {
            if !compares_natively(&value.ty) {
                return Err(Error::unsupported(format_args!(
                    "counting rows that hold a value of type {}",
                    value.ty.name()
                )));
            }
            texts.push(self.cast(value, &SqlType::Text, Coercion::Explicit)?);
        }
        self.environment.array(texts, Some(&SqlType::Text))
    }

    /// `GROUPING(arguments)`.
    pub(super) fn grouping(&mut self, arguments: &[&'a ast::Expr], name: &ast::ObjectName) -> Result<Typed> {
        if !(1..=MAX_GROUPING_ARGUMENTS).contains(&arguments.len()) {
            bail!(PROGRAM_LIMIT_EXCEEDED, "GROUPING must have from 1 to {MAX_GROUPING_ARGUMENTS} arguments");
        }
        let bind = |binder: &mut Self| binder.expressions(arguments.iter().copied());
        let (keys, distance) = self.in_aggregate("grouping operations", bind)?;
        let keys: Vec<_> = keys.into_iter().map(|key| key.expr).collect();
        let new_name = self.new_name("grouping");
        let groupings = &mut self.level_at(distance).groupings;
        let result = groupings.iter().find(|(_, earlier, _)| *earlier == keys).map(|(name, ..)| name.clone());
        let result = result.unwrap_or_else(|| {
            groupings.push((new_name.clone(), keys, name.span()));
            new_name
        });
        Ok(Typed::new(column(&result), SqlType::Integer))
    }

    /// Binds an aggregate's arguments, and gives how many levels out its query is.
    fn in_aggregate<T>(&mut self, what: &str, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<(T, usize)> {
        let state = |binder: &Self| -> Vec<(usize, Calls)> {
            binder.levels().map(|level| (level.scope.mentions.len(), level.calls)).collect()
        };
        // A remembered subquery would not mention its columns again.
        let (before, subqueries) = (state(self), std::mem::take(&mut self.level.subqueries));
        let bound = bind(self)?;
        self.level.subqueries = subqueries;
        let after = state(self);
        let distance = before.iter().zip(&after).position(|(before, after)| after.0 > before.0).unwrap_or(0);
        let level = self.level_at(distance);
        level.scope.mentions.truncate(before[distance].0);
        level.calls.aggregates += 1;
        if (0..=distance).any(|at| after[at].1.aggregates > before[at].1.aggregates) {
            bail!(GROUPING_ERROR, "aggregate function calls cannot be nested");
        }
        if after[0].1.windows > before[0].1.windows {
            bail!(GROUPING_ERROR, "aggregate function calls cannot contain window function calls");
        }
        if after[0].1.sets > before[0].1.sets {
            bail!(FEATURE_NOT_SUPPORTED, "aggregate function calls cannot contain set-returning function calls");
        }
        match level.clause {
            Clause::Select | Clause::Having => Ok((bound, distance)),
            clause => bail!(GROUPING_ERROR, "{what} are not allowed in {}", clause.name()),
        }
    }

    /// Adds an aggregate to `calls`, and gives its value in terms of their columns.
    pub fn aggregate_into(&mut self, calls: &mut Computed, function: &str, arguments: Vec<Typed>) -> Result<Typed> {
        let value = self.environment.aggregate(Call { name: function.to_owned(), arguments, ..Call::default() })?;
        self.name_aggregates(value, calls)
    }

    /// Moves the aggregates in `value` to `calls`, sharing those that are already there.
    fn name_aggregates(&mut self, value: Typed, calls: &mut Computed) -> Result<Typed> {
        let expr = replace(value.expr, |part| {
            let Expr::AggregateFunction(call) = part else { return None };
            let earlier = calls.iter().find(|(_, earlier)| earlier == part && !part.is_volatile());
            let name = earlier.map(|(name, _)| name.clone()).unwrap_or_else(|| {
                let name = self.new_name(call.func.name());
                self.parameters.learn(part);
                calls.push((name.clone(), part.clone()));
                name
            });
            Some(column(&name))
        })?;
        Ok(Typed::new(expr, value.ty))
    }
}
