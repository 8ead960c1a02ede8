//! Gives each token of a date or time its meaning, in PostgreSQL's `MDY` order where the text leaves it open.

use super::Fault;
use super::keywords::{Keyword, is_keyword};
use super::tokens::{Clock, Token, field_value, split_fraction, tokenize};
use crate::calendar::{self, MICROS_PER_DAY, MICROS_PER_HOUR};
use crate::zone::{self, Abbreviation};
use crate::{Settings, Zone};

type Result<T> = std::result::Result<T, Fault>;

pub(super) enum Reading {
    Finite(Moment),
    Infinity,
    NegativeInfinity,
}

/// A local date and time, and the zone that the text gave.
pub(super) struct Moment {
    pub days: i64,
    pub micros: i64,
    zone: Option<GivenZone>,
}

enum GivenZone {
    Offset(i32),
    Named(Zone),
}

impl Moment {
    pub fn offset_of_local(&self, local: i64, default: &Zone) -> i32 {
        match &self.zone {
            Some(GivenZone::Offset(offset)) => *offset,
            Some(GivenZone::Named(zone)) => zone.offset_of_local(local),
            None => default.offset_of_local(local),
        }
    }
}

pub(super) fn read_moment(text: &str, settings: &Settings) -> Result<Reading> {
    tokenize(text, is_keyword, |tokens| match tokens {
        [Token::Word("infinity") | Token::Signed { negative: false, text: "infinity" }] => Ok(Reading::Infinity),
        [Token::Signed { negative: true, text: "infinity" }] => Ok(Reading::NegativeInfinity),
        [Token::Word("epoch")] => Ok(Reading::Finite(Moment { days: 0, micros: 0, zone: Some(GivenZone::Offset(0)) })),
        _ => {
            let fields = Fields::read(tokens, settings, false)?;
            if settings.strict_dates && fields.month_came_first && !fields.month_is_named {
                return Err(Fault::OpenOrder);
            }
            let (days, micros) = (fields.days()?, fields.micros()?);
            Ok(Reading::Finite(Moment { days: days.ok_or(Fault::Syntax)?, micros, zone: fields.zone }))
        }
    })
}

/// Reads a time of day. A date and a zone are checked, and then mean nothing.
pub(super) fn read_time(text: &str, settings: &Settings) -> Result<i64> {
    let fields = tokenize(text, is_keyword, |tokens| Fields::read(tokens, settings, true))?;
    let (days, micros) = (fields.days()?, fields.micros()?);
    let needs_date = matches!(&fields.zone, Some(GivenZone::Named(zone)) if zone.fixed_offset().is_none());
    if fields.clock.is_none() || (days.is_none() && (needs_date || fields.month.is_some())) {
        return Err(Fault::Syntax);
    }
    Ok(micros)
}

#[derive(Clone, Copy)]
enum Year {
    /// One or two digits, which mean 1970 to 2069.
    Short(i32),
    Full(i32),
    /// From the calendar and not from the text, so it may be 0 or less.
    Astronomical(i32),
}

/// What the tokens so far have said. Each field can be given once.
#[derive(Default)]
struct Fields {
    /// Whether bare numbers are times, as they are for type `time`.
    time_only: bool,
    year: Option<Year>,
    month: Option<i32>,
    month_is_named: bool,
    month_came_first: bool,
    day: Option<i32>,
    day_is_of_year: bool,
    weekday: Option<()>,
    before_christ: Option<bool>,
    clock: Option<Clock>,
    afternoon: Option<bool>,
    zone: Option<GivenZone>,
}

fn set<T>(field: &mut Option<T>, value: T) -> Result<()> {
    field.replace(value).map_or(Ok(()), |_| Err(Fault::Syntax))
}

impl Fields {
    fn read(mut tokens: &[Token], settings: &Settings, time_only: bool) -> Result<Fields> {
        let mut fields = Fields { time_only, ..Fields::default() };
        // For type `time`, only a first token that has a time or a zone after it can be a date.
        if time_only
            && let [Token::Compound(date), Token::Clock(_), ..] | [Token::Compound(date), .., Token::Compound(_)] =
                tokens
        {
            fields.take_date(date)?;
            tokens = &tokens[1..];
        }
        while let Some(token) = tokens.split_off_first() {
            fields.take(*token, &mut tokens, settings)?;
        }
        Ok(fields)
    }

    fn take(&mut self, token: Token, rest: &mut &[Token], settings: &Settings) -> Result<()> {
        match token {
            Token::Clock(text) => set(&mut self.clock, Clock::parse(text, false)?),
            Token::Number(text) => self.take_number(text),
            Token::Compound(text) if self.time_only || (self.month.is_some() && self.day.is_some()) => {
                self.take_time_or_zone(text)
            }
            Token::Compound(text) => self.take_date(text),
            Token::Signed { negative, text } => self.take_offset(negative, text),
            Token::Word(word) => match (Keyword::find(word), Abbreviation::find(word)) {
                (Some(keyword), _) => self.take_keyword(keyword, rest, settings),
                (_, Some(Abbreviation::Offset(offset))) => set(&mut self.zone, GivenZone::Offset(offset)),
                (_, Some(abbreviation)) => set(&mut self.zone, GivenZone::Named(abbreviation.zone())),
                (None, None) => set(&mut self.zone, GivenZone::Named(Zone::find(word)?.ok_or(Fault::Syntax)?)),
            },
        }
    }

