//! Aggregates, each made of three kinds of part.
//!
//! - DataFusion's own `count`, `min` and `max`, where they give PostgreSQL's answer.
//! - Reductions, which fold values into a state of fixed size, with scalar functions before and after them.
//! - Collections, where the order or the distinctness of the values matters: the group's values are gathered into an
//!   array, and a scalar function sorts it and works on it.

mod accumulators;
mod collections;
mod moments;
mod reducers;
mod sliding;

use std::sync::Arc;

use datafusion::functions_aggregate::array_agg::array_agg_udaf;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::first_last::first_value_udaf;
use datafusion::functions_aggregate::min_max::{max_udaf, min_udaf};
use datafusion::logical_expr::expr::{AggregateFunction, WindowFunction, WindowFunctionParams};
use datafusion::logical_expr::{AggregateUDF, Expr, lit};
use gridiron_shared::limits::MAX_NUMERIC_DIGITS;
use gridiron_shared::{Error, Result, SqlType, bail};

use crate::arrays::{array_of, element_of};
use crate::calls::{ambiguous, no_function, signature};
use crate::conditional::only_if;
use crate::kernels::{Catalog, apply, calls_kernel};
use crate::types::{without_modifiers, without_padding};
use crate::{Environment, Typed, comparable};

#[rustfmt::skip]
pub(crate) const NAMES: &[&str] = &[
    "count", "sum", "avg", "min", "max", "any_value", "bool_and", "bool_or", "every", "bit_and", "bit_or", "bit_xor",
    "array_agg", "string_agg", "variance", "var_samp", "var_pop", "stddev", "stddev_samp", "stddev_pop", "corr",
    "covar_pop", "covar_samp", "regr_count", "regr_avgx", "regr_avgy", "regr_sxx", "regr_syy", "regr_sxy",
    "regr_slope", "regr_intercept", "regr_r2",
];

pub(crate) const ORDERED_SET_NAMES: &[&str] = &["percentile_cont", "percentile_disc", "mode"];

#[derive(Clone, Debug)]
pub struct SortKey {
    /// The value itself: [`comparable`] is applied here.
    pub value: Typed,
    pub ascending: bool,
    pub nulls_first: bool,
}

/// A call of an aggregate or window function. `count(*)` has no arguments.
#[derive(Clone, Debug, Default)]
pub struct Call {
    pub name: String,
    pub arguments: Vec<Typed>,
    pub distinct: bool,
    pub filter: Option<Expr>,
    /// The ORDER BY among the arguments, or that of WITHIN GROUP.
    pub order_by: Vec<SortKey>,
}

/// Every aggregate that a plan may name, DataFusion's own included. Each node registers them all.
pub fn aggregate_functions() -> Vec<Arc<AggregateUDF>> {
    let borrowed = [count_udaf(), min_udaf(), max_udaf(), array_agg_udaf(), first_value_udaf()];
    reducers::REDUCTIONS.values().cloned().chain(borrowed).collect()
}

pub(crate) fn register(catalog: &mut Catalog) {
    collections::register(catalog);
    moments::register(catalog);
}

impl Environment {
    /// An aggregate. The result may be a scalar expression over several `Expr::AggregateFunction`s: `avg` is a sum
    /// divided by a count. `any_value` picks a group's value where the group's key is [`comparable`] of it.
    pub fn aggregate(&self, call: Call) -> Result<Typed> {
        self.aggregate_over(call, None)
    }

    pub(crate) fn aggregate_over(&self, mut call: Call, window: Option<WindowFunctionParams>) -> Result<Typed> {
        for key in &mut call.order_by {
            key.value = self.known(key.value.clone())?;
        }
        let is_argument = |key: &SortKey| call.arguments.iter().any(|argument| argument.expr == key.value.expr);
        if call.distinct && !call.order_by.iter().all(is_argument) {
            bail!(
                INVALID_COLUMN_REFERENCE,
                "in an aggregate with DISTINCT, ORDER BY expressions must appear in argument list"
            );
        }
        Aggregation { environment: self, call, window }.build()
    }
}

