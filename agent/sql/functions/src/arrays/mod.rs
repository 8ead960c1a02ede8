//! Arrays of one dimension, whose first subscript is 1.

mod functions;
mod lists;

use datafusion::arrow::array::Array;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{Expr, ExprSchemable, Operator, lit};
use gridiron_shared::{Error, Result, SqlState, SqlType, bail};

pub(crate) use lists::{Elements, build_lists, element_type, list_type};

use crate::balance::any_of;
use crate::calls::{no_function, no_operator};
use crate::comparison::{comparison_operator, comparison_type};
use crate::environment::awaiting_parameters;
use crate::errors::OrOurs;
use crate::kernels::{Catalog, apply};
use crate::typed::check_copies;
use crate::types::{widen, without_modifiers, without_padding};
use crate::{Coercion, Environment, Typed, common_type};

pub(crate) fn register(catalog: &mut Catalog) {
    functions::register(catalog);
}

pub(crate) fn array_of(element: SqlType) -> Result<SqlType> {
    if matches!(element, SqlType::Array(_)) {
        return Err(Error::unsupported("an array of more than one dimension"));
    }
    Ok(SqlType::Array(Box::new(element)))
}

pub(crate) fn element_of(array: &Typed) -> Option<&SqlType> {
    if let SqlType::Array(element) = &array.ty { Some(element) } else { None }
}

impl Environment {
    /// `ARRAY[elements]`. `element_type` is that of a cast written around it, which `ARRAY[]` needs.
    pub fn array(&self, elements: Vec<Typed>, element_type: Option<&SqlType>) -> Result<Typed> {
        for element in &elements {
            array_of(element.ty.clone())?;
        }
        let (elements, ty): (Vec<Expr>, _) = match element_type {
            Some(ty) => {
                let cast = elements.into_iter().map(|element| Ok(self.cast(element, ty, Coercion::Explicit)?.expr));
                (cast.collect::<Result<_>>()?, ty.clone())
            }
            None if elements.is_empty() => bail!(INDETERMINATE_DATATYPE, "cannot determine type of empty array"),
            None => self.unify("ARRAY", elements)?,
        };
        let mut elements: Vec<Expr> =
            elements.into_iter().map(|element| without_padding(Typed::new(element, ty.clone()))).collect();
        let ty = array_of(ty)?;
        elements.push(Typed::null(ty.clone()).expr);
        Ok(Typed::new(apply("array", elements), ty))
    }

    /// `array[index]`.
    pub fn subscript(&self, array: Typed, index: Typed) -> Result<Typed> {
        let element = subscripted(&array)?.clone();
        Ok(Typed::new(apply("subscript", vec![array.expr, self.array_index(index)?]), element))
    }

    /// `array[from:to]`.
    pub fn slice(&self, array: Typed, from: Option<Typed>, to: Option<Typed>) -> Result<Typed> {
        subscripted(&array)?;
        let from = self.array_index(from.unwrap_or(Typed::integer(1)))?;
        let to = self.array_index(to.unwrap_or(Typed::integer(i32::MAX)))?;
        Ok(Typed::new(apply("slice", vec![array.expr, from, to]), array.ty))
    }

    fn array_index(&self, index: Typed) -> Result<Expr> {
        if !crate::can_cast(&index.ty, &SqlType::Integer, Coercion::Assignment) {
            bail!(DATATYPE_MISMATCH, "array subscript must have type integer");
        }
        Ok(self.cast(index, &SqlType::Integer, Coercion::Assignment)?.expr)
    }

    /// `value operator ANY (array)`, or ALL.
    pub fn quantified(&self, operator: &str, value: Typed, array: Typed, all: bool) -> Result<Typed> {
        let comparison = comparison_operator(operator);
        let element = match &array.ty {
            SqlType::Array(element) => element,
            SqlType::Unknown => &SqlType::Unknown,
            _ => bail!(WRONG_OBJECT_TYPE, "op ANY/ALL (array) requires array on right side"),
        };
        let ty = comparison_type(operator, &value.ty, element)?;
        let array = self.implicit(array, &array_of(ty.clone())?)?;
        let test = match (constant_elements(&array, &ty)?, comparison) {
            _ if array.is_null() => return Ok(Typed::null(SqlType::Boolean)),
            (Some(items), Some(Operator::Eq)) if !all => self.among_constants(&value, items, &ty)?,
            (Some(items), Some(Operator::NotEq)) if all => !self.among_constants(&value, items, &ty)?,
            (_, Some(comparison)) => {
                let value = self.for_comparison(value, &ty)?.expr;
                apply("quantified", vec![value, array.expr, lit(comparison.to_string()), lit(all)])
            }
            (Some(items), None) => {
                check_copies(&value.expr, items.len())?;
                let test = |item| self.condition("ANY/ALL", self.binary(operator, value.clone(), item)?);
                let tests = items.into_iter().map(|item| Ok(if all { !test(item)? } else { test(item)? }));
                let any = any_of(tests.collect::<Result<_>>()?);
                if all { !any } else { any }
            }
            (None, None) => {
                let unsupported = || Error::unsupported(format!("{operator} with ANY or ALL of an array that varies"));
                return awaiting_parameters(&[&self.known(value)?, &array], SqlType::Boolean).ok_or_else(unsupported);
            }
        };
        Ok(Typed::condition(test))
    }

