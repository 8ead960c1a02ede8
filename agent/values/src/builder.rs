//! Reads values into an Arrow array.

use std::sync::Arc;

use arrow::array::{ArrayData, ArrayRef, BooleanArray, NullBufferBuilder, make_array};
use arrow::buffer::MutableBuffer;
use arrow::datatypes::{ArrowNativeType, DataType};
use gridiron_shared::{Result, SqlType, bail};

use crate::calendar::{round_time, round_timestamp};
use crate::numeric::{binary_as_text, parse_decimal};
use crate::wire::Reader;
use crate::{
    Format, Numeric, Settings, array, bytea, checked_text, datetime, float, integer, interval, parse_boolean,
    parse_interval, string, uuid,
};

/// Builds an array of [`SqlType::arrow_type`], applying the type's modifiers as an assignment does. After an error it
/// is of no further use.
pub struct ColumnBuilder {
    sql_type: SqlType,
    settings: Settings,
    slots: Slots,
    /// The elements of an array type.
    elements: Option<Box<ColumnBuilder>>,
}

/// The buffers of an Arrow array of any type.
struct Slots {
    rows: usize,
    /// The values, with a byte for each boolean.
    values: MutableBuffer,
    /// The bytes of one value, or 0 where they vary and `offsets` says where each ends.
    width: usize,
    offsets: Vec<i32>,
    /// It reaches only to the last NULL, so that other values cost nothing here.
    nulls: NullBufferBuilder,
}

impl ColumnBuilder {
    pub fn new(sql_type: &SqlType, settings: &Settings, capacity: usize) -> Self {
        let width = match sql_type.arrow_type() {
            DataType::Boolean => 1,
            DataType::FixedSizeBinary(width) => width as usize,
            other => other.primitive_width().unwrap_or(0),
        };
        let mut offsets = Vec::new();
        if width == 0 {
            offsets.reserve(capacity + 1);
            offsets.push(0);
        }
        let values = MutableBuffer::with_capacity(capacity * width);
        let slots = Slots { rows: 0, values, width, offsets, nulls: NullBufferBuilder::new(capacity) };
        let elements = match sql_type {
            SqlType::Array(element) => Some(Box::new(ColumnBuilder::new(element, settings, 0))),
            _ => None,
        };
        ColumnBuilder { sql_type: sql_type.clone(), settings: settings.clone(), slots, elements }
    }

    /// Reads one value, as for a literal or a parameter, into an array of one row. `None` is NULL.
    pub fn single(sql_type: &SqlType, settings: &Settings, format: Format, value: Option<&[u8]>) -> Result<ArrayRef> {
        let mut builder = ColumnBuilder::new(sql_type, settings, 1);
        match format {
            Format::Text => builder.extend_text([value.map(checked_text).transpose()?])?,
            Format::Binary => builder.push_field(value)?,
        }
        Ok(builder.finish())
    }

    /// How many values it has taken. After an error, that is the position of the one at fault.
    pub fn rows(&self) -> usize {
        self.slots.rows
    }

    /// Reads one value. Text from a client must have been through [`checked_text`].
    pub fn push_text(&mut self, text: &str) -> Result<()> {
        self.extend_text([Some(text)])
    }

