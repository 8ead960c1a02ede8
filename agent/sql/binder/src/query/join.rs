//! JOIN, with ON, USING or NATURAL.

use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{Expr, lit};
use datafusion::sql::sqlparser::ast::{self, JoinConstraint, JoinOperator};
use gridiron_functions::{Coercion, all_of, common_type};
use gridiron_shared::{Error, Result, bail};

use crate::algebra::{JoinKind, Names, Plan, Step, columns_in, passing};
use crate::binder::{Binder, Clause, Labelled};
use crate::decorrelate::correlation;
use crate::scope::Item;
use crate::syntax::{qualified_name, refuse};

/// The side or sides whose rows all come out.
#[derive(Clone, Copy, PartialEq)]
enum Kept {
    Neither,
    Left,
    Right,
    Both,
}

impl<'a> Binder<'a> {
    pub(super) fn joined_tables(&mut self, tables: &'a ast::TableWithJoins) -> Result<Plan> {
        let first = self.level.scope.items.len();
        let mut left = self.table_factor(&tables.relation)?;
        for ast::Join { relation, global, join_operator } in &tables.joins {
            refuse([(*global, "GLOBAL JOIN")])?;
            let (kept, constraint) = match join_operator {
                JoinOperator::CrossJoin(JoinConstraint::None) => (Kept::Neither, None),
                JoinOperator::Join(constraint) | JoinOperator::Inner(constraint) => (Kept::Neither, Some(constraint)),
                JoinOperator::Left(constraint) | JoinOperator::LeftOuter(constraint) => (Kept::Left, Some(constraint)),
                JoinOperator::Right(constraint) | JoinOperator::RightOuter(constraint) => {
                    (Kept::Right, Some(constraint))
                }
                JoinOperator::FullOuter(constraint) => (Kept::Both, Some(constraint)),
                _ => return Err(Error::unsupported("this kind of join")),
            };
            let second = self.level.scope.items.len();
            let right = self.table_factor(relation)?;
            let condition =
                constraint.map(|constraint| self.join_condition(constraint, kept, [first, second])).transpose()?;
            left = self.join(left, kept, right, condition.map(split_conjunction_owned).unwrap_or_default())?;
        }
        Ok(left)
    }

    /// `sides` are the places in the scope of each side's first item.
    fn join_condition(&mut self, constraint: &'a JoinConstraint, kept: Kept, sides: [usize; 2]) -> Result<Expr> {
        let labels = match constraint {
            JoinConstraint::None => bail!(SYNTAX_ERROR, "a join needs ON, USING, NATURAL or CROSS"),
            JoinConstraint::On(condition) => {
                (self.level.scope.first_visible, self.level.clause) = (sides[0], Clause::Other("JOIN conditions"));
                let condition = self.condition("JOIN/ON", condition);
                self.level.scope.first_visible = 0;
                return condition;
            }
            JoinConstraint::Using(names) => {
                let label = |name| match qualified_name(name)? {
                    (None, label) => Ok(label),
                    _ => bail!(SYNTAX_ERROR, "a column in USING cannot have a table's name before it"),
                };
                Some(names.iter().map(label).collect::<Result<_>>()?)
            }
            JoinConstraint::Natural => None,
        };
        self.merge_columns(labels, kept, sides)
    }

    /// Adds an item in which the columns that both sides have appear once, and gives their equality.
    fn merge_columns(&mut self, labels: Option<Vec<String>>, kept: Kept, [first, second]: [usize; 2]) -> Result<Expr> {
        let (mut left, mut right) = (Vec::new(), Vec::new());
        for (item, _, column) in self.level.scope.unqualified(first) {
            if item < second { &mut left } else { &mut right }.push(column.clone());
        }
        let labels = labels.unwrap_or_else(|| {
            let is_shared = |label: &String| right.iter().any(|column| column.label == *label);
            left.iter().map(|column| column.label.clone()).filter(is_shared).collect()
        });
        let (mut columns, mut conditions) = (Vec::<Labelled>::new(), Vec::new());
        for label in labels {
            if columns.iter().any(|column| column.label == label) {
                bail!(DUPLICATE_COLUMN, "column name \"{label}\" appears more than once in USING clause");
            }
            let (left, right) =
                (take_column(&mut left, &label, "left")?.value, take_column(&mut right, &label, "right")?.value);
            let ty = common_type("JOIN/USING", [&left.ty, &right.ty])?;
            conditions.push(self.environment.binary("=", self.copy(&left)?, self.copy(&right)?)?.expr);
            let value = match kept {
                Kept::Neither if left.ty != ty && right.ty == ty => right,
                Kept::Neither | Kept::Left => left,
                Kept::Right => right,
                Kept::Both => self.environment.call("coalesce", vec![left, right])?,
            };
            columns.push(Labelled { label, value: self.cast(value, &ty, Coercion::Implicit)? });
        }
        columns.extend(left.into_iter().chain(right));
        self.level.scope.items[first..].iter_mut().for_each(|item| item.is_merged = true);
        self.level.scope.add(Item { columns, ..Item::default() })?;
        Ok(all_of(conditions))
    }

