//! Raft's state machine. The state is small and seldom changes, so each change saves all of it, and a node that
//! restarts without a quorum still knows its cluster.

use std::io;
use std::sync::Arc;

use futures::{Stream, TryStreamExt};
use gridiron_cluster::ClusterMap;
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf};
use openraft::{EntryPayload, RaftSnapshotBuilder, Snapshot, SnapshotMeta};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::file::{RaftFile, put_record};
use super::{Outcome, State, Types};

const APPLIED: &str = "applied";
const SNAPSHOT: &str = "snapshot";

/// The state as of one log entry. It is also the snapshot.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Applied {
    last: Option<LogIdOf<Types>>,
    membership: StoredMembershipOf<Types>,
    state: State,
}

impl Applied {
    pub fn into_snapshot(self) -> SnapshotOf<Types, Applied> {
        Snapshot {
            meta: SnapshotMeta { last_log_id: self.last, last_membership: self.membership.clone() },
            snapshot: self,
        }
    }
}

/// Where the rest of the node sees the state, once it is on disk.
#[derive(Clone, Default)]
pub struct Published {
    pub state: watch::Sender<Arc<State>>,
    /// The state's map again, for those who watch nothing else. It is set second.
    pub map: watch::Sender<Arc<ClusterMap>>,
}

#[derive(Clone)]
pub struct Machine {
    file: RaftFile,
    applied: Applied,
    published: Published,
}

impl Machine {
    pub fn open(file: RaftFile, published: Published) -> io::Result<Machine> {
        let machine = Machine { applied: file.record(APPLIED)?.unwrap_or_default(), file, published };
        machine.publish();
        Ok(machine)
    }

    fn publish(&self) {
        let state = &self.applied.state;
        if **self.published.state.borrow() != *state {
            self.published.state.send_replace(Arc::new(state.clone()));
            self.published.map.send_replace(Arc::new(state.map.clone()));
        }
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = Applied;
    type SnapshotBuilder = Machine;

    async fn applied_state(&mut self) -> io::Result<(Option<LogIdOf<Types>>, StoredMembershipOf<Types>)> {
        Ok((self.applied.last, self.applied.membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let mut replies = Vec::new();
        while let Some((entry, responder)) = entries.try_next().await? {
            self.applied.last = Some(entry.log_id);
            let mut outcome = Outcome::default();
            match entry.payload {
                EntryPayload::Blank => {}
                EntryPayload::Normal(command) => outcome = self.applied.state.apply(command),
                EntryPayload::Membership(membership) => {
                    self.applied.membership = StoredMembershipOf::<Types>::new(self.applied.last, membership);
                }
            }
            replies.extend(responder.map(|responder| (responder, outcome)));
        }
        self.file.set_record(APPLIED, self.applied.clone()).await?;
        self.publish();
        replies.into_iter().for_each(|(responder, outcome)| responder.send(outcome));
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Machine {
        self.clone()
    }

    async fn install_snapshot(&mut self, _: &SnapshotMetaOf<Types>, snapshot: Applied) -> io::Result<()> {
        self.applied = snapshot.clone();
        let save = move |transaction: &_| {
            [APPLIED, SNAPSHOT].iter().try_for_each(|name| put_record(transaction, name, &snapshot))
        };
        self.file.write(save).await?;
        self.publish();
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<Types, Applied>>> {
        Ok(self.file.record(SNAPSHOT)?.map(Applied::into_snapshot))
    }
}

impl RaftSnapshotBuilder<Types> for Machine {
    type SnapshotData = Applied;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, Applied>> {
        let (file, applied) = (self.file.clone(), self.applied.clone());
        let save = move |transaction: &_| {
            // A later snapshot may have come from the leader while this one was being built.
            let is_stale = file.record::<Applied>(SNAPSHOT)?.is_some_and(|saved| saved.last > applied.last);
            if is_stale { Ok(()) } else { put_record(transaction, SNAPSHOT, &applied) }
        };
        self.file.write(save).await?;
        Ok(self.applied.clone().into_snapshot())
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
            let path = directory.path().join("raft.redb");
            RaftFile::create(&path).unwrap();
            let file = RaftFile::open(&path).unwrap();
            Ok((directory, file.clone(), Machine::open(file, Published::default()).unwrap()))
        }
    }

    #[tokio::test]
    async fn passes_the_storage_suite_of_openraft() {
        Suite::test_all(InTemporaryDirectory).await.unwrap();
    }
}
