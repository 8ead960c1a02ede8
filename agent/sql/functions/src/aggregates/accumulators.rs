//! Turns a [`Reducer`] into a DataFusion aggregate, for groups, for all rows and for growing frames.

use std::fmt::Debug;

use datafusion::arrow::array::{Array, ArrayRef, BooleanArray};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility,
};
use gridiron_shared::Result;

use super::sliding::Sliding;
use crate::kernels::{Declared, Input, Output};
use crate::to_datafusion;

/// Folds the values that are not NULL into a state, which is also the result. With no values the result is NULL.
pub(super) trait Reducer: Debug + Send + Sync + 'static {
    type Value: for<'a> Input<'a>;
    type State: From<Self::Value> + for<'a> Input<'a> + Output + Declared + Copy + Debug + Send + Sync;

    /// Whether regrouping the values leaves the result the same to the last digit.
    const IS_ASSOCIATIVE: bool = true;

    fn combine(earlier: Self::State, later: Self::State) -> Result<Self::State>;

    fn state_type(_value: &DataType) -> DataType {
        Self::State::sql_type().arrow_type()
    }
}

#[inline(always)]
pub(super) fn absorb<R: Reducer>(state: &mut Option<R::State>, later: R::State) -> Result<()> {
    match state {
        Some(earlier) => *earlier = R::combine(*earlier, later)?,
        None => *state = Some(later),
    }
    Ok(())
}

pub(super) fn to_scalar<R: Reducer>(state: Option<R::State>, ty: &DataType) -> DataFusionResult<ScalarValue> {
    ScalarValue::try_from_array(&R::State::collect(1, ty, |_| Ok(state)).map_err(to_datafusion)?, 0)
}

pub(super) fn reduction<R: Reducer>(name: &'static str) -> AggregateUDF {
    let signature = Signature::any(1, Volatility::Immutable);
    AggregateUDF::from(Reduction {
        name,
        signature,
        state_type: R::state_type,
        whole: |ty| Box::new(Whole::<R> { state: None, ty }),
        groups: |ty| Box::new(Groups::<R> { states: Vec::new(), ty }),
        sliding: |ty| Box::new(Sliding::<R>::new(ty)),
    })
}

#[derive(Debug)]
pub(super) struct Reduction {
    name: &'static str,
    signature: Signature,
    state_type: fn(&DataType) -> DataType,
    whole: fn(DataType) -> Box<dyn Accumulator>,
    pub groups: fn(DataType) -> Box<dyn GroupsAccumulator>,
    sliding: fn(DataType) -> Box<dyn Accumulator>,
}

impl PartialEq for Reduction {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Reduction {}

impl std::hash::Hash for Reduction {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl AggregateUDFImpl for Reduction {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> DataFusionResult<DataType> {
        Ok((self.state_type)(arguments.first().unwrap_or(&DataType::Null)))
    }

    fn accumulator(&self, call: AccumulatorArgs) -> DataFusionResult<Box<dyn Accumulator>> {
        Ok((self.whole)(call.return_type().clone()))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, call: AccumulatorArgs) -> DataFusionResult<Box<dyn GroupsAccumulator>> {
        Ok((self.groups)(call.return_type().clone()))
    }

    fn create_sliding_accumulator(&self, call: AccumulatorArgs) -> DataFusionResult<Box<dyn Accumulator>> {
        Ok((self.sliding)(call.return_type().clone()))
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }
}

/// The rows that have a value and pass the filter, or `None` if all do.
fn counted_rows(values: &dyn Array, filter: Option<&BooleanArray>) -> Option<NullBuffer> {
    let passing = filter.and_then(|filter| NullBuffer::union(Some(&filter.values().clone().into()), filter.nulls()));
    NullBuffer::union(values.nulls(), passing.as_ref()).filter(|rows| rows.null_count() > 0)
}

#[inline]
fn for_each_counted(
    values: &dyn Array,
    filter: Option<&BooleanArray>,
    visit: impl FnMut(usize) -> Result<()>,
) -> DataFusionResult<()> {
    match counted_rows(values, filter) {
        Some(rows) => rows.valid_indices().try_for_each(visit),
        None => (0..values.len()).try_for_each(visit),
    }
    .map_err(to_datafusion)
}

#[derive(Debug)]
struct Whole<R: Reducer> {
    state: Option<R::State>,
    ty: DataType,
}

impl<R: Reducer> Whole<R> {
    fn absorb_all<T: for<'a> Input<'a> + Into<R::State>>(&mut self, values: &dyn Array) -> DataFusionResult<()> {
        let read = T::reader(values);
        // A local state stays in registers.
        let mut state = self.state;
        for_each_counted(values, None, |row| absorb::<R>(&mut state, read(row).into()))?;
        self.state = state;
        Ok(())
    }
}

impl<R: Reducer> Accumulator for Whole<R> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> DataFusionResult<()> {
        self.absorb_all::<R::Value>(&values[0])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> DataFusionResult<()> {
        self.absorb_all::<R::State>(&states[0])
    }

    fn evaluate(&mut self) -> DataFusionResult<ScalarValue> {
        to_scalar::<R>(self.state, &self.ty)
    }

    fn state(&mut self) -> DataFusionResult<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn size(&self) -> usize {
        size_of::<Self>()
    }
}

struct Groups<R: Reducer> {
    states: Vec<Option<R::State>>,
    ty: DataType,
}

impl<R: Reducer> Groups<R> {
    fn absorb_all<T: for<'a> Input<'a> + Into<R::State>>(
        &mut self,
        values: &dyn Array,
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> DataFusionResult<()> {
        self.states.resize(group_count, None);
        let (states, read) = (self.states.as_mut_slice(), T::reader(values));
        for_each_counted(values, filter, |row| absorb::<R>(&mut states[groups[row]], read(row).into()))
    }
}

impl<R: Reducer> GroupsAccumulator for Groups<R> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> DataFusionResult<()> {
        self.absorb_all::<R::Value>(&values[0], groups, filter, group_count)
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], group_count: usize) -> DataFusionResult<()> {
        self.absorb_all::<R::State>(&states[0], groups, None, group_count)
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> DataFusionResult<ArrayRef> {
        let states = emit_to.take_needed(&mut self.states);
        R::State::collect(states.len(), &self.ty, |group| Ok(states[group])).map_err(to_datafusion)
    }

    fn state(&mut self, emit_to: EmitTo) -> DataFusionResult<Vec<ArrayRef>> {
        Ok(vec![self.evaluate(emit_to)?])
    }

    fn convert_to_state(&self, values: &[ArrayRef], filter: Option<&BooleanArray>) -> DataFusionResult<Vec<ArrayRef>> {
        let (rows, read) = (counted_rows(&values[0], filter), R::Value::reader(&values[0]));
        let state = |row| Ok(rows.as_ref().is_none_or(|rows| rows.is_valid(row)).then(|| read(row).into()));
        Ok(vec![R::State::collect(values[0].len(), &self.ty, state).map_err(to_datafusion)?])
    }

    fn size(&self) -> usize {
        self.states.capacity() * size_of::<Option<R::State>>()
    }
}
