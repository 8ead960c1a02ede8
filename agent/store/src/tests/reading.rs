//! Scans: no copies, every type, bounds, key lookups and versions.

use std::path::Path;

use arrow::array::*;
use arrow::compute::{concat_batches, sort_to_indices, take};
use arrow::datatypes::IntervalMonthDayNano;

use super::*;
use crate::{BLOCK_ROWS, Disk};

/// The address ranges at which the kernel says that arenas under `directory` are mapped.
fn mappings(directory: &Path) -> Vec<std::ops::Range<usize>> {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let lines = maps.lines().filter(|line| line.contains(directory.to_str().unwrap()) && line.ends_with(".arena"));
    let address = |text| usize::from_str_radix(text, 16).unwrap();
    lines
        .map(|line| line.split([' ', '-']).map(address).take(2).collect::<Vec<_>>())
        .map(|ends| ends[0]..ends[1])
        .collect()
}

#[test]
fn a_scans_buffers_point_into_the_mapping() {
    let directory = tempfile::tempdir().unwrap();
    let disk = || Arc::new(Disk(directory.path().to_owned()));
    open(disk()).unwrap().commit(1, false, 0..MANY);
    let store = open(disk()).unwrap();
    let batches = blocks(&store.pieces(&view(1)).unwrap(), &shape()).unwrap();
    assert_eq!(batches.iter().map(RecordBatch::num_rows).sum::<usize>(), MANY as usize);

    let mappings = mappings(directory.path());
    for data in batches.iter().flat_map(|batch| batch.columns()).map(|array| array.to_data()) {
        for buffer in data.buffers().iter().chain(data.nulls().map(|nulls| nulls.buffer())) {
            let start = buffer.as_ptr() as usize;
            assert!(mappings.iter().any(|mapping| mapping.start <= start && start + buffer.len() <= mapping.end));
            assert_eq!(start % 64, 0);
            assert_eq!(buffer.capacity(), buffer.len(), "a query must be charged for the chunk alone");
        }
    }
}

fn every_type(rows: usize) -> (Arc<Shape>, Vec<ArrayRef>) {
    let numbers = || (0..rows as i64).map(|row| (row % 7 != 3).then_some(row * 7919 % 20_011 - 10_000));
    fn mapped<T, A: FromIterator<Option<T>>>(numbers: impl Iterator<Item = Option<i64>>, make: impl Fn(i64) -> T) -> A {
        numbers.map(|number| number.map(&make)).collect()
    }
    let uuids = numbers().map(|number| number.map(|number| i128::from(number).to_le_bytes()));
    let columns: Vec<(SqlType, ArrayRef)> = vec![
        (SqlType::Integer, Arc::new(Int32Array::from_iter_values(0..rows as i32))),
        (SqlType::Boolean, Arc::new(mapped::<_, BooleanArray>(numbers(), |n| n > 0))),
        (SqlType::SmallInt, Arc::new(mapped::<_, Int16Array>(numbers(), |n| n as i16))),
        (SqlType::Real, Arc::new(mapped::<_, Float32Array>(numbers(), |n| n as f32 / 8.0))),
        (SqlType::Double, Arc::new(mapped::<_, Float64Array>(numbers(), |n| -(n as f64).abs()))),
        (
            SqlType::Decimal { precision: 38, scale: 2 },
            Arc::new(
                mapped::<_, Decimal128Array>(numbers(), |n| i128::from(n) << 55)
                    .with_precision_and_scale(38, 2)
                    .unwrap(),
            ),
        ),
        (SqlType::Text, Arc::new(mapped::<_, StringArray>(numbers(), |n| format!("é{n}")))),
        (SqlType::Bytea, Arc::new(mapped::<_, BinaryArray>(numbers(), |_| Vec::<u8>::new()))),
        (SqlType::Date, Arc::new(mapped::<_, Date32Array>(numbers(), |n| n as i32))),
        (
            SqlType::TimestampTz(None),
            Arc::new(mapped::<_, TimestampMicrosecondArray>(numbers(), |n| n << 30).with_timezone_utc()),
        ),
        (SqlType::Uuid, Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(uuids, 16).unwrap())),
        (
            SqlType::Interval,
            Arc::new(mapped::<_, IntervalMonthDayNanoArray>(numbers(), |n| IntervalMonthDayNano::new(1, 2, n))),
        ),
    ];
    let (columns, arrays) = columns.into_iter().unzip();
    (Arc::new(Shape { table: TABLE, columns, key: vec![0] }), arrays)
}

