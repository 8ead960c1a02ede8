use std::io::Write;

use clap::Parser;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::client::Column;

const CLEAN: &str = "id,name,day\n1,ann lee,2024-01-31\n2,\"b,\"\"o\"\"\",\n";
const SENT: &str = "1,ann lee,2024-01-31\n2,\"b,\"\"o\"\"\",\n";

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    options: TextOptions,
}

fn with_file<T>(bytes: &[u8], flags: &str, act: impl FnOnce(DelimitedFile) -> Result<T>) -> Result<T> {
    let options = Flags::parse_from(["load"].into_iter().chain(flags.split_whitespace())).options;
    let mut file = tempfile::tempfile()?;
    file.write_all(bytes)?;
    file.rewind()?;
    act(DelimitedFile::open(file, &options, false)?)
}

/// What is sent for a table `(id int, name text, day date)`, with commas for the file's delimiter.
fn convert(bytes: impl AsRef<[u8]>, flags: &str) -> Result<(String, LineMap)> {
    with_file(bytes.as_ref(), flags, |mut file| {
        let table = [Column::new("id", Kind::Number), Column::new("name", Kind::Text), Column::new("day", Kind::Date)];
        let columns = file.columns();
        let destination = columns.matched_to("t", &table, &columns.without(&[])?)?;
        let (mut sent, mut lines) = (Vec::new(), LineMap::default());
        file.convert(&destination, &mut lines, |chunk| Ok(sent.write_all(chunk)?))?;
        Ok((String::from_utf8(sent)?.replace(char::from(file.header.dialect.delimiter), ","), lines))
    })
}

#[test]
fn a_file_as_people_save_it_reads_as_the_clean_one() {
    let utf16: Vec<u8> = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(convert(&utf16, "").unwrap().0, SENT);
    assert_eq!(convert(&utf16[2..], "--encoding utf-16le").unwrap().0, SENT);
    let variants = [
        (CLEAN.to_owned(), ""),
        (format!("\u{feff}\n{CLEAN}\n  \n,,\n\n"), ""),
        (CLEAN.trim_end().to_owned(), ""),
        (CLEAN.replace('\n', "\r\n"), ""),
        (CLEAN.replace('\n', "\r"), ""),
        (CLEAN.replacen('\n', "\r\n", 2), ""),
        (CLEAN.replace('\n', ",\n"), ""),
        (CLEAN.replace("id,name,day", "ID ,Name ,\"DAY\""), ""),
        ("id, name, day\n1, ann lee, 2024-01-31\n2, \"b,\"\"o\"\"\", \n".to_owned(), ""),
        (format!("sep=|\n{}", CLEAN.replace(',', "|")), ""),
        (CLEAN.replace(',', ";"), ""),
        (CLEAN.replace(',', "\t"), ""),
        (format!("Sales \"2024\n\n{CLEAN}"), "--skip-lines 1"),
        (SENT.to_owned(), "--no-header"),
        (CLEAN.replace("2024-01-31", "31.1.2024"), "--date-order dmy"),
        (CLEAN.replace("2024-01-31", "1/31/2024"), "--date-order mdy"),
        (CLEAN.replace("\",\n", "\",NA\n"), "--null NA"),
    ];
    for (text, flags) in variants {
        assert_eq!(
            convert(&text, flags).map_err(|error| error.to_string()).map(|(sent, _)| sent),
            Ok(SENT.into()),
            "{text:?}"
        );
    }
}

#[test]
fn spaces_and_stray_quotes_in_text_are_kept() {
    let (sent, _) = convert("id,name\n1, a \n2,5\" pipe\n3,\"\"\n4,6\" pipe\n", "").unwrap();
    assert_eq!(sent, "1, a \n2,\"5\"\" pipe\"\n3,\"\"\n4,\"6\"\" pipe\"\n");
    assert_eq!(convert("id;name\n1,5;x\n", "--decimal-comma").unwrap().0, "1.5,x\n");
    assert_eq!(convert("name\n\\.\n\n\"a\n", "--keep-empty-rows --no-quotes").unwrap().0, "\"\\.\"\n\n\"\"\"a\"\n");
}

