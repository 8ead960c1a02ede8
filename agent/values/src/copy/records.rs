//! Finds the fields of text and CSV records.
//!
//! Sixty-four bytes at a time are compared with the few that matter (delimiter, line breaks, quote and escape) to give
//! a mask, and only the bytes that it marks are visited. A field is copied only if it has escapes to remove.

use gridiron_shared::{Error, Result, SqlState};

use super::boundaries::LineEnding;
use super::layout::{Dialect, Quoting};
use super::splitter::Block;
use super::unescape;
use crate::string::{invalid_encoding, valid_prefix};

const WINDOW_BYTES: usize = u64::BITS as usize;

/// The positions of the bytes that matter, in order, and then the input's length for ever.
#[derive(Clone, Copy)]
struct Marks<'a> {
    bytes: &'a [u8],
    wanted: [u8; 5],
    window_start: usize,
    mask: u64,
}

impl<'a> Marks<'a> {
    fn new(bytes: &'a [u8], wanted: [u8; 5]) -> Self {
        Marks { bytes, wanted, window_start: 0, mask: mask_from(bytes, 0, wanted) }
    }

    #[inline(always)]
    fn next(&mut self) -> usize {
        while self.mask == 0 {
            if self.window_start + WINDOW_BYTES >= self.bytes.len() {
                return self.bytes.len();
            }
            self.window_start += WINDOW_BYTES;
            self.mask = mask_from(self.bytes, self.window_start, self.wanted);
        }
        let position = self.window_start + self.mask.trailing_zeros() as usize;
        self.mask &= self.mask - 1;
        position
    }
}

#[inline(always)]
fn mask_from(bytes: &[u8], start: usize, wanted: [u8; 5]) -> u64 {
    let rest = &bytes[start..];
    match rest.first_chunk() {
        Some(window) => mask_of(window, wanted),
        None => rest.iter().rev().fold(0, |mask, byte| mask << 1 | u64::from(wanted.contains(byte))),
    }
}

/// Written so that the compiler vectorises it on any processor.
#[inline(always)]
fn mask_of(window: &[u8; WINDOW_BYTES], [a, b, c, d, e]: [u8; 5]) -> u64 {
    let mut flags = [0; WINDOW_BYTES];
    for (flag, &byte) in flags.iter_mut().zip(window) {
        *flag = u8::from((byte == a) | (byte == b) | (byte == c) | (byte == d) | (byte == e));
    }
    // The product gathers the low bit of each byte into its top byte.
    let gather = |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks().0.iter().rev().fold(0, |mask, eight| mask << 8 | gather(eight))
}

/// Where a field's value is. Positions from [`Span::UNESCAPED`] on are in the unescaped text, not in the block.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Span {
    start: u32,
    end: u32,
}

impl Span {
    const UNESCAPED: usize = 1 << 31;
    const NULL: Span = Span { start: u32::MAX, end: u32::MAX };
    /// A field that a short record lacks. It reads as NULL.
    pub const MISSING: Span = Span { start: u32::MAX - 1, end: u32::MAX };

    #[inline(always)]
    fn new(start: usize, end: usize) -> Span {
        Span { start: start as u32, end: end as u32 }
    }
}

/// Reads a block's records one after another.
pub(super) struct Records<'a> {
    /// The block, up to any bytes that are not text.
    text: &'a str,
    invalid: &'a [u8],
    dialect: &'a Dialect,
    ending: LineEnding,
    marks: Marks<'a>,
    /// Where the next record starts.
    position: usize,
    /// The line on which the last record ended, or its error lies.
    pub line: u64,
    /// The fields of the records read since the last [`Records::clear`].
    pub fields: Vec<Span>,
    unescaped: String,
    unchecked: Vec<u8>,
    /// The last record as it was written, without its line ending.
    raw: Span,
}

