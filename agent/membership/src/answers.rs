//! The replies to other nodes' control requests.

use std::sync::Arc;

use bytes::Bytes;
use gridiron_shared::NodeId;
use serde::Serialize;

use crate::Core;
use crate::control::{Envelope, Introduction, Request};
use crate::encoding::{decode, encode};
use crate::founding::Charter;
use crate::gossip::tunnel;
use crate::lineage::Kinship;
use crate::raft;

impl Core {
    pub async fn answer(self: Arc<Self>, caller: NodeId, request: Bytes) -> Bytes {
        let Ok(Envelope { cluster, lineage, to, request }) = decode(&request) else {
            return refuse("it could not read the request");
        };
        let own = self.directory().own();
        if own.foreign_cluster(cluster).is_some() || to.is_some_and(|wanted| wanted != own.id) {
            return refuse("another node is at its address");
        }
        self.directory().heard_from(caller, cluster);
        let kinship = self.compare_lineage(caller, &lineage);
        match (request, self.raft.get().zip(self.raft_file.get()).filter(|_| cluster.is_some())) {
            (Request::Probe, _) => reply(self.introduction(caller)),
            (Request::Gossip(from, message), _) => {
                let _ = self.gossip_jobs.try_send(tunnel::Job::Receive(from, message));
                Bytes::new()
            }
            (Request::Propose(command), None) => reply(self.judge(command).await),
            (_, None) => refuse("it has not yet joined"),
            (Request::FurthestState, Some((_, file))) => reply(file.furthest_state()),
            _ if matches!(kinship, Kinship::Outdated | Kinship::Estranged) => refuse("its quorum has been rebuilt"),
            (Request::Propose(command), _) => reply(self.judge(command).await),
            (Request::Lease(request), _) => reply(self.petition_for_lease(request).await),
            (Request::Raft(request), Some((raft, _))) if kinship == Kinship::Rebuilt => {
                raft::answer_as_outdated(raft, request).await.into()
            }
            (Request::Raft(request), Some((raft, _))) => raft::answer(raft, request).await.into(),
        }
    }

    pub fn introduction(&self, asker: NodeId) -> Introduction {
        let (state, directory) = (self.published.state.borrow().clone(), self.directory());
        let card_of = |node| if node == directory.id { Some(directory.own()) } else { directory.entry(node).card };
        let namesake = card_of(asker).and_then(|card| state.map.named(&card.name)).filter(|node| *node != asker);
        Introduction {
            card: directory.own(),
            charter: Charter::of(&self.config),
            leader: self.leader(),
            has_quorum: self.has_quorum(),
            lineage: state.lineage.clone(),
            departure: state.departed.get(&asker).copied(),
            namesake: namesake.and_then(card_of).map(|card| (card.id, card.addresses.cluster)),
        }
    }
}

fn reply(value: impl Serialize) -> Bytes {
    encode(&Ok::<_, ()>(value)).into()
}

fn refuse(why: &str) -> Bytes {
    encode(&Err::<(), _>(why)).into()
}
