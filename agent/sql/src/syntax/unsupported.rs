//! Names the statements that PostgreSQL has and Gridiron lacks, to tell them from mistakes.

use gridiron_shared::Error;

use super::tokens::Tokens;

#[rustfmt::skip]
const COMMANDS: &[&str] = &[
    "analyse", "analyze", "call", "checkpoint", "cluster", "comment", "declare", "delete", "do", "fetch", "grant",
    "import foreign schema", "listen", "load", "lock", "merge", "move", "notify", "reassign owned",
    "refresh materialized view", "reindex", "release", "revoke", "savepoint", "security label", "truncate", "update",
    "vacuum",
];

/// Words that come between CREATE, ALTER or DROP and the kind of object.
#[rustfmt::skip]
const QUALIFIERS: &[&str] = &[
    "access", "constraint", "data", "default", "event", "foreign", "global", "large", "local", "materialized", "or",
    "procedural", "recursive", "replace", "search", "temp", "temporary", "text", "trusted", "unique", "unlogged",
];

#[rustfmt::skip]
const OBJECTS: &[&str] = &[
    "aggregate", "cast", "cluster", "collation", "configuration", "conversion", "database", "dictionary", "domain",
    "extension", "function", "group", "index", "language", "method", "object", "operator", "owned", "parser", "policy",
    "privileges", "procedure", "publication", "role", "routine", "rule", "schema", "selection", "sequence", "server",
    "service", "statistics", "subscription", "system", "table", "tablespace", "template", "transform", "trigger",
    "type", "user", "view", "wrapper",
];

/// The most qualifiers that any statement has, as in `CREATE OR REPLACE TEMPORARY RECURSIVE VIEW`.
const MAX_QUALIFIERS: usize = 4;

/// The error for the statement that comes next: 0A000 with its name, or else a syntax error.
pub(super) fn statement(tokens: &mut Tokens) -> Error {
    let position = tokens.position();
    let mut eat_any = |words: &[&'static str]| words.iter().copied().find(|words| tokens.eat(words));
    let name = eat_any(COMMANDS).map(|command| vec![command]).or_else(|| {
        let mut words = vec![eat_any(&["create", "alter", "drop"])?];
        words.extend(std::iter::from_fn(|| eat_any(QUALIFIERS)).take(MAX_QUALIFIERS));
        words.push(eat_any(OBJECTS)?);
        Some(words)
    });
    match name {
        Some(words) => Error::unsupported(words.join(" ").to_uppercase()).with_position(position),
        None => tokens.unexpected(),
    }
}
