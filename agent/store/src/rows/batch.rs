//! Rows of one table, in the form that travels between nodes and into the log.

use arrow::array::{Array, ArrayRef};
use gridiron_shared::{Error, Result, SqlType, TableId};
use serde::{Deserialize, Serialize};

use super::{Column, Keys, Layout};

/// All that the store needs to know of a table. It goes with the rows, so recovery needs no catalog.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    pub table: TableId,
    pub columns: Vec<SqlType>,
    /// Positions in `columns`. There is at least one, and they hold no NULL.
    pub key: Vec<usize>,
}

impl Shape {
    /// The shape of the table's keys alone.
    pub fn of_key(&self) -> Shape {
        let columns: Vec<_> = self.key_types().cloned().collect();
        Shape { table: self.table, key: (0..columns.len()).collect(), columns }
    }

    pub(crate) fn key_types(&self) -> impl Iterator<Item = &SqlType> {
        self.key.iter().map(|&column| &self.columns[column])
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Batch {
    columns: Vec<Column>,
}

impl Batch {
    pub fn empty(shape: &Shape) -> Batch {
        Batch { columns: shape.columns.iter().map(|sql_type| Column::new(Layout::of(sql_type))).collect() }
    }

    /// Copies these rows out of arrays that have the shape's types.
    pub fn gathered(shape: &Shape, arrays: &[ArrayRef], rows: &[u32]) -> Result<Batch> {
        let mut batch = Batch::empty(shape);
        batch.gather(shape, arrays, rows)?;
        Ok(batch)
    }

    pub(crate) fn gather(&mut self, shape: &Shape, arrays: &[ArrayRef], rows: &[u32]) -> Result<()> {
        if !arrays.iter().map(|array| array.data_type().clone()).eq(shape.columns.iter().map(SqlType::arrow_type)) {
            return Err(Error::internal("rows do not have their table's types"));
        }
        self.columns.iter_mut().zip(arrays).try_for_each(|(column, array)| column.gather(array, rows))
    }

    pub(crate) fn append(&mut self, other: &Batch) {
        self.columns.iter_mut().zip(&other.columns).for_each(|(column, other)| column.append(other));
    }

    pub fn to_arrays(&self, shape: &Shape) -> Result<Vec<ArrayRef>> {
        self.columns
            .iter()
            .zip(&shape.columns)
            .map(|(column, sql_type)| column.to_array(sql_type, 0..self.len()))
            .collect()
    }

    pub(crate) fn len(&self) -> usize {
        self.columns[0].len()
    }

    pub fn size_bytes(&self) -> usize {
        self.columns.iter().map(Column::size_bytes).sum()
    }

    pub(crate) fn columns(&self) -> &[Column] {
        &self.columns
    }

    pub(crate) fn keys(&self, shape: &Shape) -> Keys<'_> {
        Keys::new(shape.key_types().zip(shape.key.iter().map(|&column| self.columns[column].values())))
    }
}