    /// `||`, `@>`, `<@` or `&&`, with an array on at least one side.
    pub(crate) fn array_operator(&self, operator: &str, left: Typed, right: Typed) -> Result<Typed> {
        let refusal = no_operator(operator, &[&left.ty, &right.ty]);
        let as_array = |side: Typed| match side.ty {
            SqlType::Array(_) | SqlType::Unknown => Ok(side),
            _ if operator == "||" => self.array(vec![side], None),
            _ => Err(refusal.clone()),
        };
        let (left, right) = (as_array(left)?, as_array(right)?);
        common_type(operator, [&left.ty, &right.ty]).map_err(|_| refusal.clone())?;
        let (mut sides, ty) = self.unify(operator, vec![left, right])?;
        if operator == "<@" {
            sides.reverse();
        }
        Ok(match operator {
            "||" => Typed::new(apply("array_cat", sides), ty),
            _ => Typed::condition(apply(if operator == "&&" { "array_overlaps" } else { "array_contains" }, sides)),
        })
    }

    pub(crate) fn array_function(&self, name: &str, arguments: &[Typed]) -> Result<Option<Typed>> {
        use SqlType::{Integer, Text};
        let cast = |parameters: &[SqlType]| self.arguments_as(name, arguments, parameters);
        let array = || match arguments.first().map(|array| &array.ty) {
            Some(ty @ SqlType::Array(_)) => Ok(ty.clone()),
            Some(SqlType::Unknown) => {
                bail!(DATATYPE_MISMATCH, "could not determine polymorphic type because input has type unknown")
            }
            _ => Err(no_function(name, arguments)),
        };
        let (expr, ty) = match (name, arguments) {
            ("cardinality", _) => (apply(name, cast(&[array()?])?), Integer),
            ("array_length" | "array_upper", _) => (apply("array_length", cast(&[array()?, Integer])?), Integer),
            ("array_lower", _) => (apply(name, cast(&[array()?, Integer])?), Integer),
            ("array_ndims", _) => (apply("array_lower", [cast(&[array()?])?, vec![lit(1)]].concat()), Integer),
            ("array_dims", _) => (apply(name, cast(&[array()?])?), Text),
            ("trim_array", _) => (apply(name, cast(&[array()?, Integer])?), array()?),
            ("array_to_string", [elements, ..]) => {
                let mut arguments = cast(&[array()?, Text, Text][..arguments.len().clamp(2, 3)])?;
                let element = Typed::parameter(1, element_of(elements).cloned().unwrap_or(Text));
                arguments[0] = map_elements(elements.expr.clone(), self.output_text(element)?)?;
                (apply(name, arguments), Text)
            }
            ("string_to_array", _) => {
                (apply(name, cast(&[Text, Text, Text][..arguments.len().clamp(2, 3)])?), array_of(Text)?)
            }
            ("array_cat", [left, right]) if element_of(left).or(element_of(right)).is_some() => {
                return self.array_operator("||", left.clone(), right.clone()).map(Some);
            }
            ("array_append", [_, _]) | ("array_remove", [_, _]) | ("array_replace", [_, _, _]) => {
                self.with_elements(name, arguments, 0)?
            }
            ("array_prepend", [_, _]) => self.with_elements(name, arguments, 1)?,
            ("array_position", [_, _]) => (self.with_elements(name, arguments, 0)?.0, Integer),
            ("array_positions", [_, _]) => (self.with_elements(name, arguments, 0)?.0, array_of(Integer)?),
            _ => return Ok(None),
        };
        Ok(Some(Typed::new(expr, ty)))
    }

    /// Calls a function of one array and some values, all cast to share a type of element.
    fn with_elements(&self, name: &str, arguments: &[Typed], array_at: usize) -> Result<(Expr, SqlType)> {
        let types = arguments
            .iter()
            .enumerate()
            .map(|(at, value)| element_of(value).filter(|_| at == array_at).unwrap_or(&value.ty));
        let element = without_modifiers(&common_type(name, types).map_err(|_| no_function(name, arguments))?);
        let array = array_of(element.clone())?;
        let mut parameters = vec![element; arguments.len()];
        parameters[array_at] = array.clone();
        let cast = self.arguments_as(name, arguments, &parameters)?.into_iter().zip(parameters);
        let mut arguments: Vec<Expr> = cast.map(|(value, ty)| without_padding(Typed::new(value, ty))).collect();
        arguments.swap(0, array_at);
        Ok((apply(name, arguments), array))
    }
}

fn subscripted(array: &Typed) -> Result<&SqlType> {
    element_of(array).ok_or_else(|| {
        let message = format!("cannot subscript type {} because it does not support subscripting", array.ty.name());
        Error::new(SqlState::DATATYPE_MISMATCH, message)
    })
}

fn constant_elements(array: &Typed, ty: &SqlType) -> Result<Option<Vec<Typed>>> {
    let Some(ScalarValue::List(list)) = array.constant() else { return Ok(None) };
    let values = list.value(0);
    let literal = |index| Ok(Typed::literal(ScalarValue::try_from_array(&values, index).or_ours()?, ty.clone()));
    (0..values.len()).map(literal).collect::<Result<_>>().map(Some)
}

/// Applies to each element of an array what `conversion`, a chain of casts and kernels, does to a placeholder.
pub(crate) fn map_elements(array: Expr, conversion: Expr) -> Result<Expr> {
    let result: DataType = list_type(&conversion.get_type(&DFSchema::empty()).or_ours()?);
    match conversion {
        Expr::Cast(cast) => widen(map_elements(array, *cast.expr)?, result),
        Expr::ScalarFunction(mut call) => {
            let elements = map_elements(array, call.args.remove(0))?;
            let witness = lit(ScalarValue::try_new_null(&result).or_ours()?);
            Ok(apply("map_elements", [vec![elements, lit(call.name())], call.args, vec![witness]].concat()))
        }
        _ => Ok(array),
    }
}
