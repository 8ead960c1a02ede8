//! Parquet files. Their values go to the server in COPY's text format, a row to a line, so that it converts them to
//! the table's types by the same rules as any other input.

use std::cell::Cell;
use std::fs::File;
use std::io::Write;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use anyhow::{Context, Result, bail, ensure};
use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Int64Type, TimeUnit};
use arrow::util::display::{ArrayFormatter, DurationFormat, FormatOptions};
use gridiron_shared::SqlType;
use gridiron_shared::limits::MAX_NUMERIC_DIGITS;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use parquet::basic::LogicalType;

use super::names::{Destination, FileColumns};
use super::{Source, progress_bar, relocate};
use crate::client::{Connection, Kind};
use crate::printable::note;

const BATCH_ROWS: usize = 8192;

pub struct ParquetFile {
    file: File,
    metadata: ArrowReaderMetadata,
    columns: FileColumns,
}

impl ParquetFile {
    pub fn open(file: File) -> Result<ParquetFile> {
        let metadata = decode(|| ArrowReaderMetadata::load(&file, Default::default()))?;
        let columns = FileColumns::new(metadata.schema().fields().iter().map(|field| field.name().as_str()), true);
        Ok(ParquetFile { file, metadata, columns })
    }

    /// The batches hold `columns` in the file's order.
    fn batches(&self, columns: impl IntoIterator<Item = usize>) -> Result<impl Iterator<Item = Result<RecordBatch>>> {
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(self.file.try_clone()?, self.metadata.clone());
        let projection = ProjectionMask::roots(self.metadata.parquet_schema(), columns);
        let mut reader = decode(|| builder.with_projection(projection).with_batch_size(BATCH_ROWS).build())?;
        Ok(std::iter::from_fn(move || decode(|| reader.next().transpose()).transpose()))
    }

    fn sql_type(&self, column: usize) -> Result<SqlType> {
        let stored = self.metadata.parquet_schema().root_schema().get_fields()[column].get_basic_info();
        Ok(match value_type(self.metadata.schema().field(column).data_type()) {
            DataType::Boolean => SqlType::Boolean,
            DataType::Int8 | DataType::UInt8 | DataType::Int16 => SqlType::SmallInt,
            DataType::UInt16 | DataType::Int32 => SqlType::Integer,
            DataType::UInt32 | DataType::Int64 => SqlType::BigInt,
            DataType::UInt64 => SqlType::Decimal { precision: 20, scale: 0 },
            DataType::Float16 | DataType::Float32 => SqlType::Real,
            DataType::Float64 => SqlType::Double,
            &(DataType::Decimal32(precision, scale)
            | DataType::Decimal64(precision, scale)
            | DataType::Decimal128(precision, scale)
            | DataType::Decimal256(precision, scale)) => match u8::try_from(scale) {
                Ok(scale) if precision <= MAX_NUMERIC_DIGITS => SqlType::Decimal { precision, scale },
                _ => SqlType::Text,
            },
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View | DataType::Null => SqlType::Text,
            DataType::FixedSizeBinary(16) if stored.logical_type_ref() == Some(&LogicalType::Uuid) => SqlType::Uuid,
            other if is_bytes(other) => SqlType::Bytea,
            DataType::Date32 | DataType::Date64 => SqlType::Date,
            DataType::Time32(_) | DataType::Time64(_) => SqlType::Time(None),
            DataType::Timestamp(_, None) => SqlType::Timestamp(None),
            DataType::Timestamp(_, Some(_)) => SqlType::TimestampTz(None),
            DataType::Duration(_) | DataType::Interval(_) => SqlType::Interval,
            other => bail!(
                "its column \"{}\" is a {other}, which no SQL type here holds\nHINT: Leave it out with --ignore-column.",
                self.columns.names[column]
            ),
        })
    }

