//! Translates PostgreSQL's regular expressions into the syntax of `regex-automata`.

use std::iter::Peekable;
use std::str::Chars;

use gridiron_shared::{Error, Result, SqlState, bail};

const LARGEST_BOUND: u32 = 255;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Flags {
    pub is_global: bool,
    ignores_case: bool,
    dot_stops_at_newline: bool,
    anchors_match_at_newline: bool,
    is_expanded: bool,
    is_literal: bool,
}

impl Flags {
    pub fn with(mut self, letters: &str) -> Result<Flags> {
        for letter in letters.chars() {
            match letter {
                'g' => self.is_global = true,
                'i' | 'c' => self.ignores_case = letter == 'i',
                'x' | 't' => self.is_expanded = letter == 'x',
                'q' => self.is_literal = true,
                'n' | 'm' | 'p' | 'w' | 's' => {
                    self.dot_stops_at_newline = "nmp".contains(letter);
                    self.anchors_match_at_newline = "nmw".contains(letter);
                }
                'b' | 'e' => return Err(Error::unsupported(format!("the regular expression option \"{letter}\""))),
                _ => bail!(INVALID_PARAMETER_VALUE, "invalid regular expression option: \"{letter}\""),
            }
        }
        Ok(self)
    }
}

/// Which of the matches that start at one place is the match. The whole expression follows its first quantifier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Preference {
    Longest,
    Shortest,
}

pub(super) struct Translation {
    pub pattern: String,
    pub preference: Preference,
    /// Whether taking each choice in order, as the library does, could end a match somewhere else.
    pub has_choices: bool,
}

pub(super) fn invalid(cause: &str) -> Error {
    Error::new(SqlState::INVALID_REGULAR_EXPRESSION, format!("invalid regular expression: {cause}"))
}

pub(super) fn translate(pattern: &str, flags: Flags) -> Result<Translation> {
    let (pattern, flags) = embedded_options(pattern, flags)?;
    let mut translator = Translator {
        input: pattern.chars().peekable(),
        flags,
        output: String::new(),
        preference: None,
        quantifiers: 0,
        has_alternatives: false,
        depth: 0,
        can_repeat: false,
    };
    while let Some(character) = translator.input.next() {
        translator.take(character)?;
    }
    if translator.depth > 0 {
        return Err(invalid("parentheses () not balanced"));
    }
    let options =
        [(flags.ignores_case, "i"), (!flags.dot_stops_at_newline, "s"), (flags.anchors_match_at_newline, "m")];
    let options: String = options.iter().filter(|(is_set, _)| *is_set).map(|(_, letter)| *letter).collect();
    Ok(Translation {
        pattern: format!("(?{options}:{})", translator.output),
        preference: translator.preference.unwrap_or(Preference::Longest),
        has_choices: translator.has_alternatives || translator.quantifiers > 1,
    })
}

fn embedded_options(pattern: &str, flags: Flags) -> Result<(&str, Flags)> {
    if flags.is_literal {
        return Ok((pattern, flags));
    }
    if let Some(literal) = pattern.strip_prefix("***=") {
        return Ok((literal, flags.with("q")?));
    }
    let pattern = pattern.strip_prefix("***:").unwrap_or(pattern);
    let options = pattern.strip_prefix("(?").filter(|rest| rest.starts_with(|first: char| first.is_ascii_alphabetic()));
    match options.and_then(|rest| rest.split_once(')')) {
        Some((letters, rest)) => Ok((rest, flags.with(letters).map_err(|_| invalid("invalid embedded option"))?)),
        None => Ok((pattern, flags)),
    }
}

struct Translator<'a> {
    input: Peekable<Chars<'a>>,
    flags: Flags,
    output: String,
    preference: Option<Preference>,
    quantifiers: usize,
    has_alternatives: bool,
    depth: usize,
    /// Whether what came last is something that a quantifier can follow.
    can_repeat: bool,
}

