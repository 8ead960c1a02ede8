//! The scalar functions that work on a group's values once they are gathered into an array.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, StructArray, UInt32Array, make_comparator, new_null_array};
use datafusion::arrow::compute::{SortOptions, cast, take};
use datafusion::arrow::datatypes::{DataType, Field, Fields};
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::logical_expr::{EmitTo, Expr, lit};
use gridiron_shared::{Error, Result, bail};

use super::SortKey;
use super::accumulators::Reduction;
use super::reducers::REDUCTIONS;
use crate::arrays::{Elements, build_lists, element_type, list_type};
use crate::comparable;
use crate::errors::OrOurs;
use crate::kernels::{Batch, Catalog, Input, Interval, Output, Returns, apply, check_size, reader};
use crate::types::comparable_array;

pub(super) fn register(catalog: &mut Catalog) {
    let values_of_pairs = |types: &[DataType]| match element_type(types.first()?)? {
        DataType::Struct(fields) => Some(list_type(fields.first()?.data_type())),
        _ => None,
    };
    catalog.kernel("pair", Returns::Derived(|types| Some(DataType::Struct(pair_fields(types.iter())))), pair);
    catalog.kernel("sort_key", Returns::Always(DataType::Binary), encode_keys);
    catalog.kernel("arrange", Returns::Derived(values_of_pairs), arrange);
    catalog.kernel("reduce_array", Returns::Last, reduce_array);
    catalog.kernel("join_pairs", Returns::Last, join_pairs);
    catalog.kernel("mode", Returns::Derived(|types| element_type(types.first()?).cloned()), mode);
    catalog.kernel("percentile_disc", Returns::First, discrete_percentiles);
    catalog.kernel("percentile_cont", Returns::First, |batch| match element_type(&batch.result_type) {
        Some(DataType::Float64) => continuous_percentiles(batch, |low: f64, high, part| Ok(low + part * (high - low))),
        _ => continuous_percentiles(batch, |low: Interval, high, part| {
            high.plus(low.negated()?)?.scaled(|gap| gap * part)?.plus(low)
        }),
    });
}

/// Bytes that sort as the keys do.
pub(super) fn sort_key(keys: &[SortKey]) -> Expr {
    let described = keys.iter().flat_map(|key| [comparable(&key.value), lit(key.ascending), lit(key.nulls_first)]);
    if keys.is_empty() { lit(Vec::<u8>::new()) } else { apply("sort_key", described.collect()) }
}

fn encode_keys(batch: &Batch) -> Result<ArrayRef> {
    let (mut fields, mut columns) = (Vec::new(), Vec::new());
    for [key, ascending, nulls_first] in batch.arguments.as_chunks().0 {
        let options =
            SortOptions { descending: !reader::<bool>(ascending)(0), nulls_first: reader::<bool>(nulls_first)(0) };
        fields.push(SortField::new_with_options(key.data_type().clone(), options));
        columns.push(batch.expand(key)?);
    }
    let rows = RowConverter::new(fields).and_then(|converter| converter.convert_columns(&columns)).or_ours()?;
    Ok(Arc::new(rows.try_into_binary().or_ours()?))
}

fn pair_fields<'a>(types: impl Iterator<Item = &'a DataType>) -> Fields {
    ["first", "second"].iter().zip(types).map(|(name, ty)| Field::new(*name, ty.clone(), true)).collect()
}

fn pair(batch: &Batch) -> Result<ArrayRef> {
    let columns = batch.arguments.iter().map(|argument| batch.expand(argument)).collect::<Result<Vec<_>>>()?;
    let fields = pair_fields(columns.iter().map(|column| column.data_type()));
    Ok(Arc::new(StructArray::try_new(fields, columns, None).or_ours()?))
}

/// The values of an argument that is an array, and the positions of those of a row that are not NULL.
fn present(arrays: &ArrayRef) -> (&ArrayRef, impl Fn(usize) -> Vec<usize>) {
    let (values, elements) = (arrays.as_list::<i32>().values(), reader::<Elements>(arrays));
    (values, move |row| elements(row).0.filter(|position| values.is_valid(*position)).collect())
}

/// Sorts pairs of a value and its key, and keeps the values. A pair is NULL where FILTER left its row out.
fn arrange(batch: &Batch) -> Result<ArrayRef> {
    let [arrays, distinct] = batch.leading()?;
    let (pairs, positions) = present(arrays);
    let (values, key) = (pairs.as_struct().column(0), <&[u8]>::reader(pairs.as_struct().column(1)));
    let is_distinct = reader::<bool>(distinct)(0);
    build_lists(batch.rows, &[values], |row, picks| {
        let mut positions = positions(row);
        positions.sort_by_key(|position| key(*position));
        if is_distinct {
            positions.dedup_by_key(|position| key(*position));
        }
        picks.extend(positions.iter().map(|position| (0, *position)));
        Ok(!positions.is_empty())
    })
}

