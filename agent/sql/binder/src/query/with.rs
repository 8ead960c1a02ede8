//! WITH, plain and recursive.
//!
//! A WITH query is planned once and its plan is repeated wherever it is read, so that each use is filtered and placed
//! on its own. Where the uses could then see different rows, it runs once instead.

use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::common::TableReference;
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::provider_as_source;
use datafusion::sql::sqlparser::ast::{self, CteAsMaterialized, SetExpr, SetOperator};
use gridiron_functions::{common_type, compares_natively, without_modifiers};
use gridiron_shared::{Error, Result, SqlState, bail};

use super::from::relabel;
use super::ordering::Ending;
use super::set_operation::{Chain, names_of};
use crate::algebra::{Name, Plan, Step};
use crate::binder::{Binder, Labelled, Rows};

use crate::syntax::{Locate, identifier, refuse};

/// Repeating a plan that is itself made of repeats would grow exponentially.
const MAX_REPEATED_PLAN_LEVELS: usize = 24;

pub(crate) struct WithQuery {
    name: String,
    state: State,
    reads: usize,
}

enum State {
    /// It comes later in a WITH RECURSIVE, and so already hides any table of its name.
    Later,
    /// It is being defined, and this part of it may not read it, for the reason given.
    Unready(&'static str),
    /// Its recursive term is being defined, and reads the rows of the step before.
    Recursing(Rows),
    Ready {
        rows: Rows,
        is_materialized: bool,
    },
}

impl<'a> Binder<'a> {
    pub(super) fn with(&mut self, with: &'a ast::With) -> Result<()> {
        let ast::With { with_token: _, recursive, cte_tables } = with;
        let later = |query: &ast::Cte| WithQuery { name: identifier(&query.alias.name), state: State::Later, reads: 0 };
        self.with_queries.extend(cte_tables.iter().filter(|_| *recursive).map(later));
        let first = self.with_queries.len();
        for ast::Cte { alias, query, from, materialized, closing_paren_token: _ } in cte_tables {
            refuse([(from.is_some(), "FROM after a WITH query")])?;
            let name = identifier(&alias.name);
            if self.with_queries[first..].iter().any(|earlier| earlier.name == name) {
                let message = format!("WITH query name \"{name}\" specified more than once");
                return Err(Error::new(SqlState::DUPLICATE_ALIAS, message).at(&alias.name));
            }
            let mut rows =
                if *recursive { self.recursive_query(alias, query).at(&alias.name)? } else { self.query(query)? };
            relabel(&mut rows.columns, alias, "WITH query").at(&alias.name)?;
            let rows = self.as_table(rows)?;
            if rows.plan.is_volatile() && !rows.plan.reads_work_table {
                rows.plan.run_once();
            }
            let is_materialized = *materialized == Some(CteAsMaterialized::Materialized);
            self.with_queries.push(WithQuery { name, state: State::Ready { rows, is_materialized }, reads: 0 });
        }
        Ok(())
    }

    /// The rows of the WITH query of this name, if there is one, under new names.
    pub(super) fn read_with_query(&mut self, name: &str) -> Result<Option<Rows>> {
        let Some(query) = self.with_queries.iter_mut().rev().find(|query| query.name == name) else { return Ok(None) };
        query.reads += 1;
        let rows = match &query.state {
            State::Later => return Err(Error::unsupported("reading a WITH query before its definition")),
            State::Unready(reason) => bail!(INVALID_RECURSION, "recursive reference to query \"{name}\" {reason}"),
            State::Recursing(_) if query.reads > 1 => {
                bail!(INVALID_RECURSION, "recursive reference to query \"{name}\" must not appear more than once")
            }
            State::Recursing(rows) => rows.clone(),
            State::Ready { rows, is_materialized } => {
                let is_costly = rows.plan.levels > MAX_REPEATED_PLAN_LEVELS && rows.plan.free.is_empty();
                if query.reads > 1 && (*is_materialized || is_costly || rows.plan.is_unrepeatable()) {
                    refuse([(
                        rows.plan.reads_work_table,
                        "reading a recursive query's own rows twice, through WITH,",
                    )])?;
                    rows.plan.run_once();
                }
                rows.clone()
            }
        };
        self.as_table(rows).map(Some)
    }

