//! Arithmetic and mathematical functions.

pub(crate) mod decimal;
mod elementwise;
pub(crate) mod float;
mod formatting;
pub(crate) mod integer;
pub(crate) mod numeric;
mod transcendental;
mod trigonometry;
pub(crate) mod wide;

use gridiron_shared::{Error, SqlState};

pub(crate) fn register(catalog: &mut crate::kernels::Catalog) {
    integer::register(catalog);
    float::register(catalog);
    trigonometry::register(catalog);
    decimal::register(catalog);
    numeric::register(catalog);
    transcendental::register(catalog);
    formatting::register(catalog);
}

#[cold]
pub(crate) fn division_by_zero() -> Error {
    Error::new(SqlState::DIVISION_BY_ZERO, "division by zero")
}

#[cold]
pub(crate) fn too_many_digits() -> Error {
    gridiron_values::too_many_digits().with_hint("Round the product or its operands, or cast them to double precision.")
}
