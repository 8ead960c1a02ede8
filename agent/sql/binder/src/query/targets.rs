//! The steps of a SELECT after HAVING: windows, the select list, DISTINCT, sorting and the limit.

use datafusion::logical_expr::{Expr, lit};
use gridiron_functions::{SortKey, Typed, comparable};
use gridiron_shared::{Result, SqlType};

use super::grouping::Keys;
use super::ordering::{Ending, sort_expressions};
use crate::algebra::{Computed, Names, Plan, column, column_name, columns_in, is_literal};
use crate::binder::{Binder, Labelled, Rows};

/// What a SELECT computes from each of its rows or groups.
pub(super) struct Targets {
    pub columns: Vec<Labelled>,
    pub order: Vec<SortKey>,
    pub distinct_on: Vec<Typed>,
}

impl Targets {
    pub fn values(&mut self) -> impl Iterator<Item = &mut Typed> {
        let columns = self.columns.iter_mut().map(|column| &mut column.value);
        columns.chain(self.order.iter_mut().map(|key| &mut key.value)).chain(&mut self.distinct_on)
    }
}

impl<'a> Binder<'a> {
    pub(super) fn end_select(
        &mut self,
        plan: Plan,
        mut targets: Targets,
        distinct: bool,
        ending: Ending<'a>,
    ) -> Result<Rows> {
        // Windows see the rows before set-returning functions multiply them.
        let mut plan = self.provide_columns(plan, self.level.windows.iter().cloned().collect())?;
        let mut late = Vec::new();
        match self.level.sets.is_empty() {
            _ if distinct || !targets.distinct_on.is_empty() => {}
            true if ending.has_limit() => late = self.take_subquery_columns(&plan, &mut targets),
            false if !ending.with_ties => plan = self.sort_before_sets(plan, &mut targets)?,
            _ => {}
        }
        plan = self.provide(plan, targets.values().map(|value| &value.expr))?;
        plan = self.compute_targets(plan, &mut targets, distinct, &late)?;
        let Targets { columns, order, distinct_on } = targets;
        let order = sort_expressions(&order);
        if !distinct_on.is_empty() {
            let partition: Vec<_> = distinct_on.iter().map(comparable).collect();
            let within: Vec<_> = order.iter().filter(|key| !partition.contains(&key.expr)).cloned().collect();
            let (numbered, number) = self.number_rows(plan, "row_number", partition, &within)?;
            plan = numbered.filter(vec![number.eq(lit(1i64))])?;
        }
        plan = self.sort_and_limit(plan, order.clone(), ending)?;
        if !late.is_empty() {
            plan = self.provide(plan, late.iter().map(|(_, expr)| expr))?.extend(late)?.sort(order)?;
        }
        Ok(Rows { plan, columns })
    }

    /// Sorts now if the keys allow it, so that the rows which a set-returning function gives stay in their order.
    fn sort_before_sets(&mut self, plan: Plan, targets: &mut Targets) -> Result<Plan> {
        let keys = || targets.order.iter().map(|key| &key.value.expr);
        if keys().any(Expr::is_volatile) || !self.sets_needed_for(&plan, &columns_in(keys())).is_empty() {
            return Ok(plan);
        }
        let mut others = self.columns_under(&columns_in(targets.values().map(|value| &value.expr)), &plan.columns);
        others.retain(|name| self.sets_needed_for(&plan, &Names::from([name.clone()])).is_empty());
        self.provide_columns(plan, others)?.sort(sort_expressions(&std::mem::take(&mut targets.order)))
    }

    /// Takes out the columns that need a subquery and are not sorted on, to compute them after the limit.
    fn take_subquery_columns(&mut self, plan: &Plan, targets: &mut Targets) -> Computed {
        let mut late = Vec::new();
        for Labelled { label, value } in &mut targets.columns {
            let is_sorted_on = targets.order.iter().any(|key| key.value.expr == value.expr);
            if !is_sorted_on && !self.missing(plan, columns_in([&value.expr])).is_empty() {
                let name = self.new_name(label);
                let expr = std::mem::replace(&mut value.expr, column(&name));
                late.push((name, expr));
            }
        }
        late
    }

    /// Makes each target a column, so that it is computed once however many clauses use it.
    fn compute_targets(&mut self, plan: Plan, targets: &mut Targets, distinct: bool, late: &Computed) -> Result<Plan> {
        let (mut computed, column_count) = (Keys::new(), targets.columns.len());
        for (position, value) in targets.values().enumerate() {
            if distinct {
                *value = self.settled(value.clone())?;
            }
            let is_column = column_name(&value.expr)
                .is_some_and(|name| plan.columns.contains(name) || late.iter().any(|(late, _)| **late == *name));
            if !distinct && (is_column || value.ty == SqlType::Unknown || is_literal(&value.expr)) {
                continue;
            }
            let can_share = position >= column_count || !value.expr.is_volatile();
            let earlier = computed.iter().find(|(_, earlier)| can_share && earlier.expr == value.expr);
            let name = earlier.map(|(name, _)| name.clone()).unwrap_or_else(|| {
                let name =
                    column_name(&value.expr).filter(|_| is_column).map_or_else(|| self.new_name("column"), Into::into);
                computed.push((name.clone(), value.clone()));
                name
            });
            value.expr = column(&name);
        }
        if distinct {
            return self.group_rows(plan, computed, Vec::new());
        }
        plan.extend(computed.into_iter().map(|(name, value)| (name, value.expr)).collect())
    }
}
