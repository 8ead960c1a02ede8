//! Shows the state that Raft has applied to the rest of the node.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use gridiron_cluster::{ClusterMap, Liveness};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::Core;
use crate::history::History;
use crate::raft::{Applied, State};

#[derive(Default)]
pub struct Published {
    pub state: watch::Sender<Arc<State>>,
    /// The state's map again, for those who watch nothing else. It is set second.
    pub map: watch::Sender<Arc<ClusterMap>>,
    pub events: Mutex<History>,
    /// Whether this node is all that there is, of the map and of the Raft group.
    is_alone: AtomicBool,
}

impl Core {
    /// All of this is done before Raft goes on, so the lease and the connections never lag behind the map.
    pub fn publish(&self, applied: &Applied) {
        let (published, state, before) = (&self.published, &applied.state, self.map());
        let id = self.directory().id;
        let followers = applied.membership.nodes().map(|(node, _)| *node);
        let is_alone = state.map.members.keys().eq([&id]) && followers.eq([id.0]);
        let was_alone = published.is_alone.swap(is_alone, Ordering::Relaxed);
        published.events.lock().clone_from(&applied.events);
        self.control.lineage.lock().clone_from(&state.lineage);
        published.state.send_replace(state.clone());
        if state.map != before {
            self.vouch_for_the_risen(&before, &state.map);
            published.map.send_replace(state.map.clone());
            self.sever_the_fallen(&before, &state.map);
        }
        if state.map != before || is_alone != was_alone {
            self.show_lease_the_map();
        }
    }

    pub fn is_alone(&self) -> bool {
        self.published.is_alone.load(Ordering::Relaxed)
    }

    pub fn show_lease_the_map(&self) {
        let run = *self.started.borrow();
        self.lease.applied(&self.map(), run, self.is_alone());
    }

    fn vouch_for_the_risen(&self, before: &ClusterMap, after: &ClusterMap) {
        let has_risen = |node: &&_| after.is_up(**node) && before.is_founded() && !before.is_up(**node);
        after.members.keys().filter(has_risen).for_each(|node| self.directory().vouch_for(*node));
    }

    /// A node that learns of its own fall was cut off or frozen, and the others have given up their ends.
    fn sever_the_fallen(&self, before: &ClusterMap, after: &ClusterMap) {
        let is_down = |map: &ClusterMap, node| map.members.get(&node).is_some_and(|it| it.liveness == Liveness::Down);
        let has_fallen = |node| before.members.contains_key(&node) && !is_down(before, node) && is_down(after, node);
        let directory = self.directory();
        let is_own_fall = has_fallen(directory.id) && self.started.borrow().is_some();
        after.members.keys().filter(|node| is_own_fall || has_fallen(**node)).for_each(|node| directory.sever(*node));
    }
}
