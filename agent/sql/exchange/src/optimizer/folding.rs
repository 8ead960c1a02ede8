//! Evaluates what is constant, and puts conditions into the forms that scans and joins recognise.

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::{conjunction, merge_schema, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator, binary_expr, lit};
use datafusion::optimizer::OptimizerConfig;

use crate::expressions::{RAISE, constant_value};

/// Finding the terms that two conjunctions share takes the square of their number.
const MAX_FACTORED_TERMS: usize = 64;

pub(super) fn fold_operator(plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
    let schema = match plan.inputs().as_slice() {
        [] => return Ok(Transformed::no(plan)),
        [input] => input.schema().clone(),
        inputs => merge_schema(inputs).into(),
    };
    let names = NamePreserver::new(&plan);
    plan.map_expressions(|expression| {
        if matches!(expression, Expr::Column(_)) {
            return Ok(Transformed::no(expression));
        }
        let name = names.save(&expression);
        let folded = expression.transform_up(|expression| Ok(Transformed::yes(fold(expression, &schema))))?;
        Ok(folded.update_data(|expression| name.restore(expression)))
    })
}

/// Folds an expression whose operands are folded already.
fn fold(expression: Expr, schema: &DFSchema) -> Expr {
    // One that fails is kept, since no row may need it.
    if is_constant(&expression)
        && let Ok(value) = constant_value(&expression)
    {
        return lit(value);
    }
    match expression {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
            Operator::And | Operator::Or => fold_connective(*left, op, *right),
            Operator::Eq | Operator::NotEq | Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq => {
                fold_comparison(*left, op, *right, schema)
            }
            _ => Expr::BinaryExpr(BinaryExpr { left, op, right }),
        },
        Expr::Not(operand) => match *operand {
            Expr::Not(operand) => *operand,
            Expr::IsNull(operand) => Expr::IsNotNull(operand),
            Expr::InList(list) => Expr::InList(InList { negated: !list.negated, ..list }),
            operand => !operand,
        },
        Expr::InList(list) => match narrow(&list.expr, &list.list, schema) {
            Some((operand, values)) => operand.in_list(values, list.negated),
            None => Expr::InList(list),
        },
        _ => expression,
    }
}

fn is_constant(expression: &Expr) -> bool {
    let all_literals = |operand: &Expr| {
        Ok(if operand.as_literal().is_some() { TreeNodeRecursion::Continue } else { TreeNodeRecursion::Stop })
    };
    let is_scalar = !matches!(
        expression,
        Expr::Literal(..) | Expr::Column(_) | Expr::Alias(_) | Expr::AggregateFunction(_) | Expr::WindowFunction(_)
    );
    is_scalar
        && !matches!(expression, Expr::ScalarFunction(call) if call.func == *RAISE)
        && !expression.is_volatile_node()
        && matches!(expression.apply_children(all_literals), Ok(TreeNodeRecursion::Continue))
}

fn fold_connective(left: Expr, op: Operator, right: Expr) -> Expr {
    let decisive = op == Operator::Or;
    let truth = |operand: &Expr| match operand.as_literal() {
        Some(ScalarValue::Boolean(value)) => *value,
        _ => None,
    };
    match (truth(&left), truth(&right)) {
        (Some(value), _) | (_, Some(value)) if value == decisive => lit(decisive),
        (Some(_), _) => right,
        (_, Some(_)) => left,
        _ if op == Operator::Or => factor_disjunction(left, right),
        _ => left.and(right),
    }
}