    /// A query under WITH RECURSIVE, which need not be recursive.
    fn recursive_query(&mut self, alias: &ast::TableAlias, mut query: &'a ast::Query) -> Result<Rows> {
        while let SetExpr::Query(inner) = &*query.body
            && query.with.is_none()
            && Ending::read(&query.order_by, &query.limit_clause, &query.fetch)?.is_empty()
            && query.locks.is_empty()
        {
            query = inner;
        }
        let (position, state) = (self.with_queries.len(), State::Unready("must be in the last term of a UNION"));
        self.with_queries.push(WithQuery { name: identifier(&alias.name), state, reads: 0 });
        let rows = self.query_with(query, |binder, ending| match Chain::read(&query.body)? {
            Some(chain) if chain.operator == SetOperator::Union => {
                binder.recursive_union(position, alias, &chain, ending)
            }
            _ => binder.body(&query.body, ending),
        });
        self.with_queries.truncate(position);
        rows
    }

    fn recursive_union(
        &mut self,
        position: usize,
        alias: &ast::TableAlias,
        chain: &Chain<'a>,
        ending: Ending<'a>,
    ) -> Result<Rows> {
        let Some((last, firsts)) = chain.operands.split_last() else { return Err(Error::internal("an empty UNION")) };
        let mut operands = firsts.iter().map(|operand| self.operand(operand)).collect::<Result<Vec<_>>>()?;
        let mut columns = self.common_columns(chain.operator, &operands)?;
        columns.iter_mut().for_each(|column| column.value.ty = without_modifiers(&column.value.ty));
        relabel(&mut columns, alias, "WITH query")?;
        let name = self.new_name(&identifier(&alias.name));
        self.with_queries[position].state = State::Recursing(work_table(&name, &columns)?);
        let repeated = self.operand(last)?;
        self.with_queries[position].state = State::Unready("must be in the last term of a UNION");
        if self.with_queries[position].reads == 0 {
            operands.push(repeated);
            let rows = self.combine(chain, operands)?;
            return self.end_rows(rows, ending, false);
        }
        refuse([(!ending.is_empty(), "ORDER BY, LIMIT or OFFSET in a recursive query")])?;
        check_recursive_types(&identifier(&alias.name), &columns, &repeated.columns)?;
        let first = self.combine(chain, operands)?;
        let (first, repeated) = (self.conform(first, &columns)?, self.conform(repeated, &columns)?);
        let step =
            Step::Recursive { name, columns: names_of(&columns), first, repeated, distinct: !chain.keeps_duplicates };
        let plan = Plan::new(step)?;
        // The recursion tells rows apart by Arrow's equality, under which 1.0 is not 1.00.
        let is_exact = chain.keeps_duplicates || columns.iter().all(|column| compares_natively(&column.value.ty));
        Ok(Rows { plan: if is_exact { plan } else { self.distinct_rows(plan, &columns)? }, columns })
    }
}

fn work_table(name: &Name, columns: &[Labelled]) -> Result<Rows> {
    let names = names_of(columns);
    let fields =
        names.iter().zip(columns).map(|(name, column)| Field::new(&**name, column.value.ty.arrow_type(), true));
    let source =
        provider_as_source(Arc::new(CteWorkTable::new(name, Arc::new(Schema::new(fields.collect::<Vec<_>>())))));
    let step = Step::Scan { table: TableReference::bare(&**name), source, columns: names, is_work_table: true };
    Ok(Rows { plan: Plan::new(step)?, columns: columns.to_vec() })
}

fn check_recursive_types(name: &str, first: &[Labelled], repeated: &[Labelled]) -> Result<()> {
    if first.len() != repeated.len() {
        bail!(SYNTAX_ERROR, "each UNION query must have the same number of columns");
    }
    for (number, (first, repeated)) in (1..).zip(first.iter().zip(repeated)) {
        let (first, overall) =
            (first.value.ty.name(), common_type("UNION", [&first.value.ty, &repeated.value.ty])?.name());
        if first != overall {
            bail!(
                DATATYPE_MISMATCH,
                "recursive query \"{name}\" column {number} has type {first} in non-recursive term \
                 but type {overall} overall"
            );
        }
    }
    Ok(())
}
