//! Turns a function's or an operator's name and its arguments into an expression.

use datafusion::logical_expr::Expr;
use gridiron_shared::{Error, Result, SqlState, SqlType, bail};

use crate::comparison::comparison_operator;
use crate::kernels::{CATALOG, Overload, folded};
use crate::numbers::{decimal, numeric};
use crate::types::{Category, Unresolved, resolve};
use crate::{Coercion, Environment, Typed, aggregates, series, windows};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FunctionKind {
    /// Also any name that is not known, which [`Environment::call`] refuses.
    Scalar,
    Aggregate,
    /// An aggregate that needs WITHIN GROUP.
    OrderedSet,
    Window,
    SetReturning,
}

pub fn function_kind(name: &str) -> FunctionKind {
    let kinds = [
        (aggregates::NAMES, FunctionKind::Aggregate),
        (aggregates::ORDERED_SET_NAMES, FunctionKind::OrderedSet),
        (windows::NAMES, FunctionKind::Window),
        (series::NAMES, FunctionKind::SetReturning),
    ];
    kinds.iter().find(|(names, _)| names.contains(&name)).map_or(FunctionKind::Scalar, |(_, kind)| *kind)
}

impl Environment {
    /// A prefix operator as PostgreSQL spells it: `-`, `+`, `~`, `@`, `|/`, `||/`.
    pub fn unary(&self, operator: &str, operand: Typed) -> Result<Typed> {
        if operator == "+" && Category::of(&operand.ty) == Category::Number {
            return Ok(operand);
        }
        match decimal::function(operator, std::slice::from_ref(&operand)) {
            Some(result) => Ok(result),
            None => self.overloaded(operator, vec![operand], true),
        }
    }

    /// An operator as PostgreSQL spells it (`=`, `<>`, `+`, `^`, `||`, `~*`, `!~~`, `<<`, `#`, `@>`, ...), or
    /// `IS DISTINCT FROM` or `IS NOT DISTINCT FROM`. AND, OR and NOT are DataFusion's own, over [`Self::condition`].
    pub fn binary(&self, operator: &str, left: Typed, right: Typed) -> Result<Typed> {
        if let Some(comparison) = comparison_operator(operator) {
            return self.compare(comparison, left, right);
        }
        let has_array = [&left, &right].iter().any(|operand| matches!(operand.ty, SqlType::Array(_)));
        match operator {
            "~~" | "~~*" | "!~~" | "!~~*" | "~" | "~*" | "!~" | "!~*" => self.pattern_operator(operator, left, right),
            "||" | "@>" | "<@" | "&&" if has_array => self.array_operator(operator, left, right),
            "||" => self.concatenation(left, right),
            _ => match decimal::arithmetic(operator, &left, &right) {
                Some(result) => Ok(result),
                None => self.overloaded(operator, vec![left, right], true),
            },
        }
    }

    /// A scalar function by its lower-case name, without `pg_catalog.`. Special syntax is called as PostgreSQL calls
    /// it: `extract(field, x)`, `timezone(zone, x)` for AT TIME ZONE, `substring(s, from, for)`, `position(s, part)`,
    /// `overlay(s, new, from, for)`, `btrim`, `ltrim`, `rtrim`, `overlaps(a, b, c, d)`, `coalesce`, `nullif`,
    /// `greatest`, `least`, `current_date`, `current_timestamp(digits)`, `localtime`, `current_user` and so on.
    pub fn call(&self, name: &str, arguments: Vec<Typed>) -> Result<Typed> {
        // These take arguments of many types or in any number, or have a quicker form for some.
        let families = [
            Self::connection_function,
            Self::type_function,
            Self::conditional_function,
            Self::text_function,
            Self::time_function,
            Self::array_function,
            Self::sleep_function,
        ];
        for family in families {
            if let Some(result) = family(self, name, &arguments)? {
                return Ok(result);
            }
        }
        match decimal::function(name, &arguments) {
            Some(result) => Ok(result),
            None if name == "round" => self.overloaded(name, arguments, false).map(numeric::with_exact_product),
            None => self.overloaded(name, arguments, false),
        }
    }

    /// As [`Self::call`], with trailing arguments given by name, as in `make_interval(days => 3)`.
    pub fn call_named(&self, name: &str, arguments: Vec<Typed>, named: Vec<(String, Typed)>) -> Result<Typed> {
        if named.is_empty() {
            return self.call(name, arguments);
        }
        let parameters: &[&str] = match name {
            "make_interval" => &["years", "months", "weeks", "days", "hours", "mins", "secs"],
            "make_date" => &["year", "month", "day"],
            "make_time" => &["hour", "min", "sec"],
            "make_timestamp" | "make_timestamptz" => &["year", "month", "mday", "hour", "min", "sec", "timezone"],
            _ => &[],
        };
        let mut slots: Vec<Option<Typed>> = arguments.into_iter().map(Some).collect();
        for (parameter, value) in named {
            let Some(position) = parameters.iter().position(|known| *known == parameter) else {
                bail!(UNDEFINED_FUNCTION, "function {name} has no parameter named \"{parameter}\"");
            };
            slots.resize(slots.len().max(position + 1), None);
            if slots[position].replace(value).is_some() {
                bail!(SYNTAX_ERROR, "argument name \"{parameter}\" used more than once");
            }
        }
        let default = (name == "make_interval").then(|| Typed::integer(0));
        let Some(arguments) = slots.into_iter().map(|slot| slot.or(default.clone())).collect() else {
            bail!(UNDEFINED_FUNCTION, "function {name} is missing an argument");
        };
        self.call(name, arguments)
    }

