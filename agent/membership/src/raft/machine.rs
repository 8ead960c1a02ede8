//! Raft's state machine. The state is small, so each change saves all of it, and a node that restarts without a quorum
//! still knows its cluster. Of the events, only the new ones are saved.

use std::io;
use std::sync::Arc;

use futures::{Stream, TryStreamExt};
use gridiron_cluster::warden::Term;
use gridiron_shared::NodeId;
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{EntryOf, LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf};
use openraft::{EntryPayload, RaftSnapshotBuilder, Snapshot, SnapshotMeta};
use redb::WriteTransaction;
use serde::{Deserialize, Serialize};

use super::file::{APPLIED, EVENTS, RaftFile, put_record};
use super::{Outcome, State, Types};
use crate::encoding::encode;
use crate::history::History;

/// The state as of one log entry. It is also the snapshot.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Applied {
    pub last: Option<LogIdOf<Types>>,
    pub membership: StoredMembershipOf<Types>,
    pub state: Arc<State>,
    pub events: History,
}

impl Applied {
    pub fn into_snapshot(self) -> SnapshotOf<Types, Applied> {
        Snapshot {
            meta: SnapshotMeta { last_log_id: self.last, last_membership: self.membership.clone() },
            snapshot: self,
        }
    }

    /// None where the entry must be proposed again.
    fn apply(&mut self, entry: EntryOf<Types>) -> Option<Outcome> {
        self.last = Some(entry.log_id);
        match entry.payload {
            EntryPayload::Blank => None,
            EntryPayload::Normal(stamped) => {
                let leader = entry.log_id.leader_id;
                let term = Term { number: leader.term, leader: NodeId(leader.node_id) };
                Arc::make_mut(&mut self.state).apply(stamped, term, &mut self.events)
            }
            EntryPayload::Membership(membership) => {
                self.membership = StoredMembershipOf::<Types>::new(self.last, membership);
                None
            }
        }
    }

    /// A write of all but the events before the number `first_new`, which the file has already.
    fn save(&self, first_new: u64) -> impl FnOnce(&WriteTransaction) -> anyhow::Result<()> + use<> {
        let mut applied = self.clone();
        move |transaction| {
            let history = std::mem::take(&mut applied.events);
            let mut events = transaction.open_table(EVENTS)?;
            events.retain_in(..history.first_number(), |_, _| false)?;
            events.retain_in(first_new.., |_, _| false)?;
            for recorded in history.iter().filter(|recorded| recorded.number >= first_new) {
                events.insert(recorded.number, &encode(recorded)[..])?;
            }
            put_record(transaction, APPLIED, &applied)
        }
    }
}

impl RaftFile {
    /// The state that this node would have if all of its log were committed.
    pub fn furthest_state(&self) -> Applied {
        let contents = self.contents();
        let (mut applied, last) = (contents.applied.clone(), contents.applied.last);
        for entry in contents.log.values().filter(|entry| Some(entry.log_id) > last) {
            applied.apply(entry.clone());
        }
        applied
    }
}

/// Shows each new state to the rest of the node.
pub type Publish = Arc<dyn Fn(&Applied) + Send + Sync>;

#[derive(Clone)]
pub struct Machine {
    file: RaftFile,
    publish: Publish,
}

impl Machine {
    pub fn new(file: RaftFile, publish: Publish) -> Machine {
        let machine = Machine { file, publish };
        (machine.publish)(&machine.applied());
        machine
    }

    fn applied(&self) -> Applied {
        self.file.contents().applied.clone()
    }

    fn adopt(&self, applied: Applied) {
        (self.publish)(&applied);
        self.file.contents().applied = applied;
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = Applied;
    type SnapshotBuilder = Machine;

    async fn applied_state(&mut self) -> io::Result<(Option<LogIdOf<Types>>, StoredMembershipOf<Types>)> {
        let Applied { last, membership, .. } = self.applied();
        Ok((last, membership))
    }

    /// The entries are on the disks of a quorum, so nothing waits for the state to reach this one.
    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let (mut applied, mut replies) = (self.applied(), Vec::new());
        let first_new = applied.events.next_number();
        while let Some((entry, responder)) = entries.try_next().await? {
            let outcome = applied.apply(entry);
            replies.extend(responder.map(|responder| (responder, outcome)));
        }
        self.file.write(applied.save(first_new), drop);
        self.adopt(applied);
        replies.into_iter().for_each(|(responder, outcome)| responder.send(outcome));
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Machine {
        self.clone()
    }

    async fn install_snapshot(&mut self, _: &SnapshotMetaOf<Types>, snapshot: Applied) -> io::Result<()> {
        self.file.write_durably(snapshot.save(0)).await?;
        self.adopt(snapshot);
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<Types, Applied>>> {
        Ok(Some(self.applied()).filter(|applied| applied.last.is_some()).map(Applied::into_snapshot))
    }
}

impl RaftSnapshotBuilder<Types> for Machine {
    type SnapshotData = Applied;

    /// The state is already on its way to the file, ahead of the purge that this allows.
    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, Applied>> {
        Ok(self.applied().into_snapshot())
    }
}

#[cfg(test)]
mod tests {
    use openraft::StorageError;
    use openraft::testing::log::{StoreBuilder, Suite};
    use tempfile::TempDir;

    use super::*;

    struct InTemporaryDirectory;

    impl StoreBuilder<Types, RaftFile, Machine, TempDir> for InTemporaryDirectory {
        async fn build(&self) -> Result<(TempDir, RaftFile, Machine), StorageError<Types>> {
            let directory = TempDir::new().unwrap();
            let file = RaftFile::open(&directory.path().join("raft.redb"), true, Default::default()).await.unwrap();
            Ok((directory, file.clone(), Machine::new(file, Arc::new(|_| {}))))
        }
    }

    #[tokio::test]
    async fn passes_the_storage_suite_of_openraft() {
        Suite::test_all(InTemporaryDirectory).await.unwrap();
    }
}
