//! A blocking PostgreSQL client.
//!
//! tokio-postgres reads the URL, logs in and cancels. Statements then go over the same socket as simple queries, with
//! postgres-protocol's messages: the driver's own simple queries hide column types and command tags, and its COPY
//! reports an error only after all the data has been sent.

mod connection;
mod password_file;
mod rows;
mod server_message;
mod target;

pub use connection::{Canceller, Connection, ConnectionLost, Reply};
pub use rows::{Column, Kind, Rows};
pub use server_message::ServerMessage;
pub use target::{LoginRefused, Target};
