//! Values that an expression cannot compute by itself: subqueries, window functions and set-returning functions.
//!
//! Binding gives each a column's name. The steps that make the column are added when an expression that uses it is
//! placed over a plan, which is when it is known whether that is before or after grouping.

use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use gridiron_functions::Typed;
use gridiron_shared::Result;

use crate::algebra::{Computed, JoinKind, Name, Names, Plan, Step, column, column_name, columns_in, replace};
use crate::binder::{Binder, with_stack};
use crate::decorrelate::Test;

#[derive(Clone)]
pub(crate) enum Deferred {
    /// A column of a correlated subquery that has at most one row.
    Scalar(Plan),
    /// `keeps_null` is off where NULL has the effect of false.
    Test {
        test: Test,
        keeps_null: bool,
    },
    Window(Expr),
    SetReturning(SetCall),
    /// A volatile value that is written once and used more than once.
    Shared(Expr),
}

#[derive(Clone, PartialEq)]
pub(crate) struct SetCall {
    pub function: String,
    pub arguments: Vec<Typed>,
}

impl Deferred {
    /// Its expressions over the rows of the query that it is in.
    pub fn expressions(&mut self) -> Vec<&mut Expr> {
        match self {
            Deferred::Scalar(_) => Vec::new(),
            Deferred::Test { test, .. } => test
                .comparison
                .iter_mut()
                .flat_map(|comparison| comparison.conditions.iter_mut().chain(&mut comparison.left))
                .collect(),
            Deferred::Window(expr) | Deferred::Shared(expr) => vec![expr],
            Deferred::SetReturning(call) => call.arguments.iter_mut().map(|argument| &mut argument.expr).collect(),
        }
    }

    /// The columns that it uses.
    pub fn inputs(&mut self) -> Names {
        let mut inputs = columns_in(self.expressions().into_iter().map(|expr| &*expr));
        if let Deferred::Scalar(plan) | Deferred::Test { test: Test { plan, .. }, .. } = self {
            inputs = &(&inputs - &plan.columns) | &plan.free;
        }
        inputs
    }
}