    /// Whether the column has times that a microsecond type would round.
    fn has_nanoseconds(&self, column: usize) -> Result<bool> {
        use {DataType::*, TimeUnit::Nanosecond};
        let data_type = value_type(self.metadata.schema().field(column).data_type());
        if !matches!(data_type, Timestamp(Nanosecond, _) | Time64(Nanosecond) | Duration(Nanosecond)) {
            return Ok(false);
        }
        for batch in self.batches([column])? {
            let counts = cast(&cast(batch?.column(0), data_type)?, &Int64)?;
            if counts.as_primitive::<Int64Type>().iter().flatten().any(|count| count % 1000 != 0) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Source for ParquetFile {
    fn columns(&mut self) -> &mut FileColumns {
        &mut self.columns
    }

    fn infer_types(&mut self, columns: &[usize]) -> Result<Vec<String>> {
        let infer = |&column: &usize| {
            if self.has_nanoseconds(column)? {
                note(format_args!("note: column {} is text, since it has nanoseconds", self.columns.names[column]));
                return Ok(SqlType::Text.to_string());
            }
            Ok(self.sql_type(column)?.to_string())
        };
        columns.iter().map(infer).collect()
    }

    fn copy(&mut self, connection: &mut Connection, destination: &Destination) -> Result<u64> {
        let (positions, kinds): (Vec<usize>, Vec<Kind>) =
            destination.columns.iter().map(|(position, column)| (*position, column.kind)).unzip();
        positions.iter().try_for_each(|&position| self.sql_type(position).map(drop))?;
        let length = u64::try_from(self.metadata.metadata().file_metadata().num_rows()).ok();
        let progress = progress_bar(length, "{human_pos:>13} rows").with_message("Loading");
        let mut text = Vec::new();
        let rows = connection.copy_in(&destination.copy_statement(), |connection| {
            for batch in self.batches(positions)? {
                let batch = batch?;
                text.clear();
                write_batch(&mut text, &batch, &kinds)?;
                connection.copy_data(&text)?;
                progress.inc(batch.num_rows() as u64);
            }
            ensure!(length == Some(progress.position()), "it is damaged: it has not as many rows as it says");
            Ok(())
        });
        rows.map_err(|error| relocate(error, |line| format!("row {line}")))
    }
}

/// The library panics on some damaged pages, which is a fault of the file to report like any other.
fn decode<T, E: std::error::Error + Send + Sync + 'static>(read: impl FnOnce() -> Result<T, E>) -> Result<T> {
    const DAMAGED: &str = "it is not a whole Parquet file";
    thread_local!(static IS_DECODING: Cell<bool> = const { Cell::new(false) });
    static QUIETEN: Once = Once::new();
    QUIETEN.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |report| _ = (!IS_DECODING.get()).then(|| usual(report))));
    });
    IS_DECODING.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(read));
    IS_DECODING.set(false);
    outcome.ok().context(DAMAGED)?.context(DAMAGED)
}

fn value_type(data_type: &DataType) -> &DataType {
    if let DataType::Dictionary(_, values) = data_type { values } else { data_type }
}

fn is_bytes(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Binary | DataType::LargeBinary | DataType::BinaryView | DataType::FixedSizeBinary(_))
}

/// Fails where Arrow's own `cast` would give a NULL.
fn cast(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..Default::default() })?)
}

/// The array in a type that Arrow prints as SQL reads it.
fn printable_array(array: &ArrayRef) -> Result<ArrayRef> {
    let values = cast(array, value_type(array.data_type()))?;
    match values.data_type() {
        // Arrow prints an offset in whole minutes, which some zones' early years do not have.
        DataType::Timestamp(unit, Some(_)) => cast(&values, &DataType::Timestamp(*unit, Some("+00:00".into()))),
        DataType::Date64 => cast(&values, &DataType::Date32),
        _ => Ok(values),
    }
}

fn write_batch(output: &mut Vec<u8>, batch: &RecordBatch, kinds: &[Kind]) -> Result<()> {
    let options = FormatOptions::new().with_display_error(false).with_duration_format(DurationFormat::Pretty);
    let arrays: Vec<ArrayRef> = batch.columns().iter().map(printable_array).collect::<Result<_>>()?;
    let mut columns = Vec::new();
    for (array, &kind) in arrays.iter().zip(kinds) {
        let prefix: &[u8] = if is_bytes(array.data_type()) && kind != Kind::Uuid { b"\\\\x" } else { b"" };
        columns.push((ArrayFormatter::try_new(array, &options)?, array.logical_nulls(), prefix));
    }
    let mut value = String::new();
    for row in 0..batch.num_rows() {
        for (position, (formatter, nulls, prefix)) in columns.iter().enumerate() {
            output.extend((position > 0).then_some(b'\t'));
            if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                output.extend_from_slice(b"\\N");
                continue;
            }
            value.clear();
            formatter.value(row).write(&mut value)?;
            output.extend_from_slice(prefix);
            write_escaped(output, value.as_bytes())?;
        }
        output.push(b'\n');
    }
    Ok(())
}

