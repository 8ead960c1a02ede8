//! The one kind of scalar function that DataFusion sees.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, new_empty_array};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{ScalarValue, internal_datafusion_err};
use datafusion::error::{DataFusionError, Result as DataFusionResult};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use gridiron_shared::Result;

use super::Batch;
use crate::to_datafusion;

pub(crate) type Body = fn(&Batch) -> Result<ArrayRef>;

/// How a kernel's result type follows from its arguments' types.
#[derive(Clone, Debug)]
pub(crate) enum Returns {
    Always(DataType),
    First,
    /// The last argument is a NULL whose only job is to have the type.
    Last,
    Derived(fn(&[DataType]) -> Option<DataType>),
}

#[derive(Debug)]
pub(super) struct Kernel {
    pub name: String,
    pub signature: Signature,
    pub returns: Returns,
    pub body: Body,
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl Kernel {
    fn is_volatile(&self) -> bool {
        self.signature.volatility == Volatility::Volatile
    }

    fn of_constants<'a>(&self, values: impl Iterator<Item = &'a ScalarValue>) -> DataFusionResult<ScalarValue> {
        let arguments: Vec<ArrayRef> = values.map(ScalarValue::to_array).collect::<DataFusionResult<_>>()?;
        let types: Vec<DataType> = arguments.iter().map(|argument| argument.data_type().clone()).collect();
        let batch = Batch { arguments, rows: 1, result_type: self.return_type(&types)? };
        ScalarValue::try_from_array(&(self.body)(&batch).map_err(to_datafusion)?, 0)
    }
}

impl ScalarUDFImpl for Kernel {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> DataFusionResult<DataType> {
        let result = match &self.returns {
            Returns::Always(result) => Some(result.clone()),
            Returns::First => arguments.first().cloned(),
            Returns::Last => arguments.last().cloned(),
            Returns::Derived(derive) => derive(arguments),
        };
        result.ok_or_else(|| internal_datafusion_err!("{} does not take {arguments:?}", self.name))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> DataFusionResult<ColumnarValue> {
        // DataFusion's optimiser tries conditions on a column of no type, and takes an error to mean "unknown".
        if call.args.iter().any(|value| value.data_type() == DataType::Null) {
            return Err(DataFusionError::Plan(format!("{} needs typed arguments", self.name)));
        }
        let result_type = call.return_type().clone();
        // With no row there is nothing to fail, even if the arguments are constants.
        if call.number_rows == 0 {
            return Ok(ColumnarValue::Array(new_empty_array(&result_type)));
        }
        let is_constant =
            !self.is_volatile() && call.args.iter().all(|value| matches!(value, ColumnarValue::Scalar(_)));
        let arguments = call.args.into_iter().map(|value| value.into_array(1)).collect::<DataFusionResult<_>>()?;
        let rows = if is_constant { 1 } else { call.number_rows };
        let result = (self.body)(&Batch { arguments, rows, result_type }).map_err(to_datafusion)?;
        if is_constant {
            return ScalarValue::try_from_array(&result, 0).map(ColumnarValue::Scalar);
        }
        Ok(ColumnarValue::Array(result))
    }
}

/// A call of a kernel, or its value if the arguments are constants and it does not fail.
pub(crate) fn folded(function: &Arc<ScalarUDF>, arguments: Vec<Expr>) -> Expr {
    if let Some(kernel) = function.inner().downcast_ref::<Kernel>()
        && !kernel.is_volatile()
        && arguments.iter().all(|argument| argument.as_literal().is_some())
        && let Ok(value) = kernel.of_constants(arguments.iter().filter_map(Expr::as_literal))
    {
        return Expr::Literal(value, None);
    }
    Expr::ScalarFunction(ScalarFunction::new_udf(function.clone(), arguments))
}

/// Whether evaluating the expression could fail. Of what we build, only kernels can.
pub(crate) fn calls_kernel(expr: &Expr) -> bool {
    expr.exists(|part| Ok(matches!(part, Expr::ScalarFunction(_)))).unwrap_or(true)
}
