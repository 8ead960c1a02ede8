//! PostgreSQL's text and binary forms of values, to and from Arrow.
//!
//! Literals, casts, parameters and COPY all read values through [`ColumnBuilder`], and results, casts and COPY all
//! write them through [`ColumnWriter`], so a value has one meaning and one spelling however it travels.
#![allow(unused)]

mod builder;
pub mod calendar;
pub mod copy;
pub mod limits;
mod numeric;
pub mod oid;
mod settings;
mod writer;
mod zone;

pub use builder::ColumnBuilder;
pub use numeric::Numeric;
pub use settings::{Format, Settings};
pub use writer::ColumnWriter;
pub use zone::Zone;
