//! The one error that reaches users: a SQLSTATE and a plain message, as PostgreSQL's protocol carries them.

use std::{fmt, io};

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A five-character code from the SQL standard or PostgreSQL.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SqlState(pub [u8; 5]);

macro_rules! states {
    ($($name:ident = $code:literal,)*) => {
        impl SqlState {
            $(pub const $name: SqlState = SqlState(*$code);)*
        }
    };
}

states! {
    SUCCESSFUL_COMPLETION = b"00000",
    CONNECTION_FAILURE = b"08006",
    PROTOCOL_VIOLATION = b"08P01",
    FEATURE_NOT_SUPPORTED = b"0A000",
    CARDINALITY_VIOLATION = b"21000",
    DATA_EXCEPTION = b"22000",
    STRING_DATA_RIGHT_TRUNCATION = b"22001",
    NUMERIC_VALUE_OUT_OF_RANGE = b"22003",
    NULL_VALUE_NOT_ALLOWED = b"22004",
    INVALID_DATETIME_FORMAT = b"22007",
    DATETIME_FIELD_OVERFLOW = b"22008",
    INVALID_TIME_ZONE_DISPLACEMENT = b"22009",
    SUBSTRING_ERROR = b"22011",
    DIVISION_BY_ZERO = b"22012",
    INVALID_PRECEDING_OR_FOLLOWING_SIZE = b"22013",
    INTERVAL_FIELD_OVERFLOW = b"22015",
    INVALID_REGULAR_EXPRESSION = b"2201B",
    INVALID_ARGUMENT_FOR_LOGARITHM = b"2201E",
    INVALID_ARGUMENT_FOR_POWER_FUNCTION = b"2201F",
    INVALID_ROW_COUNT_IN_LIMIT_CLAUSE = b"2201W",
    INVALID_ROW_COUNT_IN_OFFSET_CLAUSE = b"2201X",
    CHARACTER_NOT_IN_REPERTOIRE = b"22021",
    INVALID_PARAMETER_VALUE = b"22023",
    INVALID_ESCAPE_SEQUENCE = b"22025",
    INVALID_TEXT_REPRESENTATION = b"22P02",
    INVALID_BINARY_REPRESENTATION = b"22P03",
    BAD_COPY_FILE_FORMAT = b"22P04",
    NOT_NULL_VIOLATION = b"23502",
    UNIQUE_VIOLATION = b"23505",
    ACTIVE_SQL_TRANSACTION = b"25001",
    READ_ONLY_SQL_TRANSACTION = b"25006",
    NO_ACTIVE_SQL_TRANSACTION = b"25P01",
    IN_FAILED_SQL_TRANSACTION = b"25P02",
    INVALID_SQL_STATEMENT_NAME = b"26000",
    INVALID_AUTHORIZATION_SPECIFICATION = b"28000",
    INVALID_PASSWORD = b"28P01",
    INVALID_CURSOR_NAME = b"34000",
    INVALID_CATALOG_NAME = b"3D000",
    INVALID_SCHEMA_NAME = b"3F000",
    SERIALIZATION_FAILURE = b"40001",
    STATEMENT_COMPLETION_UNKNOWN = b"40003",
    DEADLOCK_DETECTED = b"40P01",
    INSUFFICIENT_PRIVILEGE = b"42501",
    SYNTAX_ERROR = b"42601",
    DUPLICATE_COLUMN = b"42701",
    AMBIGUOUS_COLUMN = b"42702",
    UNDEFINED_COLUMN = b"42703",
    UNDEFINED_OBJECT = b"42704",
    DUPLICATE_ALIAS = b"42712",
    AMBIGUOUS_FUNCTION = b"42725",
    GROUPING_ERROR = b"42803",
    DATATYPE_MISMATCH = b"42804",
    WRONG_OBJECT_TYPE = b"42809",
    CANNOT_COERCE = b"42846",
    UNDEFINED_FUNCTION = b"42883",
    UNDEFINED_TABLE = b"42P01",
    UNDEFINED_PARAMETER = b"42P02",
    DUPLICATE_CURSOR = b"42P03",
    DUPLICATE_PREPARED_STATEMENT = b"42P05",
    DUPLICATE_TABLE = b"42P07",
    INVALID_COLUMN_REFERENCE = b"42P10",
    INVALID_TABLE_DEFINITION = b"42P16",
    INDETERMINATE_DATATYPE = b"42P18",
    INVALID_RECURSION = b"42P19",
    WINDOWING_ERROR = b"42P20",
    DISK_FULL = b"53100",
    OUT_OF_MEMORY = b"53200",
    TOO_MANY_CONNECTIONS = b"53300",
    PROGRAM_LIMIT_EXCEEDED = b"54000",
    STATEMENT_TOO_COMPLEX = b"54001",
    TOO_MANY_COLUMNS = b"54011",
    OBJECT_NOT_IN_PREREQUISITE_STATE = b"55000",
    CANT_CHANGE_RUNTIME_PARAM = b"55P02",
    QUERY_CANCELED = b"57014",
    ADMIN_SHUTDOWN = b"57P01",
    CANNOT_CONNECT_NOW = b"57P03",
    SYSTEM_ERROR = b"58000",
    IO_ERROR = b"58030",
    SNAPSHOT_TOO_OLD = b"72000",
    CONFIG_FILE_ERROR = b"F0000",
    INTERNAL_ERROR = b"XX000",
    DATA_CORRUPTED = b"XX001",
}

