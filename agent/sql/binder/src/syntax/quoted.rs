//! Tokens between quotes: string constants in each of their forms, and quoted names.

use datafusion::sql::sqlparser::tokenizer::Token;
use gridiron_shared::{Error, Result, SqlState, bail};

use super::lexer::{run_length, starts_word};

/// The quoted token that `text` starts with, if any, and its length in bytes.
pub(super) fn first_token(text: &str) -> Result<Option<(Token, usize)>> {
    let (content, length) = match text.as_bytes() {
        [b'\'', ..] => string(text, 1, false)?,
        [b'n' | b'N', b'\'', ..] => string(text, 2, false)?,
        [b'e' | b'E', b'\'', ..] => {
            let (content, length) = string(text, 2, true)?;
            (unescape(&content)?, length)
        }
        [b'u' | b'U', b'&', b'\'', ..] => {
            let (content, length) = string(text, 3, false)?;
            (unescape_unicode(&content)?, length)
        }
        [b'u' | b'U', b'&', b'"', ..] => return Err(Error::unsupported("a name with Unicode escapes")),
        [b'b' | b'B' | b'x' | b'X', b'\'', ..] => return Err(Error::unsupported("a bit string")),
        [b'"', ..] => return name(text).map(Some),
        [b'$', next, ..] if !next.is_ascii_digit() => dollar_quoted(text)?,
        _ => return Ok(None),
    };
    Ok(Some((Token::SingleQuotedString(content), length)))
}

/// Reads from `start` to the closing quote, making one quote of two. Backslashes are kept.
fn until_quote(text: &str, start: usize, quote: u8, has_escapes: bool, content: &mut String) -> Option<usize> {
    let bytes = text.as_bytes();
    let (mut from, mut at) = (start, start);
    loop {
        at += bytes.get(at..)?.iter().position(|&byte| byte == quote || has_escapes && byte == b'\\')?;
        if bytes[at] == quote {
            content.push_str(&text[from..at]);
            if bytes.get(at + 1) != Some(&quote) {
                return Some(at + 1);
            }
            from = at + 1;
        }
        at += 2;
    }
}

/// Two constants with only white space and a line break between them are one.
fn string(text: &str, mut start: usize, has_escapes: bool) -> Result<(String, usize)> {
    let mut content = String::new();
    loop {
        let Some(end) = until_quote(text, start, b'\'', has_escapes, &mut content) else {
            bail!(SYNTAX_ERROR, "unterminated quoted string");
        };
        let next = end + run_length(&text.as_bytes()[end..], |byte| byte.is_ascii_whitespace());
        if !text[next..].starts_with('\'') || !text[end..next].contains(['\n', '\r']) {
            return Ok((content, end));
        }
        start = next + 1;
    }
}

fn name(text: &str) -> Result<(Token, usize)> {
    let mut content = String::new();
    match until_quote(text, 1, b'"', false, &mut content) {
        None => bail!(SYNTAX_ERROR, "unterminated quoted identifier"),
        Some(2) => bail!(SYNTAX_ERROR, "zero-length delimited identifier"),
        Some(length) => Ok((Token::make_word(&content, Some('"')), length)),
    }
}

fn dollar_quoted(text: &str) -> Result<(String, usize)> {
    let tag_end = 1 + run_length(&text.as_bytes()[1..], |byte| starts_word(byte) || byte.is_ascii_digit());
    if !text[tag_end..].starts_with('$') {
        bail!(SYNTAX_ERROR, "syntax error at or near \"$\"");
    }
    let (tag, rest) = text.split_at(tag_end + 1);
    match rest.split_once(tag) {
        Some((content, _)) => Ok((content.to_owned(), content.len() + 2 * tag.len())),
        None => bail!(SYNTAX_ERROR, "unterminated dollar-quoted string"),
    }
}

/// Bytes from escapes, which must add up to UTF-8, and in which a character may be given as a surrogate pair.
#[derive(Default)]
struct Unescaped {
    bytes: Vec<u8>,
    high_surrogate: Option<u16>,
}

