//! The types that type names stand for.

use datafusion::sql::sqlparser::ast::{ArrayElemTypeDef, CharacterLength, DataType, ExactNumberInfo, TimezoneInfo};
use gridiron_shared::limits::MAX_NUMERIC_DIGITS;
use gridiron_shared::{Error, Result, SqlState, SqlType, bail};
use gridiron_values::limits::MAX_SECOND_DECIMALS;

use super::{Locate, qualified_name};

const MAX_STRING_TYPE_CHARACTERS: u64 = 10_485_760;

/// PostgreSQL's types that Gridiron lacks, as against names that are no type at all.
#[rustfmt::skip]
const MISSING_TYPES: &[&str] = &[
    "bigserial", "bit", "box", "char", "cidr", "circle", "daterange", "inet", "int4range", "int8range", "json", "jsonb",
    "jsonpath", "line", "lseg", "macaddr", "money", "numrange", "oid", "path", "point", "polygon", "record",
    "regclass", "regnamespace", "regproc", "regtype", "serial", "serial2", "serial4", "serial8", "smallserial",
    "timetz", "tsquery", "tsrange", "tstzrange", "tsvector", "varbit", "xid", "xml",
];

pub fn sql_type(name: &DataType) -> Result<SqlType> {
    use TimezoneInfo::{Tz, WithTimeZone};
    Ok(match name {
        DataType::Bool | DataType::Boolean => SqlType::Boolean,
        DataType::Int2(None) | DataType::SmallInt(None) => SqlType::SmallInt,
        DataType::Int(None) | DataType::Int4(None) | DataType::Integer(None) => SqlType::Integer,
        DataType::Int8(None) | DataType::BigInt(None) => SqlType::BigInt,
        DataType::Real | DataType::Float4 | DataType::Float(ExactNumberInfo::Precision(1..=24)) => SqlType::Real,
        DataType::Float8
        | DataType::DoublePrecision
        | DataType::Double(ExactNumberInfo::None)
        | DataType::Float(ExactNumberInfo::None | ExactNumberInfo::Precision(25..=53)) => SqlType::Double,
        DataType::Float(_) => bail!(INVALID_PARAMETER_VALUE, "precision for type float must be from 1 to 53 bits"),
        DataType::Numeric(digits) | DataType::Decimal(digits) | DataType::Dec(digits) => numeric(digits)?,
        DataType::Text => SqlType::Text,
        DataType::Varchar(length) | DataType::CharacterVarying(length) | DataType::CharVarying(length) => {
            SqlType::Varchar(characters("varchar", length)?)
        }
        DataType::Char(length) | DataType::Character(length) => SqlType::Char(characters("char", length)?.or(Some(1))),
        DataType::Bytea => SqlType::Bytea,
        DataType::Date => SqlType::Date,
        DataType::Time(_, Tz | WithTimeZone) => return Err(Error::unsupported("type time with time zone")),
        DataType::Time(decimals, _) => SqlType::Time(second_decimals(*decimals)),
        DataType::Timestamp(decimals, Tz | WithTimeZone) => SqlType::TimestampTz(second_decimals(*decimals)),
        DataType::Timestamp(decimals, _) => SqlType::Timestamp(second_decimals(*decimals)),
        DataType::Interval { fields: None, precision: None } => SqlType::Interval,
        DataType::Interval { .. } => return Err(Error::unsupported("an interval type with fields or a precision")),
        DataType::Uuid => SqlType::Uuid,
        DataType::Array(ArrayElemTypeDef::SquareBracket(element, _)) => match sql_type(element)? {
            array @ SqlType::Array(_) => array,
            element => SqlType::Array(Box::new(element)),
        },
        DataType::Custom(custom, modifiers) => {
            let (schema, bare) = qualified_name(custom)?;
            match schema.as_deref() {
                None | Some("pg_catalog") => catalog_type(&bare, modifiers).at(custom)?,
                Some(schema) => return Err(no_such_type(&format!("{schema}.{bare}")).at(custom)),
            }
        }
        other => return Err(no_such_type(&other.to_string().to_lowercase())),
    })
}

