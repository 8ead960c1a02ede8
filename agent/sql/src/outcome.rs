//! What a statement gives back to its client.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use futures::{StreamExt, TryStreamExt, stream};
use gridiron_exchange::Rows;
use gridiron_shared::{Error, Result, SqlType};
use gridiron_values::Settings;
use gridiron_values::copy::CopyWriter;

use crate::CopyIn;

pub enum Outcome {
    /// The text held no statement.
    Empty,
    /// The statement has finished, and this is its command tag.
    Done(String),
    Rows(ResultSet),
    CopyIn(Box<CopyIn>),
    CopyOut(Box<CopyOut>),
}

impl Outcome {
    pub(crate) fn done(tag: &str) -> Outcome {
        Outcome::Done(tag.to_owned())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResultColumn {
    pub name: String,
    pub sql_type: SqlType,
}

impl ResultColumn {
    pub(crate) fn list(columns: Vec<(String, SqlType)>) -> Vec<ResultColumn> {
        columns.into_iter().map(|(name, sql_type)| ResultColumn { name, sql_type }).collect()
    }

    pub(crate) fn texts(names: &[&str]) -> Vec<ResultColumn> {
        ResultColumn::list(names.iter().map(|&name| (name.to_owned(), SqlType::Text)).collect())
    }
}

/// The command tag that follows a statement's rows.
#[derive(Clone, Copy)]
pub(crate) enum Tag {
    /// These words, then the number of rows.
    Counted(&'static str),
    Plain(&'static str),
}

/// Rows that are made as they are asked for. Dropping them stops the query.
pub struct ResultSet {
    pub columns: Vec<ResultColumn>,
    /// How values are to be written.
    pub settings: Settings,
    tag: Tag,
    /// Absent once it has ended, which frees its snapshot.
    rows: Option<Rows>,
    /// What a row limit left of the last batch.
    rest: Option<RecordBatch>,
}

impl ResultSet {
    pub(crate) fn new(columns: Vec<ResultColumn>, rows: Rows, tag: Tag, settings: Settings) -> Self {
        ResultSet { columns, settings, tag, rows: Some(rows), rest: None }
    }

    /// Columns of text, each given whole.
    pub(crate) fn of_text(columns: Vec<ResultColumn>, values: Vec<Vec<String>>, tag: &'static str) -> Self {
        let arrays = values.into_iter().map(|values| Arc::new(StringArray::from(values)) as ArrayRef);
        ResultSet::of_arrays(columns, arrays, tag)
    }

    pub(crate) fn of_arrays(
        columns: Vec<ResultColumn>,
        arrays: impl IntoIterator<Item = ArrayRef>,
        tag: &'static str,
    ) -> Self {
        let batch = RecordBatch::try_from_iter(arrays.into_iter().map(|array| ("", array))).map_err(Error::internal);
        ResultSet::new(columns, stream::iter([batch]).boxed(), Tag::Plain(tag), Settings::default())
    }

    /// The next rows, at most `max_rows` of them.
    pub async fn next(&mut self, max_rows: usize) -> Result<Option<RecordBatch>> {
        let next = match (self.rest.take(), &mut self.rows) {
            (Some(rest), _) => Some(rest),
            (None, Some(rows)) => rows.try_next().await?,
            (None, None) => None,
        };
        match next {
            Some(batch) if batch.num_rows() > max_rows => {
                self.rest = Some(batch.slice(max_rows, batch.num_rows() - max_rows));
                Ok(Some(batch.slice(0, max_rows)))
            }
            Some(batch) => Ok(Some(batch)),
            None => {
                self.rows = None;
                Ok(None)
            }
        }
    }

    pub fn tag(&self, rows_sent: usize) -> String {
        match self.tag {
            Tag::Counted(words) => format!("{words} {rows_sent}"),
            Tag::Plain(words) => words.to_owned(),
        }
    }
}

/// A COPY TO STDOUT that has begun.
pub struct CopyOut {
    pub rows: ResultSet,
    pub writer: CopyWriter,
    pub binary: bool,
}

/// A message that does not stop its statement.
pub struct Notice {
    pub severity: Severity,
    pub report: Error,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Notice,
    Warning,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Severity::Notice => "NOTICE",
            Severity::Warning => "WARNING",
        }
    }
}
