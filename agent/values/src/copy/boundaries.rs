//! Finds where text and CSV records end, without looking at their fields.

use memchr::{memchr_iter, memmem, memrchr_iter};

use super::layout::Quoting;

/// How lines end. The first line decides for all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LineEnding {
    Lf,
    CrLf,
    Cr,
}

impl LineEnding {
    pub fn bytes(self) -> &'static [u8] {
        match self {
            LineEnding::Lf => b"\n",
            LineEnding::CrLf => b"\r\n",
            LineEnding::Cr => b"\r",
        }
    }

    pub fn last_byte(self) -> u8 {
        if self == LineEnding::Cr { b'\r' } else { b'\n' }
    }
}

/// Follows quotes and escapes through input that it is shown once, in order.
pub(super) struct Boundaries {
    quoting: Quoting,
    in_quotes: bool,
    escaped: bool,
}

impl Boundaries {
    pub fn new(quoting: Quoting) -> Self {
        Boundaries { quoting, in_quotes: false, escaped: false }
    }

    /// Passes one byte, and says whether it could end a record.
    #[inline]
    pub fn is_bare(&mut self, byte: u8) -> bool {
        let was_escaped = std::mem::take(&mut self.escaped);
        match self.quoting {
            _ if was_escaped => {}
            Quoting::Backslash => self.escaped = byte == b'\\',
            Quoting::Csv { quote, .. } if byte == quote => self.in_quotes = !self.in_quotes,
            Quoting::Csv { escape, .. } => self.escaped = self.in_quotes && byte == escape,
        }
        !was_escaped && !self.in_quotes
    }

    /// Passes the bytes, and gives the position after the last record that ends in them.
    pub fn last_in(&mut self, bytes: &[u8], ending: LineEnding) -> Option<usize> {
        let mut line_ends = memrchr_iter(ending.last_byte(), bytes);
        let last = match self.quoting {
            Quoting::Backslash => {
                let began_escaped = self.escaped;
                let is_escaped = |position: usize| {
                    let backslashes = bytes[..position].iter().rev().take_while(|&&byte| byte == b'\\').count();
                    (backslashes % 2 == 1) != (began_escaped && backslashes == position)
                };
                self.escaped = is_escaped(bytes.len());
                line_ends.find(|&position| !is_escaped(position))
            }
            // Each quote opens or closes, doubled or not, so counting them is enough, and that is vectorised.
            Quoting::Csv { quote, escape } if quote == escape => {
                let has_odd_quotes = |bytes: &[u8]| memchr_iter(quote, bytes).count() % 2 == 1;
                self.in_quotes ^= has_odd_quotes(bytes);
                let (mut in_quotes, mut end) = (self.in_quotes, bytes.len());
                line_ends.find(|&position| {
                    in_quotes ^= has_odd_quotes(&bytes[position..end]);
                    end = position;
                    !in_quotes
                })
            }
            Quoting::Csv { .. } => {
                let ends_record =
                    |&position: &usize| self.is_bare(bytes[position]) && bytes[position] == ending.last_byte();
                (0..bytes.len()).filter(ends_record).fold(None, |_, position| Some(position))
            }
        };
        last.map(|position| position + 1)
    }
}

/// Where, in whole records, a line holds only `\.`, which ends the data.
pub(super) fn find_end_marker(records: &[u8], quoting: Quoting, ending: LineEnding) -> Option<usize> {
    let marker = [b"\\.", ending.bytes()].concat();
    let (mut boundaries, mut passed) = (Boundaries::new(quoting), 0);
    memmem::find_iter(records, &marker).find(|&position| {
        let before = &records[std::mem::replace(&mut passed, position)..position];
        position == 0 || boundaries.last_in(before, ending) == Some(before.len())
    })
}
