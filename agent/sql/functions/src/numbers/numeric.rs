//! Exact arithmetic on bare numerics, with the scales that PostgreSQL gives its results.

use std::cmp::Ordering;

use datafusion::logical_expr::{Expr, lit};
use gridiron_shared::{Result, bail};
use gridiron_values::Numeric;
use gridiron_values::limits::MAX_NUMERIC_SCALE_DIGITS;

use super::wide::Wide;
use super::{decimal, division_by_zero, float, integer, too_many_digits};
use crate::Typed;
use crate::kernels::{Catalog, apply};

/// The significant digits that an inexact result has at least.
pub(super) const INEXACT_DIGITS: i32 = 16;

pub(super) fn register(catalog: &mut Catalog) {
    declare! { catalog.function:
        "+"(left: Numeric, right: Numeric) -> Numeric { add(left, right)? }
        "-"(left: Numeric, right: Numeric) -> Numeric { add(left, negate(right)?)? }
        "*"(left: Numeric, right: Numeric) -> Numeric { multiply(left, right)? }
        "/"(left: Numeric, right: Numeric) -> Numeric { divide(left, right)? }
        "div"(left: Numeric, right: Numeric) -> Numeric { whole_quotient(left, right)? }
        "mod" | "%"(left: Numeric, right: Numeric) -> Numeric { remainder(left, right)? }
        "-"(value: Numeric) -> Numeric { negate(value)? }
        "abs" | "@"(value: Numeric) -> Numeric { if sign(value) < 0.0 { negate(value)? } else { value } }
        "sign"(value: Numeric) -> Numeric { if value == Numeric::NaN { value } else { (sign(value) as i64).into() } }
        "round"(value: Numeric) -> Numeric { round(value, 0, Rounding::Nearest)? }
        "round"(value: Numeric, decimals: i32) -> Numeric { round(value, decimals, Rounding::Nearest)? }
        "trunc"(value: Numeric) -> Numeric { round(value, 0, Rounding::TowardZero)? }
        "trunc"(value: Numeric, decimals: i32) -> Numeric { round(value, decimals, Rounding::TowardZero)? }
        "ceil" | "ceiling"(value: Numeric) -> Numeric { round(value, 0, Rounding::Up)? }
        "floor"(value: Numeric) -> Numeric { round(value, 0, Rounding::Down)? }
        "trim_scale"(value: Numeric) -> Numeric { trim_scale(value)? }
        "scale"(value: Numeric) -> i32 { or_null!(parts(value)).1 as i32 }
        "min_scale"(value: Numeric) -> i32 { or_null!(parts(trim_scale(value)?)).1 as i32 }
        "gcd"(left: Numeric, right: Numeric) -> Numeric { greatest_divisor(left, right)? }
        "lcm"(left: Numeric, right: Numeric) -> Numeric { least_multiple(left, right)? }
        "factorial"(value: i64) -> Numeric { factorial(value)? }
        "width_bucket"(value: Numeric, low: Numeric, high: Numeric, count: i32) -> i32 {
            width_bucket(value, low, high, count)?
        }
    }
    declare! { catalog.hidden:
        "round_product"(left: Numeric, right: Numeric, decimals: i32) -> Numeric {
            round_product(left, right, decimals)?
        }
    }
}

/// Makes `round(a * b, n)` one step, since the product of two quotients has too many digits until it is rounded.
pub(crate) fn with_exact_product(rounding: Typed) -> Typed {
    let Expr::ScalarFunction(round) = &rounding.expr else { return rounding };
    match round.args.split_first() {
        Some((Expr::ScalarFunction(product), decimals)) if product.name() == "multiply_numeric_numeric" => {
            let arguments = product.args.iter().cloned().chain([decimals.first().cloned().unwrap_or(lit(0))]);
            Typed::new(apply("round_product", arguments.collect()), rounding.ty)
        }
        _ => rounding,
    }
}

fn round_product(left: Numeric, right: Numeric, decimals: i32) -> Result<Numeric> {
    let product = multiply(left, right).or_else(|error| {
        let (left, right) = Wide::finite(left).zip(Wide::finite(right)).ok_or(error)?;
        (&left * &right).truncated(decimals.clamp(0, MAX_NUMERIC_SCALE_DIGITS.into()) as u32 + 1).narrow()
    })?;
    round(product, decimals, Rounding::Nearest)
}

#[inline]
pub(crate) fn parts(number: Numeric) -> Option<(i128, u32)> {
    let Numeric::Finite { coefficient, scale, .. } = number else { return None };
    Some((coefficient, scale.into()))
}

/// The number, or 22003 if the coefficient has overflowed.
#[inline(always)]
pub(crate) fn finite(coefficient: Option<i128>, scale: u32) -> Result<Numeric> {
    let coefficient = decimal::within_limit(coefficient.ok_or_else(too_many_digits)?)?;
    Numeric::new(coefficient, u8::try_from(scale).map_err(|_| too_many_digits())?)
}

