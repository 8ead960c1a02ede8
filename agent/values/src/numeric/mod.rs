//! Exact numbers: the value of a bare `numeric`, and the forms that it shares with `numeric(p,s)`.

mod binary;
mod stored;
mod text;

use std::cmp::Ordering;
use std::fmt;

use gridiron_shared::limits::MAX_NUMERIC_DIGITS;
use gridiron_shared::types::NUMERIC_VALUE_BYTES;
use gridiron_shared::{Error, Result, SqlState};

pub(crate) use self::binary::{binary_as_text, write_binary};
pub(crate) use self::text::{Notation, parse_decimal, write_scaled};
use crate::digits::POWERS_OF_TEN;
use crate::float::{self, Digits, Float};
use crate::limits::MAX_NUMERIC_SCALE_DIGITS;

/// A decimal number of up to 38 significant digits with a scale of its own. `==` tells 1.5 from 1.50;
/// [`Numeric::compare`] does not. `Display` prints as PostgreSQL does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Numeric {
    /// `coefficient / 10^scale`. Made by [`Numeric::new`]; match it with `..`.
    #[non_exhaustive]
    Finite {
        coefficient: i128,
        scale: u8,
    },
    NaN,
    Infinity,
    NegativeInfinity,
}

impl Numeric {
    pub const ZERO: Numeric = Numeric::Finite { coefficient: 0, scale: 0 };

    /// Fails with 22003 past 38 digits or [`MAX_NUMERIC_SCALE_DIGITS`].
    #[inline]
    pub fn new(coefficient: i128, scale: u8) -> Result<Numeric> {
        if !has_at_most(coefficient, MAX_NUMERIC_DIGITS) || scale > MAX_NUMERIC_SCALE_DIGITS {
            return Err(too_many_digits());
        }
        Ok(Numeric::Finite { coefficient, scale })
    }

    /// Orders by value, with NaN equal to itself and above everything else.
    pub fn compare(self, other: Numeric) -> Ordering {
        self.encode()[..NUMERIC_VALUE_BYTES].cmp(&other.encode()[..NUMERIC_VALUE_BYTES])
    }

    /// The coefficient as a `numeric(precision, scale)`, with halves rounded away from zero, or 22003.
    #[inline(always)]
    pub fn to_decimal(self, precision: u8, scale: u8) -> Result<i128> {
        match self {
            Numeric::Finite { coefficient, scale: own } => {
                fit_decimal(rescale(coefficient, own, scale), precision, scale)
            }
            _ => Err(self.not_a_decimal(precision, scale)),
        }
    }

    #[cold]
    fn not_a_decimal(self, precision: u8, scale: u8) -> Error {
        if self != Numeric::NaN {
            return field_overflow(precision, scale, "cannot hold an infinite value");
        }
        Error::unsupported(format_args!("NaN in type numeric({precision},{scale})"))
            .with_hint("Type numeric with no precision can hold NaN.")
    }

    /// The nearest integer, with halves rounded away from zero. It is `None` for NaN and the infinities.
    pub fn to_integer(self) -> Option<i128> {
        let Numeric::Finite { coefficient, scale } = self else { return None };
        rescale(coefficient, scale, 0)
    }

    /// The nearest double.
    pub fn to_f64(self) -> f64 {
        self.to_float().expect("every numeric is within the range of a double")
    }

    /// The nearest real, or 22003 where it is too small for one.
    pub fn to_f32(self) -> Result<f32> {
        self.to_float()
    }

    fn to_float<F: Float>(self) -> Result<F> {
        if let Numeric::Finite { coefficient, scale } = self
            && let Ok(magnitude) = u64::try_from(coefficient.unsigned_abs())
            && let Some(value) = float::exact_quotient::<F>(magnitude, scale.into())
        {
            return Ok(if coefficient < 0 { -value } else { value });
        }
        float::parse(&self.to_string())
    }

    /// Takes 15 significant digits, as PostgreSQL's cast does.
    pub fn from_f64(value: f64) -> Result<Numeric> {
        Numeric::from_float(value)
    }

    /// Takes 6 significant digits, as PostgreSQL's cast does.
    pub fn from_f32(value: f32) -> Result<Numeric> {
        Numeric::from_float(value)
    }

    fn from_float<F: Float>(value: F) -> Result<Numeric> {
        let wide: f64 = value.into();
        match wide {
            0.0 => return Ok(Numeric::ZERO),
            f64::INFINITY => return Ok(Numeric::Infinity),
            f64::NEG_INFINITY => return Ok(Numeric::NegativeInfinity),
            _ if wide.is_nan() => return Ok(Numeric::NaN),
            _ => {}
        }
        let Digits { significand, exponent } = Digits::rounded(wide.abs(), F::SAFE_DIGITS);
        let signed = i128::from(significand) * wide.signum() as i128;
        let coefficient = POWERS_OF_TEN.get(exponent.max(0) as usize).and_then(|power| power.checked_mul(signed));
        let (coefficient, scale) =
            coefficient.zip(u8::try_from((-exponent).max(0)).ok()).ok_or_else(too_many_digits)?;
        Numeric::new(coefficient, scale)
    }
}

impl From<i64> for Numeric {
    fn from(value: i64) -> Self {
        Numeric::Finite { coefficient: value.into(), scale: 0 }
    }
}

impl fmt::Display for Numeric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::new();
        self.write_text(&mut text);
        f.pad(&String::from_utf8_lossy(&text))
    }
}

#[inline]
fn has_at_most(coefficient: i128, digits: u8) -> bool {
    coefficient.unsigned_abs() < POWERS_OF_TEN[usize::from(digits)] as u128
}

/// The coefficient at another scale, with halves rounded away from zero, unless it overflows.
#[inline(always)]
fn rescale(coefficient: i128, from: u8, to: u8) -> Option<i128> {
    let power = POWERS_OF_TEN.get(usize::from(from.abs_diff(to)));
    match from.cmp(&to) {
        Ordering::Equal => Some(coefficient),
        Ordering::Less => power?.checked_mul(coefficient),
        Ordering::Greater => Some(power.map_or(0, |power| (coefficient + coefficient.signum() * (power / 2)) / power)),
    }
}

/// Checks a coefficient, which is `None` if it has overflowed already, against a `numeric(precision, scale)`.
#[inline(always)]
fn fit_decimal(coefficient: Option<i128>, precision: u8, scale: u8) -> Result<i128> {
    match coefficient {
        Some(coefficient) if has_at_most(coefficient, precision) => Ok(coefficient),
        _ => Err(too_large_for_field(precision, scale)),
    }
}

#[cold]
fn too_large_for_field(precision: u8, scale: u8) -> Error {
    let bound = if precision == scale { "1".to_owned() } else { format!("10^{}", precision - scale) };
    field_overflow(precision, scale, &format!("must round to an absolute value less than {bound}"))
}

#[cold]
fn field_overflow(precision: u8, scale: u8, rule: &str) -> Error {
    Error::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, "numeric field overflow")
        .with_detail(format!("A field with precision {precision}, scale {scale} {rule}."))
}

/// 22003, for a number that a bare `numeric` cannot hold.
#[cold]
pub fn too_many_digits() -> Error {
    Error::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, "value overflows numeric format").with_detail(format!(
        "A numeric holds up to {MAX_NUMERIC_DIGITS} significant digits and {MAX_NUMERIC_SCALE_DIGITS} decimal places."
    ))
}
