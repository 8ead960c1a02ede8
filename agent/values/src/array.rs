//! Arrays of one dimension, numbered from 1.

use std::ops::Range;
use std::str::Chars;

use gridiron_shared::{Error, Result, SqlState, SqlType, bail};

use crate::oid::{type_from_oid, type_oid};
use crate::string::{excerpt, is_space, trim};
use crate::wire::Reader;
use crate::{ColumnWriter, Format};

fn many_dimensions() -> Error {
    Error::unsupported("an array of more than one dimension")
}

/// Gives each element of `{a,"b c",NULL}` to `take`.
pub(crate) fn parse(text: &str, mut take: impl FnMut(Option<&str>) -> Result<()>) -> Result<()> {
    let malformed = |detail: &str| {
        Error::new(SqlState::INVALID_TEXT_REPRESENTATION, format!("malformed array literal: \"{}\"", excerpt(text)))
            .with_detail(detail)
    };
    let mut rest = match trim(text).split_at_checked(1) {
        Some(("{", rest)) => rest.trim_start_matches(is_space),
        Some(("[", _)) if text.contains("]=") => return Err(Error::unsupported("an array with explicit bounds")),
        _ => return Err(malformed("Array value must start with \"{\".")),
    };
    if rest.starts_with('{') {
        return Err(many_dimensions());
    }
    let mut closed = rest.starts_with('}');
    rest = &rest[usize::from(closed)..];
    let mut element = String::new();
    while !closed {
        let mut characters = rest.trim_start_matches(is_space).chars();
        let is_null = read_element(&mut characters, &mut element).map_err(malformed)?;
        take((!is_null).then_some(&element))?;
        let after = characters.as_str().trim_start_matches(is_space);
        closed = after.starts_with('}');
        rest = after.strip_prefix([',', '}']).ok_or_else(|| malformed("Expected \",\" or \"}\" after an element."))?;
    }
    if rest.is_empty() { Ok(()) } else { Err(malformed("Junk after closing right brace.")) }
}

/// Reads one element's text, and says whether it is the word NULL.
fn read_element(characters: &mut Chars, element: &mut String) -> Result<bool, &'static str> {
    const UNFINISHED: &str = "Unexpected end of input.";
    element.clear();
    let quoted = characters.as_str().starts_with('"');
    if quoted {
        characters.next();
    }
    // Spaces at the end are dropped, unless they are escaped.
    let mut escaped_length = 0;
    while quoted || !characters.as_str().starts_with([',', '}']) {
        match characters.next().ok_or(UNFINISHED)? {
            '\\' => {
                element.push(characters.next().ok_or(UNFINISHED)?);
                escaped_length = element.len();
            }
            '"' if quoted => return Ok(false),
            '"' | '{' if !quoted => return Err("An element that holds a quote or a brace must be quoted."),
            character => element.push(character),
        }
    }
    element.truncate(element.trim_end_matches(is_space).len().max(escaped_length));
    if element.is_empty() {
        return Err("An empty element must be quoted.");
    }
    Ok(escaped_length == 0 && element.eq_ignore_ascii_case("null"))
}

/// Gives each element of the binary form to `take`.
pub(crate) fn read_binary(
    reader: &mut Reader,
    element_type: &SqlType,
    mut take: impl FnMut(Option<&[u8]>) -> Result<()>,
) -> Result<()> {
    let (dimensions, flags, oid) = (reader.i32()?, reader.i32()?, reader.i32()? as u32);
    if dimensions < 0 || !matches!(flags, 0 | 1) {
        bail!(INVALID_BINARY_REPRESENTATION, "invalid array header");
    }
    let expected = type_oid(element_type);
    let both_strings = element_type.is_string() && type_from_oid(oid, -1).is_some_and(|given| given.is_string());
    if oid != expected && !both_strings {
        bail!(
            DATATYPE_MISMATCH,
            "binary data has array element type {oid} instead of expected {expected} ({element_type})"
        );
    }
    let (length, lower_bound) = match dimensions {
        0 => return Ok(()),
        1 => (reader.i32()? as u32, reader.i32()?),
        _ => return Err(many_dimensions()),
    };
    if lower_bound != 1 && length > 0 {
        return Err(Error::unsupported("an array that is not numbered from 1"));
    }
    (0..length).try_for_each(|_| take(reader.field()?))
}

pub(crate) fn write_text(elements: &ColumnWriter, rows: Range<usize>, out: &mut Vec<u8>) {
    out.push(b'{');
    for row in rows.clone() {
        if row > rows.start {
            out.push(b',');
        }
        if elements.is_null(row) {
            out.extend_from_slice(b"NULL");
            continue;
        }
        let start = out.len();
        elements.write_text(row, out);
        let element = &out[start..];
        let is_special = |&byte: &u8| b"\"\\{},".contains(&byte) || is_space(byte.into());
        if element.is_empty() || element.eq_ignore_ascii_case(b"null") || element.iter().any(is_special) {
            quote(out, start, b'"', b'\\');
        }
    }
    out.push(b'}');
}

/// Puts quotes round the end of a buffer, and the escape before each quote or escape within it.
pub(crate) fn quote(out: &mut Vec<u8>, start: usize, quote: u8, escape: u8) {
    let end = out.len();
    out.push(quote);
    for position in start..end {
        let byte = out[position];
        if byte == quote || byte == escape {
            out.push(escape);
        }
        out.push(byte);
    }
    out.push(quote);
    out.drain(start..end);
}

pub(crate) fn write_binary(elements: &ColumnWriter, element_oid: u32, rows: Range<usize>, out: &mut Vec<u8>) {
    let has_nulls = rows.clone().any(|row| elements.is_null(row));
    let header = [(!rows.is_empty()).into(), has_nulls.into(), element_oid, rows.len() as u32, 1];
    let header = if rows.is_empty() { &header[..3] } else { &header };
    out.extend(header.iter().flat_map(|word| word.to_be_bytes()));
    rows.for_each(|row| elements.write_field(row, Format::Binary, out));
}
