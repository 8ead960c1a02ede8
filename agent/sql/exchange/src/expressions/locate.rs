//! The function that names the node of each affinity key.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::StringArray;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue, internal_datafusion_err, internal_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, lit,
};
use gridiron_functions::Typed;
use gridiron_node::shards_of;
use gridiron_shared::SqlType;

/// The entry of `by_shard` for the shard of `key`, which has the types of a table's affinity key.
pub fn locate(key: Vec<Typed>, by_shard: Vec<String>) -> Typed {
    let (values, types): (Vec<Expr>, Vec<SqlType>) = key.into_iter().map(|part| (part.expr, part.ty)).unzip();
    let layout = lit(serde_json::json!([types, by_shard]).to_string());
    Typed::new(LOCATE.call(std::iter::once(layout).chain(values).collect()), SqlType::Text)
}

pub(crate) static LOCATE: LazyLock<Arc<ScalarUDF>> =
    LazyLock::new(|| Arc::new(ScalarUDF::from(Locate(Signature::variadic_any(Volatility::Immutable)))));

/// Takes the key's types and each shard's node as JSON, and then the key.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Locate(Signature);

impl ScalarUDFImpl for Locate {
    fn name(&self) -> &str {
        "locate"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Utf8)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let [ColumnarValue::Scalar(ScalarValue::Utf8(Some(layout))), key @ ..] = call.args.as_slice() else {
            return internal_err!("locate was given no layout");
        };
        let (types, by_shard): (Vec<SqlType>, Vec<String>) =
            serde_json::from_str(layout).map_err(|cause| internal_datafusion_err!("{cause}"))?;
        let arrays = (key.iter().zip(&types))
            .map(|(part, ty)| Ok(cast(&part.to_array(call.number_rows)?, &ty.arrow_type())?))
            .collect::<Result<Vec<_>>>()?;
        let shards = shards_of(&types.iter().zip(&arrays).collect::<Vec<_>>(), by_shard.len());
        let nodes: StringArray = (shards.iter().enumerate())
            .map(|(row, shard)| {
                by_shard.get(usize::from(shard.0)).filter(|_| arrays.iter().all(|part| part.is_valid(row)))
            })
            .collect();
        Ok(ColumnarValue::Array(Arc::new(nodes)))
    }
}
