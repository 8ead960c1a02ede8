//! Table definitions, as the catalog keeps them.

use std::sync::Arc;

use arrow_schema::{Field, Schema, SchemaRef};
use serde::{Deserialize, Serialize};

use crate::{SqlType, TableId};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub sql_type: SqlType,
    pub nullable: bool,
    /// The SQL text of its DEFAULT expression.
    pub default: Option<String>,
}

/// Where a table's rows live.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Placement {
    /// Spread over the shards by the columns at these positions, which are part of the primary key. The list is empty
    /// for a table with no key, whose rows may be in any shard.
    Partitioned { affinity_key: Vec<usize> },
    /// Whole on every node.
    Replicated,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Table {
    pub id: TableId,
    pub schema: String,
    pub name: String,
    pub columns: Vec<Column>,
    /// Positions in `columns`. It is empty where the table has only the store's hidden key.
    pub primary_key: Vec<usize>,
    /// The primary key's name as a constraint.
    pub primary_key_name: String,
    pub placement: Placement,
}

impl Table {
    pub fn is_replicated(&self) -> bool {
        self.placement == Placement::Replicated
    }

    /// The columns that decide a row's shard, or none.
    pub fn affinity_key(&self) -> &[usize] {
        match &self.placement {
            Placement::Partitioned { affinity_key } => affinity_key,
            Placement::Replicated => &[],
        }
    }

    pub fn arrow_schema(&self) -> SchemaRef {
        let field = |column: &Column| Field::new(&column.name, column.sql_type.arrow_type(), column.nullable);
        Arc::new(Schema::new(self.columns.iter().map(field).collect::<Vec<_>>()))
    }
}
