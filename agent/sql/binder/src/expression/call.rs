//! Function calls, in the usual form and in SQL's special ones.

use datafusion::sql::sqlparser::ast::{
    self, DuplicateTreatment, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments, TrimWhereField,
};
use gridiron_functions::{Call, FunctionKind, Typed, function_kind};
use gridiron_shared::{Error, Result, SqlType, bail};

use super::without_parentheses;
use crate::algebra::column;
use crate::binder::{Binder, Clause};
use crate::deferred::{Deferred, SetCall};
use crate::syntax::{catalog_type, identifier, qualified_name, refuse};

/// The parts of a call that PostgreSQL has.
#[derive(Default)]
pub(super) struct CallSyntax<'a> {
    name: String,
    arguments: Vec<&'a ast::Expr>,
    named: Vec<(String, &'a ast::Expr)>,
    star: bool,
    /// The table in `count(table.*)`.
    counted_table: Option<&'a ast::ObjectName>,
    distinct: bool,
    order_by: &'a [ast::OrderByExpr],
    within_group: &'a [ast::OrderByExpr],
    filter: Option<&'a ast::Expr>,
    over: Option<&'a ast::WindowType>,
}

impl<'a> CallSyntax<'a> {
    fn read(function: &'a ast::Function) -> Result<Self> {
        let ast::Function { name, uses_odbc_syntax, parameters, args, filter, null_treatment, over, within_group } =
            function;
        refuse([
            (*uses_odbc_syntax, "an ODBC escape"),
            (*parameters != FunctionArguments::None, "a second list of arguments"),
            (null_treatment.is_some(), "IGNORE NULLS or RESPECT NULLS"),
        ])?;
        let name = match qualified_name(name)? {
            (Some(schema), name) if schema != "pg_catalog" => format!("{schema}.{name}"),
            (_, name) => name,
        };
        let mut syntax =
            CallSyntax { name, within_group, filter: filter.as_deref(), over: over.as_ref(), ..Self::default() };
        match args {
            FunctionArguments::None => {}
            FunctionArguments::Subquery(_) => bail!(SYNTAX_ERROR, "a subquery needs parentheses of its own"),
            FunctionArguments::List(ast::FunctionArgumentList { duplicate_treatment, args, clauses }) => {
                syntax.distinct = *duplicate_treatment == Some(DuplicateTreatment::Distinct);
                args.iter().try_for_each(|argument| syntax.add_argument(argument, args.len()))?;
                for clause in clauses {
                    let FunctionArgumentClause::OrderBy(order_by) = clause else {
                        return Err(Error::unsupported(clause));
                    };
                    syntax.order_by = order_by;
                }
            }
        }
        Ok(syntax)
    }

    fn add_argument(&mut self, argument: &'a FunctionArg, count: usize) -> Result<()> {
        match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) if self.named.is_empty() => self.arguments.push(expr),
            FunctionArg::Unnamed(FunctionArgExpr::Expr(_)) => {
                bail!(SYNTAX_ERROR, "positional argument cannot follow named argument")
            }
            FunctionArg::Unnamed(FunctionArgExpr::Wildcard) if count == 1 => self.star = true,
            FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(table)) if self.name == "count" && count == 1 => {
                (self.star, self.counted_table) = (true, Some(table));
            }
            FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(_)) => {
                return Err(Error::unsupported("a whole row as a value"));
            }
            FunctionArg::Named { name, arg: FunctionArgExpr::Expr(expr), operator: _ } => {
                self.named.push((identifier(name), expr))
            }
            _ => bail!(SYNTAX_ERROR, "syntax error at or near \"*\""),
        }
        Ok(())
    }

    /// The first part that only an aggregate may have.
    fn aggregate_part(&self) -> Option<&'static str> {
        let parts = [
            (self.star, "*"),
            (self.distinct, "DISTINCT"),
            (!self.within_group.is_empty(), "WITHIN GROUP"),
            (!self.order_by.is_empty(), "ORDER BY"),
            (self.filter.is_some(), "FILTER"),
        ];
        parts.into_iter().find_map(|(is_present, part)| is_present.then_some(part))
    }

    fn check(&self, kind: FunctionKind) -> Result<()> {
        use FunctionKind::{Aggregate, OrderedSet, Scalar, SetReturning, Window};
        let (name, has_over, has_within_group) = (&self.name, self.over.is_some(), !self.within_group.is_empty());
        match (kind, self.aggregate_part()) {
            (Scalar | SetReturning, Some(part)) => {
                bail!(WRONG_OBJECT_TYPE, "{part} specified, but {name} is not an aggregate function")
            }
            (Scalar | SetReturning, None) if has_over => {
                bail!(
                    WRONG_OBJECT_TYPE,
                    "OVER specified, but {name} is not a window function nor an aggregate function"
                )
            }
            (Window, _) if has_within_group => return Err(Error::unsupported(format_args!("{name} WITHIN GROUP"))),
            (Window, _) if !has_over => bail!(WRONG_OBJECT_TYPE, "window function {name} requires an OVER clause"),
            (OrderedSet, _) if !has_within_group => {
                bail!(WRONG_OBJECT_TYPE, "WITHIN GROUP is required for ordered-set aggregate {name}")
            }
            (OrderedSet, _) if has_over => {
                bail!(FEATURE_NOT_SUPPORTED, "OVER is not supported for ordered-set aggregate {name}")
            }
            (OrderedSet, _) if self.distinct || !self.order_by.is_empty() => {
                bail!(SYNTAX_ERROR, "cannot use DISTINCT or a second ORDER BY with WITHIN GROUP")
            }
            (Aggregate, _) if has_within_group => {
                bail!(WRONG_OBJECT_TYPE, "{name} is not an ordered-set aggregate, so it cannot have WITHIN GROUP")
            }
            (Aggregate, _) if name == "count" && self.arguments.is_empty() && !self.star => {
                bail!(WRONG_OBJECT_TYPE, "count(*) must be used to call a parameterless aggregate function")
            }
            _ => {}
        }
        refuse([
            (has_over && self.distinct, "DISTINCT in a window function"),
            (has_over && !self.order_by.is_empty(), "ORDER BY among a window function's arguments"),
            (kind == Window && self.filter.is_some(), "FILTER on a window function that is not an aggregate"),
            (kind != Scalar && !self.named.is_empty(), "naming the arguments of this function"),
        ])
    }
}

