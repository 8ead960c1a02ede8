//! Putting text together from values of any type: `||`, `concat`, `format` and quoting.

use std::borrow::Cow;
use std::iter::Peekable;
use std::str::Chars;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::Expr;
use gridiron_shared::{Error, Result, SqlState, SqlType, bail};

use crate::calls::no_function;
use crate::kernels::{Batch, Catalog, Returns, apply, check_size};
use crate::{Coercion, Environment, Typed};

impl Environment {
    /// `||`, in which a value of any type may stand beside text.
    pub(crate) fn concatenation(&self, left: Typed, right: Typed) -> Result<Typed> {
        let types = [&left.ty, &right.ty];
        let has_text = types.iter().any(|ty| ty.is_string())
            || types.contains(&&SqlType::Unknown) && !types.contains(&&SqlType::Bytea);
        let as_operand =
            |value| if has_text { self.cast(value, &SqlType::Text, Coercion::Explicit) } else { Ok(value) };
        self.overloaded("||", vec![as_operand(left)?, as_operand(right)?], true)
    }

    pub(crate) fn text_function(&self, name: &str, arguments: &[Typed]) -> Result<Option<Typed>> {
        let as_text = |value: &Typed| self.cast(value.clone(), &SqlType::Text, Coercion::Explicit);
        let printed = |values: &[Typed]| {
            values.iter().map(|value| self.output_text(value.clone())).collect::<Result<Vec<Expr>>>()
        };
        let text = |expr| Some(Typed::new(expr, SqlType::Text));
        Ok(match (name, arguments) {
            ("concat", [_, ..]) => text(apply(name, printed(arguments)?)),
            ("concat_ws", [first, _, ..]) | ("format", [first, ..]) => {
                let first = self.implicit(first.clone(), &SqlType::Text).map_err(|_| no_function(name, arguments))?;
                text(apply(name, [vec![first.expr], printed(&arguments[1..])?].concat()))
            }
            ("quote_literal" | "quote_nullable", [value]) => text(apply(name, vec![as_text(value)?.expr])),
            ("octet_length", [padded @ Typed { ty: SqlType::Char(_), .. }]) => {
                Some(self.overloaded(name, vec![self.with_padding(padded.clone())?], false)?)
            }
            ("regexp_count", [_, _, ..]) => Some(self.with_defaults(name, arguments, &["1", ""])?),
            ("regexp_substr", [_, _, ..]) => Some(self.with_defaults(name, arguments, &["1", "1", "", "0"])?),
            ("regexp_instr", [_, _, ..]) => Some(self.with_defaults(name, arguments, &["1", "1", "0", "", "0"])?),
            _ => None,
        })
    }

    /// Calls a function of two arguments and some optional ones.
    pub(crate) fn with_defaults(&self, name: &str, arguments: &[Typed], defaults: &[&str]) -> Result<Typed> {
        let omitted = defaults.iter().skip(arguments.len() - 2).map(|default| Typed::string(*default));
        self.overloaded(name, arguments.iter().cloned().chain(omitted).collect(), false)
    }

    /// A `char(n)` as text with its trailing spaces, which is how patterns see it. Any other value is as it was.
    pub(super) fn with_padding(&self, value: Typed) -> Result<Typed> {
        if matches!(value.ty, SqlType::Char(_)) {
            Ok(Typed::new(self.output_text(value)?, SqlType::Text))
        } else {
            Ok(value)
        }
    }
}

pub(super) fn register(catalog: &mut Catalog) {
    declare! { catalog.function:
        "||"(left: &str, right: &str) -> String { [left, right].concat() }
        "quote_ident"(name: &str) -> Cow<str> { quote_identifier(name) }
    }
    declare! { catalog.hidden:
        "quote_literal"(text: &str) -> String { quote_literal(Some(text)) }
    }
    let text = || Returns::Always(DataType::Utf8);
    catalog.kernel("quote_nullable", text(), |batch| variadic(batch, 0, |values| Ok(quote_literal(values[0]))));
    catalog.kernel("concat", text(), |batch| variadic(batch, 0, |values| join(values.iter().flatten().copied(), "")));
    catalog.kernel("concat_ws", text(), |batch| {
        variadic(batch, 1, |values| join(values[1..].iter().flatten().copied(), values[0].unwrap_or_default()))
    });
    catalog.kernel("format", text(), |batch| {
        variadic(batch, 1, |values| format(values[0].unwrap_or_default(), &values[1..]))
    });
}

