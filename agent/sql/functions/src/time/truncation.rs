//! `date_trunc` and `date_bin`.

use gridiron_shared::{Result, bail};
use gridiron_values::Zone;
use gridiron_values::calendar::{self, MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND};

use super::fields::Field;
use super::iso_weekday;
use crate::kernels::{Catalog, Declared, Interval, Timestamp, TimestampTz};

pub(super) fn register(catalog: &mut Catalog) {
    declare! { catalog.function:
        "date_trunc"(unit: &str, at: Timestamp) <memo> -> Timestamp {
            truncate(at, *memo.get(unit, parse::<Timestamp>)?)?
        }
        "date_trunc"(unit: &str, at: TimestampTz) [zone] <memo> -> TimestampTz {
            truncate_in_zone(at, *memo.get(unit, parse::<TimestampTz>)?, zone)?
        }
        "date_trunc"(unit: &str, at: TimestampTz, zone: &str) <memo> -> TimestampTz {
            truncate_in_zone(at, parse::<TimestampTz>(unit)?, memo.get(zone, Zone::parse_argument)?)?
        }
        "date_trunc"(unit: &str, span: Interval) <memo> -> Interval {
            let takes = |unit| unit <= Field::Millennium && unit != Field::Week;
            truncate_interval(span, *memo.get(unit, |name| Field::parse_unit::<Interval>(name, takes))?)
        }
        "date_bin"(stride: Interval, at: Timestamp, origin: Timestamp) -> Timestamp {
            Timestamp(bin(stride, at.0, origin.0)?)
        }
        "date_bin"(stride: Interval, at: TimestampTz, origin: TimestampTz) -> TimestampTz {
            TimestampTz(bin(stride, at.0, origin.0)?)
        }
    }
}

fn parse<T: Declared>(name: &str) -> Result<Field> {
    Field::parse_unit::<T>(name, |unit| unit <= Field::Millennium)
}

/// The microseconds in a unit of up to a day.
fn fixed_length(unit: Field) -> Option<i64> {
    [1, 1000, MICROS_PER_SECOND, MICROS_PER_MINUTE, MICROS_PER_HOUR, MICROS_PER_DAY].get(unit as usize).copied()
}

fn truncate(at: Timestamp, unit: Field) -> Result<Timestamp> {
    if !at.is_finite() {
        return Ok(at);
    }
    if let Some(length) = fixed_length(unit) {
        return Ok(Timestamp(at.0 - at.0.rem_euclid(length)));
    }
    let days = at.date().0;
    let (year, month, _) = calendar::civil_from_days(days);
    let (year, month) = match unit {
        Field::Week => return Timestamp::from_parts(i64::from(days) + 1 - i64::from(iso_weekday(days)), 0),
        Field::Month => (year, month),
        Field::Quarter => (year, month - (month - 1) % 3),
        Field::Year => (year, 1),
        Field::Decade => (year - year.rem_euclid(10), 1),
        Field::Century => (year - (year - 1).rem_euclid(100), 1),
        _ => (year - (year - 1).rem_euclid(1000), 1),
    };
    Timestamp::from_parts(calendar::days_from_civil(year, month, 1), 0)
}

/// A unit shorter than a day keeps its offset, so that the two hours of a night when clocks go back stay apart.
fn truncate_in_zone(at: TimestampTz, unit: Field, zone: &Zone) -> Result<TimestampTz> {
    let local = at.local(zone)?;
    let start = truncate(local, unit)?;
    if unit < Field::Day { Ok(TimestampTz(at.0 - (local.0 - start.0))) } else { start.in_zone(zone) }
}

fn truncate_interval(span: Interval, unit: Field) -> Interval {
    let months = match unit {
        Field::Day => return Interval { micros: 0, ..span },
        Field::Month => 1,
        Field::Quarter => 3,
        Field::Year => 12,
        Field::Decade => 120,
        Field::Century => 1200,
        Field::Millennium => 12_000,
        _ => return Interval { micros: span.micros - span.micros % fixed_length(unit).unwrap_or(1), ..span },
    };
    Interval { months: span.months - span.months % months, ..Interval::default() }
}

fn bin(stride: Interval, at: i64, origin: i64) -> Result<i64> {
    if !calendar::is_finite_timestamp(at) {
        return Ok(at);
    }
    if !calendar::is_finite_timestamp(origin) {
        bail!(DATETIME_FIELD_OVERFLOW, "origin out of range");
    }
    if stride.months != 0 {
        bail!(FEATURE_NOT_SUPPORTED, "timestamps cannot be binned into intervals containing months or years");
    }
    let length = i64::try_from(stride.span()).map_err(|_| Interval::out_of_range())?;
    if length <= 0 {
        bail!(DATETIME_FIELD_OVERFLOW, "stride must be greater than zero");
    }
    let elapsed = at.checked_sub(origin).ok_or_else(Interval::out_of_range)?;
    calendar::checked_timestamp(i128::from(at) - i128::from(elapsed.rem_euclid(length)))
}
