//! Encodes a task's plan for another node: DataFusion's protobuf, with our own operators and functions within it.

use std::cell::Cell;
use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::datatypes::Schema;
use datafusion::common::{DataFusionError, Result, internal_datafusion_err, internal_err};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{AggregateUDF, ScalarUDF, WindowUDF};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr_common::physical_expr::proto_decode::PhysicalExprDecodeCtx;
use datafusion::physical_expr_common::physical_expr::proto_encode::PhysicalExprEncodeCtx;
use datafusion_distributed::DistributedCodec;
use datafusion_proto::physical_plan::to_proto::serialize_physical_expr_with_converter;
use datafusion_proto::physical_plan::{
    PhysicalExtensionCodec, PhysicalPlanDecodeContext, PhysicalPlanNodeExt, PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf::physical_expr_node::ExprType;
use datafusion_proto::protobuf::physical_plan_node::PhysicalPlanType;
use datafusion_proto::protobuf::{
    PhysicalExprNode, PhysicalExtensionExprNode, PhysicalExtensionNode, PhysicalPlanNode,
};
use gridiron_functions::{aggregate_functions, scalar_functions, window_functions};
use gridiron_node::Node;
use prost::Message;
use serde::{Deserialize, Serialize};

use super::Stage;
use super::task::Task;
use crate::Plan;
use crate::expressions::{LOCATE, RAISE, ShortCircuit};
use crate::operators::{Charging, Concatenation, Operator, OrdinalGrouping, Pacing, Portioning, Scan, ScanTarget};

type Operand = Arc<dyn PhysicalExpr>;

/// Raised whenever a node of an earlier version would misread a plan.
const FORMAT_VERSION: u8 = 1;

/// An operator that is not DataFusion's.
#[derive(Serialize, Deserialize)]
enum Encoded {
    Task { version: u8, plan: Vec<u8> },
    Exchange(Vec<u8>),
    Stage(Stage),
    Scan { target: ScanTarget, filter: Option<Vec<u8>> },
    OrdinalGrouping,
    Pacing,
    Charging,
    Portioning,
    Concatenation,
}

pub(super) struct Codec {
    pub node: Arc<Node>,
    /// What holds the plan that this codec decodes.
    pub task: Option<Arc<Task>>,
}

impl fmt::Debug for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Codec")
    }
}

fn malformed(cause: impl fmt::Display) -> DataFusionError {
    internal_datafusion_err!("malformed plan: {cause}")
}

impl PhysicalExtensionCodec for Codec {
    fn try_encode(
        &self,
        plan: Plan,
        bytes: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let encoded = if let Some(task) = plan.downcast_ref::<Operator<Task>>() {
            let plan = Flattener::default().execution_plan_to_proto(&task.behaviour.plan()?, self)?;
            Encoded::Task { version: FORMAT_VERSION, plan: plan.encode_to_vec() }
        } else if let Some(stage) = plan.downcast_ref::<Operator<Stage>>() {
            Encoded::Stage(Stage::clone(&stage.behaviour))
        } else if let Some(scan) = plan.downcast_ref::<Operator<Scan>>() {
            let Scan { target, filter, .. } = &*scan.behaviour;
            let filter = filter.as_ref().map(|filter| converter.physical_expr_to_proto(filter, self)).transpose()?;
            Encoded::Scan { target: target.clone(), filter: filter.map(|filter| filter.encode_to_vec()) }
        } else if plan.is::<Operator<OrdinalGrouping>>() {
            Encoded::OrdinalGrouping
        } else if plan.is::<Operator<Pacing>>() {
            Encoded::Pacing
        } else if plan.is::<Operator<Concatenation>>() {
            Encoded::Concatenation
        } else if plan.is::<Operator<Portioning>>() {
            Encoded::Portioning
        } else if plan.is::<Operator<Charging>>() {
            Encoded::Charging
        } else {
            let mut exchange = Vec::new();
            DistributedCodec.try_encode(plan, &mut exchange, converter)?;
            Encoded::Exchange(exchange)
        };
        bytes.extend(postcard::to_stdvec(&encoded).map_err(malformed)?);
        Ok(())
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Plan],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        let decoding = PhysicalPlanDecodeContext::new(context, self);
        match (postcard::from_bytes(bytes).map_err(malformed)?, inputs, &self.task) {
            (Encoded::Task { version: FORMAT_VERSION, plan }, [], Some(task)) => {
                let plan = PhysicalPlanNode::decode(plan.as_slice()).map_err(malformed)?;
                Ok(task.clone().holding(Flattener::default().proto_to_execution_plan(&plan, &decoding)?))
            }
            (Encoded::Exchange(bytes), ..) => DistributedCodec.try_decode(&bytes, inputs, context, converter),
            (Encoded::Stage(stage), [input], _) => Ok(Operator::over(stage, input.clone())),
            (Encoded::Scan { target, filter }, [], _) => {
                let filter = filter.map(|filter| {
                    let filter = PhysicalExprNode::decode(filter.as_slice()).map_err(malformed)?;
                    converter.proto_to_physical_expr(&filter, &target.table.arrow_schema(), &decoding)
                });
                Scan::plan(self.node.clone(), target, filter.transpose()?)
            }
            (Encoded::OrdinalGrouping, [input], _) => Ok(Operator::over(OrdinalGrouping, input.clone())),
            (Encoded::Pacing, [input], _) => Ok(Operator::over(Pacing, input.clone())),
            (Encoded::Portioning, [input], _) => Ok(Operator::over(Portioning, input.clone())),
            (Encoded::Concatenation, [input], _) => Ok(Concatenation::plan(input.clone())),
            (Encoded::Charging, [input], _) => Ok(Operator::over_sorted(Charging, input.clone())),
            _ => internal_err!("a node was sent a plan that is not of format {FORMAT_VERSION}"),
        }
    }

    fn try_encode_expr(&self, expression: &Operand, bytes: &mut Vec<u8>, _: &PhysicalExprEncodeCtx<'_>) -> Result<()> {
        let Some(connective) = expression.downcast_ref::<ShortCircuit>() else { return internal_err!("unknown kind") };
        bytes.push(connective.decisive.into());
        Ok(())
    }

    fn try_decode_expr(&self, bytes: &[u8], operands: &[Operand], _: &PhysicalExprDecodeCtx<'_>) -> Result<Operand> {
        ShortCircuit::over(bytes == [1], operands)
    }

    fn try_decode_udf(&self, name: &str, _: &[u8]) -> Result<Arc<ScalarUDF>> {
        static ALL: Registry<ScalarUDF> = LazyLock::new(|| {
            by_name([scalar_functions(), vec![LOCATE.clone(), RAISE.clone()]].concat(), ScalarUDF::name)
        });
        find(&ALL, name)
    }

    fn try_decode_udaf(&self, name: &str, _: &[u8]) -> Result<Arc<AggregateUDF>> {
        static ALL: Registry<AggregateUDF> = LazyLock::new(|| by_name(aggregate_functions(), AggregateUDF::name));
        find(&ALL, name)
    }

    fn try_decode_udwf(&self, name: &str, _: &[u8]) -> Result<Arc<WindowUDF>> {
        static ALL: Registry<WindowUDF> = LazyLock::new(|| by_name(window_functions(), WindowUDF::name));
        find(&ALL, name)
    }
}

