//! Writes rows to standard output as they arrive, as a table, CSV or JSON.

pub mod csv;
mod json;
mod table;

use std::io::{self, IsTerminal, Write};

use anyhow::{Context, Result, bail};

use crate::client::{Column, Rows};
use crate::printable;

const FLUSH_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Csv,
    Json,
}

/// The result that is being written.
enum Layout {
    Table(table::Table),
    Csv,
    Json(json::Objects),
    /// The data of `COPY ... TO STDOUT`, which the server has laid out.
    Raw,
}

pub struct Output<W = io::Stdout> {
    format: Format,
    layout: Option<Layout>,
    /// Holds whole rows only, so no character straddles two flushes.
    buffer: Vec<u8>,
    destination: W,
    /// Files and pipes get CSV exactly; a terminal gets its control characters as text.
    is_terminal: bool,
}

impl Output {
    pub fn stdout(format: Format) -> Output {
        let destination = io::stdout();
        Output { format, layout: None, buffer: Vec::new(), is_terminal: destination.is_terminal(), destination }
    }
}

impl<W: Write> Output<W> {
    pub fn begin(&mut self, columns: Vec<Column>) {
        self.layout = Some(match self.format {
            Format::Table => Layout::Table(table::Table::new(columns)),
            Format::Json => Layout::Json(json::Objects::new(&columns)),
            Format::Csv => {
                csv::write_row(&mut self.buffer, columns.iter().map(|column| Some(column.name.as_bytes())));
                Layout::Csv
            }
        });
    }

    pub fn row<'a>(&mut self, values: impl Iterator<Item = Option<&'a [u8]>>) -> Result<()> {
        match &mut self.layout {
            Some(Layout::Table(table)) => table.write_row(&mut self.buffer, values),
            Some(Layout::Csv) => csv::write_row(&mut self.buffer, values),
            Some(Layout::Json(objects)) => objects.write_row(&mut self.buffer, values),
            Some(Layout::Raw) | None => bail!("the server sent a row before its columns"),
        }
        self.flush_if_full()
    }

    /// Ends a statement. One with no rows shows its tag.
    pub fn complete(&mut self, tag: &str) -> Result<()> {
        match self.layout.take() {
            Some(Layout::Table(table)) => table.finish(&mut self.buffer),
            Some(Layout::Json(objects)) => objects.finish(&mut self.buffer),
            Some(Layout::Csv | Layout::Raw) => {}
            None => return self.remark(tag),
        }
        self.flush()
    }

    /// A line for people, which stays out of the way of CSV and JSON.
    pub fn remark(&mut self, text: &str) -> Result<()> {
        if self.format == Format::Table {
            return self.line(text);
        }
        printable::note(text);
        Ok(())
    }

    /// Rows of which there are usually none. Programs are given the empty result, and people are spared it.
    pub fn findings(&mut self, rows: &Rows) -> Result<()> {
        if rows.is_empty() && self.format == Format::Table { Ok(()) } else { self.rows(rows) }
    }

    pub fn rows(&mut self, rows: &Rows) -> Result<()> {
        self.begin(rows.columns.clone());
        (0..rows.len()).try_for_each(|row| self.row(rows.values(row).map(|value| value.map(str::as_bytes))))?;
        self.complete("")
    }

    pub fn begin_raw(&mut self) {
        self.layout = Some(Layout::Raw);
    }

    pub fn raw(&mut self, data: &[u8]) -> Result<()> {
        self.buffer.extend_from_slice(data);
        self.flush_if_full()
    }

    pub fn line(&mut self, text: &str) -> Result<()> {
        writeln!(self.buffer, "{}", printable::line(text))?;
        self.flush()
    }

    fn flush_if_full(&mut self) -> Result<()> {
        if self.buffer.len() >= FLUSH_BYTES { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let written = match self.is_terminal {
            true => self.destination.write_all(printable::block(&String::from_utf8_lossy(&self.buffer)).as_bytes()),
            false => self.destination.write_all(&self.buffer),
        };
        self.buffer.clear();
        written.and_then(|()| self.destination.flush()).context("could not write to standard output")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::Kind;

    fn print(format: Format, is_terminal: bool, rows: &Rows) -> String {
        let mut output = Output { format, layout: None, buffer: Vec::new(), destination: Vec::new(), is_terminal };
        output.rows(rows).unwrap();
        String::from_utf8(output.destination).unwrap()
    }

    fn sample() -> Rows {
        let mut rows = Rows::with_columns(&[("n", Kind::Number), ("name", Kind::Text), ("n", Kind::Boolean)]);
        rows.push([Some("12345678901234567890.10"), Some("日本,\"x\"\n"), Some("t")]);
        rows.push([Some("NaN"), Some(""), None]);
        rows.push([None, Some("\x1b[2J\u{9b}"), Some("f")]);
        rows
    }

    #[test]
    fn csv_keeps_null_apart_from_empty() {
        let expected = "n,name,n\n12345678901234567890.10,\"日本,\"\"x\"\"\n\",t\nNaN,\"\",\n,\x1b[2J\u{9b},f\n";
        assert_eq!(print(Format::Csv, false, &sample()), expected);
    }

    #[test]
    fn json_is_typed_and_keeps_every_digit_and_column() {
        let expected = r#"[
{"n":12345678901234567890.10,"name":"日本,\"x\"\n","n_2":true},
{"n":"NaN","name":"","n_2":null},
{"n":null,"name":"\u001b[2J\u009b","n_2":false}
]
"#;
        assert_eq!(print(Format::Json, true, &sample()), expected);
        assert_eq!(print(Format::Json, false, &Rows::default()), "[]\n");
    }

    #[test]
    fn a_table_lines_up_wide_characters() {
        let expected = r#" n                       | name            | n
-------------------------+-----------------+------
 12345678901234567890.10 | 日本,"x"\n      | t
                     NaN |                 | NULL
                    NULL | \u001b[2J\u009b | f
(3 rows)
"#;
        assert_eq!(print(Format::Table, false, &sample()), expected);
    }

    #[test]
    fn no_control_character_reaches_a_terminal() {
        for format in [Format::Table, Format::Csv, Format::Json] {
            assert!(!print(format, true, &sample()).contains(['\x1b', '\u{9b}']), "{format:?}");
        }
    }

    #[test]
    fn a_long_table_loses_no_row() {
        let mut rows = Rows::with_columns(&[("n", Kind::Number)]);
        (0..25_000).for_each(|number| rows.push([Some(number.to_string())]));
        let printed = print(Format::Table, false, &rows);
        assert!(printed.lines().skip(2).map_while(|line| line.trim().parse::<u32>().ok()).eq(0..25_000));
        assert!(printed.ends_with(" 24999\n(25000 rows)\n"));
    }
}
