//! sqlparser's PostgreSQL dialect, corrected where it reads a statement differently from PostgreSQL.

use std::any::TypeId;
use std::cell::Cell;

use datafusion::sql::sqlparser::ast::{DataType, Expr, Ident, ObjectName, TypedString, UnaryOperator};
use datafusion::sql::sqlparser::dialect::{Dialect, PostgreSqlDialect, Precedence};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::keywords::keyword_of;
use super::{balance, keywords};

type Parsed = Result<Expr, ParserError>;

const STOCK: PostgreSqlDialect = PostgreSqlDialect {};

/// Starts the message of a parser's error that names a missing feature.
pub(super) const UNSUPPORTED: &str = "unsupported: ";

thread_local! {
    /// How many more operands may be read. sqlparser backtracks, which on some faulty inputs takes exponential time.
    static BUDGET: Cell<usize> = const { Cell::new(usize::MAX) };
}

/// Runs a parse of at most `tokens` tokens, in time that is linear in them.
pub(super) fn with_budget<T>(tokens: usize, parse: impl FnOnce() -> T) -> T {
    BUDGET.set(10_000 + 8 * tokens);
    let parsed = parse();
    BUDGET.set(usize::MAX);
    parsed
}

#[derive(Debug)]
pub(super) struct Postgres;

macro_rules! supports {
    ($($feature:ident)*) => {
        $(fn $feature(&self) -> bool {
            true
        })*
    };
}

impl Dialect for Postgres {
    fn dialect(&self) -> TypeId {
        STOCK.dialect()
    }

    fn is_identifier_start(&self, character: char) -> bool {
        STOCK.is_identifier_start(character)
    }

    fn is_identifier_part(&self, character: char) -> bool {
        STOCK.is_identifier_part(character)
    }

    supports! {
        allow_extract_custom allow_extract_single_quotes supports_array_typedef_with_brackets
        supports_comma_separated_trim supports_empty_projections supports_filter_during_aggregation
         supports_interval_options supports_notnull_operator
    }

    fn is_reserved_for_identifier(&self, keyword: Keyword) -> bool {
        keywords::opens_expression(keyword) || keyword == Keyword::EXISTS
    }

    fn is_column_alias(&self, keyword: &Keyword, _: &mut Parser) -> bool {
        keywords::is_bare_label(*keyword)
    }

    fn is_table_alias(&self, keyword: &Keyword, _: &mut Parser) -> bool {
        keywords::can_name_table(*keyword) && *keyword != Keyword::SET
    }

