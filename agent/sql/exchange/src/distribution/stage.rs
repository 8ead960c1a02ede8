//! The top of the part of a plan that one list of nodes runs.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::TaskContext;
use datafusion_distributed::{RouteTasksEvent, RouteTasksEventResponse};
use futures::{StreamExt, TryStreamExt, stream};
use gridiron_functions::to_datafusion;
use gridiron_node::Node;
use gridiron_shared::{Error, NodeId};
use serde::{Deserialize, Serialize};

use super::channel::url_of;
use crate::Plan;
use crate::operators::{Batches, Behaviour, Operator};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Stage {
    /// In the order of the stage's tasks, with their names.
    nodes: Vec<(NodeId, String)>,
}

impl Stage {
    pub fn new(nodes: Vec<NodeId>, coordinator: &Node) -> Stage {
        let map = coordinator.map();
        Stage { nodes: nodes.into_iter().map(|node| (node, map.name_of(node))).collect() }
    }
}

impl Behaviour for Stage {
    /// Turns a panic into an error, since a `BroadcastExec` above would take it for the end of the rows.
    fn execute(self: Arc<Self>, inputs: &[Plan], partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let input = inputs[0].clone();
        let batches = stream::once(async move { input.execute(partition, context) }).try_flatten();
        let panicked = |_| Err(to_datafusion(Error::internal("a stage of the query panicked")));
        Ok(AssertUnwindSafe(batches).catch_unwind().map(move |batch| batch.unwrap_or_else(panicked)).boxed())
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut names: Vec<_> = self.nodes.iter().map(|(_, name)| name.as_str()).collect();
        names.sort_unstable();
        write!(f, "On nodes: {}", names.join(", "))
    }
}

/// The nodes of a stage, whose [`Stage`] is its head or lies just under the head that divides its rows.
pub(super) fn route(event: RouteTasksEvent) -> Option<Result<RouteTasksEventResponse>> {
    let mut top = std::iter::once(event.plan).chain(event.plan.children());
    let urls = match top.find_map(|plan| plan.downcast_ref::<Operator<Stage>>()) {
        Some(stage) => stage.behaviour.nodes.iter().map(|(node, _)| url_of(*node)).collect(),
        None => Err(internal_datafusion_err!("a stage has no nodes")),
    };
    Some(urls.map(RouteTasksEventResponse::new))
}
