//! Turns a block of COPY's input into columns.
//!
//! Text and CSV are taken a run of rows at a time, small enough to stay in the processor's cache: first the fields of
//! the run are found, and then each column is converted in a loop of its own.

use arrow::array::{ArrayRef, UInt64Array};
use gridiron_shared::{Error, Result, SqlState, bail};

use super::layout::{CopyColumn, CopyLayout, Dialect, Header};
use super::locate;
use super::records::{Records, Span};
use super::splitter::{Block, Splitter};
use crate::string::excerpt;
use crate::wire::Reader;
use crate::{ColumnBuilder, Settings};

const RUN_FIELDS: usize = 2048;

/// A block's rows.
pub struct Rows {
    /// In the order of the layout's columns.
    pub columns: Vec<ArrayRef>,
    /// The line of each row, as an error names it: its last, if it has several.
    pub lines: UInt64Array,
}

/// Reads the input of one COPY FROM. It is `Send + Sync`.
pub struct CopyReader {
    table: String,
    layout: CopyLayout,
    settings: Settings,
}

/// The rows so far.
struct Output {
    builders: Vec<ColumnBuilder>,
    lines: Vec<u64>,
}

impl CopyReader {
    /// The table's name is for the context of errors.
    pub fn new(table: &str, layout: CopyLayout, settings: Settings) -> Self {
        CopyReader { table: table.to_owned(), layout, settings }
    }

    pub fn splitter(&self) -> Splitter {
        Splitter::new(&self.table, &self.layout)
    }

    /// An error is the first in the block. It has PostgreSQL's context, and its line in `row`.
    pub fn parse(&self, block: &Block) -> Result<Rows> {
        let columns = &self.layout.columns;
        // Every field takes a byte, so a block of empty lines cannot ask for much memory.
        let capacity = block.lines.min(block.bytes.len() / columns.len().max(1) + 1);
        let builders = columns.iter().map(|column| ColumnBuilder::new(&column.sql_type, &self.settings, capacity));
        let mut output = Output { builders: builders.collect(), lines: Vec::with_capacity(capacity) };
        match &self.layout.dialect {
            Some(dialect) => self.parse_lines(block, dialect, &mut output)?,
            None => self.parse_binary(block, &mut output)?,
        }
        Ok(Rows {
            columns: output.builders.into_iter().map(ColumnBuilder::finish).collect(),
            lines: output.lines.into(),
        })
    }

    fn parse_binary(&self, block: &Block, output: &mut Output) -> Result<()> {
        let mut reader = Reader(&block.bytes);
        output.lines.extend((block.first_line..).take(block.lines));
        for &line in &output.lines {
            // The splitter has checked the count of fields.
            reader.i16()?;
            for (builder, column) in output.builders.iter_mut().zip(&self.layout.columns) {
                let located = |error| locate(error, &self.table, line, Some(&column.name), None);
                builder.push_field(reader.field()?).map_err(located)?;
            }
        }
        Ok(())
    }

    fn parse_lines(&self, block: &Block, dialect: &Dialect, output: &mut Output) -> Result<()> {
        let mut records = Records::new(block, dialect);
        if block.first_line == 1 && dialect.header != Header::Absent {
            self.read_header(&mut records, dialect)?;
        }
        while records.has_more() {
            records.clear();
            let first_row = output.lines.len();
            let outcome = self.read_run(&mut records, &mut output.lines);
            // A bad value comes before any fault in the layout that ended the run.
            self.convert_run(&records, &dialect.null, &output.lines[first_row..], &mut output.builders)?;
            outcome?;
        }
        Ok(())
    }

    fn read_header(&self, records: &mut Records, dialect: &Dialect) -> Result<()> {
        records.read(usize::MAX).map_err(|error| locate(error, &self.table, records.line, None, None))?;
        if dialect.header == Header::Match {
            let located = |error| locate(error, &self.table, records.line, None, records.raw_record());
            self.match_header(records, &dialect.null).map_err(located)?;
        }
        Ok(())
    }

    fn match_header(&self, records: &Records, null: &str) -> Result<()> {
        let (found, expected) = (records.fields.len(), self.layout.columns.len());
        if found != expected {
            bail!(BAD_COPY_FILE_FORMAT, "wrong number of fields in header line: got {found}, expected {expected}");
        }
        for (number, (span, CopyColumn { name, .. })) in (1..).zip(records.fields.iter().zip(&self.layout.columns)) {
            let found = match records.value(*span) {
                Some(found) if found == name => continue,
                Some(found) => format!("\"{}\"", excerpt(found)),
                None => format!("null value (\"{null}\")"),
            };
            bail!(
                BAD_COPY_FILE_FORMAT,
                "column name mismatch in header line field {number}: got {found}, expected \"{name}\""
            );
        }
        Ok(())
    }

    /// Reads a run of records, leaving one field for each column of each line that it adds, even after an error.
    #[inline(never)]
    fn read_run(&self, records: &mut Records, lines: &mut Vec<u64>) -> Result<()> {
        let width = self.layout.columns.len();
        while records.has_more() && records.fields.len() < RUN_FIELDS {
            let start = records.fields.len();
            if let Err(error) = records.read(start + width) {
                records.fields.truncate(start);
                return Err(locate(error, &self.table, records.line, None, None));
            }
            if records.fields.len() != start + width {
                self.check_uneven_record(records, start, lines)?;
            }
            lines.push(records.line);
        }
        Ok(())
    }

    #[cold]
    fn check_uneven_record(&self, records: &mut Records, start: usize, lines: &mut Vec<u64>) -> Result<()> {
        let columns = &self.layout.columns;
        let message = if let Some(missing) = columns.get(records.fields.len() - start) {
            // Its values are still converted, since a bad one is the earlier fault.
            records.fields.resize(start + columns.len(), Span::MISSING);
            lines.push(records.line);
            format!("missing data for column \"{}\"", missing.name)
        } else {
            records.fields.truncate(start);
            if columns.is_empty() && records.raw_record() == Some("") {
                return Ok(());
            }
            "extra data after last expected column".to_owned()
        };
        Err(locate(
            Error::new(SqlState::BAD_COPY_FILE_FORMAT, message),
            &self.table,
            records.line,
            None,
            records.raw_record(),
        ))
    }

    fn convert_run(&self, records: &Records, null: &str, lines: &[u64], builders: &mut [ColumnBuilder]) -> Result<()> {
        let width = builders.len();
        let mut rows = lines.len();
        let mut outcome = Ok(());
        for (index, (builder, column)) in builders.iter_mut().zip(&self.layout.columns).enumerate() {
            let spans = records.fields[..rows * width].chunks_exact(width).map(|record| record[index]);
            let rows_before = builder.rows();
            let converted = if column.force_not_null || column.force_null {
                spans.map(|span| forced(records, span, column, null)).try_for_each(|value| builder.extend_text([value]))
            } else {
                builder.extend_text(spans.map(|span| records.value(span)))
            };
            if let Err(error) = converted {
                // Only an earlier row of a later column can hold an earlier fault.
                rows = builder.rows() - rows_before;
                let value = forced(records, records.fields[rows * width + index], column, null);
                outcome = Err(locate(error, &self.table, lines[rows], Some(&column.name), value));
            }
        }
        outcome
    }
}

/// A field's value under FORCE_NOT_NULL and FORCE_NULL.
fn forced<'a>(records: &'a Records, span: Span, column: &CopyColumn, null: &'a str) -> Option<&'a str> {
    match records.value(span) {
        None if column.force_not_null && span != Span::MISSING => Some(null),
        Some(value) if column.force_null && value == null => None,
        value => value,
    }
}
