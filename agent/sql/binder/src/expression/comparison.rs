//! Operators between two values or two rows, and the predicates that are built from them.

use datafusion::logical_expr::{Expr, lit};
use datafusion::sql::sqlparser::ast;
use gridiron_functions::{PatternSyntax, Typed, all_of, any_of};
use gridiron_shared::{Error, Result, bail};

use super::{boolean, negated_if, row_items, signed_number, without_parentheses};
use crate::algebra::negation;
use crate::binder::Binder;
use crate::limits::{MAX_EXPRESSION_LEVELS, too_deep};
use crate::syntax::refuse;

impl<'a> Binder<'a> {
    /// The values of a row, or the one value of anything else.
    pub(super) fn row(&mut self, expr: &'a ast::Expr) -> Result<Vec<Typed>> {
        self.expressions(row_items(expr).unwrap_or_else(|| vec![expr]))
    }

    pub(super) fn operator(&mut self, left: &'a ast::Expr, operator: &str, right: &'a ast::Expr) -> Result<Typed> {
        if row_items(left).is_some() {
            let left = self.row(left)?;
            let right = match without_parentheses(right) {
                ast::Expr::Subquery(query) => self.row_subquery(query, left.len())?,
                _ => self.row(right)?,
            };
            return Ok(boolean(all_of(self.compare_rows(left, operator, right)?)));
        }
        let (left, right) = if signed_number(left).is_some() {
            let right = self.expression(right)?;
            (self.expression_for(left, &right.ty)?, right)
        } else {
            let left = self.expression(left)?;
            let right = self.expression_for(right, &left.ty)?;
            (left, right)
        };
        self.environment.binary(operator, left, right)
    }

    fn compare(&mut self, left: &Typed, operator: &str, right: &Typed) -> Result<Expr> {
        let (left, right) = (self.copy(left)?, self.copy(right)?);
        let compared = self.environment.binary(operator, left, right)?;
        self.parameters.learn(&compared.expr);
        self.environment.condition("comparison", compared)
    }

    /// The terms of a conjunction that compares two rows.
    pub(super) fn compare_rows(&mut self, left: Vec<Typed>, operator: &str, right: Vec<Typed>) -> Result<Vec<Expr>> {
        if left.len() != right.len() {
            bail!(SYNTAX_ERROR, "unequal number of entries in row expressions");
        }
        let mut pairs = left.iter().zip(&right);
        match operator {
            _ if left.is_empty() => Err(Error::unsupported("comparing rows of no values")),
            "<" | "<=" | ">" | ">=" if left.len() > MAX_EXPRESSION_LEVELS / 2 => {
                Err(too_deep("a comparison of rows is", MAX_EXPRESSION_LEVELS))
            }
            "<" | "<=" | ">" | ">=" => {
                let last = pairs.next_back().map(|(left, right)| self.compare(left, operator, right));
                let ordered = pairs.try_rfold(last.unwrap_or(Ok(lit(true)))?, |later, (left, right)| -> Result<_> {
                    Ok(self.compare(left, &operator[..1], right)?.or(self.compare(left, "=", right)?.and(later)))
                });
                Ok(vec![ordered?])
            }
            "<>" | "IS DISTINCT FROM" => {
                Ok(vec![any_of(pairs.map(|(left, right)| self.compare(left, operator, right)).collect::<Result<_>>()?)])
            }
            _ if left.len() == 1 || matches!(operator, "=" | "IS NOT DISTINCT FROM") => {
                pairs.map(|(left, right)| self.compare(left, operator, right)).collect()
            }
            _ => Err(Error::unsupported(format_args!("operator {operator} between rows"))),
        }
    }

    /// A row is NULL if all its values are, and NOT NULL if none is.
    pub(super) fn null_test(&mut self, expr: &'a ast::Expr, test: fn(Expr) -> Expr) -> Result<Typed> {
        Ok(boolean(all_of(self.row(expr)?.into_iter().map(|value| test(value.expr)).collect())))
    }

