//! Finds the type that keeps every value of a column of text. What no other type would keep makes the column `text`.

use chrono::NaiveDate;
use gridiron_shared::SqlType;
use gridiron_shared::limits::MAX_NUMERIC_DIGITS;

const MAX_DIGITS: usize = MAX_NUMERIC_DIGITS as usize;

/// The precision of a decimal column whose values allow it: room to grow, in 64 bits.
const USUAL_PRECISION: usize = 18;

/// A double keeps any decimal of this many digits.
const DOUBLE_DIGITS: usize = 15;

/// What a value, or all of a column's values, can be read as.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Boolean,
    Number(Number),
    Date,
    Time,
    Timestamp,
    TimestampTz,
    Uuid,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Number {
    /// The digits before the point.
    whole_digits: usize,
    /// The digits after it, if all values have the same number.
    scale: Option<usize>,
    fits_bigint: bool,
    fits_numeric: bool,
    fits_double: bool,
}

impl Shape {
    /// Outer spaces do not count, as they do not for the server.
    pub fn of(value: &[u8]) -> Option<Shape> {
        let value = value.trim_ascii();
        let is_boolean = || value.eq_ignore_ascii_case(b"true") || value.eq_ignore_ascii_case(b"false");
        let is_uuid = || has_pattern(value, b"xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx");
        (number(value).map(Shape::Number))
            .or_else(|| moment(value))
            .or_else(|| after_time(value).filter(|rest| rest.is_empty() && value.len() > 5).map(|_| Shape::Time))
            .or_else(|| is_boolean().then_some(Shape::Boolean))
            .or_else(|| is_uuid().then_some(Shape::Uuid))
    }

    /// The shape that holds the values of both.
    pub fn and(self, other: Shape) -> Option<Shape> {
        match (self, other) {
            (Shape::Number(a), Shape::Number(b)) => {
                let both = Number {
                    whole_digits: a.whole_digits.max(b.whole_digits),
                    scale: a.scale.filter(|_| a.scale == b.scale),
                    fits_bigint: a.fits_bigint && b.fits_bigint,
                    fits_numeric: a.fits_numeric && b.fits_numeric,
                    fits_double: a.fits_double && b.fits_double,
                };
                (both.fits_numeric || both.fits_double).then_some(Shape::Number(both))
            }
            (Shape::Date, Shape::Timestamp) | (Shape::Timestamp, Shape::Date) => Some(Shape::Timestamp),
            _ => (self == other).then_some(self),
        }
    }

    pub fn sql_type(self) -> SqlType {
        match self {
            Shape::Boolean => SqlType::Boolean,
            Shape::Number(Number { fits_bigint: true, .. }) => SqlType::BigInt,
            Shape::Number(Number { fits_numeric: false, .. }) => SqlType::Double,
            Shape::Number(Number { scale: None, .. }) => SqlType::Numeric,
            Shape::Number(Number { scale: Some(scale), whole_digits, .. }) => {
                let precision = if whole_digits + scale <= USUAL_PRECISION { USUAL_PRECISION } else { MAX_DIGITS };
                SqlType::Decimal { precision: precision as u8, scale: scale as u8 }
            }
            Shape::Date => SqlType::Date,
            Shape::Time => SqlType::Time(None),
            Shape::Timestamp => SqlType::Timestamp(None),
            Shape::TimestampTz => SqlType::TimestampTz(None),
            Shape::Uuid => SqlType::Uuid,
        }
    }
}

pub fn split_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count())
}

/// Codes and telephone numbers that only look like numbers are left out: `007`, `+4930`, `12E3`.
fn number(value: &[u8]) -> Option<Number> {
    let unsigned = value.strip_prefix(b"-").unwrap_or(value);
    if value == b"NaN" || matches!(unsigned, b"Infinity" | b"inf" | b"Inf") {
        return Some(Number {
            whole_digits: 0,
            scale: None,
            fits_bigint: false,
            fits_numeric: false,
            fits_double: true,
        });
    }
    let (whole, rest) = split_digits(unsigned);
    let (fraction, rest) = match rest {
        [b'.', after @ ..] if after.first()?.is_ascii_digit() => split_digits(after),
        _ => (&[][..], rest),
    };
    let exponent: i64 = match rest {
        _ if matches!(whole, [b'0', _, ..]) || whole.len() + fraction.len() == 0 => return None,
        [] => 0,
        [b'e' | b'E', power @ ..] if !fraction.is_empty() || matches!(power, [b'+' | b'-', ..]) => {
            parse::<i16>(power)?.into()
        }
        _ => return None,
    };
    let whole_digits = (whole.len() as i64 - i64::from(whole == b"0") + exponent).max(0) as usize;
    let scale = (fraction.len() as i64 - exponent).max(0) as usize;
    let is_short = whole.len() + fraction.len() <= DOUBLE_DIGITS;
    let number = Number {
        whole_digits,
        scale: Some(scale),
        fits_bigint: fraction.is_empty() && rest.is_empty() && (is_short || parse::<i64>(value).is_some()),
        fits_numeric: whole_digits + scale <= MAX_DIGITS,
        fits_double: (is_short && exponent.abs() < 290) || survives_double(value, &[whole, fraction].concat()),
    };
    (number.fits_numeric || number.fits_double).then_some(number)
}

