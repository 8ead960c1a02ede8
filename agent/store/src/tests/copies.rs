//! A primary and a cold backup: entries, images, checkpoints, promotion and mending.

use gridiron_shared::{Mark, SqlState};

use super::*;
use crate::{ArenaId, Shipment};

struct Pair {
    primary: Store,
    backup: Store,
    disks: [Arc<SimulatedDisk>; 2],
}

fn fetch(from: &Store, to: &Store, shard: ShardId, arena: ArenaId) -> Result<()> {
    let incoming = to.begin_receiving(shard, arena)?;
    incoming.write_at(&from.read_arena(shard, arena, 0, usize::MAX)?.0, 0)?;
    to.finish_receiving(&incoming)
}

fn arena_paths(disk: &SimulatedDisk) -> Vec<String> {
    disk.paths().into_iter().filter(|path| path.contains(".arena")).collect()
}

impl Pair {
    fn new() -> Pair {
        let disks = [(); 2].map(|()| Arc::new(SimulatedDisk::default()));
        let [primary, backup] = disks.clone().map(|disk| cold(disk).unwrap());
        primary.promote(true).unwrap();
        Pair { primary, backup, disks }
    }

    /// Commits on the primary alone.
    fn commit(&self, number: u64, ids: std::ops::Range<i64>) {
        self.primary.stage(number, 0, false, ids).unwrap();
        self.primary.vote(number, false).and_then(|()| self.primary.end(number, true)).unwrap();
    }

    /// Gives how many the backup lacked.
    fn send_arenas(&self, shard: ShardId, arenas: &BTreeSet<ArenaId>) -> usize {
        let missing = self.backup.expect(shard, self.primary.reigns()[&shard], arenas).unwrap();
        missing.iter().for_each(|&arena| fetch(&self.primary, &self.backup, shard, arena).unwrap());
        missing.len()
    }

    /// Sends every entry of the reign, old ones too.
    fn ship(&self) -> Vec<Option<Mark>> {
        let shipment = |(shard, reign)| Shipment {
            shard,
            reign,
            expected: 0,
            entries: self.primary.entries_after(shard, 0, usize::MAX),
        };
        self.backup.follow(self.primary.reigns().into_iter().map(shipment).collect()).unwrap().marks
    }

    fn replicate(&self) {
        SHARDS.into_iter().for_each(|shard| _ = self.send_arenas(shard, &self.primary.needed_arenas(shard)));
        assert_eq!(self.ship(), SHARDS.map(|shard| self.primary.mark(shard)));
    }

    fn rows_after_failover(&self) -> BTreeSet<i64> {
        open(self.disks[1].clone()).unwrap().ids_at(99)
    }
}

#[test]
fn a_backup_has_every_entry_once_through_its_own_checkpoints_and_the_primarys() {
    let pair = Pair::new();
    for (number, ids) in [(1, 0..10), (2, 10..MANY), (3, MANY..MANY + 5), (4, MANY + 5..MANY + 9)] {
        pair.commit(number, ids.clone());
        pair.replicate();
        match number {
            1 | 4 => pair.backup.checkpoint().unwrap(),
            3 => {
                pair.primary.checkpoint().unwrap();
                for (shard, reign) in pair.primary.reigns() {
                    let checkpoint = pair.primary.last_checkpoint(shard, reign).unwrap();
                    pair.send_arenas(shard, &checkpoint.image.arenas);
                    pair.backup.refresh(shard, reign, checkpoint).unwrap();
                }
                assert_eq!(arena_paths(&pair.disks[0]), arena_paths(&pair.disks[1]));
            }
            _ => {}
        }
        assert_eq!(
            pair.backup.scan(SHARDS[0], TABLE, &view(9), None).err().unwrap().state,
            SqlState::SERIALIZATION_FAILURE
        );
        let summaries = pair.backup.check_histories(&SHARDS).unwrap().into_iter();
        assert_eq!(summaries.map(|summary| summary.unwrap().rows[&TABLE]).sum::<u64>(), ids.end as u64);
    }
    assert_eq!(pair.rows_after_failover(), (0..MANY + 9).collect());
}

#[test]
fn an_entry_is_refused_without_its_arenas_or_from_a_deposed_primary() {
    let pair = Pair::new();
    pair.commit(1, 0..MANY);
    assert_eq!(pair.ship(), [Some(Mark::default()); 2]);
    pair.replicate();
    pair.backup.promote(false).unwrap();
    pair.commit(2, MANY..MANY + 2);
    assert_eq!(pair.ship(), [None; 2]);
    assert_eq!(pair.backup.ids_at(9), (0..MANY).collect());
}

#[test]
fn an_image_cuts_a_diverged_end_and_needs_only_the_missing_arenas() {
    let old = Pair::new();
    old.commit(1, 0..MANY);
    old.replicate();
    old.commit(2, -2..0);
    SHARDS.into_iter().for_each(|shard| drop(old.primary.cool(shard)));
    let [first, second] = old.disks;
    let pair = Pair { primary: old.backup, backup: old.primary, disks: [second, first] };
    pair.primary.promote(false).unwrap();
    pair.commit(3, MANY..2 * MANY);
    let images = pair
        .primary
        .reigns()
        .into_iter()
        .map(|(shard, reign)| (shard, reign, pair.primary.export(shard, reign).unwrap()));
    let images: Vec<_> = images.collect();
    for (shard, reign, image) in images.clone() {
        assert_eq!(pair.send_arenas(shard, &image.arenas), 1);
        pair.backup.install(shard, reign, image).unwrap();
    }
    pair.commit(4, 2 * MANY..2 * MANY + 4);
    pair.replicate();
    // The same images again, as if they had been held up.
    images.into_iter().for_each(|(shard, reign, image)| pair.backup.install(shard, reign, image).unwrap());
    assert_eq!(pair.rows_after_failover(), (0..2 * MANY + 4).collect());
}

#[test]
fn a_damaged_arena_is_not_copied_and_is_mended_from_a_whole_one() {
    let pair = Pair::new();
    pair.commit(1, 0..MANY);
    pair.replicate();
    pair.primary.close().unwrap();
    let (shard, arena) = (SHARDS[0], *pair.primary.needed_arenas(SHARDS[0]).first().unwrap());
    pair.disks[0].edit(&arena.path(shard), |bytes| bytes[64] ^= 1);
    let primary = open(pair.disks[0].clone()).unwrap();
    primary.set_mendable(SHARDS.into());
    let read = || ids(&primary.pieces(&view(9)).unwrap()).map_err(|error| error.state);
    assert_eq!(read(), Err(SqlState::SERIALIZATION_FAILURE));
    primary.note_unmended(shard, arena);
    assert_eq!(read(), Err(SqlState::DATA_CORRUPTED));
    assert_eq!(fetch(&primary, &pair.backup, shard, arena).unwrap_err().state, SqlState::DATA_CORRUPTED);
    fetch(&pair.backup, &primary, shard, arena).unwrap();
    assert_eq!((read(), primary.damaged_arenas()), (Ok((0..MANY).collect()), BTreeMap::new()));
}
