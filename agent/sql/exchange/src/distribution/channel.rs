//! Calls to the worker of any node, this one included.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::common::{DataFusionError, Result, internal_datafusion_err, internal_err, not_impl_err};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion_distributed::grpc::{BoxCloneSyncChannel, create_worker_client};
use datafusion_distributed::{
    ChannelResolver, CoordinatorToWorkerMsg, ExecuteTaskRequest, GetWorkerInfoRequest, GetWorkerInfoResponse,
    MaybeEncoded, ProducerHead, SetPlanRequest, WorkerChannel, WorkerToCoordinatorMsg,
};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use gridiron_functions::{from_datafusion, to_datafusion};
use gridiron_shared::NodeId;
use tonic::codegen::http::HeaderMap;
use url::Url;

use super::links::Link;
use super::task::{Lifetime, Task, add_measurements};
use super::{Network, Reports};

/// datafusion-distributed names workers by URL. Ours hold only the node's id: membership knows the addresses.
pub(super) fn url_of(node: NodeId) -> Result<Url> {
    Url::parse(&format!("node:{node}")).map_err(|cause| internal_datafusion_err!("{cause}"))
}

pub(super) struct Resolver {
    pub network: Arc<Network>,
    pub reports: Option<Reports>,
}

#[async_trait]
impl ChannelResolver for Resolver {
    async fn get_worker_client_for_url(&self, url: &Url) -> Result<Box<dyn WorkerChannel>> {
        let node = NodeId(url.path().parse().map_err(|_| internal_datafusion_err!("{url} names no node"))?);
        let link = self.network.links.to(node);
        Ok(Box::new(Caller { network: self.network.clone(), reports: self.reports.clone(), node, link }))
    }
}

#[derive(Clone)]
struct Caller {
    network: Arc<Network>,
    reports: Option<Reports>,
    node: NodeId,
    /// None for this node.
    link: Option<Link>,
}

impl Caller {
    fn remote(&self) -> Option<Box<dyn WorkerChannel>> {
        self.link.as_deref().map(|channel| create_worker_client(BoxCloneSyncChannel::new(channel.clone())))
    }

    /// A worker's own errors arrive as DataFusion's. A bare status comes from the connection.
    fn blame(&self, error: DataFusionError) -> DataFusionError {
        let DataFusionError::External(cause) = &error else { return error };
        let Some(status) = cause.downcast_ref::<tonic::Status>() else { return error };
        to_datafusion(self.network.links.lost_contact(self.node).with_detail(status.message()))
    }
}

#[async_trait]
impl WorkerChannel for Caller {
    async fn coordinator_channel(
        &mut self,
        headers: HeaderMap,
        mut request: SetPlanRequest,
        messages: BoxStream<'static, CoordinatorToWorkerMsg>,
        metrics: ExecutionPlanMetricsSet,
        context: &Arc<TaskContext>,
    ) -> Result<BoxStream<'static, Result<WorkerToCoordinatorMsg>>> {
        let (Some(reports), MaybeEncoded::Decoded(plan)) = (self.reports.clone(), request.plan) else {
            return internal_err!("only a coordinator sends plans");
        };
        let (task, stage) = (Arc::new(Task::default()), request.task_key.stage_id);
        request.plan = MaybeEncoded::Decoded(task.clone().holding(plan));
        let replies = match self.remote() {
            Some(mut remote) => remote.coordinator_channel(headers, request, messages, metrics, context).await,
            None => {
                let lifetime = Lifetime(task);
                let messages = messages.inspect(move |_| _ = &lifetime).map(Ok).boxed();
                self.network.worker.coordinator_channel(headers, request, messages).await
            }
        };
        let caller = self.clone();
        let report = move |error| {
            let error = from_datafusion(caller.blame(error));
            _ = reports.failures.send(error.clone());
            to_datafusion(error)
        };
        let measure = move |reply: &WorkerToCoordinatorMsg| {
            if let WorkerToCoordinatorMsg::TaskMetrics(task) = reply {
                let measurements = &mut reports.measurements.lock();
                task.pre_order_plan_metrics.iter().for_each(|metrics| add_measurements(measurements, stage, metrics));
            }
        };
        Ok(replies.map_err(&report)?.map_err(report).inspect_ok(measure).boxed())
    }

    async fn execute_task(
        &mut self,
        headers: HeaderMap,
        mut request: ExecuteTaskRequest,
        metrics: ExecutionPlanMetricsSet,
        context: &Arc<TaskContext>,
    ) -> Result<Vec<BoxStream<'static, Result<RecordBatch>>>> {
        // The planner has put the head within the task, so that it ends with the task.
        request.producer_head = ProducerHead::None;
        let Some(mut remote) = self.remote() else {
            let (partitions, _) = self.network.worker.execute_task(request).await?;
            return Ok(partitions.into_iter().map(StreamExt::boxed).collect());
        };
        // Partitions that shared a call would share its buffer, and one that is never read would stall the others.
        let mut partitions = Vec::new();
        for partition in request.target_partition_start..request.target_partition_end {
            let request = ExecuteTaskRequest {
                task_key: request.task_key,
                target_partition_start: partition,
                target_partition_end: partition + 1,
                producer_head: ProducerHead::None,
            };
            for batches in remote.execute_task(headers.clone(), request, metrics.clone(), context).await? {
                let caller = self.clone();
                partitions.push(batches.map_err(move |error| caller.blame(error)).boxed());
            }
        }
        Ok(partitions)
    }

    async fn get_worker_info(&mut self, _: GetWorkerInfoRequest) -> Result<GetWorkerInfoResponse> {
        not_impl_err!("asking a worker for its version")
    }
}
