//! One reign of a shard's primary: how far each other copy is, and what follows from that.
//!
//! An entry is durable once every copy that counts has it on disk. The copies that count are the map's in-sync ones,
//! and a joining one from before it is proposed until that proposal can no longer apply. So whichever copy the map
//! promotes has every durable entry. A reign begins by making every in-sync copy match the primary, which cuts off
//! what earlier reigns left on only some of them. Until then it serves nothing, since its own end may be such a rest.

use std::collections::BTreeMap;

use gridiron_shared::{Epoch, Mark, NodeId};

use crate::ShardPlacement;

/// The ticks for which a copy may hold writers up before it is dropped.
pub const STALLED_TICKS: u32 = 15;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Standing {
    Joining,
    /// It counts, and may be proposed, for as long as the placement is at this epoch.
    Proposed(Epoch),
    InSync,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Progress {
    Unknown,
    /// Its history is not the primary's, or is too far behind for entries to mend.
    Differs,
    /// It had later entries when the reign began.
    Ahead,
    /// It has the primary's entries up to this index on disk.
    At(u64),
}

#[derive(Clone, Debug)]
struct Follower {
    standing: Standing,
    progress: Progress,
    stalled_ticks: u32,
}

/// What the primary must do about a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Duty {
    /// Send it an image.
    Install,
    /// Make it the primary, since it is longer.
    GiveWay,
    /// Take it out of the in-sync set.
    Drop,
}

/// Whether a shard takes writers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Door {
    Open,
    /// Only transactions that have already written to it may go on.
    Closed,
    /// The map may already name another primary, so this node's clock no longer covers the shard.
    Yielded,
}

#[derive(Clone, Debug)]
pub struct Reign {
    pub epoch: Epoch,
    pub door: Door,
    /// The primary's last entry when the reign began.
    start: Mark,
    is_established: bool,
    followers: BTreeMap<NodeId, Follower>,
}

impl Follower {
    fn new(standing: Standing, progress: Progress) -> Follower {
        Follower { standing, progress, stalled_ticks: 0 }
    }

    fn has(&self, index: u64) -> bool {
        matches!(self.progress, Progress::At(acknowledged) if acknowledged >= index)
    }
}

impl Reign {
    pub fn begin(placement: &ShardPlacement, start: Mark) -> Reign {
        let (epoch, followers) = (placement.reign, BTreeMap::new());
        let mut reign = Reign { epoch, door: Door::Open, start, is_established: false, followers };
        reign.observe(placement);
        reign
    }

    /// Takes in a later placement of the same reign.
    pub fn observe(&mut self, placement: &ShardPlacement) {
        for &node in &placement.copies {
            let follower = self.followers.entry(node).or_insert(Follower::new(Standing::InSync, Progress::Unknown));
            follower.standing = Standing::InSync;
        }
        self.followers.retain(|node, follower| match follower.standing {
            Standing::Joining => true,
            Standing::Proposed(epoch) => epoch == placement.epoch,
            Standing::InSync => placement.copies.contains(node),
        });
        self.is_established |= self.is_durable(self.start.index);
    }

    /// Whether every in-sync copy has been found or made to match.
    pub fn is_established(&self) -> bool {
        self.is_established
    }

    /// Whether every copy that counts has the entries up to `index`.
    pub fn is_durable(&self, index: u64) -> bool {
        self.followers.values().all(|follower| follower.standing == Standing::Joining || follower.has(index))
    }

