//! One client's state, and the statements that act on its settings and prepared statements.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use gridiron_shared::{Error, Result, SqlState, bail};

use crate::mark::Mark;
use crate::prepared_statements::PreparedStatements;
use crate::settings::{SessionSettings, canonical_name};
use crate::syntax::{Assignment, SettingScope};
use crate::transaction::{Block, OpenTransaction};
use crate::{Database, Notice, Outcome, Portal, ResultColumn, ResultSet, Severity};

/// Dropping a session rolls back its transaction.
pub struct Session {
    pub(crate) database: Arc<Database>,
    pub(crate) user: String,
    pub(crate) process_id: i32,
    pub(crate) settings: SessionSettings,
    pub(crate) block: Block,
    /// Begun by the first statement that follows the end of the last one.
    pub(crate) transaction: Option<OpenTransaction>,
    pub(crate) prepared: PreparedStatements,
    pub(crate) portals: HashMap<String, Portal>,
    pub(crate) notices: Vec<Notice>,
    pub(crate) mark: Option<Mark>,
}

impl Session {
    /// `settings` are those that the client asked for as it connected. RESET goes back to them.
    pub fn new(database: Arc<Database>, user: String, process_id: i32, settings: &[(String, String)]) -> Result<Self> {
        let settings = SessionSettings::new(&user, &database.membership.settings().time_zone, settings)?;
        Ok(Session {
            database,
            user,
            process_id,
            settings,
            block: Block::None,
            transaction: None,
            prepared: PreparedStatements::default(),
            portals: HashMap::new(),
            notices: Vec::new(),
            mark: None,
        })
    }

    pub fn statement_timeout(&self) -> Option<Duration> {
        self.settings.current().statement_timeout
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.notices)
    }

    /// The settings that clients track, where they have changed since the last call.
    pub fn take_changed_settings(&mut self) -> Vec<(String, String)> {
        self.settings.take_changes()
    }

    pub(crate) fn notify(&mut self, severity: Severity, state: SqlState, message: impl Into<String>) {
        if self.settings.current().least_severity.is_some_and(|least| severity >= least) {
            self.notices.push(Notice { severity, report: Error::new(state, message) });
        }
    }

    pub(crate) fn set(&mut self, scope: SettingScope, assignments: &[Assignment]) -> Result<()> {
        if scope == SettingScope::Transaction && self.block == Block::None {
            let message = "SET LOCAL and SET TRANSACTION can only be used in transaction blocks";
            self.notify(Severity::Warning, SqlState::NO_ACTIVE_SQL_TRANSACTION, message);
        }
        let was_read_only = self.settings.current().read_only;
        for (name, value) in assignments {
            self.settings.set(scope, name, value.as_deref())?;
        }
        if was_read_only && !self.settings.current().read_only && self.transaction().has_queried {
            bail!(ACTIVE_SQL_TRANSACTION, "transaction read-write mode must be set before any query");
        }
        Ok(())
    }

    /// The columns of SHOW, or with no name those of SHOW ALL.
    pub(crate) fn show_columns(name: Option<&str>) -> Vec<ResultColumn> {
        match name {
            Some(name) => ResultColumn::texts(&[canonical_name(name)]),
            None => ResultColumn::texts(&["name", "setting", "description"]),
        }
    }

    pub(crate) fn show(&self, name: Option<&str>) -> Result<Outcome> {
        let values = match name {
            Some(name) => vec![vec![self.settings.current().get(name)?.to_owned()]],
            None => self.settings.current().all().into(),
        };
        Ok(Outcome::Rows(ResultSet::of_text(Session::show_columns(name), values, "SHOW")))
    }

    pub(crate) fn deallocate(&mut self, name: Option<&str>) -> Result<Outcome> {
        let Some(name) = name else {
            self.prepared.remove_named();
            return Ok(Outcome::done("DEALLOCATE ALL"));
        };
        self.prepared(name)?;
        self.close_statement(name);
        Ok(Outcome::done("DEALLOCATE"))
    }

    pub(crate) fn close(&mut self, name: Option<&str>) -> Result<Outcome> {
        let Some(name) = name else {
            self.portals.clear();
            return Ok(Outcome::done("CLOSE CURSOR ALL"));
        };
        self.take_portal(name)?;
        Ok(Outcome::done("CLOSE CURSOR"))
    }

    pub(crate) fn discard_all(&mut self) -> Result<Outcome> {
        if self.block != Block::None {
            bail!(ACTIVE_SQL_TRANSACTION, "DISCARD ALL cannot run inside a transaction block");
        }
        self.close(None)?;
        self.deallocate(None)?;
        self.settings.reset_all()?;
        Ok(Outcome::done("DISCARD ALL"))
    }
}
