//! Functions of regular expressions. Finding a match takes time in proportion to the text, with no backtracking.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use gridiron_shared::{Error, Result, SqlState, bail};
use regex_automata::meta::{Config, Regex};
use regex_automata::util::captures::Captures;
use regex_automata::{Anchored, Input, MatchKind};

use super::patterns::{escape_character, similar_to_expression};
use super::strings::split_at_character;
use super::translation::{Flags, Preference, invalid, translate};
use crate::kernels::{Catalog, check_elements, check_size};
use crate::limits::MAX_REGULAR_EXPRESSION_BYTES;

const REMEMBERED_EXPRESSIONS: usize = 8;

type Texts<'a> = Vec<Option<&'a str>>;

pub(super) fn register(catalog: &mut Catalog) {
    declare! { catalog.function:
        "regexp_like"(text: &str, pattern: &str) -> bool { single(pattern, "")?.first.is_match(text) }
        "regexp_like"(text: &str, pattern: &str, flags: &str) -> bool { single(pattern, flags)?.first.is_match(text) }
        "regexp_match"(text: &str, pattern: &str) -> Texts { or_null!(single(pattern, "")?.groups(text)) }
        "regexp_match"(text: &str, pattern: &str, flags: &str) -> Texts {
            or_null!(single(pattern, flags)?.groups(text))
        }
        "substring"(text: &str, pattern: &str) -> &str {
            or_null!(single(pattern, "")?.groups(text).and_then(|groups| groups[0]))
        }
        "substring"(text: &str, pattern: &str, escape: &str) -> &str { or_null!(similar_part(text, pattern, escape)?) }
        "regexp_replace"(text: &str, pattern: &str, new: &str) -> String { replace(text, pattern, new, 1, None, "")? }
        "regexp_replace"(text: &str, pattern: &str, new: &str, flags: &str) -> String {
            replace(text, pattern, new, 1, None, flags)?
        }
        "regexp_replace"(text: &str, pattern: &str, new: &str, start: i32) -> String {
            replace(text, pattern, new, start, None, "")?
        }
        "regexp_replace"(text: &str, pattern: &str, new: &str, start: i32, nth: i32) -> String {
            replace(text, pattern, new, start, Some(nth), "")?
        }
        "regexp_replace"(text: &str, pattern: &str, new: &str, start: i32, nth: i32, flags: &str) -> String {
            replace(text, pattern, new, start, Some(nth), flags)?
        }
        "regexp_split_to_array"(text: &str, pattern: &str) -> Texts { single(pattern, "")?.split(text)? }
        "regexp_split_to_array"(text: &str, pattern: &str, flags: &str) -> Texts {
            single(pattern, flags)?.split(text)?
        }
        "regexp_matches"(text: &str, pattern: &str, flags: &str) -> Vec<Option<Texts>> {
            let expression = compiled(pattern, flags)?;
            let wanted = if expression.flags.is_global { usize::MAX } else { 1 };
            let mut elements = 0;
            let all = expression.matches(text, Some(0)).take(wanted).map(|(_, captures)| {
                elements += captures.group_len();
                check_elements(elements).map(|_| Some(groups(text, &captures)))
            });
            all.collect::<Result<_>>()?
        }
        "regexp_count"(text: &str, pattern: &str, start: i32, flags: &str) -> i32 {
            single(pattern, flags)?.matches(text, start_offset(text, start)?).count() as i32
        }
        "regexp_substr"(text: &str, pattern: &str, start: i32, nth: i32, flags: &str, group: i32) -> &str {
            &text[or_null!(single(pattern, flags)?.locate(text, start, nth, group)?)]
        }
        "regexp_instr"(text: &str, pattern: &str, start: i32, nth: i32, end: i32, flags: &str, group: i32) -> i32 {
            check_parameter("endoption", end, end == 0 || end == 1)?;
            let found = single(pattern, flags)?.locate(text, start, nth, group)?;
            found.map_or(0, |found| text[..if end == 1 { found.end } else { found.start }].chars().count() as i32 + 1)
        }
    }
}

