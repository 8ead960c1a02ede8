//! `to_char` of timestamps and intervals.

use gridiron_shared::{Error, Result, SqlState};
use gridiron_values::Zone;
use gridiron_values::calendar::{self, JULIAN_DAY_OF_EPOCH, MICROS_PER_SECOND, MONTH_NAMES, WEEKDAY_NAMES};

use super::template::{self, Element, LetterCase, Pattern, ROMAN_MONTHS, Token};
use super::{clock, day_of_year, iso_week, iso_weekday, period_number, without_year_zero};
use crate::kernels::{Catalog, Interval, Timestamp, TimestampTz};
use crate::text::ordinal_suffix;

pub(super) fn register(catalog: &mut Catalog) {
    declare! { catalog.function:
        "to_char"(at: Timestamp, text: &str) <memo> -> String {
            if text.is_empty() || !at.is_finite() { return Ok(None) }
            Moment::of_timestamp(at, None).write(memo.get(text, template::parse)?)?
        }
        "to_char"(at: TimestampTz, text: &str) [zone] <memo> -> String {
            if text.is_empty() || !calendar::is_finite_timestamp(at.0) { return Ok(None) }
            Moment::of_timestamp(at.local(zone)?, Some((at, zone))).write(memo.get(text, template::parse)?)?
        }
        "to_char"(span: Interval, text: &str) <memo> -> String {
            if text.is_empty() { return Ok(None) }
            let (year, month, day) = (span.months / 12, span.months % 12, span.days);
            let moment = Moment { year, month, day, micros: span.micros, days: None, instant: None };
            moment.write(memo.get(text, template::parse)?)?
        }
    }
}

struct Moment<'a> {
    year: i32,
    month: i32,
    day: i32,
    micros: i64,
    /// The date, which an interval does not have.
    days: Option<i32>,
    instant: Option<(TimestampTz, &'a Zone)>,
}

