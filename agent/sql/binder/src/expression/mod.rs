//! Binds expressions: resolves their names, and has `gridiron_functions` type their operators and calls.

mod aggregate;
mod call;
mod comparison;
mod label;
mod literal;
mod subquery;
mod window;

pub(crate) use call::{plain_arguments, row_items};
use datafusion::logical_expr::Expr;
use datafusion::sql::sqlparser::ast::{self, AccessExpr, BinaryOperator, CastKind, Subscript, UnaryOperator};
use gridiron_functions::{Coercion, PatternSyntax, Typed};
use gridiron_shared::{Error, Result, SqlType, bail};
pub(crate) use literal::{is_default_keyword, signed_number};
pub(crate) use window::NamedWindows;

use crate::algebra::{column, for_each_part, negation};
use crate::binder::{Binder, Clause, with_stack};
use crate::deferred::Deferred;
use crate::limits::{MAX_COPIED_EXPRESSION_PARTS, too_many_copies};
use crate::syntax::{Locate, qualified_name, refuse, sql_type};

pub(crate) fn boolean(expr: Expr) -> Typed {
    Typed::new(expr, SqlType::Boolean)
}

pub(crate) fn is_number(ty: &SqlType) -> bool {
    ty.is_integer() || matches!(ty, SqlType::Real | SqlType::Double | SqlType::Decimal { .. } | SqlType::Numeric)
}

fn negated_if(negated: bool, condition: Expr) -> Typed {
    boolean(if negated { negation(condition) } else { condition })
}

pub(crate) fn without_parentheses(mut expr: &ast::Expr) -> &ast::Expr {
    while let ast::Expr::Nested(inner) = expr {
        expr = inner;
    }
    expr
}

impl<'a> Binder<'a> {
    pub fn expression(&mut self, expr: &'a ast::Expr) -> Result<Typed> {
        let value = with_stack(|| self.any_expression(expr)).at(expr)?;
        self.parameters.learn(&value.expr);
        Ok(value)
    }

    pub fn expressions(&mut self, exprs: impl IntoIterator<Item = &'a ast::Expr>) -> Result<Vec<Typed>> {
        exprs.into_iter().map(|expr| self.expression(expr)).collect()
    }

    /// The boolean argument of `clause`.
    pub fn condition(&mut self, clause: &str, expr: &'a ast::Expr) -> Result<Expr> {
        let value = self.expression(expr)?;
        let condition = self.environment.condition(clause, value).at(expr)?;
        self.parameters.learn(&condition);
        Ok(condition)
    }

