//! Roots, logarithms and powers of numerics.
//!
//! Each result has the scale that PostgreSQL 15 chooses from an estimate of its size, and is worked out with enough
//! further digits to round correctly.

use std::f64::consts::LOG10_E;

use gridiron_shared::Result;
use gridiron_values::Numeric;
use num_bigint::Sign;

use super::numeric::{INEXACT_DIGITS, parts, sign, special, trim_scale};
use super::wide::Wide;
use super::{division_by_zero, float, too_many_digits};
use crate::kernels::Catalog;

/// A result has up to 38 digits before the point, and an exponent as many, and both magnify any error.
const GUARD_DIGITS: u32 = 90;

/// The digits of the logarithm from which PostgreSQL estimates the size of a power.
const ESTIMATE_DIGITS: i32 = 8;

/// No numeric is as large as e to this power, nor, apart from zero, as small as its reciprocal.
const LARGEST_EXPONENT: f64 = 500.0;

/// Whole powers of up to this many digits are multiplied out, since they may end exactly half way.
const EXACT_POWER_DIGITS: u64 = 2000;

pub(super) fn register(catalog: &mut Catalog) {
    declare! { catalog.function:
        "sqrt"(value: Numeric) -> Numeric { square_root(value)? }
        "exp"(value: Numeric) -> Numeric { exponential(value)? }
        "ln"(value: Numeric) -> Numeric { natural_logarithm(value)? }
        "log" | "log10"(value: Numeric) -> Numeric { logarithm(10.into(), value)? }
        "log"(base: Numeric, value: Numeric) -> Numeric { logarithm(base, value)? }
        "power" | "pow" | "^"(base: Numeric, exponent: Numeric) -> Numeric { power(base, exponent)? }
    }
}

/// The scale of a result whose first digit is about `magnitude` places before the point.
fn result_scale(magnitude: i32, operands: &[&Wide]) -> u32 {
    operands.iter().fold((INEXACT_DIGITS - magnitude).max(0) as u32, |scale, operand| scale.max(operand.scale))
}

/// The power of ten of the first digit.
fn magnitude(value: &Wide) -> Option<i32> {
    let (coefficient, scale) = value.leading();
    Some(coefficient.unsigned_abs().checked_ilog10()? as i32 - scale)
}

fn square_root(number: Numeric) -> Result<Numeric> {
    float::check_square_root(sign(number) < 0.0)?;
    let Some(value) = Wide::finite(number) else { return Ok(number) };
    let groups = magnitude(&value).map_or(0, |magnitude| magnitude.div_euclid(4)) + 1;
    value.square_root(result_scale(groups * 2 - 1, &[&value])).narrow()
}

fn exponential(number: Numeric) -> Result<Numeric> {
    let Some(value) = Wide::finite(number) else { return Ok(special(number.to_f64().exp())) };
    let scale = result_scale(exponent_magnitude(number.to_f64())?, &[&value]);
    exp(&value, scale + GUARD_DIGITS).rounded(scale).narrow()
}

fn exponent_magnitude(exponent: f64) -> Result<i32> {
    if exponent.abs() > LARGEST_EXPONENT { Err(too_many_digits()) } else { Ok((exponent * LOG10_E) as i32) }
}

fn logarithm_magnitude(value: &Wide) -> i32 {
    if (0.9..=1.1).contains(&value.to_f64()) {
        return magnitude(&(value - &Wide::new(1, 0))).unwrap_or(0);
    }
    value.to_f64().ln().abs().log10() as i32
}

fn natural_logarithm(number: Numeric) -> Result<Numeric> {
    float::check_logarithm(sign(number))?;
    let Some(value) = Wide::finite(number) else { return Ok(number) };
    let scale = result_scale(logarithm_magnitude(&value), &[&value]);
    ln(&value, scale + GUARD_DIGITS).rounded(scale).narrow()
}

fn logarithm(base: Numeric, number: Numeric) -> Result<Numeric> {
    if base == Numeric::NaN || number == Numeric::NaN {
        return Ok(Numeric::NaN);
    }
    float::check_logarithm(sign(base).min(sign(number)))?;
    let (Some(wide_base), Some(value)) = (Wide::finite(base), Wide::finite(number)) else {
        return Ok(special(number.to_f64() / base.to_f64()));
    };
    let scale = result_scale(logarithm_magnitude(&value) - logarithm_magnitude(&wide_base), &[&wide_base, &value]);
    let divisor = ln(&wide_base, scale + GUARD_DIGITS);
    if divisor.sign() == Sign::NoSign {
        return Err(division_by_zero());
    }
    ln(&value, scale + GUARD_DIGITS).divided(&divisor, scale + GUARD_DIGITS).rounded(scale).narrow()
}

