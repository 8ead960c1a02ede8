//! One node's calls to another, as the trace and the tripwires see them.

use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use gridiron_node::messages::{Parcel, Reply, Request, decode};
use gridiron_shared::{CallError, NodeId, Result};
use gridiron_store::Shipment;

use crate::agent::Agent;
use crate::machines::machine_of;
use crate::plant::{self, Plant};

/// The most of a message that the trace shows.
const SHOWN_BYTES: usize = 300;

pub fn call(caller: Arc<Agent>, node: NodeId, bytes: Bytes) -> BoxFuture<'static, Result<Bytes, CallError>> {
    let (_, request) = decode::<Request>(&bytes).expect("a node's request can be read");
    let (world, from, kind) = (caller.world.clone(), caller.id, kind_of(&request));
    tracing::trace!("n{}>n{} {kind} {}", machine_of(from), machine_of(node), describe(&request));
    world.executor.witness(&bytes);
    world.count("requests", kind);
    world.tripwires.lock().pass(world.dice(), kind, &[from, node]);
    let answer = move |callee: Arc<Agent>| async move {
        let served = callee.node().await.serve(bytes);
        let reply = match (callee.world.plant, request) {
            (Some(Plant::AcknowledgeBeforeSync), Request::Append(_)) => plant::without_syncing(&callee, served).await,
            _ => served.await,
        };
        tracing::trace!("n{}<n{} {kind} {}", machine_of(from), machine_of(node), describe_reply(&reply));
        callee.world.executor.witness(&reply);
        reply
    };
    let failed = move |error| {
        tracing::debug!("{kind} to n{} has no answer", machine_of(node));
        match error {
            CallError::OutcomeUnknown(cause) if kind == "Decide" && world.plant == Some(Plant::ApplyRetryTwice) => {
                CallError::NeverSent(cause)
            }
            error => error,
        }
    };
    caller.ask(node, answer).map(|reply| reply.map_err(failed)).boxed()
}

/// The requests at which a fault is most telling each have a name of their own.
fn kind_of(request: &Request) -> &'static str {
    match request {
        Request::Write(_) => "Write",
        Request::Seal(_) => "Seal",
        Request::Prepare(_) => "Prepare",
        Request::Decide(..) => "Decide",
        Request::Committed(..) => "Committed",
        Request::Resolve(..) => "Resolve",
        Request::Pin(_) => "Pin",
        Request::Append(_) => "Append",
        Request::Receive(.., Parcel::Arenas(_)) => "Arenas",
        Request::Receive(.., Parcel::Image(_)) => "Image",
        Request::Receive(.., Parcel::Checkpoint(_)) => "Checkpoint",
        Request::Read(..) => "Read",
        _ => "Other",
    }
}

fn describe(request: &Request) -> String {
    let shipped = |Shipment { shard, reign, entries, .. }: &Shipment| {
        let indexes = Vec::from_iter(entries.iter().map(|entry| entry.mark.index));
        format!("shard {shard} reign {reign} {indexes:?}")
    };
    shortened(match request {
        Request::Write(write) => {
            let shards = Vec::from_iter(write.batches.iter().map(|(shard, ..)| shard.0));
            format!("{} {:?} in shards {shards:?}", write.transaction, write.action)
        }
        Request::Append(shipments) => Vec::from_iter(shipments.iter().map(shipped)).join(", "),
        Request::Receive(shard, _, Parcel::Image(image)) => {
            format!("shard {shard} {:?} {:?}", image.mark, image.arenas)
        }
        Request::Receive(shard, _, Parcel::Checkpoint(checkpoint)) => {
            format!("shard {shard} {:?} {:?}", checkpoint.image.mark, checkpoint.image.arenas)
        }
        request => format!("{request:?}"),
    })
}

fn describe_reply(bytes: &[u8]) -> String {
    shortened(match decode::<Result<Reply>>(bytes).and_then(|(_, reply)| reply) {
        Ok(Reply::Bytes { whole_length, .. }) => format!("{whole_length} bytes"),
        Ok(reply) => format!("{reply:?}"),
        Err(error) => format!("{}: {error}", error.state),
    })
}

fn shortened(mut text: String) -> String {
    text.truncate(text.floor_char_boundary(SHOWN_BYTES));
    text
}