/// What a backslash and the characters after it stand for.
enum Escape {
    Character(char),
    Class(&'static str),
    Constraint(&'static str),
}

impl Translator<'_> {
    fn take(&mut self, character: char) -> Result<()> {
        match character {
            _ if self.flags.is_literal => self.emit(&literal(character), true),
            _ if self.flags.is_expanded && character.is_whitespace() => {}
            '#' if self.flags.is_expanded => while self.input.next_if(|next| *next != '\n').is_some() {},
            '*' | '+' | '?' => self.quantifier(&character.to_string(), true)?,
            '{' if self.input.peek().is_some_and(char::is_ascii_digit) => self.bound()?,
            '(' => self.open_group()?,
            ')' => {
                self.depth = self.depth.checked_sub(1).ok_or_else(|| invalid("parentheses () not balanced"))?;
                self.emit(")", true);
            }
            '|' => {
                self.has_alternatives = true;
                self.preference = self.preference.filter(|_| self.depth > 0).or(Some(Preference::Longest));
                self.emit("|", false);
            }
            '[' => self.brackets()?,
            '.' => self.emit(".", true),
            '^' | '$' => self.emit(&character.to_string(), false),
            '\\' => match self.escape()? {
                Escape::Character(character) => self.emit(&literal(character), true),
                Escape::Class(class) => self.emit(class, true),
                Escape::Constraint(constraint) => self.emit(constraint, false),
            },
            _ => self.emit(&literal(character), true),
        }
        Ok(())
    }

    fn emit(&mut self, text: &str, can_repeat: bool) {
        self.output.push_str(text);
        self.can_repeat = can_repeat;
    }

    fn take_prefix(&mut self, prefix: &str) -> bool {
        let is_there = self.input.clone().take(prefix.len()).eq(prefix.chars());
        if is_there {
            self.input.nth(prefix.len() - 1);
        }
        is_there
    }

    fn quantifier(&mut self, text: &str, has_preference: bool) -> Result<()> {
        if !self.can_repeat {
            return Err(invalid("quantifier operand invalid"));
        }
        let is_lazy = self.take_prefix("?");
        if has_preference {
            self.preference.get_or_insert(if is_lazy { Preference::Shortest } else { Preference::Longest });
            self.quantifiers += 1;
        }
        self.emit(&format!("{text}{}", if is_lazy { "?" } else { "" }), false);
        Ok(())
    }

    fn bound(&mut self) -> Result<()> {
        let text: String = std::iter::from_fn(|| self.input.next_if(|next| *next != '}')).collect();
        self.input.next().ok_or_else(|| invalid("braces {} not balanced"))?;
        let count = |digits: &str| digits.parse::<u32>().ok().filter(|count| *count <= LARGEST_BOUND);
        let is_valid = match text.split_once(',') {
            None | Some((_, "")) => count(text.trim_end_matches(',')).is_some(),
            Some((least, most)) => count(least).zip(count(most)).is_some_and(|(least, most)| least <= most),
        };
        if !is_valid {
            return Err(invalid("invalid repetition count(s)"));
        }
        self.quantifier(&format!("{{{text}}}"), text.contains(','))
    }

    fn open_group(&mut self) -> Result<()> {
        if ["?=", "?!", "?<=", "?<!"].iter().any(|prefix| self.take_prefix(prefix)) {
            return Err(Error::unsupported("lookahead or lookbehind in a regular expression"));
        }
        if self.take_prefix("?#") {
            self.input.find(|next| *next == ')');
            return Ok(());
        }
        self.depth += 1;
        let opening = if self.take_prefix("?:") { "(?:" } else { "(" };
        self.emit(opening, false);
        Ok(())
    }

    fn escape(&mut self) -> Result<Escape> {
        let bad = || invalid("invalid escape \\ sequence");
        Ok(match self.input.next().ok_or_else(bad)? {
            'd' => Escape::Class("[0-9]"),
            'D' => Escape::Class("[^0-9]"),
            's' => Escape::Class(r"\s"),
            'S' => Escape::Class(r"\S"),
            'w' => Escape::Class(r"\w"),
            'W' => Escape::Class(r"\W"),
            'A' => Escape::Constraint(r"\A"),
            'Z' => Escape::Constraint(r"\z"),
            'm' => Escape::Constraint(r"\b{start}"),
            'M' => Escape::Constraint(r"\b{end}"),
            'y' => Escape::Constraint(r"\b"),
            'Y' => Escape::Constraint(r"\B"),
            'x' => Escape::Character(self.code_point(16, 1, 8).ok_or_else(bad)?),
            'u' => Escape::Character(self.code_point(16, 4, 4).ok_or_else(bad)?),
            'U' => Escape::Character(self.code_point(16, 8, 8).ok_or_else(bad)?),
            '0' => Escape::Character(self.code_point(8, 1, 2).unwrap_or('\0')),
            'c' => Escape::Character(char::from(self.input.next().ok_or_else(bad)? as u8 & 0x1f)),
            '1'..='9' => return Err(Error::unsupported("a back reference in a regular expression")),
            other => Escape::Character(match "abBefnrtv".find(other) {
                Some(index) => char::from(b"\x07\x08\\\x1b\x0c\n\r\t\x0b"[index]),
                None if other.is_ascii_alphanumeric() => return Err(bad()),
                None => other,
            }),
        })
    }

    fn code_point(&mut self, radix: u32, fewest_digits: usize, most_digits: usize) -> Option<char> {
        let digits: String =
            std::iter::from_fn(|| self.input.next_if(|next| next.is_digit(radix))).take(most_digits).collect();
        char::from_u32(u32::from_str_radix(&digits, radix).ok().filter(|_| digits.len() >= fewest_digits)?)
    }

    fn brackets(&mut self) -> Result<()> {
        for (spelling, constraint) in [("[:<:]]", r"\b{start}"), ("[:>:]]", r"\b{end}")] {
            if self.take_prefix(spelling) {
                self.emit(constraint, false);
                return Ok(());
            }
        }
        let is_negated = self.take_prefix("^");
        let mut members = self.bracket_range()?;
        while !self.take_prefix("]") {
            members += &self.bracket_range()?;
        }
        let newline = if is_negated && self.flags.dot_stops_at_newline { r"\n" } else { "" };
        self.emit(&format!("[{}{members}{newline}]", if is_negated { "^" } else { "" }), true);
        Ok(())
    }

    fn bracket_range(&mut self) -> Result<String> {
        let first = self.bracket_member()?;
        let is_range = !self.input.clone().take(2).eq("-]".chars()) && self.take_prefix("-");
        match (first, if is_range { Some(self.bracket_member()?) } else { None }) {
            (Escape::Character(only), None) => Ok(literal(only)),
            (Escape::Class(class), None) => Ok(class.to_owned()),
            (Escape::Character(low), Some(Escape::Character(high))) if low <= high => {
                Ok(format!("{}-{}", literal(low), literal(high)))
            }
            (Escape::Constraint(_), _) => Err(invalid("invalid escape \\ sequence")),
            _ => Err(invalid("invalid character range")),
        }
    }

    fn bracket_member(&mut self) -> Result<Escape> {
        if self.take_prefix("[.") || self.take_prefix("[=") {
            return Err(Error::unsupported("a collating element in a regular expression"));
        }
        if self.take_prefix("[:") {
            let class = CLASSES.iter().find(|(name, _)| self.take_prefix(&format!("{name}:]")));
            return class.map(|(_, class)| Escape::Class(class)).ok_or_else(|| invalid("invalid character class"));
        }
        match self.input.next().ok_or_else(|| invalid("brackets [] not balanced"))? {
            '\\' => self.escape(),
            character => Ok(Escape::Character(character)),
        }
    }
}

const CLASSES: [(&str, &str); 14] = [
    ("alnum", r"\p{Alphabetic}\d"),
    ("alpha", r"\p{Alphabetic}"),
    ("ascii", "[:ascii:]"),
    ("blank", r" \t"),
    ("cntrl", r"\p{Cc}"),
    ("digit", "0-9"),
    ("graph", r"[^\p{Cc}\s]"),
    ("lower", r"\p{Lowercase}"),
    ("print", r"\P{Cc}"),
    ("punct", r"\p{P}\p{S}"),
    ("space", r"\s"),
    ("upper", r"\p{Uppercase}"),
    ("word", r"\w"),
    ("xdigit", "[:xdigit:]"),
];

fn literal(character: char) -> String {
    if character.is_alphanumeric() { character.into() } else { format!("\\x{{{:x}}}", character as u32) }
}
