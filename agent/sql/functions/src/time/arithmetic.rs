//! Adding to and subtracting from dates, times and timestamps, and moving them between zones.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;
use gridiron_shared::{Result, bail};
use gridiron_values::Zone;
use gridiron_values::calendar::{self, MICROS_PER_DAY, MICROS_PER_SECOND};

use crate::kernels::{Batch, Catalog, Date, Interval, Returns, Time, Timestamp, TimestampTz};

pub(super) fn register(catalog: &mut Catalog) {
    declare! { catalog.function:
        "+"(date: Date, days: i32) -> Date { add_days(date, days.into())? }
        "+"(days: i32, date: Date) -> Date { add_days(date, days.into())? }
        "-"(date: Date, days: i32) -> Date { add_days(date, -i64::from(days))? }
        "-"(later: Date, earlier: Date) -> i32 {
            if !calendar::is_finite_date(later.0) || !calendar::is_finite_date(earlier.0) {
                bail!(DATETIME_FIELD_OVERFLOW, "cannot subtract infinite dates");
            }
            later.0.wrapping_sub(earlier.0)
        }
        "+"(date: Date, time: Time) -> Timestamp { add_micros(date.midnight()?, time.0)? }
        "+"(time: Time, date: Date) -> Timestamp { add_micros(date.midnight()?, time.0)? }
        "+"(date: Date, span: Interval) -> Timestamp { add(date.midnight()?, span)? }
        "+"(span: Interval, date: Date) -> Timestamp { add(date.midnight()?, span)? }
        "-"(date: Date, span: Interval) -> Timestamp { add(date.midnight()?, span.negated()?)? }
        "+"(time: Time, span: Interval) -> Time { Time((time.0 + span.micros).rem_euclid(MICROS_PER_DAY)) }
        "+"(span: Interval, time: Time) -> Time { Time((time.0 + span.micros).rem_euclid(MICROS_PER_DAY)) }
        "-"(time: Time, span: Interval) -> Time { Time((time.0 - span.micros).rem_euclid(MICROS_PER_DAY)) }
        "-"(later: Time, earlier: Time) -> Interval { Interval { micros: later.0 - earlier.0, ..Interval::default() } }
        "+"(at: Timestamp, span: Interval) -> Timestamp { add(at, span)? }
        "+"(span: Interval, at: Timestamp) -> Timestamp { add(at, span)? }
        "-"(at: Timestamp, span: Interval) -> Timestamp { add(at, span.negated()?)? }
        "-"(later: Timestamp, earlier: Timestamp) -> Interval { difference(later.0, earlier.0)? }
        "+"(at: TimestampTz, span: Interval) [zone] -> TimestampTz { add_in_zone(at, span, zone)? }
        "+"(span: Interval, at: TimestampTz) [zone] -> TimestampTz { add_in_zone(at, span, zone)? }
        "-"(at: TimestampTz, span: Interval) [zone] -> TimestampTz { add_in_zone(at, span.negated()?, zone)? }
        "-"(later: TimestampTz, earlier: TimestampTz) -> Interval { difference(later.0, earlier.0)? }
        "age"(later: Timestamp, earlier: Timestamp) -> Interval { age(later, earlier, later.0 < earlier.0)? }
        "age"(later: TimestampTz, earlier: TimestampTz) [zone] -> Interval {
            age(later.local(zone)?, earlier.local(zone)?, later.0 < earlier.0)?
        }
        "timezone"(name: &str, at: Timestamp) <memo> -> TimestampTz {
            at.in_zone(memo.get(name, Zone::parse_argument)?)?
        }
        "timezone"(name: &str, at: TimestampTz) <memo> -> Timestamp { at.local(memo.get(name, Zone::parse_argument)?)? }
        "timezone"(offset: Interval, at: Timestamp) -> TimestampTz {
            TimestampTz(add_micros(at, -offset_micros(offset)?)?.0)
        }
        "timezone"(offset: Interval, at: TimestampTz) -> Timestamp {
            add_micros(Timestamp(at.0), offset_micros(offset)?)?
        }
        "isfinite"(date: Date) -> bool { calendar::is_finite_date(date.0) }
        "isfinite"(at: Timestamp) -> bool { at.is_finite() }
        "isfinite"(at: TimestampTz) -> bool { calendar::is_finite_timestamp(at.0) }
        "isfinite"(_span: Interval) -> bool { true }
    }
    catalog.kernel("overlaps", Returns::Always(DataType::Boolean), overlaps);
}

fn add_days(date: Date, days: i64) -> Result<Date> {
    if calendar::is_finite_date(date.0) { calendar::checked_date(i64::from(date.0) + days).map(Date) } else { Ok(date) }
}

