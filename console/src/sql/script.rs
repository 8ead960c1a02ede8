//! Splits a script into statements as it is read, knowing only enough SQL to tell which semicolons end one.

use std::io::BufRead;

use anyhow::{Context, Result, bail};

#[derive(Debug, PartialEq, Eq)]
pub struct Statement {
    /// From its first word to its semicolon.
    pub text: String,
    pub line: u64,
}

#[derive(Default, PartialEq, Eq)]
enum Within {
    #[default]
    Code,
    /// Between these quotes. A doubled one closes and reopens, which comes to the same.
    Quotes(u8),
    /// `E'...'`, in which a backslash hides the next character.
    EscapeString,
    /// Between two of this tag, such as `$body$`.
    DollarQuotes(Vec<u8>),
    Comments(usize),
}

#[derive(Default)]
struct Lexer {
    within: Within,
    open_brackets: usize,
}

enum Token {
    /// Spaces and comments.
    Blank,
    Semicolon,
    Other,
}

impl Lexer {
    /// Reads the first token of `text`, the rest of a line, and returns its length.
    fn step(&mut self, text: &[u8]) -> (Token, usize) {
        let (within, length) = match (&self.within, text) {
            (Within::Code, _) => return self.step_in_code(text),
            (&Within::Comments(depth), _) => {
                let (depth, length) = match text {
                    [b'/', b'*', ..] => (depth + 1, 2),
                    [b'*', b'/', ..] => (depth - 1, 2),
                    _ => (depth, 1),
                };
                self.within = if depth == 0 { Within::Code } else { Within::Comments(depth) };
                return (Token::Blank, length);
            }
            (Within::Quotes(quote), [first, ..]) if first == quote => (Some(Within::Code), 1),
            (Within::EscapeString, [b'\\', _, ..] | [b'\'', b'\'', ..]) => (None, 2),
            (Within::EscapeString, [b'\'', ..]) => (Some(Within::Code), 1),
            (Within::DollarQuotes(tag), _) if text.starts_with(tag) => (Some(Within::Code), tag.len()),
            _ => (None, 1),
        };
        if let Some(within) = within {
            self.within = within;
        }
        (Token::Other, length)
    }

    fn step_in_code(&mut self, text: &[u8]) -> (Token, usize) {
        let is_letter = |byte: u8| byte.is_ascii_alphabetic() || byte == b'_' || !byte.is_ascii();
        let run =
            |from: usize, accepts: &dyn Fn(u8) -> bool| from + text[from..].iter().take_while(|&&b| accepts(b)).count();
        let mut length = 1;
        match *text {
            [b';', ..] if self.open_brackets == 0 => return (Token::Semicolon, 1),
            [b'-', b'-', ..] => return (Token::Blank, run(2, &|byte| byte != b'\n' && byte != b'\r')),
            [b'/', b'*', ..] => {
                self.within = Within::Comments(1);
                return (Token::Blank, 2);
            }
            [first, ..] if first.is_ascii_whitespace() => return (Token::Blank, 1),
            [b'(', ..] => self.open_brackets += 1,
            [b')', ..] => self.open_brackets = self.open_brackets.saturating_sub(1),
            [quote @ (b'\'' | b'"'), ..] => self.within = Within::Quotes(quote),
            [b'e' | b'E', b'\'', ..] => (self.within, length) = (Within::EscapeString, 2),
            [first, ..] if is_letter(first) => length = run(1, &|b| is_letter(b) || b.is_ascii_digit() || b == b'$'),
            [b'$', second, ..] if !second.is_ascii_digit() => {
                let end = run(1, &|byte| is_letter(byte) || byte.is_ascii_digit());
                if text.get(end) == Some(&b'$') {
                    (self.within, length) = (Within::DollarQuotes(text[..=end].to_vec()), end + 1);
                }
            }
            _ => {}
        }
        (Token::Other, length)
    }
}

/// Whether `text` ends inside quotes, a comment or brackets.
pub fn is_unfinished(text: &str) -> bool {
    let mut lexer = Lexer::default();
    let mut rest = text.as_bytes();
    while !rest.is_empty() {
        rest = &rest[lexer.step(rest).1..];
    }
    lexer.within != Within::Code || lexer.open_brackets > 0
}

pub struct Script<R> {
    input: R,
    line: Vec<u8>,
    /// How much of `line` has been used.
    offset: usize,
    line_number: u64,
}

