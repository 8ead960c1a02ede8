//! Dates, times, timestamps and intervals.

pub(crate) mod arithmetic;
mod construction;
mod fields;
mod formatting;
pub(crate) mod intervals;
mod parsing;
mod template;
mod truncation;

use gridiron_shared::{Result, SqlType};
use gridiron_values::Zone;
use gridiron_values::calendar::{
    self, DATE_INFINITY, DATE_NEGATIVE_INFINITY, MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_MINUTE,
    TIMESTAMP_INFINITY, TIMESTAMP_NEGATIVE_INFINITY,
};

use crate::kernels::{Catalog, Date, Time, Timestamp, TimestampTz};
use crate::{Environment, Typed};

pub(crate) fn register(catalog: &mut Catalog) {
    arithmetic::register(catalog);
    intervals::register(catalog);
    fields::register(catalog);
    truncation::register(catalog);
    construction::register(catalog);
    formatting::register(catalog);
    parsing::register(catalog);
}

impl Environment {
    pub(crate) fn time_function(&self, name: &str, arguments: &[Typed]) -> Result<Option<Typed>> {
        Ok(Some(match (name, arguments) {
            ("extract", [field, source]) if fields::is_whole(field, source) => {
                self.overloaded(fields::EXTRACT_WHOLE, arguments.to_vec(), false)?
            }
            ("age", [then]) => {
                let today = self.call("current_date", Vec::new())?;
                let is_local = matches!(then.ty, SqlType::Timestamp(_));
                let today = self
                    .implicit(today, &if is_local { SqlType::Timestamp(None) } else { SqlType::TimestampTz(None) })?;
                self.overloaded(name, vec![today, then.clone()], false)?
            }
            ("make_interval", [..]) if arguments.len() < 7 => {
                let padded = arguments.iter().cloned().chain(std::iter::repeat(Typed::integer(0))).take(7);
                self.overloaded(name, padded.collect(), false)?
            }
            ("overlaps", [start, end, other_start, other_end]) => {
                self.overlaps([start, end, other_start, other_end].map(Typed::clone))?
            }
            _ => return Ok(None),
        }))
    }

    /// Each period is two times in either order, or a time and a length, and does not include its end.
    fn overlaps(&self, [start, end, other_start, other_end]: [Typed; 4]) -> Result<Typed> {
        let end_of = |start: &Typed, end: Typed| match (&start.ty, &end.ty) {
            (SqlType::Unknown, SqlType::Interval) => {
                self.binary("+", self.implicit(start.clone(), &SqlType::TimestampTz(None))?, end)
            }
            (_, SqlType::Interval) => self.binary("+", start.clone(), end),
            _ => Ok(end),
        };
        let (end, other_end) = (end_of(&start, end)?, end_of(&other_start, other_end)?);
        let times = vec![start, end, other_start, other_end];
        let (values, ty) = self.unify("OVERLAPS", times.clone())?;
        if !matches!(ty, SqlType::Date | SqlType::Time(_) | SqlType::Timestamp(_) | SqlType::TimestampTz(_)) {
            return Err(crate::calls::no_function("overlaps", &times));
        }
        let as_count = |value| datafusion::logical_expr::cast(value, SqlType::BigInt.arrow_type());
        Ok(Typed::condition(crate::kernels::apply("overlaps", values.into_iter().map(as_count).collect())))
    }
}

impl Date {
    pub fn midnight(self) -> Result<Timestamp> {
        match self.0 {
            DATE_INFINITY => Ok(Timestamp(TIMESTAMP_INFINITY)),
            DATE_NEGATIVE_INFINITY => Ok(Timestamp(TIMESTAMP_NEGATIVE_INFINITY)),
            days => Timestamp::from_parts(days.into(), 0),
        }
    }
}

impl Timestamp {
    pub fn from_parts(days: i64, micros: i64) -> Result<Timestamp> {
        calendar::checked_timestamp(i128::from(days) * i128::from(MICROS_PER_DAY) + i128::from(micros)).map(Timestamp)
    }

    pub fn is_finite(self) -> bool {
        calendar::is_finite_timestamp(self.0)
    }

    pub fn date(self) -> Date {
        Date(match self.0 {
            TIMESTAMP_INFINITY => DATE_INFINITY,
            TIMESTAMP_NEGATIVE_INFINITY => DATE_NEGATIVE_INFINITY,
            micros => calendar::split_timestamp(micros).0,
        })
    }

    pub fn time(self) -> Option<Time> {
        self.is_finite().then(|| Time(self.0.rem_euclid(MICROS_PER_DAY)))
    }

    pub fn in_zone(self, zone: &Zone) -> Result<TimestampTz> {
        zone.to_utc(self.0).map(TimestampTz)
    }
}

impl TimestampTz {
    pub fn local(self, zone: &Zone) -> Result<Timestamp> {
        zone.to_local(self.0).map(Timestamp)
    }
}

/// Hours, minutes, and the microseconds that are left, all with the sign of the whole.
fn clock(micros: i64) -> (i64, i64, i64) {
    (micros / MICROS_PER_HOUR, micros % MICROS_PER_HOUR / MICROS_PER_MINUTE, micros % MICROS_PER_MINUTE)
}

/// The year as people count it, with -1 for 1 BC.
fn without_year_zero(year: i32) -> i32 {
    if year <= 0 { year - 1 } else { year }
}

/// The number of a century or a millennium, of which the first starts in year 1 and none is numbered 0.
fn period_number(year: i32, years_in_period: i32) -> i32 {
    without_year_zero((year - 1).div_euclid(years_in_period) + 1)
}

fn day_of_year(days: i32) -> i64 {
    i64::from(days) - calendar::days_from_civil(calendar::civil_from_days(days).0, 1, 1) + 1
}

/// Monday is 1 and Sunday is 7.
fn iso_weekday(days: i32) -> u32 {
    (calendar::weekday(days) + 6) % 7 + 1
}

/// The ISO 8601 year and week, which are those of the week's Thursday.
fn iso_week(days: i32) -> (i32, i64) {
    let thursday = days + 4 - iso_weekday(days) as i32;
    (calendar::civil_from_days(thursday).0, (day_of_year(thursday) - 1) / 7 + 1)
}

/// The Monday of an ISO year's first week.
fn iso_year_start(year: i32) -> i64 {
    let fourth = calendar::days_from_civil(year, 1, 4);
    fourth - (fourth + 3).rem_euclid(7)
}
