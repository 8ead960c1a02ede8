//! The system views. Each is computed whole when a statement that names it is bound.

mod catalog;
mod cluster;
mod survey;

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, BooleanArray, Int32Array, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray,
};
use gridiron_binder::Relation;
use gridiron_exchange::rows_source;
use gridiron_node::{Catalog, Node, PartitionSize};
use gridiron_shared::{Column, Error, Result, SqlType};

pub use self::survey::Survey;
use crate::Database;
use crate::names::{INFORMATION_SCHEMA, SYSTEM_SCHEMA};

/// How a view's rows are made, by what they need.
#[derive(Clone, Copy)]
pub(crate) enum View {
    /// Only what this node knows by itself, so it answers with no quorum and before founding.
    Cluster(fn(&Database) -> Rows),
    Catalog(fn(&Catalog) -> Rows),
    Partitions(fn(&Node, &Catalog, &[PartitionSize]) -> Rows),
}

const VIEWS: &[(&str, &str, View)] = &[
    (SYSTEM_SCHEMA, "cluster", View::Cluster(cluster::cluster)),
    (SYSTEM_SCHEMA, "nodes", View::Cluster(cluster::nodes)),
    (SYSTEM_SCHEMA, "shards", View::Cluster(cluster::shards)),
    (SYSTEM_SCHEMA, "events", View::Cluster(cluster::events)),
    (SYSTEM_SCHEMA, "partitions", View::Partitions(catalog::partitions)),
    (SYSTEM_SCHEMA, "tables", View::Catalog(catalog::tables)),
    (SYSTEM_SCHEMA, "columns", View::Catalog(catalog::columns)),
    (INFORMATION_SCHEMA, "tables", View::Catalog(catalog::standard_tables)),
    (INFORMATION_SCHEMA, "columns", View::Catalog(catalog::standard_columns)),
];

/// The view of this name, with its schema.
pub(crate) fn find(schema: &str, name: &str) -> Option<(&'static str, View)> {
    VIEWS.iter().find(|view| (view.0, view.1) == (schema, name)).map(|&(schema, _, view)| (schema, view))
}

/// A view's contents.
#[derive(Default)]
pub(crate) struct Rows(Vec<(Column, ArrayRef)>);

impl Rows {
    pub fn into_relation(self, schema: &str) -> Result<Relation> {
        let arrays = self.0.iter().map(|(column, array)| (&column.name, array.clone(), true));
        let source = rows_source(RecordBatch::try_from_iter_with_nullable(arrays).map_err(Error::internal)?);
        let columns = self.0.into_iter().map(|(column, _)| column).collect();
        Ok(Relation { schema: schema.to_owned(), columns, primary_key: Vec::new(), source })
    }
}

/// Makes a view with a row for each of some items, a column at a time.
struct Builder<'a, T> {
    items: &'a [T],
    rows: Rows,
}

impl<'a, T> Builder<'a, T> {
    fn new(items: &'a [T]) -> Self {
        Builder { items, rows: Rows::default() }
    }

    fn text<V: ToString>(self, name: &str, value: impl Fn(&'a T) -> V) -> Self {
        self.optional_text(name, |item| Some(value(item)))
    }

    fn optional_text<V: ToString>(self, name: &str, value: impl Fn(&'a T) -> Option<V>) -> Self {
        self.column::<StringArray, _>(name, SqlType::Text, |item| value(item).map(|value| value.to_string()))
    }

    fn boolean(self, name: &str, value: impl Fn(&'a T) -> bool) -> Self {
        self.column::<BooleanArray, _>(name, SqlType::Boolean, |item| Some(value(item)))
    }

    fn integer<V: TryInto<i32>>(self, name: &str, value: impl Fn(&'a T) -> V) -> Self {
        self.optional_integer(name, |item| Some(value(item)))
    }

    fn optional_integer<V: TryInto<i32>>(self, name: &str, value: impl Fn(&'a T) -> Option<V>) -> Self {
        self.column::<Int32Array, _>(name, SqlType::Integer, |item| value(item)?.try_into().ok())
    }

    fn bigint(self, name: &str, value: impl Fn(&'a T) -> u64) -> Self {
        self.column::<Int64Array, _>(name, SqlType::BigInt, |item| i64::try_from(value(item)).ok())
    }

    fn time(self, name: &str, micros: impl Fn(&'a T) -> i64) -> Self {
        let array = TimestampMicrosecondArray::from_iter_values(self.items.iter().map(micros));
        let sql_type = SqlType::TimestampTz(None);
        self.array(name, array.with_data_type(sql_type.arrow_type()), sql_type)
    }

    fn column<A, V>(self, name: &str, sql_type: SqlType, value: impl Fn(&'a T) -> Option<V>) -> Self
    where
        A: Array + FromIterator<Option<V>> + 'static,
    {
        let array: A = self.items.iter().map(value).collect();
        self.array(name, array, sql_type)
    }

    fn array(mut self, name: &str, array: impl Array + 'static, sql_type: SqlType) -> Self {
        self.rows.0.push((Column { name: name.to_owned(), sql_type, nullable: true, default: None }, Arc::new(array)));
        self
    }
}
