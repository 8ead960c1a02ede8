//! Prepared statements, and portals: statements that have their parameters and are ready to run or resume.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use gridiron_functions::Typed;
use gridiron_shared::{Error, Result, SqlState, SqlType, bail};
use gridiron_values::oid::type_oid;
use gridiron_values::{ColumnBuilder, Format};

use crate::limits::{MAX_OPEN_PORTALS, MAX_PREPARED_STATEMENTS};
use crate::syntax::Syntax;
use crate::{Outcome, ResultColumn, ResultSet, Session, Statement};

/// A statement whose parameters and result have been described. It is bound afresh each time that it runs.
pub struct Prepared {
    pub(crate) statement: Statement,
    pub parameter_types: Vec<SqlType>,
    /// Absent for a statement that returns no rows.
    pub columns: Option<Vec<ResultColumn>>,
}

impl Prepared {
    /// The client reads rows by the description that it was given, so a table that has since changed is an error.
    pub(crate) fn check_outcome(&self, outcome: Outcome) -> Result<Outcome> {
        let oids =
            |columns: &[ResultColumn]| columns.iter().map(|column| type_oid(&column.sql_type)).collect::<Vec<_>>();
        match (&self.columns, &outcome) {
            (Some(described), Outcome::Rows(rows)) if oids(described) != oids(&rows.columns) => {
                bail!(FEATURE_NOT_SUPPORTED, "cached plan must not change result type")
            }
            _ => Ok(outcome),
        }
    }
}

pub struct Portal {
    prepared: Arc<Prepared>,
    parameters: Vec<Typed>,
    formats: Vec<Format>,
    progress: Progress,
}

enum Progress {
    NotStarted,
    Suspended(Box<ResultSet>),
    Started,
}

impl Portal {
    /// The portal of a simple query, which has no parameters and is not described beforehand.
    pub fn simple(statement: Statement) -> Portal {
        let prepared = Arc::new(Prepared { statement, parameter_types: Vec::new(), columns: None });
        Portal { prepared, parameters: Vec::new(), formats: Vec::new(), progress: Progress::NotStarted }
    }

    pub fn columns(&self) -> Option<&[ResultColumn]> {
        self.prepared.columns.as_deref()
    }

    /// The format of each result column. A simple query has none listed, and its columns are text.
    pub fn formats(&self) -> &[Format] {
        &self.formats
    }

    /// Whether its statement is a COMMIT or a ROLLBACK.
    pub fn ends_transaction(&self) -> bool {
        self.prepared.statement.ends_transaction()
    }

    pub(crate) fn is_finished(&self) -> bool {
        matches!(self.progress, Progress::Started)
    }

    /// Keeps the rows that are left for the next time that the portal is executed.
    pub fn suspend(&mut self, rows: ResultSet) {
        self.progress = Progress::Suspended(Box::new(rows));
    }
}

impl Session {
    /// Prepares the one statement of `text`. The empty name is replaced; any other must be new.
    pub async fn prepare(&mut self, name: String, text: &str, declared_types: Vec<SqlType>) -> Result<()> {
        if name.is_empty() {
            self.close_statement("");
        }
        let mut statements = crate::parse(text)?;
        if statements.len() > 1 {
            bail!(SYNTAX_ERROR, "cannot insert multiple commands into a prepared statement");
        }
        self.prepare_statement(name, statements.pop().unwrap_or_else(|| Syntax::Empty.into()), &declared_types).await
    }

    pub(crate) async fn prepare_statement(
        &mut self,
        name: String,
        statement: Statement,
        types: &[SqlType],
    ) -> Result<()> {
        self.check_can_run(&statement)?;
        let prepared = self.describe(statement, types).await?;
        if self.prepared.get(&name).is_some() {
            bail!(DUPLICATE_PREPARED_STATEMENT, "prepared statement \"{name}\" already exists");
        }
        if self.prepared.len() >= MAX_PREPARED_STATEMENTS {
            bail!(
                PROGRAM_LIMIT_EXCEEDED,
                "a connection can keep at most {MAX_PREPARED_STATEMENTS} prepared statements"
            );
        }
        self.prepared.insert(name, prepared);
        Ok(())
    }

    pub fn prepared(&self, name: &str) -> Result<Arc<Prepared>> {
        self.prepared.get(name).cloned().ok_or_else(|| {
            Error::new(SqlState::INVALID_SQL_STATEMENT_NAME, format!("prepared statement \"{name}\" does not exist"))
        })
    }

    pub fn close_statement(&mut self, name: &str) {
        self.prepared.remove(name);
    }

    /// Opens a portal, which lasts until its transaction ends. `parameters` has an entry for each of the statement's.
    pub fn open_portal<'a>(
        &mut self,
        name: String,
        prepared: Arc<Prepared>,
        parameters: impl Iterator<Item = (Format, Option<&'a [u8]>)>,
        formats: Vec<Format>,
    ) -> Result<()> {
        self.check_can_run(&prepared.statement)?;
        if !name.is_empty() && self.portals.contains_key(&name) {
            bail!(DUPLICATE_CURSOR, "portal \"{name}\" already exists");
        }
        if self.portals.len() >= MAX_OPEN_PORTALS {
            bail!(PROGRAM_LIMIT_EXCEEDED, "a connection can keep at most {MAX_OPEN_PORTALS} portals open");
        }
        let settings = self.value_settings();
        let read = |(index, (sql_type, (format, value))): (usize, (&SqlType, _))| {
            let array = ColumnBuilder::single(sql_type, &settings, format, value)
                .map_err(|error| error.with_context(format!("parameter ${}", index + 1)))?;
            Ok(Typed::literal(ScalarValue::try_from_array(&array, 0).map_err(Error::internal)?, sql_type.clone()))
        };
        let parameters =
            prepared.parameter_types.iter().zip(parameters).enumerate().map(read).collect::<Result<_>>()?;
        self.portals.insert(name, Portal { prepared, parameters, formats, progress: Progress::NotStarted });
        Ok(())
    }

    pub fn portal(&self, name: &str) -> Result<&Portal> {
        self.portals.get(name).ok_or_else(|| no_such_portal(name))
    }

    /// Takes a portal out to run it. After that, [`Self::return_portal`] puts it back.
    pub fn take_portal(&mut self, name: &str) -> Result<Portal> {
        self.portals.remove(name).ok_or_else(|| no_such_portal(name))
    }

    pub fn return_portal(&mut self, name: String, portal: Portal) {
        if !portal.ends_transaction() {
            self.portals.insert(name, portal);
        }
    }

    pub fn close_portal(&mut self, name: &str) {
        self.portals.remove(name);
    }

    /// Starts a portal's statement, or resumes its rows. After an error here or in the outcome, or if either is given
    /// up part way, the caller must call [`Self::abort`].
    pub async fn execute(&mut self, portal: &mut Portal) -> Result<Outcome> {
        let statement = &portal.prepared.statement;
        self.check_can_run(statement)?;
        match std::mem::replace(&mut portal.progress, Progress::Started) {
            Progress::NotStarted => portal.prepared.check_outcome(self.run(statement, &portal.parameters).await?),
            Progress::Suspended(rows) => Ok(Outcome::Rows(*rows)),
            Progress::Started => bail!(OBJECT_NOT_IN_PREREQUISITE_STATE, "the portal has finished, and cannot be run"),
        }
    }
}

fn no_such_portal(name: &str) -> Error {
    Error::new(SqlState::INVALID_CURSOR_NAME, format!("portal \"{name}\" does not exist"))
}
