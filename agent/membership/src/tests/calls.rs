//! Calls and streams between members.

use bytes::Bytes;
use futures::future::join_all;
use gridiron_shared::limits::MAX_PEER_MESSAGE_BYTES;
use gridiron_shared::{CallError, SqlState};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::{Barrier, mpsc};

use super::*;
use crate::Channel;

/// Makes the node take requests and never reply. Returns what it has taken.
fn serve_without_replying(node: &Membership) -> mpsc::UnboundedReceiver<Bytes> {
    let (taken, requests) = mpsc::unbounded_channel();
    node.serve(move |_, request| {
        taken.send(request).unwrap();
        std::future::pending()
    });
    requests
}

#[tokio::test]
async fn calls_run_side_by_side_on_the_handlers_runtime() {
    let site = Site::new();
    let nodes = site.cluster(2).await;
    let requests = [0, 1, 70_000, 3 << 20].map(|length| (0..length).map(|at| (at % 253) as u8).collect::<Bytes>());
    let (all_have_arrived, caller, thread) = (Arc::new(Barrier::new(4)), nodes[0].id(), std::thread::current().id());
    let serve_late = async {
        tokio::time::sleep(Duration::from_millis(100)).await;
        nodes[1].serve(move |from, request| {
            assert_eq!((from, std::thread::current().id()), (caller, thread));
            let all_have_arrived = all_have_arrived.clone();
            async move {
                all_have_arrived.wait().await;
                request.iter().rev().copied().collect()
            }
        });
    };
    let calls = join_all(requests.iter().map(|request| nodes[0].call(nodes[1].id(), request.clone())));
    for (request, reply) in requests.iter().zip(tokio::join!(calls, serve_late).0) {
        assert!(reply.unwrap().iter().eq(request.iter().rev()));
    }
}

#[tokio::test]
async fn a_bad_request_or_reply_fails_that_call_alone() {
    let site = Site::new();
    let node = start_all([site.lone(1)]).await.remove(0);
    fn too_long() -> Bytes {
        vec![0; MAX_PEER_MESSAGE_BYTES + 1].into()
    }
    node.serve(async |_, request: Bytes| match &request[..] {
        b"panic" => std::panic::resume_unwind(Box::new(())),
        b"long" => too_long(),
        _ => request,
    });
    let refused = node.call(node.id(), too_long()).await;
    assert!(matches!(refused, Err(CallError::NeverSent(error)) if error.state == SqlState::PROGRAM_LIMIT_EXCEEDED));
    for request in ["panic", "long"] {
        assert!(matches!(node.call(node.id(), request.into()).await, Err(CallError::OutcomeUnknown(_))));
    }
    assert_eq!(node.call(node.id(), "well".into()).await.unwrap(), "well");
}

#[tokio::test]
async fn a_failed_call_says_whether_it_was_sent_and_the_next_finds_the_node_again() {
    let site = Site::new();
    let mut nodes = start_all([site.lone(1), site.joiner(2, 1)]).await;
    let (other, id) = (nodes.remove(1), nodes[0].map().named("n2").unwrap());
    let mut taken = serve_without_replying(&other);
    let stop_once_taken = async {
        taken.recv().await;
        stop(other).await;
    };
    let (Err(CallError::OutcomeUnknown(error)), ()) = tokio::join!(nodes[0].call(id, "a".into()), stop_once_taken)
    else {
        panic!("the request was taken")
    };
    assert!(error.state == SqlState::CONNECTION_FAILURE && error.message.contains("node n2"), "{error}");
    assert!(matches!(nodes[0].call(id, "b".into()).await, Err(CallError::NeverSent(_))));

    nodes.push(start(&site.moved(site.joiner(2, 1), 12)).await);
    nodes[1].serve(async |_, request| request);
    all_up(&nodes).await;
    assert_eq!(nodes[0].call(id, "c".into()).await.unwrap(), "c");
}

#[tokio::test]
async fn a_frozen_node_fails_the_calls_that_wait_for_it() {
    let site = Site::new();
    let nodes = site.cluster(2).await;
    let mut taken = serve_without_replying(&nodes[1]);
    let freeze_once_taken = async {
        taken.recv().await;
        freeze(&nodes[1]).await
    };
    let (reply, _frozen) = tokio::join!(nodes[0].call(nodes[1].id(), "a".into()), freeze_once_taken);
    assert!(matches!(reply, Err(CallError::OutcomeUnknown(_))));
    assert_eq!(nodes[0].lost(nodes[1].id()).await.message, "could not reach node n2: it is down");
    assert!(matches!(nodes[0].call(nodes[1].id(), "b".into()).await, Err(CallError::NeverSent(_))));
}

#[tokio::test]
async fn streams_do_not_depend_on_the_membership_thread() {
    let site = Site::new();
    let nodes = site.cluster(2).await;
    let mut outgoing = nodes[0].connect(nodes[1].id(), Channel::Exchange).await.unwrap();
    let (_, mut incoming) = nodes[1].incoming(Channel::Exchange).recv().await.unwrap();
    let _frozen = (freeze(&nodes[0]).await, freeze(&nodes[1]).await);
    let (received, sent) = tokio::join!(incoming.read_u64(), outgoing.write_u64(42));
    assert_eq!((received.unwrap(), sent.unwrap()), (42, ()));
    assert!(incoming.get_ref().0.get_ref().nodelay().unwrap() && outgoing.get_ref().0.get_ref().nodelay().unwrap());
}
