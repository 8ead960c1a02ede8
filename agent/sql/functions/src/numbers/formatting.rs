//! `to_char` of numbers, and `to_number`.

use gridiron_shared::{Error, Result, bail};
use gridiron_values::Numeric;

use super::numeric::{self, Rounding};
use crate::kernels::{Catalog, check_size};
use crate::text::ordinal_suffix;

pub(super) fn register(catalog: &mut Catalog) {
    declare! { catalog.function:
        "to_char"(value: Numeric, text: &str) <memo> -> String { memo.get(text, Template::parse)?.numeric(value)? }
        "to_char"(value: i32, text: &str) <memo> -> String {
            memo.get(text, Template::parse)?.numeric(i64::from(value).into())?
        }
        "to_char"(value: i64, text: &str) <memo> -> String { memo.get(text, Template::parse)?.numeric(value.into())? }
        "to_char"(value: f32, text: &str) <memo> -> String { memo.get(text, Template::parse)?.float(value.into(), 6) }
        "to_char"(value: f64, text: &str) <memo> -> String { memo.get(text, Template::parse)?.float(value, 15) }
        "to_number"(value: &str, text: &str) <memo> -> Numeric {
            if text.is_empty() { return Ok(None) }
            memo.get(text, Template::parse)?.read(value)?
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Part {
    Nine,
    Zero,
    Point,
    Comma,
    Currency,
    /// `MI`, `PL` or `SG`: what it prints for a negative number and for a positive one.
    Sign(char, char),
    Ordinal {
        is_upper: bool,
    },
    Literal(char),
}

/// The sign that stays next to the digits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Anchored {
    #[default]
    Minus,
    None,
    Before,
    After,
    Brackets,
}

#[derive(Debug, Default)]
struct Template {
    parts: Vec<Part>,
    whole_digits: usize,
    decimals: usize,
    /// The digits after `V`, by which the value is shifted.
    shift: Option<u32>,
    has_point: bool,
    is_compact: bool,
    sign: Anchored,
}

impl Template {
    fn parse(text: &str) -> Result<Template> {
        check_size(text.len() * size_of::<Part>())?;
        let mut template = Template::default();
        let mut rest = text;
        while let Some(next) = rest.chars().next() {
            let pair = rest.get(..2).filter(|pair| template.take_pair(pair));
            if pair.is_some() {
                rest = &rest[2..];
            } else if let Some(feature) = ["RN", "rn", "EEEE", "eeee"].iter().find(|word| rest.starts_with(**word)) {
                return Err(Error::unsupported(format!("the number format {feature}")));
            } else if next == '"' {
                let (quoted, after) = crate::text::quoted_in_template(rest);
                template.parts.extend(quoted.chars().map(Part::Literal));
                rest = after;
            } else {
                template.take_character(next)?;
                rest = &rest[next.len_utf8()..];
            }
        }
        Ok(template)
    }

    fn take_pair(&mut self, pair: &str) -> bool {
        let part = match pair {
            "FM" | "fm" => {
                return {
                    self.is_compact = true;
                    true
                };
            }
            "PR" | "pr" => {
                return {
                    self.sign = Anchored::Brackets;
                    true
                };
            }
            "MI" | "mi" => Part::Sign('-', ' '),
            "PL" | "pl" => Part::Sign(' ', '+'),
            "SG" | "sg" => Part::Sign('-', '+'),
            "TH" | "th" => Part::Ordinal { is_upper: pair == "TH" },
            "\\\"" => Part::Literal('"'),
            _ => return false,
        };
        if matches!(part, Part::Sign('-', _)) {
            self.sign = Anchored::None;
        }
        self.parts.push(part);
        true
    }

    fn take_character(&mut self, character: char) -> Result<()> {
        match character.to_ascii_uppercase() {
            digit @ ('9' | '0') => {
                *(if self.has_point { &mut self.decimals } else { &mut self.whole_digits }) += 1;
                self.shift = self.shift.map(|shift| shift + 1);
                if self.sign == Anchored::After && !self.has_point {
                    self.sign = Anchored::Before;
                }
                self.parts.push(if digit == '9' { Part::Nine } else { Part::Zero });
            }
            '.' | 'D' if self.has_point => bail!(SYNTAX_ERROR, "multiple decimal points"),
            '.' | 'D' | 'V' if self.has_point || self.shift.is_some() => {
                bail!(SYNTAX_ERROR, "cannot use \"V\" and decimal point together")
            }
            '.' | 'D' => {
                self.has_point = true;
                if self.sign == Anchored::After && self.whole_digits == 0 {
                    self.sign = Anchored::Before;
                }
                self.parts.push(Part::Point);
            }
            'S' if matches!(self.sign, Anchored::Before | Anchored::After) => {
                bail!(SYNTAX_ERROR, "cannot use \"S\" twice")
            }
            'S' => self.sign = Anchored::After,
            'V' => self.shift = Some(0),
            ',' | 'G' => self.parts.push(Part::Comma),
            'L' => self.parts.push(Part::Currency),
            'B' | 'C' => {}
            _ => self.parts.push(Part::Literal(character)),
        }
        Ok(())
    }

    fn numeric(&self, value: Numeric) -> Result<String> {
        let shifted = numeric::multiply(value, numeric::finite(10_i128.checked_pow(self.shift.unwrap_or(0)), 0)?)?;
        let Some((_, scale)) = numeric::parts(shifted) else {
            return Ok(self.write(&shifted.to_string(), self.decimals));
        };
        let rounded = numeric::round(shifted, self.decimals.min(scale as usize) as i32, Rounding::Nearest)?;
        Ok(self.write(&rounded.to_string(), self.decimals))
    }

    /// A float prints no more decimals than leave it with `significant` digits.
    fn float(&self, value: f64, significant: usize) -> String {
        let value = value * 10_f64.powi(self.shift.unwrap_or(0) as i32);
        let special = (!value.is_finite()).then(|| numeric::special(value).to_string());
        let whole_length = special.as_ref().map_or_else(|| format!("{:.0}", value.abs()).len(), String::len);
        let decimals = self.decimals.min(significant.saturating_sub(whole_length));
        self.write(&special.unwrap_or_else(|| format!("{value:.decimals$}")), decimals)
    }

    /// Lays out a number that is already rounded, using the first `decimals` places after the point.
    fn write(&self, number: &str, decimals: usize) -> String {
        let digits = Digits::new(self, number, decimals);
        let mut out = String::new();
        let mut position = 0;
        let mut has_begun = false;
        for part in &self.parts {
            match *part {
                Part::Nine | Part::Zero | Part::Point => {
                    self.write_position(&digits, position, &mut has_begun, &mut out);
                    position += 1;
                }
                Part::Comma if has_begun => out.push(','),
                Part::Comma if self.is_compact => {}
                Part::Comma | Part::Currency => out.push(' '),
                Part::Sign(negative, positive) => {
                    let sign = if digits.is_negative { negative } else { positive };
                    out.extend(Some(sign).filter(|sign| *sign != ' ' || !self.is_compact));
                }
                Part::Ordinal { .. } if digits.is_negative || self.has_point || digits.cells.contains(&Some('#')) => {}
                Part::Ordinal { is_upper } => out.push_str(ordinal_suffix(number, is_upper)),
                Part::Literal(character) => out.push(character),
            }
        }
        out
    }

    fn write_position(&self, digits: &Digits, position: usize, has_begun: &mut bool, out: &mut String) {
        let Some(cell) = digits.cells.get(position) else { return };
        let Some(character) = cell else { return out.extend((!self.is_compact).then_some(' ')) };
        let sign = |negative, positive| {
            Some(if digits.is_negative { negative } else { positive }).filter(|sign| *sign != ' ' || !self.is_compact)
        };
        if !std::mem::replace(has_begun, true) {
            out.extend(match self.sign {
                Anchored::Minus => sign('-', ' '),
                Anchored::Before => sign('-', '+'),
                Anchored::Brackets => sign('<', ' '),
                Anchored::None | Anchored::After => None,
            });
        }
        out.push(*character);
        if position + 1 == digits.cells.len() {
            out.extend(match self.sign {
                Anchored::After => sign('-', '+'),
                Anchored::Brackets => sign('>', ' '),
                _ => None,
            });
        }
    }

    fn read(&self, text: &str) -> Result<Numeric> {
        let mut input = text.chars().peekable();
        let mut number = String::new();
        let mut is_negative = false;
        let mut decimals = None;
        for part in &self.parts {
            match part {
                Part::Nine | Part::Zero | Part::Point => {
                    input.next_if_eq(&' ');
                    if number.is_empty() {
                        is_negative |= input.next_if(|next| "+-<".contains(*next)).is_some_and(|sign| sign != '+');
                    }
                    match input.next() {
                        Some(digit @ '0'..='9') if decimals.is_none_or(|count| count < self.decimals) => {
                            number.push(digit);
                            decimals = decimals.map(|count| count + 1);
                        }
                        Some('.') if self.has_point && decimals.is_none() => {
                            number.push('.');
                            decimals = Some(0);
                        }
                        other => is_negative |= other == Some('-') && self.sign != Anchored::Minus,
                    }
                }
                Part::Comma => drop(input.next_if_eq(&',')),
                Part::Sign(..) => is_negative |= input.next_if(|next| !next.is_ascii_digit()) == Some('-'),
                _ => drop(input.next_if(|next| !"0123456789.,+-".contains(*next))),
            }
        }
        is_negative |= self.sign == Anchored::After && input.next() == Some('-');
        let value = Numeric::parse(&format!("{}{number}", if is_negative { '-' } else { ' ' }))?;
        match self.shift {
            Some(shift) => {
                numeric::multiply(value, numeric::finite(10_i128.checked_pow(16_u32.saturating_sub(shift)), 16)?)
            }
            None => Ok(value),
        }
    }
}

/// What each digit or point of a template shows, up to the last that shows anything. `None` is a leading blank.
struct Digits {
    cells: Vec<Option<char>>,
    is_negative: bool,
}

impl Digits {
    fn new(template: &Template, number: &str, decimals: usize) -> Digits {
        let unsigned = number.trim_start_matches('-');
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let places: Vec<&Part> =
            template.parts.iter().filter(|part| matches!(part, Part::Nine | Part::Zero | Part::Point)).collect();
        let first_zero = places.iter().position(|part| **part == Part::Zero).unwrap_or(usize::MAX);
        let last_zero = places.iter().rposition(|part| **part == Part::Zero);
        let shows_fraction =
            template.has_point && decimals > 0 && whole.starts_with(|first: char| first.is_ascii_digit());
        let is_bare_point = template.is_compact
            && fraction.bytes().all(|digit| digit == b'0')
            && last_zero.is_none_or(|last| last < template.whole_digits);
        let hides_zero = whole == "0" && template.has_point && template.decimals > 0 && !is_bare_point;
        let whole = if hides_zero && template.whole_digits > 0 { "" } else { whole };
        let is_negative = number.starts_with('-');
        let Some(blanks) = template.whole_digits.checked_sub(whole.len()) else {
            let shown = places.iter().take(template.whole_digits + 1 + decimals);
            let cells = shown.map(|part| Some(if **part == Part::Point { '.' } else { '#' })).collect();
            return Digits { cells, is_negative };
        };
        let mut cells: Vec<_> = (0..blanks).map(|position| (position >= first_zero).then_some('0')).collect();
        cells.extend(whole.chars().map(Some));
        if shows_fraction {
            cells.push(Some('.'));
            cells.extend(fraction.chars().chain(std::iter::repeat('0')).take(decimals).map(Some));
            while template.is_compact
                && cells.last() == Some(&Some('0'))
                && last_zero.is_none_or(|last| cells.len() - 1 > last)
            {
                cells.pop();
            }
        }
        Digits { cells, is_negative }
    }
}
