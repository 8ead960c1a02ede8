//! Joins a plan to one that is correlated with it, leaving ordinary joins.
//!
//! Where the correlation is only in conditions that can be moved to the top, they become the join's own ([`lift`]).
//! Otherwise the right side is computed for each distinct value of the columns that it takes from the left, and is
//! joined back on those ([`domain`]). The second is the method of Neumann and Kemper, "Unnesting Arbitrary Queries".

mod domain;
mod lift;
mod partition;
mod quantified;

use datafusion::logical_expr::{Expr, lit};
use gridiron_shared::Result;
pub(crate) use quantified::{Comparison, Test};

use crate::algebra::{Computed, JoinKind, Names, Plan, Step, aggregate_name, column_or, passing};
use crate::binder::{Binder, with_stack};

/// The columns of `left` that `right` uses.
pub(crate) fn correlation(left: &Plan, right: &Plan) -> Names {
    &right.free & &left.columns
}

impl Binder<'_> {
    /// Joins each row of `left` to the rows that `right` gives for it.
    pub fn join_dependent(
        &mut self,
        left: Plan,
        kind: JoinKind,
        right: &Plan,
        mut conditions: Vec<Expr>,
    ) -> Result<Plan> {
        let outer = correlation(&left, right);
        if outer.is_empty() {
            return left.join(kind, right.clone(), conditions);
        }
        let keeps_every_row = conditions.is_empty() && right.has_exactly_one_row();
        if kind == JoinKind::Inner || keeps_every_row && matches!(kind, JoinKind::Left | JoinKind::Single) {
            return self.join_lateral(left, right)?.filter(conditions);
        }
        match self.lift_unless_volatile(right, &outer)? {
            Some((right, lifted)) => {
                conditions.extend(lifted);
                left.join(kind, right, conditions)
            }
            None => self.join_by_domain(left, kind, right, conditions),
        }
    }

    fn lift_unless_volatile(&mut self, right: &Plan, outer: &Names) -> Result<Option<(Plan, Vec<Expr>)>> {
        if right.is_volatile() { Ok(None) } else { self.lift(right, outer) }
    }

    /// An inner join. The steps at the top of `right` that work a row at a time are simply done after it.
    fn join_lateral(&mut self, left: Plan, right: &Plan) -> Result<Plan> {
        let outer = correlation(&left, right);
        if outer.is_empty() {
            let kind = if right.has_exactly_one_row() && !right.columns.is_empty() {
                JoinKind::Single
            } else {
                JoinKind::Inner
            };
            return left.join(kind, right.clone(), Vec::new());
        }
        with_stack(|| match &right.step {
            _ if right.runs_once() => self.join_by_domain(left, JoinKind::Inner, right, Vec::new()),
            Step::Project { input, computed, keeps_input: false } => {
                let computed = [passing(&left.columns), computed.clone()].concat();
                self.join_lateral(left, input)?.project(computed)
            }
            Step::Project { input, .. } | Step::Filter { input, .. } | Step::Unnest { input, .. } => {
                right.over(self.join_lateral(left, input)?)
            }
            Step::Aggregate { input, keys, calls, row_if_empty: true } => {
                let (calls, zeros) = self.with_zero_counts(calls.clone());
                let grouped = Step::Aggregate { input: input.clone(), keys: keys.clone(), calls, row_if_empty: false };
                self.join_dependent(left, JoinKind::Single, &Plan::new(grouped)?, Vec::new())?.extend(zeros)
            }
            _ => match self.lift_unless_volatile(right, &outer)? {
                Some((right, lifted)) => left.join(JoinKind::Inner, right, lifted),
                None => self.join_by_domain(left, JoinKind::Inner, right, Vec::new()),
            },
        })
    }

    /// An outer join gives NULL for a group that has no rows, where a count must give 0. This renames the counts
    /// among `calls`, and gives the columns that put them right after the join.
    pub fn with_zero_counts(&mut self, mut calls: Computed) -> (Computed, Computed) {
        let mut zeros = Vec::new();
        for (name, _) in calls.iter_mut().filter(|(_, call)| aggregate_name(call) == "count") {
            let joined = self.new_name(name);
            let zero = column_or(&joined, lit(0i64));
            zeros.push((std::mem::replace(name, joined), zero));
        }
        (calls, zeros)
    }
}
