//! EXISTS and ANY as joins. IN is `= ANY`, and ALL and NOT IN are negations of ANY.
//!
//! ANY is true if some row makes its comparison true, or else NULL if some row makes it NULL. These are two questions
//! of existence, and asking them apart lets the first be a hash join.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, SortExpr, lit};
use gridiron_functions::{all_of, any_of};
use gridiron_shared::Result;

use super::correlation;
use crate::algebra::{JoinKind, Name, Names, Plan, choose, column};
use crate::binder::Binder;

/// Whether `plan` has a row, or one that passes `comparison`.
#[derive(Clone)]
pub(crate) struct Test {
    pub plan: Plan,
    pub comparison: Option<Comparison>,
}

#[derive(Clone)]
pub(crate) struct Comparison {
    /// The terms of a conjunction, which is NULL only if one of `left` or `right` is.
    pub conditions: Vec<Expr>,
    pub left: Vec<Expr>,
    /// Columns of the subquery.
    pub right: Vec<Expr>,
    /// An order of the subquery's rows in which the first passes if any does.
    pub best_first: Option<SortExpr>,
}

/// A question of existence.
struct Search {
    plan: Plan,
    conditions: Vec<Expr>,
    /// Whether the search would compare every pair of rows, were it not first narrowed to the outer rows that need it.
    needs_domain: bool,
}

impl Test {
    fn passing_rows(&self) -> Result<Search> {
        let (plan, conditions) = match &self.comparison {
            None => (self.plan.for_existence(), Vec::new()),
            Some(Comparison { conditions, best_first: Some(order), .. }) if self.plan.free.is_empty() => {
                (self.plan.clone().first_row(vec![order.clone()])?, conditions.clone())
            }
            Some(comparison) => (self.plan.clone(), comparison.conditions.clone()),
        };
        Ok(Search { plan, conditions, needs_domain: false })
    }
}

impl Binder<'_> {
    /// The rows of `left` for which the test is true.
    pub fn keep_passing(&mut self, left: Plan, test: &Test) -> Result<Plan> {
        self.search(left, JoinKind::Semi, test.passing_rows()?)
    }

    /// The rows of `left` for which the test is false.
    pub fn keep_failing(&mut self, left: Plan, test: &Test) -> Result<Plan> {
        let undecided = self.undecided_rows(&left, test)?;
        let mut searches = [test.passing_rows()?].into_iter().chain(undecided);
        searches.try_fold(left, |left, search| self.search(left, JoinKind::Anti, search))
    }

    /// Adds the test's result as the column `name`. It is false for NULL unless `keeps_null`.
    pub fn add_result(&mut self, mut left: Plan, name: &Name, test: &Test, keeps_null: bool) -> Result<Plan> {
        let undecided = if keeps_null { self.undecided_rows(&left, test)? } else { Vec::new() };
        if undecided.is_empty() {
            return self.search(left, JoinKind::Mark(name.clone()), test.passing_rows()?);
        }
        let mut marks = Vec::new();
        for search in [test.passing_rows()?].into_iter().chain(undecided) {
            let mark = self.new_name("found");
            marks.push(column(&mark));
            left = self.search(left, JoinKind::Mark(mark), search)?;
        }
        let arms = vec![(marks.remove(0), lit(true)), (any_of(marks), lit(ScalarValue::Boolean(None)))];
        left.extend(vec![(name.clone(), choose(arms, Some(lit(false))))])
    }

    fn search(
        &mut self,
        left: Plan,
        kind: JoinKind,
        Search { plan, conditions, needs_domain }: Search,
    ) -> Result<Plan> {
        if needs_domain && !left.reads_work_table {
            return self.join_by_domain(left, kind, &plan.filter(conditions)?, Vec::new());
        }
        let any_row_will_do = conditions.is_empty() && correlation(&left, &plan).is_empty();
        let plan = if any_row_will_do { plan.first_row(Vec::new())? } else { plan };
        self.join_dependent(left, kind, &plan, conditions)
    }

    /// The searches for a row that makes the comparison NULL.
    fn undecided_rows(&mut self, left: &Plan, test: &Test) -> Result<Vec<Search>> {
        let (plan, Some(comparison)) = (&test.plan, &test.comparison) else { return Ok(Vec::new()) };
        let nulls = |plan: &Plan, values: &[Expr]| -> Vec<_> {
            values.iter().filter(|value| !plan.is_never_null(value)).map(|value| value.clone().is_null()).collect()
        };
        let (left_nulls, right_nulls) = (nulls(left, &comparison.left), nulls(plan, &comparison.right));
        if left_nulls.is_empty() && right_nulls.is_empty() {
            return Ok(Vec::new());
        }
        if plan.free.is_empty() && plan.is_unrepeatable() {
            plan.run_once();
        }
        if comparison.left.len() == 1 {
            // Only whether a row is NULL matters, so the subquery shrinks to two rows at most.
            let is_null = self.new_name("is_null");
            let plan = plan.clone().project(vec![(is_null.clone(), any_of(right_nulls))])?;
            let conditions = vec![any_of([vec![column(&is_null)], left_nulls].concat())];
            return Ok(vec![Search { plan: plan.distinct(Names::from([is_null]))?, conditions, needs_domain: false }]);
        }
        let is_undecided = all_of(comparison.conditions.clone()).is_null();
        let mut searches = Vec::new();
        if !right_nulls.is_empty() {
            let plan = plan.clone().filter(vec![any_of(right_nulls)])?;
            searches.push(Search { plan, conditions: vec![is_undecided.clone()], needs_domain: false });
        }
        if !left_nulls.is_empty() {
            let conditions = vec![any_of(left_nulls), is_undecided];
            searches.push(Search { plan: plan.clone(), conditions, needs_domain: true });
        }
        Ok(searches)
    }
}
