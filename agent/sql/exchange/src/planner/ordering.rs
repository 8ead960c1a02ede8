//! The operators that depend on the order of rows: sorts, limits and windows.

use std::sync::Arc;

use datafusion::arrow::compute::SortOptions;
use datafusion::common::{DFSchema, Result, ScalarValue, assert_or_internal_err, internal_err};
use datafusion::logical_expr::expr::{NullTreatment, WindowFunction, WindowFunctionParams};
use datafusion::logical_expr::{Expr, Limit, SortExpr, Window};
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec, WindowExpr, create_window_expr};
use datafusion::physical_plan::{ExecutionPlan, InputOrderMode};

use super::Planner;
use super::placed::{Placed, column_references};
use crate::Plan;
use crate::expressions::{compile, compile_all, constant_value, unaliased};
use crate::operators::{Charging, Operator, Pacing};

impl Planner<'_> {
    /// Sorts each partition, merges each node's, and merges the nodes' on the coordinator. The result is one
    /// partition, which nothing above divides again.
    pub(super) fn sort(&mut self, input: Placed, keys: &[SortExpr], fetch: Option<usize>) -> Result<Placed> {
        let Some(ordering) = LexOrdering::new(compile_keys(keys, &input.schema)?) else { return Ok(input) };
        let merged = |sorted: Placed| match sorted.partitions() {
            1 => Ok(sorted),
            _ => {
                sorted.map(|plan| Ok(Arc::new(SortPreservingMergeExec::new(ordering.clone(), plan).with_fetch(fetch))))
            }
        };
        let on_each_node = merged(sort_each_partition(input, &ordering, fetch)?)?;
        if on_each_node.location.is_spread() { merged(self.gather(on_each_node)?) } else { Ok(on_each_node) }
    }

    pub(super) fn limit(&mut self, limit: &Limit, mut input: Placed) -> Result<Placed> {
        let (skip, fetch) = (row_count(limit.skip.as_deref())?.unwrap_or(0), row_count(limit.fetch.as_deref())?);
        if let Some(needed) = fetch.map(|fetch| skip + fetch) {
            // A filter holds its rows back until it has a whole batch, unless it knows that fewer will do.
            let limited_filter =
                input.plan.downcast_ref::<FilterExec>().and_then(|filter| filter.with_fetch(Some(needed)));
            if let Some(filter) = limited_filter {
                input.plan = filter;
            } else if input.location.is_spread() || input.partitions() > 1 {
                input.plan = Arc::new(LocalLimitExec::new(input.plan, needed));
            }
        }
        if input.location.is_spread() {
            input = self.gather(input)?;
        }
        input.in_one_partition().map(|plan| Ok(Arc::new(GlobalLimitExec::new(plan, skip, fetch))))
    }

    pub(super) fn window(&mut self, window: &Window, mut input: Placed) -> Result<Placed> {
        let mut by_order: Vec<Vec<(&WindowFunction, usize)>> = Vec::new();
        for (call, output) in window.window_expr.iter().zip(input.width()..) {
            let Expr::WindowFunction(call) = unaliased(call) else { return internal_err!("{call} has no window") };
            let WindowFunctionParams { partition_by, order_by, .. } = &call.params;
            let is_alike =
                |other: &WindowFunctionParams| other.partition_by == *partition_by && other.order_by == *order_by;
            match by_order.iter_mut().find(|calls| is_alike(&calls[0].0.params)) {
                Some(calls) => calls.push((call, output)),
                None => by_order.push(vec![(call, output)]),
            }
        }
        for calls in by_order {
            let partition_columns;
            (input, partition_columns) = self.arrange_for_window(input, &calls[0].0.params)?;
            let compiled = |&(call, output): &(_, usize)| {
                compile_window(call, window.schema.field(output).name(), &partition_columns, &input)
            };
            input.plan = compute_windows(&input, calls.iter().map(compiled).collect::<Result<_>>()?)?;
            let outputs = calls.iter().map(|&(_, output)| (None, window.schema.fields()[output].clone())).collect();
            input.schema = Arc::new(input.schema.join(&DFSchema::new_with_metadata(outputs, Default::default())?)?);
        }
        let columns = window.schema.columns().into_iter().map(|column| input.schema.index_of_column(&column));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        input.keeping(&columns)
    }

    /// The rows in the window's order, and the columns that hold its PARTITION BY.
    fn arrange_for_window(&mut self, input: Placed, window: &WindowFunctionParams) -> Result<(Placed, Vec<usize>)> {
        if window.partition_by.is_empty() {
            let sorted = self.sort(input, &window.order_by, None)?;
            return Ok((self.bring_together(sorted, &[])?, Vec::new()));
        }
        let (input, mut columns) = input.with_columns_for(window.partition_by.iter(), "partition key")?;
        columns.sort_unstable();
        columns.dedup();
        let mut input = self.bring_together(input, &columns)?;
        let partition_keys = column_references(&input.plan, &columns).into_iter().map(PhysicalSortExpr::new_default);
        if let Some(ordering) = LexOrdering::new(partition_keys.chain(compile_keys(&window.order_by, &input.schema)?)) {
            input = sort_each_partition(input, &ordering, None)?;
        }
        Ok((input, columns))
    }
}

