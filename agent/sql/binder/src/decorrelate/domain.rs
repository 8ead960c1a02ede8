//! Computes a correlated plan for every distinct value of its outer columns at once.

use std::collections::HashMap;

use datafusion::logical_expr::Expr;
use gridiron_shared::{Error, Result};

use super::correlation;
use crate::algebra::{Computed, JoinKind, Names, Node, Plan, Step, column, column_or, not_distinct, passing};
use crate::binder::{Binder, with_stack};

/// The values that the outer columns take, under the columns' own names.
struct Domain {
    plan: Plan,
    /// Plans share their inputs, and the results must share theirs.
    done: HashMap<*const Node, Plan>,
}

impl Domain {
    fn affects(&self, plan: &Plan) -> bool {
        !plan.free.is_disjoint(&self.plan.columns) || plan.is_volatile()
    }
}

/// The part of `plan` below the subqueries already joined to it, which has every value that `columns` take.
fn below_subqueries<'a>(plan: &'a Plan, columns: &Names) -> Option<&'a Plan> {
    let input = *plan.step.inputs().first().filter(|input| columns.is_subset(&input.columns) && !plan.runs_once())?;
    match &plan.step {
        Step::Join { kind: JoinKind::Single | JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_), .. } => {
            below_subqueries(input, columns).or(Some(input))
        }
        Step::Filter { .. } | Step::Project { .. } => below_subqueries(input, columns),
        _ => None,
    }
}

impl Binder<'_> {
    pub(super) fn join_by_domain(
        &mut self,
        mut left: Plan,
        kind: JoinKind,
        right: &Plan,
        conditions: Vec<Expr>,
    ) -> Result<Plan> {
        let mut outer = correlation(&left, right);
        if outer.is_empty() {
            return left.join(kind, right.clone(), conditions);
        }
        if left.reads_work_table {
            return Err(Error::unsupported(
                "a subquery that is correlated in this way with a recursive query's own rows",
            ));
        }
        if right.is_volatile() {
            // Each row needs a run of its own, even if another row has the same values.
            let (numbered, _) = self.number_rows(left.clone(), "row_number", Vec::new(), &[])?;
            outer.extend(&numbered.columns - &left.columns);
            left = numbered;
        }
        let source = below_subqueries(&left, &outer).unwrap_or(&left).clone();
        if source.is_unrepeatable() {
            source.run_once();
        }
        let mut domain = Domain { plan: source.distinct(outer)?, done: HashMap::new() };
        let right = self.over_domain(right, &mut domain)?;
        Ok(self.join_on_domain(left, kind, right, conditions, &domain)?.0)
    }

    /// Joins two plans that both have the domain's columns. Also gives the new names of those on the right.
    fn join_on_domain(
        &mut self,
        left: Plan,
        kind: JoinKind,
        right: Plan,
        mut conditions: Vec<Expr>,
        domain: &Domain,
    ) -> Result<(Plan, Computed)> {
        let renamed = self.renamed(&domain.plan.columns);
        conditions.extend(renamed.iter().map(|(name, old)| match left.is_never_null(old) {
            true => old.clone().eq(column(name)),
            false => not_distinct(old.clone(), column(name)),
        }));
        let outputs = [passing(&(&right.columns - &domain.plan.columns)), renamed.clone()].concat();
        Ok((left.join(kind, right.project(outputs)?, conditions)?, renamed))
    }

    /// The rows of `plan` for every value in the domain, each with that value.
    fn over_domain(&mut self, plan: &Plan, domain: &mut Domain) -> Result<Plan> {
        if !domain.affects(plan) {
            return domain.plan.clone().join(JoinKind::Inner, plan.clone(), Vec::new());
        }
        if let Some(done) = domain.done.get(&plan.identity()) {
            return Ok(done.clone());
        }
        let done = with_stack(|| self.step_over_domain(plan, domain))?;
        if plan.runs_once() {
            done.run_once();
        }
        domain.done.insert(plan.identity(), done.clone());
        Ok(done)
    }

    fn step_over_domain(&mut self, plan: &Plan, domain: &mut Domain) -> Result<Plan> {
        let outer = domain.plan.columns.clone();
        match &plan.step {
            Step::OneRow | Step::Scan { .. } | Step::Series { .. } | Step::Values { .. } => {
                domain.plan.clone().join(JoinKind::Inner, plan.clone(), Vec::new())
            }
            Step::Recursive { .. } => Err(Error::unsupported("a recursive query that refers to an outer query")),
            Step::Union { inputs } => {
                let inputs = inputs.iter().map(|input| self.over_domain(input, domain)).collect::<Result<_>>()?;
                Plan::new(Step::Union { inputs })
            }
            Step::Join { kind, left, right, conditions } => {
                self.join_over_domain(kind.clone(), [left, right], conditions.clone(), domain)
            }
            Step::Project { input, computed, keeps_input: false } => {
                self.over_domain(input, domain)?.project([passing(&outer), computed.clone()].concat())
            }
            Step::Aggregate { input, calls, row_if_empty: true, .. } => {
                let (calls, zeros) = self.with_zero_counts(calls.clone());
                let input = self.over_domain(input, domain)?;
                let groups = Plan::new(Step::Aggregate { input, keys: outer.clone(), calls, row_if_empty: false })?;
                let (joined, _) =
                    self.join_on_domain(domain.plan.clone(), JoinKind::Single, groups, Vec::new(), domain)?;
                joined.extend(zeros)
            }
            _ => {
                let input = self.over_domain(plan.step.inputs()[0], domain)?;
                self.for_each_group(plan, input, &outer)
            }
        }
    }

    fn join_over_domain(
        &mut self,
        kind: JoinKind,
        [left, right]: [&Plan; 2],
        conditions: Vec<Expr>,
        domain: &mut Domain,
    ) -> Result<Plan> {
        if kind != JoinKind::Full && !domain.affects(right) {
            return self.over_domain(left, domain)?.join(kind, right.clone(), conditions);
        }
        if kind == JoinKind::Inner && !domain.affects(left) {
            return left.clone().join(kind, self.over_domain(right, domain)?, conditions);
        }
        let (left, right) = (self.over_domain(left, domain)?, self.over_domain(right, domain)?);
        let (joined, renamed) = self.join_on_domain(left, kind.clone(), right, conditions, domain)?;
        if kind != JoinKind::Full {
            return Ok(joined);
        }
        let outer = &domain.plan.columns;
        let either =
            outer.iter().zip(&renamed).map(|(name, (right, _))| (name.clone(), column_or(name, column(right))));
        let outputs = passing(&(&joined.columns - outer)).into_iter().chain(either).collect();
        joined.project(outputs)
    }
}
