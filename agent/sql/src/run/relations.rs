//! Finds the tables and views that a statement names.
//!
//! The binder cannot wait, but the catalog is not there until the cluster is, and some views ask other nodes. So a
//! statement is bound with what is at hand, and bound again if it turns out to need more. That way one that reads only
//! `gridiron.nodes` answers with no cluster at all.

use std::cell::Cell;
use std::sync::Arc;

use datafusion::common::ScalarValue;
use futures::FutureExt;
use gridiron_binder::{Context, Parameters, Relation, Relations};
use gridiron_exchange::table_source;
use gridiron_functions::Typed;
use gridiron_node::{Catalog, PartitionSize};
use gridiron_shared::{Error, Result, SqlState, Table, bail};

use super::Scope;
use super::locate::locate;
use crate::names::{POSTGRES_CATALOG_SCHEMA, USER_SCHEMA};
use crate::syntax::{INSERTED_ROWS_SCHEMA, TableName, parse_table_name};
use crate::views::{self, View};

/// What a name stands for.
enum Named {
    Table(Arc<Table>),
    View { schema: &'static str, view: View },
}

#[derive(Clone, Copy)]
enum Need {
    Catalog,
    Partitions,
}

/// What has been fetched so far.
#[derive(Default)]
struct AtHand {
    catalog: Option<Arc<Catalog>>,
    partitions: Option<Vec<PartitionSize>>,
}

struct Lookup<'a> {
    scope: &'a Scope,
    at_hand: &'a AtHand,
    inserted: Option<&'a Relation>,
    unmet: Cell<Option<Need>>,
}

impl Scope {
    /// Calls one of the binder's functions. `inserted` is what a RETURNING clause reads.
    pub(super) async fn bind<T>(
        &self,
        parameters: Parameters<'_>,
        inserted: Option<&Relation>,
        bind: impl Fn(Context) -> Result<T>,
    ) -> Result<T> {
        self.with_lookup(inserted, |relations| bind(Context { relations, environment: &self.environment, parameters }))
            .await
    }

    /// The stored table of this name, if the name is taken. `action` is what a view would refuse, as in "insert into".
    pub(super) async fn find_table(&self, name: &TableName, action: &str) -> Result<Option<Arc<Table>>> {
        match self.with_lookup(None, |lookup| lookup.find(name.schema.as_deref(), &name.name)).await? {
            Some(Named::Table(table)) => Ok(Some(table)),
            Some(Named::View { .. }) => bail!(WRONG_OBJECT_TYPE, "cannot {action} \"{name}\", which is a system view"),
            None => Ok(None),
        }
    }

    pub(super) async fn table(&self, name: &TableName, action: &str) -> Result<Arc<Table>> {
        self.find_table(name, action).await?.ok_or_else(|| {
            Error::new(SqlState::UNDEFINED_TABLE, format!("relation \"{name}\" does not exist"))
                .with_position(name.position)
        })
    }

    async fn with_lookup<T>(&self, inserted: Option<&Relation>, work: impl Fn(&Lookup) -> Result<T>) -> Result<T> {
        let catalog = self.transaction.catalog().now_or_never().and_then(Result::ok);
        let mut at_hand = AtHand { catalog, ..AtHand::default() };
        loop {
            let need = {
                let lookup = Lookup { scope: self, at_hand: &at_hand, inserted, unmet: Cell::new(None) };
                let result = work(&lookup);
                let Some(need) = lookup.unmet.get() else { return result };
                need
            };
            match need {
                Need::Catalog => at_hand.catalog = Some(self.transaction.catalog().await?),
                Need::Partitions => at_hand.partitions = Some(self.database.node.partitions().await),
            }
        }
    }
}

impl Lookup<'_> {
    fn find(&self, schema: Option<&str>, name: &str) -> Result<Option<Named>> {
        let path = self.scope.settings.search_path.iter().map(String::as_str).filter(|_| schema.is_none());
        for schema in schema.into_iter().chain(path) {
            let found = match schema {
                USER_SCHEMA => self.catalog()?.table(schema, name).cloned().map(Named::Table),
                _ => views::find(schema, name).map(|(schema, view)| Named::View { schema, view }),
            };
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    fn catalog(&self) -> Result<&Catalog> {
        self.at_hand.catalog.as_deref().ok_or_else(|| self.lack(Need::Catalog))
    }

    /// An error that only stops the binder, and never reaches a client.
    fn lack(&self, need: Need) -> Error {
        self.unmet.set(Some(need));
        Error::internal("the statement must be bound again")
    }

    fn view(&self, view: View) -> Result<views::Rows> {
        let node = &self.scope.database.node;
        Ok(match view {
            View::Cluster(rows) => rows(&self.scope.database),
            View::Catalog(rows) => rows(self.catalog()?),
            View::Partitions(rows) => {
                let catalog = self.catalog()?;
                rows(node, catalog, self.at_hand.partitions.as_ref().ok_or_else(|| self.lack(Need::Partitions))?)
            }
        })
    }
}

impl Relations for Lookup<'_> {
    fn function(&self, name: &str, arguments: &[Typed]) -> Result<Option<Typed>> {
        let ("gridiron.locate", [table, key @ ..]) = (name, arguments) else { return Ok(None) };
        let Some(ScalarValue::Utf8(Some(text))) = table.constant() else {
            return Err(Error::unsupported("gridiron.locate with a table name that is not a string constant"));
        };
        let name = parse_table_name(text)?;
        let Some(Named::Table(table)) = self.find(name.schema.as_deref(), &name.name)? else {
            bail!(UNDEFINED_TABLE, "table \"{name}\" does not exist");
        };
        let map = self.scope.database.node.map();
        locate(&table, key.to_vec(), &map, &self.scope.environment).map(Some)
    }

    fn relation(&self, schema: Option<&str>, name: &str) -> Result<Option<Relation>> {
        if schema == Some(INSERTED_ROWS_SCHEMA) {
            return Ok(self.inserted.cloned());
        }
        match self.find(schema, name)? {
            Some(Named::Table(table)) => Ok(Some(Relation {
                schema: table.schema.clone(),
                columns: table.columns.clone(),
                primary_key: table.primary_key.clone(),
                source: table_source(table),
            })),
            Some(Named::View { schema, view }) => self.view(view)?.into_relation(schema).map(Some),
            None if schema.is_none_or(|schema| schema == POSTGRES_CATALOG_SCHEMA) && name.starts_with("pg_") => {
                let error = Error::unsupported(format_args!("{POSTGRES_CATALOG_SCHEMA}.{name}"));
                Err(error.with_hint("The views gridiron.tables and gridiron.columns describe the tables."))
            }
            None => Ok(None),
        }
    }
}