/// A type by its name in PostgreSQL's catalog.
pub(crate) fn catalog_type(name: &str, modifiers: &[String]) -> Result<SqlType> {
    let Ok(modifiers) = modifiers.iter().map(|text| text.parse()).collect::<Result<Vec<u64>, _>>() else {
        bail!(SYNTAX_ERROR, "type modifiers must be simple constants");
    };
    let first = modifiers.first().copied();
    let length = first.map(|length| CharacterLength::IntegerLength { length, unit: None });
    Ok(match (name, modifiers.as_slice()) {
        ("bool", []) => SqlType::Boolean,
        ("int2", []) => SqlType::SmallInt,
        ("int4", []) => SqlType::Integer,
        ("int8", []) => SqlType::BigInt,
        ("float4", []) => SqlType::Real,
        ("float8" | "double", []) => SqlType::Double,
        ("numeric", []) => SqlType::Numeric,
        ("numeric", [precision]) => numeric(&ExactNumberInfo::Precision(*precision))?,
        ("numeric", [precision, scale]) => numeric(&ExactNumberInfo::PrecisionAndScale(*precision, *scale as i64))?,
        ("text" | "name", []) => SqlType::Text,
        ("varchar", [] | [_]) => SqlType::Varchar(characters("varchar", &length)?),
        ("bpchar", [] | [_]) => SqlType::Char(characters("char", &length)?),
        ("bytea", []) => SqlType::Bytea,
        ("date", []) => SqlType::Date,
        ("time", [] | [_]) => SqlType::Time(second_decimals(first)),
        ("timestamp", [] | [_]) => SqlType::Timestamp(second_decimals(first)),
        ("timestamptz", [] | [_]) => SqlType::TimestampTz(second_decimals(first)),
        ("interval", []) => SqlType::Interval,
        ("uuid", []) => SqlType::Uuid,
        _ => return Err(no_such_type(name)),
    })
}

/// The name of a type, or of its elements, in PostgreSQL's catalog.
pub fn catalog_name(ty: &SqlType) -> String {
    let name = match ty {
        SqlType::Boolean => "bool",
        SqlType::SmallInt => "int2",
        SqlType::Integer => "int4",
        SqlType::BigInt => "int8",
        SqlType::Real => "float4",
        SqlType::Double => "float8",
        SqlType::Varchar(_) => "varchar",
        SqlType::Char(_) => "bpchar",
        SqlType::Time(_) => "time",
        SqlType::Timestamp(_) => "timestamp",
        SqlType::TimestampTz(_) => "timestamptz",
        SqlType::Array(element) => return catalog_name(element),
        _ => return ty.name(),
    };
    name.to_owned()
}

fn no_such_type(name: &str) -> Error {
    let bare = name.split(|character: char| !character.is_alphanumeric()).next().unwrap_or(name);
    match MISSING_TYPES.contains(&bare) {
        true => Error::unsupported(format_args!("type {name}")),
        false => Error::new(SqlState::UNDEFINED_OBJECT, format!("type \"{name}\" does not exist")),
    }
}

fn numeric(digits: &ExactNumberInfo) -> Result<SqlType> {
    let (precision, scale) = match *digits {
        ExactNumberInfo::None => return Ok(SqlType::Numeric),
        ExactNumberInfo::Precision(precision) => (precision, 0),
        ExactNumberInfo::PrecisionAndScale(precision, scale) => (precision, scale),
    };
    if !(1..=1000).contains(&precision) {
        bail!(INVALID_PARAMETER_VALUE, "NUMERIC precision {precision} must be between 1 and 1000");
    }
    if precision > MAX_NUMERIC_DIGITS.into() {
        return Err(Error::unsupported(format_args!("numeric with more than {MAX_NUMERIC_DIGITS} digits")));
    }
    if !(0..=precision as i64).contains(&scale) {
        return Err(Error::unsupported("numeric with a scale below zero or above its precision"));
    }
    Ok(SqlType::Decimal { precision: precision as u8, scale: scale as u8 })
}

fn characters(name: &str, length: &Option<CharacterLength>) -> Result<Option<u32>> {
    match *length {
        None => Ok(None),
        Some(CharacterLength::IntegerLength { length, unit: None }) => match length {
            0 => bail!(INVALID_PARAMETER_VALUE, "length for type {name} must be at least 1"),
            1..=MAX_STRING_TYPE_CHARACTERS => Ok(Some(length as u32)),
            _ => bail!(INVALID_PARAMETER_VALUE, "length for type {name} cannot exceed {MAX_STRING_TYPE_CHARACTERS}"),
        },
        Some(_) => bail!(SYNTAX_ERROR, "the length of type {name} must be a plain number"),
    }
}

pub(crate) fn second_decimals(decimals: Option<u64>) -> Option<u8> {
    decimals.map(|decimals| decimals.min(MAX_SECOND_DECIMALS.into()) as u8)
}
