//! `smallint`, `integer` and `bigint`.

use std::num::IntErrorKind;

use gridiron_shared::{Result, SqlType, bail};

use crate::digits;
use crate::string::{excerpt, invalid_syntax, trim};

#[inline(always)]
pub(crate) fn parse<T: TryFrom<i64>>(text: &str, sql_type: &SqlType) -> Result<T> {
    plain(text.as_bytes()).and_then(|value| value.try_into().ok()).map_or_else(|| parse_any(text, sql_type), Ok)
}

#[inline(always)]
fn plain(bytes: &[u8]) -> Option<i64> {
    let (negative, bytes) = digits::split_minus(bytes);
    let magnitude = i64::try_from(digits::unsigned(bytes)?).ok()?;
    Some(if negative { -magnitude } else { magnitude })
}

#[cold]
fn parse_any<T: TryFrom<i64>>(text: &str, sql_type: &SqlType) -> Result<T> {
    match trim(text).parse::<i64>().map(T::try_from) {
        Ok(Ok(value)) => Ok(value),
        Err(error) if !matches!(error.kind(), IntErrorKind::PosOverflow | IntErrorKind::NegOverflow) => {
            Err(invalid_syntax(&sql_type.name(), text))
        }
        _ => bail!(NUMERIC_VALUE_OUT_OF_RANGE, "value \"{}\" is out of range for type {sql_type}", excerpt(text)),
    }
}
