//! Turns an optimised logical plan into operators, and decides on which nodes and how many cores each one runs.
//!
//! It works up from the leaves, noting for each subtree where its rows are (a [`Location`]). An operator whose inputs
//! are already where it needs them moves no rows; otherwise it asks for one of the [`exchanges`].
//!
//! DataFusion's physical optimiser is not used. It knows nothing of nodes, answers from statistics, adds dynamic filters
//! that cannot cross an exchange, and drops the order of a sorted subquery, which PostgreSQL keeps.

mod exchanges;
mod grouping;
mod joins;
mod leaves;
mod location;
mod ordering;
mod placed;
mod recursion;

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::common::{Result, not_impl_err};
use datafusion::logical_expr::{Expr, Filter, LogicalPlan, Projection, Unnest};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::unnest::{ListUnnest, UnnestExec};
use gridiron_node::{Node, Snapshot};
use gridiron_shared::NodeId;
use uuid::Uuid;

use self::location::Location;
use self::placed::Placed;
use crate::estimates::{Estimate, Statistics};
use crate::expressions::{OPTIONS, compile_filter};
use crate::operators::{Concatenation, Operator, Pacing};
use crate::{Plan, QueryOptions};

/// Fewer rows than this are not worth dividing among cores or nodes.
const FEW_ROWS: f64 = 16_384.0;

pub(crate) struct PhysicalPlan {
    /// It has one partition, on the coordinator.
    pub root: Plan,
    /// The nodes that run its stages. It is empty if the plan has no exchange.
    pub nodes: BTreeSet<NodeId>,
    pub is_measured: bool,
}

pub(crate) struct Planner<'a> {
    node: &'a Arc<Node>,
    snapshot: Option<&'a Snapshot>,
    statistics: &'a Statistics,
    coordinator: NodeId,
    /// The primaries that are up, in the order of their tasks in every stage that is spread.
    data_nodes: Vec<NodeId>,
    options: QueryOptions,
    cores: usize,
    query_id: Option<Uuid>,
    stage_count: usize,
    stage_nodes: BTreeSet<NodeId>,
    /// The recursive queries whose recursive terms are being planned.
    recursions: Vec<String>,
}

impl<'a> Planner<'a> {
    pub fn new(
        node: &'a Arc<Node>,
        snapshot: Option<&'a Snapshot>,
        statistics: &'a Statistics,
        options: QueryOptions,
    ) -> Self {
        let primaries = snapshot
            .map(Snapshot::map)
            .into_iter()
            .flat_map(|map| map.shards.iter().map(|shard| shard.primary).filter(|&primary| map.is_up(primary)));
        Planner {
            node,
            snapshot,
            statistics,
            coordinator: node.id(),
            data_nodes: primaries.collect::<BTreeSet<_>>().into_iter().collect(),
            options,
            cores: OPTIONS.execution.target_partitions,
            query_id: None,
            stage_count: 0,
            stage_nodes: BTreeSet::new(),
            recursions: Vec::new(),
        }
    }

    /// A measured plan runs wholly within stages, since it is they that report what their operators did.
    pub fn finish(mut self, plan: &LogicalPlan, is_measured: bool) -> Result<PhysicalPlan> {
        let (placed, _) = self.plan(plan)?;
        let mut placed = self.gather(placed)?.in_one_partition();
        if is_measured {
            placed = self.send(placed, self.coordinator)?;
        }
        Ok(PhysicalPlan { root: placed.plan, nodes: self.stage_nodes, is_measured })
    }

    /// The operators for a subtree, with the columns of its schema.
    fn plan(&mut self, operator: &LogicalPlan) -> Result<(Placed, Estimate)> {
        if let Some(replayed) = self.replay_if_unchanging(operator)? {
            return Ok(replayed);
        }
        let (mut inputs, estimates): (Vec<_>, Vec<_>) = match operator {
            LogicalPlan::RecursiveQuery(query) => self.recursion_terms(query)?.into_iter().unzip(),
            _ => operator.inputs().into_iter().map(|input| self.plan(input)).collect::<Result<_>>()?,
        };
        let estimate = self.statistics.estimate(operator, &Vec::from_iter(&estimates));
        if !is_repeatable(operator)? {
            inputs.iter_mut().for_each(|input| input.location.settle(self.coordinator));
        }
        let mut placed = self.build(operator, inputs, estimate.rows)?;
        placed.rows = estimate.rows;
        Ok((placed, estimate))
    }

