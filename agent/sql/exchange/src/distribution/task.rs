//! One node's run of one stage.
//!
//! datafusion-distributed keeps a plan in a cache that lets go of it at some later time, with its hash tables and its
//! running shuffles. So all that it is given is this leaf, which holds the plan until the coordinator's call closes.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use futures::{StreamExt, TryStreamExt};
use gridiron_functions::{from_datafusion, to_datafusion};
use gridiron_shared::{Error, SqlState};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::Measurements;
use crate::Plan;
use crate::limits::MAX_REMOTE_ERROR_TEXT_BYTES;
use crate::operators::{Batches, Behaviour, Operator, partition_count};
use crate::streams::spawn_stream;

/// The metrics that EXPLAIN ANALYZE shows, each with its name there and the divisor that gives its unit.
const SHOWN_METRICS: [(&str, &str, usize); 6] = [
    ("output_rows", "rows", 1),
    ("elapsed_compute", "microseconds", 1000),
    ("blocks_read", "blocks_read", 1),
    ("blocks_skipped", "blocks_skipped", 1),
    ("output_bytes", "bytes", 1),
    ("spilled_bytes", "spilled_bytes", 1),
];

#[derive(Default)]
pub(super) struct Task {
    plan: Mutex<Option<Plan>>,
    ended: CancellationToken,
}

/// Ends its task when it is dropped.
pub(super) struct Lifetime(pub Arc<Task>);

impl Drop for Lifetime {
    fn drop(&mut self) {
        self.0.ended.cancel();
        self.0.plan.lock().take();
    }
}

impl Task {
    /// The leaf that stands for `plan`.
    pub fn holding(self: Arc<Self>, plan: Plan) -> Plan {
        let (schema, partitions) = (plan.schema(), partition_count(&plan));
        *self.plan.lock() = Some(plan);
        Operator::leaf(self, schema, partitions)
    }

    pub fn plan(&self) -> Result<Plan> {
        self.plan.lock().clone().ok_or_else(|| to_datafusion(abandoned()))
    }
}

fn abandoned() -> Error {
    Error::new(SqlState::CONNECTION_FAILURE, "a node lost contact with the query's coordinator")
}

impl Behaviour for Task {
    fn execute(self: Arc<Self>, _: &[Plan], partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let batches = self.plan()?.execute(partition, context)?.map_err(from_datafusion);
        let ended = async move {
            self.ended.cancelled().await;
            abandoned()
        };
        Ok(spawn_stream(&Handle::current(), batches, ended).map_err(portable).boxed())
    }

    /// Those of the whole plan, each named by its operator's position in a walk from the top.
    fn metrics(&self) -> Option<MetricsSet> {
        let (all, mut position) = (ExecutionPlanMetricsSet::new(), 0);
        let note = |operator: &Plan| {
            let metrics = operator.metrics().unwrap_or_default();
            for (name, shown_as, divisor) in SHOWN_METRICS {
                let Some(sum) = metrics.sum(|metric| metric.value().name() == name) else { continue };
                let is_worth_showing = match name {
                    "output_bytes" => {
                        datafusion_distributed::NetworkBoundaryExt::is_network_boundary(operator.as_ref())
                    }
                    "spilled_bytes" => sum.as_usize() > 0,
                    _ => true,
                };
                if is_worth_showing {
                    MetricBuilder::new(&all)
                        .global_counter(format!("{position} {shown_as}"))
                        .add(sum.as_usize() / divisor);
                }
            }
            position += 1;
            Ok(TreeNodeRecursion::Continue)
        };
        self.plan().ok()?.apply(note).ok()?;
        Some(all.clone_inner())
    }
}

/// Adds what [`Task::metrics`] gave on one node.
pub(super) fn add_measurements(measurements: &mut Measurements, stage: usize, metrics: &MetricsSet) {
    for value in metrics.iter().map(|metric| metric.value()) {
        if let Some((position, name)) = value.name().split_once(' ')
            && let Ok(position) = position.parse()
        {
            *measurements.entry((stage, position)).or_default().entry(name.to_owned()).or_default() += value.as_usize();
        }
    }
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Task")
    }
}

fn portable(mut error: Error) -> DataFusionError {
    let report = &mut *error;
    let optional = [&mut report.detail, &mut report.hint, &mut report.context].into_iter().flatten();
    for text in optional.chain([&mut report.message]).filter(|text| text.len() > MAX_REMOTE_ERROR_TEXT_BYTES) {
        text.replace_range(text.floor_char_boundary(MAX_REMOTE_ERROR_TEXT_BYTES).., "...");
    }
    to_datafusion(error)
}
