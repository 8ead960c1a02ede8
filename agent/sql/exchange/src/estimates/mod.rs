//! Guesses how many rows each operator yields. The guesses choose among plans, and never change an answer.

mod sample;

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, JoinType};
use datafusion::logical_expr::{Aggregate, Expr, FetchType, Join, LogicalPlan, TableScan};
use gridiron_functions::from_datafusion;
use gridiron_node::{Node, Snapshot};
use gridiron_shared::{Result, Table, TableId};

use self::sample::TableStatistics;
use crate::expressions::underlying_column;
use crate::sources::{Contents, contents, scanned_columns, stored_tables};

/// The share of rows that pass a condition that has not been tried on a sample.
const DEFAULT_SELECTIVITY: f64 = 0.3;
/// The rows of a source that says nothing of its size.
const DEFAULT_ROWS: f64 = 1000.0;
/// The rows that each row becomes when an array is unnested.
const DEFAULT_ARRAY_LENGTH: f64 = 10.0;

/// What is known of the stored tables of one plan.
#[derive(Default)]
pub(crate) struct Statistics {
    tables: HashMap<TableId, Arc<TableStatistics>>,
}

#[derive(Clone)]
pub(crate) struct Estimate {
    pub rows: f64,
    /// For each column, the stored column that it comes from, if any.
    origins: Vec<Option<Origin>>,
}

#[derive(Clone)]
struct Origin {
    table: Arc<TableStatistics>,
    column: usize,
}

/// One input of a join, with its half of each equality.
pub(crate) struct JoinSide<'a> {
    pub estimate: &'a Estimate,
    pub schema: &'a DFSchema,
    pub keys: Vec<&'a Expr>,
}

impl Statistics {
    /// Uses only this node's shards. Tables are sampled where the plan has a join or a grouping to choose for.
    pub async fn gather(plan: &LogicalPlan, node: &Arc<Node>, snapshot: Option<&Snapshot>) -> Result<Statistics> {
        let Some(snapshot) = snapshot else { return Ok(Statistics::default()) };
        let has_choice = |operator: &LogicalPlan| match operator {
            LogicalPlan::Aggregate(aggregate) => Ok(!aggregate.group_expr.is_empty()),
            _ => Ok(matches!(operator, LogicalPlan::Join(_))),
        };
        let wants_samples = plan.exists(has_choice).map_err(from_datafusion)?;
        let mut statistics = Statistics::default();
        for table in stored_tables(plan).map_err(from_datafusion)? {
            let sizes = node.local_partitions(&[table.id]);
            let gathered = TableStatistics::gather(table.clone(), node, snapshot, &sizes, wants_samples).await?;
            statistics.tables.insert(table.id, Arc::new(gathered));
        }
        Ok(statistics)
    }

    pub fn table_rows(&self, table: &Table) -> f64 {
        self.tables.get(&table.id).map_or(DEFAULT_ROWS, |table| table.rows)
    }

    /// The estimate for an operator, given those for its inputs.
    pub fn estimate(&self, operator: &LogicalPlan, inputs: &[&Estimate]) -> Estimate {
        let total: f64 = inputs.iter().map(|input| input.rows).sum();
        let with_rows = |rows| Estimate { rows, origins: inputs.first().map_or(vec![], |input| input.origins.clone()) };
        let mut estimate = match operator {
            LogicalPlan::TableScan(scan) => self.scan(scan),
            // A scan's estimate has taken its filters into account.
            LogicalPlan::Filter(filter) if matches!(&*filter.input, LogicalPlan::TableScan(_)) => with_rows(total),
            LogicalPlan::Filter(_) => with_rows(total * DEFAULT_SELECTIVITY),
            LogicalPlan::Projection(projection) => {
                let origin = |expression| inputs[0].origin(expression, projection.input.schema()).cloned();
                Estimate { rows: total, origins: projection.expr.iter().map(origin).collect() }
            }
            LogicalPlan::Join(join) => join_estimate(join, inputs[0], inputs[1]),
            LogicalPlan::Aggregate(aggregate) => grouping_estimate(aggregate, inputs[0]),
            LogicalPlan::Sort(sort) => with_rows(sort.fetch.map_or(total, |fetch| total.min(fetch as f64))),
            LogicalPlan::Limit(limit) => match limit.get_fetch_type() {
                Ok(FetchType::Literal(Some(fetch))) => with_rows(total.min(fetch as f64)),
                _ => with_rows(total),
            },
            LogicalPlan::Values(values) => with_rows(values.values.len() as f64),
            LogicalPlan::Unnest(_) | LogicalPlan::RecursiveQuery(_) => {
                Estimate { rows: total * DEFAULT_ARRAY_LENGTH, origins: vec![] }
            }
            _ => with_rows(total),
        };
        estimate.rows = estimate.rows.clamp(1.0, 1e18);
        estimate.origins.resize(operator.schema().fields().len(), None);
        estimate
    }