    fn any_expression(&mut self, expr: &'a ast::Expr) -> Result<Typed> {
        use ast::Expr as E;
        match expr {
            E::Identifier(name) => self.bare_name(name),
            E::CompoundIdentifier(parts) => self.column_reference(parts),
            E::Nested(inner) => self.expression(inner),
            E::Value(value) => self.literal(&value.value),
            E::TypedString(typed) => self.typed_string(typed),
            E::Interval(interval) => self.interval(interval),
            E::UnaryOp { op, expr: operand } => match signed_number(expr) {
                Some(number) => Typed::number(&number),
                None => self.unary(op, operand),
            },
            E::BinaryOp { left, op, right } => self.binary(left, op, right),
            E::IsNull(value) => self.null_test(value, Expr::is_null),
            E::IsNotNull(value) => self.null_test(value, Expr::is_not_null),
            E::IsTrue(value) => Ok(boolean(self.condition("IS TRUE", value)?.is_true())),
            E::IsNotTrue(value) => Ok(boolean(self.condition("IS NOT TRUE", value)?.is_not_true())),
            E::IsFalse(value) => Ok(boolean(self.condition("IS FALSE", value)?.is_false())),
            E::IsNotFalse(value) => Ok(boolean(self.condition("IS NOT FALSE", value)?.is_not_false())),
            E::IsUnknown(value) => Ok(boolean(self.condition("IS UNKNOWN", value)?.is_null())),
            E::IsNotUnknown(value) => Ok(boolean(self.condition("IS NOT UNKNOWN", value)?.is_not_null())),
            E::IsDistinctFrom(left, right) => self.operator(left, "IS DISTINCT FROM", right),
            E::IsNotDistinctFrom(left, right) => self.operator(left, "IS NOT DISTINCT FROM", right),
            E::Between { expr, negated, low, high } => self.between(expr, *negated, low, high),
            E::InList { expr, list, negated } => Ok(negated_if(*negated, self.in_list(expr, list)?)),
            E::Like { negated, any, expr, pattern, escape_char } => {
                self.like(PatternSyntax::Like, [*negated, *any], [expr, pattern], escape_char)
            }
            E::ILike { negated, any, expr, pattern, escape_char } => {
                self.like(PatternSyntax::ILike, [*negated, *any], [expr, pattern], escape_char)
            }
            E::SimilarTo { negated, expr, pattern, escape_char } => {
                self.like(PatternSyntax::SimilarTo, [*negated, false], [expr, pattern], escape_char)
            }
            E::AnyOp { left, compare_op, right, is_some: _ } => {
                self.quantified(left, &operator_name(compare_op)?, right, false)
            }
            E::AllOp { left, compare_op, right } => self.quantified(left, &operator_name(compare_op)?, right, true),
            E::InSubquery { expr: left, subquery, negated } => {
                let any = self.remembering(expr, |binder| binder.any_row(left, "=", subquery, false))?;
                Ok(negated_if(*negated, any.expr))
            }
            E::Exists { subquery, negated } => {
                Ok(negated_if(*negated, self.remembering(expr, |binder| binder.exists(subquery))?.expr))
            }
            E::Subquery(query) => self.remembering(expr, |binder| binder.scalar_subquery(query)),
            E::Cast { kind, expr, data_type, array, format } => {
                let is_foreign = !matches!(kind, CastKind::Cast | CastKind::DoubleColon) || format.is_some();
                refuse([(is_foreign, "this form of CAST")])?;
                let to = sql_type(data_type)?;
                self.explicit_cast(expr, &if *array { SqlType::Array(Box::new(to)) } else { to })
            }
            E::Case { case_token: _, end_token: _, operand, conditions, else_result } => {
                self.without_sets("CASE", |binder| binder.case(operand.as_deref(), conditions, else_result.as_deref()))
            }
            E::Collate { expr, collation } => self.collate(expr, collation),
            E::Array(array) => self.array(array, None),
            E::CompoundFieldAccess { root, access_chain } => self.subscripted(root, access_chain),
            E::Function(function) => self.function(function),
            _ => self.special_call(expr),
        }
    }

    fn unary(&mut self, op: &UnaryOperator, operand: &'a ast::Expr) -> Result<Typed> {
        if *op == UnaryOperator::Not {
            return Ok(boolean(negation(self.condition("NOT", operand)?)));
        }
        let operand = self.expression(operand)?;
        self.environment.unary(&op.to_string(), operand)
    }

    fn binary(&mut self, left: &'a ast::Expr, op: &BinaryOperator, right: &'a ast::Expr) -> Result<Typed> {
        match op {
            BinaryOperator::And => Ok(boolean(self.condition("AND", left)?.and(self.condition("AND", right)?))),
            BinaryOperator::Or => Ok(boolean(self.condition("OR", left)?.or(self.condition("OR", right)?))),
            BinaryOperator::Overlaps => match (row_items(left), row_items(right)) {
                (Some(left), Some(right)) if left.len() == 2 && right.len() == 2 => {
                    self.call("overlaps", left.into_iter().chain(right))
                }
                _ => bail!(SYNTAX_ERROR, "each side of OVERLAPS must be a pair of values"),
            },
            _ => self.operator(left, &operator_name(op)?, right),
        }
    }

    fn explicit_cast(&mut self, expr: &'a ast::Expr, to: &SqlType) -> Result<Typed> {
        let value = match (without_parentheses(expr), to) {
            (ast::Expr::Array(array), SqlType::Array(element)) => self.array(array, Some(element))?,
            _ => self.expression_for(expr, to)?,
        };
        self.cast(value, to, Coercion::Explicit)
    }

    fn array(&mut self, array: &'a ast::Array, element_type: Option<&SqlType>) -> Result<Typed> {
        let is_array = |element: &ast::Expr| matches!(element, ast::Expr::Array(_));
        refuse([(array.elem.iter().any(is_array), "an array of several dimensions")])?;
        if !array.named {
            bail!(SYNTAX_ERROR, "syntax error at or near \"[\"");
        }
        let elements = self.expressions(&array.elem)?;
        self.environment.array(elements, element_type)
    }

