//! Aggregates. Each partition reduces its own rows, and only the partial states of the groups move.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{DFSchema, Result, internal_err};
use datafusion::logical_expr::{Aggregate, Expr};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};

use super::location::Location;
use super::placed::Placed;
use super::{FEW_ROWS, Planner};
use crate::Plan;
use crate::expressions::{compile, compile_all, compile_filter, unaliased};
use crate::operators::{Operator, OrdinalGrouping};

/// Ordinals pay where a group has at least this many rows. With fewer, DataFusion does better by not reducing at all.
const ROWS_PER_ORDINAL: f64 = 8.0;

/// What the steps of one aggregation share.
struct Calls {
    aggregates: Vec<Arc<AggregateFunctionExpr>>,
    filters: Vec<Option<Arc<dyn PhysicalExpr>>>,
    input_schema: SchemaRef,
}

impl Planner<'_> {
    pub(super) fn aggregate(&mut self, aggregate: &Aggregate, input: Placed, groups: f64) -> Result<Placed> {
        let input = input.keeping_what_is_read_by(aggregate.group_expr.iter().chain(&aggregate.aggr_expr))?;
        let (grouping, calls) = (compile_grouping(aggregate, &input.schema)?, Calls::compile(aggregate, &input)?);
        let result = |plan, location| Placed::new(plan, aggregate.schema.clone(), location);
        let keys = Vec::from_iter(0..aggregate.group_expr.len());
        let location = input.location_through(aggregate.group_expr.iter());
        let partial = calls.step(AggregateMode::Partial, &grouping, input.plan.clone())?;
        let by_ordinals = input.rows >= FEW_ROWS.max(groups * ROWS_PER_ORDINAL) && OrdinalGrouping::suits(&partial);
        if input.partitions() == 1 && location.keeps_together(&keys) && !by_ordinals {
            return Ok(result(Arc::new(calls.step(AggregateMode::Single, &grouping, input.plan)?), location));
        }
        let partial: Plan = Arc::new(partial);
        let partial = if by_ordinals { Operator::over(OrdinalGrouping, partial) } else { partial };
        let states = self.bring_together(Placed { rows: groups, ..unnamed(partial, location) }, &keys)?;
        let mode = if states.partitions() == 1 { AggregateMode::Final } else { AggregateMode::FinalPartitioned };
        Ok(result(Arc::new(calls.step(mode, &grouping.as_final(), states.plan)?), states.location))
    }
}

/// Partial states, which no expression names.
fn unnamed(plan: Plan, location: Location) -> Placed {
    Placed::new(plan, Arc::new(DFSchema::empty()), location)
}

impl Calls {
    fn compile(aggregate: &Aggregate, input: &Placed) -> Result<Calls> {
        let mut calls = Calls { aggregates: Vec::new(), filters: Vec::new(), input_schema: input.plan.schema() };
        let outputs = aggregate.schema.fields();
        for (call, output) in aggregate.aggr_expr.iter().zip(&outputs[outputs.len() - aggregate.aggr_expr.len()..]) {
            let (function, call) = match unaliased(call) {
                Expr::AggregateFunction(call) if call.params.order_by.is_empty() => (call.func.clone(), &call.params),
                other => return internal_err!("{other} is not an aggregate whose rows may come in any order"),
            };
            let builder = AggregateExprBuilder::new(function, compile_all(&call.args, &input.schema)?);
            let builder = builder.schema(input.plan.schema()).alias(output.name()).with_distinct(call.distinct);
            calls.aggregates.push(Arc::new(builder.build()?));
            calls.filters.push(call.filter.as_ref().map(|filter| compile_filter(filter, &input.schema)).transpose()?);
        }
        Ok(calls)
    }

    fn step(&self, mode: AggregateMode, grouping: &PhysicalGroupBy, input: Plan) -> Result<AggregateExec> {
        let (aggregates, filters) = (self.aggregates.clone(), self.filters.clone());
        AggregateExec::try_new(mode, grouping.clone(), aggregates, filters, input, self.input_schema.clone())
    }
}

fn compile_grouping(aggregate: &Aggregate, schema: &DFSchema) -> Result<PhysicalGroupBy> {
    if aggregate.group_expr.is_empty() {
        return Ok(PhysicalGroupBy::new(vec![], vec![], vec![], false));
    }
    let keys = aggregate.group_expr.iter().zip(aggregate.schema.fields());
    let keys = keys.map(|(key, output)| Ok((compile(key, schema)?, output.name().clone())));
    Ok(PhysicalGroupBy::new_single(keys.collect::<Result<_>>()?))
}
