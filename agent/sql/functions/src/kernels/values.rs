//! The Rust type that stands for each SQL type in a kernel, and how it is read from and written to Arrow.

use std::borrow::Cow;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BinaryBuilder, BooleanArray, FixedSizeBinaryArray, ListArray, NullBufferBuilder,
    PrimitiveArray, StringBuilder,
};
use datafusion::arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use datafusion::arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int16Type, Int32Type, Int64Type,
    IntervalMonthDayNano, IntervalMonthDayNanoType, Time64MicrosecondType, TimestampMicrosecondType,
};
use gridiron_shared::types::NUMERIC_BYTES;
use gridiron_shared::{Error, Result, SqlState, SqlType, bail};
use gridiron_values::Numeric;
use uuid::Uuid;

use crate::errors::OrOurs;
use crate::limits::{MAX_FUNCTION_BATCH_BYTES, MAX_FUNCTION_BATCH_ELEMENTS, MAX_FUNCTION_RESULT_BYTES};

pub(crate) trait Declared {
    fn sql_type() -> SqlType;
}

pub(crate) trait Input<'a>: Sized {
    fn reader(array: &'a dyn Array) -> impl Fn(usize) -> Self;
}

pub(crate) trait Output: Sized {
    fn collect(rows: usize, ty: &DataType, compute: impl FnMut(usize) -> Result<Option<Self>>) -> Result<ArrayRef>;
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Date(pub i32);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Time(pub i64);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Timestamp(pub i64);

#[derive(Clone, Copy, Debug)]
pub(crate) struct TimestampTz(pub i64);

/// The coefficient of a `numeric(p, s)`. A declared function that returns one gives a whole number.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Decimal(pub i128);

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Interval {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
}

impl Interval {
    pub fn out_of_range() -> Error {
        Error::new(SqlState::DATETIME_FIELD_OVERFLOW, "interval out of range")
    }

    pub fn from_arrow(value: IntervalMonthDayNano) -> Self {
        Interval { months: value.months, days: value.days, micros: value.nanoseconds / 1000 }
    }

