//! Writes dates and times in PostgreSQL's ISO style.

use crate::Zone;
use crate::calendar::{self, MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_SECOND};
use crate::digits::{pair, write_integer, write_padded};

pub(crate) fn write_date(days: i32, out: &mut Vec<u8>) {
    if calendar::is_finite_date(days) {
        write_in_era(days, out, |_| {});
    } else {
        write_infinity(days < 0, out);
    }
}

pub(crate) fn write_time(micros: i64, out: &mut Vec<u8>) {
    write_clock(micros.unsigned_abs(), out);
}

/// Given a zone, it writes the local time there and its offset.
pub(crate) fn write_timestamp(micros: i64, zone: Option<&Zone>, out: &mut Vec<u8>) {
    if !calendar::is_finite_timestamp(micros) {
        return write_infinity(micros < 0, out);
    }
    let offset = zone.map(|zone| zone.offset_at(micros));
    let (days, time) = calendar::split_timestamp(micros);
    let time = time + i64::from(offset.unwrap_or(0)) * MICROS_PER_SECOND;
    write_in_era(days + time.div_euclid(MICROS_PER_DAY) as i32, out, |out| {
        out.push(b' ');
        write_time(time.rem_euclid(MICROS_PER_DAY), out);
        if let Some(offset) = offset {
            write_offset(offset, out);
        }
    });
}

fn write_infinity(negative: bool, out: &mut Vec<u8>) {
    out.extend_from_slice(if negative { b"-infinity" } else { b"infinity" });
}

/// Writes a date, then the rest of the value, and last `BC` where it applies.
#[inline]
fn write_in_era(days: i32, out: &mut Vec<u8>, write_rest: impl FnOnce(&mut Vec<u8>)) {
    let (year, month, day) = calendar::civil_from_days(days);
    let year_of_era = if year > 0 { year } else { 1 - year } as u32;
    if year_of_era > 9999 {
        write_integer(year_of_era / 10_000, out);
    }
    let [[y1, y2], [y3, y4], [m1, m2], [d1, d2]] = [year_of_era / 100 % 100, year_of_era % 100, month, day].map(pair);
    out.extend_from_slice(&[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2]);
    write_rest(out);
    if year <= 0 {
        out.extend_from_slice(b" BC");
    }
}

/// Writes `hh:mm:ss` and as many decimals as it needs. The hours may be any number.
pub(crate) fn write_clock(micros: u64, out: &mut Vec<u8>) {
    let (hours, within_hour) = (micros / MICROS_PER_HOUR as u64, (micros % MICROS_PER_HOUR as u64) as u32);
    let (seconds, fraction) = (within_hour / 1_000_000, within_hour % 1_000_000);
    if hours > 99 {
        write_integer(hours / 100, out);
    }
    let [[h1, h2], [m1, m2], [s1, s2]] = [(hours % 100) as u32, seconds / 60, seconds % 60].map(pair);
    out.extend_from_slice(&[h1, h2, b':', m1, m2, b':', s1, s2]);
    if fraction != 0 {
        out.push(b'.');
        out.extend_from_slice([fraction / 10_000, fraction / 100 % 100, fraction % 100].map(pair).as_flattened());
        while out.pop_if(|digit| *digit == b'0').is_some() {}
    }
}

/// Writes `+hh`, with minutes and seconds only where it has them.
pub(crate) fn write_offset(seconds_east: i32, out: &mut Vec<u8>) {
    let seconds = seconds_east.unsigned_abs();
    out.push(if seconds_east < 0 { b'-' } else { b'+' });
    write_padded((seconds / 3600).into(), 2, out);
    for (remainder, unit) in [(seconds % 3600, 60), (seconds % 60, 1)] {
        if remainder != 0 {
            out.push(b':');
            out.extend_from_slice(&pair(remainder / unit));
        }
    }
}