/// The arguments of a call that has nothing else.
pub(crate) fn plain_arguments(function: &ast::Function) -> Option<Vec<&ast::Expr>> {
    let syntax = CallSyntax::read(function).ok()?;
    (syntax.aggregate_part().is_none() && syntax.over.is_none() && syntax.named.is_empty()).then_some(syntax.arguments)
}

/// The values of `(a, b)` or `ROW(a, b)`.
pub(crate) fn row_items(expr: &ast::Expr) -> Option<Vec<&ast::Expr>> {
    match without_parentheses(expr) {
        ast::Expr::Tuple(items) => Some(items.iter().collect()),
        ast::Expr::Function(function) if qualified_name(&function.name).is_ok_and(|(_, name)| name == "row") => {
            plain_arguments(function)
        }
        _ => None,
    }
}

impl<'a> Binder<'a> {
    pub(super) fn function(&mut self, function: &'a ast::Function) -> Result<Typed> {
        if let FunctionArguments::Subquery(query) = &function.args
            && qualified_name(&function.name)?.1 == "array"
        {
            return self.array_subquery(query);
        }
        let syntax = CallSyntax::read(function)?;
        let kind = function_kind(&syntax.name);
        if let Err(error) = syntax.check(kind) {
            // That there is no such function matters more than how it was called.
            return match kind {
                FunctionKind::Scalar if !matches!(syntax.name.as_str(), "grouping" | "row") => {
                    self.scalar_call(&syntax).and(Err(error))
                }
                _ => Err(error),
            };
        }
        match (kind, syntax.name.as_str(), syntax.over) {
            (_, _, Some(over)) => self.window_call(&syntax, over),
            (_, "row", _) => Err(Error::unsupported("a row as a value")),
            (_, "grouping", _) => self.grouping(&syntax.arguments, &function.name),
            (_, "coalesce", _) => self.without_sets("COALESCE", |binder| binder.scalar_call(&syntax)),
            (FunctionKind::Scalar, ..) => self.scalar_call(&syntax),
            (FunctionKind::SetReturning, ..) => self.set_call(&syntax),
            _ => self.aggregate(&syntax),
        }
    }

    fn scalar_call(&mut self, syntax: &CallSyntax<'a>) -> Result<Typed> {
        if let ([argument], Ok(to)) = (&syntax.arguments[..], catalog_type(&syntax.name, &[])) {
            return self.explicit_cast(argument, &to);
        }
        let arguments = self.expressions(syntax.arguments.iter().copied())?;
        let named = syntax.named.iter().map(|(name, expr)| Ok((name.clone(), self.expression(expr)?)));
        let value = match named.collect::<Result<Vec<_>>>()? {
            named if named.is_empty() => match self.relations.function(&syntax.name, &arguments)? {
                Some(value) => value,
                None => self.environment.call(&syntax.name, arguments)?,
            },
            named => self.environment.call_named(&syntax.name, arguments, named)?,
        };
        self.volatile_calls += usize::from(value.expr.is_volatile());
        Ok(value)
    }