    fn join(&mut self, left: Plan, kept: Kept, right: Plan, conditions: Vec<Expr>) -> Result<Plan> {
        if matches!(kept, Kept::Right | Kept::Both) && !correlation(&left, &right).is_empty() {
            bail!(INVALID_COLUMN_REFERENCE, "the combining JOIN type must be INNER or LEFT for a LATERAL reference");
        }
        let (mut left, mut right) = if kept == Kept::Right { (right, left) } else { (left, right) };
        if kept != Kept::Neither && (right.reads_work_table || kept == Kept::Both && left.reads_work_table) {
            bail!(INVALID_RECURSION, "recursive reference to a query must not appear within an outer join");
        }
        let subqueries: Names =
            columns_in(&conditions).into_iter().filter(|name| self.deferred.contains_key(name)).collect();
        let mut spans_both_sides = false;
        for name in subqueries.iter().filter(|_| kept != Kept::Neither) {
            let name = Names::from([name.clone()]);
            match self.columns_under(&name, &Names::new()) {
                used if used.is_disjoint(&right.columns) => left = self.provide_columns(left, name)?,
                used if used.is_disjoint(&left.columns) => right = self.provide_columns(right, name)?,
                _ => spans_both_sides = true,
            }
        }
        match kept {
            Kept::Neither if !subqueries.is_empty() => {
                let pairs = self.join_dependent(left, JoinKind::Inner, &right, Vec::new())?;
                self.keep_where(pairs, all_of(conditions))
            }
            Kept::Neither => self.join_dependent(left, JoinKind::Inner, &right, conditions),
            _ if spans_both_sides => {
                self.outer_join_with_subqueries(left, right, all_of(conditions), kept == Kept::Both)
            }
            Kept::Both => left.join(JoinKind::Full, right, conditions),
            _ => self.join_dependent(left, JoinKind::Left, &right, conditions),
        }
    }

    /// An outer join whose condition needs a subquery for each pair of rows: each side filters the other, laterally.
    fn outer_join_with_subqueries(&mut self, left: Plan, right: Plan, condition: Expr, is_full: bool) -> Result<Plan> {
        for side in [&left, &right].into_iter().filter(|side| is_full && side.is_unrepeatable()) {
            side.run_once();
        }
        let matches = self.keep_where(right.clone(), condition.clone())?.project(passing(&right.columns))?;
        let joined = self.join_dependent(left.clone(), JoinKind::Left, &matches, Vec::new())?;
        if !is_full {
            return Ok(joined);
        }
        let matches = self.keep_where(left.clone(), condition)?;
        let unmatched = self.join_dependent(right.clone(), JoinKind::Anti, &matches, Vec::new())?;
        let outputs = passing(&(&left.columns | &right.columns));
        let padded = unmatched.join(JoinKind::Left, left.filter(vec![lit(false)])?, Vec::new())?;
        Plan::new(Step::Union { inputs: vec![joined.project(outputs.clone())?, padded.project(outputs)?] })
    }
}

fn take_column(columns: &mut Vec<Labelled>, label: &str, side: &str) -> Result<Labelled> {
    let mut found = columns.extract_if(.., |column| column.label == label);
    match (found.next(), found.next()) {
        (Some(column), None) => Ok(column),
        (None, _) => {
            bail!(UNDEFINED_COLUMN, "column \"{label}\" specified in USING clause does not exist in {side} table")
        }
        _ => bail!(AMBIGUOUS_COLUMN, "common column name \"{label}\" appears more than once in {side} table"),
    }
}
