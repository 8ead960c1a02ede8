//! What the values of one column have shown so far, on the way to its type.

use gridiron_shared::SqlType;

use super::spelling::respell_any;
use super::{TextOptions, excerpt};
use crate::load::inference::Shape;

/// After this many values that fit no type, a column is plainly text, and is looked at no more.
const ODD_VALUES_COUNTED: u64 = 100;

#[derive(Clone, Default)]
pub struct Survey {
    shape: Option<Shape>,
    fitting_values: u64,
    odd_values: u64,
    /// The first odd value, with its line.
    first_odd: String,
    /// Whether an option would have given it a type.
    has_remedy: bool,
}

impl Survey {
    pub fn add(&mut self, value: &[u8], line: u64, options: &TextOptions) {
        if value.is_empty() || self.odd_values >= ODD_VALUES_COUNTED {
            return;
        }
        let as_written = if options.decimal_comma { None } else { Shape::of(value) };
        let shape = match as_written {
            Some(shape) => Ok(Some(shape)),
            None => respell_any(value, options).map(|value| Shape::of(&value)),
        };
        if let Some(both) = shape.ok().flatten().and_then(|shape| self.shape.unwrap_or(shape).and(shape)) {
            self.shape = Some(both);
            self.fitting_values += 1;
            return;
        }
        if self.odd_values == 0 {
            let remedy = shape.err().map(|problem| format!(", which {problem}")).unwrap_or_default();
            self.first_odd = format!("line {line} holds \"{}\"{remedy}", excerpt(value));
            self.has_remedy = shape.is_err();
        }
        self.odd_values += 1;
    }

    pub fn sql_type(&self) -> SqlType {
        self.shape.filter(|_| self.odd_values == 0).map_or(SqlType::Text, Shape::sql_type)
    }

    /// Why the column is text, where someone might have expected otherwise.
    pub fn surprise(&self) -> Option<&str> {
        (self.has_remedy || (1..=self.fitting_values).contains(&self.odd_values)).then_some(&self.first_odd)
    }
}