#[test]
fn an_ambiguous_or_broken_file_is_refused_with_the_cause() {
    let cases: [(&[u8], &str); 13] = [
        (b"", "it is empty"),
        (b"PK\x03\x04", "workbook"),
        (b"i\0d\0\n\0", "utf-16le"),
        (b"id,n\xe4me\n", "--encoding"),
        (b"id,name;day\n", "--delimiter"),
        (b"Sales\n\nid,name\n1,a\n", "--skip-lines"),
        (b"Sales,\nid,name\n1,a\n", "--skip-lines"),
        (b"id,day\n1,01/02/2024\n", "line 2, column day: \"01/02/2024\" could be read day first"),
        (b"id;name\n1,5;a\n", "line 2, column id: \"1,5\" has a comma"),
        (b"id,name\n\"1,234.5\",a\n", "thousands separator"),
        (b"id,name\n1,\"a\nb\"\n2\n", "line 4 has 1 field where the first has 2: column name is missing"),
        (b"id,name\n1,a\n2,\"b\n3,c\n", "line 3, column 2: a quote is never closed"),
        (b"id,name\n1,\"a\"b\n", "line 2, column 2: text follows a closing quote"),
    ];
    for (bytes, cause) in cases {
        let message = convert(bytes, "").err().map(|error| error.to_string()).unwrap_or_default();
        assert!(message.contains(cause), "{}: {message}", bytes.escape_ascii());
    }
}

#[test]
fn rows_and_line_numbers_survive_chunk_borders() {
    let row = |number: usize| {
        format!("{number},\"{}\n\"\"\",2024-01-31", "x".repeat(if number == 5000 { 3 << 20 } else { number % 90 }))
    };
    let line_end = |number: usize| if number.is_multiple_of(1000) { "\r\n\r\n" } else { "\r\n" };
    let text: String = (1..=50_000).map(|number| row(number) + line_end(number)).collect();
    let (sent, lines) = convert(format!("id,name,day\n{text}"), "").unwrap();
    assert!(sent == (1..=50_000).map(|number| row(number) + "\n").collect::<String>());
    assert_eq!([1, 2000, 2001, 100_000].map(|line| lines.file_line(line)), [2, 2001, 2003, 100_050]);
}

#[test]
fn what_is_tidied_early_in_a_file_is_so_later_too() {
    let (sent, _) = convert(format!("id,name\n{}", "1,a,\n".repeat(3000)), "").unwrap();
    assert!(sent == "1,a\n".repeat(3000));
}

#[test]
fn one_late_value_decides_a_columns_type() {
    let text = format!("a,b,c,d\n{}007,1.5,\"\",\n", "1,2,3,\n".repeat(200_000));
    let types = with_file(text.as_bytes(), "", |mut file| file.infer_types(&[0, 1, 2, 3])).unwrap();
    assert_eq!(types, ["text", "numeric", "bigint", "text"]);
}

/// PostgreSQL's reading of CSV: any quote opens or closes quoting, wherever it stands.
fn read_as_copy_does(text: &[u8]) -> Vec<Vec<(Vec<u8>, bool)>> {
    let (mut rows, mut row, mut field, mut is_inside) = (Vec::new(), Vec::new(), (Vec::new(), false), false);
    let mut bytes = text.iter().copied().peekable();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' if is_inside && bytes.next_if_eq(&b'"').is_some() => field.0.push(byte),
            b'"' => (is_inside, field.1) = (!is_inside, true),
            b',' | b'\n' if !is_inside => {
                row.push(std::mem::take(&mut field));
                rows.extend((byte == b'\n').then(|| std::mem::take(&mut row)));
            }
            _ => field.0.push(byte),
        }
    }
    rows
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn what_is_passed_on_untouched_means_the_same_to_copy(text in "(a|a|a,|,|\"|\"a\"|\"\"|\n|\na|\r|\r\na| ){0,14}") {
        let dialect = records::Dialect { delimiter: b',', has_quotes: true, is_padded: false };
        let open = || Records::new(Box::new(std::io::Cursor::new(text.clone()))).unwrap();
        let (mut fast, mut slow, mut passed, mut record) = (open(), open(), Vec::new(), Record::default());
        fast.pass_clean(&mut passed, dialect);
        for row in read_as_copy_does(&passed) {
            prop_assert!(slow.read(&mut record, dialect).unwrap());
            prop_assert_eq!(record.fields().map(|field| (field.value.to_vec(), field.is_quoted)).collect::<Vec<_>>(), row);
        }
        prop_assert_eq!((fast.unread(), fast.line), (slow.unread(), slow.line));
    }
}
