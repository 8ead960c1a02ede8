//! Writes the output of COPY TO.

use arrow::array::ArrayRef;
use gridiron_shared::{Result, SqlType};

use super::binary;
use super::layout::{CopyLayout, Dialect, Header, Quoting};
use super::unescape::CONTROL_LETTERS;
use crate::{ColumnWriter, Format, Settings, array};

/// Writes the output of one COPY TO. Each piece is meant for one CopyData message.
pub struct CopyWriter {
    layout: CopyLayout,
    settings: Settings,
    /// The bytes that make a value need quotes or escapes.
    is_special: [bool; 256],
    /// For each column, whether any of its values could need them.
    needs_checking: Vec<bool>,
}

/// Writes the rows of one batch.
pub struct RowWriter<'a> {
    writer: &'a CopyWriter,
    columns: Vec<ColumnWriter>,
}

impl CopyWriter {
    pub fn new(layout: CopyLayout, settings: Settings) -> Self {
        let is_special = std::array::from_fn(|byte| {
            let byte = byte as u8;
            layout.dialect.as_ref().is_some_and(|dialect| match dialect.quoting {
                _ if byte == dialect.delimiter => true,
                Quoting::Backslash => byte == b'\\' || CONTROL_LETTERS.iter().any(|pair| pair.1 == byte),
                Quoting::Csv { quote, .. } => [quote, b'\n', b'\r'].contains(&byte),
            })
        });
        // Numbers, dates and the like are spelled with these bytes alone, and are never empty.
        let is_ordinary = |byte: &u8| byte.is_ascii_alphanumeric() || b" +-.:".contains(byte);
        let could_clash = (0..=u8::MAX).filter(is_ordinary).any(|byte| is_special[usize::from(byte)])
            || layout.dialect.as_ref().is_some_and(|dialect| dialect.null.as_bytes().first().is_some_and(is_ordinary));
        let needs_checking = layout.columns.iter().map(|column| {
            let sql_type = &column.sql_type;
            let is_free_text =
                sql_type.is_string() || matches!(sql_type, SqlType::Bytea | SqlType::Array(_) | SqlType::Unknown);
            could_clash || is_free_text || column.force_quote
        });
        CopyWriter { needs_checking: needs_checking.collect(), layout, settings, is_special }
    }

    /// What comes before the rows, if anything.
    pub fn header(&self) -> Option<Vec<u8>> {
        let Some(dialect) = &self.layout.dialect else { return Some(binary::HEADER.to_vec()) };
        if dialect.header == Header::Absent {
            return None;
        }
        let mut out = Vec::new();
        for (index, column) in self.layout.columns.iter().enumerate() {
            if index > 0 {
                out.push(dialect.delimiter);
            }
            let start = out.len();
            out.extend_from_slice(column.name.as_bytes());
            self.protect(dialect, false, start, &mut out);
        }
        out.push(b'\n');
        Some(out)
    }

    /// Prepares to write the rows of one batch.
    pub fn rows(&self, columns: &[ArrayRef]) -> Result<RowWriter<'_>> {
        let columns = columns.iter().zip(&self.layout.columns);
        let columns = columns.map(|(array, column)| ColumnWriter::new(array, &column.sql_type, &self.settings));
        Ok(RowWriter { writer: self, columns: columns.collect::<Result<_>>()? })
    }

    /// What comes after the rows, if anything.
    pub fn trailer(&self) -> Option<Vec<u8>> {
        self.layout.is_binary().then(|| binary::TRAILER.to_be_bytes().to_vec())
    }

    /// Quotes or escapes the value at the end of the buffer, where it needs it.
    #[inline]
    fn protect(&self, dialect: &Dialect, force_quote: bool, start: usize, out: &mut Vec<u8>) {
        let value = &out[start..];
        let has_special = value.iter().fold(false, |found, &byte| found | self.is_special[usize::from(byte)]);
        match dialect.quoting {
            Quoting::Backslash if has_special => self.escape(start, out),
            Quoting::Backslash => {}
            Quoting::Csv { quote, escape } => {
                let looks_like_end = self.layout.columns.len() == 1 && value == b"\\.";
                if force_quote || has_special || looks_like_end || value == dialect.null.as_bytes() {
                    array::quote(out, start, quote, escape);
                }
            }
        }
    }

    fn escape(&self, start: usize, out: &mut Vec<u8>) {
        let end = out.len();
        for position in start..end {
            let byte = out[position];
            if self.is_special[usize::from(byte)] {
                out.extend([b'\\', CONTROL_LETTERS.iter().find(|pair| pair.1 == byte).map_or(byte, |pair| pair.0)]);
            } else {
                out.push(byte);
            }
        }
        out.drain(start..end);
    }
}

impl RowWriter<'_> {
    /// Appends one row, with its line ending.
    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        let layout = &self.writer.layout;
        let Some(dialect) = &layout.dialect else {
            out.extend_from_slice(&(self.columns.len() as i16).to_be_bytes());
            return self.columns.iter().for_each(|values| values.write_field(row, Format::Binary, out));
        };
        for (index, (values, column)) in self.columns.iter().zip(&layout.columns).enumerate() {
            if index > 0 {
                out.push(dialect.delimiter);
            }
            if values.is_null(row) {
                out.extend_from_slice(dialect.null.as_bytes());
            } else {
                let start = out.len();
                values.write_text(row, out);
                if self.writer.needs_checking[index] {
                    self.writer.protect(dialect, column.force_quote, start, out);
                }
            }
        }
        out.push(b'\n');
    }
}
