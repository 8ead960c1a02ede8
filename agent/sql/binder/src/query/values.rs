//! VALUES.

use datafusion::logical_expr::Expr;
use datafusion::sql::sqlparser::ast;
use gridiron_functions::{Coercion, Typed, common_type};
use gridiron_shared::{Error, Result, SqlState, SqlType, bail};

use crate::algebra::{Name, Plan, Step, column, columns_in};
use crate::binder::{Binder, Clause, Labelled, Rows};
use crate::limits::MAX_RESULT_COLUMNS;
use crate::syntax::{Locate, refuse};

/// Gives the number of values in each row.
pub(crate) fn check_row_lengths(values: &ast::Values) -> Result<usize> {
    let ast::Values { explicit_row, value_keyword, rows } = values;
    refuse([(*explicit_row, "ROW in VALUES"), (*value_keyword, "VALUE in place of VALUES")])?;
    let length = rows.first().map_or(0, |row| row.content.len());
    if let Some(row) = rows.iter().find(|row| row.content.len() != length) {
        return Err(
            Error::new(SqlState::SYNTAX_ERROR, "VALUES lists must all be the same length").at(row.opening_token.0.span)
        );
    }
    if length > MAX_RESULT_COLUMNS {
        bail!(TOO_MANY_COLUMNS, "VALUES lists can have at most {MAX_RESULT_COLUMNS} entries");
    }
    Ok(length)
}

impl<'a> Binder<'a> {
    pub(super) fn values(&mut self, values: &'a ast::Values) -> Result<Rows> {
        let length = check_row_lengths(values)?;
        self.level.clause = Clause::Other("VALUES");
        let rows = values.rows.iter().map(|row| self.expressions(&row.content)).collect::<Result<Vec<_>>>()?;
        let types = (0..length).map(|position| common_type("VALUES", rows.iter().map(|row| &row[position].ty)));
        let types = types.collect::<Result<Vec<_>>>()?;
        let mut cast_rows = Vec::new();
        for (row, written) in rows.into_iter().zip(&values.rows) {
            let cells = row.into_iter().zip(&types).zip(&written.content);
            let cells =
                cells.map(|((cell, ty), written)| Ok(self.cast(cell, ty, Coercion::Implicit).at(written)?.expr));
            cast_rows.push(cells.collect::<Result<_>>()?);
        }
        self.rows_of(types, cast_rows)
    }

    /// Rows whose cells have these types.
    pub fn rows_of(&mut self, types: Vec<SqlType>, rows: Vec<Vec<Expr>>) -> Result<Rows> {
        let names: Vec<Name> = types.iter().map(|_| self.new_name("column")).collect();
        let plan = if rows.len() > 1 && columns_in(rows.iter().flatten()).is_empty() {
            let columns = names.iter().cloned().zip(types.iter().map(SqlType::arrow_type)).collect();
            Plan::new(Step::Values { columns, rows })?
        } else {
            let mut inputs = Vec::new();
            for row in rows {
                inputs.push(
                    self.provide(Plan::new(Step::OneRow)?, &row)?.project(names.iter().cloned().zip(row).collect())?,
                );
            }
            if inputs.len() == 1 { inputs.remove(0) } else { Plan::new(Step::Union { inputs })? }
        };
        let labelled = |(number, (name, ty)): (usize, (&Name, _))| Labelled {
            label: format!("column{number}"),
            value: Typed::new(column(name), ty),
        };
        Ok(Rows { plan, columns: (1..).zip(names.iter().zip(types)).map(labelled).collect() })
    }
}
