//! PostgreSQL's rules for which casts exist, and for the type that several values share.

use gridiron_shared::{Result, SqlType, bail};

use crate::numbers::decimal;

/// How willing a cast is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Coercion {
    Implicit,
    Assignment,
    Explicit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Category {
    Boolean,
    Number,
    String,
    DateTime,
    Timespan,
    Array,
    Other,
    Unknown,
}

impl Category {
    pub fn of(ty: &SqlType) -> Category {
        use SqlType::*;
        match ty {
            Boolean => Category::Boolean,
            SmallInt | Integer | BigInt | Real | Double | Decimal { .. } | Numeric => Category::Number,
            Text | Varchar(_) | Char(_) => Category::String,
            Date | Time(_) | Timestamp(_) | TimestampTz(_) => Category::DateTime,
            Interval => Category::Timespan,
            Array(_) => Category::Array,
            Bytea | Uuid => Category::Other,
            Unknown => Category::Unknown,
        }
    }
}

/// Whether the type wins ties within its category.
pub(super) fn is_preferred(ty: &SqlType) -> bool {
    matches!(ty, SqlType::Boolean | SqlType::Double | SqlType::Text | SqlType::TimestampTz(_) | SqlType::Interval)
}

/// The type without its length, precision or scale.
pub fn without_modifiers(ty: &SqlType) -> SqlType {
    match ty {
        SqlType::Decimal { .. } => SqlType::Numeric,
        SqlType::Varchar(_) => SqlType::Varchar(None),
        SqlType::Char(_) => SqlType::Char(None),
        SqlType::Time(_) => SqlType::Time(None),
        SqlType::Timestamp(_) => SqlType::Timestamp(None),
        SqlType::TimestampTz(_) => SqlType::TimestampTz(None),
        SqlType::Array(element) => SqlType::Array(Box::new(without_modifiers(element))),
        _ => ty.clone(),
    }
}

pub fn can_cast(from: &SqlType, to: &SqlType, coercion: Coercion) -> bool {
    needed_coercion(&without_modifiers(from), &without_modifiers(to)).is_some_and(|needed| needed <= coercion)
}

fn needed_coercion(from: &SqlType, to: &SqlType) -> Option<Coercion> {
    use SqlType::*;
    let widths = [SmallInt, Integer, BigInt, Numeric, Real, Double];
    let width = |ty| widths.iter().position(|other| other == ty);
    if let (Some(from), Some(to)) = (width(from), width(to)) {
        return Some(if from <= to { Coercion::Implicit } else { Coercion::Assignment });
    }
    Some(match (from, to) {
        _ if from == to || from.is_string() && to.is_string() => Coercion::Implicit,
        (Unknown, _) | (Date, Timestamp(_)) | (Date | Timestamp(_), TimestampTz(_)) | (Time(_), Interval) => {
            Coercion::Implicit
        }
        (Timestamp(_) | TimestampTz(_), Date | Time(_) | Timestamp(_)) | (Interval, Time(_)) => Coercion::Assignment,
        (Boolean, Integer) | (Integer, Boolean) => Coercion::Explicit,
        (Array(from), Array(to)) => return needed_coercion(from, to),
        _ if to.is_string() => Coercion::Assignment,
        _ if from.is_string() && *to != Unknown => Coercion::Explicit,
        _ => return None,
    })
}

/// The type of the results of `clause` (UNION, CASE, VALUES, ...), or 42804. All unknown gives text.
pub fn common_type<'a>(clause: &str, types: impl IntoIterator<Item = &'a SqlType>) -> Result<SqlType> {
    let types: Vec<&SqlType> = types.into_iter().collect();
    let mut known = types.iter().copied().filter(|ty| **ty != SqlType::Unknown);
    let Some(mut chosen) = known.next() else { return Ok(SqlType::Text) };
    if types.iter().all(|ty| *ty == chosen) {
        return Ok(chosen.clone());
    }
    for ty in known {
        if Category::of(ty) != Category::of(chosen) {
            bail!(DATATYPE_MISMATCH, "{clause} types {} and {} cannot be matched", chosen.name(), ty.name());
        }
        let widens = can_cast(chosen, ty, Coercion::Implicit) && !can_cast(ty, chosen, Coercion::Implicit);
        if widens && !is_preferred(chosen) {
            chosen = ty;
        }
    }
    if let Some(stranger) = types.iter().find(|ty| !can_cast(ty, chosen, Coercion::Implicit)) {
        bail!(CANNOT_COERCE, "{clause} could not convert type {} to {}", stranger.name(), chosen.name());
    }
    let shared = without_modifiers(chosen);
    Ok(if shared == SqlType::Numeric { shared_decimal(&types).unwrap_or(shared) } else { shared })
}

/// Each number keeps its own scale, so they can share a `numeric(p, s)` only if they have the same one.
fn shared_decimal(types: &[&SqlType]) -> Option<SqlType> {
    let (mut precision, scale) = decimal::shape(types.first()?)?;
    for ty in types {
        precision = precision.max(decimal::shape(ty).filter(|shape| shape.1 == scale)?.0);
    }
    Some(SqlType::Decimal { precision, scale })
}
