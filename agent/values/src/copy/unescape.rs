//! Turns a field as it is spelled in the input into its value.

use gridiron_shared::Result;

use crate::checked_text;

/// Appends the value of a CSV field. Quotes may open and close anywhere in it.
pub(super) fn csv(raw: &str, quote: u8, escape: u8, out: &mut String) {
    let bytes = raw.as_bytes();
    let (mut in_quotes, mut copied) = (false, 0);
    let mut marks = memchr::memchr2_iter(quote, escape, bytes);
    while let Some(position) = marks.next() {
        let escapes_next = in_quotes
            && bytes[position] == escape
            && bytes.get(position + 1).is_some_and(|&next| next == quote || next == escape);
        if escapes_next {
            marks.next();
        } else if bytes[position] == quote {
            in_quotes = !in_quotes;
        } else {
            continue;
        }
        out.push_str(&raw[copied..position]);
        copied = position + 1;
    }
    out.push_str(&raw[copied..]);
}

/// Appends the value of a field of the text format. Its escapes can spell any byte, so the result is checked.
pub(super) fn backslashes(raw: &str, bytes: &mut Vec<u8>, out: &mut String) -> Result<()> {
    bytes.clear();
    let mut rest = raw.as_bytes();
    while let Some(position) = memchr::memchr(b'\\', rest) {
        bytes.extend_from_slice(&rest[..position]);
        rest = &rest[position + 1..];
        let (byte, length) = match *rest {
            [] => break,
            [b'0'..=b'7', ..] => number(rest, 8, 3),
            [b'x', digit, ..] if digit.is_ascii_hexdigit() => {
                let (byte, digits) = number(&rest[1..], 16, 2);
                (byte, digits + 1)
            }
            [letter, ..] => (CONTROL_LETTERS.iter().find(|pair| pair.0 == letter).map_or(letter, |pair| pair.1), 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
    bytes.extend_from_slice(rest);
    out.push_str(checked_text(bytes)?);
    Ok(())
}

/// The letters that stand for control characters after a backslash.
pub(super) const CONTROL_LETTERS: [(u8, u8); 6] =
    [(b'n', b'\n'), (b't', b'\t'), (b'r', b'\r'), (b'b', 0x08), (b'f', 0x0c), (b'v', 0x0b)];

/// The byte that some leading digits spell, and how many they are.
fn number(bytes: &[u8], radix: u32, max_digits: usize) -> (u8, usize) {
    let digits = bytes.iter().take(max_digits).map_while(|&byte| char::from(byte).to_digit(radix));
    let (value, count) = digits.fold((0, 0), |(value, count), digit| (value * radix + digit, count + 1));
    (value as u8, count)
}
