//! The settings that exist, and the values that each takes. A value that Gridiron would not act on is refused.

use std::time::Duration;

use gridiron_binder::sqlparser::tokenizer::Token;
use gridiron_shared::limits::MAX_IDENTIFIER_BYTES;
use gridiron_shared::{Error, Result};
use gridiron_values::Zone;

use super::Values;
use crate::Severity;

pub(super) struct Definition {
    pub name: &'static str,
    pub default: &'static str,
    pub rule: Rule,
    /// Whether clients are told of each change.
    pub reported: bool,
    pub description: &'static str,
}

pub(super) enum Rule {
    ReadOnly,
    /// Only the value that it has, of which these are other spellings.
    Only(&'static [&'static str]),
    /// Any of these, since Gridiron's one behaviour satisfies them all.
    Choice(&'static [&'static str]),
    Switch(fn(&mut Values, bool)),
    /// Puts a value into effect and returns it as it is shown, or returns nothing if it is invalid.
    Read(fn(&mut Values, &str) -> Result<Option<String>>),
}

/// The settings that last only as long as their transaction, and start from `default_` and their own names.
pub(super) const TRANSACTION_MODES: [&str; 3] =
    ["transaction_deferrable", "transaction_isolation", "transaction_read_only"];

const fn setting(name: &'static str, default: &'static str, rule: Rule, description: &'static str) -> Definition {
    Definition { name, default, rule, reported: false, description }
}

const fn reported(name: &'static str, default: &'static str, rule: Rule, description: &'static str) -> Definition {
    Definition { name, default, rule, reported: true, description }
}

/// A switch that is only looked up by name, or that is about something that Gridiron does not have.
const SWITCH: Rule = Rule::Switch(|_, _| {});
const NO_TIME_LIMIT: Rule = Rule::Only(&["0ms", "0s", "0min"]);
const COMMIT_LEVELS: &[&str] = &["on", "off", "local", "remote_write", "remote_apply"];
const SERVER_VERSION: &str = concat!("15.0 (Gridiron ", env!("CARGO_PKG_VERSION"), ")");

