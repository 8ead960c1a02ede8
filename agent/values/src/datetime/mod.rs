//! Dates, times and timestamps.
//!
//! Text in ISO 8601's usual layout is read by position. Anything else, and anything wrong, goes to the general
//! reader, which splits it into tokens and gives each a meaning from its shape and from what came before it.

mod fields;
mod iso;
mod keywords;
mod output;
mod tokens;

use gridiron_shared::{Error, Result, SqlState};

use self::fields::{Moment, Reading};
pub(crate) use self::output::{write_clock, write_date, write_offset, write_time, write_timestamp};
pub(crate) use self::tokens::{Clock, Token, tokenize};
use crate::Settings;
use crate::calendar::{self, BINARY_EPOCH_DAYS, MICROS_PER_DAY, MICROS_PER_SECOND};
use crate::string::excerpt;

/// Why text is not a date, time or interval.
pub(crate) enum Fault {
    Syntax,
    FieldRange,
    OffsetRange,
    OpenOrder,
    /// An error that needs no more said about it.
    Other(Error),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Fault::Other(error)
    }
}

impl Fault {
    pub fn into_error(self, type_name: &str, text: &str) -> Error {
        let (state, problem) = match self {
            Fault::Syntax => {
                (SqlState::INVALID_DATETIME_FORMAT, &*format!("invalid input syntax for type {type_name}"))
            }
            Fault::FieldRange => (SqlState::DATETIME_FIELD_OVERFLOW, "date/time field value out of range"),
            Fault::OffsetRange => (SqlState::INVALID_TIME_ZONE_DISPLACEMENT, "time zone displacement out of range"),
            Fault::OpenOrder => (SqlState::INVALID_DATETIME_FORMAT, "date could be read day first or month first"),
            Fault::Other(error) => return error,
        };
        Error::new(state, format!("{problem}: \"{}\"", excerpt(text)))
    }
}

/// Adds the input to a message that says it is out of range.
pub(crate) fn quoting(mut error: Error, text: &str) -> Error {
    error.message = format!("{}: \"{}\"", error.message, excerpt(text));
    error
}

#[inline(always)]
pub(crate) fn parse_date(text: &str, settings: &Settings) -> Result<i32> {
    match iso::date(text.as_bytes()) {
        Some(days) => Ok(days),
        None => parse_any_date(text, settings),
    }
}

fn parse_any_date(text: &str, settings: &Settings) -> Result<i32> {
    match read(text, settings, "date")? {
        Reading::Infinity => Ok(calendar::DATE_INFINITY),
        Reading::NegativeInfinity => Ok(calendar::DATE_NEGATIVE_INFINITY),
        Reading::Finite(moment) => calendar::checked_date(moment.days).map_err(|error| quoting(error, text)),
    }
}

#[inline]
pub(crate) fn parse_time(text: &str, settings: &Settings) -> Result<i64> {
    match iso::time(text.as_bytes()) {
        Some((micros, [])) => Ok(micros),
        _ => fields::read_time(text, settings).map_err(|fault| fault.into_error("time", text)),
    }
}

/// Reads a `timestamp`, for which a zone in the text means nothing.
#[inline]
pub(crate) fn parse_timestamp(text: &str, settings: &Settings) -> Result<i64> {
    match iso::timestamp(text.as_bytes()) {
        Some((local, _)) => Ok(local),
        None => parse_any_timestamp(text, settings, "timestamp", |_, _| 0),
    }
}

#[inline]
pub(crate) fn parse_timestamp_with_zone(text: &str, settings: &Settings) -> Result<i64> {
    match iso::timestamp(text.as_bytes()) {
        Some((local, offset)) => {
            Ok(local - i64::from(offset.unwrap_or_else(|| settings.zone.offset_of_local(local))) * MICROS_PER_SECOND)
        }
        None => parse_any_timestamp(text, settings, "timestamp with time zone", |moment, local| {
            moment.offset_of_local(local, &settings.zone)
        }),
    }
}

fn parse_any_timestamp(
    text: &str,
    settings: &Settings,
    type_name: &str,
    offset_of_local: impl Fn(&Moment, i64) -> i32,
) -> Result<i64> {
    let moment = match read(text, settings, type_name)? {
        Reading::Infinity => return Ok(calendar::TIMESTAMP_INFINITY),
        Reading::NegativeInfinity => return Ok(calendar::TIMESTAMP_NEGATIVE_INFINITY),
        Reading::Finite(moment) => moment,
    };
    let local = i128::from(moment.days) * i128::from(MICROS_PER_DAY) + i128::from(moment.micros);
    let offset = i64::try_from(local).map_or(0, |local| offset_of_local(&moment, local));
    calendar::checked_timestamp(local - i128::from(i64::from(offset) * MICROS_PER_SECOND))
        .map_err(|error| quoting(error, text))
}

fn read(text: &str, settings: &Settings, type_name: &str) -> Result<Reading> {
    fields::read_moment(text, settings).map_err(|fault| fault.into_error(type_name, text))
}

pub(crate) fn date_from_binary(days: i32) -> Result<i32> {
    if calendar::is_finite_date(days) { calendar::checked_date(i64::from(days) + BINARY_EPOCH_DAYS) } else { Ok(days) }
}

pub(crate) fn date_to_binary(days: i32) -> i32 {
    if calendar::is_finite_date(days) { days.saturating_sub(BINARY_EPOCH_DAYS as i32) } else { days }
}

pub(crate) fn time_from_binary(micros: i64) -> Result<i64> {
    if !(0..=MICROS_PER_DAY).contains(&micros) {
        return Err(Error::new(SqlState::DATETIME_FIELD_OVERFLOW, "time out of range"));
    }
    Ok(micros)
}

pub(crate) fn timestamp_from_binary(micros: i64) -> Result<i64> {
    if !calendar::is_finite_timestamp(micros) {
        return Ok(micros);
    }
    calendar::checked_timestamp(i128::from(micros) + i128::from(BINARY_EPOCH_DAYS * MICROS_PER_DAY))
}

pub(crate) fn timestamp_to_binary(micros: i64) -> i64 {
    if calendar::is_finite_timestamp(micros) {
        micros.saturating_sub(BINARY_EPOCH_DAYS * MICROS_PER_DAY)
    } else {
        micros
    }
}
