//! Client sessions, statements and system views.
#![allow(unused_variables)]

pub mod limits;

use std::sync::Arc;

use gridiron_node::Node;
use gridiron_shared::Result;
use gridiron_shared::config::Config;

/// What all of a node's sessions share.
pub struct Database;

impl Database {
    /// Starts the query engine. It must be called inside the runtime that will run the sessions.
    pub fn start(node: Arc<Node>, config: &Config) -> Result<Arc<Database>> {
        todo!()
    }
}
