//! Building and walking the expressions of plans.

use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Case, Expr, Operator, binary_expr};
use gridiron_functions::from_datafusion;
use gridiron_shared::Result;

use super::{Computed, Name, Names};

pub(crate) fn column(name: &str) -> Expr {
    Expr::Column(Column::new_unqualified(name))
}

/// The name of the column that `expr` is, if it is one. A qualified column stands for an uncorrelated subquery.
pub(crate) fn column_name(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Column(Column { relation: None, name, .. }) => Some(name),
        _ => None,
    }
}

/// Entries of a projection that pass columns through.
pub(crate) fn passing<'a>(names: impl IntoIterator<Item = &'a Name>) -> Computed {
    names.into_iter().map(|name| (name.clone(), column(name))).collect()
}

pub(crate) fn is_literal(expr: &Expr) -> bool {
    matches!(expr, Expr::Literal(..))
}

pub(crate) fn aggregate_name(call: &Expr) -> &str {
    if let Expr::AggregateFunction(call) = call { call.func.name() } else { "" }
}

pub(crate) fn for_each_part<'a>(expr: &'a Expr, mut visit: impl FnMut(&'a Expr)) {
    // The walk fails only if its closure does.
    let _ = expr.apply(|part| {
        visit(part);
        Ok(TreeNodeRecursion::Continue)
    });
}

pub(crate) fn columns_in<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> Names {
    let mut names = Names::new();
    for expr in exprs {
        for_each_part(expr, |part| names.extend(column_name(part).map(Name::from)));
    }
    names
}

/// Replaces the outermost parts of `expr` for which `replacement` gives something.
pub(crate) fn replace(expr: Expr, mut replacement: impl FnMut(&Expr) -> Option<Expr>) -> Result<Expr> {
    let replaced = expr.transform_down(|part| {
        Ok(match replacement(&part) {
            Some(new) => Transformed::new(new, true, TreeNodeRecursion::Jump),
            None => Transformed::no(part),
        })
    });
    Ok(replaced.map_err(from_datafusion)?.data)
}

/// The `!` operator would rewrite some conditions, which must stay as GROUP BY knows them.
pub(crate) fn negation(condition: Expr) -> Expr {
    Expr::Not(Box::new(condition))
}

pub(crate) fn not_distinct(left: Expr, right: Expr) -> Expr {
    binary_expr(left, Operator::IsNotDistinctFrom, right)
}

/// CASE, over results that already have one type.
pub(crate) fn choose(arms: Vec<(Expr, Expr)>, otherwise: Option<Expr>) -> Expr {
    let arms = arms.into_iter().map(|(condition, result)| (Box::new(condition), Box::new(result))).collect();
    Expr::Case(Case::new(None, arms, otherwise.map(Box::new)))
}

pub(crate) fn column_or(name: &str, otherwise: Expr) -> Expr {
    choose(vec![(column(name).is_not_null(), column(name))], Some(otherwise))
}
