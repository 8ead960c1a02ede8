//! The kernels behind casts.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, Time64MicrosecondType, TimestampMicrosecondType};
use gridiron_shared::{Error, Result, SqlType, bail};
use gridiron_values::calendar::{self, MICROS_PER_DAY};
use gridiron_values::{ColumnBuilder, ColumnWriter, Numeric, Settings, Zone, oid};

use crate::kernels::{
    Batch, Catalog, Date, Decimal, Declared, Interval, Returns, Time, Timestamp, TimestampTz, reader,
};
use crate::numbers::{float, integer};
use crate::text::strings::split_at_character;

pub(super) fn register(catalog: &mut Catalog) {
    register_numbers(catalog);
    register_times(catalog);
    catalog.kernel("parse_value", Returns::Last, parse_value);
    catalog.kernel("format_value", Returns::Always(DataType::Utf8), format_value);
    catalog.kernel("numeric_to_decimal", Returns::Last, numeric_to_decimal);
    catalog.kernel("round_seconds", Returns::First, round_seconds);
    declare! { catalog.hidden:
        "boolean_to_text"(value: bool) -> &str { if value { "true" } else { "false" } }
        "trim_padding"(text: &str) -> &str { text.trim_end_matches(' ') }
        "limit_length"(text: &str, length: i64, truncates: bool, type_name: &str) -> &str {
            let (kept, rest) = split_at_character(text, length);
            if !truncates && rest.bytes().any(|byte| byte != b' ') {
                bail!(STRING_DATA_RIGHT_TRUNCATION, "value too long for type {type_name}");
            }
            kept
        }
    }
}

fn register_numbers(catalog: &mut Catalog) {
    macro_rules! for_integers {
        ($($integer:ty),*) => {$(
            declare! { catalog.cast:
                "cast"(value: f32) -> $integer { round_float(value.into())? }
                "cast"(value: f64) -> $integer { round_float(value)? }
                "cast"(value: Numeric) -> $integer { round_numeric(value)? }
                "cast"(value: $integer) -> Numeric { i64::from(value).into() }
            }
        )*};
    }
    for_integers!(i16, i32, i64);
    declare! { catalog.cast:
        "cast"(value: i32) -> i16 { integer::narrow(value.into())? }
        "cast"(value: i64) -> i16 { integer::narrow(value.into())? }
        "cast"(value: i64) -> i32 { integer::narrow(value.into())? }
        "cast"(value: f64) -> f32 { float::to_real(value)? }
        "cast"(value: f32) -> Numeric { Numeric::from_f32(value)? }
        "cast"(value: f64) -> Numeric { Numeric::from_f64(value)? }
        "cast"(value: Numeric) -> f32 { value.to_f32()? }
        "cast"(value: Numeric) -> f64 { value.to_f64() }
        "cast"(value: Numeric) -> Numeric { value }
        "cast"(value: bool) -> i32 { value.into() }
        "cast"(value: i32) -> bool { value != 0 }
    }
}

fn register_times(catalog: &mut Catalog) {
    declare! { catalog.cast:
        "cast"(date: Date) -> Timestamp { date.midnight()? }
        "cast"(date: Date) [zone] -> TimestampTz { date.midnight()?.in_zone(zone)? }
        "cast"(local: Timestamp) -> Date { local.date() }
        "cast"(local: Timestamp) -> Time { or_null!(local.time()) }
        "cast"(local: Timestamp) [zone] -> TimestampTz { local.in_zone(zone)? }
        "cast"(instant: TimestampTz) [zone] -> Date { instant.local(zone)?.date() }
        "cast"(instant: TimestampTz) [zone] -> Timestamp { instant.local(zone)? }
        "cast"(instant: TimestampTz) [zone] -> Time { or_null!(instant.local(zone)?.time()) }
        "cast"(time: Time) -> Interval { Interval { micros: time.0, ..Interval::default() } }
        "cast"(interval: Interval) -> Time { Time(interval.micros.rem_euclid(MICROS_PER_DAY)) }
    }
}

fn round_float<T: TryFrom<i128> + Declared>(value: f64) -> Result<T> {
    integer::narrow(if value.is_nan() { i128::MAX } else { value.round_ties_even() as i128 })
}

fn round_numeric<T: TryFrom<i128> + Declared>(value: Numeric) -> Result<T> {
    let Some(rounded) = value.to_integer() else {
        let name = if value == Numeric::NaN { "NaN" } else { "infinity" };
        bail!(FEATURE_NOT_SUPPORTED, "cannot convert {name} to {}", T::sql_type());
    };
    integer::narrow(rounded)
}

fn numeric_to_decimal(batch: &Batch) -> Result<ArrayRef> {
    let DataType::Decimal128(precision, scale) = batch.result_type else {
        return Err(Error::internal("not a decimal"));
    };
    let arguments @ [value] = batch.leading()?;
    let value = reader::<Numeric>(value);
    batch.strict_in(arguments, |row| Ok(Some(Decimal(value(row).to_decimal(precision, scale as u8)?))))
}

fn round_seconds(batch: &Batch) -> Result<ArrayRef> {
    let [values, decimals] = batch.leading()?;
    let decimals = Some(reader::<i32>(decimals)(0) as u8);
    if let Some(times) = values.as_primitive_opt::<Time64MicrosecondType>() {
        return Ok(Arc::new(times.unary::<_, Time64MicrosecondType>(|time| calendar::round_time(time, decimals))));
    }
    let timestamps = values.as_primitive::<TimestampMicrosecondType>();
    let rounded = timestamps.unary::<_, TimestampMicrosecondType>(|at| calendar::round_timestamp(at, decimals));
    Ok(Arc::new(rounded.with_data_type(batch.result_type.clone())))
}

/// The values, and the type and settings that say what their text form is.
fn text_form(batch: &Batch) -> Result<(&ArrayRef, SqlType, Settings)> {
    let [values, type_oid, modifier, zone, extra_float_digits, transaction_time] = batch.leading()?;
    let ty = oid::type_from_oid(reader::<i64>(type_oid)(0) as u32, reader::<i32>(modifier)(0));
    let settings = Settings {
        zone: Zone::parse(reader::<&str>(zone)(0))?,
        extra_float_digits: reader::<i32>(extra_float_digits)(0) as i8,
        transaction_time: reader::<i64>(transaction_time)(0),
        strict_dates: false,
    };
    Ok((values, ty.ok_or_else(|| Error::internal("a cast names no type"))?, settings))
}

fn parse_value(batch: &Batch) -> Result<ArrayRef> {
    let (texts, ty, settings) = text_form(batch)?;
    let mut builder = ColumnBuilder::new(&ty, &settings, batch.rows);
    builder.extend_text(texts.as_string::<i32>().iter())?;
    Ok(builder.finish())
}

fn format_value(batch: &Batch) -> Result<ArrayRef> {
    let (values, ty, settings) = text_form(batch)?;
    let writer = ColumnWriter::new(values, &ty, &settings)?;
    batch.strict(|row| Ok(writer.text(row)))
}
