//! When two keys are equal, and their hash. Shards and stored indexes depend on the hash, so it is part of the format.

use arrow::array::ArrayRef;
use gridiron_shared::types::NUMERIC_VALUE_BYTES;
use gridiron_shared::{Result, ShardId, SqlType};
use xxhash_rust::xxh3::xxh3_64;

use super::Values;

/// How a type's bytes stand for its values. Some types have several spellings of one value.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Integer,
    Float,
    Interval,
    Numeric,
    Bytes,
}

impl Kind {
    fn of(sql_type: &SqlType) -> Kind {
        use SqlType::*;
        match sql_type {
            SmallInt | Integer | BigInt | Date | Time(_) | Timestamp(_) | TimestampTz(_) => Kind::Integer,
            Real | Double => Kind::Float,
            Interval => Kind::Interval,
            Numeric => Kind::Numeric,
            _ => Kind::Bytes,
        }
    }

    #[inline]
    fn hash(self, value: &[u8]) -> u64 {
        match self {
            Kind::Integer => integer(value) as u64,
            Kind::Float => float_bits(value),
            Kind::Interval => xxh3_64(&span(value).to_le_bytes()),
            Kind::Numeric => xxh3_64(&value[..NUMERIC_VALUE_BYTES]),
            Kind::Bytes => xxh3_64(value),
        }
    }

    fn same(self, left: &[u8], right: &[u8]) -> bool {
        match self {
            Kind::Integer | Kind::Bytes => left == right,
            Kind::Float => float_bits(left) == float_bits(right),
            Kind::Interval => span(left) == span(right),
            Kind::Numeric => left[..NUMERIC_VALUE_BYTES] == right[..NUMERIC_VALUE_BYTES],
        }
    }
}

/// A signed integer of two, four or eight bytes.
#[inline]
pub fn integer(value: &[u8]) -> i64 {
    match *value {
        [a, b] => i16::from_le_bytes([a, b]).into(),
        [a, b, c, d] => i32::from_le_bytes([a, b, c, d]).into(),
        _ => i64::from_le_bytes(value.try_into().expect("an integer has two, four or eight bytes")),
    }
}

/// As in PostgreSQL, the two zeros are equal and so are all NaNs.
fn float_bits(value: &[u8]) -> u64 {
    let bits = integer(value);
    let float = if value.len() == 4 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits as u64) };
    if float.is_nan() { f64::NAN.to_bits() } else { (float + 0.0).to_bits() }
}

/// An interval in nanoseconds, with months of 30 days.
fn span(value: &[u8]) -> i128 {
    let days = integer(&value[..4]) * 30 + integer(&value[4..8]);
    i128::from(days) * 86_400_000_000_000 + i128::from(integer(&value[8..]))
}

/// SplitMix64's finaliser.
#[inline]
fn mix(value: u64) -> u64 {
    let value = value.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let value = (value ^ (value >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ (value >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ (value >> 31)
}

/// The key columns of some rows.
pub struct Keys<'a>(Vec<(Kind, Values<'a>)>);

impl<'a> Keys<'a> {
    pub fn new<'t>(columns: impl Iterator<Item = (&'t SqlType, Values<'a>)>) -> Self {
        Keys(columns.map(|(sql_type, values)| (Kind::of(sql_type), values)).collect())
    }

    pub fn of_arrays<'t>(columns: impl Iterator<Item = (&'t SqlType, &'a ArrayRef)>) -> Result<Self> {
        let column = |(sql_type, array): (_, &'a ArrayRef)| Ok((Kind::of(sql_type), Values::of(array.as_ref())?));
        columns.map(column).collect::<Result<_>>().map(Keys)
    }

    pub fn hashes(&self, rows: usize) -> Vec<u64> {
        let mut hashes = vec![0; rows];
        for (kind, values) in &self.0 {
            for (row, hash) in hashes.iter_mut().enumerate() {
                *hash = mix(*hash ^ kind.hash(values.get(row)));
            }
        }
        hashes
    }

    pub fn same(&self, row: u32, other: &Keys, other_row: u32) -> bool {
        let mut columns = self.0.iter().zip(&other.0);
        columns.all(|((kind, left), (_, right))| kind.same(left.get(row as usize), right.get(other_row as usize)))
    }
}