    fn take_keyword(&mut self, keyword: Keyword, rest: &mut &[Token], settings: &Settings) -> Result<()> {
        let now = || settings.zone.to_local(settings.transaction_time).map(calendar::split_timestamp);
        match keyword {
            Keyword::Month(_) | Keyword::Weekday | Keyword::Today(_) if self.time_only => Err(Fault::Syntax),
            Keyword::Month(month) => {
                // In `8 Jan 1999` the number was taken for the month.
                if !self.month_is_named && self.day.is_none() {
                    self.day = self.month.take_if(|day| (1..=31).contains(day));
                }
                self.month_is_named = true;
                set(&mut self.month, month)
            }
            Keyword::Weekday => set(&mut self.weekday, ()),
            Keyword::Meridiem { afternoon } => set(&mut self.afternoon, afternoon),
            Keyword::Era { before_christ } => set(&mut self.before_christ, before_christ),
            Keyword::Now => {
                let (days, micros) = now()?;
                self.set_day_number(days)?;
                self.set_micros(micros)?;
                set(&mut self.zone, GivenZone::Offset(settings.zone.offset_at(settings.transaction_time)))
            }
            Keyword::Today(days_ahead) => self.set_day_number(now()?.0 + days_ahead),
            Keyword::Midnight => self.set_micros(0).and(set(&mut self.zone, GivenZone::Offset(0))),
            Keyword::TimeFollows => match rest.first() {
                Some(Token::Clock(_) | Token::Number(_) | Token::Compound(_)) if self.expects_time() => Ok(()),
                _ => Err(Fault::Syntax),
            },
            Keyword::JulianDayFollows => match rest.split_off_first() {
                Some(Token::Number(text)) => self.take_julian_day(text),
                _ => Err(Fault::Syntax),
            },
            Keyword::Noise => Ok(()),
        }
    }

    fn has_date(&self) -> bool {
        self.year.is_some() && self.month.is_some() && self.day.is_some()
    }

    fn expects_time(&self) -> bool {
        self.time_only || self.has_date()
    }

    fn set_date(&mut self, year: Year, month: i32, day: i32) -> Result<()> {
        set(&mut self.year, year).and(set(&mut self.month, month)).and(set(&mut self.day, day))
    }

    fn set_day_number(&mut self, days: i32) -> Result<()> {
        let (year, month, day) = calendar::civil_from_days(days);
        self.set_date(Year::Astronomical(year), month as i32, day as i32)
    }

    fn set_micros(&mut self, micros: i64) -> Result<()> {
        let seconds = (micros / 1_000_000) as i32;
        let fraction = (micros % 1_000_000) as f64 / 1e6;
        set(
            &mut self.clock,
            Clock { hours: seconds / 3600, minutes: seconds / 60 % 60, seconds: seconds % 60, fraction },
        )
    }

    fn take_julian_day(&mut self, text: &str) -> Result<()> {
        let (day, fraction) = split_fraction(text)?;
        self.set_day_number(field_value(day)? - calendar::JULIAN_DAY_OF_EPOCH as i32)?;
        fraction.map_or(Ok(()), |fraction| self.set_micros((fraction * MICROS_PER_DAY as f64) as i64))
    }

    /// Takes a whole date, or the part that is missing, from one token.
    fn take_date(&mut self, text: &str) -> Result<()> {
        let parts = || text.split(|character: char| !character.is_ascii_alphanumeric()).filter(|part| !part.is_empty());
        let is_word = |part: &&str| part.starts_with(|character: char| character.is_ascii_alphabetic());
        let named_before = std::mem::take(&mut self.month_is_named);
        for word in parts().filter(is_word) {
            let Some(Keyword::Month(month)) = Keyword::find(word) else { return Err(Fault::Syntax) };
            set(&mut self.month, month)?;
            self.month_is_named = true;
        }
        parts().filter(|part| !is_word(part)).try_for_each(|number| self.take_date_part(number))?;
        self.month_is_named |= named_before;
        let came_first = self.clock.is_none() && self.weekday.is_none() && self.before_christ.is_none();
        if self.has_date() && came_first { Ok(()) } else { Err(Fault::Syntax) }
    }

    fn take_date_part(&mut self, digits: &str) -> Result<()> {
        let value = field_value(digits)?;
        let long = digits.len() > 2;
        match (self.year, self.month, self.day) {
            (Some(_), None, None) if digits.len() == 3 && (1..=366).contains(&value) => {
                (self.month, self.day, self.day_is_of_year) = (Some(1), Some(value), true);
            }
            (None, None, None) if long => self.year = Some(Year::Full(value)),
            (None, Some(_), None) if long && self.month_is_named => self.year = Some(Year::Full(value)),
            (year, None, _) => (self.month, self.month_came_first) = (Some(value), year.is_none()),
            (_, Some(_), None) => self.day = Some(value),
            (None, Some(_), Some(_)) => self.year = Some(if long { Year::Full(value) } else { Year::Short(value) }),
            (Some(_), Some(_), Some(_)) => return Err(Fault::Syntax),
        }
        Ok(())
    }

