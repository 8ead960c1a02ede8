//! `smallint`, `integer` and `bigint`.

use std::num::IntErrorKind;

use gridiron_shared::{Result, SqlType, bail};

use crate::digits;
use crate::string::{excerpt, invalid_syntax, trim};

#[inline(always)]
pub(crate) fn parse<T: TryFrom<i64>>(text: &str, sql_type: &SqlType) -> Result<T> {
    let (negative, bytes) = digits::split_minus(text.as_bytes());
    if let Some(magnitude) = digits::unsigned(bytes)
        && let Ok(magnitude) = i64::try_from(magnitude)
        && let Ok(value) = T::try_from(if negative { -magnitude } else { magnitude })
    {
        return Ok(value);
    }
    parse_any(text, sql_type)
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
