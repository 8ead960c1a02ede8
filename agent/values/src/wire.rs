//! The pieces that binary forms are made of: big-endian numbers, and fields that start with their length.

use gridiron_shared::{Error, Result, SqlState, bail};

/// Reads a binary value from front to back.
pub(crate) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    pub fn take<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or_else(too_short)?;
        self.0 = rest;
        Ok(*bytes)
    }

    #[inline]
    pub fn i16(&mut self) -> Result<i16> {
        self.take().map(i16::from_be_bytes)
    }

    #[inline]
    pub fn i32(&mut self) -> Result<i32> {
        self.take().map(i32::from_be_bytes)
    }

    #[inline]
    pub fn i64(&mut self) -> Result<i64> {
        self.take().map(i64::from_be_bytes)
    }

    pub fn rest(&mut self) -> &'a [u8] {
        std::mem::take(&mut self.0)
    }

    /// A length and that many bytes, or `None` for NULL.
    #[inline]
    pub fn field(&mut self) -> Result<Option<&'a [u8]>> {
        match self.i32()? {
            -1 => Ok(None),
            length => self.0.split_off(..length as usize).map(Some).ok_or_else(too_short),
        }
    }

    /// Checks that nothing is left.
    #[inline]
    pub fn finish(self) -> Result<()> {
        if !self.0.is_empty() {
            bail!(INVALID_BINARY_REPRESENTATION, "incorrect binary data format");
        }
        Ok(())
    }
}

#[cold]
fn too_short() -> Error {
    Error::new(SqlState::PROTOCOL_VIOLATION, "insufficient data left in message")
}

pub(crate) const NULL_FIELD: [u8; 4] = (-1_i32).to_be_bytes();

/// Writes a value after its length.
#[inline]
pub(crate) fn write_field(out: &mut Vec<u8>, write_value: impl FnOnce(&mut Vec<u8>)) {
    out.extend_from_slice(&[0; 4]);
    let start = out.len();
    write_value(out);
    let length = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&length.to_be_bytes());
}
