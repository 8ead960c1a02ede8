//! GROUP BY on one integer or date, which finds a row's group by array position rather than by hashing.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, Int64Array, PrimitiveArray, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Date32Type, Int16Type, Int32Type, Int64Type};
use datafusion::common::{Result, internal_datafusion_err, internal_err};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use futures::{StreamExt, TryStreamExt, stream};
use hashbrown::HashMap;

use super::{Batches, Behaviour};
use crate::Plan;

/// The widest range of keys that are found by position. Any others are hashed.
const MAX_SPAN: u64 = 1 << 21;

/// With this many groups the states are passed on, which bounds the memory that a wrong estimate can cost.
const MAX_GROUPS: usize = 1 << 21;

/// Stands above a partial `AggregateExec`, and does that operator's work in its place.
pub(crate) struct OrdinalGrouping;

impl OrdinalGrouping {
    pub fn suits(partial: &AggregateExec) -> bool {
        partial.group_expr().expr().len() == 1
            && matches!(
                partial.schema().field(0).data_type(),
                DataType::Int16 | DataType::Int32 | DataType::Int64 | DataType::Date32
            )
            && partial.aggr_expr().iter().all(|aggregate| aggregate.groups_accumulator_supported())
    }
}

impl Behaviour for OrdinalGrouping {
    fn execute(self: Arc<Self>, inputs: &[Plan], partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let partial = inputs[0].downcast_ref::<AggregateExec>();
        let partial = partial.ok_or_else(|| internal_datafusion_err!("ordinal grouping without an aggregate"))?.clone();
        let batch_size = context.session_config().batch_size();
        let grouper = Grouper {
            memory: MemoryConsumer::new("GROUP BY").register(context.memory_pool()),
            input: Some(partial.input().execute(partition, context)?),
            partial,
        };
        let states = stream::try_unfold(grouper, async |mut grouper| {
            Ok::<_, datafusion::common::DataFusionError>(grouper.next_states().await?.map(|states| (states, grouper)))
        });
        let slices = states.map_ok(move |states| {
            let starts = (0..states.num_rows()).step_by(batch_size);
            stream::iter(starts.map(move |start| Ok(states.slice(start, batch_size.min(states.num_rows() - start)))))
        });
        Ok(slices.try_flatten().boxed())
    }
}

impl fmt::Display for OrdinalGrouping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("OrdinalGrouping")
    }
}

struct Grouper {
    partial: AggregateExec,
    /// None once it has ended.
    input: Option<SendableRecordBatchStream>,
    memory: MemoryReservation,
}

impl Grouper {
    /// The keys and partial states of the rows up to the input's end, or until the groups take too much memory.
    async fn next_states(&mut self) -> Result<Option<RecordBatch>> {
        let Some(mut input) = self.input.take() else { return Ok(None) };
        let aggregates = self.partial.aggr_expr().iter();
        let mut accumulators = aggregates.map(|a| a.create_groups_accumulator()).collect::<Result<Vec<_>>>()?;
        let (mut groups, mut row_groups) = (Groups::default(), Vec::new());
        while let Some(batch) = input.try_next().await? {
            groups.assign(&evaluate(&self.partial.group_expr().expr()[0].0, &batch)?, &mut row_groups)?;
            self.accumulate(&mut accumulators, &batch, &row_groups, groups.keys.len())?;
            let bytes = groups.bytes() + accumulators.iter().map(|accumulator| accumulator.size()).sum::<usize>();
            if !groups.keys.is_empty() && (groups.keys.len() >= MAX_GROUPS || self.memory.try_resize(bytes).is_err()) {
                self.input = Some(input);
                break;
            }
        }
        self.memory.free();
        if groups.keys.is_empty() {
            return Ok(None);
        }
        let schema = self.partial.schema();
        let mut columns = vec![cast(&Int64Array::from(groups.keys), schema.field(0).data_type())?];
        for mut accumulator in accumulators {
            columns.extend(accumulator.state(EmitTo::All)?);
        }
        Ok(Some(RecordBatch::try_new(schema, columns)?))
    }

    fn accumulate(
        &self,
        accumulators: &mut [Box<dyn GroupsAccumulator>],
        batch: &RecordBatch,
        row_groups: &[usize],
        group_count: usize,
    ) -> Result<()> {
        let calls = self.partial.aggr_expr().iter().zip(self.partial.filter_expr());
        for (accumulator, (aggregate, filter)) in accumulators.iter_mut().zip(calls) {
            let arguments: Vec<_> =
                aggregate.expressions().iter().map(|a| evaluate(a, batch)).collect::<Result<_>>()?;
            let filter = filter.as_ref().map(|filter| evaluate(filter, batch)).transpose()?;
            accumulator.update_batch(&arguments, row_groups, filter.as_ref().map(AsArray::as_boolean), group_count)?;
        }
        Ok(())
    }
}