impl<R: BufRead> Script<R> {
    pub fn new(input: R) -> Script<R> {
        Script { input, line: Vec::new(), offset: 0, line_number: 0 }
    }

    /// Reads no further than the line on which the statement ends. One left open at the end is still returned, for
    /// the server to say what it lacks.
    pub fn next_statement(&mut self) -> Result<Option<Statement>> {
        let mut lexer = Lexer::default();
        let (mut text, mut line) = (Vec::new(), 0);
        while self.offset < self.line.len() || self.read_line()? {
            let rest = &self.line[self.offset..];
            let (token, length) = lexer.step(rest);
            self.offset += length;
            match token {
                Token::Blank | Token::Semicolon if text.is_empty() => continue,
                Token::Other if text.is_empty() && rest[0] == b'\\' => {
                    bail!("line {}: backslash commands belong to psql, and are not SQL", self.line_number)
                }
                Token::Other if text.is_empty() => line = self.line_number,
                _ => {}
            }
            text.extend_from_slice(&rest[..length]);
            if matches!(token, Token::Semicolon) {
                break;
            }
        }
        if text.is_empty() && lexer.within != Within::Code {
            bail!("the script ends inside a /* comment");
        }
        let text =
            String::from_utf8(text).ok().with_context(|| format!("the statement on line {line} is not UTF-8"))?;
        Ok((!text.is_empty()).then_some(Statement { text, line }))
    }

    /// Appends the next line of a COPY's data. As in psql, that starts on the line after the statement, and ends at
    /// a line of `\.` or with the script.
    pub fn next_data_line(&mut self, data: &mut Vec<u8>) -> Result<bool> {
        let start = data.len();
        let length = self.input.read_until(b'\n', data)?;
        self.line_number += u64::from(length > 0);
        if matches!(&data[start..], b"\\.\n" | b"\\.\r\n" | b"\\.") {
            data.truncate(start);
        }
        Ok(data.len() > start)
    }

    fn read_line(&mut self) -> Result<bool> {
        self.line.clear();
        self.offset = 0;
        self.line_number += 1;
        Ok(self.input.read_until(b'\n', &mut self.line)? > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(script: &str) -> Vec<String> {
        let mut script = Script::new(script.as_bytes());
        std::iter::from_fn(|| script.next_statement().unwrap()).map(|statement| statement.text).collect()
    }

    #[test]
    fn only_a_bare_semicolon_ends_a_statement() {
        let statements = [
            "SELECT 'a;''b', \"c;\"\"d\", '\\';",
            "SELECT E'\\';''\\\\', e'\\'';",
            "SELECT date'\\';",
            "SELECT $$;'$$, $a$ $$; $b$ $a$, $é1$;$é1$;",
            "SELECT a$b$, $1;",
            "SELECT 1 -- it's; not\r\n + 2;",
            "SELECT /* a; /* b; */ ' */ 1;",
            "SELECT '\r\n;\n';",
            "CREATE RULE r AS ON INSERT TO t DO (SELECT 1; SELECT 2);",
        ];
        for separator in ["", " ", "\r\n", "\n-- x;\n", "-- x\r", " ;; /* ; */ "] {
            assert_eq!(split(&(statements.join(separator) + separator)), statements, "{separator:?}");
        }
    }

    #[test]
    fn the_last_statement_needs_no_semicolon() {
        assert_eq!(split("SELECT 1; SELECT 'open;"), ["SELECT 1;", "SELECT 'open;"]);
        assert!(Script::new(&b"/* open; SELECT 1;"[..]).next_statement().is_err());
    }

    #[test]
    fn copy_data_follows_its_statement_and_counts_as_lines() {
        let mut script = Script::new(&b"-- top\nCOPY t FROM STDIN;\r\nit's;\r\n\\.\r\n\nSELECT 1"[..]);
        assert_eq!(script.next_statement().unwrap().unwrap().line, 2);
        let mut data = Vec::new();
        while script.next_data_line(&mut data).unwrap() {}
        assert_eq!(data, b"it's;\r\n");
        assert_eq!(script.next_statement().unwrap(), Some(Statement { text: "SELECT 1".into(), line: 6 }));
    }

    #[test]
    fn open_quotes_and_brackets_are_unfinished() {
        assert!(["SELECT (1", "SELECT 'a", "SELECT $$", "/* a"].into_iter().all(is_unfinished));
        assert!(!is_unfinished("SELECT (1) -- it's\n"));
    }
}
