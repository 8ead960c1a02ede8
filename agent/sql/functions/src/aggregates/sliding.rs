//! A reduction over a frame whose start moves. Nothing is subtracted, so a value that has left leaves no trace.

use std::collections::VecDeque;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{ScalarValue, not_impl_err};
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::Accumulator;
use gridiron_shared::Result;

use super::accumulators::{Reducer, absorb, to_scalar};
use crate::kernels::Input;
use crate::to_datafusion;

/// The frame is `leaving`, in reverse, and then `entered`.
#[derive(Debug)]
pub(super) struct Sliding<R: Reducer> {
    /// For each of the oldest values, the state of it and the others here that came after it.
    leaving: Vec<R::State>,
    entered: VecDeque<R::State>,
    /// The state of the first `folded` values of `entered`.
    total: Option<R::State>,
    folded: usize,
    ty: DataType,
}

impl<R: Reducer> Sliding<R> {
    pub fn new(ty: DataType) -> Self {
        Sliding { leaving: Vec::new(), entered: VecDeque::new(), total: None, folded: 0, ty }
    }

    /// Floats are summed again from the frame's start, as in PostgreSQL. Other values are combined twice in all.
    fn remove_oldest(&mut self) -> Result<()> {
        if self.leaving.pop().is_some() {
            return Ok(());
        }
        (self.total, self.folded) = (None, 0);
        self.entered.pop_front();
        while R::IS_ASSOCIATIVE
            && let Some(value) = self.entered.pop_back()
        {
            self.leaving.push(self.leaving.last().map_or(Ok(value), |later| R::combine(value, *later))?);
        }
        Ok(())
    }

    fn current(&mut self) -> Result<Option<R::State>> {
        self.entered.range(self.folded..).try_for_each(|value| absorb::<R>(&mut self.total, *value))?;
        self.folded = self.entered.len();
        let mut state = self.leaving.last().copied();
        self.total.map_or(Ok(()), |total| absorb::<R>(&mut state, total))?;
        Ok(state)
    }
}

impl<R: Reducer> Accumulator for Sliding<R> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> DataFusionResult<()> {
        let (values, read) = (&values[0], R::Value::reader(&values[0]));
        self.entered.extend((0..values.len()).filter(|row| values.is_valid(*row)).map(|row| R::State::from(read(row))));
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> DataFusionResult<()> {
        (values[0].null_count()..values[0].len()).try_for_each(|_| self.remove_oldest()).map_err(to_datafusion)
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> DataFusionResult<ScalarValue> {
        to_scalar::<R>(self.current().map_err(to_datafusion)?, &self.ty)
    }

    fn state(&mut self) -> DataFusionResult<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> DataFusionResult<()> {
        not_impl_err!("merging sliding frames")
    }

    fn size(&self) -> usize {
        size_of::<Self>() + (self.leaving.capacity() + self.entered.capacity()) * size_of::<R::State>()
    }
}
