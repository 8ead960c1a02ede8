//! One statement's query: its snapshot, the subqueries that run before it, and its plan.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::common::{Result as PlanResult, ScalarValue, TableReference};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, SubqueryAlias, TableSource, lit};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt};

use gridiron_binder::RUN_ONCE_PREFIX;
use gridiron_functions::from_datafusion;
use gridiron_node::{Snapshot, Transaction};
use gridiron_shared::{Error, Result, SqlState, bail};

use crate::distribution::Network;
use crate::estimates::Statistics;
use crate::expressions::{deferred_error, unknown_value};
use crate::planner::{PhysicalPlan, Planner};
use crate::sources::{batches_source, stored_tables};
use crate::{QueryOptions, Rows, explain, optimizer};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Run,
    Explain,
    Analyze,
}

/// A subquery is known by its address, so that the copies of one expression share one value.
type SubqueryId = usize;

fn subquery_id(plan: &Arc<LogicalPlan>) -> SubqueryId {
    Arc::as_ptr(plan).addr()
}

pub(crate) struct Query {
    network: Arc<Network>,
    /// None where the plan reads no stored table.
    snapshot: Option<Snapshot>,
    options: QueryOptions,
    purpose: Purpose,
    /// The subqueries that have run. Holding them keeps their addresses from being used again.
    finished: Vec<Arc<LogicalPlan>>,
    scalars: HashMap<SubqueryId, Expr>,
    materialized: HashMap<TableReference, Arc<dyn TableSource>>,
    materialized_memory: MemoryReservation,
    subquery_lines: Vec<String>,
}

impl Query {
    pub async fn begin(
        network: Arc<Network>,
        plan: &LogicalPlan,
        transaction: &Transaction,
        options: QueryOptions,
    ) -> Result<Query> {
        let tables = stored_tables(plan).map_err(from_datafusion)?;
        let snapshot = if tables.is_empty() { None } else { Some(transaction.snapshot(&tables).await?) };
        Ok(Query {
            materialized_memory: MemoryConsumer::new("WITH query").register(network.context().memory_pool()),
            network,
            snapshot,
            options,
            purpose: Purpose::Run,
            finished: Vec::new(),
            scalars: HashMap::new(),
            materialized: HashMap::new(),
            subquery_lines: Vec::new(),
        })
    }

    pub async fn run(mut self, plan: LogicalPlan) -> Result<Rows> {
        let plan = self.plan(plan).await?;
        let (rows, _) = self.network.execute(&plan)?;
        Ok(rows.inspect(move |_| _ = &self).boxed())
    }

    pub async fn explain(mut self, plan: LogicalPlan, analyze: bool) -> Result<Vec<String>> {
        self.purpose = if analyze { Purpose::Analyze } else { Purpose::Explain };
        let started = Instant::now();
        let mut lines = self.consume(plan, |_| Ok(())).await?;
        lines.append(&mut self.subquery_lines);
        lines.extend(analyze.then(|| format!("Execution Time: {:.3} ms", started.elapsed().as_secs_f64() * 1e3)));
        Ok(lines)
    }

    async fn plan(&mut self, plan: LogicalPlan) -> Result<PhysicalPlan> {
        let plan = self.replace_subqueries(plan).await?;
        let node = self.network.node();
        let statistics = Statistics::gather(&plan, node, self.snapshot.as_ref()).await?;
        let plan = optimizer::optimize(plan, &statistics).map_err(from_datafusion)?;
        let planner = Planner::new(node, self.snapshot.as_ref(), &statistics, self.options);
        planner.finish(&plan, self.purpose == Purpose::Analyze).map_err(from_datafusion)
    }

    /// Hands each batch of the plan's result to `take`, unless it is only to be explained. Returns the explanation.
    async fn consume(
        &mut self,
        plan: LogicalPlan,
        mut take: impl FnMut(RecordBatch) -> Result<()> + Send,
    ) -> Result<Vec<String>> {
        let plan = self.plan(plan).await?;
        if self.purpose == Purpose::Explain {
            return Ok(explain::lines(&plan, None));
        }
        let (mut rows, measurements) = self.network.execute(&plan)?;
        while let Some(batch) = rows.try_next().await? {
            take(batch)?;
        }
        Ok(if self.purpose == Purpose::Analyze { explain::lines(&plan, Some(&measurements.lock())) } else { vec![] })
    }

