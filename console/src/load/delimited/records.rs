//! Reads delimited text in two ways: record by record, or by passing on whole runs of records that COPY would read
//! just as they are meant. The `csv` crate cannot do the first for us, since it does not tell `""` from a bare field.

use std::io::Read;

use anyhow::{Result, bail, ensure};
use memchr::{memchr, memchr_iter, memchr3_iter};

use crate::limits::MAX_FILE_ROW_BYTES;

pub const CHUNK_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    pub delimiter: u8,
    pub has_quotes: bool,
    /// Spaces around a bare field are layout, as in `1, ann`, and not data.
    pub is_padded: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field<'a> {
    pub value: &'a [u8],
    pub is_quoted: bool,
}

impl Field<'_> {
    pub fn is_blank(&self) -> bool {
        !self.is_quoted && self.value.trim_ascii().is_empty()
    }
}

#[derive(Default)]
pub struct Record {
    /// The line of the file that it starts on.
    pub line: u64,
    text: Vec<u8>,
    /// Where each field ends in `text`, and whether it was quoted.
    ends: Vec<(usize, bool)>,
}

impl Record {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn field(&self, position: usize) -> Field<'_> {
        let start = position.checked_sub(1).map_or(0, |previous| self.ends[previous].0);
        let (end, is_quoted) = self.ends[position];
        Field { value: &self.text[start..end], is_quoted }
    }

    pub fn fields(&self) -> impl DoubleEndedIterator<Item = Field<'_>> + ExactSizeIterator {
        (0..self.len()).map(|position| self.field(position))
    }

    pub fn is_blank(&self) -> bool {
        self.fields().all(|field| field.is_blank())
    }

    pub fn line_breaks(&self) -> u64 {
        memchr_iter(b'\n', &self.text).count() as u64
    }

    /// Takes the first record of `text` and returns its length, or `None` if `text` ends before it does.
    pub fn split(&mut self, text: &[u8], dialect: Dialect) -> Result<Option<usize>> {
        self.text.clear();
        self.ends.clear();
        let is_end = |byte: &u8| matches!(byte, b'\n' | b'\r') || *byte == dialect.delimiter;
        let mut rest = text;
        loop {
            let opened = skip_spaces(rest).strip_prefix(b"\"").filter(|_| dialect.has_quotes);
            if let Some(inside) = opened {
                let Some(after) = self.take_quoted(inside) else { return Ok(None) };
                rest = skip_spaces(after);
            } else {
                let (value, after) = rest.split_at(rest.iter().position(is_end).unwrap_or(rest.len()));
                self.text.extend_from_slice(if dialect.is_padded { value.trim_ascii() } else { value });
                rest = after;
            }
            self.ends.push((self.text.len(), opened.is_some()));
            match rest {
                [] | [b'\r'] => return Ok(None),
                [b'\r', b'\n', after @ ..] | [b'\n' | b'\r', after @ ..] => return Ok(Some(text.len() - after.len())),
                [next, after @ ..] if *next == dialect.delimiter => rest = after,
                _ => bail!(
                    "line {}, column {}: text follows a closing quote\n\
                     HINT: Inside quotes, write a quote twice. If quotes are plain characters here, use --no-quotes.",
                    self.line,
                    self.len()
                ),
            }
        }
    }

    /// Returns what follows the closing quote.
    fn take_quoted<'a>(&mut self, mut rest: &'a [u8]) -> Option<&'a [u8]> {
        loop {
            let quote = memchr(b'"', rest)?;
            self.text.extend_from_slice(&rest[..quote]);
            if rest.get(quote + 1) != Some(&b'"') {
                return Some(&rest[quote + 1..]);
            }
            self.text.push(b'"');
            rest = &rest[quote + 2..];
        }
    }
}

fn skip_spaces(text: &[u8]) -> &[u8] {
    &text[text.iter().take_while(|&&byte| byte == b' ').count()..]
}

/// A window on a file's text.
pub struct Records {
    input: Box<dyn Read>,
    buffer: Vec<u8>,
    /// The unread part of `buffer`.
    start: usize,
    end: usize,
    is_at_end: bool,
    /// The line on which the unread part starts.
    pub line: u64,
}

impl Records {
    pub fn new(input: Box<dyn Read>) -> Result<Records> {
        let mut records = Records { input, buffer: Vec::new(), start: 0, end: 0, is_at_end: false, line: 1 };
        records.refill()?;
        Ok(records)
    }

    /// The next chunk or so of the file. The file's last line always has its line end here.
    pub fn unread(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    /// Returns false at the end of the file.
    pub fn read(&mut self, record: &mut Record, dialect: Dialect) -> Result<bool> {
        let line = self.line;
        record.line = line;
        loop {
            if let Some(length) = record.split(self.unread(), dialect)? {
                self.start += length;
                self.line += 1 + record.line_breaks();
                return Ok(true);
            }
            if self.is_at_end {
                ensure!(self.unread().is_empty(), "line {line}, column {}: a quote is never closed", record.len() + 1);
                return Ok(false);
            }
            let limit = MAX_FILE_ROW_BYTES >> 20;
            ensure!(
                self.unread().len() <= MAX_FILE_ROW_BYTES,
                "line {line}: a row is over {limit} MiB; is a quote left open?"
            );
            self.refill()?;
        }
    }

    /// Appends the records in the window up to the first that needs [`Records::read`], with `\n` for their line ends.
    /// It looks only at line ends and quotes, and leaves counting fields to the server.
    pub fn pass_clean(&mut self, output: &mut Vec<u8>, dialect: Dialect) {
        let text = self.unread();
        let is_suspect = |at: usize| text.get(at).is_none_or(|&b| b <= b' ' || b == b'\\' || b == dialect.delimiter);
        let borders_quote = |byte: u8| matches!(byte, b'"' | b'\n' | b'\r') || byte == dialect.delimiter;
        if is_suspect(0) {
            return;
        }
        let (mut copied, mut accepted, mut accepted_lines, mut lines, mut is_quoted) = (0, 0, 0, 0, false);
        for at in memchr3_iter(b'\n', b'"', b'\r', text) {
            match (text[at], is_quoted) {
                (b'"', false) if dialect.has_quotes && (at == 0 || borders_quote(text[at - 1])) => is_quoted = true,
                (b'"', true) if text.get(at + 1).is_some_and(|&next| borders_quote(next)) => is_quoted = false,
                (b'\n', true) => lines += 1,
                (b'\r', true) => {}
                (b'\r', false) if text.get(at + 1) == Some(&b'\n') => {
                    output.extend_from_slice(&text[copied..at]);
                    copied = at + 1;
                }
                (b'\n', false) => {
                    lines += 1;
                    (accepted, accepted_lines) = (at + 1, lines);
                    if is_suspect(accepted) {
                        break;
                    }
                }
                _ => break,
            }
        }
        output.extend_from_slice(&text[copied..accepted]);
        self.start += accepted;
        self.line += accepted_lines;
    }

    /// Reads at least as much as is unread, so that a long row is not split again for each chunk of it.
    fn refill(&mut self) -> Result<()> {
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        let wanted = self.end + CHUNK_BYTES.max(self.end);
        self.buffer.resize(self.buffer.len().max(wanted + 1), 0);
        while self.end < wanted && !self.is_at_end {
            let length = self.input.read(&mut self.buffer[self.end..wanted])?;
            self.end += length;
            self.is_at_end = length == 0;
        }
        if self.is_at_end && self.unread().last().is_some_and(|&last| last != b'\n') {
            self.buffer[self.end] = b'\n';
            self.end += 1;
        }
        Ok(())
    }
}
