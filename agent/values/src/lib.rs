//! PostgreSQL's text and binary forms of values, to and from Arrow.
//!
//! Literals, casts, parameters and COPY all read values through [`ColumnBuilder`], and results, casts and COPY all
//! write them through [`ColumnWriter`], so a value has one meaning and one spelling however it travels.

mod array;
mod boolean;
mod builder;
mod bytea;
pub mod calendar;
pub mod copy;
mod datetime;
mod digits;
mod float;
mod integer;
mod interval;
pub mod limits;
mod numeric;
pub mod oid;
mod settings;
mod string;
#[cfg(test)]
mod tests;
mod uuid;
mod wire;
mod writer;
mod zone;

pub use boolean::parse_boolean;
pub use builder::ColumnBuilder;
pub use interval::{IntervalField, parse_interval};
pub use numeric::{Numeric, too_many_digits};
pub use settings::{Format, Settings};
pub use string::{checked_text, excerpt};
pub use writer::ColumnWriter;
pub use zone::Zone;
