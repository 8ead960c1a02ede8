//! Runs the stages of a plan on their nodes. Everything that depends on how datafusion-distributed routes, encodes and
//! carries them is within this module.
//!
//! The coordinator opens one call to each node of each stage, which carries the plan and stays open for as long as
//! the query runs. When it closes, for whatever reason, the node drops the [`task`] and all that it holds.

mod channel;
mod codec;
mod links;
mod server;
mod stage;
mod task;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use datafusion::execution::TaskContext;
use datafusion::prelude::SessionConfig;
use datafusion_distributed::{DistributedConfig, DistributedExec, DistributedExt, Worker};
use futures::stream::FuturesUnordered;
use futures::{StreamExt, TryStreamExt};
use gridiron_functions::from_datafusion;
use gridiron_membership::Membership;
use gridiron_node::Node;
use gridiron_shared::{Error, Result};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use self::channel::Resolver;
use self::codec::Codec;
use self::links::Links;
pub(crate) use self::stage::Stage;
use self::task::Task;
use crate::planner::PhysicalPlan;
use crate::streams::spawn_stream;
use crate::{Plan, Rows};

/// How far an exchange reads ahead of its reader, for each partition of each node. The memory limit cannot refuse these bytes.
const READ_AHEAD_BYTES: usize = 256 << 10;

/// What each operator did, summed over nodes, by its stage and its position within it.
pub(crate) type Measurements = HashMap<(usize, usize), BTreeMap<String, usize>>;

/// This node's connections to the others, and the worker that runs the stages that are sent to it.
pub(crate) struct Network {
    node: Arc<Node>,
    links: Arc<Links>,
    /// For a plan with no exchange.
    context: Arc<TaskContext>,
    worker: Worker,
}

/// Where the calls of one query report to its coordinator.
#[derive(Clone)]
struct Reports {
    failures: mpsc::UnboundedSender<Error>,
    measurements: Arc<Mutex<Measurements>>,
}

impl Network {
    /// Serves other nodes on the current runtime.
    pub fn start(node: Arc<Node>, membership: Arc<Membership>, context: Arc<TaskContext>) -> Arc<Network> {
        let network = Arc::new_cyclic(|network| Network {
            worker: server::worker(network.clone(), context.runtime_env()),
            node,
            links: Links::new(membership),
            context,
        });
        tokio::spawn(server::serve(network.clone()));
        network
    }

    pub fn node(&self) -> &Arc<Node> {
        &self.node
    }

    pub fn context(&self) -> &Arc<TaskContext> {
        &self.context
    }

    /// Runs a plan, once. The measurements of a measured plan are complete when its rows have ended.
    pub fn execute(self: &Arc<Self>, plan: &PhysicalPlan) -> Result<(Rows, Arc<Mutex<Measurements>>)> {
        let start =
            |root: Plan, context| Ok(root.execute(0, context).map_err(from_datafusion)?.map_err(from_datafusion));
        let measurements = Arc::<Mutex<Measurements>>::default();
        if plan.nodes.is_empty() {
            return Ok((start(plan.root.clone(), self.context.clone())?.boxed(), measurements));
        }
        let (failures, mut failed) = mpsc::unbounded_channel();
        let reports = Reports { failures, measurements: measurements.clone() };
        let mut config = self.config(Some(reports), None, plan.is_measured);
        config.set_distributed_route_tasks_handler(stage::route);
        let context = crate::engine::task_context(config, self.context.runtime_env());
        let rows: Result<_> = start(Arc::new(DistributedExec::new(plan.root.clone())), Arc::new(context));
        let (links, mut others) = (self.links.clone(), plan.nodes.clone());
        others.remove(&self.node.id());
        // A frozen node closes no connection, and a plan that could not be sent leaves its readers waiting.
        let failure = async move {
            let mut losses: FuturesUnordered<_> = others.into_iter().map(|node| links.lost(node)).collect();
            tokio::select! {
                Some(error) = losses.next() => error,
                Some(error) = failed.recv() => error,
                else => std::future::pending().await,
            }
        };
        Ok((spawn_stream(&Handle::current(), rows?, failure), measurements))
    }

    /// The settings for a query's coordinator, which has `reports`, or for one `task` on a worker.
    fn config(self: &Arc<Self>, reports: Option<Reports>, task: Option<Arc<Task>>, is_measured: bool) -> SessionConfig {
        let mut config = self.context.session_config().clone();
        let mut settings = DistributedConfig::default();
        (settings.collect_metrics, settings.compression) = (is_measured, "none".to_owned());
        settings.worker_connection_buffer_budget_bytes = READ_AHEAD_BYTES;
        config.set_distributed_option_extension(settings);
        config.set_distributed_user_codec(Codec { node: self.node.clone(), task });
        config.set_distributed_channel_resolver(Resolver { network: self.clone(), reports });
        config
    }
}
