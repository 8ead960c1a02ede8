//! `pg_sleep`. A kernel that slept would hold a query thread and ignore cancellation, so this is a subquery whose one
//! row is slow to come. Like any subquery, it runs once for the statement.

use std::sync::Arc;
use std::time::Duration;

use datafusion::arrow::array::{RecordBatch, StringArray};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::ScalarValue;
use datafusion::datasource::provider_as_source;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{LogicalPlanBuilder, scalar_subquery};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use gridiron_shared::{Error, Result, SqlType};

use crate::environment::awaiting_parameters;
use crate::errors::OrOurs;
use crate::{Environment, Typed};

const NAME: &str = "pg_sleep";

#[derive(Debug)]
struct SlowRow {
    schema: SchemaRef,
    delay: Duration,
}

impl PartitionStream for SlowRow {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (schema, delay) = (self.schema.clone(), self.delay);
        let row = futures::stream::once(async move {
            tokio::time::sleep(delay).await;
            Ok(RecordBatch::try_new(schema, vec![Arc::new(StringArray::from(vec![""]))])?)
        });
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), row))
    }
}

impl Environment {
    pub(crate) fn sleep_function(&self, name: &str, arguments: &[Typed]) -> Result<Option<Typed>> {
        if name != NAME {
            return Ok(None);
        }
        let seconds = Typed::new(self.arguments_as(name, arguments, &[SqlType::Double])?.remove(0), SqlType::Double);
        let delay = match seconds.constant() {
            Some(ScalarValue::Float64(Some(seconds))) => Duration::from_millis((seconds * 1000.0).ceil() as u64),
            Some(_) => return Ok(Some(Typed::null(SqlType::Text))),
            None => {
                let unsupported = || Error::unsupported("pg_sleep for a time that is not a constant");
                return awaiting_parameters(&[&seconds], SqlType::Text).map(Some).ok_or_else(unsupported);
            }
        };
        let schema = Arc::new(Schema::new(vec![Field::new(NAME, DataType::Utf8, true)]));
        let table = StreamingTable::try_new(schema.clone(), vec![Arc::new(SlowRow { schema, delay })]).or_ours()?;
        let plan = LogicalPlanBuilder::scan(NAME, provider_as_source(Arc::new(table)), None);
        let plan = plan.and_then(LogicalPlanBuilder::build).or_ours()?;
        Ok(Some(Typed::new(scalar_subquery(Arc::new(plan)), SqlType::Text)))
    }
}
