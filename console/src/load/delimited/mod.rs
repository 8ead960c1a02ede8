//! CSV and TSV files. Clean records go to the server as they are; the rest are tidied one by one.

mod header;
mod records;
mod spelling;
mod survey;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::Seek;

use anyhow::{Context, Result, anyhow, bail};
use encoding_rs::Encoding;
use indicatif::ProgressBar;

use self::header::Header;
use self::records::{CHUNK_BYTES, Field, Record, Records};
use self::spelling::{DateOrder, respell};
use self::survey::Survey;
use super::inference::Shape;
use super::names::{Destination, FileColumns};
use super::{Source, advise, read_with_progress, relocate};
use crate::client::{Connection, Kind};
use crate::decoding::decode;
use crate::output::csv::write_value;
use crate::printable::{count, note};

const ENCODING_HINT: &str = "Text must be UTF-8 with no NUL. Name any other encoding, as in --encoding windows-1252.";
const DATE_HINT: &str = "Dates such as 01/02/2024 need --date-order dmy or mdy.";

/// These lines are tidied even if clean, so that a file in another country's spelling gets advice on its options.
const CHECKED_LINES: u64 = 1000;

const EXCERPT_BYTES: usize = 60;

#[derive(Default, clap::Args)]
pub struct TextOptions {
    /// What separates the fields [default: whichever of , ; | and tab the file uses]
    #[arg(long, value_name = "CHARACTER", value_parser = parse_delimiter)]
    delimiter: Option<u8>,

    /// The file has no header: its columns are the table's, in order
    #[arg(long)]
    no_header: bool,

    /// Skip this many lines above the header
    #[arg(long, value_name = "COUNT", default_value_t, hide_default_value = true)]
    skip_lines: u64,

    /// Quotes are plain characters
    #[arg(long)]
    no_quotes: bool,

    /// A word for NULL, such as NA or \N, besides the empty field
    #[arg(long, value_name = "TEXT")]
    null: Option<String>,

    /// Load rows of empty fields as NULLs, instead of skipping them
    #[arg(long)]
    keep_empty_rows: bool,

    /// Numbers are written as in 12,5
    #[arg(long)]
    decimal_comma: bool,

    /// How to read a date such as 01/02/2024: day first or month first
    #[arg(long, value_enum, value_name = "ORDER")]
    date_order: Option<DateOrder>,

    /// The encoding of a file with no byte-order mark, such as windows-1252 [default: utf-8]
    #[arg(long, value_name = "NAME", value_parser = parse_encoding)]
    encoding: Option<&'static Encoding>,
}

fn parse_delimiter(text: &str) -> Result<u8> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] if !byte.is_ascii_alphanumeric() && !b"\" .\\\r\n".contains(&byte) => Ok(byte),
        _ => bail!("give one punctuation mark other than \" . and \\, or the word tab"),
    }
}

fn parse_encoding(label: &str) -> Result<&'static Encoding> {
    Encoding::for_label_no_replacement(label.as_bytes()).context("try utf-16le, windows-1252, shift_jis or the like")
}

fn excerpt(value: &[u8]) -> String {
    let more = if value.len() > EXCERPT_BYTES { "..." } else { "" };
    format!("{}{more}", String::from_utf8_lossy(&value[..value.len().min(EXCERPT_BYTES)]))
}

pub struct DelimitedFile<'a> {
    file: File,
    options: &'a TextOptions,
    is_named_tsv: bool,
    header: Header,
    records: Records,
    progress: ProgressBar,
    record: Record,
    skipped_rows: u64,
}

/// Turns a line of what was sent back into a line of the file.
#[derive(Default)]
struct LineMap {
    sent_lines: u64,
    /// From each of these lines on, the file is ahead by this many.
    leads: Vec<(u64, u64)>,
}

impl LineMap {
    fn add(&mut self, first_file_line: u64, lines: u64) {
        let first = self.sent_lines + 1;
        if lines > 0 && self.file_line(first) != first_file_line {
            self.leads.push((first, first_file_line - first));
        }
        self.sent_lines += lines;
    }

    fn file_line(&self, sent_line: u64) -> u64 {
        sent_line + self.leads.iter().rfind(|(first, _)| *first <= sent_line).map_or(0, |(_, lead)| *lead)
    }
}

