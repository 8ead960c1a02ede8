//! Moves a plan's correlated conditions to its top.

use datafusion::logical_expr::{BinaryExpr, Expr, Operator, binary_expr};
use gridiron_shared::Result;

use crate::algebra::{JoinKind, Name, Names, Plan, Step, column, column_name, columns_in, for_each_part, replace};
use crate::binder::{Binder, with_stack};

/// A plan that uses no outer column, and the conditions that pick from it the rows for one outer row.
type Lifted = (Plan, Vec<Expr>);

fn uses(expr: &Expr, columns: &Names) -> bool {
    !columns_in([expr]).is_disjoint(columns)
}

/// Whether ordinary data could make `expr` fail, as it can a division or a cast from text. An overflow is not
/// ordinary. A function that is not listed here only costs the slower method.
fn can_fail(expr: &Expr) -> bool {
    const SAFE: [&str; 8] = ["add_", "subtract_", "multiply_", "rescale", "comparable", "coalesce", "nullif", "like"];
    let mut can_fail = false;
    for_each_part(expr, |part| {
        can_fail |=
            matches!(part, Expr::ScalarFunction(call) if !SAFE.iter().any(|safe| call.name().starts_with(safe)));
    });
    can_fail
}

impl Binder<'_> {
    /// Gives nothing if `plan` uses the `outer` columns in a way that cannot be moved.
    pub(super) fn lift(&mut self, plan: &Plan, outer: &Names) -> Result<Option<Lifted>> {
        if plan.free.is_disjoint(outer) {
            return Ok(Some((plan.clone(), Vec::new())));
        }
        let stays_correlated = || plan.step.expressions().into_iter().any(|expr| uses(expr, outer));
        let is_movable = match &plan.step {
            Step::Filter { .. } | Step::Join { kind: JoinKind::Inner, .. } => true,
            Step::Join { kind: JoinKind::Full, .. } | Step::Union { .. } | Step::Recursive { .. } => false,
            Step::Aggregate { row_if_empty: true, .. } => false,
            Step::Join { right, .. } => right.free.is_disjoint(outer) && !stays_correlated(),
            // Below the lifted conditions, the step would see rows that no outer row asks for.
            _ => !stays_correlated() && !plan.step.expressions().into_iter().any(can_fail),
        };
        if !is_movable || plan.runs_once() {
            return Ok(None);
        }
        let Some((input, mut lifted)) = with_stack(|| self.lift(plan.step.inputs()[0], outer))? else {
            return Ok(None);
        };
        let mut uncorrelated = |conditions: &[Expr]| {
            let (moved, kept) = conditions.iter().cloned().partition::<Vec<_>, _>(|condition| uses(condition, outer));
            lifted.extend(moved);
            kept
        };
        let plan = match &plan.step {
            Step::Filter { conditions, .. } => input.filter(uncorrelated(conditions))?,
            Step::Join { kind, right, conditions, .. } => {
                let Some((right, from_right)) = self.lift(right, outer)? else { return Ok(None) };
                let conditions = uncorrelated(conditions);
                lifted.extend(from_right);
                input.join(kind.clone(), right, conditions)?
            }
            Step::Project { computed, keeps_input: false, .. } => {
                let passed = self.renamed(&(&columns_in(&lifted) & &input.columns));
                let new_name = |old: &Expr| passed.iter().find(|(_, expr)| expr == old).map(|(name, _)| column(name));
                lifted = lifted.into_iter().map(|condition| replace(condition, new_name)).collect::<Result<_>>()?;
                input.project([computed.clone(), passed].concat())?
            }
            Step::Aggregate { .. } | Step::Window { .. } | Step::Limit { .. } => {
                return self.lift_over_groups(plan, (input, lifted), outer);
            }
            _ => plan.over(input)?,
        };
        Ok(Some((plan, lifted)))
    }

    /// Equalities pick one group of rows, so they can pass a step that is then done for each group by itself.
    fn lift_over_groups(&mut self, plan: &Plan, (input, lifted): Lifted, outer: &Names) -> Result<Option<Lifted>> {
        let (mut keys, mut computed, mut conditions) = (Names::new(), Vec::new(), Vec::new());
        for condition in lifted {
            if !uses(&condition, &input.columns) {
                conditions.push(condition);
                continue;
            }
            let Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::Eq | Operator::IsNotDistinctFrom), right }) =
                condition
            else {
                return Ok(None);
            };
            let (inner_side, outer_side) = if uses(&left, outer) { (*right, *left) } else { (*left, *right) };
            if uses(&inner_side, outer) || uses(&outer_side, &input.columns) {
                return Ok(None);
            }
            // A column that is not grouped on may have its name given to another above the grouping.
            let keeps_name = |name: &&str| plan.columns.contains(*name);
            let key = column_name(&inner_side).filter(keeps_name).map(Name::from).unwrap_or_else(|| {
                let key = self.new_name("key");
                computed.push((key.clone(), inner_side));
                key
            });
            conditions.push(binary_expr(outer_side, op, column(&key)));
            keys.insert(key);
        }
        Ok(Some((self.for_each_group(plan, input.extend(computed)?, &keys)?, conditions)))
    }
}