    fn to_arrow(self) -> Result<IntervalMonthDayNano> {
        let nanoseconds = self.micros.checked_mul(1000).ok_or_else(|| {
            Interval::out_of_range().with_detail("The hours, minutes and seconds of an interval reach about 292 years.")
        })?;
        Ok(IntervalMonthDayNano::new(self.months, self.days, nanoseconds))
    }
}

macro_rules! declared {
    ($($rust:ty => $sql:expr,)*) => {
        $(impl Declared for $rust {
            fn sql_type() -> SqlType {
                $sql
            }
        })*
    };
}

declared! {
    bool => SqlType::Boolean,
    i16 => SqlType::SmallInt,
    i32 => SqlType::Integer,
    i64 => SqlType::BigInt,
    f32 => SqlType::Real,
    f64 => SqlType::Double,
    Decimal => SqlType::Decimal { precision: 19, scale: 0 },
    Numeric => SqlType::Numeric,
    &str => SqlType::Text,
    String => SqlType::Text,
    Cow<'_, str> => SqlType::Text,
    &[u8] => SqlType::Bytea,
    Vec<u8> => SqlType::Bytea,
    Date => SqlType::Date,
    Time => SqlType::Time(None),
    Timestamp => SqlType::Timestamp(None),
    TimestampTz => SqlType::TimestampTz(None),
    Interval => SqlType::Interval,
    Uuid => SqlType::Uuid,
}

macro_rules! primitives {
    ($($rust:ty as $arrow:ty: $read:expr, $write:expr;)*) => {$(
        impl<'a> Input<'a> for $rust {
            #[inline]
            fn reader(array: &'a dyn Array) -> impl Fn(usize) -> Self {
                let values: &[_] = array.as_primitive::<$arrow>().values();
                move |row| $read(values[row])
            }
        }

        impl Output for $rust {
            #[inline]
            fn collect(
                rows: usize,
                ty: &DataType,
                mut compute: impl FnMut(usize) -> Result<Option<Self>>,
            ) -> Result<ArrayRef> {
                let (values, nulls) = gather(rows, |row| compute(row)?.map($write).transpose())?;
                Ok(Arc::new(PrimitiveArray::<$arrow>::new(values.into(), nulls).with_data_type(ty.clone())))
            }
        }
    )*};
}

// Arrow orders floats by their bits, so every NaN must be the same positive one to be equal and greatest.
primitives! {
    i16 as Int16Type: i16::from, Ok;
    i32 as Int32Type: i32::from, Ok;
    i64 as Int64Type: i64::from, Ok;
    f32 as Float32Type: f32::from, |value: f32| Ok(if value.is_nan() { f32::NAN } else { value });
    f64 as Float64Type: f64::from, |value: f64| Ok(if value.is_nan() { f64::NAN } else { value });
    Decimal as Decimal128Type: Decimal, |value| crate::numbers::decimal::within_limit(value.0);
    Date as Date32Type: Date, |value| Ok(value.0);
    Time as Time64MicrosecondType: Time, |value| Ok(value.0);
    Timestamp as TimestampMicrosecondType: Timestamp, |value| Ok(value.0);
    TimestampTz as TimestampMicrosecondType: TimestampTz, |value| Ok(value.0);
    Interval as IntervalMonthDayNanoType: Interval::from_arrow, Interval::to_arrow;
}

/// The rows' values, with the default in place of a NULL, and which of them are NULL.
#[inline]
fn gather<T: Default + Copy>(
    rows: usize,
    mut compute: impl FnMut(usize) -> Result<Option<T>>,
) -> Result<(Vec<T>, Option<NullBuffer>)> {
    let mut values = vec![T::default(); rows];
    let mut validity: Option<Vec<bool>> = None;
    for (row, slot) in values.iter_mut().enumerate() {
        match compute(row)? {
            Some(value) => *slot = value,
            None => validity.get_or_insert_with(|| vec![true; rows])[row] = false,
        }
    }
    Ok((values, validity.map(|validity| pack(&validity).into())))
}

fn pack(bits: &[bool]) -> BooleanBuffer {
    BooleanBuffer::collect_bool(bits.len(), |index| bits[index])
}

impl<'a> Input<'a> for bool {
    fn reader(array: &'a dyn Array) -> impl Fn(usize) -> Self {
        let array = array.as_boolean();
        move |row| array.value(row)
    }
}

impl Output for bool {
    #[inline]
    fn collect(rows: usize, _: &DataType, compute: impl FnMut(usize) -> Result<Option<Self>>) -> Result<ArrayRef> {
        let (values, nulls) = gather(rows, compute)?;
        Ok(Arc::new(BooleanArray::new(pack(&values), nulls)))
    }
}

/// A `numeric(p, s)` is read as it is, so that it need not be cast first.
impl<'a> Input<'a> for Numeric {
    #[inline]
    fn reader(array: &'a dyn Array) -> impl Fn(usize) -> Self {
        let source = match array.as_primitive_opt::<Decimal128Type>() {
            Some(decimals) => Ok((&decimals.values()[..], decimals.scale() as u8)),
            None => Err(array.as_fixed_size_binary().value_data().as_chunks::<NUMERIC_BYTES>().0),
        };
        #[inline(always)]
        move |row| match source {
            // Only the slot of a NULL can be out of range.
            Ok((coefficients, scale)) => Numeric::new(coefficients[row], scale).unwrap_or(Numeric::NaN),
            Err(bare) => Numeric::decode(&bare[row]),
        }
    }
}

impl Output for Numeric {
    fn collect(rows: usize, _: &DataType, mut compute: impl FnMut(usize) -> Result<Option<Self>>) -> Result<ArrayRef> {
        fixed_width(gather(rows, |row| Ok(compute(row)?.map(Numeric::encode)))?)
    }
}

impl Output for Uuid {
    fn collect(rows: usize, _: &DataType, mut compute: impl FnMut(usize) -> Result<Option<Self>>) -> Result<ArrayRef> {
        fixed_width(gather(rows, |row| Ok(compute(row)?.map(Uuid::into_bytes)))?)
    }
}

fn fixed_width<const BYTES: usize>((values, nulls): (Vec<[u8; BYTES]>, Option<NullBuffer>)) -> Result<ArrayRef> {
    Ok(Arc::new(FixedSizeBinaryArray::try_new(BYTES as i32, values.into_flattened().into(), nulls).or_ours()?))
}

impl<'a> Input<'a> for &'a str {
    #[inline]
    fn reader(array: &'a dyn Array) -> impl Fn(usize) -> Self {
        let array = array.as_string::<i32>();
        move |row| array.value(row)
    }
}