/// The rows that one call aggregates: a group's or a frame's, filtered.
struct Aggregation<'a> {
    environment: &'a Environment,
    call: Call,
    window: Option<WindowFunctionParams>,
}

impl Aggregation<'_> {
    fn build(&self) -> Result<Typed> {
        let name = self.call.name.as_str();
        match (name, self.call.arguments.as_slice()) {
            ("count", []) => Ok(Typed::new(self.over_rows(count_udaf(), lit(1_i64), false), SqlType::BigInt)),
            ("count", [value]) => Ok(self.count(&self.environment.known(value.clone())?)),
            ("min" | "max", [value]) => self.extreme(self.environment.known(value.clone())?),
            ("any_value", [value]) => Ok(self.any_value(self.environment.known(value.clone())?)),
            ("sum" | "avg" | "bit_and" | "bit_or" | "bit_xor", [Typed { ty: SqlType::Unknown, .. }]) => {
                Err(ambiguous(format!("function {} is not unique", signature(name, &self.call.arguments))))
            }
            ("sum", [value]) => self.sum(value.clone()),
            ("avg", [value]) => self.average(value.clone()),
            ("bool_and" | "bool_or" | "every", _) => {
                let [value] = self.arguments_as([SqlType::Boolean])?;
                Ok(self.reduce(if name == "every" { "bool_and" } else { name }, value, SqlType::Boolean))
            }
            ("bit_and" | "bit_or" | "bit_xor", [value]) if value.ty.is_integer() => {
                let wide = self.environment.implicit(value.clone(), &SqlType::BigInt)?;
                let bits = self.reduce(name, wide.expr, wide.ty);
                self.environment.cast(bits, &value.ty, crate::Coercion::Explicit)
            }
            ("array_agg", [value]) => {
                let value = self.environment.known(value.clone())?;
                Ok(Typed::new(self.collect(without_padding(value.clone())), array_of(value.ty)?))
            }
            ("string_agg", [value, _]) => {
                let ty = if value.ty == SqlType::Bytea { SqlType::Bytea } else { SqlType::Text };
                let pair = apply("pair", self.arguments_as([ty.clone(), ty.clone()])?.into());
                Ok(Typed::new(apply("join_pairs", vec![self.collect(pair), Typed::null(ty.clone()).expr]), ty))
            }
            _ if ORDERED_SET_NAMES.contains(&name) => self.ordered_set(),
            (_, [value]) if name.starts_with("var") || name.starts_with("stddev") => self.spread(value.clone()),
            _ if name.starts_with("co") && name != "count" || name.starts_with("regr") => self.regression(),
            _ => Err(self.no_such_aggregate()),
        }
    }

    fn no_such_aggregate(&self) -> Error {
        no_function(&self.call.name, &self.call.arguments)
    }

    fn arguments_as<const COUNT: usize>(&self, parameters: [SqlType; COUNT]) -> Result<[Expr; COUNT]> {
        let arguments = self.environment.arguments_as(&self.call.name, &self.call.arguments, &parameters)?;
        arguments.try_into().map_err(|_| self.no_such_aggregate())
    }

    /// Calls an aggregate that skips NULLs, or whose caller does. FILTER makes the argument NULL where DataFusion's own
    /// would let it fail on a row that is filtered out, and in windows.
    fn over_rows(&self, function: Arc<AggregateUDF>, argument: Expr, distinct: bool) -> Expr {
        let (argument, filter) = match self.call.filter.clone() {
            Some(filter) if self.window.is_some() || calls_kernel(&argument) => (only_if(filter, argument), None),
            filter => (argument, filter.map(Box::new)),
        };
        match self.window.clone() {
            Some(window) => {
                WindowFunction { fun: function.into(), params: WindowFunctionParams { args: vec![argument], ..window } }
                    .into()
            }
            None => Expr::AggregateFunction(AggregateFunction::new_udf(
                function,
                vec![argument],
                distinct,
                filter,
                Vec::new(),
                None,
            )),
        }
    }

    /// Folds the values with the reducer of this name.
    fn reduce(&self, reducer: &str, value: Expr, ty: SqlType) -> Typed {
        let expr = if self.call.distinct || !self.call.order_by.is_empty() {
            apply("reduce_array", vec![self.collect(value), lit(reducer), Typed::null(ty.clone()).expr])
        } else {
            self.over_rows(reducers::REDUCTIONS[reducer].clone(), value, false)
        };
        Typed::new(expr, ty)
    }

    /// The values as an array, in the call's order. With DISTINCT there is one for each distinct list of arguments.
    fn collect(&self, value: Expr) -> Expr {
        let ascending = |value: &Typed| SortKey { value: value.clone(), ascending: true, nulls_first: false };
        let tie_breakers = self.call.arguments.iter().filter(|_| self.call.distinct).map(ascending);
        let keys: Vec<SortKey> = self.call.order_by.iter().cloned().chain(tie_breakers).collect();
        if keys.is_empty() && self.call.filter.is_none() {
            return self.over_rows(array_agg_udaf(), value, false);
        }
        let keyed = apply("pair", vec![value, collections::sort_key(&keys)]);
        apply("arrange", vec![self.over_rows(array_agg_udaf(), keyed, false), lit(self.call.distinct)])
    }

    fn count(&self, value: &Typed) -> Typed {
        let counted = if self.call.distinct { comparable(value) } else { value.expr.clone() };
        Typed::new(self.over_rows(count_udaf(), counted, self.call.distinct), SqlType::BigInt)
    }

    fn extreme(&self, value: Typed) -> Result<Typed> {
        let name = &self.call.name;
        let ty = if matches!(value.ty, SqlType::Varchar(_)) { SqlType::Text } else { value.ty.clone() };
        let expr = match reducers::suffix(&ty) {
            _ if matches!(ty, SqlType::Boolean | SqlType::Bytea | SqlType::Uuid) => {
                return Err(self.no_such_aggregate());
            }
            _ if element_of(&value).is_some() => return Err(Error::unsupported(format!("{name} of arrays"))),
            Some(suffix) => {
                self.over_rows(reducers::REDUCTIONS[&*format!("{name}_{suffix}")].clone(), value.expr, false)
            }
            None => self.over_rows(if name == "min" { min_udaf() } else { max_udaf() }, value.expr, false),
        };
        Ok(Typed::new(expr, ty))
    }

    fn any_value(&self, value: Typed) -> Typed {
        let function = match (reducers::suffix(&value.ty), &value.ty) {
            (Some(suffix), _) => reducers::REDUCTIONS[&*format!("first_{suffix}")].clone(),
            (_, SqlType::Boolean) => reducers::REDUCTIONS["bool_and"].clone(),
            (_, SqlType::Array(_) | SqlType::Uuid) => first_value_udaf(),
            _ => min_udaf(),
        };
        Typed::new(self.over_rows(function, value.expr, false), value.ty)
    }

    fn sum(&self, value: Typed) -> Result<Typed> {
        let total = |scale| SqlType::Decimal { precision: MAX_NUMERIC_DIGITS, scale };
        let (reducer, ty) = match &value.ty {
            SqlType::SmallInt => ("sum_smallint", SqlType::BigInt),
            SqlType::Integer => ("sum_integer", SqlType::BigInt),
            SqlType::BigInt => ("sum_bigint", total(0)),
            SqlType::Decimal { scale, .. } => ("sum_decimal", total(*scale)),
            SqlType::Numeric => ("sum_numeric", SqlType::Numeric),
            SqlType::Real => ("sum_real", SqlType::Real),
            SqlType::Double => ("sum_double", SqlType::Double),
            SqlType::Interval => ("sum_interval", SqlType::Interval),
            SqlType::Time(_) => return self.sum(self.environment.implicit(value, &SqlType::Interval)?),
            _ => return Err(self.no_such_aggregate()),
        };
        Ok(self.reduce(reducer, value.expr, ty))
    }

    fn average(&self, value: Typed) -> Result<Typed> {
        let count = self.count(&value);
        let sum = match value.ty {
            SqlType::Interval | SqlType::Time(_) => return self.average_interval(value, count),
            SqlType::Real => self.sum(self.environment.implicit(value, &SqlType::Double)?)?,
            SqlType::SmallInt | SqlType::Integer => self.environment.implicit(self.sum(value)?, &SqlType::Numeric)?,
            _ => self.sum(value)?,
        };
        self.environment.binary("/", sum, count)
    }

    /// The parts are summed apart, since their sum need not fit an interval.
    fn average_interval(&self, value: Typed, count: Typed) -> Result<Typed> {
        let span = self.environment.implicit(value, &SqlType::Interval)?.expr;
        let sum = |part| self.sum(Typed::new(apply(part, vec![span.clone()]), SqlType::BigInt)).map(|sum| sum.expr);
        let arguments = vec![sum("interval_months")?, sum("interval_days")?, sum("interval_micros")?, count.expr];
        Ok(Typed::new(apply("average_interval", arguments), SqlType::Interval))
    }

    fn spread(&self, value: Typed) -> Result<Typed> {
        let name = &self.call.name;
        let options = [lit(!name.ends_with("_pop")), lit(name.starts_with("stddev"))];
        let (kernel, reducer, value, ty) = match without_modifiers(&value.ty) {
            SqlType::Numeric => ("exact_spread", "exact_moments", value.expr, SqlType::Numeric),
            ty if ty.is_integer() => {
                let decimal = self.environment.implicit(value, &SqlType::Decimal { precision: 19, scale: 0 })?;
                ("exact_spread", "exact_moments", decimal.expr, SqlType::Numeric)
            }
            _ => {
                let [value] = self.arguments_as([SqlType::Double])?;
                ("float_spread", "single_moments", value, SqlType::Double)
            }
        };
        let moments = self.reduce(reducer, value, SqlType::Bytea).expr;
        Ok(Typed::new(apply(kernel, std::iter::once(moments).chain(options).collect()), ty))
    }

    fn regression(&self) -> Result<Typed> {
        let point = apply("point_moments", self.arguments_as([SqlType::Double, SqlType::Double])?.into());
        if self.call.name == "regr_count" {
            return Ok(self.count(&Typed::new(point, SqlType::Bytea)));
        }
        Ok(Typed::new(
            apply("regression", vec![self.reduce("joint_moments", point, SqlType::Bytea).expr, lit(&self.call.name)]),
            SqlType::Double,
        ))
    }

    fn ordered_set(&self) -> Result<Typed> {
        let name = self.call.name.as_str();
        let [SortKey { value, .. }] = self.call.order_by.as_slice() else { return Err(self.no_such_aggregate()) };
        let value = match value.ty {
            _ if name != "percentile_cont" => value.clone(),
            SqlType::Interval | SqlType::Time(_) => self.environment.implicit(value.clone(), &SqlType::Interval)?,
            _ => self.environment.implicit(value.clone(), &SqlType::Double).map_err(|_| self.no_such_aggregate())?,
        };
        let sorted = self.collect(value.expr);
        if name == "mode" {
            let [] = self.arguments_as([])?;
            return Ok(Typed::new(apply(name, vec![sorted]), value.ty));
        }
        if self.call.arguments.first().and_then(element_of).is_some() {
            let [fractions] = self.arguments_as([array_of(SqlType::Double)?])?;
            return Ok(Typed::new(apply(name, vec![sorted, fractions]), array_of(value.ty)?));
        }
        let [fraction] = self.arguments_as([SqlType::Double])?;
        let fractions = self.environment.array(vec![Typed::new(fraction, SqlType::Double)], None)?;
        Ok(Typed::new(apply("subscript", vec![apply(name, vec![sorted, fractions.expr]), lit(1)]), value.ty))
    }
}
