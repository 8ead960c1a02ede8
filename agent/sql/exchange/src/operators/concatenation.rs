//! Reads the inputs of a UNION ALL one after another, which gives the order that PostgreSQL's users are used to.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::TaskContext;
use futures::{StreamExt, TryStreamExt, stream};

use super::pacing::paced;
use super::{Batches, Behaviour, Operator, partition_count};
use crate::Plan;

pub(crate) struct Concatenation;

impl Concatenation {
    /// One partition, which holds those of `input` in turn.
    pub fn plan(input: Plan) -> Plan {
        Operator::build(Arc::new(Concatenation), vec![input.clone()], input.schema(), 1)
    }
}

impl Behaviour for Concatenation {
    fn execute(self: Arc<Self>, inputs: &[Plan], _: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let input = inputs[0].clone();
        let partitions = (0..partition_count(&input)).map(move |partition| input.execute(partition, context.clone()));
        Ok(paced(stream::iter(partitions).try_flatten().boxed()))
    }
}

impl fmt::Display for Concatenation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Concatenation")
    }
}
