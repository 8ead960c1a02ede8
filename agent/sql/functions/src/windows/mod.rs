//! Window functions.

mod frames;

use std::sync::Arc;

use datafusion::functions_window::{cume_dist, lead_lag, nth_value, ntile, rank, row_number};
use datafusion::logical_expr::expr::{WindowFunction, WindowFunctionParams};
use datafusion::logical_expr::{Expr, WindowUDF, cast, lit};
use gridiron_shared::{Error, Result, SqlState, SqlType, bail};

pub use frames::{FrameBound, Window};

use crate::calls::no_function;
use crate::environment::awaiting_parameters;
use crate::kernels::apply;
use crate::{Call, Environment, FunctionKind, Typed, function_kind};

#[rustfmt::skip]
pub(crate) const NAMES: &[&str] = &[
    "row_number", "rank", "dense_rank", "percent_rank", "cume_dist", "ntile", "lag", "lead", "first_value",
    "last_value", "nth_value",
];

/// Every window function that a plan may name. Each node registers them all.
pub fn window_functions() -> Vec<Arc<WindowUDF>> {
    vec![
        row_number::row_number_udwf(),
        rank::rank_udwf(),
        rank::dense_rank_udwf(),
        rank::percent_rank_udwf(),
        cume_dist::cume_dist_udwf(),
        ntile::ntile_udwf(),
        lead_lag::lag_udwf(),
        lead_lag::lead_udwf(),
        nth_value::first_value_udwf(),
        nth_value::last_value_udwf(),
        nth_value::nth_value_udwf(),
    ]
}

impl Environment {
    /// A window function, or an aggregate over a window. The result may hold several `Expr::WindowFunction`s.
    pub fn window(&self, call: Call, window: Window) -> Result<Typed> {
        let kind = function_kind(&call.name);
        let refused = match kind {
            FunctionKind::Scalar | FunctionKind::SetReturning => {
                self.call(&call.name, call.arguments.clone())?;
                bail!(
                    WRONG_OBJECT_TYPE,
                    "OVER specified, but {} is not a window function nor an aggregate function",
                    call.name
                )
            }
            FunctionKind::OrderedSet => Some("OVER with an ordered-set aggregate"),
            _ if call.distinct => Some("DISTINCT in a window function"),
            _ if !call.order_by.is_empty() => Some("ORDER BY among the arguments of a window function"),
            FunctionKind::Window if call.filter.is_some() => {
                Some("FILTER on a window function that is not an aggregate")
            }
            _ => None,
        };
        if let Some(feature) = refused {
            return Err(Error::unsupported(feature));
        }
        let over = self.over_clause(window)?;
        if kind == FunctionKind::Aggregate {
            self.aggregate_over(call, Some(over))
        } else {
            self.window_function(&call, &over)
        }
    }

    fn window_function(&self, call: &Call, over: &WindowFunctionParams) -> Result<Typed> {
        let name = call.name.as_str();
        let function = window_functions().into_iter().find(|function| function.name() == name);
        let function = function.ok_or_else(|| no_function(name, &call.arguments))?;
        let with = |args| {
            let params = WindowFunctionParams { args, ..over.clone() };
            Expr::from(WindowFunction { fun: function.clone().into(), params })
        };
        let counted = |args, ty: SqlType| Typed::new(cast(with(args), ty.arrow_type()), ty);
        match (name, call.arguments.as_slice()) {
            ("row_number" | "rank" | "dense_rank", []) => Ok(counted(Vec::new(), SqlType::BigInt)),
            ("percent_rank" | "cume_dist", []) => Ok(Typed::new(with(Vec::new()), SqlType::Double)),
            ("ntile", [buckets]) => self.with_count(call, buckets, &Typed::null(SqlType::Integer), |buckets| {
                check_positive(buckets, *b"22014", name)?;
                Ok(counted(vec![lit(buckets)], SqlType::Integer))
            }),
            ("first_value" | "last_value", [value]) => {
                let value = self.known(value.clone())?;
                Ok(Typed::new(with(vec![value.expr]), value.ty))
            }
            ("nth_value", [value, nth]) => {
                let value = self.known(value.clone())?;
                self.with_count(call, nth, &value, |nth| {
                    check_positive(nth, *b"22016", name)?;
                    Ok(Typed::new(with(vec![value.expr.clone(), lit(nth)]), value.ty.clone()))
                })
            }
            ("lag" | "lead", [value, rest @ ..]) if rest.len() <= 2 => self.neighbour(call, value, rest, with),
            _ => Err(no_function(name, &call.arguments)),
        }
    }

    /// `lag` or `lead`, given its optional offset and default. DataFusion's own take only a constant default.
    fn neighbour(&self, call: &Call, value: &Typed, rest: &[Typed], with: impl Fn(Vec<Expr>) -> Expr) -> Result<Typed> {
        let default = rest.get(1).cloned().unwrap_or(Typed::null(SqlType::Unknown));
        let unified = self.unify(&call.name, vec![value.clone(), default]);
        let (both, ty) = unified.map_err(|_| no_function(&call.name, &call.arguments))?;
        let typed = |expr| Typed::new(expr, ty.clone());
        let either = typed(apply("coalesce", both.clone()));
        let [value, default] = [0, 1].map(|index| both[index].clone());
        self.with_count(call, rest.first().unwrap_or(&Typed::integer(1)), &either, |offset| {
            if default.as_literal().is_some() {
                return Ok(typed(with(vec![value, lit(offset), default])));
            }
            let is_outside = with(vec![lit(true), lit(offset)]).is_null();
            self.case(vec![(is_outside, typed(default))], Some(typed(with(vec![value, lit(offset)]))))
        })
    }

    /// Builds a function from an integer that has to be the same for every row. `others` holds the other arguments,
    /// and has the result's type.
    fn with_count(
        &self,
        call: &Call,
        count: &Typed,
        others: &Typed,
        build: impl FnOnce(i64) -> Result<Typed>,
    ) -> Result<Typed> {
        let count =
            self.implicit(count.clone(), &SqlType::Integer).map_err(|_| no_function(&call.name, &call.arguments))?;
        match count.constant_integer() {
            Some(count) => build(count),
            None if count.is_null() => Ok(Typed::null(others.ty.clone())),
            None => awaiting_parameters(&[&count, others], others.ty.clone())
                .ok_or_else(|| Error::unsupported(format!("{} with a count that is not a constant", call.name))),
        }
    }
}

fn check_positive(count: i64, state: [u8; 5], function: &str) -> Result<()> {
    if count > 0 {
        Ok(())
    } else {
        Err(Error::new(SqlState(state), format!("argument of {function} must be greater than zero")))
    }
}
