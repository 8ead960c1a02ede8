//! COPY's formats. The expected rows, messages and contexts are PostgreSQL's, except where a test says otherwise.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, StringArray};
use gridiron_shared::limits::MAX_ROW_BYTES;
use gridiron_shared::{Result, SqlState, SqlType};
use proptest::prelude::*;
use proptest::sample::select;

use super::*;
use crate::tests::seeded;
use crate::{ColumnWriter, Settings};

const TYPES: [SqlType; 3] = [SqlType::Integer, SqlType::Text, SqlType::Integer];

/// The layout of `t (a integer, b text, c integer)`, with options such as `format=csv header force_null=b`.
fn layout(direction: Direction, options: &str) -> Result<CopyLayout> {
    let option = |option: &str| match option.split_once('=') {
        None => (option.to_owned(), OptionValue::Absent),
        Some((name, "*")) => (name.to_owned(), OptionValue::AllColumns),
        Some((name, column)) if name.starts_with("force") => {
            (name.to_owned(), OptionValue::Columns(vec![column.into()]))
        }
        Some((name, text)) => (name.to_owned(), OptionValue::Text(text.into())),
    };
    let columns = ["a", "b", "c"].map(String::from).into_iter().zip(TYPES).collect();
    CopyLayout::new(direction, columns, &options.split_whitespace().map(option).collect::<Vec<_>>())
}

fn reader(options: &str) -> CopyReader {
    CopyReader::new("t", layout(Direction::From, options).unwrap(), Settings::default())
}

/// Each row as `line:a|b|c`.
fn read_in_blocks(options: &str, input: &[u8], block_bytes: usize) -> Result<Vec<String>> {
    let reader = reader(options);
    let mut splitter = reader.splitter();
    splitter.block_bytes = block_bytes;
    let mut found = Vec::new();
    let mut parse = |blocks: Vec<Block>| {
        blocks.iter().try_for_each(|block| {
            let Rows { columns, lines } = reader.parse(block)?;
            let writers =
                [0, 1, 2].map(|index| ColumnWriter::new(&columns[index], &TYPES[index], &Settings::default()).unwrap());
            assert!(columns.iter().all(|column| column.len() == lines.len()));
            for (row, line) in lines.values().iter().enumerate() {
                let values = writers.each_ref().map(|writer| writer.text(row).unwrap_or("NULL".into()));
                found.push(format!("{line}:{}", values.join("|")));
            }
            Result::<()>::Ok(())
        })
    };
    input.chunks(7).try_for_each(|message| parse(splitter.push(message)?))?;
    parse(splitter.finish()?)?;
    Ok(found)
}

/// Reads the input, and checks that the places where it is cut make no difference.
fn read(options: &str, input: &[u8]) -> Result<Vec<String>> {
    let whole = read_in_blocks(options, input, 1 << 20);
    for block_bytes in [1, 2, 5, 16] {
        let summary = |outcome: Result<_>| outcome.map_err(|error| (error.state, error.row));
        assert_eq!(
            summary(read_in_blocks(options, input, block_bytes)),
            summary(whole.clone()),
            "in blocks of {block_bytes}"
        );
    }
    whole
}

fn write(options: &str, rows: &[(Option<i32>, Option<&str>)]) -> Vec<u8> {
    let numbers: ArrayRef = Arc::new(rows.iter().map(|row| row.0).collect::<Int32Array>());
    let texts: ArrayRef = Arc::new(rows.iter().map(|row| row.1).collect::<StringArray>());
    let writer = CopyWriter::new(layout(Direction::To, options).unwrap(), Settings::default());
    let mut out = writer.header().unwrap_or_default();
    let batch = writer.rows(&[numbers.clone(), texts, numbers]).unwrap();
    (0..rows.len()).for_each(|row| batch.write(row, &mut out));
    out.extend(writer.trailer().unwrap_or_default());
    out
}

