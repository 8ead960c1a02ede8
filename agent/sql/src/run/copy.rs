//! COPY FROM STDIN and COPY TO STDOUT.
//!
//! A load is a pipeline. The connection's task cuts the input into blocks, several threads parse them, and one task
//! inserts them in the order of the input, so that the first error is always the one reported.

use std::num::NonZero;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, UInt64Array};
use datafusion::arrow::datatypes::Schema;
use datafusion::common::DFSchema;
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use gridiron_binder::bind_default;
use gridiron_functions::from_datafusion;
use gridiron_node::Transaction;
use gridiron_shared::{Error, Result, SqlState, Table};
use gridiron_values::copy::{Block, CopyLayout, CopyReader, CopyWriter, Direction, Splitter};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::Scope;
use crate::names::column_positions;
use crate::syntax::{CopyFrom, CopyTo};
use crate::{CopyOut, Outcome};

/// The blocks that may be parsed ahead of the one being inserted, which bounds a load's memory.
static BLOCKS_AHEAD: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get).clamp(2, 16));

/// Every column of the table, and the line of each row.
type ParsedBlock = (Vec<ArrayRef>, UInt64Array);
type Task<T> = AbortOnDropHandle<Result<T>>;

/// A COPY FROM STDIN that awaits its data. Dropping it stops the load.
pub struct CopyIn {
    pub binary: bool,
    pub column_count: usize,
    splitter: Splitter,
    pipeline: Pipeline,
}

struct Pipeline {
    parser: Arc<BlockParser>,
    /// Absent once the input has ended.
    parsing: Option<mpsc::Sender<Task<ParsedBlock>>>,
    inserting: Task<usize>,
}

struct BlockParser {
    reader: CopyReader,
    /// One for each of the table's columns.
    sources: Vec<ColumnSource>,
}

enum ColumnSource {
    /// This field of the input.
    Field(usize),
    Default(Arc<dyn PhysicalExpr>),
}

impl Scope {
    pub(super) async fn copy_to(&self, copy: &CopyTo) -> Result<Outcome> {
        let rows = self.select(&copy.query, &[]).await?;
        let columns = rows.columns.iter().map(|column| (column.name.clone(), column.sql_type.clone())).collect();
        let layout = CopyLayout::new(Direction::To, columns, &copy.options)?;
        let binary = layout.is_binary();
        let writer = CopyWriter::new(layout, self.value_settings.clone());
        Ok(Outcome::CopyOut(Box::new(CopyOut { rows, writer, binary })))
    }

    pub(super) async fn copy_from(&self, copy: &CopyFrom) -> Result<Outcome> {
        let table = self.table(&copy.table, "copy to").await?;
        let listed = match &copy.columns {
            Some(names) => column_positions(&table, names)?,
            None => (0..table.columns.len()).collect(),
        };
        let columns = listed.iter().map(|&at| (table.columns[at].name.clone(), table.columns[at].sql_type.clone()));
        let layout = CopyLayout::new(Direction::From, columns.collect(), &copy.options)?;
        let binary = layout.is_binary();
        let sources =
            (0..table.columns.len()).map(|at| self.column_source(&table, at, &listed)).collect::<Result<_>>()?;
        let reader = CopyReader::new(&table.name, layout, self.value_settings.clone());
        let splitter = reader.splitter();
        let (parsing, parsed) = mpsc::channel(*BLOCKS_AHEAD);
        let inserting = AbortOnDropHandle::new(tokio::spawn(insert_blocks(self.transaction.clone(), table, parsed)));
        let pipeline =
            Pipeline { parser: Arc::new(BlockParser { reader, sources }), parsing: Some(parsing), inserting };
        Ok(Outcome::CopyIn(Box::new(CopyIn { binary, column_count: listed.len(), splitter, pipeline })))
    }

    fn column_source(&self, table: &Table, position: usize, listed: &[usize]) -> Result<ColumnSource> {
        if let Some(field) = listed.iter().position(|&at| at == position) {
            return Ok(ColumnSource::Field(field));
        }
        let default = bind_default(&table.columns[position], &self.environment)?.expr;
        let default = create_physical_expr(&default, &DFSchema::empty(), &Default::default(), &Default::default());
        default.map(ColumnSource::Default).map_err(from_datafusion)
    }
}

impl CopyIn {
    /// Takes more of the input, and waits while too much of it is still in hand. After an error it must be dropped.
    pub async fn write(&mut self, data: &[u8]) -> Result<()> {
        self.pipeline.add(self.splitter.push(data)).await
    }

    /// Ends the input, and returns the number of rows.
    pub async fn finish(mut self) -> Result<usize> {
        self.pipeline.add(self.splitter.finish()).await?;
        self.pipeline.drain().await
    }
}

impl Pipeline {
    async fn add(&mut self, blocks: Result<Vec<Block>>) -> Result<()> {
        let started = async {
            for block in blocks? {
                let turn = match &self.parsing {
                    Some(parsing) => parsing.reserve().await.ok(),
                    None => None,
                };
                let parser = self.parser.clone();
                let parse = || AbortOnDropHandle::new(tokio::task::spawn_blocking(move || parser.parse(&block)));
                turn.ok_or_else(|| Error::internal("the load has stopped"))?.send(parse());
            }
            Ok(())
        };
        match started.await {
            Ok(()) => Ok(()),
            // An error in an earlier block comes first.
            Err(error) => self.drain().await.and(Err(error)),
        }
    }

    async fn drain(&mut self) -> Result<usize> {
        self.parsing = None;
        (&mut self.inserting).await.map_err(Error::internal)?
    }
}

impl BlockParser {
    fn parse(&self, block: &Block) -> Result<ParsedBlock> {
        let rows = self.reader.parse(block)?;
        let count = rows.lines.len();
        let options = RecordBatchOptions::new().with_row_count(Some(count));
        let no_columns = RecordBatch::try_new_with_options(Arc::new(Schema::empty()), Vec::new(), &options)
            .map_err(Error::internal)?;
        let column = |source: &ColumnSource| match source {
            ColumnSource::Field(field) => Ok(rows.columns[*field].clone()),
            ColumnSource::Default(default) => {
                default.evaluate(&no_columns).and_then(|value| value.into_array(count)).map_err(from_datafusion)
            }
        };
        Ok((self.sources.iter().map(column).collect::<Result<_>>()?, rows.lines))
    }
}

async fn insert_blocks(
    transaction: Arc<Transaction>,
    table: Arc<Table>,
    mut blocks: mpsc::Receiver<Task<ParsedBlock>>,
) -> Result<usize> {
    let mut count = 0;
    while let Some(parsing) = blocks.recv().await {
        let (columns, lines) = parsing.await.map_err(Error::internal)??;
        if !lines.is_empty() {
            count += lines.len();
            transaction.insert(&table, columns, Some(lines)).await.map_err(|error| locate(error, &table))?;
        }
    }
    Ok(count)
}

/// Adds the line and column to the error of a row that the table refused.
fn locate(error: Error, table: &Table) -> Error {
    let Some(line) = error.row else { return error };
    let columns = match &error.column {
        Some(key) if error.state == SqlState::UNIQUE_VIOLATION && table.primary_key.len() > 1 => {
            format!(", columns {key}")
        }
        Some(column) => format!(", column {column}"),
        None => String::new(),
    };
    error.with_context(format!("COPY {}, line {line}{columns}", table.name))
}