    pub fn followers(&self) -> impl Iterator<Item = NodeId> + '_ {
        self.followers.keys().copied()
    }

    /// The index up to which `node` is known to have the primary's entries.
    pub fn acknowledged(&self, node: NodeId) -> Option<u64> {
        match self.followers.get(&node)?.progress {
            Progress::At(index) => Some(index),
            _ => None,
        }
    }

    /// The index up to which `node` must have entries, unless its disk has gone back in time.
    pub fn expected_of(&self, node: NodeId) -> u64 {
        self.acknowledged(node).unwrap_or(self.start.index)
    }

    /// Whether `node` has yet to be asked how far it is.
    pub fn awaits_greeting(&self, node: NodeId) -> bool {
        self.followers.get(&node).is_some_and(|follower| follower.progress == Progress::Unknown)
    }

    /// The index up to which no copy needs entries.
    pub fn delivered(&self) -> u64 {
        self.followers().map(|node| self.acknowledged(node).unwrap_or(0)).min().unwrap_or(0)
    }

    /// Takes in the last entry that `node` has on disk, after it was sent those up to the index `sent`.
    pub fn acknowledge(&mut self, node: NodeId, mark: Option<Mark>, sent: u64) {
        let Some(follower) = self.followers.get_mut(&node) else { return };
        let own = mark.filter(|mark| *mark == self.start || mark.epoch == self.epoch).map(|mark| mark.index);
        let progress = match (follower.progress, own) {
            (Progress::Differs | Progress::Ahead, _) => return,
            (Progress::Unknown, Some(index)) => Progress::At(index),
            (Progress::Unknown, None) if mark > Some(self.start) => Progress::Ahead,
            (Progress::At(before), Some(index)) if index >= before.max(sent) => Progress::At(index),
            _ => Progress::Differs,
        };
        self.advance(node, progress);
    }

    /// Notes that `node` has taken an image of the primary as of `index`.
    pub fn installed(&mut self, node: NodeId, index: u64) {
        self.advance(node, Progress::At(index));
    }

    fn advance(&mut self, node: NodeId, progress: Progress) {
        if let Some(follower) = self.followers.get_mut(&node).filter(|follower| follower.progress != progress) {
            follower.progress = progress;
            if matches!(progress, Progress::At(_)) {
                follower.stalled_ticks = 0;
            }
        }
        self.is_established |= self.is_durable(self.start.index);
    }

    /// Begins to keep entries for a new copy, which is about to be sent an image.
    pub fn admit(&mut self, node: NodeId) {
        self.followers.entry(node).or_insert(Follower::new(Standing::Joining, Progress::Differs));
    }

    /// Makes a joining copy count, for as long as the placement stays at `epoch`. It may be proposed once it has all
    /// that was logged before now.
    pub fn count(&mut self, node: NodeId, epoch: Epoch) {
        let joining = self.followers.get_mut(&node).filter(|follower| follower.standing == Standing::Joining);
        joining.into_iter().for_each(|follower| follower.standing = Standing::Proposed(epoch));
    }

    /// Gives up on a copy that does not count.
    pub fn dismiss(&mut self, node: NodeId) {
        self.followers.retain(|other, follower| *other != node || follower.standing != Standing::Joining);
    }

    /// Counts a tick against each copy that lacks the entries up to `last`. None counts while the primary has no
    /// lease: it may then be the one that cannot hear, and the copy is about to be needed in its place.
    pub fn tick(&mut self, last: u64, has_lease: bool) {
        for follower in self.followers.values_mut() {
            follower.stalled_ticks = if follower.has(last) { 0 } else { follower.stalled_ticks + u32::from(has_lease) };
        }
    }

    pub fn duties(&self) -> Vec<(NodeId, Duty)> {
        let in_sync = self.followers.iter().filter(|(_, follower)| follower.standing == Standing::InSync);
        let duties = in_sync.flat_map(|(&node, follower)| {
            let duties = match follower.progress {
                Progress::Ahead => [Some(Duty::GiveWay), None],
                progress => [
                    (progress == Progress::Differs).then_some(Duty::Install),
                    (follower.stalled_ticks >= STALLED_TICKS).then_some(Duty::Drop),
                ],
            };
            duties.into_iter().flatten().map(move |duty| (node, duty))
        });
        duties.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Mark = Mark { epoch: Epoch(3), index: 7 };
    const BACKUP: NodeId = NodeId(2);
    const JOINER: NodeId = NodeId(3);

    fn placement(epoch: u64, copies: &[NodeId]) -> ShardPlacement {
        let copies = copies.iter().copied().collect();
        ShardPlacement { epoch: Epoch(epoch), reign: Epoch(5), primary: NodeId(1), copies, target: Vec::new() }
    }

    fn mark(epoch: u64, index: u64) -> Option<Mark> {
        Some(Mark { epoch: Epoch(epoch), index })
    }

    fn established() -> Reign {
        let mut reign = Reign::begin(&placement(5, &[BACKUP]), START);
        reign.acknowledge(BACKUP, Some(START), 0);
        reign
    }

    #[test]
    fn a_reign_serves_only_once_its_copies_match() {
        let cases = [
            (mark(3, 7), None),
            (mark(3, 6), Some(Duty::Install)),
            (mark(2, 9), Some(Duty::Install)),
            (None, Some(Duty::Install)),
            (mark(3, 8), Some(Duty::GiveWay)),
            (mark(4, 7), Some(Duty::GiveWay)),
        ];
        for (found, duty) in cases {
            let mut reign = Reign::begin(&placement(5, &[BACKUP]), START);
            assert!(!reign.is_established());
            reign.acknowledge(BACKUP, found, 0);
            assert_eq!(reign.duties(), Vec::from_iter(duty.map(|duty| (BACKUP, duty))), "{found:?}");
            assert_eq!(reign.is_established(), duty.is_none());
        }
    }

    #[test]
    fn an_entry_waits_for_a_copy_until_the_map_has_dropped_it() {
        let mut reign = established();
        (0..STALLED_TICKS).for_each(|_| reign.tick(8, false));
        assert_eq!(reign.duties(), [], "a primary with no lease blames no copy");
        (0..STALLED_TICKS).for_each(|_| reign.tick(8, true));
        assert_eq!((reign.duties(), reign.is_durable(8)), (vec![(BACKUP, Duty::Drop)], false));
        reign.observe(&placement(6, &[]));
        assert!(reign.is_durable(8));
    }

    #[test]
    fn a_copy_that_goes_back_or_refuses_entries_is_sent_an_image() {
        for (found, sent) in [(mark(5, 8), 0), (mark(5, 9), 10)] {
            let mut reign = established();
            reign.acknowledge(BACKUP, mark(5, 9), 9);
            reign.acknowledge(BACKUP, found, sent);
            assert_eq!((reign.duties(), reign.is_durable(8)), (vec![(BACKUP, Duty::Install)], false));
        }
    }

    #[test]
    fn a_joiner_counts_from_before_its_proposal_until_that_is_void() {
        let mut reign = established();
        reign.admit(JOINER);
        reign.installed(JOINER, 7);
        reign.acknowledge(BACKUP, mark(5, 8), 8);
        assert_eq!((reign.is_durable(8), reign.delivered()), (true, 7));
        reign.count(JOINER, Epoch(5));
        reign.dismiss(JOINER);
        assert!(!reign.is_durable(8));
        let mut added = reign.clone();
        added.observe(&placement(6, &[BACKUP, JOINER]));
        reign.observe(&placement(6, &[BACKUP]));
        assert_eq!((added.is_durable(8), reign.is_durable(8)), (false, true));
    }
}
