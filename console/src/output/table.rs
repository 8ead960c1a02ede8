//! A result as aligned columns. Rows are measured a page at a time, so that a large result streams.

use std::borrow::Cow;
use std::iter::repeat_n;

use unicode_width::UnicodeWidthStr;

use crate::client::{Column, Kind, Rows};
use crate::printable;

const PAGE_ROWS: usize = 10_000;
const PAGE_BYTES: usize = 16 << 20;

/// A longer value is printed whole, and pushes the rest of its own row aside instead of padding every other.
const MAX_PADDED_WIDTH: usize = 200;

pub struct Table {
    page: Rows,
    widths: Vec<usize>,
    written_rows: Option<usize>,
}

impl Table {
    pub fn new(columns: Vec<Column>) -> Table {
        let widths = columns.iter().map(|column| printable::line(&column.name).width()).collect();
        Table { page: Rows::new(columns), widths, written_rows: None }
    }

    pub fn write_row<'a>(&mut self, output: &mut Vec<u8>, values: impl Iterator<Item = Option<&'a [u8]>>) {
        self.page.push(values);
        if self.page.len() >= PAGE_ROWS || self.page.bytes() >= PAGE_BYTES {
            self.write_page(output);
        }
    }

    pub fn finish(mut self, output: &mut Vec<u8>) {
        let count = self.write_page(output);
        output.extend_from_slice(format!("({count} row{})\n", if count == 1 { "" } else { "s" }).as_bytes());
    }

    /// Returns the number of rows written so far.
    fn write_page(&mut self, output: &mut Vec<u8>) -> usize {
        for row in 0..self.page.len() {
            for (width, value) in self.widths.iter_mut().zip(self.page.values(row)) {
                *width = shown(value).width().min(MAX_PADDED_WIDTH).max(*width);
            }
        }
        if self.written_rows.is_none() {
            self.write_line(output, self.page.columns.iter().map(|column| (printable::line(&column.name), false)));
            let rules: Vec<String> = self.widths.iter().map(|width| "-".repeat(width + 2)).collect();
            output.extend_from_slice(format!("{}\n", rules.join("+")).as_bytes());
        }
        for row in 0..self.page.len() {
            let to_the_right = self.page.columns.iter().map(|column| column.kind == Kind::Number);
            self.write_line(output, self.page.values(row).map(shown).zip(to_the_right));
        }
        let count = self.written_rows.unwrap_or(0) + self.page.len();
        self.written_rows = Some(count);
        self.page = Rows::new(std::mem::take(&mut self.page.columns));
        count
    }

    fn write_line<'a>(&self, output: &mut Vec<u8>, cells: impl Iterator<Item = (Cow<'a, str>, bool)>) {
        let mut owed_spaces = 0;
        for (position, ((text, to_the_right), width)) in cells.zip(&self.widths).enumerate() {
            output.extend(repeat_n(b' ', owed_spaces));
            output.extend_from_slice(if position == 0 { b" " } else { b" | " });
            let padding = width.saturating_sub(text.width());
            output.extend(repeat_n(b' ', if to_the_right { padding } else { 0 }));
            output.extend_from_slice(text.as_bytes());
            owed_spaces = if to_the_right { 0 } else { padding };
        }
        output.push(b'\n');
    }
}

fn shown(value: Option<&str>) -> Cow<'_, str> {
    value.map_or("NULL".into(), printable::line)
}
