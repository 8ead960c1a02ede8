//! The proleptic Gregorian calendar over PostgreSQL's range.
//!
//! Dates are days since 1970 and timestamps are microseconds since 1970. Years are astronomical: 0 is 1 BC.

use gridiron_shared::{Result, bail};

use crate::limits::MAX_SECOND_DECIMALS;

pub const MICROS_PER_SECOND: i64 = 1_000_000;
pub const MICROS_PER_MINUTE: i64 = 60 * MICROS_PER_SECOND;
pub const MICROS_PER_HOUR: i64 = 60 * MICROS_PER_MINUTE;
pub const MICROS_PER_DAY: i64 = 24 * MICROS_PER_HOUR;

pub const DATE_INFINITY: i32 = i32::MAX;
pub const DATE_NEGATIVE_INFINITY: i32 = i32::MIN;
pub const TIMESTAMP_INFINITY: i64 = i64::MAX;
pub const TIMESTAMP_NEGATIVE_INFINITY: i64 = i64::MIN;

/// The Julian day number of 1970-01-01.
pub const JULIAN_DAY_OF_EPOCH: i64 = 2_440_588;

/// 2000-01-01, from which the binary forms count.
pub(crate) const BINARY_EPOCH_DAYS: i64 = 10_957;

const FIRST_DAY: i64 = -JULIAN_DAY_OF_EPOCH;
const LAST_DAY: i64 = days_from_civil(5_874_897, 12, 31);

/// PostgreSQL's timestamps go 30 years further, since it counts from 2000.
const LAST_TIMESTAMP: i64 = days_from_civil(294_247, 1, 1) * MICROS_PER_DAY - 1;

const DAYS_PER_400_YEARS: i64 = 146_097;

/// From 0000-03-01 to 1970-01-01. With years that start in March, a leap day is the last of its year.
const DAYS_BEFORE_EPOCH: i64 = 719_468;

pub const MONTH_NAMES: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const WEEKDAY_NAMES: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

pub const fn is_leap_year(year: i32) -> bool {
    year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)
}

pub const fn days_in_month(year: i32, month: u32) -> u32 {
    match month {
        2 => 28 + is_leap_year(year) as u32,
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

/// The day number of a date whose month is 1 to 12. A day past the month's end runs on into the next.
#[inline(always)]
pub const fn days_from_civil(year: i32, month: u32, day: u32) -> i64 {
    // Starting whole eras earlier makes every year positive, and unsigned division is the quicker.
    const ERAS: i64 = 1 << 23;
    let ends_year = month <= 2;
    let year = (year as i64 + 400 * ERAS) as u64 - ends_year as u64;
    let month = month + 12 * ends_year as u32 - 3;
    let days = year * 365 + year / 4 - year / 100 + year / 400 + ((153 * month + 2) / 5) as u64 + day as u64;
    days as i64 - (1 + ERAS * DAYS_PER_400_YEARS + DAYS_BEFORE_EPOCH)
}

/// The year, month and day of a day number.
#[inline]
pub const fn civil_from_days(days: i32) -> (i32, u32, u32) {
    let days = days as i64 + DAYS_BEFORE_EPOCH;
    let day_of_era = days.rem_euclid(DAYS_PER_400_YEARS) as u32;
    let year_of_era = (day_of_era - day_of_era / 1460 + day_of_era / 36_524 - day_of_era / 146_096) / 365;
    let day_of_year = day_of_era - (365 * year_of_era + year_of_era / 4 - year_of_era / 100);
    let month = (5 * day_of_year + 2) / 153;
    let day = day_of_year - (153 * month + 2) / 5 + 1;
    let year = days.div_euclid(DAYS_PER_400_YEARS) as i32 * 400 + year_of_era as i32;
    if month < 10 { (year, month + 3, day) } else { (year + 1, month - 9, day) }
}

/// Sunday is 0.
pub const fn weekday(days: i32) -> u32 {
    (days as i64 + 4).rem_euclid(7) as u32
}

pub const fn is_finite_date(days: i32) -> bool {
    days != DATE_INFINITY && days != DATE_NEGATIVE_INFINITY
}

pub const fn is_finite_timestamp(micros: i64) -> bool {
    micros != TIMESTAMP_INFINITY && micros != TIMESTAMP_NEGATIVE_INFINITY
}

/// The day number as a finite date, or 22008.
#[inline]
pub fn checked_date(days: i64) -> Result<i32> {
    if !(FIRST_DAY..=LAST_DAY).contains(&days) {
        bail!(DATETIME_FIELD_OVERFLOW, "date out of range");
    }
    Ok(days as i32)
}

/// The microseconds as a finite timestamp, or 22008.
#[inline]
pub fn checked_timestamp(micros: i128) -> Result<i64> {
    if !(i128::from(FIRST_DAY * MICROS_PER_DAY)..=i128::from(LAST_TIMESTAMP)).contains(&micros) {
        bail!(DATETIME_FIELD_OVERFLOW, "timestamp out of range");
    }
    Ok(micros as i64)
}

/// A finite timestamp's date, and its microseconds since midnight.
#[inline]
pub const fn split_timestamp(micros: i64) -> (i32, i64) {
    (micros.div_euclid(MICROS_PER_DAY) as i32, micros.rem_euclid(MICROS_PER_DAY))
}

/// Rounds a time of day to the decimals of its type's modifier.
pub fn round_time(micros: i64, decimals: Option<u8>) -> i64 {
    let Some(decimals @ 0..MAX_SECOND_DECIMALS) = decimals else { return micros };
    let step = 10_i64.pow(u32::from(MAX_SECOND_DECIMALS - decimals));
    micros.saturating_add(micros.signum() * step / 2) / step * step
}

/// Rounds a timestamp to the decimals of its type's modifier. As in PostgreSQL, halves go away from 2000-01-01.
pub fn round_timestamp(micros: i64, decimals: Option<u8>) -> i64 {
    const ORIGIN: i64 = BINARY_EPOCH_DAYS * MICROS_PER_DAY;
    if decimals.is_none() || !is_finite_timestamp(micros) {
        return micros;
    }
    round_time(micros.saturating_sub(ORIGIN), decimals).saturating_add(ORIGIN)
}
