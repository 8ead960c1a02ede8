//! What stands for a scalar subquery that has no value: one that failed, or that EXPLAIN has not run.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, lit,
};
use gridiron_functions::to_datafusion;
use gridiron_shared::Error;

/// An expression of `data_type` that fails with `error` if any row needs its value.
pub(crate) fn deferred_error(error: &Error, data_type: &DataType) -> Result<Expr> {
    let text = serde_json::to_string(error).map_err(|cause| to_datafusion(Error::internal(cause)))?;
    Ok(RAISE.call(vec![lit(ScalarValue::try_new_null(data_type)?), lit(text)]))
}

/// An expression of `data_type` that EXPLAIN shows with the subquery's number. It is NULL to the planner.
pub(crate) fn unknown_value(number: usize, data_type: &DataType) -> Result<Expr> {
    Ok(RAISE.call(vec![lit(ScalarValue::try_new_null(data_type)?), lit(number as u64)]))
}

pub(crate) static RAISE: LazyLock<Arc<ScalarUDF>> =
    LazyLock::new(|| Arc::new(ScalarUDF::from(Raise(Signature::any(2, Volatility::Immutable)))));

/// Takes a NULL of the type that it stands for, and either an error as JSON or the subquery's number.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Raise(Signature);

impl ScalarUDFImpl for Raise {
    fn name(&self) -> &str {
        "subquery"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, argument_types: &[DataType]) -> Result<DataType> {
        Ok(argument_types[0].clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        match call.args.as_slice() {
            [_, ColumnarValue::Scalar(ScalarValue::Utf8(Some(text)))] if call.number_rows > 0 => {
                Err(to_datafusion(serde_json::from_str(text).unwrap_or_else(Error::internal)))
            }
            _ => Ok(ColumnarValue::Scalar(ScalarValue::try_new_null(call.return_type())?)),
        }
    }
}
