//! Making dates, times and intervals from numbers.

use std::time::{SystemTime, UNIX_EPOCH};

use gridiron_shared::{Result, bail};
use gridiron_values::Zone;
use gridiron_values::calendar::{
    self, MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND, TIMESTAMP_INFINITY,
    TIMESTAMP_NEGATIVE_INFINITY,
};

use crate::kernels::{Catalog, Date, Interval, Time, Timestamp, TimestampTz};

/// PostgreSQL counts from 2000, which decides how a float of seconds rounds.
const SECONDS_TO_2000: i64 = 946_684_800;

pub(super) fn register(catalog: &mut Catalog) {
    declare! { catalog.function:
        "make_date"(year: i32, month: i32, day: i32) -> Date { date(year, month, day)? }
        "make_time"(hour: i32, minute: i32, seconds: f64) -> Time { time(hour, minute, seconds)? }
        "make_timestamp"(year: i32, month: i32, day: i32, hour: i32, minute: i32, seconds: f64) -> Timestamp {
            timestamp(date(year, month, day)?, time(hour, minute, seconds)?)?
        }
        "make_timestamptz"(year: i32, month: i32, day: i32, hour: i32, minute: i32, seconds: f64) [zone]
            -> TimestampTz {
            timestamp(date(year, month, day)?, time(hour, minute, seconds)?)?.in_zone(zone)?
        }
        "make_timestamptz"(year: i32, month: i32, day: i32, hour: i32, minute: i32, seconds: f64, zone: &str) <memo>
            -> TimestampTz {
            timestamp(date(year, month, day)?, time(hour, minute, seconds)?)?.in_zone(memo.get(zone, literal_zone)?)?
        }
        "make_interval"(years: i32, months: i32, weeks: i32, days: i32, hours: i32, minutes: i32, seconds: f64)
            -> Interval {
            interval([years, months, weeks, days, hours, minutes].map(i128::from), seconds)?
        }
        "to_timestamp"(seconds: f64) -> TimestampTz { from_epoch(seconds)? }
    }
    declare! { catalog.volatile:
        "clock_timestamp"() -> TimestampTz {
            TimestampTz(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as i64)
        }
    }
}

fn to_micros(seconds: f64) -> i128 {
    (seconds * MICROS_PER_SECOND as f64).round_ties_even() as i128
}

/// A negative year is BC.
fn date(year: i32, month: i32, day: i32) -> Result<Date> {
    let astronomical = year + i32::from(year < 0);
    let is_valid = year != 0
        && (1..=12).contains(&month)
        && (1..=calendar::days_in_month(astronomical, month as u32) as i32).contains(&day);
    if !is_valid {
        bail!(DATETIME_FIELD_OVERFLOW, "date field value out of range: {year}-{month:02}-{day:02}");
    }
    calendar::checked_date(calendar::days_from_civil(astronomical, month as u32, day as u32)).map(Date)
}

fn time(hour: i32, minute: i32, seconds: f64) -> Result<Time> {
    let is_valid = (0..=24).contains(&hour) && (0..60).contains(&minute) && (0.0..=60.0).contains(&seconds);
    let micros =
        || i64::from(hour) * MICROS_PER_HOUR + i64::from(minute) * MICROS_PER_MINUTE + to_micros(seconds) as i64;
    if !is_valid || micros() > MICROS_PER_DAY {
        bail!(DATETIME_FIELD_OVERFLOW, "time field value out of range: {hour}:{minute:02}:{seconds:02}");
    }
    Ok(Time(micros()))
}

fn timestamp(date: Date, time: Time) -> Result<Timestamp> {
    Timestamp::from_parts(date.0.into(), time.0)
}

fn interval([years, months, weeks, days, hours, minutes]: [i128; 6], seconds: f64) -> Result<Interval> {
    let whole = (hours * 60 + minutes) * i128::from(MICROS_PER_MINUTE);
    let micros = whole.saturating_add(if seconds.is_nan() { i128::MAX } else { to_micros(seconds) });
    Interval::checked(years * 12 + months, weeks * 7 + days, micros)
}

/// A zone as a literal writes it, in which `+2` is east, and not west as it is after AT TIME ZONE.
fn literal_zone(name: &str) -> Result<Zone> {
    if name.starts_with(|first: char| first.is_ascii_digit()) {
        bail!(INVALID_PARAMETER_VALUE, "invalid input syntax for type numeric time zone: \"{name}\"");
    }
    let Some(digits) = name.strip_prefix(['+', '-']) else { return Zone::parse_argument(name) };
    let digits = match digits.split_at_checked(digits.len().saturating_sub(2)) {
        Some((hours, minutes)) if !hours.is_empty() && !digits.contains(':') => format!("{hours}:{minutes}"),
        _ => digits.to_owned(),
    };
    Zone::parse_argument(&format!("{}{digits}", if name.starts_with('+') { '-' } else { '+' }))
}

fn from_epoch(seconds: f64) -> Result<TimestampTz> {
    Ok(TimestampTz(match seconds {
        f64::INFINITY => TIMESTAMP_INFINITY,
        f64::NEG_INFINITY => TIMESTAMP_NEGATIVE_INFINITY,
        _ if seconds.is_nan() => bail!(DATETIME_FIELD_OVERFLOW, "timestamp cannot be NaN"),
        _ => {
            let since_2000 = to_micros(seconds - SECONDS_TO_2000 as f64);
            calendar::checked_timestamp(since_2000.saturating_add((SECONDS_TO_2000 * MICROS_PER_SECOND).into()))?
        }
    }))
}