    fn take_number(&mut self, text: &str) -> Result<()> {
        let (digits, fraction) = split_fraction(text)?;
        let has_no_date = self.year.is_none() && self.month.is_none() && self.day.is_none();
        if self.expects_time() {
            self.take_packed_time(text)
        } else if fraction.is_some() {
            if has_no_date { self.take_date(text) } else { self.take_packed_time(text) }
        } else if digits.len() >= 6 && (has_no_date || self.clock.is_none()) {
            let (year, rest) = digits.split_at(digits.len() - 4);
            let year = if year.len() == 2 { Year::Short(field_value(year)?) } else { Year::Full(field_value(year)?) };
            self.set_date(year, field_value(&rest[..2])?, field_value(&rest[2..])?)
        } else {
            self.take_date_part(digits)
        }
    }

    /// Takes `hhmm` or `hhmmss`, with decimals.
    fn take_packed_time(&mut self, text: &str) -> Result<()> {
        let (digits, fraction) = split_fraction(text)?;
        let seconds = match digits.len() {
            4 => 0,
            6 => field_value(&digits[4..])?,
            _ => return Err(Fault::Syntax),
        };
        let (hours, minutes) = (field_value(&digits[..2])?, field_value(&digits[2..4])?);
        set(&mut self.clock, Clock { hours, minutes, seconds, fraction: fraction.unwrap_or(0.0) }.checked()?)
    }

    /// Takes a time with an offset, as in `040506-08`, or a zone's name.
    fn take_time_or_zone(&mut self, text: &str) -> Result<()> {
        if text.starts_with(|character: char| character.is_ascii_digit()) {
            let (time, offset) = text.split_once('-').filter(|_| self.clock.is_none()).ok_or(Fault::Syntax)?;
            self.take_offset(true, offset)?;
            return self.take_packed_time(time);
        }
        let zone = Zone::find(text)?.ok_or_else(|| zone::not_recognized(text))?;
        set(&mut self.zone, GivenZone::Named(zone))
    }

    /// Takes `h`, `hmm` or `h:mm[:ss]`, which counts eastwards.
    fn take_offset(&mut self, negative: bool, text: &str) -> Result<()> {
        let value = |part| {
            field_value(part)
                .map_err(|fault| if matches!(fault, Fault::FieldRange) { Fault::OffsetRange } else { fault })
        };
        let mut parts = text.splitn(3, ':').map(value);
        let (hours, minutes, seconds) = match (parts.next().transpose()?, parts.next().transpose()?) {
            (Some(packed), None) if text.len() > 2 => (packed / 100, packed % 100, 0),
            (hours, minutes) => (hours.unwrap_or(0), minutes.unwrap_or(0), parts.next().transpose()?.unwrap_or(0)),
        };
        if hours > 15 || minutes > 59 || seconds > 59 {
            return Err(Fault::OffsetRange);
        }
        let offset = hours * 3600 + minutes * 60 + seconds;
        set(&mut self.zone, GivenZone::Offset(if negative { -offset } else { offset }))
    }

    /// The day number, if the date is whole. Any part of one is checked.
    fn days(&self) -> Result<Option<i64>> {
        let year = match self.year {
            None => None,
            Some(Year::Astronomical(year)) => Some(year),
            Some(Year::Short(year)) if self.before_christ != Some(true) => {
                Some(year + if year < 70 { 2000 } else { 1900 })
            }
            Some(Year::Short(0) | Year::Full(0)) => return Err(Fault::FieldRange),
            Some(Year::Short(year) | Year::Full(year)) => {
                Some(if self.before_christ == Some(true) { 1 - year } else { year })
            }
        };
        let last_day = match year.zip(self.month) {
            _ if self.day_is_of_year => 366,
            Some((year, month)) => calendar::days_in_month(year, month as u32) as i32,
            None => 31,
        };
        let outside = |field: Option<i32>, last| field.is_some_and(|value| !(1..=last).contains(&value));
        if outside(self.month, 12) || outside(self.day, last_day) {
            return Err(Fault::FieldRange);
        }
        let date = year.zip(self.month).zip(self.day);
        Ok(date.map(|((year, month), day)| calendar::days_from_civil(year, month as u32, day as u32)))
    }

    /// The time of day, which may be 24:00 exactly.
    fn micros(&self) -> Result<i64> {
        let clock = self.clock.unwrap_or_default();
        let hours_to_add = match self.afternoon {
            None => 0,
            Some(_) if clock.hours > 12 => return Err(Fault::FieldRange),
            Some(afternoon) => 12 * (i64::from(afternoon) - i64::from(clock.hours == 12)),
        };
        let micros = clock.micros() + hours_to_add * MICROS_PER_HOUR;
        if micros > MICROS_PER_DAY { Err(Fault::FieldRange) } else { Ok(micros) }
    }
}
