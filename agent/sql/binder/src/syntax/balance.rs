//! Makes long chains of AND, OR and UNION into balanced trees, and refuses a tree that is still too deep.

use std::mem;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Query, SetExpr, SetOperator, Table, Visit, VisitMut, Visitor, VisitorMut,
};
use gridiron_functions::balanced;
use gridiron_shared::Result;

use super::too_deep;
use crate::limits::MAX_EXPRESSION_LEVELS;

pub(super) fn balance(tree: &mut impl VisitMut) -> Result<()> {
    match tree.visit(&mut Depth::default()) {
        ControlFlow::Continue(()) => Ok(()),
        ControlFlow::Break(()) => Err(too_deep("expressions are nested", MAX_EXPRESSION_LEVELS)),
    }
}

pub(super) fn is_too_deep(expr: &Expr) -> bool {
    Visit::visit(expr, &mut Depth::default()).is_break()
}

#[derive(Default)]
struct Depth {
    levels: usize,
}

impl Depth {
    fn descend(&mut self, levels: usize) -> ControlFlow<()> {
        self.levels += levels;
        if self.levels > MAX_EXPRESSION_LEVELS { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn ascend(&mut self, levels: usize) -> ControlFlow<()> {
        self.levels -= levels;
        ControlFlow::Continue(())
    }
}

impl Visitor for Depth {
    type Break = ();

    fn pre_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
        self.descend(1)
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
        self.ascend(1)
    }

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        self.descend(height(&query.body))
    }

    fn post_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        self.ascend(height(&query.body))
    }
}

impl VisitorMut for Depth {
    type Break = ();

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        balance_conditions(expr);
        self.descend(1)
    }

    fn post_visit_expr(&mut self, _: &mut Expr) -> ControlFlow<()> {
        self.ascend(1)
    }

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        balance_unions(&mut query.body);
        self.descend(height(&query.body))
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        self.ascend(height(&query.body))
    }
}

fn height(body: &SetExpr) -> usize {
    let (mut pending, mut height) = (vec![(body, 1)], 1);
    while let Some((body, level)) = pending.pop() {
        height = height.max(level);
        if let SetExpr::SetOperation { left, right, .. } = body {
            pending.extend([(&**left, level + 1), (&**right, level + 1)]);
        }
    }
    height
}

/// The parser leans a chain to the left. A part that was balanced already has its own operator on the right.
fn balance_conditions(expr: &mut Expr) {
    let Expr::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), right, .. } = expr else { return };
    let chained = op.clone();
    if matches!(&**right, Expr::BinaryOp { op, .. } if *op == chained) {
        return;
    }
    let (mut rest, mut operands) = (mem::replace(expr, Expr::Tuple(Vec::new())), Vec::new());
    loop {
        match rest {
            Expr::BinaryOp { left, op, right } if op == chained => {
                operands.push(right);
                rest = *left;
            }
            first => break operands.push(Box::new(first)),
        }
    }
    operands.reverse();
    let join = |left, right| Box::new(Expr::BinaryOp { left, op: chained.clone(), right });
    if let Some(tree) = balanced(operands, join) {
        *expr = *tree;
    }
}

fn balance_unions(body: &mut Box<SetExpr>) {
    let SetExpr::SetOperation { op: SetOperator::Union, set_quantifier: chained, .. } = **body else { return };
    let placeholder = SetExpr::Table(Box::new(Table { table_name: None, schema_name: None }));
    let (mut rest, mut operands) = (mem::replace(&mut **body, placeholder), Vec::new());
    loop {
        match rest {
            SetExpr::SetOperation { left, op: SetOperator::Union, set_quantifier, right }
                if set_quantifier == chained =>
            {
                operands.push(right);
                rest = *left;
            }
            first => break operands.push(Box::new(first)),
        }
    }
    operands.reverse();
    let join =
        |left, right| Box::new(SetExpr::SetOperation { left, op: SetOperator::Union, set_quantifier: chained, right });
    if let Some(tree) = balanced(operands, join) {
        *body = tree;
    }
}
