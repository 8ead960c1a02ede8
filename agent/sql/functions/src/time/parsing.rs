//! `to_date` and `to_timestamp`, which read text by a template.

use gridiron_shared::{Error, Result, SqlState, bail};
use gridiron_values::Zone;
use gridiron_values::calendar::{self, JULIAN_DAY_OF_EPOCH, MICROS_PER_SECOND, MONTH_NAMES, WEEKDAY_NAMES};

use super::iso_year_start;
use super::template::{self, Element, Pattern, ROMAN_MONTHS, Token};
use crate::kernels::{Catalog, Date, Timestamp, TimestampTz};

pub(super) fn register(catalog: &mut Catalog) {
    declare! { catalog.function:
        "to_date"(text: &str, format: &str) <memo> -> Date {
            Date(calendar::checked_date(read(text, memo.get(format, template::parse)?)?.local(text)?.0)?)
        }
        "to_timestamp"(text: &str, format: &str) [zone] <memo> -> TimestampTz {
            read(text, memo.get(format, template::parse)?)?.instant(text, zone)?
        }
    }
}

/// What the text has said. As in PostgreSQL, a field that is zero has not been said.
#[derive(Default)]
struct Fields {
    year: i64,
    year_digits: u32,
    century: i64,
    before_christ: i64,
    month: i64,
    day: i64,
    day_of_year: i64,
    /// Sunday is 1.
    weekday: i64,
    week: i64,
    week_of_month: i64,
    julian: i64,
    hour: i64,
    is_twelve_hour: bool,
    afternoon: i64,
    minute: i64,
    second: i64,
    second_of_day: i64,
    micros: i64,
    decimals: Option<u8>,
    zone_sign: i64,
    zone_hour: i64,
    zone_minute: i64,
    is_iso: Option<bool>,
}

struct Reader<'a> {
    text: &'a str,
    position: usize,
    is_exact: bool,
    /// How many more characters have been skipped than the template has separators for.
    skipped: isize,
    fields: Fields,
}

fn read(text: &str, tokens: &[Token]) -> Result<Fields> {
    let mut reader = Reader { text, position: 0, is_exact: false, skipped: 0, fields: Fields::default() };
    for (index, token) in tokens.iter().enumerate() {
        if reader.rest().is_empty() {
            break;
        }
        if !matches!(token, Token::Exact) && (index == 0 || matches!(token, Token::Element(_))) {
            reader.skip_spaces();
        }
        reader.take(token, tokens.get(index + 1))?;
    }
    Ok(reader.fields)
}

fn invalid(message: String) -> Error {
    Error::new(SqlState::INVALID_DATETIME_FORMAT, message)
}

