//! Writes the values of an Arrow array.

use arrow::array::Array;
use gridiron_shared::{Result, SqlType};

use crate::{Format, Settings};

/// Appends the values of one array to a buffer.
pub struct ColumnWriter {}

impl ColumnWriter {
    /// An array that is not of [`SqlType::arrow_type`] (a view, a dictionary, all NULL) is cast to it first.
    pub fn new(array: &dyn Array, sql_type: &SqlType, settings: &Settings) -> Result<Self> {
        todo!()
    }

    pub fn is_null(&self, row: usize) -> bool {
        todo!()
    }

    /// Appends the text form of a row that is not NULL, which is always UTF-8. Booleans are `t` and `f`.
    pub fn write_text(&self, row: usize, out: &mut Vec<u8>) {
        todo!()
    }

    /// Appends the binary form of a row that is not NULL.
    pub fn write_binary(&self, row: usize, out: &mut Vec<u8>) {
        todo!()
    }

    /// Appends a field of a DataRow message: a 32-bit length, which is -1 for NULL, and then the value.
    pub fn write_field(&self, row: usize, format: Format, out: &mut Vec<u8>) {
        todo!()
    }

    /// The text form as a string, or `None` for NULL.
    pub fn text(&self, row: usize) -> Option<String> {
        todo!()
    }
}