/// `(a AND b) OR (a AND c)` is `a AND (b OR c)`, in which `a` may be a join's key.
fn factor_disjunction(left: Expr, right: Expr) -> Expr {
    let (left_terms, right_terms) = (split_conjunction(&left), split_conjunction(&right));
    if left_terms.len().max(right_terms.len()) > MAX_FACTORED_TERMS {
        return left.or(right);
    }
    let shared: Vec<_> = left_terms.iter().filter(|term| right_terms.contains(term) && !term.is_volatile()).collect();
    let Some(factor) = conjunction(shared.iter().map(|&&term| term.clone())) else { return left.or(right) };
    let rest = |terms: &[&Expr]| conjunction(terms.iter().filter(|term| !shared.contains(term)).map(|&t| t.clone()));
    match (rest(&left_terms), rest(&right_terms)) {
        (Some(left), Some(right)) => factor.and(left.or(right)),
        _ => factor,
    }
}

/// Puts a constant on the right. DataFusion's filter pushdown also needs that: it takes `a = 1 AND 1 = a` for a
/// contradiction, and NULL for the least of values.
fn fold_comparison(left: Expr, op: Operator, right: Expr, schema: &DFSchema) -> Expr {
    let (left, op, right) = match op.swap() {
        Some(swapped) if left.as_literal().is_some() => (right, swapped, left),
        _ => (left, op, right),
    };
    if right.as_literal().is_some_and(ScalarValue::is_null) {
        return lit(ScalarValue::Boolean(None));
    }
    match narrow(&left, std::slice::from_ref(&right), schema) {
        Some((operand, mut values)) => binary_expr(operand, op, values.remove(0)),
        None => binary_expr(left, op, right),
    }
}

/// Where `widened` is an integer cast to a wider type and all the constants fit the narrower, both in that type.
fn narrow(widened: &Expr, constants: &[Expr], schema: &DFSchema) -> Option<(Expr, Vec<Expr>)> {
    let Expr::Cast(cast) = widened else { return None };
    let (from, to) = (cast.expr.get_type(schema).ok()?, cast.field.data_type());
    if !from.is_signed_integer() || !to.is_signed_integer() || from.primitive_width() > to.primitive_width() {
        return None;
    }
    let narrowed = constants.iter().map(|constant| constant.as_literal()?.cast_to(&from).ok().map(lit));
    Some((*cast.expr.clone(), narrowed.collect::<Option<_>>()?))
}

#[cfg(test)]
mod tests {
    use datafusion::arrow::datatypes::{DataType, Field, Schema};
    use datafusion::logical_expr::{cast, col};

    use super::*;

    #[test]
    fn conditions_take_their_plainest_form() {
        let fields = ["a", "b", "c"].map(|name| Field::new(name, DataType::Int32, true));
        let schema = DFSchema::try_from(Schema::new(fields.to_vec())).unwrap();
        let is = |name: &str, value: i32| col(name).eq(lit(value));
        let wide = || cast(col("a"), DataType::Int64);
        let unknown = || lit(ScalarValue::Boolean(None));
        let cases = [
            (lit(5).lt(col("a")), col("a").gt(lit(5))),
            (col("a").gt(lit(ScalarValue::Int32(None))), unknown()),
            (wide().eq(lit(2i64) + lit(3i64)), is("a", 5)),
            (wide().eq(lit(1i64 << 40)), wide().eq(lit(1i64 << 40))),
            (!wide().in_list(vec![lit(1i64), lit(2i64)], false), col("a").in_list(vec![lit(1), lit(2)], true)),
            (is("a", 1).and(lit(1).eq(lit(2))), lit(false)),
            (is("a", 1).or(lit(false)), is("a", 1)),
            (is("a", 1).and(unknown()), is("a", 1).and(unknown())),
            (is("a", 1).and(is("b", 2)).or(is("c", 3).and(is("a", 1))), is("a", 1).and(is("b", 2).or(is("c", 3)))),
            (is("a", 1).or(is("a", 1).and(is("b", 2))), is("a", 1)),
            (lit(1) / lit(0), lit(1) / lit(0)),
        ];
        for (written, expected) in cases {
            let folded = written.transform_up(|expression| Ok(Transformed::yes(fold(expression, &schema))));
            assert_eq!(folded.unwrap().data, expected);
        }
    }
}
