//! Measuring, cutting and changing text.

use std::borrow::Cow;
use std::collections::HashMap;

use gridiron_shared::{Result, bail};

use crate::kernels::{Catalog, check_elements, check_size};
use crate::numbers::integer::narrow;

pub(super) fn register(catalog: &mut Catalog) {
    declare! { catalog.function:
        "length" | "char_length" | "character_length"(text: &str) -> i32 { text.chars().count() as i32 }
        "octet_length"(text: &str) -> i32 { text.len() as i32 }
        "bit_length"(text: &str) -> i32 { narrow(text.len() as i128 * 8)? }
        "upper"(text: &str) -> String { to_upper(text) }
        "lower"(text: &str) -> String { to_lower(text) }
        "initcap"(text: &str) -> String { capitalize_words(text) }
        "substring" | "substr"(text: &str, from: i32) -> &str { split_at_character(text, i64::from(from) - 1).1 }
        "substring" | "substr"(text: &str, from: i32, count: i32) -> &str {
            let (skipped, count) = substring_bounds(from, count)?;
            split_at_character(split_at_character(text, skipped).1, count).0
        }
        "left"(text: &str, count: i32) -> &str { split_from_either_end(text, count.into(), count < 0).0 }
        "right"(text: &str, count: i32) -> &str { split_from_either_end(text, count.into(), count >= 0).1 }
        "strpos" | "position"(text: &str, part: &str) -> i32 {
            text.find(part).map_or(0, |at| text[..at].chars().count() as i32 + 1)
        }
        "starts_with" | "^@"(text: &str, prefix: &str) -> bool { text.starts_with(prefix) }
        "btrim"(text: &str) -> &str { text.trim_matches(' ') }
        "ltrim"(text: &str) -> &str { text.trim_start_matches(' ') }
        "rtrim"(text: &str) -> &str { text.trim_end_matches(' ') }
        "btrim"(text: &str, set: &str) -> &str { text.trim_matches(|character| set.contains(character)) }
        "ltrim"(text: &str, set: &str) -> &str { text.trim_start_matches(|character| set.contains(character)) }
        "rtrim"(text: &str, set: &str) -> &str { text.trim_end_matches(|character| set.contains(character)) }
        "lpad"(text: &str, length: i32) -> String { let (kept, fill) = padding(text, length, " ")?; fill + kept }
        "rpad"(text: &str, length: i32) -> String {
            let (kept, fill) = padding(text, length, " ")?;
            [kept, &fill].concat()
        }
        "lpad"(text: &str, length: i32, fill: &str) -> String {
            let (kept, fill) = padding(text, length, fill)?;
            fill + kept
        }
        "rpad"(text: &str, length: i32, fill: &str) -> String {
            let (kept, fill) = padding(text, length, fill)?;
            [kept, &fill].concat()
        }
        "repeat"(text: &str, times: i32) -> String {
            let times = times.max(0) as usize;
            check_size(text.len() * times)?;
            text.repeat(times)
        }
        "reverse"(text: &str) -> String { text.chars().rev().collect() }
        "replace"(text: &str, from: &str, to: &str) -> Cow<str> { replace(text, from, to)? }
        "translate"(text: &str, from: &str, to: &str) -> String { translate(text, from, to) }
        "overlay"(text: &str, new: &str, from: i32) -> String { overlay(text, new, from, new.chars().count() as i32)? }
        "overlay"(text: &str, new: &str, from: i32, count: i32) -> String { overlay(text, new, from, count)? }
        "split_part"(text: &str, delimiter: &str, field: i32) -> &str { split_part(text, delimiter, field)? }
        "ascii"(text: &str) -> i32 { text.chars().next().map_or(0, |first| first as i32) }
        "chr"(code: i32) -> String { character(code)?.into() }
    }
}

/// Splits after this many characters, which may be negative or more than there are.
#[inline]
pub(crate) fn split_at_character(text: &str, count: i64) -> (&str, &str) {
    let count = count.max(0) as usize;
    let at = match text.as_bytes().get(..count) {
        None => text.len(),
        Some(prefix) if prefix.is_ascii() => count,
        Some(_) => text.char_indices().nth(count).map_or(text.len(), |(at, _)| at),
    };
    text.split_at(at)
}

fn split_from_either_end(text: &str, count: i64, is_from_end: bool) -> (&str, &str) {
    split_at_character(text, if is_from_end { text.chars().count() as i64 - count.abs() } else { count.abs() })
}

/// How many to skip and how many to take, for a substring that may start before the first position.
pub(super) fn substring_bounds(from: i32, count: i32) -> Result<(i64, i64)> {
    if count < 0 {
        bail!(SUBSTRING_ERROR, "negative substring length not allowed");
    }
    let skipped = i64::from(from) - 1;
    Ok((skipped.max(0), (i64::from(count) + skipped.min(0)).max(0)))
}

