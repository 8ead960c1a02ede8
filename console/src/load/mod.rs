//! `gridiron load`: sends a file to a table as one COPY, in one transaction with the table's creation.

mod attempts;
mod delimited;
mod inference;
mod names;
mod parquet;

use std::cell::OnceCell;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use self::attempts::Committing;
use self::delimited::{DelimitedFile, TextOptions};
use self::names::{Destination, FileColumns, quote};
use self::parquet::ParquetFile;
use crate::client::{Connection, ServerMessage, Target};
use crate::output::{Format, Output};
use crate::printable::{count, note};

#[derive(clap::Args)]
pub struct LoadArgs {
    /// A CSV, TSV or Parquet file, or - for standard input
    file: PathBuf,

    /// The table, as SQL names it
    #[arg(short, long)]
    table: String,

    /// Create the table, with types that keep every value in the file
    #[arg(long)]
    create: bool,

    /// The new table's primary key
    #[arg(long, value_name = "COLUMN,...", value_delimiter = ',', requires = "create")]
    primary_key: Vec<String>,

    /// Leave out this column of the file; may be repeated
    #[arg(long, value_name = "NAME")]
    ignore_column: Vec<String>,

    #[command(flatten, next_help_heading = "Reading CSV and TSV")]
    text: TextOptions,
}

/// A file of one of the kinds that can be loaded.
trait Source {
    fn columns(&mut self) -> &mut FileColumns;

    /// The SQL type of each of these columns of the file.
    fn infer_types(&mut self, columns: &[usize]) -> Result<Vec<String>>;

    /// Returns the number of rows loaded.
    fn copy(&mut self, connection: &mut Connection, destination: &Destination) -> Result<u64>;
}

pub fn run(arguments: &LoadArgs, mut target: Target) -> Result<()> {
    let name = arguments.file.display().to_string();
    let table = names::quote_table(&arguments.table)?;
    let started = OnceCell::new();
    let rows = attempts::repeat(open(arguments).context(name.clone())?, &mut target, |file, target| {
        let mut source = read(file, arguments).context(name.clone())?;
        let mut connection = target.connect()?;
        started.get_or_init(Instant::now);
        let rows = load(&mut connection, source.as_mut(), &table, arguments);
        let rows = rows.with_context(|| format!("nothing was loaded from {name}"))?;
        connection.query("COMMIT").context(Committing).map(|_| rows)
    })?;
    let seconds = started.get().map_or(0.0, |started| started.elapsed().as_secs_f64());
    let plural = if rows == 1 { "" } else { "s" };
    Output::stdout(Format::Table)
        .line(&format!("Loaded {rows} row{plural} into {} in {seconds:.2} s.", arguments.table))
}

fn open(arguments: &LoadArgs) -> Result<File> {
    let mut file = match arguments.file.as_os_str() == "-" {
        true => File::from(rustix::io::dup(io::stdin())?),
        false => File::open(&arguments.file)?,
    };
    // Inferring types reads the file twice, which a pipe cannot be.
    if arguments.create && !file.metadata()?.is_file() {
        let mut copy = tempfile::tempfile()?;
        io::copy(&mut file, &mut copy)?;
        copy.rewind()?;
        file = copy;
    }
    Ok(file)
}

fn read(file: File, arguments: &LoadArgs) -> Result<Box<dyn Source + '_>> {
    let mut magic = [0; 4];
    if file.read_exact_at(&mut magic, 0).is_ok() && magic == *b"PAR1" && !is_text(&file) {
        return Ok(Box::new(ParquetFile::open(file)?));
    }
    let is_named_tsv = arguments.file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("tsv"));
    Ok(Box::new(DelimitedFile::open(file, &arguments.text, is_named_tsv)?))
}

/// A header may begin with Parquet's magic word. In Parquet, what follows it is never printable.
fn is_text(file: &File) -> bool {
    let mut next = [0];
    file.read_exact_at(&mut next, 4).is_ok() && (next[0].is_ascii_alphanumeric() || b",;|\t_".contains(&next[0]))
}

