//! Arithmetic on intervals, whose months, days and time are kept apart.

use gridiron_shared::Result;
use gridiron_values::calendar::{MICROS_PER_DAY, MICROS_PER_SECOND};

use crate::kernels::{Catalog, Decimal, Interval};
use crate::numbers::division_by_zero;

const DAYS_PER_MONTH: i32 = 30;
const SECONDS_PER_DAY: f64 = 86_400.0;

pub(super) fn register(catalog: &mut Catalog) {
    declare! { catalog.function:
        "+"(left: Interval, right: Interval) -> Interval { left.plus(right)? }
        "-"(left: Interval, right: Interval) -> Interval { left.plus(right.negated()?)? }
        "-"(span: Interval) -> Interval { span.negated()? }
        "*"(span: Interval, factor: f64) -> Interval { span.scaled(|part| part * factor)? }
        "*"(factor: f64, span: Interval) -> Interval { span.scaled(|part| part * factor)? }
        "/"(span: Interval, divisor: f64) -> Interval {
            if divisor == 0.0 { return Err(division_by_zero()) }
            span.scaled(|part| part / divisor)?
        }
        "justify_hours"(span: Interval) -> Interval {
            let (days, micros) = carry(span.days.into(), span.micros.into(), MICROS_PER_DAY);
            Interval::checked(span.months.into(), days, micros)?
        }
        "justify_days"(span: Interval) -> Interval {
            let (months, days) = carry(span.months.into(), span.days.into(), DAYS_PER_MONTH.into());
            Interval::checked(months, days, span.micros.into())?
        }
        "justify_interval"(span: Interval) -> Interval {
            let (days, micros) = carry(0, span.span(), MICROS_PER_DAY);
            let (months, days) = carry(0, days, DAYS_PER_MONTH.into());
            Interval::checked(months, days, micros)?
        }
    }
    declare! { catalog.hidden:
        "interval_months"(span: Interval) -> i64 { span.months.into() }
        "interval_days"(span: Interval) -> i64 { span.days.into() }
        "interval_micros"(span: Interval) -> i64 { span.micros }
        "average_interval"(months: Decimal, days: Decimal, micros: Decimal, count: i64) -> Interval {
            Interval::checked(months.0, days.0, micros.0)?.scaled(|part| part / count as f64)?
        }
    }
}

/// Moves whole large units out of the small ones, leaving both with the same sign.
fn carry(large: i128, small: i128, small_per_large: i64) -> (i128, i128) {
    let total = large * i128::from(small_per_large) + small;
    (total / i128::from(small_per_large), total % i128::from(small_per_large))
}

impl Interval {
    pub fn checked(months: i128, days: i128, micros: i128) -> Result<Interval> {
        match (months.try_into(), days.try_into(), micros.try_into()) {
            (Ok(months), Ok(days), Ok(micros)) => Ok(Interval { months, days, micros }),
            _ => Err(Interval::out_of_range()),
        }
    }

    fn widened(self) -> [i128; 3] {
        [self.months.into(), self.days.into(), self.micros.into()]
    }

    /// The length in microseconds by which intervals compare, with months of 30 days.
    pub fn span(self) -> i128 {
        let [months, days, micros] = self.widened();
        (months * i128::from(DAYS_PER_MONTH) + days) * i128::from(MICROS_PER_DAY) + micros
    }

    pub fn negated(self) -> Result<Interval> {
        let [months, days, micros] = self.widened();
        Interval::checked(-months, -days, -micros)
    }

    pub fn plus(self, other: Interval) -> Result<Interval> {
        let (left, right) = (self.widened(), other.widened());
        Interval::checked(left[0] + right[0], left[1] + right[1], left[2] + right[2])
    }

    /// Fractions of months become days, and fractions of days become time. Nothing is carried upwards from the time.
    pub fn scaled(self, scale: impl Fn(f64) -> f64) -> Result<Interval> {
        let to_millionths = |value: f64| (value * 1e6).round_ties_even() / 1e6;
        let (months, days) = (scale(self.months.into()), scale(self.days.into()));
        let days_of_months = to_millionths(months.fract() * f64::from(DAYS_PER_MONTH));
        let seconds = to_millionths((days.fract() + days_of_months - days_of_months.trunc()) * SECONDS_PER_DAY);
        let days_of_seconds = (seconds / SECONDS_PER_DAY).trunc();
        let seconds = seconds - days_of_seconds * SECONDS_PER_DAY;
        let micros = (scale(self.micros as f64) + seconds * MICROS_PER_SECOND as f64).round_ties_even();
        if !micros.is_finite() {
            return Err(Interval::out_of_range());
        }
        let days = days.trunc() + days_of_months.trunc() + days_of_seconds;
        Interval::checked(months as i128, days as i128, micros as i128)
    }
}