    /// Runs the plan's scalar subqueries and run-once WITH queries, and puts their results in their places. Every node
    /// then sees one value, and filters can skip shards and blocks by it.
    fn replace_subqueries(&mut self, plan: LogicalPlan) -> BoxFuture<'_, Result<LogicalPlan>> {
        async move {
            let (scalars, materialized) = find_subqueries(&plan).map_err(from_datafusion)?;
            if scalars.is_empty() && materialized.is_empty() {
                return Ok(plan);
            }
            for SubqueryAlias { alias, input, schema, .. } in materialized {
                if !self.materialized.contains_key(&alias) {
                    let source = self.materialize(&input, schema.inner()).await?;
                    self.materialized.insert(alias, source);
                    self.finished.push(input);
                }
            }
            for subquery in scalars {
                if !self.scalars.contains_key(&subquery_id(&subquery)) {
                    let value = self.scalar(&subquery).await?;
                    self.scalars.insert(subquery_id(&subquery), value);
                    self.finished.push(subquery);
                }
            }
            Ok(plan.transform_down(|node| self.put_results(node)).map_err(from_datafusion)?.data)
        }
        .boxed()
    }

    async fn materialize(&mut self, subquery: &LogicalPlan, schema: &SchemaRef) -> Result<Arc<dyn TableSource>> {
        let (mut batches, memory) = (Vec::new(), self.materialized_memory.new_empty());
        let keep = |batch: RecordBatch| {
            memory.try_grow(get_record_batch_memory_size(&batch)).map_err(from_datafusion)?;
            let row_count = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            let renamed = RecordBatch::try_new_with_options(schema.clone(), batch.columns().to_vec(), &row_count);
            batches.push(renamed.map_err(Error::internal)?);
            Ok(())
        };
        let lines = self.consume(subquery.clone(), keep).await?;
        self.materialized_memory.grow(memory.free());
        self.describe_subquery("WITH query", lines);
        Ok(batches_source(schema.clone(), batches))
    }

    /// PostgreSQL runs a subquery only if a row needs it, so an error in its data waits for such a row.
    async fn scalar(&mut self, subquery: &LogicalPlan) -> Result<Expr> {
        let data_type = subquery.schema().field(0).data_type();
        let two_rows = LogicalPlanBuilder::from(subquery.clone()).limit(0, Some(2)).and_then(LogicalPlanBuilder::build);
        let mut value = None;
        let keep = |batch: RecordBatch| {
            for row in 0..batch.num_rows() {
                if value.replace(ScalarValue::try_from_array(batch.column(0), row).map_err(from_datafusion)?).is_some()
                {
                    bail!(CARDINALITY_VIOLATION, "more than one row returned by a subquery used as an expression");
                }
            }
            Ok(())
        };
        let expression = match self.consume(two_rows.map_err(from_datafusion)?, keep).await {
            Ok(lines) => {
                let number = self.describe_subquery("Subquery", lines);
                match value {
                    Some(value) => Ok(lit(value)),
                    None if self.purpose == Purpose::Explain => unknown_value(number, data_type),
                    None => ScalarValue::try_new_null(data_type).map(lit),
                }
            }
            Err(error) if is_about_data(error.state) => deferred_error(&error, data_type),
            Err(error) => return Err(error),
        };
        expression.map_err(from_datafusion)
    }

    /// Returns the subquery's number.
    fn describe_subquery(&mut self, kind: &str, lines: Vec<String>) -> usize {
        let number = self.finished.len() + 1;
        self.subquery_lines.push(format!("{kind} {number}, run first:"));
        self.subquery_lines.extend(lines.iter().map(|line| format!("  {line}")));
        number
    }

    fn put_results(&self, node: LogicalPlan) -> PlanResult<Transformed<LogicalPlan>> {
        if let Some(once) = run_once(&node) {
            let scan = LogicalPlanBuilder::scan(once.alias.clone(), self.materialized[&once.alias].clone(), None)?;
            return Ok(Transformed::yes(scan.build()?));
        }
        let names = NamePreserver::new(&node);
        node.map_expressions(|expression| {
            let name = names.save(&expression);
            let replaced = expression.transform_up(|expression| match &expression {
                Expr::ScalarSubquery(scalar) => {
                    Ok(Transformed::yes(self.scalars[&subquery_id(&scalar.subquery)].clone()))
                }
                _ => Ok(Transformed::no(expression)),
            })?;
            Ok(replaced.update_data(|expression| name.restore(expression)))
        })
    }
}

fn is_about_data(state: SqlState) -> bool {
    state == SqlState::CARDINALITY_VIOLATION || state.0.starts_with(b"22")
}

/// A WITH query whose uses must all see the same rows. The binder gives them one alias.
fn run_once(plan: &LogicalPlan) -> Option<&SubqueryAlias> {
    match plan {
        LogicalPlan::SubqueryAlias(subquery) if subquery.alias.table().starts_with(RUN_ONCE_PREFIX) => Some(subquery),
        _ => None,
    }
}

/// The scalar subqueries and the run-once WITH queries of a plan, without those that are within them.
fn find_subqueries(plan: &LogicalPlan) -> PlanResult<(Vec<Arc<LogicalPlan>>, Vec<SubqueryAlias>)> {
    let (mut scalars, mut materialized) = (Vec::new(), Vec::new());
    plan.apply(|node| {
        if let Some(once) = run_once(node) {
            materialized.push(once.clone());
            return Ok(TreeNodeRecursion::Jump);
        }
        node.apply_expressions(|expression| {
            expression.apply(|expression| {
                if let Expr::ScalarSubquery(scalar) = expression {
                    scalars.push(scalar.subquery.clone());
                }
                Ok(TreeNodeRecursion::Continue)
            })
        })
    })?;
    Ok((scalars, materialized))
}
