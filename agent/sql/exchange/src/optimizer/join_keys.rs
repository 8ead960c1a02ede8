//! The equalities between a join's two sides: they become its keys, and carry constants from one side to the other.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{Column, JoinType, NullEquality, Result, ScalarValue, assert_or_internal_err};
use datafusion::logical_expr::utils::{conjunction, find_valid_equijoin_key_pair, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Filter, Join, LogicalPlan, Operator, lit};

use crate::expressions::underlying_column;

/// The operands of `=` or IS NOT DISTINCT FROM.
pub(super) fn equated(condition: &Expr) -> Option<(&Expr, &Expr)> {
    match condition {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq | Operator::IsNotDistinctFrom, right }) => {
            Some((left, right))
        }
        _ => None,
    }
}

/// What a condition equates on the join's left side and on its right.
fn key_pair(condition: &Expr, join: &Join) -> Result<Option<(Expr, Expr)>> {
    match equated(condition).filter(|_| !condition.is_volatile()) {
        Some((one, other)) => find_valid_equijoin_key_pair(one, other, join.left.schema(), join.right.schema()),
        None => Ok(None),
    }
}

/// Moves the equalities from a join's filter to its keys. Where any is IS NOT DISTINCT FROM, NULLs match in every key,
/// and the filter rejects those that should not have.
pub(super) fn with_keys(mut join: Join) -> Result<Join> {
    assert_or_internal_err!(join.on.is_empty() && !join.null_aware, "a join's whole condition must be its filter");
    let (mut null_checks, mut others) = (Vec::new(), Vec::new());
    for condition in join.filter.take().iter().flat_map(split_conjunction) {
        let Some(pair) = key_pair(condition, &join)? else {
            others.push(condition.clone());
            continue;
        };
        if matches!(condition, Expr::BinaryExpr(BinaryExpr { op: Operator::Eq, .. })) {
            null_checks.push(pair.0.clone().is_not_null());
        }
        join.on.push(pair);
    }
    join.null_equality = NullEquality::NullEqualsNothing;
    if null_checks.len() < join.on.len() {
        join.null_equality = NullEquality::NullEqualsNull;
        others.append(&mut null_checks);
    }
    Ok(Join { filter: conjunction(others), ..join })
}

/// Where one side's key is known to be among a few constants, filters the other side by them too, so that its scan can
/// skip shards. DataFusion would carry any condition over, even one that fails for the other side's rows.
pub(super) fn carry_constants(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Join(mut join) = plan else { return Ok(Transformed::no(plan)) };
    let pairs = join.filter.iter().flat_map(split_conjunction).map(|condition| key_pair(condition, &join));
    for (left, right) in pairs.collect::<Result<Vec<_>>>()?.into_iter().flatten() {
        match (constants_of(&join.left, &left), constants_of(&join.right, &right)) {
            (Some(values), None) if keeps_left_rows_whole(join.join_type) => confine(&mut join.right, right, values)?,
            (None, Some(values)) if matches!(join.join_type, JoinType::Inner | JoinType::LeftSemi) => {
                confine(&mut join.left, left, values)?;
            }
            _ => {}
        }
    }
    Ok(Transformed::yes(LogicalPlan::Join(join)))
}

/// Whether every row of the join is made from a row of its left side.
fn keeps_left_rows_whole(kind: JoinType) -> bool {
    matches!(kind, JoinType::Inner | JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark)
}

fn confine(side: &mut Arc<LogicalPlan>, key: Expr, values: Vec<ScalarValue>) -> Result<()> {
    if underlying_column(&key, side.schema()).is_some() {
        let data_type = key.get_type(side.schema())?;
        let values = values.iter().map(|value| value.cast_to(&data_type).map(lit)).collect::<Result<_>>()?;
        *side = Arc::new(LogicalPlan::Filter(Filter::try_new(key.in_list(values, false), side.clone())?));
    }
    Ok(())
}

/// Constants to one of which `key` is equal in every row of `plan`.
fn constants_of(plan: &LogicalPlan, key: &Expr) -> Option<Vec<ScalarValue>> {
    let position = underlying_column(key, plan.schema())?;
    match plan {
        LogicalPlan::Filter(filter) => {
            let column = Column::from(plan.schema().qualified_field(position));
            let conditions = split_conjunction(&filter.predicate);
            conditions
                .iter()
                .find_map(|condition| listed(condition, &column))
                .or_else(|| constants_of(&filter.input, key))
        }
        LogicalPlan::Projection(projection) => constants_of(&projection.input, &projection.expr[position]),
        LogicalPlan::Aggregate(aggregate) => constants_of(&aggregate.input, aggregate.group_expr.get(position)?),
        LogicalPlan::Join(join) if join.join_type == JoinType::Inner => {
            constants_of(&join.left, key).or_else(|| constants_of(&join.right, key))
        }
        LogicalPlan::Join(join) if keeps_left_rows_whole(join.join_type) => constants_of(&join.left, key),
        _ => None,
    }
}

fn listed(condition: &Expr, column: &Column) -> Option<Vec<ScalarValue>> {
    let (operand, values) = match condition {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) => (left, std::slice::from_ref(&**right)),
        Expr::InList(list) if !list.negated => (&list.expr, list.list.as_slice()),
        _ => return None,
    };
    (operand.try_as_col() == Some(column)).then(|| values.iter().map(|value| value.as_literal().cloned()).collect())?
}
