//! Comparisons, which stay DataFusion's own so that it can join on them and skip segments by them.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, Operator, binary_expr, lit};
use gridiron_shared::types::{NUMERIC_BYTES, NUMERIC_VALUE_BYTES};
use gridiron_shared::{Result, SqlType};

use crate::calls::no_operator;
use crate::kernels::Timestamp;
use crate::numbers::decimal;
use crate::typed::check_copies;
use crate::types::{Category, without_modifiers};
use crate::{Coercion, Environment, Typed, any_of, can_cast, common_type, comparable};

pub(crate) fn comparison_operator(name: &str) -> Option<Operator> {
    Some(match name {
        "=" => Operator::Eq,
        "<>" | "!=" => Operator::NotEq,
        "<" => Operator::Lt,
        "<=" => Operator::LtEq,
        ">" => Operator::Gt,
        ">=" => Operator::GtEq,
        "IS DISTINCT FROM" => Operator::IsDistinctFrom,
        "IS NOT DISTINCT FROM" => Operator::IsNotDistinctFrom,
        _ => return None,
    })
}

/// The greatest value of a column's type that is not above a constant.
struct Floor {
    value: ScalarValue,
    is_exact: bool,
}

impl Environment {
    pub(crate) fn compare(&self, operator: Operator, left: Typed, right: Typed) -> Result<Typed> {
        let name = operator_name(operator);
        let (left, right) = self.resolve_unknowns(name, left, right)?;
        let direct = self
            .compare_with_constant(&left, operator, &right)
            .or_else(|| self.compare_with_constant(&right, operator.swap()?, &left));
        if let Some(direct) = direct {
            return Ok(Typed::condition(direct));
        }
        let (left, right) = self.to_comparison_type(name, left, right)?;
        // DataFusion's comparisons already take -0 as 0, and there is only one NaN.
        let key = |side: Typed| {
            if matches!(side.ty, SqlType::Real | SqlType::Double) { side.expr } else { comparable(&side) }
        };
        Ok(Typed::condition(binary_expr(key(left), operator, key(right))))
    }

    /// The two sides as DataFusion's own comparisons need them: of one type, and [`comparable`]. For IN (SELECT ...).
    pub fn comparison_operands(&self, operator: &str, left: Typed, right: Typed) -> Result<(Expr, Expr)> {
        let (left, right) = self.resolve_unknowns(operator, left, right)?;
        let (left, right) = self.to_comparison_type(operator, left, right)?;
        Ok((comparable(&left), comparable(&right)))
    }

    /// `value IN (list)`. NOT IN is its negation.
    pub fn in_list(&self, value: Typed, list: Vec<Typed>) -> Result<Typed> {
        let is_constant = |item: &Typed| matches!(item.expr, Expr::Literal(..) | Expr::Placeholder(_));
        let (constants, mut others): (Vec<_>, Vec<_>) = list.into_iter().partition(is_constant);
        let types = std::iter::once(&value).chain(&constants).map(|item| &item.ty);
        let mut tests = Vec::new();
        match common_type("IN", types) {
            Ok(ty) if constants.len() > 1 => {
                tests.push(self.among_constants(&value, constants, &without_modifiers(&ty))?)
            }
            _ => others.extend(constants),
        }
        check_copies(&value.expr, tests.len() + others.len())?;
        for other in others {
            tests.push(self.compare(Operator::Eq, value.clone(), other)?.expr);
        }
        Ok(Typed::condition(any_of(tests)))
    }

    /// Tests a value against constants with one hash set, of the value's own type where it can be.
    pub(crate) fn among_constants(&self, value: &Typed, constants: Vec<Typed>, ty: &SqlType) -> Result<Expr> {
        let has_null = constants.iter().any(Typed::is_null);
        let present = constants.into_iter().filter(|constant| !constant.is_null());
        let constants = present.map(|constant| self.for_comparison(constant, ty)).collect::<Result<Vec<_>>>()?;
        let exact =
            |constant| self.floor(constant, &value.ty).filter(|floor| floor.is_exact).map(|floor| lit(floor.value));
        let (key, items) = match constants.iter().map(exact).collect::<Option<Vec<_>>>() {
            Some(items) => (value.expr.clone(), items),
            None => (comparable(&self.for_comparison(value.clone(), ty)?), constants.iter().map(comparable).collect()),
        };
        let found = if items.is_empty() { lit(false) } else { key.in_list(items, false) };
        Ok(if has_null { found.or(lit(ScalarValue::Boolean(None))) } else { found })
    }

