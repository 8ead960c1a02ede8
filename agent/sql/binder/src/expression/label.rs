//! The name of a result column that has no alias.

use datafusion::sql::sqlparser::ast::{self, AccessExpr, BinaryOperator, DataType};

use super::call::trim_function;
use crate::binder::Binder;
use crate::syntax::{catalog_name, identifier, qualified_name, sql_type};

impl Binder<'_> {
    /// The label of an expression that has just been bound.
    pub fn label(&self, expr: &ast::Expr) -> String {
        self.firm_label(expr).or_else(|| fallback_label(expr)).unwrap_or_else(|| "?column?".to_owned())
    }

    /// A label that shows through a cast or a CASE around it.
    fn firm_label(&self, expr: &ast::Expr) -> Option<String> {
        use ast::Expr as E;
        let label = match expr {
            E::Identifier(name) => return Some(identifier(name)),
            E::CompoundIdentifier(names) => return names.last().map(identifier),
            E::Function(function) => return qualified_name(&function.name).ok().map(|(_, name)| name),
            E::Nested(inner) | E::Cast { expr: inner, .. } | E::Collate { expr: inner, .. } => {
                return self.firm_label(inner);
            }
            E::Case { else_result, .. } => return self.firm_label(else_result.as_ref()?),
            E::CompoundFieldAccess { root, access_chain } => {
                return match access_chain.iter().rfind(|access| matches!(access, AccessExpr::Dot(_))) {
                    Some(AccessExpr::Dot(field)) => self.firm_label(field),
                    _ => self.firm_label(root),
                };
            }
            E::Subquery(query) => {
                let mut labels = self.level.subquery_labels.iter().rev();
                return labels.find(|(bound, _)| **bound == **query).map(|(_, label)| label.clone());
            }
            E::Exists { negated: false, .. } => "exists",
            E::Array(_) => "array",
            E::AtTimeZone { .. } => "timezone",
            E::Extract { .. } => "extract",
            E::Overlay { .. } => "overlay",
            E::Position { .. } => "position",
            E::Substring { .. } => "substring",
            E::Trim { trim_where, .. } => trim_function(trim_where),
            E::BinaryOp { op: BinaryOperator::Overlaps, .. } => "overlaps",
            _ => return None,
        };
        Some(label.to_owned())
    }
}

fn fallback_label(expr: &ast::Expr) -> Option<String> {
    match expr {
        ast::Expr::Nested(inner) | ast::Expr::Collate { expr: inner, .. } => fallback_label(inner),
        ast::Expr::Case { .. } => Some("case".to_owned()),
        ast::Expr::Interval(_) => Some("interval".to_owned()),
        ast::Expr::Cast { data_type, .. } | ast::Expr::TypedString(ast::TypedString { data_type, .. }) => {
            match data_type {
                DataType::Custom(name, _) => qualified_name(name).ok().map(|(_, name)| name),
                _ => sql_type(data_type).ok().map(|ty| catalog_name(&ty)),
            }
        }
        _ => None,
    }
}