/// Folds each array with the reducer that the second argument names.
fn reduce_array(batch: &Batch) -> Result<ArrayRef> {
    let [arrays, name] = batch.leading()?;
    let reduction =
        REDUCTIONS.get(reader::<&str>(name)(0)).and_then(|function| function.inner().downcast_ref::<Reduction>());
    let mut accumulator =
        (reduction.ok_or_else(|| Error::internal("no such reducer"))?.groups)(batch.result_type.clone());
    let (values, positions) = present(arrays);
    let members =
        (0..batch.rows).flat_map(|row| positions(row).into_iter().map(move |position| (row, position as u32)));
    let (groups, positions): (Vec<usize>, Vec<u32>) = members.unzip();
    let values = take(values, &UInt32Array::from(positions), None).or_ours()?;
    accumulator.update_batch(&[values], &groups, None, batch.rows).or_ours()?;
    accumulator.evaluate(EmitTo::All).or_ours()
}

/// Joins pairs of a value and the delimiter that goes before it.
fn join_pairs(batch: &Batch) -> Result<ArrayRef> {
    let (pairs, positions) = present(&batch.leading::<1>()?[0]);
    let [value, delimiter] = [0, 1].map(|index| Batch::optional::<&[u8]>(pairs.as_struct().column(index)));
    let joined = batch.strict_in(&[], |row| {
        let mut joined: Option<Vec<u8>> = None;
        for position in positions(row) {
            let Some(value) = value(position) else { continue };
            let before = delimiter(position).filter(|_| joined.is_some()).unwrap_or_default();
            let joined = joined.get_or_insert_default();
            check_size(joined.len() + before.len() + value.len())?;
            joined.extend_from_slice(before);
            joined.extend_from_slice(value);
        }
        Ok(joined)
    })?;
    cast(&joined, &batch.result_type).or_ours()
}

/// The first of the longest runs of equal values.
fn mode(batch: &Batch) -> Result<ArrayRef> {
    let (values, positions) = present(&batch.leading::<1>()?[0]);
    let keys = comparable_array(values)?;
    let compare = make_comparator(&keys, &keys, SortOptions::default()).or_ours()?;
    let commonest = |row| {
        let positions = positions(row);
        let runs = positions.chunk_by(|left, right| compare(*left, *right).is_eq());
        runs.rev().max_by_key(|run| run.len()).map(|run| run[0] as u32)
    };
    take(values, &(0..batch.rows).map(commonest).collect::<UInt32Array>(), None).or_ours()
}

/// A row's fractions, which are the second argument.
fn fractions(batch: &Batch, row: usize) -> Result<Option<Vec<Option<f64>>>> {
    let [_, arrays] = batch.leading()?;
    let fraction = Batch::optional::<f64>(arrays.as_list::<i32>().values());
    let fractions: Vec<Option<f64>> = reader::<Elements>(arrays)(row).0.map(fraction).collect();
    if let Some(outside) = fractions.iter().flatten().find(|fraction| !(0.0..=1.0).contains(*fraction)) {
        bail!(NUMERIC_VALUE_OUT_OF_RANGE, "percentile value {outside} is not between 0 and 1");
    }
    Ok(arrays.is_valid(Batch::position(arrays, row)).then_some(fractions))
}

fn discrete_percentiles(batch: &Batch) -> Result<ArrayRef> {
    let (values, positions) = present(&batch.leading::<1>()?[0]);
    build_lists(batch.rows, &[values, &new_null_array(values.data_type(), 1)], |row, picks| {
        let positions = positions(row);
        let Some(fractions) = fractions(batch, row)?.filter(|_| !positions.is_empty()) else { return Ok(false) };
        let pick = |fraction: f64| (0, positions[((fraction * positions.len() as f64).ceil() as usize).max(1) - 1]);
        picks.extend(fractions.iter().map(|fraction| fraction.map_or((1, 0), pick)));
        Ok(true)
    })
}

fn continuous_percentiles<T: for<'a> Input<'a> + Output>(
    batch: &Batch,
    between: fn(T, T, f64) -> Result<T>,
) -> Result<ArrayRef> {
    let (values, positions) = present(&batch.leading::<1>()?[0]);
    let value = T::reader(values);
    batch.strict_in(&[], |row| {
        let positions = positions(row);
        let Some(fractions) = fractions(batch, row)?.filter(|_| !positions.is_empty()) else { return Ok(None) };
        let percentile = |fraction: f64| {
            let rank = fraction * (positions.len() - 1) as f64;
            let low = value(positions[rank as usize]);
            if rank.fract() == 0.0 { Ok(low) } else { between(low, value(positions[rank as usize + 1]), rank.fract()) }
        };
        fractions.into_iter().map(|fraction| fraction.map(percentile).transpose()).collect::<Result<Vec<_>>>().map(Some)
    })
}
