//! ORDER BY, LIMIT, OFFSET and FETCH.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, SortExpr, lit};
use datafusion::sql::sqlparser::ast::{self, LimitClause, OrderByKind};
use gridiron_functions::{Coercion, SortKey, Typed, can_cast, comparable, fail_if};
use gridiron_shared::{Error, Result, SqlState, SqlType, bail};

use super::targets::Targets;
use crate::algebra::{Plan, Step, choose, column_name, is_literal};
use crate::binder::{Binder, Clause, Labelled, Rows};
use crate::expression::{signed_number, without_parentheses};
use crate::scope::Item;
use crate::syntax::{Locate, identifier, refuse};

/// The clauses that follow a query's body.
#[derive(Clone, Copy, Default)]
pub(super) struct Ending<'a> {
    order_by: &'a [ast::OrderByExpr],
    offset: Option<&'a ast::Expr>,
    /// The inner `None` is FETCH FIRST ROW.
    limit: Option<Option<&'a ast::Expr>>,
    pub with_ties: bool,
}

impl<'a> Ending<'a> {
    pub fn read(
        order_by: &'a Option<ast::OrderBy>,
        limit: &'a Option<LimitClause>,
        fetch: &'a Option<ast::Fetch>,
    ) -> Result<Self> {
        let mut ending = Ending::default();
        match order_by {
            None => {}
            Some(ast::OrderBy { kind: OrderByKind::Expressions(keys), interpolate: None }) => ending.order_by = keys,
            Some(_) => return Err(Error::unsupported("ORDER BY ALL or INTERPOLATE")),
        }
        match limit {
            None => {}
            Some(LimitClause::LimitOffset { limit, offset, limit_by }) if limit_by.is_empty() => {
                (ending.limit, ending.offset) = (limit.as_ref().map(Some), offset.as_ref().map(|offset| &offset.value));
            }
            Some(_) => return Err(Error::unsupported("LIMIT with a comma or BY")),
        }
        let Some(ast::Fetch { with_ties, percent, quantity }) = fetch else { return Ok(ending) };
        refuse([(*percent, "FETCH with PERCENT")])?;
        ending.with(Ending { limit: Some(quantity.as_ref()), with_ties: *with_ties, ..Ending::default() })
    }

    pub fn with(self, other: Self) -> Result<Self> {
        let twice = [
            (!self.order_by.is_empty() && !other.order_by.is_empty(), "ORDER BY"),
            (self.offset.is_some() && other.offset.is_some(), "OFFSET"),
            (self.limit.is_some() && other.limit.is_some(), "LIMIT"),
        ];
        if let Some((_, clause)) = twice.iter().find(|(is_twice, _)| *is_twice) {
            bail!(SYNTAX_ERROR, "multiple {clause} clauses not allowed");
        }
        Ok(Ending {
            order_by: if self.order_by.is_empty() { other.order_by } else { self.order_by },
            offset: self.offset.or(other.offset),
            limit: self.limit.or(other.limit),
            with_ties: self.with_ties || other.with_ties,
        })
    }

    pub fn has_limit(&self) -> bool {
        self.limit.is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.order_by.is_empty() && self.offset.is_none() && self.limit.is_none()
    }
}

pub(super) fn sort_expressions(keys: &[SortKey]) -> Vec<SortExpr> {
    let mut order = Vec::<SortExpr>::new();
    for key in keys.iter().filter(|key| !is_literal(&key.value.expr)) {
        let expr = comparable(&key.value);
        if !order.iter().any(|earlier| earlier.expr == expr) {
            order.push(SortExpr::new(expr, key.ascending, key.nulls_first));
        }
    }
    order
}

fn sort_key(key: &ast::OrderByExpr, value: Typed) -> Result<SortKey> {
    let ast::OrderByExpr { expr: _, options: ast::OrderByOptions { asc, nulls_first }, with_fill } = key;
    refuse([(with_fill.is_some(), "WITH FILL")])?;
    let ascending = asc.unwrap_or(true);
    Ok(SortKey { value, ascending, nulls_first: nulls_first.unwrap_or(!ascending) })
}

/// The place in the select list that `expr` names by its label or number, if it does.
fn target_position(expr: &ast::Expr, columns: &[Labelled], clause: &str) -> Result<Option<usize>> {
    if let ast::Expr::Identifier(name) = without_parentheses(expr) {
        let label = identifier(name);
        let first = columns.iter().position(|column| column.label == label);
        if first.is_some_and(|first| {
            columns.iter().any(|other| other.label == label && other.value != columns[first].value)
        }) {
            bail!(AMBIGUOUS_COLUMN, "{clause} \"{label}\" is ambiguous");
        }
        return Ok(first);
    }
    let is_constant = match without_parentheses(expr) {
        ast::Expr::Value(value) => !matches!(value.value, ast::Value::Placeholder(_)),
        _ => false,
    };
    match signed_number(expr).map(|number| number.parse::<i32>()) {
        Some(Ok(number)) if (1..=columns.len() as i32).contains(&number) => Ok(Some(number as usize - 1)),
        Some(Ok(number)) => bail!(INVALID_COLUMN_REFERENCE, "{clause} position {number} is not in select list"),
        None if !is_constant => Ok(None),
        _ => bail!(SYNTAX_ERROR, "non-integer constant in {clause}"),
    }
}

