//! A session's transaction: where it begins and ends, and what an error does to it.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use gridiron_node::Transaction;
use gridiron_shared::{Error, Result, SqlState, bail};

use crate::syntax::{Assignment, SettingScope, Syntax};
use crate::{Database, Outcome, Session, Severity, Statement};

/// What keeps a transaction open beyond one statement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Block {
    None,
    /// A simple query of several statements.
    Implicit,
    /// BEGIN.
    Explicit,
    /// BEGIN and then an error. The transaction has been rolled back, and the client has yet to say so.
    Failed,
}

/// What a client is told at the end of each exchange.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransactionStatus {
    Idle,
    InBlock,
    Failed,
}

pub(crate) struct OpenTransaction {
    /// Shared with the task of a COPY while that runs.
    pub data: Arc<Transaction>,
    /// Microseconds since 1970.
    pub started: i64,
    pub has_queried: bool,
}

impl OpenTransaction {
    pub fn begin(database: &Database, started: i64) -> OpenTransaction {
        OpenTransaction { data: Arc::new(database.node.begin()), started, has_queried: false }
    }
}

impl Session {
    pub fn transaction_status(&self) -> TransactionStatus {
        match self.block {
            Block::None | Block::Implicit => TransactionStatus::Idle,
            Block::Explicit => TransactionStatus::InBlock,
            Block::Failed => TransactionStatus::Failed,
        }
    }

    /// Comes before each statement of a simple query that has several.
    pub fn begin_implicit_block(&mut self) {
        if self.block == Block::None {
            self.block = Block::Implicit;
        }
    }

    /// Commits, unless the client has said BEGIN.
    pub async fn end_implicit_transaction(&mut self) -> Result<()> {
        if self.transaction_status() == TransactionStatus::Idle { self.commit().await } else { Ok(()) }
    }

    /// Rolls back after an error. A block that the client began refuses statements until the client ends it.
    pub fn abort(&mut self) {
        let client_began = self.transaction_status() != TransactionStatus::Idle;
        self.roll_back();
        if client_began {
            self.block = Block::Failed;
        }
    }

    pub(crate) fn check_can_run(&self, statement: &Statement) -> Result<()> {
        if self.block == Block::Failed && !matches!(*statement.0, Syntax::EndTransaction { .. } | Syntax::Empty) {
            bail!(
                IN_FAILED_SQL_TRANSACTION,
                "current transaction is aborted, commands ignored until end of transaction block"
            );
        }
        Ok(())
    }

    /// The open transaction, which is begun if there is none.
    pub(crate) fn transaction(&mut self) -> &mut OpenTransaction {
        self.transaction.get_or_insert_with(|| {
            self.settings.begin();
            OpenTransaction::begin(&self.database, now())
        })
    }

    pub(crate) fn value_settings(&mut self) -> gridiron_values::Settings {
        let transaction_time = self.transaction().started;
        let current = self.settings.current();
        gridiron_values::Settings {
            zone: current.zone.clone(),
            extra_float_digits: current.extra_float_digits,
            transaction_time,
            strict_dates: current.strict_dates,
        }
    }

    pub(crate) fn begin(&mut self, modes: &[Assignment]) -> Result<()> {
        let block = std::mem::replace(&mut self.block, Block::Explicit);
        if block == Block::Explicit {
            let message = "there is already a transaction in progress";
            self.notify(Severity::Warning, SqlState::ACTIVE_SQL_TRANSACTION, message);
        }
        // A BEGIN that is refused begins nothing.
        self.set(SettingScope::Transaction, modes).inspect_err(|_| self.block = block)
    }

    pub(crate) async fn end_transaction(&mut self, commit: bool, chain: bool) -> Result<Outcome> {
        if self.transaction_status() == TransactionStatus::Idle {
            if chain {
                bail!(NO_ACTIVE_SQL_TRANSACTION, "AND CHAIN can only be used in transaction blocks");
            }
            self.notify(Severity::Warning, SqlState::NO_ACTIVE_SQL_TRANSACTION, "there is no transaction in progress");
        }
        let modes = if chain { self.settings.current().transaction_modes() } else { Vec::new() };
        let commit = commit && self.block != Block::Failed;
        if commit {
            self.commit().await?;
        } else {
            self.roll_back();
        }
        if chain {
            self.transaction();
            self.begin(&modes)?;
        }
        Ok(Outcome::done(if commit { "COMMIT" } else { "ROLLBACK" }))
    }

    async fn commit(&mut self) -> Result<()> {
        if let Some(transaction) = self.close_transaction() {
            let data =
                Arc::into_inner(transaction.data).ok_or_else(|| Error::internal("a statement is still running"))?;
            data.commit().await?;
            self.settings.commit();
            self.forget_mark();
        }
        Ok(())
    }

    fn roll_back(&mut self) {
        self.close_transaction();
        self.settings.roll_back();
    }

    fn close_transaction(&mut self) -> Option<OpenTransaction> {
        self.block = Block::None;
        self.portals.clear();
        self.transaction.take()
    }
}

/// Microseconds since 1970.
pub(crate) fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_micros() as i64)
}
