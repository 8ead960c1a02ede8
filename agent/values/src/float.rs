//! `real` and `double precision`.

use std::fmt::LowerExp;
use std::ops::{Div, Neg};

use gridiron_shared::{Result, bail};

use crate::digits::{self, POWERS_OF_TEN};
use crate::numeric::{Notation, write_scaled};
use crate::string::{excerpt, invalid_syntax, trim};

/// What differs between the two widths.
pub(crate) trait Float:
    fast_float2::FastFloat + ryu::Float + LowerExp + Into<f64> + PartialEq + Div<Output = Self> + Neg<Output = Self>
{
    const NAME: &str;
    /// How many decimal digits always survive a round trip.
    const SAFE_DIGITS: i32;
    const SIGNIFICAND_BITS: u32;
    /// The greatest power of ten that is exact.
    const MAX_EXACT_POWER: usize;

    fn from_double(value: f64) -> Self;
}

impl Float for f32 {
    const NAME: &str = "real";
    const SAFE_DIGITS: i32 = 6;
    const SIGNIFICAND_BITS: u32 = 24;
    const MAX_EXACT_POWER: usize = 10;

    #[inline]
    fn from_double(value: f64) -> Self {
        value as f32
    }
}

impl Float for f64 {
    const NAME: &str = "double precision";
    const SAFE_DIGITS: i32 = 15;
    const SIGNIFICAND_BITS: u32 = 53;
    const MAX_EXACT_POWER: usize = 22;

    #[inline]
    fn from_double(value: f64) -> Self {
        value
    }
}

const EXACT_POWERS: [f64; 23] = {
    let mut powers = [1.0; 23];
    let mut exponent = 0;
    while exponent < powers.len() {
        powers[exponent] = POWERS_OF_TEN[exponent] as f64;
        exponent += 1;
    }
    powers
};

/// `magnitude / 10^scale` where both are exact as floats, so that the division is the only rounding.
#[inline(always)]
pub(crate) fn exact_quotient<F: Float>(magnitude: u64, scale: usize) -> Option<F> {
    if magnitude >> F::SIGNIFICAND_BITS != 0 || scale > F::MAX_EXACT_POWER {
        return None;
    }
    Some(F::from_double(magnitude as i64 as f64) / F::from_double(EXACT_POWERS[scale]))
}

#[inline(always)]
pub(crate) fn parse<F: Float>(text: &str) -> Result<F> {
    let (negative, bytes) = digits::split_minus(text.as_bytes());
    if bytes.len() <= 8
        && let Some((magnitude, scale)) = digits::with_point(bytes)
        && let Some(value) = exact_quotient::<F>(magnitude, scale)
    {
        return Ok(if negative { -value } else { value });
    }
    parse_any(text)
}

fn parse_any<F: Float>(text: &str) -> Result<F> {
    let number = trim(text);
    let value: F = fast_float2::parse(number).map_err(|_| invalid_syntax(F::NAME, text))?;
    let wide: f64 = value.into();
    if wide.is_nan() {
        // One bit pattern, since Arrow sorts and hashes by bits.
        return Ok(F::from_double(f64::NAN));
    }
    let nonzero_digits =
        || number.bytes().take_while(|byte| byte | 0x20 != b'e').any(|byte| matches!(byte, b'1'..=b'9'));
    if (wide.is_infinite() || wide == 0.0) && nonzero_digits() {
        bail!(NUMERIC_VALUE_OUT_OF_RANGE, "\"{}\" is out of range for type {}", excerpt(text), F::NAME);
    }
    Ok(value)
}

/// Gives every NaN the bits of the one that is read from text.
pub(crate) fn canonical<F: Float>(value: F) -> F {
    if value.into().is_nan() { F::from_double(f64::NAN) } else { value }
}

