//! The grammar of COPY, with its options in the present form and in the one from before PostgreSQL 9.0.

use gridiron_binder::sqlparser::ast::Query;
use gridiron_binder::sqlparser::tokenizer::{Token, TokenWithSpan};
use gridiron_shared::Result;
use gridiron_values::copy::OptionValue;

use super::tokens::{Tokens, quoted, select};
use super::{Syntax, TableName};

type Options = Vec<(String, OptionValue)>;

#[derive(Debug)]
pub(crate) struct CopyFrom {
    pub table: TableName,
    pub columns: Option<Vec<String>>,
    pub options: Options,
}

#[derive(Debug)]
pub(crate) struct CopyTo {
    pub query: Box<Query>,
    pub options: Options,
}

pub(super) fn read(tokens: &mut Tokens) -> Result<Syntax> {
    if tokens.eat_token(&Token::LParen) {
        tokens.refuse(&[("insert", "COPY of an INSERT")])?;
        let query = tokens.query()?;
        tokens.expect_token(&Token::RParen)?;
        tokens.expect("to")?;
        return Ok(Syntax::CopyTo(CopyTo { query, options: client_and_options(tokens, Vec::new())? }));
    }
    let leading = if tokens.eat("binary") { vec![text_option("format", "binary")] } else { Vec::new() };
    let table = tokens.table_name()?;
    let columns = tokens.column_list()?;
    if tokens.eat("from") {
        let options = client_and_options(tokens, leading)?;
        tokens.refuse(&[("where", "COPY FROM ... WHERE")])?;
        return Ok(Syntax::CopyFrom(CopyFrom { table, columns, options }));
    }
    tokens.expect("to")?;
    let options = client_and_options(tokens, leading)?;
    Ok(Syntax::CopyTo(CopyTo { query: select(select_list(columns.as_deref())?, &table, &table.name)?, options }))
}

fn select_list(columns: Option<&[String]>) -> Result<Vec<TokenWithSpan>> {
    let Some(columns) = columns else { return Ok(vec![TokenWithSpan::wrap(Token::Mul)]) };
    crate::names::check_distinct(columns.iter().map(String::as_str))?;
    Ok(columns.iter().flat_map(|name| [Token::Comma, quoted(name)]).skip(1).map(TokenWithSpan::wrap).collect())
}

fn client_and_options(tokens: &mut Tokens, mut options: Options) -> Result<Options> {
    if tokens.at("program") || matches!(tokens.peek(0), Token::SingleQuotedString(_)) {
        let error = tokens.unsupported("COPY with a file or program on the server");
        return Err(error.with_hint("Use STDIN or STDOUT, psql's \\copy, or gridiron load."));
    }
    if !tokens.eat("stdin") {
        tokens.expect("stdout")?;
    }
    if tokens.eat("using delimiters") || tokens.eat("delimiters") {
        options.push(text_option("delimiter", &tokens.string()?));
    }
    tokens.eat("with");
    if tokens.at_token(&Token::LParen) {
        options.extend(tokens.parenthesized(option)?);
    } else {
        while !tokens.at_end() && !tokens.at("where") {
            options.push(old_option(tokens)?);
        }
    }
    Ok(options)
}

fn option(tokens: &mut Tokens) -> Result<(String, OptionValue)> {
    let name = tokens.label()?;
    let value = if tokens.eat_token(&Token::Mul) {
        OptionValue::AllColumns
    } else if tokens.at_token(&Token::LParen) {
        OptionValue::Columns(tokens.parenthesized(Tokens::value)?)
    } else {
        tokens.optional_value().map_or(OptionValue::Absent, OptionValue::Text)
    };
    Ok((name, value))
}

fn old_option(tokens: &mut Tokens) -> Result<(String, OptionValue)> {
    let mut eat_any = |choices: &[&'static str]| choices.iter().copied().find(|words| tokens.eat(words));
    if let Some(format) = eat_any(&["binary", "csv"]) {
        Ok(text_option("format", format))
    } else if let Some(switch) = eat_any(&["freeze", "header"]) {
        Ok((switch.to_owned(), OptionValue::Absent))
    } else if let Some(name) = eat_any(&["delimiter", "null", "quote", "escape", "encoding"]) {
        tokens.eat("as");
        Ok(text_option(name, &tokens.string()?))
    } else if let Some(name) = eat_any(&["force quote", "force not null", "force null"]) {
        let all = tokens.eat_token(&Token::Mul);
        let columns = if all { OptionValue::AllColumns } else { OptionValue::Columns(tokens.list(Tokens::name)?) };
        Ok((name.replace(' ', "_"), columns))
    } else {
        Err(tokens.unexpected())
    }
}

fn text_option(name: &str, value: &str) -> (String, OptionValue) {
    (name.to_owned(), OptionValue::Text(value.to_owned()))
}
