//! The operators that Gridiron adds to DataFusion's, and the one `ExecutionPlan` that carries them all.

mod candidates;
mod charging;
mod concatenation;
mod ordinals;
mod pacing;
mod recursion;
mod scan;

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties};
use futures::stream::BoxStream;

pub(crate) use self::candidates::candidate_keys;
pub(crate) use self::charging::Charging;
pub(crate) use self::concatenation::Concatenation;
pub(crate) use self::ordinals::OrdinalGrouping;
pub(crate) use self::pacing::{Pacing, Portioning};
pub(crate) use self::recursion::{Replay, RoundLimit};
pub(crate) use self::scan::{Scan, ScanTarget};
use crate::Plan;

pub(crate) type Batches = BoxStream<'static, Result<RecordBatch>>;

/// What an [`Operator`] does. Its `Display` is its line in EXPLAIN. Its state is shared by the copies of the operator
/// that DataFusion makes when it rewrites or restarts a plan.
pub(crate) trait Behaviour: fmt::Display + Send + Sync + 'static {
    fn execute(self: Arc<Self>, inputs: &[Plan], partition: usize, context: Arc<TaskContext>) -> Result<Batches>;

    fn metrics(&self) -> Option<MetricsSet> {
        None
    }
}

/// Unless it is told to, it claims nothing about its rows: no order, constants or statistics for DataFusion to rely on.
pub(crate) struct Operator<B> {
    pub behaviour: Arc<B>,
    inputs: Vec<Plan>,
    properties: Arc<PlanProperties>,
}

impl<B: Behaviour> Operator<B> {
    pub fn leaf(behaviour: Arc<B>, schema: SchemaRef, partitions: usize) -> Plan {
        Self::build(behaviour, Vec::new(), schema, partitions)
    }

    /// An operator with the columns and partitions of its input.
    pub fn over(behaviour: B, input: Plan) -> Plan {
        let (schema, partitions) = (input.schema(), partition_count(&input));
        Self::build(Arc::new(behaviour), vec![input], schema, partitions)
    }

    /// As [`Self::over`], for an operator above which the input's order is needed.
    pub fn over_sorted(behaviour: B, input: Plan) -> Plan {
        Arc::new(Operator {
            behaviour: Arc::new(behaviour),
            properties: input.properties().clone(),
            inputs: vec![input],
        })
    }

    fn build(behaviour: Arc<B>, inputs: Vec<Plan>, schema: SchemaRef, partitions: usize) -> Plan {
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(partitions),
            EmissionType::Incremental,
            Boundedness::Bounded,
        ));
        Arc::new(Operator { behaviour, inputs, properties })
    }
}

pub(crate) fn partition_count(plan: &Plan) -> usize {
    plan.output_partitioning().partition_count()
}

impl<B: Behaviour> fmt::Debug for Operator<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.behaviour.fmt(f)
    }
}

impl<B: Behaviour> DisplayAs for Operator<B> {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.behaviour.fmt(f)
    }
}

impl<B: Behaviour> ExecutionPlan for Operator<B> {
    fn name(&self) -> &str {
        std::any::type_name::<B>()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        self.inputs.iter().collect()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Operator { behaviour: self.behaviour.clone(), inputs, properties: self.properties.clone() }))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let batches = self.behaviour.clone().execute(&self.inputs, partition, context)?;
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.behaviour.metrics()
    }
}
