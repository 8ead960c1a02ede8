//! Splits text into sqlparser's tokens by PostgreSQL's rules.
//!
//! sqlparser's own tokenizer makes a token of every space, cannot be stopped at a limit, and splits operators
//! differently.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan};
use gridiron_shared::{Error, Result, SqlState, bail};

use super::keywords::keyword_of;
use super::respell::Respelling;
use super::{Locate, keywords, quoted, too_deep, unexpected};
use crate::limits::{MAX_NESTING_LEVELS, MAX_STATEMENT_TOKENS};

/// The tokens of `sql`, the last of which is `Token::EOF`. Every form of string constant is a `SingleQuotedString`.
pub fn tokenize(sql: &str) -> Result<Vec<TokenWithSpan>> {
    let mut lexer = Lexer {
        rest: sql,
        position: 1,
        tokens: Vec::new(),
        nesting: 0,
        subscripts: 0,
        respelling: Respelling::default(),
    };
    loop {
        let blank = blank_length(lexer.rest).at(lexer.here())?;
        lexer.advance(blank);
        let start = lexer.here().start;
        if lexer.rest.is_empty() {
            lexer.push(TokenWithSpan::new(Token::EOF, lexer.here()))?;
            return Ok(lexer.tokens);
        }
        let (token, length) = first_token(lexer.rest).at(lexer.here())?;
        lexer.advance(length);
        let span = Span::new(start, lexer.here().start);
        lexer.push(TokenWithSpan::new(token, span)).at(span)?;
    }
}

struct Lexer<'a> {
    rest: &'a str,
    position: u64,
    tokens: Vec<TokenWithSpan>,
    nesting: usize,
    /// The length of the present run of `[]`, each of which nests a type.
    subscripts: usize,
    respelling: Respelling,
}

impl Lexer<'_> {
    fn here(&self) -> Span {
        let location = Location::new(1, self.position);
        Span::new(location, location)
    }

    fn advance(&mut self, bytes: usize) {
        let (passed, rest) = self.rest.split_at(bytes);
        self.position += passed.chars().count() as u64;
        self.rest = rest;
    }

    fn push(&mut self, next: TokenWithSpan) -> Result<()> {
        if self.tokens.len() >= MAX_STATEMENT_TOKENS {
            bail!(PROGRAM_LIMIT_EXCEEDED, "statement is too long: it has more than {MAX_STATEMENT_TOKENS} tokens");
        }
        match &next.token {
            Token::LParen => self.nesting += 1,
            Token::LBracket => (self.nesting, self.subscripts) = (self.nesting + 1, self.subscripts + 1),
            Token::RParen | Token::RBracket => self.nesting = self.nesting.saturating_sub(1),
            Token::Number(..) => {}
            // sqlparser would read `array<array<...` as a type, to any depth.
            Token::Lt if self.tokens.last().is_some_and(|last| keyword_of(&last.token) == Keyword::ARRAY) => {
                return Err(unexpected(&next));
            }
            _ => self.subscripts = 0,
        }
        if self.nesting.max(self.subscripts) > MAX_NESTING_LEVELS {
            return Err(too_deep("parentheses are nested", MAX_NESTING_LEVELS));
        }
        self.tokens.push(next);
        self.respelling.after_push(&mut self.tokens)
    }
}

/// The bytes of white space and comments that `text` starts with.
fn blank_length(text: &str) -> Result<usize> {
    let bytes = text.as_bytes();
    let (mut at, mut open_comments) = (0, 0usize);
    loop {
        match (&bytes[at..], open_comments) {
            ([b'/', b'*', ..], _) => (at, open_comments) = (at + 2, open_comments + 1),
            ([b'*', b'/', ..], 1..) => (at, open_comments) = (at + 2, open_comments - 1),
            ([], 1..) => bail!(SYNTAX_ERROR, "unterminated /* comment"),
            ([b' ' | b'\t' | b'\n' | b'\r' | 0x0c, ..], _) | (_, 1..) => at += 1,
            ([b'-', b'-', ..], _) => at += run_length(&bytes[at..], |byte| byte != b'\n' && byte != b'\r'),
            _ => return Ok(at),
        }
    }
}

pub(super) fn run_length(bytes: &[u8], belongs: impl Fn(u8) -> bool) -> usize {
    bytes.iter().take_while(|&&byte| belongs(byte)).count()
}

pub(super) fn starts_word(byte: u8) -> bool {
    byte.is_ascii_alphabetic() || byte == b'_' || !byte.is_ascii()
}