    pub(super) fn between(
        &mut self,
        value: &'a ast::Expr,
        negated: bool,
        low: &'a ast::Expr,
        high: &'a ast::Expr,
    ) -> Result<Typed> {
        let (low, is_symmetric) = after_word("symmetric", low).map_or((low, false), |low| (low, true));
        let (value, low, high) = (self.row(value)?, self.row(low)?, self.row(high)?);
        let mut range = |low: &[Typed], high: &[Typed]| -> Result<Expr> {
            let mut bound =
                |operator, end: &[Typed]| self.compare_rows(value.clone(), operator, end.to_vec()).map(all_of);
            Ok(if negated { bound("<", low)?.or(bound(">", high)?) } else { bound(">=", low)?.and(bound("<=", high)?) })
        };
        Ok(boolean(match (is_symmetric, negated) {
            (false, _) => range(&low, &high)?,
            (true, false) => range(&low, &high)?.or(range(&high, &low)?),
            (true, true) => range(&low, &high)?.and(range(&high, &low)?),
        }))
    }

    pub(super) fn in_list(&mut self, value: &'a ast::Expr, list: &'a [ast::Expr]) -> Result<Expr> {
        if row_items(value).is_none() {
            let value = self.expression(value).and_then(|value| self.evaluated_once(value))?;
            let list: Vec<_> = list.iter().map(|item| self.expression_for(item, &value.ty)).collect::<Result<_>>()?;
            // An item that is not a constant of the value's type may be compared with a copy of it.
            for _ in list.iter().filter(|item| item.constant().is_none()) {
                self.copy(&value)?;
            }
            return Ok(self.environment.in_list(value, list)?.expr);
        }
        let row = self.row(value)?;
        let equals = |item| self.row(item).and_then(|item| self.compare_rows(row.clone(), "=", item)).map(all_of);
        Ok(any_of(list.iter().map(equals).collect::<Result<_>>()?))
    }

    /// `left operator ANY (right)`, or ALL, where `right` is a subquery or an array.
    pub(super) fn quantified(
        &mut self,
        left: &'a ast::Expr,
        operator: &str,
        right: &'a ast::Expr,
        all: bool,
    ) -> Result<Typed> {
        if let ast::Expr::Subquery(query) = without_parentheses(right) {
            let any = self.any_row(left, operator, query, all)?.expr;
            return Ok(boolean(if all { negation(any) } else { any }));
        }
        let (value, array) = (self.expression(left)?, self.expression(right)?);
        self.environment.quantified(operator, value, array, all)
    }

    pub(super) fn like(
        &mut self,
        syntax: PatternSyntax,
        [negated, any]: [bool; 2],
        [value, pattern]: [&'a ast::Expr; 2],
        escape: &Option<ast::ValueWithSpan>,
    ) -> Result<Typed> {
        let all = after_word("all", pattern);
        if let Some(patterns) = all.or(after_word("some", pattern)).or(any.then_some(pattern)) {
            refuse([(escape.is_some() || syntax == PatternSyntax::SimilarTo, "ANY or ALL with ESCAPE or SIMILAR TO")])?;
            let operator = if syntax == PatternSyntax::ILike { "!~~*" } else { "!~~" };
            return self.quantified(value, &operator[usize::from(!negated)..], patterns, all.is_some());
        }
        let (value, pattern) = (self.expression(value)?, self.expression(pattern)?);
        let escape = escape.as_ref().map(|escape| self.literal(&escape.value)).transpose()?;
        Ok(negated_if(negated, self.environment.like(syntax, value, pattern, escape)?.expr))
    }
}

/// What follows `word`, where the dialect has kept that word as a prefix.
fn after_word<'a>(word: &str, expr: &'a ast::Expr) -> Option<&'a ast::Expr> {
    match expr {
        ast::Expr::Prefixed { prefix, value } if prefix.value.eq_ignore_ascii_case(word) => Some(value),
        _ => None,
    }
}
