//! The rows that an INSERT adds.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr;
use datafusion::sql::sqlparser::ast::{self, SetExpr, Value};
use gridiron_functions::{Coercion, Typed, can_cast, from_datafusion};
use gridiron_shared::{Column, Error, Result, SqlState, SqlType, Table, bail};
use gridiron_values::ColumnBuilder;

use crate::algebra::{Plan, Step};
use crate::binder::{Binder, Clause, Labelled, Rows};
use crate::expression::{is_default_keyword, is_number, signed_number};
use crate::query::check_row_lengths;
use crate::syntax::Locate;
use crate::{InsertRows, bind_default};

/// One column of VALUES, in its target's type.
enum Cells {
    Constant(ArrayRef),
    Computed(Vec<Expr>),
}

/// The VALUES that is the whole of a query. Only there does each value go straight to its column's type.
fn bare_values(query: &ast::Query) -> Option<&ast::Values> {
    let ast::Query {
        with: None,
        body,
        order_by: None,
        limit_clause: None,
        fetch: None,
        locks,
        for_clause: None,
        settings: None,
        format_clause: None,
        pipe_operators,
    } = query
    else {
        return None;
    };
    match &**body {
        _ if !locks.is_empty() || !pipe_operators.is_empty() => None,
        SetExpr::Values(values) => Some(values),
        SetExpr::Query(inner) => bare_values(inner),
        _ => None,
    }
}

/// The positions in the table of the columns that `count` values go to.
fn target_positions(table: &Table, listed: Option<&[usize]>, count: usize) -> Result<Vec<usize>> {
    if count > listed.map_or(table.columns.len(), <[usize]>::len) {
        bail!(SYNTAX_ERROR, "INSERT has more expressions than target columns");
    }
    match listed {
        Some(listed) if count < listed.len() => bail!(SYNTAX_ERROR, "INSERT has more target columns than expressions"),
        Some(listed) => Ok(listed.to_vec()),
        None => Ok((0..count).collect()),
    }
}

impl<'a> Binder<'a> {
    pub fn insert(
        &mut self,
        table: &Table,
        listed: Option<&[usize]>,
        source: Option<&'a ast::Query>,
    ) -> Result<InsertRows> {
        let (rows, positions) = match source.map(|query| (query, bare_values(query))) {
            None => (Rows { plan: Plan::new(Step::OneRow)?, columns: Vec::new() }, Vec::new()),
            Some((_, Some(values))) => return self.insert_values(table, listed, values),
            Some((query, None)) => {
                let rows = self.query(query)?;
                let positions = target_positions(table, listed, rows.columns.len())?;
                (rows, positions)
            }
        };
        self.insert_rows(table, &positions, rows)
    }

    fn insert_rows(&mut self, table: &Table, positions: &[usize], rows: Rows) -> Result<InsertRows> {
        let mut values = Vec::new();
        for (position, column) in table.columns.iter().enumerate() {
            let value = match positions.iter().position(|&target| target == position) {
                Some(given) => self.assign_to(rows.columns[given].value.clone(), column)?,
                None => bind_default(column, self.environment)?,
            };
            values.push(Labelled { label: column.name.clone(), value });
        }
        self.finish(&rows.plan, values).map(InsertRows::Plan)
    }

    fn insert_values(
        &mut self,
        table: &Table,
        listed: Option<&[usize]>,
        values: &'a ast::Values,
    ) -> Result<InsertRows> {
        let positions = target_positions(table, listed, check_row_lengths(values)?)?;
        self.level.clause = Clause::Other("VALUES");
        let (row_count, mut columns) = (values.rows.len(), Vec::new());
        for (given, &position) in positions.iter().enumerate() {
            columns.push(self.cells(values.rows.iter().map(|row| &row.content[given]), &table.columns[position])?);
        }
        if let Some(batch) = self.constant_batch(table, &positions, &columns, row_count)? {
            return Ok(InsertRows::Constant(batch));
        }
        let mut rows = vec![Vec::new(); row_count];
        for cells in columns {
            let cells = match cells {
                Cells::Computed(cells) => cells,
                Cells::Constant(array) => {
                    let literal =
                        |row| ScalarValue::try_from_array(&array, row).map(|value| Expr::Literal(value, None));
                    (0..row_count).map(literal).collect::<Result<_, _>>().map_err(from_datafusion)?
                }
            };
            rows.iter_mut().zip(cells).for_each(|(row, cell)| row.push(cell));
        }
        let rows =
            self.rows_of(positions.iter().map(|&position| table.columns[position].sql_type.clone()).collect(), rows)?;
        self.insert_rows(table, &positions, rows)
    }

