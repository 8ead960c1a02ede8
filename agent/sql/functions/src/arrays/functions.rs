//! The kernels of array functions and operators.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, ListArray, UInt32Array, make_comparator};
use datafusion::arrow::compute::{SortOptions, take};
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::row::{RowConverter, SortField};
use gridiron_shared::{Error, Result, SqlState};

use super::{Elements, build_lists, element_type, list_type};
use crate::errors::OrOurs;
use crate::kernels::{Batch, CATALOG, Catalog, Returns, reader};
use crate::text::{assembly, strings};
use crate::types::comparable_array;

pub(super) fn register(catalog: &mut Catalog) {
    let (integer, text, boolean) = (
        || Returns::Always(DataType::Int32),
        || Returns::Always(DataType::Utf8),
        || Returns::Always(DataType::Boolean),
    );
    catalog.kernel("array", Returns::Last, construct);
    catalog.kernel("subscript", Returns::Derived(|types| element_type(types.first()?).cloned()), subscript);
    catalog.kernel("slice", Returns::First, slice);
    catalog.kernel("trim_array", Returns::First, trim);
    catalog.kernel("cardinality", integer(), |batch| measure(batch, |length| Some(length as i32)));
    catalog.kernel("array_length", integer(), |batch| measure(batch, |length| (length > 0).then_some(length as i32)));
    catalog.kernel("array_lower", integer(), |batch| measure(batch, |length| (length > 0).then_some(1)));
    catalog
        .kernel("array_dims", text(), |batch| measure(batch, |length| (length > 0).then(|| format!("[1:{length}]"))));
    catalog.kernel("array_cat", Returns::First, concatenate);
    catalog.kernel("array_append", Returns::First, |batch| extend(batch, false));
    catalog.kernel("array_prepend", Returns::First, |batch| extend(batch, true));
    catalog.kernel("array_remove", Returns::First, replace);
    catalog.kernel("array_replace", Returns::First, replace);
    catalog.kernel("array_position", integer(), |batch| search(batch, |positions| positions.next()));
    catalog.kernel("array_positions", Returns::Always(list_type(&DataType::Int32)), |batch| {
        search(batch, |positions| Some(positions.map(Some).collect::<Vec<_>>()))
    });
    catalog.kernel("array_contains", boolean(), |batch| compare_sets(batch, true));
    catalog.kernel("array_overlaps", boolean(), |batch| compare_sets(batch, false));
    catalog.kernel("array_to_string", text(), to_string);
    catalog.kernel("string_to_array", Returns::Always(list_type(&DataType::Utf8)), from_string);
    catalog.kernel("quantified", boolean(), quantified);
    catalog.kernel("map_elements", Returns::Last, map_elements);
}

/// An argument that is an array.
struct Arrays<'a> {
    lists: &'a ArrayRef,
    values: &'a ArrayRef,
}

impl<'a> Arrays<'a> {
    fn new(lists: &'a ArrayRef) -> Self {
        Arrays { lists, values: lists.as_list::<i32>().values() }
    }

    fn elements(&self, row: usize) -> Range<usize> {
        reader::<Elements>(self.lists)(row).0
    }

    fn picks(&self, source: usize, row: usize) -> impl Iterator<Item = (usize, usize)> {
        self.elements(row).map(move |position| (source, position))
    }

    fn exists(&self, row: usize) -> bool {
        self.lists.is_valid(Batch::position(self.lists, row))
    }

    /// Compares the value of a row with the element at a position. NULLs are equal.
    fn comparator(&self, value: &'a ArrayRef) -> Result<impl Fn(usize, usize) -> Ordering> {
        let compare =
            make_comparator(&comparable_array(value)?, &comparable_array(self.values)?, SortOptions::default())
                .or_ours()?;
        Ok(move |row, position| compare(Batch::position(value, row), position))
    }
}

fn construct(batch: &Batch) -> Result<ArrayRef> {
    let Some((witness, elements)) = batch.arguments.split_last() else {
        return Err(Error::internal("an array has no type"));
    };
    let sources: Vec<&dyn Array> = elements.iter().chain([Arrays::new(witness).values]).map(AsRef::as_ref).collect();
    build_lists(batch.rows, &sources, |row, picks| {
        picks.extend(elements.iter().map(|element| Batch::position(element, row)).enumerate());
        Ok(true)
    })
}

