//! The three ways to move rows between nodes. Each ends a stage: a subtree that is sent to the nodes that run it.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion_distributed::{
    BroadcastExec, NetworkBoundary, NetworkBroadcastExec, NetworkCoalesceExec, NetworkShuffleExec, Stage as Producer,
};
use gridiron_shared::NodeId;
use uuid::Uuid;

use super::location::{Location, Scheme};
use super::placed::{Placed, hash_partitioned};
use super::{FEW_ROWS, Planner};
use crate::Plan;
use crate::distribution::Stage;
use crate::operators::Operator;

impl Planner<'_> {
    /// Brings all the rows to the coordinator. Each partition keeps its order.
    pub(super) fn gather(&mut self, mut input: Placed) -> Result<Placed> {
        input.location.settle(self.coordinator);
        if input.location == Location::One(self.coordinator) { Ok(input) } else { self.send(input, self.coordinator) }
    }

    pub(super) fn send(&mut self, input: Placed, receiver: NodeId) -> Result<Placed> {
        let (body, senders) = self.stage(&input);
        let plan = self.connect(NetworkCoalesceExec::try_new(body.clone(), senders, 1)?, body)?;
        Ok(Placed { plan, location: Location::One(receiver), ..input })
    }

    /// Gives every data node all the rows, for one operator that is spread.
    pub(super) fn broadcast(&mut self, input: Placed) -> Result<Placed> {
        if input.location == Location::Everywhere {
            return Ok(input);
        }
        let (body, senders) = self.stage(&input);
        let for_one_receiver = NetworkBroadcastExec::try_new(Arc::new(BroadcastExec::new(body.clone(), 1)), senders)?;
        let plan = self.connect(for_one_receiver, Arc::new(BroadcastExec::new(body, self.data_nodes.len())))?;
        Ok(Placed { plan, location: Location::Everywhere, ..input })
    }

    /// Spreads the rows so that those that agree on `columns` are in one partition of one data node.
    pub(super) fn shuffle(&mut self, input: Placed, columns: &[usize]) -> Result<Placed> {
        let (body, senders) = self.stage(&input);
        let for_one_receiver =
            NetworkShuffleExec::try_new(hash_partitioned(body.clone(), columns, self.cores)?, senders)?;
        let plan =
            self.connect(for_one_receiver, hash_partitioned(body, columns, self.cores * self.data_nodes.len())?)?;
        Ok(Placed { plan, location: Location::by(columns.to_vec(), Scheme::Shuffle), ..input })
    }

    /// Brings the rows that agree on `columns` into one partition of one node, by the cheapest way.
    pub(super) fn bring_together(&mut self, mut input: Placed, columns: &[usize]) -> Result<Placed> {
        let is_small = columns.is_empty() || input.rows < FEW_ROWS;
        if !input.location.keeps_together(columns) {
            if !is_small {
                return self.shuffle(input, columns);
            }
            input = self.gather(input)?;
        }
        if is_small || input.partitions() == 1 {
            return Ok(input.in_one_partition());
        }
        input.partitioned_by(columns, self.cores)
    }

    /// The body of a new stage, and the number of nodes that run it.
    fn stage(&mut self, input: &Placed) -> (Plan, usize) {
        let nodes = match input.location {
            Location::Everywhere => vec![self.coordinator],
            Location::One(node) => vec![node],
            Location::Spread(_) => self.data_nodes.clone(),
        };
        self.stage_nodes.extend(&nodes);
        let count = nodes.len();
        (Operator::over(Stage::new(nodes, self.node), input.plan.clone()), count)
    }

    /// Numbers the stage under an exchange, and gives it the head that divides its rows among all the receivers.
    fn connect(&mut self, exchange: impl NetworkBoundary, head: Plan) -> Result<Plan> {
        let mut producer = exchange.input_stage().clone();
        self.stage_count += 1;
        if let Producer::Local(stage) = &mut producer {
            (stage.query_id, stage.num, stage.plan) =
                (*self.query_id.get_or_insert_with(Uuid::new_v4), self.stage_count, head);
        }
        Ok(exchange.with_input_stage(producer)?)
    }
}
