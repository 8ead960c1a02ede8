//! The console commands, run as a user runs them.

mod connecting;
mod demo;
mod load;
mod sql;
mod status;
