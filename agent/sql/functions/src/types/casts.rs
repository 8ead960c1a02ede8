//! Builds casts.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, cast, lit};
use gridiron_shared::{Error, Result, SqlType, bail};
use gridiron_values::limits::MAX_SECOND_DECIMALS;
use gridiron_values::{ColumnBuilder, Format, oid};

use super::{Coercion, can_cast, common_type, without_modifiers, without_padding};
use crate::errors::OrOurs;
use crate::kernels::{CATALOG, apply};
use crate::numbers::decimal;
use crate::{Environment, Typed};

impl Environment {
    /// Fails with 42846 if there is no such cast; ask [`can_cast`] first to word the error otherwise.
    pub fn cast(&self, value: Typed, to: &SqlType, coercion: Coercion) -> Result<Typed> {
        if value.ty == *to && (*to != SqlType::Char(None) || coercion != Coercion::Assignment) {
            return Ok(value);
        }
        if !can_cast(&value.ty, to, coercion) {
            bail!(CANNOT_COERCE, "cannot cast type {} to {}", value.ty.name(), to.name());
        }
        if value.is_null() {
            return Ok(Typed::null(to.clone()));
        }
        if value.ty == SqlType::Unknown {
            let known = self.give_type(value, to)?;
            return self.cast(known, to, coercion);
        }
        Ok(Typed::new(self.convert(value, to, coercion)?, to.clone()))
    }

    /// The boolean argument of `clause` (WHERE, AND, ...), or 42804.
    pub fn condition(&self, clause: &str, value: Typed) -> Result<Expr> {
        if !can_cast(&value.ty, &SqlType::Boolean, Coercion::Implicit) {
            bail!(DATATYPE_MISMATCH, "argument of {clause} must be type boolean, not type {}", value.ty.name());
        }
        Ok(self.implicit(value, &SqlType::Boolean)?.expr)
    }

    /// Casts the values to their [`common_type`].
    pub fn unify(&self, clause: &str, values: Vec<Typed>) -> Result<(Vec<Expr>, SqlType)> {
        // A bare NULL has no modifiers to keep, so it need not cost the others theirs.
        let deciding = values.iter().filter(|value| !(value.ty == SqlType::Unknown && value.is_null()));
        let ty = common_type(clause, deciding.map(|value| &value.ty))?;
        let cast = values.into_iter().map(|value| Ok(self.implicit(value, &ty)?.expr));
        Ok((cast.collect::<Result<_>>()?, ty))
    }

    pub(crate) fn implicit(&self, value: Typed, to: &SqlType) -> Result<Typed> {
        self.cast(value, to, Coercion::Implicit)
    }

    /// Casts a value that is only to be compared. Text of type `char` needs no padding for that.
    pub(crate) fn for_comparison(&self, value: Typed, ty: &SqlType) -> Result<Typed> {
        if *ty != SqlType::Char(None) {
            return self.implicit(value, ty);
        }
        Ok(Typed::new(self.cast(value, ty, Coercion::Assignment)?.expr, SqlType::Text))
    }

    /// Takes a value whose context says nothing of its type as text.
    pub(crate) fn known(&self, value: Typed) -> Result<Typed> {
        if value.ty == SqlType::Unknown { self.implicit(value, &SqlType::Text) } else { Ok(value) }
    }

    /// The text that a client would be sent, which for `boolean` and `char(n)` is not what a cast to text gives.
    pub(crate) fn output_text(&self, value: Typed) -> Result<Expr> {
        let value = self.known(value)?;
        if matches!(value.ty, SqlType::Text | SqlType::Varchar(_) | SqlType::Char(None)) {
            return Ok(value.expr);
        }
        Ok(self.through_text("format_value", value.expr, &value.ty, None))
    }

    /// Gives a literal or a parameter the type `to`. It may lack the modifiers, which depend on the coercion.
    fn give_type(&self, value: Typed, to: &SqlType) -> Result<Typed> {
        match value.expr {
            Expr::Placeholder(placeholder) => Ok(Typed::placeholder(placeholder.id, without_modifiers(to))),
            Expr::Literal(ScalarValue::Utf8(Some(text)), _) => {
                let ty = match to {
                    SqlType::Decimal { .. } => to.clone(),
                    SqlType::Char(_) => SqlType::Text,
                    _ => without_modifiers(to),
                };
                let array = ColumnBuilder::single(&ty, &self.value_settings(), Format::Text, Some(text.as_bytes()))?;
                Ok(Typed::literal(ScalarValue::try_from_array(&array, 0).or_ours()?, ty))
            }
            text => self.cast(Typed::new(text, SqlType::Text), &without_modifiers(to), Coercion::Explicit),
        }
    }