impl<'a> Moment<'a> {
    fn of_timestamp(local: Timestamp, instant: Option<(TimestampTz, &'a Zone)>) -> Self {
        let (days, micros) = calendar::split_timestamp(local.0);
        let (year, month, day) = calendar::civil_from_days(days);
        Moment { year, month: month as i32, day: day as i32, micros, days: Some(days), instant }
    }

    fn write(&self, tokens: &[Token]) -> Result<String> {
        let mut out = String::new();
        for token in tokens {
            match token {
                Token::Element(element) => match self.number(element.pattern)? {
                    Some((value, digits)) => write_number(value, digits, element, &mut out),
                    None => out += &self.word(element)?,
                },
                Token::Separator(character) | Token::Literal(character) => out.push(*character),
                Token::Exact => {}
            }
        }
        Ok(out)
    }

    fn date(&self) -> Result<i32> {
        self.days.ok_or_else(|| {
            Error::new(SqlState::INVALID_DATETIME_FORMAT, "invalid format specification for an interval value")
                .with_hint("Intervals are not tied to specific calendar dates.")
        })
    }

    fn last_digits_of_year(&self, year: i32, digits: u32) -> (i64, u32) {
        let year = i64::from(if self.days.is_some() { without_year_zero(year).abs() } else { year });
        (if digits < 4 { year % 10_i64.pow(digits) } else { year }, digits)
    }

    /// A pattern's value and how many digits it is padded to, if it is a number.
    fn number(&self, pattern: Pattern) -> Result<Option<(i64, u32)>> {
        let (hours, minutes, micros) = clock(self.micros);
        let ordinal_day = || {
            self.days
                .map_or((i64::from(self.year) * 12 + i64::from(self.month)) * 30 + i64::from(self.day), day_of_year)
        };
        Ok(Some(match pattern {
            Pattern::Hour24 => (hours, 2),
            Pattern::Hour12 => (if hours % 12 == 0 { 12 } else { hours % 12 }, 2),
            Pattern::Minute => (minutes, 2),
            Pattern::Second => (micros / MICROS_PER_SECOND, 2),
            Pattern::Fraction(digits) => (micros % MICROS_PER_SECOND / 10_i64.pow(6 - digits), digits),
            Pattern::SecondOfDay => (self.micros / MICROS_PER_SECOND, 1),
            Pattern::Year(digits) => self.last_digits_of_year(self.year, digits),
            Pattern::YearWithComma => self.last_digits_of_year(self.year, 4),
            Pattern::IsoYear(digits) => self.last_digits_of_year(iso_week(self.date()?).0, digits),
            Pattern::Century if self.days.is_none() => ((self.year / 100).into(), 2),
            Pattern::Century => (period_number(self.year, 100).into(), 2),
            Pattern::Quarter if self.month != 0 => (((self.month - 1) / 3 + 1).into(), 1),
            Pattern::Month => (self.month.into(), 2),
            Pattern::WeekOfYear => ((ordinal_day() - 1) / 7 + 1, 2),
            Pattern::IsoWeek => (iso_week(self.date()?).1, 2),
            Pattern::WeekOfMonth => ((i64::from(self.day) - 1) / 7 + 1, 1),
            Pattern::DayOfYear => (ordinal_day(), 3),
            Pattern::IsoDayOfYear => ((iso_week(self.date()?).1 - 1) * 7 + i64::from(iso_weekday(self.date()?)), 3),
            Pattern::Day => (self.day.into(), 2),
            Pattern::DayOfWeek => ((calendar::weekday(self.date()?) + 1).into(), 1),
            Pattern::IsoDayOfWeek => (iso_weekday(self.date()?).into(), 1),
            Pattern::Julian => (i64::from(self.date()?) + JULIAN_DAY_OF_EPOCH, 1),
            _ => return Ok(None),
        }))
    }

    fn word(&self, element: &Element) -> Result<String> {
        let padded =
            |word: &str, width: usize| if element.is_compact { word.to_owned() } else { format!("{word:width$}") };
        let name = |name: &str, is_short| if is_short { name[..3].to_owned() } else { padded(name, 9) };
        let dotted = |word: &str, has_dots: bool| if has_dots { word.to_owned() } else { word.replace('.', "") };
        let word = match element.pattern {
            Pattern::Meridiem { has_dots } => {
                dotted(if clock(self.micros).0 % 24 >= 12 { "P.M." } else { "A.M." }, has_dots)
            }
            Pattern::RomanMonth if self.month != 0 || self.year != 0 => {
                let index =
                    if self.month < 0 || self.month == 0 && self.year < 0 { self.month } else { self.month - 1 };
                padded(ROMAN_MONTHS[index.rem_euclid(12) as usize], 4)
            }
            Pattern::RomanMonth | Pattern::Quarter => String::new(),
            pattern => match (pattern, self.date()?) {
                (Pattern::Era { has_dots }, _) => dotted(if self.year <= 0 { "B.C." } else { "A.D." }, has_dots),
                (Pattern::MonthName { is_short }, _) => name(MONTH_NAMES[self.month as usize - 1], is_short),
                (Pattern::DayName { is_short }, days) => {
                    name(WEEKDAY_NAMES[calendar::weekday(days) as usize], is_short)
                }
                _ => self.zone(element),
            },
        };
        Ok(match element.case {
            LetterCase::Upper => word.to_ascii_uppercase(),
            LetterCase::Lower => word.to_ascii_lowercase(),
            LetterCase::Capitalized => word,
        })
    }

    fn zone(&self, element: &Element) -> String {
        let offset = self.instant.map_or(0, |(at, zone)| zone.offset_at(at.0));
        let (sign, hours, minutes) =
            (if offset < 0 { '-' } else { '+' }, offset.abs() / 3600, offset.abs() % 3600 / 60);
        let width = if element.is_compact { 1 } else { 2 };
        match element.pattern {
            Pattern::ZoneHour => format!("{sign}{hours:02}"),
            Pattern::ZoneMinute => format!("{minutes:02}"),
            Pattern::Offset if offset % 3600 == 0 => format!("{sign}{hours:0width$}"),
            Pattern::Offset => format!("{sign}{hours:0width$}:{minutes:02}"),
            _ => self.instant.map(|(at, zone)| zone.abbreviation_at(at.0)).unwrap_or_default(),
        }
    }
}

fn write_number(value: i64, digits: u32, element: &Element, out: &mut String) {
    let width = match element.pattern {
        Pattern::Fraction(_) => digits,
        _ if element.is_compact => 0,
        Pattern::Day | Pattern::DayOfYear | Pattern::WeekOfYear => digits,
        _ => digits + u32::from(value < 0),
    };
    let text = match element.pattern {
        Pattern::YearWithComma => format!("{},{:03}", value / 1000, value % 1000),
        _ => format!("{value:0width$}", width = width as usize),
    };
    out.extend([text.as_str(), element.ordinal.map_or("", |is_upper| ordinal_suffix(&text, is_upper))]);
}