/// A letter whose other case is several letters, such as ß, stays as it is.
fn upper(character: char) -> char {
    let mut upper = character.to_uppercase();
    upper.next().filter(|_| upper.next().is_none()).unwrap_or(character)
}

fn lower(character: char) -> char {
    character.to_lowercase().next().unwrap_or(character)
}

fn to_upper(text: &str) -> String {
    if text.is_ascii() { text.to_ascii_uppercase() } else { text.chars().map(upper).collect() }
}

fn to_lower(text: &str) -> String {
    if text.is_ascii() { text.to_ascii_lowercase() } else { text.chars().map(lower).collect() }
}

fn capitalize_words(text: &str) -> String {
    let mut is_in_word = false;
    let recase = |character: char| {
        if std::mem::replace(&mut is_in_word, character.is_alphanumeric()) {
            lower(character)
        } else {
            upper(character)
        }
    };
    text.chars().map(recase).collect()
}

/// The part of the text that fits the length, and the filler that makes up the rest.
fn padding<'a>(text: &'a str, length: i32, fill: &str) -> Result<(&'a str, String)> {
    let kept = split_at_character(text, length.into()).0;
    let missing = check_size(length.max(0) as usize)? - kept.chars().count();
    Ok((kept, fill.chars().cycle().take(missing).collect()))
}

fn replace<'a>(text: &'a str, from: &str, to: &str) -> Result<Cow<'a, str>> {
    if from.is_empty() {
        return Ok(text.into());
    }
    if to.len() > from.len() {
        check_size(text.len() + text.matches(from).count() * (to.len() - from.len()))?;
    }
    Ok(text.replace(from, to).into())
}

fn translate(text: &str, from: &str, to: &str) -> String {
    let pairs = || from.chars().zip(to.chars().map(Some).chain(std::iter::repeat(None)));
    if from.len() <= 64 {
        let replace = |character| pairs().find(|(old, _)| *old == character).map_or(Some(character), |(_, new)| new);
        return text.chars().filter_map(replace).collect();
    }
    let mut table = HashMap::new();
    for (old, new) in pairs() {
        table.entry(old).or_insert(new);
    }
    text.chars().filter_map(|character| table.get(&character).copied().unwrap_or(Some(character))).collect()
}

/// How many to keep before what `overlay` puts in, and how many to skip before the rest.
pub(super) fn overlay_bounds(from: i32, count: i32) -> Result<(i64, i64)> {
    let (_, kept) = substring_bounds(1, from.saturating_sub(1))?;
    Ok((kept, i64::from(narrow::<i32>(i128::from(from) + i128::from(count))?) - 1))
}

fn overlay(text: &str, new: &str, from: i32, count: i32) -> Result<String> {
    let (kept, resumed) = overlay_bounds(from, count)?;
    Ok([split_at_character(text, kept).0, new, split_at_character(text, resumed).1].concat())
}

fn split_part<'a>(text: &'a str, delimiter: &str, field: i32) -> Result<&'a str> {
    if field == 0 {
        bail!(INVALID_PARAMETER_VALUE, "field position must not be zero");
    }
    if delimiter.is_empty() {
        return Ok(if field.unsigned_abs() == 1 { text } else { "" });
    }
    let index = match usize::try_from(field) {
        Ok(field) => Some(field - 1),
        Err(_) => text.split(delimiter).count().checked_sub(field.unsigned_abs() as usize),
    };
    Ok(index.and_then(|index| text.split(delimiter).nth(index)).unwrap_or(""))
}

/// The fields of `string_to_array`. With no delimiter, each character is one.
pub(crate) fn split<'a>(text: &'a str, delimiter: Option<&str>, null: Option<&str>) -> Result<Vec<Option<&'a str>>> {
    let fields: Box<dyn Iterator<Item = &str>> = match delimiter {
        _ if text.is_empty() => return Ok(Vec::new()),
        None => Box::new(text.split_inclusive(|_| true)),
        Some("") => Box::new(std::iter::once(text)),
        Some(delimiter) => Box::new(text.split(delimiter)),
    };
    let checked = |(count, field)| check_elements(count).map(|_| Some(field).filter(|field| Some(*field) != null));
    fields.enumerate().map(checked).collect()
}

fn character(code: i32) -> Result<char> {
    match u32::try_from(code).map(char::from_u32) {
        Err(_) => bail!(INVALID_PARAMETER_VALUE, "character number must be positive"),
        Ok(Some('\0')) => bail!(PROGRAM_LIMIT_EXCEEDED, "null character not permitted"),
        Ok(None) => bail!(PROGRAM_LIMIT_EXCEEDED, "requested character not valid for encoding: {code}"),
        Ok(Some(character)) => Ok(character),
    }
}
