//! Every kernel by its own name, and the overloads that SQL reaches by a function's or an operator's.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::ArrayRef;
use datafusion::logical_expr::{Expr, ScalarUDF, Signature, Volatility};
use gridiron_shared::{Error, Result, SqlType};

use super::kernel::{Body, Kernel};
use super::{Batch, Returns, folded};
use crate::{aggregates, arrays, conditional, numbers, series, text, time, types};

pub(crate) static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
    let mut catalog = Catalog::default();
    types::register(&mut catalog);
    conditional::register(&mut catalog);
    numbers::register(&mut catalog);
    text::register(&mut catalog);
    time::register(&mut catalog);
    arrays::register(&mut catalog);
    series::register(&mut catalog);
    aggregates::register(&mut catalog);
    catalog
});

/// Every scalar function that a plan may name. Each node registers them all.
pub fn scalar_functions() -> Vec<Arc<ScalarUDF>> {
    CATALOG.kernels.values().cloned().collect()
}

/// A call of the kernel that was registered under this name.
pub(crate) fn apply(kernel: &str, arguments: Vec<Expr>) -> Expr {
    folded(&CATALOG.kernels[kernel], arguments)
}

/// What [`declare!`] makes of a function.
pub(crate) struct Declaration {
    pub names: &'static [&'static str],
    pub parameters: Vec<SqlType>,
    pub needs_zone: bool,
    pub result: SqlType,
    pub body: Body,
}

#[derive(Clone)]
pub(crate) struct Overload {
    pub parameters: Vec<SqlType>,
    pub needs_zone: bool,
    pub result: SqlType,
    pub kernel: Arc<ScalarUDF>,
}

#[derive(Default)]
pub(crate) struct Catalog {
    kernels: HashMap<String, Arc<ScalarUDF>>,
    overloads: HashMap<&'static str, Vec<Overload>>,
    casts: Vec<Overload>,
}

impl Catalog {
    pub fn overloads(&self, name: &str) -> &[Overload] {
        self.overloads.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn find_cast(&self, from: &SqlType, to: &SqlType) -> Option<&Overload> {
        self.casts.iter().find(|cast| cast.parameters[0] == *from && cast.result == *to)
    }

    /// Runs a kernel whose name is another's argument.
    pub fn run(&self, name: &str, batch: &Batch) -> Result<ArrayRef> {
        let kernel = self.kernels.get(name).and_then(|function| function.inner().downcast_ref::<Kernel>());
        (kernel.ok_or_else(|| Error::internal(format!("no kernel is named {name}")))?.body)(batch)
    }

    /// A kernel that only our own code calls, with [`apply`].
    pub fn kernel(&mut self, name: &str, returns: Returns, body: Body) {
        self.add(name.to_owned(), Signature::variadic_any(Volatility::Immutable), returns, body);
    }

    /// As [`Self::kernel`], for a declared function.
    pub fn hidden(&mut self, declaration: Declaration) {
        self.kernel(declaration.names[0], Returns::Always(declaration.result.arrow_type()), declaration.body);
    }

    /// A function or an operator.
    pub fn function(&mut self, declaration: Declaration) {
        self.overloaded(declaration, Volatility::Immutable);
    }

    pub fn volatile(&mut self, declaration: Declaration) {
        self.overloaded(declaration, Volatility::Volatile);
    }

    pub fn cast(&mut self, declaration: Declaration) {
        let name = format!("{}_to_{}", short_name(&declaration.parameters[0]), short_name(&declaration.result));
        let cast = self.overload(name, declaration, Volatility::Immutable);
        self.casts.push(cast);
    }

    fn overloaded(&mut self, declaration: Declaration, volatility: Volatility) {
        let names = declaration.names;
        let types = declaration.parameters.iter().map(short_name);
        let kernel_name = types.fold(kernel_word(names[0]).to_owned(), |name, ty| format!("{name}_{ty}"));
        let overload = self.overload(kernel_name, declaration, volatility);
        for name in names {
            self.overloads.entry(name).or_default().push(overload.clone());
        }
    }

    fn overload(&mut self, name: String, declaration: Declaration, volatility: Volatility) -> Overload {
        let Declaration { parameters, needs_zone, result, body, .. } = declaration;
        let signature = if parameters.is_empty() { Signature::nullary } else { Signature::variadic_any };
        let kernel = self.add(name, signature(volatility), Returns::Always(result.arrow_type()), body);
        Overload { parameters, needs_zone, result, kernel }
    }

    fn add(&mut self, name: String, signature: Signature, returns: Returns, body: Body) -> Arc<ScalarUDF> {
        let kernel = Arc::new(ScalarUDF::from(Kernel { name: name.clone(), signature, returns, body }));
        let replaced = self.kernels.insert(name, kernel.clone());
        assert!(replaced.is_none(), "two kernels are named {}", kernel.name());
        kernel
    }
}

/// How EXPLAIN spells an operator.
fn kernel_word(name: &str) -> &str {
    match name {
        "+" => "add",
        "-" => "subtract",
        "*" => "multiply",
        "/" => "divide",
        "&" => "and",
        "|" => "or",
        "#" => "xor",
        "~" => "not",
        "<<" => "shift_left",
        ">>" => "shift_right",
        "||" => "join",
        _ => name,
    }
}

fn short_name(ty: &SqlType) -> String {
    match ty {
        SqlType::Double => "double".to_owned(),
        SqlType::Time(_) => "time".to_owned(),
        SqlType::Timestamp(_) => "timestamp".to_owned(),
        SqlType::TimestampTz(_) => "timestamptz".to_owned(),
        _ => ty.name(),
    }
}