/// The token that `text` starts with, and its length in bytes.
fn first_token(text: &str) -> Result<(Token, usize)> {
    if let Some(found) = quoted::first_token(text)? {
        return Ok(found);
    }
    let bytes = text.as_bytes();
    Ok(match bytes {
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => number(text)?,
        [b'$', b'0'..=b'9', ..] => {
            let length = 1 + run_length(&bytes[1..], |byte| byte.is_ascii_digit());
            (Token::Placeholder(text[..length].to_owned()), length)
        }
        [first, ..] if starts_word(*first) => word(text),
        [b':', b':', ..] => (Token::DoubleColon, 2),
        [b':', b'=', ..] => (Token::RArrow, 2),
        [b':', ..] => (Token::Colon, 1),
        [b',', ..] => (Token::Comma, 1),
        [b'(', ..] => (Token::LParen, 1),
        [b')', ..] => (Token::RParen, 1),
        [b'[', ..] => (Token::LBracket, 1),
        [b']', ..] => (Token::RBracket, 1),
        [b';', ..] => (Token::SemiColon, 1),
        [b'.', ..] => (Token::Period, 1),
        _ => operator(text)?,
    })
}

fn word(text: &str) -> (Token, usize) {
    let length = run_length(text.as_bytes(), |byte| starts_word(byte) || byte.is_ascii_digit() || byte == b'$');
    let mut token = Token::make_word(&text[..length], None);
    if let Token::Word(word) = &mut token
        && keywords::is_foreign(word.keyword)
    {
        word.keyword = Keyword::NoKeyword;
    }
    (token, length)
}

fn number(text: &str) -> Result<(Token, usize)> {
    let bytes = text.as_bytes();
    let after_digits = |from: usize| from + run_length(&bytes[from..], |byte| byte.is_ascii_digit());
    let mut length = after_digits(0);
    if bytes.get(length) == Some(&b'.') {
        length = after_digits(length + 1);
    }
    match bytes[length..] {
        [b'e' | b'E', b'0'..=b'9', ..] => length = after_digits(length + 1),
        [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => length = after_digits(length + 2),
        _ => {}
    }
    if bytes.get(length).is_some_and(|&next| starts_word(next)) {
        let junk = &text[..text.ceil_char_boundary(length + 1)];
        bail!(SYNTAX_ERROR, "trailing junk after numeric literal at or near \"{junk}\"");
    }
    Ok((Token::Number(text[..length].to_owned(), false), length))
}

fn operator(text: &str) -> Result<(Token, usize)> {
    const RARE: &str = "~!@#%^&|`?";
    const MAX_OPERATOR_BYTES: usize = 63;
    let bytes = text.as_bytes();
    let continues = |&at: &usize| {
        let starts_comment = matches!(bytes[at..], [b'-', b'-', ..] | [b'/', b'*', ..]);
        !starts_comment && (b"+-*/<>=".contains(&bytes[at]) || RARE.as_bytes().contains(&bytes[at]))
    };
    let mut name = &text[..(0..bytes.len().min(MAX_OPERATOR_BYTES)).take_while(continues).count()];
    if name.is_empty() {
        let stray = &text[..text.ceil_char_boundary(1)];
        return Err(Error::new(SqlState::SYNTAX_ERROR, format!("syntax error at or near \"{stray}\"")));
    }
    // A sign at the end belongs to what follows, as in `a<-1`, unless the name could not be one of SQL's own.
    if !name.contains(|character| RARE.contains(character)) {
        name = &name[..name.trim_end_matches(['+', '-']).len().max(1)];
    }
    let token = match name {
        "+" => Token::Plus,
        "-" => Token::Minus,
        "*" => Token::Mul,
        "/" => Token::Div,
        "%" => Token::Mod,
        "^" => Token::Caret,
        "=" => Token::Eq,
        "<>" | "!=" => Token::Neq,
        "<" => Token::Lt,
        "<=" => Token::LtEq,
        ">" => Token::Gt,
        ">=" => Token::GtEq,
        "=>" => Token::RArrow,
        "~" => Token::Tilde,
        "~*" => Token::TildeAsterisk,
        "!~" => Token::ExclamationMarkTilde,
        "!~*" => Token::ExclamationMarkTildeAsterisk,
        "~~" => Token::DoubleTilde,
        "~~*" => Token::DoubleTildeAsterisk,
        "!~~" => Token::ExclamationMarkDoubleTilde,
        "!~~*" => Token::ExclamationMarkDoubleTildeAsterisk,
        _ => Token::CustomBinaryOperator(name.to_owned()),
    };
    Ok((token, name.len()))
}
