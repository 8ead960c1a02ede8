//! CASE, COALESCE, NULLIF, GREATEST and LEAST.

use datafusion::arrow::array::{Array, ArrayRef, AsArray, make_comparator};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::{SortOptions, interleave, nullif};
use datafusion::error::DataFusionError;
use datafusion::logical_expr::{Case, Expr, lit};
use gridiron_shared::{Error, Result, SqlType};

use crate::errors::OrOurs;
use crate::kernels::{Batch, Catalog, Returns, apply, calls_kernel, reader};
use crate::typed::check_copies;
use crate::types::comparable_array;
use crate::{Coercion, Environment, Typed, comparison, from_datafusion, to_datafusion};

impl Environment {
    /// A searched CASE, from its conditions and results.
    pub fn case(&self, arms: Vec<(Expr, Typed)>, otherwise: Option<Typed>) -> Result<Typed> {
        let (conditions, results): (Vec<Expr>, Vec<Typed>) = arms.into_iter().unzip();
        // PostgreSQL looks at the ELSE first, which decides between types that convert both ways.
        let otherwise = otherwise.unwrap_or_else(|| Typed::null(SqlType::Unknown));
        let (mut results, ty) = self.unify("CASE", std::iter::once(otherwise).chain(results).collect())?;
        let otherwise = results.remove(0);
        Ok(Typed::new(searched_case(conditions.into_iter().zip(results), otherwise), ty))
    }

    pub(crate) fn conditional_function(&self, name: &str, arguments: &[Typed]) -> Result<Option<Typed>> {
        Ok(Some(match (name, arguments) {
            ("coalesce", [_, ..]) => {
                let (values, ty) = self.unify("COALESCE", arguments.to_vec())?;
                Typed::new(coalesce(values)?, ty)
            }
            ("greatest" | "least", [_, ..]) => {
                let (values, ty) = self.unify(&name.to_uppercase(), arguments.to_vec())?;
                Typed::new(apply(name, values), ty)
            }
            ("nullif", [value, other]) => self.null_if(value.clone(), other.clone())?,
            ("num_nulls" | "num_nonnulls", [_, ..]) => {
                let values = arguments.iter().map(|value| Ok(self.known(value.clone())?.expr));
                Typed::new(apply(name, values.collect::<Result<_>>()?), SqlType::Integer)
            }
            _ => return Ok(None),
        }))
    }

    /// The result has the type that `=` takes on its left, and PostgreSQL's `=` takes mixed widths as they are.
    fn null_if(&self, value: Typed, other: Typed) -> Result<Typed> {
        use SqlType::*;
        let compared = comparison::comparison_type("=", &value.ty, &other.ty)?;
        let keeps_type = crate::types::without_modifiers(&value.ty) == compared
            || matches!(value.ty, Real | Date | Timestamp(_))
            || value.ty.is_integer() && compared.is_integer();
        let ty = if keeps_type { value.ty.clone() } else { compared };
        // A bare numeric has to keep its own scale, which it would lose in a type chosen to hold both sides.
        let (value, other) = match ty {
            Numeric => (self.implicit(value, &ty)?, self.implicit(other, &ty)?),
            _ => self.to_comparison_type("=", value, other)?,
        };
        self.cast(Typed::new(apply("nullif", vec![value.expr, other.expr]), value.ty), &ty, Coercion::Explicit)
    }
}

/// The value, except that a row in which `failed` is true raises the error.
pub fn fail_if(failed: Expr, error: Error, value: Typed) -> Typed {
    Typed::new(apply("fail_if", vec![value.expr, failed, lit(to_datafusion(error).to_string())]), value.ty)
}

/// The value in the rows where the condition holds, and NULL without evaluating it in the others.
pub(crate) fn only_if(condition: Expr, value: Expr) -> Expr {
    Expr::Case(Case::new(None, vec![(Box::new(condition), Box::new(value))], None))
}

fn searched_case(arms: impl Iterator<Item = (Expr, Expr)>, otherwise: Expr) -> Expr {
    let arms = arms.map(|(condition, result)| (Box::new(condition), Box::new(result))).collect();
    Expr::Case(Case::new(None, arms, Some(Box::new(otherwise))))
}

