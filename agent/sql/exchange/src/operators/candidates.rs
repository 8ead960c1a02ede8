//! Finds the few values of a key that a filter allows, by which a scan picks its shards or uses the key index.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, InListExpr, Literal};
use datafusion::physical_expr::{PhysicalExpr, split_conjunction};
use gridiron_shared::Table;

/// Beyond this many keys, a scan is about as quick as the lookups.
const MAX_CANDIDATES: usize = 1024;

/// Distinct rows of `key`, as one array for each of its columns, among which is that of every row that passes
/// `filter`. The filter is over all the table's columns.
pub(crate) fn candidate_keys(filter: &Arc<dyn PhysicalExpr>, table: &Table, key: &[usize]) -> Option<Vec<ArrayRef>> {
    let conditions = split_conjunction(filter);
    let mut choices = Vec::new();
    for &column in key {
        let values =
            conditions.iter().filter_map(|condition| allowed_values(condition, column)).min_by_key(Vec::len)?;
        let data_type = table.columns[column].sql_type.arrow_type();
        // DataFusion takes 0 and -0 to be equal, which their bytes are not.
        if data_type.is_floating() || values.iter().any(|value| value.data_type() != data_type) {
            return None;
        }
        choices.push(Vec::from_iter(values.into_iter().filter(|value| !value.is_null()).collect::<HashSet<_>>()));
    }
    let count = choices.iter().try_fold(1, |count: usize, values| count.checked_mul(values.len()))?;
    if key.is_empty() || !(1..=MAX_CANDIDATES).contains(&count) {
        return None;
    }
    let mut run = count;
    let combinations = choices.iter().map(|values| {
        run /= values.len();
        ScalarValue::iter_to_array((0..count).map(|row| values[row / run % values.len()].clone())).ok()
    });
    combinations.collect()
}

fn allowed_values(condition: &Arc<dyn PhysicalExpr>, column: usize) -> Option<Vec<&ScalarValue>> {
    let is_the_column = |operand: &Arc<dyn PhysicalExpr>| operand.downcast_ref().map(Column::index) == Some(column);
    if let Some(list) = condition.downcast_ref::<InListExpr>() {
        let applies = !list.negated() && is_the_column(list.expr());
        return applies.then(|| list.list().iter().map(|item| item.downcast_ref().map(Literal::value)).collect())?;
    }
    let binary = condition.downcast_ref::<BinaryExpr>()?;
    match binary.op() {
        Operator::Eq if is_the_column(binary.left()) => Some(vec![binary.right().downcast_ref::<Literal>()?.value()]),
        Operator::Or => {
            let mut values = allowed_values(binary.left(), column)?;
            values.extend(allowed_values(binary.right(), column)?);
            Some(values)
        }
        _ => None,
    }
}
