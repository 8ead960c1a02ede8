//! Rewrites a logical plan into a cheaper one with the same answer.
//!
//! Only those of DataFusion's rules are used that keep PostgreSQL's answers. Its analyzer would change types. Its
//! simplifier turns CASE into AND and OR, so that a guarded arm can fail, and loses NULLs from IN lists.

mod folding;
mod guards;
mod join_keys;
mod join_order;

use std::sync::{Arc, LazyLock};

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, ident};
use datafusion::optimizer::common_subexpr_eliminate::CommonSubexprEliminate;
use datafusion::optimizer::eliminate_filter::EliminateFilter;
use datafusion::optimizer::eliminate_outer_join::EliminateOuterJoin;
use datafusion::optimizer::optimize_projections::OptimizeProjections;
use datafusion::optimizer::optimize_unions::OptimizeUnions;
use datafusion::optimizer::push_down_limit::PushDownLimit;
use datafusion::optimizer::{ApplyOrder, Optimizer, OptimizerConfig, OptimizerContext, OptimizerRule};
use gridiron_functions::to_datafusion;
use gridiron_shared::{Error, SqlState};

use crate::estimates::Statistics;
use crate::expressions::OPTIONS;
use crate::limits::MAX_AND_CONDITIONS;

type Rewrite = fn(LogicalPlan, &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>>;
type SharedRule = Arc<dyn OptimizerRule + Send + Sync>;

/// A function that is applied to each operator, from the root down.
#[derive(Debug)]
struct Rule(&'static str, Rewrite);

impl OptimizerRule for Rule {
    fn name(&self) -> &str {
        self.0
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        self.1(plan, config)
    }
}

/// Brings each condition to the lowest operator that can test it.
static PLACE_CONDITIONS: LazyLock<Optimizer> = LazyLock::new(|| {
    let rules: [SharedRule; _] = [
        Arc::new(Rule("fold constants", folding::fold_operator)),
        Arc::new(EliminateFilter::new()),
        Arc::new(EliminateOuterJoin::new()),
        Arc::new(Rule("push down filters", guards::push_down_filter)),
    ];
    Optimizer::with_rules(rules.into())
});

static TRIM: LazyLock<Optimizer> = LazyLock::new(|| {
    let rules: [SharedRule; _] = [
        Arc::new(OptimizeUnions::new()),
        Arc::new(PushDownLimit::new()),
        Arc::new(Rule("group distinct arguments", group_distinct_argument)),
        Arc::new(CommonSubexprEliminate::new()),
        Arc::new(Rule("forget functional dependencies", guards::forget_dependencies)),
        Arc::new(OptimizeProjections::new()),
    ];
    Optimizer::with_rules(rules.into())
});

pub(crate) fn optimize(mut plan: LogicalPlan, statistics: &Statistics) -> Result<LogicalPlan> {
    if plan.exists(|operator| Ok(matches!(operator, LogicalPlan::TableScan(_) | LogicalPlan::Join(_))))? {
        let context = OptimizerContext::new_with_config_options(OPTIONS.clone());
        plan = PLACE_CONDITIONS.optimize(plan, &context, |_, _| {})?;
        if plan.exists(|operator| Ok(matches!(operator, LogicalPlan::Join(_))))? {
            plan = plan.transform_up(join_keys::carry_constants)?.data;
            plan = PLACE_CONDITIONS.optimize(plan, &context, |_, _| {})?;
            plan = join_order::order_joins(plan, statistics)?;
        }
        plan = TRIM.optimize(plan, &context, |_, _| {})?;
    }
    Ok(plan)
}

/// DataFusion chains conditions as deep as they are many, and walks the chain by recursion.
fn check_condition_count(count: usize) -> Result<()> {
    if count > MAX_AND_CONDITIONS {
        let message = format!("statement is too complex: more than {MAX_AND_CONDITIONS} conditions are joined by AND");
        return Err(to_datafusion(Error::new(SqlState::STATEMENT_TOO_COMPLEX, message)));
    }
    Ok(())
}

/// Turns `count(DISTINCT x)` into a count over a grouping by `x`, which can be divided among cores and nodes.
fn group_distinct_argument(plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
    const ARGUMENT: &str = "distinct argument";
    if let LogicalPlan::Aggregate(aggregate) = &plan
        && let [Expr::Alias(output)] = aggregate.aggr_expr.as_slice()
        && let Expr::AggregateFunction(AggregateFunction { func, params }) = &*output.expr
        && let ([argument], true, None) = (params.args.as_slice(), params.distinct, &params.filter)
        && aggregate.group_expr.iter().all(|key| key.try_as_col().is_some())
    {
        let keys = aggregate.group_expr.iter().cloned().chain([argument.clone().alias(ARGUMENT)]).collect();
        let distinct = LogicalPlan::Aggregate(Aggregate::try_new(aggregate.input.clone(), keys, vec![])?);
        let call = func.call(vec![ident(ARGUMENT)]).alias(&output.name);
        let outer = Aggregate::try_new(Arc::new(distinct), aggregate.group_expr.clone(), vec![call])?;
        return Ok(Transformed::yes(LogicalPlan::Aggregate(outer)));
    }
    Ok(Transformed::no(plan))
}