    pub(super) fn call(&mut self, name: &str, arguments: impl IntoIterator<Item = &'a ast::Expr>) -> Result<Typed> {
        let arguments = self.expressions(arguments)?;
        self.environment.call(name, arguments)
    }

    pub(super) fn bind_call(&mut self, syntax: &CallSyntax<'a>) -> Result<Call> {
        let arguments = match (syntax.counted_table, &syntax.arguments[..]) {
            (Some(table), _) => vec![self.counted_table(table, syntax.distinct)?],
            (None, [only])
                if syntax.name == "count"
                    && let Some(items) = row_items(only) =>
            {
                vec![self.counted_row(items)?]
            }
            (None, arguments) => self.expressions(arguments.iter().copied())?,
        };
        let order_by = self.sort_keys(syntax.order_by.iter().chain(syntax.within_group))?;
        let is_argument = |value: &Typed| arguments.iter().any(|argument| argument.expr == value.expr);
        if syntax.distinct && !order_by.iter().all(|key| is_argument(&key.value)) {
            bail!(
                INVALID_COLUMN_REFERENCE,
                "in an aggregate with DISTINCT, ORDER BY expressions must appear in argument list"
            );
        }
        let filter = syntax.filter.map(|filter| self.condition("FILTER", filter)).transpose()?;
        Ok(Call { name: syntax.name.clone(), arguments, distinct: syntax.distinct, filter, order_by })
    }

    fn set_call(&mut self, syntax: &CallSyntax<'a>) -> Result<Typed> {
        if !matches!(self.level.clause, Clause::Select | Clause::GroupBy) {
            bail!(FEATURE_NOT_SUPPORTED, "set-returning functions are not allowed in {}", self.level.clause.name());
        }
        let call =
            SetCall { function: syntax.name.clone(), arguments: self.expressions(syntax.arguments.iter().copied())? };
        let ty = self.element_type(&call)?;
        self.level.calls.sets += 1;
        let is_same = |name: &&_| matches!(&self.deferred[*name], Deferred::SetReturning(earlier) if *earlier == call);
        let name = self.level.sets.iter().find(is_same).cloned().unwrap_or_else(|| {
            let name = self.defer(&syntax.name, Deferred::SetReturning(call));
            self.level.sets.push(name.clone());
            name
        });
        Ok(Typed::new(column(&name), ty))
    }

    /// The calls that SQL writes with keywords.
    pub(super) fn special_call(&mut self, expr: &'a ast::Expr) -> Result<Typed> {
        use ast::Expr as E;
        match expr {
            E::AtTimeZone { timestamp, time_zone } => self.call("timezone", [&**time_zone, timestamp]),
            E::Position { expr, r#in } => self.call("position", [&**r#in, expr]),
            E::Overlay { expr, overlay_what, overlay_from, overlay_for } => {
                self.call("overlay", [&**expr, overlay_what, overlay_from].into_iter().chain(overlay_for.as_deref()))
            }
            E::Extract { field, syntax: _, expr } => {
                let field = match field {
                    ast::DateTimeField::Custom(name) => name.value.clone(),
                    field => field.to_string(),
                };
                let arguments = vec![Typed::string(field.to_lowercase()), self.expression(expr)?];
                self.environment.call("extract", arguments)
            }
            E::Substring { expr, substring_from, substring_for, special: _, shorthand: _ } => {
                let mut arguments = self.expressions([&**expr].into_iter().chain(substring_from.as_deref()))?;
                if let Some(length) = substring_for {
                    arguments.resize(2, Typed::literal(1i32.into(), SqlType::Integer));
                    arguments.push(self.expression(length)?);
                }
                self.environment.call("substring", arguments)
            }
            E::Trim { trim_where, trim_what, expr, trim_characters } => {
                let characters = trim_what.as_deref().into_iter().chain(trim_characters.iter().flatten());
                self.call(trim_function(trim_where), [&**expr].into_iter().chain(characters))
            }
            E::Tuple(_) => Err(Error::unsupported("a row as a value")),
            E::Wildcard(_) | E::QualifiedWildcard(..) => Err(Error::unsupported("a whole row as a value")),
            E::IsNormalized { .. } => Err(Error::unsupported("IS NORMALIZED")),
            _ => bail!(SYNTAX_ERROR, "syntax error in expression {:.60}", expr.to_string()),
        }
    }
}

pub(super) fn trim_function(side: &Option<TrimWhereField>) -> &'static str {
    match side {
        Some(TrimWhereField::Leading) => "ltrim",
        Some(TrimWhereField::Trailing) => "rtrim",
        Some(TrimWhereField::Both) | None => "btrim",
    }
}
