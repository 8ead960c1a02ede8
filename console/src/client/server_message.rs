//! An error or notice from the server, and how it is shown.

use std::{fmt, io};

use fallible_iterator::FallibleIterator;
use postgres_protocol::message::backend::ErrorFields;
use unicode_width::UnicodeWidthStr;

use crate::printable;

/// Shown on each side of an error's position.
const EXCERPT_CHARACTERS: usize = 50;

#[derive(Clone, Debug, Default)]
pub struct ServerMessage {
    pub severity: String,
    pub sqlstate: String,
    pub message: String,
    pub detail: Option<String>,
    pub hint: Option<String>,
    pub context: Option<String>,
    /// In characters from 1.
    position: Option<usize>,
    excerpt: Option<String>,
}

impl ServerMessage {
    pub(super) fn parse(mut fields: ErrorFields<'_>) -> io::Result<ServerMessage> {
        let mut parsed = ServerMessage::default();
        while let Some(field) = fields.next()? {
            let value = String::from_utf8_lossy(field.value_bytes()).into_owned();
            match field.type_() {
                b'S' => parsed.severity = value,
                b'C' => parsed.sqlstate = value,
                b'M' => parsed.message = value,
                b'D' => parsed.detail = Some(value),
                b'H' => parsed.hint = Some(value),
                b'W' => parsed.context = Some(value),
                b'P' => parsed.position = value.parse().ok(),
                _ => {}
            }
        }
        Ok(parsed)
    }

    /// Marks the error's position in `statement`, which starts on `first_line` of its script.
    pub fn point_into(&mut self, statement: &str, first_line: u64) {
        let Some(position) = self.position else { return };
        let offset = statement.char_indices().nth(position.saturating_sub(1)).map_or(statement.len(), |(at, _)| at);
        let (before, after) = statement.split_at(offset);
        let number = first_line + before.matches('\n').count() as u64;
        let before = before.rsplit('\n').next().unwrap_or_default();
        let after = after.lines().next().unwrap_or_default();
        let before = match before.char_indices().nth_back(EXCERPT_CHARACTERS) {
            Some((cut, _)) => format!("...{}", &before[cut..]),
            None => before.to_owned(),
        };
        let after = match after.char_indices().nth(EXCERPT_CHARACTERS) {
            Some((cut, _)) => format!("{}...", &after[..cut]),
            None => after.to_owned(),
        };
        let shown = |text: &str| printable::line(&text.replace('\t', " ")).into_owned();
        let lead = format!("LINE {number}: {}", shown(&before));
        self.excerpt = Some(format!("{lead}{}\n{}^", shown(&after), " ".repeat(lead.width())));
    }
}

impl fmt::Display for ServerMessage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.severity.as_str() {
            "ERROR" | "FATAL" | "PANIC" => write!(f, "{} {}: {}", self.severity, self.sqlstate, self.message)?,
            _ => write!(f, "{}: {}", self.severity, self.message)?,
        }
        let parts =
            [("", &self.excerpt), ("DETAIL: ", &self.detail), ("HINT: ", &self.hint), ("CONTEXT: ", &self.context)];
        parts.iter().try_for_each(|(label, text)| text.iter().try_for_each(|text| write!(f, "\n{label}{text}")))
    }
}

impl std::error::Error for ServerMessage {}

#[cfg(test)]
mod tests {
    use super::*;

    fn excerpt(statement: &str, position: usize) -> String {
        let mut error = ServerMessage { position: Some(position), ..ServerMessage::default() };
        error.point_into(statement, 7);
        error.excerpt.unwrap()
    }

    #[test]
    fn the_mark_counts_characters_and_lines_up_under_wide_ones() {
        assert_eq!(excerpt("SELECT\r\n'日本',\toops\r\nFROM t", 15), "LINE 8: '日本', oops\n                ^");
        assert_eq!(excerpt("SELECT (", 9), "LINE 7: SELECT (\n                ^");
    }

    #[test]
    fn a_long_line_is_cut_around_the_mark() {
        let shown = excerpt(&format!("{}X{}", "a".repeat(900), "b".repeat(900)), 901);
        let (text, mark) = shown.split_once('\n').unwrap();
        assert_eq!(text.find('X'), mark.find('^'));
        assert!(text.len() < 120, "{text}");
    }
}
