//! Functions that return sets.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::ScalarValue;
use datafusion::datasource::provider_as_source;
use datafusion::functions_table::generate_series::{GenSeriesArgs, GenerateSeriesTable};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, cast, col, lit};
use gridiron_shared::{Result, SqlType, bail};
use gridiron_values::{Numeric, calendar};
use num_bigint::Sign;

use crate::arrays::element_of;
use crate::calls::no_function;
use crate::errors::OrOurs;
use crate::kernels::{CATALOG, Catalog, Interval, Timestamp, TimestampTz, check_elements};
use crate::numbers::numeric;
use crate::numbers::wide::Wide;
use crate::time::arithmetic;
use crate::types::resolve;
use crate::{Environment, Typed};

const GENERATE_SERIES: &str = "generate_series";

pub(crate) const NAMES: &[&str] =
    &[GENERATE_SERIES, "generate_subscripts", "unnest", "string_to_table", "regexp_split_to_table", "regexp_matches"];

/// Rows that are made as they are read: `value` is an expression over the columns of `plan`.
pub struct Series {
    pub plan: LogicalPlan,
    pub value: Typed,
}

impl Environment {
    /// A set-returning function (`generate_series`, `unnest`, `string_to_table`, ...) as an array, to be unnested with
    /// a NULL array giving no rows. The array's length is limited, so try [`Self::series`] first.
    pub fn set_returning(&self, name: &str, arguments: Vec<Typed>) -> Result<Typed> {
        match (name, arguments.as_slice()) {
            (GENERATE_SERIES, _) => self.overloaded(name, arguments, false),
            ("unnest", [array]) if element_of(array).is_some() => Ok(array.clone()),
            ("generate_subscripts", [_, _]) => {
                self.overloaded(GENERATE_SERIES, vec![Typed::integer(1), self.call("array_length", arguments)?], false)
            }
            ("regexp_matches", [_, _, ..]) => self.with_defaults(name, &arguments, &[""]),
            ("string_to_table", _) => self.call("string_to_array", arguments),
            ("regexp_split_to_table", _) => self.call("regexp_split_to_array", arguments),
            _ => Err(no_function(name, &arguments)),
        }
    }

    /// `generate_series` of any length, if its arguments are constants and its steps are even.
    pub fn series(&self, arguments: &[Typed]) -> Result<Option<Series>> {
        let types: Vec<&SqlType> = arguments.iter().map(|argument| &argument.ty).collect();
        let Ok(overload) = resolve(CATALOG.overloads(GENERATE_SERIES), &types, false) else { return Ok(None) };
        let typed =
            arguments.iter().zip(&overload.parameters).map(|(argument, ty)| self.implicit(argument.clone(), ty));
        let mut arguments = typed.collect::<Result<Vec<_>>>()?;
        arguments.resize(3, Typed::integer(1));
        let ty = arguments[0].ty.clone();
        if ty == SqlType::Numeric {
            return self.numeric_series(&arguments);
        }
        let [Some(start), Some(end), Some(step)] = [0, 1, 2].map(|index| self.as_count(&arguments[index], &ty)) else {
            return Ok(None);
        };
        check_step(step != 0)?;
        let value =
            if ty == SqlType::BigInt { col(GENERATE_SERIES) } else { cast(col(GENERATE_SERIES), ty.arrow_type()) };
        Ok(Some(Series { plan: counting(start, end, step)?, value: Typed::new(value, ty) }))
    }

    /// A constant integer, or the microseconds of a timestamp or of a step that is always as long in a series of `ty`.
    fn as_count(&self, argument: &Typed, ty: &SqlType) -> Option<i64> {
        match argument.constant()? {
            ScalarValue::TimestampMicrosecond(micros, _) => {
                micros.filter(|micros| calendar::is_finite_timestamp(*micros))
            }
            ScalarValue::IntervalMonthDayNano(step) => {
                let step = Interval::from_arrow((*step)?);
                let days_are_even = matches!(ty, SqlType::Timestamp(_)) || self.zone.fixed_offset().is_some();
                i64::try_from(step.span()).ok().filter(|_| step.months == 0 && (step.days == 0 || days_are_even))
            }
            _ => argument.constant_integer(),
        }
    }

    fn numeric_series(&self, arguments: &[Typed]) -> Result<Option<Series>> {
        let [Some(start), Some(end), Some(step)] = [0, 1, 2].map(|index| arguments[index].constant_number()) else {
            return Ok(None);
        };
        let plan = counting(0, last_index(start, end, step)?, 1)?;
        let index = Typed::new(col(GENERATE_SERIES), SqlType::BigInt);
        let later = self.binary("+", Typed::numeric(start), self.binary("*", index, Typed::numeric(step))?)?;
        // The first value has had nothing added, so it keeps its own scale.
        let value = self.case(vec![(col(GENERATE_SERIES).eq(lit(0_i64)), Typed::numeric(start))], Some(later))?;
        Ok(Some(Series { plan, value }))
    }
}