impl<'a> Binder<'a> {
    /// The keys of an ORDER BY inside a call, where names and numbers have no special meaning.
    pub fn sort_keys(&mut self, keys: impl IntoIterator<Item = &'a ast::OrderByExpr>) -> Result<Vec<SortKey>> {
        let bind = |key: &'a ast::OrderByExpr| {
            sort_key(key, self.expression(&key.expr).and_then(|value| self.settled(value))?)
        };
        keys.into_iter().map(bind).collect()
    }

    pub(super) fn order_by(&mut self, ending: &Ending<'a>, columns: &mut [Labelled]) -> Result<Vec<SortKey>> {
        ending.order_by.iter().map(|key| sort_key(key, self.target(&key.expr, columns, "ORDER BY")?)).collect()
    }

    /// A column of the select list, or else an expression over FROM.
    pub(super) fn target(&mut self, expr: &'a ast::Expr, columns: &mut [Labelled], clause: &str) -> Result<Typed> {
        let Some(position) = target_position(expr, columns, clause).at(expr)? else {
            return self.expression(expr).and_then(|value| self.settled(value));
        };
        let value = &mut columns[position].value;
        *value = self.settled(value.clone())?;
        Ok(value.clone())
    }

    /// Applies the ending to rows that no SELECT of their own made.
    pub(super) fn end_rows(&mut self, rows: Rows, ending: Ending<'a>, allows_expressions: bool) -> Result<Rows> {
        if ending.is_empty() {
            return Ok(rows);
        }
        let Rows { plan, mut columns } = self.as_table(rows)?;
        self.level.scope.add(Item { columns: columns.clone(), ..Item::default() })?;
        self.level.clause = Clause::Other("ORDER BY");
        let order = self.order_by(&ending, &mut columns)?;
        if !allows_expressions
            && order.iter().any(|key| !column_name(&key.value.expr).is_some_and(|name| plan.columns.contains(name)))
        {
            let error = Error::new(SqlState::FEATURE_NOT_SUPPORTED, "invalid UNION/INTERSECT/EXCEPT ORDER BY clause");
            return Err(error.with_detail("Only result column names can be used, not expressions or functions."));
        }
        self.end_select(plan, Targets { columns, order, distinct_on: Vec::new() }, false, ending)
    }

    pub(super) fn sort_and_limit(&mut self, input: Plan, order: Vec<SortExpr>, ending: Ending<'a>) -> Result<Plan> {
        if ending.with_ties && ending.order_by.is_empty() {
            bail!(SYNTAX_ERROR, "WITH TIES cannot be specified without ORDER BY clause");
        }
        let skip = self.row_count(ending.offset, "OFFSET", SqlState::INVALID_ROW_COUNT_IN_OFFSET_CLAUSE)?;
        let fetch = match ending.limit {
            Some(None) => lit(1i64),
            limit => self.row_count(limit.flatten(), "LIMIT", SqlState::INVALID_ROW_COUNT_IN_LIMIT_CLAUSE)?,
        };
        match (&skip, &fetch) {
            (Expr::Literal(ScalarValue::Int64(None | Some(0)), _), Expr::Literal(ScalarValue::Int64(None), _)) => {
                input.sort(order)
            }
            (Expr::Literal(ScalarValue::Int64(skip), _), Expr::Literal(ScalarValue::Int64(fetch), _))
                if !ending.with_ties =>
            {
                Plan::new(Step::Limit { input, order, skip: skip.unwrap_or(0), fetch: *fetch })
            }
            _ => self.limit_by_numbering(input, order, [skip, fetch], ending.with_ties),
        }
    }

    /// For counts that are not known until the query runs, and for ties.
    fn limit_by_numbering(
        &mut self,
        input: Plan,
        order: Vec<SortExpr>,
        counts: [Expr; 2],
        with_ties: bool,
    ) -> Result<Plan> {
        let input = self.provide(input, &counts)?;
        let (mut plan, number) = self.number_rows(input, "row_number", Vec::new(), &order)?;
        let mut rank = number.clone();
        if with_ties {
            (plan, rank) = self.number_rows(plan, "rank", Vec::new(), &order)?;
        }
        let [skip, fetch] = counts;
        let skip = choose(vec![(skip.clone().is_null(), lit(0i64))], Some(skip));
        let is_fetched = (rank - skip.clone()).lt_eq(fetch.clone()).and(fetch.gt(lit(0i64))).is_not_false();
        plan.filter(vec![number.gt(skip), is_fetched])?.sort(order)
    }

    /// The bigint of a LIMIT or OFFSET, which is NULL if there is none.
    fn row_count(&mut self, expr: Option<&'a ast::Expr>, clause: &'static str, negative: SqlState) -> Result<Expr> {
        let Some(expr) = expr else { return Ok(lit(ScalarValue::Int64(None))) };
        let mentions = self.level.scope.mentions.len();
        self.level.clause = Clause::Other(clause);
        let count = self.expression(expr)?;
        if self.level.scope.mentions.len() > mentions {
            let message = format!("argument of {clause} must not contain variables");
            return Err(Error::new(SqlState::INVALID_COLUMN_REFERENCE, message).at(expr));
        }
        if !can_cast(&count.ty, &SqlType::BigInt, Coercion::Assignment) {
            let message = format!("argument of {clause} must be type bigint, not type {}", count.ty.name());
            return Err(Error::new(SqlState::DATATYPE_MISMATCH, message).at(expr));
        }
        let mut count = self.cast(count, &SqlType::BigInt, Coercion::Assignment).at(expr)?;
        let negative = Error::new(negative, format!("{clause} must not be negative"));
        match count.constant() {
            Some(ScalarValue::Int64(Some(..0))) => return Err(negative),
            Some(_) => return Ok(count.expr),
            None if count.expr.is_volatile() => count = self.one_value(count)?,
            None => {}
        }
        Ok(fail_if(count.expr.clone().lt(lit(0i64)), negative, count).expr)
    }
}