fn compile_keys(keys: &[SortExpr], schema: &DFSchema) -> Result<Vec<PhysicalSortExpr>> {
    let options = |key: &SortExpr| SortOptions::new(!key.asc, key.nulls_first);
    keys.iter().map(|key| Ok(PhysicalSortExpr::new(compile(&key.expr, schema)?, options(key)))).collect()
}

/// The pacing hides what DataFusion has inferred about the input's order. With it, DataFusion can fail to see that
/// the sorted rows suit a window.
fn sort_each_partition(input: Placed, ordering: &LexOrdering, fetch: Option<usize>) -> Result<Placed> {
    input.map(|plan| {
        Ok(Arc::new(
            SortExec::new(ordering.clone(), Operator::over(Pacing, plan))
                .with_preserve_partitioning(true)
                .with_fetch(fetch),
        ))
    })
}

fn compile_window(
    call: &WindowFunction,
    name: &str,
    partition_columns: &[usize],
    input: &Placed,
) -> Result<Arc<dyn WindowExpr>> {
    let (parameters, schema) = (&call.params, &input.schema);
    assert_or_internal_err!(parameters.filter.is_none(), "a window's FILTER would be lost on its way to other nodes");
    create_window_expr(
        &call.fun,
        name.to_owned(),
        &compile_all(&parameters.args, schema)?,
        &column_references(&input.plan, partition_columns),
        &compile_keys(&parameters.order_by, schema)?,
        Arc::new(parameters.window_frame.clone()),
        input.plan.schema(),
        parameters.null_treatment == Some(NullTreatment::IgnoreNulls),
        parameters.distinct,
        None,
    )
}

fn compute_windows(input: &Placed, windows: Vec<Arc<dyn WindowExpr>>) -> Result<Plan> {
    let plan: Plan = match windows.iter().all(|window| window.uses_bounded_memory()) {
        true => Arc::new(BoundedWindowAggExec::try_new(windows, input.plan.clone(), InputOrderMode::Sorted, true)?),
        false => Arc::new(WindowAggExec::try_new(windows, Operator::over_sorted(Charging, input.plan.clone()), true)?),
    };
    Ok(Operator::over(Pacing, plan))
}

/// The value of LIMIT or OFFSET, where NULL is the same as none.
fn row_count(count: Option<&Expr>) -> Result<Option<usize>> {
    match count.map(constant_value).transpose()? {
        None | Some(ScalarValue::Int64(None)) => Ok(None),
        Some(ScalarValue::Int64(Some(count))) if count >= 0 => Ok(Some(count as usize)),
        Some(other) => internal_err!("{other} is not a number of rows"),
    }
}
