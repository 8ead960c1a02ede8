//! The operators that have no input: scans, VALUES and the empty FROM.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::common::{DFSchema, Result, ScalarValue, internal_datafusion_err};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source_as_provider;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::{EmptyRelation, Expr, TableScan, Values};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::placeholder_row::PlaceholderRowExec;
use futures::FutureExt;
use gridiron_cluster::ClusterMap;
use gridiron_functions::to_datafusion;
use gridiron_node::shards_of;
use gridiron_shared::{NodeId, ShardId, Table};

use super::location::{Location, Scheme};
use super::placed::Placed;
use super::{FEW_ROWS, Planner};
use crate::Plan;
use crate::expressions::{compile_scan_filter, constant_value};
use crate::operators::{Operator, Pacing, Scan, ScanTarget, candidate_keys};
use crate::sources::{Contents, contents, scanned_columns};

/// DataFusion's providers ask for one, to read the batch size from.
static SESSION: LazyLock<SessionState> = LazyLock::new(|| SessionStateBuilder::new().build());

impl Planner<'_> {
    pub(super) fn scan(&mut self, scan: &TableScan) -> Result<Placed> {
        let plan = match contents(scan) {
            Some(Contents::Stored(table)) => return self.scan_stored(scan, table),
            Some(Contents::Rows(batches)) => {
                let partitions = std::slice::from_ref(batches);
                MemorySourceConfig::try_new_exec(partitions, scan.source.schema(), scan.projection.clone())?
            }
            None => source_as_provider(&scan.source)?
                .scan(&*SESSION, scan.projection.as_ref(), &[], None)
                .now_or_never()
                .ok_or_else(|| internal_datafusion_err!("{} cannot be planned at once", scan.table_name))??,
        };
        let plan = Operator::over(Pacing, plan);
        Placed::new(plan, scan.projected_schema.clone(), Location::One(self.coordinator)).named(&scan.projected_schema)
    }

    fn scan_stored(&mut self, scan: &TableScan, table: &Arc<Table>) -> Result<Placed> {
        let snapshot = self.snapshot.ok_or_else(|| internal_datafusion_err!("no snapshot of {}", table.name))?;
        let filter = compile_scan_filter(scan)?;
        let columns = scanned_columns(scan);
        let (shards, location) = match table.is_replicated() {
            true => {
                let readers = self.data_nodes.iter().chain([&self.coordinator]);
                (readers.map(|&node| (node, vec![ShardId::REPLICATED])).collect(), Location::Everywhere)
            }
            false => {
                let shards = wanted_shards(table, filter.as_ref(), snapshot.map());
                if !self.options.local {
                    shards.iter().try_for_each(|&shard| snapshot.check_available(shard)).map_err(to_datafusion)?;
                }
                self.assign(table, &columns, shards, snapshot.map())
            }
        };
        let is_lookup =
            filter.as_ref().is_some_and(|filter| candidate_keys(filter, table, &table.primary_key).is_some());
        let partitions = if is_lookup || self.statistics.table_rows(table) < FEW_ROWS { 1 } else { self.cores };
        let target = ScanTarget { table: table.clone(), columns, shards, view: snapshot.view(), partitions };
        Ok(Placed::new(Scan::plan(self.node.clone(), target, filter)?, scan.projected_schema.clone(), location))
    }

    /// Gives each shard to its primary.
    fn assign(
        &self,
        table: &Table,
        columns: &[usize],
        shards: BTreeSet<ShardId>,
        map: &ClusterMap,
    ) -> (BTreeMap<NodeId, Vec<ShardId>>, Location) {
        let primary = |shard: &ShardId| map.shards[usize::from(shard.0)].primary;
        let held_by = |node| (node, shards.iter().filter(|&shard| primary(shard) == node).copied().collect());
        let holders: BTreeSet<_> = match self.options.local {
            true => [self.coordinator].into(),
            false => shards.iter().map(primary).collect(),
        };
        // A filter that no key can pass needs no shard, and there may be no data node up to be spread over.
        if holders.len() <= 1 {
            let only = holders.first().copied().unwrap_or(self.coordinator);
            return ([held_by(only)].into(), Location::One(only));
        }
        let key = table.affinity_key();
        let scheme = Scheme::Affinity(key.iter().map(|&column| table.columns[column].sql_type.clone()).collect());
        let location = Location::by(key.to_vec(), scheme).mapped(|column, _| columns.iter().position(|&c| c == column));
        (self.data_nodes.iter().copied().map(held_by).collect(), location)
    }

    pub(super) fn values(&mut self, values: &Values) -> Result<Placed> {
        let rows = constant_rows(&values.schema, &values.values)?;
        let plan = MemorySourceConfig::try_new_exec(&[vec![rows]], values.schema.inner().clone(), None)?;
        Ok(Placed::new(Operator::over(Pacing, plan), values.schema.clone(), Location::One(self.coordinator)))
    }
}

fn wanted_shards(table: &Table, filter: Option<&Arc<dyn PhysicalExpr>>, map: &ClusterMap) -> BTreeSet<ShardId> {
    let Some(keys) = filter.and_then(|filter| candidate_keys(filter, table, table.affinity_key())) else {
        return map.shard_ids().collect();
    };
    let types = table.affinity_key().iter().map(|&column| &table.columns[column].sql_type);
    shards_of(&types.zip(&keys).collect::<Vec<_>>(), map.shards.len()).into_iter().collect()
}

pub(super) fn empty(relation: &EmptyRelation) -> Placed {
    let schema = relation.schema.inner().clone();
    let plan: Plan = match relation.produce_one_row {
        true => Arc::new(PlaceholderRowExec::new(schema)),
        false => Arc::new(EmptyExec::new(schema)),
    };
    Placed::new(plan, relation.schema.clone(), Location::Everywhere)
}

/// Evaluates rows of expressions that read no column.
fn constant_rows(schema: &DFSchema, rows: &[Vec<Expr>]) -> Result<RecordBatch> {
    let column = |position: usize| {
        ScalarValue::iter_to_array(rows.iter().map(|row| constant_value(&row[position])).collect::<Result<Vec<_>>>()?)
    };
    let columns = (0..schema.fields().len()).map(column).collect::<Result<_>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
    Ok(RecordBatch::try_new_with_options(schema.inner().clone(), columns, &options)?)
}
