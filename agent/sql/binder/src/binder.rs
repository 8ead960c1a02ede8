//! The state of binding one statement.

use std::collections::HashMap;

use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::tokenizer::Span;
use gridiron_functions::{Coercion, Environment, Typed};
use gridiron_shared::{Result, SqlType};

use crate::algebra::lower::{Constants, lower};
use crate::algebra::{Computed, Name, Names, Plan, column};
use crate::deferred::Deferred;
use crate::expression::NamedWindows;
use crate::parameters::ParameterTypes;
use crate::query::WithQuery;
use crate::scope::Scope;
use crate::{Context, Relations};

pub(crate) struct Binder<'a> {
    pub relations: &'a dyn Relations,
    pub environment: &'a Environment,
    pub parameters: ParameterTypes<'a>,
    /// The innermost query.
    pub level: Level<'a>,
    /// The queries around it, from the outermost.
    pub outer_levels: Vec<Level<'a>>,
    /// Those in scope, from the outermost.
    pub with_queries: Vec<WithQuery>,
    pub deferred: HashMap<Name, Deferred>,
    pub constants: Constants,
    pub copied_parts: usize,
    pub volatile_calls: usize,
    names_made: usize,
}

/// What has been gathered of one SELECT.
#[derive(Default)]
pub(crate) struct Level<'a> {
    pub scope: Scope,
    pub clause: Clause<'a>,
    pub named_windows: NamedWindows<'a>,
    pub aggregates: Computed,
    /// The calls of GROUPING.
    pub groupings: Vec<(Name, Vec<Expr>, Span)>,
    pub windows: Vec<Name>,
    pub sets: Vec<Name>,
    /// A subquery that is written again is the same value, which GROUP BY and DISTINCT rely on.
    pub subqueries: Vec<(&'a ast::Expr, Typed)>,
    /// The names of the columns of scalar subqueries, which name them in a select list.
    pub subquery_labels: Vec<(&'a ast::Query, String)>,
    pub calls: Calls,
}

/// How many calls of each kind have been bound, repeats included.
#[derive(Clone, Copy, Default)]
pub(crate) struct Calls {
    pub aggregates: usize,
    pub windows: usize,
    pub sets: usize,
}

/// Where an expression stands, which decides what it may hold.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Clause<'a> {
    /// The select list, ORDER BY and DISTINCT ON.
    #[default]
    Select,
    GroupBy,
    Having,
    /// Any other part of a query, as errors name it.
    Other(&'a str),
    /// Outside any query.
    Standalone(&'a str),
}

impl<'a> Clause<'a> {
    pub fn name(self) -> &'a str {
        match self {
            Clause::Select => "SELECT",
            Clause::GroupBy => "GROUP BY",
            Clause::Having => "HAVING",
            Clause::Other(name) | Clause::Standalone(name) => name,
        }
    }
}

/// A value with the name that users know it by.
#[derive(Clone)]
pub(crate) struct Labelled {
    pub label: String,
    pub value: Typed,
}

/// A bound query. Each value is a column of the plan, or else a constant, which may have no type yet.
#[derive(Clone)]
pub(crate) struct Rows {
    pub plan: Plan,
    pub columns: Vec<Labelled>,
}

/// Runs a recursive call, on a new stack if this one is nearly used up.
pub(crate) fn with_stack<T>(call: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(1 << 20, 8 << 20, call)
}

impl<'a> Binder<'a> {
    pub fn new(Context { relations, environment, parameters }: Context<'a>) -> Self {
        Binder {
            relations,
            environment,
            parameters: ParameterTypes::new(parameters),
            level: Level::default(),
            outer_levels: Vec::new(),
            with_queries: Vec::new(),
            deferred: HashMap::new(),
            constants: Constants::new(),
            copied_parts: 0,
            volatile_calls: 0,
            names_made: 0,
        }
    }

    /// A column name that is not in use. `hint` makes plans readable.
    pub fn new_name(&mut self, hint: &str) -> Name {
        self.names_made += 1;
        format!("{}#{}", hint.split('#').next().unwrap_or(hint), self.names_made).into()
    }

    /// Entries of a projection that give these columns new names.
    pub fn renamed(&mut self, names: &Names) -> Computed {
        names.iter().map(|name| (self.new_name(name), column(name))).collect()
    }

    /// Binds a query inside the present one.
    pub fn in_new_level<T>(&mut self, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.outer_levels.push(std::mem::take(&mut self.level));
        let bound = with_stack(|| bind(self));
        self.level = self.outer_levels.pop().unwrap_or_default();
        bound
    }

    /// The query `distance` levels out from the innermost.
    pub fn level_at(&mut self, distance: usize) -> &mut Level<'a> {
        let position = self.outer_levels.len() - distance;
        self.outer_levels.get_mut(position).unwrap_or(&mut self.level)
    }

    /// From the innermost.
    pub fn levels(&self) -> impl Iterator<Item = &Level<'a>> {
        [&self.level].into_iter().chain(self.outer_levels.iter().rev())
    }

    pub fn cast(&mut self, value: Typed, to: &SqlType, coercion: Coercion) -> Result<Typed> {
        let cast = self.environment.cast(value, to, coercion)?;
        self.parameters.learn(&cast.expr);
        Ok(cast)
    }

    /// The value, as text if nothing has given it a type.
    pub fn settled(&mut self, value: Typed) -> Result<Typed> {
        match value.ty {
            SqlType::Unknown => self.cast(value, &SqlType::Text, Coercion::Implicit),
            _ => Ok(value),
        }
    }

    /// Makes every value a column with a type and a new name, as a query's are when another query reads them.
    pub fn as_table(&mut self, Rows { plan, mut columns }: Rows) -> Result<Rows> {
        let mut computed = Vec::new();
        for Labelled { label, value } in &mut columns {
            let (name, settled) = (self.new_name(label), self.settled(value.clone())?);
            *value = Typed::new(column(&name), settled.ty);
            computed.push((name, settled.expr));
        }
        Ok(Rows { plan: plan.project(computed)?, columns })
    }

    /// DataFusion's plan for these values, in their order.
    pub fn finish(&mut self, plan: &Plan, values: Vec<Labelled>) -> Result<LogicalPlan> {
        let outputs = values.into_iter().map(|Labelled { label, value }| (self.new_name(&label), value.expr));
        lower(plan, outputs.collect(), &self.constants)
    }
}
