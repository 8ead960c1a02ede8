//! Functions of bytea, digests and encodings.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use gridiron_shared::{Error, Result, SqlState, SqlType, bail};
use gridiron_values::{ColumnBuilder, Format, Settings};
use md5::Md5;
use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};

use super::strings::{overlay_bounds, substring_bounds};
use crate::kernels::{Catalog, reader};
use crate::numbers::integer::narrow;

const BASE64_LINE_BYTES: usize = 57;

pub(super) fn register(catalog: &mut Catalog) {
    declare! { catalog.function:
        "||"(left: &[u8], right: &[u8]) -> Vec<u8> { [left, right].concat() }
        "length" | "octet_length"(bytes: &[u8]) -> i32 { bytes.len() as i32 }
        "bit_length"(bytes: &[u8]) -> i32 { narrow(bytes.len() as i128 * 8)? }
        "bit_count"(bytes: &[u8]) -> i64 { bytes.iter().map(|byte| i64::from(byte.count_ones())).sum() }
        "substring" | "substr"(bytes: &[u8], from: i32) -> &[u8] { after(bytes, i64::from(from) - 1) }
        "substring" | "substr"(bytes: &[u8], from: i32, count: i32) -> &[u8] {
            let (skipped, count) = substring_bounds(from, count)?;
            let rest = after(bytes, skipped);
            rest.get(..count as usize).unwrap_or(rest)
        }
        "overlay"(bytes: &[u8], new: &[u8], from: i32) -> Vec<u8> { overlay(bytes, new, from, new.len() as i32)? }
        "overlay"(bytes: &[u8], new: &[u8], from: i32, count: i32) -> Vec<u8> { overlay(bytes, new, from, count)? }
        "position"(bytes: &[u8], part: &[u8]) -> i32 { memchr::memmem::find(bytes, part).map_or(0, |at| at as i32 + 1) }
        "btrim"(bytes: &[u8], set: &[u8]) -> &[u8] { trim_end(trim_start(bytes, set), set) }
        "ltrim"(bytes: &[u8], set: &[u8]) -> &[u8] { trim_start(bytes, set) }
        "rtrim"(bytes: &[u8], set: &[u8]) -> &[u8] { trim_end(bytes, set) }
        "get_byte"(bytes: &[u8], index: i32) -> i32 { bytes[checked_index(index.into(), bytes.len())?].into() }
        "get_bit"(bytes: &[u8], index: i64) -> i32 {
            let index = checked_index(index, bytes.len() * 8)?;
            (bytes[index / 8] >> (index % 8) & 1).into()
        }
        "set_byte"(bytes: &[u8], index: i32, value: i32) -> Vec<u8> {
            let mut changed = bytes.to_vec();
            changed[checked_index(index.into(), bytes.len())?] = value as u8;
            changed
        }
        "md5"(text: &str) -> String { hex::encode(Md5::digest(text)) }
        "md5"(bytes: &[u8]) -> String { hex::encode(Md5::digest(bytes)) }
        "sha224"(bytes: &[u8]) -> Vec<u8> { Sha224::digest(bytes).to_vec() }
        "sha256"(bytes: &[u8]) -> Vec<u8> { Sha256::digest(bytes).to_vec() }
        "sha384"(bytes: &[u8]) -> Vec<u8> { Sha384::digest(bytes).to_vec() }
        "sha512"(bytes: &[u8]) -> Vec<u8> { Sha512::digest(bytes).to_vec() }
        "encode"(bytes: &[u8], encoding: &str) -> String { encode(bytes, encoding)? }
        "decode"(text: &str, encoding: &str) -> Vec<u8> { decode(text, encoding)? }
        "convert_to"(text: &str, encoding: &str) -> &[u8] { require_utf8(encoding)?; text.as_bytes() }
        "convert_from"(bytes: &[u8], encoding: &str) -> &str {
            require_utf8(encoding)?;
            match std::str::from_utf8(bytes) {
                Ok(text) if !text.contains('\0') => text,
                _ => bail!(CHARACTER_NOT_IN_REPERTOIRE, "invalid byte sequence for encoding \"UTF8\""),
            }
        }
    }
}

fn after(bytes: &[u8], skipped: i64) -> &[u8] {
    bytes.get(skipped.max(0) as usize..).unwrap_or_default()
}

fn overlay(bytes: &[u8], new: &[u8], from: i32, count: i32) -> Result<Vec<u8>> {
    let (kept, resumed) = overlay_bounds(from, count)?;
    Ok([bytes.get(..kept as usize).unwrap_or(bytes), new, after(bytes, resumed)].concat())
}

fn trim_start<'a>(bytes: &'a [u8], set: &[u8]) -> &'a [u8] {
    &bytes[bytes.iter().take_while(|byte| set.contains(byte)).count()..]
}

fn trim_end<'a>(bytes: &'a [u8], set: &[u8]) -> &'a [u8] {
    &bytes[..bytes.iter().rposition(|byte| !set.contains(byte)).map_or(0, |last| last + 1)]
}

fn checked_index(index: i64, length: usize) -> Result<usize> {
    usize::try_from(index).ok().filter(|index| *index < length).ok_or_else(|| {
        Error::new(SqlState(*b"2202E"), format!("index {index} out of valid range, 0..{}", length as i64 - 1))
    })
}

fn require_utf8(encoding: &str) -> Result<()> {
    if ["utf8", "utf-8", "unicode"].iter().any(|name| name.eq_ignore_ascii_case(encoding)) {
        return Ok(());
    }
    Err(Error::unsupported(format!("conversion between UTF8 and \"{encoding}\"")))
}

fn unknown_encoding(encoding: &str) -> Error {
    Error::new(SqlState::INVALID_PARAMETER_VALUE, format!("unrecognized encoding: \"{encoding}\""))
}

fn encode(bytes: &[u8], encoding: &str) -> Result<String> {
    let line = |chunk: &[u8]| STANDARD.encode(chunk) + if chunk.len() == BASE64_LINE_BYTES { "\n" } else { "" };
    let escape = |byte: &u8| match byte {
        b'\\' => "\\\\".to_owned(),
        1..=127 => char::from(*byte).into(),
        _ => format!("\\{byte:03o}"),
    };
    match encoding.to_ascii_lowercase().as_str() {
        "hex" => Ok(hex::encode(bytes)),
        "base64" => Ok(bytes.chunks(BASE64_LINE_BYTES).map(line).collect()),
        "escape" => Ok(bytes.iter().map(escape).collect()),
        _ => Err(unknown_encoding(encoding)),
    }
}

fn decode(text: &str, encoding: &str) -> Result<Vec<u8>> {
    let as_literal = |text: &str| {
        let array = ColumnBuilder::single(&SqlType::Bytea, &Settings::default(), Format::Text, Some(text.as_bytes()))?;
        Ok(reader::<&[u8]>(&array)(0).to_vec())
    };
    match encoding.to_ascii_lowercase().as_str() {
        "hex" => as_literal(&format!("\\x{text}")),
        "base64" => STANDARD
            .decode(text.split_ascii_whitespace().collect::<String>())
            .map_err(|_| Error::new(SqlState::INVALID_PARAMETER_VALUE, "invalid base64 sequence")),
        "escape" if text.starts_with("\\x") => {
            bail!(INVALID_TEXT_REPRESENTATION, "invalid input syntax for type bytea")
        }
        "escape" => as_literal(text),
        _ => Err(unknown_encoding(encoding)),
    }
}
