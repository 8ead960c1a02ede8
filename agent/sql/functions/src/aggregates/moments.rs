//! Variance, correlation and regression, from sums of values and of their products.

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, i256};
use gridiron_shared::{Result, SqlType};
use gridiron_values::Numeric;
use num_bigint::{BigInt, Sign};
use serde::{Deserialize, Serialize};

use crate::kernels::{Catalog, Declared, Input, Output};
use crate::numbers::wide::Wide;
use crate::numbers::{float, numeric, too_many_digits};

pub(super) fn register(catalog: &mut Catalog) {
    declare! { catalog.hidden:
        "exact_spread"(moments: ExactMoments, is_sample: bool, is_root: bool) -> Numeric {
            if is_sample && moments.count == 1 { return Ok(None) }
            moments.spread(is_sample, is_root)?
        }
        "float_spread"(moments: SingleMoments, is_sample: bool, is_root: bool) -> f64 {
            if is_sample && moments.count == 1.0 { return Ok(None) }
            let variance = moments.squares / (moments.count - f64::from(is_sample));
            if is_root { variance.sqrt() } else { variance }
        }
        "point_moments"(y: f64, x: f64) -> JointMoments {
            let products = if x.is_finite() && y.is_finite() { 0.0 } else { f64::NAN };
            JointMoments { x: x.into(), y: y.into(), products }
        }
        "regression"(moments: JointMoments, name: &str) -> f64 { or_null!(moments.statistic(name)) }
    }
}

/// The count and the sum, and the sum of squared distances from the mean, kept as Youngs and Cramer do.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct SingleMoments {
    count: f64,
    sum: f64,
    squares: f64,
}

impl From<f64> for SingleMoments {
    fn from(value: f64) -> Self {
        SingleMoments { count: 1.0, sum: value + 0.0, squares: if value.is_finite() { 0.0 } else { f64::NAN } }
    }
}

impl SingleMoments {
    /// What joining two sets adds to their sums of products, for two of their variables. Adding one value has its own
    /// form, which rounds as PostgreSQL's does.
    fn correction(earlier: [Self; 2], later: [Self; 2]) -> f64 {
        let (earlier_count, later_count) = (earlier[0].count, later[0].count);
        let count = earlier_count + later_count;
        if later_count == 1.0 {
            let [first, second] = [0, 1].map(|at| later[at].sum * count - (earlier[at].sum + later[at].sum));
            return first * second / (count * earlier_count);
        }
        let [first, second] = [0, 1].map(|at| earlier[at].sum / earlier_count - later[at].sum / later_count);
        earlier_count * later_count * first * second / count
    }

