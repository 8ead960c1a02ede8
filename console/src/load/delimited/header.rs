//! Reads the top of a delimited file: what separates its fields, and what its columns are called.

use anyhow::{Context, Result, bail, ensure};

use super::records::{Dialect, Record, Records};
use super::{ENCODING_HINT, TextOptions};
use crate::load::names::FileColumns;

const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];
const SAMPLE_RECORDS: usize = 20;

const OTHER_KINDS: [(&[u8], &str); 5] = [
    (b"PK\x03\x04", "a ZIP archive or a workbook; save it as CSV"),
    (b"\xd0\xcf\x11\xe0", "a workbook; save it as CSV"),
    (b"\x1f\x8b", "compressed with gzip; unpack it, as in `zcat FILE | gridiron load - ...`"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd; unpack it, as in `zstdcat FILE | gridiron load - ...`"),
    (b"PAR1\x15", "Parquet, which cannot be read from a pipe"),
];

pub struct Header {
    pub dialect: Dialect,
    pub columns: FileColumns,
    /// The fields on the first line, counting the empty ones that separators at its end make.
    pub width: usize,
}

/// Leaves `records` at the first line of data.
pub fn read(records: &mut Records, options: &TextOptions, is_named_tsv: bool) -> Result<Header> {
    if let Some((_, kind)) = OTHER_KINDS.iter().find(|(magic, _)| records.unread().starts_with(magic)) {
        bail!("it is {kind}");
    }
    let declared = skip_preamble(records, options.skip_lines)?;
    let mut dialect = Dialect { delimiter: b',', has_quotes: !options.no_quotes, is_padded: false };
    dialect.delimiter = match options.delimiter.or(declared) {
        Some(delimiter) => delimiter,
        None => find_delimiter(records.unread(), dialect, is_named_tsv)?,
    };
    let sample = sample(records.unread(), dialect);
    dialect.is_padded = !sample.is_empty() && sample.iter().all(is_padded);
    let mut first = Record::default();
    first.line = records.line;
    if options.no_header {
        first.split(records.unread(), dialect)?.context("its first row has no end; is a quote left open?")?;
    } else {
        records.read(&mut first, dialect)?;
    }
    let names = names(&first, &sample, options.no_header)?;
    let mut columns = FileColumns::new(names.into_iter(), !options.no_header);
    if options.no_header {
        let is_blank = |position| {
            sample.iter().all(|record| record.fields().nth(position).is_none_or(|field| field.value.is_empty()))
        };
        columns.doubtful = (1..first.len()).rev().take_while(|&position| is_blank(position)).count();
    }
    Ok(Header { dialect, columns, width: first.len() })
}

/// Skips the lines asked for, blank lines, and a spreadsheet's `sep=;`, whose delimiter it returns.
fn skip_preamble(records: &mut Records, lines: u64) -> Result<Option<u8>> {
    let whole_lines = Dialect { delimiter: b'\n', has_quotes: false, is_padded: false };
    let (mut line, mut declared) = (Record::default(), None);
    loop {
        let text = records.unread();
        let next = text.split(|byte| matches!(byte, b'\n' | b'\r')).next().unwrap_or_default();
        match next {
            _ if records.line <= lines || next.trim_ascii().is_empty() => {}
            [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', delimiter] => declared = Some(*delimiter),
            _ => return Ok(declared),
        }
        ensure!(records.read(&mut line, whole_lines)?, "it is empty");
    }
}

/// The first records of `text`, but for blank lines, as far as they are well formed.
fn sample(mut text: &[u8], dialect: Dialect) -> Vec<Record> {
    let records = std::iter::from_fn(|| {
        let mut record = Record::default();
        text = &text[record.split(text, dialect).ok()??..];
        Some(record)
    });
    records.filter(|record| record.len() > 1 || !record.is_blank()).take(SAMPLE_RECORDS).collect()
}

/// The delimiter that splits the first line and then gives the most lines the same number of fields.
fn find_delimiter(text: &[u8], dialect: Dialect, is_named_tsv: bool) -> Result<u8> {
    let mut scores = DELIMITERS.map(|delimiter| {
        let sample = sample(text, Dialect { delimiter, ..dialect });
        let width = sample.first().map_or(0, Record::len);
        let agreeing = sample.iter().filter(|record| width > 1 && record.len() == width).count();
        ((is_named_tsv && delimiter == b'\t' && width > 1, agreeing, width), delimiter)
    });
    scores.sort_unstable();
    match scores {
        [.., ((_, 0, _), _)] => Ok(if is_named_tsv { b'\t' } else { b',' }),
        [.., (second, other), (best, delimiter)] if second == best => {
            bail!(
                "both {:?} and {:?} could separate its columns; say which with --delimiter",
                other as char,
                delimiter as char
            )
        }
        [.., (_, delimiter)] => Ok(delimiter),
    }
}

fn is_padded(record: &Record) -> bool {
    let mut bare = record.fields().skip(1).filter(|field| !field.is_quoted && !field.value.is_empty()).peekable();
    bare.peek().is_some() && bare.all(|field| field.value[0] == b' ')
}

fn names<'a>(first: &'a Record, sample: &[Record], is_data: bool) -> Result<Vec<&'a str>> {
    let line = first.line;
    ensure!(
        !first.fields().any(|field| field.value.contains(&0)),
        "line {line} has NUL bytes; if the file is UTF-16, use --encoding utf-16le"
    );
    if is_data {
        return Ok(vec![""; first.len()]);
    }
    let name = |position| {
        str::from_utf8(first.field(position).value)
            .ok()
            .with_context(|| format!("line {line} is not UTF-8\nHINT: {ENCODING_HINT}"))
    };
    let mut names: Vec<&str> = (0..first.len()).map(name).collect::<Result<_>>()?;
    while names.pop_if(|name| name.trim().is_empty()).is_some() {}
    // Only the first column goes unnamed on purpose: it is a data frame's index.
    let is_named = |position: usize| position == 0 || names.get(position).is_some_and(|name| !name.trim().is_empty());
    for record in sample.iter().skip(1) {
        if let Some((position, field)) =
            record.fields().enumerate().find(|(at, field)| !is_named(*at) && !field.value.trim_ascii().is_empty())
        {
            bail!(
                "line {line} gives no name to column {}, which holds \"{}\" below it\n\
                 HINT: If the header is further down, use --skip-lines. A value that holds the delimiter needs quotes.",
                position + 1,
                super::excerpt(field.value)
            );
        }
    }
    Ok(names)
}