fn coalesce(mut values: Vec<Expr>) -> Result<Expr> {
    // A CASE skips the values that a row does not reach, but evaluates the others twice. So it stops where none of the
    // rest can fail, or at one that could differ the second time.
    let last_fallible = values.iter().rposition(calls_kernel).unwrap_or(0);
    let first_volatile = values.iter().position(Expr::is_volatile).unwrap_or(last_fallible);
    let mut tail = values.split_off(last_fallible.min(first_volatile));
    let tail = if tail.len() == 1 { tail.remove(0) } else { apply("coalesce", tail) };
    if values.is_empty() {
        return Ok(tail);
    }
    values.iter().try_for_each(|value| check_copies(value, 2))?;
    Ok(searched_case(values.into_iter().map(|value| (value.clone().is_not_null(), value)), tail))
}

pub(crate) fn register(catalog: &mut Catalog) {
    catalog.kernel("coalesce", Returns::First, |batch| choose(batch, |_, _, _| false));
    catalog.kernel("greatest", Returns::First, |batch| extreme(batch, std::cmp::Ordering::Greater));
    catalog.kernel("least", Returns::First, |batch| extreme(batch, std::cmp::Ordering::Less));
    catalog.kernel("nullif", Returns::First, |batch| {
        let [value, other] = batch.leading()?;
        let compare = make_comparator(&comparable_array(value)?, &comparable_array(other)?, SortOptions::default());
        let compare = compare.or_ours()?;
        let is_equal = |row| compare(Batch::position(value, row), Batch::position(other, row)).is_eq();
        nullif(&batch.expand(value)?, &BooleanBuffer::collect_bool(batch.rows, is_equal).into()).or_ours()
    });
    catalog.kernel("fail_if", Returns::First, |batch| {
        let [value, failed, error] = batch.leading()?;
        if failed.as_boolean().true_count() > 0 {
            return Err(from_datafusion(DataFusionError::Execution(reader::<&str>(error)(0).to_owned())));
        }
        batch.expand(value)
    });
    let count = Returns::Always(SqlType::Integer.arrow_type());
    catalog.kernel("num_nulls", count.clone(), |batch| count_arguments(batch, true));
    catalog.kernel("num_nonnulls", count, |batch| count_arguments(batch, false));
}

fn count_arguments(batch: &Batch, nulls: bool) -> Result<ArrayRef> {
    batch.strict_in(&[], |row| {
        let counted = batch.arguments.iter().filter(|value| value.is_null(Batch::position(value, row)) == nulls);
        Ok(Some(counted.count() as i32))
    })
}

/// For each row, the first argument that is not NULL, unless `beats(row, later, earlier)` prefers a later one.
fn choose(batch: &Batch, beats: impl Fn(usize, usize, usize) -> bool) -> Result<ArrayRef> {
    let arguments: Vec<&dyn Array> = batch.arguments.iter().map(AsRef::as_ref).collect();
    let chosen = (0..batch.rows).map(|row| {
        let present = (0..arguments.len()).filter(|at| arguments[*at].is_valid(Batch::position(arguments[*at], row)));
        let best = present.reduce(|best, next| if beats(row, next, best) { next } else { best }).unwrap_or(0);
        (best, Batch::position(arguments[best], row))
    });
    interleave(&arguments, &chosen.collect::<Vec<_>>()).or_ours()
}

fn extreme(batch: &Batch, wanted: std::cmp::Ordering) -> Result<ArrayRef> {
    // With the keys end to end in one array, one comparator serves every pair of arguments.
    let keys = batch.arguments.iter().map(comparable_array).collect::<Result<Vec<_>>>()?;
    let starts: Vec<usize> = keys.iter().scan(0, |end, key| Some(std::mem::replace(end, *end + key.len()))).collect();
    let all = datafusion::arrow::compute::concat(&keys.iter().map(AsRef::as_ref).collect::<Vec<_>>()).or_ours()?;
    let compare = make_comparator(&all, &all, SortOptions::default()).or_ours()?;
    let at = |argument: usize, row| starts[argument] + Batch::position(&keys[argument], row);
    choose(batch, |row, later, earlier| compare(at(later, row), at(earlier, row)) == wanted)
}
