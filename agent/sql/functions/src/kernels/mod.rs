//! How scalar functions are declared, found and run.

mod batch;
mod catalog;
mod kernel;
mod values;

pub(crate) use batch::{Batch, Memo, reader};
pub use catalog::scalar_functions;
pub(crate) use catalog::{CATALOG, Catalog, Declaration, Overload, apply};
pub(crate) use kernel::{Returns, calls_kernel, folded};
pub(crate) use values::{
    Date, Decimal, Declared, Input, Interval, Output, Time, Timestamp, TimestampTz, check_elements, check_size,
};

/// Declares functions of one row, whose result is NULL if any argument is. Their SQL types follow from their Rust
/// types. A body may use `?`, and gives NULL with `return Ok(None)`.
///
/// `[zone]` after the parameters names the connection's time zone, and `<memo>` a [`Memo`] that lasts for a batch.
macro_rules! declare {
    ($catalog:ident.$method:ident: $(
        $($name:literal)|+ ($($parameter:ident: $type:ty),*) $([$zone:ident])? $(<$memo:ident>)?
            -> $result:ty $body:block
    )*) => {$(
        $catalog.$method($crate::kernels::Declaration {
            names: &[$($name),+],
            parameters: vec![$(<$type as $crate::kernels::Declared>::sql_type()),*],
            needs_zone: !<[&str]>::is_empty(&[$(stringify!($zone))?]),
            result: <$result as $crate::kernels::Declared>::sql_type(),
            body: |batch| {
                let [$($parameter),*] = batch.leading()?;
                $(let $parameter = $crate::kernels::reader::<$type>($parameter);)*
                $(let $zone = &batch.zone()?;)?
                $(let mut $memo = $crate::kernels::Memo::default();)?
                batch.strict::<$result>(|_row| {
                    $(let $parameter = $parameter(_row);)*
                    Ok(Some($body))
                })
            },
        });
    )*};
}

/// In the body of a declared function, the value of an option, or else the function's result is NULL.
macro_rules! or_null {
    ($option:expr) => {
        match $option {
            Some(value) => value,
            None => return Ok(None),
        }
    };
}
