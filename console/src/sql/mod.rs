//! `gridiron sql`: runs statements one at a time, and stops at the first error.

mod interrupt;
pub mod script;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::ArgMatches;

use self::interrupt::Interrupt;
use self::script::{Script, Statement};
use crate::client::{Connection, Reply, ServerMessage, Target};
use crate::decoding::decode;
use crate::output::{Format, Output};
use crate::printable::note;

const COPY_BATCH_BYTES: usize = 256 << 10;

#[derive(clap::Args)]
pub struct SqlArgs {
    /// Run these statements; may be repeated, and mixed with -f
    #[arg(short, long, value_name = "SQL", allow_hyphen_values = true)]
    command: Vec<String>,

    /// Run this script, or standard input for -
    #[arg(short, long)]
    file: Vec<PathBuf>,

    /// How to print rows
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
}

struct Source {
    /// The file's name, which errors give with their line.
    name: Option<String>,
    script: Script<Box<dyn BufRead>>,
    /// Whether the data of a `COPY ... FROM STDIN` follows it in the script. For `-c` it is on standard input.
    holds_data: bool,
}

impl Source {
    fn command(text: String) -> Source {
        Source { name: None, script: Script::new(Box::new(io::Cursor::new(text))), holds_data: false }
    }

    fn file(path: PathBuf) -> Result<Source> {
        let name = (path.as_os_str() != "-").then(|| path.display().to_string());
        let bytes: Box<dyn Read> = match &name {
            Some(name) => Box::new(File::open(&path).with_context(|| format!("could not open {name}"))?),
            None => Box::new(io::stdin()),
        };
        let script = Script::new(Box::new(BufReader::new(decode(bytes, None))) as Box<dyn BufRead>);
        Ok(Source { name: Some(name.unwrap_or_else(|| "standard input".into())), script, holds_data: true })
    }
}

/// Opens every file first, so that a wrong name is found before anything has run.
fn sources_in_order(arguments: SqlArgs, matches: &ArgMatches) -> Result<Vec<Source>> {
    let places = |id| matches.indices_of(id).into_iter().flatten();
    let commands = places("command").zip(arguments.command.into_iter().map(|text| Ok(Source::command(text))));
    let files = places("file").zip(arguments.file.into_iter().map(Source::file));
    let mut sources: Vec<_> = commands.chain(files).collect();
    sources.sort_by_key(|(place, _)| *place);
    if sources.is_empty() {
        return Ok(vec![Source::file("-".into())?]);
    }
    sources.into_iter().map(|(_, source)| source).collect()
}

/// `matches` are the subcommand's own, which alone know the order of `-c` and `-f`.
pub fn run(arguments: SqlArgs, matches: &ArgMatches, mut target: Target) -> Result<()> {
    let mut output = Output::stdout(arguments.format);
    let sources = sources_in_order(arguments, matches)?;
    let mut connection = target.connect()?;
    let interrupt = Interrupt::watch(connection.canceller())?;
    for mut source in sources {
        let name = source.name.clone();
        while let Some(statement) = source.script.next_statement().context(name.clone().unwrap_or("-c".into()))? {
            interrupt.around(|| {
                let outcome = run_statement(&mut connection, &statement, &mut source, &mut output);
                outcome.map_err(|error| match &name {
                    Some(name) => point_into(error, &statement).context(format!("{name}:{}", statement.line)),
                    None => point_into(error, &statement),
                })
            })?;
        }
    }
    if connection.in_transaction() {
        note("warning: the last transaction has no COMMIT, so it is rolled back");
    }
    Ok(())
}

/// Marks the position of a server's error in its statement.
pub fn point_into(mut error: anyhow::Error, statement: &Statement) -> anyhow::Error {
    if let Some(message) = error.downcast_mut::<ServerMessage>() {
        message.point_into(&statement.text, statement.line);
    }
    error
}

fn run_statement(
    connection: &mut Connection,
    statement: &Statement,
    source: &mut Source,
    output: &mut Output,
) -> Result<()> {
    connection.send(&statement.text)?;
    while let Some(reply) = connection.next_reply()? {
        match reply {
            Reply::Columns(columns) => output.begin(columns),
            Reply::Row => output.row(connection.row())?,
            Reply::Complete(tag) => output.complete(&tag)?,
            Reply::CopyOut => output.begin_raw(),
            Reply::CopyData(data) => output.raw(&data)?,
            Reply::CopyIn => send_copy_data(connection, source)?,
            Reply::Notice(notice) => note(notice),
        }
    }
    Ok(())
}

fn send_copy_data(connection: &mut Connection, source: &mut Source) -> Result<()> {
    let mut data = Vec::with_capacity(COPY_BATCH_BYTES);
    let mut has_more = true;
    while has_more {
        data.clear();
        if source.holds_data {
            while has_more && data.len() < COPY_BATCH_BYTES {
                has_more = source.script.next_data_line(&mut data)?;
            }
        } else {
            has_more = io::stdin().take(COPY_BATCH_BYTES as u64).read_to_end(&mut data)? == COPY_BATCH_BYTES;
        }
        connection.copy_data(&data)?;
    }
    connection.copy_done()
}
