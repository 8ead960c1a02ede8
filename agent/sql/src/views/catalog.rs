//! The views of the stored tables: their definitions, in Gridiron's terms and the standard's, and their partitions.

use std::collections::HashMap;

use gridiron_binder::catalog_name;
use gridiron_node::{Catalog, Node, PartitionSize};
use gridiron_shared::{Column, ShardId, SqlType, Table};
use gridiron_values::limits::MAX_SECOND_DECIMALS;

use super::{Builder, Rows};
use crate::DATABASE_NAME;
use crate::names::{POSTGRES_CATALOG_SCHEMA, column_names};

struct TableColumn<'a> {
    table: &'a Table,
    column: &'a Column,
    index: usize,
}

fn sorted_tables(catalog: &Catalog) -> Vec<&Table> {
    let mut tables: Vec<&Table> = catalog.tables().map(AsRef::as_ref).collect();
    tables.sort_by_key(|table| (&table.schema, &table.name));
    tables
}

fn table_columns(catalog: &Catalog) -> Vec<TableColumn<'_>> {
    (sorted_tables(catalog).into_iter())
        .flat_map(|table| {
            table.columns.iter().enumerate().map(move |(index, column)| TableColumn { table, column, index })
        })
        .collect()
}

pub(super) fn tables(catalog: &Catalog) -> Rows {
    let key = |table: &Table, positions: &[usize]| (!positions.is_empty()).then(|| column_names(table, positions));
    Builder::new(&sorted_tables(catalog))
        .text("table_schema", |table| &table.schema)
        .text("table_name", |table| &table.name)
        .text("placement", |table| if table.is_replicated() { "replicated" } else { "partitioned" })
        .optional_text("primary_key", |table| key(table, &table.primary_key))
        .optional_text("affinity_key", |table| key(table, table.affinity_key()))
        .integer("column_count", |table| table.columns.len())
        .rows
}

pub(super) fn columns(catalog: &Catalog) -> Rows {
    let place_in = |key: &[usize], index| key.iter().position(|&position| position == index).map(|place| place + 1);
    Builder::new(&table_columns(catalog))
        .text("table_schema", |row| &row.table.schema)
        .text("table_name", |row| &row.table.name)
        .text("column_name", |row| &row.column.name)
        .integer("position", |row| row.index + 1)
        .text("type", |row| &row.column.sql_type)
        .boolean("nullable", |row| row.column.nullable)
        .optional_text("default_value", |row| row.column.default.as_ref())
        .optional_integer("key_position", |row| place_in(&row.table.primary_key, row.index))
        .optional_integer("affinity_position", |row| place_in(row.table.affinity_key(), row.index))
        .rows
}

pub(super) fn partitions(node: &Node, catalog: &Catalog, sizes: &[PartitionSize]) -> Rows {
    let map = node.map();
    let names: HashMap<_, _> = catalog.tables().map(|table| (table.id, &table.name)).collect();
    let mut partitions: Vec<_> =
        sizes.iter().filter_map(|size| Some((*names.get(&size.table)?, map.name_of(size.node), size))).collect();
    partitions.sort_by(|a, b| (a.0, a.2.shard, &a.1).cmp(&(b.0, b.2.shard, &b.1)));
    Builder::new(&partitions)
        .text("table_name", |(table, ..)| table)
        .optional_integer("shard", |(.., size)| (size.shard != ShardId::REPLICATED).then_some(size.shard.0))
        .text("node", |(_, node, _)| node)
        .bigint("row_count", |(.., size)| size.rows)
        .bigint("bytes", |(.., size)| size.bytes)
        .rows
}

pub(super) fn standard_tables(catalog: &Catalog) -> Rows {
    Builder::new(&sorted_tables(catalog))
        .text("table_catalog", |_| DATABASE_NAME)
        .text("table_schema", |table| &table.schema)
        .text("table_name", |table| &table.name)
        .text("table_type", |_| "BASE TABLE")
        .text("is_insertable_into", |_| "YES")
        .text("is_typed", |_| "NO")
        .rows
}

pub(super) fn standard_columns(catalog: &Catalog) -> Rows {
    Builder::new(&table_columns(catalog))
        .text("table_catalog", |_| DATABASE_NAME)
        .text("table_schema", |row| &row.table.schema)
        .text("table_name", |row| &row.table.name)
        .text("column_name", |row| &row.column.name)
        .integer("ordinal_position", |row| row.index + 1)
        .optional_text("column_default", |row| row.column.default.as_ref())
        .text("is_nullable", |row| if row.column.nullable { "YES" } else { "NO" })
        .text("data_type", |row| row.column.sql_type.name())
        .optional_integer("character_maximum_length", |row| match row.column.sql_type {
            SqlType::Varchar(length) | SqlType::Char(length) => length,
            _ => None,
        })
        .optional_integer("numeric_precision", |row| digits(&row.column.sql_type)?.precision)
        .optional_integer("numeric_precision_radix", |row| Some(digits(&row.column.sql_type)?.radix))
        .optional_integer("numeric_scale", |row| digits(&row.column.sql_type)?.scale)
        .optional_integer("datetime_precision", |row| second_decimals(&row.column.sql_type))
        .text("udt_catalog", |_| DATABASE_NAME)
        .text("udt_schema", |_| POSTGRES_CATALOG_SCHEMA)
        .text("udt_name", |row| catalog_name(&row.column.sql_type))
        .text("is_identity", |_| "NO")
        .text("is_generated", |_| "NEVER")
        .rows
}

struct Digits {
    precision: Option<u8>,
    radix: u8,
    scale: Option<u8>,
}

fn digits(sql_type: &SqlType) -> Option<Digits> {
    let (precision, radix, scale) = match *sql_type {
        SqlType::SmallInt => (Some(16), 2, Some(0)),
        SqlType::Integer => (Some(32), 2, Some(0)),
        SqlType::BigInt => (Some(64), 2, Some(0)),
        SqlType::Real => (Some(24), 2, None),
        SqlType::Double => (Some(53), 2, None),
        SqlType::Decimal { precision, scale } => (Some(precision), 10, Some(scale)),
        SqlType::Numeric => (None, 10, None),
        _ => return None,
    };
    Some(Digits { precision, radix, scale })
}

fn second_decimals(sql_type: &SqlType) -> Option<u8> {
    match *sql_type {
        SqlType::Date => Some(0),
        SqlType::Interval => Some(MAX_SECOND_DECIMALS),
        SqlType::Time(decimals) | SqlType::Timestamp(decimals) | SqlType::TimestampTz(decimals) => {
            decimals.or(Some(MAX_SECOND_DECIMALS))
        }
        _ => None,
    }
}