#[test]
fn records_are_read() {
    let cases: &[(&str, &str, &[&str])] = &[
        ("", "", &[]),
        ("", "1\tx\t2\n\\N\t\t3", &["1:1|x|2", "2:NULL||3"]),
        ("", "1\t\\t\\n\\\\\\101\\x42\\xg\\q\\\t\\303\\251\t2\n", &["1:1|\t\n\\ABxgq\té|2"]),
        ("", "1\t\\\\N\t2\n1\t\\\\.\t2\n", &["1:1|\\N|2", "2:1|\\.|2"]),
        ("", "1\tx\t2\n\\.\nanything", &["1:1|x|2"]),
        ("delimiter=| null=nil header", "a|b\r\n1|nil|2\r\n", &["2:1|NULL|2"]),
        ("format=csv", "1,\"a,b\",2\n1,\"a\nb\",2\n1,\"a\"\"b\",\"2\"\n", &["1:1|a,b|2", "3:1|a\nb|2", "4:1|a\"b|2"]),
        ("format=csv", "1,\"\",\n,,2", &["1:1||NULL", "2:NULL|NULL|2"]),
        ("format=csv", "1, a\"b,\"c \\N,2\n", &["1:1| ab,c \\N|2"]),
        ("format=csv", "1,\"a\r\nb\",2\r\n3,x,4\r\n\\.\r\n5", &["2:1|a\r\nb|2", "3:3|x|4"]),
        ("format=csv", "1,x,2\r3,y,4\r", &["1:1|x|2", "2:3|y|4"]),
        ("format=csv", "1,\"\n\\.\n\",2\n", &["3:1|\n\\.\n|2"]),
        ("format=csv quote=' escape=\\", "1,'a\\'\\\\\\b'\\,2\n", &["1:1|a'\\\\b\\|2"]),
        ("format=csv null=NA", "NA,\"NA\",NA\n", &["1:NULL|NA|NULL"]),
        ("format=csv force_not_null=b", "1,,\n", &["1:1||NULL"]),
        ("format=csv force_null=*", "\"\",\"\",2\n", &["1:NULL|NULL|2"]),
        ("FORMAT=csv header=match encoding=UTF-8 freeze", "a,\"b\",c\n1,x,2\n", &["2:1|x|2"]),
    ];
    for (options, input, expected) in cases {
        assert_eq!(read(options, input.as_bytes()).unwrap(), *expected, "{input:?}");
    }
}

#[test]
fn the_first_fault_is_named_with_its_place() {
    let csv = "format=csv";
    let cases: &[(&str, &[u8], &str)] = &[
        (
            csv,
            b"1,x,2\n1,x,y\nz,x,2\n1\n",
            "22P02 invalid input syntax for type integer: \"y\"; COPY t, line 2, column c: \"y\"",
        ),
        (csv, b"y,x\n", "22P02 invalid input syntax for type integer: \"y\"; COPY t, line 1, column a: \"y\""),
        (csv, b"1,x\n", "22P04 missing data for column \"c\"; COPY t, line 1: \"1,x\""),
        (csv, b"1,x,2\n\n", "22P04 missing data for column \"b\"; COPY t, line 2: \"\""),
        ("format=csv force_not_null=c", b"1,x\n", "22P04 missing data for column \"c\"; COPY t, line 1: \"1,x\""),
        (csv, b"y,x,2,3,4,5\n", "22P04 extra data after last expected column; COPY t, line 1: \"y,x,2,3,4,5\""),
        (csv, b"1,x,2\r\n1,x,2,\r\n", "22P04 extra data after last expected column; COPY t, line 2: \"1,x,2,\""),
        (csv, b"1,x,2\n1,\"x,2", "22P04 unterminated CSV quoted field; COPY t, line 2"),
        (csv, b"1,x,2\n1,x,2\r\n", "22P04 unquoted carriage return found in data; COPY t, line 2"),
        (csv, b"1,x,2\r\n1,x,2\n", "22P04 unquoted newline found in data; COPY t, line 2"),
        (csv, b"1,x,2\n1,\xff,2\n", "22021 invalid byte sequence for encoding \"UTF8\": 0xff; COPY t, line 2"),
        (csv, b"1,x,2\n\0", "22021 invalid byte sequence for encoding \"UTF8\": 0x00; COPY t, line 2"),
        ("", b"1\t\\0\t2\n", "22021 invalid byte sequence for encoding \"UTF8\": 0x00; COPY t, line 1"),
        ("", b"1\tx\t2\n1\tx\ry\t2\n", "22P04 literal carriage return found in data; COPY t, line 2"),
        ("", b"1\t\\.x\t2\n", "22P04 end-of-copy marker corrupt; COPY t, line 1"),
        (
            "format=csv header=match",
            b"a,b\n",
            "22P04 wrong number of fields in header line: got 2, expected 3; COPY t, line 1: \"a,b\"",
        ),
        (
            "format=csv header=match",
            b"a,B,c\n",
            "22P04 column name mismatch in header line field 2: got \"B\", expected \"b\"; COPY t, line 1: \"a,B,c\"",
        ),
    ];
    for (options, input, expected) in cases {
        let error = read(options, input).unwrap_err();
        assert_eq!(format!("{} {error}; {}", error.state, error.context.as_ref().unwrap()), *expected);
    }
}

#[test]
fn a_bad_value_far_into_the_input_has_its_line() {
    let input = "1,x,2\n".repeat(40_000) + "1,x,y\n1,x,2\n";
    let error = read_in_blocks("format=csv", input.as_bytes(), 100_000).unwrap_err();
    assert_eq!((error.row, error.context.as_deref()), (Some(40_001), Some("COPY t, line 40001, column c: \"y\"")));
}

