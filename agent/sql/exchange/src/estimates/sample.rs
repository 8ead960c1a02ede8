//! A table's size, and what a sample of its rows says about its columns and a query's filters.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::{AsArray, RecordBatch, UInt32Array};
use datafusion::arrow::compute::{concat_batches, partition, take_record_batch};
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::common::{DFSchema, Result as PlanResult};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, TableScan};
use gridiron_functions::to_datafusion;
use gridiron_node::{Node, PartitionSize, Piece, Snapshot};
use gridiron_shared::{Result, ShardId, Table};
use parking_lot::Mutex;

use super::DEFAULT_SELECTIVITY;
use crate::expressions::{compile_filter, compile_scan_filter};
use crate::operators::candidate_keys;

const SAMPLE_ROWS: usize = 2048;
const SAMPLE_BLOCKS: usize = 8;
/// The size assumed by a node that holds none of a table. Too large a guess costs less than too small a one.
const UNSEEN_TABLE_ROWS: f64 = 1e6;

pub(super) struct TableStatistics {
    table: Arc<Table>,
    pub rows: f64,
    /// What the sample is read from, as it is needed.
    pieces: Vec<Piece>,
    distinct_values: Vec<OnceLock<f64>>,
    tried_filters: Mutex<Vec<(Expr, f64)>>,
}

impl TableStatistics {
    pub async fn gather(
        table: Arc<Table>,
        node: &Arc<Node>,
        snapshot: &Snapshot,
        sizes: &[PartitionSize],
        wants_sample: bool,
    ) -> Result<Self> {
        let map = snapshot.map();
        let is_here = |&shard: &ShardId| map.placement(shard).is_some_and(|placement| placement.primary == node.id());
        let (shards, shard_count) = match table.is_replicated() {
            true => (vec![ShardId::REPLICATED], 1),
            false => (map.shard_ids().filter(is_here).collect(), map.shards.len()),
        };
        let local = sizes.iter().filter(|size| size.table == table.id && shards.contains(&size.shard));
        let rows = match shards.len() {
            0 => UNSEEN_TABLE_ROWS,
            held => local.map(|size| size.rows as f64).sum::<f64>() * shard_count as f64 / held as f64,
        };
        let pieces = match wants_sample && !shards.is_empty() {
            true => node.scan(&table, &shards, &snapshot.view()).await?,
            false => Vec::new(),
        };
        let distinct_values = vec![OnceLock::new(); table.columns.len()];
        Ok(TableStatistics { table, rows: rows.max(1.0), pieces, distinct_values, tried_filters: Mutex::default() })
    }

    pub fn primary_key(&self) -> &[usize] {
        &self.table.primary_key
    }

    pub fn distinct_values(&self, column: usize) -> f64 {
        if self.primary_key() == [column] {
            return self.rows;
        }
        *self.distinct_values[column].get_or_init(|| self.count_distinct(column).unwrap_or(self.rows))
    }

    fn count_distinct(&self, column: usize) -> PlanResult<f64> {
        let sample = self.sample(&[column])?;
        let converter = RowConverter::new(vec![SortField::new(sample.column(0).data_type().clone())])?;
        let distinct = converter.convert_columns(sample.columns())?.iter().collect::<HashSet<_>>().len();
        let estimate = distinct_in_population(distinct as f64, sample.num_rows() as f64, self.rows);
        // The sample steps over runs of equal values, and there are no more values than runs.
        let Some(piece) = self.pieces.iter().find(|piece| piece.block_count() > 0) else { return Ok(estimate) };
        let block = piece.read(0, &[column], &sample.schema()).map_err(to_datafusion)?;
        let runs = partition(block.columns())?.len();
        Ok(estimate.min(self.rows * (runs + 1) as f64 / (block.num_rows() + 1) as f64))
    }

    /// The rows that pass a scan's filters.
    pub fn rows_passing(&self, scan: &TableScan) -> f64 {
        let Some(filter) = conjunction(scan.filters.iter().cloned()) else { return self.rows };
        let mut tried = self.tried_filters.lock();
        if let Some((_, rows)) = tried.iter().find(|(other, _)| *other == filter) {
            return *rows;
        }
        // An error here may be in a row that the query never evaluates. If not, the query will meet it too.
        let rows = self.try_filter(scan, &filter).unwrap_or(self.rows * DEFAULT_SELECTIVITY);
        tried.push((filter, rows));
        rows
    }

    fn try_filter(&self, scan: &TableScan, filter: &Expr) -> PlanResult<f64> {
        let keys = |filter| candidate_keys(&filter, &self.table, self.primary_key());
        if let Some(keys) = compile_scan_filter(scan)?.and_then(keys) {
            return Ok(keys[0].len() as f64);
        }
        let whole = scan.source.schema();
        let columns: Vec<_> =
            filter.column_refs().iter().filter_map(|column| whole.index_of(&column.name).ok()).collect();
        let sample = self.sample(&columns)?;
        if sample.num_rows() == 0 {
            return Ok(self.rows * DEFAULT_SELECTIVITY);
        }
        let schema = DFSchema::try_from_qualified_schema(scan.table_name.clone(), &sample.schema())?;
        let passed = compile_filter(filter, &schema)?.evaluate(&sample)?.into_array(sample.num_rows())?;
        Ok(self.rows * (passed.as_boolean().true_count() as f64).max(0.5) / sample.num_rows() as f64)
    }

    /// Evenly spaced rows of evenly spaced blocks. Neighbouring rows are often alike, so they would mislead.
    fn sample(&self, columns: &[usize]) -> PlanResult<RecordBatch> {
        let schema = Arc::new(self.table.arrow_schema().project(columns)?);
        let blocks = || self.pieces.iter().flat_map(|piece| (0..piece.block_count()).map(move |block| (piece, block)));
        let mut batches = Vec::new();
        for (piece, block) in blocks().step_by(blocks().count().div_ceil(SAMPLE_BLOCKS).max(1)) {
            batches.push(piece.read(block, columns, &schema).map_err(to_datafusion)?);
        }
        let step = batches.iter().map(RecordBatch::num_rows).sum::<usize>().div_ceil(SAMPLE_ROWS).max(1) | 1;
        for batch in &mut batches {
            let rows = UInt32Array::from_iter_values((0..batch.num_rows() as u32).step_by(step));
            *batch = take_record_batch(batch, &rows)?;
        }
        Ok(concat_batches(&schema, &batches)?)
    }
}

/// The number of equally frequent values among `population` rows for which `drawn` rows would show `distinct`.
fn distinct_in_population(distinct: f64, drawn: f64, population: f64) -> f64 {
    if distinct >= drawn {
        return population;
    }
    let missed = 1.0 - (drawn / population).min(1.0);
    let (mut low, mut high) = (distinct, population.max(distinct));
    while high > low * 1.01 {
        let middle = (low * high).sqrt();
        if middle * (1.0 - missed.powf(population / middle)) < distinct { low = middle } else { high = middle }
    }
    low
}

#[cfg(test)]
mod tests {
    use super::distinct_in_population;

    #[test]
    fn distinct_values_are_scaled_up_only_as_far_as_the_sample_suggests() {
        assert_eq!(distinct_in_population(7.0, 2048.0, 6e6), 7.0);
        assert_eq!(distinct_in_population(25.0, 100.0, 100.0), 25.0);
        assert_eq!(distinct_in_population(2048.0, 2048.0, 6e6), 6e6);
        // 2,048 draws from 3,650 values show about 1,567 of them.
        assert!((3500.0..3800.0).contains(&distinct_in_population(1567.0, 2048.0, 2e7)));
    }
}
