//! Reading and building Arrow lists whatever their type of element.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, ListArray, NullBufferBuilder};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::interleave;
use datafusion::arrow::datatypes::{DataType, Field};
use gridiron_shared::Result;

use crate::errors::OrOurs;
use crate::kernels::{Input, check_elements};

/// Where a row's elements are among the values of its list array. A NULL has none.
pub(crate) struct Elements(pub Range<usize>);

impl<'a> Input<'a> for Elements {
    fn reader(array: &'a dyn Array) -> impl Fn(usize) -> Self {
        let offsets = array.as_list::<i32>().value_offsets();
        move |row| Elements(if array.is_valid(row) { offsets[row] as usize..offsets[row + 1] as usize } else { 0..0 })
    }
}

pub(crate) fn list_type(element: &DataType) -> DataType {
    DataType::new_list(element.clone(), true)
}

pub(crate) fn element_type(list: &DataType) -> Option<&DataType> {
    if let DataType::List(field) = list { Some(field.data_type()) } else { None }
}

/// Builds lists from the values of `sources`. For each row, `pick` appends the source and the position of each
/// element, and says whether the row has a list at all.
pub(crate) fn build_lists(
    rows: usize,
    sources: &[&dyn Array],
    mut pick: impl FnMut(usize, &mut Vec<(usize, usize)>) -> Result<bool>,
) -> Result<ArrayRef> {
    // Picking each value at most once makes nothing larger than what is already held.
    let held: usize = sources.iter().map(|source| source.len()).sum();
    let mut picks = Vec::new();
    let mut offsets = vec![0];
    let mut nulls = NullBufferBuilder::new(rows);
    for row in 0..rows {
        nulls.append(pick(row, &mut picks)?);
        check_elements(picks.len().saturating_sub(held))?;
        offsets.push(picks.len() as i32);
    }
    let values = interleave(sources, &picks).or_ours()?;
    let field = Arc::new(Field::new_list_field(values.data_type().clone(), true));
    Ok(Arc::new(ListArray::new(field, OffsetBuffer::new(offsets.into()), values, nulls.finish())))
}
