//! Functions that give several rows, in FROM or in the select list.

use datafusion::logical_expr::lit;
use gridiron_functions::{Coercion, FunctionKind, Series, Typed, function_kind};
use gridiron_shared::{Error, Result, SqlType, bail};

use crate::algebra::{JoinKind, Name, Plan, Step, column};
use crate::binder::Binder;
use crate::deferred::SetCall;

impl Binder<'_> {
    fn as_series(&self, call: &SetCall) -> Result<Option<Series>> {
        if call.function == "generate_series" { self.environment.series(&call.arguments) } else { Ok(None) }
    }

    fn as_array(&mut self, call: &SetCall) -> Result<Typed> {
        let array = self.environment.set_returning(&call.function, call.arguments.clone())?;
        self.parameters.learn(&array.expr);
        Ok(array)
    }

    pub fn element_type(&mut self, call: &SetCall) -> Result<SqlType> {
        if let Some(series) = self.as_series(call)? {
            return Ok(series.value.ty);
        }
        match self.as_array(call)?.ty {
            SqlType::Array(element) => Ok(*element),
            other => Err(Error::internal(format_args!("{} gives {other}", call.function))),
        }
    }

    /// Repeats each row of `plan` for the results of the calls, side by side. `ordinality` names a count of them.
    pub fn expand_sets(
        &mut self,
        mut plan: Plan,
        calls: Vec<(Name, SetCall)>,
        ordinality: Option<Name>,
    ) -> Result<Plan> {
        if let ([(name, call)], None, Step::OneRow) = (&calls[..], &ordinality, &plan.step)
            && let Some(Series { plan: series, value }) = self.as_series(call)?
        {
            let series = Plan::new(Step::Series { plan: series.into(), value: value.expr, column: name.clone() })?;
            return plan.join(JoinKind::Inner, series, Vec::new());
        }
        if calls.is_empty() {
            return Ok(plan);
        }
        let (mut computed, mut lengths) = (Vec::new(), Vec::new());
        for (name, call) in calls {
            let array = self.as_array(&call)?;
            lengths.push(self.environment.call("cardinality", vec![Typed::new(column(&name), array.ty)])?);
            computed.push((name, array.expr));
        }
        let mut arrays: Vec<_> = computed.iter().map(|(name, _)| name.clone()).collect();
        plan = plan.extend(computed)?;
        if let Some(name) = ordinality {
            let longest = self.environment.call("greatest", lengths)?;
            let arguments =
                vec![Typed::new(lit(1i64), SqlType::BigInt), self.cast(longest, &SqlType::BigInt, Coercion::Implicit)?];
            let numbers = self.environment.set_returning("generate_series", arguments)?;
            plan = plan.extend(vec![(name.clone(), numbers.expr)])?;
            arrays.push(name);
        }
        Plan::new(Step::Unnest { input: plan, arrays })
    }

    /// The rows of a function in FROM, and their values. A scalar function gives one row.
    pub(super) fn function_rows(
        &mut self,
        function: String,
        arguments: Vec<Typed>,
        with_ordinality: bool,
    ) -> Result<(Plan, Vec<Typed>)> {
        let plan = self.provide(Plan::new(Step::OneRow)?, arguments.iter().map(|argument| &argument.expr))?;
        let ordinality = with_ordinality.then(|| self.new_name("ordinality"));
        let mut values = Vec::new();
        let plan = match function_kind(&function) {
            FunctionKind::SetReturning => {
                let is_zip = function == "unnest" && arguments.len() > 1;
                let lists =
                    if is_zip { arguments.into_iter().map(|array| vec![array]).collect() } else { vec![arguments] };
                let mut calls = Vec::new();
                for arguments in lists {
                    let (name, call) = (self.new_name(&function), SetCall { function: function.clone(), arguments });
                    values.push(Typed::new(column(&name), self.element_type(&call)?));
                    calls.push((name, call));
                }
                self.expand_sets(plan, calls, ordinality.clone())?
            }
            FunctionKind::Scalar => {
                let (name, value) = (self.new_name(&function), self.environment.call(&function, arguments)?);
                self.parameters.learn(&value.expr);
                values.push(Typed::new(column(&name), value.ty));
                plan.extend(
                    [(name, value.expr)].into_iter().chain(ordinality.clone().map(|name| (name, lit(1i64)))).collect(),
                )?
            }
            FunctionKind::Window => bail!(WRONG_OBJECT_TYPE, "window function {function} requires an OVER clause"),
            _ => bail!(GROUPING_ERROR, "aggregate functions are not allowed in functions in FROM"),
        };
        values.extend(ordinality.map(|name| Typed::new(column(&name), SqlType::BigInt)));
        Ok((plan, values))
    }
}
