//! The value of a bare `numeric`.

use gridiron_shared::Result;
use gridiron_shared::types::NUMERIC_BYTES;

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

/// Powers of ten, by exponent.
const POWERS_OF_TEN: [i128; 39] = {
    let mut powers = [1; 39];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

impl Numeric {
    pub const ZERO: Numeric = Numeric::Finite { coefficient: 0, scale: 0 };

    /// Fails with 22003 past 38 digits or [`crate::limits::MAX_NUMERIC_SCALE_DIGITS`].
    pub fn new(coefficient: i128, scale: u8) -> Result<Numeric> {
        todo!()
    }

    /// Reads the text form, keeping its scale. Fails with 22P02 or 22003.
    pub fn parse(text: &str) -> Result<Numeric> {
        todo!()
    }

    /// The stored form.
    pub fn encode(self) -> [u8; NUMERIC_BYTES] {
        todo!()
    }

    /// Reads the stored form. Given the value bytes alone, or too small a scale, it uses the least scale that is exact.
    pub fn decode(bytes: &[u8]) -> Numeric {
        todo!()
    }

    /// Orders by value, with NaN equal to itself and above everything else.
    pub fn compare(self, other: Numeric) -> std::cmp::Ordering {
        todo!()
    }

    /// The coefficient as a `numeric(precision, scale)`, with halves rounded away from zero, or 22003.
    pub fn to_decimal(self, precision: u8, scale: u8) -> Result<i128> {
        todo!()
    }

    /// The nearest integer, with halves rounded away from zero. It is `None` for NaN and the infinities.
    pub fn to_integer(self) -> Option<i128> {
        todo!()
    }

    /// The nearest double.
    pub fn to_f64(self) -> f64 {
        todo!()
    }

    /// The nearest real, or 22003 where it is too small for one.
    pub fn to_f32(self) -> Result<f32> {
        todo!()
    }

    /// Takes 15 significant digits, as PostgreSQL's cast does.
    pub fn from_f64(value: f64) -> Result<Numeric> {
        todo!()
    }

    /// Takes 6 significant digits, as PostgreSQL's cast does.
    pub fn from_f32(value: f32) -> Result<Numeric> {
        todo!()
    }
}

impl From<i64> for Numeric {
    fn from(value: i64) -> Self {
        Numeric::Finite { coefficient: value.into(), scale: 0 }
    }
}

impl std::fmt::Display for Numeric {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        todo!()
    }
}
