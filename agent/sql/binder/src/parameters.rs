//! `$1`, `$2` and so on: their values, or the types that their uses give them.

use datafusion::logical_expr::Expr;
use gridiron_functions::{Typed, parameter_type, without_modifiers};
use gridiron_shared::{Result, SqlType, bail};

use crate::Parameters;
use crate::algebra::for_each_part;
use crate::limits::MAX_PARAMETERS;

pub(crate) struct ParameterTypes<'a> {
    values: Option<&'a [Typed]>,
    /// `None` for one that has been neither declared nor used, and `Unknown` for one whose use has not typed it yet.
    types: Vec<Option<SqlType>>,
    untyped: usize,
}

impl<'a> ParameterTypes<'a> {
    pub fn new(parameters: Parameters<'a>) -> Self {
        let (values, types) = match parameters {
            Parameters::Values(values) => (Some(values), values.iter().map(|value| Some(value.ty.clone())).collect()),
            Parameters::Types(types) => {
                (None, types.iter().map(|ty| Some(ty.clone()).filter(|ty| *ty != SqlType::Unknown)).collect())
            }
        };
        ParameterTypes { values, types, untyped: 0 }
    }

    /// The parameter that is written as `text`.
    pub fn get(&mut self, text: &str) -> Result<Typed> {
        let count = self.values.map_or(MAX_PARAMETERS, <[Typed]>::len);
        let Some(number) = number_of(text).filter(|number| (1..=count).contains(number)) else {
            bail!(UNDEFINED_PARAMETER, "there is no parameter {text}");
        };
        if let Some(values) = self.values {
            return Ok(values[number - 1].clone());
        }
        self.types.resize(self.types.len().max(number), None);
        let ty = self.types[number - 1].get_or_insert_with(|| {
            self.untyped += 1;
            SqlType::Unknown
        });
        Ok(Typed::parameter(number, ty.clone()))
    }

    /// Notes the types that parameters have taken in `expr`, so that their later uses have them too.
    pub fn learn(&mut self, expr: &Expr) {
        if self.untyped == 0 {
            return;
        }
        for_each_part(expr, |part| {
            if let Expr::Placeholder(placeholder) = part
                && let Some(known @ Some(SqlType::Unknown)) =
                    number_of(&placeholder.id).and_then(|number| self.types.get_mut(number - 1))
                && let Some(ty) = parameter_type(placeholder).filter(|ty| *ty != SqlType::Unknown)
            {
                *known = Some(without_modifiers(&ty));
                self.untyped -= 1;
            }
        });
    }

    pub fn finish(self) -> Result<Vec<SqlType>> {
        let settled = |(position, ty)| match ty {
            None => bail!(INDETERMINATE_DATATYPE, "could not determine data type of parameter ${}", position + 1),
            Some(SqlType::Unknown) => Ok(SqlType::Text),
            Some(ty) => Ok(ty),
        };
        self.types.into_iter().enumerate().map(settled).collect()
    }
}

fn number_of(text: &str) -> Option<usize> {
    text.strip_prefix('$')?.parse().ok()
}
