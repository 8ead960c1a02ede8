//! Compares with what PostgreSQL 15 does. Each line of `recorded.tsv` is a type, an input, and either the text and
//! binary forms or a message and a SQLSTATE; `record.sql` fills them in.

use arrow::array::{Array, NullArray, StringViewArray};
use arrow::datatypes::IntervalMonthDayNano;
use gridiron_shared::{SqlState, SqlType};

use super::{all_types, forms, in_zone, outcome};
use crate::oid::{type_from_oid, type_length, type_modifier, type_oid};
use crate::{ColumnBuilder, ColumnWriter, Format, IntervalField, Settings, parse_interval};

fn differences(recorded: &str) -> Vec<String> {
    let (types, settings) = (all_types(), in_zone("America/New_York"));
    let mut differences = Vec::new();
    for line in recorded.lines() {
        let [name, input, text, binary] = line.split('\t').collect::<Vec<_>>()[..] else { panic!("bad line: {line}") };
        let sql_type = types.iter().find(|sql_type| sql_type.to_string() == name).unwrap();
        let mut inputs = vec![(Format::Text, input.as_bytes().to_vec())];
        inputs.extend(hex::decode(binary).ok().map(|bytes| (Format::Binary, bytes)));
        for (format, bytes) in inputs {
            let found = match forms(sql_type, &settings, format, &bytes) {
                Ok((text, binary)) => format!("{text}\t{}", hex::encode(binary)),
                Err(error) => format!("{error}\terror {}", error.state),
            };
            if found != format!("{text}\t{binary}") {
                differences.push(format!("{line}\n    from {format:?}: {found}"));
            }
        }
    }
    differences
}

