//! What all of a node's sessions share.

use std::sync::Arc;

use gridiron_exchange::Engine;
use gridiron_membership::{Membership, ScramCredential};
use gridiron_node::Node;
use gridiron_shared::Result;
use gridiron_shared::config::Config;

/// The cluster's one database.
pub const DATABASE_NAME: &str = "gridiron";

pub const ADMIN_USER: &str = "admin";

pub struct Database {
    pub(crate) node: Arc<Node>,
    pub(crate) membership: Arc<Membership>,
    pub(crate) engine: Arc<Engine>,
}

impl Database {
    /// Starts the query engine. It must be called inside the runtime that will run the sessions.
    pub fn start(node: Arc<Node>, membership: Arc<Membership>, config: &Config) -> Result<Arc<Database>> {
        let engine =
            Engine::start(node.clone(), membership.clone(), &config.data_dir, config.memory_limit_bytes as usize)?;
        Ok(Arc::new(Database { node, membership, engine }))
    }

    pub fn query_threads(&self) -> &tokio::runtime::Handle {
        self.engine.threads()
    }

    /// Absent while a node that was given no password waits to join.
    pub fn admin_credential(&self) -> Option<ScramCredential> {
        self.membership.settings().admin.clone()
    }
}
