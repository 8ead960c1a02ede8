//! Trigonometric and hyperbolic functions.

use std::f64::consts::PI;

use gridiron_shared::{Result, bail};

use super::float;
use crate::kernels::Catalog;

const RADIANS_PER_DEGREE: f64 = PI / 180.0;

pub(super) fn register(catalog: &mut Catalog) {
    declare! { catalog.function:
        "pi"() -> f64 { PI }
        "degrees"(angle: f64) -> f64 { float::divide(angle, RADIANS_PER_DEGREE)? }
        "radians"(angle: f64) -> f64 { float::multiply(angle, RADIANS_PER_DEGREE)? }
        "sin"(angle: f64) -> f64 { finite(angle)?.sin() }
        "cos"(angle: f64) -> f64 { finite(angle)?.cos() }
        "tan"(angle: f64) -> f64 { finite(angle)?.tan() }
        "cot"(angle: f64) -> f64 { finite(angle)?.tan().recip() }
        "asin"(value: f64) -> f64 { within_one(value)?.asin() }
        "acos"(value: f64) -> f64 { within_one(value)?.acos() }
        "atan"(value: f64) -> f64 { value.atan() }
        "atan2"(y: f64, x: f64) -> f64 { y.atan2(x) }
        "sind"(angle: f64) -> f64 { sine_and_cosine(angle)?.0 }
        "cosd"(angle: f64) -> f64 { sine_and_cosine(angle)?.1 }
        "tand"(angle: f64) -> f64 { let (sine, cosine) = sine_and_cosine(angle)?; exact_at_45(sine / cosine) }
        "cotd"(angle: f64) -> f64 { let (sine, cosine) = sine_and_cosine(angle)?; cosine / sine / cotangent_45() + 0.0 }
        "asind"(value: f64) -> f64 { arcsine(within_one(value)?.abs()).copysign(value) }
        "acosd"(value: f64) -> f64 {
            if value >= 0.0 { arccosine(within_one(value)?) } else { 90.0 + arcsine(-within_one(value)?) }
        }
        "atand"(value: f64) -> f64 { value.atan() / 1_f64.atan() * 45.0 }
        "atan2d"(y: f64, x: f64) -> f64 { y.atan2(x) / 1_f64.atan() * 45.0 }
        "sinh"(value: f64) -> f64 { value.sinh() }
        "cosh"(value: f64) -> f64 { value.cosh() }
        "tanh"(value: f64) -> f64 { value.tanh() }
        "asinh"(value: f64) -> f64 { libm::asinh(value) }
        "acosh"(value: f64) -> f64 { libm::acosh(in_range(value, value < 1.0)?) }
        "atanh"(value: f64) -> f64 { libm::atanh(within_one(value)?) }
    }
}

fn in_range(value: f64, is_outside: bool) -> Result<f64> {
    if is_outside {
        bail!(NUMERIC_VALUE_OUT_OF_RANGE, "input is out of range");
    }
    Ok(value)
}

fn finite(value: f64) -> Result<f64> {
    in_range(value, value.is_infinite())
}

fn within_one(value: f64) -> Result<f64> {
    in_range(value, value.abs() > 1.0)
}

// The functions of degrees are scaled piecewise, so that they are exact at 0, 30, 45, 60 and 90.

fn sine_to_30(angle: f64) -> f64 {
    (angle * RADIANS_PER_DEGREE).sin() / (30.0 * RADIANS_PER_DEGREE).sin() / 2.0
}

fn cosine_to_60(angle: f64) -> f64 {
    1.0 - (1.0 - (angle * RADIANS_PER_DEGREE).cos()) / (1.0 - (60.0 * RADIANS_PER_DEGREE).cos()) / 2.0
}

fn first_quadrant(angle: f64) -> (f64, f64) {
    let sine = if angle <= 30.0 { sine_to_30(angle) } else { cosine_to_60(90.0 - angle) };
    let cosine = if angle <= 60.0 { cosine_to_60(angle) } else { sine_to_30(90.0 - angle) };
    (sine, cosine)
}

fn sine_and_cosine(angle: f64) -> Result<(f64, f64)> {
    let turn = finite(angle)? % 360.0;
    let is_below = (turn < 0.0) != (turn.abs() > 180.0);
    let size = if turn < 0.0 { -turn } else { turn };
    let half_turn = if size > 180.0 { 360.0 - size } else { size };
    let is_left = half_turn > 90.0;
    let (sine, cosine) = first_quadrant(if is_left { 180.0 - half_turn } else { half_turn });
    Ok((if is_below { -sine } else { sine }, if is_left { -cosine } else { cosine }))
}

fn exact_at_45(tangent: f64) -> f64 {
    let (sine, cosine) = first_quadrant(45.0);
    tangent / (sine / cosine) + 0.0
}

fn cotangent_45() -> f64 {
    let (sine, cosine) = first_quadrant(45.0);
    cosine / sine
}

fn arcsine(value: f64) -> f64 {
    if value <= 0.5 { value.asin() / 0.5_f64.asin() * 30.0 } else { 90.0 - value.acos() / 0.5_f64.acos() * 60.0 }
}

fn arccosine(value: f64) -> f64 {
    if value <= 0.5 { 90.0 - value.asin() / 0.5_f64.asin() * 30.0 } else { value.acos() / 0.5_f64.acos() * 60.0 }
}
