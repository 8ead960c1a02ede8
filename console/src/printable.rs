//! Turns text from outside into text that a terminal shows and does not obey.

use std::borrow::Cow;
use std::fmt::{Display, Write as _};
use std::io::{self, Write as _};

/// Control characters, and those that reverse the direction of the text around them.
fn is_obeyed(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// For one line of a table or screen.
pub fn line(text: &str) -> Cow<'_, str> {
    escape(text, is_obeyed)
}

/// For messages and streams, which keep their line breaks and tabs.
pub fn block(text: &str) -> Cow<'_, str> {
    escape(text, |character| is_obeyed(character) && !matches!(character, '\n' | '\t'))
}

/// The escapes are JSON's, so escaped JSON means what it did.
fn escape(text: &str, is_escaped: impl Fn(char) -> bool) -> Cow<'_, str> {
    if !text.contains(&is_escaped) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len() + 8);
    for character in text.chars() {
        match character {
            _ if !is_escaped(character) => shown.push(character),
            '\n' => shown.push_str("\\n"),
            '\r' => shown.push_str("\\r"),
            '\t' => shown.push_str("\\t"),
            _ => _ = write!(shown, "\\u{:04x}", u32::from(character)),
        }
    }
    shown.into()
}

/// Writes a line to standard error. If that is closed, there is nobody left to tell.
pub fn note(message: impl Display) {
    _ = io::stderr().write_all(format!("{}\n", block(&message.to_string())).as_bytes());
}

/// As in `1,024 rows` and `1 row`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(number), if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controls_become_text() {
        assert_eq!(line("a\x1b[2J\u{9b}\u{202e}\n\t\x7f日本"), r"a\u001b[2J\u009b\u202e\n\t\u007f日本");
        assert_eq!(block("a\r\n\tb\x07"), "a\\r\n\tb\\u0007");
    }
}
