//! LIKE, ILIKE, SIMILAR TO and the operators that match regular expressions.

use datafusion::logical_expr::{Expr, lit};
use gridiron_shared::{Error, Result, SqlState, SqlType, bail};

use crate::calls::no_operator;
use crate::kernels::{Catalog, apply};
use crate::limits::MAX_LIKE_WILDCARDS;
use crate::{Coercion, Environment, Typed, can_cast};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PatternSyntax {
    Like,
    ILike,
    SimilarTo,
}

impl Environment {
    /// LIKE, ILIKE or SIMILAR TO. The NOT forms are their negations.
    pub fn like(&self, syntax: PatternSyntax, value: Typed, pattern: Typed, escape: Option<Typed>) -> Result<Typed> {
        let (operator, rewrite) = match syntax {
            PatternSyntax::Like => ("~~", "like_escape"),
            PatternSyntax::ILike => ("~~*", "like_escape"),
            PatternSyntax::SimilarTo => ("~", "similar_to_escape"),
        };
        if escape.is_none() && syntax != PatternSyntax::SimilarTo {
            return self.pattern_operator(operator, value, pattern);
        }
        let pattern = self.overloaded(rewrite, std::iter::once(pattern).chain(escape).collect(), false)?;
        self.pattern_operator(operator, value, pattern)
    }

    pub(crate) fn pattern_operator(&self, operator: &str, value: Typed, pattern: Typed) -> Result<Typed> {
        if operator.ends_with("~~") && value.ty == SqlType::Bytea {
            return Err(Error::unsupported("LIKE on bytea"));
        }
        if ![&value, &pattern].iter().all(|side| can_cast(&side.ty, &SqlType::Text, Coercion::Implicit)) {
            return Err(no_operator(operator, &[&value.ty, &pattern.ty]));
        }
        let pattern = self.implicit(pattern, &SqlType::Text)?;
        let positive = operator.trim_start_matches('!');
        let ignores_padding = positive.starts_with("~~")
            && pattern.constant_text().is_some_and(|text| text.ends_with('%') && !text.contains([' ', '_', '\\']));
        let value = if ignores_padding { value } else { self.with_padding(value)? };
        let value = self.implicit(value, &SqlType::Text)?.expr;
        let matches = match positive {
            "~~" => like(value, pattern),
            "~~*" => {
                let lower = |text| self.overloaded("lower", vec![text], false);
                like(lower(Typed::new(value, SqlType::Text))?.expr, lower(pattern)?)
            }
            _ => {
                let flags = Typed::text(if positive == "~*" { "i" } else { "" });
                self.overloaded("regexp_like", vec![Typed::new(value, SqlType::Text), pattern, flags], false)?.expr
            }
        };
        Ok(Typed::condition(match matches {
            _ if positive == operator => matches,
            Expr::Like(like) => like.expr.not_like(*like.pattern),
            _ => !matches,
        }))
    }
}

/// Arrow's kernel is quick for a few wildcards, but compiles any other pattern, which can be too large for it.
fn like(value: Expr, pattern: Typed) -> Expr {
    match pattern.constant_text() {
        Some(text) if !text.contains(['%', '_', '\\']) => value.eq(lit(text)),
        Some(text) if !text.trim_matches('%').contains(['%', '_', '\\']) && text.matches('%').count() <= 2 => {
            value.like(pattern.expr)
        }
        _ => apply("like", vec![value, pattern.expr]),
    }
}

pub(super) fn register(catalog: &mut Catalog) {
    declare! { catalog.hidden:
        "like"(text: &str, pattern: &str) <memo> -> bool { memo.get(pattern, LikePattern::parse)?.matches(text) }
    }
    declare! { catalog.function:
        "like_escape"(pattern: &str, escape: &str) -> String { with_backslashes(pattern, escape_character(escape)?) }
        "similar_to_escape"(pattern: &str) -> String { similar_to_expression(pattern, Some('\\'))? }
        "similar_to_escape"(pattern: &str, escape: &str) -> String {
            similar_to_expression(pattern, escape_character(escape)?)?
        }
    }
}

pub(super) fn escape_character(escape: &str) -> Result<Option<char>> {
    if escape.chars().nth(1).is_some() {
        let error = Error::new(SqlState::INVALID_ESCAPE_SEQUENCE, "invalid escape string");
        return Err(error.with_hint("Escape string must be empty or one character."));
    }
    Ok(escape.chars().next())
}

/// The same LIKE pattern with the backslash as its escape.
fn with_backslashes(pattern: &str, escape: Option<char>) -> String {
    let mut rewritten = String::new();
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        match character {
            _ if Some(character) == escape => rewritten.extend(std::iter::once('\\').chain(characters.next())),
            '\\' => rewritten.push_str("\\\\"),
            _ => rewritten.push(character),
        }
    }
    rewritten
}

