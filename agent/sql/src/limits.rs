//! The bounds on client connections and their statements.

pub use gridiron_binder::limits::THREAD_STACK_BYTES;

/// Clients that are logged in to one node. Past it the error is 53300.
pub const MAX_CONNECTIONS: usize = 1000;

/// Clients that are logging in to one node. Others wait for their turn.
pub const MAX_PENDING_LOGINS: usize = 256;

pub const MAX_LOGIN_SECONDS: u64 = 15;

/// One message from a client that has not logged in.
pub const MAX_LOGIN_MESSAGE_BYTES: usize = 10_000;

/// One message from a client, such as a query's text or a statement's parameters. COPY's data has no such limit.
pub const MAX_MESSAGE_BYTES: usize = 256 << 20;

/// For each connection.
pub const MAX_PREPARED_STATEMENTS: usize = 100_000;

/// For each connection.
pub const MAX_OPEN_PORTALS: usize = 10_000;

/// Settings with a dot in their names, such as `app.tenant`, for each connection.
pub const MAX_CUSTOM_SETTINGS: usize = 1000;

/// One setting's name and value.
pub const MAX_SETTING_BYTES: usize = 64 << 10;

/// The new rows that one INSERT keeps for its RETURNING clause.
pub const MAX_RETURNING_BYTES: usize = 256 << 20;

/// The replies that are held back so that a transaction can be run again. Past it, a node's failure gives 40001.
pub const MAX_HELD_REPLY_BYTES: usize = 1 << 20;

/// The parameters and COPY data that are kept for the same purpose.
pub const MAX_KEPT_REQUEST_BYTES: usize = 16 << 20;

/// How long after its first failure a transaction is still run again.
pub const MAX_RETRY_SECONDS: u64 = 30;

/// How long running statements and open transactions have to finish once their node is told to stop.
pub const MAX_FINISHING_SECONDS: u64 = 2;

/// How long ALTER CLUSTER RECOVER waits for each node to answer or be called down.
pub const MAX_RECOVERY_WAIT_SECONDS: u64 = 30;