/// Keys to look for.
pub struct Probe<'a> {
    pub keys: Keys<'a>,
    pub hashes: Vec<u64>,
    /// The least and greatest value of the first column, where that is an integer. Keys that arrive in order then
    /// need no search of the older segments.
    pub range: Option<(i64, i64)>,
}

impl<'a> Probe<'a> {
    pub fn new(keys: Keys<'a>, rows: usize) -> Self {
        let (kind, first) = keys.0[0];
        let range = (kind == Kind::Integer).then(|| {
            let values = (0..rows).map(|row| integer(first.get(row)));
            values.fold((i64::MAX, i64::MIN), |(least, greatest), value| (least.min(value), greatest.max(value)))
        });
        Probe { hashes: keys.hashes(rows), keys, range }
    }
}

/// The shard of each row, given the columns of its affinity key.
pub fn shards_of(key: &[(&SqlType, &ArrayRef)], shard_count: usize) -> Vec<ShardId> {
    let rows = key.first().map_or(0, |(_, array)| array.len());
    let keys = Keys::of_arrays(key.iter().copied()).expect("a key has a type that tables can hold");
    keys.hashes(rows).into_iter().map(|hash| ShardId((((hash >> 32) * shard_count as u64) >> 32) as u16)).collect()
}

/// Whether equal values of these two types always fall in the same shard.
pub fn hashes_alike(left: &SqlType, right: &SqlType) -> bool {
    match (left, right) {
        (SqlType::Decimal { scale: left, .. }, SqlType::Decimal { scale: right, .. }) => left == right,
        _ if left.is_integer() => right.is_integer(),
        _ => left.arrow_type() == right.arrow_type(),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{Float64Array, Int16Array, Int64Array, IntervalMonthDayNanoArray, StringArray};
    use arrow::datatypes::IntervalMonthDayNano;

    use super::*;

    fn shards(sql_type: SqlType, array: impl arrow::array::Array + 'static) -> Vec<u16> {
        shards_of(&[(&sql_type, &(Arc::new(array) as ArrayRef))], 24).iter().map(|shard| shard.0).collect()
    }

    #[test]
    fn the_hash_is_the_one_that_stored_data_was_placed_by() {
        // 0xe220a8397b1dcdaf is SplitMix64's published first output, and 0x2d06800538d394c2 is XXH3 of no bytes.
        assert_eq!(mix(0), 0xe220_a839_7b1d_cdaf);
        assert_eq!(Kind::Bytes.hash(b""), 0x2d06_8005_38d3_94c2);
        assert_eq!(shards(SqlType::BigInt, Int64Array::from(vec![0, 1, 2])), [21, 13, 14]);
        assert_eq!(
            shards(SqlType::Text, StringArray::from(vec![""])),
            shards(SqlType::BigInt, Int64Array::from(vec![0x2d06_8005_38d3_94c2]))
        );
    }

    #[test]
    fn integers_of_any_width_fall_together_and_spread_evenly() {
        let narrow = shards(SqlType::SmallInt, Int16Array::from_iter_values(-12_000..12_000));
        assert_eq!(narrow, shards(SqlType::BigInt, Int64Array::from_iter_values(-12_000..12_000)));
        for shard in 0..24 {
            assert!((850..1150).contains(&narrow.iter().filter(|&&found| found == shard).count()));
        }
    }

    #[test]
    fn spellings_of_one_value_are_one_key() {
        let floats: ArrayRef = Arc::new(Float64Array::from(vec![0.0, -0.0, f64::NAN, -f64::NAN]));
        let spans = [(1, 0, 0), (0, 30, 0), (0, 1, 0), (0, 0, 86_400_000_000_000)];
        let spans = spans.map(|(months, days, nanoseconds)| IntervalMonthDayNano::new(months, days, nanoseconds));
        let intervals: ArrayRef = Arc::new(IntervalMonthDayNanoArray::from(spans.to_vec()));
        for (sql_type, array) in [(SqlType::Double, floats), (SqlType::Interval, intervals)] {
            let keys = Keys::of_arrays([(&sql_type, &array)].into_iter()).unwrap();
            let hashes = keys.hashes(4);
            assert!(keys.same(0, &keys, 1) && keys.same(2, &keys, 3) && !keys.same(1, &keys, 2));
            assert_eq!((hashes[0], hashes[2]), (hashes[1], hashes[3]));
        }
    }
}
