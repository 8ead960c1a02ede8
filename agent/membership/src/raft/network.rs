//! Raft's messages, over the control connections. Members are named by id alone, so their addresses may change.

use std::io;
use std::sync::Arc;

use gridiron_shared::NodeId;
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendError, AppendResult, ConflictHint, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::type_config::alias::{LogIdOf, SnapshotOf};
use openraft::{EmptyNode, RaftNetworkFactory, RaftNetworkV2};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Applied, Raft, Types, Vote};
use crate::control::{Control, RaftRequest, Request};
use crate::encoding::encode;
use crate::limits::RAFT_CALL_TIMEOUT;

pub struct Network(pub Arc<Control>);

pub struct Client {
    control: Arc<Control>,
    target: NodeId,
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Client;

    async fn new_client(&mut self, target: u64, _: &EmptyNode) -> Client {
        Client { control: self.0.clone(), target: NodeId(target) }
    }
}

impl Client {
    async fn ask<T: DeserializeOwned>(&self, request: RaftRequest) -> Result<T, Unreachable<Types>> {
        let reply = self.control.ask(self.target, Request::Raft(request), RAFT_CALL_TIMEOUT).await;
        reply.map_err(|failure| Unreachable::new(&io::Error::other(failure.to_string())))
    }
}

impl RaftNetworkV2<Types> for Client {
    type SnapshotData = Applied;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendResult<Types>, RPCError<Types>> {
        let reply: Result<_, NotAppended> = self.ask(RaftRequest::Append(request)).await?;
        Ok(reply.map_err(AppendError::from))
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        Ok(self.ask(RaftRequest::Vote(request)).await?)
    }

    /// The provided method grants without asking, which would let a cut-off node raise its term and unseat the leader.
    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        Ok(self.ask(RaftRequest::PreVote(request)).await?)
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: SnapshotOf<Types, Applied>,
        _: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        Ok(self.ask(RaftRequest::Snapshot(vote, Box::new(snapshot.snapshot))).await?)
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        Ok(self.ask(RaftRequest::Transfer(request)).await?)
    }
}

/// The encoded reply to another member's request.
pub async fn answer(raft: &Raft, request: RaftRequest) -> Vec<u8> {
    fn reply(result: Result<impl Serialize, impl ToString>) -> Vec<u8> {
        encode(&result.map_err(|error| error.to_string()))
    }
    match request {
        RaftRequest::Append(request) => {
            reply(raft.append_entries(request).await.map(|result| result.map_err(NotAppended::from)))
        }
        RaftRequest::PreVote(request) => reply(raft.pre_vote(request).await),
        RaftRequest::Vote(request) => reply(raft.vote(request).await),
        RaftRequest::Snapshot(vote, applied) => reply(raft.install_full_snapshot(vote, applied.into_snapshot()).await),
        RaftRequest::Transfer(request) => reply(raft.handle_transfer_leader(request).await),
    }
}

/// The reply to a group that was rebuilt without this node. It takes nothing but a snapshot, and says that its log
/// differs until it gets one: with the new group's term and the old group's log, it could win an election in the old.
pub async fn answer_as_outdated(raft: &Raft, request: RaftRequest) -> Vec<u8> {
    match request {
        RaftRequest::Snapshot(..) => answer(raft, request).await,
        RaftRequest::Append(AppendEntriesRequest { prev_log_id: Some(log_id), .. }) => {
            encode(&Ok::<_, ()>(Err::<(), _>(NotAppended::Conflict(log_id, None))))
        }
        _ => encode(&Err::<(), _>("it awaits the rebuilt cluster's state")),
    }
}

/// openraft's `AppendError`, which has no encoding of its own.
#[derive(Serialize, Deserialize)]
enum NotAppended {
    Conflict(LogIdOf<Types>, Option<Vec<LogIdOf<Types>>>),
    HigherVote(Vote),
}

impl From<AppendError<Types>> for NotAppended {
    fn from(error: AppendError<Types>) -> NotAppended {
        match error {
            AppendError::Conflict { log_id, hint } => NotAppended::Conflict(log_id, hint.map(|hint| hint.log_ids)),
            AppendError::HigherVote(vote) => NotAppended::HigherVote(vote),
        }
    }
}

impl From<NotAppended> for AppendError<Types> {
    fn from(error: NotAppended) -> AppendError<Types> {
        match error {
            NotAppended::Conflict(log_id, hint) => AppendError::Conflict { log_id, hint: hint.map(ConflictHint::new) },
            NotAppended::HigherVote(vote) => AppendError::HigherVote(vote),
        }
    }
}
