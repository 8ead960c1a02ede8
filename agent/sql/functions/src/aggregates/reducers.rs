//! The reductions: checked sums, and extremes of the types that Arrow orders in its own way.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::AggregateUDF;
use gridiron_shared::limits::MAX_NUMERIC_DIGITS;
use gridiron_shared::{Result, SqlType};
use gridiron_values::Numeric;

use super::accumulators::{Reducer, reduction};
use super::moments::{ExactMoments, JointMoments, SingleMoments};
use crate::kernels::{Decimal, Interval};
use crate::numbers::{float, integer, numeric, too_many_digits};

/// How the names of the reducers for a type end, if DataFusion's own `min` and `max` will not do for it.
pub(super) fn suffix(ty: &SqlType) -> Option<&'static str> {
    match ty {
        SqlType::Real => Some("real"),
        SqlType::Double => Some("double"),
        SqlType::Numeric => Some("numeric"),
        SqlType::Interval => Some("interval"),
        _ => None,
    }
}

macro_rules! reducers {
    ($(
        $name:literal: $value:ty => $state:ty, |$earlier:pat_param, $later:pat_param| $combine:expr
        $(, { $($extra:item)* })?;
    )*) => {
        [$({
            #[derive(Debug)]
            struct This;

            impl Reducer for This {
                type Value = $value;
                type State = $state;

                #[inline(always)]
                fn combine($earlier: $state, $later: $state) -> Result<$state> {
                    $combine
                }

                $($($extra)*)?
            }

            ($name, Arc::new(reduction::<This>($name)))
        }),*]
    };
}

// Of equal extremes the later is kept, as in PostgreSQL. NaN is above every other float.
pub(super) static REDUCTIONS: LazyLock<HashMap<&str, Arc<AggregateUDF>>> = LazyLock::new(|| {
    HashMap::from(reducers! {
        "sum_smallint": i16 => i64, |a, b| a.checked_add(b).ok_or_else(integer::out_of_range::<i64>);
        "sum_integer": i32 => i64, |a, b| a.checked_add(b).ok_or_else(integer::out_of_range::<i64>);
        "sum_bigint": i64 => Decimal, |a, b| add_decimals(a, b), {
            fn state_type(_: &DataType) -> DataType { DataType::Decimal128(MAX_NUMERIC_DIGITS, 0) }
        };
        "sum_decimal": Decimal => Decimal, |a, b| add_decimals(a, b), {
            fn state_type(value: &DataType) -> DataType { with_all_digits(value) }
        };
        "sum_numeric": Numeric => Numeric, |a, b| numeric::add(a, b);
        "sum_interval": Interval => Interval, |a, b| a.plus(b);
        "sum_double": f64 => f64, |a, b| float::add(a, b), { const IS_ASSOCIATIVE: bool = false; };
        "sum_real": f32 => f32, |a, b| float::to_real(f64::from(a) + f64::from(b)), {
            const IS_ASSOCIATIVE: bool = false;
        };
        "min_real": f32 => f32, |a, b| Ok(if a < b || b.is_nan() { a } else { b });
        "max_real": f32 => f32, |a, b| Ok(if a > b || a.is_nan() { a } else { b });
        "min_double": f64 => f64, |a, b| Ok(if a < b || b.is_nan() { a } else { b });
        "max_double": f64 => f64, |a, b| Ok(if a > b || a.is_nan() { a } else { b });
        "min_numeric": Numeric => Numeric, |a, b| Ok(if a.compare(b).is_lt() { a } else { b });
        "max_numeric": Numeric => Numeric, |a, b| Ok(if a.compare(b).is_gt() { a } else { b });
        "min_interval": Interval => Interval, |a, b| Ok(if a.span() < b.span() { a } else { b });
        "max_interval": Interval => Interval, |a, b| Ok(if a.span() > b.span() { a } else { b });
        "first_real": f32 => f32, |a, _| Ok(a);
        "first_double": f64 => f64, |a, _| Ok(a);
        "first_numeric": Numeric => Numeric, |a, _| Ok(a);
        "first_interval": Interval => Interval, |a, _| Ok(a);
        "bool_and": bool => bool, |a, b| Ok(a & b);
        "bool_or": bool => bool, |a, b| Ok(a | b);
        "bit_and": i64 => i64, |a, b| Ok(a & b);
        "bit_or": i64 => i64, |a, b| Ok(a | b);
        "bit_xor": i64 => i64, |a, b| Ok(a ^ b);
        "exact_moments": Numeric => ExactMoments, |a, b| a.plus(b);
        "single_moments": f64 => SingleMoments, |a, b| a.plus(b), { const IS_ASSOCIATIVE: bool = false; };
        "joint_moments": JointMoments => JointMoments, |a, b| a.plus(b), { const IS_ASSOCIATIVE: bool = false; };
    })
});

/// The sum is held to 38 digits when it is written out.
#[inline]
fn add_decimals(left: Decimal, right: Decimal) -> Result<Decimal> {
    left.0.checked_add(right.0).map(Decimal).ok_or_else(too_many_digits)
}

fn with_all_digits(decimal: &DataType) -> DataType {
    DataType::Decimal128(MAX_NUMERIC_DIGITS, if let DataType::Decimal128(_, scale) = decimal { *scale } else { 0 })
}

impl From<i64> for Decimal {
    fn from(value: i64) -> Self {
        Decimal(value.into())
    }
}
