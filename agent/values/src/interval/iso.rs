//! Reads ISO 8601 durations: `P1Y2M3DT4H5M6S`, `P0001-02-03T04:05:06` and `P00010203T040506`.

use super::{Sum, Unit};
use crate::calendar::{MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND};
use crate::datetime::Fault;
use crate::limits::MAX_DATETIME_TEXT_BYTES;

/// The part before the `T`, or the one after it.
struct Part {
    /// The first three are also the fields of the forms that have no letters.
    units: &'static [(char, Unit)],
    separator: char,
    packed_digits: usize,
}

const DATE: Part = Part {
    units: &[('Y', Unit::Years(1)), ('M', Unit::Month), ('D', Unit::Days(1)), ('W', Unit::Days(7))],
    separator: '-',
    packed_digits: 8,
};

const TIME: Part = Part {
    units: &[
        ('H', Unit::Micros(MICROS_PER_HOUR)),
        ('M', Unit::Micros(MICROS_PER_MINUTE)),
        ('S', Unit::Micros(MICROS_PER_SECOND)),
    ],
    separator: ':',
    packed_digits: 6,
};

/// Reads what follows the `P`.
pub(super) fn read(text: &str) -> Result<Sum, Fault> {
    if text.is_empty() || text.len() > MAX_DATETIME_TEXT_BYTES {
        return Err(Fault::Syntax);
    }
    let (date, time) = text.split_once('T').unwrap_or((text, ""));
    let mut sum = Sum::default();
    DATE.read(date, &mut sum)?;
    TIME.read(time, &mut sum)?;
    Ok(sum)
}

impl Part {
    fn read(&self, mut text: &str, sum: &mut Sum) -> Result<(), Fault> {
        if text.len() == self.packed_digits && text.bytes().all(|byte| byte.is_ascii_digit()) {
            let (first, rest) = text.split_at(text.len() - 4);
            return self.read(&[first, &rest[..2], &rest[2..]].join(&self.separator.to_string()), sum);
        }
        let has_letters = text.ends_with(|last: char| last.is_ascii_alphabetic());
        let mut positional = self.units[..3].iter();
        while !text.is_empty() {
            let (number, length) = fast_float2::parse_partial::<f64, _>(text).map_err(|_| Fault::Syntax)?;
            let mut rest = text[length..].chars();
            let unit = match rest.next() {
                Some(letter) if has_letters => self.units.iter().find(|unit| unit.0 == letter),
                Some(separator) if separator != self.separator || rest.as_str().is_empty() => None,
                _ => positional.next().filter(|_| !has_letters),
            };
            let (_, unit) = unit.filter(|_| number.is_finite()).ok_or(Fault::Syntax)?;
            sum.add(number as i64, number.fract(), *unit)?;
            text = rest.as_str();
        }
        Ok(())
    }
}
