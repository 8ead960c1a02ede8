//! What is certain about a plan's rows, whatever the data.

use datafusion::logical_expr::{Cast, Expr};

use super::{JoinKind, Plan, Step, column_name};

impl Plan {
    pub fn has_exactly_one_row(&self) -> bool {
        match &self.step {
            Step::OneRow | Step::Aggregate { row_if_empty: true, .. } => true,
            Step::Project { input, .. }
            | Step::Sort { input, .. }
            | Step::Join { kind: JoinKind::Single | JoinKind::Mark(_), left: input, .. } => input.has_exactly_one_row(),
            _ => false,
        }
    }

    pub fn has_at_most_one_row(&self) -> bool {
        match &self.step {
            Step::Limit { fetch: Some(0 | 1), .. } => true,
            Step::Project { input, .. }
            | Step::Filter { input, .. }
            | Step::Sort { input, .. }
            | Step::Limit { input, .. }
            | Step::Window { input, .. } => input.has_at_most_one_row(),
            _ => self.has_exactly_one_row(),
        }
    }

    /// Whether `expr` has a value in every row.
    pub fn is_never_null(&self, expr: &Expr) -> bool {
        match expr {
            Expr::Literal(value, _) => !value.is_null(),
            Expr::Cast(Cast { expr, .. }) => self.is_never_null(expr),
            _ => column_name(expr).is_some_and(|name| self.always_fills(name)),
        }
    }

    fn always_fills(&self, name: &str) -> bool {
        if !self.columns.contains(name) {
            return false;
        }
        match &self.step {
            Step::Scan { source, columns, .. } => columns
                .iter()
                .zip(source.schema().fields())
                .any(|(column, field)| **column == *name && !field.is_nullable()),
            Step::Series { .. } => true,
            Step::Project { input, computed, .. } => match computed.iter().find(|(column, _)| **column == *name) {
                Some((_, expr)) => input.is_never_null(expr),
                None => input.always_fills(name),
            },
            Step::Join { kind: JoinKind::Inner, left, right, .. } => {
                left.always_fills(name) || right.always_fills(name)
            }
            Step::Join { kind: JoinKind::Full, .. } => false,
            Step::Join { left: input, .. }
            | Step::Filter { input, .. }
            | Step::Aggregate { input, .. }
            | Step::Window { input, .. }
            | Step::Sort { input, .. }
            | Step::Limit { input, .. } => input.always_fills(name),
            _ => false,
        }
    }

    /// A plan that has a row exactly when this one has, without the steps that only shape the rows.
    pub fn for_existence(&self) -> Plan {
        match &self.step {
            _ if self.runs_once() => self.clone(),
            Step::Project { input, .. }
            | Step::Sort { input, .. }
            | Step::Aggregate { input, row_if_empty: false, .. }
            | Step::Limit { input, skip: 0, fetch: None | Some(1..), .. } => input.for_existence(),
            _ => self.clone(),
        }
    }
}
