//! The tables, subqueries and functions in FROM.

use datafusion::common::TableReference;
use datafusion::sql::sqlparser::ast::{self, FunctionArg, FunctionArgExpr, TableAlias, TableFactor};
use gridiron_functions::Typed;
use gridiron_shared::{Column, Error, Result, SqlState, bail};

use crate::Relation;
use crate::algebra::{JoinKind, Name, Plan, Step, column};
use crate::binder::{Binder, Clause, Labelled, Rows, with_stack};
use crate::scope::Item;
use crate::syntax::{Locate, check_not_reserved, identifier, name_parts, qualified_name, refuse};

/// Gives the first columns the labels in an alias's list. `what` is "table" or "WITH query".
pub(super) fn relabel(columns: &mut [Labelled], alias: &TableAlias, what: &str) -> Result<()> {
    let TableAlias { explicit: _, name, columns: labels, at } = alias;
    check_not_reserved(name)?;
    refuse([
        (at.is_some(), "AT in an alias"),
        (labels.iter().any(|label| label.data_type.is_some()), "a column definition list"),
    ])?;
    if labels.len() > columns.len() {
        let (name, available, specified) = (identifier(name), columns.len(), labels.len());
        bail!(
            INVALID_COLUMN_REFERENCE,
            "{what} \"{name}\" has {available} columns available but {specified} columns specified"
        );
    }
    columns.iter_mut().zip(labels).for_each(|(column, label)| column.label = identifier(&label.name));
    Ok(())
}

impl<'a> Binder<'a> {
    /// Also adds the items to the scope.
    pub(super) fn from(&mut self, items: &'a [ast::TableWithJoins]) -> Result<Plan> {
        let mut plan = Plan::new(Step::OneRow)?;
        for item in items {
            let right = self.joined_tables(item)?;
            plan = self.join_dependent(plan, JoinKind::Inner, &right, Vec::new())?;
        }
        Ok(plan)
    }

    pub(super) fn table_factor(&mut self, factor: &'a TableFactor) -> Result<Plan> {
        self.level.clause = Clause::Other("FROM clause of their own query level");
        let ((plan, mut item), alias) = match factor {
            TableFactor::Table {
                name,
                alias,
                args,
                with_ordinality,
                with_hints,
                version,
                partitions,
                json_path,
                sample,
                index_hints,
            } => {
                refuse([
                    (sample.is_some(), "TABLESAMPLE"),
                    (!with_hints.is_empty() || !index_hints.is_empty(), "a table hint"),
                    (
                        version.is_some() || json_path.is_some() || !partitions.is_empty(),
                        "a version, path or partition of a table",
                    ),
                    (args.as_ref().is_some_and(|args| args.settings.is_some()), "SETTINGS"),
                    (args.is_none() && *with_ordinality, "WITH ORDINALITY on a table"),
                ])?;
                match args {
                    None => (self.table(name).at(name)?, alias),
                    Some(args) => (self.function_item(name, &args.args, *with_ordinality, alias).at(name)?, alias),
                }
            }
            TableFactor::Function { lateral: _, name, args, with_ordinality, alias } => {
                (self.function_item(name, args, *with_ordinality, alias).at(name)?, alias)
            }
            TableFactor::Derived { lateral, subquery, alias, sample } => {
                refuse([(sample.is_some(), "TABLESAMPLE")])?;
                (self.derived_table(subquery, *lateral)?, alias)
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                let first = self.level.scope.items.len();
                let plan = with_stack(|| self.joined_tables(table_with_joins))?;
                if alias.is_none() {
                    return Ok(plan);
                }
                let columns = self.level.scope.unqualified(first).map(|(_, _, column)| column.clone()).collect();
                self.level.scope.items.truncate(first);
                ((plan, Item { columns, ..Item::default() }), alias)
            }
            _ => return Err(Error::unsupported(format_args!("{:.60} in FROM", factor.to_string()))),
        };
        if let Some(alias) = alias {
            relabel(&mut item.columns, alias, "table")?;
            (item.name, item.schema) = (Some(identifier(&alias.name)), None);
        }
        self.level.scope.add(item).map(|()| plan)
    }

    fn table(&mut self, name: &ast::ObjectName) -> Result<(Plan, Item)> {
        name_parts(name)?.first().map_or(Ok(()), check_not_reserved)?;
        let (schema, name) = qualified_name(name)?;
        if schema.is_none()
            && let Some(Rows { plan, columns }) = self.read_with_query(&name)?
        {
            return Ok((plan, Item { name: Some(name), columns, ..Item::default() }));
        }
        let Some(Relation { schema, columns, primary_key, source }) =
            self.relations.relation(schema.as_deref(), &name)?
        else {
            let name = schema.map_or(name.clone(), |schema| format!("{schema}.{name}"));
            return Err(Error::new(SqlState::UNDEFINED_TABLE, format!("relation \"{name}\" does not exist")));
        };
        let names: Vec<_> = columns.iter().map(|column| self.new_name(&column.name)).collect();
        let labelled = |(stored, name): (Column, &Name)| Labelled {
            label: stored.name,
            value: Typed::new(column(name), stored.sql_type),
        };
        let columns = columns.into_iter().zip(&names).map(labelled).collect();
        let primary_key = primary_key.iter().map(|&position| names[position].clone()).collect();
        let table = TableReference::bare(name.as_str());
        let plan = Plan::new(Step::Scan { table, source, columns: names, is_work_table: false })?;
        Ok((plan, Item { name: Some(name), schema: Some(schema), columns, primary_key, is_merged: false }))
    }

    fn derived_table(&mut self, query: &'a ast::Query, lateral: bool) -> Result<(Plan, Item)> {
        self.level.scope.first_visible = if lateral { 0 } else { self.level.scope.items.len() };
        let rows = self.query(query);
        self.level.scope.first_visible = 0;
        let Rows { plan, columns } = self.as_table(rows?)?;
        Ok((plan, Item { columns, ..Item::default() }))
    }

    fn function_item(
        &mut self,
        name: &ast::ObjectName,
        arguments: &'a [FunctionArg],
        with_ordinality: bool,
        alias: &Option<TableAlias>,
    ) -> Result<(Plan, Item)> {
        let (schema, name) = qualified_name(name)?;
        let function =
            schema.filter(|schema| schema != "pg_catalog").map_or(name.clone(), |schema| format!("{schema}.{name}"));
        self.level.clause = Clause::Other("functions in FROM");
        let bind = |argument: &'a FunctionArg| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => self.expression(expr),
            _ => Err(Error::unsupported("a named argument or * in a function in FROM")),
        };
        let arguments = arguments.iter().map(bind).collect::<Result<_>>()?;
        let (plan, values) = self.function_rows(function, arguments, with_ordinality)?;
        let results = values.len() - usize::from(with_ordinality);
        let label = alias.as_ref().filter(|_| results == 1).map_or(name.clone(), |alias| identifier(&alias.name));
        let labels = std::iter::repeat_n(label, results).chain(["ordinality".to_owned()]);
        let columns = labels.zip(values).map(|(label, value)| Labelled { label, value }).collect();
        Ok((plan, Item { name: Some(name), columns, ..Item::default() }))
    }
}
