//! Recursive queries, which run on the coordinator. What a round reads from elsewhere is gathered once and replayed.

use std::any::Any;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{LogicalPlan, RecursiveQuery};
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;

use super::Planner;
use super::placed::Placed;
use crate::estimates::Estimate;
use crate::operators::{Operator, Pacing, Replay, RoundLimit};

impl Planner<'_> {
    pub(super) fn recursion_terms(&mut self, query: &RecursiveQuery) -> Result<[(Placed, Estimate); 2]> {
        let first = self.plan_on_coordinator(&query.static_term)?;
        self.recursions.push(query.name.clone());
        let later = self.plan_on_coordinator(&query.recursive_term)?;
        self.recursions.pop();
        Ok([first, later])
    }

    /// Plans a part of a recursive term that is the same in every round. None for any other operator.
    pub(super) fn replay_if_unchanging(&mut self, operator: &LogicalPlan) -> Result<Option<(Placed, Estimate)>> {
        if self.recursions.is_empty() || operator.exists(|operator| Ok(self.reads_last_round(operator)))? {
            return Ok(None);
        }
        let recursions = std::mem::take(&mut self.recursions);
        let (placed, estimate) = self.plan_on_coordinator(operator)?;
        self.recursions = recursions;
        Ok(Some((placed.map(|plan| Ok(Operator::over(Replay::default(), plan)))?, estimate)))
    }

    fn plan_on_coordinator(&mut self, operator: &LogicalPlan) -> Result<(Placed, Estimate)> {
        let (placed, estimate) = self.plan(operator)?;
        Ok((self.gather(placed)?.in_one_partition(), estimate))
    }

    fn reads_last_round(&self, operator: &LogicalPlan) -> bool {
        let LogicalPlan::TableScan(scan) = operator else { return false };
        let Ok(provider) = source_as_provider(&scan.source) else { return false };
        let work_table = (provider.as_ref() as &dyn Any).downcast_ref::<CteWorkTable>();
        work_table.is_some_and(|table| self.recursions.iter().any(|name| name == table.name()))
    }
}

pub(super) fn recurse(query: &RecursiveQuery, first: Placed, later: Placed) -> Result<Placed> {
    let later = Operator::over(RoundLimit::default(), later.plan);
    let schema = query.schema.inner().clone();
    let plan = RecursiveQueryExec::try_new(query.name.clone(), schema, first.plan, later, query.is_distinct)?;
    Ok(Placed::new(Operator::over(Pacing, Arc::new(plan)), query.schema.clone(), first.location))
}
