//! Where in the text an error is.

use datafusion::sql::sqlparser::ast::{Expr, Ident, ObjectName};
use datafusion::sql::sqlparser::tokenizer::Span;
use gridiron_shared::{Error, Result};

/// A part of a statement that an error can point to.
pub(crate) trait Place {
    fn span(self) -> Span;
}

impl Place for Span {
    fn span(self) -> Span {
        self
    }
}

impl Place for &Ident {
    fn span(self) -> Span {
        self.span
    }
}

impl Place for &ObjectName {
    fn span(self) -> Span {
        self.0.first().and_then(|part| part.as_ident()).map_or(Span::empty(), |name| name.span)
    }
}

impl Place for &Expr {
    fn span(self) -> Span {
        start_of(self)
    }
}

pub(crate) trait Locate {
    /// Gives an error this position, unless it already has one.
    fn at(self, place: impl Place) -> Self;
}

impl Locate for Error {
    fn at(mut self, place: impl Place) -> Self {
        if self.position.is_none() {
            self.position = u32::try_from(place.span().start.column).ok().filter(|&position| position > 0);
        }
        self
    }
}

impl<T> Locate for Result<T> {
    fn at(self, place: impl Place) -> Self {
        self.map_err(|error| error.at(place))
    }
}

/// The first token of an expression that the tree has a place for.
fn start_of(mut expr: &Expr) -> Span {
    loop {
        expr = match expr {
            Expr::Identifier(name) => return name.span,
            Expr::CompoundIdentifier(names) => return names.first().map_or(Span::empty(), |name| name.span),
            Expr::Value(value) => return value.span,
            Expr::TypedString(typed) => return typed.value.span,
            Expr::Function(function) => return (&function.name).span(),
            Expr::Case { case_token, .. } => return case_token.0.span,
            Expr::Subquery(query) | Expr::Exists { subquery: query, .. } => {
                return query.body.as_select().map_or(Span::empty(), |select| select.select_token.0.span);
            }
            Expr::Tuple(items) if !items.is_empty() => &items[0],
            Expr::Interval(interval) => &interval.value,
            Expr::BinaryOp { left: first, .. }
            | Expr::AnyOp { left: first, .. }
            | Expr::AllOp { left: first, .. }
            | Expr::AtTimeZone { timestamp: first, .. }
            | Expr::CompoundFieldAccess { root: first, .. }
            | Expr::IsDistinctFrom(first, _)
            | Expr::IsNotDistinctFrom(first, _)
            | Expr::IsNull(first)
            | Expr::IsNotNull(first)
            | Expr::Nested(first)
            | Expr::UnaryOp { expr: first, .. }
            | Expr::Cast { expr: first, .. }
            | Expr::Collate { expr: first, .. }
            | Expr::Between { expr: first, .. }
            | Expr::InList { expr: first, .. }
            | Expr::InSubquery { expr: first, .. }
            | Expr::Like { expr: first, .. }
            | Expr::ILike { expr: first, .. }
            | Expr::SimilarTo { expr: first, .. }
            | Expr::Extract { expr: first, .. }
            | Expr::Substring { expr: first, .. }
            | Expr::Trim { expr: first, .. } => first,
            _ => return Span::empty(),
        }
    }
}
