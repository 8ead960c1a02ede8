//! DataFusion's rules that are right only for some plans, each applied to just those.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{FunctionalDependencies, Result};
use datafusion::logical_expr::utils::{conjunction, split_conjunction, split_conjunction_owned};
use datafusion::logical_expr::{Expr, Filter, Join, LogicalPlan, Projection};
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};

use super::check_condition_count;

/// Leaves two kinds of condition where they are. A volatile one would be tested for other rows than the query says.
/// One with no column would go below an aggregate, which then yields the row that HAVING should have removed.
pub(super) fn push_down_filter(plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
    if !matches!(plan, LogicalPlan::Filter(_)) {
        return push_down(plan, config);
    }
    let (mut input, mut conditions) = (plan, Vec::new());
    while let LogicalPlan::Filter(filter) = input {
        conditions.splice(0..0, split_conjunction_owned(filter.predicate));
        input = Arc::unwrap_or_clone(filter.input);
    }
    check_condition_count(conditions.len())?;
    let (fixed, movable) = conditions.into_iter().partition::<Vec<_>, _>(|c| c.is_volatile() || !c.any_column_refs());
    let movable = filtered(input, movable)?;
    match fixed.is_empty() {
        true => push_down(movable, config).map(|pushed| Transformed::yes(pushed.data)),
        false => filtered(movable, fixed).map(Transformed::yes),
    }
}

fn push_down(plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
    let target = if let LogicalPlan::Filter(filter) = &plan { &filter.input } else { &plan };
    if let LogicalPlan::Join(Join { filter: Some(condition), .. }) = target {
        check_condition_count(split_conjunction(condition).len())?;
        if condition.is_volatile() {
            return Ok(Transformed::no(plan));
        }
    }
    PushDownFilter::new().rewrite(plan, config)
}

fn filtered(input: LogicalPlan, conditions: Vec<Expr>) -> Result<LogicalPlan> {
    match conjunction(conditions) {
        Some(condition) => Filter::try_new(condition, Arc::new(input)).map(LogicalPlan::Filter),
        None => Ok(input),
    }
}

/// DataFusion drops a grouping key that it takes to depend on the others, and it is wrong about that above an unnest
/// or an outer join. A projection with a plain schema hides what it believes.
pub(super) fn forget_dependencies(plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
    match plan {
        LogicalPlan::Aggregate(mut aggregate) if !aggregate.input.schema().functional_dependencies().is_empty() => {
            let schema = aggregate.input.schema().as_ref().clone();
            let plain = Arc::new(schema.with_functional_dependencies(FunctionalDependencies::empty())?);
            aggregate.input = Arc::new(LogicalPlan::Projection(Projection::new_from_schema(aggregate.input, plain)));
            Ok(Transformed::yes(LogicalPlan::Aggregate(aggregate)))
        }
        _ => Ok(Transformed::no(plan)),
    }
}
