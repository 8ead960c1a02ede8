//! The arguments of one call of a kernel.

use datafusion::arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::DataType;
use gridiron_shared::{Error, Result};
use gridiron_values::Zone;

use super::{Input, Output};
use crate::errors::OrOurs;

/// Each argument has `rows` values, or one value that stands for every row.
pub(crate) struct Batch {
    pub arguments: Vec<ArrayRef>,
    pub rows: usize,
    pub result_type: DataType,
}

impl Batch {
    pub fn leading<const COUNT: usize>(&self) -> Result<&[ArrayRef; COUNT]> {
        self.arguments.first_chunk().ok_or_else(|| Error::internal("a function has too few arguments"))
    }

    /// The connection's time zone, which is the last argument of the kernels that need it.
    pub fn zone(&self) -> Result<Zone> {
        let name = self.arguments.last().ok_or_else(|| Error::internal("a function has no time zone"))?;
        Zone::parse(name.as_string::<i32>().value(0))
    }

    /// An argument with a value for each row.
    pub fn expand(&self, argument: &ArrayRef) -> Result<ArrayRef> {
        if argument.len() == self.rows {
            return Ok(argument.clone());
        }
        take(argument, &UInt32Array::from(vec![0; self.rows]), None).or_ours()
    }

    /// The rows in which any of these arguments is NULL.
    pub fn nulls(&self, arguments: &[ArrayRef]) -> Option<NullBuffer> {
        arguments.iter().filter(|argument| argument.null_count() > 0).fold(None, |nulls, argument| {
            if argument.len() == self.rows {
                NullBuffer::union(nulls.as_ref(), argument.nulls())
            } else {
                Some(NullBuffer::new_null(self.rows))
            }
        })
    }

    /// Computes the rows in which no argument is NULL.
    #[inline]
    pub fn strict<T: Output>(&self, compute: impl FnMut(usize) -> Result<Option<T>>) -> Result<ArrayRef> {
        self.strict_in(&self.arguments, compute)
    }

    /// Computes the rows in which none of `required` is NULL.
    #[inline]
    pub fn strict_in<T: Output>(
        &self,
        required: &[ArrayRef],
        mut compute: impl FnMut(usize) -> Result<Option<T>>,
    ) -> Result<ArrayRef> {
        let nulls = self.nulls(required);
        T::collect(self.rows, &self.result_type, |row| match &nulls {
            Some(nulls) if nulls.is_null(row) => Ok(None),
            _ => compute(row),
        })
    }

    /// Where an argument keeps a row's value.
    #[inline]
    pub fn position(argument: &dyn Array, row: usize) -> usize {
        if argument.len() == 1 { 0 } else { row }
    }

    /// Reads an argument that may be NULL.
    pub fn optional<'a, T: Input<'a>>(argument: &'a ArrayRef) -> impl Fn(usize) -> Option<T> {
        let read = reader::<T>(argument);
        move |row| argument.is_valid(Batch::position(argument, row)).then(|| read(row))
    }
}

/// Reads an argument by row.
#[inline]
pub(crate) fn reader<'a, T: Input<'a>>(argument: &'a ArrayRef) -> impl Fn(usize) -> T {
    let mask = if argument.len() == 1 { 0 } else { usize::MAX };
    let read = T::reader(argument.as_ref());
    #[inline(always)]
    move |row| read(row & mask)
}

/// What was made of the last row's text argument, which is nearly always the same in the next row.
pub(crate) struct Memo<'a, T>(Option<(&'a str, T)>);

impl<T> Default for Memo<'_, T> {
    fn default() -> Self {
        Memo(None)
    }
}

impl<'a, T> Memo<'a, T> {
    #[inline]
    pub fn get(&mut self, text: &'a str, parse: impl FnOnce(&str) -> Result<T>) -> Result<&T> {
        self.0.take_if(|(last, _)| !std::ptr::eq(*last, text) && *last != text);
        let entry = match &mut self.0 {
            Some(entry) => entry,
            empty => empty.insert((text, parse(text)?)),
        };
        Ok(&entry.1)
    }
}
