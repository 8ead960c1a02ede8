//! What a scan reads: runs as one snapshot sees them.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes::SchemaRef;
use gridiron_shared::{Error, Result, Timestamp, TransactionId};
use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use crate::BLOCK_ROWS;
use crate::partition::{Body, Run};
use crate::rows::{Keys, Probe, Shape};

/// What a scan sees: the commits up to `timestamp`, and the writes of `transaction` before `statement`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReadView {
    pub timestamp: Timestamp,
    pub transaction: TransactionId,
    pub statement: u32,
    /// Whether the transaction has written to a replicated table that it reads.
    pub wrote_replicated: bool,
}

/// One segment or tail as a scan sees it: a list of blocks, each of at most [`BLOCK_ROWS`] rows.
#[derive(Clone)]
pub struct Piece {
    shape: Arc<Shape>,
    body: Body,
    rows: usize,
    visible: Visible,
}

#[derive(Clone)]
enum Visible {
    AllBut(RoaringBitmap),
    Only(Option<usize>),
}

impl Piece {
    /// Nothing, if every row is hidden.
    pub(crate) fn new(shape: &Arc<Shape>, run: &Run, hidden: RoaringBitmap) -> Option<Piece> {
        (hidden.len() < run.rows as u64).then(|| Piece {
            shape: shape.clone(),
            body: run.body.clone(),
            rows: run.rows,
            visible: Visible::AllBut(hidden),
        })
    }

    pub fn block_count(&self) -> usize {
        match &self.visible {
            Visible::AllBut(_) => self.rows.div_ceil(BLOCK_ROWS),
            Visible::Only(row) => usize::from(row.is_some()),
        }
    }

    /// The least and greatest value of `column` in each block, in Arrow's order, and NULL where not known.
    pub fn bounds(&self, column: usize) -> Result<Option<(ArrayRef, ArrayRef)>> {
        let (Body::Mapped(segment), Visible::AllBut(_)) = (&self.body, &self.visible) else { return Ok(None) };
        segment.bounds(column).map(|(least, greatest)| Some((least.clone(), greatest.clone())))
    }

    /// Narrows the piece, through its key index, to the row with this key: an array of one value for each key column.
    pub fn with_key(&self, key: &[ArrayRef]) -> Result<Piece> {
        let types = self.shape.key_types().map(|sql_type| (sql_type.arrow_type(), 1));
        if !types.eq(key.iter().map(|array| (array.data_type().clone(), array.len()))) {
            return Err(Error::internal("a key does not have its table's types"));
        }
        let mut rows = Vec::new();
        if key.iter().all(|array| array.is_valid(0)) {
            let probe = Probe::new(Keys::of_arrays(self.shape.key_types().zip(key))?, 1);
            rows = self.body.matches(&self.shape, &probe)?;
        }
        let row = rows.into_iter().map(|(_, row)| row as usize).find(|&row| self.sees(row));
        Ok(Piece { shape: self.shape.clone(), body: self.body.clone(), rows: self.rows, visible: Visible::Only(row) })
    }

    fn sees(&self, row: usize) -> bool {
        match &self.visible {
            Visible::AllBut(hidden) => row < self.rows && !hidden.contains(row as u32),
            Visible::Only(only) => *only == Some(row),
        }
    }

    /// The visible rows of a block, as `columns` of the table, under `schema`. A segment's are not copied, unless
    /// the block has rows that the scan must not see.
    pub fn read(&self, block: usize, columns: &[usize], schema: &SchemaRef) -> Result<RecordBatch> {
        let assemble = |arrays, rows| {
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            RecordBatch::try_new_with_options(schema.clone(), arrays, &options).map_err(Error::internal)
        };
        let hidden = match &self.visible {
            Visible::AllBut(hidden) => hidden,
            Visible::Only(None) => return Ok(RecordBatch::new_empty(schema.clone())),
            Visible::Only(Some(row)) => {
                let arrays = self.body.read(&self.shape, columns.iter().copied(), *row..row + 1)?;
                let offset = if matches!(self.body, Body::Mapped(_)) { row % BLOCK_ROWS } else { 0 };
                return assemble(arrays.iter().map(|array| array.slice(offset, 1)).collect(), 1);
            }
        };
        let rows = block * BLOCK_ROWS..self.rows.min((block + 1) * BLOCK_ROWS);
        let batch = assemble(self.body.read(&self.shape, columns.iter().copied(), rows.clone())?, rows.len())?;
        if hidden.range_cardinality(rows.start as u32..rows.end as u32) == 0 {
            return Ok(batch);
        }
        let kept = BooleanBuffer::collect_bool(rows.len(), |row| self.sees(rows.start + row));
        filter_record_batch(&batch, &BooleanArray::new(kept, None)).map_err(Error::internal)
    }
}
