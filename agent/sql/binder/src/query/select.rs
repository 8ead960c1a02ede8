//! SELECT: binds its clauses, then puts their steps in the order in which they act.

use datafusion::sql::sqlparser::ast::{self, Distinct, SelectFlavor, SelectItem, SelectItemQualifiedWildcardKind};
use gridiron_functions::{SortKey, Typed};
use gridiron_shared::{Error, Result, bail};

use super::ordering::Ending;
use super::targets::Targets;
use crate::binder::{Binder, Clause, Labelled, Rows};
use crate::expression::NamedWindows;
use crate::limits::MAX_RESULT_COLUMNS;
use crate::syntax::{NO_COLUMNS, identifier, name_parts, refuse};

fn refuse_foreign_clauses(select: &ast::Select) -> Result<()> {
    #[rustfmt::skip]
    let ast::Select {
        select_token: _, distinct: _, projection: _, from: _, selection: _, group_by: _, having: _, named_window: _,
        top_before_distinct: _, window_before_qualify: _,
        optimizer_hints, select_modifiers, top, exclude, into, lateral_views, prewhere, connect_by, cluster_by,
        distribute_by, sort_by, qualify, value_table_mode, flavor,
    } = select;
    refuse([
        (into.is_some(), "SELECT INTO"),
        (!optimizer_hints.is_empty(), "an optimizer hint"),
        (select_modifiers.is_some() || value_table_mode.is_some(), "a modifier of SELECT"),
        (top.is_some(), "TOP"),
        (exclude.is_some(), "EXCLUDE"),
        (!lateral_views.is_empty(), "LATERAL VIEW"),
        (prewhere.is_some(), "PREWHERE"),
        (!connect_by.is_empty(), "CONNECT BY"),
        (!cluster_by.is_empty() || !distribute_by.is_empty() || !sort_by.is_empty(), "CLUSTER, DISTRIBUTE or SORT BY"),
        (qualify.is_some(), "QUALIFY"),
        (*flavor != SelectFlavor::Standard, "FROM before SELECT"),
    ])
}

impl<'a> Binder<'a> {
    pub(super) fn select(&mut self, select: &'a ast::Select, ending: Ending<'a>) -> Result<Rows> {
        refuse_foreign_clauses(select)?;
        let mut plan = self.from(&select.from)?;
        self.level.scope.mentions.clear();
        self.level.named_windows = NamedWindows::new(&select.named_window)?;
        self.level.clause = Clause::Select;
        let columns = self.select_list(&select.projection)?;
        if let Some(condition) = &select.selection {
            let mentions = self.level.scope.mentions.len();
            self.level.clause = Clause::Other("WHERE");
            let condition = self.condition("WHERE", condition)?;
            plan = self.keep_where(plan, condition)?;
            self.level.scope.mentions.truncate(mentions);
        }
        self.level.clause = Clause::Having;
        let mut having = select.having.as_ref().map(|having| self.condition("HAVING", having)).transpose()?;
        self.level.clause = Clause::Select;
        let mut targets = self.targets(columns, &select.distinct, &ending)?;
        let groups = self.group_by(&select.group_by, &mut targets.columns)?;
        if groups.is_some() || having.is_some() || self.level.calls.aggregates > 0 {
            let exprs = targets.values().map(|value| &mut value.expr).chain(&mut having).collect();
            plan = self.group(plan, groups.unwrap_or_default(), exprs)?;
        }
        if let Some(having) = having {
            plan = self.keep_where(plan, having)?;
        }
        self.end_select(plan, targets, select.distinct == Some(Distinct::Distinct), ending)
    }

    fn select_list(&mut self, items: &'a [SelectItem]) -> Result<Vec<Labelled>> {
        let mut columns = Vec::new();
        for item in items {
            match item {
                SelectItem::UnnamedExpr(ast::Expr::Identifier(name)) if name.value == NO_COLUMNS => {}
                SelectItem::UnnamedExpr(expr) => {
                    let value = self.expression(expr)?;
                    columns.push(Labelled { label: self.label(expr), value });
                }
                SelectItem::ExprWithAlias { alias, .. } if alias.quote_style == Some('\'') => {
                    bail!(SYNTAX_ERROR, "syntax error at or near \"{alias}\"");
                }
                SelectItem::ExprWithAlias { expr, alias } => {
                    columns.push(Labelled { label: identifier(alias), value: self.expression(expr)? });
                }
                SelectItem::Wildcard(options) => columns.extend(self.star(&[], options)?),
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table), options) => {
                    columns.extend(self.star(&name_parts(table)?, options)?);
                }
                SelectItem::QualifiedWildcard(..) | SelectItem::ExprWithAliases { .. } => {
                    return Err(Error::unsupported("selecting the fields of a value"));
                }
            }
            if columns.len() > MAX_RESULT_COLUMNS {
                bail!(TOO_MANY_COLUMNS, "target lists can have at most {MAX_RESULT_COLUMNS} entries");
            }
        }
        Ok(columns)
    }

    fn star(&mut self, table: &[ast::Ident], options: &ast::WildcardAdditionalOptions) -> Result<Vec<Labelled>> {
        refuse([(*options != ast::WildcardAdditionalOptions::default(), "an option after *")])?;
        self.expand_star(table, options.wildcard_token.0.span)
    }

    fn targets(
        &mut self,
        mut columns: Vec<Labelled>,
        distinct: &'a Option<Distinct>,
        ending: &Ending<'a>,
    ) -> Result<Targets> {
        let order = self.order_by(ending, &mut columns)?;
        let is_among = |key: &SortKey, values: &[Typed]| values.iter().any(|value| value.expr == key.value.expr);
        let mut distinct_on = Vec::new();
        match distinct {
            None | Some(Distinct::All) => {}
            Some(Distinct::Distinct) if columns.is_empty() => bail!(SYNTAX_ERROR, "SELECT DISTINCT must have a column"),
            Some(Distinct::Distinct) => {
                if !order.iter().all(|key| columns.iter().any(|column| column.value.expr == key.value.expr)) {
                    bail!(
                        INVALID_COLUMN_REFERENCE,
                        "for SELECT DISTINCT, ORDER BY expressions must appear in select list"
                    );
                }
            }
            Some(Distinct::On(exprs)) => {
                distinct_on =
                    exprs.iter().map(|expr| self.target(expr, &mut columns, "DISTINCT ON")).collect::<Result<_>>()?;
                let leading = order.iter().take_while(|key| is_among(key, &distinct_on)).count();
                let is_leading = |value: &Typed| order[..leading].iter().any(|key| key.value.expr == value.expr);
                if leading < order.len() && !distinct_on.iter().all(is_leading) {
                    bail!(
                        INVALID_COLUMN_REFERENCE,
                        "SELECT DISTINCT ON expressions must match initial ORDER BY expressions"
                    );
                }
            }
        }
        Ok(Targets { columns, order, distinct_on })
    }
}
