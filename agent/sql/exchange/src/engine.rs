//! The threads, memory and connections that a node's queries share.

use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::execution::TaskContext;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::prelude::SessionConfig;
use futures::stream::BoxStream;
use futures::{StreamExt, TryFutureExt, future, stream};
use gridiron_functions::from_datafusion;
use gridiron_membership::Membership;
use gridiron_node::{Node, Transaction};
use gridiron_shared::{Error, Result};
use rustix::process::{getpriority_process, setpriority_process};
use rustix::thread::gettid;
use tokio::runtime::{Handle, Runtime};
use tokio_util::task::AbortOnDropHandle;

use crate::distribution::Network;
use crate::expressions::{OPTIONS, unaliased};
use crate::limits::MAX_SPILL_BYTES;
use crate::memory::Pool;
use crate::query::Query;
use crate::sources::{Contents, contents, scanned_columns};
use crate::streams::spawn_stream;

/// Plans and expressions are walked by recursion. Only the pages that a query touches take memory.
const STACK_BYTES: usize = 64 << 20;

/// Queries give way to leases, commits and replication, yet keep a third of a share against other programs.
const EXTRA_NICENESS: i32 = 5;

/// How many spill files are merged at once. With no bound, one core's merge takes all the memory that is left.
const MERGED_SPILL_FILES: usize = 8;

/// A query's result. It holds the query's snapshot, and dropping it cancels the work on every node.
pub type Rows = BoxStream<'static, Result<RecordBatch>>;

/// What a connection's settings change about a query.
#[derive(Clone, Copy, Debug, Default)]
pub struct QueryOptions {
    /// Read only this node's primaries, and replicated tables whole.
    pub local: bool,
}

/// Runs the queries that this node coordinates, and its part of the others'.
pub struct Engine {
    network: Arc<Network>,
    threads: Handle,
    /// Taken on drop, since a runtime cannot wait for its threads from within another.
    runtime: Option<Runtime>,
}

impl Engine {
    /// Starts the query threads and serves other nodes. Queries share `memory_limit_bytes`, and spill under `data_dir`.
    pub fn start(
        node: Arc<Node>,
        membership: Arc<Membership>,
        data_dir: &Path,
        memory_limit_bytes: usize,
    ) -> Result<Arc<Engine>> {
        let spill_dir = data_dir.join("spill");
        match fs::remove_dir_all(&spill_dir) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                return Err(Error::io(format!("could not clear {}", spill_dir.display()), &cause));
            }
            _ => {}
        }
        let resources = RuntimeEnvBuilder::new()
            .with_memory_pool(Arc::new(Pool::new(memory_limit_bytes)))
            .with_temp_file_path(spill_dir)
            .with_max_temp_directory_size(MAX_SPILL_BYTES)
            .with_max_spill_merge_fan_in(MERGED_SPILL_FILES)
            .build_arc()
            .map_err(from_datafusion)?;
        let niceness = getpriority_process(None).unwrap_or(0) + EXTRA_NICENESS;
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .thread_name("query")
            .thread_stack_size(STACK_BYTES)
            // On Linux a priority belongs to one thread. Lowering one's own is always allowed.
            .on_thread_start(move || _ = setpriority_process(Some(gettid()), niceness))
            .enable_all()
            .build()
            .map_err(|cause| Error::io("could not start the query threads", &cause))?;
        let context = task_context(SessionConfig::from(OPTIONS.as_ref().clone()), resources);
        let network = {
            let _on_query_threads = runtime.enter();
            Network::start(node, membership, Arc::new(context))
        };
        Ok(Arc::new(Engine { network, threads: runtime.handle().clone(), runtime: Some(runtime) }))
    }

    pub fn threads(&self) -> &Handle {
        &self.threads
    }

    /// Takes a snapshot of the plan's tables and starts the query. The plan must be exactly typed, since no coercion
    /// is applied, and must carry every setting that it depends on, such as the time zone, as a literal.
    pub async fn run(&self, plan: LogicalPlan, transaction: &Transaction, options: QueryOptions) -> Result<Rows> {
        if let Some(rows) = rows_at_hand(&plan) {
            return Ok(stream::iter([Ok(rows)]).boxed());
        }
        let query = Query::begin(self.network.clone(), &plan, transaction, options).await?;
        Ok(spawn_stream(&self.threads, query.run(plan).try_flatten_stream(), future::pending()))
    }

    /// The lines of EXPLAIN. With `analyze` it runs the query, and adds what each operator did.
    pub async fn explain(
        &self,
        plan: LogicalPlan,
        transaction: &Transaction,
        options: QueryOptions,
        analyze: bool,
    ) -> Result<Vec<String>> {
        let query = Query::begin(self.network.clone(), &plan, transaction, options).await?;
        AbortOnDropHandle::new(self.threads.spawn(query.explain(plan, analyze))).await.map_err(Error::internal)?
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

/// A context with no functions in it: an expression holds those that it calls.
pub(crate) fn task_context(config: SessionConfig, resources: Arc<RuntimeEnv>) -> TaskContext {
    TaskContext::new(None, String::new(), config, [].into(), [].into(), [].into(), [].into(), resources)
}

/// The answer to a query that computes nothing, such as `SELECT 1` or a plain read of a system view. It needs no query
/// thread, so it is quick however busy they are.
fn rows_at_hand(plan: &LogicalPlan) -> Option<RecordBatch> {
    let options = |rows| RecordBatchOptions::new().with_row_count(Some(rows));
    let schema = plan.schema().inner().clone();
    match plan {
        LogicalPlan::EmptyRelation(empty) => {
            RecordBatch::try_new_with_options(schema, vec![], &options(empty.produce_one_row.into())).ok()
        }
        LogicalPlan::TableScan(scan) => match contents(scan)? {
            Contents::Rows(batches) if batches.len() == 1 => batches[0].project(&scanned_columns(scan)).ok(),
            _ => None,
        },
        LogicalPlan::Projection(projection) => {
            let input = rows_at_hand(&projection.input)?;
            let column = |expression| match unaliased(expression) {
                Expr::Column(name) => {
                    Some(input.column(projection.input.schema().maybe_index_of_column(name)?).clone())
                }
                Expr::Literal(value, _) if input.num_rows() == 1 => value.to_array().ok(),
                _ => None,
            };
            let columns = projection.expr.iter().map(column).collect::<Option<_>>()?;
            RecordBatch::try_new_with_options(schema, columns, &options(input.num_rows())).ok()
        }
        _ => None,
    }
}
