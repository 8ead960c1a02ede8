//! Arithmetic on `real` and `double precision`, in which only an infinity gives an infinity.

use datafusion::arrow::datatypes::{Float32Type, Float64Type};
use gridiron_shared::{Error, Result, SqlState, bail};

use super::elementwise::elementwise_operator;
use super::{division_by_zero, integer};
use crate::kernels::Catalog;

pub(super) fn register(catalog: &mut Catalog) {
    // A real's exact sum or product fits a double closely enough that rounding it twice changes nothing.
    macro_rules! operators {
        ($($name:literal => $operator:tt, $careful:ident, $may_vanish:literal;)*) => {$(
            elementwise_operator!(catalog, $name, f64 as Float64Type,
                |left, right| {
                    let result = left $operator right;
                    (result, !result.is_finite() | ($may_vanish & (result == 0.0) & (left != 0.0) & (right != 0.0)))
                },
                $careful);
            elementwise_operator!(catalog, $name, f32 as Float32Type,
                |left, right| {
                    let result = left $operator right;
                    (result, !result.is_finite() | ($may_vanish & (result == 0.0) & (left != 0.0) & (right != 0.0)))
                },
                |left, right| to_real($careful(left.into(), right.into())?));
            declare! { catalog.function:
                $name(left: f32, right: f64) -> f64 { $careful(left.into(), right)? }
                $name(left: f64, right: f32) -> f64 { $careful(left, right.into())? }
            }
        )*};
    }
    operators! {
        "+" => +, add, false;
        "-" => -, subtract, false;
        "*" => *, multiply, true;
        "/" => /, divide, true;
    }
    declare! { catalog.function:
        "-"(value: f32) -> f32 { -value }
        "-"(value: f64) -> f64 { -value }
        "abs" | "@"(value: f32) -> f32 { value.abs() }
        "abs" | "@"(value: f64) -> f64 { value.abs() }
        "ceil" | "ceiling"(value: f64) -> f64 { value.ceil() }
        "floor"(value: f64) -> f64 { value.floor() }
        "round"(value: f64) -> f64 { value.round_ties_even() }
        "trunc"(value: f64) -> f64 { value.trunc() }
        "sign"(value: f64) -> f64 { f64::from(i8::from(value > 0.0) - i8::from(value < 0.0)) }
        "sqrt" | "|/"(value: f64) -> f64 { check_square_root(value < 0.0)?; value.sqrt() }
        "cbrt" | "||/"(value: f64) -> f64 { value.cbrt() }
        "power" | "pow" | "^"(base: f64, exponent: f64) -> f64 { power(base, exponent)? }
        "exp"(value: f64) -> f64 { checked(value.exp(), value.is_infinite(), value.is_infinite())? }
        "ln"(value: f64) -> f64 { check_logarithm(value)?; value.ln() }
        "log" | "log10"(value: f64) -> f64 { check_logarithm(value)?; value.log10() }
        "width_bucket"(value: f64, low: f64, high: f64, count: i32) -> i32 { width_bucket(value, low, high, count)? }
    }
    declare! { catalog.volatile:
        "random"() -> f64 { rand::random() }
        "gen_random_uuid"() -> uuid::Uuid { uuid::Builder::from_random_bytes(rand::random()).into_uuid() }
    }
}

#[cold]
fn out_of_range(cause: &str) -> Error {
    Error::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, format!("value out of range: {cause}"))
}

/// Refuses an infinity or a zero that the operands do not account for.
#[inline]
pub(crate) fn checked(result: f64, may_be_infinite: bool, may_be_zero: bool) -> Result<f64> {
    if result.is_infinite() && !may_be_infinite {
        return Err(out_of_range("overflow"));
    }
    if result == 0.0 && !may_be_zero {
        return Err(out_of_range("underflow"));
    }
    Ok(if result.is_nan() { f64::NAN } else { result })
}

pub(crate) fn to_real(value: f64) -> Result<f32> {
    let real = checked(f64::from(value as f32), value.is_infinite(), value == 0.0)?;
    Ok(if real.is_nan() { f32::NAN } else { real as f32 })
}

#[inline]
pub(crate) fn add(left: f64, right: f64) -> Result<f64> {
    let sum = left + right;
    if sum.is_finite() { Ok(sum) } else { checked(sum, left.is_infinite() || right.is_infinite(), true) }
}

fn subtract(left: f64, right: f64) -> Result<f64> {
    add(left, -right)
}

pub(super) fn multiply(left: f64, right: f64) -> Result<f64> {
    checked(left * right, left.is_infinite() || right.is_infinite(), left == 0.0 || right == 0.0)
}

pub(super) fn divide(left: f64, right: f64) -> Result<f64> {
    if right == 0.0 && !left.is_nan() {
        return Err(division_by_zero());
    }
    checked(left / right, left.is_infinite(), left == 0.0 || right.is_infinite())
}

pub(super) fn check_square_root(is_negative: bool) -> Result<()> {
    if is_negative {
        bail!(INVALID_ARGUMENT_FOR_POWER_FUNCTION, "cannot take square root of a negative number");
    }
    Ok(())
}

pub(super) fn check_logarithm(value: f64) -> Result<()> {
    if value <= 0.0 {
        let what = if value == 0.0 { "zero" } else { "a negative number" };
        bail!(INVALID_ARGUMENT_FOR_LOGARITHM, "cannot take logarithm of {what}");
    }
    Ok(())
}

pub(super) fn check_power(base: f64, exponent: f64, exponent_is_whole: bool) -> Result<()> {
    if base == 0.0 && exponent < 0.0 {
        bail!(INVALID_ARGUMENT_FOR_POWER_FUNCTION, "zero raised to a negative power is undefined");
    }
    if base < 0.0 && !exponent_is_whole && !exponent.is_nan() {
        bail!(
            INVALID_ARGUMENT_FOR_POWER_FUNCTION,
            "a negative number raised to a non-integer power yields a complex result"
        );
    }
    Ok(())
}

fn power(base: f64, exponent: f64) -> Result<f64> {
    check_power(base, exponent, exponent.floor() == exponent)?;
    let has_infinity = base.is_infinite() || exponent.is_infinite();
    checked(base.powf(exponent), has_infinity, has_infinity || base == 0.0)
}

/// Checks the arguments of `width_bucket`, of either type.
pub(super) fn check_buckets(value: f64, low: f64, high: f64, bounds_are_equal: bool, count: i32) -> Result<()> {
    let fault = if count <= 0 {
        "count must be greater than zero"
    } else if value.is_nan() || low.is_nan() || high.is_nan() {
        "operand, lower bound, and upper bound cannot be NaN"
    } else if low.is_infinite() || high.is_infinite() {
        "lower and upper bounds must be finite"
    } else if bounds_are_equal {
        "lower bound cannot equal upper bound"
    } else {
        return Ok(());
    };
    Err(Error::new(SqlState(*b"2201G"), fault))
}

fn width_bucket(value: f64, low: f64, high: f64, count: i32) -> Result<i32> {
    check_buckets(value, low, high, low == high, count)?;
    let (value, low, high) = if low < high { (value, low, high) } else { (-value, -low, -high) };
    if value < low {
        return Ok(0);
    }
    if value >= high {
        return integer::narrow(i128::from(count) + 1);
    }
    Ok((divide(multiply(count.into(), subtract(value, low)?)?, subtract(high, low)?)? + 1.0) as i32)
}
