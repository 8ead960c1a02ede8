//! Damaged and missing files give errors, never other rows.

use gridiron_shared::SqlState;

use super::*;

fn path_ending(disk: &SimulatedDisk, ending: &str) -> String {
    disk.paths().into_iter().find(|path| path.ends_with(ending)).unwrap()
}

/// Opens the store, reads every row, and looks for every key.
fn read_all(disk: &Arc<SimulatedDisk>) -> Result<BTreeSet<i64>> {
    let store = open(disk.clone())?;
    let pieces = store.pieces(&view(9))?;
    let found = ids(&pieces)?;
    for id in &found {
        assert_eq!(store.stage(50, 0, false, *id..id + 1)?, Staging::Refused(0));
        store.end(50, false)?;
    }
    Ok(found)
}

#[test]
fn a_changed_byte_in_any_file_is_caught_or_harmless() {
    let (disk, store) = simulated();
    store.commit(1, false, 0..12);
    store.checkpoint().unwrap();
    store.commit(2, false, 12..16);
    store.commit(3, false, 16..20);
    store.close().unwrap();
    drop(open(disk.clone()).unwrap());
    for path in disk.paths() {
        let (original, mut caught) = (disk.map(&path).unwrap(), 0);
        for place in 0..original.len() {
            disk.edit(&path, |bytes| bytes[place] ^= 0x10);
            match read_all(&disk) {
                Ok(found) => assert_eq!(found, (0..20).collect(), "{path} at {place}"),
                Err(error) => {
                    let is_version = path == "store" && place >= 8;
                    let expected = if is_version { SqlState::FEATURE_NOT_SUPPORTED } else { SqlState::DATA_CORRUPTED };
                    assert_eq!(error.state, expected, "{path} at {place}: {error}");
                    caught += 1;
                }
            }
            disk.edit(&path, |bytes| *bytes = original.to_vec());
        }
        assert!(caught > 0, "{path}");
    }
}

#[test]
fn a_missing_or_short_file_is_an_error() {
    for (ending, removed) in
        [(".arena", true), (".arena", false), (".log", true), (".manifest", false), ("store", true)]
    {
        let (disk, store) = simulated();
        store.commit(1, false, 0..12);
        store.checkpoint().unwrap();
        let path = path_ending(&disk, ending);
        if removed {
            disk.remove(&path).unwrap()
        } else {
            disk.edit(&path, |bytes| bytes.truncate(bytes.len() / 2))
        }
        assert!(read_all(&disk).is_err(), "{path}");
    }
}

#[test]
fn a_log_with_rows_is_never_taken_for_a_new_store() {
    let (disk, store) = simulated();
    store.commit(1, false, 0..12);
    disk.remove("store").unwrap();
    assert_eq!(open(disk).err().unwrap().state, SqlState::DATA_CORRUPTED);
}

#[test]
fn a_damaged_segment_does_not_keep_the_log_from_being_trimmed() {
    let (disk, store) = simulated();
    store.commit(1, false, 0..12);
    store.checkpoint().unwrap();
    disk.edit(&path_ending(&disk, ".arena"), |bytes| bytes[64] ^= 1);
    let store = open(disk.clone()).unwrap();
    store.commit(2, false, 12..24);
    let log = path_ending(&disk, ".log");
    store.checkpoint().unwrap();
    assert!(!disk.paths().contains(&log));
    assert_eq!(read_all(&disk).unwrap_err().state, SqlState::DATA_CORRUPTED);
}

#[test]
fn a_checkpoint_that_failed_is_made_later() {
    let (disk, store) = simulated();
    store.commit(1, false, 0..12);
    let log = path_ending(&disk, ".log");
    disk.set_full(true);
    store.checkpoint().unwrap_err();
    disk.set_full(false);
    store.maintain(at(1)).unwrap();
    assert!(!disk.paths().contains(&log));
}

#[test]
fn a_checkpoint_that_keeps_failing_makes_no_more_files() {
    let (disk, store) = simulated();
    store.commit(1, false, 0..12);
    let reign = store.reigns()[&SHARDS[0]];
    store.cool(SHARDS[1]);
    disk.edit(&path_ending(&disk, "1.manifest"), |bytes| bytes[14] ^= 1);
    store.checkpoint().unwrap_err();
    let paths = disk.paths();
    store.forget(SHARDS[0], reign, &[transaction(1)]).unwrap();
    assert_eq!(store.maintain(at(1)).unwrap_err().state, SqlState::DATA_CORRUPTED);
    assert_eq!(disk.paths(), paths);
}

#[test]
fn a_later_format_is_refused_by_name() {
    let (disk, _) = simulated();
    disk.edit("store", |bytes| bytes[8] = 3);
    assert!(read_all(&disk).unwrap_err().message.contains("has format 3"));
}

#[test]
fn a_failed_sync_is_never_tried_again() {
    let (disk, store) = simulated();
    store.commit(1, false, 0..2);
    store.stage(2, 0, false, 2..4).unwrap();
    disk.fail_after(2);
    assert!(store.vote(2, true).is_err());
    disk.fail_after(0);
    assert!(store.failure().is_some() && store.close().is_err() && store.checkpoint().is_err());
    assert_eq!(store.ids_at(9), [0, 1].into());
}