fn power(base: Numeric, exponent: Numeric) -> Result<Numeric> {
    let whole = parts(trim_scale(exponent)?).filter(|(_, scale)| *scale == 0).map(|(whole, _)| whole);
    float::check_power(sign(base), sign(exponent), whole.is_some() || parts(exponent).is_none())?;
    let (Some(wide_base), Some(wide_exponent)) = (Wide::finite(base), Wide::finite(exponent)) else {
        return Ok(special(base.to_f64().powf(exponent.to_f64())));
    };
    let size = Wide::new(wide_base.coefficient.magnitude().clone(), wide_base.scale);
    let result = match whole.and_then(|whole| i32::try_from(whole).ok()) {
        Some(whole) => whole_power(&size, whole)?,
        None if size.sign() == Sign::NoSign => Wide::new(0, INEXACT_DIGITS as u32),
        None => {
            let logarithm = ln(&size, size.scale + 2 * GUARD_DIGITS);
            let rough_scale = (ESTIMATE_DIGITS - logarithm_magnitude(&size)).max(0) as u32;
            let estimate = (&logarithm.rounded(rough_scale) * &wide_exponent).rounded(rough_scale);
            let scale = result_scale(exponent_magnitude(estimate.to_f64())?, &[&size, &wide_exponent]);
            exp(&(&logarithm * &wide_exponent), scale + GUARD_DIGITS).rounded(scale)
        }
    };
    let is_negative = sign(base) < 0.0 && whole.is_some_and(|whole| whole % 2 != 0);
    Wide::new(if is_negative { -result.coefficient } else { result.coefficient }, result.scale).narrow()
}

fn whole_power(base: &Wide, exponent: i32) -> Result<Wide> {
    let scale = result_scale(0, &[base]);
    let times = exponent.unsigned_abs();
    if base.sign() == Sign::NoSign {
        return Ok(Wide::new(i32::from(exponent == 0), 0).rounded(scale));
    }
    if (base.coefficient.bits() / 3 + 1).max(base.scale.into()) * u64::from(times) <= EXACT_POWER_DIGITS {
        let exact = Wide::new(base.coefficient.pow(times), base.scale * times);
        return Ok(if exponent < 0 { Wide::new(1, 0).divided(&exact, scale + 1) } else { exact }.rounded(scale));
    }
    let product = &ln(base, scale + GUARD_DIGITS) * &Wide::new(exponent, 0);
    if product.to_f64() < -LARGEST_EXPONENT {
        return Ok(Wide::new(0, scale));
    }
    exponent_magnitude(product.to_f64())?;
    Ok(exp(&product, scale + GUARD_DIGITS).rounded(scale))
}

/// Halves the exponent until the Taylor series is short, and squares the sum as many times.
fn exp(exponent: &Wide, scale: u32) -> Wide {
    let one = Wide::new(1, 0).truncated(scale);
    let halvings = (exponent.to_f64().abs().max(1.0).log2() as u32) + 10;
    let small = (num_bigint::BigInt::from(exponent.truncated(scale).coefficient.magnitude().clone())) >> halvings;
    let (mut sum, mut term) = (one.coefficient.clone(), one.coefficient.clone());
    for index in 1_u32.. {
        term = term * &small / &one.coefficient / index;
        if term.sign() == Sign::NoSign {
            break;
        }
        sum += &term;
    }
    let result = Wide::new((0..halvings).fold(sum, |value, _| &value * &value / &one.coefficient), scale);
    if exponent.sign() == Sign::Minus { one.divided(&result, scale) } else { result }
}

/// Starts from the float logarithm, and adds the logarithm of what is left, which is within 1e-9 of one.
fn ln(value: &Wide, scale: u32) -> Wide {
    let estimate = (value.to_f64().ln() * 1e12) as i64;
    let growth = exp(&Wide::new(estimate.abs(), 12), scale);
    let ratio = if estimate < 0 { (value * &growth).truncated(scale) } else { value.divided(&growth, scale) };
    let one = Wide::new(1, 0).truncated(scale).coefficient;
    let shortfall = &one - ratio.coefficient;
    let (mut sum, mut power) = (Wide::new(estimate, 12).truncated(scale).coefficient, shortfall.clone());
    for index in 1_u32.. {
        if power.sign() == Sign::NoSign {
            break;
        }
        sum -= &power / index;
        power = power * &shortfall / &one;
    }
    Wide::new(sum, scale)
}