/// Leaves the transaction open, for the caller to commit.
fn load(connection: &mut Connection, source: &mut dyn Source, table: &str, arguments: &LoadArgs) -> Result<u64> {
    let mut wanted = source.columns().without(&arguments.ignore_column)?;
    let definition =
        arguments.create.then(|| define_table(source, table, &wanted, &arguments.primary_key)).transpose()?;
    connection.query("BEGIN")?;
    if let Some(definition) = &definition {
        let created = connection.query(definition);
        created.map_err(|error| advise(error, "42P07", "Leave out --create to add to the table."))?;
    }
    let described = connection.query(&format!("SELECT * FROM {table} LIMIT 0"));
    let described =
        described.map_err(|error| advise(error, "42P01", "Add --create to make the table from the file."))?;
    source.columns().drop_surplus(wanted.len().saturating_sub(described.columns.len()));
    wanted.retain(|&position| position < source.columns().names.len());
    let destination = source.columns().matched_to(table, &described.columns, &wanted)?;
    let rows = source.copy(connection, &destination)?;
    definition.iter().for_each(note);
    Ok(rows)
}

fn define_table(source: &mut dyn Source, table: &str, wanted: &[usize], key: &[String]) -> Result<String> {
    let columns = source.columns();
    let names = columns.new_names(wanted)?;
    let key_column = |name: &String| {
        let position = columns.find(name).and_then(|column| wanted.iter().position(|&kept| kept == column));
        Ok(quote(&names[position.with_context(|| format!("the file has no column \"{name}\" for the key"))?]))
    };
    let key: Vec<String> = key.iter().map(key_column).collect::<Result<_>>()?;
    let limit = gridiron_shared::limits::MAX_TABLE_COLUMNS;
    ensure!(names.len() <= limit, "the file has {}, and a table at most {limit}", count(names.len() as u64, "column"));
    let types = source.infer_types(wanted)?;
    let mut lines: Vec<String> =
        names.iter().zip(types).map(|(name, kind)| format!("{} {kind}", quote(name))).collect();
    lines.extend((!key.is_empty()).then(|| format!("PRIMARY KEY ({})", key.join(", "))));
    Ok(format!("CREATE TABLE {table} (\n  {}\n)", lines.join(",\n  ")))
}

/// Gives a server's error of this SQLSTATE a hint in the console's own terms.
fn advise(mut error: anyhow::Error, sqlstate: &str, hint: &str) -> anyhow::Error {
    if let Some(message) = error.downcast_mut::<ServerMessage>().filter(|message| message.sqlstate == sqlstate) {
        message.hint = Some(hint.to_owned());
    }
    error
}

/// Rewrites the line in a COPY error's context, which counts what was sent, as a place in the file.
fn relocate(mut error: anyhow::Error, place_of: impl Fn(u64) -> String) -> anyhow::Error {
    const MARK: &str = ", line ";
    if let Some(ServerMessage { context: Some(context), .. }) = error.downcast_mut()
        && let Some((_, rest)) = context.split_once(MARK)
        && let (number, rest) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count())
        && let Ok(line) = number.parse()
    {
        *context = format!("{}{rest}", place_of(line));
    }
    error
}

/// Drawn only on a terminal, and cleared when dropped. `amount` is the template of the figures beside the bar.
fn progress_bar(length: Option<u64>, amount: &str) -> ProgressBar {
    let template = match length {
        Some(_) => format!("{{msg:8}} {{wide_bar}} {{percent:>3}}% {amount}"),
        None => format!("{{msg:8}} {{spinner}} {amount}"),
    };
    let style = ProgressStyle::with_template(&template).expect("a valid template");
    let bar = length.map_or_else(ProgressBar::no_length, ProgressBar::new);
    bar.with_style(style).with_finish(ProgressFinish::AndClear)
}

/// Reads `file` from where it stands, behind a progress bar.
fn read_with_progress(file: &File) -> Result<(impl Read + use<>, ProgressBar)> {
    let metadata = file.metadata()?;
    let bar = progress_bar(metadata.is_file().then_some(metadata.len()), "{bytes:>10} {bytes_per_sec:>12}");
    Ok((bar.wrap_read(file.try_clone()?), bar))
}