/// Runs a function of any number of texts, of which only the first `required` make the result NULL.
fn variadic(batch: &Batch, required: usize, compute: fn(&[Option<&str>]) -> Result<String>) -> Result<ArrayRef> {
    let readers: Vec<_> = batch.arguments.iter().map(Batch::optional::<&str>).collect();
    let mut values = Vec::new();
    batch.strict_in(&batch.arguments[..required], |row| {
        values.clear();
        values.extend(readers.iter().map(|read| read(row)));
        compute(&values).map(Some)
    })
}

pub(crate) fn join<'a>(parts: impl Iterator<Item = &'a str>, separator: &str) -> Result<String> {
    let mut joined = String::new();
    for (index, part) in parts.enumerate() {
        joined.extend([if index == 0 { "" } else { separator }, part]);
        check_size(joined.len())?;
    }
    Ok(joined)
}

fn quote_identifier(name: &str) -> Cow<'_, str> {
    let is_plain = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        && !include_str!("keywords.txt").lines().skip(1).flat_map(str::split_whitespace).any(|keyword| keyword == name);
    if is_plain { name.into() } else { format!("\"{}\"", name.replace('"', "\"\"")).into() }
}

fn quote_literal(text: Option<&str>) -> String {
    let Some(text) = text else { return "NULL".to_owned() };
    let prefix = if text.contains('\\') { "E" } else { "" };
    format!("{prefix}'{}'", text.replace('\'', "''").replace('\\', "\\\\"))
}

fn format(template: &str, values: &[Option<&str>]) -> Result<String> {
    let mut formatter = Formatter { template: template.chars().peekable(), values, next_value: 0 };
    let mut out = String::new();
    while let Some(character) = formatter.template.next() {
        if character != '%' || formatter.template.next_if_eq(&'%').is_some() {
            out.push(character);
        } else {
            formatter.write_specifier(&mut out)?;
        }
    }
    Ok(out)
}

struct Formatter<'a> {
    template: Peekable<Chars<'a>>,
    values: &'a [Option<&'a str>],
    next_value: usize,
}

impl<'a> Formatter<'a> {
    /// Reads `[position$][-][width]type`, where the width is a number, `*` or `*position$`.
    fn write_specifier(&mut self, out: &mut String) -> Result<()> {
        let position = self.position()?;
        let mut is_left_aligned = false;
        while self.template.next_if_eq(&'-').is_some() {
            is_left_aligned = true;
        }
        let width = self.width()?;
        let text = match self.template.next() {
            Some('s') => self.value(position)?.unwrap_or_default().into(),
            Some('L') => quote_literal(self.value(position)?).into(),
            Some('I') => match self.value(position)? {
                Some(name) => quote_identifier(name),
                None => bail!(NULL_VALUE_NOT_ALLOWED, "null values cannot be formatted as an SQL identifier"),
            },
            Some(other) => bail!(INVALID_PARAMETER_VALUE, "unrecognized format() type specifier \"{other}\""),
            None => bail!(INVALID_PARAMETER_VALUE, "unterminated format() type specifier"),
        };
        let missing = (width.unsigned_abs() as usize).saturating_sub(text.chars().count());
        check_size(out.len() + text.len() + missing)?;
        let spaces = " ".repeat(missing);
        out.extend(if is_left_aligned || width < 0 { [&*text, &spaces] } else { [&spaces, &*text] });
        Ok(())
    }

    fn number(&mut self) -> Result<Option<i32>> {
        let digits: String = std::iter::from_fn(|| self.template.next_if(char::is_ascii_digit)).collect();
        let too_large = |_| Error::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, "number is out of range");
        (!digits.is_empty()).then(|| digits.parse().map_err(too_large)).transpose()
    }

    fn position(&mut self) -> Result<Option<usize>> {
        let start = self.template.clone();
        match (self.number()?, self.template.next()) {
            (Some(0), Some('$')) => {
                bail!(INVALID_PARAMETER_VALUE, "format specifies argument 0, but arguments are numbered from 1")
            }
            (Some(position), Some('$')) => Ok(Some(position as usize - 1)),
            _ => {
                self.template = start;
                Ok(None)
            }
        }
    }

    fn width(&mut self) -> Result<i32> {
        if self.template.next_if_eq(&'*').is_none() {
            return Ok(self.number()?.unwrap_or(0));
        }
        let position = self.position()?;
        let width = self.value(position)?.unwrap_or("0");
        let invalid = format!("invalid input syntax for type integer: \"{width}\"");
        width.trim().parse().map_err(|_| Error::new(SqlState::INVALID_TEXT_REPRESENTATION, invalid))
    }

    fn value(&mut self, position: Option<usize>) -> Result<Option<&'a str>> {
        let position = position.unwrap_or(self.next_value);
        self.next_value = position + 1;
        let too_few = || Error::new(SqlState::INVALID_PARAMETER_VALUE, "too few arguments for format()");
        self.values.get(position).copied().ok_or_else(too_few)
    }
}
