//! Intervals: months, days and time, each with its own sign.

mod iso;
mod words;

use arrow::datatypes::IntervalMonthDayNano;
use gridiron_shared::{Error, Result, SqlState};

use crate::calendar::{self, MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_MINUTE};
use crate::datetime::{self, Fault};
use crate::digits::write_integer;
use crate::string::excerpt;
use crate::wire::Reader;

const NANOS_PER_MICRO: i64 = 1000;
const DAYS_PER_MONTH: f64 = 30.0;

/// A field of an interval's qualifier, as in `INTERVAL '1 2' DAY TO HOUR`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum IntervalField {
    Year,
    Month,
    Day,
    Hour,
    Minute,
    Second,
}

/// Reads an interval in PostgreSQL's, SQL's or ISO 8601's form. A qualifier is its first and last field: the last is
/// the unit of a bare number, and anything smaller is dropped.
pub fn parse_interval(
    text: &str,
    qualifier: Option<(IntervalField, IntervalField)>,
    decimals: Option<u8>,
) -> Result<IntervalMonthDayNano> {
    let (first, last) = qualifier.unwrap_or((IntervalField::Year, IntervalField::Second));
    let sum = match text.strip_prefix('P') {
        Some(designators) => iso::read(designators),
        None => words::read(text, first, last),
    };
    let Sum { months, days, micros } = sum.map_err(|fault| match fault {
        Fault::FieldRange => Error::new(
            SqlState::INTERVAL_FIELD_OVERFLOW,
            format!("interval field value out of range: \"{}\"", excerpt(text)),
        ),
        _ => fault.into_error("interval", text),
    })?;
    let (months, days, micros) = match last {
        IntervalField::Year => (months / 12 * 12, 0, 0),
        IntervalField::Month => (months, 0, 0),
        IntervalField::Day => (months, days, 0),
        IntervalField::Hour => (months, days, micros / MICROS_PER_HOUR * MICROS_PER_HOUR),
        IntervalField::Minute => (months, days, micros / MICROS_PER_MINUTE * MICROS_PER_MINUTE),
        IntervalField::Second => (months, days, calendar::round_time(micros, decimals)),
    };
    checked(months, days, micros)
}

fn checked(months: i64, days: i32, micros: i64) -> Result<IntervalMonthDayNano> {
    let out_of_range = || Error::new(SqlState::DATETIME_FIELD_OVERFLOW, "interval out of range");
    let nanoseconds = micros.checked_mul(NANOS_PER_MICRO).ok_or_else(|| {
        let hours = i64::MAX / NANOS_PER_MICRO / MICROS_PER_HOUR;
        out_of_range().with_detail(format!("Apart from its months and days, an interval holds up to {hours} hours."))
    })?;
    Ok(IntervalMonthDayNano::new(months.try_into().map_err(|_| out_of_range())?, days, nanoseconds))
}

/// A unit, as a count of one of an interval's three parts.
#[derive(Clone, Copy, PartialEq)]
enum Unit {
    Years(i32),
    Month,
    Days(i32),
    Micros(i64),
}

/// The quantities read so far.
#[derive(Default)]
struct Sum {
    months: i64,
    days: i32,
    micros: i64,
}

impl Sum {
    /// Adds a quantity. A fraction of a year is rounded to months; any other runs down into days and time.
    fn add(&mut self, whole: i64, fraction: f64, unit: Unit) -> Result<(), Fault> {
        let narrow =
            |size: i32| i32::try_from(whole).ok().and_then(|whole| whole.checked_mul(size)).ok_or(Fault::FieldRange);
        match unit {
            Unit::Years(size) => {
                self.months +=
                    12 * i64::from(narrow(size)?) + (fraction * f64::from(size) * 12.0).round_ties_even() as i64;
                Ok(())
            }
            Unit::Month => {
                self.months += i64::from(narrow(1)?);
                self.add_days(0, fraction * DAYS_PER_MONTH)
            }
            Unit::Days(size) => self.add_days(narrow(size)?, fraction * f64::from(size)),
            Unit::Micros(size) => {
                // An exact half of a microsecond is dropped.
                let part = fraction * size as f64;
                let part = part as i64 + if part.fract().abs() > 0.5 { part.signum() as i64 } else { 0 };
                let micros =
                    whole.checked_mul(size).and_then(|micros| micros.checked_add(part)?.checked_add(self.micros));
                self.micros = micros.ok_or(Fault::FieldRange)?;
                Ok(())
            }
        }
    }

    fn add_days(&mut self, whole: i32, more: f64) -> Result<(), Fault> {
        self.days =
            self.days.checked_add(whole).and_then(|days| days.checked_add(more as i32)).ok_or(Fault::FieldRange)?;
        self.add(0, more.fract(), Unit::Micros(MICROS_PER_DAY))
    }
}

/// Writes in the `postgres` style, in which a positive part that follows a negative one shows its sign.
pub(crate) fn write_text(interval: IntervalMonthDayNano, out: &mut Vec<u8>) {
    let start = out.len();
    let mut follows_negative = false;
    let mut begin_part = |negative: bool, out: &mut Vec<u8>| {
        if out.len() > start {
            out.push(b' ');
        }
        if negative || follows_negative {
            out.push(if negative { b'-' } else { b'+' });
        }
        follows_negative = negative;
    };
    for (count, unit) in [(interval.months / 12, " year"), (interval.months % 12, " mon"), (interval.days, " day")] {
        if count != 0 {
            begin_part(count < 0, out);
            write_integer(count.unsigned_abs(), out);
            out.extend_from_slice(unit.as_bytes());
            out.extend((count != 1).then_some(b's'));
        }
    }
    let micros = interval.nanoseconds / NANOS_PER_MICRO;
    if micros != 0 || out.len() == start {
        begin_part(micros < 0, out);
        datetime::write_clock(micros.unsigned_abs(), out);
    }
}

pub(crate) fn read_binary(reader: &mut Reader) -> Result<IntervalMonthDayNano> {
    let (micros, days, months) = (reader.i64()?, reader.i32()?, reader.i32()?);
    checked(months.into(), days, micros)
}

pub(crate) fn write_binary(interval: IntervalMonthDayNano, out: &mut Vec<u8>) {
    out.extend_from_slice(&(interval.nanoseconds / NANOS_PER_MICRO).to_be_bytes());
    out.extend_from_slice(&interval.days.to_be_bytes());
    out.extend_from_slice(&interval.months.to_be_bytes());
}