#[inline]
fn shifted(coefficient: i128, digits: u32) -> Option<i128> {
    if digits == 0 || coefficient == 0 {
        Some(coefficient)
    } else {
        coefficient.checked_mul(10_i128.checked_pow(digits)?)
    }
}

/// A float that is like the number in sign and in being finite. NaN and the infinities behave as a float's do.
fn sign_as_float(number: Numeric) -> f64 {
    parts(number).map_or_else(|| number.to_f64(), |(coefficient, _)| coefficient.signum() as f64)
}

pub(super) fn sign(number: Numeric) -> f64 {
    sign_as_float(number).clamp(-1.0, 1.0)
}

/// The numeric for a float that is NaN, infinite or whole.
pub(super) fn special(value: f64) -> Numeric {
    match value {
        f64::INFINITY => Numeric::Infinity,
        f64::NEG_INFINITY => Numeric::NegativeInfinity,
        _ if value.is_nan() => Numeric::NaN,
        _ => (value as i64).into(),
    }
}

pub(crate) fn negate(number: Numeric) -> Result<Numeric> {
    match parts(number) {
        Some((coefficient, scale)) => finite(Some(-coefficient), scale),
        None => Ok(special(-number.to_f64())),
    }
}

/// The two coefficients at one scale.
#[inline]
fn aligned(left: (i128, u32), right: (i128, u32)) -> Result<(i128, i128, u32)> {
    let scale = left.1.max(right.1);
    let (left, right) =
        shifted(left.0, scale - left.1).zip(shifted(right.0, scale - right.1)).ok_or_else(too_many_digits)?;
    Ok((left, right, scale))
}

#[inline(always)]
pub(crate) fn add(left: Numeric, right: Numeric) -> Result<Numeric> {
    match (parts(left), parts(right)) {
        (Some(left), Some(right)) if left.1 == right.1 => finite(left.0.checked_add(right.0), left.1),
        _ => add_unlike(left, right),
    }
}

fn add_unlike(left: Numeric, right: Numeric) -> Result<Numeric> {
    let (Some(left), Some(right)) = (parts(left), parts(right)) else {
        return Ok(special(sign_as_float(left) + sign_as_float(right)));
    };
    let (left, right, scale) = aligned(left, right)?;
    finite(left.checked_add(right), scale)
}

pub(crate) fn multiply(left: Numeric, right: Numeric) -> Result<Numeric> {
    match (parts(left), parts(right)) {
        (Some(left), Some(right)) => finite(left.0.checked_mul(right.0), left.1 + right.1),
        _ => Ok(special(sign_as_float(left) * sign_as_float(right))),
    }
}

/// PostgreSQL keeps numbers in groups of four digits: this is the place of the first group, and its value.
fn leading_group((coefficient, scale): (i128, i32)) -> (i32, u128) {
    let Some(magnitude) = coefficient.unsigned_abs().checked_ilog10() else { return (0, 0) };
    let place = (magnitude as i32 - scale).div_euclid(4);
    let digits_after = place * 4 + scale;
    let factor = 10_u128.pow(digits_after.unsigned_abs());
    (place, if digits_after >= 0 { coefficient.unsigned_abs() / factor } else { coefficient.unsigned_abs() * factor })
}

/// The decimals that give a quotient sixteen digits, by PostgreSQL's estimate of its size.
pub(crate) fn quotient_scale(dividend: (i128, i32), divisor: (i128, i32)) -> u32 {
    let ((dividend_place, dividend_group), (divisor_place, divisor_group)) =
        (leading_group(dividend), leading_group(divisor));
    let place = dividend_place - divisor_place - i32::from(dividend_group <= divisor_group);
    (INEXACT_DIGITS - place * 4).max(0) as u32
}

fn check_divisor(dividend: Numeric, divisor: Numeric) -> Result<()> {
    if sign(divisor) == 0.0 && dividend != Numeric::NaN { Err(division_by_zero()) } else { Ok(()) }
}

pub(crate) fn divide(left: Numeric, right: Numeric) -> Result<Numeric> {
    check_divisor(left, right)?;
    let (Some(dividend), Some(divisor)) = (parts(left), parts(right)) else {
        return Ok(special(sign_as_float(left) / sign_as_float(right)));
    };
    let scale = quotient_scale((dividend.0, dividend.1 as i32), (divisor.0, divisor.1 as i32));
    let scale = scale.max(dividend.1).max(divisor.1);
    match shifted(dividend.0, scale + divisor.1 - dividend.1) {
        Some(scaled) => finite(Some(Rounding::Nearest.divide(scaled, divisor.0)), scale),
        None => Wide::new(dividend.0, dividend.1)
            .divided(&Wide::new(divisor.0, divisor.1), scale + 1)
            .rounded(scale)
            .narrow(),
    }
}