#[test]
fn every_type_reads_back_from_the_tail_the_log_and_an_arena() {
    for rows in [100, BLOCK_ROWS * 2 + 100] {
        let (disk, store) = simulated();
        let (shape, arrays) = every_type(rows);
        // Two slices, so that neither the arrays nor their place in the run start at zero.
        for (shard, start, length) in [(SHARDS[0], 0, 37), (SHARDS[0], 37, rows - 37), (SHARDS[1], 0, 0)] {
            let slice: Vec<_> = arrays.iter().map(|array| array.slice(start, length)).collect();
            assert_eq!(store.insert(store.writer(shard, 1, 0), &shape, &whole(&shape, &slice)), Ok(Staging::Done));
        }
        store.vote(1, true).unwrap();
        let check = |store: &Store| {
            let blocks = blocks(&store.pieces(&view(1)).unwrap(), &shape).unwrap();
            assert_eq!(concat_batches(&schema_of(&shape), &blocks).unwrap().columns(), arrays);
        };
        check(&store);
        let store = open(disk.clone()).unwrap();
        check(&store);
        store.checkpoint().unwrap();
        check(&open(disk).unwrap());
    }
}

#[test]
fn bounds_are_arrows_least_and_greatest_of_each_block() {
    let ((_, store), (shape, arrays)) = (simulated(), every_type(BLOCK_ROWS + 500));
    store.insert(store.writer(SHARDS[0], 1, 0), &shape, &whole(&shape, &arrays)).unwrap();
    store.insert(store.writer(SHARDS[1], 1, 0), &shape, &Batch::gathered(&shape, &arrays, &[]).unwrap()).unwrap();
    store.vote(1, true).unwrap();
    let pieces = store.pieces(&view(1)).unwrap();
    for (block, batch) in blocks(&pieces, &shape).unwrap().iter().enumerate() {
        for (column, values) in
            batch.columns().iter().enumerate().filter(|(column, _)| shape.columns[*column] != SqlType::Interval)
        {
            let sorted = take(values, &sort_to_indices(values, None, None).unwrap(), None).unwrap();
            let (least, greatest) = pieces[0].bounds(column).unwrap().unwrap();
            assert_eq!(&least.slice(block, 1), &sorted.slice(sorted.null_count(), 1));
            assert_eq!(&greatest.slice(block, 1), &sorted.slice(sorted.len() - 1, 1));
        }
    }
}

#[test]
fn a_key_lookup_finds_the_version_that_its_snapshot_sees() {
    let (_, store) = simulated();
    store.commit(1, false, 0..MANY);
    store.commit(2, true, 20_001..20_002);
    store.commit(3, false, [MANY, 20_001].into_iter());
    let found = |id: i64, counter| {
        let key: ArrayRef = Arc::new(Int64Array::from(vec![id]));
        let pieces = store.pieces(&view(counter)).unwrap();
        let narrowed: Vec<_> = pieces.iter().map(|piece| piece.with_key(std::slice::from_ref(&key)).unwrap()).collect();
        ids(&narrowed).unwrap() == [id].into()
    };
    assert_eq!([0, 1, 2, 3].map(|counter| found(20_001, counter)), [false, true, false, true]);
    assert_eq!([2, 3].map(|counter| found(MANY, counter)), [false, true]);
    assert!(!found(MANY + 1, 3));
}

#[test]
fn snapshots_keep_their_rows_through_checkpoints_and_merges() {
    let (disk, store) = simulated();
    let (mut history, mut live) = (vec![BTreeSet::new()], BTreeSet::new());
    for number in 1..=24 {
        let first = number as i64 * 100;
        if number % 3 == 0 {
            let doomed: Vec<i64> = live.iter().copied().step_by(2).collect();
            store.commit(number, true, doomed.iter().copied());
            doomed.iter().for_each(|id| _ = live.remove(id));
        } else {
            store.commit(number, false, first..first + 100);
            live.extend(first..first + 100);
        }
        history.push(live.clone());
        let horizon = number.saturating_sub(5);
        store.maintain(at(horizon)).unwrap();
        if number % 2 == 0 {
            store.checkpoint().unwrap();
        }
        (horizon..=number).for_each(|counter| assert_eq!(store.ids_at(counter), history[counter as usize]));
    }
    assert!(store.pieces(&view(24)).unwrap().len() <= 8, "small segments are merged");
    assert_eq!(open(disk).unwrap().ids_at(24), live);
}