struct Expression {
    /// Finds where the first match starts, and its groups.
    first: Regex,
    /// Where the library's match may not end where PostgreSQL's does.
    ends: Option<Ends>,
    flags: Flags,
}

struct Ends {
    preference: Preference,
    /// Sees every end of a match, and so the first and the last.
    every: Regex,
    /// Matches only up to the end of the text.
    whole: Regex,
}

/// The compiled expression. Each thread keeps the last few, since a query uses the same ones in every batch.
fn compiled(pattern: &str, flags: &str) -> Result<Rc<Expression>> {
    thread_local! {
        static RECENT: RefCell<Vec<(String, String, Rc<Expression>)>> = const { RefCell::new(Vec::new()) };
    }
    RECENT.with_borrow_mut(|recent| {
        // Flags are mostly empty, which memcmp is slow to compare.
        let found = recent.iter().find(|entry| entry.0 == pattern && entry.1.bytes().eq(flags.bytes()));
        if let Some((.., expression)) = found {
            return Ok(expression.clone());
        }
        let expression = Rc::new(Expression::compile(pattern, Flags::default().with(flags)?)?);
        recent.truncate(REMEMBERED_EXPRESSIONS - 1);
        recent.insert(0, (pattern.to_owned(), flags.to_owned(), expression.clone()));
        Ok(expression)
    })
}

/// An expression for a function that has no use for the `g` option.
fn single(pattern: &str, flags: &str) -> Result<Rc<Expression>> {
    let expression = compiled(pattern, flags)?;
    if expression.flags.is_global {
        bail!(INVALID_PARAMETER_VALUE, "this function does not support the \"global\" option");
    }
    Ok(expression)
}

fn build(pattern: &str, kind: MatchKind) -> Result<Regex> {
    let config = Config::new().match_kind(kind).nfa_size_limit(Some(MAX_REGULAR_EXPRESSION_BYTES));
    Regex::builder().configure(config).build(pattern).map_err(|_| invalid("regular expression is too complex"))
}

impl Expression {
    fn compile(pattern: &str, flags: Flags) -> Result<Expression> {
        check_size(pattern.len().saturating_mul(64)).map_err(|_| invalid("regular expression is too complex"))?;
        let translation = translate(pattern, flags)?;
        let ends = || {
            let whole = build(&format!(r"{}\z", translation.pattern), MatchKind::LeftmostFirst)?;
            Ok::<_, Error>(Ends {
                preference: translation.preference,
                every: build(&translation.pattern, MatchKind::All)?,
                whole,
            })
        };
        let first = build(&translation.pattern, MatchKind::LeftmostFirst)?;
        Ok(Expression { first, ends: translation.has_choices.then(ends).transpose()?, flags })
    }

    /// The first match at or after `from`. Of those that start there it is the longest, or the shortest.
    fn find(&self, text: &str, from: usize) -> Option<Captures> {
        let mut captures = self.first.create_captures();
        self.first.search_captures(&Input::new(text).range(from..), &mut captures);
        let found = captures.get_match()?;
        let Some(ends) = &self.ends else { return Some(captures) };
        let from_start = |text| Input::new(text).range(found.start()..).anchored(Anchored::Yes);
        let end = ends.every.search_half(&from_start(text).earliest(ends.preference == Preference::Shortest))?.offset();
        if end == found.end() {
            return Some(captures);
        }
        let mut preferred = ends.whole.create_captures();
        ends.whole.search_captures(&from_start(&text[..end]), &mut preferred);
        Some(if preferred.is_match() { preferred } else { captures })
    }