#[rustfmt::skip]
pub(super) const DEFINITIONS: &[Definition] = &[
    reported("application_name", "", Rule::Read(application_name), "The client's name for itself."),
    setting("bytea_output", "hex", Rule::Only(&[]), "How bytea is written."),
    setting("check_function_bodies", "on", SWITCH, "For restoring dumps; there are no stored functions."),
    reported("client_encoding", "UTF8", Rule::Read(client_encoding), "The client's character set."),
    setting("client_min_messages", "notice", Rule::Read(message_level), "The least severe message that is sent."),
    reported("DateStyle", "ISO, MDY", Rule::Read(date_style), "How dates are written and read."),
    setting("default_table_access_method", "heap", Rule::Only(&[]), "For restoring dumps; there is one kind of table."),
    setting("default_tablespace", "", Rule::Only(&[]), "For restoring dumps; there are no tablespaces."),
    setting("default_transaction_deferrable", "off", SWITCH, "What transaction_deferrable starts as."),
    setting("default_transaction_isolation", "read committed", Rule::Read(isolation), "What transaction_isolation starts as."),
    reported("default_transaction_read_only", "off", SWITCH, "What transaction_read_only starts as."),
    setting("extra_float_digits", "1", Rule::Read(extra_float_digits), "Above zero, floats are written exactly."),
    setting("gridiron.local", "off", Rule::Switch(|values, on| values.local = on), "Read only this node's primaries."),
    setting("gridiron.strict_dates", "off", Rule::Switch(|values, on| values.strict_dates = on), "COPY refuses 01/02/2024."),
    setting("idle_in_transaction_session_timeout", "0", NO_TIME_LIMIT, "There is no limit on an idle transaction."),
    reported("in_hot_standby", "off", Rule::ReadOnly, "Every node takes writes."),
    reported("integer_datetimes", "on", Rule::ReadOnly, "Times are held as whole microseconds."),
    reported("IntervalStyle", "postgres", Rule::Only(&[]), "How intervals are written."),
    reported("is_superuser", "on", Rule::ReadOnly, "Whether the user may do everything."),
    setting("lc_collate", "C", Rule::ReadOnly, "Text sorts by its bytes."),
    setting("lc_ctype", "C.UTF-8", Rule::ReadOnly, "Letter case follows Unicode."),
    setting("lock_timeout", "0", NO_TIME_LIMIT, "Only statement_timeout limits the wait for a lock."),
    setting("max_identifier_length", "63", Rule::ReadOnly, "The bytes kept of a name."),
    setting("role", "none", Rule::Only(&[]), "There are no roles to take."),
    setting("row_security", "on", SWITCH, "For restoring dumps; there are no policies."),
    setting("search_path", "\"$user\", public", Rule::Read(search_path), "The schemas in which a bare name is sought."),
    reported("server_encoding", "UTF8", Rule::ReadOnly, "The character set of stored text."),
    reported("server_version", SERVER_VERSION, Rule::ReadOnly, "The PostgreSQL that Gridiron follows."),
    setting("server_version_num", "150000", Rule::ReadOnly, "server_version as a number."),
    reported("session_authorization", "", Rule::Only(&[]), "The user who logged in."),
    reported("standard_conforming_strings", "on", Rule::Only(&["true", "yes", "1"]), "A backslash in '...' is itself."),
    setting("statement_timeout", "0", Rule::Read(statement_timeout), "The longest that a statement may run."),
    setting("synchronous_commit", "on", Rule::Choice(COMMIT_LEVELS), "A commit is durable whatever this allows."),
    reported("TimeZone", "UTC", Rule::Read(time_zone), "The zone in which times are written and read."),
    setting("transaction_deferrable", "off", SWITCH, "As in PostgreSQL, it means nothing at READ COMMITTED."),
    setting("transaction_isolation", "read committed", Rule::Read(isolation), "This transaction's isolation level."),
    setting("transaction_read_only", "off", Rule::Switch(|values, on| values.read_only = on), "Refuse writes."),
    setting("xmloption", "content", Rule::Choice(&["content", "document"]), "For restoring dumps; there is no XML."),
];

pub(super) fn find(name: &str) -> Option<&'static Definition> {
    DEFINITIONS.iter().find(|definition| definition.name.eq_ignore_ascii_case(name))
}

/// The name in the letter case that PostgreSQL gives it.
pub(crate) fn canonical_name(name: &str) -> &str {
    find(name).map_or(name, |definition| definition.name)
}

/// Only printable ASCII is kept, as in PostgreSQL, since the name is shown to other people.
fn application_name(_: &mut Values, value: &str) -> Result<Option<String>> {
    let printable = |byte: u8| if (b' '..=b'~').contains(&byte) { char::from(byte) } else { '?' };
    Ok(Some(value.bytes().take(MAX_IDENTIFIER_BYTES).map(printable).collect()))
}

/// SQL_ASCII asks for no conversion, and psql sends it under the C locale.
fn client_encoding(_: &mut Values, value: &str) -> Result<Option<String>> {
    match value.replace(|character: char| !character.is_ascii_alphanumeric(), "").to_ascii_lowercase().as_str() {
        "utf8" | "unicode" => Ok(Some("UTF8".to_owned())),
        "sqlascii" => Ok(Some("SQL_ASCII".to_owned())),
        _ => Err(Error::unsupported(format_args!("client encoding \"{value}\"")).with_hint("Use UTF8.")),
    }
}

fn message_level(values: &mut Values, value: &str) -> Result<Option<String>> {
    let level = value.to_ascii_lowercase();
    values.least_severity = match level.as_str() {
        "debug" | "debug1" | "debug2" | "debug3" | "debug4" | "debug5" | "log" | "info" | "notice" => {
            Some(Severity::Notice)
        }
        "warning" => Some(Severity::Warning),
        "error" | "fatal" | "panic" => None,
        _ => return Ok(None),
    };
    Ok(Some(level))
}