impl fmt::Display for SqlState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&String::from_utf8_lossy(&self.0))
    }
}

impl fmt::Debug for SqlState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// An error for a user. It is boxed so that a `Result` on a hot path stays small.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error(Box<Report>);

/// The fields of an [`Error`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    pub state: SqlState,
    pub message: String,
    pub detail: Option<String>,
    pub hint: Option<String>,
    /// Where it happened, such as `COPY sale, line 3, column amount`.
    pub context: Option<String>,
    /// The place in the statement's text, in characters from 1.
    pub position: Option<u32>,
    pub table: Option<String>,
    pub column: Option<String>,
    pub constraint: Option<String>,
    /// The number that the caller gave the row at fault, such as its line in COPY's input.
    pub row: Option<u64>,
}

macro_rules! text_fields {
    ($($method:ident sets $field:ident,)*) => {
        $(pub fn $method(mut self, $field: impl Into<String>) -> Self {
            self.0.$field = Some($field.into());
            self
        })*
    };
}

impl Error {
    pub fn new(state: SqlState, message: impl Into<String>) -> Self {
        Error(Box::new(Report {
            state,
            message: message.into(),
            detail: None,
            hint: None,
            context: None,
            position: None,
            table: None,
            column: None,
            constraint: None,
            row: None,
        }))
    }

    /// Refuses a feature by name, as in `unsupported("CREATE TRIGGER")`.
    pub fn unsupported(feature: impl fmt::Display) -> Self {
        Error::new(SqlState::FEATURE_NOT_SUPPORTED, format!("{feature} is not supported"))
    }

    /// A fault of Gridiron's own, which no input should cause.
    pub fn internal(cause: impl fmt::Display) -> Self {
        Error::new(SqlState::INTERNAL_ERROR, format!("internal error: {cause}"))
    }

    /// A failed file operation, as in `io("could not write x", &error)`.
    pub fn io(action: impl fmt::Display, cause: &io::Error) -> Self {
        let state = match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => SqlState::DISK_FULL,
            _ => SqlState::IO_ERROR,
        };
        Error::new(state, format!("{action}: {cause}"))
    }

    text_fields! {
        with_detail sets detail,
        with_hint sets hint,
        with_context sets context,
        with_table sets table,
        with_column sets column,
        with_constraint sets constraint,
    }

    pub fn with_position(mut self, position: u32) -> Self {
        self.0.position = Some(position);
        self
    }

    pub fn with_row(mut self, row: u64) -> Self {
        self.0.row = Some(row);
        self
    }
}

impl std::ops::Deref for Error {
    type Target = Report;

    fn deref(&self) -> &Report {
        &self.0
    }
}

impl std::ops::DerefMut for Error {
    fn deref_mut(&mut self) -> &mut Report {
        &mut self.0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// Why a call to another node has no answer. Both kinds hold an 08006 that names the node, or a 54000 for a message too long.
#[derive(Clone, Debug)]
pub enum CallError {
    /// The node's handler did not see the request, and never will.
    NeverSent(Error),
    /// The node's handler may have run, or may still.
    OutcomeUnknown(Error),
}

impl From<CallError> for Error {
    fn from((CallError::NeverSent(error) | CallError::OutcomeUnknown(error)): CallError) -> Error {
        error
    }
}

/// Returns early with an [`Error`], as in `bail!(SYNTAX_ERROR, "no {thing}")`.
#[macro_export]
macro_rules! bail {
    ($state:ident, $($message:tt)*) => {
        return Err($crate::Error::new($crate::SqlState::$state, format!($($message)*)).into())
    };
}
