//! Writes an uncorrelated plan as DataFusion's, with only the columns that are needed.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::{Column, DFSchema, NullEquality, Spans, TableReference, UnnestOptions};
use datafusion::error::DataFusionError;
use datafusion::logical_expr::logical_plan::{self as nodes, JoinConstraint, JoinType};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, SortExpr, TableSource, lit};
use gridiron_functions::{all_of, from_datafusion};
use gridiron_shared::{Error, Result, bail};

use super::{Computed, JoinKind, Name, Names, Node, Plan, Step, column, columns_in, passing, replace};
use crate::RUN_ONCE_PREFIX;
use crate::binder::with_stack;
use crate::limits::{MAX_PLAN_LEVELS, MAX_PLAN_STEPS, too_deep};

/// Uncorrelated scalar subqueries, each by the name of its one column.
pub(crate) type Constants = HashMap<Name, Plan>;

/// The expression that stands for an entry of [`Constants`] until its plan is lowered.
pub(crate) fn constant(name: &str) -> Expr {
    Expr::Column(Column::new(Some(TableReference::bare("subquery")), name))
}

/// The plan with exactly these columns, in this order.
pub(crate) fn lower(plan: &Plan, outputs: Computed, constants: &Constants) -> Result<LogicalPlan> {
    let mut lowering = Lowering { constants, subqueries: HashMap::new(), shared: HashMap::new(), levels: 0, steps: 0 };
    lowering.projected(plan, outputs)
}

struct Lowering<'a> {
    constants: &'a Constants,
    /// Each with the steps that it took.
    subqueries: HashMap<Name, (Expr, usize)>,
    /// The plans that run once, likewise: whoever walks the result meets them at every use.
    shared: HashMap<*const Node, (LogicalPlan, usize)>,

    levels: usize,
    steps: usize,
}

fn built<T>(node: Result<T, DataFusionError>, kind: fn(T) -> LogicalPlan) -> Result<LogicalPlan> {
    node.map(kind).map_err(from_datafusion)
}

fn projection(input: LogicalPlan, outputs: Computed) -> Result<LogicalPlan> {
    let named = |(name, expr): (Name, Expr)| if expr == column(&name) { expr } else { expr.alias(&*name) };
    let outputs: Vec<_> = outputs.into_iter().map(named).collect();
    if outputs.iter().map(Expr::try_as_col).eq(input.schema().columns().iter().map(Some)) {
        return Ok(input);
    }
    built(nodes::Projection::try_new(outputs, Arc::new(input)), LogicalPlan::Projection)
}

fn one_row() -> LogicalPlan {
    LogicalPlan::EmptyRelation(nodes::EmptyRelation { produce_one_row: true, schema: Arc::new(DFSchema::empty()) })
}

fn wanted(computed: &Computed, needed: &Names) -> Computed {
    computed.iter().filter(|(name, _)| needed.contains(name)).cloned().collect()
}

fn inputs_of(computed: &Computed) -> Names {
    columns_in(computed.iter().map(|(_, expr)| expr))
}