/// Text is read as its UTF-8.
impl<'a> Input<'a> for &'a [u8] {
    #[inline]
    fn reader(array: &'a dyn Array) -> impl Fn(usize) -> Self {
        let source = array.as_binary_opt::<i32>().ok_or_else(|| array.as_string::<i32>());
        move |row| source.map_or_else(|text| text.value(row).as_bytes(), |bytes| bytes.value(row))
    }
}

macro_rules! variable_length {
    ($builder:ty: $($rust:ty),*) => {$(
        impl Output for $rust {
            fn collect(
                rows: usize,
                _: &DataType,
                mut compute: impl FnMut(usize) -> Result<Option<Self>>,
            ) -> Result<ArrayRef> {
                let mut builder = <$builder>::with_capacity(rows, rows * 8);
                for row in 0..rows {
                    let value = compute(row)?;
                    let bytes = check_size(value.as_ref().map_or(0, |value| value.len()))?;
                    if builder.values_slice().len() + bytes > MAX_FUNCTION_BATCH_BYTES {
                        return Err(too_large("the results of a function for one batch", MAX_FUNCTION_BATCH_BYTES));
                    }
                    builder.append_option(value);
                }
                Ok(Arc::new(builder.finish()))
            }
        }
    )*};
}

variable_length!(StringBuilder: &str, String, Cow<'_, str>);
variable_length!(BinaryBuilder: &[u8], Vec<u8>);

/// Refuses a text or bytea of this many bytes, before it is made.
#[inline]
pub(crate) fn check_size(bytes: usize) -> Result<usize> {
    if bytes > MAX_FUNCTION_RESULT_BYTES {
        return Err(too_large("the result of a function", MAX_FUNCTION_RESULT_BYTES));
    }
    Ok(bytes)
}

#[cold]
fn too_large(what: &str, limit_bytes: usize) -> Error {
    Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, format!("{what} would exceed the limit of {} MiB", limit_bytes >> 20))
}

/// Refuses arrays of this many elements in all, before they are made.
pub(crate) fn check_elements(elements: usize) -> Result<usize> {
    if elements > MAX_FUNCTION_BATCH_ELEMENTS {
        bail!(PROGRAM_LIMIT_EXCEEDED, "a function would exceed the limit of {MAX_FUNCTION_BATCH_ELEMENTS} elements");
    }
    Ok(elements)
}

impl<T: Declared> Declared for Vec<Option<T>> {
    fn sql_type() -> SqlType {
        SqlType::Array(Box::new(T::sql_type()))
    }
}

impl<T: Output> Output for Vec<Option<T>> {
    fn collect(rows: usize, ty: &DataType, mut compute: impl FnMut(usize) -> Result<Option<Self>>) -> Result<ArrayRef> {
        let DataType::List(field) = ty else { return Err(Error::internal("an array is not of a list type")) };
        let mut elements = Vec::new();
        let mut offsets = vec![0];
        let mut nulls = NullBufferBuilder::new(rows);
        for row in 0..rows {
            let array = compute(row)?;
            nulls.append(array.is_some());
            elements.extend(array.into_iter().flatten());
            offsets.push(check_elements(elements.len())? as i32);
        }
        let values = T::collect(elements.len(), field.data_type(), |index| Ok(elements[index].take()))?;
        Ok(Arc::new(ListArray::new(field.clone(), OffsetBuffer::new(offsets.into()), values, nulls.finish())))
    }
}
