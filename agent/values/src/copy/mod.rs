//! COPY's text, CSV and binary formats.
//!
//! Input is read in two steps, so that it can use every core: a [`Splitter`] cuts the stream into [`Block`]s of whole
//! records, and [`CopyReader::parse`] turns any block into columns, on any thread.

use arrow::array::{ArrayRef, UInt64Array};
use gridiron_shared::{Result, SqlType};

use crate::Settings;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    From,
    To,
}

/// What follows an option's name in `COPY ... WITH (...)`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OptionValue {
    /// Nothing, as in `HEADER`.
    Absent,
    /// A string, word, number or boolean, as text.
    Text(String),
    Columns(Vec<String>),
    /// `*`.
    AllColumns,
}

/// The columns of a COPY, in the order of the data, and its checked options.
#[derive(Clone, Debug)]
pub struct CopyLayout {}

impl CopyLayout {
    /// Checks options, named in any case, with PostgreSQL's errors. FREEZE is accepted, as it changes no result.
    pub fn new(
        direction: Direction,
        columns: Vec<(String, SqlType)>,
        options: &[(String, OptionValue)],
    ) -> Result<Self> {
        todo!()
    }

    pub fn is_binary(&self) -> bool {
        todo!()
    }
}

/// Whole records, about 4 MiB of them.
pub struct Block {}

/// A block's rows.
pub struct Rows {
    /// In the order of the layout's columns.
    pub columns: Vec<ArrayRef>,
    /// The line of each row, as an error names it.
    pub lines: UInt64Array,
}

/// Reads the input of one COPY FROM. It is `Send + Sync`.
pub struct CopyReader {}

impl CopyReader {
    /// The table's name is for the context of errors.
    pub fn new(table: &str, layout: CopyLayout, settings: Settings) -> Self {
        todo!()
    }

    pub fn splitter(&self) -> Splitter {
        todo!()
    }

    /// An error has PostgreSQL's context, and its line in `row`.
    pub fn parse(&self, block: &Block) -> Result<Rows> {
        todo!()
    }
}

/// Cuts CopyData messages of any size into blocks.
pub struct Splitter {}

impl Splitter {
    /// Takes more input, and returns the blocks that it completes: usually none.
    pub fn push(&mut self, data: &[u8]) -> Result<Vec<Block>> {
        todo!()
    }

    /// Ends the input, and returns what is left.
    pub fn finish(self) -> Result<Vec<Block>> {
        todo!()
    }
}

/// Writes the output of one COPY TO. Each piece is meant for one CopyData message.
pub struct CopyWriter {}

impl CopyWriter {
    pub fn new(layout: CopyLayout, settings: Settings) -> Self {
        todo!()
    }

    /// What comes before the rows, if anything.
    pub fn header(&self) -> Option<Vec<u8>> {
        todo!()
    }

    /// Prepares to write the rows of one batch.
    pub fn rows(&self, columns: &[ArrayRef]) -> Result<RowWriter<'_>> {
        todo!()
    }

    /// What comes after the rows, if anything.
    pub fn trailer(&self) -> Option<Vec<u8>> {
        todo!()
    }
}

/// Writes the rows of one batch.
pub struct RowWriter<'a> {
    writer: &'a CopyWriter,
}

impl RowWriter<'_> {
    /// Appends one row, with its line ending.
    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        todo!()
    }
}
