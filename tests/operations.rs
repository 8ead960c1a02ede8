//! What clients and operators see while nodes fail, stop and are taken out of service.

mod retries;
mod statements;
mod stopping;