fn add_micros(at: Timestamp, micros: i64) -> Result<Timestamp> {
    if at.is_finite() {
        calendar::checked_timestamp(i128::from(at.0) + i128::from(micros)).map(Timestamp)
    } else {
        Ok(at)
    }
}

/// A day past the end of the new month becomes its last.
fn add_months(at: Timestamp, months: i32) -> Result<Timestamp> {
    if months == 0 {
        return Ok(at);
    }
    let (days, time) = calendar::split_timestamp(at.0);
    let (year, month, day) = calendar::civil_from_days(days);
    let months = i64::from(year) * 12 + i64::from(month) - 1 + i64::from(months);
    let (year, month) = (months.div_euclid(12) as i32, months.rem_euclid(12) as u32 + 1);
    Timestamp::from_parts(calendar::days_from_civil(year, month, day.min(calendar::days_in_month(year, month))), time)
}

pub(crate) fn add(at: Timestamp, span: Interval) -> Result<Timestamp> {
    if !at.is_finite() {
        return Ok(at);
    }
    add_micros(Timestamp::from_parts(span.days.into(), add_months(at, span.months)?.0)?, span.micros)
}

/// Months and then days move the local calendar, and the rest is elapsed time.
pub(crate) fn add_in_zone(mut at: TimestampTz, span: Interval, zone: &Zone) -> Result<TimestampTz> {
    let none = Interval::default();
    for step in [Interval { months: span.months, ..none }, Interval { days: span.days, ..none }] {
        if step.span() != 0 {
            at = add(at.local(zone)?, step)?.in_zone(zone)?;
        }
    }
    Ok(TimestampTz(add_micros(Timestamp(at.0), span.micros)?.0))
}

fn difference(later: i64, earlier: i64) -> Result<Interval> {
    if !calendar::is_finite_timestamp(later) || !calendar::is_finite_timestamp(earlier) {
        bail!(DATETIME_FIELD_OVERFLOW, "cannot subtract infinite timestamps");
    }
    let micros = later.checked_sub(earlier).ok_or_else(Interval::out_of_range)?;
    Ok(Interval { months: 0, days: (micros / MICROS_PER_DAY) as i32, micros: micros % MICROS_PER_DAY })
}

/// Subtracts field by field. A borrowed month has as many days as that of the earlier time.
fn age(first: Timestamp, second: Timestamp, is_negative: bool) -> Result<Interval> {
    let (later, earlier) = if is_negative { (second, first) } else { (first, second) };
    let split = |at: Timestamp| {
        let (days, time) = calendar::split_timestamp(calendar::checked_timestamp(at.0.into())?);
        Ok::<_, gridiron_shared::Error>((calendar::civil_from_days(days), time))
    };
    let (((year, month, day), time), ((from_year, from_month, from_day), from_time)) = (split(later)?, split(earlier)?);
    let mut months = (year - from_year) * 12 + month as i32 - from_month as i32;
    let mut days = day as i32 - from_day as i32 - i32::from(time < from_time);
    while days < 0 {
        days += calendar::days_in_month(from_year, from_month) as i32;
        months -= 1;
    }
    let span = Interval { months, days, micros: (time - from_time).rem_euclid(MICROS_PER_DAY) };
    if is_negative { span.negated() } else { Ok(span) }
}

fn offset_micros(offset: Interval) -> Result<i64> {
    if offset.months != 0 || offset.days != 0 {
        bail!(INVALID_PARAMETER_VALUE, "interval time zone must not include months or days");
    }
    Ok(offset.micros / MICROS_PER_SECOND * MICROS_PER_SECOND)
}

/// A period with one NULL end starts at the other. The answer is NULL if that leaves it open.
fn overlaps(batch: &Batch) -> Result<ArrayRef> {
    let readers = batch.leading::<4>()?.each_ref().map(Batch::optional::<i64>);
    let period = |one: Option<i64>, other: Option<i64>| match (one, other) {
        (Some(one), Some(other)) => Some((one.min(other), Some(one.max(other)))),
        _ => Some((one.or(other)?, None)),
    };
    let test = |[start, end, other_start, other_end]: [Option<i64>; 4]| {
        let (one, other) = (period(start, end)?, period(other_start, other_end)?);
        let (first, second) = if one.0 <= other.0 { (one, other) } else { (other, one) };
        if first.0 < second.0 && second.0 < first.1? {
            return Some(true);
        }
        first.1.and(second.1).map(|_| first.0 == second.0)
    };
    batch.strict_in(&[], |row| Ok(test(readers.each_ref().map(|read| read(row)))))
}
