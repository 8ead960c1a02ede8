//! The statements that Gridiron accepts, and their grammar.
//!
//! Each statement is read word by word, and only its queries, expressions and types go to sqlparser. sqlparser's own
//! statements have a field for every dialect's clauses, any of which could be overlooked. Here a clause that is not
//! read is an error.

mod cluster;
mod copy;
mod create_table;
mod insert;
mod session;
mod tokens;
mod unsupported;

use std::sync::Arc;

use gridiron_binder::sqlparser::ast::{Expr, Query};
use gridiron_binder::sqlparser::tokenizer::Token;
use gridiron_shared::{Error, Result, SqlState, SqlType, bail};
use gridiron_values::parse_boolean;

pub(crate) use self::cluster::AlterCluster;
pub(crate) use self::copy::{CopyFrom, CopyTo};
pub(crate) use self::create_table::{CreateTable, KeyDefinition, TableContents};
pub(crate) use self::insert::{INSERTED_ROWS_SCHEMA, Insert};
pub(crate) use self::session::{Assignment, SettingScope};
use self::tokens::Tokens;

/// One parsed statement. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct Statement(pub(crate) Arc<Syntax>);

#[derive(Debug)]
pub(crate) enum Syntax {
    Empty,
    Query(Box<Query>),
    Insert(Insert),
    CreateTable(CreateTable),
    DropTable {
        names: Vec<TableName>,
        if_exists: bool,
    },
    AlterCluster(AlterCluster),
    CopyFrom(CopyFrom),
    CopyTo(CopyTo),
    Explain {
        subject: Statement,
        analyze: bool,
    },
    Begin {
        tag: &'static str,
        modes: Vec<Assignment>,
    },
    EndTransaction {
        commit: bool,
        chain: bool,
    },
    Set {
        tag: &'static str,
        scope: SettingScope,
        assignments: Vec<Assignment>,
    },
    ResetAll,
    Show(String),
    ShowAll,
    Prepare {
        name: String,
        parameter_types: Vec<SqlType>,
        statement: Statement,
    },
    Execute {
        name: String,
        arguments: Vec<Expr>,
    },
    Deallocate(Option<String>),
    Close(Option<String>),
    DiscardAll,
    /// Clears what a session here never has, such as temporary tables, so all that is left to do is give this tag.
    ClearNothing(&'static str),
    /// The error waits for the statement's turn, so that those before it run as they would in PostgreSQL.
    Refused(Error),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct TableName {
    pub schema: Option<String>,
    pub name: String,
    pub position: u32,
}

impl std::fmt::Display for TableName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.schema {
            Some(schema) => write!(f, "{schema}.{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

impl From<Syntax> for Statement {
    fn from(syntax: Syntax) -> Self {
        Statement(Arc::new(syntax))
    }
}

impl Statement {
    /// Whether it is a COMMIT or a ROLLBACK.
    pub(crate) fn ends_transaction(&self) -> bool {
        matches!(*self.0, Syntax::EndTransaction { .. })
    }
}

/// The statements of `text`. A syntax error anywhere in it means that none of them runs.
pub fn parse(text: &str) -> Result<Vec<Statement>> {
    let mut tokens = Tokens::new(text)?;
    let mut statements = Vec::new();
    loop {
        while tokens.eat_token(&Token::SemiColon) {}
        if tokens.at_end() {
            return Ok(statements);
        }
        let start = tokens.index();
        let syntax = statement(&mut tokens).and_then(|syntax| tokens.expect_end().map(|()| syntax));
        statements.push(Statement::from(match syntax {
            Ok(syntax) => syntax,
            Err(error) if error.state == SqlState::SYNTAX_ERROR => return Err(error),
            Err(error) => {
                tokens.skip_statement_from(start);
                Syntax::Refused(error)
            }
        }));
    }
}

/// A table's name that was given as a string.
pub(crate) fn parse_table_name(text: &str) -> Result<TableName> {
    let name = Tokens::new(text).and_then(|mut tokens| {
        let name = tokens.table_name()?;
        tokens.expect_token(&Token::EOF).map(|()| name)
    });
    name.map_err(|_| Error::new(SqlState::SYNTAX_ERROR, format!("invalid table name \"{text}\"")))
}

fn statement(tokens: &mut Tokens) -> Result<Syntax> {
    if tokens.at_query() || tokens.at("insert") || tokens.at("execute") {
        data_statement(tokens)
    } else if tokens.eat("create table") {
        create_table::read(tokens).map(Syntax::CreateTable)
    } else if tokens.eat("drop table") {
        drop_table(tokens)
    } else if tokens.eat("alter cluster") {
        cluster::read(tokens).map(Syntax::AlterCluster)
    } else if tokens.eat("copy") {
        copy::read(tokens)
    } else if tokens.eat("explain") {
        explain(tokens)
    } else {
        session::read(tokens)?.ok_or_else(|| unsupported::statement(tokens))
    }
}

/// A statement that can be explained or prepared.
fn data_statement(tokens: &mut Tokens) -> Result<Syntax> {
    if let Some(insert) = insert::read(tokens)? {
        Ok(Syntax::Insert(insert))
    } else if tokens.at_query() {
        tokens.query().map(Syntax::Query)
    } else if tokens.eat("execute") {
        let name = tokens.name()?;
        let arguments = if tokens.at_token(&Token::LParen) { tokens.arguments()? } else { Vec::new() };
        Ok(Syntax::Execute { name, arguments })
    } else if tokens.at("create table") {
        Err(tokens.unsupported("EXPLAIN or PREPARE of CREATE TABLE"))
    } else {
        Err(unsupported::statement(tokens))
    }
}

fn drop_table(tokens: &mut Tokens) -> Result<Syntax> {
    let if_exists = tokens.eat("if exists");
    let names = tokens.list(Tokens::table_name)?;
    // Nothing can depend on a table, so the two mean the same.
    let _ = tokens.eat("cascade") || tokens.eat("restrict");
    Ok(Syntax::DropTable { names, if_exists })
}

fn explain(tokens: &mut Tokens) -> Result<Syntax> {
    let mut analyze = tokens.eat("analyze") || tokens.eat("analyse");
    if tokens.at("verbose") {
        return Err(tokens.unsupported("EXPLAIN VERBOSE"));
    }
    if !analyze && tokens.at_token(&Token::LParen) && !tokens.at_parenthesized_query() {
        for (name, value) in tokens.parenthesized(|tokens| Ok((tokens.label()?, tokens.optional_value())))? {
            let switch = || match &value {
                Some(value) => parse_boolean(value)
                    .map_err(|_| Error::new(SqlState::SYNTAX_ERROR, format!("{name} requires a Boolean value"))),
                None => Ok(true),
            };
            match name.as_str() {
                "analyze" | "analyse" => analyze = switch()?,
                "format" if value.as_ref().is_some_and(|format| format.eq_ignore_ascii_case("text")) => {}
                "format" => return Err(Error::unsupported("an EXPLAIN format other than TEXT")),
                "buffers" | "costs" | "settings" | "summary" | "timing" | "verbose" | "wal" if !switch()? => {}
                "buffers" | "costs" | "settings" | "summary" | "timing" | "verbose" | "wal" => {
                    return Err(Error::unsupported(format_args!("EXPLAIN's option {}", name.to_uppercase())));
                }
                _ => bail!(SYNTAX_ERROR, "unrecognized EXPLAIN option \"{name}\""),
            }
        }
    }
    Ok(Syntax::Explain { subject: data_statement(tokens)?.into(), analyze })
}

#[cfg(test)]
mod tests;
