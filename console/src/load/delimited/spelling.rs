//! Numbers and dates that are written one way in one country and read another way in the next. They are converted
//! when an option says how, and otherwise refused.

use std::borrow::Cow;

use super::TextOptions;
use crate::client::Kind;
use crate::load::inference::split_digits;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum DateOrder {
    Dmy,
    Mdy,
}

/// The value as the server reads it, or else what is wrong with it.
pub fn respell<'a>(value: &'a [u8], kind: Kind, options: &TextOptions) -> Result<Cow<'a, [u8]>, &'static str> {
    match kind {
        Kind::Number => respell_number(value, options.decimal_comma),
        Kind::Date => respell_date(value, options.date_order),
        _ => Ok(value.into()),
    }
}

/// For a column whose type is not known yet.
pub fn respell_any<'a>(value: &'a [u8], options: &TextOptions) -> Result<Cow<'a, [u8]>, &'static str> {
    respell(value, if date_parts(value).is_some() { Kind::Date } else { Kind::Number }, options)
}

fn respell_number(value: &[u8], has_decimal_comma: bool) -> Result<Cow<'_, [u8]>, &'static str> {
    let count = |mark: u8| value.iter().filter(|&&byte| byte == mark).count();
    let is_numeral = || {
        value.iter().any(u8::is_ascii_digit) && value.trim_ascii().iter().all(|byte| b"0123456789,.-+eE".contains(byte))
    };
    match (count(b','), count(b'.'), has_decimal_comma) {
        (0, 0, _) | (0, _, false) => Ok(value.into()),
        _ if !is_numeral() => Ok(value.into()),
        (1, 0, true) => Ok(value.iter().map(|&byte| if byte == b',' { b'.' } else { byte }).collect()),
        (1, 0, false) => Err("has a comma; if that is its decimal mark, use --decimal-comma"),
        _ => Err("has a thousands separator; save the file without them"),
    }
}

fn respell_date(value: &[u8], order: Option<DateOrder>) -> Result<Cow<'_, [u8]>, &'static str> {
    let Some([first, second, year, rest]) = date_parts(value) else { return Ok(value.into()) };
    let (day, month) = match order {
        _ if year.len() < 4 => return Err("has a short year; save dates as in 2024-01-31"),
        None => return Err("could be read day first or month first; use --date-order dmy or mdy"),
        Some(DateOrder::Dmy) => (first, second),
        Some(DateOrder::Mdy) => (second, first),
    };
    Ok([year, &b"-0"[..3 - month.len()], month, &b"-0"[..3 - day.len()], day, rest].concat().into())
}

/// The three numbers of a date that does not start with its year, and what follows them.
fn date_parts(value: &[u8]) -> Option<[&[u8]; 4]> {
    let (first, [mark @ (b'/' | b'.' | b'-'), rest @ ..]) = split_digits(value.trim_ascii()) else { return None };
    let (second, rest) = split_digits(rest);
    let (year, rest) = split_digits(rest.strip_prefix(&[*mark])?);
    let has_lengths = matches!((first.len(), second.len(), year.len()), (1..=2, 1..=2, 2 | 4));
    (has_lengths && matches!(rest, [] | [b' ' | b'T', ..])).then_some([first, second, year, rest])
}