fn counting(start: i64, end: i64, step: i64) -> Result<LogicalPlan> {
    let schema = Arc::new(Schema::new(vec![Field::new(GENERATE_SERIES, DataType::Int64, false)]));
    let bounds = GenSeriesArgs::Int64Args { start, end, step, include_end: true, name: GENERATE_SERIES };
    let source = provider_as_source(Arc::new(GenerateSeriesTable::new(schema, bounds)));
    LogicalPlanBuilder::scan(GENERATE_SERIES, source, None).and_then(LogicalPlanBuilder::build).or_ours()
}

fn check_step(moves: bool) -> Result<()> {
    if !moves {
        bail!(INVALID_PARAMETER_VALUE, "step size cannot equal zero");
    }
    Ok(())
}

/// How many steps fit between the start and the end, or -1 if the series is empty.
fn last_index(start: Numeric, end: Numeric, step: Numeric) -> Result<i64> {
    let [Some(start), Some(end), Some(step)] = [start, end, step].map(Wide::finite) else {
        bail!(INVALID_PARAMETER_VALUE, "the bounds and step of a series cannot be NaN or infinity");
    };
    check_step(step.sign() != Sign::NoSign)?;
    let distance = &end - &start;
    if distance.sign() == -step.sign() {
        return Ok(-1);
    }
    Ok(i64::try_from(distance.divided(&step, 0).coefficient).unwrap_or(i64::MAX))
}

pub(crate) fn register(catalog: &mut Catalog) {
    declare! { catalog.function:
        "generate_series"(start: i32, end: i32) -> Vec<Option<i32>> { integers(start, end, 1)? }
        "generate_series"(start: i32, end: i32, step: i32) -> Vec<Option<i32>> { integers(start, end, step)? }
        "generate_series"(start: i64, end: i64) -> Vec<Option<i64>> { integers(start, end, 1)? }
        "generate_series"(start: i64, end: i64, step: i64) -> Vec<Option<i64>> { integers(start, end, step)? }
        "generate_series"(start: Numeric, end: Numeric) -> Vec<Option<Numeric>> { numerics(start, end, 1.into())? }
        "generate_series"(start: Numeric, end: Numeric, step: Numeric) -> Vec<Option<Numeric>> {
            numerics(start, end, step)?
        }
        "generate_series"(start: Timestamp, end: Timestamp, step: Interval) -> Vec<Option<Timestamp>> {
            times(start.0, end.0, step, Timestamp, |at| Ok(arithmetic::add(Timestamp(at), step)?.0))?
        }
        "generate_series"(start: TimestampTz, end: TimestampTz, step: Interval) [zone] -> Vec<Option<TimestampTz>> {
            times(start.0, end.0, step, TimestampTz, |at| Ok(arithmetic::add_in_zone(TimestampTz(at), step, zone)?.0))?
        }
    }
}

fn integers<T: Into<i128> + TryFrom<i128>>(start: T, end: T, step: T) -> Result<Vec<Option<T>>> {
    let (start, end, step): (i128, i128, i128) = (start.into(), end.into(), step.into());
    check_step(step != 0)?;
    let count = ((end - start) * step.signum()).div_euclid(step.abs()) + 1;
    check_elements(usize::try_from(count.max(0)).unwrap_or(usize::MAX))?;
    Ok((0..count).map(|index| T::try_from(start + index * step).ok()).collect())
}

fn numerics(start: Numeric, end: Numeric, step: Numeric) -> Result<Vec<Option<Numeric>>> {
    let count = check_elements(last_index(start, end, step)?.saturating_add(1) as usize)?;
    let value = |index| {
        if index == 0 { Ok(start) } else { numeric::add(start, numeric::multiply(step, (index as i64).into())?) }
    };
    (0..count).map(|index| value(index).map(Some)).collect()
}

/// Each time is the one before it plus the step, so a series of months that starts on the 31st drifts.
fn times<T>(
    start: i64,
    end: i64,
    step: Interval,
    wrap: fn(i64) -> T,
    advance: impl Fn(i64) -> Result<i64>,
) -> Result<Vec<Option<T>>> {
    check_step(step.span() != 0)?;
    let mut times = Vec::new();
    let mut at = start;
    while at.cmp(&end) != step.span().cmp(&0) {
        times.push(Some(wrap(at)));
        check_elements(times.len())?;
        at = advance(at)?;
    }
    Ok(times)
}
