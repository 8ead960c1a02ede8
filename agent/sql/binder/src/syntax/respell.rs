//! Rewrites the phrases of PostgreSQL's that sqlparser cannot read into ones of the same meaning that it can.

use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use gridiron_shared::{Error, Result};

use super::{Locate, too_deep};
use crate::limits::MAX_NESTING_LEVELS;

/// The name of the one item in a select list that has none. No name that a user writes is empty.
pub(crate) const NO_COLUMNS: &str = "";

/// GROUPING SETS is read as a call of this name, as ROLLUP and CUBE are, so that its items may be any expressions.
pub(crate) const GROUPING_SETS: &str = "grouping sets";

/// A phrase lists the choices for each of its tokens, with `|` between them. An empty choice is any token.
type Phrase = &'static [&'static str];

enum Part {
    /// The token at this place in the phrase.
    Kept(usize),
    Keyword(&'static str),
    Name(&'static str),
    Other(fn() -> Token),
}

use Part::{Kept, Keyword, Name, Other};

const SELECT_ALL: [Part; 3] = [Keyword("SELECT"), Other(|| Token::Mul), Keyword("FROM")];

#[rustfmt::skip]
const RESPELLED: &[(Phrase, &[Part])] = &[
    (
        &["select", ")|;|eof|where|union|intersect|except|order|group|having|limit|offset"],
        &[Kept(0), Name(NO_COLUMNS), Kept(1)],
    ),
    // No table inherits from another, so ONLY changes nothing.
    (&["from|join", "only"], &[Kept(0)]),
    (&["group", "by", "all"], &[Kept(0), Kept(1)]),
    (&["grouping", "sets"], &[Name(GROUPING_SETS)]),
    (&["exclude", "no", "others"], &[]),
    (&["using", "<"], &[Keyword("ASC")]),
    (&["using", ">"], &[Keyword("DESC")]),
    (&["for", "read", "only"], &[]),
    (&["fetch", "first|next", "row|rows", "only"], &[Keyword("LIMIT"), Other(|| Token::Number("1".into(), false))]),
    (&["fetch", "first|next", "", "row|rows", "only"], &[Keyword("LIMIT"), Kept(2)]),
    (&["fetch", "first|next", "("], &[Keyword("LIMIT"), Kept(2)]),
    (&[")", "row|rows", "only"], &[Kept(0)]),
    (&["trim", "(", "from"], &[Kept(0), Kept(1)]),
    (&["(", "both|leading|trailing", "from"], &[Kept(0), Kept(1)]),
];

#[rustfmt::skip]
const REFUSED: &[(Phrase, &str)] = &[
    (&["for", "no", "key", "update"], "FOR NO KEY UPDATE"),
    (&["for", "key", "share"], "FOR KEY SHARE"),
    (&["group", "by", "distinct"], "GROUP BY DISTINCT"),
    (&["from|join|lateral", "rows", "from"], "ROWS FROM"),
    (&["exclude", "current|group|ties"], "EXCLUDE in a window's frame"),
];

fn is_one_of(token: &Token, choices: &str) -> bool {
    let text = match token {
        Token::Word(word) if word.quote_style.is_none() && !word.value.eq_ignore_ascii_case("eof") => &word.value,
        Token::LParen => "(",
        Token::RParen => ")",
        Token::SemiColon => ";",

        Token::Period => ".",
        Token::Lt => "<",
        Token::Gt => ">",
        Token::EOF => "eof",
        _ => return choices.is_empty(),
    };
    choices.is_empty() || choices.split('|').any(|choice| choice.eq_ignore_ascii_case(text))
}

/// Whether the tokens end with the phrase. After AS or a dot, a keyword is only a name.
fn ends_with(tokens: &[TokenWithSpan], phrase: &[&str]) -> bool {
    let mut back = tokens.iter().rev().map(|token| &token.token);
    phrase.iter().rev().all(|choices| back.next().is_some_and(|token| is_one_of(token, choices)))
        && !back.next().is_some_and(|before| is_one_of(before, "as|."))
}

/// Is shown the tokens each time that one is added to them.
#[derive(Default)]
pub(super) struct Respelling {
    nesting: usize,
    /// The joins that still lack their ON or USING.
    open_joins: Vec<OpenJoin>,
}

struct OpenJoin {
    nesting: usize,
    right_side: usize,
    holds_join: bool,
}

impl Respelling {
    pub fn after_push(&mut self, tokens: &mut Vec<TokenWithSpan>) -> Result<()> {
        match tokens.last().map(|last| &last.token) {
            Some(Token::LParen) => self.nesting += 1,
            Some(Token::RParen) => self.nesting = self.nesting.saturating_sub(1),
            Some(Token::SemiColon) => self.open_joins.clear(),
            Some(Token::Word(_)) => self.bracket_joins(tokens)?,
            Some(Token::Lt | Token::Gt | Token::EOF) => {}
            _ => return Ok(()),
        }
        if let Some((phrase, feature)) = REFUSED.iter().find(|(phrase, _)| ends_with(tokens, phrase)) {
            return Err(Error::unsupported(feature).at(tokens[tokens.len() - phrase.len()].span));
        }
        if let Some((phrase, parts)) = RESPELLED.iter().find(|(phrase, _)| ends_with(tokens, phrase)) {
            replace(tokens, phrase.len(), parts);
        } else if ends_with(tokens, &["table"]) && query_can_start(&tokens[..tokens.len() - 1]) {
            replace(tokens, 1, &SELECT_ALL);
        }
        Ok(())
    }

    /// `a JOIN b JOIN c ON p ON q` is `a JOIN (b JOIN c ON p) ON q`.
    fn bracket_joins(&mut self, tokens: &mut Vec<TokenWithSpan>) -> Result<()> {
        let (nesting, last) = (self.nesting, tokens.len() - 1);
        let innermost = self.open_joins.last_mut().filter(|join| join.nesting == nesting);
        if ends_with(tokens, &["join"]) {
            innermost.into_iter().for_each(|join| join.holds_join = true);
            let mut before = tokens[..last].iter().rev().take(3).map(|token| &token.token);
            let kind = before.find(|token| !is_one_of(token, "inner|left|right|full|outer"));
            if !kind.is_some_and(|kind| is_one_of(kind, "natural|cross")) {
                self.open_joins.push(OpenJoin { nesting, right_side: last + 1, holds_join: false });
            }
            if self.open_joins.len() > MAX_NESTING_LEVELS {
                return Err(too_deep("joins are nested", MAX_NESTING_LEVELS));
            }
        } else if innermost.is_some()
            && ends_with(tokens, &["on|using"])
            && let Some(OpenJoin { right_side, holds_join: true, .. }) = self.open_joins.pop()
            && right_side < last
        {
            tokens.insert(last, TokenWithSpan::new(Token::RParen, tokens[last].span));
            tokens.insert(right_side, TokenWithSpan::new(Token::LParen, tokens[right_side].span));
        }
        Ok(())
    }
}

fn query_can_start(before: &[TokenWithSpan]) -> bool {
    before
        .last()
        .is_none_or(|last| is_one_of(&last.token, ";|(|)|all|analyze|distinct|except|explain|intersect|union|verbose"))
        || ends_with(before, &["into", ""])
}

fn replace(tokens: &mut Vec<TokenWithSpan>, length: usize, parts: &[Part]) {
    let old = tokens.split_off(tokens.len() - length);
    tokens.extend(parts.iter().map(|part| match part {
        Kept(place) => old[*place].clone(),
        Keyword(word) => TokenWithSpan::new(Token::make_keyword(word), old[0].span),
        Name(name) => TokenWithSpan::new(Token::make_word(name, Some('"')), old[0].span),
        Other(token) => TokenWithSpan::new(token(), old[0].span),
    }));
}
