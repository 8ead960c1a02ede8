//! Checks of the rows given to an insert, and the errors that name one.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray};
use gridiron_shared::limits::MAX_ROW_BYTES;
use gridiron_shared::{Error, SqlState, Table};
use gridiron_values::{ColumnWriter, Settings, excerpt};

/// Rows are sent on in slices of about this size, which keeps messages and segments within their limits.
const SLICE_BYTES: usize = 16 << 20;
const SLICE_ROWS: usize = 1 << 20;

/// An error, and the place of the row that caused it.
pub type Fault = (usize, Error);

pub fn check_nulls(table: &Table, arrays: &[ArrayRef]) -> Result<(), Fault> {
    let required = arrays
        .iter()
        .enumerate()
        .filter(|(place, _)| !table.columns[*place].nullable || table.primary_key.contains(place));
    let first_null =
        |array: &ArrayRef| array.nulls().filter(|nulls| nulls.null_count() > 0)?.iter().position(|valid| !valid);
    let Some((row, column)) = required.filter_map(|(place, array)| Some((first_null(array)?, place))).min() else {
        return Ok(());
    };
    let (column, name) = (&table.columns[column].name, &table.name);
    let message = format!("null value in column \"{column}\" of relation \"{name}\" violates not-null constraint");
    let detail = format!("Failing row contains ({}).", values(table, arrays, 0..arrays.len(), row));
    Err((
        row,
        Error::new(SqlState::NOT_NULL_VIOLATION, message).with_detail(detail).with_table(name).with_column(column),
    ))
}

pub fn repeated_key(table: &Table, arrays: &[ArrayRef], row: usize) -> Error {
    let names: Vec<_> = table.primary_key.iter().map(|&column| table.columns[column].name.as_str()).collect();
    let (names, key) = (names.join(", "), values(table, arrays, table.primary_key.iter().copied(), row));
    let message = format!("duplicate key value violates unique constraint \"{}\"", table.primary_key_name);
    Error::new(SqlState::UNIQUE_VIOLATION, message)
        .with_detail(format!("Key ({names})=({key}) already exists."))
        .with_table(&table.name)
        .with_column(names)
        .with_constraint(&table.primary_key_name)
}

fn values(table: &Table, arrays: &[ArrayRef], columns: impl Iterator<Item = usize>, row: usize) -> String {
    let text = |column: usize| {
        let writer = ColumnWriter::new(&arrays[column], &table.columns[column].sql_type, &Settings::default());
        let text = writer.ok().and_then(|writer| writer.text(row)).unwrap_or_else(|| "null".to_owned());
        excerpt(&text).into_owned()
    };
    columns.map(text).collect::<Vec<_>>().join(", ")
}

/// Cuts the rows into slices, and refuses a row that is too large.
pub fn slices(arrays: &[ArrayRef], rows: usize) -> Result<Vec<Range<usize>>, Fault> {
    let offsets = arrays.iter().filter_map(|array| {
        let text = array.as_string_opt::<i32>().map(|text| text.value_offsets());
        text.or_else(|| Some(array.as_binary_opt::<i32>()?.value_offsets()))
    });
    let offsets: Vec<&[i32]> = offsets.collect();
    let fixed: usize = arrays.iter().map(|array| array.data_type().primitive_width().unwrap_or(8)).sum();
    let bytes = |range: Range<usize>| {
        fixed * range.len()
            + offsets.iter().map(|offsets| (offsets[range.end] - offsets[range.start]) as usize).sum::<usize>()
    };
    let mut slices = Vec::new();
    let mut start = 0;
    while start < rows {
        let mut length = SLICE_ROWS.min(rows - start);
        while length > 1 && bytes(start..start + length) > SLICE_BYTES {
            length = length.div_ceil(2);
        }
        let size = bytes(start..start + length);
        if size > MAX_ROW_BYTES {
            let message = format!("row is too big: size {size}, maximum size {MAX_ROW_BYTES}");
            return Err((start, Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message)));
        }
        slices.push(start..start + length);
        start += length;
    }
    Ok(slices)
}
