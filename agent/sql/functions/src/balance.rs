//! Joins a list into a balanced tree, so that a long list is not a deep one.

use std::mem;

use datafusion::logical_expr::{Expr, lit};

pub fn all_of(conditions: Vec<Expr>) -> Expr {
    balanced(conditions, Expr::and).unwrap_or(lit(true))
}

pub fn any_of(conditions: Vec<Expr>) -> Expr {
    balanced(conditions, Expr::or).unwrap_or(lit(false))
}

/// Joins neighbours until one item is left, keeping their order.
pub fn balanced<T>(mut items: Vec<T>, join: impl Fn(T, T) -> T) -> Option<T> {
    while items.len() > 1 {
        let mut rest = mem::take(&mut items).into_iter();
        while let Some(left) = rest.next() {
            items.push(match rest.next() {
                Some(right) => join(left, right),
                None => left,
            });
        }
    }
    items.pop()
}