impl<'a> Records<'a> {
    pub fn new(block: &'a Block, dialect: &'a Dialect) -> Self {
        let text = valid_prefix(&block.bytes);
        let (quote, escape) = match dialect.quoting {
            Quoting::Backslash => (b'\\', b'\\'),
            Quoting::Csv { quote, escape } => (quote, escape),
        };
        Records {
            text,
            invalid: &block.bytes[text.len()..],
            dialect,
            ending: block.ending,
            marks: Marks::new(text.as_bytes(), [dialect.delimiter, b'\n', b'\r', quote, escape]),
            position: 0,
            line: block.first_line - 1,
            fields: Vec::new(),
            unescaped: String::new(),
            unchecked: Vec::new(),
            raw: Span::NULL,
        }
    }

    #[inline]
    pub fn has_more(&self) -> bool {
        self.position < self.text.len() || !self.invalid.is_empty()
    }

    pub fn clear(&mut self) {
        self.fields.clear();
        self.unescaped.clear();
    }

    /// A field's value, or `None` for NULL.
    #[inline(always)]
    pub fn value(&self, span: Span) -> Option<&str> {
        let (start, end) = (span.start as usize, span.end as usize);
        if start < Span::UNESCAPED {
            self.text.get(start..end)
        } else {
            self.unescaped.get(start - Span::UNESCAPED..end - Span::UNESCAPED)
        }
    }

    pub fn raw_record(&self) -> Option<&str> {
        self.value(self.raw)
    }

    /// Appends the next record's fields. It stops early, in mid-record, once `fields` is longer than `limit`.
    #[inline(always)]
    pub fn read(&mut self, limit: usize) -> Result<()> {
        let bytes = self.text.as_bytes();
        let (delimiter, null) = (self.dialect.delimiter, self.dialect.null.as_bytes());
        let plain_ending = if self.ending == LineEnding::Lf { b'\n' } else { delimiter };
        // A copy, which can stay in registers.
        let mut marks = self.marks;
        let mut start = self.position;
        self.line += 1;
        loop {
            let mut end = marks.next();
            let mut byte = bytes.get(end).copied();
            let span = if byte == Some(delimiter) || byte == Some(plain_ending) || is_line_break(byte) {
                if end - start == null.len() && (null.is_empty() || bytes[start..end] == *null) {
                    Span::NULL
                } else {
                    Span::new(start, end)
                }
            } else if end == start
                && let Some(after) = self.pass_plain_quotes(&mut marks, start)
            {
                (end, byte) = (after, bytes.get(after).copied());
                Span::new(start + 1, after - 1)
            } else {
                self.marks = marks;
                let span;
                (span, end) = self.read_marked_field(start, end)?;
                (marks, byte) = (self.marks, bytes.get(end).copied());
                span
            };
            self.fields.push(span);
            if byte == Some(delimiter) && self.fields.len() <= limit {
                start = end + 1;
                continue;
            }
            self.marks = marks;
            self.raw = Span::new(self.position, end);
            self.position = end + 1;
            return if byte == Some(plain_ending) { Ok(()) } else { self.end_record(end) };
        }
    }

    /// Passes a quoted field that has no other mark in it, as most have not, and gives where it ends.
    #[inline(always)]
    fn pass_plain_quotes(&self, marks: &mut Marks<'a>, start: usize) -> Option<usize> {
        let Quoting::Csv { quote, .. } = self.dialect.quoting else { return None };
        let bytes = self.text.as_bytes();
        let mut ahead = *marks;
        let closing = ahead.next();
        let &[last, next, ..] = &bytes[closing..] else { return None };
        if bytes[start] != quote || last != quote || (next != self.dialect.delimiter && !is_line_break(Some(next))) {
            return None;
        }
        let end = ahead.next();
        *marks = ahead;
        Some(end)
    }

    /// Passes whatever ends a record, other than a lone newline.
    fn end_record(&mut self, end: usize) -> Result<()> {
        let rest = &self.text.as_bytes()[end..];
        match (rest, self.ending) {
            ([b'\r', b'\n', ..], LineEnding::CrLf) => self.position = self.marks.next() + 1,
            ([b'\r', ..], LineEnding::Cr) => {}
            ([b'\r', ..], _) => return Err(self.stray_line_break("carriage return", "\\r")),
            ([b'\n', ..], _) => return Err(self.stray_line_break("newline", "\\n")),
            ([], _) if !self.invalid.is_empty() => return Err(invalid_encoding(self.invalid)),
            ([], _) => {}
            // The record has too many fields, and its error shows the whole line.
            _ => self.raw.end += memchr::memchr2(b'\r', b'\n', rest).unwrap_or(rest.len()) as u32,
        }
        Ok(())
    }