pub(crate) fn write<F: Float>(value: F, extra_digits: i8, out: &mut Vec<u8>) {
    let wide: f64 = value.into();
    if wide.is_nan() {
        return out.extend_from_slice(b"NaN");
    }
    if wide.is_sign_negative() {
        out.push(b'-');
    }
    let (value, wide) = (F::from_double(wide.abs()), wide.abs());
    if wide.is_infinite() {
        out.extend_from_slice(b"Infinity");
    } else if wide == 0.0 {
        out.push(b'0');
    } else if extra_digits <= 0 {
        let precision = (F::SAFE_DIGITS + i32::from(extra_digits)).max(1);
        Digits::rounded(value, precision).write(precision, out);
    } else if let Some(coefficient) = short_coefficient(value) {
        write_scaled(coefficient.into(), SHORT_DECIMALS as u8, out);
        while out.pop_if(|digit| *digit == b'0').is_some() {}
        out.pop_if(|point| *point == b'.');
    } else if (1e-4..EXACT_POWERS[F::SAFE_DIGITS as usize]).contains(&wide) {
        let mut buffer = ryu::Buffer::new();
        let text = buffer.format_finite(value);
        out.extend_from_slice(text.strip_suffix(".0").unwrap_or(text).as_bytes());
    } else {
        Digits::shortest(value).write(F::SAFE_DIGITS, out);
    }
}

/// Most stored floats were typed with no more decimals than this.
const SHORT_DECIMALS: usize = 4;

/// The coefficient of a short decimal that reads back as this positive float. No other with so few digits does, so it
/// saves the search for the shortest.
#[inline]
fn short_coefficient<F: Float>(value: F) -> Option<u64> {
    let scaled = value.into() * EXACT_POWERS[SHORT_DECIMALS] + 0.5;
    let is_short = scaled < EXACT_POWERS[F::SAFE_DIGITS as usize];
    (is_short && exact_quotient(scaled as u64, SHORT_DECIMALS) == Some(value)).then_some(scaled as u64)
}

/// A positive number as `significand * 10^exponent`, where the significand has no trailing zero.
#[derive(Clone, Copy)]
pub(crate) struct Digits {
    pub significand: u64,
    pub exponent: i32,
}

impl Digits {
    /// Reads what Rust or Ryu printed for a positive, finite float.
    fn from_printed(text: &str) -> Digits {
        let notation = Notation::parse(text).expect("a finite float prints as a number");
        let significand = notation.digits().fold(0, |value, digit| value * 10 + u64::from(digit));
        let mut digits = Digits { significand, exponent: -notation.scale() as i32 };
        while digits.significand.is_multiple_of(10) {
            digits = Digits { significand: digits.significand / 10, exponent: digits.exponent + 1 };
        }
        digits
    }

    /// Rounds a positive, finite float to so many significant digits.
    pub(crate) fn rounded<F: Float>(value: F, precision: i32) -> Digits {
        Digits::from_printed(&format!("{value:.*e}", precision as usize - 1))
    }

    /// The fewest digits that are nearer to this float than to any other. Ryu also allows a tie that reads back
    /// rightly by rounding to even, as in `1e23`, and PostgreSQL does not.
    fn shortest<F: Float>(value: F) -> Digits {
        let mut digits = Digits::from_printed(ryu::Buffer::new().format_finite(value));
        let mut precision = digits.count();
        while digits.is_halfway_from(value) {
            precision += 1;
            digits = Digits::rounded(value, precision);
        }
        digits
    }

    /// Whether these digits, which are close to the float, lie exactly between it and a neighbour. Such a point is an
    /// odd number next to twice the float's binary significand, times a power of two.
    fn is_halfway_from<F: Float>(self, value: F) -> bool {
        let Ok(exponent @ 0..=23) = u32::try_from(self.exponent) else { return false };
        let odd_part = u128::from(self.significand >> self.significand.trailing_zeros()) * 5_u128.pow(exponent);
        let wide: f64 = value.into();
        let binary_significand = (wide.to_bits() << 11 | 1 << 63) >> (64 - F::SIGNIFICAND_BITS);
        odd_part.abs_diff(2 * u128::from(binary_significand)) == 1
    }

    fn count(self) -> i32 {
        self.significand.ilog10() as i32 + 1
    }

    /// Writes as C's `%g` does for this precision.
    fn write(self, precision: i32, out: &mut Vec<u8>) {
        let magnitude = self.exponent + self.count() - 1;
        if (-4..precision).contains(&magnitude) {
            write_scaled(self.significand.into(), (-self.exponent).max(0) as u8, out);
            out.resize(out.len() + self.exponent.max(0) as usize, b'0');
        } else {
            write_scaled(self.significand.into(), self.count() as u8 - 1, out);
            out.extend_from_slice(if magnitude < 0 { b"e-" } else { b"e+" });
            digits::write_padded(magnitude.unsigned_abs().into(), 2, out);
        }
    }
}