    fn prec_value(&self, precedence: Precedence) -> u8 {
        STOCK.prec_value(precedence)
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        let precedence = match &parser.peek_token_ref().token {
            Token::Comma | Token::RParen => return Some(Ok(self.prec_unknown())),
            Token::Tilde
            | Token::TildeAsterisk
            | Token::ExclamationMarkTilde
            | Token::ExclamationMarkTildeAsterisk
            | Token::DoubleTilde
            | Token::DoubleTildeAsterisk
            | Token::ExclamationMarkDoubleTilde
            | Token::ExclamationMarkDoubleTildeAsterisk => Precedence::PgOther,
            Token::Word(word) if word.keyword == Keyword::OPERATOR => Precedence::PgOther,
            token if is_word(token, "isnull") => Precedence::Is,
            _ => return STOCK.get_next_precedence(parser),
        };
        Some(Ok(self.prec_value(precedence)))
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Parsed> {
        let Some(budget) = BUDGET.get().checked_sub(1) else { return Some(Err(ParserError::RecursionLimitExceeded)) };
        BUDGET.set(budget);
        // A sign binds more tightly than every operator but a cast or subscript.
        let sign = self.prec_value(Precedence::AtTz) + 1;
        let other = self.prec_value(Precedence::PgOther);
        let (op, precedence) = match &parser.peek_token_ref().token {
            Token::Number(..) | Token::SingleQuotedString(_) | Token::Placeholder(_) => {
                return Some(parser.parse_value().map(Expr::Value));
            }
            Token::Word(_) => return word_operand(parser),
            Token::LParen if follows_parenthesis(parser) && after_subquery(parser, 0).is_some_and(continues_query) => {
                return Some(parser.parse_query().map(Expr::Subquery));
            }
            Token::LParen => {
                return parser.consume_tokens(&[Token::LParen, Token::RParen]).then(|| Ok(Expr::Tuple(Vec::new())));
            }
            Token::LBracket => return None,
            Token::Minus => (UnaryOperator::Minus, sign),
            Token::Plus => (UnaryOperator::Plus, sign),
            Token::Tilde => (UnaryOperator::BitwiseNot, other),
            Token::CustomBinaryOperator(name) if name == "@" => (UnaryOperator::PGAbs, other),
            Token::CustomBinaryOperator(name) if name == "|/" => (UnaryOperator::PGSquareRoot, other),
            Token::CustomBinaryOperator(name) if name == "||/" => (UnaryOperator::PGCubeRoot, other),
            _ => return Some(no_operand(parser)),
        };
        parser.advance_token();
        Some(parser.parse_subexpr(precedence).map(|operand| Expr::UnaryOp { op, expr: Box::new(operand) }))
    }

    fn parse_infix(&self, parser: &mut Parser, left: &Expr, precedence: u8) -> Option<Parsed> {
        use Keyword::{COLLATE, DISTINCT, FROM, IN, IS, NOT};
        if precedence > self.prec_value(Precedence::Like) && has_escape(left) {
            return Some(unsupported("an expression after ESCAPE"));
        }
        let Token::Word(_) = parser.peek_token_ref().token else { return None };
        let operand = || match balance::is_too_deep(left) {
            true => Err(ParserError::RecursionLimitExceeded),
            false => Ok(Box::new(left.clone())),
        };
        if is_word(&parser.peek_token_ref().token, "isnull") {
            parser.advance_token();
            return Some(operand().map(Expr::IsNull));
        }
        if parser.parse_keyword(COLLATE) {
            let collation = parser.parse_object_name(false);
            return Some(collation.and_then(|collation| Ok(Expr::Collate { expr: operand()?, collation })));
        }
        // sqlparser lets the right operand run on over AND and OR.
        for (words, build) in [
            (&[IS, DISTINCT, FROM][..], Expr::IsDistinctFrom as fn(_, _) -> _),
            (&[IS, NOT, DISTINCT, FROM][..], Expr::IsNotDistinctFrom),
        ] {
            if parser.parse_keywords(words) {
                return Some(parser.parse_subexpr(precedence).and_then(|right| Ok(build(operand()?, Box::new(right)))));
            }
        }
        // sqlparser takes a list whose first item is a subquery for a subquery.
        let negated = parser.peek_keyword(NOT);
        let words = if negated { &[NOT, IN][..] } else { &[IN][..] };
        let is_list = parser.peek_nth_token_ref(words.len()).token == Token::LParen
            && after_subquery(parser, words.len() + 1)
                .is_some_and(|next| *next != Token::RParen && !continues_query(next));
        (is_list && parser.parse_keywords(words)).then(|| {
            parser.expect_token(&Token::LParen)?;
            let list = parser.parse_comma_separated(Parser::parse_expr)?;
            parser.expect_token(&Token::RParen)?;
            Ok(Expr::InList { expr: operand()?, list, negated })
        })
    }
}

fn has_escape(expr: &Expr) -> bool {
    match expr {
        Expr::Like { escape_char, .. } | Expr::ILike { escape_char, .. } | Expr::SimilarTo { escape_char, .. } => {
            escape_char.is_some()
        }
        _ => false,
    }
}

fn unsupported(feature: &str) -> Parsed {
    Err(ParserError::ParserError(format!("{UNSUPPORTED}{feature}")))
}

fn no_operand(parser: &Parser) -> Parsed {
    parser.expected_ref("an expression", parser.peek_token_ref())
}

fn is_word(token: &Token, text: &str) -> bool {
    matches!(token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(text))
}

fn follows_parenthesis(parser: &Parser) -> bool {
    parser.index() > 0 && parser.token_at(parser.index() - 1).token == Token::LParen
}

fn continues_query(token: &Token) -> bool {
    use Keyword::{EXCEPT, FETCH, INTERSECT, LIMIT, OFFSET, ORDER, UNION};
    matches!(keyword_of(token), EXCEPT | FETCH | INTERSECT | LIMIT | OFFSET | ORDER | UNION)
}

/// If a query in parentheses starts `ahead` tokens on, the token after it.
fn after_subquery<'a>(parser: &'a Parser, ahead: usize) -> Option<&'a Token> {
    let mut tokens = (parser.index() + ahead..).map(|at| &parser.token_at(at).token).peekable();
    let mut open = std::iter::from_fn(|| tokens.next_if_eq(&&Token::LParen)).count();
    if open == 0 || !matches!(keyword_of(tokens.peek()?), Keyword::SELECT | Keyword::WITH | Keyword::VALUES) {
        return None;
    }
    while open > 0 {
        match tokens.next()? {
            Token::LParen => open += 1,
            Token::RParen => open -= 1,
            Token::EOF => return None,
            _ => {}
        }
    }
    tokens.next()
}

