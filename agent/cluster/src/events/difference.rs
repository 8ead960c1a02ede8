//! Tells what one change did, from the maps before and after it.

use gridiron_shared::{NodeId, ShardId};

use super::{Event, EventKind};
use crate::health::ShardState;
use crate::map::name_shards;
use crate::{ClusterMap, Liveness, MapChange, Member, ShardPlacement};

/// The events of one step, causes before their effects. `change` is None for a founding, an admission or a start.
pub fn between(before: &ClusterMap, change: Option<&MapChange>, after: &ClusterMap) -> Vec<Event> {
    let mut step = Step { before, change, after, events: Vec::new() };
    for (&node, member) in &after.members {
        match before.members.get(&node) {
            Some(earlier) => step.compare_member(node, earlier, member),
            None => step.note_arrival(node, member),
        }
    }
    step.note_takeovers();
    for (&node, member) in before.members.iter().filter(|(node, _)| !after.members.contains_key(node)) {
        let which = after.named(&member.name).map_or("", |_| "the earlier ");
        step.note(EventKind::Removed, node, None, format!("{which}{} is no longer a member", member.name));
    }
    if before.is_founded() && before.backups != after.backups {
        let detail = format!("backups went from {} to {}", before.backups, after.backups);
        step.events.push(Event { kind: EventKind::SettingsChanged, node: None, shard: None, detail });
    }
    for ((shard, earlier), (_, placement)) in before.placements().zip(after.placements()) {
        if earlier != placement {
            step.compare_copies(shard, earlier, placement);
            step.compare_target(shard, earlier, placement);
        }
        step.compare_state(shard, placement);
    }
    step.events
}

struct Step<'a> {
    before: &'a ClusterMap,
    change: Option<&'a MapChange>,
    after: &'a ClusterMap,
    events: Vec<Event>,
}

impl Step<'_> {
    fn note(&mut self, kind: EventKind, node: NodeId, shard: Option<ShardId>, detail: String) {
        self.events.push(Event { kind, node: Some(node), shard, detail });
    }

    fn note_arrival(&mut self, node: NodeId, member: &Member) {
        let role = if member.spare { "a spare" } else { "a data node" };
        let place = self.before.named(&member.name).map_or("", |_| ", in place of the member that had its name");
        self.note(EventKind::Joined, node, None, format!("{} joined as {role}{place}", member.name));
    }

    fn compare_member(&mut self, node: NodeId, earlier: &Member, member: &Member) {
        let liveness = match member.liveness {
            _ if member.started != earlier.started => Some((EventKind::Started, "started")),
            liveness if liveness == earlier.liveness => None,
            Liveness::Up => Some((EventKind::Up, "is up again")),
            Liveness::Stopping => Some((EventKind::Stopping, "is stopping")),
            Liveness::Down => Some((EventKind::Down, "is down")),
        };
        let draining = match (earlier.draining, member.draining) {
            (false, true) => Some((EventKind::Draining, "is draining")),
            (true, false) => Some((EventKind::Undrained, "is no longer draining")),
            _ => None,
        };
        let is_given_up = member.replaced && !earlier.replaced && !member.superseded && member.spare == earlier.spare;
        let replaced = is_given_up.then_some(match member.spare {
            true => (EventKind::Replaced, "has not returned, and no longer counts as a spare"),
            false => (EventKind::Replaced, "has not returned, and with no spare its shards go to the other data nodes"),
        });
        for (kind, what) in [liveness, draining, replaced].into_iter().flatten() {
            self.note(kind, node, None, format!("{} {what}", member.name));
        }
    }

    fn note_takeovers(&mut self) {
        let (before, after) = (self.before, self.after);
        let is_data_node = |map: &ClusterMap, node| map.members.get(&node).is_some_and(|member| !member.spare);
        let members = || before.members.keys().copied();
        let spares = after.names_of(members().filter(|&node| !is_data_node(before, node) && is_data_node(after, node)));
        let relieved = members().filter(|&node| is_data_node(before, node) && !is_data_node(after, node));
        for node in relieved.filter(|_| !spares.is_empty()) {
            let detail = format!("the spare {spares} takes over from {}", before.name_of(node));
            self.note(EventKind::Replaced, node, None, detail);
        }
    }

    fn compare_copies(&mut self, shard: ShardId, earlier: &ShardPlacement, placement: &ShardPlacement) {
        let (subject, primary) = (name_shards(&[shard]), placement.primary);
        if primary != earlier.primary {
            let (from, to) = (self.before.name_of(earlier.primary), self.after.name_of(primary));
            let (kind, detail) = match self.change {
                Some(MapChange::MovePrimary { .. }) => {
                    (EventKind::HandedOver, format!("{from} handed {subject} over to {to}"))
                }
                _ if !earlier.is_held_by(primary) => {
                    let detail = format!("{to} took {subject} without the writes that only {from} may have");
                    (EventKind::LossAccepted, detail)
                }
                _ => (EventKind::Promoted, format!("{to} is the primary of {subject} in place of {from}")),
            };
            self.note(kind, primary, Some(shard), detail);
        }
        for &node in earlier.copies.iter().filter(|&&node| !placement.is_held_by(node)) {
            let detail = format!("{} no longer has an in-sync copy of {subject}", self.before.name_of(node));
            self.note(EventKind::CopyDropped, node, Some(shard), detail);
        }
        for &node in placement.copies.iter().filter(|&&node| !earlier.is_held_by(node)) {
            let detail = format!("{} has an in-sync copy of {subject}", self.after.name_of(node));
            self.note(EventKind::CopyAdded, node, Some(shard), detail);
        }
    }

    fn compare_target(&mut self, shard: ShardId, earlier: &ShardPlacement, placement: &ShardPlacement) {
        if let [primary, backups @ ..] = placement.target.as_slice()
            && shard != ShardId::REPLICATED
            && placement.target != earlier.target
        {
            let backups = match self.after.names_of(backups.iter().copied()) {
                names if names.is_empty() => names,
                names => format!(", backed up on {names}"),
            };
            let detail = format!("shard {shard} belongs on {}{backups}", self.after.name_of(*primary));
            self.note(EventKind::MovePlanned, *primary, Some(shard), detail);
        }
    }

    fn compare_state(&mut self, shard: ShardId, placement: &ShardPlacement) {
        let state_in = |map: &ClusterMap| ShardState::of(map, shard, |node| map.is_up(node));
        let (kind, what) = match state_in(self.after) {
            state if state == state_in(self.before) => return,
            ShardState::Healthy => (EventKind::Healthy, "has all its copies where they belong".to_owned()),
            ShardState::Unavailable => {
                (EventKind::Unavailable, format!("waits for {}", self.after.names_of(placement.holders())))
            }
            ShardState::Moving | ShardState::Degraded => return,
        };
        self.note(kind, placement.primary, Some(shard), format!("{} {what}", name_shards(&[shard])));
    }
}
