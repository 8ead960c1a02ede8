//! INSERT. A query's rows are written as they come, so their number is not limited by this node's memory.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch};
use datafusion::arrow::compute::{cast, concat};
use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::logical_expr::LogicalPlan;
use futures::{StreamExt, TryStreamExt, stream};
use gridiron_binder::sqlparser::ast::Query;
use gridiron_binder::{BoundInsert, BoundQuery, Context, InsertRows, Parameters, Relation, bind_insert, bind_query};
use gridiron_exchange::{Rows, rows_source};
use gridiron_functions::Typed;
use gridiron_shared::{Column, Error, Result, SqlType, Table, bail};

use super::{Description, Scope};
use crate::limits::MAX_RETURNING_BYTES;
use crate::names::column_positions;
use crate::outcome::Tag;
use crate::syntax::Insert;
use crate::{Outcome, ResultColumn, ResultSet};

/// Writes of about this size cost the least for each row.
const WRITE_BYTES: usize = 4 << 20;

impl Scope {
    pub(super) async fn bind_insert(
        &self,
        insert: &Insert,
        parameters: Parameters<'_>,
    ) -> Result<(Arc<Table>, BoundInsert)> {
        let table = self.table(&insert.table, "insert into").await?;
        let columns = insert.columns.as_ref().map(|names| column_positions(&table, names)).transpose()?;
        let bind = |context: Context| bind_insert(&table, columns.as_deref(), insert.source.as_deref(), context);
        let bound = self.bind(parameters, None, bind).await?;
        Ok((table, bound))
    }

    pub(super) async fn describe_insert(&self, insert: &Insert, declared: &[SqlType]) -> Result<Description> {
        let (table, bound) = self.bind_insert(insert, Parameters::Types(declared)).await?;
        let Some(returning) = &insert.returning else { return Ok((bound.parameter_types, None)) };
        let bound = self.bind_returning(returning, &table, &[], Parameters::Types(&bound.parameter_types)).await?;
        Ok((bound.parameter_types, Some(ResultColumn::list(bound.columns))))
    }

    pub(super) async fn insert(&self, insert: &Insert, parameters: &[Typed]) -> Result<Outcome> {
        let parameters = Parameters::Values(parameters);
        let (table, bound) = self.bind_insert(insert, parameters).await?;
        let rows = match bound.rows {
            InsertRows::Constant(rows) => stream::iter([Ok(rows)]).boxed(),
            InsertRows::Plan(plan) => self.rows_of(plan).await?,
        };
        let Some(returning) = &insert.returning else {
            return Ok(Outcome::Done(format!("INSERT 0 {}", self.write_rows(&table, rows).await?)));
        };
        let inserted = collect_for_returning(rows).await?;
        let bound = self.bind_returning(returning, &table, &inserted, parameters).await?;
        self.write_rows(&table, stream::iter(inserted).map(Ok).boxed()).await?;
        // An error in any row must undo the statement, even if the client fetches only the first.
        let returned = collect_for_returning(self.rows_of(bound.plan).await?).await?;
        let (columns, rows) = (ResultColumn::list(bound.columns), stream::iter(returned).map(Ok).boxed());
        Ok(Outcome::Rows(ResultSet::new(columns, rows, Tag::Counted("INSERT 0"), self.value_settings.clone())))
    }

    /// Returns how many rows there were.
    pub(super) async fn write_rows(&self, table: &Arc<Table>, mut rows: Rows) -> Result<usize> {
        let (mut count, mut waiting, mut waiting_bytes) = (0, Vec::new(), 0);
        loop {
            let batch = rows.try_next().await?;
            let is_last = batch.is_none();
            if let Some(batch) = batch.filter(|batch| batch.num_rows() > 0) {
                count += batch.num_rows();
                waiting_bytes += size_in_bytes(&batch)?;
                waiting.push(batch);
            }
            if !waiting.is_empty() && (is_last || waiting_bytes >= WRITE_BYTES) {
                let columns = joined_columns(table, &std::mem::take(&mut waiting))?;
                self.transaction.insert(table, columns, None).await?;
                waiting_bytes = 0;
            }
            if is_last {
                return Ok(count);
            }
        }
    }

    async fn bind_returning(
        &self,
        returning: &Query,
        table: &Table,
        inserted: &[RecordBatch],
        parameters: Parameters<'_>,
    ) -> Result<BoundQuery> {
        // NOT NULL is the write's to report.
        let mut columns = table.columns.clone();
        columns.iter_mut().for_each(|column| column.nullable = true);
        let fields: Vec<_> =
            columns.iter().map(|column| Field::new(&column.name, column.sql_type.arrow_type(), true)).collect();
        let schema = Arc::new(Schema::new(fields));
        let rows = match inserted {
            [] => RecordBatch::new_empty(schema),
            _ => RecordBatch::try_new(schema, joined_columns(table, inserted)?).map_err(Error::internal)?,
        };
        let relation =
            Relation { schema: table.schema.clone(), columns, primary_key: Vec::new(), source: rows_source(rows) };
        let bound = self.bind(parameters, Some(&relation), |context| bind_query(returning, context)).await?;
        check_one_result_for_each_row(&bound.plan)?;
        Ok(bound)
    }
}

/// The steps on the way down to the new rows belong to the clause itself, and any others to its subqueries.
fn check_one_result_for_each_row(plan: &LogicalPlan) -> Result<()> {
    match plan {
        LogicalPlan::Aggregate(_) => bail!(GROUPING_ERROR, "aggregate functions are not allowed in RETURNING"),
        LogicalPlan::Window(_) => bail!(WINDOWING_ERROR, "window functions are not allowed in RETURNING"),
        LogicalPlan::Unnest(_) => bail!(FEATURE_NOT_SUPPORTED, "set-returning functions are not allowed in RETURNING"),
        _ => plan.inputs().first().map_or(Ok(()), |input| check_one_result_for_each_row(input)),
    }
}

async fn collect_for_returning(mut rows: Rows) -> Result<Vec<RecordBatch>> {
    let (mut batches, mut bytes) = (Vec::new(), 0);
    while let Some(batch) = rows.try_next().await? {
        bytes += size_in_bytes(&batch)?;
        if bytes > MAX_RETURNING_BYTES {
            bail!(
                PROGRAM_LIMIT_EXCEEDED,
                "an INSERT with RETURNING can have at most {MAX_RETURNING_BYTES} bytes of rows"
            );
        }
        batches.push(batch);
    }
    Ok(batches)
}

/// The size of the rows themselves, which may be a small slice of their buffers.
fn size_in_bytes(batch: &RecordBatch) -> Result<usize> {
    batch.columns().iter().map(|column| column.to_data().get_slice_memory_size().map_err(Error::internal)).sum()
}

/// One array for each of the table's columns, in its stored type. There must be at least one batch.
fn joined_columns(table: &Table, batches: &[RecordBatch]) -> Result<Vec<ArrayRef>> {
    let join = |(index, column): (usize, &Column)| {
        let parts: Vec<&dyn Array> = batches.iter().map(|batch| batch.column(index).as_ref()).collect();
        concat(&parts).and_then(|array| cast(&array, &column.sql_type.arrow_type())).map_err(Error::internal)
    };
    table.columns.iter().enumerate().map(join).collect()
}