    pub fn plus(self, later: Self) -> Result<Self> {
        let squares =
            float::checked(self.squares + later.squares + Self::correction([self; 2], [later; 2]), false, true)?;
        Ok(SingleMoments { count: self.count + later.count, sum: float::add(self.sum, later.sum)?, squares })
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct JointMoments {
    x: SingleMoments,
    y: SingleMoments,
    products: f64,
}

impl JointMoments {
    pub fn plus(self, later: Self) -> Result<Self> {
        let products = self.products + later.products + SingleMoments::correction([self.x, self.y], [later.x, later.y]);
        Ok(JointMoments {
            x: self.x.plus(later.x)?,
            y: self.y.plus(later.y)?,
            products: float::checked(products, false, true)?,
        })
    }

    fn statistic(self, name: &str) -> Option<f64> {
        let JointMoments { x, y, products } = self;
        Some(match name {
            "regr_avgx" => x.sum / x.count,
            "regr_avgy" => y.sum / x.count,
            "regr_sxx" => x.squares,
            "regr_syy" => y.squares,
            "regr_sxy" => products,
            "covar_pop" => products / x.count,
            "covar_samp" if x.count > 1.0 => products / (x.count - 1.0),
            _ if x.squares == 0.0 => return None,
            "regr_slope" => products / x.squares,
            "regr_intercept" => (y.sum - x.sum * products / x.squares) / x.count,
            "regr_r2" if y.squares == 0.0 => 1.0,
            "regr_r2" => products * products / (x.squares * y.squares),
            "corr" if y.squares != 0.0 => products / (x.squares * y.squares).sqrt(),
            _ => return None,
        })
    }
}

/// The count, the sum and the sum of squares of numerics, the last at twice the scale.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct ExactMoments {
    count: i64,
    scale: u32,
    sum: i128,
    /// The low half and the high half.
    squares: (u128, i128),
    has_special: bool,
}

impl From<Numeric> for ExactMoments {
    fn from(value: Numeric) -> Self {
        let (sum, scale) = numeric::parts(value).unwrap_or_default();
        let squares = i256::from_i128(sum).wrapping_mul(i256::from_i128(sum)).to_parts();
        ExactMoments { count: 1, scale, sum, squares, has_special: numeric::parts(value).is_none() }
    }
}

impl ExactMoments {
    fn at_scale(self, scale: u32) -> Option<(i128, i256)> {
        let squares = i256::from_parts(self.squares.0, self.squares.1);
        if scale == self.scale {
            return Some((self.sum, squares));
        }
        let factor = 10_i128.checked_pow(scale - self.scale)?;
        Some((self.sum.checked_mul(factor)?, squares.checked_mul(i256::from_i128(factor).checked_pow(2)?)?))
    }

    pub fn plus(self, later: Self) -> Result<Self> {
        let scale = self.scale.max(later.scale);
        let sums = self.at_scale(scale).zip(later.at_scale(scale));
        let totals =
            sums.and_then(|(earlier, later)| earlier.0.checked_add(later.0).zip(earlier.1.checked_add(later.1)));
        let (sum, squares) = totals.ok_or_else(too_many_digits)?;
        let has_special = self.has_special || later.has_special;
        Ok(ExactMoments { count: self.count + later.count, scale, sum, squares: squares.to_parts(), has_special })
    }

    fn spread(self, is_sample: bool, is_root: bool) -> Result<Numeric> {
        if self.has_special {
            return Ok(Numeric::NaN);
        }
        let (count, sum) = (Wide::new(self.count, 0), Wide::new(self.sum, self.scale));
        let squares = Wide::new((BigInt::from(self.squares.1) << 128) + self.squares.0, 2 * self.scale);
        let numerator = &(&count * &squares) - &(&sum * &sum);
        if numerator.sign() != Sign::Plus {
            return Ok(Numeric::ZERO);
        }
        let denominator = &count * &Wide::new(self.count - i64::from(is_sample), 0);
        let scale = numeric::quotient_scale(numerator.leading(), denominator.leading()).max(numerator.scale);
        let variance = numerator.divided(&denominator, scale + 1).rounded(scale);
        if is_root { variance.square_root(scale) } else { variance }.narrow()
    }
}

/// States travel as bytea.
macro_rules! serialized {
    ($($state:ty),*) => {$(
        impl Declared for $state {
            fn sql_type() -> SqlType {
                SqlType::Bytea
            }
        }

        impl<'a> Input<'a> for $state {
            fn reader(array: &'a dyn Array) -> impl Fn(usize) -> Self {
                let array = array.as_binary::<i32>();
                move |row| postcard::from_bytes(array.value(row)).unwrap_or_default()
            }
        }

        impl Output for $state {
            fn collect(
                rows: usize,
                ty: &DataType,
                mut compute: impl FnMut(usize) -> Result<Option<Self>>,
            ) -> Result<ArrayRef> {
                let encode = |state: Self| postcard::to_stdvec(&state).map_err(gridiron_shared::Error::internal);
                Vec::<u8>::collect(rows, ty, |row| compute(row)?.map(encode).transpose())
            }
        }
    )*};
}

serialized!(SingleMoments, JointMoments, ExactMoments);
