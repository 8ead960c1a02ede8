//! Window functions and their frames.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::functions_window::{cume_dist, lead_lag, nth_value, ntile, rank, row_number};
use datafusion::logical_expr::expr::{Sort, WindowFunction, WindowFunctionParams};
use datafusion::logical_expr::{Expr, WindowFrame, WindowFrameBound, WindowFrameUnits, WindowUDF, cast, lit};
use gridiron_shared::limits::MAX_NUMERIC_DIGITS;
use gridiron_shared::{Error, Result, SqlState, SqlType, bail};

use crate::calls::no_function;
use crate::environment::awaiting_parameters;
use crate::kernels::Interval;
use crate::numbers::numeric;
use crate::{Call, Coercion, Environment, FunctionKind, SortKey, Typed, can_cast, comparable, fail_if, function_kind};

#[rustfmt::skip]
pub(crate) const NAMES: &[&str] = &[
    "row_number", "rank", "dense_rank", "percent_rank", "cume_dist", "ntile", "lag", "lead", "first_value",
    "last_value", "nth_value",
];

/// The decimals at which a RANGE frame measures bare numerics, which is enough for most quotients.
const RANGE_SCALE_DIGITS: u8 = 20;

#[derive(Clone, Debug)]
pub enum FrameBound {
    UnboundedPreceding,
    Preceding(Typed),
    CurrentRow,
    Following(Typed),
    UnboundedFollowing,
}

