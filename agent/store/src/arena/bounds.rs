//! The least and greatest value of each block, by which scans skip blocks.

use std::ops::Range;

use gridiron_shared::SqlType;

use crate::BLOCK_ROWS;
use crate::rows::{Column, integer};

/// A longer value is not worth keeping twice, so its bound is left unknown.
const MAX_BOUND_BYTES: usize = 256;

pub fn blocks(rows: usize) -> impl Iterator<Item = Range<usize>> {
    (0..rows).step_by(BLOCK_ROWS).map(move |start| start..rows.min(start + BLOCK_ROWS))
}

/// A row for each block, in Arrow's order, and NULL where not known.
pub fn of(column: &Column, sql_type: &SqlType) -> [Column; 2] {
    let mut bounds = [Column::new(column.layout()), Column::new(column.layout())];
    for block in blocks(column.len()) {
        let values = column.values();
        let values = block.filter(|&row| !column.is_null(row)).map(|row| values.get(row));
        use SqlType::*;
        let found = match sql_type {
            SmallInt | Integer | BigInt | Date | Time(_) | Timestamp(_) | TimestampTz(_) => extremes(values, integer),
            Real | Double => extremes(values, float_rank),
            Decimal { .. } => extremes(values, |value| (integer(&value[8..]), integer(&value[..8]) as u64)),
            Boolean | Text | Varchar(_) | Char(_) | Bytea | Uuid | Numeric => extremes(values, |value| value),
            Interval | Array(_) | Unknown => None,
        };
        for (side, bound) in bounds.iter_mut().enumerate() {
            bound.push(found.map(|found| found[side]).filter(|value| value.len() <= MAX_BOUND_BYTES));
        }
    }
    bounds
}

/// A float's place in IEEE 754's total order.
fn float_rank(value: &[u8]) -> i64 {
    let bits = integer(value);
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

#[inline]
fn extremes<'a, Rank: Ord + Copy>(
    mut values: impl Iterator<Item = &'a [u8]>,
    rank: impl Fn(&'a [u8]) -> Rank,
) -> Option<[&'a [u8]; 2]> {
    let first = values.next()?;
    let (mut least, mut greatest) = ((rank(first), first), (rank(first), first));
    for value in values {
        let rank = rank(value);
        if rank < least.0 {
            least = (rank, value);
        } else if rank > greatest.0 {
            greatest = (rank, value);
        }
    }
    Some([least.1, greatest.1])
}
