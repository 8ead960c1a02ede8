//! Reads this node's part of a table. The partitions take blocks from one queue, so they finish together.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::arrow::array::{ArrayRef, BooleanArray};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::{Column, Result, ScalarValue};
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_optimizer::pruning::{PruningPredicate, PruningPredicateBuilder};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use futures::{StreamExt, TryFutureExt, stream};
use gridiron_functions::{from_datafusion, to_datafusion};
use gridiron_node::{Node, Piece, ReadView};
use gridiron_shared::{Error, NodeId, ShardId, Table};
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use super::pacing::paced;
use super::{Batches, Behaviour, Operator, candidate_keys};
use crate::Plan;

/// What to read, as it travels to the nodes that read it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ScanTarget {
    pub table: Arc<Table>,
    pub columns: Vec<usize>,
    /// The shards that each node reads. A scan that lands on any other node fails.
    pub shards: BTreeMap<NodeId, Vec<ShardId>>,
    pub view: ReadView,
    pub partitions: usize,
}

pub(crate) struct Scan {
    pub target: ScanTarget,
    /// Over all the table's columns. It only skips blocks: some of the rows that are read may not pass it.
    pub filter: Option<Arc<dyn PhysicalExpr>>,
    node: Arc<Node>,
    schema: SchemaRef,
    queue: OnceCell<Arc<Queue>>,
    metrics: ExecutionPlanMetricsSet,
}

struct Queue {
    pieces: Vec<Piece>,
    /// A piece and one of its blocks.
    blocks: Vec<(usize, usize)>,
    next: AtomicUsize,
}

impl Scan {
    pub fn plan(node: Arc<Node>, target: ScanTarget, filter: Option<Arc<dyn PhysicalExpr>>) -> Result<Plan> {
        let (schema, partitions) = (Arc::new(target.table.arrow_schema().project(&target.columns)?), target.partitions);
        let scan =
            Scan { target, filter, node, schema: schema.clone(), queue: OnceCell::new(), metrics: Default::default() };
        Ok(Operator::leaf(Arc::new(scan), schema, partitions))
    }

    async fn fill_queue(&self) -> gridiron_shared::Result<Arc<Queue>> {
        let ScanTarget { table, shards, view, .. } = &self.target;
        let misplaced = || Error::internal(format!("a scan of {} reached a node that it was not for", table.name));
        let mut pieces = self.node.scan(table, shards.get(&self.node.id()).ok_or_else(misplaced)?, view).await?;
        let block_count: usize = pieces.iter().map(Piece::block_count).sum();
        let mut pruning = None;
        if let Some(filter) = &self.filter {
            match candidate_keys(filter, table, &table.primary_key) {
                Some(keys) => pieces = look_up(&pieces, &keys)?,
                None if block_count == 0 => {}
                None => {
                    pruning =
                        PruningPredicateBuilder::new().with_file_schema(table.arrow_schema()).build(filter.clone())
                }
            }
        }
        let mut blocks = Vec::new();
        for (position, piece) in pieces.iter().enumerate() {
            let wanted = match &pruning {
                Some(pruning) => pruning.prune(&Bounds::of(piece, pruning)?).map_err(from_datafusion)?,
                None => vec![true; piece.block_count()],
            };
            blocks.extend((0..piece.block_count()).filter(|&block| wanted[block]).map(|block| (position, block)));
        }
        MetricBuilder::new(&self.metrics)
            .global_counter("blocks_skipped")
            .add(block_count.saturating_sub(blocks.len()));
        Ok(Arc::new(Queue { pieces, blocks, next: AtomicUsize::new(0) }))
    }
}

fn look_up(pieces: &[Piece], keys: &[ArrayRef]) -> gridiron_shared::Result<Vec<Piece>> {
    let mut found = Vec::new();
    for row in 0..keys[0].len() {
        let key: Vec<_> = keys.iter().map(|column| column.slice(row, 1)).collect();
        for piece in pieces {
            found.extend(Some(piece.with_key(&key)?).filter(|narrowed| narrowed.block_count() > 0));
        }
    }
    Ok(found)
}

impl Behaviour for Scan {
    fn execute(self: Arc<Self>, _: &[Plan], partition: usize, _: Arc<TaskContext>) -> Result<Batches> {
        let rows = MetricBuilder::new(&self.metrics).output_rows(partition);
        let blocks = MetricBuilder::new(&self.metrics).counter("blocks_read", partition);
        let batches = async move {
            let queue = self.queue.get_or_try_init(|| self.fill_queue()).await.map_err(to_datafusion)?.clone();
            Ok(stream::iter(std::iter::from_fn(move || {
                let &(piece, block) = queue.blocks.get(queue.next.fetch_add(1, Ordering::Relaxed))?;
                blocks.add(1);
                let batch = queue.pieces[piece].read(block, &self.target.columns, &self.schema);
                Some(batch.inspect(|batch| rows.add(batch.num_rows())).map_err(to_datafusion))
            })))
        };
        Ok(paced(batches.try_flatten_stream().boxed()))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}

impl fmt::Display for Scan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ScanTarget { table, shards, .. } = &self.target;
        let columns: Vec<_> = self.schema.fields().iter().map(|field| field.name().as_str()).collect();
        write!(f, "Scan: {}, columns=[{}], ", table.name, columns.join(", "))?;
        if table.is_replicated() {
            f.write_str("replicated")?;
        } else {
            write!(f, "shards={}", shards.values().map(Vec::len).sum::<usize>())?;
        }
        match &self.filter {
            Some(filter) if candidate_keys(filter, table, &table.primary_key).is_some() => f.write_str(", by key"),
            _ => Ok(()),
        }
    }
}

/// The least and greatest values in each block of a piece, for the columns that a filter names.
struct Bounds {
    columns: HashMap<String, (ArrayRef, ArrayRef)>,
    block_count: usize,
}

impl Bounds {
    fn of(piece: &Piece, pruning: &PruningPredicate) -> gridiron_shared::Result<Bounds> {
        let mut columns = HashMap::new();
        for column in collect_columns(pruning.orig_expr()) {
            columns.extend(piece.bounds(column.index())?.map(|bounds| (column.name().to_owned(), bounds)));
        }
        Ok(Bounds { columns, block_count: piece.block_count() })
    }
}

impl PruningStatistics for Bounds {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        self.columns.get(&column.name).map(|(least, _)| least.clone())
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        self.columns.get(&column.name).map(|(_, greatest)| greatest.clone())
    }

    fn num_containers(&self) -> usize {
        self.block_count
    }

    fn null_counts(&self, _: &Column) -> Option<ArrayRef> {
        None
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        None
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