    #[cold]
    fn stray_line_break(&self, name: &str, escape: &str) -> Error {
        let (kind, remedy) = match self.dialect.quoting {
            Quoting::Backslash => ("literal", format!("\"{escape}\"")),
            Quoting::Csv { .. } => ("unquoted", "quoted CSV field".to_owned()),
        };
        Error::new(SqlState::BAD_COPY_FILE_FORMAT, format!("{kind} {name} found in data"))
            .with_hint(format!("Use {remedy} to represent {name}."))
    }

    /// Reads a field that has a quote or an escape at `mark`, and gives its value and where it ends.
    fn read_marked_field(&mut self, start: usize, mut mark: usize) -> Result<(Span, usize)> {
        let bytes = self.text.as_bytes();
        let mut quotes_and_escapes = 0;
        while let Some(&byte) =
            bytes.get(mark).filter(|&&byte| byte != self.dialect.delimiter && !is_line_break(Some(byte)))
        {
            quotes_and_escapes += match self.dialect.quoting {
                Quoting::Backslash => self.pass_escaped(mark).map(|()| 1)?,
                Quoting::Csv { quote, escape } if byte == quote => self.pass_quoted(quote, escape)?,
                Quoting::Csv { .. } => 0,
            };
            mark = self.marks.next();
        }
        let raw = &self.text[start..mark];
        let copy_start = Span::UNESCAPED + self.unescaped.len();
        match (self.dialect.quoting, raw.as_bytes()) {
            (Quoting::Csv { quote, .. }, &[first, .., last])
                if quotes_and_escapes == 2 && [first, last] == [quote; 2] =>
            {
                return Ok((Span::new(start + 1, mark - 1), mark));
            }
            _ if raw == self.dialect.null => return Ok((Span::NULL, mark)),
            (Quoting::Csv { quote, escape }, _) => unescape::csv(raw, quote, escape, &mut self.unescaped),
            (Quoting::Backslash, _) => unescape::backslashes(raw, &mut self.unchecked, &mut self.unescaped)?,
        }
        Ok((Span::new(copy_start, Span::UNESCAPED + self.unescaped.len()), mark))
    }

    /// Passes the byte after a backslash.
    fn pass_escaped(&mut self, backslash: usize) -> Result<()> {
        let Some(next) = self.text.as_bytes().get(backslash + 1) else { return Ok(()) };
        if *next == b'.' {
            return Err(Error::new(SqlState::BAD_COPY_FILE_FORMAT, "end-of-copy marker corrupt")
                .with_hint("The marker \"\\.\" must be alone on its line."));
        }
        if self.marks.wanted.contains(next) {
            self.marks.next();
            self.line += u64::from(*next == self.ending.last_byte());
        }
        Ok(())
    }

    /// Passes from an opening quote to the closing one, and counts them and the escapes between them.
    fn pass_quoted(&mut self, quote: u8, escape: u8) -> Result<usize> {
        let bytes = self.text.as_bytes();
        let (opening_line, mut count) = (self.line, 2);
        loop {
            match bytes[self.marks.next()..] {
                [] if self.invalid.is_empty() => return Err(unterminated(opening_line)),
                [] => return Err(invalid_encoding(self.invalid)),
                [byte, ..] if byte == quote => return Ok(count),
                [byte, next, ..] if byte == escape && (next == quote || next == escape) => {
                    self.marks.next();
                    count += 1;
                }
                [byte, ..] => self.line += u64::from(byte == self.ending.last_byte()),
            }
        }
    }
}

/// Whether this is a line break or the end of the input.
#[inline(always)]
fn is_line_break(byte: Option<u8>) -> bool {
    matches!(byte, None | Some(b'\n' | b'\r'))
}

#[cold]
fn unterminated(opening_line: u64) -> Error {
    Error::new(SqlState::BAD_COPY_FILE_FORMAT, "unterminated CSV quoted field")
        .with_detail(format!("The quote on line {opening_line} is never closed."))
}
