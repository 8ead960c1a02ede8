//! OVER clauses: partitions, order and frames.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::{Sort, WindowFunctionParams};
use datafusion::logical_expr::{WindowFrame, WindowFrameBound, WindowFrameUnits, cast};
use gridiron_shared::limits::MAX_NUMERIC_DIGITS;
use gridiron_shared::{Error, Result, SqlState, SqlType, bail};
use gridiron_values::calendar::MICROS_PER_DAY;

use crate::kernels::Interval;
use crate::numbers::numeric;
use crate::{Coercion, Environment, SortKey, Typed, can_cast, comparable, fail_if};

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

impl Environment {
    /// The clause as DataFusion takes it, with no arguments yet.
    pub(super) fn over_clause(&self, mut window: Window) -> Result<WindowFunctionParams> {
        self.type_offsets(&mut window)?;
        let offsets: Vec<Typed> = window.offsets().cloned().collect();
        // A statement with placeholders is only described, so they need only appear somewhere in it.
        if offsets.iter().any(Typed::has_placeholder) {
            (window.start, window.end) = (FrameBound::UnboundedPreceding, FrameBound::CurrentRow);
            window.partition_by.extend(offsets);
        }
        self.over(window)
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
        let offsets: Vec<&Typed> = window.offsets().collect();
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
        check_order(&start, &end)?;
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

impl Window {
    fn offsets(&self) -> impl Iterator<Item = &Typed> {
        [&self.start, &self.end].into_iter().filter_map(|bound| match bound {
            FrameBound::Preceding(offset) | FrameBound::Following(offset) => Some(offset),
            _ => None,
        })
    }
}

/// DataFusion takes for granted that no frame ends before it starts.
fn check_order(start: &WindowFrameBound, end: &WindowFrameBound) -> Result<()> {
    let is_within = |near: &ScalarValue, far: &ScalarValue| match (near, far) {
        (ScalarValue::IntervalMonthDayNano(Some(near)), ScalarValue::IntervalMonthDayNano(Some(far))) => {
            let (near, far) = (Interval::from_arrow(*near), Interval::from_arrow(*far));
            far.plus(near.negated()?).map(is_always_forward)
        }
        _ => Ok(far.is_null() || near <= far),
    };
    match (start, end) {
        (WindowFrameBound::Preceding(far), WindowFrameBound::Preceding(near))
        | (WindowFrameBound::Following(near), WindowFrameBound::Following(far))
            if !is_within(near, far)? =>
        {
            Err(Error::unsupported("a frame that can end before it starts"))
        }
        _ => Ok(()),
    }
}

/// Whether adding the interval moves no time backwards, however short its months are.
fn is_always_forward(span: Interval) -> bool {
    let days_per_month = if span.months > 0 { 28 } else { 31 };
    let days = i128::from(span.months) * days_per_month + i128::from(span.days);
    days * i128::from(MICROS_PER_DAY) + i128::from(span.micros) >= 0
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
            constant_interval(offset).is_none_or(is_always_forward)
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