/// Whether the nearest double prints with the same significant digits.
fn survives_double(value: &[u8], digits: &[u8]) -> bool {
    let significant = |digits: &str| digits.replace(['-', '.'], "").trim_matches('0').to_owned();
    let printed = parse::<f64>(value).map(|double| format!("{double:e}")).unwrap_or_default();
    printed.split_once('e').is_some_and(|(kept, _)| significant(kept) == significant(&String::from_utf8_lossy(digits)))
}

fn parse<T: std::str::FromStr>(text: &[u8]) -> Option<T> {
    str::from_utf8(text).ok()?.parse().ok()
}

/// In `pattern`, `9` is a digit and `x` a lower-case hexadecimal one.
fn has_pattern(value: &[u8], pattern: &[u8]) -> bool {
    value.len() == pattern.len()
        && value.iter().zip(pattern).all(|(byte, wanted)| match wanted {
            b'9' => byte.is_ascii_digit(),
            b'x' => matches!(byte, b'0'..=b'9' | b'a'..=b'f'),
            _ => byte == wanted,
        })
}

/// An ISO date, perhaps with a time, perhaps with an offset.
fn moment(value: &[u8]) -> Option<Shape> {
    let (date, rest) = value.split_at_checked(10).filter(|(date, _)| has_pattern(date, b"9999-99-99"))?;
    NaiveDate::from_ymd_opt(parse(&date[..4]).filter(|&year| year > 0)?, parse(&date[5..7])?, parse(&date[8..])?)?;
    let [b' ' | b'T', time @ ..] = rest else { return rest.is_empty().then_some(Shape::Date) };
    match after_time(time)? {
        [] => Some(Shape::Timestamp),
        b"Z" => Some(Shape::TimestampTz),
        [b'+' | b'-', offset @ ..] => {
            let has_form = [&b"99"[..], b"99:99", b"9999"].iter().any(|pattern| has_pattern(offset, pattern));
            (has_form && offset[..2] < b"16"[..] && offset[offset.len() - 2] < b'6').then_some(Shape::TimestampTz)
        }
        _ => None,
    }
}

/// What follows a time of day that has at most microseconds.
fn after_time(text: &[u8]) -> Option<&[u8]> {
    let rest = match text {
        [b'0'..=b'1', b'0'..=b'9', b':', b'0'..=b'5', b'0'..=b'9', rest @ ..]
        | [b'2', b'0'..=b'3', b':', b'0'..=b'5', b'0'..=b'9', rest @ ..] => rest,
        _ => return None,
    };
    let [b':', b'0'..=b'5', b'0'..=b'9', rest @ ..] = rest else { return Some(rest) };
    let [b'.', rest @ ..] = rest else { return Some(rest) };
    let (fraction, rest) = split_digits(rest);
    ((1..=9).contains(&fraction.len()) && fraction.iter().skip(6).all(|&digit| digit == b'0')).then_some(rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn type_of(values: &[&str]) -> String {
        let shapes = values.iter().map(|value| Shape::of(value.as_bytes()));
        let shape = shapes.reduce(|all, shape| all?.and(shape?)).flatten();
        shape.map_or(SqlType::Text, Shape::sql_type).to_string()
    }

    #[test]
    fn a_column_gets_the_type_that_keeps_all_its_values() {
        let cases: &[(&[&str], &str)] = &[
            (&["0", " -9223372036854775808 ", "9223372036854775807"], "bigint"),
            (&["1", "9223372036854775808"], "numeric(38,0)"),
            (&["1", "123456789012345678901234567890123456789"], "text"),
            (&["0.10", "-1234.50"], "numeric(18,2)"),
            (&["12345678901234567.89"], "numeric(38,2)"),
            (&["1.10", "1.1", "2", ".5", "1.5e3", "1E-05"], "numeric"),
            (&["1.5", "NaN", "-Infinity", "0.30000000000000004", "1.0e+300"], "double precision"),
            (&["NaN", "9007199254740993"], "text"),
            (&["1.0e+999"], "text"),
            (&["1.0e-999"], "text"),
            (&["TRUE", "false"], "boolean"),
            (&["2024-02-29"], "date"),
            (&["2024-02-29", "2024-03-01T10:00", "2024-03-01 10:00:00.123456000"], "timestamp without time zone"),
            (
                &["2024-03-01T10:00:00Z", "2024-03-01 10:00:00.5+05:30", "2024-03-01 10:00-08"],
                "timestamp with time zone",
            ),
            (&["2024-03-01T10:00:00Z", "2024-03-01 10:00:00"], "text"),
            (&["23:59:59"], "time without time zone"),
            (&["123e4567-e89b-12d3-a456-426614174000"], "uuid"),
            (&["1", "true"], "text"),
        ];
        for (values, expected) in cases {
            assert_eq!(type_of(values), *expected, "{values:?}");
        }
    }

    #[test]
    fn what_only_looks_typed_stays_text() {
        let values = [
            "007",
            "-01.5",
            "+4930",
            "12E3",
            "1.",
            "-",
            ".",
            "1,5",
            "1.2.3",
            "t",
            "2023-02-29",
            "0000-01-01",
            "01/02/2024",
            "2024-03-01 24:00",
            "2024-03-01 10:00:60",
            "2024-03-01 10:00:00.1234567",
            "2024-03-01 10:00+16",
            "12:30",
            " ",
        ];
        for value in values {
            assert_eq!(type_of(&[value]), "text", "{value}");
        }
    }
}
