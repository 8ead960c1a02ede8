//! Turns logical expressions into ones that can be evaluated.

mod locate;
mod raise;
mod short_circuit;

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::Schema;
use datafusion::common::config::ConfigOptions;
use datafusion::common::{DFSchema, DFSchemaRef, Result, ScalarValue};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{ColumnarValue, Expr, Operator, TableScan};
use datafusion::physical_expr::expressions::{BinaryExpr, lit};
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use gridiron_functions::from_datafusion;

pub(crate) use self::locate::LOCATE;
pub use self::locate::locate;
pub(crate) use self::raise::{RAISE, deferred_error, unknown_value};
pub(crate) use self::short_circuit::ShortCircuit;
use self::short_circuit::{add_short_circuits, can_fail};

/// DataFusion's settings, which are the same for every query on every node.
pub(crate) static OPTIONS: LazyLock<Arc<ConfigOptions>> = LazyLock::new(|| {
    let mut options = ConfigOptions::default();
    options.optimizer.max_passes = 1;
    // Each sort sets this much aside for every core, so the default would exhaust a small pool by itself.
    options.execution.sort_spill_reservation_bytes = 1 << 20;
    Arc::new(options)
});

static PROPERTIES: LazyLock<ExecutionProps> = LazyLock::new(|| {
    let mut properties = ExecutionProps::new();
    properties.config_options = Some(OPTIONS.clone());
    properties
});

pub(crate) fn compile(expression: &Expr, schema: &DFSchema) -> Result<Arc<dyn PhysicalExpr>> {
    add_short_circuits(compile_plainly(expression, schema)?)
}

pub(crate) fn compile_all(expressions: &[Expr], schema: &DFSchema) -> Result<Vec<Arc<dyn PhysicalExpr>>> {
    expressions.iter().map(|expression| compile(expression, schema)).collect()
}

/// A condition whose rows are dropped unless it is true. As in PostgreSQL, a part that can fail is tested after the
/// others, and only for the rows for which they are true.
pub(crate) fn compile_filter(condition: &Expr, schema: &DFSchema) -> Result<Arc<dyn PhysicalExpr>> {
    let parts = split_conjunction(condition).into_iter().map(|part| compile(part, schema));
    let (risky, safe): (Vec<_>, Vec<_>) = parts.collect::<Result<Vec<_>>>()?.into_iter().partition(can_fail);
    let mut filter = all_of(safe);
    for part in risky {
        filter = Some(match filter {
            Some(so_far) => {
                let is_true = Arc::new(BinaryExpr::new(so_far, Operator::IsNotDistinctFrom, lit(true)));
                ShortCircuit::over(false, &[is_true, part])?
            }
            None => part,
        });
    }
    Ok(filter.unwrap_or_else(|| lit(true)))
}

/// A scan's filters as one condition, with DataFusion's own AND and OR, which its analyses can see through.
pub(crate) fn compile_scan_filter(scan: &TableScan) -> Result<Option<Arc<dyn PhysicalExpr>>> {
    if scan.filters.is_empty() {
        return Ok(None);
    }
    let whole = DFSchema::try_from_qualified_schema(scan.table_name.clone(), &scan.source.schema())?;
    Ok(all_of(scan.filters.iter().map(|filter| compile_plainly(filter, &whole)).collect::<Result<Vec<_>>>()?))
}

/// A balanced tree, since DataFusion walks each operand again at every level above it.
fn all_of(conditions: Vec<Arc<dyn PhysicalExpr>>) -> Option<Arc<dyn PhysicalExpr>> {
    gridiron_functions::balanced(conditions, |left, right| Arc::new(BinaryExpr::new(left, Operator::And, right)))
}

fn compile_plainly(expression: &Expr, schema: &DFSchema) -> Result<Arc<dyn PhysicalExpr>> {
    create_physical_expr(expression, schema, &PROPERTIES, &PhysicalPlanningContext::default())
}

/// The value of an expression with no column, subquery or parameter, computed on the calling thread.
pub fn evaluate_constant(expression: &Expr) -> gridiron_shared::Result<ScalarValue> {
    constant_value(expression).map_err(from_datafusion)
}

pub(crate) fn constant_value(expression: &Expr) -> Result<ScalarValue> {
    static NO_COLUMNS: LazyLock<DFSchemaRef> = LazyLock::new(|| Arc::new(DFSchema::empty()));
    if let Some(value) = unaliased(expression).as_literal() {
        return Ok(value.clone());
    }
    let one_row = RecordBatchOptions::new().with_row_count(Some(1));
    let row = RecordBatch::try_new_with_options(Arc::new(Schema::empty()), vec![], &one_row)?;
    match compile(expression, &NO_COLUMNS)?.evaluate(&row)? {
        ColumnarValue::Scalar(value) => Ok(value),
        ColumnarValue::Array(values) => ScalarValue::try_from_array(&values, 0),
    }
}

pub(crate) fn unaliased(expression: &Expr) -> &Expr {
    match expression {
        Expr::Alias(alias) => unaliased(&alias.expr),
        _ => expression,
    }
}

/// The column whose values an expression has: itself, or the operand of a cast from one integer type to another.
pub(crate) fn underlying_column(expression: &Expr, schema: &DFSchema) -> Option<usize> {
    match unaliased(expression) {
        Expr::Column(column) => schema.maybe_index_of_column(column),
        Expr::Cast(cast) if cast.field.data_type().is_integer() => {
            underlying_column(&cast.expr, schema).filter(|&column| schema.field(column).data_type().is_integer())
        }
        _ => None,
    }
}
