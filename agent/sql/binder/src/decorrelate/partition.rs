//! Steps over a whole input, redone so that they treat each group of it as a whole input.

use datafusion::logical_expr::{Expr, SortExpr, WindowFrameUnits, lit};
use gridiron_functions::{Call, FrameBound, Window};
use gridiron_shared::Result;

use crate::algebra::{Names, Plan, Step, column, replace};
use crate::binder::Binder;

impl Binder<'_> {
    /// The step at the top of `plan`, done to the rows of `input` that have each value of `groups`.
    pub(super) fn for_each_group(&mut self, plan: &Plan, input: Plan, groups: &Names) -> Result<Plan> {
        let partition = || groups.iter().map(|name| column(name));
        match &plan.step {
            Step::Aggregate { keys, calls, .. } => {
                Plan::new(Step::Aggregate { input, keys: keys | groups, calls: calls.clone(), row_if_empty: false })
            }
            Step::Window { calls, .. } => {
                let mut calls = calls.clone();
                for (_, call) in &mut calls {
                    if let Expr::WindowFunction(call) = call {
                        call.params.partition_by.extend(partition());
                    }
                }
                Plan::new(Step::Window { input, calls })
            }
            Step::Limit { order, skip, fetch, .. } if !groups.is_empty() => {
                let order = if order.is_empty() { order_of(&input) } else { order.clone() };
                let (numbered, number) = self.number_rows(input, "row_number", partition().collect(), &order)?;
                let mut conditions = Vec::from_iter((*skip > 0).then(|| number.clone().gt(lit(*skip))));
                conditions.extend(fetch.map(|fetch| number.lt_eq(lit(skip.saturating_add(fetch)))));
                numbered.filter(conditions)?.sort(if *fetch == Some(1) { Vec::new() } else { order })
            }
            _ => plan.over(input),
        }
    }

    /// Adds the window function `function`, which takes no argument, and gives the bigint that it makes.
    pub fn number_rows(
        &mut self,
        input: Plan,
        function: &str,
        partition: Vec<Expr>,
        order: &[SortExpr],
    ) -> Result<(Plan, Expr)> {
        let (units, start, end) = (WindowFrameUnits::Rows, FrameBound::UnboundedPreceding, FrameBound::CurrentRow);
        let window = Window { partition_by: Vec::new(), order_by: Vec::new(), units, start, end };
        let number = self.environment.window(Call { name: function.to_owned(), ..Call::default() }, window)?;
        let mut calls = Vec::new();
        let number = replace(number.expr, |part| {
            let Expr::WindowFunction(call) = part else { return None };
            let (name, mut call) = (self.new_name(function), call.clone());
            (call.params.partition_by, call.params.order_by) = (partition.clone(), order.to_vec());
            calls.push((name.clone(), Expr::WindowFunction(call)));
            Some(column(&name))
        })?;
        Ok((Plan::new(Step::Window { input, calls })?, number))
    }
}

/// The order that the rows are known to be in.
fn order_of(plan: &Plan) -> Vec<SortExpr> {
    match &plan.step {
        Step::Sort { order, .. } | Step::Limit { order, .. } => order.clone(),
        Step::Filter { input, .. } | Step::Project { input, keeps_input: true, .. } => order_of(input),
        _ => Vec::new(),
    }
}
