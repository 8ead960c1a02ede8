//! Numerics whose scale is known when the query is planned. They stay 128-bit integers, which is far quicker than a
//! bare `numeric`, and print the same because PostgreSQL gives `+`, `-` and `*` the same scales.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Int16Type, Int32Type, Int64Type};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr;
use gridiron_shared::limits::MAX_NUMERIC_DIGITS;
use gridiron_shared::{Error, Result, SqlType};
use gridiron_values::Numeric;

use super::elementwise::elementwise;
use super::too_many_digits;
use crate::Typed;
use crate::kernels::{Batch, Catalog, Decimal, Returns, apply, reader};

const LIMIT: u128 = 10_u128.pow(MAX_NUMERIC_DIGITS as u32);

/// The digits and decimals that hold every value of the type.
pub(crate) fn shape(ty: &SqlType) -> Option<(u8, u8)> {
    match ty {
        SqlType::SmallInt => Some((5, 0)),
        SqlType::Integer => Some((10, 0)),
        SqlType::BigInt => Some((19, 0)),
        SqlType::Decimal { precision, scale } => Some((*precision, *scale)),
        _ => None,
    }
}

/// The number as the narrowest `numeric(p, s)`, if there is one.
pub(crate) fn literal(number: Numeric) -> Option<Typed> {
    let Numeric::Finite { coefficient, scale: scale @ ..=MAX_NUMERIC_DIGITS, .. } = number else { return None };
    let precision = (coefficient.unsigned_abs().checked_ilog10().unwrap_or(0) as u8 + 1).max(scale);
    let value = ScalarValue::Decimal128(Some(coefficient), precision, scale as i8);
    Some(Typed::literal(value, SqlType::Decimal { precision, scale }))
}

fn shape_of(value: &Typed) -> Option<(u8, u8)> {
    match value.constant_number() {
        Some(number) => shape(&literal(number)?.ty),
        None => shape(&value.ty),
    }
}

/// The type with these digits before the point and after it. Past 38 in all, its values have to be checked.
fn capped(whole_digits: u8, scale: u8) -> SqlType {
    SqlType::Decimal { precision: (whole_digits + scale).clamp(1, MAX_NUMERIC_DIGITS), scale }
}

/// A `numeric(p, s)` that holds every value of both.
pub(crate) fn holding_both(left: &Typed, right: &Typed) -> Option<SqlType> {
    let ((left_precision, left_scale), (right_precision, right_scale)) = (shape_of(left)?, shape_of(right)?);
    let whole_digits = (left_precision - left_scale).max(right_precision - right_scale);
    let scale = left_scale.max(right_scale);
    (whole_digits + scale <= MAX_NUMERIC_DIGITS).then(|| capped(whole_digits, scale))
}

/// The greatest value of an integer or `numeric(p, s)` type that is not above the number, and whether it is equal.
pub(crate) fn floor_in(number: Numeric, ty: &SqlType) -> Option<(ScalarValue, bool)> {
    let Numeric::Finite { coefficient, scale: given, .. } = number else { return None };
    let (precision, scale) = shape(ty)?;
    let factor = 10_i128.checked_pow(given.abs_diff(scale).into())?;
    let (floor, is_exact) = if given <= scale {
        (coefficient.checked_mul(factor)?, true)
    } else {
        (coefficient.div_euclid(factor), coefficient % factor == 0)
    };
    let value = match ty {
        SqlType::SmallInt => i16::try_from(floor).ok()?.into(),
        SqlType::Integer => i32::try_from(floor).ok()?.into(),
        SqlType::BigInt => i64::try_from(floor).ok()?.into(),
        _ if floor.unsigned_abs() >= 10_u128.pow(precision.into()) => return None,
        _ => ScalarValue::Decimal128(Some(floor), precision, scale as i8),
    };
    Some((value, is_exact))
}

/// Casts an integer or a `numeric(p, s)` to another `numeric(p, s)`.
pub(crate) fn rescale(value: Expr, to: &SqlType) -> Expr {
    apply("rescale", vec![value, Typed::null(to.clone()).expr])
}

/// An operand as a `numeric(p, s)` with at least this many decimals.
fn operand(value: &Typed, least_scale: u8) -> Option<Typed> {
    let value = value.constant_number().and_then(literal).unwrap_or_else(|| value.clone());
    let (precision, scale) = shape(&value.ty)?;
    let ty = capped(precision - scale, scale.max(least_scale));
    Some(if value.ty == ty { value } else { Typed::new(rescale(value.expr, &ty), ty) })
}

/// `+`, `-` or `*`, if the result is a numeric whose scale is known.
pub(crate) fn arithmetic(operator: &str, left: &Typed, right: &Typed) -> Option<Typed> {
    if left.ty.is_integer() && right.ty.is_integer() {
        return None;
    }
    let shared_scale = shape_of(left)?.1.max(shape_of(right)?.1);
    let (kernel, least_scale, result_type): (_, _, ResultType) = match operator {
        "+" => ("add_decimals", shared_scale, sum_type),
        "-" => ("subtract_decimals", shared_scale, sum_type),
        "*" => ("multiply_decimals", 0, product_type),
        _ => return None,
    };
    let (left, right) = (operand(left, least_scale)?, operand(right, least_scale)?);
    let (precision, scale) = arrow_shape(&result_type(&[left.ty.arrow_type(), right.ty.arrow_type()])?)?;
    Some(Typed::new(apply(kernel, vec![left.expr, right.expr]), SqlType::Decimal { precision, scale }))
}

