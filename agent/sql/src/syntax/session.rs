//! The grammar of the statements that act on a session: transactions, settings and prepared statements.

use gridiron_binder::sqlparser::tokenizer::Token;
use gridiron_shared::{Result, bail};
use gridiron_values::IntervalField::{Hour, Minute};
use gridiron_values::{Zone, parse_interval};

use super::tokens::Tokens;
use super::{Syntax, data_statement};
use crate::names::quote_if_needed;

/// A setting's name, and its new value or else its default.
pub(crate) type Assignment = (String, Option<String>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SettingScope {
    Session,
    Transaction,
}

/// The settings that have a spelling of their own.
const SPELLED_SETTINGS: &[(&str, &str)] = &[
    ("time zone", "timezone"),
    ("transaction isolation level", "transaction_isolation"),
    ("session authorization", "session_authorization"),
];

const MISSING: &[(&str, &str)] = &[
    ("commit prepared", "COMMIT PREPARED"),
    ("rollback prepared", "ROLLBACK PREPARED"),
    ("prepare transaction", "PREPARE TRANSACTION"),
    ("set constraints", "SET CONSTRAINTS"),
    ("set role", "SET ROLE"),
    ("set local role", "SET ROLE"),
    ("set session role", "SET ROLE"),
    ("set transaction snapshot", "SET TRANSACTION SNAPSHOT"),
];

/// Returns nothing, and reads nothing, where the statement is of another kind.
pub(super) fn read(tokens: &mut Tokens) -> Result<Option<Syntax>> {
    tokens.refuse(MISSING)?;
    let syntax = if tokens.eat("begin") {
        skip_noise_word(tokens);
        Syntax::Begin { tag: "BEGIN", modes: transaction_modes(tokens, "")? }
    } else if tokens.eat("start transaction") {
        Syntax::Begin { tag: "START TRANSACTION", modes: transaction_modes(tokens, "")? }
    } else if tokens.eat("commit") || tokens.eat("end") {
        end_transaction(tokens, true)?
    } else if tokens.eat("rollback") || tokens.eat("abort") {
        end_transaction(tokens, false)?
    } else if tokens.eat("set") {
        set(tokens)?
    } else if tokens.eat("reset all") {
        Syntax::ResetAll
    } else if tokens.eat("reset") {
        Syntax::Set { tag: "RESET", scope: SettingScope::Session, assignments: vec![(setting_name(tokens)?, None)] }
    } else if tokens.eat("show all") {
        Syntax::ShowAll
    } else if tokens.eat("show") {
        Syntax::Show(setting_name(tokens)?)
    } else if tokens.eat("prepare") {
        prepare(tokens)?
    } else if tokens.eat("deallocate prepare") || tokens.eat("deallocate") {
        Syntax::Deallocate(name_or_all(tokens)?)
    } else if tokens.eat("close") {
        Syntax::Close(name_or_all(tokens)?)
    } else if tokens.eat("discard") {
        discard(tokens)?
    } else if tokens.eat("unlisten") {
        if !tokens.eat_token(&Token::Mul) {
            tokens.name()?;
        }
        Syntax::ClearNothing("UNLISTEN")
    } else {
        return Ok(None);
    };
    Ok(Some(syntax))
}

fn skip_noise_word(tokens: &mut Tokens) {
    let _ = tokens.eat("work") || tokens.eat("transaction");
}

fn end_transaction(tokens: &mut Tokens, commit: bool) -> Result<Syntax> {
    skip_noise_word(tokens);
    if !commit {
        tokens.refuse(&[("to", "ROLLBACK TO SAVEPOINT")])?;
    }
    Ok(Syntax::EndTransaction { commit, chain: !tokens.eat("and no chain") && tokens.eat("and chain") })
}

/// Each mode is a setting, whose name begins with `prefix`.
fn transaction_modes(tokens: &mut Tokens, prefix: &str) -> Result<Vec<Assignment>> {
    const MODES: &[(&str, &str, &str)] = &[
        ("isolation level read committed", "isolation", "read committed"),
        ("isolation level read uncommitted", "isolation", "read uncommitted"),
        ("isolation level repeatable read", "isolation", "repeatable read"),
        ("isolation level serializable", "isolation", "serializable"),
        ("read only", "read_only", "on"),
        ("read write", "read_only", "off"),
        ("deferrable", "deferrable", "on"),
        ("not deferrable", "deferrable", "off"),
    ];
    let mut modes = Vec::new();
    while !tokens.at_end() {
        if !modes.is_empty() {
            tokens.eat_token(&Token::Comma);
        }
        let Some((_, name, value)) = MODES.iter().find(|(words, ..)| tokens.eat(words)) else {
            return Err(tokens.unexpected());
        };
        modes.push((format!("{prefix}transaction_{name}"), Some((*value).to_owned())));
    }
    Ok(modes)
}

fn set(tokens: &mut Tokens) -> Result<Syntax> {
    let mut scope = if tokens.eat("local") { SettingScope::Transaction } else { SettingScope::Session };
    if !tokens.at("session characteristics") && !tokens.at("session authorization") {
        tokens.eat("session");
    }
    let assignments = if tokens.eat("session characteristics as transaction") {
        transaction_modes(tokens, "default_")?
    } else if tokens.eat("transaction") {
        scope = SettingScope::Transaction;
        transaction_modes(tokens, "")?
    } else {
        vec![assignment(tokens)?]
    };
    if assignments.is_empty() {
        return Err(tokens.unexpected());
    }
    Ok(Syntax::Set { tag: "SET", scope, assignments })
}

fn assignment(tokens: &mut Tokens) -> Result<Assignment> {
    let name = if tokens.eat("time zone interval") {
        return Ok(("timezone".to_owned(), Some(interval_zone(tokens)?)));
    } else if tokens.eat("time zone local") {
        return Ok(("timezone".to_owned(), None));
    } else if tokens.eat("names") {
        "client_encoding".to_owned()
    } else if tokens.eat("schema") {
        "search_path".to_owned()
    } else {
        let is_spelled = SPELLED_SETTINGS.iter().any(|(words, _)| tokens.at(words));
        let name = setting_name(tokens)?;
        if !is_spelled && !tokens.eat_token(&Token::Eq) {
            tokens.expect("to")?;
        }
        name
    };
    if tokens.eat("default") {
        return Ok((name, None));
    }
    let mut values = tokens.list(Tokens::value)?;
    match name.to_ascii_lowercase().as_str() {
        "search_path" => values.iter_mut().for_each(|schema| *schema = quote_if_needed(schema)),
        "datestyle" => {}
        _ if values.len() > 1 => bail!(INVALID_PARAMETER_VALUE, "SET {name} takes only one argument"),
        _ => {}
    }
    Ok((name, Some(values.join(", "))))
}

fn interval_zone(tokens: &mut Tokens) -> Result<String> {
    let text = tokens.string()?;
    let last_field = if tokens.eat("hour to minute") { Some(Minute) } else { tokens.eat("hour").then_some(Hour) };
    let interval = parse_interval(&text, last_field.map(|last| (Hour, last)), None)?;
    match i32::try_from(interval.nanoseconds / 1_000_000_000) {
        Ok(seconds) if interval.months == 0 && interval.days == 0 => Ok(Zone::from_offset(seconds)?.name().to_owned()),
        _ => bail!(INVALID_PARAMETER_VALUE, "the interval \"{text}\" is too long for a time zone"),
    }
}

fn setting_name(tokens: &mut Tokens) -> Result<String> {
    if let Some((_, name)) = SPELLED_SETTINGS.iter().find(|(words, _)| tokens.eat(words)) {
        return Ok((*name).to_owned());
    }
    let mut name = tokens.name()?;
    while tokens.eat_token(&Token::Period) {
        name.push('.');
        name.push_str(&tokens.label()?);
    }
    Ok(name)
}

fn prepare(tokens: &mut Tokens) -> Result<Syntax> {
    let name = tokens.name()?;
    let parameter_types = if tokens.at("as") { Vec::new() } else { tokens.parenthesized(Tokens::sql_type)? };
    tokens.expect("as")?;
    if tokens.at("execute") {
        return Err(tokens.unexpected());
    }
    Ok(Syntax::Prepare { name, parameter_types, statement: data_statement(tokens)?.into() })
}

fn name_or_all(tokens: &mut Tokens) -> Result<Option<String>> {
    (!tokens.eat("all")).then(|| tokens.name()).transpose()
}

fn discard(tokens: &mut Tokens) -> Result<Syntax> {
    const KINDS: &[(&str, &str)] = &[
        ("plans", "DISCARD PLANS"),
        ("sequences", "DISCARD SEQUENCES"),
        ("temp", "DISCARD TEMP"),
        ("temporary", "DISCARD TEMP"),
    ];
    match KINDS.iter().find(|(word, _)| tokens.eat(word)) {
        Some((_, tag)) => Ok(Syntax::ClearNothing(tag)),
        None => tokens.expect("all").map(|()| Syntax::DiscardAll),
    }
}