/// The regular expression for a SIMILAR TO pattern. Its one group is the part between escaped double quotes.
pub(super) fn similar_to_expression(pattern: &str, escape: Option<char>) -> Result<String> {
    let mut expression = "^(?:".to_owned();
    let mut separators = ["){1,1}?(", "){1,1}(?:"].into_iter();
    let mut is_in_brackets = false;
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        match character {
            _ if Some(character) == escape => match characters.next() {
                Some('"') if !is_in_brackets => expression.push_str(separators.next().ok_or_else(|| {
                    let message = "SQL regular expression may not contain more than two escape-double-quote separators";
                    Error::new(SqlState(*b"2200C"), message)
                })?),
                escaped => expression.extend(escaped.into_iter().flat_map(|escaped| ['\\', escaped])),
            },
            '\\' => expression.push_str("\\\\"),
            '%' if !is_in_brackets => expression.push_str(".*"),
            '_' if !is_in_brackets => expression.push('.'),
            '(' if !is_in_brackets => expression.push_str("(?:"),
            '.' | '^' | '$' if !is_in_brackets => expression.extend(['\\', character]),
            _ => {
                is_in_brackets = character == '[' || is_in_brackets && character != ']';
                expression.push(character);
            }
        }
    }
    Ok(expression + ")$")
}

/// The stretches of a LIKE pattern between its percent signs.
struct LikePattern(Vec<Stretch>);

/// Literal texts, with any one character between each and the next.
struct Stretch {
    literals: Vec<String>,
    first_literal: memchr::memmem::Finder<'static>,
}

impl LikePattern {
    fn parse(pattern: &str) -> Result<Self> {
        if pattern.matches(['%', '_']).count() > MAX_LIKE_WILDCARDS {
            bail!(PROGRAM_LIMIT_EXCEEDED, "a LIKE pattern may have at most {MAX_LIKE_WILDCARDS} wildcards");
        }
        let mut stretches = Vec::new();
        let (mut literals, mut literal) = (Vec::new(), String::new());
        let mut characters = pattern.chars();
        loop {
            match characters.next() {
                Some('_') => literals.push(std::mem::take(&mut literal)),
                end @ (Some('%') | None) => {
                    literals.push(std::mem::take(&mut literal));
                    let first_literal = memchr::memmem::Finder::new(&literals[0]).into_owned();
                    stretches.push(Stretch { literals: std::mem::take(&mut literals), first_literal });
                    if end.is_none() {
                        return Ok(LikePattern(stretches));
                    }
                }
                Some('\\') => match characters.next() {
                    Some(escaped) => literal.push(escaped),
                    None => bail!(INVALID_ESCAPE_SEQUENCE, "LIKE pattern must not end with escape character"),
                },
                Some(character) => literal.push(character),
            }
        }
    }

    /// The first stretch must start the text and the last must end it. Each one between takes its earliest place.
    fn matches(&self, text: &str) -> bool {
        let Some(rest) = self.0[0].strip_from_start(text) else { return false };
        let Some((last, middle)) = self.0[1..].split_last() else { return rest.is_empty() };
        middle.iter().try_fold(rest, |rest, stretch| stretch.skip_past(rest)).is_some_and(|rest| last.ends(rest))
    }
}

impl Stretch {
    fn strip_from_start<'a>(&self, text: &'a str) -> Option<&'a str> {
        self.strip_after_first_literal(strip_start(text, &self.literals[0])?)
    }

    fn strip_after_first_literal<'a>(&self, text: &'a str) -> Option<&'a str> {
        self.literals[1..].iter().try_fold(text, |rest, literal| strip_start(without_first(rest)?, literal))
    }

    fn skip_past<'a>(&self, mut text: &'a str) -> Option<&'a str> {
        loop {
            text = &text[self.first_literal.find(text.as_bytes())?..];
            match self.strip_after_first_literal(&text[self.literals[0].len()..]) {
                None => text = without_first(text)?,
                rest => return rest,
            }
        }
    }

    fn ends(&self, text: &str) -> bool {
        let mut later_literals = self.literals[1..].iter().rev();
        let rest = later_literals.try_fold(text, |rest, literal| strip_end(rest, literal)?.strip_suffix(|_| true));
        rest.is_some_and(|rest| strip_end(rest, &self.literals[0]).is_some())
    }
}

// An empty String points at no memory, and glibc's memcmp is slow to compare even nothing there.

fn strip_start<'a>(text: &'a str, literal: &str) -> Option<&'a str> {
    if literal.is_empty() { Some(text) } else { text.strip_prefix(literal) }
}

fn strip_end<'a>(text: &'a str, literal: &str) -> Option<&'a str> {
    if literal.is_empty() { Some(text) } else { text.strip_suffix(literal) }
}

fn without_first(text: &str) -> Option<&str> {
    text.strip_prefix(|_| true)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::LikePattern;

    fn matches_by_definition(text: &[char], pattern: &[char]) -> bool {
        match (pattern.split_first(), text.split_first()) {
            (None, _) => text.is_empty(),
            (Some(('%', rest)), _) => (0..=text.len()).any(|skipped| matches_by_definition(&text[skipped..], rest)),
            (Some((wanted, rest)), Some((next, after))) => {
                (*wanted == '_' || wanted == next) && matches_by_definition(after, rest)
            }
            _ => false,
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn like_follows_its_definition(text in "[aé]{0,7}", pattern in "[aé%_]{0,6}") {
            let expected = matches_by_definition(&Vec::from_iter(text.chars()), &Vec::from_iter(pattern.chars()));
            prop_assert_eq!(LikePattern::parse(&pattern).unwrap().matches(&text), expected);
        }
    }
}
