//! The framing of COPY's binary format: a header, rows that start with their count of fields, and a trailer.

use gridiron_shared::limits::MAX_ROW_BYTES;
use gridiron_shared::{Error, Result, SqlState, bail};

use super::splitter::{Cut, row_too_long};
use crate::wire::Reader;

/// The signature, then no flags and no extension.
pub(super) const HEADER: &[u8; 19] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const SIGNATURE_BYTES: usize = 11;

/// In place of a count of fields.
pub(super) const TRAILER: i16 = -1;

pub(super) struct BinaryFraming {
    columns: usize,
    has_read_header: bool,
    has_read_trailer: bool,
}

fn bad_format(message: &str) -> Error {
    Error::new(SqlState::BAD_COPY_FILE_FORMAT, message)
}

impl BinaryFraming {
    pub fn new(columns: usize) -> Self {
        BinaryFraming { columns, has_read_header: false, has_read_trailer: false }
    }

    /// Removes the header from the pending input, and finds its whole rows. An error comes with the rows before it.
    pub fn cut(&mut self, pending: &mut Vec<u8>, at_end: bool) -> Result<Cut, (Error, usize)> {
        let mut cut = Cut { length: 0, consumed: 0, lines: 0 };
        if !self.has_read_header {
            match header_length(pending).map_err(|error| (error, 0))? {
                Some(length) => drop(pending.drain(..length)),
                None if at_end => return Err((bad_format("invalid COPY file header (wrong length)"), 0)),
                None => return Ok(cut),
            }
            self.has_read_header = true;
        }
        while !self.has_read_trailer {
            let rest = &pending[cut.consumed..];
            if rest.starts_with(&TRAILER.to_be_bytes()) {
                self.has_read_trailer = true;
                cut.consumed += size_of_val(&TRAILER);
                break;
            }
            let Some(length) = self.row_length(rest).map_err(|error| (error, cut.lines))? else { break };
            cut = Cut { length: cut.length + length, consumed: cut.length + length, lines: cut.lines + 1 };
        }
        match (cut.consumed < pending.len(), self.has_read_trailer) {
            (true, true) => Err((bad_format("received copy data after EOF marker"), cut.lines)),
            (true, false) if at_end => Err((bad_format("unexpected EOF in COPY data"), cut.lines)),
            _ => Ok(cut),
        }
    }

    /// The length of the first row, if all of it is here.
    fn row_length(&self, bytes: &[u8]) -> Result<Option<usize>> {
        let Some(count) = bytes.first_chunk().copied().map(i16::from_be_bytes) else { return Ok(None) };
        if usize::try_from(count) != Ok(self.columns) {
            bail!(BAD_COPY_FILE_FORMAT, "row field count is {count}, expected {}", self.columns);
        }
        let mut length = size_of_val(&count);
        for _ in 0..count {
            let Some(size) = bytes.get(length..).and_then(<[u8]>::first_chunk) else { return Ok(None) };
            let size @ -1.. = i32::from_be_bytes(*size) else { return Err(bad_format("invalid field size")) };
            length += size_of_val(&size) + size.max(0) as usize;
            if length > MAX_ROW_BYTES {
                return Err(row_too_long());
            }
        }
        Ok((length <= bytes.len()).then_some(length))
    }
}

/// The length of the header, if all of it is here.
fn header_length(bytes: &[u8]) -> Result<Option<usize>> {
    if !HEADER.starts_with(&bytes[..bytes.len().min(SIGNATURE_BYTES)]) {
        return Err(bad_format("COPY file signature not recognized"));
    }
    let Some(mut reader) = bytes.get(SIGNATURE_BYTES..HEADER.len()).map(Reader) else { return Ok(None) };
    // A reader may ignore the low half of the flags, and must understand the high half.
    if reader.i32()? >> 16 != 0 {
        return Err(bad_format("unrecognized critical flags in COPY file header"));
    }
    let extension =
        usize::try_from(reader.i32()?).map_err(|_| bad_format("invalid COPY file header (missing length)"))?;
    Ok(Some(HEADER.len() + extension).filter(|&length| length <= bytes.len()))
}
