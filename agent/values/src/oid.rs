//! How the protocol and `pg_catalog` name a type.

use std::mem::discriminant;

use gridiron_shared::SqlType;
use gridiron_shared::limits::MAX_NUMERIC_DIGITS;

use crate::limits::MAX_SECOND_DECIMALS;

const UNKNOWN_OID: u32 = 705;

/// The modifier of a type of varying length counts the four bytes of PostgreSQL's own length header.
const HEADER_BYTES: i32 = 4;

/// Each type with no modifier, its OID, the OID of its array, and its length.
static TYPES: [(SqlType, u32, u32, i16); 18] = [
    (SqlType::Boolean, 16, 1000, 1),
    (SqlType::SmallInt, 21, 1005, 2),
    (SqlType::Integer, 23, 1007, 4),
    (SqlType::BigInt, 20, 1016, 8),
    (SqlType::Real, 700, 1021, 4),
    (SqlType::Double, 701, 1022, 8),
    (SqlType::Numeric, 1700, 1231, -1),
    (SqlType::Text, 25, 1009, -1),
    (SqlType::Varchar(None), 1043, 1015, -1),
    (SqlType::Char(None), 1042, 1014, -1),
    (SqlType::Bytea, 17, 1001, -1),
    (SqlType::Date, 1082, 1182, 4),
    (SqlType::Time(None), 1083, 1183, 8),
    (SqlType::Timestamp(None), 1114, 1115, 8),
    (SqlType::TimestampTz(None), 1184, 1185, 8),
    (SqlType::Interval, 1186, 1187, 16),
    (SqlType::Uuid, 2950, 2951, 16),
    (SqlType::Unknown, UNKNOWN_OID, 1009, -2),
];

/// `name` and its array, which have the forms of `text`. Drivers use them for parameters of catalog queries.
const NAME_OIDS: (u32, u32) = (19, 1003);

/// The entry for a type, or for an array's elements.
fn entry(sql_type: &SqlType) -> &'static (SqlType, u32, u32, i16) {
    match sql_type {
        SqlType::Array(element) => entry(element),
        SqlType::Decimal { .. } => entry(&SqlType::Numeric),
        _ => TYPES.iter().find(|entry| discriminant(&entry.0) == discriminant(sql_type)).expect("every type is listed"),
    }
}

pub fn type_oid(sql_type: &SqlType) -> u32 {
    let &(_, oid, array_oid, _) = entry(sql_type);
    if matches!(sql_type, SqlType::Array(_)) { array_oid } else { oid }
}

/// `atttypmod`: -1 where there is no modifier.
pub fn type_modifier(sql_type: &SqlType) -> i32 {
    match *sql_type {
        SqlType::Decimal { precision, scale } => (i32::from(precision) << 16 | i32::from(scale)) + HEADER_BYTES,
        SqlType::Varchar(Some(length)) | SqlType::Char(Some(length)) => (length as i32).saturating_add(HEADER_BYTES),
        SqlType::Time(Some(digits)) | SqlType::Timestamp(Some(digits)) | SqlType::TimestampTz(Some(digits)) => {
            digits.into()
        }
        SqlType::Array(ref element) => type_modifier(element),
        _ => -1,
    }
}

/// `typlen`: negative where the length varies.
pub fn type_length(sql_type: &SqlType) -> i16 {
    if matches!(sql_type, SqlType::Array(_)) { -1 } else { entry(sql_type).3 }
}

/// The type with this OID and modifier (-1 for none), if Gridiron has it. OID 0 is [`SqlType::Unknown`].
pub fn type_from_oid(oid: u32, modifier: i32) -> Option<SqlType> {
    let oid = match oid {
        0 => UNKNOWN_OID,
        _ if oid == NAME_OIDS.0 => entry(&SqlType::Text).1,
        _ if oid == NAME_OIDS.1 => entry(&SqlType::Text).2,
        _ => oid,
    };
    let (plain, element_oid, ..) = TYPES.iter().find(|entry| entry.1 == oid || entry.2 == oid)?;
    let element = if modifier < 0 { plain.clone() } else { with_modifier(plain, modifier)? };
    Some(if oid == *element_oid { element } else { SqlType::Array(Box::new(element)) })
}

fn with_modifier(plain: &SqlType, modifier: i32) -> Option<SqlType> {
    let size = u32::try_from(modifier - HEADER_BYTES).ok();
    let decimals = Some(modifier.min(MAX_SECOND_DECIMALS.into()) as u8);
    Some(match plain {
        SqlType::Numeric => {
            let (precision, scale) = (u8::try_from(size? >> 16).ok()?, u8::try_from(size? & 0xffff).ok()?);
            (scale <= precision && (1..=MAX_NUMERIC_DIGITS).contains(&precision))
                .then_some(SqlType::Decimal { precision, scale })?
        }
        SqlType::Varchar(_) => SqlType::Varchar(size),
        SqlType::Char(_) => SqlType::Char(size),
        SqlType::Time(_) => SqlType::Time(decimals),
        SqlType::Timestamp(_) => SqlType::Timestamp(decimals),
        SqlType::TimestampTz(_) => SqlType::TimestampTz(decimals),
        _ => plain.clone(),
    })
}
