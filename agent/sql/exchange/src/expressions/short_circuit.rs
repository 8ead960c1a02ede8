//! AND and OR that do not fail for a row which their first operand has decided, as in `b <> 0 AND a / b > 1`.

use std::fmt;
use std::hash::Hash;
use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray, BooleanArray, RecordBatch};
use datafusion::arrow::compute::{and_kleene, or_kleene};
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, internal_err};
use datafusion::logical_expr::{ColumnarValue, Operator};
use datafusion::physical_expr::expressions::BinaryExpr;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};

type Operand = Arc<dyn PhysicalExpr>;

/// Only a function can fail in what the binder builds.
pub(super) fn can_fail(expression: &Operand) -> bool {
    expression.is::<ScalarFunctionExpr>() || expression.children().into_iter().any(can_fail)
}

pub(super) fn add_short_circuits(expression: Operand) -> Result<Operand> {
    let replace = |expression: Operand| match expression.downcast_ref::<BinaryExpr>() {
        Some(binary) if binary.op().is_logic_operator() && can_fail(binary.right()) => {
            let operands = [binary.left().clone(), binary.right().clone()];
            Ok(Transformed::yes(ShortCircuit::over(*binary.op() == Operator::Or, &operands)?))
        }
        _ => Ok(Transformed::no(expression)),
    };
    Ok(expression.transform_up(replace)?.data)
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct ShortCircuit {
    /// The value of the first operand that decides a row: true for OR, false for AND.
    pub decisive: bool,
    operands: [Operand; 2],
    /// The second operand may be tried on every row, and again on fewer if that fails. Nested retries would multiply.
    may_try_all_rows: bool,
}

impl ShortCircuit {
    pub fn over(decisive: bool, operands: &[Operand]) -> Result<Operand> {
        let [first, second] = operands else { return internal_err!("AND and OR take two operands") };
        let forbids_trying = second.exists(|part| Ok(part.is_volatile_node() || part.is::<ShortCircuit>()))?;
        let operands = [first.clone(), second.clone()];
        Ok(Arc::new(ShortCircuit { decisive, operands, may_try_all_rows: !forbids_trying }))
    }
}

impl PhysicalExpr for ShortCircuit {
    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        let ([first, second], rows) = (&self.operands, batch.num_rows());
        let first = first.evaluate(batch)?.into_array(rows)?;
        let values = first.as_boolean().values();
        let mut undecided = if self.decisive { !values } else { values.clone() };
        if let Some(nulls) = first.nulls() {
            undecided = &undecided | &!nulls.inner();
        }
        // Picking rows out copies every column, which pays only if it leaves few of them.
        let tried = match undecided.count_set_bits() {
            0 => return Ok(ColumnarValue::Array(first)),
            count if self.may_try_all_rows && count > rows / 8 => second.evaluate(batch).ok(),
            _ => None,
        };
        let second = tried.map_or_else(|| second.evaluate_selection(batch, &BooleanArray::new(undecided, None)), Ok)?;
        let combine = if self.decisive { or_kleene } else { and_kleene };
        Ok(ColumnarValue::Array(Arc::new(combine(first.as_boolean(), second.into_array(rows)?.as_boolean())?)))
    }

    fn data_type(&self, _: &Schema) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn nullable(&self, schema: &Schema) -> Result<bool> {
        Ok(self.operands[0].nullable(schema)? || self.operands[1].nullable(schema)?)
    }

    fn children(&self) -> Vec<&Operand> {
        self.operands.iter().collect()
    }

    fn with_new_children(self: Arc<Self>, operands: Vec<Operand>) -> Result<Operand> {
        ShortCircuit::over(self.decisive, &operands)
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for ShortCircuit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [first, second] = &self.operands;
        write!(f, "(({first}) {} ({second}))", if self.decisive { "OR" } else { "AND" })
    }
}