fn evaluate(expression: &Arc<dyn PhysicalExpr>, batch: &RecordBatch) -> Result<ArrayRef> {
    expression.evaluate(batch)?.into_array(batch.num_rows())
}

/// Numbers the keys in the order in which they appear.
#[derive(Default)]
struct Groups {
    keys: Vec<Option<i64>>,
    /// The group of the key `first_key + position`, or [`Groups::UNSEEN`].
    by_position: Vec<u32>,
    first_key: i64,
    /// The keys that `by_position` cannot reach. Once there is one, its range stays as it is.
    outliers: HashMap<i64, u32>,
    null_group: Option<u32>,
}

impl Groups {
    const UNSEEN: u32 = u32::MAX;

    fn assign(&mut self, keys: &ArrayRef, row_groups: &mut Vec<usize>) -> Result<()> {
        row_groups.resize(keys.len(), 0);
        match keys.data_type() {
            DataType::Int16 => self.assign_typed(keys.as_primitive::<Int16Type>(), row_groups),
            DataType::Int32 => self.assign_typed(keys.as_primitive::<Int32Type>(), row_groups),
            DataType::Int64 => self.assign_typed(keys.as_primitive::<Int64Type>(), row_groups),
            DataType::Date32 => self.assign_typed(keys.as_primitive::<Date32Type>(), row_groups),
            other => return internal_err!("{other} has no ordinals"),
        }
        Ok(())
    }

    fn assign_typed<T: ArrowPrimitiveType<Native: Into<i64>>>(
        &mut self,
        keys: &PrimitiveArray<T>,
        groups: &mut [usize],
    ) {
        if keys.null_count() > 0 {
            return keys.iter().zip(groups).for_each(|(key, group)| *group = self.group_of(key.map(Into::into)));
        }
        // The first pass has no branch to mispredict, and after the first few batches it is the only one.
        let (by_position, first_key, mut seen) = (self.by_position.as_slice(), self.first_key, 0);
        for (&key, group) in keys.values().iter().zip(&mut *groups) {
            let found = *by_position.get(key.into().wrapping_sub(first_key) as usize).unwrap_or(&Self::UNSEEN);
            seen |= found;
            *group = found as usize;
        }
        if seen == Self::UNSEEN {
            for (&key, group) in keys.values().iter().zip(groups).filter(|(_, group)| **group == Self::UNSEEN as usize)
            {
                *group = self.group_of(Some(key.into()));
            }
        }
    }

    fn group_of(&mut self, key: Option<i64>) -> usize {
        let group = match key {
            None => self.null_group.get_or_insert(Self::UNSEEN),
            Some(key) => match self.position_of(key) {
                Some(position) => &mut self.by_position[position],
                None => self.outliers.entry(key).or_insert(Self::UNSEEN),
            },
        };
        if *group == Self::UNSEEN {
            *group = self.keys.len() as u32;
            self.keys.push(key);
        }
        *group as usize
    }

    /// Widens the range to hold `key` where it can, at least doubling it, so that widening takes linear time.
    fn position_of(&mut self, key: i64) -> Option<usize> {
        let (position, length) = (key.wrapping_sub(self.first_key) as usize, self.by_position.len());
        if position < length {
            return Some(position);
        }
        if length == 0 {
            self.first_key = key;
        }
        let distance = key.abs_diff(self.first_key);
        if !self.outliers.is_empty() || distance >= MAX_SPAN || length as u64 >= MAX_SPAN {
            return None;
        }
        if key < self.first_key {
            let added = length.max(distance as usize);
            self.first_key = self.first_key.checked_sub(added as i64)?;
            self.by_position.splice(0..0, std::iter::repeat_n(Self::UNSEEN, added));
        } else {
            self.by_position.resize((2 * length).max(distance as usize + 1), Self::UNSEEN);
        }
        Some(key.wrapping_sub(self.first_key) as usize)
    }

    fn bytes(&self) -> usize {
        size_of_val(self.keys.as_slice()) + size_of_val(self.by_position.as_slice()) + self.outliers.allocation_size()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn key() -> impl Strategy<Value = i64> {
        let span = MAX_SPAN as i64;
        prop_oneof![-20..20i64, -3 * span..3 * span, i64::MIN..i64::MIN + 20, i64::MAX - 20..=i64::MAX]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn rows_share_a_group_exactly_when_their_keys_are_equal(
            batches in prop::collection::vec(prop::collection::vec(prop::option::weighted(0.95, key()), 0..20), 1..6)
        ) {
            let (mut groups, mut row_groups) = (Groups::default(), Vec::new());
            for keys in batches.iter().chain(&batches) {
                groups.assign(&(Arc::new(Int64Array::from(keys.clone())) as ArrayRef), &mut row_groups).unwrap();
                prop_assert_eq!(&row_groups.iter().map(|&group| groups.keys[group]).collect::<Vec<_>>(), keys);
            }
            let distinct: std::collections::HashSet<_> = batches.iter().flatten().collect();
            prop_assert_eq!(groups.keys.len(), distinct.len());
        }
    }
}
