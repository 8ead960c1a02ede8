//! From SQL text to sqlparser's syntax trees, of bounded depth.
//!
//! Every token's place is kept as line 1 and a column that counts characters from the start of the text, which is
//! the form that the protocol reports. So a tree gives error positions without its text.

mod balance;
mod dialect;
mod keywords;
mod lexer;
mod position;
mod quoted;
mod respell;
#[cfg(test)]
mod tests;
mod types;

use datafusion::sql::sqlparser::ast::{DataType, Expr, Ident, ObjectName, Query, VisitMut};
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use gridiron_shared::limits::MAX_IDENTIFIER_BYTES;
use gridiron_shared::{Error, Result, SqlState};

pub use keywords::can_name_table;
pub use lexer::tokenize;
pub(crate) use position::{Locate, Place};
pub(crate) use respell::{GROUPING_SETS, NO_COLUMNS};
pub use types::{catalog_name, sql_type};
pub(crate) use types::{catalog_type, second_decimals};

use crate::limits::{MAX_EXPRESSION_LEVELS, too_deep};

/// Dropping a half-built tree takes a frame for each operator in a chain, and a chain may be as long as the text.
const STACK_BYTES_PER_TOKEN: usize = 128;
const STACK_BYTES_TO_PARSE: usize = 256 << 10;

/// A parser over the tokens of `sql`, which hold no white space or comments. Read queries, expressions and types
/// from it with [`parse_query`], [`parse_expression`] and [`parse_type`], which bound their depth.
pub fn parser(sql: &str) -> Result<Parser<'static>> {
    Ok(parser_of_tokens(tokenize(sql)?))
}

/// A parser over some of the tokens that [`tokenize`] gave.
pub fn parser_of_tokens(tokens: Vec<TokenWithSpan>) -> Parser<'static> {
    Parser::new(&dialect::Postgres).with_recursion_limit(2 * MAX_EXPRESSION_LEVELS).with_tokens_with_locations(tokens)
}

pub fn parse_query(parser: &mut Parser) -> Result<Box<Query>> {
    parse_bounded(parser, |parser| parser.parse_query())
}

pub fn parse_expression(parser: &mut Parser) -> Result<Expr> {
    parse_bounded(parser, |parser| parser.parse_expr())
}

pub fn parse_type(parser: &mut Parser) -> Result<DataType> {
    parse_bounded(parser, |parser| parser.parse_data_type())
}

/// Runs any of sqlparser's methods, as in `parse_bounded(parser, |parser| parser.parse_projection())`, and gives a
/// tree that is shallow enough to clone, print and drop.
pub fn parse_bounded<T: VisitMut>(
    parser: &mut Parser,
    parse: impl FnOnce(&mut Parser) -> Result<T, ParserError>,
) -> Result<T> {
    let tokens = (parser.index()..).take_while(|&at| !ends_statement(&parser.token_at(at).token)).count();
    let stack_bytes = STACK_BYTES_TO_PARSE + tokens * STACK_BYTES_PER_TOKEN;
    stacker::maybe_grow(stack_bytes, 4 * STACK_BYTES_TO_PARSE + stack_bytes, || {
        let mut tree = dialect::with_budget(tokens, || parse(parser)).map_err(syntax_error)?;
        balance::balance(&mut tree)?;
        Ok(tree)
    })
}

/// The whole of `sql`, read by one of the `parse_` functions.
pub fn parse_all<T>(sql: &str, parse: impl FnOnce(&mut Parser) -> Result<T>) -> Result<T> {
    let mut parser = parser(sql)?;
    let tree = parse(&mut parser)?;
    match parser.peek_token_ref() {
        TokenWithSpan { token: Token::EOF, .. } => Ok(tree),
        extra => Err(unexpected(extra)),
    }
}

fn ends_statement(token: &Token) -> bool {
    matches!(token, Token::EOF | Token::SemiColon)
}

/// The syntax error for a token that has no place where it stands.
pub fn unexpected(token: &TokenWithSpan) -> Error {
    error_near(&token.token.to_string(), token.token == Token::EOF).at(token.span)
}

fn error_near(text: &str, is_end: bool) -> Error {
    if is_end {
        return Error::new(SqlState::SYNTAX_ERROR, "syntax error at end of input");
    }
    let text = &text[..text.floor_char_boundary(MAX_IDENTIFIER_BYTES)];
    Error::new(SqlState::SYNTAX_ERROR, format!("syntax error at or near \"{text}\""))
}

/// The user's error for one of sqlparser's, whose only record of the place and the token is its message.
pub fn syntax_error(error: ParserError) -> Error {
    let (ParserError::ParserError(message) | ParserError::TokenizerError(message)) = error else {
        return too_deep("expressions are nested", MAX_EXPRESSION_LEVELS);
    };
    let (message, position) = match message.rsplit_once(" at Line: 1, Column: ") {
        Some((message, column)) => (message, column.parse().ok()),
        None => (message.as_str(), None),
    };
    let mut error = match message.split_once(", found: ") {
        Some((_, found)) => match keywords::feature_opened_by(found) {
            Some(feature) => Error::unsupported(feature),
            None => error_near(found, found == "EOF"),
        },
        None if message.starts_with("No infix parser") => Error::new(SqlState::SYNTAX_ERROR, "syntax error"),
        None => match message.strip_prefix(dialect::UNSUPPORTED) {
            Some(feature) => Error::unsupported(feature),
            None => Error::new(SqlState::SYNTAX_ERROR, format!("syntax error: {message}")),
        },
    };
    error.position = position;
    error
}

/// A name as PostgreSQL keeps it: in lower case unless it was quoted, and cut to 63 bytes.
pub fn identifier(name: &Ident) -> String {
    let text = &name.value[..name.value.floor_char_boundary(MAX_IDENTIFIER_BYTES)];
    if name.quote_style.is_some() { text.to_owned() } else { text.to_ascii_lowercase() }
}

/// sqlparser takes any word or string as the name of a table.
pub(crate) fn check_not_reserved(name: &Ident) -> Result<()> {
    let keyword = keywords::keyword_of(&Token::make_word(&name.value, name.quote_style));
    if can_name_table(keyword) && name.quote_style != Some('\'') {
        Ok(())
    } else {
        Err(error_near(&name.to_string(), false).at(name))
    }
}

pub(crate) fn name_parts(name: &ObjectName) -> Result<Vec<Ident>> {
    // sqlparser takes a string constant for a name.
    let parts = name
        .0
        .iter()
        .map(|part| part.as_ident().filter(|part| part.quote_style != Some('\'')).cloned())
        .collect::<Option<_>>();
    parts.ok_or_else(|| Error::new(SqlState::SYNTAX_ERROR, format!("improper qualified name: {name}")))
}

/// The schema, if one is given, and the name.
pub fn qualified_name(name: &ObjectName) -> Result<(Option<String>, String)> {
    match &name_parts(name)?[..] {
        [name] => Ok((None, identifier(name))),
        [schema, name] => Ok((Some(identifier(schema)), identifier(name))),
        [database, _, _] => Err(Error::unsupported("naming a database before a schema").at(database.span)),
        _ => Err(Error::new(SqlState::SYNTAX_ERROR, format!("improper qualified name: {name}")).at(name)),
    }
}

/// Refuses the first of these features that is present.
pub(crate) fn refuse<const N: usize>(features: [(bool, &str); N]) -> Result<()> {
    match features.iter().find(|(is_present, _)| *is_present) {
        Some((_, feature)) => Err(Error::unsupported(feature)),
        None => Ok(()),
    }
}
