//! Constants, and the words that stand for values.

use std::borrow::Cow;

use datafusion::common::ScalarValue;
use datafusion::sql::sqlparser::ast::{self, DateTimeField, UnaryOperator, Value};
use gridiron_functions::{Coercion, Typed};
use gridiron_shared::{Error, Result, SqlType, bail};
use gridiron_values::{IntervalField, parse_interval};

use super::without_parentheses;
use crate::binder::Binder;
use crate::syntax::{Locate, identifier, second_decimals, sql_type};

/// The text of a number with its sign, which is part of it: -2147483648 is an integer.
pub(crate) fn signed_number(expr: &ast::Expr) -> Option<Cow<'_, str>> {
    match without_parentheses(expr) {
        ast::Expr::Value(ast::ValueWithSpan { value: Value::Number(digits, _), .. }) => Some(digits.into()),
        ast::Expr::UnaryOp { op: UnaryOperator::Minus, expr } => {
            let number = signed_number(expr)?;
            let is_zero = number.bytes().all(|byte| matches!(byte, b'0' | b'.'));
            Some(match number.strip_prefix('-') {
                Some(digits) => digits.to_owned().into(),
                None if is_zero => number,
                None => format!("-{number}").into(),
            })
        }
        _ => None,
    }
}

pub(crate) fn is_default_keyword(expr: &ast::Expr) -> bool {
    let ast::Expr::Identifier(name) = without_parentheses(expr) else { return false };
    name.quote_style.is_none() && name.value.eq_ignore_ascii_case("default")
}

impl<'a> Binder<'a> {
    /// An expression that is about to become a `to`. A number such as 1e300 can be a float, though not a numeric.
    pub fn expression_for(&mut self, expr: &'a ast::Expr, to: &SqlType) -> Result<Typed> {
        match (to, signed_number(expr)) {
            (SqlType::Real | SqlType::Double, Some(number)) if Typed::number(&number).is_err() => {
                self.cast(Typed::string(number), &SqlType::Double, Coercion::Implicit).at(expr)
            }
            _ => self.expression(expr),
        }
    }

    pub(super) fn bare_name(&mut self, name: &ast::Ident) -> Result<Typed> {
        match identifier(name).as_str() {
            "default" if name.quote_style.is_none() => bail!(SYNTAX_ERROR, "DEFAULT is not allowed in this context"),
            "current_role" if name.quote_style.is_none() => self.environment.call("current_user", Vec::new()),
            "current_schema" if name.quote_style.is_none() => self.environment.call("current_schema", Vec::new()),
            _ => self.column_reference(std::slice::from_ref(name)),
        }
    }

    pub(super) fn literal(&mut self, value: &Value) -> Result<Typed> {
        match value {
            Value::Number(digits, _) => Typed::number(digits),
            Value::SingleQuotedString(text) => Ok(Typed::string(text)),
            Value::Boolean(value) => Ok(Typed::boolean(*value)),
            Value::Null => Ok(Typed::null(SqlType::Unknown)),
            Value::Placeholder(name) => self.parameters.get(name),
            _ => bail!(SYNTAX_ERROR, "syntax error at or near \"{value}\""),
        }
    }

    pub(super) fn typed_string(&mut self, typed: &ast::TypedString) -> Result<Typed> {
        let ast::TypedString { data_type, value, uses_odbc_syntax: _ } = typed;
        let to = match data_type {
            // Only here does a bare `char` not mean one character.
            ast::DataType::Char(None) | ast::DataType::Character(None) => SqlType::Char(None),
            _ => sql_type(data_type)?,
        };
        self.cast(Typed::string(string_constant(&value.value)?), &to, Coercion::Explicit)
    }

    pub(super) fn interval(&mut self, interval: &ast::Interval) -> Result<Typed> {
        let ast::Interval { value, leading_field, leading_precision, last_field, fractional_seconds_precision } =
            interval;
        let ast::Expr::Value(text) = &**value else { bail!(SYNTAX_ERROR, "INTERVAL must be followed by a string") };
        let fields = match leading_field {
            Some(first) => Some((interval_field(first)?, interval_field(last_field.as_ref().unwrap_or(first))?)),
            None => None,
        };
        // The standard's precision of a leading field only bounds its digits, but that of SECOND is its decimals.
        let of_seconds = leading_precision.filter(|_| *leading_field == Some(DateTimeField::Second));
        let decimals = second_decimals(fractional_seconds_precision.or(of_seconds));
        let value = parse_interval(string_constant(&text.value)?, fields, decimals)?;
        Ok(Typed::literal(ScalarValue::IntervalMonthDayNano(Some(value)), SqlType::Interval))
    }
}

fn string_constant(value: &Value) -> Result<&str> {
    match value {
        Value::SingleQuotedString(text) => Ok(text),
        _ => bail!(SYNTAX_ERROR, "syntax error at or near \"{value}\""),
    }
}

fn interval_field(field: &DateTimeField) -> Result<IntervalField> {
    Ok(match field {
        DateTimeField::Year => IntervalField::Year,
        DateTimeField::Month => IntervalField::Month,
        DateTimeField::Day => IntervalField::Day,
        DateTimeField::Hour => IntervalField::Hour,
        DateTimeField::Minute => IntervalField::Minute,
        DateTimeField::Second => IntervalField::Second,
        _ => return Err(Error::unsupported(format_args!("{field} after an interval's string"))),
    })
}
