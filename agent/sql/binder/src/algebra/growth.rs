//! Bounds the growth of conditions. As the optimiser moves one down a plan, it writes out each computed column that
//! the condition uses, which is exponential where a column uses the one below it twice.

use std::collections::BTreeMap;

use datafusion::logical_expr::Expr;
use gridiron_shared::Result;

use super::{Name, Names, Step, column_name, for_each_part};
use crate::limits::{MAX_COPIED_EXPRESSION_PARTS, too_many_copies};

/// The parts that each computed column has when it is written in terms of columns that are not.
#[derive(Default)]
pub(super) struct Sizes(BTreeMap<Name, usize>);

impl Sizes {
    /// Those of the step's `columns`. Fails if the step has a condition that would grow too large.
    pub fn after(step: &Step, columns: &Names) -> Result<Sizes> {
        let mut sizes = Sizes::default();
        for (name, size) in step.inputs().into_iter().flat_map(|input| &input.sizes.0) {
            let known = sizes.0.entry(name.clone()).or_default();
            *known = *size.max(known);
        }
        match step {
            Step::Project { computed, .. } => {
                let made = computed.iter().map(|(name, expr)| (name.clone(), sizes.of([expr], 1)));
                sizes.0.extend(made.filter(|(_, size)| *size > 1).collect::<Vec<_>>());
            }
            Step::Filter { conditions, .. } | Step::Join { conditions, .. }
                if sizes.of(conditions, 0) > MAX_COPIED_EXPRESSION_PARTS =>
            {
                return Err(too_many_copies());
            }
            _ => {}
        }
        sizes.0.retain(|name, _| columns.contains(name));
        Ok(sizes)
    }

    /// Counts `own` for each part that is not a computed column.
    fn of<'a>(&self, exprs: impl IntoIterator<Item = &'a Expr>, own: usize) -> usize {
        let mut size = 0usize;
        for expr in exprs {
            for_each_part(expr, |part| {
                size = size.saturating_add(column_name(part).and_then(|name| self.0.get(name).copied()).unwrap_or(own));
            });
        }
        size
    }
}