/// Negation, `abs` or `round` of a `numeric(p, s)`.
pub(crate) fn function(name: &str, arguments: &[Typed]) -> Option<Typed> {
    let (value @ Typed { ty: SqlType::Decimal { precision, scale }, .. }, rest) = arguments.split_first()? else {
        return None;
    };
    let decimals = match (name, rest) {
        ("-", []) => return Some(Typed::new(apply("negate_decimal", vec![value.expr.clone()]), value.ty.clone())),
        ("abs" | "@", []) => return Some(Typed::new(apply("abs_decimal", vec![value.expr.clone()]), value.ty.clone())),
        ("round", []) => 0,
        ("round", [decimals]) if decimals.ty == SqlType::Integer => u8::try_from(decimals.constant_integer()?).ok()?,
        _ => return None,
    };
    let ty = (decimals <= MAX_NUMERIC_DIGITS).then(|| capped(precision - scale + 1, decimals))?;
    Some(Typed::new(rescale(value.expr.clone(), &ty), ty))
}

type ResultType = fn(&[DataType]) -> Option<DataType>;

fn arrow_shape(ty: &DataType) -> Option<(u8, u8)> {
    match ty {
        DataType::Int16 => shape(&SqlType::SmallInt),
        DataType::Int32 => shape(&SqlType::Integer),
        DataType::Int64 => shape(&SqlType::BigInt),
        DataType::Decimal128(precision, scale) => Some((*precision, *scale as u8)),
        _ => None,
    }
}

fn sum_type(operands: &[DataType]) -> Option<DataType> {
    let ((left, scale), (right, _)) = (arrow_shape(operands.first()?)?, arrow_shape(operands.last()?)?);
    Some(capped(left.max(right) - scale + 1, scale).arrow_type())
}

fn product_type(operands: &[DataType]) -> Option<DataType> {
    let ((left, left_scale), (right, right_scale)) = (arrow_shape(operands.first()?)?, arrow_shape(operands.last()?)?);
    let scale = left_scale + right_scale;
    (scale <= MAX_NUMERIC_DIGITS).then(|| capped(left + right - scale, scale).arrow_type())
}

pub(super) fn register(catalog: &mut Catalog) {
    catalog.kernel("add_decimals", Returns::Derived(sum_type), |batch| {
        combine(batch, i128::wrapping_add, i128::checked_add)
    });
    catalog.kernel("subtract_decimals", Returns::Derived(sum_type), |batch| {
        combine(batch, i128::wrapping_sub, i128::checked_sub)
    });
    catalog.kernel("multiply_decimals", Returns::Derived(product_type), |batch| {
        combine(batch, i128::wrapping_mul, i128::checked_mul)
    });
    catalog.kernel("negate_decimal", Returns::First, |batch| map(batch, i128::wrapping_neg));
    catalog.kernel("abs_decimal", Returns::First, |batch| map(batch, i128::wrapping_abs));
    catalog.kernel("rescale", Returns::Last, rescale_kernel);
}

#[inline]
pub(crate) fn within_limit(coefficient: i128) -> Result<i128> {
    if coefficient.unsigned_abs() < LIMIT { Ok(coefficient) } else { Err(too_many_digits()) }
}

/// Nothing can overflow if the result has all the digits that it may need, or both operands fit in 64 bits.
#[inline]
fn combine(
    batch: &Batch,
    wrapping: impl Fn(i128, i128) -> i128,
    checked: impl Fn(i128, i128) -> Option<i128>,
) -> Result<ArrayRef> {
    let careful = |left, right| within_limit(checked(left, right).ok_or_else(too_many_digits)?);
    if matches!(batch.result_type, DataType::Decimal128(..MAX_NUMERIC_DIGITS, _)) {
        return elementwise::<Decimal128Type>(batch, |left, right| (wrapping(left, right), false), careful);
    }
    let shorten = |value: i128| i128::from(value as i64);
    let quick =
        |left, right| (wrapping(shorten(left), shorten(right)), (shorten(left) != left) | (shorten(right) != right));
    elementwise::<Decimal128Type>(batch, quick, careful)
}

/// Applies an operation that cannot fail to the coefficients of the first argument.
fn map(batch: &Batch, operation: impl Fn(i128) -> i128) -> Result<ArrayRef> {
    let [values] = batch.leading()?;
    let mapped = match values.data_type() {
        DataType::Int16 => values.as_primitive::<Int16Type>().unary(|value| operation(value.into())),
        DataType::Int32 => values.as_primitive::<Int32Type>().unary(|value| operation(value.into())),
        DataType::Int64 => values.as_primitive::<Int64Type>().unary(|value| operation(value.into())),
        _ => values.as_primitive::<Decimal128Type>().unary::<_, Decimal128Type>(operation),
    };
    Ok(Arc::new(mapped.with_data_type(batch.result_type.clone())))
}

fn rescale_kernel(batch: &Batch) -> Result<ArrayRef> {
    let arguments @ [values] = batch.leading()?;
    let shapes = arrow_shape(values.data_type()).zip(arrow_shape(&batch.result_type));
    let ((from_precision, from_scale), (precision, scale)) = shapes.ok_or_else(|| Error::internal("not a decimal"))?;
    if scale >= from_scale && precision - scale >= from_precision - from_scale {
        if let Some(decimals) = values.as_primitive_opt::<Decimal128Type>().filter(|_| scale == from_scale) {
            return Ok(Arc::new(decimals.clone().with_data_type(batch.result_type.clone())));
        }
        let factor = 10_i128.pow((scale - from_scale).into());
        return map(batch, |coefficient| coefficient.wrapping_mul(factor));
    }
    let coefficients = map(batch, |coefficient| coefficient)?;
    let coefficient = reader::<Decimal>(&coefficients);
    let rounded = |row| Numeric::new(coefficient(row).0, from_scale)?.to_decimal(precision, scale);
    batch.strict_in(arguments, |row| Ok(Some(Decimal(rounded(row)?))))
}