    fn subscripted(&mut self, root: &'a ast::Expr, chain: &'a [AccessExpr]) -> Result<Typed> {
        let name_of = |expr: &ast::Expr| if let ast::Expr::Identifier(name) = expr { Some(name.clone()) } else { None };
        let dotted = |access: &AccessExpr| if let AccessExpr::Dot(part) = access { name_of(part) } else { None };
        let names: Vec<_> = name_of(root).into_iter().chain(chain.iter().map_while(dotted)).collect();
        let (array, rest) = match name_of(root) {
            Some(_) => (self.column_reference(&names)?, &chain[names.len() - 1..]),
            None => (self.expression(root)?, chain),
        };
        match rest {
            [AccessExpr::Subscript(Subscript::Index { index })] => {
                let index = self.expression(index)?;
                self.environment.subscript(array, index)
            }
            [AccessExpr::Subscript(Subscript::Slice { lower_bound, upper_bound, stride: None })] => {
                let (from, to) = (self.expressions(lower_bound)?.pop(), self.expressions(upper_bound)?.pop());
                self.environment.slice(array, from, to)
            }
            [AccessExpr::Subscript(_), ..] => Err(Error::unsupported("an array of several dimensions")),
            _ => Err(Error::unsupported("selecting a field of a value")),
        }
    }

    /// Text is compared by its bytes, so only the collations that do the same are known.
    fn collate(&mut self, expr: &'a ast::Expr, collation: &ast::ObjectName) -> Result<Typed> {
        let (value, (_, name)) = (self.expression(expr)?, qualified_name(collation)?);
        if !value.ty.is_string() && value.ty != SqlType::Unknown {
            bail!(DATATYPE_MISMATCH, "collations are not supported by type {}", value.ty.name());
        }
        match name.as_str() {
            "C" | "POSIX" | "default" | "ucs_basic" => Ok(value),
            _ => Err(Error::unsupported(format_args!("collation \"{name}\"")).at(collation)),
        }
    }

    fn case(
        &mut self,
        operand: Option<&'a ast::Expr>,
        arms: &'a [ast::CaseWhen],
        otherwise: Option<&'a ast::Expr>,
    ) -> Result<Typed> {
        let operand = match self.expressions(operand)?.pop() {
            Some(operand) => Some(self.settled(operand).and_then(|operand| self.evaluated_once(operand))?),
            None => None,
        };
        let mut bound = Vec::new();
        for ast::CaseWhen { condition, result } in arms {
            let condition = match &operand {
                None => self.condition("CASE/WHEN", condition)?,
                Some(operand) => {
                    let (operand, value) = (self.copy(operand)?, self.expression(condition)?);
                    self.environment.binary("=", operand, value).at(condition)?.expr
                }
            };
            bound.push((condition, self.expression(result)?));
        }
        let otherwise = self.expressions(otherwise)?.pop();
        self.environment.case(bound, otherwise)
    }

    /// Refuses a set-returning function inside a construct that may skip its arguments.
    fn without_sets(&mut self, construct: &str, bind: impl FnOnce(&mut Self) -> Result<Typed>) -> Result<Typed> {
        let sets_before = self.level.calls.sets;
        let value = bind(self)?;
        if self.level.calls.sets > sets_before {
            bail!(FEATURE_NOT_SUPPORTED, "set-returning functions are not allowed in {construct}");
        }
        Ok(value)
    }

    /// A value whose copies all give the same result for a row.
    fn evaluated_once(&mut self, value: Typed) -> Result<Typed> {
        if !value.expr.is_volatile() {
            return Ok(value);
        }
        if let Clause::Standalone(clause) = self.level.clause {
            return Err(Error::unsupported(format_args!("comparing a volatile value several times in a {clause}")));
        }
        Ok(Typed::new(column(&self.defer("value", Deferred::Shared(value.expr))), value.ty))
    }

    /// Copies inside copies grow exponentially, so they are counted.
    pub fn copy(&mut self, value: &Typed) -> Result<Typed> {
        for_each_part(&value.expr, |_| self.copied_parts += 1);
        if self.copied_parts > MAX_COPIED_EXPRESSION_PARTS {
            return Err(too_many_copies());
        }
        Ok(value.clone())
    }
}

/// The operator as PostgreSQL spells it.
fn operator_name(op: &BinaryOperator) -> Result<String> {
    let BinaryOperator::PGCustomBinaryOperator(parts) = op else { return Ok(op.to_string()) };
    match &parts[..] {
        [name] => Ok(name.clone()),
        [schema, name] if schema.eq_ignore_ascii_case("pg_catalog") => Ok(name.clone()),
        _ => bail!(UNDEFINED_FUNCTION, "operator does not exist: {}", parts.join(".")),
    }
}
