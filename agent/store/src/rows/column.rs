//! A column as plain bytes, so that one piece of code copies, hashes and writes every type.

use std::borrow::Cow;
use std::ops::Range;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, downcast_primitive_array, make_array};
use arrow::buffer::{BooleanBuffer, Buffer};
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use gridiron_shared::{Error, Result, SqlType};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Layout {
    /// A byte for each row in a [`Column`], and a bit in Arrow.
    Boolean,
    Fixed(usize),
    Variable,
}

impl Layout {
    pub fn of(sql_type: &SqlType) -> Layout {
        match sql_type.arrow_type() {
            DataType::Boolean => Layout::Boolean,
            DataType::FixedSizeBinary(width) => Layout::Fixed(width as usize),
            other => other.primitive_width().map_or(Layout::Variable, Layout::Fixed),
        }
    }
}

/// The values of a [`Column`] or an Arrow array, without regard to NULLs.
#[derive(Clone, Copy)]
pub enum Values<'a> {
    Bits(&'a BooleanBuffer),
    Fixed { bytes: &'a [u8], width: usize },
    Variable { bytes: &'a [u8], offsets: &'a [i32] },
}

impl<'a> Values<'a> {
    pub fn of(array: &'a dyn Array) -> Result<Self> {
        Ok(downcast_primitive_array!(
            array => {
                let width = array.data_type().primitive_width().unwrap_or_default();
                Values::Fixed { bytes: array.values().inner(), width }
            }
            DataType::Boolean => Values::Bits(array.as_boolean().values()),
            DataType::FixedSizeBinary(width) => {
                Values::Fixed { bytes: array.as_fixed_size_binary().value_data(), width: *width as usize }
            }
            DataType::Utf8 => {
                let strings = array.as_string::<i32>();
                Values::Variable { bytes: strings.value_data(), offsets: strings.value_offsets() }
            }
            DataType::Binary => {
                let strings = array.as_binary::<i32>();
                Values::Variable { bytes: strings.value_data(), offsets: strings.value_offsets() }
            }
            other => return Err(Error::unsupported(format_args!("storing {other}"))),
        ))
    }

    #[inline]
    pub fn get(&self, row: usize) -> &'a [u8] {
        match *self {
            Values::Bits(bits) if bits.value(row) => &[1],
            Values::Bits(_) => &[0],
            Values::Fixed { bytes, width } => &bytes[row * width..][..width],
            Values::Variable { bytes, offsets } => &bytes[offsets[row] as usize..offsets[row + 1] as usize],
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Column {
    layout: Layout,
    /// A byte for each row up to the last NULL, which is 1 for a NULL.
    #[serde(with = "serde_bytes")]
    nulls: Vec<u8>,
    offsets: Vec<i32>,
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
}

impl Column {
    pub fn new(layout: Layout) -> Self {
        let offsets = if layout == Layout::Variable { vec![0] } else { Vec::new() };
        Column { layout, nulls: Vec::new(), offsets, bytes: Vec::new() }
    }

    pub fn layout(&self) -> Layout {
        self.layout
    }

    pub fn len(&self) -> usize {
        match self.values() {
            Values::Fixed { bytes, width } => bytes.len() / width,
            _ => self.offsets.len() - 1,
        }
    }

    pub fn size_bytes(&self) -> usize {
        self.nulls.len() + size_of_val(&*self.offsets) + self.bytes.len()
    }

    pub fn values(&self) -> Values<'_> {
        match self.layout {
            Layout::Boolean => Values::Fixed { bytes: &self.bytes, width: 1 },
            Layout::Fixed(width) => Values::Fixed { bytes: &self.bytes, width },
            Layout::Variable => Values::Variable { bytes: &self.bytes, offsets: &self.offsets },
        }
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.get(row) == Some(&1)
    }

    fn set_null(&mut self, row: usize) {
        self.nulls.resize(row, 0);
        self.nulls.push(1);
    }

    pub fn push(&mut self, value: Option<&[u8]>) {
        match value {
            Some(value) => self.bytes.extend_from_slice(value),
            None => {
                self.set_null(self.len());
                if let Values::Fixed { width, .. } = self.values() {
                    self.bytes.resize(self.bytes.len() + width, 0);
                }
            }
        }
        if self.layout == Layout::Variable {
            self.offsets.push(self.bytes.len() as i32);
        }
    }

    /// Appends these rows of `array`, which has the column's type.
    pub fn gather(&mut self, array: &dyn Array, rows: &[u32]) -> Result<()> {
        let values = Values::of(array)?;
        let rows = rows.iter().map(|&row| row as usize);
        let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
        match (values, nulls) {
            (Values::Fixed { bytes, width: 4 }, None) => self.gather_fixed::<4>(bytes, rows),
            (Values::Fixed { bytes, width: 8 }, None) => self.gather_fixed::<8>(bytes, rows),
            (Values::Fixed { bytes, width: 16 }, None) => self.gather_fixed::<16>(bytes, rows),
            _ => rows.for_each(|row| self.push(nulls.is_none_or(|nulls| nulls.is_valid(row)).then(|| values.get(row)))),
        }
        Ok(())
    }

    fn gather_fixed<const WIDTH: usize>(&mut self, bytes: &[u8], rows: impl ExactSizeIterator<Item = usize>) {
        let (source, start) = (bytes.as_chunks::<WIDTH>().0, self.bytes.len());
        self.bytes.resize(start + rows.len() * WIDTH, 0);
        for (value, row) in self.bytes[start..].as_chunks_mut::<WIDTH>().0.iter_mut().zip(rows) {
            *value = source[row];
        }
    }

    pub fn append(&mut self, other: &Column) {
        if !other.nulls.is_empty() {
            self.nulls.resize(self.len(), 0);
            self.nulls.extend_from_slice(&other.nulls);
        }
        let base = self.bytes.len() as i32;
        self.offsets.extend(other.offsets.iter().skip(1).map(|offset| base + offset));
        self.bytes.extend_from_slice(&other.bytes);
    }

    /// These rows as Arrow lays them out: validity, offsets and values, each empty where it is not needed.
    pub fn buffers(&self, rows: Range<usize>) -> [Cow<'_, [u8]>; 3] {
        let bits = |bit: &dyn Fn(usize) -> bool| {
            Cow::Owned(BooleanBuffer::collect_bool(rows.len(), |row| bit(rows.start + row)).values().to_vec())
        };
        let nulls = &self.nulls[rows.start.min(self.nulls.len())..rows.end.min(self.nulls.len())];
        let validity = if nulls.contains(&1) { bits(&|row| !self.is_null(row)) } else { Cow::default() };
        match self.layout {
            Layout::Boolean => [validity, Cow::default(), bits(&|row| self.bytes[row] == 1)],
            Layout::Fixed(width) => [validity, Cow::default(), self.bytes[rows.start * width..rows.end * width].into()],
            Layout::Variable => {
                let (start, end) = (self.offsets[rows.start], self.offsets[rows.end]);
                let offsets = self.offsets[rows.start..=rows.end].iter().flat_map(|at| (at - start).to_le_bytes());
                [validity, offsets.collect(), self.bytes[start as usize..end as usize].into()]
            }
        }
    }

    pub fn to_array(&self, sql_type: &SqlType, rows: Range<usize>) -> Result<ArrayRef> {
        let length = rows.len();
        let buffers = Buffers(self.buffers(rows).map(|bytes| Buffer::from_slice_ref(&*bytes)));
        buffers.into_array(sql_type, length).map_err(Error::internal)
    }
}

/// What [`Column::buffers`] gave, now owned by Arrow.
pub struct Buffers(pub [Buffer; 3]);

impl Buffers {
    /// Checks offsets and text, and copies nothing.
    pub fn into_array(self, sql_type: &SqlType, length: usize) -> Result<ArrayRef, ArrowError> {
        let [validity, offsets, values] = self.0;
        let validity = Some(validity).filter(|bits| !bits.is_empty());
        let buffers = if offsets.is_empty() { vec![values] } else { vec![offsets, values] };
        ArrayData::try_new(sql_type.arrow_type(), length, validity, 0, buffers, Vec::new()).map(make_array)
    }
}
