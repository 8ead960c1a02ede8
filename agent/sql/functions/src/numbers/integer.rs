//! Checked arithmetic on `smallint`, `integer` and `bigint`.

use datafusion::arrow::datatypes::{Int16Type, Int32Type, Int64Type};
use gridiron_shared::{Error, Result, SqlState};

use super::division_by_zero;
use super::elementwise::elementwise_operator;
use crate::kernels::{Catalog, Declared};

pub(super) fn register(catalog: &mut Catalog) {
    macro_rules! for_integers {
        ($($int:ty as $arrow:ty),*) => {$(
            // Overflow shows in the sign bits, which, unlike the processor's flag, can be tested many at a time.
            elementwise_operator!(catalog, "+", $int as $arrow,
                |left, right| { let sum = left.wrapping_add(right); (sum, (sum ^ left) & (sum ^ right) < 0) },
                |left, right| narrow(i128::from(left) + i128::from(right)));
            elementwise_operator!(catalog, "-", $int as $arrow,
                |left, right| { let rest = left.wrapping_sub(right); (rest, (left ^ right) & (left ^ rest) < 0) },
                |left, right| narrow(i128::from(left) - i128::from(right)));
            elementwise_operator!(catalog, "*", $int as $arrow,
                <$int>::overflowing_mul,
                |left, right| narrow(i128::from(left) * i128::from(right)));
            declare! { catalog.function:
                "/"(left: $int, right: $int) -> $int {
                    let failure = || if right == 0 { division_by_zero() } else { out_of_range::<$int>() };
                    left.checked_div(right).ok_or_else(failure)?
                }
                "mod" | "%"(left: $int, right: $int) -> $int {
                    if right == 0 { return Err(division_by_zero()) }
                    left.wrapping_rem(right)
                }
                "-"(value: $int) -> $int { narrow(-i128::from(value))? }
                "abs" | "@"(value: $int) -> $int { narrow(i128::from(value).abs())? }
                "&"(left: $int, right: $int) -> $int { left & right }
                "|"(left: $int, right: $int) -> $int { left | right }
                "#"(left: $int, right: $int) -> $int { left ^ right }
                "~"(value: $int) -> $int { !value }
            }
        )*};
    }
    for_integers!(i16 as Int16Type, i32 as Int32Type, i64 as Int64Type);
    declare! { catalog.function:
        "<<"(value: i16, bits: i32) -> i16 { i32::from(value).wrapping_shl(bits as u32) as i16 }
        ">>"(value: i16, bits: i32) -> i16 { i32::from(value).wrapping_shr(bits as u32) as i16 }
        "<<"(value: i32, bits: i32) -> i32 { value.wrapping_shl(bits as u32) }
        ">>"(value: i32, bits: i32) -> i32 { value.wrapping_shr(bits as u32) }
        "<<"(value: i64, bits: i32) -> i64 { value.wrapping_shl(bits as u32) }
        ">>"(value: i64, bits: i32) -> i64 { value.wrapping_shr(bits as u32) }
        "gcd"(left: i32, right: i32) -> i32 { narrow(greatest_divisor(left.into(), right.into()))? }
        "gcd"(left: i64, right: i64) -> i64 { narrow(greatest_divisor(left.into(), right.into()))? }
        "lcm"(left: i32, right: i32) -> i32 { narrow(least_multiple(left.into(), right.into()))? }
        "lcm"(left: i64, right: i64) -> i64 { narrow(least_multiple(left, right))? }
        "to_hex"(value: i32) -> String { format!("{value:x}") }
        "to_hex"(value: i64) -> String { format!("{value:x}") }
    }
}

#[cold]
pub(crate) fn out_of_range<T: Declared>() -> Error {
    Error::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, format!("{} out of range", T::sql_type()))
}

#[inline]
pub(crate) fn narrow<T: TryFrom<i128> + Declared>(value: i128) -> Result<T> {
    T::try_from(value).map_err(|_| out_of_range::<T>())
}

pub(super) fn greatest_divisor(mut left: i128, mut right: i128) -> i128 {
    while right != 0 {
        (left, right) = (right, left % right);
    }
    left.abs()
}

fn least_multiple(left: i64, right: i64) -> i128 {
    let (left, right) = (i128::from(left), i128::from(right));
    (left * right).abs().checked_div(greatest_divisor(left, right)).unwrap_or(0)
}
