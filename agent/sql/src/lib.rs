//! Client sessions, their statements and the system views.
//!
//! A [`Session`] is one client's state, and knows nothing of sockets. Text becomes [`Statement`]s through [`parse`].
//! A statement with its parameters is a [`Portal`], and executing that gives an [`Outcome`] for the protocol to send.

mod database;
pub mod limits;
mod mark;
mod names;
mod outcome;
mod portal;
mod prepared_statements;
mod run;
mod session;
mod settings;
mod syntax;
mod transaction;
mod views;

pub use database::{ADMIN_USER, DATABASE_NAME, Database};
pub use outcome::{CopyOut, Notice, Outcome, ResultColumn, ResultSet, Severity};
pub use portal::{Portal, Prepared};
pub use run::CopyIn;
pub use session::Session;
pub use syntax::{Statement, parse};
pub use transaction::TransactionStatus;
pub use views::Survey;
