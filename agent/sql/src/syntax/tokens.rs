//! A cursor over the tokens of one text, with the pieces of grammar that statements share.

use std::fmt::Display;
use std::ops::Range;

use gridiron_binder as binder;
use gridiron_binder::sqlparser::ast::{Expr, Query};
use gridiron_binder::sqlparser::parser::Parser;
use gridiron_binder::sqlparser::tokenizer::{Token, TokenWithSpan, Word};
use gridiron_shared::{Error, Result, SqlType};

use super::TableName;

pub(super) struct Tokens<'a> {
    parser: Parser<'static>,
    /// The text that [`Self::text_of`] has not passed yet, and the position of its first character.
    unread: (&'a str, u64),
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Result<Self> {
        Ok(Tokens { parser: binder::parser(text)?, unread: (text, 1) })
    }

    pub fn index(&self) -> usize {
        self.parser.index()
    }

    pub fn peek(&self, ahead: usize) -> &Token {
        &self.parser.token_at(self.index() + ahead).token
    }

    pub fn advance(&mut self) {
        self.parser.advance_token();
    }

    /// The place of the next token, in characters from 1.
    pub fn position(&self) -> u32 {
        self.parser.peek_token_ref().span.start.column as u32
    }

    /// Whether these words, which are separated by spaces, come next.
    pub fn at(&self, words: &str) -> bool {
        self.has_ahead(0, words)
    }

    pub fn has_ahead(&self, ahead: usize, words: &str) -> bool {
        words.split(' ').zip(ahead..).all(|(word, ahead)| match self.peek(ahead) {
            Token::Word(Word { value, quote_style: None, .. }) => value.eq_ignore_ascii_case(word),
            _ => false,
        })
    }

    pub fn eat(&mut self, words: &str) -> bool {
        let found = self.at(words);
        if found {
            words.split(' ').for_each(|_| self.advance());
        }
        found
    }

    pub fn expect(&mut self, words: &str) -> Result<()> {
        if words.split(' ').all(|word| self.eat(word)) { Ok(()) } else { Err(self.unexpected()) }
    }

    pub fn at_token(&self, token: &Token) -> bool {
        self.peek(0) == token
    }

    pub fn eat_token(&mut self, token: &Token) -> bool {
        self.parser.consume_token(token)
    }

    pub fn expect_token(&mut self, token: &Token) -> Result<()> {
        if self.eat_token(token) { Ok(()) } else { Err(self.unexpected()) }
    }

    /// Whether the statement is over.
    pub fn at_end(&self) -> bool {
        matches!(self.peek(0), Token::EOF | Token::SemiColon)
    }

    pub fn expect_end(&self) -> Result<()> {
        if self.at_end() { Ok(()) } else { Err(self.unexpected()) }
    }

    /// Moves to the end of the statement that began at `start`, wherever a failed parse left the cursor.
    pub fn skip_statement_from(&mut self, start: usize) {
        while self.index() > start {
            self.parser.prev_token();
        }
        while !self.at_end() {
            self.advance();
        }
    }

    pub fn unexpected(&self) -> Error {
        binder::unexpected(self.parser.peek_token_ref())
    }

    pub fn unsupported(&self, feature: impl Display) -> Error {
        Error::unsupported(feature).with_position(self.position())
    }

    /// Refuses the first of these clauses whose opening words come next. Each is paired with its name.
    pub fn refuse(&self, clauses: &[(&str, &str)]) -> Result<()> {
        match clauses.iter().find(|(words, _)| self.at(words)) {
            Some((_, feature)) => Err(self.unsupported(feature)),
            None => Ok(()),
        }
    }

    /// Any word, even a reserved one.
    pub fn label(&mut self) -> Result<String> {
        let Token::Word(word) = self.peek(0) else { return Err(self.unexpected()) };
        let label = binder::identifier(&word.to_ident(self.parser.peek_token_ref().span));
        self.advance();
        Ok(label)
    }

    /// A word that is quoted or not reserved.
    pub fn name(&mut self) -> Result<String> {
        match self.peek(0) {
            Token::Word(word) if !binder::can_name_table(word.keyword) => Err(self.unexpected()),
            _ => self.label(),
        }
    }

    pub fn table_name(&mut self) -> Result<TableName> {
        let mut table = TableName { position: self.position(), schema: None, name: self.name()? };
        if self.eat_token(&Token::Period) {
            table.schema = Some(std::mem::replace(&mut table.name, self.label()?));
        }
        if self.at_token(&Token::Period) {
            return Err(self.unsupported("naming a database before a schema"));
        }
        Ok(table)
    }

    /// A string, word or signed number, as the value of an option or setting is.
    pub fn optional_value(&mut self) -> Option<String> {
        let (value, length) = match (self.peek(0), self.peek(1)) {
            (Token::Word(_), _) => return self.label().ok(),
            (Token::SingleQuotedString(text) | Token::Number(text, _), _) => (text.clone(), 1),
            (Token::Plus, Token::Number(digits, _)) => (digits.clone(), 2),
            (Token::Minus, Token::Number(digits, _)) => (format!("-{digits}"), 2),
            _ => return None,
        };
        (0..length).for_each(|_| self.advance());
        Some(value)
    }

    pub fn value(&mut self) -> Result<String> {
        self.optional_value().ok_or_else(|| self.unexpected())
    }

    pub fn string(&mut self) -> Result<String> {
        if matches!(self.peek(0), Token::SingleQuotedString(_)) { self.value() } else { Err(self.unexpected()) }
    }

    /// One or more items, separated by commas.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat_token(&Token::Comma) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn parenthesized<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect_token(&Token::LParen)?;
        let items = self.list(item)?;
        self.expect_token(&Token::RParen)?;
        Ok(items)
    }

    /// Column names in parentheses, if they come next.
    pub fn column_list(&mut self) -> Result<Option<Vec<String>>> {
        let is_list = self.at_token(&Token::LParen) && !self.at_parenthesized_query();
        is_list.then(|| self.parenthesized(Tokens::name)).transpose()
    }

    pub fn at_query(&self) -> bool {
        self.at_token(&Token::LParen) || ["select", "table", "values", "with"].iter().any(|word| self.at(word))
    }

    pub fn at_parenthesized_query(&self) -> bool {
        let is = |keyword: &str| self.has_ahead(1, keyword);
        let opens = |ahead| self.peek(ahead) == &Token::LParen;
        opens(0) && (opens(1) || is("select") || is("with") || (is("values") && opens(2)))
    }

    pub fn query(&mut self) -> Result<Box<Query>> {
        // The lexer spells out `TABLE name` only where it can be sure that a query starts, which it is not after AS.
        if self.eat("table") {
            let table = self.table_name()?;
            return select(vec![TokenWithSpan::wrap(Token::Mul)], &table, &table.name);
        }
        if self.at_query() { binder::parse_query(&mut self.parser) } else { Err(super::unsupported::statement(self)) }
    }

    /// The binder's cost follows the tokens that it is given, so it gets only those of this item of the list.
    pub fn sql_type(&mut self) -> Result<SqlType> {
        let length = self.distance_to(|ahead| matches!(self.peek(ahead), Token::Comma | Token::RParen));
        let (position, item) = (self.position(), self.slice(self.index()..self.index() + length + 1));
        let mut parser = binder::parser_of_tokens(item);
        let name = binder::parse_type(&mut parser)?;
        (0..parser.index()).for_each(|_| self.advance());
        binder::sql_type(&name).map_err(|error| error.with_position(position))
    }

    /// How far ahead the first token outside parentheses that passes `test` is, or else the statement's end.
    pub fn distance_to(&self, test: impl Fn(usize) -> bool) -> usize {
        let (mut ahead, mut depth) = (0, 0);
        while depth > 0 || !test(ahead) {
            match self.peek(ahead) {
                Token::EOF | Token::SemiColon => break,
                Token::LParen => depth += 1,
                Token::RParen => depth -= 1,
                _ => {}
            }
            ahead += 1;
        }
        ahead
    }

    /// Expressions in parentheses.
    pub fn arguments(&mut self) -> Result<Vec<Expr>> {
        self.expect_token(&Token::LParen)?;
        let list = binder::parse_bounded(&mut self.parser, |parser| parser.parse_comma_separated(Parser::parse_expr))?;
        self.expect_token(&Token::RParen)?;
        Ok(list)
    }

    /// Passes a select list, and returns its tokens.
    pub fn select_list(&mut self) -> Result<Vec<TokenWithSpan>> {
        let start = self.index();
        binder::parse_bounded(&mut self.parser, |parser| parser.parse_projection())?;
        Ok(self.slice(start..self.index()))
    }

    pub fn slice(&self, indexes: Range<usize>) -> Vec<TokenWithSpan> {
        indexes.map(|index| self.parser.token_at(index).clone()).collect()
    }

    /// These tokens as they were written. They must come after those of any earlier call.
    pub fn text_of(&mut self, tokens: &[TokenWithSpan]) -> &'a str {
        let (Some(first), Some(last)) = (tokens.first(), tokens.last()) else { return "" };
        self.read_up_to(first.span.start.column);
        self.read_up_to(last.span.end.column)
    }

    fn read_up_to(&mut self, position: u64) -> &'a str {
        let (text, start) = self.unread;
        let length = text.char_indices().nth((position - start) as usize).map_or(text.len(), |(byte, _)| byte);
        self.unread = (&text[length..], position);
        &text[..length]
    }
}

