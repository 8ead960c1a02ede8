//! Text: its encoding, its length limits, and how errors quote it.

use std::borrow::Cow;
use std::fmt::Write;

use gridiron_shared::{Error, Result, SqlState, SqlType, bail};

use crate::limits::MAX_QUOTED_INPUT_BYTES;

/// A client's bytes as text: UTF-8 with no NUL, or 22021.
pub fn checked_text(bytes: &[u8]) -> Result<&str> {
    let text = valid_prefix(bytes);
    if text.len() < bytes.len() {
        return Err(invalid_encoding(&bytes[text.len()..]));
    }
    Ok(text)
}

/// All that comes before the first NUL or invalid sequence.
pub(crate) fn valid_prefix(bytes: &[u8]) -> &str {
    let bytes = &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())];
    str::from_utf8(bytes).unwrap_or_else(|_| bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid()))
}

/// The error for bytes that start with an invalid sequence.
pub(crate) fn invalid_encoding(bytes: &[u8]) -> Error {
    let sequence_length = match bytes.first().map(|lead| lead.leading_ones()) {
        Some(length @ 2..=4) => length as usize,
        _ => 1,
    };
    let mut message = "invalid byte sequence for encoding \"UTF8\":".to_owned();
    for byte in bytes.iter().take(sequence_length) {
        let _ = write!(message, " {byte:#04x}");
    }
    Error::new(SqlState::CHARACTER_NOT_IN_REPERTOIRE, message)
}

/// The text that a string type keeps. Only spaces may be dropped to make it fit.
#[inline]
pub(crate) fn fit<'a>(text: &'a str, sql_type: &SqlType) -> Result<&'a str> {
    let (text, limit) = match *sql_type {
        SqlType::Varchar(limit) => (text, limit),
        SqlType::Char(limit) => (text.trim_end_matches(' '), limit),
        _ => (text, None),
    };
    match limit {
        Some(limit) if text.len() > limit as usize => cut_spaces(text, limit as usize, sql_type),
        _ => Ok(text),
    }
}

fn cut_spaces<'a>(text: &'a str, characters: usize, sql_type: &SqlType) -> Result<&'a str> {
    let end = text.char_indices().nth(characters).map_or(text.len(), |(position, _)| position);
    if text[end..].bytes().any(|byte| byte != b' ') {
        bail!(STRING_DATA_RIGHT_TRUNCATION, "value too long for type {sql_type}");
    }
    Ok(&text[..end])
}

/// C's `isspace`, which unlike Rust's takes in the vertical tab.
pub(crate) fn is_space(character: char) -> bool {
    matches!(character, ' ' | '\t'..='\r')
}

pub(crate) fn trim(text: &str) -> &str {
    text.trim_matches(is_space)
}

/// The start of some input, short enough for a message.
pub fn excerpt(text: &str) -> Cow<'_, str> {
    if text.len() <= MAX_QUOTED_INPUT_BYTES {
        return text.into();
    }
    format!("{}...", &text[..text.floor_char_boundary(MAX_QUOTED_INPUT_BYTES)]).into()
}

#[cold]
pub(crate) fn invalid_syntax(type_name: &str, text: &str) -> Error {
    let message = format!("invalid input syntax for type {type_name}: \"{}\"", excerpt(text));
    Error::new(SqlState::INVALID_TEXT_REPRESENTATION, message)
}