fn whole_quotient(left: Numeric, right: Numeric) -> Result<Numeric> {
    check_divisor(left, right)?;
    match (Wide::finite(left), Wide::finite(right)) {
        (Some(dividend), Some(divisor)) => dividend.divided(&divisor, 0).narrow(),
        _ => Ok(special(sign_as_float(left) / sign_as_float(right))),
    }
}

fn remainder(left: Numeric, right: Numeric) -> Result<Numeric> {
    check_divisor(left, right)?;
    let Some(dividend) = parts(left).filter(|_| right != Numeric::NaN) else { return Ok(Numeric::NaN) };
    let Some(divisor) = parts(right) else { return Ok(left) };
    if let Ok((dividend, divisor, scale)) = aligned(dividend, divisor) {
        return finite(Some(dividend % divisor), scale);
    }
    let (dividend, divisor) = (Wide::new(dividend.0, dividend.1), Wide::new(divisor.0, divisor.1));
    (&dividend - &(&dividend.divided(&divisor, 0) * &divisor)).narrow()
}

#[derive(Clone, Copy)]
pub(crate) enum Rounding {
    Nearest,
    TowardZero,
    Up,
    Down,
}

impl Rounding {
    fn divide(self, dividend: i128, divisor: i128) -> i128 {
        let quotient = dividend / divisor;
        let rest = dividend - quotient * divisor;
        let direction = rest.signum() * divisor.signum();
        quotient
            + match self {
                Rounding::Nearest if rest.unsigned_abs() * 2 >= divisor.unsigned_abs() => direction,
                Rounding::Nearest | Rounding::TowardZero => 0,
                Rounding::Up => direction.max(0),
                Rounding::Down => direction.min(0),
            }
    }
}

pub(crate) fn round(number: Numeric, decimals: i32, rounding: Rounding) -> Result<Numeric> {
    let Some((coefficient, scale)) = parts(number) else { return Ok(number) };
    let decimals = decimals.clamp(-1000, 1000);
    let dropped = scale as i32 - decimals;
    let kept = match 10_i128.checked_pow(dropped.unsigned_abs()) {
        _ if dropped <= 0 => shifted(coefficient, dropped.unsigned_abs()),
        Some(divisor) => Some(rounding.divide(coefficient, divisor)),
        None => Some(rounding.divide(coefficient.signum(), 10)),
    };
    finite(kept.and_then(|kept| shifted(kept, decimals.min(0).unsigned_abs())), decimals.max(0) as u32)
}

pub(super) fn trim_scale(number: Numeric) -> Result<Numeric> {
    let Some((mut coefficient, mut scale)) = parts(number) else { return Ok(number) };
    while scale > 0 && coefficient % 10 == 0 {
        (coefficient, scale) = (coefficient / 10, scale - 1);
    }
    finite(Some(coefficient), scale)
}

fn greatest_divisor(left: Numeric, right: Numeric) -> Result<Numeric> {
    let (Some(left), Some(right)) = (parts(left), parts(right)) else { return Ok(Numeric::NaN) };
    let (left, right, scale) = aligned(left, right)?;
    finite(Some(integer::greatest_divisor(left, right)), scale)
}

fn least_multiple(left: Numeric, right: Numeric) -> Result<Numeric> {
    let (Some(left), Some(right)) = (parts(left), parts(right)) else { return Ok(Numeric::NaN) };
    let (left, right, scale) = aligned(left, right)?;
    let factor = left.checked_div(integer::greatest_divisor(left, right)).unwrap_or(0);
    finite(factor.abs().checked_mul(right.abs()), scale)
}

fn factorial(value: i64) -> Result<Numeric> {
    if value < 0 {
        bail!(NUMERIC_VALUE_OUT_OF_RANGE, "factorial of a negative number is undefined");
    }
    finite((1..=value).try_fold(1_i128, |product, factor| product.checked_mul(factor.into())), 0)
}

fn width_bucket(value: Numeric, low: Numeric, high: Numeric, count: i32) -> Result<i32> {
    let direction = high.compare(low);
    float::check_buckets(value.to_f64(), low.to_f64(), high.to_f64(), direction == Ordering::Equal, count)?;
    match [value, low, high].map(Wide::finite) {
        _ if low.compare(value) == direction => Ok(0),
        [Some(inside), Some(start), Some(end)] if high.compare(value) == direction => {
            let bucket = (&(&inside - &start) * &Wide::new(count, 0)).divided(&(&end - &start), 0);
            integer::narrow(bucket.leading().0 + 1)
        }
        _ => integer::narrow(i128::from(count) + 1),
    }
}
