//! Runs the sqllogictest files of `tests/sql/` through the wire, against Gridiron or PostgreSQL.
//!
//! Running a file gives back its records with each failed expectation replaced by what the server did. A check reports
//! the records that changed; a recording writes them back. `docs/testing.md` describes the format.

mod column_type;
mod server;

use std::path::{Path, PathBuf};

use sqllogictest::{Condition, ExpectedError, QueryExpect, SortMode, StatementExpect};
use tokio_postgres::Error;

use crate::harness::{describe_error, setting};
use column_type::TypeLetter;
pub use server::{Server, without_placement};

type Record = sqllogictest::Record<TypeLetter>;

/// The label that puts a query's column names before its rows.
const NAMES_LABEL: &str = "names";

pub struct Run {
    /// The file as it would have to be for the run to pass.
    pub recording: String,
    pub failures: Vec<String>,
}

/// The files whose names contain one of the comma-separated words in `SLT`; without it, all.
pub fn chosen_files() -> Vec<PathBuf> {
    let words = setting::<String>("SLT").unwrap_or_default();
    let is_chosen = |name: &str| name.ends_with(".slt") && words.split(',').any(|word| name.contains(word));
    let entries = std::fs::read_dir("tests/sql").expect("list tests/sql").map(|entry| entry.expect("list tests/sql"));
    let mut files: Vec<PathBuf> =
        entries.filter(|entry| is_chosen(&entry.file_name().to_string_lossy())).map(|entry| entry.path()).collect();
    assert!(!files.is_empty(), "no file in tests/sql matches {words:?}");
    files.sort();
    files
}

/// Runs every record, going on past failures.
pub async fn run_file(path: &Path, server: &mut Server) -> Run {
    let text = std::fs::read_to_string(path).expect("read the file");
    let records = sqllogictest::parse_with_name(&text, path.display().to_string());
    let mut run = Run { recording: String::new(), failures: Vec::new() };
    for mut record in records.unwrap_or_else(|error| panic!("{error}")) {
        let expected = record.to_string();
        if let Some(failure) = amend(&mut record, server).await {
            let actual = record.to_string();
            let (heading, rows) =
                (actual.lines().next().unwrap_or(""), actual.split_once("\n----").unwrap_or_default().1);
            run.failures.push(format!("{failure}\n{expected}>>>> but got\n{heading}{rows}"));
        }
        run.recording += &format!("{record}\n");
    }
    run.recording = format!("{}\n", run.recording.trim_end());
    run
}

/// Runs a record. If its expectation fails, replaces it and returns where the record is, with any error's message.
async fn amend(record: &mut Record, server: &mut Server) -> Option<String> {
    let applies = |conditions: &[Condition]| {
        conditions.iter().all(|condition| match condition {
            Condition::OnlyIf { label } => server.has_label(label),
            Condition::SkipIf { label } => !server.has_label(label),
        })
    };
    match record {
        Record::Statement { conditions, .. } | Record::Query { conditions, .. } if !applies(conditions) => None,
        Record::Statement { loc, connection, sql, expected, retry: None, .. } => {
            let outcome = server.run(connection, sql).await.map(|answer| answer.count);
            amend_statement(expected, &outcome).then(|| locate(loc, outcome.err()))
        }
        Record::Query { loc, connection, sql, expected, retry: None, .. } => {
            let outcome = server.query(connection, sql).await;
            amend_query(expected, &outcome).then(|| locate(loc, outcome.err()))
        }
        Record::Condition(_) | Record::Connection(_) | Record::Comment(_) | Record::Newline => None,
        other => panic!("this kind of record is not supported: {other:?}"),
    }
}

fn locate(location: &sqllogictest::Location, error: Option<Error>) -> String {
    error.map_or_else(|| location.to_string(), |error| format!("{location}: {}", describe_error(&error)))
}

fn amend_statement(expected: &mut StatementExpect, outcome: &Result<u64, Error>) -> bool {
    let actual = match (&*expected, outcome) {
        (StatementExpect::Error(wanted), Err(error)) if matches_error(wanted, error) => return false,
        (_, Err(error)) => StatementExpect::Error(expect_error(error)),
        (StatementExpect::Count(_), Ok(count)) => StatementExpect::Count(*count),
        (_, Ok(_)) => StatementExpect::Ok,
    };
    std::mem::replace(expected, actual) != *expected
}

fn amend_query(expected: &mut QueryExpect<TypeLetter>, outcome: &Result<server::TypedAnswer, Error>) -> bool {
    let actual = match (&*expected, outcome) {
        (QueryExpect::Error(wanted), Err(error)) if matches_error(wanted, error) => return false,
        (_, Err(error)) => QueryExpect::Error(expect_error(error)),
        (QueryExpect::Results { sort_mode, label, .. }, Ok(answer)) => expect_rows(answer, *sort_mode, label.clone()),
        (QueryExpect::Error(_), Ok(answer)) => expect_rows(answer, None, None),
    };
    std::mem::replace(expected, actual) != *expected
}

/// A bare `error` matches nothing: every record must say which error it means.
fn matches_error(wanted: &ExpectedError, error: &Error) -> bool {
    let sqlstate = error.code().map(|state| state.code());
    !matches!(wanted, ExpectedError::Empty) && sqlstate.is_some() && wanted.is_match(&describe_error(error), sqlstate)
}

fn expect_error(error: &Error) -> ExpectedError {
    ExpectedError::SqlState(error.code().map_or("lost connection", |state| state.code()).to_owned())
}

fn expect_rows(
    typed: &server::TypedAnswer,
    sort_mode: Option<SortMode>,
    label: Option<String>,
) -> QueryExpect<TypeLetter> {
    let mut results = typed.answer.lines();
    match sort_mode {
        None | Some(SortMode::NoSort) => {}
        Some(SortMode::RowSort) => results.sort(),
        Some(SortMode::ValueSort) => panic!("valuesort is not supported: use rowsort"),
    }
    if label.as_deref() == Some(NAMES_LABEL) {
        results.insert(0, typed.answer.columns.join(" "));
    }
    QueryExpect::Results { types: typed.types.clone(), sort_mode, result_mode: None, label, results }
}

/// Prints the failures, and panics if there are any.
pub fn assert_no_failures(failures: &[String]) {
    failures.iter().for_each(|failure| eprintln!("{failure}\n"));
    assert!(failures.is_empty(), "{} failures", failures.len());
}