    fn build(&mut self, operator: &LogicalPlan, mut inputs: Vec<Placed>, rows: f64) -> Result<Placed> {
        match operator {
            LogicalPlan::TableScan(scan) => self.scan(scan),
            LogicalPlan::Values(values) => self.values(values),
            LogicalPlan::EmptyRelation(empty) => Ok(leaves::empty(empty)),
            LogicalPlan::Projection(projection) => project(projection, inputs.remove(0)),
            LogicalPlan::Filter(condition) => filter(condition, inputs.remove(0)),
            LogicalPlan::SubqueryAlias(alias) => inputs.remove(0).named(&alias.schema),
            LogicalPlan::Unnest(arrays) => unnest(arrays, inputs.remove(0)),
            LogicalPlan::Union(union) => self.union(inputs)?.named(&union.schema),
            LogicalPlan::Join(join) => self.join(join, inputs.remove(0), inputs.remove(0)),
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate, inputs.remove(0), rows),
            LogicalPlan::Window(window) => self.window(window, inputs.remove(0)),
            LogicalPlan::Sort(sort) => self.sort(inputs.remove(0), &sort.expr, sort.fetch),
            LogicalPlan::Limit(limit) => self.limit(limit, inputs.remove(0)),
            LogicalPlan::RecursiveQuery(query) => recursion::recurse(query, inputs.remove(0), inputs.remove(0)),
            other => not_impl_err!("{}", other.display()),
        }
    }

    fn union(&mut self, mut inputs: Vec<Placed>) -> Result<Placed> {
        let location = match Location::of_union(inputs.iter().map(|input| &input.location)) {
            Some(location) => location,
            None => {
                inputs = inputs.into_iter().map(|input| self.gather(input)).collect::<Result<_>>()?;
                Location::One(self.coordinator)
            }
        };
        let schema = inputs[0].schema.clone();
        let is_serial = |input: &Placed| input.partitions() == 1 || input.rows < FEW_ROWS;
        let in_turn = !location.is_spread() && inputs.iter().all(is_serial);
        let inputs = inputs.into_iter().map(|input| if in_turn { input.in_one_partition() } else { input });
        let union = UnionExec::try_new(inputs.map(|input| Ok(input.named(&schema)?.plan)).collect::<Result<_>>()?)?;
        let plan = if in_turn { Concatenation::plan(union) } else { Operator::over(Pacing, union) };
        Ok(Placed::new(plan, schema, location))
    }
}

/// Whether every node that computed this operator from the same rows would get the same rows. A limit, a window or an
/// aggregate can depend on the order in which rows arrive, if only in the last digit of a sum.
fn is_repeatable(operator: &LogicalPlan) -> Result<bool> {
    use datafusion::common::tree_node::TreeNodeRecursion::{Continue, Stop};
    let depends_on_order = matches!(
        operator,
        LogicalPlan::Aggregate(_) | LogicalPlan::Window(_) | LogicalPlan::Sort(_) | LogicalPlan::Limit(_)
    );
    let stop_if_volatile = |expression: &Expr| Ok(if expression.is_volatile() { Stop } else { Continue });
    Ok(!depends_on_order && operator.apply_expressions(stop_if_volatile)? == Continue)
}

fn project(projection: &Projection, input: Placed) -> Result<Placed> {
    input.keeping_what_is_read_by(&projection.expr)?.project(&projection.expr, projection.schema.clone())
}

fn filter(filter: &Filter, input: Placed) -> Result<Placed> {
    let condition = compile_filter(&filter.predicate, &input.schema)?;
    input.map(|plan| Ok(Arc::new(FilterExec::try_new(condition, plan)?)))
}

fn unnest(unnest: &Unnest, input: Placed) -> Result<Placed> {
    let lists = unnest.list_type_columns.iter();
    let lists = lists.map(|(column, list)| ListUnnest { index_in_input_schema: *column, depth: list.depth }).collect();
    let structs = unnest.struct_type_columns.clone();
    let plan = UnnestExec::new(input.plan, lists, structs, unnest.schema.inner().clone(), unnest.options.clone())?;
    Ok(Placed::new(Operator::over(Pacing, Arc::new(plan)), unnest.schema.clone(), input.location.mapped(|_, _| None)))
}
