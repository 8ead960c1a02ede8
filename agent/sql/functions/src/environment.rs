//! What an expression may know of its connection, and the functions that tell it.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, lit};
use gridiron_shared::{Error, Result, SqlType, bail};
use gridiron_values::Zone;
use gridiron_values::limits::MAX_SECOND_DECIMALS;

use crate::{Coercion, Typed};

/// Finds a setting by name, for `current_setting`.
pub type Settings = Arc<dyn Fn(&str) -> Option<String> + Send + Sync>;

/// What an expression may know of its connection. Plans hold these values as literals, so other nodes need none.
#[derive(Clone)]
pub struct Environment {
    pub zone: Zone,
    pub extra_float_digits: i8,
    /// Microseconds since 1970.
    pub transaction_time: i64,
    pub statement_time: i64,
    pub user: String,
    pub database: String,
    pub backend_pid: i32,
    pub settings: Settings,
}

impl Environment {
    /// The settings by which values are read and written.
    pub fn value_settings(&self) -> gridiron_values::Settings {
        gridiron_values::Settings {
            zone: self.zone.clone(),
            extra_float_digits: self.extra_float_digits,
            transaction_time: self.transaction_time,
            strict_dates: false,
        }
    }

    pub(crate) fn zone_argument(&self) -> Expr {
        lit(self.zone.name())
    }

    /// A function of the connection, or `None` if there is none of this name and number of arguments.
    pub(crate) fn connection_function(&self, name: &str, arguments: &[Typed]) -> Result<Option<Typed>> {
        let now = |ty: SqlType| self.cast(instant(self.transaction_time), &ty, Coercion::Explicit);
        Ok(Some(match (name, arguments) {
            ("now" | "transaction_timestamp", []) => instant(self.transaction_time),
            ("statement_timestamp", []) => instant(self.statement_time),
            ("current_date", []) => now(SqlType::Date)?,
            ("current_timestamp", [] | [_]) => now(SqlType::TimestampTz(decimals(arguments)?))?,
            ("localtimestamp", [] | [_]) => now(SqlType::Timestamp(decimals(arguments)?))?,
            ("localtime", [] | [_]) => now(SqlType::Time(decimals(arguments)?))?,
            ("current_time", _) => return Err(Error::unsupported("time with time zone").with_hint("Use localtime.")),
            ("current_user" | "session_user" | "current_role" | "user", []) => Typed::text(&self.user),
            ("current_database" | "current_catalog", []) => Typed::text(&self.database),
            ("current_schema", []) => Typed::text("public"),
            ("current_schemas", [with_implicit]) => {
                let condition = self.condition(name, with_implicit.clone())?;
                let schemas = |names| self.implicit(Typed::string(names), &SqlType::Array(Box::new(SqlType::Text)));
                self.case(
                    vec![(condition.clone(), schemas("{pg_catalog,public}")?), (!condition, schemas("{public}")?)],
                    None,
                )?
            }
            ("pg_backend_pid", []) => Typed::integer(self.backend_pid),
            ("pg_is_in_recovery", []) => Typed::boolean(false),
            ("version", []) => Typed::text(concat!("PostgreSQL 15.0 (Gridiron ", env!("CARGO_PKG_VERSION"), ")")),
            ("current_setting", [setting]) => self.setting(setting, Typed::boolean(false))?,
            ("current_setting", [setting, may_be_missing]) => self.setting(setting, may_be_missing.clone())?,
            _ => return Ok(None),
        }))
    }

    fn setting(&self, name: &Typed, may_be_missing: Typed) -> Result<Typed> {
        let name = self.cast(name.clone(), &SqlType::Text, Coercion::Implicit)?;
        let may_be_missing = self.cast(may_be_missing, &SqlType::Boolean, Coercion::Implicit)?;
        if name.is_null() || may_be_missing.is_null() {
            return Ok(Typed::null(SqlType::Text));
        }
        if let Some(described) = awaiting_parameters(&[&name, &may_be_missing], SqlType::Text) {
            return Ok(described);
        }
        let (Some(name), Some(may_be_missing)) = (name.constant_text(), may_be_missing.constant()) else {
            return Err(Error::unsupported("current_setting with arguments that are not constants"));
        };
        match (self.settings)(name) {
            Some(value) => Ok(Typed::text(value)),
            None if *may_be_missing == true.into() => Ok(Typed::null(SqlType::Text)),
            None => bail!(UNDEFINED_OBJECT, "unrecognized configuration parameter \"{name}\""),
        }
    }
}

/// A statement with placeholders is only described, and is bound again once they have values. So where constants are
/// needed and these are placeholders, any expression that holds them and has the right type will do.
pub(crate) fn awaiting_parameters(arguments: &[&Typed], ty: SqlType) -> Option<Typed> {
    let placeholders = arguments.iter().filter(|argument| argument.has_placeholder());
    let holder = placeholders.map(|argument| argument.expr.clone().is_null()).reduce(Expr::and)?;
    Some(Typed::new(crate::conditional::only_if(holder, Typed::null(ty.clone()).expr), ty))
}

fn instant(micros: i64) -> Typed {
    Typed::literal(ScalarValue::TimestampMicrosecond(Some(micros), Some("+00:00".into())), SqlType::TimestampTz(None))
}

fn decimals(arguments: &[Typed]) -> Result<Option<u8>> {
    let Some(argument) = arguments.first() else { return Ok(None) };
    match argument.constant_integer() {
        Some(decimals @ 0..) => Ok(Some(decimals.min(MAX_SECOND_DECIMALS.into()) as u8)),
        _ => bail!(SYNTAX_ERROR, "the precision must be a whole number that is not negative"),
    }
}
