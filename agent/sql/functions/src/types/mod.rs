//! Which types turn into which, and how.

mod casts;
mod coercion;
mod comparable;
mod conversions;
mod overloads;

pub(crate) use casts::widen;
pub(crate) use coercion::Category;
pub use coercion::{Coercion, can_cast, common_type, without_modifiers};
pub use comparable::{comparable, compares_natively};
pub(crate) use comparable::{comparable_array, without_padding};
pub(crate) use overloads::{Unresolved, resolve};

pub(crate) fn register(catalog: &mut crate::kernels::Catalog) {
    comparable::register(catalog);
    conversions::register(catalog);
}
