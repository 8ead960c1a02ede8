//! Cuts COPY's input into blocks that can be parsed apart. This is the only step that runs on one thread, so it looks
//! at as little as it can, and at each byte a bounded number of times.

use gridiron_shared::limits::MAX_ROW_BYTES;
use gridiron_shared::{Error, Result, SqlState};

use super::binary::BinaryFraming;
use super::boundaries::{Boundaries, LineEnding, find_end_marker};
use super::layout::{CopyLayout, Quoting};
use super::locate;

/// Large enough that handing a block to a thread costs nothing, and small enough to keep every core busy.
const BLOCK_BYTES: usize = 4 << 20;

/// Whole records, about 4 MiB of them.
pub struct Block {
    pub(super) bytes: Vec<u8>,
    pub(super) first_line: u64,
    /// No fewer than its records.
    pub(super) lines: usize,
    pub(super) ending: LineEnding,
}

/// Cuts CopyData messages of any size into blocks.
pub struct Splitter {
    table: String,
    framing: Framing,
    pub(super) block_bytes: usize,
    /// The input from the start of a record on.
    pending: Vec<u8>,
    /// How much of `pending` is known to hold no whole record.
    scanned: usize,
    next_line: u64,
    /// Whether the end marker of text or CSV has come. What follows it is ignored.
    ended: bool,
}

enum Framing {
    Lines(LineFraming),
    Binary(BinaryFraming),
}

/// The whole records at the start of the pending input.
pub(super) struct Cut {
    /// Their bytes, which go into a block.
    pub length: usize,
    /// Where the next block starts.
    pub consumed: usize,
    pub lines: usize,
}

impl Splitter {
    pub(super) fn new(table: &str, layout: &CopyLayout) -> Self {
        let framing = match &layout.dialect {
            Some(dialect) => Framing::Lines(LineFraming::new(dialect.quoting)),
            None => Framing::Binary(BinaryFraming::new(layout.columns.len())),
        };
        let table = table.to_owned();
        Splitter {
            table,
            framing,
            block_bytes: BLOCK_BYTES,
            pending: Vec::new(),
            scanned: 0,
            next_line: 1,
            ended: false,
        }
    }

    /// Takes more input, and returns the blocks that it completes: usually none.
    pub fn push(&mut self, mut data: &[u8]) -> Result<Vec<Block>> {
        let mut blocks = Vec::new();
        while !data.is_empty() && !self.ended {
            let full = (self.scanned + self.block_bytes).min(MAX_ROW_BYTES);
            if self.pending.len() == full {
                return Err(self.record_too_long());
            }
            let (taken, rest) = data.split_at(data.len().min(full - self.pending.len()));
            self.pending.extend_from_slice(taken);
            data = rest;
            if self.pending.len() == full {
                blocks.extend(self.cut(false)?);
            }
        }
        Ok(blocks)
    }

    /// Ends the input, and returns what is left.
    pub fn finish(mut self) -> Result<Vec<Block>> {
        Ok(if self.ended { Vec::new() } else { self.cut(true)?.into_iter().collect() })
    }

    fn cut(&mut self, at_end: bool) -> Result<Option<Block>> {
        let (cut, ending) = match &mut self.framing {
            Framing::Lines(framing) => {
                let cut = framing.cut(&self.pending, at_end);
                self.ended = cut.length < cut.consumed;
                (cut, framing.ending.unwrap_or(LineEnding::Lf))
            }
            Framing::Binary(framing) => {
                let located = |(error, rows): (Error, usize)| {
                    locate(error, &self.table, self.next_line + rows as u64, None, None)
                };
                (framing.cut(&mut self.pending, at_end).map_err(located)?, LineEnding::Lf)
            }
        };
        self.scanned = self.pending.len() - cut.consumed;
        if cut.consumed == 0 {
            return Ok(None);
        }
        let mut rest = Vec::with_capacity(if at_end { 0 } else { self.scanned + self.block_bytes });
        rest.extend_from_slice(&self.pending[cut.consumed..]);
        let mut bytes = std::mem::replace(&mut self.pending, rest);
        bytes.truncate(cut.length);
        let block = Block { bytes, first_line: self.next_line, lines: cut.lines, ending };
        self.next_line += cut.lines as u64;
        Ok((cut.length > 0).then_some(block))
    }

    fn record_too_long(&self) -> Error {
        let mut error = row_too_long();
        if matches!(self.framing, Framing::Lines(LineFraming { quoting: Quoting::Csv { .. }, .. })) {
            error = error.with_hint("Look for a quote that is not closed.");
        }
        locate(error, &self.table, self.next_line, None, None)
    }
}

pub(super) fn row_too_long() -> Error {
    Error::new(
        SqlState::PROGRAM_LIMIT_EXCEEDED,
        format!("COPY row is longer than the limit of {} MiB", MAX_ROW_BYTES >> 20),
    )
}

struct LineFraming {
    quoting: Quoting,
    ending: Option<LineEnding>,
    boundaries: Boundaries,
    /// How much of the pending input `boundaries` has passed.
    passed: usize,
}

impl LineFraming {
    fn new(quoting: Quoting) -> Self {
        LineFraming { quoting, ending: None, boundaries: Boundaries::new(quoting), passed: 0 }
    }

    fn cut(&mut self, pending: &[u8], at_end: bool) -> Cut {
        self.ending = self.ending.or_else(|| self.find_ending(pending, at_end));
        let Some(ending) = self.ending else { return Cut { length: 0, consumed: 0, lines: 0 } };
        let last_end = self.boundaries.last_in(&pending[self.passed..], ending).map_or(0, |end| self.passed + end);
        let consumed = if at_end { pending.len() } else { last_end };
        self.passed = pending.len() - consumed;
        let length = find_end_marker(&pending[..consumed], self.quoting, ending).unwrap_or(consumed);
        let lines = memchr::memchr_iter(ending.last_byte(), &pending[..length]).count() + usize::from(at_end);
        Cut { length, consumed, lines }
    }

    /// Passes the first record up to its line ending.
    fn find_ending(&mut self, pending: &[u8], at_end: bool) -> Option<LineEnding> {
        // A carriage return can be judged only by the byte after it.
        let known = pending.len() - usize::from(!at_end && pending.ends_with(b"\r"));
        while self.passed < known {
            if self.boundaries.is_bare(pending[self.passed]) {
                match pending[self.passed..] {
                    [b'\n', ..] => return Some(LineEnding::Lf),
                    [b'\r', b'\n', ..] => return Some(LineEnding::CrLf),
                    [b'\r', ..] => return Some(LineEnding::Cr),
                    _ => {}
                }
            }
            self.passed += 1;
        }
        at_end.then_some(LineEnding::Lf)
    }
}
