//! Tests of values through the builder and the writer.

mod numeric;
mod properties;
mod recorded;
mod zones;

use gridiron_shared::{Result, SqlType};
use proptest::test_runner::{Config, RngSeed};

use crate::{ColumnBuilder, ColumnWriter, Format, Settings, Zone};

pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn in_zone(name: &str) -> Settings {
    Settings { zone: Zone::parse(name).unwrap(), ..Settings::default() }
}

/// Reads a value, and gives its text and binary forms.
fn forms(sql_type: &SqlType, settings: &Settings, format: Format, input: &[u8]) -> Result<(String, Vec<u8>)> {
    let array = ColumnBuilder::single(sql_type, settings, format, Some(input))?;
    assert_eq!(*array.data_type(), sql_type.arrow_type());
    let writer = ColumnWriter::new(&array, sql_type, settings)?;
    let mut binary = Vec::new();
    writer.write_binary(0, &mut binary);
    Ok((writer.text(0).unwrap(), binary))
}

/// Reads text, and gives its text form or the SQLSTATE of its error.
fn outcome(sql_type: &SqlType, settings: &Settings, input: &str) -> String {
    forms(sql_type, settings, Format::Text, input.as_bytes())
        .map_or_else(|error| error.state.to_string(), |forms| forms.0)
}

/// Each type, with the modifiers that the recorded cases use, and an array of it.
fn all_types() -> Vec<SqlType> {
    use SqlType::*;
    let mut types = vec![Boolean, SmallInt, Integer, BigInt, Real, Double, Numeric, Text, Bytea, Date, Interval, Uuid];
    types.extend([(5, 2), (3, 3), (38, 0), (38, 30)].map(|(precision, scale)| Decimal { precision, scale }));
    types.extend([None, Some(3)].into_iter().flat_map(|length| [Varchar(length), Char(length)]));
    types.extend([None, Some(0), Some(2), Some(3)].into_iter().flat_map(|n| [Time(n), Timestamp(n), TimestampTz(n)]));
    types.extend(types.clone().into_iter().map(|element| Array(Box::new(element))));
    types
}
