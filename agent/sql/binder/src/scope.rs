//! The tables and columns that FROM makes visible, and how names find them.

use datafusion::sql::sqlparser::ast::Ident;
use datafusion::sql::sqlparser::tokenizer::Span;
use gridiron_functions::Typed;
use gridiron_shared::{Error, Result, SqlState, bail};

use crate::algebra::{Names, column_name, columns_in};
use crate::binder::{Binder, Labelled};
use crate::syntax::{Locate, identifier};

/// A table, subquery, function or join in FROM.
#[derive(Default)]
pub(crate) struct Item {
    /// A join with no alias has none.
    pub name: Option<String>,
    /// The schema of a table that has no alias.
    pub schema: Option<String>,
    pub columns: Vec<Labelled>,
    pub primary_key: Names,
    /// Whether its columns can be reached only through its name, since a join has merged them into its own.
    pub is_merged: bool,
}

#[derive(Default)]
pub(crate) struct Scope {
    pub items: Vec<Item>,
    /// The items before this one are out of reach, as from an ON clause or a subquery that is not LATERAL.
    pub first_visible: usize,
    /// The uses of columns so far, except those inside aggregates.
    pub mentions: Vec<Mention>,
}

pub(crate) struct Mention {
    item: usize,
    column: usize,
    span: Span,
}

impl Scope {
    fn visible(&self) -> impl Iterator<Item = (usize, &Item)> {
        self.items.iter().enumerate().skip(self.first_visible)
    }

    /// The columns that `*` stands for among the items from `first` on, each with its item and place there.
    pub fn unqualified(&self, first: usize) -> impl Iterator<Item = (usize, usize, &Labelled)> {
        let items = self.items.iter().enumerate().skip(first).filter(|(_, item)| !item.is_merged);
        items.flat_map(|(at, item)| item.columns.iter().enumerate().map(move |(place, column)| (at, place, column)))
    }

    pub fn has_column(&self, label: &str) -> bool {
        self.unqualified(self.first_visible).any(|(_, _, column)| column.label == label)
    }

    /// Fails if the item's name is taken.
    pub fn add(&mut self, item: Item) -> Result<()> {
        let clashes = |other: &Item| {
            other.name == item.name && (other.schema == item.schema || other.schema.is_none() || item.schema.is_none())
        };
        if let Some(name) = item.name.as_ref().filter(|_| self.items.iter().any(clashes)) {
            bail!(DUPLICATE_ALIAS, "table name \"{name}\" specified more than once");
        }
        self.items.push(item);
        Ok(())
    }

    fn mention(&mut self, item: usize, column: usize, span: Span) -> Labelled {
        self.mentions.push(Mention { item, column, span });
        self.items[item].columns[column].clone()
    }

    /// The name and the place in the text of the first use of the plan's column `name`.
    pub fn first_mention(&self, name: &str) -> Option<(String, Span)> {
        self.mentions.iter().find_map(|Mention { item, column, span }| {
            let (item, column) = (self.items.get(*item)?, *column);
            let Labelled { label, value } = item.columns.get(column)?;
            let qualified = item.name.as_ref().map_or(label.clone(), |table| format!("{table}.{label}"));
            columns_in([&value.expr]).contains(name).then_some((qualified, *span))
        })
    }
}

impl Binder<'_> {
    /// A column's name, alone or after its table's.
    pub fn column_reference(&mut self, parts: &[Ident]) -> Result<Typed> {
        let Some((last, table)) = parts.split_last() else { return Err(Error::internal("an empty name")) };
        let (label, span) = (identifier(last), parts[0].span);
        let (distance, places): (_, Vec<_>) = if table.is_empty() {
            let Some(distance) = self.levels().position(|level| level.scope.has_column(&label)) else {
                return Err(self.no_such_column(&label));
            };
            let scope = &self.level_at(distance).scope;
            let found = scope.unqualified(scope.first_visible).filter(|(_, _, column)| column.label == label);
            (distance, found.map(|(item, place, _)| (item, place)).collect())
        } else {
            let (distance, item) = self.find_item(table)?;
            let columns = self.level_at(distance).scope.items[item].columns.iter().enumerate();
            (distance, columns.filter(|(_, column)| column.label == label).map(|(place, _)| (item, place)).collect())
        };
        match places[..] {
            [(item, place)] => Ok(self.level_at(distance).scope.mention(item, place, span).value),
            [] => bail!(UNDEFINED_COLUMN, "column {}.{label} does not exist", identifier(&table[table.len() - 1])),
            _ => bail!(AMBIGUOUS_COLUMN, "column reference \"{label}\" is ambiguous"),
        }
    }

    fn no_such_column(&self, label: &str) -> Error {
        let mut items = self.levels().flat_map(|level| level.scope.visible());
        match items.any(|(_, item)| item.name.as_deref() == Some(label)) {
            true => Error::unsupported("a whole row as a value"),
            false => Error::new(SqlState::UNDEFINED_COLUMN, format!("column \"{label}\" does not exist")),
        }
    }

    /// How many levels out the named item is, and its place there.
    fn find_item(&self, parts: &[Ident]) -> Result<(usize, usize)> {
        let (schema, name) = match parts {
            [name] => (None, identifier(name)),
            [schema, name] => (Some(identifier(schema)), identifier(name)),
            _ => return Err(Error::unsupported("naming a database before a schema")),
        };
        let is_named = |item: &Item| item.name.as_ref() == Some(&name) && (schema.is_none() || item.schema == schema);
        for (distance, level) in self.levels().enumerate() {
            let mut found = level.scope.visible().filter(|(_, item)| is_named(item));
            match (found.next(), found.next()) {
                (Some((item, _)), None) => return Ok((distance, item)),
                (Some(_), Some(_)) => {
                    return Err(Error::new(AMBIGUOUS_ALIAS, format!("table reference \"{name}\" is ambiguous")));
                }
                (None, _) => {}
            }
        }
        if self.levels().flat_map(|level| &level.scope.items).any(is_named) {
            bail!(UNDEFINED_TABLE, "invalid reference to FROM-clause entry for table \"{name}\"");
        }
        bail!(UNDEFINED_TABLE, "missing FROM-clause entry for table \"{name}\"")
    }

    pub fn primary_key(&mut self, table: &[Ident]) -> Result<Vec<Typed>> {
        let (distance, item) = self.find_item(table)?;
        let key = self.level_at(distance).scope.items[item].primary_key.clone();
        let values = self.expand_star(table, Span::empty())?.into_iter().map(|column| column.value);
        Ok(values.filter(|value| column_name(&value.expr).is_some_and(|name| key.contains(name))).collect())
    }

    /// The columns that `*` stands for, or `table.*`.
    pub fn expand_star(&mut self, table: &[Ident], star: Span) -> Result<Vec<Labelled>> {
        let Some(first) = table.first() else {
            let scope = &mut self.level.scope;
            if scope.items.is_empty() {
                return Err(
                    Error::new(SqlState::SYNTAX_ERROR, "SELECT * with no tables specified is not valid").at(star)
                );
            }
            let places: Vec<_> = scope.unqualified(0).map(|(item, place, _)| (item, place)).collect();
            return Ok(places.into_iter().map(|(item, place)| scope.mention(item, place, star)).collect());
        };
        let (distance, item) = self.find_item(table).at(first)?;
        let scope = &mut self.level_at(distance).scope;
        Ok((0..scope.items[item].columns.len()).map(|place| scope.mention(item, place, first.span)).collect())
    }
}

const AMBIGUOUS_ALIAS: SqlState = SqlState(*b"42P09");
