//! The workload's tables and rows. Each row names the attempt that wrote it, and carries text that only it can have.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray, Int64Array, StringArray};
use arrow::datatypes::{Int64Type, SchemaRef};
use gridiron_node::{Piece, shards_of};
use gridiron_shared::{Column, Placement, Result, ShardId, SqlType, Table, TableId};

pub const SCHEMA: &str = "public";

const LETTERS: &str = "Pack my box with five dozen liquor jugs, and judge my vow, sphinx of black quartz.";
const LONGEST_NOTE: usize = 48;

/// Every table has these columns.
static ARROW_SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| define("", Layout::Keyed).arrow_schema());

/// One try at a transaction. A retry is another attempt with the same keys.
pub type AttemptId = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    pub writer: AttemptId,
    pub key: i64,
}

impl Row {
    fn note(self) -> &'static str {
        let mixed = (self.key as usize).wrapping_mul(31).wrapping_add(self.writer * 17);
        &LETTERS[mixed % (LETTERS.len() - LONGEST_NOTE)..][..mixed % LONGEST_NOTE]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    Keyed,
    /// Nothing stops a row from being there twice, so a write that is applied twice shows.
    Keyless,
    Replicated,
}

pub fn define(name: &str, layout: Layout) -> Table {
    let column = |name: &str, sql_type| Column { name: name.into(), sql_type, nullable: false, default: None };
    let primary_key = if layout == Layout::Keyless { Vec::new() } else { vec![0] };
    Table {
        id: TableId::default(),
        schema: SCHEMA.into(),
        name: name.into(),
        columns: vec![column("key", SqlType::BigInt), column("writer", SqlType::BigInt), column("note", SqlType::Text)],
        primary_key_name: format!("{name}_pkey"),
        placement: match layout {
            Layout::Replicated => Placement::Replicated,
            _ => Placement::Partitioned { affinity_key: primary_key.clone() },
        },
        primary_key,
    }
}

pub fn columns(writer: AttemptId, keys: &[i64]) -> Vec<ArrayRef> {
    let notes = StringArray::from_iter_values(keys.iter().map(|&key| Row { writer, key }.note()));
    let writers = Int64Array::from_value(writer as i64, keys.len());
    vec![Arc::new(Int64Array::from(keys.to_vec())), Arc::new(writers), Arc::new(notes)]
}

/// The shards of a partitioned table's keys.
pub fn shards_of_keys(keys: &[i64], shard_count: usize) -> Vec<ShardId> {
    shards_of(&[(&SqlType::BigInt, &(Arc::new(Int64Array::from(keys.to_vec())) as ArrayRef))], shard_count)
}

/// What a scan of one partition found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scanned {
    /// In order.
    pub rows: Vec<Row>,
    /// A row whose text is not what was written.
    pub garbled: Option<Row>,
}

pub fn read(pieces: &[Piece]) -> Result<Scanned> {
    let mut scanned = Scanned::default();
    for piece in pieces {
        for block in 0..piece.block_count() {
            let batch = piece.read(block, &[0, 1, 2], &ARROW_SCHEMA)?;
            let [keys, writers] = [0, 1].map(|column| batch.column(column).as_primitive::<Int64Type>().values());
            for ((&key, &writer), note) in keys.iter().zip(writers).zip(batch.column(2).as_string::<i32>()) {
                let row = Row { writer: writer as AttemptId, key };
                scanned.rows.push(row);
                if note != Some(row.note()) {
                    scanned.garbled = Some(row);
                }
            }
        }
    }
    scanned.rows.sort_unstable();
    Ok(scanned)
}
