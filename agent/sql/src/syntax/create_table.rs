//! The grammar of CREATE TABLE, with placement in PostgreSQL's spelling and in GridGain's.

use gridiron_binder::sqlparser::ast::{Expr, Query};
use gridiron_binder::sqlparser::tokenizer::{Token, Word};
use gridiron_shared::{Column, Result, SqlType, bail};

use super::TableName;
use super::tokens::{Tokens, whole};

#[derive(Debug)]
pub(crate) struct CreateTable {
    pub name: TableName,
    pub if_not_exists: bool,
    pub contents: TableContents,
    /// Names in lower case, with their values.
    pub options: Vec<(String, Option<String>)>,
}

#[derive(Debug)]
pub(crate) enum TableContents {
    /// Each column comes with its DEFAULT expression.
    Columns {
        columns: Vec<(Column, Option<Expr>)>,
        keys: Vec<KeyDefinition>,
    },
    Query {
        names: Vec<String>,
        query: Box<Query>,
        with_data: bool,
    },
}

/// A PRIMARY KEY clause.
#[derive(Debug)]
pub(crate) struct KeyDefinition {
    pub name: Option<String>,
    pub columns: Vec<String>,
}

const MISSING_CONSTRAINTS: &[(&str, &str)] = &[
    ("check", "a CHECK constraint"),
    ("unique", "a UNIQUE constraint"),
    ("foreign key", "a FOREIGN KEY constraint"),
    ("references", "a FOREIGN KEY constraint"),
    ("exclude using", "an EXCLUDE constraint"),
    ("like", "CREATE TABLE ... LIKE"),
];

const MISSING_COLUMN_CLAUSES: &[(&str, &str)] =
    &[("generated", "a generated or identity column"), ("compression", "COMPRESSION"), ("storage", "STORAGE")];

const MISSING_KEY_CLAUSES: &[(&str, &str)] = &[
    ("deferrable", "a DEFERRABLE key"),
    ("initially deferred", "a DEFERRABLE key"),
    ("include", "INCLUDE in a key"),
    ("with", "a key's storage parameter"),
    ("using index", "a key's TABLESPACE"),
];

const MISSING_TABLE_CLAUSES: &[(&str, &str)] = &[
    ("inherits", "CREATE TABLE ... INHERITS"),
    ("partition by", "CREATE TABLE ... PARTITION BY"),
    ("partition of", "CREATE TABLE ... PARTITION OF"),
    ("of", "CREATE TABLE ... OF a type"),
    ("using", "CREATE TABLE ... USING"),
    ("on commit", "CREATE TABLE ... ON COMMIT"),
    ("tablespace", "CREATE TABLE ... TABLESPACE"),
    ("with oids", "CREATE TABLE ... WITH OIDS"),
    ("as execute", "CREATE TABLE ... AS EXECUTE"),
];

/// The words that can follow a DEFAULT expression.
const CONSTRAINT_WORDS: &[&str] =
    &["check", "collate", "constraint", "default", "generated", "not", "null", "primary", "references", "unique"];

pub(super) fn read(tokens: &mut Tokens) -> Result<CreateTable> {
    let if_not_exists = tokens.eat("if not exists");
    let name = tokens.table_name()?;
    let lists_types = tokens.at_token(&Token::LParen) && !matches!(tokens.peek(2), Token::Comma | Token::RParen);
    let definitions = lists_types.then(|| definitions(tokens)).transpose()?;
    let names = if lists_types { None } else { tokens.column_list()? };
    tokens.refuse(MISSING_TABLE_CLAUSES)?;
    let options = if tokens.eat("with") { options(tokens)? } else { Vec::new() };
    tokens.eat("without oids");
    tokens.refuse(MISSING_TABLE_CLAUSES)?;
    let contents = match definitions {
        Some(contents) => contents,
        None => {
            tokens.expect("as")?;
            let query = tokens.query()?;
            let with_data = tokens.eat("with data") || !tokens.eat("with no data");
            TableContents::Query { names: names.unwrap_or_default(), query, with_data }
        }
    };
    Ok(CreateTable { name, if_not_exists, contents, options })
}

fn definitions(tokens: &mut Tokens) -> Result<TableContents> {
    if tokens.peek(1) == &Token::RParen {
        return Err(tokens.unsupported("a table with no columns"));
    }
    let (mut columns, mut keys) = (Vec::new(), Vec::new());
    tokens.parenthesized(|tokens| {
        let name = constraint_name(tokens)?;
        if tokens.eat("primary key") {
            keys.push(KeyDefinition { name, columns: tokens.parenthesized(Tokens::name)? });
            return key_clauses(tokens);
        }
        if name.is_some() {
            return Err(tokens.unexpected());
        }
        columns.push(column(tokens, &mut keys)?);
        crate::names::check_column_count(columns.len())
    })?;
    Ok(TableContents::Columns { columns, keys })
}

