//! What a logical plan can scan.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::{Expr, LogicalPlan, TableProviderFilterPushDown, TableScan, TableSource};
use gridiron_shared::Table;

/// A stored table, for `LogicalPlanBuilder::scan`. Its schema is `table.arrow_schema()`.
pub fn table_source(table: Arc<Table>) -> Arc<dyn TableSource> {
    Arc::new(Source { schema: table.arrow_schema(), contents: Contents::Stored(table) })
}

/// Rows that only the coordinator has, such as a system view's. A plan with no stored table needs no cluster.
pub fn rows_source(rows: RecordBatch) -> Arc<dyn TableSource> {
    batches_source(rows.schema(), vec![rows])
}

pub(crate) fn batches_source(schema: SchemaRef, batches: Vec<RecordBatch>) -> Arc<dyn TableSource> {
    Arc::new(Source { schema, contents: Contents::Rows(batches) })
}

struct Source {
    schema: SchemaRef,
    contents: Contents,
}

pub(crate) enum Contents {
    Stored(Arc<Table>),
    Rows(Vec<RecordBatch>),
}

/// What a scan reads, unless it is one of DataFusion's own providers.
pub(crate) fn contents(scan: &TableScan) -> Option<&Contents> {
    (scan.source.as_ref() as &dyn Any).downcast_ref::<Source>().map(|source| &source.contents)
}

/// The stored tables that a plan and its subqueries read, each once.
pub(crate) fn stored_tables(plan: &LogicalPlan) -> Result<Vec<Arc<Table>>> {
    let mut tables = BTreeMap::new();
    plan.apply_with_subqueries(|operator| {
        if let LogicalPlan::TableScan(scan) = operator
            && let Some(Contents::Stored(table)) = contents(scan)
        {
            tables.insert(table.id, table.clone());
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(tables.into_values().collect())
}

/// The positions in its source of the columns that a scan yields.
pub(crate) fn scanned_columns(scan: &TableScan) -> Vec<usize> {
    scan.projection.clone().unwrap_or_else(|| (0..scan.projected_schema.fields().len()).collect())
}

impl TableSource for Source {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// A stored table's scan uses the filters to skip shards and blocks, and leaves the rows to the filter above it.
    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        let support = match self.contents {
            Contents::Stored(_) => TableProviderFilterPushDown::Inexact,
            _ => TableProviderFilterPushDown::Unsupported,
        };
        Ok(vec![support; filters.len()])
    }
}
