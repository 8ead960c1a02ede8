//! CREATE TABLE and DROP TABLE.

use gridiron_binder::sqlparser::ast::Expr;
use gridiron_binder::{Context, Parameters, bind_expression};
use gridiron_functions::Typed;
use gridiron_shared::limits::MAX_IDENTIFIER_BYTES;
use gridiron_shared::{Column, Error, Placement, Result, SqlState, SqlType, Table, TableId, bail};

use super::Scope;
use super::placement::apply_options;
use crate::Outcome;
use crate::names::{USER_SCHEMA, check_column_count, check_distinct, no_such_schema, schema_exists};
use crate::syntax::{CreateTable, KeyDefinition, TableContents, TableName};

const KEY_NAME_SUFFIX: &str = "_pkey";

impl Scope {
    pub(super) async fn create_table(&mut self, create: &CreateTable, parameters: &[Typed]) -> Result<Outcome> {
        let (schema, name) = (self.schema_for_new_table(&create.name)?, &create.name.name);
        let has_query = matches!(create.contents, TableContents::Query { .. });
        let done = Outcome::done(if has_query { "CREATE TABLE AS" } else { "CREATE TABLE" });
        let skipping = (SqlState::DUPLICATE_TABLE, format!("relation \"{name}\" already exists, skipping"));
        if create.if_not_exists && self.transaction.catalog().await?.table(schema, name).is_some() {
            self.notices.push(skipping);
            return Ok(done);
        }
        let (mut table, plan) = match &create.contents {
            TableContents::Columns { columns, keys } => {
                let mut table =
                    keyless_table(schema, name, columns.iter().map(|(column, _)| column.clone()).collect())?;
                add_key(&mut table, keys)?;
                self.check_defaults(columns).await?;
                (table, None)
            }
            TableContents::Query { names, query, with_data } => {
                let bound = self.bind_query(query, Parameters::Values(parameters)).await?;
                (keyless_table(schema, name, query_columns(bound.columns, names)?)?, with_data.then_some(bound.plan))
            }
        };
        let cluster_backups = self.database.node.map().backups;
        for option in apply_options(&mut table, &create.options, cluster_backups)? {
            self.notices
                .push((SqlState::SUCCESSFUL_COMPLETION, format!("option \"{option}\" has no effect in Gridiron")));
        }
        let table = match self.transaction.create_table(table).await {
            // Another transaction took the name while this one waited for it.
            Err(error) if create.if_not_exists && error.state == SqlState::DUPLICATE_TABLE => {
                self.notices.push(skipping);
                return Ok(done);
            }
            created => created?,
        };
        match plan {
            Some(plan) => {
                Ok(Outcome::Done(format!("SELECT {}", self.write_rows(&table, self.rows_of(plan).await?).await?)))
            }
            None => Ok(done),
        }
    }

    pub(super) async fn drop_tables(&mut self, names: &[TableName], if_exists: bool) -> Result<Outcome> {
        let mut tables = Vec::new();
        for name in names {
            let Some(table) = self.find_table(name, "drop").await? else {
                let missing = match &name.schema {
                    Some(schema) if !schema_exists(schema) => no_such_schema(schema),
                    _ => Error::new(SqlState::UNDEFINED_TABLE, format!("table \"{}\" does not exist", name.name)),
                };
                self.skip_missing(missing, if_exists)?;
                continue;
            };
            tables.push(table);
        }
        // One order of locking keeps two such statements from deadlocking.
        tables.sort_by_key(|table| table.id);
        tables.dedup_by_key(|table| table.id);
        for table in tables {
            match self.transaction.drop_table(&table).await {
                Err(missing) if missing.state == SqlState::UNDEFINED_TABLE => self.skip_missing(missing, if_exists)?,
                dropped => dropped?,
            }
        }
        Ok(Outcome::done("DROP TABLE"))
    }

    fn skip_missing(&mut self, missing: Error, if_exists: bool) -> Result<()> {
        if !if_exists {
            return Err(missing);
        }
        self.notices.push((SqlState::SUCCESSFUL_COMPLETION, format!("{missing}, skipping")));
        Ok(())
    }

    fn schema_for_new_table(&self, name: &TableName) -> Result<&'static str> {
        let first_on_path = self.settings.search_path.iter().find(|schema| schema_exists(schema));
        match name.schema.as_ref().or(first_on_path).map(String::as_str) {
            Some(USER_SCHEMA) => Ok(USER_SCHEMA),
            Some(schema) if schema_exists(schema) => bail!(INSUFFICIENT_PRIVILEGE, "schema \"{schema}\" is read-only"),
            Some(schema) => Err(no_such_schema(schema).with_position(name.position)),
            None => bail!(INVALID_SCHEMA_NAME, "no schema has been selected to create in"),
        }
    }

    async fn check_defaults(&self, columns: &[(Column, Option<Expr>)]) -> Result<()> {
        let check = |context: Context| {
            for (column, default) in columns {
                if let Some(default) = default {
                    bind_expression(default, &column.sql_type, "DEFAULT expression", context)?;
                }
            }
            Ok(())
        };
        self.bind(Parameters::Values(&[]), None, check).await.map_err(|error| match error.state {
            SqlState::UNDEFINED_COLUMN => Error::unsupported("a column reference in a DEFAULT expression"),
            _ => error,
        })
    }
}

fn keyless_table(schema: &str, name: &str, columns: Vec<Column>) -> Result<Table> {
    check_column_count(columns.len())?;
    check_distinct(columns.iter().map(|column| column.name.as_str()))?;
    if columns.is_empty() {
        return Err(Error::unsupported("a table with no columns"));
    }
    if let Some(column) = columns.iter().find(|column| matches!(column.sql_type, SqlType::Array(_))) {
        return Err(Error::unsupported(format_args!("a column of type {}", column.sql_type)));
    }
    let stem = &name[..name.floor_char_boundary(MAX_IDENTIFIER_BYTES - KEY_NAME_SUFFIX.len())];
    Ok(Table {
        id: TableId::default(),
        schema: schema.to_owned(),
        name: name.to_owned(),
        columns,
        primary_key: Vec::new(),
        primary_key_name: format!("{stem}{KEY_NAME_SUFFIX}"),
        placement: Placement::Partitioned { affinity_key: Vec::new() },
    })
}

fn add_key(table: &mut Table, keys: &[KeyDefinition]) -> Result<()> {
    let key = match keys {
        [] => return Ok(()),
        [key] => key,
        _ => bail!(INVALID_TABLE_DEFINITION, "multiple primary keys for table \"{}\" are not allowed", table.name),
    };
    for name in &key.columns {
        let Some(position) = table.columns.iter().position(|column| column.name == *name) else {
            bail!(UNDEFINED_COLUMN, "column \"{name}\" named in key does not exist");
        };
        if table.primary_key.contains(&position) {
            bail!(DUPLICATE_COLUMN, "column \"{name}\" appears twice in primary key constraint");
        }
        table.primary_key.push(position);
        table.columns[position].nullable = false;
    }
    if let Some(name) = &key.name {
        table.primary_key_name = name.clone();
    }
    Ok(())
}

/// The columns of CREATE TABLE AS, of which the first take `names`.
fn query_columns(results: Vec<(String, SqlType)>, names: &[String]) -> Result<Vec<Column>> {
    if names.len() > results.len() {
        bail!(SYNTAX_ERROR, "too many column names were specified");
    }
    let column = |(index, (name, sql_type))| Column {
        name: names.get::<usize>(index).cloned().unwrap_or(name),
        sql_type,
        nullable: true,
        default: None,
    };
    Ok(results.into_iter().enumerate().map(column).collect())
}