    fn constant_batch(
        &self,
        table: &Table,
        positions: &[usize],
        given: &[Cells],
        rows: usize,
    ) -> Result<Option<RecordBatch>> {
        let mut arrays = Vec::new();
        for (position, column) in table.columns.iter().enumerate() {
            arrays.push(match positions.iter().position(|&target| target == position).map(|at| &given[at]) {
                Some(Cells::Constant(array)) => Arc::clone(array),
                Some(Cells::Computed(_)) => return Ok(None),
                None => match bind_default(column, self.environment)?.constant() {
                    Some(value) => value.to_array_of_size(rows).map_err(from_datafusion)?,
                    None => return Ok(None),
                },
            });
        }
        // Every field may be NULL here, since it is the store that enforces NOT NULL.
        let fields = table.columns.iter().map(|column| Field::new(&column.name, column.sql_type.arrow_type(), true));
        let (schema, options) =
            (Schema::new(fields.collect::<Vec<_>>()), RecordBatchOptions::new().with_row_count(Some(rows)));
        RecordBatch::try_new_with_options(Arc::new(schema), arrays, &options).map(Some).map_err(Error::internal)
    }

    fn cells(&mut self, exprs: impl ExactSizeIterator<Item = &'a ast::Expr> + Clone, column: &Column) -> Result<Cells> {
        if let Some(array) = self.read_literals(exprs.clone(), &column.sql_type) {
            return Ok(Cells::Constant(array));
        }
        let (mut default, mut cells) = (None::<Expr>, Vec::with_capacity(exprs.len()));
        for expr in exprs {
            cells.push(match &default {
                _ if !is_default_keyword(expr) => {
                    let value = self.expression_for(expr, &column.sql_type)?;
                    self.assign_to(value, column).at(expr)?.expr
                }
                Some(default) => default.clone(),
                None => default.insert(bind_default(column, self.environment)?.expr).clone(),
            });
        }
        let Some(values) = cells.iter().map(|cell| cell.as_literal().cloned()).collect::<Option<Vec<_>>>() else {
            return Ok(Cells::Computed(cells));
        };
        ScalarValue::iter_to_array(values).map(Cells::Constant).map_err(from_datafusion)
    }

    /// Reads a column of plain literals as COPY would, which is much quicker than casting each. It gives up on anything
    /// else, errors included, and leaves those to the general way.
    fn read_literals(&self, exprs: impl ExactSizeIterator<Item = &'a ast::Expr>, ty: &SqlType) -> Option<ArrayRef> {
        let mut builder = ColumnBuilder::new(ty, &self.environment.value_settings(), exprs.len());
        for expr in exprs {
            match if let ast::Expr::Value(value) = expr { Some(&value.value) } else { None } {
                Some(Value::Null) => builder.push_null(),
                Some(Value::SingleQuotedString(text)) => builder.push_text(text).ok()?,
                Some(Value::Boolean(value)) if *ty == SqlType::Boolean => {
                    builder.push_text(if *value { "t" } else { "f" }).ok()?
                }
                _ => builder.push_text(&signed_number(expr).filter(|_| is_number(ty))?).ok()?,
            }
        }
        Some(builder.finish())
    }

    fn assign_to(&mut self, value: Typed, column: &Column) -> Result<Typed> {
        self.assign(value, &column.sql_type, format_args!("column \"{}\"", column.name), "expression")
    }

    /// `target` and `source` are what an error calls the two sides.
    pub fn assign(
        &mut self,
        value: Typed,
        to: &SqlType,
        target: impl std::fmt::Display,
        source: &str,
    ) -> Result<Typed> {
        if !can_cast(&value.ty, to, Coercion::Assignment) {
            let message = format!("{target} is of type {} but {source} is of type {}", to.name(), value.ty.name());
            return Err(Error::new(SqlState::DATATYPE_MISMATCH, message)
                .with_hint("You will need to rewrite or cast the expression."));
        }
        self.cast(value, to, Coercion::Assignment)
    }
}
