//! Carries our errors through DataFusion, which turns them into text between nodes.

use std::fmt;

use datafusion::arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use gridiron_shared::{Error, SqlState};

const MARKER: &str = "gridiron-error:";

/// Prints as the encoded error, so that any text that quotes it still holds every field.
#[derive(Debug)]
struct Carried(Error);

impl fmt::Display for Carried {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let encoded = postcard::to_stdvec(&self.0).map_err(|_| fmt::Error)?;
        write!(f, "{MARKER}{};", hex::encode(encoded))
    }
}

impl std::error::Error for Carried {}

/// Wraps an error so that it passes through DataFusion, and between nodes, whole.
pub fn to_datafusion(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(Carried(error)))
}

/// The error that [`to_datafusion`] wrapped, or else DataFusion's own with the nearest SQLSTATE.
pub fn from_datafusion(error: DataFusionError) -> Error {
    if let Some(carried) = decode(&error.to_string()) {
        return carried;
    }
    match error.find_root() {
        DataFusionError::External(cause) => cause.downcast_ref().cloned().unwrap_or_else(|| Error::internal(cause)),
        DataFusionError::ResourcesExhausted(cause) => {
            Error::new(SqlState::OUT_OF_MEMORY, "out of memory for the query").with_detail(cause)
        }
        DataFusionError::NotImplemented(cause) => Error::new(SqlState::FEATURE_NOT_SUPPORTED, cause),
        DataFusionError::IoError(cause) => Error::io("could not use a temporary file", cause),
        DataFusionError::ArrowError(cause, _) if matches!(**cause, ArrowError::OffsetOverflowError(_)) => {
            batch_too_large()
        }
        // Arrow panics when it is asked to repeat a long constant for every row.
        other if other.to_string().contains("panicked with message \"offset overflow\"") => batch_too_large(),
        other => Error::internal(other),
    }
}

fn decode(text: &str) -> Option<Error> {
    let (encoded, _) = text.split_once(MARKER)?.1.split_once(';')?;
    postcard::from_bytes(&hex::decode(encoded).ok()?).ok()
}

fn batch_too_large() -> Error {
    Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, "a batch of rows would hold more than 2 GiB in one column")
}

/// Turns a library's result into ours.
pub(crate) trait OrOurs<T> {
    fn or_ours(self) -> Result<T, Error>;
}

impl<T, E: Into<DataFusionError>> OrOurs<T> for Result<T, E> {
    fn or_ours(self) -> Result<T, Error> {
        self.map_err(|error| from_datafusion(error.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_survives_being_turned_into_text() {
        let error = Error::new(SqlState::DIVISION_BY_ZERO, "a; message").with_hint("a hint");
        let remote = DataFusionError::Execution(format!("worker failed: {}", to_datafusion(error.clone())));
        assert_eq!(from_datafusion(remote.context("stage 2")), error);
    }
}
