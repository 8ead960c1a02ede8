//! Writes the values of an Arrow array.

use std::ops::Range;

use arrow::array::{Array, AsArray, BinaryArray, FixedSizeBinaryArray, StringArray};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{
    ArrowPrimitiveType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int16Type, Int32Type, Int64Type,
    IntervalMonthDayNano, IntervalMonthDayNanoType, Time64MicrosecondType, TimestampMicrosecondType,
};
use gridiron_shared::{Error, Result, SqlType};

use crate::digits::write_integer;
use crate::{Format, Numeric, Settings, Zone, array, bytea, datetime, float, interval, numeric, oid, uuid, wire};

/// Appends the values of one array to a buffer.
pub struct ColumnWriter {
    values: Values,
    nulls: Option<NullBuffer>,
}

enum Values {
    Boolean(BooleanBuffer),
    SmallInt(ScalarBuffer<i16>),
    Integer(ScalarBuffer<i32>),
    BigInt(ScalarBuffer<i64>),
    Real { values: ScalarBuffer<f32>, extra_digits: i8 },
    Double { values: ScalarBuffer<f64>, extra_digits: i8 },
    Decimal { coefficients: ScalarBuffer<i128>, scale: u8 },
    Numeric(FixedSizeBinaryArray),
    Text(StringArray),
    Padded { values: StringArray, characters: usize },
    Bytea(BinaryArray),
    Date(ScalarBuffer<i32>),
    Time(ScalarBuffer<i64>),
    Timestamp { values: ScalarBuffer<i64>, zone: Option<Zone> },
    Interval(ScalarBuffer<IntervalMonthDayNano>),
    Uuid(FixedSizeBinaryArray),
    Array { offsets: OffsetBuffer<i32>, elements: Box<ColumnWriter>, element_oid: u32 },
}