impl Unescaped {
    fn push_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        if self.high_surrogate.is_some() && !bytes.is_empty() {
            return Err(bad_pair());
        }
        self.bytes.extend(bytes);
        Ok(())
    }

    /// Adds the character that the first `digits` of `text` number, and gives what follows them.
    fn push_code<'a>(&mut self, text: &'a str, digits: usize) -> Result<&'a str> {
        let (code, length) = leading_number(text, digits, 16);
        if length < digits {
            bail!(SYNTAX_ERROR, "invalid Unicode escape");
        }
        let character = match (self.high_surrogate.take(), code) {
            (None, 0xD800..0xDC00) => {
                self.high_surrogate = Some(code as u16);
                return Ok(&text[length..]);
            }
            (Some(high), 0xDC00..0xE000) => char::decode_utf16([high, code as u16]).flatten().next(),
            (Some(_), _) | (None, 0xDC00..0xE000) => return Err(bad_pair()),
            (None, _) => char::from_u32(code).filter(|&character| character != '\0'),
        };
        let Some(character) = character else { bail!(SYNTAX_ERROR, "invalid Unicode escape value") };
        self.bytes.extend(character.encode_utf8(&mut [0; 4]).bytes());
        Ok(&text[length..])
    }

    fn finish(mut self, rest: &str) -> Result<String> {
        if self.high_surrogate.is_some() {
            return Err(bad_pair());
        }
        self.bytes.extend(rest.bytes());
        match String::from_utf8(self.bytes) {
            Ok(text) if !text.contains('\0') => Ok(text),
            _ => bail!(CHARACTER_NOT_IN_REPERTOIRE, "invalid byte sequence for encoding \"UTF8\""),
        }
    }
}

fn bad_pair() -> Error {
    Error::new(SqlState::SYNTAX_ERROR, "invalid Unicode surrogate pair")
}

/// The value of up to `most` digits at the start of `text`, and how many there were.
fn leading_number(text: &str, most: usize, radix: u32) -> (u32, usize) {
    let digits = text.chars().take(most).map_while(|digit| digit.to_digit(radix));
    digits.fold((0, 0), |(value, count), digit| (value * radix + digit, count + 1))
}

/// The escapes of `E'...'`.
fn unescape(mut text: &str) -> Result<String> {
    let mut output = Unescaped::default();
    while let Some((plain, escape)) = text.split_once('\\') {
        output.push_bytes(plain.as_bytes())?;
        let (byte, length) = match escape.as_bytes() {
            [kind @ (b'u' | b'U'), ..] => {
                text = output.push_code(&escape[1..], if *kind == b'u' { 4 } else { 8 })?;
                continue;
            }
            [b'0'..=b'7', ..] => leading_number(escape, 3, 8),
            [b'x', digit, ..] if digit.is_ascii_hexdigit() => {
                let (value, length) = leading_number(&escape[1..], 2, 16);
                (value, length + 1)
            }
            [b'b', ..] => (8, 1),
            [b't', ..] => (9, 1),
            [b'n', ..] => (10, 1),
            [b'f', ..] => (12, 1),
            [b'r', ..] => (13, 1),
            [b'\\', ..] => (u32::from(b'\\'), 1),
            _ => {
                text = escape;
                continue;
            }
        };
        output.push_bytes(&[byte as u8])?;
        text = &escape[length..];
    }
    output.finish(text)
}

/// The escapes of `U&'...'`.
fn unescape_unicode(mut text: &str) -> Result<String> {
    let mut output = Unescaped::default();
    while let Some((plain, escape)) = text.split_once('\\') {
        output.push_bytes(plain.as_bytes())?;
        text = match escape.as_bytes() {
            [b'\\', ..] => output.push_bytes(b"\\").map(|()| &escape[1..])?,
            [b'+', ..] => output.push_code(&escape[1..], 6)?,
            _ => output.push_code(escape, 4)?,
        };
    }
    output.finish(text)
}
