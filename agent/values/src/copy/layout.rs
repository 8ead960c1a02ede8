//! COPY's options, checked as PostgreSQL checks them.

use std::collections::HashMap;

use gridiron_shared::{Error, Result, SqlType, bail};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    From,
    To,
}

/// What follows an option's name in `COPY ... WITH (...)`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OptionValue {
    /// Nothing, as in `HEADER`.
    Absent,
    /// A string, word, number or boolean, as text.
    Text(String),
    Columns(Vec<String>),
    /// `*`.
    AllColumns,
}

/// The columns of a COPY, in the order of the data, and its checked options.
#[derive(Clone, Debug)]
pub struct CopyLayout {
    pub(super) columns: Vec<CopyColumn>,
    /// It is `None` for the binary format.
    pub(super) dialect: Option<Dialect>,
}

#[derive(Clone, Debug)]
pub(super) struct CopyColumn {
    pub name: String,
    pub sql_type: SqlType,
    pub force_quote: bool,
    pub force_not_null: bool,
    pub force_null: bool,
}

/// How the text and CSV formats spell records. Its single bytes are all ASCII.
#[derive(Clone, Debug)]
pub(super) struct Dialect {
    pub delimiter: u8,
    pub null: String,
    pub header: Header,
    pub quoting: Quoting,
}