impl<'a> Reader<'a> {
    fn rest(&self) -> &'a str {
        &self.text[self.position..]
    }

    fn skip_if(&mut self, wanted: impl Fn(char) -> bool) -> Option<char> {
        self.rest().chars().next().filter(|next| wanted(*next)).inspect(|next| self.position += next.len_utf8())
    }

    fn skip_spaces(&mut self) {
        while !self.is_exact && self.skip_if(|next| next.is_ascii_whitespace()).is_some() {
            self.skipped += 1;
        }
    }

    fn take(&mut self, token: &Token, next: Option<&Token>) -> Result<()> {
        match token {
            Token::Exact => self.is_exact = true,
            Token::Separator(_) if !self.is_exact => {
                let found = self.skip_if(|next| next.is_ascii_whitespace() || next.is_ascii_punctuation());
                self.skipped -= isize::from(found.is_none());
            }
            Token::Literal(_) if !self.is_exact && self.skipped > 0 => self.skipped -= 1,
            Token::Separator(_) | Token::Literal(_) => drop(self.skip_if(|_| true)),
            Token::Element(element) => {
                self.take_element(element, next)?;
                self.skipped = 0;
                self.skip_spaces();
            }
        }
        Ok(())
    }

    fn take_element(&mut self, element: &Element, next: Option<&Token>) -> Result<()> {
        self.note_convention(element.pattern)?;
        let short = |names: &[&'static str], is_short| {
            names.iter().map(|name| if is_short { &name[..3] } else { name }).collect::<Vec<_>>()
        };
        let value = match element.pattern {
            Pattern::Meridiem { has_dots } => {
                self.word(element, &if has_dots { ["a.m.", "p.m."] } else { ["am", "pm"] })?
            }
            Pattern::Era { has_dots } => self.word(element, &if has_dots { ["a.d.", "b.c."] } else { ["ad", "bc"] })?,
            Pattern::MonthName { is_short } => self.word(element, &short(&MONTH_NAMES, is_short))? + 1,
            Pattern::DayName { is_short } => self.word(element, &short(&WEEKDAY_NAMES, is_short))? + 1,
            Pattern::RomanMonth => self.word(element, &ROMAN_MONTHS)? + 1,
            Pattern::ZoneName | Pattern::Offset => {
                bail!(FEATURE_NOT_SUPPORTED, "formatting field \"{}\" is only supported in to_char", element.spelling)
            }
            _ => self.adjusted_number(element, next)?,
        };
        let Some(field) = self.fields.slot(element) else { return Ok(()) };
        if *field != 0 && *field != value {
            return Err(invalid(format!("conflicting values for \"{}\" field in formatting string", element.spelling)));
        }
        *field = value;
        Ok(())
    }

    fn note_convention(&mut self, pattern: Pattern) -> Result<()> {
        use Pattern::*;
        let is_iso = match pattern {
            IsoYear(_) | IsoWeek | IsoDayOfYear | IsoDayOfWeek => true,
            Year(_)
            | YearWithComma
            | MonthName { .. }
            | RomanMonth
            | Month
            | WeekOfYear
            | WeekOfMonth
            | DayOfYear
            | Day
            | DayOfWeek => false,
            _ => return Ok(()),
        };
        if *self.fields.is_iso.get_or_insert(is_iso) != is_iso {
            let hint = "Do not mix Gregorian and ISO week date conventions in a formatting template.";
            return Err(invalid("invalid combination of date conventions".to_owned()).with_hint(hint));
        }
        Ok(())
    }

    /// Which of the words comes next, the longest if several do.
    fn word(&mut self, element: &Element, words: &[&str]) -> Result<i64> {
        let is_next = |word: &str| self.rest().get(..word.len()).is_some_and(|next| next.eq_ignore_ascii_case(word));
        let found = words.iter().enumerate().filter(|(_, word)| is_next(word)).max_by_key(|(_, word)| word.len());
        let (index, word) =
            found.ok_or_else(|| invalid_value(self.rest().split(' ').next().unwrap_or_default(), element))?;
        self.position += word.len();
        Ok(index as i64)
    }

    fn adjusted_number(&mut self, element: &Element, next: Option<&Token>) -> Result<i64> {
        if element.pattern == Pattern::ZoneHour {
            // A minus sign may have been skipped as a separator.
            let was_minus = self.skipped > 0 && self.text[..self.position].ends_with('-');
            let is_west = self.skip_if(|next| "+- ".contains(next)).map_or(was_minus, |sign| sign == '-');
            self.fields.zone_sign = if is_west { -1 } else { 1 };
        }
        let mut thousands = 0;
        if element.pattern == Pattern::YearWithComma {
            thousands = self.number(element, None)?.0 * 1000;
            self.skip_if(|next| next == ',');
        }
        let width =
            runs_into(next).then(|| width(element)).filter(|_| !element.is_compact && element.ordinal.is_none());
        let (value, digits) = self.number(element, width)?;
        for _ in 0..if element.ordinal.is_some() { 2 } else { 0 } {
            self.skip_if(|_| true);
        }
        Ok(match element.pattern {
            Pattern::Fraction(_) if element.spelling == "MS" => value * 10_i64.pow(6 - digits.min(3)),
            Pattern::Fraction(_) => value * 10_i64.pow(6 - digits.min(6)),
            Pattern::Year(1..4) | Pattern::IsoYear(1..4) if digits < 4 => nearest_to_2020(value),
            Pattern::IsoDayOfWeek => {
                if value >= 7 {
                    1
                } else {
                    value + 1
                }
            }
            _ => thousands + value,
        })
    }

    /// A signed number and its length. Where another number follows directly, it has exactly `width` characters.
    fn number(&mut self, element: &Element, width: Option<usize>) -> Result<(i64, u32)> {
        let start = self.position;
        let rest = self.rest().trim_ascii_start();
        let too_short = || invalid(format!("source string too short for \"{}\" formatting field", element.spelling));
        let written = match width {
            Some(width) => rest.get(..width).ok_or_else(too_short)?,
            None => {
                let sign = usize::from(rest.starts_with(['+', '-']));
                &rest[..sign + rest[sign..].bytes().take_while(u8::is_ascii_digit).count()]
            }
        };
        self.position = self.text.len() - rest.len() + written.len();
        match written.parse::<i32>() {
            Ok(value) => Ok((value.into(), (self.position - start) as u32)),
            Err(_) if width.is_none() && written.len() > 1 => {
                bail!(DATETIME_FIELD_OVERFLOW, "value for \"{}\" in source string is out of range", element.spelling)
            }
            Err(_) => Err(invalid_value(&rest.chars().take(self::width(element)).collect::<String>(), element)),
        }
    }
}