impl ColumnWriter {
    /// An array that is not of [`SqlType::arrow_type`] (a view, a dictionary, all NULL) is cast to it first.
    pub fn new(array: &dyn Array, sql_type: &SqlType, settings: &Settings) -> Result<Self> {
        let arrow_type = sql_type.arrow_type();
        let cast;
        let array = if *array.data_type() == arrow_type {
            array
        } else {
            let options = CastOptions { safe: false, ..CastOptions::default() };
            cast = cast_with_options(array, &arrow_type, &options).map_err(Error::internal)?;
            &cast
        };
        Ok(ColumnWriter { values: Values::new(array, sql_type, settings)?, nulls: array.nulls().cloned() })
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// Appends the text form of a row that is not NULL, which is always UTF-8. Booleans are `t` and `f`.
    pub fn write_text(&self, row: usize, out: &mut Vec<u8>) {
        match &self.values {
            Values::Boolean(values) => out.push(if values.value(row) { b't' } else { b'f' }),
            Values::SmallInt(values) => write_integer(values[row], out),
            Values::Integer(values) => write_integer(values[row], out),
            Values::BigInt(values) => write_integer(values[row], out),
            Values::Real { values, extra_digits } => float::write(values[row], *extra_digits, out),
            Values::Double { values, extra_digits } => float::write(values[row], *extra_digits, out),
            Values::Decimal { coefficients, scale } => numeric::write_scaled(coefficients[row], *scale, out),
            Values::Numeric(values) => Numeric::decode(values.value(row)).write_text(out),
            Values::Text(values) => out.extend_from_slice(values.value(row).as_bytes()),
            Values::Padded { values, characters } => {
                let text = values.value(row);
                out.extend_from_slice(text.as_bytes());
                out.resize(out.len() + characters.saturating_sub(text.chars().count()), b' ');
            }
            Values::Bytea(values) => bytea::write(values.value(row), out),
            Values::Date(values) => datetime::write_date(values[row], out),
            Values::Time(values) => datetime::write_time(values[row], out),
            Values::Timestamp { values, zone } => datetime::write_timestamp(values[row], zone.as_ref(), out),
            Values::Interval(values) => interval::write_text(values[row], out),
            Values::Uuid(values) => uuid::write(values.value(row).try_into().expect("a uuid has 16 bytes"), out),
            Values::Array { offsets, elements, .. } => array::write_text(elements, element_rows(offsets, row), out),
        }
    }

    /// Appends the binary form of a row that is not NULL.
    pub fn write_binary(&self, row: usize, out: &mut Vec<u8>) {
        match &self.values {
            Values::Boolean(values) => out.push(values.value(row).into()),
            Values::SmallInt(values) => out.extend_from_slice(&values[row].to_be_bytes()),
            Values::Integer(values) => out.extend_from_slice(&values[row].to_be_bytes()),
            Values::BigInt(values) | Values::Time(values) => out.extend_from_slice(&values[row].to_be_bytes()),
            Values::Real { values, .. } => out.extend_from_slice(&values[row].to_be_bytes()),
            Values::Double { values, .. } => out.extend_from_slice(&values[row].to_be_bytes()),
            Values::Decimal { coefficients, scale } => {
                numeric::write_binary(Numeric::Finite { coefficient: coefficients[row], scale: *scale }, out);
            }
            Values::Numeric(values) => numeric::write_binary(Numeric::decode(values.value(row)), out),
            Values::Text(_) | Values::Padded { .. } => self.write_text(row, out),
            Values::Bytea(values) => out.extend_from_slice(values.value(row)),
            Values::Date(values) => out.extend_from_slice(&datetime::date_to_binary(values[row]).to_be_bytes()),
            Values::Timestamp { values, .. } => {
                out.extend_from_slice(&datetime::timestamp_to_binary(values[row]).to_be_bytes());
            }
            Values::Interval(values) => interval::write_binary(values[row], out),
            Values::Uuid(values) => out.extend_from_slice(values.value(row)),
            Values::Array { offsets, elements, element_oid } => {
                array::write_binary(elements, *element_oid, element_rows(offsets, row), out);
            }
        }
    }

    /// Appends a field of a DataRow message: a 32-bit length, which is -1 for NULL, and then the value.
    #[inline]
    pub fn write_field(&self, row: usize, format: Format, out: &mut Vec<u8>) {
        match format {
            _ if self.is_null(row) => out.extend_from_slice(&wire::NULL_FIELD),
            Format::Text => wire::write_field(out, |out| self.write_text(row, out)),
            Format::Binary => wire::write_field(out, |out| self.write_binary(row, out)),
        }
    }

    /// The text form as a string, or `None` for NULL.
    pub fn text(&self, row: usize) -> Option<String> {
        (!self.is_null(row)).then(|| {
            let mut text = Vec::new();
            self.write_text(row, &mut text);
            String::from_utf8(text).expect("the text form is UTF-8")
        })
    }
}

fn element_rows(offsets: &[i32], row: usize) -> Range<usize> {
    offsets[row] as usize..offsets[row + 1] as usize
}

fn natives<T: ArrowPrimitiveType>(array: &dyn Array) -> ScalarBuffer<T::Native> {
    array.as_primitive::<T>().values().clone()
}

impl Values {
    fn new(array: &dyn Array, sql_type: &SqlType, settings: &Settings) -> Result<Values> {
        let extra_digits = settings.extra_float_digits;
        Ok(match *sql_type {
            SqlType::Boolean => Values::Boolean(array.as_boolean().values().clone()),
            SqlType::SmallInt => Values::SmallInt(natives::<Int16Type>(array)),
            SqlType::Integer => Values::Integer(natives::<Int32Type>(array)),
            SqlType::BigInt => Values::BigInt(natives::<Int64Type>(array)),
            SqlType::Real => Values::Real { values: natives::<Float32Type>(array), extra_digits },
            SqlType::Double => Values::Double { values: natives::<Float64Type>(array), extra_digits },
            SqlType::Decimal { scale, .. } => Values::Decimal { coefficients: natives::<Decimal128Type>(array), scale },
            SqlType::Numeric => Values::Numeric(array.as_fixed_size_binary().clone()),
            SqlType::Char(Some(length)) => {
                Values::Padded { values: array.as_string().clone(), characters: length as usize }
            }
            SqlType::Text | SqlType::Varchar(_) | SqlType::Char(None) | SqlType::Unknown => {
                Values::Text(array.as_string().clone())
            }
            SqlType::Bytea => Values::Bytea(array.as_binary().clone()),
            SqlType::Date => Values::Date(natives::<Date32Type>(array)),
            SqlType::Time(_) => Values::Time(natives::<Time64MicrosecondType>(array)),
            SqlType::Timestamp(_) | SqlType::TimestampTz(_) => Values::Timestamp {
                values: natives::<TimestampMicrosecondType>(array),
                zone: matches!(sql_type, SqlType::TimestampTz(_)).then(|| settings.zone.clone()),
            },
            SqlType::Interval => Values::Interval(natives::<IntervalMonthDayNanoType>(array)),
            SqlType::Uuid => Values::Uuid(array.as_fixed_size_binary().clone()),
            SqlType::Array(ref element) => {
                let list = array.as_list::<i32>();
                let elements = Box::new(ColumnWriter::new(list.values(), element, settings)?);
                let element_oid = oid::type_oid(if **element == SqlType::Unknown { &SqlType::Text } else { element });
                Values::Array { offsets: list.offsets().clone(), elements, element_oid }
            }
        })
    }
}