    /// Reads many values in one loop that is compiled for the type. `None` is NULL.
    pub fn extend_text<'a>(&mut self, texts: impl IntoIterator<Item = Option<&'a str>>) -> Result<()> {
        let ColumnBuilder { sql_type, settings, slots, elements } = self;
        match *sql_type {
            SqlType::Boolean => slots.extend_native(texts, |text| parse_boolean(text).map(u8::from)),
            SqlType::SmallInt => slots.extend_native(texts, |text| integer::parse::<i16>(text, sql_type)),
            SqlType::Integer => slots.extend_native(texts, |text| integer::parse::<i32>(text, sql_type)),
            SqlType::BigInt => slots.extend_native(texts, |text| integer::parse::<i64>(text, sql_type)),
            SqlType::Real => slots.extend_native(texts, float::parse::<f32>),
            SqlType::Double => slots.extend_native(texts, float::parse::<f64>),
            SqlType::Decimal { precision, scale } => {
                slots.extend_native(texts, |text| parse_decimal(text, precision, scale))
            }
            SqlType::Numeric => slots.extend(texts, |slots, text| slots.push_fixed(&Numeric::parse(text)?.encode())),
            SqlType::Text | SqlType::Varchar(_) | SqlType::Char(_) | SqlType::Unknown => {
                slots.extend(texts, |slots, text| slots.push_varying(string::fit(text, sql_type)?.as_bytes()))
            }
            SqlType::Bytea => slots.extend(texts, |slots, text| slots.push_varying(&bytea::parse(text)?)),
            SqlType::Date => slots.extend_native(texts, |text| datetime::parse_date(text, settings)),
            SqlType::Time(decimals) => {
                slots.extend_native(texts, |text| Ok(round_time(datetime::parse_time(text, settings)?, decimals)))
            }
            SqlType::Timestamp(decimals) => slots
                .extend_native(texts, |text| Ok(round_timestamp(datetime::parse_timestamp(text, settings)?, decimals))),
            SqlType::TimestampTz(decimals) => slots.extend_native(texts, |text| {
                Ok(round_timestamp(datetime::parse_timestamp_with_zone(text, settings)?, decimals))
            }),
            SqlType::Interval => slots.extend_native(texts, |text| parse_interval(text, None, None)),
            SqlType::Uuid => slots.extend(texts, |slots, text| slots.push_fixed(&uuid::parse(text)?)),
            SqlType::Array(_) => slots.extend(texts, |slots, text| {
                let elements = elements.as_mut().expect("an array has elements");
                elements.push_elements(text)?;
                slots.push_offset(elements.rows())
            }),
        }
    }

    fn push_elements(&mut self, array_text: &str) -> Result<()> {
        array::parse(array_text, |element| self.extend_text([element]))
    }

    pub fn push_binary(&mut self, bytes: &[u8]) -> Result<()> {
        let ColumnBuilder { sql_type, slots, elements, .. } = self;
        let mut reader = Reader(bytes);
        match *sql_type {
            SqlType::Boolean => slots.values.push(u8::from(reader.take()? != [0])),
            SqlType::SmallInt => slots.values.push(reader.i16()?),
            SqlType::Integer => slots.values.push(reader.i32()?),
            SqlType::BigInt => slots.values.push(reader.i64()?),
            SqlType::Real => slots.values.push(float::canonical(f32::from_be_bytes(reader.take()?))),
            SqlType::Double => slots.values.push(float::canonical(f64::from_be_bytes(reader.take()?))),
            SqlType::Decimal { precision, scale } => {
                slots.values.push(parse_decimal(&binary_as_text(&mut reader)?, precision, scale)?);
            }
            SqlType::Numeric => slots.push_fixed(&Numeric::parse(&binary_as_text(&mut reader)?)?.encode())?,
            SqlType::Text | SqlType::Varchar(_) | SqlType::Char(_) | SqlType::Unknown => {
                slots.push_varying(string::fit(checked_text(reader.rest())?, sql_type)?.as_bytes())?;
            }
            SqlType::Bytea => slots.push_varying(reader.rest())?,
            SqlType::Date => slots.values.push(datetime::date_from_binary(reader.i32()?)?),
            SqlType::Time(decimals) => {
                slots.values.push(round_time(datetime::time_from_binary(reader.i64()?)?, decimals))
            }
            SqlType::Timestamp(decimals) | SqlType::TimestampTz(decimals) => {
                slots.values.push(round_timestamp(datetime::timestamp_from_binary(reader.i64()?)?, decimals));
            }
            SqlType::Interval => slots.values.push(interval::read_binary(&mut reader)?),
            SqlType::Uuid => slots.push_fixed(&reader.take::<16>()?)?,
            SqlType::Array(ref element_type) => {
                let elements = elements.as_mut().expect("an array has elements");
                array::read_binary(&mut reader, element_type, |element| elements.push_field(element))?;
                slots.push_offset(elements.rows())?;
            }
        }
        reader.finish()?;
        slots.rows += 1;
        Ok(())
    }

    /// Reads a binary value or NULL.
    pub(crate) fn push_field(&mut self, field: Option<&[u8]>) -> Result<()> {
        match field {
            Some(bytes) => self.push_binary(bytes)?,
            None => self.push_null(),
        }
        Ok(())
    }

    pub fn push_null(&mut self) {
        self.slots.push_null();
    }

    pub fn finish(self) -> ArrayRef {
        let Slots { rows, values, width, offsets, mut nulls } = self.slots;
        nulls.append_n_non_nulls(rows - nulls.len());
        if self.sql_type == SqlType::Boolean {
            return Arc::new(BooleanArray::new(values[..rows].iter().map(|&byte| byte != 0).collect(), nulls.finish()));
        }
        let data = ArrayData::builder(self.sql_type.arrow_type()).len(rows).nulls(nulls.finish());
        let data = match self.elements {
            Some(elements) => data.add_buffer(offsets.into()).add_child_data(elements.finish().to_data()),
            None if width == 0 => data.add_buffer(offsets.into()).add_buffer(values.into()),
            None => data.add_buffer(values.into()),
        };
        make_array(data.build().expect("the buffers are laid out for the type"))
    }
}

impl Slots {
    /// Kept out of line, so that each type's loop has the registers to itself.
    #[inline(never)]
    fn extend<'a>(
        &mut self,
        texts: impl IntoIterator<Item = Option<&'a str>>,
        mut push: impl FnMut(&mut Slots, &str) -> Result<()>,
    ) -> Result<()> {
        for text in texts {
            match text {
                Some(text) => {
                    push(self, text)?;
                    self.rows += 1;
                }
                None => self.push_null(),
            }
        }
        Ok(())
    }

    fn extend_native<'a, T: ArrowNativeType>(
        &mut self,
        texts: impl IntoIterator<Item = Option<&'a str>>,
        parse: impl Fn(&str) -> Result<T>,
    ) -> Result<()> {
        self.extend(texts, |slots, text| {
            slots.values.push(parse(text)?);
            Ok(())
        })
    }

    #[inline(always)]
    fn push_fixed(&mut self, bytes: &[u8]) -> Result<()> {
        self.values.extend_from_slice(bytes);
        Ok(())
    }

    #[inline(always)]
    fn push_varying(&mut self, bytes: &[u8]) -> Result<()> {
        self.push_offset(self.values.len() + bytes.len())?;
        self.push_fixed(bytes)
    }

    #[inline(always)]
    fn push_offset(&mut self, end: usize) -> Result<()> {
        let Ok(end) = i32::try_from(end) else {
            bail!(PROGRAM_LIMIT_EXCEEDED, "the values of one column in one batch of rows exceed 2 GiB");
        };
        self.offsets.push(end);
        Ok(())
    }

    fn push_null(&mut self) {
        self.nulls.append_n_non_nulls(self.rows - self.nulls.len());
        self.nulls.append_null();
        self.values.extend_zeros(self.width);
        self.offsets.extend(self.offsets.last().copied());
        self.rows += 1;
    }
}
