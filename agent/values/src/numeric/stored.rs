//! The stored form of a bare `numeric`, whose bytes sort as the numbers do.
//!
//! The 17 value bytes are a big-endian sign bit, 8 bits of exponent, and 127 bits that hold the digits padded with
//! zeros to 38. For a negative number all of these bits are inverted. The last byte is the scale.

use gridiron_shared::limits::MAX_NUMERIC_DIGITS;
use gridiron_shared::types::{NUMERIC_BYTES, NUMERIC_VALUE_BYTES};

use super::Numeric;
use crate::digits::POWERS_OF_TEN;
use crate::limits::MAX_NUMERIC_SCALE_DIGITS;

const DIGITS: usize = MAX_NUMERIC_DIGITS as usize;

/// The exponent is the count of digits before the point, plus this, so that only zero has the exponent 0.
const EXPONENT_BIAS: usize = MAX_NUMERIC_SCALE_DIGITS as usize;
const INFINITY_EXPONENT: u8 = 254;
const NAN_EXPONENT: u8 = 255;

/// The inverses of the powers of five, modulo 2^128. Multiplying by one divides exactly, far faster than `/` does.
const INVERSE_POWERS_OF_FIVE: [u128; DIGITS] = {
    const INVERSE_OF_FIVE: u128 = u128::MAX / 5 * 4 + 1;
    let mut inverses = [1_u128; DIGITS];
    let mut exponent = 1;
    while exponent < DIGITS {
        inverses[exponent] = inverses[exponent - 1].wrapping_mul(INVERSE_OF_FIVE);
        exponent += 1;
    }
    inverses
};

impl Numeric {
    /// The stored form.
    #[inline]
    pub fn encode(self) -> [u8; NUMERIC_BYTES] {
        let (negative, exponent, padded, scale) = match self {
            Numeric::Finite { coefficient: 0, scale } => (false, 0, 0, scale),
            Numeric::Finite { coefficient, scale } => {
                let magnitude = coefficient.unsigned_abs();
                let count = count_digits(magnitude);
                let exponent = (EXPONENT_BIAS + count - usize::from(scale)) as u8;
                (coefficient < 0, exponent, magnitude * POWERS_OF_TEN[DIGITS - count] as u128, scale)
            }
            Numeric::NaN => (false, NAN_EXPONENT, 0, 0),
            Numeric::Infinity => (false, INFINITY_EXPONENT, 0, 0),
            Numeric::NegativeInfinity => (true, INFINITY_EXPONENT, 0, 0),
        };
        let (first, rest) = (0x80 | exponent >> 1, u128::from(exponent) << 127 | padded);
        let (first, rest) = if negative { (!first, !rest) } else { (first, rest) };
        let mut bytes = [scale; NUMERIC_BYTES];
        bytes[0] = first;
        bytes[1..NUMERIC_VALUE_BYTES].copy_from_slice(&rest.to_be_bytes());
        bytes
    }

    /// Reads the stored form. Given the value bytes alone, or too small a scale, it uses the least scale that is exact;
    /// given too large a scale, the greatest that fits. Bytes that hold no number are NaN.
    #[inline]
    pub fn decode(bytes: &[u8]) -> Numeric {
        let Some(&[first, ref rest @ ..]) = bytes.first_chunk::<NUMERIC_VALUE_BYTES>() else { return Numeric::NaN };
        let scale = bytes.get(NUMERIC_VALUE_BYTES).map_or(0, |&scale| scale.min(MAX_NUMERIC_SCALE_DIGITS));
        let (negative, rest) = (first < 0x80, u128::from_be_bytes(*rest));
        let (first, rest) = if negative { (!first, !rest) } else { (first, rest) };
        match first << 1 | (rest >> 127) as u8 {
            0 => Numeric::Finite { coefficient: 0, scale },
            INFINITY_EXPONENT if negative => Numeric::NegativeInfinity,
            INFINITY_EXPONENT => Numeric::Infinity,
            exponent => unpad(negative, exponent, rest << 1 >> 1, scale).unwrap_or(Numeric::NaN),
        }
    }
}

#[inline]
fn count_digits(magnitude: u128) -> usize {
    // 1233 / 4096 is just under log10(2), so this is the count or one short of it.
    let estimate = (128 - magnitude.leading_zeros() as usize) * 1233 / 4096;
    estimate + usize::from(magnitude >= POWERS_OF_TEN[estimate] as u128)
}

#[inline]
fn unpad(negative: bool, exponent: u8, padded: u128, wanted_scale: u8) -> Option<Numeric> {
    let padded_scale = (EXPONENT_BIAS + DIGITS).checked_sub(exponent.into())?;
    let most_zeros = padded_scale.saturating_sub(wanted_scale.into()).min(DIGITS - 1);
    (0..=most_zeros).rev().find_map(|zeros| {
        // An inexact division by the power of five wraps round to a number with too many digits.
        let magnitude = (padded >> zeros).wrapping_mul(INVERSE_POWERS_OF_FIVE[zeros]);
        let exact = padded.trailing_zeros() as usize >= zeros && magnitude < POWERS_OF_TEN[DIGITS - zeros] as u128;
        let scale = padded_scale - zeros;
        (exact && scale <= EXPONENT_BIAS).then(|| {
            let magnitude = magnitude as i128;
            Numeric::Finite { coefficient: if negative { -magnitude } else { magnitude }, scale: scale as u8 }
        })
    })
}
