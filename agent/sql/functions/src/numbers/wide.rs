//! Decimal numbers of any length, for the steps of a calculation whose result has to fit a numeric.

use std::ops::{Add, Mul, Sub};

use gridiron_shared::Result;
use gridiron_values::Numeric;
use num_bigint::{BigInt, Sign};

use super::too_many_digits;

/// `coefficient / 10^scale`.
#[derive(Clone, Debug)]
pub(crate) struct Wide {
    pub coefficient: BigInt,
    pub scale: u32,
}

fn ten_to(exponent: u32) -> BigInt {
    BigInt::from(10).pow(exponent)
}

impl Wide {
    pub fn new(coefficient: impl Into<BigInt>, scale: u32) -> Self {
        Wide { coefficient: coefficient.into(), scale }
    }

    pub fn finite(number: Numeric) -> Option<Self> {
        let Numeric::Finite { coefficient, scale, .. } = number else { return None };
        Some(Wide::new(coefficient, scale.into()))
    }

    pub fn sign(&self) -> Sign {
        self.coefficient.sign()
    }

    /// The same number with more decimals, or with fewer and the rest dropped.
    pub fn truncated(&self, scale: u32) -> Self {
        let factor = ten_to(scale.abs_diff(self.scale));
        Wide::new(if scale >= self.scale { &self.coefficient * factor } else { &self.coefficient / factor }, scale)
    }

    /// Halves go away from zero.
    pub fn rounded(&self, scale: u32) -> Self {
        let half = if self.sign() == Sign::Minus { -5 } else { 5 };
        Wide::new((self.truncated(scale + 1).coefficient + half) / 10, scale)
    }

    /// The quotient with this many decimals, and the rest dropped. The divisor is not zero.
    pub fn divided(&self, divisor: &Wide, scale: u32) -> Self {
        Wide::new(self.truncated(scale + divisor.scale).coefficient / &divisor.coefficient, scale)
    }

    /// The square root of a number that is not negative, rounded to this many decimals.
    pub fn square_root(&self, scale: u32) -> Self {
        Wide::new(self.truncated(2 * (scale + 1)).coefficient.sqrt(), scale + 1).rounded(scale)
    }

    pub fn to_f64(&self) -> f64 {
        format!("{}e-{}", self.coefficient, self.scale).parse().unwrap_or(f64::NAN)
    }

    /// The first 30 or more digits, and the scale that they have, which may be negative.
    pub fn leading(&self) -> (i128, i32) {
        let dropped = (self.coefficient.bits().saturating_sub(110) as f64 * std::f64::consts::LOG10_2) as u32;
        (i128::try_from(&self.coefficient / ten_to(dropped)).unwrap_or(0), self.scale as i32 - dropped as i32)
    }

    pub fn narrow(&self) -> Result<Numeric> {
        let coefficient = i128::try_from(&self.coefficient).map_err(|_| too_many_digits())?;
        super::numeric::finite(Some(coefficient), self.scale)
    }
}

impl Add for &Wide {
    type Output = Wide;

    fn add(self, other: &Wide) -> Wide {
        let scale = self.scale.max(other.scale);
        Wide::new(self.truncated(scale).coefficient + other.truncated(scale).coefficient, scale)
    }
}

impl Sub for &Wide {
    type Output = Wide;

    fn sub(self, other: &Wide) -> Wide {
        self.add(&Wide::new(-&other.coefficient, other.scale))
    }
}

impl Mul for &Wide {
    type Output = Wide;

    fn mul(self, other: &Wide) -> Wide {
        Wide::new(self.coefficient.clone().mul(&other.coefficient), self.scale.add(other.scale))
    }
}