fn invalid_value(value: &str, element: &Element) -> Error {
    invalid(format!("invalid value \"{value}\" for \"{}\"", element.spelling))
}

fn runs_into(next: Option<&Token>) -> bool {
    use Pattern::*;
    match next {
        Some(Token::Element(next)) => !matches!(
            next.pattern,
            Meridiem { .. } | Era { .. } | MonthName { .. } | RomanMonth | DayName { .. } | ZoneHour
        ),
        Some(Token::Literal(next)) => next.is_ascii_digit(),
        _ => false,
    }
}

fn width(element: &Element) -> usize {
    match element.pattern {
        Pattern::Fraction(digits) => digits as usize,
        Pattern::Hour24 | Pattern::Hour12 | Pattern::ZoneHour | Pattern::ZoneMinute => 2,
        Pattern::IsoDayOfYear | Pattern::YearWithComma => 3,
        Pattern::IsoDayOfWeek => 1,
        _ => element.spelling.len(),
    }
}

fn nearest_to_2020(year: i64) -> i64 {
    match year {
        ..70 | 100..520 => year + 2000,
        70..100 => year + 1900,
        520..1000 => year + 1000,
        _ => year,
    }
}

impl Fields {
    /// Where an element's value goes. The quarter is read and ignored, as in PostgreSQL.
    fn slot(&mut self, element: &Element) -> Option<&mut i64> {
        use Pattern::*;
        self.is_twelve_hour |= matches!(element.pattern, Hour12 | Meridiem { .. });
        Some(match element.pattern {
            Hour24 | Hour12 => &mut self.hour,
            Minute => &mut self.minute,
            Second => &mut self.second,
            Fraction(digits) => {
                self.decimals = element.spelling.starts_with("FF").then_some(digits as u8);
                &mut self.micros
            }
            SecondOfDay => &mut self.second_of_day,
            Meridiem { .. } => &mut self.afternoon,
            Era { .. } => &mut self.before_christ,
            Year(_) | IsoYear(_) | YearWithComma => {
                self.year_digits = width(element) as u32;
                &mut self.year
            }
            Century => &mut self.century,
            MonthName { .. } | RomanMonth | Month => &mut self.month,
            WeekOfYear | IsoWeek => &mut self.week,
            WeekOfMonth => &mut self.week_of_month,
            DayName { .. } | DayOfWeek | IsoDayOfWeek => &mut self.weekday,
            DayOfYear | IsoDayOfYear => &mut self.day_of_year,
            Day => &mut self.day,
            Julian => &mut self.julian,
            ZoneHour => &mut self.zone_hour,
            ZoneMinute => &mut self.zone_minute,
            Quarter | ZoneName | Offset => return None,
        })
    }