impl<'a> DelimitedFile<'a> {
    pub fn open(file: File, options: &'a TextOptions, is_named_tsv: bool) -> Result<DelimitedFile<'a>> {
        let (bytes, progress) = read_with_progress(&file)?;
        // Nothing is drawn until the loading starts, since a password may yet be asked for.
        progress.set_draw_target(indicatif::ProgressDrawTarget::hidden());
        let mut records = Records::new(Box::new(decode(bytes, options.encoding)))?;
        let header = header::read(&mut records, options, is_named_tsv)?;
        let record = Record::default();
        Ok(DelimitedFile { file, options, is_named_tsv, header, records, progress, record, skipped_rows: 0 })
    }

    fn show_progress(&self, activity: &'static str) {
        self.progress.set_draw_target(indicatif::ProgressDrawTarget::stderr());
        self.progress.set_message(activity);
    }

    /// Reads the next record that holds a row.
    fn next_row(&mut self) -> Result<bool> {
        let column_count = self.header.columns.names.len();
        while self.records.read(&mut self.record, self.header.dialect)? {
            let record = &self.record;
            let is_empty_row =
                record.len() >= column_count && record.fields().all(|f| !f.is_quoted && f.value.is_empty());
            if is_empty_row && !self.options.keep_empty_rows {
                self.skipped_rows += 1;
                continue;
            }
            if record.len() < column_count && record.is_blank() {
                continue;
            }
            let has_more = record.fields().skip(column_count).any(|field| !field.value.trim_ascii().is_empty());
            if record.len() < column_count || has_more {
                let fields = count(record.len() as u64, "field");
                let problem = match self.header.columns.names.get(record.len()) {
                    Some(name) => format!("column {name} is missing"),
                    None => "does a value hold the delimiter, without quotes?".to_owned(),
                };
                bail!("line {} has {fields} where the first has {column_count}: {problem}", record.line);
            }
            return Ok(true);
        }
        Ok(false)
    }

    /// The current row's value in a column, unless it is NULL.
    fn value(&self, position: usize) -> Option<&[u8]> {
        let Field { value, is_quoted } = self.record.field(position);
        let is_null = value.is_empty() || self.options.null.as_ref().is_some_and(|word| word.as_bytes() == value);
        (is_quoted || !is_null).then_some(value)
    }

    fn write_row(&self, output: &mut Vec<u8>, destination: &Destination) -> Result<()> {
        let delimiter = self.header.dialect.delimiter;
        for (order, (position, column)) in destination.columns.iter().enumerate() {
            output.extend((order > 0).then_some(delimiter));
            let Some(value) = self.value(*position) else { continue };
            let respelled = respell(value, column.kind, self.options).map_err(|problem| {
                anyhow!("line {}, column {}: \"{}\" {problem}", self.record.line, column.name, excerpt(value))
            })?;
            write_value(output, &respelled, delimiter);
        }
        output.push(b'\n');
        Ok(())
    }

    /// Hands `send` the rows as CSV that COPY reads, a chunk at a time.
    fn convert(
        &mut self,
        destination: &Destination,
        lines: &mut LineMap,
        mut send: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let options = self.options;
        let is_respelled = options.null.is_some() || options.decimal_comma || options.date_order.is_some();
        let mut may_pass =
            !is_respelled && !self.header.dialect.is_padded && destination.columns.len() == self.header.width;
        let mut output = Vec::with_capacity(2 * CHUNK_BYTES);
        loop {
            let first_line = self.records.line;
            if may_pass && first_line > CHECKED_LINES {
                self.records.pass_clean(&mut output, self.header.dialect);
                lines.add(first_line, self.records.line - first_line);
            }
            if output.len() >= CHUNK_BYTES / 2 {
                send(&output)?;
                output.clear();
            }
            if !self.next_row()? {
                return send(&output);
            }
            may_pass &= self.record.len() == self.header.width;
            let start = output.len();
            self.write_row(&mut output, destination)?;
            lines.add(self.record.line, memchr::memchr_iter(b'\n', &output[start..]).count() as u64);
        }
    }
}

impl Source for DelimitedFile<'_> {
    fn columns(&mut self) -> &mut FileColumns {
        &mut self.header.columns
    }

    fn infer_types(&mut self, columns: &[usize]) -> Result<Vec<String>> {
        self.show_progress("Reading");
        let mut surveys = vec![Survey::default(); columns.len()];
        while self.next_row()? {
            for (survey, &position) in surveys.iter_mut().zip(columns) {
                survey.add(self.value(position).unwrap_or_default(), self.record.line, self.options);
            }
        }
        self.progress.finish_and_clear();
        for (survey, &position) in surveys.iter().zip(columns) {
            let name = &self.header.columns.names[position];
            survey.surprise().inspect(|reason| note(format_args!("note: column {name} is text, since {reason}")));
        }
        if let Some(name) = self.header.columns.names.first().filter(|name| Shape::of(name.as_bytes()).is_some()) {
            note(format_args!("note: \"{name}\" is taken as a column's name; if there is no header, use --no-header"));
        }
        self.file.rewind()?;
        *self = DelimitedFile::open(self.file.try_clone()?, self.options, self.is_named_tsv)?;
        Ok(surveys.iter().map(|survey| survey.sql_type().to_string()).collect())
    }

    fn copy(&mut self, connection: &mut Connection, destination: &Destination) -> Result<u64> {
        let delimiter = char::from(self.header.dialect.delimiter).to_string().replace('\'', "''");
        // Programs that quote every field write a missing number as "".
        let never_empty = destination.list(|column| column.kind != Kind::Text);
        let force_null = if never_empty.is_empty() { String::new() } else { format!(", FORCE_NULL ({never_empty})") };
        let statement = format!("{} (FORMAT csv, DELIMITER '{delimiter}'{force_null})", destination.copy_statement());
        // Clean rows pass unparsed, so it is the server that must refuse an ambiguous date among them.
        connection.query("SET LOCAL gridiron.strict_dates = on")?;
        let mut lines = LineMap::default();
        self.show_progress("Loading");
        let rows = connection.copy_in(&statement, |connection| {
            self.convert(destination, &mut lines, |chunk| connection.copy_data(chunk))
        });
        self.progress.finish_and_clear();
        let rows = rows.map_err(|error| relocate(error, |line| format!("line {}", lines.file_line(line))));
        if rows.is_ok() && self.skipped_rows > 0 {
            note(format_args!("note: skipped {}; see --keep-empty-rows", count(self.skipped_rows, "empty row")));
        }
        rows.map_err(|error| advise(advise(error, "22021", ENCODING_HINT), "22007", DATE_HINT))
    }
}
