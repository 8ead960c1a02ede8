//! Everything between a bound plan and its rows, on one node or many.
#![allow(unused_variables, clippy::unused_async)]

use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::{DataFusionError, ScalarValue};
use datafusion::logical_expr::{Expr, LogicalPlan, TableSource};
use futures::stream::BoxStream;
use gridiron_node::{Node, Transaction};
use gridiron_shared::{Error, Result, Table};

/// A query's result. It holds the query's snapshot, and dropping it cancels the work on every node.
pub type Rows = BoxStream<'static, Result<RecordBatch>>;

/// What a connection's settings change about a query.
#[derive(Clone, Copy, Debug, Default)]
pub struct QueryOptions {
    /// Read only this node's primaries, and replicated tables whole.
    pub local: bool,
}

/// Runs the queries that this node coordinates, and its part of the others'.
pub struct Engine;

impl Engine {
    /// Starts the query threads and serves other nodes. Queries share `memory_limit_bytes`, and spill under `data_dir`.
    pub fn start(node: Arc<Node>, data_dir: &Path, memory_limit_bytes: usize) -> Result<Arc<Engine>> {
        todo!()
    }

    /// Takes a snapshot of the plan's tables and starts the query. The plan must be exactly typed, since no coercion
    /// is applied, and must carry every setting that it depends on, such as the time zone, as a literal.
    pub async fn run(&self, plan: LogicalPlan, transaction: &Transaction, options: QueryOptions) -> Result<Rows> {
        todo!()
    }

    /// The lines of EXPLAIN. With `analyze` it runs the query, and adds what each operator did.
    pub async fn explain(
        &self,
        plan: LogicalPlan,
        transaction: &Transaction,
        options: QueryOptions,
        analyze: bool,
    ) -> Result<Vec<String>> {
        todo!()
    }
}

/// The value of an expression with no column, subquery or parameter, computed on the calling thread.
pub fn evaluate_constant(expression: &Expr) -> Result<ScalarValue> {
    todo!()
}

/// A stored table, for `LogicalPlanBuilder::scan`. Its schema is `table.arrow_schema()`.
pub fn table_source(table: Arc<Table>) -> Arc<dyn TableSource> {
    todo!()
}

/// Rows that only the coordinator has, such as a system view's. A plan with no stored table needs no cluster.
pub fn rows_source(rows: RecordBatch) -> Arc<dyn TableSource> {
    todo!()
}

/// The error for a user: one of ours that DataFusion carried as `External`, or else the nearest SQLSTATE.
pub fn user_error(error: DataFusionError) -> Error {
    todo!()
}