/// An operand that starts with a word, unless sqlparser reads it rightly.
fn word_operand(parser: &mut Parser) -> Option<Parsed> {
    use Keyword::{CHAR, CHARACTER, DOUBLE, INTERVAL, PRECISION, SYMMETRIC, TIME, TIMESTAMP, VARYING, WITH, WITHOUT};
    let [TokenWithSpan { token: first @ Token::Word(word), span }, next] = parser.peek_tokens_ref() else {
        return None;
    };
    let name: Ident = word.to_ident(*span);
    match (word.keyword, &next.token) {
        (keyword, _) if keywords::ends_expression(keyword) => Some(no_operand(parser)),
        (Keyword::NULL | Keyword::TRUE | Keyword::FALSE, _) => Some(parser.parse_value().map(Expr::Value)),
        (keyword, _) if keywords::opens_expression(keyword) => None,
        (Keyword::VALUES, Token::LParen) if follows_parenthesis(parser) => {
            Some(parser.parse_query().map(Expr::Subquery))
        }
        (keyword, _) if keyword == SYMMETRIC || is_word(first, "asymmetric") => {
            parser.advance_token();
            let bound = parser.parse_subexpr(STOCK.prec_value(Precedence::Between));
            Some(bound.map(|bound| match keyword {
                SYMMETRIC => Expr::Prefixed { prefix: name, value: Box::new(bound) },
                _ => bound,
            }))
        }
        (Keyword::NoKeyword, Token::SingleQuotedString(_)) => {
            parser.advance_token();
            let data_type = DataType::Custom(ObjectName::from(vec![name]), Vec::new());
            let typed = |value| Expr::TypedString(TypedString { data_type, value, uses_odbc_syntax: false });
            Some(parser.parse_value().map(typed))
        }
        // After LIKE, these words are kept as a prefix of the pattern.
        (Keyword::ALL | Keyword::SOME, Token::LParen) => {
            parser.advance_token();
            Some(parser.parse_prefix().map(|patterns| Expr::Prefixed { prefix: name, value: Box::new(patterns) }))
        }
        (INTERVAL, Token::LParen) => Some(unsupported("an interval type with a precision")),
        (_, Token::LParen | Token::SingleQuotedString(_)) => None,
        (CHAR | CHARACTER | DOUBLE | TIME | TIMESTAMP, Token::Word(next))
            if matches!(next.keyword, PRECISION | VARYING | WITH | WITHOUT) =>
        {
            None
        }
        _ => {
            parser.advance_token();
            Some(Ok(Expr::Identifier(name)))
        }
    }
}