#[test]
fn values_are_read_and_written_as_postgresql_does() {
    let differences = differences(include_str!("recorded.tsv"));
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn what_only_postgresql_can_hold_is_refused() {
    let integers = SqlType::Array(Box::new(SqlType::Integer));
    for (sql_type, input, state) in [
        (&SqlType::Numeric, "1e38", "22003"),
        (&SqlType::Numeric, "1.00000000000000000000000000000000000000", "22003"),
        (&SqlType::Numeric, "1e-201", "22003"),
        (&SqlType::Decimal { precision: 5, scale: 2 }, "NaN", "0A000"),
        (&SqlType::Interval, "2562048 hours", "22008"),
        (&SqlType::Timestamp(None), "294247-01-01", "22008"),
        (&SqlType::TimestampTz(None), "2024-07-01 12:00 abc5def", "0A000"),
        (&integers, "{{1},{2}}", "0A000"),
        (&integers, "[0:1]={1,2}", "0A000"),
    ] {
        assert_eq!(outcome(sql_type, &Settings::default(), input), state, "{input}");
    }
}

#[test]
fn relative_dates_follow_the_transaction_and_its_zone() {
    // 2024-03-09 23:30:00.25 UTC, which is the next day in Tokyo.
    let settings = Settings { transaction_time: 1_710_027_000_250_000, ..in_zone("Asia/Tokyo") };
    for (sql_type, input, expected) in [
        (SqlType::TimestampTz(None), "now", "2024-03-10 08:30:00.25+09"),
        (SqlType::Timestamp(None), "NOW", "2024-03-10 08:30:00.25"),
        (SqlType::Time(None), "now", "08:30:00.25"),
        (SqlType::Date, "today", "2024-03-10"),
        (SqlType::Date, "yesterday", "2024-03-09"),
        (SqlType::TimestampTz(None), "tomorrow 13:00", "2024-03-11 13:00:00+09"),
    ] {
        assert_eq!(outcome(&sql_type, &settings, input), expected);
    }
}

#[test]
fn extra_float_digits_of_zero_or_less_round() {
    for (sql_type, extra_float_digits, input, expected) in [
        (SqlType::Double, 0, "0.30000000000000004", "0.3"),
        (SqlType::Double, 0, "999999999999999.9", "1e+15"),
        (SqlType::Double, -12, "1234.5", "1.23e+03"),
        (SqlType::Double, -15, "-0.00026", "-0.0003"),
        (SqlType::Real, 0, "3.1415927", "3.14159"),
        (SqlType::Real, -15, "25", "2e+01"),
    ] {
        assert_eq!(outcome(&sql_type, &Settings { extra_float_digits, ..Settings::default() }, input), expected);
    }
}

#[test]
fn an_interval_qualifier_gives_the_unit_and_drops_what_is_smaller() {
    use IntervalField::*;
    for (input, qualifier, decimals, (months, days, millis)) in [
        ("1.9", (Year, Year), None, (12, 0, 0)),
        ("1-2", (Year, Month), None, (14, 0, 0)),
        ("90 days 5 hours", (Day, Day), None, (0, 90, 0)),
        ("1 2", (Day, Hour), None, (0, 1, 7_200_000)),
        ("1:02:03", (Hour, Minute), None, (0, 0, 3_720_000)),
        ("1:02", (Minute, Second), None, (0, 0, 62_000)),
        ("-1.255", (Second, Second), Some(2), (0, 0, -1260)),
    ] {
        let expected = IntervalMonthDayNano::new(months, days, millis * 1_000_000);
        assert_eq!(parse_interval(input, Some(qualifier), decimals), Ok(expected), "{input}");
    }
}

#[test]
fn bad_bytes_get_postgresqls_errors() {
    for (sql_type, format, input, state, message) in [
        (SqlType::Text, Format::Text, &b"a\0"[..], "22021", "invalid byte sequence for encoding \"UTF8\": 0x00"),
        (
            SqlType::Text,
            Format::Binary,
            b"\xe9 ab",
            "22021",
            "invalid byte sequence for encoding \"UTF8\": 0xe9 0x20 0x61",
        ),
        (SqlType::Integer, Format::Binary, &[0; 2], "08P01", "insufficient data left in message"),
        (SqlType::Integer, Format::Binary, &[0; 8], "22P03", "incorrect binary data format"),
        (SqlType::Time(None), Format::Binary, &[0xff; 8], "22008", "time out of range"),
        (SqlType::Date, Format::Binary, &[0x7f, 0xff, 0xff, 0], "22008", "date out of range"),
    ] {
        let error = forms(&sql_type, &Settings::default(), format, input).unwrap_err();
        assert_eq!((error.state.to_string().as_str(), error.message.as_str()), (state, message));
    }
}

#[test]
fn an_error_quotes_only_the_start_of_a_long_value() {
    let error = forms(&SqlType::Integer, &Settings::default(), Format::Text, "€".repeat(1000).as_bytes()).unwrap_err();
    assert_eq!(error.state, SqlState::INVALID_TEXT_REPRESENTATION);
    assert_eq!(error.message, format!("invalid input syntax for type integer: \"{}...\"", "€".repeat(33)));
}

#[test]
fn every_type_has_nulls_and_an_oid() {
    for sql_type in all_types() {
        assert_eq!(type_from_oid(type_oid(&sql_type), type_modifier(&sql_type)), Some(sql_type.clone()));
        let built = ColumnBuilder::single(&sql_type, &Settings::default(), Format::Text, None).unwrap();
        for array in [&built as &dyn Array, &NullArray::new(1)] {
            let mut field = Vec::new();
            ColumnWriter::new(array, &sql_type, &Settings::default()).unwrap().write_field(0, Format::Text, &mut field);
            assert_eq!(field, [0xff; 4]);
        }
    }
    let money = SqlType::Decimal { precision: 12, scale: 2 };
    assert_eq!((type_oid(&money), type_modifier(&money), type_length(&money)), (1700, 786_438, -1));
    assert_eq!(type_from_oid(114, -1), None);
}

#[test]
fn a_slice_of_another_layout_is_written() {
    let array = StringViewArray::from(vec![Some("a"), None, Some("b")]).slice(1, 2);
    let writer = ColumnWriter::new(&array, &SqlType::Char(Some(2)), &Settings::default()).unwrap();
    assert_eq!([writer.text(0), writer.text(1)], [None, Some("b ".to_owned())]);
}
