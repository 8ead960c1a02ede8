//! UNION, INTERSECT and EXCEPT.

use datafusion::sql::sqlparser::ast::{SetExpr, SetOperator, SetQuantifier};
use gridiron_functions::{Coercion, Typed, common_type, comparable};
use gridiron_shared::{Error, Result, bail};

use super::ordering::Ending;
use crate::algebra::{JoinKind, Name, Plan, Step, column, column_name, not_distinct};
use crate::binder::{Binder, Labelled, Rows};

/// A set operation, or a chain of UNIONs of one kind.
pub(super) struct Chain<'a> {
    pub operator: SetOperator,
    pub keeps_duplicates: bool,
    pub operands: Vec<&'a SetExpr>,
}

impl<'a> Chain<'a> {
    pub fn read(body: &'a SetExpr) -> Result<Option<Self>> {
        let SetExpr::SetOperation { left, op: operator, set_quantifier: quantifier, right } = body else {
            return Ok(None);
        };
        let keeps_duplicates = match (operator, quantifier) {
            (SetOperator::Minus, _) => return Err(Error::unsupported("MINUS")),
            (_, SetQuantifier::All) => true,
            (_, SetQuantifier::None | SetQuantifier::Distinct) => false,
            _ => return Err(Error::unsupported("BY NAME")),
        };
        let (mut pending, mut operands) = (vec![&**right, &**left], Vec::new());
        while let Some(next) = pending.pop() {
            match next {
                SetExpr::SetOperation { left, op: SetOperator::Union, set_quantifier, right }
                    if *operator == SetOperator::Union && set_quantifier == quantifier =>
                {
                    pending.extend([&**right, &**left]);
                }
                operand => operands.push(operand),
            }
        }
        Ok(Some(Chain { operator: *operator, keeps_duplicates, operands }))
    }
}

/// The names of columns whose values are known to be plain columns.
pub(super) fn names_of(columns: &[Labelled]) -> Vec<Name> {
    columns.iter().filter_map(|column| column_name(&column.value.expr)).map(Name::from).collect()
}

impl<'a> Binder<'a> {
    pub(super) fn set_operation(&mut self, body: &'a SetExpr) -> Result<Rows> {
        let Some(chain) = Chain::read(body)? else { return self.operand(body) };
        let operands = chain.operands.iter().map(|operand| self.operand(operand)).collect::<Result<_>>()?;
        self.combine(&chain, operands)
    }

    pub(super) fn operand(&mut self, body: &'a SetExpr) -> Result<Rows> {
        self.in_new_level(|binder| binder.body(body, Ending::default()))
    }

    pub(super) fn combine(&mut self, chain: &Chain, mut operands: Vec<Rows>) -> Result<Rows> {
        if operands.len() == 1 {
            return Ok(operands.remove(0));
        }
        let columns = self.common_columns(chain.operator, &operands)?;
        if chain.operator == SetOperator::Union {
            let inputs = operands.into_iter().map(|rows| self.conform(rows, &columns)).collect::<Result<_>>()?;
            let plan = Plan::new(Step::Union { inputs })?;
            let plan = if chain.keeps_duplicates { plan } else { self.distinct_rows(plan, &columns)? };
            return Ok(Rows { plan, columns });
        }
        let right_columns = self.common_columns(chain.operator, &operands)?;
        let (mut left, mut right) =
            (self.conform(operands.remove(0), &columns)?, self.conform(operands.remove(0), &right_columns)?);
        if right.reads_work_table && chain.operator == SetOperator::Except {
            bail!(INVALID_RECURSION, "recursive reference to a query must not appear within EXCEPT");
        }
        let keys =
            |columns: &[Labelled]| -> Vec<_> { columns.iter().map(|column| comparable(&column.value)).collect() };
        let mut conditions: Vec<_> = keys(&columns)
            .into_iter()
            .zip(keys(&right_columns))
            .map(|(left, right)| not_distinct(left, right))
            .collect();
        if chain.keeps_duplicates {
            // The nth copy of a row on the left is matched only by the nth on the right.
            let (left_copy, right_copy);
            (left, left_copy) = self.number_rows(left, "row_number", keys(&columns), &[])?;
            (right, right_copy) = self.number_rows(right, "row_number", keys(&right_columns), &[])?;
            conditions.push(not_distinct(left_copy, right_copy));
        }
        let kind = if chain.operator == SetOperator::Intersect { JoinKind::Semi } else { JoinKind::Anti };
        let plan = left.join(kind, right, conditions)?;
        Ok(Rows { plan: if chain.keeps_duplicates { plan } else { self.distinct_rows(plan, &columns)? }, columns })
    }

    /// New columns, of the types that the operands' have in common and with the first one's labels.
    pub(super) fn common_columns(&mut self, operator: SetOperator, operands: &[Rows]) -> Result<Vec<Labelled>> {
        if operands.iter().any(|rows| rows.columns.len() != operands[0].columns.len()) {
            bail!(SYNTAX_ERROR, "each {operator} query must have the same number of columns");
        }
        let common = |(position, Labelled { label, .. }): (usize, &Labelled)| {
            let ty = common_type(&operator.to_string(), operands.iter().map(|rows| &rows.columns[position].value.ty))?;
            Ok(Labelled { label: label.clone(), value: Typed::new(column(&self.new_name(label)), ty) })
        };
        operands[0].columns.iter().enumerate().map(common).collect()
    }

    /// The rows, with exactly the names and types of `columns`.
    pub(super) fn conform(&mut self, rows: Rows, columns: &[Labelled]) -> Result<Plan> {
        let cast =
            |(from, to): (Labelled, &Labelled)| Ok(self.cast(from.value, &to.value.ty, Coercion::Implicit)?.expr);
        let values = rows.columns.into_iter().zip(columns).map(cast).collect::<Result<Vec<_>>>()?;
        rows.plan.project(names_of(columns).into_iter().zip(values).collect())
    }

    pub(super) fn distinct_rows(&mut self, plan: Plan, columns: &[Labelled]) -> Result<Plan> {
        if columns.is_empty() {
            return plan.first_row(Vec::new());
        }
        let keys = names_of(columns).into_iter().zip(columns.iter().map(|column| column.value.clone())).collect();
        self.group_rows(plan, keys, Vec::new())
    }
}