/// How a value can hold a delimiter or a line break.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Quoting {
    Backslash,
    Csv { quote: u8, escape: u8 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Header {
    Absent,
    Present,
    /// Present, and checked against the columns' names.
    Match,
}

const OPTION_NAMES: [&str; 11] = [
    "format",
    "freeze",
    "delimiter",
    "null",
    "header",
    "quote",
    "escape",
    "force_quote",
    "force_not_null",
    "force_null",
    "encoding",
];

impl CopyLayout {
    /// Checks options, named in any case, with PostgreSQL's errors. FREEZE is accepted, as it changes no result.
    pub fn new(
        direction: Direction,
        columns: Vec<(String, SqlType)>,
        options: &[(String, OptionValue)],
    ) -> Result<Self> {
        let options = Options::new(options)?;
        options.check_encoding()?;
        if options.boolean("freeze")?.is_none() {
            bail!(SYNTAX_ERROR, "freeze requires a Boolean value");
        }
        let format = options.text("format")?.unwrap_or("text").to_ascii_lowercase();
        let dialect = match format.as_str() {
            "text" | "csv" => Some(options.dialect(format == "csv", direction)?),
            "binary" => options.check_binary(direction).map(|()| None)?,
            _ => bail!(INVALID_PARAMETER_VALUE, "COPY format \"{format}\" not recognized"),
        };
        let csv_only = ["quote", "escape", "force_quote", "force_not_null", "force_null"];
        if let Some(name) = csv_only.into_iter().find(|name| format != "csv" && options.0.contains_key(name)) {
            bail!(FEATURE_NOT_SUPPORTED, "COPY {} available only in CSV mode", name.replace('_', " "));
        }
        let force_quote = options.chosen_columns("force_quote", &columns, direction, Direction::To)?;
        let force_not_null = options.chosen_columns("force_not_null", &columns, direction, Direction::From)?;
        let force_null = options.chosen_columns("force_null", &columns, direction, Direction::From)?;
        let columns = columns.into_iter().enumerate().map(|(index, (name, sql_type))| CopyColumn {
            name,
            sql_type,
            force_quote: force_quote[index],
            force_not_null: force_not_null[index],
            force_null: force_null[index],
        });
        Ok(CopyLayout { columns: columns.collect(), dialect })
    }

    pub fn is_binary(&self) -> bool {
        self.dialect.is_none()
    }
}

struct Options<'a>(HashMap<&'static str, &'a OptionValue>);

impl<'a> Options<'a> {
    fn new(options: &'a [(String, OptionValue)]) -> Result<Self> {
        let mut by_name = HashMap::new();
        for (given, value) in options {
            let Some(name) = OPTION_NAMES.into_iter().find(|name| name.eq_ignore_ascii_case(given)) else {
                bail!(SYNTAX_ERROR, "option \"{given}\" not recognized");
            };
            if by_name.insert(name, value).is_some() {
                bail!(SYNTAX_ERROR, "conflicting or redundant options");
            }
        }
        Ok(Options(by_name))
    }

    fn text(&self, name: &str) -> Result<Option<&'a str>> {
        match self.0.get(name) {
            None => Ok(None),
            Some(OptionValue::Text(text)) => Ok(Some(text)),
            Some(_) => bail!(SYNTAX_ERROR, "{name} requires a parameter"),
        }
    }

    /// It is `None` where the value is some other word.
    fn boolean(&self, name: &str) -> Result<Option<bool>> {
        if self.0.get(name) == Some(&&OptionValue::Absent) {
            return Ok(Some(true));
        }
        Ok(match self.text(name)?.unwrap_or("false").to_ascii_lowercase().as_str() {
            "true" | "on" | "1" => Some(true),
            "false" | "off" | "0" => Some(false),
            _ => None,
        })
    }

    fn byte(&self, name: &str, default: u8) -> Result<u8> {
        match self.text(name)?.map(str::as_bytes) {
            None => Ok(default),
            Some([b'\n' | b'\r']) => bail!(INVALID_PARAMETER_VALUE, "COPY {name} cannot be newline or carriage return"),
            Some(&[byte]) => Ok(byte),
            Some(_) => bail!(FEATURE_NOT_SUPPORTED, "COPY {name} must be a single one-byte character"),
        }
    }

    fn check_encoding(&self) -> Result<()> {
        let Some(encoding) = self.text("encoding")? else { return Ok(()) };
        match encoding.to_ascii_lowercase().replace(['-', '_'], "").as_str() {
            "utf8" | "unicode" => Ok(()),
            _ => Err(Error::unsupported(format_args!("COPY encoding \"{encoding}\""))
                .with_hint("Convert the data to UTF-8.")),
        }
    }

    fn header(&self, direction: Direction) -> Result<Header> {
        match self.boolean("header")? {
            Some(present) => Ok(if present { Header::Present } else { Header::Absent }),
            None if !self.text("header")?.is_some_and(|word| word.eq_ignore_ascii_case("match")) => {
                bail!(SYNTAX_ERROR, "header requires a Boolean value or \"match\"")
            }
            None if direction == Direction::To => {
                bail!(FEATURE_NOT_SUPPORTED, "cannot use \"match\" with HEADER in COPY TO")
            }
            None => Ok(Header::Match),
        }
    }

    fn check_binary(&self, direction: Direction) -> Result<()> {
        if let Some(name) = ["delimiter", "null"].into_iter().find(|name| self.0.contains_key(name)) {
            bail!(SYNTAX_ERROR, "cannot specify {} in BINARY mode", name.to_ascii_uppercase());
        }
        if self.header(direction)? != Header::Absent {
            bail!(FEATURE_NOT_SUPPORTED, "cannot specify HEADER in BINARY mode");
        }
        Ok(())
    }

    fn dialect(&self, csv: bool, direction: Direction) -> Result<Dialect> {
        let delimiter = self.byte("delimiter", if csv { b',' } else { b'\t' })?;
        let null = self.text("null")?.unwrap_or(if csv { "" } else { "\\N" });
        if null.contains(['\n', '\r']) {
            bail!(INVALID_PARAMETER_VALUE, "COPY null representation cannot use newline or carriage return");
        }
        // After a backslash these would mean something else.
        if !csv && matches!(delimiter, b'\\' | b'.' | b'a'..=b'z' | b'0'..=b'9') {
            bail!(INVALID_PARAMETER_VALUE, "COPY delimiter cannot be \"{}\"", char::from(delimiter));
        }
        let quote = self.byte("quote", b'"')?;
        if csv && delimiter == quote {
            bail!(INVALID_PARAMETER_VALUE, "COPY delimiter and quote must be different");
        }
        if null.as_bytes().contains(&delimiter) {
            bail!(FEATURE_NOT_SUPPORTED, "COPY delimiter must not appear in the NULL specification");
        }
        if csv && null.as_bytes().contains(&quote) {
            bail!(FEATURE_NOT_SUPPORTED, "CSV quote character must not appear in the NULL specification");
        }
        let quoting =
            if csv { Quoting::Csv { quote, escape: self.byte("escape", quote)? } } else { Quoting::Backslash };
        Ok(Dialect { delimiter, null: null.to_owned(), header: self.header(direction)?, quoting })
    }

    /// For each column, whether an option that is meant for one direction names it.
    fn chosen_columns(
        &self,
        name: &str,
        columns: &[(String, SqlType)],
        direction: Direction,
        meant_for: Direction,
    ) -> Result<Vec<bool>> {
        let Some(value) = self.0.get(name) else { return Ok(vec![false; columns.len()]) };
        if direction != meant_for {
            let keyword = if meant_for == Direction::To { "TO" } else { "FROM" };
            bail!(FEATURE_NOT_SUPPORTED, "COPY {} only available using COPY {keyword}", name.replace('_', " "));
        }
        let chosen = match value {
            OptionValue::AllColumns => return Ok(vec![true; columns.len()]),
            OptionValue::Columns(chosen) => chosen,
            _ => bail!(INVALID_PARAMETER_VALUE, "argument to option \"{name}\" must be a list of column names"),
        };
        if let Some(stranger) = chosen.iter().find(|chosen| columns.iter().all(|column| column.0 != **chosen)) {
            bail!(
                INVALID_COLUMN_REFERENCE,
                "{} column \"{stranger}\" not referenced by COPY",
                name.to_ascii_uppercase()
            );
        }
        Ok(columns.iter().map(|column| chosen.contains(&column.0)).collect())
    }
}