    /// `pg_typeof`, and the casts that are written as calls.
    fn type_function(&self, name: &str, arguments: &[Typed]) -> Result<Option<Typed>> {
        let [value] = arguments else { return Ok(None) };
        let ty = match name {
            "pg_typeof" => return Ok(Some(Typed::text(value.ty.name()))),
            "bool" => SqlType::Boolean,
            "int2" => SqlType::SmallInt,
            "int4" => SqlType::Integer,
            "int8" => SqlType::BigInt,
            "float4" => SqlType::Real,
            "float8" => SqlType::Double,
            "text" => SqlType::Text,
            "date" => SqlType::Date,
            "timestamptz" => SqlType::TimestampTz(None),
            "uuid" => SqlType::Uuid,
            _ => return Ok(None),
        };
        if !crate::can_cast(&value.ty, &ty, Coercion::Explicit) {
            return Err(no_function(name, arguments));
        }
        self.cast(value.clone(), &ty, Coercion::Explicit).map(Some)
    }

    /// Chooses an overload from the catalog, and casts the arguments to its parameters.
    pub(crate) fn overloaded(&self, name: &str, arguments: Vec<Typed>, is_operator: bool) -> Result<Typed> {
        let types: Vec<&SqlType> = arguments.iter().map(|argument| &argument.ty).collect();
        let overload = resolve(CATALOG.overloads(name), &types, is_operator).map_err(|cause| match cause {
            Unresolved::NoMatch if is_operator => no_operator(name, &types),
            Unresolved::NoMatch => no_function(name, &arguments),
            Unresolved::Ambiguous if is_operator => {
                ambiguous(format!("operator is not unique: {}", spell(name, &types)))
            }
            Unresolved::Ambiguous => ambiguous(format!("function {} is not unique", signature(name, &arguments))),
        })?;
        let cast = arguments.into_iter().zip(&overload.parameters).map(|(argument, parameter)| {
            let is_readable = matches!((&argument.ty, parameter), (SqlType::Decimal { .. }, SqlType::Numeric));
            Ok(if is_readable { argument.expr } else { self.implicit(argument, parameter)?.expr })
        });
        Ok(self.invoke(overload, cast.collect::<Result<_>>()?))
    }

    pub(crate) fn invoke(&self, overload: &Overload, mut arguments: Vec<Expr>) -> Typed {
        arguments.extend(overload.needs_zone.then(|| self.zone_argument()));
        Typed::new(folded(&overload.kernel, arguments), overload.result.clone())
    }

    /// Casts the arguments of a function that has no overloads to its parameters.
    pub(crate) fn arguments_as(&self, name: &str, arguments: &[Typed], parameters: &[SqlType]) -> Result<Vec<Expr>> {
        let pairs = || arguments.iter().zip(parameters);
        if arguments.len() != parameters.len()
            || pairs().any(|(from, to)| !crate::can_cast(&from.ty, to, Coercion::Implicit))
        {
            return Err(no_function(name, arguments));
        }
        pairs().map(|(argument, parameter)| Ok(self.implicit(argument.clone(), parameter)?.expr)).collect()
    }
}

const ADD_CASTS: &str = "You might need to add explicit type casts.";

/// 42883, or 0A000 if PostgreSQL has a function of this name and we have none.
pub(crate) fn no_function(name: &str, arguments: &[Typed]) -> Error {
    if is_missing(name, arguments.len()) {
        return Error::unsupported(format!("function {}", signature(name, arguments)));
    }
    Error::new(SqlState::UNDEFINED_FUNCTION, format!("function {} does not exist", signature(name, arguments)))
        .with_hint(format!("No function matches the given name and argument types. {ADD_CASTS}"))
}

pub(crate) fn no_operator(name: &str, types: &[&SqlType]) -> Error {
    if ["@@", "->", "->>", "#>", "#>>", "?", "<->", "~<~", "~<=~", "~>=~", "~>~"].contains(&name) {
        return Error::unsupported(format!("operator {name}"));
    }
    Error::new(SqlState::UNDEFINED_FUNCTION, format!("operator does not exist: {}", spell(name, types)))
        .with_hint(format!("No operator matches the given name and argument types. {ADD_CASTS}"))
}

pub(crate) fn ambiguous(message: String) -> Error {
    Error::new(SqlState::AMBIGUOUS_FUNCTION, message)
        .with_hint(format!("Could not choose a best candidate. {ADD_CASTS}"))
}

fn is_missing(name: &str, argument_count: usize) -> bool {
    let form = format!("{name}/{argument_count}");
    let lines = include_str!("missing_functions.txt").lines().filter(|line| !line.starts_with('#'));
    lines.flat_map(str::split_whitespace).any(|missing| match missing.strip_suffix('*') {
        Some(prefix) => name.starts_with(prefix),
        None => missing == name || missing == form,
    })
}

pub(crate) fn signature(name: &str, arguments: &[Typed]) -> String {
    let types: Vec<String> = arguments.iter().map(|argument| argument.ty.name()).collect();
    format!("{name}({})", types.join(", "))
}

fn spell(operator: &str, types: &[&SqlType]) -> String {
    let mut words: Vec<String> = types.iter().map(|ty| ty.name()).collect();
    words.insert(words.len() - 1, operator.to_owned());
    words.join(" ")
}