/// An OVER clause. With no frame written it is RANGE from `UnboundedPreceding` to `CurrentRow`.
#[derive(Clone, Debug)]
pub struct Window {
    pub partition_by: Vec<Typed>,
    pub order_by: Vec<SortKey>,
    pub units: WindowFrameUnits,
    pub start: FrameBound,
    pub end: FrameBound,
}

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
    pub fn window(&self, call: Call, mut window: Window) -> Result<Typed> {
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
        self.type_offsets(&mut window)?;
        let offsets: Vec<Typed> =
            [&window.start, &window.end].into_iter().filter_map(FrameBound::offset).cloned().collect();
        let is_described = offsets.iter().any(Typed::has_placeholder);
        if is_described {
            (window.start, window.end) = (FrameBound::UnboundedPreceding, FrameBound::CurrentRow);
            window.partition_by.extend(offsets);
        }
        let over = self.over(window)?;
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
            Expr::from(WindowFunction {
                fun: function.clone().into(),
                params: WindowFunctionParams { args, ..over.clone() },
            })
        };
        let counted = |args, ty: SqlType| Typed::new(cast(with(args), ty.arrow_type()), ty);
        match (name, call.arguments.as_slice()) {
            ("row_number" | "rank" | "dense_rank", []) => Ok(counted(Vec::new(), SqlType::BigInt)),
            ("percent_rank" | "cume_dist", []) => Ok(Typed::new(with(Vec::new()), SqlType::Double)),
            ("ntile", [buckets]) => self.with_count(call, buckets, SqlType::Integer, |buckets| {
                check_positive(buckets, *b"22014", name)?;
                Ok(counted(vec![lit(buckets)], SqlType::Integer).expr)
            }),
            ("first_value" | "last_value", [value]) => {
                let value = self.known(value.clone())?;
                Ok(Typed::new(with(vec![value.expr]), value.ty))
            }
            ("nth_value", [value, nth]) => {
                let value = self.known(value.clone())?;
                self.with_count(call, nth, value.ty, |nth| {
                    check_positive(nth, *b"22016", name).map(|()| with(vec![value.expr, lit(nth)]))
                })
            }
            ("lag" | "lead", [value, rest @ ..]) if rest.len() <= 2 => {
                let default = rest.get(1).cloned().unwrap_or(Typed::null(SqlType::Unknown));
                let (both, ty) =
                    self.unify(name, vec![value.clone(), default]).map_err(|_| no_function(name, &call.arguments))?;
                let [value, default] = [0, 1].map(|index| Typed::new(both[index].clone(), ty.clone()));
                self.with_count(call, rest.first().unwrap_or(&Typed::integer(1)), ty, |offset| {
                    if default.constant().is_some() {
                        return Ok(with(vec![value.expr, lit(offset), default.expr]));
                    }
                    let is_outside = with(vec![lit(true), lit(offset)]).is_null();
                    Ok(self
                        .case(
                            vec![(is_outside, default)],
                            Some(Typed::new(with(vec![value.expr, lit(offset)]), value.ty)),
                        )?
                        .expr)
                })
            }
            _ => Err(no_function(name, &call.arguments)),
        }
    }

    /// Builds a function of type `ty` from an integer argument that has to be the same for every row.
    fn with_count(
        &self,
        call: &Call,
        count: &Typed,
        ty: SqlType,
        build: impl FnOnce(i64) -> Result<Expr>,
    ) -> Result<Typed> {
        let count =
            self.implicit(count.clone(), &SqlType::Integer).map_err(|_| no_function(&call.name, &call.arguments))?;
        match count.constant_integer() {
            Some(count) => Ok(Typed::new(build(count)?, ty)),
            None if count.is_null() => Ok(Typed::null(ty)),
            None => awaiting_parameters(&[&count], ty)
                .ok_or_else(|| Error::unsupported(format!("{} with a count that is not a constant", call.name))),
        }
    }

    /// Casts the frame's offsets to the type that its units and its order call for.
    fn type_offsets(&self, window: &mut Window) -> Result<()> {
        for bound in [&mut window.start, &mut window.end] {
            let (FrameBound::Preceding(offset) | FrameBound::Following(offset)) = bound else { continue };
            let (ty, coercion) = match (window.units, window.order_by.as_slice()) {
                (WindowFrameUnits::Range, [key]) => (range_offset_type(&key.value.ty, &offset.ty)?, Coercion::Implicit),
                (WindowFrameUnits::Range, _) => {
                    bail!(WINDOWING_ERROR, "RANGE with offset PRECEDING/FOLLOWING requires exactly one ORDER BY column")
                }
                (units, _) if !can_cast(&offset.ty, &SqlType::BigInt, Coercion::Assignment) => {
                    bail!(DATATYPE_MISMATCH, "argument of {units} must be type bigint, not type {}", offset.ty.name())
                }
                _ => (SqlType::BigInt, Coercion::Assignment),
            };
            *offset = self.cast(offset.clone(), &ty, coercion)?;
            if offset.is_null() {
                bail!(NULL_VALUE_NOT_ALLOWED, "frame offset must not be null");
            }
        }
        Ok(())
    }

    fn over(&self, mut window: Window) -> Result<WindowFunctionParams> {
        if window.units == WindowFrameUnits::Groups && window.order_by.is_empty() {
            bail!(WINDOWING_ERROR, "GROUPS mode requires an ORDER BY clause");
        }
        let offsets: Vec<&Typed> = [&window.start, &window.end].into_iter().filter_map(FrameBound::offset).collect();
        for offset in &offsets {
            check_offset(offset)?;
        }
        let mut measure = None;
        if window.units == WindowFrameUnits::Range && !offsets.is_empty() {
            let key = self.range_key(window.order_by[0].value.clone(), &offsets)?;
            measure = Some(key.ty.clone());
            window.order_by[0].value = key;
        }
        let (start, end) = (self.bound(window.start, measure.as_ref())?, self.bound(window.end, measure.as_ref())?);
        let sort = |key: &SortKey| Sort::new(comparable(&key.value), key.ascending, key.nulls_first);
        // With no order all rows are peers, so the frame is the whole partition.
        let is_whole = window.order_by.is_empty() && window.units == WindowFrameUnits::Range;
        Ok(WindowFunctionParams {
            args: Vec::new(),
            partition_by: window.partition_by.iter().map(comparable).collect(),
            order_by: window.order_by.iter().map(sort).collect(),
            window_frame: if is_whole {
                WindowFrame::new(None)
            } else {
                WindowFrame::new_bounds(window.units, start, end)
            },
            filter: None,
            null_treatment: None,
            distinct: false,
        })
    }

    /// The key of a RANGE frame, in a type in which adding an offset is exact and does not overflow.
    fn range_key(&self, key: Typed, offsets: &[&Typed]) -> Result<Typed> {
        let wide = |scale| SqlType::Decimal { precision: MAX_NUMERIC_DIGITS, scale };
        let spans = || offsets.iter().filter_map(|offset| constant_interval(offset));
        let offset_scale = offsets
            .iter()
            .filter_map(|offset| numeric::parts(offset.constant_number()?))
            .map(|(_, scale)| scale as u8)
            .max();
        let as_count = |key: Typed| Typed::new(cast(key.expr, SqlType::BigInt.arrow_type()), SqlType::BigInt);
        match key.ty {
            SqlType::Real | SqlType::Double => self.implicit(key, &SqlType::Double),
            SqlType::Decimal { scale, .. } => {
                self.implicit(key, &wide(scale.max(offset_scale.unwrap_or(0)).min(MAX_NUMERIC_DIGITS)))
            }
            SqlType::Numeric => {
                let measured = self.implicit(key.clone(), &wide(RANGE_SCALE_DIGITS))?;
                let error = Error::unsupported(format!("a RANGE frame over more than {RANGE_SCALE_DIGITS} decimals"));
                Ok(fail_if(self.binary("<>", measured.clone(), key)?.expr, error, measured))
            }
            SqlType::Interval => Ok(Typed::new(comparable(&key), wide(0))),
            SqlType::TimestampTz(_) if spans().all(|span| span.months == 0 && span.days == 0) => {
                self.implicit(as_count(key), &wide(0))
            }
            SqlType::TimestampTz(_) if self.zone.fixed_offset().is_none() => Err(Error::unsupported(
                "a RANGE frame of days or months over timestamptz, in a zone whose offset changes,",
            )
            .with_hint("Order by the local time, by casting to timestamp.")),
            SqlType::Date | SqlType::TimestampTz(_) => {
                self.range_key(self.cast(key, &SqlType::Timestamp(None), Coercion::Explicit)?, offsets)
            }
            SqlType::Timestamp(_) if spans().any(|span| span.months != 0) => Ok(key),
            SqlType::Timestamp(_) | SqlType::Time(_) => self.implicit(as_count(key), &wide(0)),
            _ => self.implicit(key, &wide(0)),
        }
    }

    /// `measure` is the type of the key, in a RANGE frame with offsets.
    fn bound(&self, bound: FrameBound, measure: Option<&SqlType>) -> Result<WindowFrameBound> {
        let distance = |offset: Typed| {
            let offset = match (constant_interval(&offset), measure) {
                (_, None) => return Ok(ScalarValue::UInt64(offset.constant_integer().map(i64::unsigned_abs))),
                (Some(_), Some(SqlType::Timestamp(_))) => offset,
                (Some(span), Some(measure)) => self.implicit(Typed::number(&span.span().to_string())?, measure)?,
                (None, Some(measure)) => self.implicit(offset, measure)?,
            };
            offset.constant().cloned().ok_or_else(|| Error::unsupported("a frame offset of this size"))
        };
        Ok(match bound {
            FrameBound::UnboundedPreceding => WindowFrameBound::Preceding(ScalarValue::UInt64(None)),
            FrameBound::Preceding(offset) => WindowFrameBound::Preceding(distance(offset)?),
            FrameBound::CurrentRow => WindowFrameBound::CurrentRow,
            FrameBound::Following(offset) => WindowFrameBound::Following(distance(offset)?),
            FrameBound::UnboundedFollowing => WindowFrameBound::Following(ScalarValue::UInt64(None)),
        })
    }
}

