//! Reads intervals written with units (`@ 1 year 2.5 days ago`) or in SQL's form (`1-2 3 4:05:06`).

use super::{IntervalField, Sum, Unit};
use crate::calendar::{MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND};
use crate::datetime::{Clock, Fault, Token, tokenize};

const DAY: Unit = Unit::Days(1);
const HOUR: Unit = Unit::Micros(MICROS_PER_HOUR);
const MINUTE: Unit = Unit::Micros(MICROS_PER_MINUTE);
const SECOND: Unit = Unit::Micros(MICROS_PER_SECOND);
const MILLISECOND: Unit = Unit::Micros(1000);
const MICROSECOND: Unit = Unit::Micros(1);

fn find_unit(word: &str) -> Option<Unit> {
    // PostgreSQL looks at ten letters only.
    Some(match &word[..word.len().min(10)] {
        "us" | "usec" | "usecs" | "usecond" | "useconds" | "microsecon" => MICROSECOND,
        "ms" | "msec" | "msecs" | "msecond" | "mseconds" | "millisecon" => MILLISECOND,
        "s" | "sec" | "secs" | "second" | "seconds" => SECOND,
        "m" | "min" | "mins" | "minute" | "minutes" => MINUTE,
        "h" | "hr" | "hrs" | "hour" | "hours" => HOUR,
        "d" | "day" | "days" => DAY,
        "w" | "week" | "weeks" => Unit::Days(7),
        "mon" | "mons" | "month" | "months" => Unit::Month,
        "y" | "yr" | "yrs" | "year" | "years" => Unit::Years(1),
        "dec" | "decs" | "decade" | "decades" => Unit::Years(10),
        "c" | "cent" | "century" | "centuries" => Unit::Years(100),
        "mil" | "mils" | "millennia" | "millennium" => Unit::Years(1000),
        _ => return None,
    })
}

pub(super) fn read(text: &str, first: IntervalField, last: IntervalField) -> Result<Sum, Fault> {
    let unit = match last {
        IntervalField::Year => Unit::Years(1),
        IntervalField::Month => Unit::Month,
        IntervalField::Day => DAY,
        IntervalField::Hour => HOUR,
        IntervalField::Minute => MINUTE,
        IntervalField::Second => SECOND,
    };
    let minutes_first = (first, last) == (IntervalField::Minute, IntervalField::Second);
    let mut quantities = Quantities { sum: Sum::default(), unit, given: Vec::new(), ago: false, minutes_first };
    // From right to left, so that a unit is known before its number.
    tokenize(
        text,
        |word| matches!(word, "y" | "mon" | "d" | "h" | "m" | "s"),
        |tokens| tokens.iter().rev().try_for_each(|token| quantities.take(*token)),
    )?;
    let Quantities { sum, given, ago, .. } = quantities;
    if given.is_empty() {
        return Err(Fault::Syntax);
    }
    if !ago {
        return Ok(sum);
    }
    let (days, micros) = sum.days.checked_neg().zip(sum.micros.checked_neg()).ok_or(Fault::FieldRange)?;
    Ok(Sum { months: -sum.months, days, micros })
}

struct Quantities {
    sum: Sum,
    /// The unit of the next number.
    unit: Unit,
    given: Vec<Unit>,
    ago: bool,
    minutes_first: bool,
}

impl Quantities {
    fn take(&mut self, token: Token) -> Result<(), Fault> {
        let (sign, text) = match token {
            Token::Word("ago") => {
                self.ago = true;
                return Ok(());
            }
            Token::Word(word) => {
                self.unit = find_unit(word).ok_or(Fault::Syntax)?;
                return Ok(());
            }
            Token::Signed { negative, text } => (if negative { -1 } else { 1 }, text),
            Token::Number(text) | Token::Clock(text) | Token::Compound(text) => (1, text),
        };
        if text.contains(':') {
            let micros = Clock::parse(text, self.minutes_first)?.micros();
            self.sum.add(sign * micros, 0.0, MICROSECOND)?;
            self.unit = DAY;
            return self.claim(&[HOUR, MINUTE, SECOND, MILLISECOND, MICROSECOND]);
        }
        self.take_number(sign, text)
    }

    fn take_number(&mut self, sign: i64, text: &str) -> Result<(), Fault> {
        let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        let mut whole: i64 = if digits.is_empty() { 0 } else { digits.parse().map_err(|_| Fault::FieldRange)? };
        let mut fraction = 0.0;
        if let Some(months) = rest.strip_prefix('-') {
            let months @ 0..12 = months.parse::<i64>().map_err(|_| Fault::Syntax)? else {
                return Err(Fault::FieldRange);
            };
            whole = whole.saturating_mul(12).saturating_add(months);
            self.unit = Unit::Month;
        } else if !matches!(rest, "" | ".") {
            fraction = rest.parse().ok().filter(|_| rest.starts_with('.')).ok_or(Fault::Syntax)?;
        }
        let unit = self.unit;
        self.sum.add(sign * whole, sign as f64 * fraction, unit)?;
        if unit == HOUR {
            self.unit = DAY;
        }
        if unit == SECOND && fraction != 0.0 {
            self.claim(&[SECOND, MILLISECOND, MICROSECOND])
        } else {
            self.claim(&[unit])
        }
    }

    /// Each unit can be given once.
    fn claim(&mut self, units: &[Unit]) -> Result<(), Fault> {
        if units.iter().any(|unit| self.given.contains(unit)) {
            return Err(Fault::Syntax);
        }
        self.given.extend(units);
        Ok(())
    }
}
