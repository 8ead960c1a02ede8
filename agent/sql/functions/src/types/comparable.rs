//! Keys on which Arrow's equality and order are PostgreSQL's.
//!
//! Arrow tells `1.5` from `1.50`, `'1 day'` from `'24 hours'` and `-0` from `0`, and puts an array's NULLs first.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, FixedSizeBinaryArray};
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Float32Type, Float64Type, IntervalMonthDayNanoType};
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::logical_expr::Expr;
use gridiron_shared::types::{NUMERIC_BYTES, NUMERIC_VALUE_BYTES};
use gridiron_shared::{Result, SqlType};

use crate::Typed;
use crate::errors::OrOurs;
use crate::kernels::{Batch, Catalog, Interval, Returns, apply, reader};

const NUMERIC_WIDTH: i32 = NUMERIC_BYTES as i32;

/// Whether Arrow's equality and order on this type are PostgreSQL's, so that [`comparable`] changes nothing.
pub fn compares_natively(ty: &SqlType) -> bool {
    use SqlType::*;
    !matches!(ty, Real | Double | Numeric | Interval | Char(None) | Array(_))
}

/// The expression on which to compare, sort, group and join. It is only a key: its type may differ from the value's.
pub fn comparable(value: &Typed) -> Expr {
    if value.ty == SqlType::Char(None) || compares_natively(&value.ty) {
        return without_padding(value.clone());
    }
    apply("comparable", vec![value.expr.clone()])
}

/// Where values of `char(n)` meet others, as in a CASE, each keeps its own padding in a `char` of no length. Tables and
/// arrays hold none.
pub(crate) fn without_padding(value: Typed) -> Expr {
    if value.ty == SqlType::Char(None) { apply("trim_padding", vec![value.expr]) } else { value.expr }
}

pub(super) fn register(catalog: &mut Catalog) {
    let key_type = |types: &[DataType]| {
        Some(match types.first()? {
            DataType::Interval(_) => DataType::Decimal128(38, 0),
            DataType::List(_) => DataType::Binary,
            other => other.clone(),
        })
    };
    catalog.kernel("comparable", Returns::Derived(key_type), |batch| comparable_array(&batch.leading::<1>()?[0]));
}

pub(crate) fn comparable_array(array: &ArrayRef) -> Result<ArrayRef> {
    Ok(match array.data_type() {
        DataType::Float32 => Arc::new(array.as_primitive::<Float32Type>().unary::<_, Float32Type>(|value| value + 0.0)),
        DataType::Float64 => Arc::new(array.as_primitive::<Float64Type>().unary::<_, Float64Type>(|value| value + 0.0)),
        DataType::Interval(_) => {
            let intervals = array.as_primitive::<IntervalMonthDayNanoType>();
            let spans = intervals.unary::<_, Decimal128Type>(|value| Interval::from_arrow(value).span());
            Arc::new(spans.with_data_type(DataType::Decimal128(38, 0)))
        }
        DataType::FixedSizeBinary(NUMERIC_WIDTH) => {
            let mut bytes = array.as_fixed_size_binary().value_data()[..array.len() * NUMERIC_BYTES].to_vec();
            bytes.chunks_exact_mut(NUMERIC_BYTES).for_each(|value| value[NUMERIC_VALUE_BYTES] = 0);
            Arc::new(FixedSizeBinaryArray::try_new(NUMERIC_WIDTH, bytes.into(), array.nulls().cloned()).or_ours()?)
        }
        DataType::List(_) => array_keys(array)?,
        _ => array.clone(),
    })
}

/// The elements' sortable encodings, end to end. None is a prefix of another, so a shorter array sorts first.
fn array_keys(array: &ArrayRef) -> Result<ArrayRef> {
    let arrays = array.as_list::<i32>();
    let elements = comparable_array(arrays.values())?;
    let nulls_last = SortOptions { descending: false, nulls_first: false };
    let converter = RowConverter::new(vec![SortField::new_with_options(elements.data_type().clone(), nulls_last)]);
    let encoded = converter.or_ours()?.convert_columns(&[elements]).or_ours()?;
    let positions = reader::<crate::arrays::Elements>(array);
    let batch = Batch { arguments: vec![array.clone()], rows: array.len(), result_type: DataType::Binary };
    batch.strict(|row| Ok(Some(positions(row).0.flat_map(|at| encoded.row(at).data()).copied().collect::<Vec<u8>>())))
}
