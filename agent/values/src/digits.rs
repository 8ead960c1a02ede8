//! Reads and writes runs of decimal digits.
//!
//! The readers take eight digits at a time in one word. A loop over the digits would end at a different count for
//! each value, and the mispredicted branch would cost more than the arithmetic.

const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
const ZEROS: u64 = b'0' as u64 * EACH_BYTE;
const HIGH_BITS: u64 = 0x80 * EACH_BYTE;

/// Any run of this many digits fits in a `u64`.
const MAX_DIGITS: usize = 19;

/// Powers of ten, by exponent.
pub(crate) const POWERS_OF_TEN: [i128; 39] = {
    let mut powers = [1; 39];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

/// One to eight bytes as the end of a little-endian word, after leading zero digits.
#[inline(always)]
fn padded_word(bytes: &[u8]) -> u64 {
    let length = bytes.len();
    let word = match (bytes.first_chunk(), bytes.last_chunk()) {
        (Some(&first), Some(&last)) => {
            u64::from(u32::from_le_bytes(first)) | u64::from(u32::from_le_bytes(last)) << (8 * (length - 4))
        }
        _ => {
            let place = |position: usize| u64::from(bytes[position]) << (8 * position);
            place(0) | place(length / 2) | place(length - 1)
        }
    };
    (word ^ ZEROS) << (8 * (8 - length)) ^ ZEROS
}

/// The value of a word, if its eight bytes are all digits.
#[inline(always)]
fn word_value(word: u64) -> Option<u64> {
    let digits = word ^ ZEROS;
    if (digits.wrapping_add((0x80 - 10) * EACH_BYTE) | digits) & HIGH_BITS != 0 {
        return None;
    }
    let pairs = digits.wrapping_mul(10 << 8 | 1) >> 8 & 0x00ff_00ff_00ff_00ff;
    let fours = pairs.wrapping_mul(100 << 16 | 1) >> 16 & 0x0000_ffff_0000_ffff;
    Some(fours.wrapping_mul(10_000 << 32 | 1) >> 32)
}

/// The value of one to nineteen digits.
#[inline(always)]
pub(crate) fn unsigned(bytes: &[u8]) -> Option<u64> {
    match bytes.len() {
        1..=8 => word_value(padded_word(bytes)),
        9..=MAX_DIGITS => {
            let (head, words) = bytes.split_at((bytes.len() - 1) % 8 + 1);
            let mut value = word_value(padded_word(head))?;
            for word in words.as_chunks().0 {
                value = value * 100_000_000 + word_value(u64::from_le_bytes(*word))?;
            }
            Some(value)
        }
        _ => None,
    }
}

/// Whether there is a minus sign, and what follows it.
#[inline(always)]
pub(crate) fn split_minus(bytes: &[u8]) -> (bool, &[u8]) {
    let negative = bytes.first() == Some(&b'-');
    (negative, &bytes[usize::from(negative)..])
}

/// Reads up to nineteen digits with an optional point, giving their value and how many follow the point.
#[inline(always)]
pub(crate) fn with_point(bytes: &[u8]) -> Option<(u64, usize)> {
    if !(2..=8).contains(&bytes.len()) {
        return with_point_in_parts(bytes);
    }
    let word = padded_word(bytes);
    // Digits have this bit and a point does not.
    let others = !word & (0x10 * EACH_BYTE);
    if others == 0 {
        return Some((word_value(word)?, 0));
    }
    let shift = others.trailing_zeros() & !7;
    if (word >> shift) as u8 != b'.' {
        return None;
    }
    let (before, after) = (word & !(u64::MAX << shift), word & (u64::MAX << 8) << shift);
    Some((word_value(after | before << 8 | u64::from(b'0'))?, 7 - shift as usize / 8))
}

fn with_point_in_parts(bytes: &[u8]) -> Option<(u64, usize)> {
    if bytes.len() > MAX_DIGITS + 1 {
        return None;
    }
    let Some(point) = bytes.iter().rposition(|&byte| byte == b'.') else { return Some((unsigned(bytes)?, 0)) };
    let (whole, fraction) = (&bytes[..point], &bytes[point + 1..]);
    Some((unsigned(whole)? * POWERS_OF_TEN[fraction.len()] as u64 + unsigned(fraction)?, fraction.len()))
}

#[inline]
pub(crate) fn write_integer(value: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

/// Writes at least `width` digits.
pub(crate) fn write_padded(value: u64, width: usize, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(value).as_bytes();
    out.resize(out.len() + width.saturating_sub(digits.len()), b'0');
    out.extend_from_slice(digits);
}

/// A number below 100 as two digits.
#[inline]
pub(crate) fn pair(value: u32) -> [u8; 2] {
    [b'0' + (value / 10) as u8, b'0' + (value % 10) as u8]
}
