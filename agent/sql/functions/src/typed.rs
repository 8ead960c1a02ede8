//! An expression with its SQL type, and the literals and parameters from which expressions start.

use std::sync::Arc;

use datafusion::arrow::datatypes::Field;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr::Placeholder;
use gridiron_shared::types::NUMERIC_BYTES;
use gridiron_shared::{Result, SqlType, bail};
use gridiron_values::{Numeric, oid};

use crate::errors::OrOurs;
use crate::limits::MAX_REPEATED_EXPRESSION_PARTS;
use crate::numbers::decimal;

/// An expression whose Arrow type is `ty.arrow_type()`.
#[derive(Clone, Debug, PartialEq)]
pub struct Typed {
    pub expr: Expr,
    pub ty: SqlType,
}

impl Typed {
    pub fn new(expr: Expr, ty: SqlType) -> Self {
        Typed { expr, ty }
    }

    pub fn literal(value: ScalarValue, ty: SqlType) -> Self {
        Typed::new(Expr::Literal(value, None), ty)
    }

    /// The NULL of a type; a bare NULL is of type `Unknown`.
    pub fn null(ty: SqlType) -> Self {
        let value = ScalarValue::try_new_null(&ty.arrow_type()).expect("every SQL type's Arrow type has a NULL");
        Typed::literal(value, ty)
    }

    /// A quoted literal, which takes its type from its context.
    pub fn string(text: impl Into<String>) -> Self {
        Typed::literal(ScalarValue::Utf8(Some(text.into())), SqlType::Unknown)
    }

    pub fn boolean(value: bool) -> Self {
        Typed::literal(value.into(), SqlType::Boolean)
    }

    /// A number as written, perhaps with a minus sign: integer, bigint or numeric.
    pub fn number(text: &str) -> Result<Self> {
        if let Ok(value) = text.parse() {
            return Ok(Typed::integer(value));
        }
        if let Ok(value) = text.parse::<i64>() {
            return Ok(Typed::literal(value.into(), SqlType::BigInt));
        }
        let value = Numeric::parse(text)?;
        Ok(decimal::literal(value).unwrap_or_else(|| Typed::numeric(value)))
    }

    /// The placeholder `$number`. One of type `Unknown` has no field, and gains one (and a type) when it is coerced.
    pub fn parameter(number: usize, ty: SqlType) -> Self {
        Typed::placeholder(format!("${number}"), ty)
    }

    /// The value, if the expression is a constant.
    pub fn constant(&self) -> Option<&ScalarValue> {
        self.expr.as_literal()
    }

    /// The field is named by the type's OID, since several SQL types share an Arrow type.
    pub(crate) fn placeholder(id: String, ty: SqlType) -> Self {
        let field = (ty != SqlType::Unknown).then(|| Field::new(oid::type_oid(&ty).to_string(), ty.arrow_type(), true));
        Typed::new(Expr::Placeholder(Placeholder::new_with_field(id, field.map(Arc::new))), ty)
    }

    pub(crate) fn text(text: impl Into<String>) -> Self {
        Typed::literal(ScalarValue::Utf8(Some(text.into())), SqlType::Text)
    }

    pub(crate) fn integer(value: i32) -> Self {
        Typed::literal(value.into(), SqlType::Integer)
    }

    pub(crate) fn numeric(value: Numeric) -> Self {
        let bytes = value.encode().to_vec();
        Typed::literal(ScalarValue::FixedSizeBinary(NUMERIC_BYTES as i32, Some(bytes)), SqlType::Numeric)
    }

    pub(crate) fn condition(expr: Expr) -> Self {
        Typed::new(expr, SqlType::Boolean)
    }

    pub(crate) fn is_null(&self) -> bool {
        self.constant().is_some_and(ScalarValue::is_null)
    }

    pub(crate) fn has_placeholder(&self) -> bool {
        self.expr.exists(|expr| Ok(matches!(expr, Expr::Placeholder(_)))).unwrap_or(false)
    }

    pub(crate) fn constant_text(&self) -> Option<&str> {
        self.constant()?.try_as_str()?
    }

    /// The value of a constant integer or numeric.
    pub(crate) fn constant_number(&self) -> Option<Numeric> {
        match (self.constant()?, &self.ty) {
            (ScalarValue::Decimal128(value, _, scale), _) => Numeric::new((*value)?, *scale as u8).ok(),
            (ScalarValue::FixedSizeBinary(_, bytes), SqlType::Numeric) => Some(Numeric::decode(bytes.as_ref()?)),
            _ => self.constant_integer().map(Numeric::from),
        }
    }

    pub(crate) fn constant_integer(&self) -> Option<i64> {
        match self.constant()? {
            ScalarValue::Int16(value) => value.map(i64::from),
            ScalarValue::Int32(value) => value.map(i64::from),
            ScalarValue::Int64(value) => *value,
            _ => None,
        }
    }
}

/// The type that a placeholder was given or has taken from its context.
pub fn parameter_type(placeholder: &Placeholder) -> Option<SqlType> {
    oid::type_from_oid(placeholder.field.as_ref()?.name().parse().ok()?, -1)
}

/// Refuses to repeat an expression that is large, since copies of copies grow exponentially with nesting.
pub(crate) fn check_copies(expr: &Expr, copies: usize) -> Result<()> {
    let mut parts = 0;
    let too_many = expr.exists(|_| {
        parts += copies;
        Ok(parts > MAX_REPEATED_EXPRESSION_PARTS)
    });
    if copies > 1 && too_many.or_ours()? {
        bail!(STATEMENT_TOO_COMPLEX, "an expression would repeat more than {MAX_REPEATED_EXPRESSION_PARTS} parts");
    }
    Ok(())
}
