//! The binary form of exact numbers: groups of four digits, aligned on the point.
//!
//! Its header has the count of groups, the weight (the power of 10,000 of the first group), a sign, and the scale.

use gridiron_shared::{Result, bail};

use super::Numeric;
use crate::digits::POWERS_OF_TEN;
use crate::wire::Reader;

const POSITIVE: u16 = 0x0000;
const NEGATIVE: u16 = 0x4000;
const NAN: u16 = 0xc000;
const INFINITY: u16 = 0xd000;
const NEGATIVE_INFINITY: u16 = 0xf000;

const MAX_SCALE: u16 = 0x3fff;

/// Reads the binary form as text that has the same scale, so that rounding and limits are those of the text form.
pub(crate) fn binary_as_text(reader: &mut Reader) -> Result<String> {
    let (count, weight) = (reader.i16()? as u16, reader.i16()?);
    let (sign, scale) = (reader.i16()? as u16, reader.i16()? as u16);
    let mut text = String::from(match sign {
        POSITIVE => "+0",
        NEGATIVE => "-0",
        NAN => return Ok("NaN".into()),
        INFINITY => return Ok("Infinity".into()),
        NEGATIVE_INFINITY => return Ok("-Infinity".into()),
        _ => bail!(INVALID_BINARY_REPRESENTATION, "invalid sign in external \"numeric\" value"),
    });
    if scale > MAX_SCALE {
        bail!(INVALID_BINARY_REPRESENTATION, "invalid scale in external \"numeric\" value");
    }
    let prefix = text.len();
    for _ in 0..count {
        let group @ 0..10_000 = reader.i16()? else {
            bail!(INVALID_BINARY_REPRESENTATION, "invalid digit in external \"numeric\" value");
        };
        text.extend(
            [group / 1000, group / 100 % 10, group / 10 % 10, group % 10].map(|digit| char::from(b'0' + digit as u8)),
        );
    }
    // Digits past the scale are cut off. Zeros up to it are spelled out, but only as many as can matter: more than
    // a `u8` of decimals or significant digits is refused either way.
    let wanted = 4 * (i32::from(weight) + 1) + i32::from(scale);
    let length = wanted.clamp(0, 4 * i32::from(count) + 2 * i32::from(u8::MAX));
    text.extend(std::iter::repeat_n('0', (prefix + length as usize).saturating_sub(text.len())));
    text.truncate(prefix + length as usize);
    text.push('e');
    text.push_str(itoa::Buffer::new().format((wanted - length).max(0) - i32::from(scale)));
    Ok(text)
}

pub(crate) fn write_binary(number: Numeric, out: &mut Vec<u8>) {
    let (sign, magnitude, scale) = match number {
        Numeric::Finite { coefficient, scale } => {
            (if coefficient < 0 { NEGATIVE } else { POSITIVE }, coefficient.unsigned_abs(), usize::from(scale))
        }
        Numeric::NaN => (NAN, 0, 0),
        Numeric::Infinity => (INFINITY, 0, 0),
        Numeric::NegativeInfinity => (NEGATIVE_INFINITY, 0, 0),
    };
    // The groups from last to first. The last is short of digits unless the scale is a multiple of four.
    let mut groups = [0_u16; 11];
    let (mut count, mut rest) = (0, magnitude);
    let mut divisor = POWERS_OF_TEN[(scale + 3) % 4 + 1] as u128;
    while rest > 0 {
        groups[count] = (rest % divisor) as u16 * (10_000 / divisor as u16);
        (count, rest, divisor) = (count + 1, rest / divisor, 10_000);
    }
    let weight = if count == 0 { 0 } else { count as i16 - 1 - scale.div_ceil(4) as i16 };
    let groups = &groups[groups.iter().position(|&group| group != 0).unwrap_or(0)..count];
    let header = [groups.len() as u16, weight as u16, sign, scale as u16];
    out.extend(header.iter().chain(groups.iter().rev()).flat_map(|word| word.to_be_bytes()));
}