type Registry<F> = LazyLock<HashMap<String, Arc<F>>>;

fn by_name<F>(functions: Vec<Arc<F>>, name: fn(&F) -> &str) -> HashMap<String, Arc<F>> {
    functions.into_iter().map(|function| (name(&function).to_owned(), function)).collect()
}

fn find<F>(registry: &Registry<F>, name: &str) -> Result<Arc<F>> {
    registry.get(name).cloned().ok_or_else(|| malformed(format!("no function {name}")))
}

/// prost refuses messages that nest more than 100 deep. At every few levels this encodes an operator or an expression
/// by itself and nests only its bytes, as an extension with one empty input, which no real extension has.
#[derive(Default)]
struct Flattener {
    depth: Cell<usize>,
}

impl Flattener {
    /// Each of these is up to three levels of messages, and one of our own operators may lie between any two.
    const LEVELS: usize = 8;

    fn nested<M: Message>(&self, encode: impl FnOnce() -> Result<M>, wrap: impl FnOnce(Vec<u8>) -> M) -> Result<M> {
        let depth = self.depth.replace(self.depth.get() + 1);
        let message = encode();
        self.depth.set(depth);
        if depth % Self::LEVELS == Self::LEVELS - 1 { Ok(wrap(message?.encode_to_vec())) } else { message }
    }
}

impl PhysicalProtoConverterExtension for Flattener {
    fn execution_plan_to_proto(&self, plan: &Plan, codec: &dyn PhysicalExtensionCodec) -> Result<PhysicalPlanNode> {
        self.nested(
            || PhysicalPlanNode::try_from_physical_plan_with_converter(plan.clone(), codec, self),
            |node| {
                let extension = PhysicalExtensionNode { node, inputs: vec![PhysicalPlanNode::default()] };
                PhysicalPlanNode { physical_plan_type: Some(PhysicalPlanType::Extension(extension)) }
            },
        )
    }

    fn proto_to_execution_plan(
        &self,
        plan: &PhysicalPlanNode,
        context: &PhysicalPlanDecodeContext<'_>,
    ) -> Result<Plan> {
        match &plan.physical_plan_type {
            Some(PhysicalPlanType::Extension(extension)) if extension.inputs == [PhysicalPlanNode::default()] => {
                let plan = PhysicalPlanNode::decode(extension.node.as_slice()).map_err(malformed)?;
                self.default_proto_to_execution_plan(&plan, context)
            }
            _ => self.default_proto_to_execution_plan(plan, context),
        }
    }

    fn physical_expr_to_proto(
        &self,
        expression: &Arc<dyn PhysicalExpr>,
        codec: &dyn PhysicalExtensionCodec,
    ) -> Result<PhysicalExprNode> {
        self.nested(
            || serialize_physical_expr_with_converter(expression, codec, self),
            |expr| {
                let extension = PhysicalExtensionExprNode { expr, inputs: vec![PhysicalExprNode::default()] };
                PhysicalExprNode { expr_id: None, expr_type: Some(ExprType::Extension(extension)) }
            },
        )
    }

    fn proto_to_physical_expr(
        &self,
        expression: &PhysicalExprNode,
        schema: &Schema,
        context: &PhysicalPlanDecodeContext<'_>,
    ) -> Result<Arc<dyn PhysicalExpr>> {
        match &expression.expr_type {
            Some(ExprType::Extension(extension)) if extension.inputs == [PhysicalExprNode::default()] => {
                let expression = PhysicalExprNode::decode(extension.expr.as_slice()).map_err(malformed)?;
                self.default_proto_to_physical_expr(&expression, schema, context)
            }
            _ => self.default_proto_to_physical_expr(expression, schema, context),
        }
    }
}