fn date_style(_: &mut Values, value: &str) -> Result<Option<String>> {
    for word in value.to_ascii_lowercase().split(',') {
        match word.trim() {
            "iso" | "mdy" | "us" | "noneuro" | "noneuropean" | "default" => {}
            "sql" | "postgres" | "german" | "dmy" | "ymd" | "euro" | "european" => {
                return Err(Error::unsupported(format_args!("DateStyle \"{value}\"")).with_hint("Use ISO, MDY."));
            }
            _ => return Ok(None),
        }
    }
    Ok(Some("ISO, MDY".to_owned()))
}

fn isolation(_: &mut Values, value: &str) -> Result<Option<String>> {
    let level = value.to_ascii_lowercase();
    match level.as_str() {
        // The standard lets a level be stronger than asked, and in PostgreSQL too these two are the same.
        "read committed" | "read uncommitted" => Ok(Some(level)),
        "repeatable read" | "serializable" => {
            Err(Error::unsupported(format_args!("isolation level {}", level.to_uppercase())))
        }
        _ => Ok(None),
    }
}

fn extra_float_digits(values: &mut Values, value: &str) -> Result<Option<String>> {
    let Ok(digits @ -15..=3) = value.trim().parse() else { return Ok(None) };
    values.extra_float_digits = digits;
    Ok(Some(digits.to_string()))
}

fn search_path(values: &mut Values, value: &str) -> Result<Option<String>> {
    // Neither names a schema that can exist, and neither is a word to the lexer.
    let readable = value.replace("$user", "_user").replace("\"\"", "_");
    let Ok(tokens) = gridiron_binder::tokenize(&readable) else { return Ok(None) };
    let mut schemas = Vec::new();
    for pair in tokens.chunks(2) {
        match (&pair[0].token, pair.get(1).map(|next| &next.token)) {
            (Token::Word(word), Some(Token::Comma | Token::EOF)) => {
                schemas.push(gridiron_binder::identifier(&word.to_ident(pair[0].span)));
            }
            (Token::EOF, _) if schemas.is_empty() => {}
            _ => return Ok(None),
        }
    }
    values.search_path = schemas;
    Ok(Some(value.to_owned()))
}

fn statement_timeout(values: &mut Values, value: &str) -> Result<Option<String>> {
    const UNITS: [(&str, u64); 5] = [("d", 86_400_000), ("h", 3_600_000), ("min", 60_000), ("s", 1000), ("ms", 1)];
    let value = value.trim();
    let (number, unit) = value.split_at(value.trim_end_matches(char::is_alphabetic).len());
    let unit_milliseconds = match unit {
        "" => Some(1.0),
        "us" => Some(0.001),
        _ => UNITS.iter().find(|(name, _)| *name == unit).map(|&(_, milliseconds)| milliseconds as f64),
    };
    let exact = number.trim().parse::<f64>().ok().zip(unit_milliseconds).map(|(number, unit)| number * unit);
    let Some(exact) = exact.filter(|exact| (0.0..=f64::from(i32::MAX)).contains(exact)) else { return Ok(None) };
    let milliseconds = exact.round_ties_even() as u64;
    values.statement_timeout = (milliseconds > 0).then(|| Duration::from_millis(milliseconds));
    let largest_unit = UNITS.iter().find(|&&(_, size)| milliseconds > 0 && milliseconds.is_multiple_of(size));
    Ok(Some(largest_unit.map_or("0".to_owned(), |(name, size)| format!("{}{name}", milliseconds / size))))
}

fn time_zone(values: &mut Values, value: &str) -> Result<Option<String>> {
    values.zone = Zone::parse(value)?;
    Ok(Some(values.zone.name().to_owned()))
}