impl Lowering<'_> {
    fn projected(&mut self, plan: &Plan, outputs: Computed) -> Result<LogicalPlan> {
        let input = self.plan(plan, &inputs_of(&outputs))?;
        projection(input, self.computed(outputs)?)
    }

    /// The result has those of `needed` that `plan` has, and maybe others of its columns.
    fn plan(&mut self, plan: &Plan, needed: &Names) -> Result<LogicalPlan> {
        self.count_steps(1)?;
        self.levels += 1;
        if self.levels > MAX_PLAN_LEVELS {
            return Err(too_deep("its joins and subqueries are planned", MAX_PLAN_LEVELS));
        }
        let needed = needed & &plan.columns;
        let lowered =
            with_stack(|| if plan.runs_once() { self.shared(plan, &needed) } else { self.step(plan, needed) });
        self.levels -= 1;
        lowered
    }

    fn count_steps(&mut self, steps: usize) -> Result<()> {
        self.steps += steps;
        if self.steps > MAX_PLAN_STEPS {
            bail!(STATEMENT_TOO_COMPLEX, "statement is too complex: its plan has more than {MAX_PLAN_STEPS} steps");
        }
        Ok(())
    }

    fn shared(&mut self, plan: &Plan, needed: &Names) -> Result<LogicalPlan> {
        if let Some((_, steps)) = self.shared.get(&plan.identity()) {
            self.count_steps(*steps)?;
        } else {
            let steps_before = self.steps;
            let whole = Arc::new(self.step(plan, plan.columns.clone())?);
            let alias = TableReference::bare(format!("{RUN_ONCE_PREFIX}{}", self.shared.len()));
            let aliased = built(nodes::SubqueryAlias::try_new(whole, alias), LogicalPlan::SubqueryAlias)?;
            self.shared.insert(plan.identity(), (aliased, self.steps - steps_before));
        }
        let aliased = self.shared[&plan.identity()].0.clone();
        let columns = aliased.schema().columns().into_iter().filter(|column| needed.contains(column.name.as_str()));
        let outputs = columns.map(|column| (Name::from(column.name.as_str()), Expr::Column(column))).collect();
        projection(aliased, outputs)
    }

    fn step(&mut self, plan: &Plan, mut needed: Names) -> Result<LogicalPlan> {
        match &plan.step {
            Step::OneRow => Ok(one_row()),
            Step::Scan { table, source, columns, .. } => scan(table, source, columns, &needed),
            Step::Series { plan, value, column } => projection((**plan).clone(), vec![(column.clone(), value.clone())]),
            Step::Values { columns, rows } => self.values(columns, rows),
            Step::Project { input, computed, keeps_input } => {
                let computed = wanted(computed, &needed);
                match (keeps_input, computed.is_empty()) {
                    (true, true) => self.plan(input, &needed),
                    (true, false) => self.projected(input, [passing(&(&needed & &input.columns)), computed].concat()),
                    (false, _) => self.projected(input, computed),
                }
            }
            Step::Filter { input, conditions } => {
                needed.extend(columns_in(conditions));
                let input = Arc::new(self.plan(input, &needed)?);
                built(nodes::Filter::try_new(self.expr(all_of(conditions.to_vec()))?, input), LogicalPlan::Filter)
            }
            Step::Join { kind, left, right, conditions } => self.join(kind, [left, right], conditions, needed),
            Step::Aggregate { input, keys, calls, .. } => self.aggregate(input, keys, wanted(calls, &needed)),
            Step::Window { input, calls } => self.window(input, wanted(calls, &needed), needed),
            Step::Sort { input, order } => self.sorted(input, order, needed),
            Step::Limit { input, order, skip, fetch } => Ok(LogicalPlan::Limit(nodes::Limit {
                skip: (*skip > 0).then(|| Box::new(lit(*skip))),
                fetch: fetch.map(|fetch| Box::new(lit(fetch))),
                input: Arc::new(self.sorted(input, order, needed)?),
            })),
            Step::Union { inputs } => {
                let inputs = inputs.iter().map(|input| self.projected(input, passing(&needed)).map(Arc::new));
                built(nodes::Union::try_new(inputs.collect::<Result<_>>()?), LogicalPlan::Union)
            }
            Step::Unnest { input, arrays } => {
                needed.extend(arrays.iter().cloned());
                let input = Arc::new(self.projected(input, passing(&needed))?);
                let arrays = arrays.iter().map(|name| Column::new_unqualified(&**name)).collect();
                let options = UnnestOptions::new().with_preserve_nulls(false);
                built(nodes::Unnest::try_new(input, arrays, options), LogicalPlan::Unnest)
            }
            Step::Recursive { name, columns, first, repeated, distinct } => {
                let first = Arc::new(self.projected(first, passing(columns))?);
                let repeated = Arc::new(self.projected(repeated, passing(columns))?);
                let query = nodes::RecursiveQuery::try_new(name.to_string(), first, repeated, *distinct);
                built(query, LogicalPlan::RecursiveQuery)
            }
        }
    }

    fn values(&mut self, columns: &[(Name, DataType)], rows: &[Vec<Expr>]) -> Result<LogicalPlan> {
        let fields = columns.iter().map(|(name, data_type)| Field::new(&**name, data_type.clone(), true));
        let schema = DFSchema::from_unqualified_fields(fields.collect(), HashMap::new()).map_err(from_datafusion)?;
        let values = rows.iter().map(|row| row.iter().map(|cell| self.expr(cell.clone())).collect());
        Ok(LogicalPlan::Values(nodes::Values { schema: Arc::new(schema), values: values.collect::<Result<_>>()? }))
    }

    fn join(&mut self, kind: &JoinKind, sides: [&Plan; 2], conditions: &[Expr], needed: Names) -> Result<LogicalPlan> {
        let used = &needed | &columns_in(conditions);
        let join_type = match kind {
            JoinKind::Mark(mark) if !needed.contains(mark) => return self.plan(sides[0], &needed),
            JoinKind::Single if needed.is_disjoint(&sides[1].columns) => return self.plan(sides[0], &needed),
            JoinKind::Inner => JoinType::Inner,
            JoinKind::Left | JoinKind::Single => JoinType::Left,
            JoinKind::Full => JoinType::Full,
            JoinKind::Semi => JoinType::LeftSemi,
            JoinKind::Anti => JoinType::LeftAnti,
            JoinKind::Mark(_) => JoinType::LeftMark,
        };
        let (left, mut right) = (self.plan(sides[0], &used)?, self.plan(sides[1], &used)?);
        if join_type == JoinType::LeftMark && right.schema().fields().is_empty() {
            // DataFusion's optimiser takes the first column of a mark join's right side.
            right = projection(right, vec![("present".into(), lit(true))])?;
        }
        let is_cross = join_type == JoinType::Inner && conditions.is_empty();
        let filter = if is_cross { None } else { Some(self.expr(all_of(conditions.to_vec()))?) };
        let (constraint, nulls) = (JoinConstraint::On, NullEquality::NullEqualsNothing);
        let join =
            nodes::Join::try_new(left.into(), right.into(), Vec::new(), filter, join_type, constraint, nulls, false);
        let join = built(join, LogicalPlan::Join)?;
        let JoinKind::Mark(mark) = kind else { return Ok(join) };
        let output = |name: &Name| (name.clone(), column(if name == mark { "mark" } else { name }));
        projection(join, needed.iter().map(output).collect())
    }

    fn aggregate(&mut self, input: &Plan, keys: &Names, calls: Computed) -> Result<LogicalPlan> {
        if keys.is_empty() && calls.is_empty() {
            return Ok(one_row());
        }
        let input = Arc::new(self.plan(input, &(keys | &inputs_of(&calls)))?);
        let keys = keys.iter().map(|key| column(key)).collect();
        built(nodes::Aggregate::try_new(input, keys, self.aliased(calls)?), LogicalPlan::Aggregate)
    }

    fn window(&mut self, input: &Plan, calls: Computed, needed: Names) -> Result<LogicalPlan> {
        let input = self.plan(input, &(&needed | &inputs_of(&calls)))?;
        if calls.is_empty() {
            return Ok(input);
        }
        built(nodes::Window::try_new(self.aliased(calls)?, Arc::new(input)), LogicalPlan::Window)
    }

    fn sorted(&mut self, input: &Plan, order: &[SortExpr], mut needed: Names) -> Result<LogicalPlan> {
        needed.extend(columns_in(order.iter().map(|key| &key.expr)));
        let input = self.plan(input, &needed)?;
        if order.is_empty() {
            return Ok(input);
        }
        let expr = order.iter().map(|key| Ok(key.with_expr(self.expr(key.expr.clone())?))).collect::<Result<_>>()?;
        Ok(LogicalPlan::Sort(nodes::Sort { expr, input: Arc::new(input), fetch: None }))
    }

    fn aliased(&mut self, calls: Computed) -> Result<Vec<Expr>> {
        Ok(self.computed(calls)?.into_iter().map(|(name, call)| call.alias(&*name)).collect())
    }

    fn computed(&mut self, computed: Computed) -> Result<Computed> {
        computed.into_iter().map(|(name, expr)| Ok((name, self.expr(expr)?))).collect()
    }

    /// Puts in the plans of uncorrelated scalar subqueries.
    fn expr(&mut self, expr: Expr) -> Result<Expr> {
        if self.constants.is_empty() {
            return Ok(expr);
        }
        let mut failure = None;
        let expr = replace(expr, |part| match part {
            Expr::Column(Column { relation: Some(_), name, .. }) if failure.is_none() => {
                self.subquery(name).map_err(|error| failure = Some(error)).ok()
            }
            _ => None,
        });
        failure.map_or(expr, Err)
    }

    fn subquery(&mut self, name: &str) -> Result<Expr> {
        if let Some((subquery, steps)) = self.subqueries.get(name).cloned() {
            return self.count_steps(steps).map(|()| subquery);
        }
        let (name, plan) = self.constants.get_key_value(name).ok_or_else(|| Error::internal("unknown subquery"))?;
        let steps_before = self.steps;
        let subquery = Arc::new(self.projected(plan, passing([name]))?);
        let subquery =
            Expr::ScalarSubquery(nodes::Subquery { subquery, outer_ref_columns: Vec::new(), spans: Spans::new() });
        self.subqueries.insert(name.clone(), (subquery.clone(), self.steps - steps_before));
        Ok(subquery)
    }
}

fn scan(
    table: &TableReference,
    source: &Arc<dyn TableSource>,
    columns: &[Name],
    needed: &Names,
) -> Result<LogicalPlan> {
    let positions: Vec<_> = (0..columns.len()).filter(|&position| needed.contains(&columns[position])).collect();
    let names: Vec<_> = positions.iter().map(|&position| columns[position].clone()).collect();
    let scan = LogicalPlanBuilder::scan(table.clone(), Arc::clone(source), Some(positions));
    let scan = scan.and_then(LogicalPlanBuilder::build).map_err(from_datafusion)?;
    let fields = scan.schema().columns().into_iter().map(Expr::Column);
    projection(scan, names.into_iter().zip(fields).collect())
}