fn constraint_name(tokens: &mut Tokens) -> Result<Option<String>> {
    let name = tokens.eat("constraint").then(|| tokens.name()).transpose()?;
    tokens.refuse(MISSING_CONSTRAINTS)?;
    Ok(name)
}

fn key_clauses(tokens: &mut Tokens) -> Result<()> {
    while tokens.eat("not deferrable") || tokens.eat("initially immediate") {}
    tokens.refuse(MISSING_KEY_CLAUSES)
}

fn column(tokens: &mut Tokens, keys: &mut Vec<KeyDefinition>) -> Result<(Column, Option<Expr>)> {
    let (name, sql_type) = (tokens.name()?, tokens.sql_type()?);
    let (mut nullable, mut default) = (None, None);
    while !matches!(tokens.peek(0), Token::Comma | Token::RParen) {
        let constraint = constraint_name(tokens)?;
        tokens.refuse(MISSING_COLUMN_CLAUSES)?;
        if tokens.at("null") || tokens.at("not null") {
            let allows_null = !tokens.eat("not");
            tokens.advance();
            if nullable.replace(allows_null) == Some(!allows_null) {
                bail!(SYNTAX_ERROR, "conflicting NULL/NOT NULL declarations for column \"{name}\"");
            }
        } else if tokens.eat("default") {
            if default.replace(default_expression(tokens)?).is_some() {
                bail!(SYNTAX_ERROR, "multiple default values specified for column \"{name}\"");
            }
        } else if tokens.eat("collate") {
            collation(tokens, &sql_type)?;
        } else {
            tokens.expect("primary key")?;
            key_clauses(tokens)?;
            keys.push(KeyDefinition { name: constraint, columns: vec![name.clone()] });
        }
    }
    let (text, expression) = default.unzip();
    Ok((Column { name, sql_type, nullable: nullable.unwrap_or(true), default: text }, expression))
}

fn collation(tokens: &mut Tokens, sql_type: &SqlType) -> Result<()> {
    let collation = tokens.table_name()?.name;
    if !["C", "POSIX", "default", "ucs_basic"].contains(&collation.as_str()) {
        bail!(FEATURE_NOT_SUPPORTED, "collation \"{collation}\" is not supported: text sorts by its bytes");
    }
    if !sql_type.is_string() {
        bail!(DATATYPE_MISMATCH, "collations are not supported by type {}", sql_type.name());
    }
    Ok(())
}

/// The end is found first, because sqlparser would read the `NOT NULL` of `DEFAULT 0 NOT NULL` as an operator.
fn default_expression(tokens: &mut Tokens) -> Result<(String, Expr)> {
    let (start, mut depth, mut after_operand) = (tokens.index(), 0, false);
    while !tokens.at_end() {
        let closes = matches!(tokens.peek(0), Token::RParen | Token::RBracket) || tokens.at("end");
        let at_constraint = after_operand && CONSTRAINT_WORDS.iter().any(|word| tokens.at(word));
        if depth == 0 && (closes || at_constraint || tokens.at_token(&Token::Comma)) {
            break;
        }
        depth += i32::from(matches!(tokens.peek(0), Token::LParen | Token::LBracket) || tokens.at("case"));
        depth -= i32::from(closes);
        after_operand = closes
            || matches!(tokens.peek(0), Token::Number(..) | Token::SingleQuotedString(_) | Token::Word(_))
                && !["is", "from"].iter().any(|word| tokens.at(word));
        tokens.advance();
    }
    let written = tokens.slice(start..tokens.index());
    if written.is_empty() {
        return Err(tokens.unexpected());
    }
    Ok((tokens.text_of(&written).to_owned(), whole(written, gridiron_binder::parse_expression)?))
}

fn options(tokens: &mut Tokens) -> Result<Vec<(String, Option<String>)>> {
    if let Token::Word(Word { value, quote_style: Some('"'), .. }) = tokens.peek(0) {
        let options = gridgain_options(value);
        tokens.advance();
        return Ok(options);
    }
    tokens.parenthesized(|tokens| {
        let name = tokens.label()?.to_ascii_lowercase();
        Ok((name, tokens.eat_token(&Token::Eq).then(|| tokens.value()).transpose()?))
    })
}

/// Reads `name=value, name=value`. A value in single quotes may hold commas.
fn gridgain_options(text: &str) -> Vec<(String, Option<String>)> {
    let mut in_quotes = false;
    let separates = |character| {
        in_quotes ^= character == '\'';
        character == ',' && !in_quotes
    };
    let option = |option: &str| {
        let (name, value) = option.split_once('=').map_or((option, None), |(name, value)| (name, Some(value)));
        (name.trim().to_ascii_lowercase(), value.map(|value| value.trim().trim_matches('\'').to_owned()))
    };
    text.split(separates).filter(|option| !option.trim().is_empty()).map(option).collect()
}