impl Binder<'_> {
    pub fn defer(&mut self, hint: &str, mut deferred: Deferred) -> Name {
        for expr in deferred.expressions() {
            self.parameters.learn(expr);
        }
        let name = self.new_name(hint);
        self.deferred.insert(name.clone(), deferred);
        name
    }

    /// Those of `names` that are deferred and that `plan` does not have yet.
    pub fn missing(&self, plan: &Plan, mut names: Names) -> Names {
        names.retain(|name| self.deferred.contains_key(name) && !plan.columns.contains(name));
        names
    }

    /// Adds to `plan` the deferred columns that `exprs` use.
    pub fn provide<'e>(&mut self, mut plan: Plan, exprs: impl IntoIterator<Item = &'e Expr>) -> Result<Plan> {
        if self.deferred.is_empty() {
            return Ok(plan);
        }
        let names = columns_in(exprs);
        // Set-returning functions that are nested equally deep give their rows side by side.
        loop {
            let mut sets = self.sets_needed_for(&plan, &names);
            sets.retain(|set| self.sets_needed_for(&plan, &Names::from([set.clone()])).len() == 1);
            if sets.is_empty() {
                return self.provide_columns(plan, names);
            }
            plan = self.provide_columns(plan, sets)?;
        }
    }

    /// The set-returning functions that must yet be expanded for `plan` to have these columns.
    pub fn sets_needed_for(&mut self, plan: &Plan, names: &Names) -> Names {
        let mut needed = self.columns_under(names, &plan.columns);
        needed.retain(|name| matches!(self.deferred.get(name), Some(Deferred::SetReturning(_))));
        needed
    }

    pub fn provide_columns(&mut self, plan: Plan, names: Names) -> Result<Plan> {
        let names = self.missing(&plan, names);
        if names.is_empty() {
            return Ok(plan);
        }
        let inputs = self.inputs_of(&names);
        let mut plan = with_stack(|| self.provide_columns(plan, inputs))?;
        let (mut windows, mut sets) = (Vec::new(), Vec::new());
        for name in names {
            match self.deferred[&name].clone() {
                _ if plan.columns.contains(&name) => {}
                Deferred::Scalar(subquery) => {
                    plan = self.join_dependent(plan, JoinKind::Single, &subquery, Vec::new())?
                }
                Deferred::Test { test, keeps_null } => plan = self.add_result(plan, &name, &test, keeps_null)?,
                Deferred::Shared(expr) => plan = plan.extend(vec![(name, expr)])?,
                Deferred::Window(call) => windows.push((name, call)),
                Deferred::SetReturning(call) => sets.push((name, call)),
            }
        }
        let plan = add_windows(plan, windows)?;
        self.expand_sets(plan, sets, None)
    }

    /// The columns that the deferred ones among `names` use.
    fn inputs_of(&mut self, names: &Names) -> Names {
        names.iter().filter_map(|name| self.deferred.get_mut(name).map(Deferred::inputs)).flatten().collect()
    }

    /// The columns among `names`, and those that the deferred ones are made from, at any depth, short of `known`.
    pub fn columns_under(&mut self, names: &Names, known: &Names) -> Names {
        let (mut all, mut latest) = (names - known, names - known);
        while !latest.is_empty() {
            latest = &(&self.inputs_of(&latest) - &all) - known;
            all.extend(latest.iter().cloned());
        }
        all
    }

    /// The rows of `plan` for which `condition` is true. Its plain terms come first, so that subqueries see fewer rows.
    pub fn keep_where(&mut self, plan: Plan, condition: Expr) -> Result<Plan> {
        let is_plain = |term: &Expr| self.deferred.is_empty() || self.missing(&plan, columns_in([term])).is_empty();
        let (plain, terms): (Vec<_>, Vec<_>) = split_conjunction_owned(condition).into_iter().partition(is_plain);
        let (mut plan, mut others) = (plan.filter(plain)?, Vec::new());
        for term in terms {
            let (mut tested, mut negated) = (&term, false);
            while let Expr::Not(inner) = tested {
                (tested, negated) = (inner, !negated);
            }
            let Some(test) = self.test_named_by(tested) else {
                others.push(term);
                continue;
            };
            let inputs = self.inputs_of(&columns_in([tested]));
            plan = self.provide_columns(plan, inputs)?;
            plan = if negated { self.keep_failing(plan, &test)? } else { self.keep_passing(plan, &test)? };
        }
        for term in others {
            let term = self.without_null_results(term)?;
            plan = self.provide(plan, [&term])?.filter(vec![term])?;
        }
        Ok(plan)
    }

    fn test_named_by(&self, expr: &Expr) -> Option<Test> {
        match self.deferred.get(column_name(expr)?)? {
            Deferred::Test { test, .. } => Some(test.clone()),
            _ => None,
        }
    }

    /// Under only AND and OR, a condition does not need to tell NULL from false.
    fn without_null_results(&mut self, condition: Expr) -> Result<Expr> {
        replace(condition, |part| match (part, self.test_named_by(part)) {
            (Expr::BinaryExpr(BinaryExpr { op: Operator::And | Operator::Or, .. }), _) => None,
            (_, Some(test)) => Some(column(&self.defer("found", Deferred::Test { test, keeps_null: false }))),
            _ => Some(part.clone()),
        })
    }
}

fn add_windows(mut plan: Plan, mut calls: Computed) -> Result<Plan> {
    while let Some((_, Expr::WindowFunction(first))) = calls.first().cloned() {
        let sorts_alike = |(_, call): &(Name, Expr)| {
            let Expr::WindowFunction(call) = call else { return false };
            call.params.partition_by == first.params.partition_by && call.params.order_by == first.params.order_by
        };
        let (alike, others) = calls.into_iter().partition(sorts_alike);
        (plan, calls) = (Plan::new(Step::Window { input: plan, calls: alike })?, others);
    }
    Ok(plan)
}