fn subscript(batch: &Batch) -> Result<ArrayRef> {
    let [arrays, index] = batch.leading()?;
    let (arrays, index) = (Arrays::new(arrays), Batch::optional::<i32>(index));
    let position = |row| Some(arrays.elements(row).nth(usize::try_from(index(row)?).ok()?.checked_sub(1)?)? as u32);
    take(arrays.values, &(0..batch.rows).map(position).collect::<UInt32Array>(), None).or_ours()
}

fn slice(batch: &Batch) -> Result<ArrayRef> {
    let [arrays, from, to] = batch.leading()?;
    let (arrays, from, to) = (Arrays::new(arrays), Batch::optional::<i32>(from), Batch::optional::<i32>(to));
    build_lists(batch.rows, &[arrays.values], |row, picks| {
        let Some((from, to)) = from(row).zip(to(row)) else { return Ok(false) };
        picks.extend(arrays.picks(0, row).take(to.max(0) as usize).skip(from.max(1) as usize - 1));
        Ok(arrays.exists(row))
    })
}

fn trim(batch: &Batch) -> Result<ArrayRef> {
    let [arrays, count] = batch.leading()?;
    let (arrays, count) = (Arrays::new(arrays), Batch::optional::<i32>(count));
    build_lists(batch.rows, &[arrays.values], |row, picks| {
        let Some(count) = count(row).filter(|_| arrays.exists(row)) else { return Ok(false) };
        let length = arrays.elements(row).len();
        let kept = usize::try_from(count).ok().and_then(|count| length.checked_sub(count)).ok_or_else(|| {
            Error::new(SqlState(*b"2202E"), format!("number of elements to trim must be between 0 and {length}"))
        })?;
        picks.extend(arrays.picks(0, row).take(kept));
        Ok(true)
    })
}

/// A function of an array's length. A second argument names a dimension, and only the first exists.
fn measure<T: crate::kernels::Output>(batch: &Batch, describe: fn(usize) -> Option<T>) -> Result<ArrayRef> {
    let arrays = Arrays::new(&batch.leading::<1>()?[0]);
    let dimension = batch.arguments.get(1).map(reader::<i32>);
    batch.strict(|row| {
        Ok(describe(arrays.elements(row).len())
            .filter(|_| dimension.as_ref().is_none_or(|dimension| dimension(row) == 1)))
    })
}

fn concatenate(batch: &Batch) -> Result<ArrayRef> {
    let [left, right] = batch.leading()?.each_ref().map(Arrays::new);
    build_lists(batch.rows, &[left.values, right.values], |row, picks| {
        picks.extend(left.picks(0, row).chain(right.picks(1, row)));
        Ok(left.exists(row) || right.exists(row))
    })
}

fn extend(batch: &Batch, at_front: bool) -> Result<ArrayRef> {
    let [arrays, value] = batch.leading()?;
    let arrays = Arrays::new(arrays);
    build_lists(batch.rows, &[arrays.values, value], |row, picks| {
        let start = picks.len();
        picks.extend(arrays.picks(0, row));
        picks.insert(if at_front { start } else { picks.len() }, (1, Batch::position(value, row)));
        Ok(true)
    })
}

/// Replaces the elements that equal the second argument with the third, or with nothing.
fn replace(batch: &Batch) -> Result<ArrayRef> {
    let [arrays, old] = batch.leading()?;
    let (arrays, new) = (Arrays::new(arrays), batch.arguments.get(2));
    let compare = arrays.comparator(old)?;
    build_lists(batch.rows, &[arrays.values, new.unwrap_or(old)], |row, picks| {
        let replacement = new.map(|new| (1, Batch::position(new, row)));
        picks.extend(
            arrays.picks(0, row).filter_map(|kept| if compare(row, kept.1).is_eq() { replacement } else { Some(kept) }),
        );
        Ok(arrays.exists(row))
    })
}

fn search<T: crate::kernels::Output>(
    batch: &Batch,
    report: fn(&mut dyn Iterator<Item = i32>) -> Option<T>,
) -> Result<ArrayRef> {
    let [arrays, value] = batch.leading()?;
    let arrays = Arrays::new(arrays);
    let compare = arrays.comparator(value)?;
    batch.strict_in(&batch.arguments[..1], |row| {
        let matching = arrays.elements(row).zip(1..).filter(|(position, _)| compare(row, *position).is_eq());
        Ok(report(&mut matching.map(|(_, subscript)| subscript)))
    })
}