    /// Gives a literal or a parameter the type of the other side.
    fn resolve_unknowns(&self, operator: &str, left: Typed, right: Typed) -> Result<(Typed, Typed)> {
        let ty = comparison_type(operator, &left.ty, &right.ty)?;
        let resolve = |side: Typed| if side.ty == SqlType::Unknown { self.implicit(side, &ty) } else { Ok(side) };
        Ok((resolve(left)?, resolve(right)?))
    }

    pub(crate) fn to_comparison_type(&self, operator: &str, left: Typed, right: Typed) -> Result<(Typed, Typed)> {
        let mut ty = comparison_type(operator, &left.ty, &right.ty)?;
        if ty == SqlType::Numeric {
            ty = decimal::holding_both(&left, &right).unwrap_or(ty);
        }
        Ok((self.for_comparison(left, &ty)?, self.for_comparison(right, &ty)?))
    }

    /// A comparison that leaves `value` as it is, since the constant can be put in its terms.
    fn compare_with_constant(&self, value: &Typed, operator: Operator, constant: &Typed) -> Option<Expr> {
        if value.ty == SqlType::Numeric {
            return compare_bare_numeric(&value.expr, operator, constant);
        }
        let floor = self.floor(constant, &value.ty)?;
        let operator = match operator {
            _ if floor.is_exact => operator,
            Operator::Lt | Operator::LtEq => Operator::LtEq,
            Operator::Gt | Operator::GtEq => Operator::Gt,
            _ => return None,
        };
        Some(binary_expr(value.expr.clone(), operator, lit(floor.value)))
    }

    fn floor(&self, constant: &Typed, ty: &SqlType) -> Option<Floor> {
        if let Some(number) = constant.constant_number() {
            let (value, is_exact) = decimal::floor_in(number, ty)?;
            return Some(Floor { value, is_exact });
        }
        let ScalarValue::TimestampMicrosecond(Some(micros), zone) = constant.constant()? else { return None };
        // Where the offset changes, local times are not in the order of their instants.
        let local = match zone {
            Some(_) => self.zone.fixed_offset().and_then(|_| self.zone.to_local(*micros).ok())?,
            None => *micros,
        };
        match ty {
            SqlType::Timestamp(_) => {
                Some(Floor { value: ScalarValue::TimestampMicrosecond(Some(local), None), is_exact: true })
            }
            SqlType::Date => Some(Floor {
                value: ScalarValue::Date32(Some(Timestamp(local).date().0)),
                is_exact: Timestamp(local).time().is_none_or(|time| time.0 == 0),
            }),
            _ => None,
        }
    }
}

fn operator_name(operator: Operator) -> &'static str {
    let names = ["<>", "<", "<=", ">", ">="];
    names.into_iter().find(|name| comparison_operator(name) == Some(operator)).unwrap_or("=")
}

/// The type in which two values are compared.
pub(crate) fn comparison_type(operator: &str, left: &SqlType, right: &SqlType) -> Result<SqlType> {
    use SqlType::*;
    Ok(match (without_modifiers(left), without_modifiers(right)) {
        (Char(_), Char(_) | Varchar(_) | Unknown) | (Varchar(_) | Unknown, Char(_)) => Char(None),
        (Text | Varchar(_) | Char(_) | Unknown, Text | Varchar(_) | Char(_) | Unknown) => Text,
        (Unknown, known) | (known, Unknown) => known,
        (left, right) if left == right => left,
        (Real, other) | (other, Real) if Category::of(&other) == Category::Number => Double,
        (left, right) if can_cast(&left, &right, Coercion::Implicit) => right,
        (left, right) if can_cast(&right, &left, Coercion::Implicit) => left,
        _ => return Err(no_operator(operator, &[left, right])),
    })
}

/// Bare numerics that are equal differ only in their last byte, so they lie between two bounds.
fn compare_bare_numeric(value: &Expr, operator: Operator, constant: &Typed) -> Option<Expr> {
    let encoded = constant.constant_number()?.encode();
    let bound = |last_byte| {
        let mut bytes = encoded.to_vec();
        bytes[NUMERIC_VALUE_BYTES] = last_byte;
        lit(ScalarValue::FixedSizeBinary(NUMERIC_BYTES as i32, Some(bytes)))
    };
    match operator {
        Operator::Lt | Operator::GtEq => Some(binary_expr(value.clone(), operator, bound(u8::MIN))),
        Operator::LtEq | Operator::Gt => Some(binary_expr(value.clone(), operator, bound(u8::MAX))),
        Operator::Eq if matches!(value, Expr::Column(_)) => {
            Some(value.clone().gt_eq(bound(u8::MIN)).and(value.clone().lt_eq(bound(u8::MAX))))
        }
        _ => None,
    }
}