fn write_escaped(output: &mut Vec<u8>, mut value: &[u8]) -> Result<()> {
    while let Some(at) = value.iter().position(|byte| matches!(byte, b'\\' | b'\t' | b'\n' | b'\r')) {
        output.extend_from_slice(&value[..at]);
        write!(output, "{}", value[at].escape_ascii())?;
        value = &value[at + 1..];
    }
    output.extend_from_slice(value);
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::*;
    use arrow::datatypes::Int32Type;
    use parquet::arrow::ArrowWriter;

    use super::*;

    fn file_of(arrays: Vec<ArrayRef>) -> ParquetFile {
        let batch =
            RecordBatch::try_from_iter(arrays.into_iter().enumerate().map(|(n, array)| (format!("c{n}"), array)))
                .unwrap();
        let mut writer = ArrowWriter::try_new(tempfile::tempfile().unwrap(), batch.schema(), None).unwrap();
        writer.write(&batch).unwrap();
        ParquetFile::open(writer.into_inner().unwrap()).unwrap()
    }

    #[test]
    fn each_type_keeps_its_values() {
        let cases: Vec<(ArrayRef, &str, &str)> = vec![
            (Arc::new(UInt64Array::from(vec![u64::MAX])), "numeric(20,0)", "18446744073709551615"),
            (Arc::new(Float64Array::from(vec![0.1 + 0.2])), "double precision", "0.30000000000000004"),
            (
                Arc::new(Decimal128Array::from(vec![-5]).with_precision_and_scale(9, 2).unwrap()),
                "numeric(9,2)",
                "-0.05",
            ),
            (Arc::new(StringArray::from(vec!["a\t\\N\r\n'"])), "text", r"a\t\\N\r\n'"),
            (Arc::new(DictionaryArray::<Int32Type>::from_iter([None::<&str>])), "text", r"\N"),
            (Arc::new(BinaryArray::from(vec![&b"\x00\xff"[..]])), "bytea", r"\\x00ff"),
            (Arc::new(Date64Array::from(vec![86_400_000])), "date", "1970-01-02"),
            (
                Arc::new(TimestampNanosecondArray::from(vec![1000]).with_timezone("Africa/Monrovia")),
                "timestamp with time zone",
                "1970-01-01T00:00:00.000001Z",
            ),
            (Arc::new(TimestampNanosecondArray::from(vec![1])), "text", "1970-01-01T00:00:00.000000001"),
            (Arc::new(DurationMillisecondArray::from(vec![-61_500])), "interval", "0 days 0 hours -1 mins -1.500 secs"),
        ];
        for (array, sql_type, text) in cases {
            let mut file = file_of(vec![array]);
            assert_eq!(file.infer_types(&[0]).unwrap(), [sql_type]);
            let mut written = Vec::new();
            write_batch(&mut written, &file.batches([0]).unwrap().next().unwrap().unwrap(), &[Kind::Other]).unwrap();
            assert_eq!(String::from_utf8(written).unwrap(), format!("{text}\n"));
        }
    }

    #[test]
    fn no_damaged_byte_causes_a_panic() {
        use std::os::unix::fs::FileExt;
        let file = file_of(vec![Arc::new(Int32Array::from_iter((0..40).map(|n| (n % 3 > 0).then_some(n))))]).file;
        let mut refusals = 0;
        for offset in 4..file.metadata().unwrap().len() {
            let mut original = [0];
            file.read_exact_at(&mut original, offset).unwrap();
            file.write_all_at(&[original[0] ^ 0x54], offset).unwrap();
            let opened = ParquetFile::open(file.try_clone().unwrap());
            refusals += usize::from(opened.and_then(|file| file.batches([0])?.try_for_each(|b| b.map(drop))).is_err());
            file.write_all_at(&original, offset).unwrap();
        }
        assert!(refusals > 0);
    }

    #[test]
    fn a_nested_column_is_refused_by_name() {
        let list = ListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(1)])]);
        let error = file_of(vec![Arc::new(list)]).infer_types(&[0]).unwrap_err().to_string();
        assert!(error.contains("\"c0\" is a List") && error.contains("--ignore-column"), "{error}");
    }
}