/// `SELECT list FROM table AS alias`, for the statements that mean such a query without saying so.
pub(super) fn select(list: Vec<TokenWithSpan>, table: &TableName, alias: &str) -> Result<Box<Query>> {
    let mut from = vec![Token::make_keyword("FROM")];
    from.extend(table.schema.iter().flat_map(|schema| [quoted(schema), Token::Period]));
    from.extend([quoted(&table.name), Token::make_keyword("AS"), quoted(alias)]);
    let mut tokens = vec![TokenWithSpan::wrap(Token::make_keyword("SELECT"))];
    tokens.extend(list.into_iter().chain(from.into_iter().map(TokenWithSpan::wrap)));
    whole(tokens, binder::parse_query)
}

/// What `parse` makes of these tokens, none of which it may leave.
pub(super) fn whole<T>(tokens: Vec<TokenWithSpan>, parse: fn(&mut Parser) -> Result<T>) -> Result<T> {
    let mut parser = binder::parser_of_tokens(tokens);
    let tree = parse(&mut parser)?;
    match parser.peek_token_ref() {
        extra if extra.token != Token::EOF => Err(binder::unexpected(extra)),
        _ => Ok(tree),
    }
}

pub(super) fn quoted(name: &str) -> Token {
    Token::make_word(name, Some('"'))
}
