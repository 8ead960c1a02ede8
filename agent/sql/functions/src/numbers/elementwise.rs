//! The loop under `+`, `-` and `*`, which has no branch unless some row needs care.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, PrimitiveArray};
use datafusion::arrow::datatypes::ArrowPrimitiveType;
use gridiron_shared::Result;

use crate::kernels::Batch;

/// Applies `quick`, which also says whether its result is in doubt, to every slot. If any is, the batch is done again
/// with `careful`, which skips NULLs, since their slots may hold anything.
#[inline]
pub(super) fn elementwise<T: ArrowPrimitiveType>(
    batch: &Batch,
    quick: impl Fn(T::Native, T::Native) -> (T::Native, bool),
    careful: impl Fn(T::Native, T::Native) -> Result<T::Native>,
) -> Result<ArrayRef> {
    let arguments @ [left, right] = batch.leading()?;
    let nulls = batch.nulls(arguments);
    let (lefts, rights): (&[_], &[_]) = (left.as_primitive::<T>().values(), right.as_primitive::<T>().values());
    let (mut values, is_in_doubt) = match (lefts, rights) {
        ([left], _) => unzip(rights.iter().map(|right| quick(*left, *right))),
        (_, [right]) => unzip(lefts.iter().map(|left| quick(*left, *right))),
        _ => unzip(lefts.iter().zip(rights).map(|(left, right)| quick(*left, *right))),
    };
    if is_in_doubt {
        for row in (0..batch.rows).filter(|row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row))) {
            values[row] = careful(lefts[Batch::position(left, row)], rights[Batch::position(right, row)])?;
        }
    }
    Ok(Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(batch.result_type.clone())))
}

#[inline]
fn unzip<T>(results: impl Iterator<Item = (T, bool)>) -> (Vec<T>, bool) {
    let mut is_in_doubt = false;
    let values = results.map(|(value, doubt)| {
        is_in_doubt |= doubt;
        value
    });
    let values = values.collect();
    (values, is_in_doubt)
}

/// Declares an operator on two values of one type, whose result is of that type too.
macro_rules! elementwise_operator {
    ($catalog:ident, $name:literal, $native:ty as $arrow:ty, $quick:expr, $careful:expr) => {
        let ty = <$native as $crate::kernels::Declared>::sql_type();
        $catalog.function($crate::kernels::Declaration {
            names: &[$name],
            parameters: vec![ty.clone(), ty.clone()],
            needs_zone: false,
            result: ty,
            body: |batch| $crate::numbers::elementwise::elementwise::<$arrow>(batch, $quick, $careful),
        });
    };
}

pub(super) use elementwise_operator;

#[cfg(test)]
mod tests {
    use datafusion::arrow::array::{Decimal128Array, Int32Array};
    use datafusion::arrow::datatypes::DataType;
    use gridiron_shared::SqlState;

    use super::*;
    use crate::kernels::CATALOG;

    fn run(kernel: &str, left: ArrayRef, right: ArrayRef) -> Result<ArrayRef> {
        let result_type = left.data_type().clone();
        CATALOG.run(kernel, &Batch { rows: left.len(), arguments: vec![left, right], result_type })
    }

    #[test]
    fn the_slot_of_a_null_cannot_overflow() {
        let add_one = |validity: Vec<bool>| {
            let left = Int32Array::new(vec![1, i32::MAX].into(), Some(validity.into()));
            run("add_integer_integer", Arc::new(left), Arc::new(Int32Array::from(vec![1])))
        };
        assert_eq!(add_one(vec![true, false]).unwrap().as_primitive(), &Int32Array::from(vec![Some(2), None]));
        assert_eq!(add_one(vec![true, true]).unwrap_err().state, SqlState::NUMERIC_VALUE_OUT_OF_RANGE);
    }

    #[test]
    fn products_are_exact_on_both_sides_of_64_bits_and_stop_at_38_digits() {
        let decimals = |values: Vec<i128>| Decimal128Array::from(values).with_data_type(DataType::Decimal128(38, 0));
        let multiply = |left, right| run("multiply_decimals", Arc::new(decimals(left)), Arc::new(decimals(right)));
        for edge in [i128::from(i64::MIN), i128::from(i64::MAX), i128::from(i64::MAX) + 1] {
            let product = multiply(vec![edge, -3], vec![edge, 5]).unwrap();
            assert_eq!(product.as_primitive(), &decimals(vec![edge * edge, -15]));
        }
        let too_large = multiply(vec![10_i128.pow(19), 1], vec![10_i128.pow(19), 1]);
        assert_eq!(too_large.unwrap_err().state, SqlState::NUMERIC_VALUE_OUT_OF_RANGE);
    }
}
