//! Reads values into an Arrow array.

use arrow::array::ArrayRef;
use gridiron_shared::{Result, SqlType};

use crate::{Format, Settings};

/// Builds an array of [`SqlType::arrow_type`], applying the type's modifiers as an assignment does. A push that fails
/// adds nothing.
pub struct ColumnBuilder {}

impl ColumnBuilder {
    pub fn new(sql_type: &SqlType, settings: &Settings, capacity: usize) -> Self {
        todo!()
    }

    /// Reads one value, as for a literal or a parameter, into an array of one row. `None` is NULL.
    pub fn single(sql_type: &SqlType, settings: &Settings, format: Format, value: Option<&[u8]>) -> Result<ArrayRef> {
        todo!()
    }

    pub fn push_text(&mut self, text: &str) -> Result<()> {
        todo!()
    }

    pub fn push_binary(&mut self, bytes: &[u8]) -> Result<()> {
        todo!()
    }

    pub fn push_null(&mut self) {
        todo!()
    }

    pub fn finish(self) -> ArrayRef {
        todo!()
    }
}
