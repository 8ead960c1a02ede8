//! Functions of text and bytea. Lengths and positions count characters, and text sorts by its bytes.

pub(crate) mod assembly;
mod bytes;
mod expressions;
mod patterns;
pub(crate) mod strings;
mod translation;

pub use patterns::PatternSyntax;

pub(crate) fn register(catalog: &mut crate::kernels::Catalog) {
    strings::register(catalog);
    assembly::register(catalog);
    bytes::register(catalog);
    patterns::register(catalog);
    expressions::register(catalog);
}

/// The English suffix for a whole number's digits.
pub(crate) fn ordinal_suffix(digits: &str, is_upper: bool) -> &'static str {
    let suffixes = match digits.as_bytes() {
        [.., b'1', _] => ["th", "TH"],
        [.., b'1'] => ["st", "ST"],
        [.., b'2'] => ["nd", "ND"],
        [.., b'3'] => ["rd", "RD"],
        _ => ["th", "TH"],
    };
    suffixes[usize::from(is_upper)]
}

/// Splits a `to_char` template that starts with a double quote into the quoted text and what follows it.
pub(crate) fn quoted_in_template(template: &str) -> (String, &str) {
    let mut characters = template[1..].chars();
    let mut quoted = String::new();
    while let Some(character) = characters.next().filter(|character| *character != '"') {
        quoted.push(if character == '\\' { characters.next().unwrap_or(character) } else { character });
    }
    (quoted, characters.as_str())
}