    fn convert(&self, value: Typed, to: &SqlType, coercion: Coercion) -> Result<Expr> {
        use SqlType::*;
        Ok(match (&value.ty, to) {
            (_, Text | Varchar(_) | Char(_)) => self.convert_to_string(value, to, coercion)?,
            (Text | Varchar(_) | Char(_), _) => {
                self.through_text("parse_value", self.output_text(value)?, to, Some(to))
            }
            (Array(from), Array(element)) => self.convert_elements(value.expr, from, element, coercion)?,
            (SmallInt, Integer) | (SmallInt | Integer, BigInt) | (SmallInt | Integer | BigInt, Real | Double) => {
                widen(value.expr, to.arrow_type())?
            }
            (Real, Double) => widen(value.expr, to.arrow_type())?,
            (SmallInt | Integer | BigInt | Decimal { .. }, Decimal { .. }) => decimal::rescale(value.expr, to),
            (_, Decimal { .. }) => {
                let bare = self.cast(value, &Numeric, coercion)?.expr;
                apply("numeric_to_decimal", vec![bare, Typed::null(to.clone()).expr])
            }
            (Time(kept), Time(decimals))
            | (Timestamp(kept), Timestamp(decimals))
            | (TimestampTz(kept), TimestampTz(decimals)) => match decimals {
                Some(decimals) if *decimals < kept.unwrap_or(MAX_SECOND_DECIMALS) => {
                    apply("round_seconds", vec![value.expr, lit(i32::from(*decimals))])
                }
                _ => value.expr,
            },
            (_, Time(Some(_)) | Timestamp(Some(_)) | TimestampTz(Some(_))) => {
                self.cast(self.cast(value, &without_modifiers(to), coercion)?, to, coercion)?.expr
            }
            (from, _) => {
                let overload = CATALOG.find_cast(&without_modifiers(from), to);
                let overload = overload.ok_or_else(|| Error::internal(format!("no cast from {from} to {to}")))?;
                self.invoke(overload, vec![value.expr]).expr
            }
        })
    }

    fn convert_to_string(&self, value: Typed, to: &SqlType, coercion: Coercion) -> Result<Expr> {
        if *to == SqlType::Char(None) && coercion != Coercion::Assignment && value.ty.is_string() {
            return self.output_text(value);
        }
        let was_padded = matches!(value.ty, SqlType::Char(_));
        let (mut text, longest) = match value.ty {
            SqlType::Varchar(length) | SqlType::Char(length) => (without_padding(value), length),
            SqlType::Boolean => (apply("boolean_to_text", vec![value.expr]), None),
            _ => (self.output_text(value)?, None),
        };
        if let SqlType::Varchar(Some(length)) | SqlType::Char(Some(length)) = to
            && longest.is_none_or(|longest| longest > *length)
        {
            let truncates = lit(coercion == Coercion::Explicit);
            text = apply("limit_length", vec![text, lit(i64::from(*length)), truncates, lit(to.to_string())]);
        } else if was_padded {
            return Ok(text);
        }
        Ok(if matches!(to, SqlType::Char(_)) { apply("trim_padding", vec![text]) } else { text })
    }

    /// Casts the elements of an array with the kernels that would cast one of them.
    fn convert_elements(&self, array: Expr, from: &SqlType, to: &SqlType, coercion: Coercion) -> Result<Expr> {
        let element = Typed::parameter(1, from.clone());
        let cast = without_padding(self.cast(element, to, coercion)?);
        crate::arrays::map_elements(array, cast)
    }

    /// Calls a kernel that reads or writes the text form of `ty`.
    fn through_text(&self, kernel: &str, value: Expr, ty: &SqlType, result: Option<&SqlType>) -> Expr {
        let settings = self.value_settings();
        let mut arguments = vec![
            value,
            lit(i64::from(oid::type_oid(ty))),
            lit(oid::type_modifier(ty)),
            self.zone_argument(),
            lit(i32::from(settings.extra_float_digits)),
            lit(settings.transaction_time),
        ];
        arguments.extend(result.map(|result| Typed::null(result.clone()).expr));
        apply(kernel, arguments)
    }
}

/// A cast that cannot fail is left to DataFusion, whose rules can see through it.
pub(crate) fn widen(value: Expr, to: DataType) -> Result<Expr> {
    match value {
        Expr::Literal(value, _) => Ok(lit(value.cast_to(&to).or_ours()?)),
        value => Ok(cast(value, to)),
    }
}
