//! GROUP BY: checks that what follows it uses only grouped values, and makes the groups.

use datafusion::logical_expr::{Expr, lit};
use datafusion::sql::sqlparser::tokenizer::Span;
use gridiron_functions::{Typed, comparable, compares_natively};
use gridiron_shared::{Error, Result, SqlState};

use super::grouping_sets::{Groups, value_for_set};
use crate::algebra::{Computed, Name, Names, Plan, Step, column, column_name, columns_in, is_literal, replace};
use crate::binder::Binder;
use crate::syntax::Locate;

/// Values to group by, with the names of the columns that hold them afterwards.
pub(super) type Keys = Vec<(Name, Typed)>;

impl Binder<'_> {
    /// Groups `plan`, and rewrites `exprs` to be computed from the groups.
    pub(super) fn group(&mut self, plan: Plan, groups: Groups, exprs: Vec<&mut Expr>) -> Result<Plan> {
        if plan.reads_work_table && !self.level.aggregates.is_empty() {
            let message = "aggregate functions are not allowed in a recursive query's recursive term";
            return Err(Error::new(SqlState::INVALID_RECURSION, message));
        }
        let mut calls = std::mem::take(&mut self.level.aggregates);
        let plan = self.provide(plan, groups.keys.iter().map(|key| &key.expr))?;
        let plan = self.provide(plan, calls.iter().map(|(_, call)| call))?;
        // A column keeps its name, so that subqueries that were bound to it need no change.
        let mut name_of = |key: &Typed| match column_name(&key.expr).filter(|name| plan.columns.contains(*name)) {
            Some(name) => Name::from(name),
            None => self.new_name("key"),
        };
        let keys: Keys = groups.keys.iter().map(|key| (name_of(key), key.clone())).collect();
        let mut after = Vec::new();
        for name in &(&self.use_keys(exprs, &keys)? & &plan.columns) {
            let value = self.dependent_column(name, &keys, &groups)?;
            after.push((name.clone(), self.aggregate_into(&mut calls, "any_value", vec![value])?.expr));
        }
        let (plan, set) = match groups.sets.len() {
            0 | 1 => (self.group_rows(plan, keys, calls)?, None),
            _ => self.group_by_sets(plan, keys, calls, &groups).map(|(plan, set)| (plan, Some(set)))?,
        };
        for (name, arguments, span) in std::mem::take(&mut self.level.groupings) {
            let bits = groups.grouping_bits(&arguments).at(span)?;
            after.push((name, set.as_ref().map_or(lit(0i32), |set| value_for_set(set, bits))));
        }
        plan.extend(after)
    }

    /// Puts the keys' columns in place of their expressions, and gives the other columns that are still used.
    fn use_keys(&mut self, exprs: Vec<&mut Expr>, keys: &Keys) -> Result<Names> {
        let key_column = |expr: &Expr| keys.iter().find(|(_, key)| key.expr == *expr).map(|(name, _)| column(name));
        let rewrite = |expr: &mut Expr| -> Result<()> {
            let part = |part: &Expr| if is_literal(part) { None } else { key_column(part) };
            *expr = key_column(expr).map_or_else(|| replace(std::mem::take(expr), part), Ok)?;
            Ok(())
        };
        let mut pending = Vec::new();
        for expr in exprs {
            rewrite(expr)?;
            pending.extend(columns_in([&*expr]));
        }
        let (mut seen, mut used): (Names, _) = (keys.iter().map(|(name, _)| name.clone()).collect(), Names::new());
        while let Some(name) = pending.pop() {
            match self.deferred.get_mut(&name) {
                _ if !seen.insert(name.clone()) => {}
                Some(deferred) => {
                    deferred.expressions().into_iter().try_for_each(rewrite)?;
                    pending.extend(deferred.inputs());
                }
                None => drop(used.insert(name)),
            }
        }
        Ok(used)
    }

    /// A column that is not a key has one value in each group if its table's primary key is among the keys.
    fn dependent_column(&self, name: &Name, keys: &Keys, groups: &Groups) -> Result<Typed> {
        let always_grouped = |key: &Name| {
            let position = keys.iter().position(|(name, _)| name == key);
            position.is_some_and(|position| groups.sets.iter().all(|set| set.contains(&position)))
        };
        let scope = &self.level.scope;
        let grouped = scope
            .items
            .iter()
            .filter(|item| !item.primary_key.is_empty() && item.primary_key.iter().all(always_grouped));
        if let Some(found) =
            grouped.flat_map(|item| &item.columns).find(|found| column_name(&found.value.expr) == Some(name))
        {
            return Ok(found.value.clone());
        }
        let (label, span) = scope.first_mention(name).unwrap_or((name.to_string(), Span::empty()));
        let message =
            format!("column \"{label}\" must appear in the GROUP BY clause or be used in an aggregate function");
        Err(Error::new(SqlState::GROUPING_ERROR, message).at(span))
    }

    /// One row for each group of keys that PostgreSQL would call equal, with the keys and the calls as its columns.
    pub(super) fn group_rows(&mut self, input: Plan, keys: Keys, mut calls: Computed) -> Result<Plan> {
        let (mut before, mut comparables, mut after, mut names) = (Vec::new(), Vec::new(), Vec::new(), Names::new());
        for (name, mut key) in keys {
            let is_native = compares_natively(&key.ty);
            let mut computed = name.clone();
            if column_name(&key.expr) != Some(&name) {
                if !is_native || input.columns.contains(&name) {
                    computed = self.new_name(&name);
                }
                before.push((computed.clone(), std::mem::replace(&mut key.expr, column(&computed))));
            }
            if is_native {
                after.extend((computed != name).then(|| (name, column(&computed))));
                names.insert(computed);
            } else {
                let compared = self.new_name("key");
                after.push((name, self.aggregate_into(&mut calls, "any_value", vec![key.clone()])?.expr));
                names.insert(compared.clone());
                comparables.push((compared, comparable(&key)));
            }
        }
        let input = input.extend(before)?.extend(comparables)?;
        let row_if_empty = names.is_empty();
        Plan::new(Step::Aggregate { input, keys: names, calls, row_if_empty })?.extend(after)
    }
}