    /// The astronomical year, in which 0 is 1 BC.
    fn year(&self) -> i64 {
        let year = match self.year {
            _ if self.century == 0 || self.year != 0 && self.year_digits > 2 => self.year,
            0 => (self.century - 1) * 100 + if self.before_christ == 0 { 1 } else { 100 },
            year => (self.century - 1) * 100 + (year - 1) % 100 + 1,
        };
        let year = if self.before_christ == 0 { year } else { -year };
        year + i64::from(year < 0)
    }

    fn days(&self) -> Option<i64> {
        let year = i32::try_from(self.year()).ok()?;
        let ordinal = if self.week == 0 { self.day_of_year } else { (self.week - 1) * 7 + 1 };
        let day = if self.week_of_month == 0 { self.day } else { (self.week_of_month - 1) * 7 + 1 };
        let month = u32::try_from(if self.month == 0 { 1 } else { self.month }).ok().filter(|month| *month <= 12)?;
        match ordinal {
            _ if self.julian != 0 => Some(self.julian - JULIAN_DAY_OF_EPOCH),
            1.. if self.is_iso == Some(true) => {
                let since_monday = if self.week == 0 || self.weekday == 0 { 0 } else { (self.weekday + 5) % 7 };
                Some(iso_year_start(year) + ordinal - 1 + since_monday)
            }
            1.. if month == 1 && day <= 1 => {
                let is_in_year = ordinal <= 365 + i64::from(calendar::is_leap_year(year));
                is_in_year.then(|| calendar::days_from_civil(year, 1, 1) + ordinal - 1)
            }
            _ => {
                let day = u32::try_from(day).ok().filter(|day| *day <= calendar::days_in_month(year, month))?;
                Some(calendar::days_from_civil(year, month, day.max(1)))
            }
        }
    }

    fn time(&self) -> Result<Option<i64>> {
        let said = |field: i64, otherwise| if field == 0 { otherwise } else { field };
        let mut hour = said(self.hour, self.second_of_day / 3600);
        let (minute, second) =
            (said(self.minute, self.second_of_day / 60 % 60), said(self.second, self.second_of_day % 60));
        if self.is_twelve_hour {
            if !(1..=12).contains(&hour) {
                let error = invalid(format!("hour \"{hour}\" is invalid for the 12-hour clock"));
                return Err(error.with_hint("Use the 24-hour clock, or give an hour between 1 and 12."));
            }
            hour = hour % 12 + self.afternoon * 12;
        }
        let limits = [(hour, 24), (minute, 60), (second, 60), (self.micros, MICROS_PER_SECOND)];
        let is_valid = limits.iter().all(|(value, limit)| (0..*limit).contains(value));
        Ok(is_valid.then(|| (hour * 3600 + minute * 60 + second) * MICROS_PER_SECOND + self.micros))
    }

    /// The date, and the time of day.
    fn local(&self, text: &str) -> Result<(i64, i64)> {
        match self.time()?.zip(self.days()) {
            Some((time, days)) => Ok((days, time)),
            None => bail!(DATETIME_FIELD_OVERFLOW, "date/time field value out of range: \"{text}\""),
        }
    }

    fn instant(&self, text: &str, zone: &Zone) -> Result<TimestampTz> {
        let (days, time) = self.local(text)?;
        if !(0..16).contains(&self.zone_hour) || !(0..60).contains(&self.zone_minute) {
            bail!(INVALID_TIME_ZONE_DISPLACEMENT, "time zone displacement out of range: \"{text}\"");
        }
        let offset = (self.zone_hour * 3600 + self.zone_minute * 60) * if self.zone_sign < 0 { -1 } else { 1 };
        let at = Timestamp::from_parts(days, time - offset * MICROS_PER_SECOND)?;
        let micros = if self.zone_sign == 0 && offset == 0 { at.in_zone(zone)?.0 } else { at.0 };
        Ok(TimestampTz(calendar::round_timestamp(micros, self.decimals)))
    }
}
