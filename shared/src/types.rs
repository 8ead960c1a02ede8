//! SQL types, and the one Arrow type that holds each in storage, in queries and on the way to a client.

use std::fmt;
use std::sync::Arc;

use arrow_schema::{DataType, Field, IntervalUnit, TimeUnit};
use serde::{Deserialize, Serialize};

/// The width of a bare `numeric`: [`NUMERIC_VALUE_BYTES`], then one byte for the number of decimals that it shows.
pub const NUMERIC_BYTES: usize = 18;

/// The leading bytes of a bare `numeric`. They are equal for equal numbers, and sort as the numbers do.
pub const NUMERIC_VALUE_BYTES: usize = 17;

/// A PostgreSQL type with its modifiers. Files name a variant by its position, so new ones go at the end.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Serialize, Deserialize)]
pub enum SqlType {
    Boolean,
    SmallInt,
    Integer,
    BigInt,
    Real,
    Double,
    /// `numeric(precision, scale)`, with `scale <= precision <= 38`.
    Decimal {
        precision: u8,
        scale: u8,
    },
    /// Bare `numeric`, in which each value has its own scale.
    Numeric,
    Text,
    Varchar(Option<u32>),
    /// Held without trailing spaces, which are put back on output. With no length it is `bpchar`.
    Char(Option<u32>),
    Bytea,
    /// Days since 1970. The least and greatest `i32` are the infinities.
    Date,
    /// Microseconds since midnight. The modifier, here and below, is the number of decimals kept.
    Time(Option<u8>),
    /// Microseconds since 1970. The least and greatest `i64` are the infinities.
    Timestamp(Option<u8>),
    TimestampTz(Option<u8>),
    /// Months, days, and nanoseconds that are whole microseconds.
    Interval,
    Uuid,
    /// One dimension, in queries only.
    Array(Box<SqlType>),
    /// A string literal, NULL or parameter whose context has not given it a type yet.
    Unknown,
}

impl SqlType {
    pub fn arrow_type(&self) -> DataType {
        match self {
            SqlType::Boolean => DataType::Boolean,
            SqlType::SmallInt => DataType::Int16,
            SqlType::Integer => DataType::Int32,
            SqlType::BigInt => DataType::Int64,
            SqlType::Real => DataType::Float32,
            SqlType::Double => DataType::Float64,
            SqlType::Decimal { precision, scale } => DataType::Decimal128(*precision, *scale as i8),
            SqlType::Numeric => DataType::FixedSizeBinary(NUMERIC_BYTES as i32),
            SqlType::Text | SqlType::Varchar(_) | SqlType::Char(_) | SqlType::Unknown => DataType::Utf8,
            SqlType::Bytea => DataType::Binary,
            SqlType::Date => DataType::Date32,
            SqlType::Time(_) => DataType::Time64(TimeUnit::Microsecond),
            SqlType::Timestamp(_) => DataType::Timestamp(TimeUnit::Microsecond, None),
            SqlType::TimestampTz(_) => DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())),
            SqlType::Interval => DataType::Interval(IntervalUnit::MonthDayNano),
            SqlType::Uuid => DataType::FixedSizeBinary(16),
            SqlType::Array(element) => DataType::List(Arc::new(Field::new_list_field(element.arrow_type(), true))),
        }
    }

    pub fn is_integer(&self) -> bool {
        matches!(self, SqlType::SmallInt | SqlType::Integer | SqlType::BigInt)
    }

    pub fn is_string(&self) -> bool {
        matches!(self, SqlType::Text | SqlType::Varchar(_) | SqlType::Char(_))
    }

    /// PostgreSQL's name for the type, without modifiers.
    pub fn name(&self) -> String {
        let name = match self {
            SqlType::Boolean => "boolean",
            SqlType::SmallInt => "smallint",
            SqlType::Integer => "integer",
            SqlType::BigInt => "bigint",
            SqlType::Real => "real",
            SqlType::Double => "double precision",
            SqlType::Decimal { .. } | SqlType::Numeric => "numeric",
            SqlType::Text => "text",
            SqlType::Varchar(_) => "character varying",
            SqlType::Char(_) => "character",
            SqlType::Bytea => "bytea",
            SqlType::Date => "date",
            SqlType::Time(_) => "time without time zone",
            SqlType::Timestamp(_) => "timestamp without time zone",
            SqlType::TimestampTz(_) => "timestamp with time zone",
            SqlType::Interval => "interval",
            SqlType::Uuid => "uuid",
            SqlType::Array(element) => return format!("{}[]", element.name()),
            SqlType::Unknown => "unknown",
        };
        name.to_owned()
    }
}

/// The name with its modifiers, as in `numeric(12,2)`.
impl fmt::Display for SqlType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name();
        match self {
            SqlType::Decimal { precision, scale } => write!(f, "{name}({precision},{scale})"),
            SqlType::Varchar(Some(length)) | SqlType::Char(Some(length)) => write!(f, "{name}({length})"),
            SqlType::Time(Some(digits)) | SqlType::Timestamp(Some(digits)) | SqlType::TimestampTz(Some(digits)) => {
                f.write_str(&name.replacen(' ', &format!("({digits}) "), 1))
            }
            SqlType::Array(element) => write!(f, "{element}[]"),
            _ => f.write_str(&name),
        }
    }
}
