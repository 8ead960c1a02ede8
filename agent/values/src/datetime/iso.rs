//! Reads ISO 8601's usual layout by position. `None` means only that the general reader must decide.

use crate::calendar::{self, MICROS_PER_DAY, MICROS_PER_SECOND};
use crate::digits::{self, POWERS_OF_TEN};

#[inline(always)]
fn two_digits(tens: u8, units: u8) -> Option<u32> {
    let (tens, units) = (tens.wrapping_sub(b'0'), units.wrapping_sub(b'0'));
    if tens < 10 && units < 10 { Some(u32::from(tens) * 10 + u32::from(units)) } else { None }
}

/// `yyyy-mm-dd`.
#[inline(always)]
pub(super) fn date(bytes: &[u8]) -> Option<i32> {
    /// The days in each month of a common year. A table, since the month of a row cannot be predicted.
    const MONTH_DAYS: [u8; 13] = [0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
    let &[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2] = bytes else { return None };
    let year = (two_digits(y1, y2)? * 100 + two_digits(y3, y4)?) as i32;
    let (month, day) = (two_digits(m1, m2)?, two_digits(d1, d2)?);
    let exists = day.wrapping_sub(1) < u32::from(*MONTH_DAYS.get(month as usize)?)
        || (month, day) == (2, 29) && calendar::is_leap_year(year);
    if exists && year > 0 { Some(calendar::days_from_civil(year, month, day) as i32) } else { None }
}

/// `hh:mm:ss` with up to six decimals, and what follows it.
#[inline]
pub(super) fn time(bytes: &[u8]) -> Option<(i64, &[u8])> {
    let &[h1, h2, b':', m1, m2, b':', s1, s2, ref rest @ ..] = bytes else { return None };
    let (hour @ 0..24, minute @ 0..60, second @ 0..60) =
        (two_digits(h1, h2)?, two_digits(m1, m2)?, two_digits(s1, s2)?)
    else {
        return None;
    };
    let micros = i64::from(hour * 3600 + minute * 60 + second) * MICROS_PER_SECOND;
    let Some(rest) = rest.strip_prefix(b".") else { return Some((micros, rest)) };
    let (fraction, rest) = rest.split_at(rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let unit = POWERS_OF_TEN[6_usize.checked_sub(fraction.len())?] as i64;
    Some((micros + digits::unsigned(fraction)? as i64 * unit, rest))
}

/// A date, then perhaps a time, then perhaps `Z`, `+hh` or `+hh:mm`. Gives the local time and the offset.
#[inline]
pub(super) fn timestamp(bytes: &[u8]) -> Option<(i64, Option<i32>)> {
    let (day, rest) = bytes.split_at_checked("yyyy-mm-dd".len())?;
    let midnight = i64::from(date(day)?) * MICROS_PER_DAY;
    let (micros, rest) = match rest {
        [] => (0, rest),
        [b' ' | b'T', rest @ ..] => time(rest)?,
        _ => return None,
    };
    let (sign, hours @ 0..16, minutes @ 0..60) = (match *rest {
        [] => return Some((midnight + micros, None)),
        [b'Z'] => (b'+', 0, 0),
        [sign @ (b'+' | b'-'), h1, h2] => (sign, two_digits(h1, h2)?, 0),
        [sign @ (b'+' | b'-'), h1, h2, b':', m1, m2] => (sign, two_digits(h1, h2)?, two_digits(m1, m2)?),
        _ => return None,
    }) else {
        return None;
    };
    let seconds = (hours * 3600 + minutes * 60) as i32;
    Some((midnight + micros, Some(if sign == b'-' { -seconds } else { seconds })))
}
