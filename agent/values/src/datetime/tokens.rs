//! Splits the text of a date, time or interval into tokens, by their shape alone.

use super::Fault;
use crate::calendar::{MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND};
use crate::limits::MAX_DATETIME_TEXT_BYTES;
use crate::string::{is_space, trim};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Token<'a> {
    /// Digits with at most one point: `1999`, `1.5`.
    Number(&'a str),
    /// Digits with colons: `04:05:06.7`.
    Clock(&'a str),
    /// Parts joined by punctuation: `1999-01-08`, `8-jan-99`, `america/new_york`, `utc+3`.
    Compound(&'a str),
    Word(&'a str),
    /// What follows a sign: `-08:00`, `+3`, `-infinity`.
    Signed {
        negative: bool,
        text: &'a str,
    },
}

/// Gives the tokens, in lower case, to a reader. A digit may follow a keyword directly, as in `1h30m` or `t0405`; after any
/// other word it is part of a zone's name.
pub(crate) fn tokenize<T>(
    text: &str,
    is_keyword: impl Fn(&str) -> bool,
    read: impl FnOnce(&[Token]) -> Result<T, Fault>,
) -> Result<T, Fault> {
    let text = trim(text);
    if text.len() > MAX_DATETIME_TEXT_BYTES || !text.is_ascii() {
        return Err(Fault::Syntax);
    }
    let lowercase = text.to_ascii_lowercase();
    let mut scanner = Scanner { text: &lowercase, start: 0, end: 0 };
    let mut tokens = Vec::with_capacity(8);
    while let Some(first) = scanner.peek() {
        scanner.start = scanner.end;
        tokens.push(match first {
            b'0'..=b'9' => scanner.numeric(),
            b'a'..=b'z' => scanner.alphabetic(&is_keyword),
            b'+' | b'-' => scanner.signed(first == b'-')?,
            b'.' => {
                scanner.end += 1;
                Token::Number(scanner.take(u8::is_ascii_digit, ""))
            }
            _ if first.is_ascii_punctuation() || is_space(first.into()) => {
                scanner.end += 1;
                continue;
            }
            _ => return Err(Fault::Syntax),
        });
    }
    read(&tokens)
}

struct Scanner<'a> {
    text: &'a str,
    start: usize,
    end: usize,
}

impl<'a> Scanner<'a> {
    fn peek(&self) -> Option<u8> {
        self.text.as_bytes().get(self.end).copied()
    }

    /// Extends the token over a class of characters and some punctuation, and returns all of it.
    fn take(&mut self, class: impl Fn(&u8) -> bool, punctuation: &str) -> &'a str {
        while self.peek().is_some_and(|byte| class(&byte) || punctuation.as_bytes().contains(&byte)) {
            self.end += 1;
        }
        &self.text[self.start..self.end]
    }

    fn numeric(&mut self) -> Token<'a> {
        let digits = self.take(u8::is_ascii_digit, "");
        let separator = match self.peek() {
            Some(b':') => return Token::Clock(self.take(u8::is_ascii_digit, ":.")),
            Some(b'-' | b'/' | b'.') => &self.text[self.end..=self.end],
            _ => return Token::Number(digits),
        };
        self.end += 1;
        if !self.peek().is_some_and(|byte| byte.is_ascii_digit()) {
            return Token::Compound(self.take(u8::is_ascii_alphanumeric, separator));
        }
        match self.take(u8::is_ascii_digit, separator) {
            text if separator == "." && text.matches('.').count() == 1 => Token::Number(text),
            text => Token::Compound(text),
        }
    }

    fn alphabetic(&mut self, is_keyword: impl Fn(&str) -> bool) -> Token<'a> {
        let word = self.take(u8::is_ascii_alphabetic, "");
        match self.peek() {
            Some(b'+' | b'0'..=b'9') if is_keyword(word) => Token::Word(word),
            Some(b'-' | b'/' | b'.' | b'+' | b'0'..=b'9') => {
                Token::Compound(self.take(u8::is_ascii_alphanumeric, "+-/_.:"))
            }
            _ => Token::Word(word),
        }
    }

    fn signed(&mut self, negative: bool) -> Result<Token<'a>, Fault> {
        self.end += 1;
        self.take(|&byte| is_space(byte.into()), "");
        self.start = self.end;
        let text = match self.peek() {
            Some(b'0'..=b'9') => self.take(u8::is_ascii_digit, ":.-"),
            Some(b'a'..=b'z') => self.take(u8::is_ascii_alphabetic, ""),
            _ => return Err(Fault::Syntax),
        };
        Ok(Token::Signed { negative, text })
    }
}

/// Reads digits. Too many are a field out of range.
pub(super) fn field_value(text: &str) -> Result<i32, Fault> {
    if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(Fault::Syntax);
    }
    text.parse().map_err(|_| Fault::FieldRange)
}

/// Splits a number before its point, and reads the decimals.
pub(super) fn split_fraction(text: &str) -> Result<(&str, Option<f64>), Fault> {
    let Some(point) = text.find('.') else { return Ok((text, None)) };
    let fraction = match &text[point..] {
        "." => 0.0,
        fraction => fraction.parse().map_err(|_| Fault::Syntax)?,
    };
    Ok((&text[..point], Some(fraction)))
}

/// Hours, minutes and seconds as they were written.
#[derive(Clone, Copy, Default)]
pub(crate) struct Clock {
    pub hours: i32,
    pub minutes: i32,
    pub seconds: i32,
    pub fraction: f64,
}

impl Clock {
    /// Reads `hh:mm`, `hh:mm:ss[.f]` or `mm:ss.f`. With `minutes_first`, two parts are always minutes and seconds.
    pub fn parse(text: &str, minutes_first: bool) -> Result<Clock, Fault> {
        let (whole, fraction) = split_fraction(text)?;
        let mut parts = whole.split(':').map(|part| if part.is_empty() { Ok(0) } else { field_value(part) });
        let mut next = || parts.next().transpose();
        let (hours, minutes, seconds) = match (next()?, next()?, next()?, next()?) {
            (Some(minutes), Some(seconds), None, _) if minutes_first || fraction.is_some() => (0, minutes, seconds),
            (Some(hours), Some(minutes), seconds, None) => (hours, minutes, seconds.unwrap_or(0)),
            _ => return Err(Fault::Syntax),
        };
        Clock { hours, minutes, seconds, fraction: fraction.unwrap_or(0.0) }.checked()
    }

    /// A leap second is allowed, and runs on into the next minute.
    pub(super) fn checked(self) -> Result<Clock, Fault> {
        if self.minutes > 59 || self.seconds > 60 { Err(Fault::FieldRange) } else { Ok(self) }
    }

    pub fn micros(self) -> i64 {
        i64::from(self.hours) * MICROS_PER_HOUR
            + i64::from(self.minutes) * MICROS_PER_MINUTE
            + i64::from(self.seconds) * MICROS_PER_SECOND
            + (self.fraction * 1e6).round_ties_even() as i64
    }
}