    fn scan(&self, scan: &TableScan) -> Estimate {
        match contents(scan) {
            Some(Contents::Stored(table)) if let Some(table) = self.tables.get(&table.id) => {
                let origin = |column| Some(Origin { table: table.clone(), column });
                let origins = scanned_columns(scan).into_iter().map(origin).collect();
                Estimate { rows: table.rows_passing(scan), origins }
            }
            Some(Contents::Rows(batches)) => {
                Estimate { rows: batches.iter().map(|batch| batch.num_rows() as f64).sum(), origins: vec![] }
            }
            _ => Estimate { rows: DEFAULT_ROWS, origins: vec![] },
        }
    }
}

impl Estimate {
    fn origin(&self, expression: &Expr, schema: &DFSchema) -> Option<&Origin> {
        self.origins.get(underlying_column(expression, schema)?)?.as_ref()
    }

    /// How many values an expression has before any filter. It has no more than the columns that it is made from.
    fn distinct_values(&self, expression: &Expr, schema: &DFSchema) -> f64 {
        let of_column = |column| match schema.maybe_index_of_column(column).and_then(|at| self.origins[at].as_ref()) {
            Some(origin) => origin.table.distinct_values(origin.column),
            None => self.rows,
        };
        expression.column_refs().into_iter().map(of_column).product()
    }
}

impl JoinSide<'_> {
    fn origins(&self) -> impl Iterator<Item = &Origin> {
        self.keys.iter().filter_map(|key| self.estimate.origin(key, self.schema))
    }

    /// The rows of a table whose whole primary key is among the keys. Each row of the other side finds one of them.
    fn keyed_table_rows(&self) -> Option<f64> {
        let has = |table: &Arc<_>, column| self.origins().any(|o| Arc::ptr_eq(&o.table, table) && o.column == column);
        let keyed = self.origins().map(|origin| &origin.table).filter(|table| {
            !table.primary_key().is_empty() && table.primary_key().iter().all(|&column| has(table, column))
        });
        keyed.map(|table| table.rows).reduce(f64::max)
    }

    fn distinct_keys(&self) -> f64 {
        let most = self.origins().map(|origin| origin.table.rows).fold(self.estimate.rows, f64::max);
        self.keys.iter().map(|key| self.estimate.distinct_values(key, self.schema)).product::<f64>().min(most)
    }
}

/// The pairs of rows whose keys are equal.
pub(crate) fn matching_pairs(left: &JoinSide, right: &JoinSide) -> f64 {
    let keyed = left.keyed_table_rows().into_iter().chain(right.keyed_table_rows()).reduce(f64::max);
    let keys = keyed.unwrap_or_else(|| left.distinct_keys().max(right.distinct_keys()));
    left.estimate.rows * right.estimate.rows / keys.max(1.0)
}

fn join_estimate(join: &Join, left: &Estimate, right: &Estimate) -> Estimate {
    let (left_keys, right_keys) = join.on.iter().map(|(left, right)| (left, right)).unzip();
    let pairs = matching_pairs(
        &JoinSide { estimate: left, schema: join.left.schema(), keys: left_keys },
        &JoinSide { estimate: right, schema: join.right.schema(), keys: right_keys },
    ) * if join.filter.is_some() { DEFAULT_SELECTIVITY } else { 1.0 };
    let both = |rows| Estimate { rows, origins: [left.origins.as_slice(), &right.origins].concat() };
    let one = |side: &Estimate, rows| Estimate { rows, origins: side.origins.clone() };
    let unmatched = |side: &Estimate| one(side, (side.rows - pairs).max(side.rows * DEFAULT_SELECTIVITY));
    match join.join_type {
        JoinType::Inner => both(pairs),
        JoinType::Left => both(pairs.max(left.rows)),
        JoinType::Right => both(pairs.max(right.rows)),
        JoinType::Full => both(pairs.max(left.rows).max(right.rows)),
        JoinType::LeftSemi => one(left, pairs.min(left.rows)),
        JoinType::RightSemi => one(right, pairs.min(right.rows)),
        JoinType::LeftAnti => unmatched(left),
        JoinType::RightAnti => unmatched(right),
        JoinType::LeftMark => left.clone(),
        JoinType::RightMark => right.clone(),
    }
}

fn grouping_estimate(aggregate: &Aggregate, input: &Estimate) -> Estimate {
    let (keys, schema) = (&aggregate.group_expr, aggregate.input.schema());
    Estimate {
        rows: keys.iter().map(|key| input.distinct_values(key, schema)).product::<f64>().min(input.rows),
        origins: keys.iter().map(|key| input.origin(key, schema).cloned()).collect(),
    }
}