impl FrameBound {
    fn offset(&self) -> Option<&Typed> {
        if let FrameBound::Preceding(offset) | FrameBound::Following(offset) = self { Some(offset) } else { None }
    }
}

fn check_positive(count: i64, state: [u8; 5], function: &str) -> Result<()> {
    if count > 0 {
        Ok(())
    } else {
        Err(Error::new(SqlState(state), format!("argument of {function} must be greater than zero")))
    }
}

fn constant_interval(value: &Typed) -> Option<Interval> {
    let ScalarValue::IntervalMonthDayNano(span) = value.constant()? else { return None };
    span.map(Interval::from_arrow)
}

fn check_offset(offset: &Typed) -> Result<()> {
    let is_valid = match offset.constant() {
        None => return Err(Error::unsupported("a frame offset that is not a constant")),
        Some(ScalarValue::Float64(Some(distance))) => *distance >= 0.0,
        Some(_) => {
            constant_interval(offset).is_none_or(|span| span.span() >= 0)
                && offset.constant_number().is_none_or(|number| number.to_f64() >= 0.0)
        }
    };
    if !is_valid {
        bail!(INVALID_PRECEDING_OR_FOLLOWING_SIZE, "invalid preceding or following size in window function");
    }
    Ok(())
}

fn range_offset_type(key: &SqlType, offset: &SqlType) -> Result<SqlType> {
    let ty = match key {
        _ if key.is_integer() => Some(SqlType::BigInt),
        SqlType::Decimal { .. } | SqlType::Numeric => Some(SqlType::Numeric),
        SqlType::Real | SqlType::Double => Some(SqlType::Double),
        SqlType::Date | SqlType::Time(_) | SqlType::Timestamp(_) | SqlType::TimestampTz(_) | SqlType::Interval => {
            Some(SqlType::Interval)
        }
        _ => None,
    };
    ty.filter(|ty| can_cast(offset, ty, Coercion::Implicit)).ok_or_else(|| {
        let types = format!("column type {} and offset type {}", key.name(), offset.name());
        Error::new(
            SqlState::FEATURE_NOT_SUPPORTED,
            format!("RANGE with offset PRECEDING/FOLLOWING is not supported for {types}"),
        )
    })
}