/// Whether the first array has all of the second's elements, or any. A NULL equals nothing.
fn compare_sets(batch: &Batch, needs_all: bool) -> Result<ArrayRef> {
    let [left, right] = batch.leading()?.each_ref().map(Arrays::new);
    let (left_keys, right_keys) = (comparable_array(left.values)?, comparable_array(right.values)?);
    let converter = RowConverter::new(vec![SortField::new(left_keys.data_type().clone())]).or_ours()?;
    let (left_keys, right_keys) =
        (converter.convert_columns(&[left_keys]).or_ours()?, converter.convert_columns(&[right_keys]).or_ours()?);
    batch.strict(|row| {
        let present: HashSet<&[u8]> = left.elements(row).map(|position| left_keys.row(position).data()).collect();
        let is_present =
            |position| right.values.is_valid(position) && present.contains(right_keys.row(position).data());
        Ok(Some(if needs_all { right.elements(row).all(is_present) } else { right.elements(row).any(is_present) }))
    })
}

fn to_string(batch: &Batch) -> Result<ArrayRef> {
    let required @ [arrays, separator] = batch.leading()?;
    let (arrays, separator) = (Arrays::new(arrays), reader::<&str>(separator));
    let null = batch.arguments.get(2).map(Batch::optional::<&str>);
    let element = Batch::optional::<&str>(arrays.values);
    batch.strict_in(required, |row| {
        let null = null.as_ref().and_then(|null| null(row));
        assembly::join(arrays.elements(row).filter_map(|position| element(position).or(null)), separator(row)).map(Some)
    })
}

fn from_string(batch: &Batch) -> Result<ArrayRef> {
    let [text, delimiter] = batch.leading()?;
    let (text, delimiter) = (reader::<&str>(text), Batch::optional::<&str>(delimiter));
    let null = batch.arguments.get(2).map(Batch::optional::<&str>);
    batch.strict_in(&batch.arguments[..1], |row| {
        strings::split(text(row), delimiter(row), null.as_ref().and_then(|null| null(row))).map(Some)
    })
}

fn quantified(batch: &Batch) -> Result<ArrayRef> {
    let [value, arrays, operator, all] = batch.leading()?;
    let (arrays, all) = (Arrays::new(arrays), reader::<bool>(all)(0));
    let compare = arrays.comparator(value)?;
    let holds = match reader::<&str>(operator)(0) {
        "=" => Ordering::is_eq,
        "<" => Ordering::is_lt,
        "<=" => Ordering::is_le,
        ">" => Ordering::is_gt,
        ">=" => Ordering::is_ge,
        _ => Ordering::is_ne,
    };
    batch.strict_in(&batch.arguments[1..2], |row| {
        let is_known = |position| value.is_valid(Batch::position(value, row)) && arrays.values.is_valid(position);
        if arrays.elements(row).any(|position| is_known(position) && holds(compare(row, position)) != all) {
            return Ok(Some(!all));
        }
        Ok(arrays.elements(row).all(is_known).then_some(all))
    })
}

/// Runs the kernel that the second argument names on the elements, with the arguments that follow.
fn map_elements(batch: &Batch) -> Result<ArrayRef> {
    let ([arrays, name, rest @ .., _], DataType::List(field)) = (batch.arguments.as_slice(), &batch.result_type) else {
        return Err(Error::internal("a function of elements is malformed"));
    };
    // A list's values may include some that no row has, on which the kernel must not fail.
    let arrays = Arrays::new(arrays);
    let compact = build_lists(batch.rows, &[arrays.values], |row, picks| {
        picks.extend(arrays.picks(0, row));
        Ok(arrays.exists(row))
    })?;
    let (_, offsets, values, nulls) = compact.as_list::<i32>().clone().into_parts();
    let elements =
        Batch { rows: values.len(), arguments: [&[values], rest].concat(), result_type: field.data_type().clone() };
    let mapped = CATALOG.run(reader::<&str>(name)(0), &elements)?;
    Ok(Arc::new(ListArray::new(field.clone(), offsets, mapped, nulls)))
}
