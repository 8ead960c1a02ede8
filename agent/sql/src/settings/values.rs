//! The value of every setting at one moment.

use std::collections::BTreeMap;
use std::time::Duration;

use gridiron_shared::{Error, Result, SqlState, bail};
use gridiron_values::{Zone, parse_boolean};

use super::definitions::{DEFINITIONS, Definition, Rule, TRANSACTION_MODES, find};
use crate::Severity;
use crate::limits::{MAX_CUSTOM_SETTINGS, MAX_SETTING_BYTES};
use crate::syntax::Assignment;

/// Each value as SHOW gives it, and in fields those that statements act on.
#[derive(Clone, Debug)]
pub(crate) struct Values {
    /// The built-in settings that have been set.
    assigned: BTreeMap<&'static str, String>,
    /// An application's own, by their names in lower case.
    custom: BTreeMap<String, String>,
    pub zone: Zone,
    pub extra_float_digits: i8,
    pub search_path: Vec<String>,
    pub statement_timeout: Option<Duration>,
    /// Absent where the client wants only errors.
    pub least_severity: Option<Severity>,
    pub read_only: bool,
    pub local: bool,
    pub strict_dates: bool,
    /// Whether any of the `default_transaction_` settings has been set.
    pub(super) has_default_modes: bool,
}

impl Values {
    pub(super) fn new(user: &str) -> Values {
        Values {
            assigned: [("session_authorization", user.to_owned())].into(),
            custom: BTreeMap::new(),
            zone: Zone::default(),
            extra_float_digits: 1,
            search_path: vec![crate::names::USER_SCHEMA.to_owned()],
            statement_timeout: None,
            least_severity: Some(Severity::Notice),
            read_only: false,
            local: false,
            strict_dates: false,
            has_default_modes: false,
        }
    }

    pub fn get(&self, name: &str) -> Result<&str> {
        match find(name) {
            Some(definition) => Ok(self.shown(definition)),
            None => self.custom.get(&name.to_ascii_lowercase()).map(String::as_str).ok_or_else(|| unrecognized(name)),
        }
    }

    pub(super) fn shown(&self, definition: &Definition) -> &str {
        self.assigned.get(definition.name).map_or(definition.default, String::as_str)
    }

    /// The names, the values and the descriptions.
    pub fn all(&self) -> [Vec<String>; 3] {
        let column = |text: &dyn Fn(&Definition) -> String| DEFINITIONS.iter().map(text).collect();
        [
            column(&|setting| setting.name.to_owned()),
            column(&|setting| self.shown(setting).to_owned()),
            column(&|setting| setting.description.to_owned()),
        ]
    }

    pub fn transaction_modes(&self) -> Vec<Assignment> {
        TRANSACTION_MODES.iter().map(|&name| (name.to_owned(), self.get(name).ok().map(str::to_owned))).collect()
    }

    pub(super) fn apply_default_modes(&mut self) {
        for name in TRANSACTION_MODES {
            if let Some(value) = self.assigned.get(format!("default_{name}").as_str()) {
                self.assigned.insert(name, value.clone());
            }
        }
        self.read_only = self.get("transaction_read_only") == Ok("on");
    }

    pub(super) fn set(&mut self, name: &str, value: &str) -> Result<()> {
        if name.len() + value.len() > MAX_SETTING_BYTES {
            bail!(PROGRAM_LIMIT_EXCEEDED, "a setting can have at most {MAX_SETTING_BYTES} bytes");
        }
        let Some(definition) = find(name) else { return self.set_custom(name, value) };
        let shown = self.read(definition, value)?;
        self.has_default_modes |= definition.name.starts_with("default_transaction_");
        self.assigned.insert(definition.name, shown);
        Ok(())
    }

    /// Checks a value and puts it into effect. Returns it as SHOW gives it.
    fn read(&mut self, definition: &Definition, value: &str) -> Result<String> {
        let name = definition.name;
        let invalid = || {
            Error::new(
                SqlState::INVALID_PARAMETER_VALUE,
                format!("invalid value for parameter \"{name}\": \"{value}\""),
            )
        };
        let choice = |choices: &[&str]| {
            choices.iter().find(|choice| choice.eq_ignore_ascii_case(value.trim())).map(|&choice| choice.to_owned())
        };
        match definition.rule {
            Rule::ReadOnly => bail!(CANT_CHANGE_RUNTIME_PARAM, "parameter \"{name}\" cannot be changed"),
            Rule::Only(spellings) if choice(spellings).or(choice(&[self.shown(definition)])).is_some() => {
                Ok(self.shown(definition).to_owned())
            }
            Rule::Only(_) => Err(Error::unsupported(format_args!("setting {name} to \"{value}\""))),
            Rule::Choice(choices) => choice(choices).ok_or_else(invalid),
            Rule::Switch(apply) => {
                let on = parse_boolean(value).map_err(|_| invalid())?;
                apply(self, on);
                Ok(if on { "on" } else { "off" }.to_owned())
            }
            Rule::Read(read) => read(self, value)?.ok_or_else(invalid),
        }
    }

    fn set_custom(&mut self, name: &str, value: &str) -> Result<()> {
        let key = name.to_ascii_lowercase();
        if !key.contains('.') || key.starts_with("gridiron.") {
            return Err(unrecognized(name));
        }
        if self.custom.len() >= MAX_CUSTOM_SETTINGS && !self.custom.contains_key(&key) {
            bail!(PROGRAM_LIMIT_EXCEEDED, "a connection can have at most {MAX_CUSTOM_SETTINGS} custom settings");
        }
        self.custom.insert(key, value.to_owned());
        Ok(())
    }
}

fn unrecognized(name: &str) -> Error {
    let error = Error::new(SqlState::UNDEFINED_OBJECT, format!("unrecognized configuration parameter \"{name}\""));
    error.with_hint("SHOW ALL lists the settings that Gridiron has.")
}
