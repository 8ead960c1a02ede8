//! COPY's text, CSV and binary formats.
//!
//! Input is read in two steps, so that it can use every core: a [`Splitter`] cuts the stream into [`Block`]s of whole
//! records, and [`CopyReader::parse`] turns any block into columns, on any thread.

mod binary;
mod boundaries;
mod layout;
mod reader;
mod records;
mod splitter;
#[cfg(test)]
mod tests;
mod unescape;
mod writer;

use gridiron_shared::Error;

pub use self::layout::{CopyLayout, Direction, OptionValue};
pub use self::reader::{CopyReader, Rows};
pub use self::splitter::{Block, Splitter};
pub use self::writer::{CopyWriter, RowWriter};
use crate::string::excerpt;

/// Says where in the input an error lies: its line, and perhaps its column and the text at fault.
#[cold]
fn locate(error: Error, table: &str, line: u64, column: Option<&str>, text: Option<&str>) -> Error {
    let column_part = column.map_or(String::new(), |column| format!(", column {column}"));
    let text_part = text.map_or(String::new(), |text| format!(": \"{}\"", excerpt(text)));
    error.with_context(format!("COPY {table}, line {line}{column_part}{text_part}")).with_row(line)
}
