//! The text form of exact numbers.

use gridiron_shared::Result;

use super::{Numeric, fit_decimal, too_many_digits};
use crate::digits::{self, POWERS_OF_TEN};
use crate::string::{invalid_syntax, trim};

/// A number as it was written: any count of digits, a point and an exponent.
pub(crate) struct Notation<'a> {
    negative: bool,
    whole: &'a str,
    fraction: &'a str,
    exponent: i32,
}

impl<'a> Notation<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let (negative, unsigned) = split_sign(text);
        let (number, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let (exponent_negative, exponent) = split_sign(exponent);
        let all_digits = [whole, fraction, exponent].iter().all(|part| part.bytes().all(|byte| byte.is_ascii_digit()));
        if !all_digits || exponent.is_empty() || whole.len() + fraction.len() == 0 {
            return None;
        }
        let exponent = exponent.parse().unwrap_or(i32::MAX);
        Some(Notation { negative, whole, fraction, exponent: if exponent_negative { -exponent } else { exponent } })
    }

    pub fn digits(&self) -> impl Iterator<Item = u8> {
        self.whole.bytes().chain(self.fraction.bytes()).map(|digit| digit - b'0')
    }

    /// How many of the digits are decimals. It is negative where zeros are implied after them.
    pub fn scale(&self) -> i64 {
        self.fraction.len() as i64 - i64::from(self.exponent)
    }

    /// The coefficient at this scale, with halves rounded away from zero, unless it overflows.
    fn coefficient(&self, scale: u8) -> Option<i128> {
        let implied_zeros = i64::from(scale) - self.scale();
        let Ok(kept) = usize::try_from((self.whole.len() + self.fraction.len()) as i64 + implied_zeros) else {
            return Some(0);
        };
        let mut digits = self.digits();
        let append = |value: i128, digit: u8| value.checked_mul(10)?.checked_add(digit.into());
        let mut magnitude = digits.by_ref().take(kept).try_fold(0, append)?;
        if digits.next().is_some_and(|digit| digit >= 5) {
            magnitude = magnitude.checked_add(1)?;
        }
        if implied_zeros > 0 && magnitude != 0 {
            magnitude = magnitude.checked_mul(*POWERS_OF_TEN.get(implied_zeros as usize)?)?;
        }
        Some(if self.negative { -magnitude } else { magnitude })
    }
}

fn split_sign(text: &str) -> (bool, &str) {
    (text.starts_with('-'), text.strip_prefix(['-', '+']).unwrap_or(text))
}

/// Reads the usual spelling of a number of up to nineteen digits.
#[inline(always)]
fn plain(text: &str) -> Option<Numeric> {
    let (negative, bytes) = digits::split_minus(text.as_bytes());
    let (magnitude, scale) = digits::with_point(bytes)?;
    let magnitude = i128::from(magnitude);
    Some(Numeric::Finite { coefficient: if negative { -magnitude } else { magnitude }, scale: scale as u8 })
}

fn parse_word(text: &str) -> Result<Numeric> {
    match trim(text).to_ascii_lowercase().as_str() {
        "nan" => Ok(Numeric::NaN),
        "infinity" | "+infinity" | "inf" | "+inf" => Ok(Numeric::Infinity),
        "-infinity" | "-inf" => Ok(Numeric::NegativeInfinity),
        _ => Err(invalid_syntax("numeric", text)),
    }
}

/// Reads the coefficient of a `numeric(precision, scale)`. The text may have any number of decimals.
#[inline(always)]
pub(crate) fn parse_decimal(text: &str, precision: u8, scale: u8) -> Result<i128> {
    match plain(text) {
        Some(number) => number.to_decimal(precision, scale),
        None => parse_any_decimal(text, precision, scale),
    }
}

fn parse_any_decimal(text: &str, precision: u8, scale: u8) -> Result<i128> {
    match Notation::parse(trim(text)) {
        Some(notation) => fit_decimal(notation.coefficient(scale), precision, scale),
        None => parse_word(text)?.to_decimal(precision, scale),
    }
}

impl Numeric {
    /// Reads the text form, keeping its scale. Fails with 22P02 or 22003.
    pub fn parse(text: &str) -> Result<Numeric> {
        if let Some(number) = plain(text) {
            return Ok(number);
        }
        let Some(notation) = Notation::parse(trim(text)) else { return parse_word(text) };
        let scale = u8::try_from(notation.scale().max(0)).map_err(|_| too_many_digits())?;
        Numeric::new(notation.coefficient(scale).ok_or_else(too_many_digits)?, scale)
    }

    pub(crate) fn write_text(self, out: &mut Vec<u8>) {
        match self {
            Numeric::Finite { coefficient, scale } => write_scaled(coefficient, scale, out),
            Numeric::NaN => out.extend_from_slice(b"NaN"),
            Numeric::Infinity => out.extend_from_slice(b"Infinity"),
            Numeric::NegativeInfinity => out.extend_from_slice(b"-Infinity"),
        }
    }
}

/// Writes `coefficient / 10^scale` with exactly `scale` decimals.
pub(crate) fn write_scaled(coefficient: i128, scale: u8, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let magnitude = coefficient.unsigned_abs();
    let digits = match u64::try_from(magnitude) {
        Ok(narrow) => buffer.format(narrow),
        Err(_) => buffer.format(magnitude),
    };
    let (whole, fraction) = digits.as_bytes().split_at(digits.len().saturating_sub(scale.into()));
    if coefficient < 0 {
        out.push(b'-');
    }
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    if scale > 0 {
        out.push(b'.');
        out.resize(out.len() + usize::from(scale) - fraction.len(), b'0');
        out.extend_from_slice(fraction);
    }
}