    fn matches<'a>(&'a self, text: &'a str, mut from: Option<usize>) -> impl Iterator<Item = (Range<usize>, Captures)> {
        std::iter::from_fn(move || {
            let captures = self.find(text, from?)?;
            let range = captures.get_match()?.range();
            let next_character = || text[range.end..].chars().next().map(|next| range.end + next.len_utf8());
            from = if range.is_empty() { next_character() } else { Some(range.end) };
            Some((range, captures))
        })
    }

    fn groups<'a>(&self, text: &'a str) -> Option<Texts<'a>> {
        Some(groups(text, &self.find(text, 0)?))
    }

    fn locate(&self, text: &str, start: i32, nth: i32, group: i32) -> Result<Option<Range<usize>>> {
        let from = start_offset(text, start)?;
        check_parameter("n", nth, nth > 0)?;
        check_parameter("subexpr", group, group >= 0)?;
        let Some((whole, captures)) = self.matches(text, from).nth(nth as usize - 1) else { return Ok(None) };
        if captures.group_len() == 1 && group == 1 {
            return Ok(Some(whole));
        }
        Ok(captures.get_group(group as usize).map(|span| span.range()))
    }

    /// An empty match splits nothing off at either end of the text, or straight after another match.
    fn split<'a>(&self, text: &'a str) -> Result<Texts<'a>> {
        let mut fields = Vec::new();
        let mut field_start = 0;
        for (range, _) in self.matches(text, Some(0)) {
            if range.start < text.len() && range.end > field_start {
                fields.push(Some(&text[field_start..range.start]));
                field_start = range.end;
                check_elements(fields.len())?;
            }
        }
        fields.push(Some(&text[field_start..]));
        Ok(fields)
    }
}

/// The groups of a match, or the whole of it if there are none.
fn groups<'a>(text: &'a str, captures: &Captures) -> Texts<'a> {
    captures.iter().skip(usize::from(captures.group_len() > 1)).map(|group| Some(&text[group?.range()])).collect()
}

/// The part of the text between the escaped double quotes of a SIMILAR TO pattern. What is before it is kept short.
fn similar_part<'a>(text: &'a str, pattern: &str, escape: &str) -> Result<Option<&'a str>> {
    let expression = similar_to_expression(pattern, escape_character(escape)?)?;
    let expression = match expression.split_once("){1,1}?(") {
        Some((before, rest)) => format!("{})({rest}", before.replace(".*", ".*?")),
        None => expression,
    };
    Ok(single(&expression, "")?.groups(text).and_then(|groups| groups[0]))
}

fn check_parameter(name: &str, value: i32, is_valid: bool) -> Result<()> {
    if is_valid {
        return Ok(());
    }
    Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, format!("invalid value for parameter \"{name}\": {value}")))
}

/// The byte offset of a position, unless it is past the end.
fn start_offset(text: &str, start: i32) -> Result<Option<usize>> {
    check_parameter("start", start, start > 0)?;
    let before = split_at_character(text, i64::from(start) - 1).0;
    Ok((before.chars().count() + 1 == start as usize).then_some(before.len()))
}

/// Replaces the `nth` match, or all of them if that is 0. Without `nth`, the flags say which.
fn replace(text: &str, pattern: &str, new: &str, start: i32, nth: Option<i32>, flags: &str) -> Result<String> {
    let expression = compiled(pattern, flags)?;
    let nth = nth.unwrap_or(i32::from(!expression.flags.is_global));
    check_parameter("n", nth, nth >= 0)?;
    let matches = expression.matches(text, start_offset(text, start)?);
    let mut out = String::new();
    let mut copied = 0;
    for (range, captures) in matches.skip((nth as usize).saturating_sub(1)).take(if nth == 0 { usize::MAX } else { 1 })
    {
        out.push_str(&text[copied..range.start]);
        write_replacement(new, text, &captures, &mut out)?;
        copied = range.end;
    }
    Ok(out + &text[copied..])
}

fn write_replacement(mut new: &str, text: &str, captures: &Captures, out: &mut String) -> Result<()> {
    let group = |index: u8| captures.get_group(index.into()).map_or("", |span| &text[span.range()]);
    while let Some((before, after)) = new.split_once('\\') {
        let (replacement, used) = match after.bytes().next() {
            Some(digit @ b'1'..=b'9') => (group(digit - b'0'), 1),
            Some(b'&') => (group(0), 1),
            next => ("\\", usize::from(next == Some(b'\\'))),
        };
        out.extend([before, replacement]);
        check_size(out.len())?;
        new = &after[used..];
    }
    out.push_str(new);
    check_size(out.len()).map(drop)
}
