//! `bytea`: read in the hex or the escape form, written in hex.

use gridiron_shared::{Result, bail};

pub(crate) fn parse(text: &str) -> Result<Vec<u8>> {
    text.strip_prefix("\\x").map_or_else(|| parse_escaped(text.as_bytes()), parse_hex)
}

fn parse_hex(text: &str) -> Result<Vec<u8>> {
    let digit = |character: char| match character.to_digit(16) {
        Some(value) => Result::Ok(value as u8),
        None => bail!(INVALID_PARAMETER_VALUE, "invalid hexadecimal digit: \"{character}\""),
    };
    let mut bytes = Vec::with_capacity(text.len() / 2);
    let mut characters = text.chars();
    while let Some(first) = characters.find(|character| !matches!(character, ' ' | '\t' | '\n' | '\r')) {
        let high: Result<u8> = digit(first);
        let (high, Some(second)) = (high?, characters.next()) else {
            bail!(INVALID_PARAMETER_VALUE, "invalid hexadecimal data: odd number of digits");
        };
        bytes.push(high << 4 | digit(second)?);
    }
    Ok(bytes)
}

fn parse_escaped(mut rest: &[u8]) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(rest.len());
    loop {
        let (byte, length) = match *rest {
            [] => return Ok(bytes),
            [b'\\', b'\\', ..] => (b'\\', 2),
            [b'\\', high @ b'0'..=b'3', middle @ b'0'..=b'7', low @ b'0'..=b'7', ..] => {
                ((high - b'0') << 6 | (middle - b'0') << 3 | (low - b'0'), 4)
            }
            [b'\\', ..] => bail!(INVALID_TEXT_REPRESENTATION, "invalid input syntax for type bytea"),
            [byte, ..] => (byte, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}

pub(crate) fn write(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(b"\\x");
    let start = out.len();
    out.resize(start + 2 * bytes.len(), 0);
    hex::encode_to_slice(bytes, &mut out[start..]).expect("there is room for two digits a byte");
}