#[test]
fn a_record_that_never_ends_is_refused_at_the_limit() {
    let mut splitter = reader("format=csv").splitter();
    splitter.push(b"1,x,2\n1,\"").unwrap();
    let message = vec![b'x'; 1 << 20];
    let error = (0..=MAX_ROW_BYTES >> 20).find_map(|_| splitter.push(&message).err()).unwrap();
    assert_eq!((error.state, error.row), (SqlState::PROGRAM_LIMIT_EXCEEDED, Some(2)));
}

#[test]
fn damaged_binary_input_is_refused() {
    let good = write("format=binary", &[(Some(1), Some("x"))]);
    let changed = |position: usize, byte: u8| [&good[..position], &[byte], &good[position + 1..]].concat();
    for (input, message) in [
        (b"1,x,2\n".to_vec(), "COPY file signature not recognized"),
        (changed(12, 1), "unrecognized critical flags in COPY file header"),
        (changed(20, 2), "row field count is 2, expected 3"),
        (changed(21, 0xff), "invalid field size"),
        (changed(21, 0x7f), "COPY row is longer than the limit of 64 MiB"),
        (changed(33, 0xff), "invalid byte sequence for encoding \"UTF8\": 0xff"),
        (good[..good.len() - 4].to_vec(), "unexpected EOF in COPY data"),
        ([&good[..], b"x"].concat(), "received copy data after EOF marker"),
    ] {
        assert_eq!(read("format=binary", &input).unwrap_err().message, message);
    }
}

#[test]
fn rows_are_written() {
    let rows = [(Some(1), Some("")), (None, None), (Some(2), Some("a,\"\\\t\n"))];
    for (options, expected) in [
        ("", "1\t\t1\n\\N\t\\N\t\\N\n2\ta,\"\\\\\\t\\n\t2\n"),
        ("format=csv header", "a,b,c\n1,\"\",1\n,,\n2,\"a,\"\"\\\t\n\",2\n"),
        ("format=csv force_quote=a escape=\\ null=1", "\"1\",,\"1\"\n1,1,1\n\"2\",\"a,\\\"\\\\\t\n\",2\n"),
    ] {
        assert_eq!(String::from_utf8(write(options, &rows)).unwrap(), expected);
    }
    let binary = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0\0\x03\xff\xff\xff\xff\0\0\0\x01x\xff\xff\xff\xff\xff\xff";
    assert_eq!(write("format=binary", &[(None, Some("x"))]), binary);
}

#[test]
fn options_that_make_no_sense_are_refused() {
    for (direction, options, state) in [
        (Direction::From, "colour=red", "42601"),
        (Direction::From, "header header", "42601"),
        (Direction::From, "header=maybe", "42601"),
        (Direction::From, "format=xml", "22023"),
        (Direction::From, "delimiter=ab", "0A000"),
        (Direction::From, "delimiter=n", "22023"),
        (Direction::From, "quote='", "0A000"),
        (Direction::From, "encoding=latin1", "0A000"),
        (Direction::From, "format=binary null=x", "42601"),
        (Direction::From, "format=csv quote=,", "22023"),
        (Direction::From, "format=csv null=a,b", "0A000"),
        (Direction::From, "format=csv force_quote=*", "0A000"),
        (Direction::From, "format=csv force_null=z", "42P10"),
        (Direction::To, "format=csv force_null=a", "0A000"),
        (Direction::To, "header=match", "0A000"),
    ] {
        assert_eq!(layout(direction, options).unwrap_err().state.to_string(), state, "{options}");
    }
}

const DIALECTS: &[&str] = &["", "delimiter=, header", "format=csv", "format=csv header quote=' escape=\\ null=N"];

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn what_is_written_is_read_back(
        options in select([DIALECTS, &["format=binary", "delimiter=-", "format=csv quote=1"]].concat()),
        rows in prop::collection::vec((any::<Option<i32>>(), prop::option::of("[\"'\\\\,.\t\r\nNé]{0,6}|[a\"]{60,70}")), 0..8),
    ) {
        let rows: Vec<_> = rows.iter().map(|(number, text)| (*number, text.as_deref())).collect();
        let found = read(options, &write(options, &rows))?;
        let expected = rows.iter().map(|(number, text)| {
            let number = number.map_or("NULL".into(), |number| number.to_string());
            format!("{number}|{}|{number}", text.unwrap_or("NULL"))
        });
        prop_assert_eq!(found.iter().map(|row| row.split_once(':').unwrap().1).collect::<Vec<_>>(), expected.collect::<Vec<_>>());
    }

    #[test]
    fn any_input_has_one_outcome_wherever_it_is_cut(
        options in select(DIALECTS),
        input in "(1[,\t][\"'\\\\,.\r\né]{0,4}[,\t]2(\n|\n|\n|\r\n|\n\\\\\\.\n)){1,4}",
    ) {
        if let Err(error) = read(options, input.as_bytes()) {
            prop_assert!(error.row.is_some() && error.state != SqlState::INTERNAL_ERROR);
        }
    }
}
